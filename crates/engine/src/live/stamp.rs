//! Digests the fields that we own in an object, with their live values.
//!
//! Another writer who changes such a field takes it over, or changes its value, and either way
//! the digest moves. What others add beside our fields leaves it as it is.

use manifest::{Digest, Hasher};
use serde_json::{Map, Value};

pub fn owned_fields(object: &Value, managers: &[&str], delegates: &[&str]) -> Digest {
    let mut hasher = Hasher::default();
    field_sets(object, managers, delegates).for_each(|fields| walk(fields, object, &mut hasher));
    hasher.finish()
}

/// What each of `managers` owns through server-side apply, and each of `delegates` in any way.
pub fn field_sets<'a>(
    object: &'a Value,
    managers: &[&str],
    delegates: &[&str],
) -> impl Iterator<Item = &'a Map<String, Value>> {
    let entries = object["metadata"]["managedFields"]
        .as_array()
        .into_iter()
        .flatten();
    entries
        .filter(|entry| {
            let name = entry["manager"].as_str().unwrap_or_default();
            delegates.contains(&name) || (managers.contains(&name) && entry["operation"] == "Apply")
        })
        .filter(|entry| entry["subresource"].is_null())
        .filter_map(|entry| entry["fieldsV1"].as_object())
}

/// The object with only the fields that `manager` has applied and still owns.
pub fn owned_part(object: &Value, manager: &str) -> Value {
    field_sets(object, &[manager], &[])
        .next()
        .map_or(Value::Null, |fields| extract(fields, object))
}

fn extract(fields: &Map<String, Value>, live: &Value) -> Value {
    let part = |fields: &Value, live: &Value| match fields.as_object() {
        Some(fields) if !fields.is_empty() => extract(fields, live),
        _ => live.clone(),
    };
    match live {
        Value::Array(items) => owned_items(fields, items)
            .map(|(child, item)| part(child, item))
            .collect(),
        _ => fields
            .iter()
            .filter_map(|(key, child)| {
                let name = key.strip_prefix("f:")?;
                Some((name, part(child, live.get(name)?)))
            })
            .collect(),
    }
}

/// In the live order: the field set is sorted, and would hide a reordered list.
fn owned_items<'a>(
    fields: &'a Map<String, Value>,
    items: &'a [Value],
) -> impl Iterator<Item = (&'a Value, &'a Value)> {
    let selectors: Vec<(Selector, &Value)> = fields
        .iter()
        .filter_map(|(key, child)| Some((Selector::parse(key)?, child)))
        .collect();
    items.iter().enumerate().filter_map(move |(index, item)| {
        selectors
            .iter()
            .find(|(by, _)| by.matches(index, item))
            .map(|(_, child)| (*child, item))
    })
}

fn walk(fields: &Map<String, Value>, live: &Value, hasher: &mut Hasher) {
    if let Value::Array(items) = live {
        hasher.part((fields.len() as u64).to_le_bytes());
        owned_items(fields, items).for_each(|(child, item)| descend(child, item, hasher));
    } else {
        for (key, child) in fields {
            if let Some(name) = key.strip_prefix("f:") {
                hasher.part(name);
                descend(child, &live[name], hasher);
            }
        }
    }
    hasher.part("end");
}

fn descend(fields: &Value, live: &Value, hasher: &mut Hasher) {
    match fields.as_object() {
        Some(fields) if !fields.is_empty() => walk(fields, live, hasher),
        _ => drop(hasher.part(live.to_string())),
    }
}

/// How a field set names one item of a list.
enum Selector {
    Keys(Map<String, Value>),
    Value(Value),
    Index(usize),
}

impl Selector {
    fn parse(key: &str) -> Option<Self> {
        match key.split_once(':')? {
            ("k", keys) => serde_json::from_str(keys).ok().map(Self::Keys),
            ("v", value) => serde_json::from_str(value).ok().map(Self::Value),
            ("i", index) => index.parse().ok().map(Self::Index),
            _ => None,
        }
    }

    fn matches(&self, index: usize, item: &Value) -> bool {
        match self {
            // A key that holds its default may be left out of the item.
            Self::Keys(keys) => keys
                .iter()
                .all(|(key, value)| item.get(key).is_none_or(|found| found == value)),
            Self::Value(value) => item == value,
            Self::Index(wanted) => index == *wanted,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn stamp(env: Value, extra: Value) -> Digest {
        let fields = json!({"f:spec": {"f:env": {
            r#"k:{"name":"A"}"#: {".": {}, "f:name": {}, "f:value": {}},
            r#"k:{"name":"B"}"#: {".": {}, "f:name": {}, "f:value": {}},
        }}});
        let object = json!({
            "metadata": {"managedFields": [{"manager": "us", "operation": "Apply", "fieldsV1": fields}]},
            "spec": {"env": env, "extra": extra},
        });
        owned_fields(&object, &["us"], &[])
    }

    #[test]
    fn only_our_fields_move_the_stamp() {
        let var = |name: &str, value: &str| json!({"name": name, "value": value});
        let applied = stamp(json!([var("A", "1"), var("B", "2")]), json!(0));
        for (case, env, extra, same) in [
            (
                "another field",
                json!([var("A", "1"), var("B", "2")]),
                1,
                true,
            ),
            (
                "another item",
                json!([var("A", "1"), var("X", "9"), var("B", "2")]),
                0,
                true,
            ),
            ("our value", json!([var("A", "1"), var("B", "3")]), 0, false),
            ("our order", json!([var("B", "2"), var("A", "1")]), 0, false),
            ("our item gone", json!([var("A", "1")]), 0, false),
        ] {
            assert_eq!(stamp(env, json!(extra)) == applied, same, "{case}");
        }
    }
}
