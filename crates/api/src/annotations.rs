//! The names under which hawser's own options go on a peer's resource.

use manifest::{GroupKind, ObjectId};
use serde_json::Value;

use crate::flux::names::{HELM_GROUP, KUSTOMIZE_GROUP};

/// The field manager of the commands' edits.
pub const CLI_FIELD_MANAGER: &str = "hawser-cli";

/// On a unit: the namespace for those of its objects that need one and name none.
pub const DEFAULT_NAMESPACE: &str = "hawser.dev/default-namespace";

/// On a unit, with the value `warn`: a SOPS file whose MAC does not match is applied all the same.
pub const SOPS_MAC: &str = "hawser.dev/sops-mac";

/// On a unit: further units that must be ready first, of any kind, with commas between.
pub const DEPENDS_ON: &str = "hawser.dev/depends-on";

/// Each kind of unit, with its group.
const UNIT_KINDS: [(&str, &str); 2] = [
    (KUSTOMIZE_GROUP, "Kustomization"),
    (HELM_GROUP, "HelmRelease"),
];

/// The units that [`DEPENDS_ON`] names, each as `KIND/NAME` or `KIND/NAMESPACE/NAME`.
pub fn depends_on(unit: &Value) -> Result<Vec<ObjectId>, String> {
    let metadata = &unit["metadata"];
    let read = |entry: &str| {
        let (kind, namespace, name) = match *entry.split('/').collect::<Vec<_>>() {
            [kind, name] => (kind, metadata["namespace"].as_str()?, name),
            [kind, namespace, name] => (kind, namespace, name),
            _ => return None,
        };
        let (group, kind) = UNIT_KINDS
            .iter()
            .find(|(_, known)| known.eq_ignore_ascii_case(kind))?;
        let is_name = |text: &str| !text.is_empty() && !text.contains(char::is_whitespace);
        (is_name(namespace) && is_name(name))
            .then(|| ObjectId::new(GroupKind::new(group, kind), namespace, name))
    };
    let invalid = |entry: &str| {
        let kinds = UNIT_KINDS.map(|(_, kind)| kind).join(", ");
        format!(
            "{DEPENDS_ON} has '{entry}'; write KIND/NAME or KIND/NAMESPACE/NAME, where KIND is one of {kinds}"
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
}
