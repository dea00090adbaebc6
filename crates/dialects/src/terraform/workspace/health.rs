//! The health of a Workspace, for the unit that delivers it.

use engine::crossplane;
use engine::health::{Health, condition};
use serde_json::Value;

/// By the common rules a Workspace would be healthy before its first run, and after a failed one:
/// Crossplane leaves `Ready` true, and states the generation only on the conditions, if at all.
pub fn assess(object: &Value) -> Health {
    if !object["metadata"]["deletionTimestamp"].is_null() {
        return Health::Progressing("it is being deleted".into());
    }
    if let Some(outdated) = crossplane::outdated(object) {
        return outdated;
    }
    if let Some(stall) = condition(object, "Stalled", "True") {
        return Health::Failed(stall.explanation());
    }
    let unsynced = condition(object, "Synced", "False").filter(|it| it.reason != "ReconcilePaused");
    let obstacle = (condition(object, "Reconciling", "True").or(unsynced))
        .or(condition(object, "Ready", "False"));
    match (obstacle, condition(object, "Ready", "True")) {
        (Some(obstacle), _) => Health::Progressing(obstacle.explanation()),
        (None, Some(_)) => Health::Ready,
        (None, None) => Health::Progressing("it has not been applied yet".into()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_workspace_is_healthy_only_when_it_is_ready_and_synced() {
        let ready = "Ready True Available";
        for (conditions, seen, want) in [
            (&[][..], 2, "Progressing"),
            (&[ready, "Synced True ReconcileSuccess"], 2, "Ready"),
            (&[ready, "Synced True ReconcileSuccess"], 1, "Progressing"),
            (&[ready, "Synced False ReconcilePaused"], 2, "Ready"),
            (&[ready, "Synced False ReconcileError"], 2, "Progressing"),
            (&[ready, "Reconciling True Progressing"], 2, "Progressing"),
            (
                &["Ready False Creating", "Synced True ReconcileSuccess"],
                2,
                "Progressing",
            ),
            (&[ready, "Stalled True InvalidSpec"], 2, "Failed"),
        ] {
            let condition = |line: &&str| {
                let words = Vec::from_iter(line.split(' '));
                json!({"type": words[0], "status": words[1], "reason": words[2], "observedGeneration": seen})
            };
            let workspace = json!({
                "apiVersion": "tf.upbound.io/v1beta1", "kind": "Workspace", "metadata": {"generation": 2},
                "status": {"observedGeneration": -1, "conditions": Vec::from_iter(conditions.iter().map(condition))},
            });
            let health = format!("{:?}", assess(&workspace));
            assert!(health.starts_with(want), "{conditions:?}: {health}");
        }
    }
}
