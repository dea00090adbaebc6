//! The health of the kinds that run pods.

use serde_json::Value;

use super::{Health, condition, conditions, progressing, text, unseen};

/// How the API spells "no progress deadline".
const NO_DEADLINE: i64 = i32::MAX as i64;

/// A rollout's counters in `status`, against the number of pods that it is meant to have.
struct Rollout<'a> {
    status: &'a Value,
    wanted: i64,
}

impl<'a> Rollout<'a> {
    fn of(object: &'a Value) -> Self {
        Self {
            status: &object["status"],
            wanted: object["spec"]["replicas"].as_i64().unwrap_or(1),
        }
    }

    fn count(&self, field: &str) -> i64 {
        self.status[field].as_i64().unwrap_or(0)
    }

    fn short_of(&self, field: &str, state: &str) -> Option<Health> {
        let (count, wanted) = (self.count(field), self.wanted);
        (count < wanted).then(|| progressing(format!("{count} of {wanted} pods are {state}")))
    }

    fn surplus(&self) -> Option<Health> {
        let extra = self.count("replicas").saturating_sub(self.wanted);
        (extra > 0).then(|| progressing(format!("old pods still to stop: {extra}")))
    }
}

pub fn deployment(object: &Value) -> Health {
    let progress = conditions(object).find(|found| found.name == "Progressing");
    if let Some(stuck) = progress.filter(|found| found.reason == "ProgressDeadlineExceeded") {
        let message = format!("the rollout passed its deadline: {}", stuck.explanation());
        return Health::Failed(message.into());
    }
    // Without a deadline the controller writes no Progressing condition.
    let deadline = object["spec"]["progressDeadlineSeconds"].as_i64();
    let finished = deadline.is_none_or(|seconds| seconds == NO_DEADLINE)
        || progress.is_some_and(|c| c.status == "True" && c.reason == "NewReplicaSetAvailable");
    let available = condition(object, "Available", "True").is_some();
    let rollout = Rollout::of(object);
    let updated = Rollout {
        wanted: rollout.count("updatedReplicas"),
        ..rollout
    };
    rollout
        .short_of("replicas", "created")
        .or_else(|| rollout.short_of("updatedReplicas", "updated"))
        .or_else(|| rollout.surplus())
        .or_else(|| updated.short_of("availableReplicas", "available"))
        .or_else(|| rollout.short_of("readyReplicas", "ready"))
        .or_else(|| (!finished).then(|| progressing("the new ReplicaSet is not available yet")))
        .or_else(|| (!available).then(|| progressing("it is not available yet")))
        .unwrap_or(Health::Ready)
}

pub fn stateful_set(object: &Value) -> Health {
    let strategy = &object["spec"]["updateStrategy"];
    // Its pods change only when someone deletes them, so there is no rollout to wait for.
    if strategy["type"] == "OnDelete" {
        return Health::Ready;
    }
    let rollout = Rollout::of(object);
    let outdated = || match strategy["rollingUpdate"]["partition"].as_i64() {
        Some(partition) => {
            let wanted = rollout.wanted.saturating_sub(partition);
            Rollout { wanted, ..rollout }.short_of("updatedReplicas", "updated")
        }
        None => rollout.short_of("currentReplicas", "current").or_else(|| {
            let status = rollout.status;
            (text(&status["currentRevision"]) != text(&status["updateRevision"]))
                .then(|| progressing("the pods are not all at the new revision"))
        }),
    };
    rollout
        .short_of("replicas", "created")
        .or_else(|| rollout.short_of("readyReplicas", "ready"))
        .or_else(|| rollout.surplus())
        .or_else(outdated)
        .unwrap_or(Health::Ready)
}

pub fn replica_set(object: &Value) -> Health {
    if let Some(failure) = condition(object, "ReplicaFailure", "True") {
        return Health::Progressing(failure.explanation());
    }
    let rollout = Rollout::of(object);
    rollout
        .short_of("fullyLabeledReplicas", "created")
        .or_else(|| rollout.short_of("availableReplicas", "available"))
        .or_else(|| rollout.short_of("readyReplicas", "ready"))
        .or_else(|| rollout.surplus())
        .unwrap_or(Health::Ready)
}

pub fn daemon_set(object: &Value) -> Health {
    let status = &object["status"];
    let generation = object["metadata"]["generation"].as_i64();
    // A new DaemonSet wants no pods until its controller has counted the nodes.
    let (Some(_), Some(_), Some(wanted)) = (
        generation,
        status["observedGeneration"].as_i64(),
        status["desiredNumberScheduled"].as_i64(),
    ) else {
        return unseen(generation.unwrap_or(1));
    };
    let rollout = Rollout { status, wanted };
    rollout
        .short_of("currentNumberScheduled", "scheduled")
        .or_else(|| rollout.short_of("updatedNumberScheduled", "updated"))
        .or_else(|| rollout.short_of("numberAvailable", "available"))
        .or_else(|| rollout.short_of("numberReady", "ready"))
        .unwrap_or(Health::Ready)
}

pub fn job(object: &Value) -> Health {
    if object["spec"]["suspend"] == true {
        return Health::Ready;
    }
    let outcome = conditions(object).find_map(|found| match (found.name, found.status) {
        ("Complete", "True") => Some(Health::Ready),
        ("Failed", "True") => Some(Health::Failed(found.explanation())),
        _ => None,
    });
    outcome.unwrap_or_else(|| {
        let status = &object["status"];
        if status["startTime"].is_null() {
            return progressing("it has not started");
        }
        let [active, succeeded, failed] =
            ["active", "succeeded", "failed"].map(|field| status[field].as_i64().unwrap_or(0));
        progressing(format!(
            "pods: {active} active, {succeeded} succeeded, {failed} failed"
        ))
    })
}
