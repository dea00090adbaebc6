//! The present content of each GitRepository, for those that include it and for other controllers.

use std::collections::HashMap;
use std::sync::Arc;

use api::flux::Artifact;
use manifest::ObjectId;
use source::{Snapshot, SourceError, SourceErrorKind};
use tokio::sync::watch;

use crate::conditions::now;

#[derive(Clone)]
pub(super) struct Content {
    pub snapshot: Snapshot,
    /// `None` until the archive's digest is known.
    pub artifact: Option<Artifact>,
    /// Every repository that went into it, so that a cycle of includes can be refused.
    pub includes: Vec<ObjectId>,
}

#[derive(Clone)]
pub struct Artifacts {
    address: Arc<str>,
    contents: watch::Sender<HashMap<ObjectId, Content>>,
}

impl Artifacts {
    pub(crate) fn new(address: String) -> Self {
        Self {
            address: address.into(),
            contents: watch::Sender::default(),
        }
    }

    /// The snapshot whose archive `status.artifact.path` names.
    pub fn at(&self, path: &str) -> Option<Snapshot> {
        let mut parts = path.split('/').skip(1);
        let id = ObjectId::new(super::resource().kind, parts.next()?, parts.next()?);
        let content = self.get(&id)?;
        (content.artifact?.path == path).then_some(content.snapshot)
    }

    pub(super) fn get(&self, id: &ObjectId) -> Option<Content> {
        self.contents.borrow().get(id).cloned()
    }

    pub(super) fn set(&self, id: &ObjectId, content: Option<Content>) {
        self.contents.send_modify(|contents| {
            match content {
                Some(content) => contents.insert(id.clone(), content),
                None => contents.remove(id),
            };
        });
    }

    pub(super) fn changes(&self) -> watch::Receiver<HashMap<ObjectId, Content>> {
        self.contents.subscribe()
    }

    /// Packs the snapshot to learn its digest, and keeps none of the bytes.
    pub(super) async fn describe(
        &self,
        id: &ObjectId,
        snapshot: &Snapshot,
    ) -> Result<Artifact, SourceError> {
        let packed = snapshot.clone();
        let packing = tokio::task::spawn_blocking(move || packed.write_archive(std::io::sink()));
        let stopped = |_| SourceError::new(SourceErrorKind::Storage, "packing the artifact failed");
        let archive = packing.await.map_err(stopped)??;
        let commit = snapshot.revision.rsplit(':').next().unwrap_or_default();
        let path = format!("gitrepository/{}/{}/{commit}.tar.gz", id.namespace, id.name);
        Ok(Artifact {
            revision: snapshot.revision.clone(),
            digest: format!("sha256:{}", archive.sha256),
            url: format!("http://{}/{path}", self.address),
            path,
            last_update_time: now(),
            size: archive.size.try_into().ok(),
            metadata: Default::default(),
        })
    }
}
