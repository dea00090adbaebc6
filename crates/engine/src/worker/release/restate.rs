//! Finishes a revision in Helm's place: one that it left pending, or left to us to wait for.

use std::ops::ControlFlow::{Break, Continue};

use tokio::time::Instant;

use super::Releasing;
use super::notes::failed;
use super::stand_in::Progress;
use crate::desired;
use crate::helm::{Action, Note, Release, Snapshot, State, storage};
use crate::report::{Outcome, Phase};
use crate::worker::pass::{Flow, Pass};

impl Pass<'_> {
    /// Marks a revision that was left pending as failed, so that Helm will work on it again.
    pub(super) async fn unlock(&mut self, state: &mut Releasing, release: &Release) -> Flow {
        let Some(latest) = state.latest() else {
            return Continue(());
        };
        let Snapshot {
            version, status, ..
        } = latest.facts();
        let description = format!("Release unlocked from stale '{status}' state");
        let restated = storage::restate(
            &self.api,
            &release.name,
            *version,
            (status, "failed"),
            Some(&description),
        );
        let restated = restated.await;
        self.or_retry(Phase::Apply, restated)?;
        state.interrupted = false;
        (self.books).record_run(Action::Unlock, Some(latest.facts()), false);
        let message = format!("Unlocked Helm {} in {status} state", latest.facts());
        self.memory.record.released = Note::new(Action::Unlock, State::Failed, message);
        self.read_release(state, release).await?;
        if state
            .latest()
            .is_some_and(|now| now.facts() == latest.facts())
        {
            let message = format!(
                "revision {version} of {} stays {status}; delete its Secret",
                release.name
            );
            return Break(self.fail_for_now(Phase::Apply, message));
        }
        Continue(())
    }

    pub(super) async fn await_release_health(
        &mut self,
        state: &mut Releasing,
        release: &Release,
    ) -> Flow {
        let (Some(latest), Some(note)) = (state.latest(), &self.memory.record.released) else {
            return Break(Outcome::Pending);
        };
        let (action, name) = (note.action, &release.name);
        let entries = self.place_entries(&latest.entries, &name.namespace).await?;
        let since = *state.health_since.get_or_insert_with(Instant::now);
        let cause = match self
            .progress_of(&entries, release.procedure(action), since)
            .await?
        {
            Progress::Healthy => {
                self.note_success(release, action);
                return Continue(());
            }
            Progress::Waiting(objects) => {
                return Break(Outcome::AwaitingHealth(format!("waiting for {objects}")));
            }
            Progress::Failed(cause) => cause + &self.troubled_pods(&latest).await,
        };
        let cause = desired::mask(
            &cause,
            state.wish.iter().flat_map(|wish| &wish.values.secrets),
        );
        self.fail_wait(state, release, &cause).await?;
        let failures = &mut self.memory.record.failures;
        failures.all += 1;
        failures.count_against(action);
        self.plan_retry(state, release, &cause, true);
        self.read_release(state, release).await
    }

    /// Leaves Helm's records as its own wait would have. The caller must read them again.
    pub(super) async fn fail_wait(
        &mut self,
        state: &Releasing,
        release: &Release,
        cause: &str,
    ) -> Flow {
        let (Some(latest), Some(note)) = (state.latest(), &self.memory.record.released) else {
            return Break(Outcome::Pending);
        };
        let (action, name, facts) = (note.action, &release.name, latest.facts());
        let description = format!("Release \"{}\" failed: {cause}", name.name);
        let change = ("deployed", "failed");
        let mut restated =
            storage::restate(&self.api, name, facts.version, change, Some(&description)).await;
        if let Some(number) = state.deployed_before.filter(|_| restated.is_ok()) {
            restated =
                storage::restate(&self.api, name, number, ("superseded", "deployed"), None).await;
        }
        self.or_retry(Phase::Apply, restated)?;
        self.books.record(facts.to_string(), "did not turn healthy");
        self.memory.record.released = failed(
            action,
            release,
            (&facts.chart_name, &facts.chart_version),
            cause,
        );
        Continue(())
    }
}
