//! The health of an Argo Rollout.

use engine::health::{Health, conditions, text};
use serde_json::Value;

use super::table::state;
use super::workloads::{count, old_pods, short_of, unseen};

pub fn assess(object: &Value) -> Health {
    if !is_current(object) {
        return unseen();
    }
    match object["status"]["phase"].as_str() {
        Some("Healthy") => Health::Ready,
        Some("Progressing") => Health::Progressing(state(object)),
        Some("Paused") => Health::Paused(state(object)),
        Some("Degraded") => Health::Failed(state(object)),
        Some(_) => Health::Unknown(state(object)),
        None => without_phase(object).unwrap_or(Health::Ready),
    }
}

/// Its generations are strings, and in early versions hashes, which say nothing.
fn is_current(object: &Value) -> bool {
    let number = |value: &Value| value.as_i64().or_else(|| value.as_str()?.parse().ok());
    let (metadata, status) = (&object["metadata"], &object["status"]);
    let own = number(&status["observedGeneration"]).zip(number(&metadata["generation"]));
    let workload = number(&metadata["annotations"]["rollout.argoproj.io/workload-generation"]);
    let refers = !object["spec"]["workloadRef"].is_null() && !metadata["annotations"].is_null();
    !status.is_null()
        && own.is_none_or(|(seen, generation)| seen >= generation)
        && (!refers || workload == number(&status["workloadObservedGeneration"]))
}

/// Before version 1.0 the controller left the verdict to its readers.
fn without_phase(object: &Value) -> Option<Health> {
    let (spec, status) = (&object["spec"], &object["status"]);
    let failure = conditions(object).find(|it| {
        it.name == "InvalidSpec"
            || ["RolloutAborted", "ProgressDeadlineExceeded"].contains(&it.reason)
    });
    if let Some(failure) = failure {
        return Some(Health::Failed(failure.explanation()));
    }
    if spec["paused"] == true || !status["pauseConditions"][0].is_null() {
        return Some(Health::Paused("it is paused".into()));
    }
    let Some(newest) = status["currentPodHash"].as_str() else {
        return Some(unseen());
    };
    let stable = (status["stableRS"].as_str()).or(status["canary"]["stableRS"].as_str());
    let is_canary = !spec["strategy"]["canary"].is_null();
    let promoted = if spec["strategy"]["blueGreen"].is_null() {
        !is_canary || stable == Some(newest)
    } else {
        text(&status["blueGreen"]["activeSelector"]) == newest
            && stable.is_none_or(|stable| stable == newest)
    };
    let wanted = spec["replicas"].as_i64().unwrap_or(1);
    let updated = count(object, "updatedReplicas");
    short_of(object, "updatedReplicas", wanted, "updated")
        .or_else(|| short_of(object, "availableReplicas", updated, "available"))
        .or_else(|| old_pods(object).filter(|_| is_canary))
        .or_else(|| (!promoted).then(|| Health::Progressing("it is not promoted yet".into())))
}
