//! Serves Flux's GitRepository as a source.

mod artifacts;
mod follower;
mod request;
mod status;

use api::flux::names::{FINALIZER, SOURCE_GROUP};
pub use artifacts::Artifacts;
use engine::cluster::Resource;
use engine::{Engine, SourceState};
use follower::Follower;
use manifest::{GroupKind, ObjectId};
use serde_json::Value;
use tokio::sync::watch;
use tokio::task::JoinHandle;

use crate::follow::Kind;
use crate::writer::{Author, Writer};

const AUTHOR: Author = Author {
    component: "source-controller",
    field_manager: "source-controller",
    finalizer: FINALIZER,
};

pub fn resource() -> Resource {
    Resource::namespaced(
        GroupKind::new(SOURCE_GROUP, "GitRepository"),
        "v1",
        "gitrepositories",
    )
}

#[derive(Clone)]
pub struct GitRepositories {
    pub engine: Engine,
    pub git: source::Git,
    pub artifacts: Artifacts,
}

pub struct Handle {
    id: ObjectId,
    sources: GitRepositories,
    object: watch::Sender<Value>,
    follower: JoinHandle<()>,
}

impl Kind for GitRepositories {
    type Handler = Handle;

    fn resource(&self) -> Resource {
        resource()
    }

    fn start(&self, id: &ObjectId, object: Value) -> Handle {
        self.engine.publish(id, Some(SourceState::Fetching));
        let writer = Writer::new(self.engine.api(), resource(), id, AUTHOR, &object);
        let follower = Follower::new(self.clone(), id.clone(), writer, &object);
        let (object, updates) = watch::channel(object);
        Handle {
            id: id.clone(),
            sources: self.clone(),
            object,
            follower: tokio::spawn(follower.run(updates)),
        }
    }

    fn update(&self, handle: &mut Handle, _: &ObjectId, object: Value) {
        handle.object.send_replace(object);
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.follower.abort();
        self.sources.engine.publish(&self.id, None);
        self.sources.artifacts.set(&self.id, None);
    }
}
