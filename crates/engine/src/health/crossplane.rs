//! The health of Crossplane's kinds, for versions 1 and 2.
//!
//! Each needs all of its conditions to be true, so one that has no status yet is not ready. None
//! counts as failed: Crossplane goes on trying, and its errors are often about what is yet to come.

use serde_json::Value;

use super::{Health, condition, conditions, items, progressing, text, unseen};

/// Those of a managed resource, a claim and a composite.
const FINALIZERS: [&str; 3] = [
    "finalizer.managedresource.crossplane.io",
    "finalizer.apiextensions.crossplane.io",
    "composite.apiextensions.crossplane.io",
];

/// `None` for what is not Crossplane's, and for its kinds that report nothing, such as a
/// Composition or a ProviderConfig.
pub fn assess(object: &Value) -> Option<Health> {
    let (group, _) = text(&object["apiVersion"]).split_once('/')?;
    let needed: &[&str] = match (group, text(&object["kind"])) {
        ("pkg.crossplane.io", "Provider" | "Function" | "Configuration") => {
            &["Installed", "Healthy"]
        }
        ("apiextensions.crossplane.io", "CompositeResourceDefinition") => {
            match object["spec"]["claimNames"] {
                Value::Null => &["Established"],
                _ => &["Established", "Offered"],
            }
        }
        ("apiextensions.crossplane.io" | "protection.crossplane.io", "Usage" | "ClusterUsage") => {
            &["Ready"]
        }
        _ => return is_resource(object).then(|| resource(object)),
    };
    Some(all_true(object, needed))
}

/// Of a claim, a composite or a managed resource.
pub fn resource(object: &Value) -> Health {
    let synced = condition(object, "Synced", "False");
    match synced.filter(|it| it.reason == "ReconcilePaused") {
        Some(_) => all_true(object, &["Ready"]),
        None => all_true(object, &["Synced", "Ready"]),
    }
}

/// Whether a kind with these categories in discovery is a claim, a composite or a managed resource.
/// That is the only sign that a new one is sure to have.
pub fn is_resource_kind(has_category: impl Fn(&str) -> bool) -> bool {
    has_category("claim")
        || has_category("composite")
        || (has_category("crossplane") && has_category("managed"))
}

/// Whether it is a claim, a composite or a managed resource, as far as the object itself tells.
pub(crate) fn is_resource(object: &Value) -> bool {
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
    match is_resource(object) || reports() {
        true => parts,
        false => Vec::new(),
    }
}

fn all_true(object: &Value, needed: &[&str]) -> Health {
    if !object["metadata"]["deletionTimestamp"].is_null() {
        return progressing("it is being deleted");
    }
    if let Some(outdated) = outdated(object) {
        return outdated;
    }
    let is_unmet = |name: &&&str| condition(object, name, "True").is_none();
    let Some(name) = needed.iter().find(is_unmet) else {
        return Health::Ready;
    };
    // Upbound's providers say only "Creating" under Ready, and keep the cloud's answer here.
    let failure = condition(object, "LastAsyncOperation", "False").filter(|_| *name == "Ready");
    match failure.or_else(|| conditions(object).find(|it| it.name == *name)) {
        Some(it) if !it.message.is_empty() || !it.reason.is_empty() => progressing(format!(
            "{} is {}: {}",
            it.name,
            it.status,
            it.explanation()
        )),
        Some(it) => Health::Progressing(it.explanation()),
        None => progressing(format!("Crossplane has not reported {name} yet")),
    }
}

/// Crossplane states the generation only on the conditions, if at all.
pub(super) fn outdated(object: &Value) -> Option<Health> {
    let conditions = items(&object["status"]["conditions"]);
    let seen = conditions.filter_map(|it| it["observedGeneration"].as_i64());
    let generation = object["metadata"]["generation"].as_i64()?;
    (seen.max()? < generation).then(|| unseen(generation))
}
