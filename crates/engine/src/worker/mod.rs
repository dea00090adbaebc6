//! One task per unit. It sleeps until something that it depends on changes, and then makes a pass.
//!
//! A pass never waits for health or for another unit: it ends, and the next one starts from the
//! top. That is cheap, because a pass over an unchanged unit touches only memory.

mod admission;
mod apply;
mod await_health;
mod books;
mod deliver;
mod guarded;
mod guarded_apply;
mod line;
mod needs;
mod objects;
mod pacing;
mod pass;
mod prune;
mod release;
mod rendering;
mod sync;
mod tally;
mod teardown;
mod terraform;

use std::collections::HashSet;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

pub use admission::Admission;
use books::Books;
use futures::FutureExt;
pub use line::Line;
use objects::Objects;
use pacing::{Backoff, Pace};
use pass::{Memory, Pass};
use release::Releasing;
use rendering::Rendering;
use tally::Member;
pub use tally::Tally;
use terraform::Terraforming;
use tokio::sync::Notify;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep_until, timeout_at};

use crate::engine::{Life, Shared};
use crate::graph::SourceState;
use crate::helm::DriftMode;
use crate::report::{Ledger, Outcome, Phase, Stored};
use crate::unit::{Unit, Wait, Work};

/// Lets the other units that the same commit woke start their passes.
const LAZY_SAVE_DELAY: Duration = Duration::from_millis(10);
const LAZY_SAVE_PATIENCE: Duration = Duration::from_secs(1);
const SHORTEST_INTERVAL: Duration = Duration::from_millis(100);

pub struct Worker {
    shared: Arc<Shared>,
    unit: Arc<Unit>,
    waker: Arc<Notify>,
    rendering: Rendering,
    releasing: Option<Box<Releasing>>,
    terraforming: Option<Box<Terraforming>>,
    objects: Objects,
    books: Books,
    memory: Memory,
    next_round: Instant,
    saving: Backoff,
    retries_seen: u64,
}

impl Worker {
    pub fn spawn(
        shared: Arc<Shared>,
        unit: Arc<Unit>,
        waker: Arc<Notify>,
        stored: Stored,
        ledger: Box<dyn Ledger>,
    ) -> JoinHandle<()> {
        let (loading, running) = (shared.loading.join(), shared.running.join());
        // Boxed, since each future that it is moved through would keep room for a copy.
        let worker = Box::new(Self {
            rendering: Rendering::default(),
            releasing: None,
            terraforming: None,
            objects: Objects::new(shared.clone(), waker.clone(), unit.clone()),
            memory: Memory::resuming(&stored),
            books: Books::new(shared.clone(), &unit, stored, ledger),
            next_round: Instant::now() + unit.policy.interval.max(SHORTEST_INTERVAL),
            saving: Backoff::default(),
            retries_seen: 0,
            shared,
            unit,
            waker,
        });
        tokio::spawn(async move {
            worker.run(loading).await;
            drop(running);
        })
    }

    async fn run(mut self: Box<Self>, loading: Member) {
        Box::pin(self.track_what_is_stored()).await;
        drop(loading);
        let mut life = self.shared.life.subscribe();
        let _ = life.wait_for(|life| *life >= Life::Running).await;
        while self.goes_on() {
            let busy = self.shared.busy.join();
            let wake_at = Box::pin(self.pass_in_turn()).await;
            drop(busy);
            if !self.save_lazily().await {
                continue;
            }
            let wake_at = [wake_at, self.saving.until]
                .into_iter()
                .flatten()
                .fold(self.next_round, Ord::min);
            tokio::select! {
                () = self.waker.notified() => {}
                () = sleep_until(wake_at) => {}
                _ = life.changed() => {}
            }
        }
        let _ = Box::pin(self.books.save()).await;
    }

    fn goes_on(&self) -> bool {
        *self.shared.life.borrow() == Life::Running
            || self.releasing.as_ref().is_some_and(|r| r.is_committed())
            || self.terraforming.as_ref().is_some_and(|t| t.is_running())
    }

    async fn pass_in_turn(&mut self) -> Option<Instant> {
        // A program may be waiting for this very pass.
        if self.releasing.as_ref().is_some_and(|r| r.is_running())
            || self.terraforming.as_ref().is_some_and(|t| t.is_running())
        {
            return self.pass_and_save().await;
        }
        let cluster = self.shared.cluster_of(&self.unit).clone();
        let (_, source) = self.shared.graph.lock().source_of(&self.unit);
        if matches!(source, SourceState::Available(new) if self.rendering.carry_over(&new)) {
            cluster.admission.give_way().await;
        }
        let answers = || cluster.api.answers();
        cluster.admission.admit(answers, self.pass_and_save()).await
    }

    /// Boxes its parts, so that a worker that idles or waits does not hold the memory of a pass.
    async fn pass_and_save(&mut self) -> Option<Instant> {
        if !self.goes_on() {
            return None;
        }
        // This pass sees whatever has woken the unit so far.
        self.waker.notified().now_or_never();
        let wake_at = Box::pin(self.pass()).await;
        self.saving.until = None;
        if self.books.has_news() && !self.books.news_can_wait() {
            Box::pin(self.save()).await;
        }
        wake_at
    }

    async fn track_what_is_stored(&mut self) {
        if self.unit.stall.is_some() {
            return;
        }
        let (shared, waker) = (&self.shared, &self.waker);
        match &self.unit.work {
            Work::Objects(recipe) => self.rendering.watch_configs(shared, recipe, waker),
            Work::Terraform(workspace) => {
                let terraforming = self.terraforming.get_or_insert_default();
                terraforming
                    .prepare(shared, &self.unit, workspace, waker)
                    .await;
            }
            Work::Release(release) => {
                let releasing = self.releasing.get_or_insert_default();
                releasing
                    .prepare(shared, &self.unit, release, &self.memory.record, waker)
                    .await;
                if release.drift == DriftMode::Ignore {
                    return;
                }
            }
        }
        let checks = match &self.unit.policy.wait {
            Wait::Listed(checks) => checks.as_slice(),
            Wait::Nothing | Wait::Everything => &[],
        };
        let inventory = self.books.inventory();
        // These show in the first pass.
        let mut failed = HashSet::new();
        for (id, version) in inventory.iter().chain(checks.iter().map(|(id, v)| (id, v))) {
            if !failed.contains(&id.kind)
                && self.objects.track_any_version(id, version).await.is_err()
            {
                failed.insert(&id.kind);
            }
        }
    }

    /// Returns when the pass wants to be repeated, if no event comes first.
    async fn pass(&mut self) -> Option<Instant> {
        let has_moved = self.take_up_changes();
        if self.objects.forget_vanished_kinds() || has_moved {
            self.rendering.place_again();
            self.releasing
                .iter_mut()
                .for_each(|releasing| releasing.place_again());
        }
        let mut pass = Pass::new(
            &self.shared,
            &self.unit,
            &self.waker,
            &mut self.objects,
            &mut self.books,
            &mut self.memory,
        );
        let outcome = AssertUnwindSafe(pass.run(
            &mut self.rendering,
            &mut self.releasing,
            &mut self.terraforming,
        ))
        .catch_unwind()
        .await;
        pass.finish(outcome.unwrap_or_else(|_| {
            let message = "an internal error stopped this unit; the controller's log has more";
            Outcome::Failed(Phase::Apply, message.to_owned())
        }))
    }

    /// Returns whether the unit has another way to its cluster.
    fn take_up_changes(&mut self) -> bool {
        let graph = self.shared.graph.lock();
        let Some(unit) = graph.unit(&self.unit.id) else {
            return false;
        };
        let retry =
            std::mem::replace(&mut self.retries_seen, graph.retries_asked) != graph.retries_asked;
        drop(graph);
        let asked = (unit.generation, &unit.request, unit.pause)
            != (self.unit.generation, &self.unit.request, self.unit.pause);
        if asked || retry {
            self.objects.forget_setbacks();
            self.rendering.forget_setbacks();
            self.releasing
                .iter_mut()
                .for_each(|releasing| releasing.forget_setbacks());
            self.terraforming
                .iter_mut()
                .for_each(|terraforming| terraforming.forget_setbacks());
            self.memory.prune_retry = Backoff::default();
        }
        let now = Instant::now();
        if asked || now >= self.next_round {
            self.memory.full_round = true;
            self.memory.examined = Default::default();
            self.rendering.doubt_remotes();
            self.next_round = now + unit.policy.interval.max(SHORTEST_INTERVAL);
        }
        // The work of a stalled unit is only a placeholder.
        let has_switched = unit.is_release() != self.releasing.is_some() && unit.stall.is_none();
        if has_switched && unit.syncing.is_some() {
            (self.rendering, self.releasing) = Default::default();
            self.objects.managed.clear();
        }
        if !unit.is_release() && unit.stall.is_none() {
            *self.memory.record = Default::default();
        }
        // What it may touch is no part of the render.
        if unit.syncing.is_some() && !Arc::ptr_eq(&unit, &self.unit) {
            self.rendering.place_again();
        }
        self.unit = unit;
        self.objects.follow_spec(&self.unit)
    }

    /// Saves news that can wait, behind the passes under way. Returns false if the unit was woken
    /// first. News that has waited before keeps its place in the line.
    async fn save_lazily(&mut self) -> bool {
        let Some(since) = (self.books.unsaved_since()).filter(|_| self.books.news_can_wait())
        else {
            return true;
        };
        let (shared, due) = (self.shared.clone(), self.books.rewording_due());
        let quiet = async {
            let due = due.unwrap_or(since + LAZY_SAVE_DELAY);
            sleep_until(due).await;
            let _ = timeout_at(due + LAZY_SAVE_PATIENCE, shared.busy.zero()).await;
            let turn = shared.lazy_saves.turn(since).await;
            // A newer commit's writes go ahead of the line that the one before has left.
            let published_at = *shared.published_at.lock();
            let _ = timeout_at(published_at + LAZY_SAVE_PATIENCE, shared.busy.zero()).await;
            turn
        };
        let _turn = tokio::select! {
            biased;
            turn = Box::pin(quiet) => turn,
            () = self.waker.notified() => return false,
        };
        Box::pin(self.save()).await;
        true
    }

    async fn save(&mut self) {
        match self.books.save().await {
            Ok(()) => self.saving = Backoff::default(),
            Err(error) => {
                tracing::warn!(unit = %self.unit.id, %error, "cannot save the status");
                self.saving.fail(Pace::SOON, Duration::MAX, Instant::now());
            }
        }
    }
}
