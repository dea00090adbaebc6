//! Writes into a release's record what each action of Helm came to.

use std::time::Duration;

use super::run::Run;
use crate::helm::revision::Revision;
use crate::helm::{Action, Failures, Note, Recovery, Release, Snapshot, State};
use crate::worker::pass::Pass;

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
    pub(super) fn note_release(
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

    pub(super) fn note_rollback(
        &mut self,
        run: &Run,
        made: Option<&Revision>,
        result: Result<(), String>,
    ) {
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

    pub(super) fn note_uninstall(&mut self, run: &Run, is_gone: bool, result: Result<(), String>) {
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
