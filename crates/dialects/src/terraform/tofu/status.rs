//! Turns a unit's report into a Terraform's status, and back. No client.

use api::Condition;
use api::condition::{NOTICES, READY, RECONCILING, STALLED};
use api::terraform::{LockStatus, PlanStatus, ResourceEntry, Resources, TerraformStatus};
use engine::terraform::{Plan, Record, Stage};
use engine::{Outcome, Phase, Report, Stored};
use jiff::Timestamp;
use serde_json::Value;

use crate::conditions::{Conditions, Truth, find};
use crate::terraform::shared::addresses;
use crate::units::conditions::{DEPENDENCY_NOT_READY, PROGRESSING, is_ready, set_notices};

pub const PLAN: &str = "Plan";
pub const APPLY: &str = "Apply";
const OUTPUT: &str = "Output";
const HEALTH_CHECK: &str = "HealthCheck";
const STATE_LOCKED: &str = "StateLocked";

pub use api::terraform::names::PLANNED_WITH_CHANGES;
const NO_CHANGES: &str = "TerraformPlannedNoChanges";
pub const APPLIED: &str = "TerraformAppliedSucceed";
const OUTPUTS_WRITTEN: &str = "TerraformOutputsWritten";
const ARTIFACT_FAILED: &str = "ArtifactFailed";
const INPUTS_FAILED: &str = "VarsGenerationFailed";
const UNHEALTHY: &str = "HealthChecksFailed";
pub const DRIFT_DETECTED: &str = "DriftDetected";

/// What of the spec decides on the shape of the status.
#[derive(Clone, Default)]
pub struct Facts {
    pub lists_resources: bool,
    pub checks_health: bool,
    /// Missing if every plan is approved.
    pub approved: Option<String>,
    pub only_detects_drift: bool,
}

impl Facts {
    pub fn of(object: &Value) -> Self {
        let spec = &object["spec"];
        let approved = spec["approvePlan"].as_str().unwrap_or_default();
        Self {
            lists_resources: spec["enableInventory"] == true,
            checks_health: !spec["healthChecks"][0].is_null(),
            approved: (approved != "auto" && spec["force"] != true).then(|| approved.to_owned()),
            only_detects_drift: approved == "disable",
        }
    }

    fn lacks_approval(&self, plan: &Plan) -> bool {
        let is_other = |text: &String| text.is_empty() || !plan.name().starts_with(text);
        self.approved.as_ref().is_some_and(is_other)
    }
}

/// Whether tofu-controller, or we, have had resources for it.
pub fn was_applied(status: &Value) -> bool {
    (status["plan"]["lastApplied"].is_string() || status["availableOutputs"].is_array())
        && status["plan"]["isDestroyPlan"] != true
}

pub fn stored(status: &TerraformStatus) -> Stored {
    Stored {
        applied: status.last_applied_revision.as_deref().map(Into::into),
        ready: is_ready(&status.conditions),
        failed_in: match find(&status.conditions, READY).map(|ready| &*ready.reason) {
            Some(ARTIFACT_FAILED) => Some(Phase::Source),
            Some(INPUTS_FAILED) => Some(Phase::Render),
            _ => None,
        },
        ..Stored::default()
    }
}

pub fn next(before: &TerraformStatus, report: &Report, facts: &Facts) -> TerraformStatus {
    let mut status = before.clone();
    if report.outcome == Outcome::Pending {
        return status;
    }
    let record = report.terraform.as_deref();
    let revision = report.revision.as_deref().map(str::to_owned);
    if let Some(record) = record {
        write_record(&mut status, record, facts);
    }
    status.conditions = conditions(&before.conditions, report, facts);
    status.observed_generation = report.generation;
    if let Some(request) = &report.request {
        status.last_handled_reconcile_at = Some(request.to_string());
    }
    if revision.is_some() {
        status.last_attempted_revision.clone_from(&revision);
    }
    if report.outcome.is_ready() {
        status
            .last_successful_reconcile_at
            .clone_from(&status.last_plan_at);
        // The plan stands for any later revision that has the same module.
        status.last_planned_revision.clone_from(&revision);
        if status.plan.pending.is_empty() {
            status.last_applied_revision = revision;
        }
    }
    status
}

fn time(at: Timestamp) -> Option<String> {
    Some(format!("{at:.0}"))
}

fn write_record(status: &mut TerraformStatus, record: &Record, facts: &Facts) {
    status.reconciliation_failures = record.failures.into();
    status.lock = LockStatus {
        pending: record.lock.iter().map(|lock| &*lock.id).collect(),
        last_applied: String::new(),
    };
    // Until our first plan we know less than whoever wrote the status before.
    let Some(planned) = &record.planned else {
        return;
    };
    status.last_plan_at = time(planned.at);
    status.last_planned_revision = Some(planned.revision.clone());
    status.last_planned_generation = planned.generation;
    let applied = record.applied.as_ref().map(|applied| &applied.plan);
    let pending = record
        .pending
        .as_ref()
        .filter(|_| !facts.only_detects_drift);
    let latest = pending.or(applied);
    status.plan = PlanStatus {
        pending: pending.iter().map(|plan| plan.name()).collect(),
        last_applied: applied.map_or(status.plan.last_applied.clone(), |plan| plan.name()),
        is_destroy_plan: latest.is_some_and(|plan| plan.destroys_all),
        is_drift_detection_plan: pending.is_some_and(|plan| plan.corrects_drift),
    };
    if let Some(drift) = &record.drift {
        status.last_drift_detected_at = time(drift.at);
    }
    if let Some(applied) = record.applied.as_ref().filter(|it| it.plan.corrects_drift) {
        status.last_applied_by_drift_detection_at = time(applied.at);
    }
    status.available_outputs = record.outputs.keys().cloned().collect();
    status.resources = addresses(record);
    let entries = record.resources.iter().map(|resource| ResourceEntry {
        n: resource.name.clone(),
        t: resource.kind.clone(),
        id: resource.id.clone(),
    });
    status.inventory = (facts.lists_resources && !record.resources.is_empty()).then(|| Resources {
        entries: entries.collect(),
    });
}

fn conditions(before: &[Condition], report: &Report, facts: &Facts) -> Vec<Condition> {
    let mut next = Conditions::after(before, report.generation);
    let unknown = Record::default();
    let record = report.terraform.as_deref().unwrap_or(&unknown);
    let message = report.outcome.to_string();
    let (truth, reason, message) = match (&report.outcome, &record.pending) {
        (Outcome::Ready { .. }, None) => {
            let (reason, message) = success(record);
            let revision = report.revision.as_deref().unwrap_or_default();
            (Truth::True, reason, format!("{message}: {revision}"))
        }
        (Outcome::Ready { .. }, Some(_)) => {
            let message = "Plan generated: This object is in the plan only mode.";
            (Truth::Unknown, PLANNED_WITH_CHANGES, message.to_owned())
        }
        (Outcome::Held(_), Some(plan)) if facts.lacks_approval(plan) => {
            let name = plan.name();
            let message =
                format!("Plan generated: set approvePlan: \"{name}\" to approve this plan.");
            (Truth::Unknown, PLANNED_WITH_CHANGES, message)
        }
        (Outcome::Held(_), _) => (
            Truth::Unknown,
            PLANNED_WITH_CHANGES,
            format!("Plan generated: {message}"),
        ),
        (Outcome::Applying(_) | Outcome::AwaitingHealth(_) | Outcome::TearingDown(_), _) => {
            next.set(RECONCILING, Truth::True, PROGRESSING, &message);
            (Truth::Unknown, PROGRESSING, message)
        }
        (Outcome::AwaitingDependency(_) | Outcome::OutOfSync(_), _) => {
            (Truth::False, DEPENDENCY_NOT_READY, message)
        }
        (Outcome::Failed(phase, _), _) => (Truth::False, failure(*phase, record, facts), message),
        (Outcome::Stalled { reason, .. }, _) => {
            let reason = if *reason == engine::RETRIES_EXCEEDED {
                "RetryLimitReached"
            } else {
                *reason
            };
            next.set(STALLED, Truth::True, reason, &message);
            (Truth::False, reason, message)
        }
        (Outcome::Pending | Outcome::Suspended | Outcome::Released, _) => {
            next.keep(|type_| !NOTICES.contains(&type_) && type_ != RECONCILING);
            set_notices(&mut next, report);
            return next.list;
        }
    };
    next.set(READY, truth, reason, &message);
    set_steps(&mut next, record);
    match &report.outcome {
        _ if !facts.checks_health => {}
        Outcome::Failed(Phase::Health, message) | Outcome::AwaitingHealth(message) => {
            next.set(HEALTH_CHECK, Truth::False, UNHEALTHY, message);
        }
        Outcome::Ready { .. } if record.pending.is_none() => {
            next.set(
                HEALTH_CHECK,
                Truth::True,
                "HealthChecksSucceed",
                "Health checks succeeded",
            );
        }
        _ => next.keep(|type_| type_ == HEALTH_CHECK),
    }
    set_notices(&mut next, report);
    next.list
}

/// Whether the last plan was applied, as opposed to having had no changes.
fn has_just_applied(record: &Record) -> bool {
    let times = record.applied.as_ref().zip(record.planned.as_ref());
    times.is_some_and(|(applied, planned)| applied.at >= planned.at)
}

fn applied_message(record: &Record) -> &'static str {
    match record
        .applied
        .as_ref()
        .is_some_and(|it| it.plan.destroys_all)
    {
        true => "Destroy applied successfully",
        false => "Applied successfully",
    }
}

fn success(record: &Record) -> (&'static str, &'static str) {
    match has_just_applied(record) {
        true if !record.written.is_empty() => (OUTPUTS_WRITTEN, "Outputs written"),
        true => (APPLIED, applied_message(record)),
        false if record.applied.is_some() => ("NoDrift", "No drift"),
        false => (NO_CHANGES, "Plan no changes"),
    }
}

fn failure(phase: Phase, record: &Record, facts: &Facts) -> &'static str {
    match (phase, record.failure.as_ref().map(|failure| failure.stage)) {
        (Phase::Source, _) => ARTIFACT_FAILED,
        (Phase::Render, _) => INPUTS_FAILED,
        (Phase::Health, _) => UNHEALTHY,
        (_, Some(Stage::Init)) => "TFExecInitFailed",
        (_, Some(Stage::Plan)) => "TFExecPlanFailed",
        (_, Some(Stage::Apply)) => "TFExecApplyFailed",
        (_, Some(Stage::Outputs)) => "OutputsWritingFailed",
        (_, None) if facts.only_detects_drift && record.pending.is_some() => DRIFT_DETECTED,
        (_, None) => "ReconciliationFailed",
    }
}

fn set_steps(next: &mut Conditions<'_>, record: &Record) {
    if let Some(lock) = &record.lock {
        let message = format!("Terraform Locked with Lock Identifier: {}", lock.id);
        next.set(STATE_LOCKED, Truth::True, "LockHeld", &message);
    }
    if record.planned.is_none() {
        return next.keep(|type_| [PLAN, APPLY, OUTPUT].contains(&type_));
    }
    match record.pending.is_some() || has_just_applied(record) {
        true => next.set(PLAN, Truth::True, PLANNED_WITH_CHANGES, "Plan generated"),
        false => next.set(PLAN, Truth::False, NO_CHANGES, "Plan no changes"),
    }
    match &record.failure {
        _ if record.running == Some(Stage::Apply) => {
            next.set(APPLY, Truth::Unknown, PROGRESSING, "Apply started");
        }
        Some(failure) if failure.stage == Stage::Apply => {
            next.set(
                APPLY,
                Truth::False,
                "TerraformAppliedFail",
                &failure.message,
            );
        }
        _ if record.applied.is_some() => {
            next.set(APPLY, Truth::True, APPLIED, applied_message(record))
        }
        _ => next.keep(|type_| type_ == APPLY),
    }
    if !record.written.is_empty() {
        next.set(OUTPUT, Truth::True, OUTPUTS_WRITTEN, "Outputs written");
    } else if !record.outputs.is_empty() {
        next.set(
            OUTPUT,
            Truth::True,
            "TerraformOutputsAvailable",
            "Outputs available",
        );
    }
}
