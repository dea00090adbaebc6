//! All that a render can see.

use std::collections::BTreeMap;
use std::sync::Arc;

use manifest::{ObjectId, Tree};

/// The `data` of a ConfigMap, or that of a Secret, decoded.
pub type ConfigData = BTreeMap<String, Vec<u8>>;

#[derive(Clone)]
pub struct Inputs {
    pub tree: Arc<dyn Tree>,
    /// `None` says that the object does not exist. Of an object with no key, nothing is known.
    pub configs: BTreeMap<ObjectId, Option<Arc<ConfigData>>>,
}
