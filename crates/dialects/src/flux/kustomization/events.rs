//! The events that go with a change of a Kustomization's status.

use api::condition::READY;
use api::flux::KustomizationStatus;
use api::flux::names::KUSTOMIZE_GROUP;
use engine::{Change, Outcome, Report};
use serde_json::json;

use super::status::{self, SUPERSEDED};
use crate::conditions;
use crate::units::conditions::{PROGRESSING, new_alarms};
use crate::writer::Event;

fn event(report: &Report, warning: bool, reason: &str, message: String) -> Event {
    let revision = report.revision.as_ref();
    let mut annotations = revision.map(|r| json!({format!("{KUSTOMIZE_GROUP}/revision"): r}));
    if let Some((annotations, origin)) = annotations.as_mut().zip(report.origin.as_ref()) {
        annotations[format!("{KUSTOMIZE_GROUP}/originRevision")] = json!(origin);
    }
    Event {
        warning,
        reason: reason.to_owned(),
        message,
        annotations: annotations.into(),
    }
}

fn change_event(report: &Report, changes: &[Change]) -> Option<Event> {
    let lines: Vec<String> = changes.iter().map(Change::to_string).collect();
    let reason = if report.outcome.is_ready() {
        status::SUCCEEDED
    } else {
        PROGRESSING
    };
    (!lines.is_empty()).then(|| event(report, false, reason, lines.join("\n")))
}

/// A revision that changes nothing for this unit makes no event.
pub fn between(
    before: &KustomizationStatus,
    after: &KustomizationStatus,
    report: &Report,
    changes: &[Change],
) -> Vec<Event> {
    let mut events = Vec::new();
    let conditions = |type_| {
        (
            conditions::find(&before.conditions, type_),
            conditions::find(&after.conditions, type_),
        )
    };
    if let (Some(was), Some(is)) = (before.history.first(), after.history.get(1))
        && (&*was.last_reconciled_status, &*is.last_reconciled_status) == (PROGRESSING, SUPERSEDED)
        && was.digest == is.digest
    {
        let revision = was.metadata.get("revision").map_or("", |revision| revision);
        let message = format!("revision {revision} was superseded before it turned healthy");
        events.push(event(report, false, SUPERSEDED, message));
    }
    events.extend(change_event(report, changes));
    if let (was, Some(ready)) = conditions(READY) {
        let new_reason = was.is_none_or(|was| was.reason != ready.reason);
        let warning = match report.outcome {
            Outcome::Failed(..) | Outcome::Stalled { .. } => {
                (new_reason || was.is_some_and(|was| was.message != ready.message)).then_some(true)
            }
            Outcome::Ready { .. } if new_reason && changes.is_empty() => Some(false),
            Outcome::AwaitingDependency(_) if new_reason => Some(false),
            _ => None,
        };
        events.extend(
            warning.map(|warning| event(report, warning, &ready.reason, ready.message.clone())),
        );
    }
    for alarm in new_alarms(&before.conditions, &after.conditions) {
        events.push(event(report, true, &alarm.reason, alarm.message.clone()));
    }
    events
}
