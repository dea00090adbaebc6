//! Turns a unit's report into a Kustomization's status, and back. No client.

use std::time::Duration;

use api::condition::{self, HEALTHY, NOTICES, READY, RECONCILING, STALLED};
use api::flux::{KustomizationStatus, Snapshot};
use engine::{Conventions, Delivery, Outcome, Phase, Report, Stored};

use crate::conditions::{self, Conditions, Truth, now};
use crate::units::conditions::{
    DEPENDENCY_NOT_READY, PROGRESSING, RETRYING, inventory, is_ready, set_inventory, set_notices,
};

/// Flux's CRD drops status fields that it does not know, but keeps this map of a history entry.
const SEAL: &str = "hawser.dev/seal";
const HISTORY_LENGTH: usize = 5;
pub const SUCCEEDED: &str = "ReconciliationSucceeded";
pub const SUPERSEDED: &str = "HealthCheckCanceled";

const FAILURES: [(Phase, &str); 5] = [
    (Phase::Source, "ArtifactFailed"),
    (Phase::Render, "BuildFailed"),
    (Phase::Apply, "ReconciliationFailed"),
    (Phase::Prune, "PruneFailed"),
    (Phase::Health, "HealthCheckFailed"),
];

pub fn stored(status: &KustomizationStatus) -> Stored {
    let ready = conditions::find(&status.conditions, READY);
    let failed = |reason| ready.is_some_and(|ready| ready.reason == reason);
    let stalled = conditions::find(&status.conditions, STALLED).map(|_| Phase::Render);
    Stored {
        inventory: inventory(&status.inventory),
        seal: status
            .history
            .first()
            .and_then(|latest| latest.metadata.get(SEAL).cloned()),
        applied: status.last_applied_revision.as_deref().map(Into::into),
        ready: is_ready(&status.conditions),
        failed_in: FAILURES
            .iter()
            .find(|(_, reason)| failed(*reason))
            .map(|(phase, _)| *phase)
            .or(stalled),
        prune_held: conditions::find(&status.conditions, condition::PRUNE_PENDING)
            .is_some_and(|pending| pending.message.contains(engine::BROKEN_PEER)),
        ..Stored::default()
    }
}

pub fn next(
    before: &KustomizationStatus,
    report: &Report,
    took: Duration,
    conventions: &Conventions,
) -> KustomizationStatus {
    let mut status = before.clone();
    set_inventory(&mut status.inventory, report, conventions);
    if report.outcome == Outcome::Pending {
        return status;
    }
    status.conditions = conditions_for(before, report);
    if let Some(request) = &report.request {
        status.last_handled_reconcile_at = Some(request.to_string());
    }
    if let Some(revision) = &report.revision {
        status.last_attempted_revision = Some(revision.to_string());
    }
    if report.outcome.is_ready() {
        status
            .last_applied_revision
            .clone_from(&status.last_attempted_revision);
        status.last_applied_origin_revision = report.origin.as_deref().map(str::to_owned);
    }
    // Also while suspended, or a parent that waits for the unit would time out.
    if is_ready(&status.conditions) || matches!(report.outcome, Outcome::Stalled { .. }) {
        status.observed_generation = report.generation;
    }
    if let (Some(delivery), Some(revision)) = (&report.delivery, &report.revision) {
        record(
            &mut status.history,
            delivery,
            (revision, report.origin.as_deref()),
            reason(&report.outcome),
            took,
        );
    }
    status
}

pub fn reason(outcome: &Outcome) -> &'static str {
    match outcome {
        Outcome::Ready { .. } | Outcome::Released => SUCCEEDED,
        Outcome::AwaitingDependency(_) | Outcome::OutOfSync(_) => DEPENDENCY_NOT_READY,
        Outcome::Held(_) => condition::HELD,
        Outcome::Failed(phase, _) => FAILURES
            .iter()
            .find(|(known, _)| known == phase)
            .map_or("Failed", |(_, reason)| reason),
        Outcome::Stalled { reason, .. } => reason,
        Outcome::Pending
        | Outcome::Suspended
        | Outcome::Applying(_)
        | Outcome::AwaitingHealth(_)
        | Outcome::TearingDown(_) => PROGRESSING,
    }
}

fn conditions_for(before: &KustomizationStatus, report: &Report) -> Vec<api::Condition> {
    let mut next = Conditions::after(&before.conditions, report.generation);
    let (reason, message) = (reason(&report.outcome), &report.outcome.to_string());
    let is_health = |type_: &str| type_ == HEALTHY;
    match &report.outcome {
        Outcome::Ready { health_checked } => {
            let revision = report.revision.as_deref().unwrap_or_default();
            next.set(
                READY,
                Truth::True,
                reason,
                &format!("Applied revision: {revision}"),
            );
            if *health_checked {
                next.set(HEALTHY, Truth::True, "Succeeded", "Health check passed");
            }
        }
        Outcome::Applying(_) | Outcome::TearingDown(_) => {
            next.set(RECONCILING, Truth::True, reason, message);
            next.set(READY, Truth::Unknown, reason, message);
            next.keep(is_health);
        }
        Outcome::AwaitingHealth(_) => {
            next.set(RECONCILING, Truth::True, reason, message);
            next.set(READY, Truth::Unknown, reason, message);
            next.set(HEALTHY, Truth::Unknown, reason, message);
        }
        Outcome::AwaitingDependency(_) | Outcome::OutOfSync(_) | Outcome::Held(_) => {
            next.set(READY, Truth::False, reason, message);
            next.keep(is_health);
        }
        Outcome::Failed(phase, _) => {
            if let Some(revision) = &report.revision {
                let message = format!("Trying revision {revision} again when something changes");
                next.set(RECONCILING, Truth::True, RETRYING, &message);
            }
            next.set(READY, Truth::False, reason, message);
            match phase {
                Phase::Health => next.set(HEALTHY, Truth::False, reason, message),
                _ => next.keep(is_health),
            }
        }
        Outcome::Stalled { .. } => {
            next.set(STALLED, Truth::True, reason, message);
            next.set(READY, Truth::False, reason, message);
        }
        Outcome::Pending | Outcome::Suspended | Outcome::Released => {
            next.keep(|type_| !NOTICES.contains(&type_));
        }
    }
    set_notices(&mut next, report);
    next.list
}

/// One entry for each render and result, latest first. An entry still in progress is completed in
/// place, or marked as superseded if another render came first.
fn record(
    history: &mut Vec<Snapshot>,
    delivery: &Delivery,
    (revision, origin): (&str, Option<&str>),
    result: &str,
    took: Duration,
) {
    let digest = format!("sha256:{}", delivery.digest);
    let metadata = [
        ("revision", revision.to_owned()),
        (SEAL, delivery.seal.to_string()),
    ];
    let origin = origin.map(|origin| ("originRevision", origin.to_owned()));
    let metadata = metadata.into_iter().chain(origin);
    let metadata = metadata
        .map(|(key, value)| (key.to_owned(), value))
        .collect();
    let is_same =
        |entry: &Snapshot| entry.digest == digest && entry.last_reconciled_status == result;
    if history
        .first()
        .is_some_and(|latest| is_same(latest) && latest.metadata == metadata)
    {
        return;
    }
    if let Some(latest) = history
        .first_mut()
        .filter(|e| e.last_reconciled_status == PROGRESSING)
    {
        if latest.digest == digest
            || latest
                .metadata
                .get("revision")
                .is_some_and(|r| r == revision)
        {
            history.remove(0);
        } else {
            latest.last_reconciled_status = SUPERSEDED.to_owned();
        }
    }
    let earlier = history
        .iter()
        .position(is_same)
        .map(|index| history.remove(index));
    history
        .iter_mut()
        .for_each(|entry| drop(entry.metadata.remove(SEAL)));
    let entry = Snapshot {
        first_reconciled: earlier
            .as_ref()
            .map_or_else(now, |e| e.first_reconciled.clone()),
        total_reconciliations: earlier.map_or(1, |entry| entry.total_reconciliations + 1),
        last_reconciled: now(),
        last_reconciled_duration: format!("{:.3}s", took.as_secs_f64()),
        last_reconciled_status: result.to_owned(),
        digest,
        metadata,
    };
    history.insert(0, entry);
    history.truncate(HISTORY_LENGTH);
}

#[cfg(test)]
mod tests {
    use manifest::Digest;

    use super::*;

    fn report(revision: &str, content: &str, outcome: Outcome) -> Report {
        Report {
            generation: 2,
            request: None,
            outcome,
            revision: Some(revision.into()),
            origin: None,
            delivery: Some(Delivery {
                digest: Digest::of(content),
                seal: Digest::of("seal"),
            }),
            inventory: Default::default(),
            notices: Vec::new(),
            release: None,
            terraform: None,
            sync: None,
        }
    }

    fn next(before: &KustomizationStatus, report: &Report, took: Duration) -> KustomizationStatus {
        super::next(
            before,
            report,
            took,
            &crate::flux::conventions(&Default::default()),
        )
    }

    const READY_NOW: Outcome = Outcome::Ready {
        health_checked: true,
    };

    #[test]
    fn the_same_report_changes_nothing_and_reads_back() {
        let report = report("main@sha1:1", "a", READY_NOW);
        let status = next(&KustomizationStatus::default(), &report, Duration::ZERO);
        assert_eq!(next(&status, &report, Duration::from_secs(9)), status);
        let stored = stored(&status);
        assert_eq!(stored.seal, Some(Digest::of("seal").to_string()));
        assert_eq!(
            (stored.ready, stored.applied.as_deref()),
            (true, Some("main@sha1:1"))
        );
    }

    #[test]
    fn history_has_one_entry_for_each_render_and_result() {
        let waiting = || Outcome::AwaitingHealth("waiting".into());
        let reports = [
            report("1", "a", waiting()),
            report("1", "a", READY_NOW),
            report("2", "a", READY_NOW),
            report("3", "b", waiting()),
            report("4", "c", waiting()),
            report("4", "c", Outcome::Failed(Phase::Health, "late".into())),
        ];
        let status = reports
            .iter()
            .fold(Default::default(), |s, r| next(&s, r, Duration::ZERO));
        let history: Vec<_> = status
            .history
            .iter()
            .map(|e| {
                (
                    &*e.metadata["revision"],
                    &*e.last_reconciled_status,
                    e.total_reconciliations,
                )
            })
            .collect();
        assert_eq!(
            history,
            [
                ("4", "HealthCheckFailed", 1),
                ("3", SUPERSEDED, 1),
                ("2", SUCCEEDED, 2)
            ]
        );
        assert_eq!(status.last_applied_revision.as_deref(), Some("2"));
    }
}
