//! A release whose unit syncs by operations: Helm runs, and drift is undone, only during one.

use std::ops::ControlFlow::{Break, Continue};
use std::sync::Arc;

use super::Releasing;
use super::wish::Wish;
use crate::helm::State as Ending;
use crate::report::{Outcome, Phase};
use crate::sync::trigger::{self, Verdict};
use crate::sync::{Comparison, Operation, Progress, Standing, State, Syncing};
use crate::worker::pass::{Flow, Pass};
use crate::worker::sync::{Syncs, outcome_at_rest};

/// What the operation under way has done so far.
#[derive(Default)]
pub struct Operating {
    wish: Option<Arc<Wish>>,
    /// An install or upgrade has ended, and the record says how.
    pub has_run: bool,
}

impl Pass<'_> {
    pub(super) fn operation(&self) -> Option<&Operation> {
        self.unit.syncing.as_ref()?;
        self.memory.syncs.as_ref()?.operation.as_ref()
    }

    /// Does nothing unless one is running.
    pub(super) fn end_operation(&mut self, end: impl FnOnce(&mut Syncs)) {
        if let Some(syncs) = (self.memory.syncs.as_mut()).filter(|it| it.running().is_some()) {
            end(syncs);
        }
    }

    pub(super) fn end_if_called_off(&mut self) {
        let both = self.unit.syncing.as_ref().zip(self.operation());
        if both.is_some_and(|(syncing, operation)| syncing.calls_off(operation)) {
            self.end_operation(Syncs::terminate);
        }
    }

    /// Whether the unit has no operation under way, although it needs one to write.
    pub(super) fn lacks_operation(&self) -> bool {
        self.unit.syncing.is_some() && !self.operation().is_some_and(Operation::is_running)
    }

    /// Whether a new wish would be released without anyone asking.
    pub(super) fn follows_changes(&self) -> bool {
        (self.unit.syncing.as_ref())
            .is_none_or(|it| it.automation.is_some() && it.closure.is_none())
    }

    /// Goes on only if the unit may write. `must_run` says that it has work for Helm.
    pub(super) async fn await_operation(
        &mut self,
        state: &mut Releasing,
        wish: &Arc<Wish>,
        must_run: bool,
    ) -> Flow {
        let Some(syncing) = &self.unit.syncing else {
            return Continue(());
        };
        let found = self.compare_release(state, syncing, wish, must_run).await?;
        self.end_if_called_off();
        let mut syncs = self.memory.syncs.take().unwrap_or_default();
        self.judge_try(state, &mut syncs, syncing);
        end_if_overtaken(state, &mut syncs, syncing, wish);
        let objection = self.begin_if_due(state, &mut syncs, syncing, &found);
        let flow = match syncs.running() {
            Some(operation) => {
                state.operating.wish = Some(wish.clone());
                pass_closure(operation, syncing)
            }
            None => Break(
                match outcome_at_rest(&syncs, syncing, &found, objection.clone()) {
                    failure @ Outcome::Failed(Phase::Apply, _) => failure,
                    _ if must_run => {
                        syncing.out_of_sync(format!("the release {}", wish.release.name))
                    }
                    outcome => outcome,
                },
            ),
        };
        self.memory.syncs = Some(syncs);
        self.tell(found, objection);
        flow
    }

    /// Ends the operation as its run of Helm has ended, unless that gets another try.
    fn judge_try(&mut self, state: &mut Releasing, syncs: &mut Syncs, syncing: &Syncing) {
        let record = &self.memory.record;
        if record.awaits_health() || !std::mem::take(&mut state.operating.has_run) {
            return;
        }
        match record
            .released
            .as_ref()
            .filter(|_| syncs.running().is_some())
        {
            Some(note) if note.state == Ending::Succeeded => {
                syncs.end(Progress::Succeeded, note.message.clone());
            }
            Some(note) => state.retry.until = syncs.fail_try(syncing, &note.message),
            None => {}
        }
    }

    /// Returns why automation begins none, if that is worth telling.
    fn begin_if_due(
        &self,
        state: &mut Releasing,
        syncs: &mut Syncs,
        syncing: &Syncing,
        found: &Comparison,
    ) -> Option<String> {
        let revision = found.revision.clone();
        if let Some(order) = syncs.new_order(syncing) {
            syncs.begin_ordered(order, syncing, revision);
        } else {
            let is_free = syncs.running().is_none() && syncing.closure.is_none();
            let automation = syncing.automation.as_ref().filter(|_| is_free)?;
            // An operation from before the unit became a release was no attempt at it.
            let last = (syncs.last_attempt()).filter(|_| self.memory.record.last_action.is_some());
            match trigger::decide(automation, found, last) {
                Verdict::Rest => return None,
                Verdict::Object(reason) => return Some(reason),
                Verdict::Begin(trigger) => syncs.begin(trigger, syncing, revision),
            };
        }
        state.forget_setbacks();
        state.operating = Operating::default();
        None
    }

    /// With the release as it should be, an operation has only drift to undo.
    pub(super) async fn rest_between_operations(
        &mut self,
        state: &mut Releasing,
        wish: &Arc<Wish>,
    ) -> Flow<Outcome> {
        self.await_operation(state, wish, false).await?;
        match self.correct_drift(state).await {
            Continue(true) => self.end_operation(Syncs::succeed),
            Continue(false) => return Break(Outcome::Applying("undoing drift".to_owned())),
            Break(Outcome::Failed(_, cause)) => {
                self.end_operation(|it| it.end(Progress::Failed, cause))
            }
            Break(outcome) => return Break(outcome),
        }
        self.await_operation(state, wish, false).await?;
        self.waker.notify_one();
        Break(Outcome::Pending)
    }

    /// Which objects a new revision would change is known only once Helm has rendered it.
    async fn compare_release(
        &mut self,
        state: &Releasing,
        syncing: &Syncing,
        wish: &Wish,
        must_run: bool,
    ) -> Flow<Comparison> {
        let inventory = self.books.inventory();
        for (id, version) in inventory.iter() {
            let tracked = self.objects.track_any_version(id, version).await;
            let tracked = tracked.map_err(|error| format!("cannot read {id}: {error}"));
            self.or_retry(Phase::Apply, tracked)?;
        }
        let learned = self.objects.learn(inventory.keys(), &self.api).await;
        self.or_retry(Phase::Apply, learned)?;
        let objects = inventory.iter().map(|(id, version)| {
            let standing = match &state.drift {
                Some(watching) if !must_run => watching.standing(id),
                _ if self.objects.live(id).seen().is_none() => Standing::Missing,
                _ => Standing::Same,
            };
            self.compared(id, version, standing, 0)
        });
        let objects = objects.collect();
        self.revision = Some(wish.revision.clone());
        let application = wish.release.application.iter();
        let tools =
            application.flat_map(|it| it.sources.iter().map(|source| it.only_lends(source)));
        Continue(Comparison {
            subject: syncing.subject.clone(),
            revision: wish.revision.clone(),
            has_other_difference: must_run,
            images: state
                .drift
                .iter()
                .map(|it| it.images.clone())
                .next()
                .unwrap_or_default(),
            source_types: tools.map(|lends| if lends { "" } else { "Helm" }).collect(),
            objects,
        })
    }

    fn tell(&mut self, comparison: Comparison, objection: Option<String>) {
        let syncs = self.memory.syncs.get_or_insert_default();
        self.sync_state = Some(Box::new(State {
            comparison: Some(comparison),
            farewell: Some((false, false)),
            objection,
            ..syncs.state()
        }));
    }

    /// Puts the operation into the report as the pass leaves it.
    pub(super) async fn account_for_release(&mut self, state: &Releasing, outcome: &Outcome) {
        let Some(syncing) = self.unit.syncing.as_ref().filter(|_| !self.unit.deleting) else {
            return;
        };
        let operation = self
            .memory
            .syncs
            .as_mut()
            .and_then(|it| it.operation.as_mut());
        if let Some(operation) =
            operation.filter(|it| it.is_running() && *outcome != Outcome::Pending)
        {
            operation.message = outcome.to_string();
        }
        let told = self.sync_state.take().map(|it| *it).unwrap_or_default();
        let is_under_way = matches!(outcome, Outcome::Applying(_) | Outcome::AwaitingHealth(_));
        let comparison = match (told.comparison, &state.wish) {
            (None, Some(wish)) if is_under_way => {
                let must_run = !self.memory.record.awaits_health();
                let found = self.compare_release(state, syncing, wish, must_run);
                found.await.continue_value()
            }
            (comparison, _) => comparison,
        };
        if let Some(comparison) = comparison {
            self.tell(comparison, told.objection);
        }
    }
}

/// A commit that changes the release ends the operation, and one that does not joins it.
fn end_if_overtaken(state: &Releasing, syncs: &mut Syncs, syncing: &Syncing, wish: &Wish) {
    let Some(operation) = syncs.operation.as_mut().filter(|it| it.is_running()) else {
        return;
    };
    let is_alike = match &state.operating.wish {
        Some(then) => then.releases_alike(wish),
        None => operation.revision == wish.revision,
    };
    if is_alike && operation.subject == syncing.subject {
        operation.revision = wish.revision.clone();
    } else {
        syncs.supersede(&wish.revision);
    }
}

/// A run that has begun always ends, since Helm cannot stop halfway.
fn pass_closure(operation: &Operation, syncing: &Syncing) -> Flow {
    match &syncing.closure {
        Some(closure) if !closure.admits(operation) => Break(Outcome::OutOfSync(format!(
            "Sync operation blocked by sync window: {}",
            closure.reason
        ))),
        _ => Continue(()),
    }
}
