//! A rendered object and the place it came from.

use serde_json::Value;

use crate::Location;

/// Has no `Debug`, because the value may be a Secret.
#[derive(Clone, PartialEq)]
pub struct Object {
    pub value: Value,
    /// The start of the object's document, or the generator that made it.
    pub origin: Location,
}
