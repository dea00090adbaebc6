//! Follows the resources of one kind, and keeps one handler alive for each.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};

use engine::Engine;
use engine::cluster::{Detail, Resource, Watch, WatchEvent};
use manifest::ObjectId;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use tokio::sync::oneshot;

/// Serves one kind. Dropping a `Handler` ends the service of its resource.
pub trait Kind: Send + 'static {
    type Handler: Send;

    /// Whether the status is an input, written by someone else.
    const READS_STATUS: bool = false;

    /// Whether most clusters do without the kind, so that its absence is not worth a warning.
    const IS_OPTIONAL: bool = false;

    fn resource(&self) -> Resource;

    fn start(&self, id: &ObjectId, object: Value) -> Self::Handler;

    /// Not called for a change of status alone, unless the kind reads it.
    fn update(&self, handler: &mut Self::Handler, id: &ObjectId, object: Value);
}

#[derive(Deserialize)]
struct Head {
    metadata: Metadata,
}

/// All of a resource that can call for an update. The generation stands for the spec.
#[derive(Default, Deserialize, Hash)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    name: String,
    namespace: String,
    uid: String,
    generation: i64,
    deletion_timestamp: Option<String>,
    finalizers: Vec<String>,
    annotations: BTreeMap<String, String>,
}

/// What is kept of a resource's metadata, whose annotations may hold the whole spec.
#[derive(PartialEq)]
struct Edition {
    uid: Box<str>,
    metadata: u64,
}

struct Follower<K: Kind> {
    kind: K,
    resource: Resource,
    handlers: HashMap<ObjectId, (Edition, K::Handler)>,
    hasher: RandomState,
    listed: HashSet<ObjectId>,
}

/// Runs for ever. `loaded` fires once each resource that exists has its handler.
pub async fn follow<K: Kind>(engine: Engine, kind: K, loaded: oneshot::Sender<()>) {
    let resource = kind.resource();
    let path = resource.collection_path(engine.namespace().unwrap_or_default());
    let watch = Watch {
        api: engine.api().clone(),
        path,
        detail: Detail::Full,
        page_size: 100,
    };
    let mut follower = Follower {
        kind,
        resource,
        handlers: HashMap::new(),
        hasher: RandomState::new(),
        listed: HashSet::new(),
    };
    let mut loaded = Some(loaded);
    let mut refused_with = None;
    watch
        .run(|event| match event {
            WatchEvent::Listing => follower.listed.clear(),
            WatchEvent::Listed(raw) => {
                let id = follower.take(raw);
                follower.listed.extend(id);
            }
            WatchEvent::ListEnded => {
                let listed = std::mem::take(&mut follower.listed);
                follower.handlers.retain(|id, _| listed.contains(id));
                engine.set_served(&follower.resource.kind, true);
                let _ = loaded.take().map(|loaded| loaded.send(()));
            }
            WatchEvent::Changed(raw) => drop(follower.take(raw)),
            WatchEvent::Deleted(raw) => {
                if let Some((id, _)) = follower.identify(raw) {
                    follower.handlers.remove(&id);
                }
            }
            WatchEvent::Resumed => {
                refused_with = None;
                engine.set_served(&follower.resource.kind, true);
            }
            WatchEvent::Interrupted(error)
                if matches!(error.code, 403 | 404) && refused_with != Some(error.code) =>
            {
                let advice = format!("install the CRDs: {}", api::advice::INSTALL_CRDS);
                let hint = error.is_not_found().then_some(advice);
                let kind = &*follower.resource.kind.kind;
                if K::IS_OPTIONAL {
                    tracing::debug!(%kind, %error, "not served");
                    engine.set_served(&follower.resource.kind, false);
                } else {
                    tracing::warn!(%kind, %error, hint, "cannot watch");
                }
                if !api::ESSENTIAL_KINDS.contains(&kind) {
                    let _ = loaded.take().map(|loaded| loaded.send(()));
                }
                refused_with = Some(error.code);
            }
            WatchEvent::Interrupted(_) => {}
        })
        .await
}

impl<K: Kind> Follower<K> {
    fn identify(&self, raw: &RawValue) -> Option<(ObjectId, Edition)> {
        let Head { metadata } = serde_json::from_str(raw.get()).ok()?;
        let id = ObjectId::new(
            self.resource.kind.clone(),
            &metadata.namespace,
            &metadata.name,
        );
        let edition = Edition {
            metadata: self.hasher.hash_one(&metadata),
            uid: metadata.uid.into(),
        };
        Some((id, edition))
    }

    fn take(&mut self, raw: &RawValue) -> Option<ObjectId> {
        let (id, edition) = self.identify(raw)?;
        let object = || serde_json::from_str(raw.get()).unwrap_or_default();
        match self.handlers.get_mut(&id) {
            Some((known, _)) if *known == edition && !K::READS_STATUS => {}
            Some((known, handler)) if known.uid == edition.uid => {
                *known = edition;
                self.kind.update(handler, &id, object());
            }
            _ => {
                // The namesake must be gone before its successor starts.
                self.handlers.remove(&id);
                let handler = self.kind.start(&id, object());
                self.handlers.insert(id.clone(), (edition, handler));
            }
        }
        Some(id)
    }
}
