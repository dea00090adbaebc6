//! The pass over a unit that is a Terraform workspace: plan, ask the guard, apply, deliver outputs.
//!
//! A run goes on between passes. It wakes the unit when its apply begins, and when it has ended.

mod conclude;
mod outputs;
mod probes;
mod submit;
mod teardown;
mod wish;

use std::ops::ControlFlow::{Break, Continue};
use std::sync::Arc;
use std::time::Duration;

use submit::Waiting;
use tokio::sync::Notify;
use tokio::time::Instant;
use wish::Wish;

use super::pacing::Backoff;
use super::pass::{Flow, Pass};
use crate::configs::ConfigWatches;
use crate::engine::Shared;
use crate::graph::Needs;
use crate::guard::Part;
use crate::report::{Outcome, Phase, RETRIES_EXCEEDED, Topic};
use crate::terraform::decide::{self, Facts, Step};
use crate::terraform::job::{Fetched, Job, Order, Task};
use crate::terraform::lock::Suspect;
use crate::terraform::plan::Saved;
use crate::terraform::store::{Kept, Memo, Store};
use crate::terraform::{Claim, Module, Stage, Workspace};
use crate::unit::Unit;

/// Less would keep a place busy with one unit's checks.
const SHORTEST_INTERVAL: Duration = Duration::from_secs(1);

/// What one pass over a workspace leaves for the next.
#[derive(Default)]
pub struct Terraforming {
    kept: Option<Kept>,
    live: Live,
}

/// The part that a restart loses.
#[derive(Default)]
struct Live {
    configs: ConfigWatches,
    /// The last one that could be made.
    wish: Option<Arc<Wish>>,
    claim: Option<Arc<Claim>>,
    fetched: Option<Fetched>,
    run: Option<Run>,
    waiting: Option<Waiting>,
    /// The guard and the store may have a plan that is no longer pending.
    has_spent_plan: bool,
    /// What to report until the next try has ended.
    setback: Option<Outcome>,
    retry: Backoff,
    suspect: Option<Suspect>,
    outputs: Option<outputs::Delivery>,
    probing: probes::Probing,
    has_tried_removal: bool,
    is_released: bool,
}

struct Run {
    job: Job,
    wish: Arc<Wish>,
    purpose: Purpose,
}

enum Purpose {
    Plan,
    Apply(Arc<Saved>),
    Remove,
}

impl Terraforming {
    /// Before any unit runs, so that each claims the state that it had.
    pub async fn prepare(
        &mut self,
        shared: &Shared,
        unit: &Unit,
        workspace: &Workspace,
        waker: &Arc<Notify>,
    ) {
        let ids = workspace.references();
        self.live.configs.follow(shared, ids.iter().copied(), waker);
        self.live.track_outputs(shared, workspace, waker);
        // A failure here shows in the first pass.
        let _ = self.load(shared, unit).await;
    }

    pub async fn load(&mut self, shared: &Shared, unit: &Unit) -> Result<(), String> {
        if self.kept.is_some() {
            return Ok(());
        }
        let mut kept = Store::of(shared, unit).load_memo().await?;
        if let (Ok(driver), Some(state)) = (&shared.terraform, &kept.memo.state) {
            self.live.claim = driver.claim(state, &unit.id).ok();
            kept.memo.is_current &= self.live.claim.is_some();
        }
        if self.live.run.is_none()
            && let Some(since) = kept.memo.applying.take()
        {
            kept.memo.record.interrupted = Some(since);
            self.live.spend_plan(&mut kept.memo);
        }
        (self.kept, self.live.waiting) = (Some(kept), None);
        Ok(())
    }

    /// A run ends by itself when the engine stops, and what it has done must be stored.
    pub fn is_running(&self) -> bool {
        self.live.run.is_some() && self.kept.is_some()
    }

    pub fn forget_setbacks(&mut self) {
        self.live.retry = Backoff::default();
    }
}

impl Live {
    fn cancel_run(&self) {
        self.run.iter().for_each(|run| run.job.cancel());
    }

    fn is_about_to_apply(&self) -> bool {
        (self.run.as_ref()).is_some_and(|run| matches!(run.purpose, Purpose::Apply(_)))
    }

    fn drop_plan(&mut self, memo: &mut Memo) {
        self.has_spent_plan |= memo.record.pending.take().is_some();
        self.waiting = None;
    }

    /// Its apply has begun, so neither it nor its id can be used again.
    fn spend_plan(&mut self, memo: &mut Memo) {
        if let Some(plan) = &memo.record.pending {
            memo.last_begun.clone_from(&plan.id);
            // Even if it is cut short, it may leave the state empty.
            memo.had_resources &= !plan.destroys_all;
        }
        memo.own_state.clone_from(&memo.state);
        memo.is_current = false;
        self.drop_plan(memo);
    }
}

impl Pass<'_> {
    pub async fn terraform(
        &mut self,
        state: &mut Terraforming,
        workspace: &Arc<Workspace>,
    ) -> Flow<Outcome> {
        let id = &self.unit.id;
        (self.shared.graph.lock()).set_rendered(id, self.basis, Some(Arc::default()), false);
        if state.live.is_released && self.unit.deleting {
            return Continue(Outcome::Released);
        }
        let loaded = state.load(self.shared, self.unit).await;
        self.or_retry(Phase::Apply, loaded)?;
        let Terraforming {
            kept: Some(kept),
            live,
        } = state
        else {
            return Break(Outcome::Pending);
        };
        let mut flow = self.sync_workspace(live, kept, workspace).await;
        self.clear_spent_plan(live).await;
        self.show(live, &kept.memo);
        live.is_released = flow == Continue(Outcome::Released);
        if !live.is_released
            && let Err(error) = self.store().save_memo(kept).await
        {
            let message = format!("cannot save the unit's record: {error}");
            flow = Break(self.fail_for_now(Phase::Apply, message));
            state
                .kept
                .take_if(|_| error.is_conflict() && state.live.run.is_none());
        }
        flow
    }

    fn store(&self) -> Store<'_> {
        Store::of(self.shared, self.unit)
    }

    fn show(&mut self, live: &Live, memo: &Memo) {
        let mut record = Box::new(memo.record.clone());
        record.running = live.run.as_ref().map(|run| match run.purpose {
            Purpose::Plan | Purpose::Remove => Stage::Plan,
            Purpose::Apply(_) => Stage::Apply,
        });
        record.written = live.outputs.iter().flat_map(|it| it.keys()).collect();
        // The plan stands for any later revision and spec with the same inputs.
        if let (Some(planned), Some(revision), true) =
            (&mut record.planned, &self.revision, memo.is_current)
        {
            (planned.revision, planned.generation) = (revision.to_string(), self.unit.generation);
        }
        if let Some(since) = record.interrupted {
            let message = format!(
                "the apply that began at {since:.0} was interrupted; what it was creating just \
                 then may be missing from the state"
            );
            self.notice(Topic::Warning, message);
        }
        if let (Some(cause), None) = (&memo.failed_apply, &record.failure) {
            self.notice(Topic::Warning, format!("the last apply failed: {cause}"));
        }
        if memo.is_state_lost() {
            let message = "the state is empty though it had resources; restore it, or correct the \
                           workspace's name or backend, unless everything is to be created again";
            self.notice(Topic::Warning, message.to_owned());
        }
        self.memory.terraform = Some(record);
    }

    async fn sync_workspace(
        &mut self,
        live: &mut Live,
        kept: &mut Kept,
        workspace: &Arc<Workspace>,
    ) -> Flow<Outcome> {
        let memo = &mut kept.memo;
        if memo.record.planned.is_none() {
            memo.had_resources = workspace.state.expected;
            memo.was_inherited = workspace.state.expected || self.memory.was_applied;
        }
        self.conclude_run(live, memo).await;
        if let Some(run) = live.run.as_ref().filter(|run| run.job.has_begun_to_apply()) {
            self.revision = Some(run.wish.revision.clone());
            self.withdraw(Part::Run).await;
            return Break(self.applying(memo));
        }
        let wish = match self.unit.deleting {
            true => self.wish_to_destroy(live, memo, workspace).await,
            false => self
                .wish_to_deliver(live, memo, workspace)
                .await
                .map_continue(Some),
        };
        let Continue(Some(wish)) = wish else {
            // Each commit unsettles the dependencies for a moment, and a long plan must outlast that.
            if !matches!(wish, Break(Outcome::Pending)) || live.is_about_to_apply() {
                live.cancel_run();
            }
            return match wish? {
                _ if live.run.is_some() => Break(self.busy("waiting for its run to end".into())),
                _ => self.release_workspace(live).await,
            };
        };
        self.revision = Some(wish.revision.clone());
        self.converge_workspace(live, kept, &wish).await
    }

    async fn wish_to_deliver(
        &mut self,
        live: &mut Live,
        memo: &Memo,
        workspace: &Arc<Workspace>,
    ) -> Flow<Arc<Wish>> {
        if self.is_suspended() {
            return Break(Outcome::Suspended);
        }
        self.require_a_runner()?;
        let revision = self.revision_to_plan(workspace)?;
        // Before the inputs are read, which must show what a dependency has written.
        let needs = match live.run {
            Some(_) if self.memory.needs_met_for == Some(self.basis) => Needs::Met,
            _ => self.needs(&revision.name).await,
        };
        let is_met = needs == Needs::Met;
        let wish = self.make_wish(live, memo, workspace, revision).await;
        self.require(needs)?;
        self.memory.full_round &= !is_met;
        wish
    }

    fn require_a_runner(&self) -> Flow {
        match &self.shared.terraform {
            Ok(_) => Continue(()),
            Err(message) => Break(Outcome::Stalled {
                reason: "RunnerUnavailable",
                message: message.clone(),
            }),
        }
    }

    async fn converge_workspace(
        &mut self,
        live: &mut Live,
        kept: &mut Kept,
        wish: &Arc<Wish>,
    ) -> Flow<Outcome> {
        let memo = &mut kept.memo;
        if let Some(run) = live
            .run
            .as_ref()
            .filter(|run| run.wish.attempt != wish.attempt)
        {
            run.job.cancel();
            return Break(self.busy("planning".to_owned()));
        }
        begin_attempt(live, memo, wish);
        if live.is_about_to_apply() {
            return self.settle(live, kept, wish).await;
        }
        if memo.is_current && memo.record.pending.is_some() {
            self.load_plan(live, memo).await?;
        }
        let until_check = memo.record.planned.as_ref().and_then(|planned| {
            let age = Duration::try_from(self.now.duration_since(planned.at)).unwrap_or_default();
            self.unit
                .policy
                .interval
                .max(SHORTEST_INTERVAL)
                .checked_sub(age)
        });
        self.wake_after(until_check);
        let (record, workspace) = (&memo.record, &wish.workspace);
        let step = decide::next(Facts {
            is_current: memo.is_current,
            has_pending: record.pending.is_some(),
            is_due: until_check.is_none(),
            ignores_drift: workspace.ignores_drift,
            has_failed: record.failure.is_some() || live.setback.is_some(),
            is_retry_due: live.retry.is_due(Instant::now()),
            failures: record.failures,
            retries: workspace.retries,
        });
        let cause = record
            .failure
            .as_ref()
            .map_or("", |failure| &failure.message);
        match step {
            Step::GiveUp => {
                return Break(Outcome::Stalled {
                    reason: RETRIES_EXCEEDED,
                    message: format!(
                        "gave up after {} attempt(s): {cause}; change the module or its inputs, \
                         or run `hawser reconcile`",
                        record.failures
                    ),
                });
            }
            Step::AwaitRetry => self.wake_at(live.retry.until),
            Step::Plan | Step::Check if live.run.is_none() => {
                let seed = memo.keyed(&[wish.inputs.digest.as_ref(), memo.last_begun.as_ref()]);
                let is_check = step == Step::Check;
                self.start_run(live, memo, wish, Task::Plan { seed, is_check });
            }
            Step::Plan | Step::Check | Step::Settle => {}
        }
        match step {
            Step::Check | Step::Settle => self.settle(live, kept, wish).await,
            _ => Break((live.setback.clone()).unwrap_or_else(|| self.busy("planning".to_owned()))),
        }
    }

    /// The last plan is of the present inputs.
    async fn settle(
        &mut self,
        live: &mut Live,
        kept: &mut Kept,
        wish: &Arc<Wish>,
    ) -> Flow<Outcome> {
        let memo = &mut kept.memo;
        if self.unit.deleting {
            teardown::require_its_own_state(memo)?;
            self.submit_plan(live, kept, wish).await?;
            return self.finish_destroying(live, &kept.memo, wish).await;
        }
        self.keep_excerpt(memo, wish).await;
        // Also while a plan waits, since the outputs of the last apply are still true.
        let delivered = self.deliver_outputs(live, memo, &wish.workspace).await;
        self.submit_plan(live, kept, wish).await?;
        self.or_retry(Phase::Apply, delivered)?;
        let was_probed = self.await_probes(live, &mut kept.memo, &wish.workspace)?;
        match self.await_health(&[]).await? {
            Outcome::Ready { .. } if was_probed => Continue(Outcome::Ready {
                health_checked: true,
            }),
            outcome => Continue(outcome),
        }
    }

    fn start_run(&mut self, live: &mut Live, memo: &Memo, wish: &Arc<Wish>, task: Task) {
        let follows = matches!(wish.workspace.module, Module::Remote { follows: true, .. });
        let purpose = match &task {
            Task::Plan { .. } => Purpose::Plan,
            Task::Apply(plan, _) => Purpose::Apply(plan.clone()),
            Task::Remove => Purpose::Remove,
        };
        let is_outdated = follows && matches!(purpose, Purpose::Plan) && !self.unit.deleting;
        let order = Order {
            unit: self.unit.clone(),
            workspace: wish.workspace.clone(),
            inputs: wish.inputs.clone(),
            module: wish.module.clone(),
            fetched: live.fetched.clone().filter(|_| !is_outdated),
            suspect: live.suspect.clone(),
            lock: memo.record.lock.as_ref().map(|lock| lock.id.clone()),
            traces: (memo.key.clone(), memo.traces.clone()),
            task,
        };
        if !self.is_stopping() {
            let job = Job::start(self.shared, &self.api, self.waker, order);
            let wish = wish.clone();
            live.run = Some(Run { job, wish, purpose });
        }
    }

    fn is_stopping(&self) -> bool {
        *self.shared.life.borrow() == crate::engine::Life::Stopping
    }

    fn busy(&self, message: String) -> Outcome {
        match self.unit.deleting {
            true => Outcome::TearingDown(message),
            false => Outcome::Applying(message),
        }
    }

    fn applying(&self, memo: &Memo) -> Outcome {
        let counts = memo.record.pending.as_ref().map(|plan| plan.counts);
        self.busy(format!("applying the plan: {}", counts.unwrap_or_default()))
    }
}

/// Anything new to try gets a fresh count of failures.
fn begin_attempt(live: &mut Live, memo: &mut Memo, wish: &Wish) {
    if memo.attempt == wish.attempt {
        return;
    }
    memo.attempt.clone_from(&wish.attempt);
    (memo.is_current, memo.record.failure, memo.record.failures) = (false, None, 0);
    (live.setback, live.retry) = (None, Backoff::default());
    // Otherwise the next plan may have the same id, and then its approval stands.
    if memo.pending_inputs != wish.exact {
        live.drop_plan(memo);
    }
}
