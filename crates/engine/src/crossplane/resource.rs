//! Claims, composites and managed resources: how to tell one, and what it stands for.

use serde_json::Value;

use crate::health::{conditions, items, text};

/// Those of a managed resource, a claim and a composite.
const FINALIZERS: [&str; 3] = [
    "finalizer.managedresource.crossplane.io",
    "finalizer.apiextensions.crossplane.io",
    "composite.apiextensions.crossplane.io",
];

/// Whether a kind with these categories in discovery is a claim, a composite or a managed resource.
/// That is the only sign that a new one is sure to have.
pub fn is_resource_kind(has_category: impl Fn(&str) -> bool) -> bool {
    has_category("claim")
        || has_category("composite")
        || (has_category("crossplane") && has_category("managed"))
}

/// Whether it is a claim, a composite or a managed resource, as far as the object itself tells.
pub fn looks_like_resource(object: &Value) -> bool {
    let spec = &object["spec"];
    let composes = |fields: &Value| {
        let names = [
            "compositionRef",
            "compositionSelector",
            "compositionUpdatePolicy",
            "compositeDeletePolicy",
        ];
        names.iter().any(|name| !fields[name].is_null())
    };
    spec["forProvider"].is_object()
        || composes(spec)
        || composes(&spec["crossplane"])
        || items(&object["metadata"]["finalizers"]).any(|name| FINALIZERS.contains(&text(name)))
}

/// What a claim or a composite stands for, as references with `apiVersion`, `kind` and `name`.
pub fn parts(object: &Value) -> Vec<&Value> {
    let spec = &object["spec"];
    let all = items(&spec["resourceRefs"])
        .chain(items(&spec["crossplane"]["resourceRefs"]))
        .chain([&spec["resourceRef"]]);
    let is_whole = |it: &&Value| it["kind"].is_string() && !text(&it["name"]).is_empty();
    let parts: Vec<&Value> = all.filter(is_whole).collect();
    // A ProviderConfigUsage has a `resourceRef` too, and so do other operators' kinds.
    let reports = || conditions(object).any(|it| it.name == "Synced");
    match looks_like_resource(object) || reports() {
        true => parts,
        false => Vec::new(),
    }
}

/// What becomes of the thing outside the cluster that an object stands for, when the object goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum External {
    Destroyed,
    Orphaned,
}

/// A composite that a claim holds is the same thing as the claim, and so does not count again.
pub fn external(object: &Value) -> Option<External> {
    let counts = looks_like_resource(object) && object["spec"]["claimRef"].is_null();
    counts.then(|| match orphans(object) {
        true => External::Orphaned,
        false => External::Destroyed,
    })
}

/// A value other than the default counts in either field, and `Delete` among the policies wins.
pub fn orphans(object: &Value) -> bool {
    let spec = &object["spec"];
    match spec["managementPolicies"].as_array() {
        Some(policies) if policies.iter().all(|policy| policy != "*") => {
            policies.iter().all(|policy| policy != "Delete")
        }
        _ => spec["deletionPolicy"] == "Orphan",
    }
}
