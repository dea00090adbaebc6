//! The events that go with a change of a HelmRelease's status.

use api::condition::READY;
use api::flux::HelmReleaseStatus;
use api::flux::names::HELM_GROUP;
use engine::helm::{Action, State};
use engine::{Change, Outcome, Phase, Report, Verb};
use serde_json::{Map, Value};

use super::record::{self, DRIFTED, RELEASED, REMEDIATED, TEST_SUCCESS};
use crate::conditions::changed;
use crate::units::conditions::new_alarms;
use crate::writer::Event;

pub fn between(
    before: &HelmReleaseStatus,
    after: &HelmReleaseStatus,
    report: &Report,
    changes: &[Change],
) -> Vec<Event> {
    let event = |warning: bool, reason: &str, message: &str| Event {
        warning,
        reason: reason.to_owned(),
        message: message.to_owned(),
        annotations: annotations(after),
    };
    let new = |type_: &str| changed(&before.conditions, &after.conditions, type_);
    let mut events = Vec::new();
    let notes = [RELEASED, TEST_SUCCESS, REMEDIATED]
        .into_iter()
        .filter_map(new);
    for note in notes.filter(|note| note.status != "Unknown") {
        events.push(event(
            note.reason.ends_with("Failed"),
            &note.reason,
            &note.message,
        ));
    }
    let last_note = report
        .release
        .as_ref()
        .and_then(|record| record.released.as_ref());
    match (&report.outcome, new(READY), last_note) {
        (Outcome::Released, _, Some(note))
            if (note.action, note.state) == (Action::Uninstall, State::Succeeded) =>
        {
            events.push(event(false, record::reason(note), &note.message));
        }
        (Outcome::Failed(phase, _), Some(ready), _) if *phase != Phase::Release => {
            events.push(event(true, &ready.reason, &ready.message));
        }
        (Outcome::AwaitingDependency(_), Some(ready), _) => {
            events.push(event(false, &ready.reason, &ready.message))
        }
        _ => {}
    }
    let stalled = new(api::condition::STALLED);
    let drifted = new(DRIFTED).filter(|drifted| drifted.status == "True");
    let alarms = new_alarms(&before.conditions, &after.conditions)
        .into_iter()
        .chain(stalled)
        .chain(drifted);
    events.extend(alarms.map(|alarm| event(true, &alarm.reason, &alarm.message)));
    for (deleted, reason) in [(false, "DriftCorrected"), (true, "CleanedUp")] {
        let changes = changes
            .iter()
            .filter(|change| (change.verb == Verb::Deleted) == deleted);
        let lines: Vec<String> = changes.map(Change::to_string).collect();
        events.extend((!lines.is_empty()).then(|| event(false, reason, &lines.join("\n"))));
    }
    events
}

/// Flux's alerts read these.
fn annotations(status: &HelmReleaseStatus) -> Value {
    let app_version = status
        .history
        .first()
        .and_then(|latest| latest.app_version.as_ref());
    let facts = [
        ("revision", status.last_attempted_revision.as_ref()),
        ("token", status.last_attempted_config_digest.as_ref()),
        ("oci-digest", status.last_attempted_revision_digest.as_ref()),
        ("app-version", app_version),
    ];
    let known = (facts.into_iter())
        .filter_map(|(key, value)| Some((format!("{HELM_GROUP}/{key}"), value?.as_str().into())));
    known.collect::<Map<String, Value>>().into()
}
