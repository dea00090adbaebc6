//! Enters the result of a run in the unit's record.

use std::collections::HashSet;
use std::sync::Arc;

use jiff::Timestamp;
use tokio::time::Instant;

use super::submit::Waiting;
use super::wish::Wish;
use super::{Live, Purpose, Run};
use crate::report::{Outcome, Phase};
use crate::terraform::job::{Done, Ending, Trouble};
use crate::terraform::lock::SILENCE;
use crate::terraform::plan::Saved;
use crate::terraform::state::Contents;
use crate::terraform::store::Memo;
use crate::terraform::{Applied, Drift, Failure, Mode, Plan, Planned, Stage};
use crate::worker::pacing::{Backoff, Pace};
use crate::worker::pass::Pass;

const MOST_ADDRESSES: usize = 100;

impl Pass<'_> {
    pub(super) async fn conclude_run(&mut self, live: &mut Live, memo: &mut Memo) {
        let Some(ending) = live.run.as_mut().and_then(|run| run.job.ending()) else {
            return;
        };
        let Some(Run { wish, purpose, .. }) = live.run.take() else {
            return;
        };
        let Ending {
            result,
            has_begun_to_apply,
            finished,
            claim,
            fetched,
        } = ending;
        live.fetched = fetched.or(live.fetched.take());
        if let Some(claim) = claim {
            memo.state = Some(claim.state.clone());
            live.claim = Some(claim);
        }
        let (began, applied) = (memo.applying.take(), memo.record.pending.clone());
        match &purpose {
            Purpose::Remove => {
                if let Err(Trouble::Failed(_, cause)) = &result {
                    tracing::warn!(unit = %self.unit.id, cause, "the workspace's state stays");
                }
                live.has_tried_removal = !matches!(result, Err(Trouble::Stopped));
                return;
            }
            Purpose::Apply(plan) if has_begun_to_apply => {
                let finished: HashSet<&String> = finished.iter().collect();
                let changes = plan.summary.changes.iter();
                for change in changes.filter(|c| result.is_ok() || finished.contains(&c.address)) {
                    self.books.record(change.shown.clone(), change.verb.past());
                }
                live.spend_plan(memo);
                self.memory.health.restart();
                if matches!(result, Err(Trouble::Stopped)) {
                    memo.record.interrupted = began;
                }
            }
            Purpose::Apply(_) | Purpose::Plan => {}
        }
        match result {
            Ok(done) => {
                (memo.record.failure, memo.record.lock) = (None, None);
                (live.setback, live.suspect) = (None, None);
                match done {
                    Done::Planned {
                        program,
                        contents,
                        plan,
                        traces,
                    } => {
                        (memo.record.program, memo.traces) = (Some(program), traces);
                        self.note_plan(live, memo, &wish, contents, plan);
                    }
                    Done::Applied(contents) => {
                        note_apply(live, memo, &wish, applied, contents, self.now)
                    }
                    Done::Removed => {}
                }
            }
            Err(trouble) => {
                let was_planning = matches!(purpose, Purpose::Plan);
                memo.is_current &= !was_planning || matches!(trouble, Trouble::Stopped);
                self.note_trouble(live, memo, trouble);
            }
        }
        // Before another plan can take its place.
        self.clear_spent_plan(live).await;
    }

    fn note_plan(
        &mut self,
        live: &mut Live,
        memo: &mut Memo,
        wish: &Wish,
        contents: Contents,
        plan: Option<Arc<Saved>>,
    ) {
        let now = self.now;
        memo.is_current = memo.attempt == wish.attempt;
        memo.record.planned = Some(Planned {
            at: now,
            revision: wish.revision.to_string(),
            generation: self.unit.generation,
            inputs: wish.wide.clone(),
        });
        let Some(plan) = plan else {
            live.drop_plan(memo);
            // That there is nothing to destroy does not show that this is the right state.
            if self.unit.deleting {
                memo.record.failures = 0;
                return note_contents(memo, contents);
            }
            return note_agreement(live, memo, wish, contents);
        };
        note_contents(memo, contents);
        let is_drift = memo.settled == wish.wide || wish.workspace.mode == Mode::DriftOnly;
        if is_drift {
            let changes = plan.summary.changes.iter().take(MOST_ADDRESSES);
            let addresses: Vec<String> = changes.map(|change| change.shown.clone()).collect();
            let known = memo
                .record
                .drift
                .take_if(|old| old.present && old.addresses == addresses);
            if known.is_none() {
                tracing::info!(unit = %self.unit.id, ?addresses, "found drift");
            }
            memo.record.drift = known.or(Some(Drift {
                at: now,
                addresses,
                present: true,
            }));
        }
        let id = plan.id().to_string();
        let same = memo
            .record
            .pending
            .take()
            .filter(|pending| pending.id == id);
        memo.record.pending = same.or(Some(Plan {
            id,
            revision: wish.revision.to_string(),
            counts: plan.summary.counts,
            destroys_all: wish.inputs.destroys,
            corrects_drift: is_drift,
        }));
        memo.pending_inputs.clone_from(&wish.exact);
        live.waiting = Some(Waiting::new(plan, false));
    }

    fn note_trouble(&mut self, live: &mut Live, memo: &mut Memo, trouble: Trouble) {
        let record = &mut memo.record;
        let mut fail = |stage, message: String| {
            record.failure = Some(Failure { stage, message });
        };
        let (mut lock, mut retry_at) = (None, None);
        let setback = match trouble {
            Trouble::Stopped => return,
            Trouble::Stale => {
                live.drop_plan(memo);
                memo.is_current = false;
                live.retry
                    .fail(Pace::SOON, self.unit.policy.retry_interval, Instant::now());
                live.setback = Some(self.busy("the saved plan is stale; planning again".into()));
                return;
            }
            Trouble::Stall(stall) => {
                fail(Stage::Init, stall.message.clone());
                Outcome::from(&stall)
            }
            Trouble::Failed(stage, cause) => {
                let command = match stage {
                    Stage::Init => "init",
                    Stage::Plan => "plan",
                    Stage::Apply | Stage::Outputs => "apply",
                };
                let message = format!("{command} failed: {cause}");
                fail(stage, message.clone());
                record.failures += 1;
                if stage == Stage::Apply {
                    memo.failed_apply = Some(cause);
                }
                Outcome::Failed(Phase::Apply, message)
            }
            Trouble::Locked(held) => {
                let message = format!(
                    "the state is locked by {} (lock {}); wait, or if that run is dead, name the \
                     lock in the annotation hawser.dev/force-unlock",
                    held.holder, held.id
                );
                fail(Stage::Plan, message.clone());
                lock = Some(held);
                Outcome::Failed(Phase::Apply, message)
            }
            Trouble::Orphaned(held, suspect) => {
                let message = format!(
                    "the state's lock {} is orphaned: an interrupted run of this unit took it; it \
                     is freed once that run has given no sign of life for {SILENCE:?}",
                    held.id
                );
                fail(Stage::Plan, message.clone());
                (lock, retry_at) = (Some(held), Some(suspect.since + SILENCE));
                live.suspect = Some(*suspect);
                Outcome::Failed(Phase::Apply, message)
            }
        };
        record.lock = lock;
        live.retry
            .fail(Pace::LATER, self.unit.policy.retry_interval, Instant::now());
        live.retry.until = retry_at.or(live.retry.until);
        live.setback = Some(setback);
    }
}

/// The outputs of a state that seems lost stay, since others may still be using them.
fn note_contents(memo: &mut Memo, contents: Contents) {
    memo.is_empty = contents.is_empty();
    memo.had_resources |= !contents.resources.is_empty();
    if !memo.is_state_lost() {
        memo.outputs = Some(contents.outputs);
        (memo.record.outputs, memo.record.resources) = (contents.shown, contents.resources);
    }
}

/// The state is as the inputs want it.
fn note_agreement(live: &mut Live, memo: &mut Memo, wish: &Wish, contents: Contents) {
    memo.had_resources = false;
    note_contents(memo, contents);
    memo.settled.clone_from(&wish.wide);
    memo.own_state.clone_from(&memo.state);
    (
        memo.record.failures,
        memo.record.interrupted,
        memo.failed_apply,
    ) = (0, None, None);
    memo.record
        .drift
        .iter_mut()
        .for_each(|drift| drift.present = false);
    live.retry = Backoff::default();
}

fn note_apply(
    live: &mut Live,
    memo: &mut Memo,
    wish: &Wish,
    plan: Option<Plan>,
    contents: Option<Contents>,
    now: Timestamp,
) {
    memo.record.applied = plan.map(|plan| Applied { plan, at: now });
    memo.awaits_probes = true;
    live.probing = Default::default();
    // Without the state, the next plan reads it.
    if let Some(contents) = contents {
        note_agreement(live, memo, wish, contents);
        memo.is_current = memo.attempt == wish.attempt;
        memo.record
            .planned
            .iter_mut()
            .for_each(|planned| planned.at = now);
    }
}
