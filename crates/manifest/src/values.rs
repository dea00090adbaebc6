//! Lays one set of values over another, as Helm does with its values files.

use serde_json::{Map, Value};

/// Mappings merge, and all else is replaced. A null stays, for Helm to act on.
pub fn merge(into: &mut Value, from: &Value) {
    match (into, from) {
        (Value::Object(into), Value::Object(from)) => merge_fields(into, from),
        (into, from) => *into = from.clone(),
    }
}

pub fn merge_fields(into: &mut Map<String, Value>, from: &Map<String, Value>) {
    for (key, value) in from {
        merge(into.entry(key).or_insert(Value::Null), value);
    }
}
