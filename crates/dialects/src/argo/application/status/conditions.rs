//! An Application's conditions, each of which holds while it is listed, and its events.

use std::collections::BTreeMap;

use api::condition::{self, HELD, MAX_MESSAGE_LENGTH, PRUNE_PENDING};
use engine::health::{items, text};
use engine::history::Troubles;
use engine::sync::State;
use engine::{BROKEN_PEER, Notice, Outcome, Phase, Report, Topic, summarize};
use serde_json::{Value, json};

use super::revision_of;
use crate::argo::application::treatment::EXCLUDED;
use crate::conditions::{now, shorten};
use crate::units::conditions::DEPENDENCY_NOT_READY;
use crate::writer::Event;

const SHARED: &str = "SharedResourceWarning";

fn type_of(notice: &Notice) -> &'static str {
    match notice.topic {
        Topic::Held => HELD,
        Topic::PrunePending => PRUNE_PENDING,
        Topic::Conflict => SHARED,
        Topic::Contested => condition::CONTESTED,
        Topic::Paused => condition::PAUSED,
        Topic::Skipped if notice.message.ends_with(EXCLUDED) => "ExcludedResourceWarning",
        Topic::Skipped => condition::SKIPPED,
        Topic::Repeated => "RepeatedResourceWarning",
        Topic::Warning => condition::WARNING,
    }
}

/// Not for what `operationState`, `sync` or `health` tell already.
fn type_of_outcome(outcome: &Outcome, state: &State, is_deleting: bool) -> Option<&'static str> {
    Some(match outcome {
        Outcome::Failed(..) | Outcome::Stalled { .. } if is_deleting => "DeletionError",
        Outcome::Stalled { .. } => "InvalidSpecError",
        Outcome::Failed(..) if state.comparison.is_none() => "ComparisonError",
        Outcome::Failed(Phase::Prune, _) => "SyncError",
        Outcome::AwaitingDependency(_) => DEPENDENCY_NOT_READY,
        Outcome::TearingDown(_) => PRUNE_PENDING,
        _ => return None,
    })
}

pub fn list(before: &Value, report: &Report, state: &State, is_deleting: bool) -> Value {
    let mut messages = BTreeMap::<&str, Vec<String>>::new();
    let of_outcome = type_of_outcome(&report.outcome, state, is_deleting);
    let all = (of_outcome
        .map(|type_| (type_, report.outcome.to_string()))
        .into_iter())
    .chain(
        state
            .objection
            .clone()
            .map(|message| ("SyncError", message)),
    )
    .chain(
        report
            .notices
            .iter()
            .map(|it| (type_of(it), it.message.clone())),
    );
    for (type_, message) in all {
        messages.entry(type_).or_default().push(message);
    }
    let condition = |(type_, messages): (&str, Vec<String>)| {
        let message = shorten(&summarize(messages), MAX_MESSAGE_LENGTH);
        let same = find(before, type_)
            .filter(|it| it["message"] == message)
            .cloned();
        same.unwrap_or_else(
            || json!({"type": type_, "message": message, "lastTransitionTime": now()}),
        )
    };
    messages.into_iter().map(condition).collect()
}

fn find<'a>(status: &'a Value, type_: &str) -> Option<&'a Value> {
    items(&status["conditions"]).find(|it| it["type"] == type_)
}

fn is_error(condition: &Value) -> bool {
    text(&condition["type"]).ends_with("Error")
}

pub fn tell_of_broken_peer(status: &Value) -> bool {
    find(status, PRUNE_PENDING).is_some_and(|it| text(&it["message"]).contains(BROKEN_PEER))
}

pub fn troubles(status: &Value) -> Troubles {
    let state = Some(&status["operationState"]).filter(|it| it["phase"] != "Succeeded");
    let errors = items(&status["conditions"])
        .filter(|it| is_error(it))
        .chain(state);
    Troubles {
        failures: errors
            .filter_map(|it| it["message"].as_str())
            .map(str::to_owned)
            .collect(),
        hold: find(status, HELD).map(|it| text(&it["message"]).to_owned()),
    }
}

/// Only for what is new, which the end of an operation that `is_amended` is not.
pub fn events(before: &Value, after: &Value, is_amended: bool) -> Vec<Event> {
    let event = |warning: bool, reason: &str, message: String| Event {
        warning,
        reason: reason.to_owned(),
        message,
        annotations: Value::Null,
    };
    let is_alarm = |it: &&Value| {
        is_error(it) || [HELD, SHARED, condition::CONTESTED].contains(&text(&it["type"]))
    };
    let is_new = |it: &&Value| find(before, text(&it["type"])) != Some(it);
    let alarms = items(&after["conditions"]).filter(is_alarm).filter(is_new);
    let mut events = Vec::from_iter(
        alarms.map(|it| event(true, text(&it["type"]), text(&it["message"]).to_owned())),
    );
    let state = &after["operationState"];
    if state["finishedAt"].is_string() && *state != before["operationState"] && !is_amended {
        let has_failed = state["phase"] != "Succeeded";
        let ending = match has_failed {
            true => format!("failed: {}", text(&state["message"])),
            false => "succeeded".to_owned(),
        };
        let message = format!(
            "Sync operation to {} {ending}",
            revision_of(&state["syncResult"])
        );
        events.push(event(has_failed, "OperationCompleted", message));
    }
    events
}
