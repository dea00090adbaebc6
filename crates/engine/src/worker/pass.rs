//! One pass over a unit: source, render, dependencies, apply, prune, health.

use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use manifest::{Digest, ObjectId};
use render::Recipe;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::await_health::HealthWait;
use super::books::Books;
use super::guarded::Warnings;
use super::objects::Objects;
use super::pacing::{Backoff, Pace};
use super::release::Releasing;
use super::rendering::{Render, Rendering};
use super::sync::Syncs;
use super::terraform::Terraforming;
use crate::cluster::Api;
use crate::engine::Shared;
use crate::graph::{Basis, Child, Claim, Epoch, Needs, Revision, SourceState};
use crate::guard::{Examined, Part};
use crate::helm::Record;
use crate::live::Tracked;
use crate::marks::Pause;
use crate::plan::Decision;
use crate::report::{Delivery, Notice, Outcome, Phase, Report, Stored, Topic};
use crate::unit::{Unit, Work};

/// `Break` ends the pass with that outcome.
pub type Flow<T = ()> = ControlFlow<Outcome, T>;

/// What one pass leaves for the next.
#[derive(Default)]
pub struct Memory {
    /// Stays set until a pass gets as far as applying.
    pub full_round: bool,
    pub stored_seal: Option<String>,
    pub needs_met_for: Option<Basis>,
    pub gates: HashMap<ObjectId, Tracked>,
    pub handled_request: Option<Arc<str>>,
    /// The epoch at which each inventory entry stopped being wanted.
    pub stale_since: HashMap<ObjectId, Epoch>,
    /// The last run had a prune held, so what is stale at the start may have been so for long.
    pub resumes_prune: bool,
    pub prune_held_since: Option<Instant>,
    pub prune_retry: Backoff,
    /// Why objects were not pruned at the last try, and whether that is a failure.
    pub prune_setbacks: HashMap<ObjectId, (String, bool)>,
    pub children_since: HashMap<ObjectId, (Digest, Epoch)>,
    pub barrier_since: Option<Instant>,
    pub health: HealthWait,
    pub terminating_since: Option<Instant>,
    pub retry: Backoff,
    pub record: Box<Record>,
    pub terraform: Option<Box<crate::terraform::Record>>,
    pub syncs: Option<Box<Syncs>>,
    /// The last run had the unit ready at some revision.
    pub was_applied: bool,
    pub examined: Examined,
    pub guard_warnings: Warnings,
    /// The objects that joined the render while others have been waiting to be pruned.
    pub newcomers: HashSet<ObjectId>,
    /// Those that have moved to another unit in that time.
    pub leavers: HashSet<ObjectId>,
}

impl Memory {
    pub fn resuming(stored: &Stored) -> Self {
        Self {
            full_round: true,
            stored_seal: stored.seal.clone(),
            resumes_prune: stored.prune_held,
            was_applied: stored.applied.is_some(),
            record: Box::new(stored.release.clone()),
            syncs: stored.operation.as_deref().cloned().map(Syncs::resuming),
            health: HealthWait::resuming(stored),
            ..Self::default()
        }
    }
}

pub struct Pass<'a> {
    pub shared: &'a Arc<Shared>,
    pub unit: &'a Arc<Unit>,
    pub api: Api,
    pub objects: &'a mut Objects,
    pub books: &'a mut Books,
    pub memory: &'a mut Memory,
    pub basis: Basis,
    pub now: Timestamp,
    pub started: Instant,
    pub waker: &'a Arc<Notify>,
    pub source: SourceState,
    pub revision: Option<Arc<str>>,
    pub delivery: Option<Delivery>,
    /// The unit has done all that it may, and that is not enough for its dependants.
    pub is_only_planned: bool,
    /// What the report says of a unit that syncs by operations.
    pub sync_state: Option<Box<crate::sync::State>>,
    /// Something failed in this pass that a later one tries again.
    is_retrying: bool,
    notices: Vec<Notice>,
    wake_at: Option<Instant>,
}

impl<'a> Pass<'a> {
    pub fn new(
        shared: &'a Arc<Shared>,
        unit: &'a Arc<Unit>,
        waker: &'a Arc<Notify>,
        objects: &'a mut Objects,
        books: &'a mut Books,
        memory: &'a mut Memory,
    ) -> Self {
        let (epoch, source) = shared.graph.lock().source_of(unit);
        books.begin_pass(unit, &source);
        Self {
            api: shared
                .cluster_of(unit)
                .api
                .acting_as(unit.acting_as.clone()),
            basis: Basis {
                epoch,
                generation: unit.generation,
            },
            now: Timestamp::now(),
            started: Instant::now(),
            shared,
            unit,
            waker,
            objects,
            books,
            memory,
            source,
            revision: None,
            delivery: None,
            is_only_planned: false,
            sync_state: None,
            is_retrying: false,
            notices: Vec::new(),
            wake_at: None,
        }
    }

    pub async fn run(
        &mut self,
        rendering: &mut Rendering,
        releasing: &mut Option<Box<Releasing>>,
        terraforming: &mut Option<Box<Terraforming>>,
    ) -> Outcome {
        for warning in &self.unit.warnings {
            self.notice(Topic::Warning, warning.clone());
        }
        if let Some(pause) = self.pause() {
            self.notice(Topic::Paused, format!("suspended {pause}"));
            self.wake_after(pause.remaining(self.now));
        }
        self.memory.examined.begin_pass();
        // Boxed, so that a pass is only as large as its own driver needs.
        let flow = match &self.unit.work {
            Work::Release(release) => {
                Box::pin(self.release(releasing.get_or_insert_default(), release)).await
            }
            Work::Terraform(workspace) => {
                Box::pin(self.terraform(terraforming.get_or_insert_default(), workspace)).await
            }
            Work::Objects(recipe) if self.unit.deleting => {
                Box::pin(self.tear_down_between_hooks(rendering, recipe)).await
            }
            Work::Objects(recipe) => Box::pin(self.sync(rendering, recipe)).await,
        };
        let (Break(outcome) | Continue(outcome)) = &flow;
        self.account_for_operation(outcome);
        for warning in self.memory.guard_warnings.on(self.basis) {
            self.notice(Topic::Warning, warning);
        }
        match flow {
            Break(outcome) | Continue(outcome) if self.unit.deleting => {
                self.end_teardown(outcome).await
            }
            Break(_) if self.is_suspended() => Outcome::Suspended,
            Break(outcome) | Continue(outcome) => outcome,
        }
    }

    /// A suspended unit still renders, so that the others know what it wants.
    async fn sync(&mut self, rendering: &mut Rendering, recipe: &Arc<Recipe>) -> Flow<Outcome> {
        let revision = self.revision_to_render()?;
        // Before the render, which must see what a dependency wrote to a ConfigMap.
        let needs = self.needs(&revision.name).await;
        rendering.watch_configs(self.shared, recipe, self.waker);
        let failure = match rendering
            .refresh(self.shared, self.unit, recipe, &revision)
            .await
        {
            Ok(Ok(render)) => return self.deliver(render, revision, needs).await,
            Ok(Err((phase, message))) => Outcome::Failed(*phase, message.clone()),
            Err(message) => self.fail_for_now(Phase::Render, message),
        };
        self.set_broken();
        self.wake_at(rendering.retry_at());
        self.require(needs)?;
        self.revision = Some(revision.name);
        Break(failure)
    }

    pub fn revision_to_render(&mut self) -> Flow<Revision> {
        let outcome = match (&self.unit.stall, &self.source) {
            (Some(stall), _) => stall.into(),
            (None, SourceState::Available(revision)) => return Continue(revision.clone()),
            (None, SourceState::Fetching) => return Break(Outcome::Pending),
            (None, SourceState::Unavailable(why)) => Outcome::Failed(Phase::Source, why.clone()),
        };
        self.set_broken();
        Break(outcome)
    }

    async fn deliver(
        &mut self,
        render: &mut Render,
        revision: Revision,
        needs: Needs,
    ) -> Flow<Outcome> {
        render.place(self.shared, self.unit, self.objects).await;
        self.mark_stale(render);
        if self.memory.stale_since.is_empty() {
            self.withdraw(Part::Prune).await;
        }
        let ids = render.placed_objects().map(|object| &object.id);
        let learned = self.objects.learn(ids, &self.api).await;
        self.publish(render);
        if let Err(message) = learned {
            return Break(self.fail_for_now(Phase::Apply, message));
        }
        self.resume(render);
        self.publish_children(render);
        self.notices.extend(render.notices.iter().cloned());
        if let Some(syncing) = &self.unit.syncing {
            self.revision = Some(revision.name);
            return Box::pin(self.compare_and_operate(syncing, render, needs)).await;
        }
        if self.is_suspended() || needs != Needs::Met || render.fault.is_some() {
            self.accept_offers(render);
        }
        if self.is_suspended() {
            return Break(Outcome::Suspended);
        }
        self.require(needs)?;
        self.revision = Some(revision.name);
        if let Some(fault) = &render.fault {
            return Break(Outcome::Failed(Phase::Apply, fault.clone()));
        }
        self.shared.graph.lock().set_applying(&self.unit.id, true);
        let may_prune_anew = render.fresh && !self.memory.stale_since.is_empty();
        let applied = self.apply(render).await;
        self.publish_children(render);
        if may_prune_anew {
            self.shared
                .graph
                .lock()
                .unsettle_child_releases(&self.unit.id);
        }
        self.shared.graph.lock().set_applying(&self.unit.id, false);
        self.delivery = Some(self.objects.delivery(&render.objects));
        let watched = applied?;
        self.prune(render).await?;
        self.await_health(&watched).await
    }

    fn set_broken(&self) {
        let mut graph = self.shared.graph.lock();
        graph.set_children(&self.unit.id, Vec::new());
        graph.set_rendered(&self.unit.id, self.basis, None, true);
    }

    /// In one step, so that nobody prunes between learning of the render and of its children.
    fn publish(&mut self, render: &Render) {
        let children = self.children(render);
        let mut graph = self.shared.graph.lock();
        graph.set_children(&self.unit.id, children);
        graph.set_rendered(
            &self.unit.id,
            self.basis,
            Some(render.wanted.clone()),
            render.fault.is_some(),
        );
    }

    pub fn publish_children(&mut self, render: &Render) {
        let children = self.children(render);
        self.shared
            .graph
            .lock()
            .set_children(&self.unit.id, children);
    }

    fn children(&mut self, render: &Render) -> Vec<(ObjectId, Child)> {
        let options = &self.shared.options;
        let is_served = |id: &ObjectId| {
            self.unit.is_local()
                && options.is_unit_kind(&id.kind)
                && options
                    .namespace
                    .as_ref()
                    .is_none_or(|served| *served == id.namespace)
        };
        let mut since_before = std::mem::take(&mut self.memory.children_since);
        let mut children = Vec::new();
        for object in render
            .placed_objects()
            .filter(|object| is_served(&object.id))
        {
            let since = match since_before.remove(&object.id) {
                Some((digest, since)) if digest == object.digest => since,
                _ => self.basis.epoch,
            };
            self.memory
                .children_since
                .insert(object.id.clone(), (object.digest, since));
            let decision = self.decide(object, &mut self.shared.graph.lock());
            let child = match (decision, self.objects.live(&object.id).seen()) {
                (Decision::Act(action), _) if !action.restores => Child::Pending(since),
                (_, Some(seen)) => Child::Applied {
                    generation: seen.generation,
                },
                (_, None) => continue,
            };
            children.push((object.id.clone(), child));
        }
        children
    }

    pub fn resume(&mut self, render: &mut Render) {
        let Some(seal) = self.memory.stored_seal.take() else {
            return;
        };
        let mut graph = self.shared.graph.lock();
        let ours: Vec<_> = render
            .placed_objects()
            .filter(|object| matches!(self.decide(object, &mut graph), Decision::Act(_)))
            .collect();
        drop(graph);
        if self.objects.resume(&render.objects, &ours, &seal) {
            render.fresh = false;
        }
    }

    /// Takes what another unit gives up, even though we may not apply yet. That unit cannot drop
    /// the entry before we list it, and we may be waiting for that very unit.
    fn accept_offers(&mut self, render: &Render) {
        let mut graph = self.shared.graph.lock();
        let offered: Vec<_> = render
            .placed_objects()
            .filter(|object| graph.claim(&self.unit.id, &object.id, None) == Claim::Offered)
            .map(|object| (&object.id, &object.version))
            .collect();
        if self.books.enter(&offered).is_ok() {
            offered
                .iter()
                .for_each(|(id, _)| graph.hold(&self.unit.id, id));
        }
    }

    pub fn pause(&self) -> Option<Pause> {
        self.unit.pause.filter(|pause| pause.holds_at(self.now))
    }

    pub fn is_suspended(&self) -> bool {
        self.unit.suspended || self.pause().is_some()
    }

    pub fn notice(&mut self, topic: Topic, message: String) {
        self.notices.push(Notice { topic, message });
    }

    pub fn has_notice(&self, topic: Topic) -> bool {
        self.notices.iter().any(|notice| notice.topic == topic)
    }

    pub fn retract(&mut self, topic: Topic) {
        self.notices.retain(|notice| notice.topic != topic);
    }

    pub fn wake_at(&mut self, at: Option<Instant>) {
        self.wake_at = [self.wake_at, at].into_iter().flatten().min();
    }

    pub fn wake_after(&mut self, delay: Option<Duration>) {
        self.wake_at(delay.and_then(|delay| Instant::now().checked_add(delay)));
    }

    /// A failure that the next try may not meet.
    pub fn fail_for_now(&mut self, phase: Phase, message: String) -> Outcome {
        self.retry_soon();
        Outcome::Failed(phase, message)
    }

    /// Stores the report in the middle of a pass, before a write that must not go unrecorded.
    pub async fn save_first(&mut self, outcome: Outcome) -> Flow {
        let report = self.report(outcome);
        self.books.file(report);
        let saved = self.books.save().await;
        let cannot = |error| format!("cannot save the inventory, so nothing was applied: {error}");
        self.or_retry(Phase::Apply, saved.map_err(cannot))
    }

    pub fn or_retry<T>(&mut self, phase: Phase, result: Result<T, String>) -> Flow<T> {
        match result {
            Ok(value) => Continue(value),
            Err(message) => Break(self.fail_for_now(phase, message)),
        }
    }

    pub fn retry_soon(&mut self) {
        self.is_retrying = true;
        let next =
            self.memory
                .retry
                .fail(Pace::SOON, self.unit.policy.retry_interval, Instant::now());
        self.wake_at(Some(next));
    }

    pub fn report(&self, outcome: Outcome) -> Report {
        let mut notices = self.notices.clone();
        notices.sort();
        notices.dedup();
        Report {
            generation: self.unit.generation,
            request: self.memory.handled_request.clone(),
            outcome,
            revision: self.revision.clone(),
            origin: match (&self.revision, &self.source) {
                (Some(_), SourceState::Available(revision)) => revision.origin.clone(),
                _ => None,
            },
            delivery: self.delivery,
            inventory: self.books.inventory(),
            notices,
            release: self.unit.is_release().then(|| self.memory.record.clone()),
            terraform: self.memory.terraform.clone(),
            sync: self.sync_state.clone(),
        }
    }

    /// Files the report, tells the dependants, and returns when to make the next pass.
    pub fn finish(self, outcome: Outcome) -> Option<Instant> {
        let id = &self.unit.id;
        self.shared.graph.lock().set_applying(id, false);
        let ready_at = match outcome {
            Outcome::Pending => None,
            Outcome::Suspended => {
                // It compares all the same, which is all that its requests ask for.
                if self.unit.syncing.is_some() {
                    self.memory.handled_request.clone_from(&self.unit.request);
                }
                Some(self.shared.graph.lock().ready_at(id))
            }
            _ => {
                self.memory.handled_request.clone_from(&self.unit.request);
                let is_usable = outcome.is_ready() && !self.is_only_planned;
                Some(self.revision.clone().filter(|_| is_usable))
            }
        };
        if !matches!(
            outcome,
            Outcome::Failed(..) | Outcome::AwaitingDependency(_)
        ) && !self.is_retrying
        {
            self.memory.retry = Backoff::default();
        }
        let report = self.report(outcome);
        self.books.file(report);
        if let Some(ready_at) = ready_at {
            self.shared.graph.lock().conclude(id, self.basis, ready_at);
        }
        [self.wake_at, self.books.record_due()]
            .into_iter()
            .flatten()
            .min()
    }
}
