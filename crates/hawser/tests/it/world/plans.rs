//! Finds and approves the plans of a world's units.

use std::time::{Duration, Instant};

use api::own::approval::NOT_THE_CALLER;
use serde_json::{Value, json};

use super::manifests::object;
use super::{DEADLINE, World};

impl World {
    /// Waits for a plan of the unit with that name, whose diff or steps have `text`.
    pub async fn plan(&self, unit: &str, text: &str) -> Value {
        let find = |list: &Value| {
            let mut plans = list["items"].as_array()?.iter();
            let fits = |plan: &&Value| {
                let (spec, phase) = (&plan["spec"], &plan["status"]["phase"]);
                let is_open = phase == "Waiting" || phase == "Denied";
                is_open && spec["unit"]["name"] == unit && spec.to_string().contains(text)
            };
            plans.find(fits).cloned()
        };
        find(&self.until("Plan/", |list| find(list).is_some()).await).unwrap()
    }

    pub async fn no_plans(&self) {
        self.until("Plan/", |list| list["items"] == json!([])).await;
    }

    /// With `hawser approve`, as the cluster's administrator.
    pub async fn approve(&self, plan: &Value) {
        self.policy_is(true).await;
        let name = plan["metadata"]["name"].as_str().unwrap();
        let (code, said) = self.run(&format!("approve {name} --timeout 2m"));
        assert_eq!(code, 0, "{said}");
    }

    /// The server takes a moment to load a policy, or to drop it.
    pub async fn policy_is(&self, enforced: bool) {
        let spec = json!({"plan": "a", "planUID": "a", "planID": "a", "approver": "nobody"});
        let forged = object("Approval", "forged", json!({"spec": spec})).to_string();
        let path = format!(
            "/apis/hawser.dev/v1alpha1/namespaces/{}/approvals?dryRun=All",
            self.name
        );
        let (api, started) = (
            engine::cluster::Api::new(self.cluster.client()),
            Instant::now(),
        );
        loop {
            let answer = api.post(&path, forged.clone().into()).await;
            if answer.is_err_and(|error| error.message.contains(NOT_THE_CALLER)) == enforced {
                return;
            }
            assert!(
                started.elapsed() < DEADLINE,
                "the policy is not as it should be"
            );
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }
}
