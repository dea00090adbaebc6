//! What is compared of each object: all that does not depend on the clock or on chance.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use crate::rig::REQUESTED_AT;

/// By `Kind/name`, or `Kind/namespace/name` outside the scenario's own namespace.
pub type Snapshot = BTreeMap<String, Value>;

const CLUSTER_MANAGER: &str = "kube-controller-manager";

pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn condition<'a>(object: &'a Value, name: &str) -> &'a Value {
    let mut conditions = items(&object["status"]["conditions"]);
    let found = conditions.find(|it| it["type"] == name);
    found.unwrap_or(&Value::Null)
}

/// Kubernetes makes these by itself, at its own pace.
pub fn is_made_by_cluster(kind: &str, object: &Value) -> bool {
    let metadata = &object["metadata"];
    let id = (kind, text(&metadata["name"]));
    metadata["ownerReferences"].is_array()
        || id == ("ConfigMap", "kube-root-ca.crt")
        || id == ("ServiceAccount", "default")
}

/// A delivered object. `incarnation` counts the UIDs that its name has had.
pub fn delivered(object: &Value, incarnation: usize) -> Value {
    let uid = text(&object["metadata"]["uid"]);
    // A Job has its UID in its labels and selector.
    let mut view: Value = serde_json::from_str(&object.to_string().replace(uid, "UID"))
        .expect("a UID is only found inside strings");
    let managers: Map<_, _> = items(&object["metadata"]["managedFields"])
        .filter(|it| it["manager"] != CLUSTER_MANAGER && it["subresource"] != "status")
        .map(|entry| (manager(entry), entry["fieldsV1"].clone()))
        .collect();
    remove(&mut view, &["metadata", "status"]);
    if let Some(spec) = view.get_mut("spec") {
        remove(spec, &["clusterIP", "clusterIPs", "nodeName"]);
    }
    let labels = object["metadata"]["labels"]
        .as_object()
        .into_iter()
        .flatten();
    let labels: Map<_, _> = labels
        .map(|(key, value)| (key.clone(), text(value).replace(uid, "UID").into()))
        .collect();
    add_metadata(&mut view, object);
    view["labels"] = labels.into();
    view["managers"] = managers.into();
    view["incarnation"] = incarnation.into();
    view
}

/// A Kustomization or a GitRepository.
pub fn reconciled(object: &Value) -> Value {
    let status = &object["status"];
    let conditions: Map<_, _> = items(&status["conditions"])
        .map(|it| {
            let state = format!("{} {}", text(&it["status"]), text(&it["reason"]));
            (text(&it["type"]).to_owned(), state.into())
        })
        .collect();
    let entries = || items(&status["inventory"]["entries"]);
    let inventory: Map<_, _> = entries()
        .map(|entry| (text(&entry["id"]).to_owned(), entry["v"].clone()))
        .collect();
    let inventory_order: Vec<_> = entries().map(|entry| &entry["id"]).collect();
    let mut status_managers: Vec<_> = items(&object["metadata"]["managedFields"])
        .filter(|entry| entry["subresource"] == "status")
        .map(|entry| text(&entry["manager"]))
        .collect();
    status_managers.sort_unstable();
    let latest = &status["history"][0];
    let mut view = json!({
        "spec": object["spec"],
        "labels": object["metadata"]["labels"],
        "conditions": conditions,
        "inventory": inventory,
        "inventoryOrder": inventory_order,
        "statusManagers": status_managers,
        "observedGeneration": status["observedGeneration"],
        "lastAppliedRevision": status["lastAppliedRevision"],
        "lastAttemptedRevision": status["lastAttemptedRevision"],
        "artifactRevision": status["artifact"]["revision"],
        "history": {
            "status": latest["lastReconciledStatus"],
            "revision": latest["metadata"]["revision"],
        },
    });
    add_metadata(&mut view, object);
    view
}

fn add_metadata(view: &mut Value, object: &Value) {
    let metadata = &object["metadata"];
    let annotations = metadata["annotations"].as_object().cloned();
    view["annotations"] = annotations.unwrap_or_default().into();
    let volatile = [REQUESTED_AT, "deployment.kubernetes.io/revision"];
    remove(&mut view["annotations"], &volatile);
    view["finalizers"] = metadata["finalizers"].clone();
    view["generation"] = metadata["generation"].clone();
    view["terminating"] = metadata["deletionTimestamp"].is_string().into();
}

fn manager(entry: &Value) -> String {
    format!("{}({})", text(&entry["manager"]), text(&entry["operation"]))
}

fn remove(value: &mut Value, keys: &[&str]) {
    if let Some(map) = value.as_object_mut() {
        map.retain(|key, _| !keys.contains(&key.as_str()));
    }
}
