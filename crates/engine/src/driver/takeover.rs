//! Makes the fields of kubectl, or of a tool that ran before us, our own.
//!
//! Server-side apply removes a field only when its last owner lets go of it. After this, the next
//! apply removes those that Git does not have.

use serde_json::{Map, Value, json};

use crate::cluster::{Api, ApiError, Patch};
use crate::desired::Desired;
use crate::live::{Manager, Tracked};
use crate::marks::LAST_APPLIED;
use crate::unit::Unit;

const TRIES: usize = 4;

pub async fn take_over(
    api: &Api,
    tracked: &Tracked,
    object: &Desired,
    unit: &Unit,
) -> Result<(), ApiError> {
    let mut tries = 1;
    loop {
        let Some(live) = tracked.read(api).await? else {
            return Ok(());
        };
        let adopting = !unit.owns(&object.id, &tracked.describe(&live).marks);
        let Some(patch) = patch_for(&live, &object.value(), unit, adopting) else {
            return Ok(());
        };
        let (manager, body) = (
            unit.conventions.field_manager,
            patch.to_string().into_bytes(),
        );
        match api
            .patch(&tracked.path(), Patch::Merge, manager, body)
            .await
        {
            Err(error) if error.is_conflict() && tries < TRIES => tries += 1,
            answer => return answer.map(|answer| drop(tracked.record(&answer))),
        }
    }
}

/// For an object that is not tracked. It need not exist.
pub async fn take_over_at(api: &Api, path: &str, unit: &Unit) -> Result<(), ApiError> {
    let mut tries = 1;
    loop {
        let live = api.get(path).await?;
        let Some(patch) = live.and_then(|live| patch_for(&live, &Value::Null, unit, false)) else {
            return Ok(());
        };
        let manager = unit.conventions.field_manager;
        match api
            .patch(path, Patch::Merge, manager, patch.to_string().into())
            .await
        {
            Err(error) if error.is_conflict() && tries < TRIES => tries += 1,
            answer => return answer.map(drop),
        }
    }
}

fn patch_for(live: &Value, desired: &Value, unit: &Unit, adopting: bool) -> Option<Value> {
    let conventions = &unit.conventions;
    let metadata = &live["metadata"];
    let mut patch = Map::new();
    for (field, leftovers) in [
        ("labels", &conventions.leftover_labels),
        ("annotations", &conventions.leftover_annotations),
    ] {
        // One that Git itself sets would only come back.
        let found = leftovers.iter().filter(|key| {
            !metadata[field][key].is_null() && desired["metadata"][field][key].is_null()
        });
        let nulls: Map<String, Value> = found.map(|key| ((*key).to_owned(), Value::Null)).collect();
        if !nulls.is_empty() {
            patch.insert(field.to_owned(), nulls.into());
        }
    }

    let is_ours =
        |m: &Manager| &*m.name == conventions.field_manager && m.applies && !m.subresource;
    let has_label = |key: &str| metadata["labels"][key].is_string();
    let is_taken = |m: &Manager| {
        conventions
            .takeovers
            .iter()
            .any(|t| t.covers(m, adopting, has_label))
    };
    let entries = metadata["managedFields"].as_array().into_iter().flatten();
    let (mut merged, mut kept): (Vec<&Value>, Vec<&Value>) = entries.partition(|entry| {
        let manager = Manager::of(entry);
        is_ours(&manager) || is_taken(&manager)
    });
    merged.sort_by_key(|entry| !is_ours(&Manager::of(entry)));
    if merged.iter().any(|entry| !is_ours(&Manager::of(entry))) {
        let mut ours = (*merged.first()?).clone();
        ours["manager"] = conventions.field_manager.into();
        ours["operation"] = "Apply".into();
        merged
            .iter()
            .for_each(|entry| unite(&mut ours["fieldsV1"], &entry["fieldsV1"]));
        // Without a status subresource, owning the status would mean clearing it.
        if let Some(fields) = ours["fieldsV1"].as_object_mut() {
            fields.shift_remove("f:status");
        }
        kept.push(&ours);
        patch.insert("managedFields".to_owned(), json!(kept));
    }
    if patch.is_empty() {
        return None;
    }
    patch.insert(
        "resourceVersion".to_owned(),
        metadata["resourceVersion"].clone(),
    );
    Some(json!({"metadata": patch}))
}

/// Whether a client-side apply set a field that the object no longer has. A dry run would not
/// remove it, since it is not ours yet.
pub fn was_applied_with_more(live: &Value, object: &Desired) -> bool {
    fn has_more(then: &Value, now: &Value, live: &Value) -> bool {
        match then {
            Value::Object(fields) => {
                (fields.iter()).any(|(key, then)| has_more(then, &now[key], &live[key]))
            }
            Value::Array(items) => {
                (items.iter().enumerate()).any(|(at, then)| has_more(then, &now[at], &live[at]))
            }
            then => now.is_null() && !then.is_null() && then == live,
        }
    }
    let text = live["metadata"]["annotations"][LAST_APPLIED].as_str();
    let Some(Value::Object(mut then)) = text.and_then(|text| serde_json::from_str(text).ok())
    else {
        return false;
    };
    then.shift_remove("status");
    let mut now = object.value();
    now["metadata"]["namespace"] = live["metadata"]["namespace"].clone();
    has_more(&then.into(), &now, live)
}

/// In a field set, an empty map is a member, and so is one with the key `.`.
fn unite(into: &mut Value, from: &Value) {
    let (Some(ours), Some(theirs)) = (into.as_object_mut(), from.as_object()) else {
        return;
    };
    if ours.is_empty() != theirs.is_empty() {
        ours.insert(".".to_owned(), json!({}));
    }
    for (key, child) in theirs {
        match ours.get_mut(key) {
            Some(existing) => unite(existing, child),
            None => drop(ours.insert(key.clone(), child.clone())),
        }
    }
}
