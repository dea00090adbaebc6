//! Reads what a run of Helm has left, and cleans up and plans the next try if it failed.

use std::ops::ControlFlow::{Break, Continue};
use std::time::Duration;

use tokio::time::Instant;

use super::Releasing;
use super::clearance::is_made_by;
use super::run::Run;
use crate::desired;
use crate::driver::Removal;
use crate::guard::{Cause, Part};
use crate::helm::job::Ending;
use crate::helm::revision::{Entry, Revision};
use crate::helm::{Action, Recovery, Release, ReleaseName};
use crate::report::{Change, Verb};
use crate::worker::pacing::Pace;
use crate::worker::pass::{Flow, Pass};

const UNKNOWN: &str = "unknown";
const LONGEST_RETRY: Duration = Duration::from_secs(15 * 60);
/// Helm's words for what passes by itself: a kind or a webhook that is still being installed.
const PASSING: [&str; 4] = [
    "no matches for kind",
    "failed calling webhook",
    "\" not found",
    "another operation",
];

impl Pass<'_> {
    pub(super) async fn conclude(&mut self, state: &mut Releasing, release: &Release) -> Flow {
        let Some(ended) = state.ended.take() else {
            return Continue(());
        };
        let (run, ending) = &*ended;
        let made = match self.read_result(state, release, run, ending).await {
            Continue(made) => made,
            Break(_) if self.unit.deleting && self.account_is_gone().await => return Continue(()),
            Break(outcome) => {
                state.ended = Some(ended);
                return Break(outcome);
            }
        };
        let mut result = ending
            .result
            .clone()
            .map_err(|cause| run.refusal.clone().unwrap_or(cause));
        if let Err(cause) = &mut result {
            if let Some(latest) = state
                .latest()
                .filter(|_| made || run.action() == Action::Test)
            {
                cause.push_str(&self.troubled_pods(&latest).await);
            }
            let values = state
                .wish
                .iter()
                .chain(&run.wish)
                .flat_map(|wish| &wish.values.secrets);
            *cause = desired::mask(cause, values.chain(&run.secrets));
            self.memory.record.failures.all += 1;
            self.plan_retry(state, &run.release, cause, made);
            if made {
                self.clean_up(&run.command.name, &run.new_objects).await;
            }
        }
        let latest = state.latest();
        let made = latest.as_deref().filter(|_| made);
        if result.is_err() {
            state.applied_by_helm.clear();
        }
        state.made = made.map(|made| made.facts().version).or(state.made);
        let changed = made.or(run.before.as_deref().filter(|_| run.wish.is_none()));
        (self.books).record_run(run.action(), changed.map(Revision::facts), result.is_ok());
        match run.action() {
            Action::Install | Action::Upgrade => {
                (state.forced, state.operating.has_run) = (false, true);
                self.note_release(run, made, result, ending.took);
            }
            Action::Test => self.note_tests(&run.release, latest.as_deref(), result),
            Action::Rollback => {
                // If those of that revision are unknown, it must not pass for the one we want.
                let unknown = [Some(UNKNOWN.to_owned()), None];
                self.memory.record.edit_digests = state.earlier_edits.clone().unwrap_or(unknown);
                self.note_rollback(run, made, result);
            }
            Action::Uninstall | Action::Unlock => {
                self.note_uninstall(run, latest.is_none(), result)
            }
        }
        Continue(())
    }

    /// Returns whether the run made a revision.
    async fn read_result(
        &mut self,
        state: &mut Releasing,
        release: &Release,
        run: &Run,
        ending: &Ending,
    ) -> Flow<bool> {
        self.read_release(state, release).await?;
        let Some(latest) = state.latest() else {
            return Continue(false);
        };
        let is_new = |before: &Revision| latest.facts().version > before.facts().version;
        let made = run.is_committed() && run.before.as_deref().is_none_or(is_new);
        // Only a kill leaves that, and the kill was ours.
        state.interrupted = made && latest.facts().status.starts_with("pending");
        if run.is_committed() {
            let definitions = run.command.renders().then_some(&*ending.definitions);
            self.list_release(&latest, definitions).await?;
        }
        Continue(made)
    }

    pub(super) fn plan_retry(
        &mut self,
        state: &mut Releasing,
        release: &Release,
        cause: &str,
        made: bool,
    ) {
        let last = self.memory.record.last_action;
        let passes = !made && PASSING.iter().any(|words| cause.contains(words));
        match last.map(|action| release.procedure(action).recovery) {
            _ if passes => drop(state.retry.fail(Pace::SOON, LONGEST_RETRY, Instant::now())),
            Some(Recovery::Retry(delay)) => state.retry.until = Instant::now().checked_add(delay),
            _ => drop(state.retry.fail(Pace::LATER, LONGEST_RETRY, Instant::now())),
        }
    }

    /// Helm's own clean-up would pass the guard by. What the guard stops here just stays.
    async fn clean_up(&mut self, name: &ReleaseName, created: &[Entry]) {
        let mut hearing = self.hearing(Part::Run);
        for Entry { id, .. } in created.iter().filter(|entry| !entry.kept) {
            let Some(managed) = self.objects.managed.get(id) else {
                continue;
            };
            // The watch may not have told us of it yet.
            let _ = managed.tracked.read(&self.api).await;
            let is_ours = managed
                .tracked
                .live()
                .seen()
                .is_some_and(|seen| is_made_by(seen, name));
            if !is_ours || self.shared.graph.lock().heir(&self.unit.id, id).is_some() {
                continue;
            }
            match self.remove_one(&mut hearing, id, Cause::Release).await {
                Ok(Removal::Deleted) => self.books.note(Change {
                    object: id.clone(),
                    verb: Verb::Deleted,
                }),
                Ok(_) => {}
                Err(error) => {
                    tracing::warn!(unit = %self.unit.id, object = %id, %error, "cannot clean up")
                }
            }
        }
    }
}
