//! What is compared of each object: all that does not depend on the clock or on chance.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value, json};

use super::kinds::merge;
use super::progress::fails_for_ever;
use crate::rig::REQUESTED_AT;

/// By `Kind/name`, or `Kind/namespace/name` outside the scenario's own namespace.
pub type Snapshot = BTreeMap<String, Value>;

const CLUSTER_MANAGER: &str = "kube-controller-manager";
/// Compared as one manager, so that a difference in the name does not hide one in the fields.
const HELM_MANAGERS: [&str; 2] = ["helm", "helm-controller"];
const FORCE_AT: &str = "reconcile.fluxcd.io/forceAt";
const RESET_AT: &str = "reconcile.fluxcd.io/resetAt";

pub const INVENTORY_ORDER: &str = "inventoryOrder";
/// The entry of a snapshot that lists a step's writes.
pub const WRITE_ORDER: &str = "order";

/// The fields of a status that count as they are.
const STATUS_FIELDS: [&str; 17] = [
    "observedGeneration",
    "lastAppliedRevision",
    "lastAttemptedRevision",
    "lastAttemptedRevisionDigest",
    "lastAttemptedConfigDigest",
    "lastAttemptedGeneration",
    "lastAttemptedReleaseAction",
    "observedPostRenderersDigest",
    "observedCommonMetadataDigest",
    "helmChart",
    "storageNamespace",
    "failures",
    "installFailures",
    "upgradeFailures",
    "observedChartName",
    "observedSourceArtifactRevision",
    "observedValuesFiles",
];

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
    let (by_helm, by_others): (Vec<_>, Vec<_>) = items(&object["metadata"]["managedFields"])
        .filter(|it| it["manager"] != CLUSTER_MANAGER && it["subresource"] != "status")
        .partition(|it| HELM_MANAGERS.contains(&text(&it["manager"])));
    let mut managers: Map<_, _> = by_others
        .into_iter()
        .map(|entry| (manager(entry), entry["fieldsV1"].clone()))
        .collect();
    for entry in &by_helm {
        merge(
            managers.entry("helm").or_insert(json!({})),
            &entry["fieldsV1"],
        );
    }
    view["helmManagers"] = by_helm
        .into_iter()
        .map(manager)
        .collect::<BTreeSet<_>>()
        .into_iter()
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

/// A unit or a source.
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
    let is_handled = |annotation, field| {
        let requested = object["metadata"]["annotations"].get(annotation);
        requested.map(|token| *token == status[field])
    };
    let mut view = json!({
        "spec": object["spec"],
        "labels": object["metadata"]["labels"],
        "conditions": conditions,
        "inventory": inventory,
        INVENTORY_ORDER: inventory_order,
        "statusManagers": status_managers,
        "artifactRevision": status["artifact"]["revision"],
        "history": history(object),
        "forceHandled": is_handled(FORCE_AT, "lastHandledForceAt"),
        "resetHandled": is_handled(RESET_AT, "lastHandledResetAt"),
    });
    for field in STATUS_FIELDS {
        view[field] = status[field].clone();
    }
    if fails_for_ever(object) {
        view["failures"] = "growing".into();
    }
    add_metadata(&mut view, object);
    view
}

fn history(object: &Value) -> Value {
    let history = &object["status"]["history"];
    if object["kind"] != "HelmRelease" {
        let latest = &history[0];
        let (status, revision) = (
            &latest["lastReconciledStatus"],
            &latest["metadata"]["revision"],
        );
        return json!({"status": status, "revision": revision});
    }
    let entries = items(history).enumerate().map(|(index, entry)| {
        let mut entry = entry.clone();
        // The digest covers the times.
        for field in ["digest", "firstDeployed", "lastDeployed", "deleted"] {
            entry[field] = entry[field].is_string().into();
        }
        let tests = entry.get_mut("testHooks").and_then(Value::as_object_mut);
        for test in tests.into_iter().flat_map(Map::values_mut) {
            remove(test, &["lastStarted", "lastCompleted"]);
        }
        (index.to_string(), entry)
    });
    entries.collect::<Map<_, _>>().into()
}

fn add_metadata(view: &mut Value, object: &Value) {
    let metadata = &object["metadata"];
    let annotations = metadata["annotations"].as_object().cloned();
    view["annotations"] = annotations.unwrap_or_default().into();
    let volatile = [
        REQUESTED_AT,
        FORCE_AT,
        RESET_AT,
        "deployment.kubernetes.io/revision",
    ];
    remove(&mut view["annotations"], &volatile);
    view["finalizers"] = metadata["finalizers"].clone();
    view["generation"] = metadata["generation"].clone();
    view["terminating"] = metadata["deletionTimestamp"].is_string().into();
}

fn manager(entry: &Value) -> String {
    format!("{}({})", text(&entry["manager"]), text(&entry["operation"]))
}

pub fn remove(value: &mut Value, keys: &[&str]) {
    if let Some(map) = value.as_object_mut() {
        map.retain(|key, _| !keys.contains(&key.as_str()));
    }
}
