//! Finds what still uses a generated ConfigMap or Secret.
//!
//! Each edit gives such an object a new name. Pods of the old revision restart from the old one
//! until the rollout is over, so it has to outlive them.

use std::collections::HashMap;

use manifest::{GroupKind, ObjectId};
use serde_json::Value;

use crate::cluster::{Api, ApiError, Detail, Resource, Watch, WatchEvent};
use crate::live::job_result;

/// The characters of kustomize's hash suffix.
const HASH_ALPHABET: &[u8] = b"2456789bcdfghkmt";
const HASH_LENGTH: usize = 10;
/// Each kind that runs pods, and the path to its pod spec.
const RUNNERS: [(&str, &str, &str, &str); 3] = [
    ("", "Pod", "pods", "/spec"),
    ("apps", "ReplicaSet", "replicasets", "/spec/template/spec"),
    ("batch", "Job", "jobs", "/spec/template/spec"),
];

pub fn is_generated_config(id: &ObjectId) -> bool {
    (id.kind.is("", "ConfigMap") || id.kind.is("", "Secret"))
        && id.name.rsplit_once('-').is_some_and(|(_, hash)| {
            hash.len() == HASH_LENGTH && hash.bytes().all(|byte| HASH_ALPHABET.contains(&byte))
        })
}

/// One user for each of `configs` that has any. They all lie in `namespace`.
pub async fn users_of_configs(
    api: &Api,
    namespace: &str,
    configs: &[&ObjectId],
) -> Result<HashMap<ObjectId, ObjectId>, ApiError> {
    let mut users = HashMap::new();
    for (group, kind, plural, pod_spec) in RUNNERS {
        let resource = Resource::namespaced(GroupKind::new(group, kind), "v1", plural);
        let path = resource.collection_path(namespace);
        let list = Watch {
            api: api.clone(),
            path,
            detail: Detail::Full,
            page_size: 250,
        };
        let mut inspect = |event: WatchEvent<'_>| {
            let WatchEvent::Listed(raw) = event else {
                return;
            };
            for config in configs
                .iter()
                .filter(|config| raw.get().contains(&*config.name))
            {
                let runner: Value = serde_json::from_str(raw.get()).unwrap_or_default();
                let spec = runner.pointer(pod_spec).unwrap_or(&Value::Null);
                if is_running(&runner) && mentions(spec, &config.name) {
                    let name = runner["metadata"]["name"].as_str().unwrap_or_default();
                    let user = ObjectId::new(resource.kind.clone(), namespace, name);
                    users.insert((*config).clone(), user);
                }
            }
        };
        match list.list(&mut inspect).await {
            // An account that may not see pods must still be able to prune.
            Err(error) if !error.is_forbidden() => return Err(error),
            _ => {}
        }
    }
    Ok(users)
}

fn is_running(runner: &Value) -> bool {
    let phase = &runner["status"]["phase"];
    phase != "Succeeded"
        && phase != "Failed"
        && runner["spec"]["replicas"] != 0
        && job_result(runner).is_none()
}

/// The hash makes the name unique, so any field that holds it refers to the object.
fn mentions(value: &Value, name: &str) -> bool {
    match value {
        Value::String(text) => text == name,
        Value::Array(items) => items.iter().any(|item| mentions(item, name)),
        Value::Object(fields) => fields.values().any(|field| mentions(field, name)),
        Value::Null | Value::Bool(_) | Value::Number(_) => false,
    }
}
