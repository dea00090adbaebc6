//! The names under which hawser's own options go on a peer's resource.

use manifest::{GroupKind, ObjectId};
use serde_json::Value;

use crate::flux::names::{HELM_GROUP, KUSTOMIZE_GROUP};
use crate::terraform::names::{CLUSTER_GROUP, FORMER_GROUP, INFRA_GROUP, NAMESPACED_GROUP};

/// The field manager of the commands' edits.
pub const CLI_FIELD_MANAGER: &str = "hawser-cli";

/// On a unit: the namespace for those of its objects that need one and name none.
pub const DEFAULT_NAMESPACE: &str = "hawser.dev/default-namespace";

/// On a unit, with the value `warn`: a SOPS file whose MAC does not match is applied all the same.
pub const SOPS_MAC: &str = "hawser.dev/sops-mac";

/// On a unit: further units that must be ready first, of any kind, with commas between.
pub const DEPENDS_ON: &str = "hawser.dev/depends-on";

/// On an ApplicationSet, with the value `true`: generators that give nothing delete its Applications.
pub const ALLOW_EMPTY: &str = "hawser.dev/allow-empty";

/// On a Workspace or a Terraform: the id of a lock on its state that is to be broken.
pub const FORCE_UNLOCK: &str = "hawser.dev/force-unlock";

/// Each kind of unit: its group, its name, and whether it is namespaced.
const UNIT_KINDS: [(&str, &str, bool); 7] = [
    (KUSTOMIZE_GROUP, "Kustomization", true),
    (HELM_GROUP, "HelmRelease", true),
    (crate::argo::names::GROUP, "Application", true),
    (INFRA_GROUP, "Terraform", true),
    (CLUSTER_GROUP, "Workspace", false),
    (NAMESPACED_GROUP, "Workspace", true),
    (FORMER_GROUP, "Workspace", false),
];

/// The units that [`DEPENDS_ON`] names, each as `KIND/NAME` or `KIND/NAMESPACE/NAME`.
///
/// `KIND` may end in `.GROUP`. A `Workspace/NAME` without one is cluster-scoped, unless the unit is
/// a Workspace itself: then it is of the same group.
pub fn depends_on(unit: &Value) -> Result<Vec<ObjectId>, String> {
    let metadata = &unit["metadata"];
    let api_version = unit["apiVersion"].as_str().unwrap_or_default();
    let (own_group, _) = api_version.split_once('/').unwrap_or_default();
    let read = |entry: &str| {
        let (word, namespace, name) = match *entry.split('/').collect::<Vec<_>>() {
            [word, name] => (word, None, name),
            [word, namespace, name] => (word, Some(namespace), name),
            _ => return None,
        };
        let (word, stated_group) = word.split_once('.').unwrap_or((word, ""));
        let fitting = UNIT_KINDS.iter().filter(|(group, kind, namespaced)| {
            kind.eq_ignore_ascii_case(word)
                && ["", group].contains(&stated_group)
                && (*namespaced || namespace.is_none())
        });
        let (group, kind, namespaced) = fitting.min_by_key(|(group, ..)| *group != own_group)?;
        let is_name = |text: &&str| !text.is_empty() && !text.contains(char::is_whitespace);
        let namespace = match namespaced {
            true => (namespace.or(metadata["namespace"].as_str())).filter(is_name)?,
            false => "",
        };
        is_name(&name).then(|| ObjectId::new(GroupKind::new(group, kind), namespace, name))
    };
    let invalid = |entry: &str| {
        let mut kinds = Vec::from(UNIT_KINDS.map(|(_, kind, _)| kind));
        kinds.dedup();
        format!(
            "{DEPENDS_ON} has '{entry}'; write KIND/NAME or KIND/NAMESPACE/NAME, where KIND is one of {}",
            kinds.join(", ")
        )
    };
    let list = metadata["annotations"][DEPENDS_ON]
        .as_str()
        .unwrap_or_default();
    let entries = list
        .split([',', '\n'])
        .map(str::trim)
        .filter(|entry| !entry.is_empty());
    entries
        .map(|entry| read(entry).ok_or_else(|| invalid(entry)))
        .collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn dependencies_are_named_by_kind() {
        let read = |list: &str| {
            let unit =
                json!({"metadata": {"namespace": "shop", "annotations": {DEPENDS_ON: list}}});
            depends_on(&unit).map(|ids| ids.iter().map(ObjectId::to_string).collect::<Vec<_>>())
        };
        assert_eq!(
            read("helmrelease/db,\n Kustomization/infra/crds,").unwrap(),
            ["HelmRelease/shop/db", "Kustomization/infra/crds"]
        );
        for bad in [
            "db",
            "Deployment/db",
            "HelmRelease/",
            "HelmRelease/a b",
            "HelmRelease/a/b/c",
        ] {
            assert!(read(bad).unwrap_err().contains(&format!("'{bad}'")));
        }
    }

    #[test]
    fn a_workspace_is_found_in_the_group_that_fits() {
        for (own_group, entry, want) in [
            (HELM_GROUP, "Workspace/net", (CLUSTER_GROUP, "")),
            (HELM_GROUP, "Workspace/a/net", (NAMESPACED_GROUP, "a")),
            (
                HELM_GROUP,
                "workspace.tf.m.upbound.io/net",
                (NAMESPACED_GROUP, "shop"),
            ),
            (
                HELM_GROUP,
                "Workspace.tf.crossplane.io/net",
                (FORMER_GROUP, ""),
            ),
            (
                NAMESPACED_GROUP,
                "Workspace/net",
                (NAMESPACED_GROUP, "shop"),
            ),
            (FORMER_GROUP, "Workspace/net", (FORMER_GROUP, "")),
        ] {
            let metadata = json!({"namespace": "shop", "annotations": {DEPENDS_ON: entry}});
            let unit = json!({"apiVersion": format!("{own_group}/v1"), "metadata": metadata});
            let id = &depends_on(&unit).unwrap()[0];
            assert_eq!((&*id.kind.group, &*id.namespace), want, "{entry}");
        }
        let cluster_scoped = json!({"metadata": {"annotations": {DEPENDS_ON: "HelmRelease/db"}}});
        assert!(depends_on(&cluster_scoped).is_err());
    }
}
