//! Writes into the record what a run of Helm came to.

use std::ops::ControlFlow::{Break, Continue};
use std::time::Duration;

use tokio::time::Instant;

use super::Releasing;
use super::clearance::is_made_by;
use super::start::Run;
use crate::desired;
use crate::driver::Removal;
use crate::guard::{Cause, Part};
use crate::helm::job::Ending;
use crate::helm::revision::{Entry, Revision};
use crate::helm::{Action, Failures, Note, Recovery, Release, ReleaseName, Snapshot, State};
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

pub fn succeeded(action: Action, revision: &Snapshot) -> String {
    format!("Helm {action} succeeded for {revision}")
}

pub fn failed(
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
        let has_waited = run.is_judged || run.helm_waits_alone(self.unit);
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

    pub(super) fn note_success(&mut self, release: &Release, action: Action) {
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
}
