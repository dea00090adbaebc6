//! Decides what a release needs next. No client, no clock.

use super::{Action, Record, Recovery, Release};

/// The latest revision, as far as a decision cares.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    Absent,
    Pending,
    Uninstalling,
    /// Made by someone else, and not fit to be adopted.
    Foreign,
    Failed,
    /// Deployed with another chart, other values or other edits.
    Outdated,
    Current,
}

pub struct Facts<'a> {
    pub release: &'a Release,
    pub record: &'a Record,
    pub standing: Standing,
    pub forced: bool,
    /// Whoever left the release half done is not at work any more.
    pub abandoned: bool,
    /// An earlier revision that Helm still counts as deployed.
    pub deployed: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Rest,
    AwaitOther,
    AwaitHealth,
    Unlock,
    Install,
    Upgrade,
    Test,
    Rollback(u32),
    Uninstall,
    /// Out of retries for that action.
    GiveUp(Action),
    NoFallback,
}

pub fn decide(facts: &Facts<'_>) -> Step {
    let Facts {
        release, record, ..
    } = *facts;
    let within_retries = |action, step| {
        let recovery = release.procedure(action).recovery;
        if recovery.is_spent_by(record.failures.of(action)) && !facts.forced {
            Step::GiveUp(action)
        } else {
            step
        }
    };
    match facts.standing {
        Standing::Pending | Standing::Uninstalling if !facts.abandoned => Step::AwaitOther,
        Standing::Pending => Step::Unlock,
        Standing::Uninstalling => Step::Uninstall,
        Standing::Absent => within_retries(Action::Install, Step::Install),
        Standing::Foreign => Step::Upgrade,
        Standing::Outdated => within_retries(Action::Upgrade, Step::Upgrade),
        Standing::Failed | Standing::Current if facts.forced => Step::Upgrade,
        Standing::Failed => recover(facts),
        Standing::Current => verify(facts),
    }
}

fn verify(facts: &Facts<'_>) -> Step {
    let Facts {
        release, record, ..
    } = *facts;
    if record.awaits_health() {
        return Step::AwaitHealth;
    }
    match record.history.first().filter(|_| release.tests.is_some()) {
        Some(latest) if latest.test_hooks.is_none() => Step::Test,
        Some(latest)
            if latest.has_failed_test() && !release.ignores_test_failures(record.last_action) =>
        {
            recover(facts)
        }
        _ => Step::Rest,
    }
}

fn recover(facts: &Facts<'_>) -> Step {
    let Facts {
        release, record, ..
    } = *facts;
    // With no failure counted, the spec has changed since, or the failure was an interruption.
    let Some(action) = record
        .last_action
        .filter(|action| record.failures.of(*action) > 0)
    else {
        return Step::Upgrade;
    };
    let recovery = release.procedure(action).recovery;
    let Recovery::Remediate {
        last_failure_too,
        uninstalls,
        ..
    } = recovery
    else {
        return Step::Upgrade;
    };
    // A remedy that has failed itself is not tried again for the same failure.
    let remedied = record.remediated.is_some();
    if recovery.is_spent_by(record.failures.of(action)) && (remedied || !last_failure_too) {
        return Step::GiveUp(action);
    }
    let fallback = record.fallback(release.ignores_test_failures(Some(action)));
    match fallback
        .map(|index| record.history[index].version)
        .or(facts.deployed)
    {
        _ if remedied => Step::Upgrade,
        _ if uninstalls => Step::Uninstall,
        Some(version) => Step::Rollback(version),
        None => Step::NoFallback,
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::helm::{Failures, Note, Snapshot, State};

    fn remediate(retries: u32, last_failure_too: bool, uninstalls: bool) -> Recovery {
        Recovery::Remediate {
            retries: Some(retries),
            last_failure_too,
            uninstalls,
        }
    }

    /// After `failures` upgrades, on top of one good revision.
    fn step(
        standing: Standing,
        recovery: Recovery,
        failures: u32,
        change: fn(&mut Record),
    ) -> Step {
        let mut release = Release::default();
        release.upgrade.recovery = recovery;
        let snapshot = |version, status: &str| Snapshot {
            version,
            status: status.into(),
            ..Snapshot::default()
        };
        let mut record = Record {
            history: vec![
                snapshot(3, "failed"),
                snapshot(2, "failed"),
                snapshot(1, "deployed"),
            ],
            last_action: Some(Action::Upgrade),
            failures: Failures {
                upgrade: failures,
                ..Failures::default()
            },
            ..Record::default()
        };
        change(&mut record);
        decide(&Facts {
            release: &release,
            record: &record,
            standing,
            forced: record.handled_force.is_some(),
            abandoned: false,
            deployed: None,
        })
    }

    #[test]
    fn a_failure_is_undone_and_tried_again_while_retries_last() {
        use Standing::{Absent, Current, Failed, Foreign, Outdated, Pending};
        let as_is: fn(&mut Record) = |_| {};
        let forced: fn(&mut Record) = |record| record.handled_force = Some(String::new());
        let alone: fn(&mut Record) = |record| record.history.truncate(2);
        let remedy_failed: fn(&mut Record) =
            |record| record.remediated = Note::new(Action::Rollback, State::Failed, String::new());
        let (once, spent) = (remediate(1, true, false), Step::GiveUp(Action::Upgrade));
        for (standing, recovery, failures, change, want) in [
            (Current, once, 2, as_is, Step::Rest),
            (Current, once, 0, forced, Step::Upgrade),
            (Pending, once, 0, forced, Step::AwaitOther),
            (Foreign, once, 2, as_is, Step::Upgrade),
            (Absent, once, 2, as_is, Step::Install),
            (Failed, once, 0, as_is, Step::Upgrade),
            (Failed, once, 1, as_is, Step::Rollback(1)),
            (Outdated, once, 1, as_is, Step::Upgrade),
            (Failed, once, 2, as_is, Step::Rollback(1)),
            (Outdated, once, 2, as_is, spent),
            (Outdated, once, 2, forced, Step::Upgrade),
            (Failed, once, 1, alone, Step::NoFallback),
            (Failed, once, 1, remedy_failed, Step::Upgrade),
            (Failed, once, 2, remedy_failed, spent),
            (Failed, remediate(0, false, false), 1, as_is, spent),
            (Failed, remediate(1, false, true), 1, as_is, Step::Uninstall),
            (
                Failed,
                Recovery::Retry(Duration::ZERO),
                9,
                as_is,
                Step::Upgrade,
            ),
        ] {
            let got = step(standing, recovery, failures, change);
            assert_eq!(got, want, "{standing:?} after {failures} with {recovery:?}");
        }
    }
}
