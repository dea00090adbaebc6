//! One pass over a unit, whatever its driver: what it remembers, when it wakes, what it reports.

use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use manifest::{Digest, ObjectId};
use tokio::sync::Notify;
use tokio::time::Instant;

use super::await_health::HealthWait;
use super::books::Books;
use super::guarded::Warnings;
use super::objects::Objects;
use super::pacing::{Backoff, Pace};
use super::release::Releasing;
use super::rendering::Rendering;
use super::sync::Syncs;
use super::terraform::Terraforming;
use crate::cluster::Api;
use crate::driver::Driver;
use crate::engine::Shared;
use crate::graph::{Basis, Epoch, Revision, SourceState};
use crate::guard::Examined;
use crate::helm::Record;
use crate::live::Tracked;
use crate::marks::Pause;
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
    /// Why objects were not pruned at the last try.
    pub prune_setbacks: HashMap<ObjectId, super::prune::Setback>,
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
            Work::Objects(recipe) => Box::pin(self.render_and_deliver(rendering, recipe)).await,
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

    /// The source's revision, unless the unit has stalled.
    pub fn available_revision(&self) -> Flow<Revision> {
        Break(match (&self.unit.stall, &self.source) {
            (Some(stall), _) => stall.into(),
            (None, SourceState::Available(revision)) => return Continue(revision.clone()),
            (None, SourceState::Fetching) => Outcome::Pending,
            (None, SourceState::Unavailable(why)) => Outcome::Failed(Phase::Source, why.clone()),
        })
    }

    pub fn driver(&self) -> Driver<'_> {
        Driver {
            api: &self.api,
            unit: self.unit,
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
