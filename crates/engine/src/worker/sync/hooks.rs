//! Runs one hook: clears its predecessor away, creates it, and reads its result from its health.

use std::ops::ControlFlow::{Break, Continue};
use std::sync::Arc;

use jiff::Timestamp;
use manifest::{Digest, ObjectId};

use crate::cluster::Resource;
use crate::desired::{Desired, Hook};
use crate::driver::Removal;
use crate::graph::Claim;
use crate::guard::{self, Cause, Hearing};
use crate::health::Health;
use crate::live::Live;
use crate::plan::{Action, ActionKind, Decision, Plan};
use crate::report::{Phase, Topic};
use crate::sync::{HookPhase, HookRun, Progress, Role};
use crate::worker::apply::Shortfall;
use crate::worker::objects::in_scope;
use crate::worker::pass::{Flow, Pass};
use crate::worker::rendering::Render;

/// The hooks of operations that are over.
#[derive(Default)]
pub struct Leftovers {
    pub doomed: Vec<ObjectId>,
    /// Left to finish before any hook begins, each for as long as the render has its digest.
    pub draining: Vec<(ObjectId, Option<Digest>)>,
}

pub struct Occasion<'a> {
    pub phase: HookPhase,
    pub revision: Arc<str>,
    pub started_at: Timestamp,
    pub runs: &'a mut Vec<HookRun>,
    pub leftovers: &'a mut Leftovers,
    pub hearing: &'a mut Hearing,
}

/// Why a hook has not begun.
enum Hindrance {
    Passing(String),
    /// The shortfall has the reason already.
    Noted,
    Lasting(String),
}

impl Pass<'_> {
    pub(super) async fn follow_hooks(&mut self, runs: &mut [HookRun]) -> Flow {
        for run in runs
            .iter_mut()
            .filter(|it| it.progress == Progress::Running)
        {
            let tracked = self.objects.track_any_version(&run.id, &run.version).await;
            self.or_retry(Phase::Apply, tracked.map_err(|error| error.to_string()))?;
            let learned = self.objects.learn([&run.id].into_iter(), &self.api).await;
            self.or_retry(Phase::Apply, learned)?;
            (run.progress, run.message) = self.result_of(&run.id);
        }
        Continue(())
    }

    fn result_of(&self, id: &ObjectId) -> (Progress, String) {
        let health = match self.objects.live(id) {
            Live::Absent | Live::Unknown => None,
            _ => self
                .objects
                .managed
                .get(id)
                .and_then(|it| it.tracked.health()),
        };
        match health {
            None => (
                Progress::Failed,
                "it was deleted before it finished".to_owned(),
            ),
            Some(Health::Failed(why)) => (Progress::Failed, why.into()),
            Some(health) if health.is_ready() => (Progress::Succeeded, String::new()),
            Some(health) => (Progress::Running, health.message().to_owned()),
        }
    }

    /// Whether a hook has finished, and asks to go after such an end.
    pub(super) fn is_spent(&self, id: &ObjectId) -> bool {
        let role = (self.objects.live(id).seen()).map(|it| self.unit.wishes(&it.marks).role);
        let has_succeeded = self.result_of(id).0 == Progress::Succeeded;
        matches!(role, Some(Role::Hook(rules)) if rules.goes_after(has_succeeded))
    }

    /// Refuses now what would otherwise fail only at its turn. A missing kind may arrive by then.
    pub(super) async fn check_hooks(&self, render: &Render) -> Result<(), String> {
        for hook in &render.hooks {
            if let Err(Hindrance::Lasting(why)) =
                self.place_hook(hook, &mut hook.template.id.clone()).await
            {
                return Err(why);
            }
        }
        Ok(())
    }

    /// `None` if it has not begun. Unless it has succeeded, the shortfall says why.
    pub(super) async fn run_hook<'o>(
        &mut self,
        hook: &Hook,
        occasion: &'o mut Occasion<'_>,
        shortfall: &mut Shortfall,
    ) -> Option<&'o HookRun> {
        let (template, phase) = (&hook.template.id, occasion.phase);
        let is_it = |run: &HookRun| {
            let is_named = match hook.has_generated_name {
                // The revision may have moved on since.
                true => hook.could_be_named(&run.id.name, phase, occasion.started_at),
                false => run.id.name == template.name,
            };
            let is_placed = [&template.namespace, &run.id.namespace]
                .iter()
                .any(|it| it.is_empty())
                || run.id.namespace == template.namespace;
            run.phase == phase && run.id.kind == template.kind && is_named && is_placed
        };
        let index = match occasion.runs.iter().position(is_it) {
            Some(index) => index,
            None => {
                let name = hook.name(phase, &occasion.revision, occasion.started_at);
                let mut id = ObjectId {
                    name,
                    ..template.clone()
                };
                let (progress, message) =
                    match self.begin_hook(hook, &mut id, occasion, shortfall).await {
                        Ok(()) => self.result_of(&id),
                        Err(Hindrance::Lasting(why)) => (Progress::Failed, why),
                        Err(Hindrance::Noted) => return None,
                        Err(Hindrance::Passing(why)) => {
                            shortfall
                                .waits
                                .push(format!("waiting to run hook {id}: {why}"));
                            return None;
                        }
                    };
                let version = hook.template.version.clone();
                occasion.runs.push(HookRun {
                    id,
                    version,
                    phase,
                    progress,
                    message,
                });
                occasion.runs.len() - 1
            }
        };
        let run = &occasion.runs[index];
        match run.progress {
            Progress::Succeeded => {}
            Progress::Running => shortfall
                .waits
                .push(format!("waiting for completion of hook {}", run.id)),
            Progress::Failed | Progress::Refused => {
                shortfall.refuse(format!(
                    "the {} hook {} failed: {}",
                    phase.word(),
                    run.id,
                    run.message
                ));
            }
        }
        Some(run)
    }

    async fn begin_hook(
        &mut self,
        hook: &Hook,
        id: &mut ObjectId,
        occasion: &mut Occasion<'_>,
        shortfall: &mut Shortfall,
    ) -> Result<(), Hindrance> {
        let Leftovers { doomed, draining } = &mut *occasion.leftovers;
        let mut old = draining.iter().map(|(id, _)| id);
        if let Some(old) = old.find(|id| self.result_of(id).0 == Progress::Running) {
            let why = format!("{old} is still running for the last sync");
            return Err(Hindrance::Passing(why));
        }
        doomed.extend(
            draining
                .drain(..)
                .map(|(id, _)| id)
                .filter(|id| self.is_spent(id)),
        );
        self.discard(occasion.leftovers, occasion.hearing).await;
        self.locate_hook(hook, id).await?;
        if occasion.leftovers.doomed.contains(id) {
            return Err(Hindrance::Passing(
                "its last run has yet to be deleted".to_owned(),
            ));
        }
        let object = hook.instance(id.clone(), self.unit);
        let is_farewell = occasion.phase >= HookPhase::PreDelete;
        if is_farewell && self.objects.live(id).seen().is_some() {
            return Ok(());
        }
        let is_going = self
            .objects
            .live(id)
            .seen()
            .is_some_and(|it| it.terminating);
        // One that goes on success is here only if it failed, and would fail this run too.
        if hook.rules.goes_before_next || hook.rules.goes_on_success || is_going {
            self.clear_away(&object, occasion.hearing).await?;
        }
        // What runs after the teardown must not be torn down.
        if occasion.phase != HookPhase::PostDelete {
            (self.books.enter(&[(id, &object.version)])).map_err(Hindrance::Lasting)?;
            if let Break(outcome) = self.save_inventory_first().await {
                return Err(Hindrance::Passing(outcome.to_string()));
            }
        }
        self.write_hook(&object, occasion.hearing, shortfall).await
    }

    /// Settles the id by the kind's scope.
    async fn place_hook(&self, hook: &Hook, id: &mut ObjectId) -> Result<Arc<Resource>, Hindrance> {
        let discovery = &self.shared.cluster_of(self.unit).discovery;
        let resource = match discovery.at_version(&id.kind, &hook.template.version).await {
            Ok(Some(resource)) => resource,
            Ok(None) => {
                return Err(Hindrance::Passing(
                    "the cluster does not have its kind".to_owned(),
                ));
            }
            Err(error) => return Err(Hindrance::Passing(error.to_string())),
        };
        let scoped = in_scope(
            id,
            resource.namespaced,
            self.unit.default_namespace.as_ref(),
        );
        *id = scoped.ok_or_else(|| Hindrance::Lasting(format!("{id}: namespace not specified")))?;
        match self.unit.treatment().and_then(|it| it.forbids(id)) {
            Some(reason) => Err(Hindrance::Lasting(reason)),
            None => Ok(resource),
        }
    }

    /// Also learns whether such an object exists.
    async fn locate_hook(&mut self, hook: &Hook, id: &mut ObjectId) -> Result<(), Hindrance> {
        let resource = match self.place_hook(hook, id).await {
            Err(Hindrance::Passing(why)) => return Err(self.hindered(why)),
            placed => placed?,
        };
        if let Claim::Shared(owner) | Claim::Taken(owner) =
            self.shared.graph.lock().claim(&self.unit.id, id, None)
        {
            return Err(Hindrance::Lasting(format!("it belongs to {owner}")));
        }
        self.objects.track(&resource, id);
        let learned = self.objects.learn([&*id].into_iter(), &self.api).await;
        learned.map_err(|message| self.hindered(message))
    }

    fn hindered(&mut self, why: String) -> Hindrance {
        self.retry_soon();
        Hindrance::Passing(why)
    }

    async fn clear_away(
        &mut self,
        object: &Desired,
        hearing: &mut Hearing,
    ) -> Result<(), Hindrance> {
        let id = &object.id;
        if self.objects.live(id).seen().is_none() {
            return Ok(());
        }
        let cause = Cause::Replace(guard::content_of(self.shared, object).await);
        match self.remove_one(hearing, id, cause).await {
            Ok(Removal::Kept) => Ok(()),
            Ok(_) if self.objects.live(id).seen().is_none() => Ok(()),
            Ok(_) => Err(Hindrance::Passing("its last run is still there".to_owned())),
            Err(message) => Err(self.hindered(message)),
        }
    }

    async fn write_hook(
        &mut self,
        object: &Desired,
        hearing: &mut Hearing,
        shortfall: &mut Shortfall,
    ) -> Result<(), Hindrance> {
        let decision = Decision::Act(Action {
            kind: match self.objects.live(&object.id).seen() {
                Some(_) => ActionKind::Update,
                None => ActionKind::Create,
            },
            restores: false,
            takes_over: false,
        });
        let plan = Plan::of([(object, &decision)].into_iter());
        let mut own = Shortfall::default();
        if let Some(managed) = self.objects.managed.get_mut(&object.id) {
            managed.applied = None;
        }
        self.hear_writes(hearing, &plan, &mut own).await;
        for stage in &plan.stages {
            self.run_stage(stage, &mut own).await;
            self.make_way(hearing, stage, &mut own).await;
        }
        self.remark_on_writes(object, &decision, &mut own);
        if (self.objects.managed.get_mut(&object.id)).is_some_and(|it| it.applied.take().is_some())
        {
            return Ok(());
        }
        if own.is_refused {
            return Err(Hindrance::Lasting(own.failures.concat()));
        }
        shortfall.failures.append(&mut own.failures);
        shortfall.waits.append(&mut own.waits);
        Err(Hindrance::Noted)
    }

    pub(super) async fn discard(&mut self, leftovers: &mut Leftovers, hearing: &mut Hearing) {
        for id in std::mem::take(&mut leftovers.doomed) {
            match self.remove_one(hearing, &id, Cause::Prune).await {
                Ok(Removal::Deleted) => self.books.record(id.to_string(), "deleted"),
                Ok(Removal::Gone | Removal::Kept | Removal::Terminating | Removal::Paused(_)) => {}
                Ok(Removal::Stopped) => leftovers.doomed.push(id),
                Err(cause) => {
                    self.notice(
                        Topic::Warning,
                        format!("cannot delete the hook {id}: {cause}"),
                    );
                    self.retry_soon();
                    leftovers.doomed.push(id);
                }
            }
        }
    }
}
