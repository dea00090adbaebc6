//! Takes an operation as far as it can go in one pass: its tries, its failure and its end.

use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow::{Break, Continue};
use std::sync::Arc;

use manifest::{Digest, ObjectId};
use serde_json::Value;
use tokio::time::Instant;

use super::{Syncs, Wave, Waves};
use crate::cluster::Patch;
use crate::driver::{Driver, Refusal, Task};
use crate::graph::Claim;
use crate::guard::Hearing;
use crate::plan::{ActionKind, Decision, Step};
use crate::report::{Outcome, Phase, summarize};
use crate::sync::{
    Comparison, Effect, HookPhase, Namespace, Operation, Progress, Retention, Standing, Syncing,
    Trigger,
};
use crate::worker::apply::Shortfall;
use crate::worker::objects::Need;
use crate::worker::pass::{Flow, Pass};
use crate::worker::rendering::Render;

/// What is known of a running operation beyond its report. A restart makes it anew.
pub struct Run {
    pub content: Digest,
    pub hook_digests: HashMap<ObjectId, Digest>,
    /// How the objects that it covers stood at its beginning.
    before: Vec<(ObjectId, Arc<str>, Standing)>,
    /// They were as rendered at some time in this try. What happens to them now is drift.
    settled: HashSet<ObjectId>,
    /// The last wave that is over. Its objects may flap without holding the later ones.
    pub passed: Option<Wave>,
    state: Try,
    is_resumed: bool,
    failing_since: Option<Instant>,
}

enum Try {
    Due(Instant),
    /// The namespace is there.
    UnderWay,
    /// Only the hooks for a failure are left to run.
    Failed(String),
}

/// Why a try does not get to its end in this pass.
enum Stop {
    Wait(Outcome),
    Fail(String),
    /// It fails before anything has run, so its hooks for a failure do not either.
    Invalid(String),
}

type Going<T = ()> = Result<T, Stop>;

fn or_wait<T>(flow: Flow<T>) -> Going<T> {
    match flow {
        Continue(value) => Ok(value),
        Break(outcome) => Err(Stop::Wait(outcome)),
    }
}

/// What the operation may prune, and what it could once someone confirms that.
pub fn prunable(
    operation: &Operation,
    syncing: &Syncing,
    found: &Comparison,
) -> (Vec<ObjectId>, Vec<ObjectId>) {
    let is_confirmed = syncing
        .confirmed_at
        .is_some_and(|at| at >= operation.started_at);
    let (mut free, mut unconfirmed) = (Vec::new(), Vec::new());
    for object in (found.objects.iter()).filter(|it| operation.prunes && operation.covers(&it.id)) {
        match object.standing {
            Standing::Extra {
                retention: Retention::Keep,
                ..
            } => {}
            Standing::Extra {
                retention: Retention::Confirm,
                is_going: false,
                ..
            } if !is_confirmed => {
                unconfirmed.push(object.id.clone());
            }
            Standing::Extra { .. } => free.push(object.id.clone()),
            Standing::Same | Standing::Differs | Standing::Missing | Standing::Hook => {}
        }
    }
    (free, unconfirmed)
}

impl Run {
    pub fn has_settled(&self, id: &ObjectId) -> bool {
        self.settled.contains(id)
    }

    fn new(operation: &Operation, content: Digest, found: &Comparison) -> Box<Self> {
        let covered = (found.objects.iter()).filter(|it| operation.covers(&it.id));
        Box::new(Self {
            content,
            hook_digests: HashMap::new(),
            before: covered
                .map(|it| (it.id.clone(), it.version.clone(), it.standing))
                .collect(),
            settled: HashSet::new(),
            passed: None,
            state: Try::Due(Instant::now()),
            is_resumed: !operation.message.is_empty(),
            failing_since: None,
        })
    }
}

impl Pass<'_> {
    /// `Continue` says that the operation has ended.
    pub(super) async fn go_on(
        &mut self,
        syncs: &mut Syncs,
        syncing: &Syncing,
        render: &mut Render,
        found: &Comparison,
        hearing: &mut Hearing,
    ) -> Flow {
        let (Some(operation), Some(outline)) = (&mut syncs.operation, &syncs.outline) else {
            return Continue(());
        };
        let is_ordered = matches!(operation.trigger, Trigger::Order { .. });
        if let Some(closure) = &syncing.closure
            && !(is_ordered && closure.admits_orders
                || closure.admits_overrun && syncs.run.is_some())
        {
            return Break(Outcome::OutOfSync(closure.reason.clone()));
        }
        let run = (syncs.run).get_or_insert_with(|| Run::new(operation, outline.content, found));
        let mut waves = Waves::new(operation, run, &mut syncs.leftovers, hearing);
        let failure = match self.try_to_sync(&mut waves, syncing, render, found).await {
            Ok(()) => None,
            Err(Stop::Wait(outcome)) => return Break(outcome),
            Err(Stop::Invalid(message)) => Some(message),
            Err(Stop::Fail(message)) => {
                self.run_failure_hooks(&mut waves, render, &message).await?;
                Some(message)
            }
        };
        waves.retire_hooks(render, failure.is_none());
        operation.effects = self.effects(operation, run, render);
        let Some(mut message) = failure else {
            let ending = if operation.is_dry_run {
                "dry run"
            } else {
                "all tasks run"
            };
            syncs.end(
                Progress::Succeeded,
                format!("successfully synced ({ending})"),
            );
            return Continue(());
        };
        let retry = match is_ordered {
            true => syncing.order.as_ref().map(|order| &order.retry),
            false => syncing.automation.as_ref().map(|it| &it.retry),
        };
        let wait = retry.and_then(|retry| retry.after(operation.retries));
        if let Some(due) = wait.and_then(|wait| Instant::now().checked_add(wait)) {
            operation.retries += 1;
            run.state = Try::Due(due);
            self.wake_at(Some(due));
            let message = format!("{message}. Retrying attempt #{}.", operation.retries);
            return Break(Outcome::Failed(Phase::Apply, message));
        }
        if operation.retries > 0 {
            message += &format!(" (retried {} times).", operation.retries);
        }
        syncs.end(Progress::Failed, message);
        Continue(())
    }

    async fn try_to_sync(
        &mut self,
        waves: &mut Waves<'_>,
        syncing: &Syncing,
        render: &mut Render,
        found: &Comparison,
    ) -> Going {
        match &waves.run.state {
            Try::Failed(message) => return Err(Stop::Fail(message.clone())),
            Try::Due(at) if *at > Instant::now() => {
                self.wake_at(Some(*at));
                let message = waves.operation.message.clone();
                return Err(Stop::Wait(Outcome::Failed(Phase::Apply, message)));
            }
            Try::Due(_) | Try::UnderWay => {}
        }
        self.check_permission(waves.operation, syncing, render, found)?;
        if waves.operation.is_dry_run {
            return self.try_dry(waves.operation, render).await;
        }
        if matches!(waves.run.state, Try::Due(_)) {
            if let Some(namespace) = &syncing.namespace {
                self.make_namespace(namespace, waves.hearing, found).await?;
            }
            self.begin_try(waves, syncing, render);
        }
        let (doomed, unconfirmed) = prunable(waves.operation, syncing, found);
        let awaits_health = |id: &ObjectId| {
            (self.objects.live(id).seen()).is_some_and(|it| self.unit.wishes(&it.marks).goes_last)
        };
        waves.list(render, doomed.iter().chain(&unconfirmed).any(awaits_health));
        let shortfall = self.apply_waves(waves, syncing, render).await?;
        self.weigh(shortfall, waves, syncing)?;
        if !unconfirmed.is_empty() {
            let message = format!(
                "Waiting for pruning confirmation of {}",
                summarize(unconfirmed)
            );
            return Err(Stop::Wait(Outcome::Applying(message)));
        }
        match self.prune_these(doomed, render).await {
            Break(Outcome::Failed(_, message)) => return Err(Stop::Fail(message)),
            flow => or_wait(flow)?,
        }
        let mut shortfall = Shortfall::default();
        let end = Wave::after(HookPhase::PostSync);
        self.pass_waves(waves, render, end, &mut shortfall).await;
        self.weigh(shortfall, waves, syncing)
    }

    fn begin_try(&mut self, waves: &mut Waves<'_>, syncing: &Syncing, render: &Render) {
        let (operation, run) = (&mut *waves.operation, &mut *waves.run);
        (run.state, run.passed, run.failing_since) = (Try::UnderWay, None, None);
        run.settled.clear();
        if std::mem::take(&mut run.is_resumed) {
            return;
        }
        (operation.hooks, operation.effects) = Default::default();
        self.memory.prune_retry = Default::default();
        (self.objects.managed.values_mut()).for_each(|managed| managed.setback = None);
        for object in render
            .placed_objects()
            .filter(|it| operation.covers(&it.id))
        {
            let decision = self.decide(object, &mut self.shared.graph.lock());
            let is_due = match decision {
                Decision::Act(action) => action.kind != ActionKind::Create,
                Decision::InSync => !syncing.spares_equal,
                Decision::Leave(_) | Decision::Yield(_) => false,
            };
            let Some(managed) = self.objects.managed.get_mut(&object.id).filter(|_| is_due) else {
                continue;
            };
            if self.unit.wishes(&object.marks).recreates {
                managed.applied = None;
                managed.note_need(object, Need::Replacement);
            } else if syncing.overwrites_ignored
                && decision == Decision::InSync
                && syncing.treatment.ignores_some_of(&object.id)
            {
                managed.applied = None;
            }
        }
    }

    async fn apply_waves(
        &mut self,
        waves: &mut Waves<'_>,
        syncing: &Syncing,
        render: &mut Render,
    ) -> Going<Shortfall> {
        let heals = syncing.automation.as_ref().is_some_and(|it| it.heals);
        let mut decisions = or_wait(self.decide_and_reserve(render))?;
        decisions.retain(|(object, _)| {
            waves.operation.covers(&object.id) && (heals || !waves.run.settled.contains(&object.id))
        });
        or_wait(self.save_inventory_first().await)?;
        self.shared.graph.lock().set_applying(&self.unit.id, true);
        let mut shortfall = self.carry_out(render, &decisions, Some(waves)).await;
        let end = Wave::after(HookPhase::Sync);
        self.pass_waves(waves, render, end, &mut shortfall).await;
        for (object, _) in decisions {
            if self.decide(object, &mut self.shared.graph.lock()) == Decision::InSync {
                waves.run.settled.insert(object.id.clone());
            }
        }
        self.publish_children(render);
        self.shared.graph.lock().set_applying(&self.unit.id, false);
        if waves.lacks_kinds {
            self.account_for_unplaced(render, &mut shortfall);
        }
        Ok(shortfall)
    }

    /// What may pass by itself, such as a missing kind, fails no automated try.
    fn weigh(
        &mut self,
        mut shortfall: Shortfall,
        waves: &mut Waves<'_>,
        syncing: &Syncing,
    ) -> Going {
        let is_refused = shortfall.is_refused;
        if shortfall.halted && shortfall.waits.is_empty() {
            shortfall.waits.push("waiting for a step".to_owned());
        }
        let Break(outcome) = shortfall.conclude() else {
            waves.run.failing_since = None;
            return Ok(());
        };
        let Outcome::Failed(_, message) = &outcome else {
            waves.run.failing_since = None;
            return Err(Stop::Wait(outcome));
        };
        let since = *waves.run.failing_since.get_or_insert_with(Instant::now);
        let is_ordered = matches!(waves.operation.trigger, Trigger::Order { .. });
        let remaining = syncing.patience.checked_sub(since.elapsed());
        if is_refused || is_ordered && remaining.is_none() {
            return Err(Stop::Fail(message.clone()));
        }
        self.wake_after(remaining.filter(|_| is_ordered));
        Err(Stop::Wait(outcome))
    }

    async fn run_failure_hooks(
        &mut self,
        waves: &mut Waves<'_>,
        render: &Render,
        failure: &str,
    ) -> Flow {
        waves.run.state = Try::Failed(failure.to_owned());
        waves.run.passed = waves.run.passed.max(Some(Wave::after(HookPhase::PostSync)));
        waves.list(render, false);
        let mut shortfall = Shortfall::default();
        let end = Wave::after(HookPhase::SyncFail);
        self.pass_waves(waves, render, end, &mut shortfall).await;
        if !shortfall.halted || shortfall.is_refused {
            return Continue(());
        }
        let waits = summarize(shortfall.waits.iter().chain(&shortfall.failures));
        Break(Outcome::Failed(Phase::Apply, format!("{failure}; {waits}")))
    }

    fn check_permission(
        &self,
        operation: &Operation,
        syncing: &Syncing,
        render: &Render,
        found: &Comparison,
    ) -> Going {
        let is_touched = |standing: Standing| {
            standing.is_rendered() || operation.prunes && standing.needs_pruning()
        };
        let touched = found.objects.iter().filter(|it| {
            is_touched(it.standing)
                && operation.covers(&it.id)
                && !render.unplaced.contains_key(&it.id)
        });
        let mut graph = self.shared.graph.lock();
        let mut objection = |id: &ObjectId| {
            let live = self.objects.live(id);
            let marks = live.seen().map(|seen| &seen.marks);
            match syncing
                .refuses_shared
                .then(|| graph.claim(&self.unit.id, id, marks))
            {
                Some(Claim::Shared(owner) | Claim::Taken(owner)) => {
                    Some(format!("Shared resource found: {id} is part of {owner}"))
                }
                _ => syncing.treatment.forbids(id),
            }
        };
        let objections: Vec<String> = touched.filter_map(|it| objection(&it.id)).collect();
        match objections.is_empty() {
            true => Ok(()),
            false => Err(Stop::Invalid(summarize(objections))),
        }
    }

    async fn try_dry(&mut self, operation: &Operation, render: &Render) -> Going {
        let driver = Driver {
            api: &self.api,
            unit: self.unit,
        };
        let mut refusals = Vec::new();
        for object in render
            .placed_objects()
            .filter(|it| operation.covers(&it.id))
        {
            let decision = self.decide(object, &mut self.shared.graph.lock());
            let (Decision::Act(action), Some(managed)) =
                (decision, self.objects.managed.get(&object.id))
            else {
                continue;
            };
            let task = Task {
                step: Step { object, action },
                tracked: &managed.tracked,
            };
            match driver.compare(&task).await {
                // The real run may make its namespace.
                Err(error) if !error.is_not_found() => {
                    refusals.push(Refusal::of(&error, object).message)
                }
                _ => {}
            }
        }
        match refusals.is_empty() {
            true => Ok(()),
            false => Err(Stop::Invalid(summarize(refusals))),
        }
    }

    async fn make_namespace(
        &mut self,
        namespace: &Namespace,
        hearing: &mut Hearing,
        found: &Comparison,
    ) -> Going {
        let Some(id) = ObjectId::of(&namespace.manifest) else {
            return Ok(());
        };
        let is_rendered = (found.objects.iter()).any(|it| it.id == id && it.standing.is_rendered());
        let is_managed = namespace.is_managed && !is_rendered;
        let is_inhabited =
            (found.objects.iter()).any(|it| it.id.namespace == id.name && it.health.is_some());
        if is_inhabited && !is_managed {
            return Ok(());
        }
        let path = format!("/api/v1/namespaces/{}", crate::cluster::escape(&id.name));
        let cannot = |error| format!("cannot make {id}: {error}");
        let live = match self.api.get(&path).await {
            // Whoever may not see a namespace may not make it either, and it may well exist.
            Err(error) if error.is_forbidden() => return Ok(()),
            live => or_wait(self.or_retry(Phase::Apply, live.map_err(cannot)))?,
        };
        if live.is_some() && !is_managed {
            return Ok(());
        }
        if let Some(reason) = self.unit.treatment().and_then(|it| it.forbids(&id)) {
            return Err(Stop::Invalid(reason));
        }
        let (body, before) = (namespace.manifest.to_string(), live.unwrap_or(Value::Null));
        if !hearing.admits(&Hearing::write(
            &id,
            &before,
            &namespace.manifest,
            Digest::of(&body),
        )) {
            return Err(Stop::Wait(Outcome::Applying(format!("waiting for {id}"))));
        }
        let manager = self.unit.conventions.field_manager;
        match self
            .api
            .patch(&path, Patch::Apply, manager, body.into())
            .await
        {
            Err(error) if !error.is_transient() => return Err(Stop::Fail(cannot(error))),
            made => drop(or_wait(self.or_retry(Phase::Apply, made.map_err(cannot)))?),
        }
        if before.is_null() {
            self.books.record(id.to_string(), "created");
        }
        Ok(())
    }

    fn effects(
        &self,
        operation: &Operation,
        run: &Run,
        render: &Render,
    ) -> Arc<[(ObjectId, Arc<str>, Effect)]> {
        let refusals: HashMap<&ObjectId, &str> = (render.placed_objects())
            .filter_map(|it| {
                Some((
                    &it.id,
                    &*self
                        .objects
                        .managed
                        .get(&it.id)?
                        .setback_for(it)?
                        .refusal
                        .message,
                ))
            })
            .collect();
        let effect = |(id, version, before): &(ObjectId, Arc<str>, Standing)| {
            let is_gone = self.objects.live(id).seen().is_none_or(|it| it.terminating);
            let effect = match (before, refusals.get(id)) {
                (Standing::Hook, _) => return None,
                (_, Some(refusal)) => Effect::Refused((*refusal).to_owned()),
                (Standing::Extra { .. }, _)
                    if is_gone || operation.is_dry_run && operation.prunes =>
                {
                    Effect::Pruned
                }
                (Standing::Extra { .. }, _) => Effect::NotPruned,
                (Standing::Same, _) => Effect::Unchanged,
                _ if operation.is_dry_run || run.settled.contains(id) => Effect::Applied,
                _ => return None,
            };
            Some((id.clone(), version.clone(), effect))
        };
        run.before.iter().filter_map(effect).collect()
    }
}
