//! The health of pods, volume claims, Services and CRDs.

use serde_json::Value;

use super::{Health, condition, conditions, items, progressing, text};

pub fn pod(object: &Value) -> Health {
    let status = &object["status"];
    match text(&status["phase"]) {
        // A pod that has ended, in either way, will not change again.
        "Succeeded" | "Failed" => Health::Ready,
        "Running" if condition(object, "Ready", "True").is_some() => Health::Ready,
        "Running" => {
            let crashing: Vec<&str> = items(&status["containerStatuses"])
                .filter(|container| container["state"]["waiting"]["reason"] == "CrashLoopBackOff")
                .map(|container| text(&container["name"]))
                .collect();
            if crashing.is_empty() {
                return progressing("it is running but not ready");
            }
            Health::Failed(format!("containers keep crashing: {}", crashing.join(", ")).into())
        }
        "" | "Pending" => match condition(object, "PodScheduled", "False") {
            Some(why) => progressing(format!("it is not scheduled: {}", why.explanation())),
            None => progressing("it has not started"),
        },
        phase => progressing(format!("its phase is {phase}")),
    }
}

pub fn volume_claim(object: &Value) -> Health {
    match text(&object["status"]["phase"]) {
        "Bound" => Health::Ready,
        "Lost" => progressing("its volume is lost"),
        _ => progressing("it is not bound to a volume"),
    }
}

/// Does not wait for a load balancer's external address.
pub fn service(object: &Value) -> Health {
    let spec = &object["spec"];
    if spec["type"] == "LoadBalancer" && text(&spec["clusterIP"]).is_empty() {
        return progressing("it has no cluster IP");
    }
    Health::Ready
}

pub fn definition(object: &Value) -> Health {
    let verdict = conditions(object).find_map(|found| match (found.name, found.status) {
        ("Established", "True") => Some(Health::Ready),
        ("Established", "False") if found.reason == "Installing" => None,
        ("Established" | "NamesAccepted", "False") => Some(Health::Failed(found.explanation())),
        _ => None,
    });
    verdict.unwrap_or_else(|| progressing("it is not established yet"))
}
