//! Finds out why the pods of a failed release do not run. Helm only says that they are not ready.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::cluster::escape;
use crate::helm::revision::Revision;
use crate::worker::pass::Pass;

const WORKLOADS: [&str; 5] = ["Deployment", "StatefulSet", "DaemonSet", "Job", "Pod"];
const MAX_CAUSES: usize = 3;

impl Pass<'_> {
    /// Text to add to the failure. It is empty if nothing more is known.
    pub(super) async fn troubled_pods(&self, revision: &Revision) -> String {
        let workloads: Vec<(&str, &str)> = (revision.entries.iter())
            .filter(|entry| WORKLOADS.contains(&&*entry.id.kind.kind))
            .map(|entry| match &*entry.id.namespace {
                "" => (&*revision.facts().namespace, &*entry.id.name),
                namespace => (namespace, &*entry.id.name),
            })
            .collect();
        let namespaces: BTreeSet<&str> =
            workloads.iter().map(|(namespace, _)| *namespace).collect();
        let mut causes = BTreeSet::new();
        for namespace in namespaces {
            let path = format!("/api/v1/namespaces/{}/pods?limit=500", escape(namespace));
            let pods = self.api.read(&path).await.unwrap_or_default();
            for pod in pods["items"].as_array().into_iter().flatten() {
                let name = pod["metadata"]["name"].as_str().unwrap_or_default();
                let owner = (workloads.iter())
                    .filter(|(its, workload)| *its == namespace && name.starts_with(workload))
                    .max_by_key(|(_, workload)| workload.len());
                causes.extend(
                    owner
                        .zip(trouble(pod))
                        .map(|((_, owner), cause)| format!("; a pod of {owner}: {cause}")),
                );
            }
        }
        causes.into_iter().take(MAX_CAUSES).collect()
    }
}

fn trouble(pod: &Value) -> Option<String> {
    let list = |field: &str| pod["status"][field].as_array().into_iter().flatten();
    let containers = list("initContainerStatuses").chain(list("containerStatuses"));
    let unscheduled = list("conditions").filter(|condition| condition["reason"] == "Unschedulable");
    let mut states = containers
        .map(|container| &container["state"]["waiting"])
        .chain(unscheduled);
    states.find_map(|state| {
        Some(format!(
            "{}: {}",
            state["reason"].as_str()?,
            state["message"].as_str()?
        ))
    })
}
