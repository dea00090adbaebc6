//! Turns a unit's report into a HelmRelease's status, and back. No client.

use api::Condition;
use api::condition::{HELD, NOTICES, READY, RECONCILING, STALLED};
use api::flux::HelmReleaseStatus;
use engine::helm::{Action, Record, State};
use engine::{Conventions, Outcome, Phase, Report, Stored, Unit, Work};

use super::record;
use crate::conditions::{Conditions, Truth, find};
use crate::units::conditions::{
    DEPENDENCY_NOT_READY, PROGRESSING, RETRYING, inventory, is_ready, set_inventory, set_notices,
};

const SOURCE_NOT_READY: &str = "SourceNotReady";
const VALUES_ERROR: &str = "ValuesError";
/// The stalls that follow a failed action, whose note stays in the Ready condition.
const AFTER_FAILURE: [&str; 2] = [engine::RETRIES_EXCEEDED, engine::NO_ROLLBACK_TARGET];

pub fn stored(status: &HelmReleaseStatus, unit: &Unit) -> Stored {
    let mut release = record::read(status);
    let ready = is_ready(&status.conditions);
    // Whoever found this spec released may have digested it otherwise, or not at all.
    if let Work::Release(wanted) = &unit.work
        && ready
        && [status.observed_generation, status.last_attempted_generation] == [unit.generation; 2]
    {
        release.edit_digests.clone_from(&wanted.edit_digests);
    }
    Stored {
        inventory: inventory(&status.inventory),
        seal: status.seal.clone(),
        applied: (release.history.first()).map(|latest| latest.chart_version.as_str().into()),
        failed_in: match find(&status.conditions, READY).map(|ready| &*ready.reason) {
            Some(SOURCE_NOT_READY) => Some(Phase::Source),
            Some(VALUES_ERROR) => Some(Phase::Render),
            _ => None,
        },
        ready,
        release,
        ..Stored::default()
    }
}

pub fn next(
    before: &HelmReleaseStatus,
    report: &Report,
    conventions: &Conventions,
) -> HelmReleaseStatus {
    let mut status = before.clone();
    set_inventory(&mut status.inventory, report, conventions);
    let Some(record) = report
        .release
        .as_deref()
        .filter(|_| report.outcome != Outcome::Pending)
    else {
        return status;
    };
    record::write(&mut status, record);
    status.conditions = conditions_for(&before.conditions, report, record);
    if let Some(request) = &report.request {
        status.last_handled_reconcile_at = Some(request.to_string());
    }
    if report.outcome.is_ready() {
        status.seal = report.delivery.map(|delivery| delivery.seal.to_string());
        status.last_applied_revision = record
            .history
            .first()
            .map(|latest| latest.chart_version.clone());
    }
    // Also while suspended, or a parent that waits for the unit would time out.
    if is_ready(&status.conditions) || matches!(report.outcome, Outcome::Stalled { .. }) {
        status.observed_generation = report.generation;
    }
    status
}

fn conditions_for(before: &[Condition], report: &Report, record: &Record) -> Vec<Condition> {
    let mut next = Conditions::after(before, report.generation);
    let message = &report.outcome.to_string();
    let noted = record
        .summary()
        .map(|note| (record::reason(note), &note.message));
    let (truth, (reason, said)) = match &report.outcome {
        Outcome::Ready { .. } => (Truth::True, noted.unwrap_or(("Succeeded", message))),
        Outcome::Applying(_) | Outcome::AwaitingHealth(_) | Outcome::TearingDown(_) => {
            next.set(RECONCILING, Truth::True, PROGRESSING, message);
            match (record.running, noted) {
                (Some(Action::Rollback), Some(failure)) => (Truth::False, failure),
                _ => (Truth::Unknown, (PROGRESSING, message)),
            }
        }
        Outcome::AwaitingDependency(_) | Outcome::OutOfSync(_) => {
            next.set(
                RECONCILING,
                Truth::True,
                PROGRESSING,
                "Fulfilling prerequisites",
            );
            (Truth::False, (DEPENDENCY_NOT_READY, message))
        }
        Outcome::Held(_) => (Truth::False, (HELD, message)),
        Outcome::Failed(phase, _) => {
            next.set(RECONCILING, Truth::True, RETRYING, message);
            let failure = match phase {
                Phase::Source => (SOURCE_NOT_READY, message),
                Phase::Render => (VALUES_ERROR, message),
                Phase::Release => noted.unwrap_or(("ReconcileError", message)),
                Phase::Apply | Phase::Prune | Phase::Health => ("ReconcileError", message),
            };
            (Truth::False, failure)
        }
        Outcome::Stalled { reason, .. } => {
            next.set(STALLED, Truth::True, reason, message);
            // Nothing is left of an install that was undone, so its failure says more.
            let undone = record
                .remediated
                .as_ref()
                .is_some_and(|note| note.action == Action::Uninstall);
            let failure = record
                .released
                .as_ref()
                .filter(|note| undone && note.state == State::Failed);
            let noted = failure
                .map(|note| (record::reason(note), &note.message))
                .or(noted);
            let noted = noted.filter(|_| AFTER_FAILURE.contains(reason));
            (Truth::False, noted.unwrap_or((reason, message)))
        }
        Outcome::Pending | Outcome::Suspended | Outcome::Released => {
            next.keep(|type_| !NOTICES.contains(&type_));
            set_notices(&mut next, report);
            return next.list;
        }
    };
    next.set(READY, truth, reason, said);
    record::set_conditions(&mut next, record);
    set_notices(&mut next, report);
    next.list
}
