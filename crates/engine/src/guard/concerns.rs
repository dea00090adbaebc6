//! The default guard: it holds what loses data, and stays out of the way otherwise.

use manifest::ObjectId;
use serde_json::Value;

use super::Action;
use crate::crossplane;

/// A unit may lose fewer objects than this unasked, unless it loses all.
const LARGE_LOSS: usize = 10;
/// What Kubernetes, a mesh or we put into a namespace unasked.
const FURNITURE: [(&str, &str); 7] = [
    ("ServiceAccount", "default"),
    ("ConfigMap", "kube-root-ca.crt"),
    ("ConfigMap", "istio-ca-root-cert"),
    ("ConfigMap", "openshift-service-ca.crt"),
    ("ServiceAccount", "builder"),
    ("ServiceAccount", "deployer"),
    ("RoleBinding", "system:image-pullers"),
];

pub fn of_resource(resource_type: &str, action: Action) -> Option<String> {
    let is_real = !["terraform_data", "null_resource"].contains(&resource_type);
    (action.destroys() && is_real).then(|| "the resource would be destroyed".to_owned())
}

pub fn is_storage(id: &ObjectId) -> bool {
    id.kind.is("", "PersistentVolumeClaim") || id.kind.is("", "PersistentVolume")
}

/// Of deleting the object itself. `object` may be null, or have its metadata only.
pub fn of_object(id: &ObjectId, object: &Value) -> Option<String> {
    let is_cluster = id.kind.is("cluster.x-k8s.io", "Cluster");
    let reason = match () {
        () if is_storage(id) && !is_ephemeral(object) => "its data would be lost",
        () if is_cluster => "the cluster would be destroyed",
        () if id.kind.is("ceph.rook.io", "CephCluster") => "its volumes would be lost",
        () if crossplane::looks_like_resource(object) && !crossplane::orphans(object) => {
            "Crossplane would destroy what it stands for"
        }
        () => return None,
    };
    Some(reason.to_owned())
}

/// Of a render that had `before` objects, now has `after`, and would have `deleted` of them go.
pub fn shrinkage(before: usize, after: usize, deleted: usize) -> Option<String> {
    // Renamed objects are no loss, and neither are those that move to another unit.
    let lost = before.saturating_sub(after).min(deleted);
    match () {
        () if lost == 0 => None,
        () if after == 0 => Some("the unit's render is empty".to_owned()),
        () if lost >= LARGE_LOSS && lost * 2 > before => Some(format!(
            "the unit would lose {lost} of its {before} objects"
        )),
        () => None,
    }
}

/// Nobody would miss it in a namespace that goes: its owner is judged in its place, or it is made
/// again by itself.
pub fn is_incidental(id: &ObjectId, object: &Value) -> bool {
    let metadata = &object["metadata"];
    let is_helm_s_record = id.kind.is("", "Secret") && metadata["labels"]["owner"] == "helm";
    let is_account_token = !metadata["annotations"]["kubernetes.io/service-account.name"].is_null();
    !metadata["ownerReferences"][0].is_null()
        || FURNITURE.contains(&(&*id.kind.kind, &*id.name))
        || is_helm_s_record
        || is_account_token
        || !metadata["annotations"]["helm.sh/hook"].is_null()
}

/// Deleting such a part would ruin the whole, though the whole itself is held.
pub fn is_part_of(part: &ObjectId, whole: &ObjectId) -> bool {
    let is_compound = whole.kind.is("cluster.x-k8s.io", "Cluster")
        || whole.kind.is("ceph.rook.io", "CephCluster");
    is_compound
        && part.kind != whole.kind
        && part.namespace == whole.namespace
        && part.kind.group.ends_with(&*whole.kind.group)
}

fn is_ephemeral(claim: &Value) -> bool {
    let mut owners = claim["metadata"]["ownerReferences"]
        .as_array()
        .into_iter()
        .flatten();
    owners.any(|owner| owner["apiVersion"] == "v1" && owner["kind"] == "Pod")
}

#[cfg(test)]
mod tests {
    use manifest::GroupKind;
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_loses_data_is_a_concern() {
        let managed = |mut spec: Value| {
            spec["forProvider"] = json!({});
            json!({"spec": spec})
        };
        let of_pod =
            json!({"metadata": {"ownerReferences": [{"apiVersion": "v1", "kind": "Pod"}]}});
        let claim = json!({"metadata": {"finalizers": ["finalizer.apiextensions.crossplane.io"]}});
        let policies = |list: &[&str], deletion: &str| {
            managed(json!({"managementPolicies": list, "deletionPolicy": deletion}))
        };
        for (group, kind, object, held) in [
            ("", "PersistentVolumeClaim", json!(null), true),
            ("", "PersistentVolumeClaim", of_pod, false),
            ("", "PersistentVolume", json!(null), true),
            ("apps", "StatefulSet", json!(null), false),
            ("cluster.x-k8s.io", "Cluster", json!({}), true),
            ("other.example", "Cluster", json!({}), false),
            ("ceph.rook.io", "CephCluster", json!({}), true),
            ("team.example", "Database", claim, true),
            ("s3.example", "Bucket", managed(json!({})), true),
            (
                "s3.example",
                "Bucket",
                managed(json!({"deletionPolicy": "Orphan"})),
                false,
            ),
            ("s3.example", "Bucket", policies(&["*"], "Orphan"), false),
            (
                "s3.example",
                "Bucket",
                policies(&["Observe"], "Delete"),
                false,
            ),
            (
                "s3.example",
                "Bucket",
                policies(&["Delete"], "Orphan"),
                true,
            ),
        ] {
            let id = ObjectId::new(GroupKind::new(group, kind), "shop", "a");
            assert_eq!(of_object(&id, &object).is_some(), held, "{kind} {object}");
        }
        for (resource_type, action, held) in [
            ("local_file", Action::Delete, true),
            ("local_file", Action::Replace, true),
            ("local_file", Action::Update, false),
            ("terraform_data", Action::Replace, false),
            ("null_resource", Action::Delete, false),
        ] {
            assert_eq!(of_resource(resource_type, action).is_some(), held);
        }
    }

    #[test]
    fn a_render_may_not_lose_most_of_its_objects() {
        for (case, before, after, deleted, held) in [
            ("emptied", 1, 0, 1, true),
            ("emptied by a move", 20, 0, 0, false),
            ("one is left", 20, 1, 19, true),
            ("just over half", 20, 9, 11, true),
            ("half", 20, 10, 10, false),
            ("most of a few", 10, 1, 9, false),
            ("all renamed", 20, 20, 20, false),
            ("renamed, and one removed", 20, 19, 20, false),
            ("most moved, a few removed", 40, 2, 3, false),
        ] {
            assert_eq!(shrinkage(before, after, deleted).is_some(), held, "{case}");
        }
    }
}
