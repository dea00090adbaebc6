//! Leaves the fields that a unit ignores as they are in the cluster.

use serde_json::{Map, Value};

use crate::live::owned_part;

/// Rewrites each ignored field of `desired` so that applying it changes nothing there.
pub fn defer_to_live(desired: &mut Value, live: &Value, pointers: &[String], manager: &str) {
    let ours = owned_part(live, manager);
    for pointer in pointers {
        let Some((parent, name)) = pointer.rsplit_once('/') else {
            continue;
        };
        // With no part of the parent ours, it may be one that can only be applied whole, and
        // leaving the field out would clear it.
        let source = if ours.pointer(parent).is_some() {
            &ours
        } else {
            live
        };
        let name = name.replace("~1", "/").replace("~0", "~");
        match (desired.pointer_mut(parent), source.pointer(pointer)) {
            (Some(Value::Object(fields)), Some(value)) => drop(fields.insert(name, value.clone())),
            (Some(Value::Object(fields)), None) => drop(fields.shift_remove(&name)),
            (Some(Value::Array(items)), Some(value)) => {
                if let Some(item) = name
                    .parse()
                    .ok()
                    .and_then(|index: usize| items.get_mut(index))
                {
                    *item = value.clone();
                }
            }
            _ => {}
        }
    }
}

/// Whether two states of an object differ in more than who owns what.
pub fn values_differ(a: &Value, b: &Value) -> bool {
    let values = |object: &Value| -> Map<String, Value> {
        let mut fields = object.as_object().cloned().unwrap_or_default();
        fields.shift_remove("status");
        if let Some(Value::Object(metadata)) = fields.get_mut("metadata") {
            metadata.retain(|key, _| key != "managedFields" && key != "resourceVersion");
        }
        fields
    };
    values(a) != values(b)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_ignored_field_is_sent_as_it_is_or_not_at_all() {
        for (case, owned, want) in [
            (
                "ours",
                json!({"f:spec": {"f:a": {}, "f:b": {}}}),
                json!({"a": 7, "b": 1}),
            ),
            ("taken", json!({"f:spec": {"f:b": {}}}), json!({"b": 1})),
            ("parent taken", json!({}), json!({"a": 7, "b": 1})),
        ] {
            let entry = json!({"manager": "us", "operation": "Apply", "fieldsV1": owned});
            let live = json!({"metadata": {"managedFields": [entry]}, "spec": {"a": 7, "b": 2}});
            let mut desired = json!({"spec": {"a": 1, "b": 1}});
            defer_to_live(&mut desired, &live, &["/spec/a".to_owned()], "us");
            assert_eq!(desired["spec"], want, "{case}");
        }
    }
}
