//! Turns a unit's report into a Workspace's status and events, and back. No client.
//!
//! As in Crossplane, `Ready` says that the resources exist, and stays true through a later failure.
//! `Synced` says that they are as the spec wants them.

use api::Condition;
use api::condition::{HELD, NOTICES, READY, RECONCILING, STALLED};
use api::terraform::WorkspaceStatus;
use api::terraform::names::SYNCED;
use engine::terraform::{Record, Stage};
use engine::{Outcome, Phase, Report, Stored};
use serde_json::Value;

use super::lower::NO_CONFIG;
use crate::conditions::{Conditions, Truth, changed, find};
use crate::terraform::shared::addresses;
use crate::units::conditions::{
    DEPENDENCY_NOT_READY, PROGRESSING, is_ready, new_alarms, set_notices,
};
use crate::writer::Event;

const SUCCESS: &str = "ReconcileSuccess";
const ERROR: &str = "ReconcileError";
const PAUSED: &str = "ReconcilePaused";
const CREATING: &str = "Creating";
const DELETING: &str = "Deleting";

#[derive(Clone, Default)]
pub struct Facts {
    pub is_deleted: bool,
    pub remote_source: Option<String>,
}

impl Facts {
    pub fn of(object: &Value) -> Self {
        let given = &object["spec"]["forProvider"];
        let address = given["module"]
            .as_str()
            .filter(|_| given["source"] == "Remote");
        Self {
            is_deleted: !object["metadata"]["deletionTimestamp"].is_null(),
            remote_source: address.map(str::to_owned),
        }
    }
}

/// Whether the provider, or we, have had resources for it.
pub fn was_applied(status: &Value) -> bool {
    let mut conditions = status["conditions"].as_array().into_iter().flatten();
    let is_filled = |field: &Value| field.as_object().is_some_and(|map| !map.is_empty());
    is_filled(&status["atProvider"]["outputs"])
        || !status["resources"].is_null()
        || conditions.any(|it| it["type"] == READY && it["status"] == "True")
}

pub fn stored(status: &WorkspaceStatus) -> Stored {
    let synced = find(&status.conditions, SYNCED);
    Stored {
        applied: status.last_applied_revision.as_deref().map(Into::into),
        ready: is_ready(&status.conditions)
            && synced.is_some_and(|synced| [SUCCESS, PAUSED].contains(&&*synced.reason)),
        ..Stored::default()
    }
}

pub fn next(before: &WorkspaceStatus, report: &Report, facts: &Facts) -> WorkspaceStatus {
    let mut status = before.clone();
    if report.outcome == Outcome::Pending {
        return status;
    }
    let record = report.terraform.as_deref();
    // An empty state that waits for approval must not wipe out what the provider found.
    let knows_state = |record: &&Record| report.outcome.is_ready() || !record.resources.is_empty();
    if let Some(record) = record.filter(knows_state) {
        let outputs = record.outputs.iter();
        let shown = outputs.filter_map(|(name, value)| Some((name.clone(), value.clone()?)));
        // A merge patch cannot store a null.
        status.at_provider.outputs = shown.filter(|(_, value)| !value.is_null()).collect();
        status.resources = addresses(record);
    }
    status.conditions = conditions(&before.conditions, report, facts.is_deleted);
    status.observed_generation = report.generation;
    if let Some(request) = &report.request {
        status.last_handled_reconcile_at = Some(request.to_string());
    }
    if report.outcome.is_ready() {
        status
            .at_provider
            .remote_source
            .clone_from(&facts.remote_source);
        status.last_applied_revision = report.revision.as_deref().map(str::to_owned);
    }
    status
}

fn conditions(before: &[Condition], report: &Report, is_deleted: bool) -> Vec<Condition> {
    let mut next = Conditions::after(before, report.generation);
    let message = &report.outcome.to_string();
    let record = report.terraform.as_deref();
    let ready = match &report.outcome {
        _ if is_deleted => Some((Truth::False, DELETING, message.clone())),
        Outcome::Ready { .. } => Some((Truth::True, "Available", available(record))),
        _ if is_ready(before) => None,
        Outcome::Applying(_) => Some((Truth::False, CREATING, message.clone())),
        _ if find(before, READY).is_some() => None,
        _ => Some((Truth::False, "Unavailable", String::new())),
    };
    match ready {
        Some((truth, reason, message)) => next.set(READY, truth, reason, &message),
        None => next.keep(|type_| type_ == READY),
    }
    match &report.outcome {
        Outcome::Ready { .. } => next.set(SYNCED, Truth::True, SUCCESS, ""),
        Outcome::Applying(_) | Outcome::AwaitingHealth(_) | Outcome::TearingDown(_) => {
            next.set(RECONCILING, Truth::True, PROGRESSING, message);
            next.set(SYNCED, Truth::True, SUCCESS, "");
        }
        Outcome::AwaitingDependency(_) | Outcome::OutOfSync(_) => {
            next.set(SYNCED, Truth::False, DEPENDENCY_NOT_READY, message)
        }
        Outcome::Held(_) => next.set(SYNCED, Truth::False, HELD, message),
        Outcome::Failed(..)
        | Outcome::Stalled {
            reason: NO_CONFIG, ..
        } => {
            next.set(SYNCED, Truth::False, ERROR, message);
        }
        Outcome::Stalled { reason, .. } => {
            next.set(SYNCED, Truth::False, ERROR, message);
            next.set(STALLED, Truth::True, reason, message);
        }
        Outcome::Suspended => next.set(SYNCED, Truth::False, PAUSED, "it is paused"),
        Outcome::Pending | Outcome::Released => {
            next.keep(|type_| type_ != READY && !NOTICES.contains(&type_));
        }
    }
    set_notices(&mut next, report);
    next.list
}

fn available(record: Option<&Record>) -> String {
    match record.map(|record| (&record.pending, &record.applied)) {
        Some((Some(_), _)) => "spec.managementPolicies does not allow an update".to_owned(),
        Some((None, Some(applied))) => {
            format!("applied at {:.0}: {}", applied.at, applied.plan.counts)
        }
        _ => "no changes".to_owned(),
    }
}

pub fn events(before: &WorkspaceStatus, after: &WorkspaceStatus, report: &Report) -> Vec<Event> {
    let event = |warning, reason: &str, message: &str| Event {
        warning,
        reason: reason.to_owned(),
        message: message.to_owned(),
        annotations: Value::Null,
    };
    let new = |type_: &str| changed(&before.conditions, &after.conditions, type_);
    let record = report.terraform.as_deref();
    let was = find(&before.conditions, READY).map_or("", |ready| &ready.reason);
    let is_new = !is_ready(&before.conditions);
    let mut events = Vec::new();
    match (&report.outcome, new(READY), new(SYNCED)) {
        (Outcome::Ready { .. }, Some(ready), _) if ready.message.starts_with("applied") => {
            let reason = if is_new {
                "CreatedExternalResource"
            } else {
                "UpdatedExternalResource"
            };
            events.push(event(false, reason, &ready.message));
        }
        (Outcome::Released, ..) if was == DELETING => {
            events.push(event(
                false,
                "DeletedExternalResource",
                "the Workspace is deleted",
            ));
        }
        (Outcome::Suspended, _, Some(synced)) => {
            events.push(event(false, "ReconciliationPaused", &synced.message));
        }
        (Outcome::Failed(..) | Outcome::Stalled { .. }, _, Some(synced)) => {
            let stage = record.and_then(|record| Some(record.failure.as_ref()?.stage));
            let stage =
                stage.filter(|_| matches!(report.outcome, Outcome::Failed(Phase::Apply, _)));
            let reason = match stage {
                None | Some(Stage::Init) => "CannotConnectToProvider",
                Some(Stage::Plan) => "CannotObserveExternalResource",
                Some(Stage::Outputs) => "CannotPublishConnectionDetails",
                Some(Stage::Apply) if was == DELETING => "CannotDeleteExternalResource",
                Some(Stage::Apply) if is_new => "CannotCreateExternalResource",
                Some(Stage::Apply) => "CannotUpdateExternalResource",
            };
            events.push(event(true, reason, &synced.message));
        }
        _ => {}
    }
    let alarms = new_alarms(&before.conditions, &after.conditions).into_iter();
    events.extend(alarms.map(|alarm| event(true, &alarm.reason, &alarm.message)));
    events
}
