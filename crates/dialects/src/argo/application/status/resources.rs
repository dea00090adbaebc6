//! `status.resources`: each object with how it compares, and the health of them all.

use std::collections::BTreeMap;

use api::argo::names::is_application;
use engine::health::{Health, items, text};
use engine::sync::{Compared, Comparison, Standing};
use engine::{Inventory, Report};
use manifest::{GroupKind, ObjectId};
use serde_json::{Value, json};

use super::without_blanks;
use crate::conditions::shorten;

const BEST_TO_WORST: [&str; 6] = [
    "Healthy",
    "Suspended",
    "Progressing",
    "Missing",
    "Degraded",
    "Unknown",
];
const MAX_MESSAGE: usize = 512;
/// Later ones would only crowd the inventory out of what can be stored.
const MAX_MESSAGES: usize = 100;

pub fn id_of(entry: &Value) -> ObjectId {
    let [group, kind, namespace, name] =
        ["group", "kind", "namespace", "name"].map(|it| text(&entry[it]));
    ObjectId::new(GroupKind::new(group, kind), namespace, name)
}

pub fn entry_for(id: &ObjectId, version: &str) -> Value {
    json!({
        "group": id.kind.group,
        "version": version,
        "kind": id.kind.kind,
        "namespace": id.namespace,
        "name": id.name,
    })
}

pub fn inventory(status: &Value) -> Inventory {
    let entries = items(&status["resources"]).map(|it| (id_of(it), text(&it["version"]).into()));
    entries
        .filter(|(id, _)| !id.name.is_empty() && !id.kind.kind.is_empty())
        .collect()
}

/// Without what was only compared: an object that is missing between operations is nobody's.
pub fn held(status: &Value) -> Inventory {
    let mut held = inventory(status);
    if status["operationState"].is_null() || status["operationState"]["finishedAt"].is_string() {
        let missing = items(&status["resources"])
            .filter(|it| it["health"]["status"] == "Missing" && it["status"] != "Synced");
        missing.for_each(|entry| drop(held.remove(&id_of(entry))));
    }
    held
}

/// All that was compared and all of the inventory. With no comparison, the old entries stand.
pub fn list(
    before: &Value,
    report: &Report,
    comparison: Option<&Comparison>,
    is_unknown: bool,
) -> Value {
    let mut entries = BTreeMap::<ObjectId, Value>::new();
    let mut messages = 0;
    for object in comparison.iter().flat_map(|it| &it.objects) {
        entries.insert(object.id.clone(), compared(object, &mut messages));
    }
    for entry in items(&before["resources"]).filter(|_| comparison.is_none()) {
        let (id, mut entry) = (id_of(entry), entry.clone());
        if is_unknown && entry["status"].is_string() {
            entry["status"] = "Unknown".into();
        }
        entries.extend(report.inventory.contains_key(&id).then_some((id, entry)));
    }
    for (id, version) in report.inventory.iter() {
        (entries.entry(id.clone())).or_insert_with(|| without_blanks(entry_for(id, version)));
    }
    entries.into_values().collect()
}

fn compared(object: &Compared, messages: &mut usize) -> Value {
    let mut entry = entry_for(&object.id, &object.version);
    entry["syncWave"] = object.wave.into();
    entry["requiresDeletionConfirmation"] = object.asks_confirmation.into();
    match object.standing {
        Standing::Same => entry["status"] = "Synced".into(),
        Standing::Differs | Standing::Missing => entry["status"] = "OutOfSync".into(),
        Standing::Extra { .. } => {
            entry["status"] = "OutOfSync".into();
            entry["requiresPruning"] = true.into();
        }
        Standing::Hook => (entry["hook"], entry["requiresPruning"]) = (true.into(), true.into()),
    }
    if let Some(word) = word(object).filter(|_| object.counts) {
        let message = object.health.as_ref().map_or("", Health::message);
        *messages += usize::from(!message.is_empty());
        let message = (*messages <= MAX_MESSAGES).then(|| shorten(message, MAX_MESSAGE));
        entry["health"] = without_blanks(json!({"status": word, "message": message}));
    }
    without_blanks(entry)
}

fn word(object: &Compared) -> Option<&'static str> {
    Some(match &object.health {
        None if object.standing == Standing::Missing => "Missing",
        None | Some(Health::Unjudged) => return None,
        Some(Health::Ready) => "Healthy",
        Some(Health::Paused(_)) => "Suspended",
        Some(Health::Progressing(_)) => "Progressing",
        Some(Health::Failed(_)) => "Degraded",
        Some(Health::Unknown(_)) => "Unknown",
    })
}

/// That an object is missing shows as OutOfSync, and counts for health only if all are.
pub fn health(comparison: &Comparison) -> &'static str {
    let kept = || {
        comparison
            .objects
            .iter()
            .filter(|it| it.standing != Standing::Hook)
    };
    if kept().next().is_some() && kept().all(|it| it.standing == Standing::Missing) {
        return "Missing";
    }
    let counts = |object: &Compared, word: &str| {
        object.counts
            && word != "Missing"
            && !(word == "Unknown" && is_application(&object.id.kind))
    };
    let words = kept().filter_map(|it| word(it).filter(|word| counts(it, word)));
    let worst = words.max_by_key(|word| BEST_TO_WORST.iter().position(|it| it == word));
    worst.unwrap_or("Healthy")
}
