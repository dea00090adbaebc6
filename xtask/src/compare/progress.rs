//! Whether a controller has said its last word on a unit or source.

use serde_json::Value;

use super::side::Reconciled;
use super::snapshot::{condition, text};
use crate::rig::REQUESTED_AT;

/// With these reasons a HelmRelease waits for something else, and stays `Reconciling` meanwhile.
const WAITING: [&str; 4] = [
    "ArtifactFailed",
    "DependencyNotReady",
    "SourceNotReady",
    "ValuesError",
];

/// Whether the controller still owes an answer for this unit or source.
pub fn is_busy(object: &Value) -> bool {
    let (metadata, ready) = (&object["metadata"], condition(object, "Ready"));
    let requested = metadata["annotations"][REQUESTED_AT].as_str();
    let handled = text(&object["status"]["lastHandledReconcileAt"]);
    let owes = requested.is_some_and(|it| it != handled)
        || ready["observedGeneration"] != metadata["generation"]
        || ready["status"] == "Unknown"
        || is_reconciling(object);
    metadata["deletionTimestamp"].is_string() || owes && object["spec"]["suspend"] != true
}

fn is_reconciling(object: &Value) -> bool {
    let reason = text(&condition(object, "Reconciling")["reason"]);
    if object["kind"] != "HelmRelease" {
        return reason == "Progressing";
    }
    // Remediation tries again at once, and this strategy only after its interval.
    let action = text(&object["status"]["lastAttemptedReleaseAction"]);
    let pauses = object["spec"][action]["strategy"]["name"] == "RetryOnFailure";
    let waits = WAITING.contains(&text(&condition(object, "Ready")["reason"]));
    let works = reason == "Progressing" || reason == "ProgressingWithRetry" && !pauses;
    works && !waits && !fails_for_ever(object)
}

/// An action that fails before Helm stores a revision uses up no retry, and Flux repeats it without end.
pub fn fails_for_ever(object: &Value) -> bool {
    let status = &object["status"];
    let count = |field: &str| status[field].as_u64().unwrap_or(0);
    let reason = text(&condition(object, "Ready")["reason"]);
    matches!(reason, "InstallFailed" | "UpgradeFailed")
        && count("failures") > 0
        && count("installFailures") + count("upgradeFailures") == 0
}

/// Flux writes the conditions first, and the rest of the status in a later request.
pub fn is_wholly_ready(object: &Value) -> bool {
    let (status, ready) = (&object["status"], condition(object, "Ready"));
    let revisions = [
        &status["lastAppliedRevision"],
        &status["artifact"]["revision"],
        &status["history"][0]["chartVersion"],
    ];
    let revision = revisions.into_iter().find_map(Value::as_str);
    ready["status"] == "True"
        && status["observedGeneration"] == object["metadata"]["generation"]
        && revision.is_some_and(|it| text(&ready["message"]).contains(it))
}

/// Whether this is a HelmRelease that has yet to see what its HelmChart holds.
pub fn is_behind_its_chart(object: &Value, all: &Reconciled) -> bool {
    let status = &object["status"];
    let name = text(&status["helmChart"]).split_once('/');
    let chart = name.and_then(|(_, name)| all.get(&format!("HelmChart/{name}")));
    let held = chart.map(|it| &it["status"]["artifact"]["revision"]);
    let waits = WAITING.contains(&text(&condition(object, "Ready")["reason"]));
    !waits
        && object["spec"]["suspend"] != true
        && held.is_some_and(|it| *it != status["lastAttemptedRevision"])
}
