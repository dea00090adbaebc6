//! What reading the spec of any dialect's resource takes.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use engine::Stall;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub const UNSUPPORTED_FIELD: &str = "UnsupportedField";
pub const INVALID_SPEC: &str = "InvalidSpec";
const NEVER: Duration = Duration::from_secs(365 * 24 * 3600);

/// Flux never repeats what has an interval of zero.
pub fn period(interval: &api::Duration) -> Duration {
    if interval.get().is_zero() {
        NEVER
    } else {
        interval.get()
    }
}

pub fn filled(field: &Option<String>) -> Option<&str> {
    field.as_deref().filter(|text| !text.is_empty())
}

pub fn requested_at(object: &Value) -> Option<Arc<str>> {
    object["metadata"]["annotations"][api::flux::names::REQUESTED_AT]
        .as_str()
        .map(Arc::from)
}

pub fn invalid(message: String) -> Stall {
    Stall::new(INVALID_SPEC, message)
}

pub fn unsupported_field(message: String) -> Stall {
    Stall::new(UNSUPPORTED_FIELD, message)
}

/// The message that stalls a resource which sets any of these fields, or one that we do not know.
pub fn unsupported(fields: &[(&str, bool)], unknown: &BTreeMap<String, Value>) -> Option<String> {
    let set = fields.iter().filter(|(_, set)| *set).map(|(name, _)| *name);
    let names: Vec<String> = set
        .chain(unknown.keys().map(String::as_str))
        .map(|name| format!("spec.{name}"))
        .collect();
    (!names.is_empty()).then(|| {
        format!(
            "this version of hawser does not support {}; remove it to go on",
            names.join(", ")
        )
    })
}

/// With such a stall, deleting the unit waits for a spec that says what to do with the objects.
pub fn read_spec<T: DeserializeOwned>(object: &Value) -> Result<T, Stall> {
    T::deserialize(&object["spec"]).map_err(|error| {
        invalid(format!("cannot read the spec: {error}")).with_unknown_target(true)
    })
}
