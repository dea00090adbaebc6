//! Finds the desired fields to which a trusted manager has given another value.

use engine::health::items;
use serde_json::{Map, Value};

use super::place::{Place, Step};

pub fn places<'a>(managers: &[String], desired: &Value, live: &'a Value) -> Vec<Place<'a>> {
    let mut found = Vec::new();
    for entry in items(&live["metadata"]["managedFields"]) {
        if managers.iter().any(|name| entry["manager"] == **name) {
            walk(
                &entry["fieldsV1"],
                desired,
                live,
                &mut Vec::new(),
                &mut found,
            );
        }
    }
    found
}

fn walk<'a>(
    owned: &'a Value,
    desired: &Value,
    live: &Value,
    here: &mut Place<'a>,
    found: &mut Vec<Place<'a>>,
) {
    let Some(fields) = owned.as_object().filter(|_| desired != live) else {
        return;
    };
    if fields.is_empty() && !here.is_empty() {
        return found.push(here.clone());
    }
    for (selector, owned) in fields {
        let below = match selector.split_once(':') {
            Some(("f", key)) => desired
                .get(key)
                .map(|desired| (Step::Key(key), desired, &live[key])),
            Some(("k", keys)) => serde_json::from_str(keys).ok().and_then(|keys| {
                let (index, desired) = item_with(&keys, desired)?;
                Some((Step::Index(index), desired, item_with(&keys, live)?.1))
            }),
            // A member of a set is its own key, so nobody can give it another value.
            _ => None,
        };
        if let Some((step, desired, live)) = below {
            here.push(step);
            walk(owned, desired, live, here, found);
            here.pop();
        }
    }
}

/// A key that holds its default may be left out of the item.
fn item_with<'v>(keys: &Map<String, Value>, list: &'v Value) -> Option<(usize, &'v Value)> {
    items(list).enumerate().find(|(_, item)| {
        (keys.iter()).all(|(key, value)| item.get(key).is_none_or(|found| found == value))
    })
}
