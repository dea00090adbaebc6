//! Writes into the record what a run of Helm came to, and finishes what Helm left to us.

use std::ops::ControlFlow::{Break, Continue};
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::time::Instant;

use super::Releasing;
use super::start::Run;
use crate::desired;
use crate::driver::{self, Removal};
use crate::guard::Cause;
use crate::health::Health;
use crate::helm::job::Ending;
use crate::helm::revision::{Entry, Revision};
use crate::helm::{Action, Failures, Note, Recovery, Release, Snapshot, State, storage};
use crate::report::{Change, Outcome, Phase, Verb};
use crate::worker::await_health::describe;
use crate::worker::pacing::Pace;
use crate::worker::pass::{Flow, Pass};

const LONGEST_RETRY: Duration = Duration::from_secs(15 * 60);
/// Helm's words for what passes by itself: a kind or a webhook that is still being installed.
const PASSING: [&str; 4] = [
    "no matches for kind",
    "failed calling webhook",
    "\" not found",
    "another operation",
];

pub fn succeeded(action: Action, revision: &Snapshot) -> String {
    format!("Helm {action} succeeded for {revision}")
}

fn failed(
    action: Action,
    release: &Release,
    (name, version): (&str, &str),
    cause: &str,
) -> Option<Note> {
    let message = format!(
        "Helm {action} failed for release {} with chart {name}@{version}: {cause}",
        release.name
    );
    Note::new(action, State::Failed, message)
}

impl Pass<'_> {
    pub(super) async fn conclude(&mut self, state: &mut Releasing, release: &Release) -> Flow {
        let Some(ended) = state.ended.take() else {
            return Continue(());
        };
        let (run, ending) = &*ended;
        let made = match self.read_result(state, release, run, ending).await {
            Continue(made) => made,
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
            self.clean_up(&run.new_objects).await;
        }
        let latest = state.latest();
        let made = latest.as_deref().filter(|_| made);
        state.made = made.map(|made| made.facts().version).or(state.made);
        match run.action() {
            Action::Install | Action::Upgrade => {
                state.forced = false;
                self.note_release(run, made, result, ending.took);
            }
            Action::Test => self.note_tests(&run.release, latest.as_deref(), result),
            Action::Rollback => self.note_rollback(run, made, result),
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

    fn plan_retry(&mut self, state: &mut Releasing, release: &Release, cause: &str, made: bool) {
        let last = self.memory.record.last_action;
        let passes = !made && PASSING.iter().any(|words| cause.contains(words));
        match last.map(|action| release.procedure(action).recovery) {
            _ if passes => drop(state.retry.fail(Pace::SOON, LONGEST_RETRY, Instant::now())),
            Some(Recovery::Retry(delay)) => state.retry.until = Instant::now().checked_add(delay),
            _ => drop(state.retry.fail(Pace::LATER, LONGEST_RETRY, Instant::now())),
        }
    }

    /// Helm's own clean-up would pass the guard by.
    async fn clean_up(&mut self, created: &[Entry]) {
        for Entry { id, .. } in created.iter().filter(|entry| !entry.kept) {
            let Some(managed) = self.objects.managed.get(id) else {
                continue;
            };
            // The watch may not have told us of it yet.
            let _ = managed.tracked.read(&self.api).await;
            let cascades = id.kind.is("", "Namespace");
            let resident = cascades.then(|| {
                self.shared
                    .graph
                    .lock()
                    .resident_besides(&self.unit.id, &id.name)
            });
            let resident = resident.flatten();
            match driver::remove(
                &self.api,
                &managed.tracked,
                self.unit,
                Cause::Release,
                resident.as_ref(),
            )
            .await
            {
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

    fn note_release(
        &mut self,
        run: &Run,
        made: Option<&Revision>,
        result: Result<(), String>,
        took: Duration,
    ) {
        let (action, record) = (run.action(), &mut self.memory.record);
        let Some(wish) = &run.wish else { return };
        record.took = Some(took);
        if let Some(made) = made {
            record.enter(Snapshot {
                action: Some(action.to_string()),
                config_digest: wish.values_digest.clone(),
                ..made.snapshot(wish.chart_digest.clone())
            });
        }
        if let Err(cause) = result {
            if made.is_some() {
                record.failures.count_against(action);
            }
            record.released = failed(
                action,
                &run.release,
                (&wish.chart.name, &wish.chart.version),
                &cause,
            );
            return;
        }
        record.edit_digests.clone_from(&run.release.edit_digests);
        let has_waited = run.job.terms.helm_waits.load(Ordering::Relaxed)
            && self.unit.policy.health_rules.is_empty();
        if run.release.procedure(action).waiter.is_some() && !has_waited {
            record.released = Note::new(
                action,
                State::Waiting,
                "waiting for the objects to be healthy".to_owned(),
            );
        } else {
            self.note_success(&run.release, action);
        }
    }

    fn note_success(&mut self, release: &Release, action: Action) {
        let record = &mut self.memory.record;
        let Some(latest) = record.history.first() else {
            return;
        };
        record.released = Note::new(action, State::Succeeded, succeeded(action, latest));
        if release.tests.is_some() {
            record.tested = Note::new(
                Action::Test,
                State::Waiting,
                format!("Helm {latest} is awaiting tests"),
            );
        }
        if matches!(release.procedure(action).recovery, Recovery::Retry(_)) {
            record.failures = Failures::default();
        }
    }

    pub(super) fn note_tests(
        &mut self,
        release: &Release,
        latest: Option<&Revision>,
        result: Result<(), String>,
    ) {
        let record = &mut self.memory.record;
        let (Some(latest), Some(known)) = (latest, record.history.first_mut()) else {
            return;
        };
        let mut tested = known.clone();
        (tested.digest, tested.test_hooks) = (
            latest.snapshot(known.oci_digest.clone()).digest,
            Some(latest.tests.clone()),
        );
        // If no test has failed, Helm itself did, and the tests are still to run.
        if result.is_ok() || tested.has_failed_test() {
            *known = tested;
        }
        record.tested = match (result, latest.tests.len()) {
            (Ok(()), count) => {
                let summary = match count {
                    0 => "no test hooks".to_owned(),
                    1 => "1 test hook completed successfully".to_owned(),
                    _ => format!("{count} test hooks completed successfully"),
                };
                Note::new(
                    Action::Test,
                    State::Succeeded,
                    format!("Helm test succeeded for {known}: {summary}"),
                )
            }
            (Err(cause), _) => {
                let counts =
                    known.has_failed_test() && !release.ignores_test_failures(record.last_action);
                if let Some(action) = record.last_action.filter(|_| counts) {
                    record.failures.count_against(action);
                }
                Note::new(
                    Action::Test,
                    State::Failed,
                    format!("Helm test failed for {known}: {cause}"),
                )
            }
        };
    }

    fn note_rollback(&mut self, run: &Run, made: Option<&Revision>, result: Result<(), String>) {
        let record = &mut self.memory.record;
        let target = record
            .history
            .iter()
            .find(|known| Some(known.version) == run.command.target)
            .cloned();
        let revision = made.map(|made| Snapshot {
            action: Some(Action::Rollback.to_string()),
            ..made.snapshot(target.as_ref().and_then(|target| target.oci_digest.clone()))
        });
        let named = target
            .or(revision.clone())
            .map_or("release".to_owned(), |target| target.to_string());
        revision
            .into_iter()
            .for_each(|revision| record.enter(revision));
        // The edits of a revision that only its tests have failed are rolled back too.
        if record
            .released
            .as_ref()
            .is_some_and(|note| note.state == State::Succeeded)
        {
            record.edit_digests = Default::default();
        }
        let (state, ending) = result.map_or_else(
            |cause| (State::Failed, format!("failed: {cause}")),
            |()| (State::Succeeded, "succeeded".to_owned()),
        );
        record.remediated = Note::new(
            Action::Rollback,
            state,
            format!("Helm rollback to previous {named} {ending}"),
        );
    }

    fn note_uninstall(&mut self, run: &Run, is_gone: bool, result: Result<(), String>) {
        let record = &mut self.memory.record;
        let Some(release) = run.before.as_deref().map(Revision::facts) else {
            return;
        };
        if let Some(latest) = record
            .history
            .first_mut()
            .filter(|_| is_gone || result.is_ok())
        {
            let action = if run.remedies {
                "uninstall-remediation"
            } else {
                "uninstall"
            };
            (latest.status, latest.action) = ("uninstalled".to_owned(), Some(action.to_owned()));
            latest.deleted = Some(format!("{:.0}", self.now));
        }
        let (state, word, cause) = match result {
            Ok(()) => (State::Succeeded, "succeeded", String::new()),
            Err(cause) => (State::Failed, "failed", format!(": {cause}")),
        };
        if run.remedies {
            let message = format!("Helm uninstall remediation for {release} {word}{cause}");
            record.remediated = Note::new(Action::Uninstall, state, message);
        } else {
            let message = format!("Helm uninstall {word} for {release}{cause}");
            (record.tested, record.remediated) = (None, None);
            record.released = Note::new(Action::Uninstall, state, message);
        }
    }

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

    /// Waits in Helm's place, and leaves its records as Helm would have if the wait fails.
    pub(super) async fn await_release_health(
        &mut self,
        state: &mut Releasing,
        release: &Release,
    ) -> Flow {
        let (Some(latest), Some(note)) = (state.latest(), &self.memory.record.released) else {
            return Break(Outcome::Pending);
        };
        let (action, name, facts) = (note.action, &release.name, latest.facts());
        let procedure = release.procedure(action);
        let mut entries = self.place_entries(&latest.entries, &name.namespace).await?;
        entries.retain(|entry| procedure.waits_for_jobs || !entry.id.kind.is("batch", "Job"));
        let since = *state.health_since.get_or_insert_with(Instant::now);
        self.track_entries(&entries).await?;
        let unhealthy = self.unhealthy(entries.iter().map(|entry| &entry.id));
        if unhealthy.is_empty() {
            self.note_success(release, action);
            return Continue(());
        }
        let has_failed = unhealthy
            .iter()
            .any(|(_, health)| matches!(health, Health::Failed(_)));
        let remaining = procedure.timeout.checked_sub(since.elapsed());
        if remaining.is_some() && !has_failed {
            self.wake_after(remaining);
            return Break(Outcome::AwaitingHealth(format!(
                "waiting for {}",
                describe(&unhealthy)
            )));
        }
        let opening = if has_failed {
            "health check failed:"
        } else {
            "timeout waiting for"
        };
        let cause = format!(
            "{opening} {}{}",
            describe(&unhealthy),
            self.troubled_pods(&latest).await
        );
        let cause = desired::mask(
            &cause,
            state.wish.iter().flat_map(|wish| &wish.values.secrets),
        );
        let description = format!("Release \"{}\" failed: {cause}", name.name);
        let mut restated = storage::restate(
            &self.api,
            name,
            facts.version,
            ("deployed", "failed"),
            Some(&description),
        )
        .await;
        let superseded = state.observed.as_ref().and_then(|seen| seen.superseded());
        if let Some(number) = superseded.filter(|_| restated.is_ok() && action == Action::Upgrade) {
            restated =
                storage::restate(&self.api, name, number, ("superseded", "deployed"), None).await;
        }
        self.or_retry(Phase::Apply, restated)?;
        let record = &mut self.memory.record;
        record.failures.all += 1;
        record.failures.count_against(action);
        record.released = failed(
            action,
            release,
            (&facts.chart_name, &facts.chart_version),
            &cause,
        );
        self.plan_retry(state, release, &cause, true);
        self.read_release(state, release).await
    }
}
