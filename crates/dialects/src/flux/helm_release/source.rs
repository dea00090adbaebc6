//! Tells whether the source of a release has fetched what its spec says.

use engine::HealthRule;
use engine::health::Health;
use manifest::Digest;
use serde_json::Value;

/// Ready once a source's status is about its present spec.
pub struct CaughtUp;

impl HealthRule for CaughtUp {
    fn id(&self) -> Digest {
        Digest::of("caught up")
    }

    fn assess(&self, source: &Value) -> Health {
        let (status, generation) = (&source["status"], &source["metadata"]["generation"]);
        let mut conditions = status["conditions"].as_array().into_iter().flatten();
        let ready = conditions.find(|condition| condition["type"] == "Ready");
        let observed = status.get("observedGeneration");
        match ready.filter(|ready| ready["observedGeneration"] == *generation) {
            _ if observed.is_none_or(|observed| observed == generation) => Health::Ready,
            _ if source["spec"]["suspend"] == true => Health::Ready,
            Some(ready) if ready["status"] == "True" => Health::Ready,
            Some(ready) if ready["status"] == "False" => Health::Failed(
                ready["message"]
                    .as_str()
                    .unwrap_or_default()
                    .to_owned()
                    .into(),
            ),
            _ => Health::Progressing("has not fetched its latest spec".into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_source_has_caught_up_once_its_status_is_about_its_spec() {
        for (observed, ready, ready_at, is_suspended, want) in [
            (2, "True", 2, false, "Ready"),
            (1, "True", 2, false, "Ready"),
            (1, "True", 1, true, "Ready"),
            (1, "True", 1, false, "Progressing"),
            (1, "False", 1, false, "Progressing"),
            (1, "False", 2, false, "Failed"),
        ] {
            let ready = json!({"type": "Ready", "status": ready, "observedGeneration": ready_at});
            let source = json!({
                "metadata": {"generation": 2},
                "spec": {"suspend": is_suspended},
                "status": {"observedGeneration": observed, "conditions": [ready]},
            });
            let health = format!("{:?}", CaughtUp.assess(&source));
            assert!(health.starts_with(want), "{source}: {health}");
        }
    }
}
