//! Finds, reads and patches objects of any kind, for the commands that see and steer units.

mod destination;
#[cfg(test)]
pub mod fake;
mod kinds;
pub mod plans;
mod server;
mod target;

use anyhow::Result;
use engine::crossplane;
use engine::health::{self, Health};
pub use engine::health::{items, text};
use futures::{StreamExt, stream};
pub use kinds::{Kind, Role};
use manifest::{GroupKind, ObjectId};
use serde_json::Value;
pub use server::Server;
pub use target::{OneObject, Scope, Target};

const PARALLEL_READS: usize = 16;

/// What explaining a unit needs from a cluster.
pub trait Objects: Send + Sync + Sized {
    /// `None` if the object, or its kind, does not exist.
    fn get(&self, id: &ObjectId) -> impl Future<Output = Result<Option<Value>>> + Send;

    /// Whether its objects are claims, composites or managed resources, though a new one may not show it.
    fn is_by_crossplane(&self, kind: &GroupKind) -> impl Future<Output = bool> + Send;

    /// The cluster that an Application delivers to.
    fn destination(&self, app: &Value) -> impl Future<Output = Result<Self>> + Send;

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
    /// `Unjudged` if there is no object.
    pub health: Health,
}

pub async fn fetch(objects: &impl Objects, id: ObjectId) -> Fetched {
    let object = objects.get(&id).await;
    judged(objects, id, object).await
}

pub async fn judged(
    objects: &impl Objects,
    id: ObjectId,
    object: Result<Option<Value>>,
) -> Fetched {
    let health = match &object {
        Ok(Some(it)) if objects.is_by_crossplane(&id.kind).await => crossplane::assess_resource(it),
        Ok(Some(it)) => health::assess(it),
        _ => Health::Unjudged,
    };
    Fetched { id, object, health }
}

/// Reads many objects, a few at a time, and keeps their order.
pub async fn fetch_all(objects: &impl Objects, ids: Vec<ObjectId>) -> Vec<Fetched> {
    stream::iter(ids)
        .map(|id| fetch(objects, id))
        .buffered(PARALLEL_READS)
        .collect()
        .await
}

/// The composite of a claim, or what a composite is composed of.
pub async fn fetch_parts(objects: &impl Objects, whole: &ObjectId, object: &Value) -> Vec<Fetched> {
    let id = |part: &Value| {
        let (kind, _) = GroupKind::with_version(text(&part["apiVersion"]), text(&part["kind"]));
        // A claim's composite is cluster-scoped, and a namespaced composite's parts are beside it.
        let is_composite = *part == object["spec"]["resourceRef"];
        let near = if is_composite { "" } else { &whole.namespace };
        ObjectId::new(
            kind,
            part["namespace"].as_str().unwrap_or(near),
            text(&part["name"]),
        )
    };
    fetch_all(
        objects,
        crossplane::parts(object).into_iter().map(id).collect(),
    )
    .await
}

pub fn is_namespace_name(name: &str) -> bool {
    let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    !name.is_empty() && name.chars().all(allowed)
}
