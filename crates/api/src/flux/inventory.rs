//! The record of a unit's objects, in Flux's format: `<namespace>_<name>_<group>_<kind>`.
//!
//! An id always reads back as the object that it was written for, since a prune acts on it.

use manifest::{GroupKind, ObjectId};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// No object's name contains `%`, so this cannot be mistaken for part of one.
const ESCAPED_UNDERSCORE: &str = "%5F";

/// The objects that the unit manages.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Inventory {
    /// One entry for each object.
    pub entries: Vec<InventoryEntry>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct InventoryEntry {
    /// Namespace, name, API group and kind, joined by underscores.
    pub id: String,
    /// The API version that the object was applied with, without its group.
    pub v: String,
}

impl InventoryEntry {
    pub fn new(object: &ObjectId, version: &str) -> Self {
        Self {
            id: format_id(object),
            v: version.to_owned(),
        }
    }

    pub fn object_id(&self) -> Option<ObjectId> {
        parse_id(&self.id)
    }
}

pub fn format_id(object: &ObjectId) -> String {
    let GroupKind { group, kind } = &object.kind;
    let mut name = object.name.to_string();
    if allows_colons(&object.kind) {
        // Flux spells a colon as two underscores, and so has no spelling for these names.
        if name.contains("__") || name.contains("_:") {
            name = name.replace('_', ESCAPED_UNDERSCORE);
        }
        name = name.replace(':', "__");
    }
    format!("{}_{name}_{group}_{kind}", object.namespace)
}

/// `None` if the id lacks a part.
pub fn parse_id(id: &str) -> Option<ObjectId> {
    let (namespace, rest) = id.split_once('_')?;
    let (rest, kind) = rest.rsplit_once('_')?;
    let (name, group) = rest.rsplit_once('_')?;
    if name.is_empty() || kind.is_empty() {
        return None;
    }
    let kind = GroupKind::new(group, kind);
    if allows_colons(&kind) {
        let name = name.replace("__", ":").replace(ESCAPED_UNDERSCORE, "_");
        return Some(ObjectId::new(kind, namespace, &name));
    }
    Some(ObjectId::new(kind, namespace, name))
}

fn allows_colons(kind: &GroupKind) -> bool {
    &*kind.group == "rbac.authorization.k8s.io"
        && matches!(
            &*kind.kind,
            "Role" | "ClusterRole" | "RoleBinding" | "ClusterRoleBinding"
        )
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const RBAC: &str = "rbac.authorization.k8s.io";

    #[test]
    fn ids_are_spelled_as_flux_spells_them() {
        for (group, kind, namespace, name, id) in [
            (
                "apps",
                "Deployment",
                "shop",
                "web",
                "shop_web_apps_Deployment",
            ),
            ("", "Namespace", "", "shop", "_shop__Namespace"),
            (
                RBAC,
                "ClusterRole",
                "",
                "system:view",
                "_system__view_rbac.authorization.k8s.io_ClusterRole",
            ),
            (
                RBAC,
                "Role",
                "a",
                "read_all",
                "a_read_all_rbac.authorization.k8s.io_Role",
            ),
            ("x.io", "Role", "a", "b:c", "a_b:c_x.io_Role"),
        ] {
            let object = ObjectId::new(GroupKind::new(group, kind), namespace, name);
            assert_eq!(format_id(&object), id);
            assert_eq!(parse_id(id), Some(object));
        }
    }

    #[test]
    fn an_id_that_lacks_a_part_is_refused() {
        for id in [
            "",
            "web",
            "shop_web_Service",
            "shop___Service",
            "shop_web_apps_",
        ] {
            assert_eq!(parse_id(id), None, "{id}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::with_cases(2000) })]

        #[test]
        fn every_id_reads_back(
            group in prop::sample::select(&["", "apps", RBAC][..]),
            kind in prop::sample::select(&["Role", "ClusterRoleBinding", "Service"][..]),
            namespace in "[a-]{0,3}",
            name in "[a5F_:.]{1,8}",
        ) {
            let object = ObjectId::new(GroupKind::new(group, kind), &namespace, &name);
            prop_assert_eq!(parse_id(&format_id(&object)), Some(object));
        }
    }
}
