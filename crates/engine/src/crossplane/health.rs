//! The health of Crossplane's kinds, for versions 1 and 2.
//!
//! Each needs all of its conditions to be true, so one that has no status yet is not ready. None
//! counts as failed: Crossplane goes on trying, and its errors are often about what is yet to come.

use serde_json::Value;

use super::{Kind, looks_like_resource};
use crate::health::{Health, condition, conditions, items, progressing, text, unseen};

/// `None` for what is not Crossplane's, and for its kinds that report nothing, such as a
/// Composition or a ProviderConfig.
pub fn assess(object: &Value) -> Option<Health> {
    let (group, _) = text(&object["apiVersion"]).split_once('/')?;
    let needed: &[&str] = match Kind::of(group, text(&object["kind"])) {
        Some(Kind::Package) => &["Installed", "Healthy"],
        Some(Kind::Xrd) if object["spec"]["claimNames"].is_null() => &["Established"],
        Some(Kind::Xrd) => &["Established", "Offered"],
        Some(Kind::Usage) => &["Ready"],
        Some(Kind::Definition) | None => {
            return looks_like_resource(object).then(|| assess_resource(object));
        }
    };
    Some(all_true(object, needed))
}

/// Of a claim, a composite or a managed resource.
pub fn assess_resource(object: &Value) -> Health {
    let synced = condition(object, "Synced", "False");
    match synced.filter(|it| it.reason == "ReconcilePaused") {
        Some(_) => all_true(object, &["Ready"]),
        None => all_true(object, &["Synced", "Ready"]),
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
pub fn outdated(object: &Value) -> Option<Health> {
    let conditions = items(&object["status"]["conditions"]);
    let seen = conditions.filter_map(|it| it["observedGeneration"].as_i64());
    let generation = object["metadata"]["generation"].as_i64()?;
    (seen.max()? < generation).then(|| unseen(generation))
}
