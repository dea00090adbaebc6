//! The kinds that run pods. Argo CD asks less of them than kstatus does, and knows a pause.

use engine::health::{Health, condition, conditions, items, text};
use serde_json::Value;

use super::table::state;

pub fn count(object: &Value, field: &str) -> i64 {
    object["status"][field].as_i64().unwrap_or(0)
}

fn replicas(object: &Value) -> i64 {
    object["spec"]["replicas"].as_i64().unwrap_or(0)
}

pub fn short_of(object: &Value, field: &str, wanted: i64, state: &str) -> Option<Health> {
    let count = count(object, field);
    let message = || format!("{count} of {wanted} pods are {state}");
    (count < wanted).then(|| Health::Progressing(message().into()))
}

pub fn old_pods(object: &Value) -> Option<Health> {
    let old = count(object, "replicas").saturating_sub(count(object, "updatedReplicas"));
    (old > 0).then(|| Health::Progressing(format!("old pods still to stop: {old}").into()))
}

pub fn unseen() -> Health {
    Health::Progressing("its controller has not seen the latest spec".into())
}

fn outdated(object: &Value) -> Option<Health> {
    let generation = object["metadata"]["generation"].as_i64().unwrap_or(0);
    (count(object, "observedGeneration") < generation).then(unseen)
}

pub fn deployment(object: &Value) -> Health {
    if object["spec"]["paused"] == true {
        return Health::Paused("it is paused".into());
    }
    let overdue = conditions(object)
        .find(|it| it.name == "Progressing" && it.reason == "ProgressDeadlineExceeded")
        .map(|it| format!("the rollout passed its deadline: {}", it.explanation()));
    let updated = count(object, "updatedReplicas");
    outdated(object)
        .or_else(|| overdue.map(|message| Health::Failed(message.into())))
        .or_else(|| short_of(object, "updatedReplicas", replicas(object), "updated"))
        .or_else(|| old_pods(object))
        .or_else(|| short_of(object, "availableReplicas", updated, "available"))
        .unwrap_or(Health::Ready)
}

pub fn stateful_set(object: &Value) -> Health {
    let (strategy, status) = (&object["spec"]["updateStrategy"], &object["status"]);
    let rolling = || match (text(&strategy["type"]), &strategy["rollingUpdate"]) {
        ("OnDelete", _) => None,
        ("RollingUpdate", Value::Object(options)) => {
            let wanted = replicas(object).saturating_sub(options.get("partition")?.as_i64()?);
            short_of(object, "updatedReplicas", wanted, "updated")
        }
        _ => (text(&status["updateRevision"]) != text(&status["currentRevision"]))
            .then(|| Health::Progressing("the pods are not all at the new revision".into())),
    };
    outdated(object)
        .or_else(|| (count(object, "observedGeneration") == 0).then(unseen))
        .or_else(|| short_of(object, "readyReplicas", replicas(object), "ready"))
        .or_else(rolling)
        .unwrap_or(Health::Ready)
}

pub fn daemon_set(object: &Value) -> Health {
    // With `OnDelete` there is no rollout, and so no number of pods to wait for.
    let wanted = match text(&object["spec"]["updateStrategy"]["type"]) {
        "OnDelete" => 0,
        _ => count(object, "desiredNumberScheduled"),
    };
    outdated(object)
        .or_else(|| short_of(object, "updatedNumberScheduled", wanted, "updated"))
        .or_else(|| short_of(object, "numberAvailable", wanted, "available"))
        .unwrap_or(Health::Ready)
}

pub fn replica_set(object: &Value) -> Health {
    let failure = condition(object, "ReplicaFailure", "True");
    outdated(object)
        .or_else(|| failure.map(|it| Health::Failed(it.explanation())))
        .or_else(|| short_of(object, "availableReplicas", replicas(object), "available"))
        .unwrap_or(Health::Ready)
}

/// A pod that is meant to end is healthy only once it has succeeded, which is what a hook needs.
pub fn pod(object: &Value) -> Health {
    let status = &object["status"];
    let serves = object["spec"]["restartPolicy"] == "Always";
    let containers = || items(&status["containerStatuses"]);
    let blame = |container: &Value, what: &str| {
        Health::Failed(format!("the container {} {what}", text(&container["name"])).into())
    };
    let stuck = containers().find_map(|container| {
        let reason = text(&container["state"]["waiting"]["reason"]);
        let bad =
            reason.starts_with("Err") || reason.ends_with("Error") || reason.ends_with("BackOff");
        (serves && bad).then(|| blame(container, &format!("is in {reason}")))
    });
    stuck.unwrap_or_else(|| match text(&status["phase"]) {
        "Succeeded" => Health::Ready,
        "Pending" => Health::Progressing(state(object)),
        "Running" if !serves => Health::Progressing("it has not finished".into()),
        "Running" if condition(object, "Ready", "True").is_some() => Health::Ready,
        "Running" => match containers().find(|it| !it["lastState"]["terminated"].is_null()) {
            Some(container) => blame(container, "has restarted, and the pod is not ready"),
            None => Health::Progressing("it is running but not ready".into()),
        },
        "Failed" => (items(&status["initContainerStatuses"]).chain(containers()))
            .filter(|_| text(&status["message"]).is_empty())
            .find_map(|container| {
                let end = &container["state"]["terminated"];
                let code = end["exitCode"].as_i64().filter(|code| *code != 0)?;
                let how = format!("ended with code {code} {}", text(&end["reason"]));
                Some(blame(container, how.trim_end()))
            })
            .unwrap_or_else(|| Health::Failed(state(object))),
        _ => Health::Unknown(state(object)),
    })
}
