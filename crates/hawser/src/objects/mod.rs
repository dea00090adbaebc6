//! Finds, reads and patches objects of any kind, for the commands that see and steer units.

#[cfg(test)]
pub mod fake;
mod kinds;
pub mod plans;
mod server;
mod target;

use anyhow::Result;
use futures::{StreamExt, stream};
pub use kinds::{Kind, Role};
use manifest::ObjectId;
use serde_json::Value;
pub use server::Server;
pub use target::{Scope, Target};

const PARALLEL_READS: usize = 16;

/// What explaining a unit needs from a cluster.
pub trait Objects: Sync {
    /// `None` if the object, or its kind, does not exist.
    fn get(&self, id: &ObjectId) -> impl Future<Output = Result<Option<Value>>> + Send;

    fn pods(
        &self,
        namespace: &str,
        selector: &str,
    ) -> impl Future<Output = Result<Vec<Value>>> + Send;
}

/// An object that was asked for, and the answer.
pub struct Fetched {
    pub id: ObjectId,
    pub object: Result<Option<Value>>,
}

/// Reads many objects, a few at a time, and keeps their order.
pub async fn fetch_all(objects: &impl Objects, ids: Vec<ObjectId>) -> Vec<Fetched> {
    let fetch = |id: ObjectId| async move {
        let object = objects.get(&id).await;
        Fetched { id, object }
    };
    stream::iter(ids)
        .map(fetch)
        .buffered(PARALLEL_READS)
        .collect()
        .await
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

pub fn is_namespace_name(name: &str) -> bool {
    let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    !name.is_empty() && name.chars().all(allowed)
}
