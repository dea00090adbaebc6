//! Values as a Go template sees them: every number from JSON is a float.

use std::collections::BTreeMap;
use std::sync::Arc;

use gotmpl::Value;
use serde_json::Value as Json;

use super::Params;

pub type Map = BTreeMap<Arc<str>, Value>;

/// Beyond this, a float no longer holds every whole number.
const EXACT: f64 = 9e15;

pub struct Data {
    pub root: Value,
    /// The maps that Argo CD types as maps of strings. A key that they lack gives "", not nil.
    pub string_maps: Arc<[Arc<Map>]>,
}

impl Data {
    pub fn of(params: &Params) -> Self {
        let root = from_fields(params);
        let clusters = match root.field("clusters") {
            Some(Value::List(clusters)) => &**clusters,
            _ => &[],
        };
        let candidates = clusters.iter().chain([&root]).flat_map(|params| {
            let metadata = |name| params.field("metadata")?.field(name);
            [
                metadata("labels"),
                metadata("annotations"),
                params.field("values"),
            ]
        });
        let string_maps = candidates.filter_map(|candidate| match candidate? {
            Value::Map(map) if map.values().all(|it| it.as_str().is_some()) => Some(map.clone()),
            _ => None,
        });
        Self {
            string_maps: string_maps.collect(),
            root,
        }
    }
}

pub fn from_json(value: &Json) -> Value {
    match value {
        Json::Null => Value::Nil,
        Json::Bool(value) => Value::Bool(*value),
        Json::Number(number) => Value::Float(number.as_f64().unwrap_or_default()),
        Json::String(text) => text.as_str().into(),
        Json::Array(items) => Value::List(items.iter().map(from_json).collect()),
        Json::Object(fields) => from_fields(fields),
    }
}

fn from_fields(fields: &Params) -> Value {
    let entry = |(key, value): (&String, &Json)| (key.as_str().into(), from_json(value));
    Map::from_iter(fields.iter().map(entry)).into()
}

pub fn to_json(value: &Value) -> Json {
    match value {
        Value::Bool(value) => (*value).into(),
        Value::Int(number) => (*number).into(),
        Value::Uint(number) => (*number).into(),
        Value::Float(number) if number.fract() == 0.0 && number.abs() < EXACT => {
            (*number as i64).into()
        }
        Value::Float(number) => (*number).into(),
        Value::String(text) => (**text).into(),
        Value::List(items) => items.iter().map(to_json).collect(),
        Value::Map(map) => (map.iter().map(|(key, value)| (&**key, to_json(value)))).collect(),
        Value::Nil | Value::Function(_) => Json::Null,
    }
}

/// As `%v`, which writes a million as `1e+06`.
pub fn show(value: &Value) -> String {
    match value {
        Value::Float(number) => manifest::yaml::format_float(*number),
        Value::List(items) => format!("[{}]", Vec::from_iter(items.iter().map(show)).join(" ")),
        Value::Map(map) => {
            let entries = map.iter().map(|(key, it)| format!("{key}:{}", show(it)));
            format!("map[{}]", Vec::from_iter(entries).join(" "))
        }
        other => other.to_string(),
    }
}
