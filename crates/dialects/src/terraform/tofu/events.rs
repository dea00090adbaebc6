//! The events that go with a change of a Terraform's status.

use api::condition::READY;
use api::terraform::TerraformStatus;
use api::terraform::names::INFRA_GROUP;
use engine::{Outcome, Report, summarize};
use serde_json::json;

use super::status::{APPLIED, DRIFT_DETECTED};
use crate::conditions::changed;
use crate::units::conditions::new_alarms;
use crate::writer::Event;

pub fn between(before: &TerraformStatus, after: &TerraformStatus, report: &Report) -> Vec<Event> {
    let event = |warning, reason: &str, message: String| Event {
        warning,
        reason: reason.to_owned(),
        message,
        // Flux's alerts read it.
        annotations: (report.revision.as_ref())
            .map(|revision| json!({format!("{INFRA_GROUP}/revision"): revision}))
            .into(),
    };
    let record = report.terraform.as_deref();
    let mut events = Vec::new();
    if let Some(drift) = record.and_then(|record| record.drift.as_ref())
        && before.last_drift_detected_at != after.last_drift_detected_at
    {
        let message = format!("Drift detected.\n{}", summarize(&drift.addresses));
        events.push(event(true, DRIFT_DETECTED, message));
    }
    if let Some(applied) = record.and_then(|record| record.applied.as_ref())
        && before.plan.last_applied != after.plan.last_applied
    {
        let (reason, what) = match applied.plan.destroys_all {
            true => ("TerraformDestroySucceed", "Destroy applied"),
            false => (APPLIED, "Applied"),
        };
        events.push(event(
            false,
            reason,
            format!("{what} successfully: {}", applied.plan.counts),
        ));
    }
    let ready = changed(&before.conditions, &after.conditions, READY);
    if let Some(ready) = ready.filter(|ready| ready.reason != DRIFT_DETECTED) {
        let message = ready.message.clone();
        events.extend(match report.outcome {
            Outcome::Failed(..) | Outcome::Stalled { .. } => {
                Some(event(true, &ready.reason, message))
            }
            Outcome::AwaitingDependency(_) => Some(event(false, &ready.reason, message)),
            Outcome::Held(_) => Some(event(
                false,
                "TerraformPlanSucceed",
                format!("Planned.\n{message}"),
            )),
            _ => None,
        });
    }
    let alarms = new_alarms(&before.conditions, &after.conditions).into_iter();
    events.extend(alarms.map(|alarm| event(true, &alarm.reason, alarm.message.clone())));
    events
}
