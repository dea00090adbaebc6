//! The [`Permit`] that every delete takes, and the deletes of our own records, which need no hearing.

use std::sync::Arc;

use manifest::Digest;
use serde_json::Value;

use crate::cluster::{Api, ApiError};
use crate::live::Seen;
use crate::unit::Cascade;

/// Allows one delete of one object, as it was when judged. Only the guard can make one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Permit {
    path: String,
    uid: Option<Arc<str>>,
    version: Option<Box<str>>,
    cascade: Cascade,
}

impl Permit {
    pub(super) fn new(path: String, seen: &Seen) -> Self {
        Self {
            path,
            uid: Some(seen.uid.clone()),
            version: Some(seen.version.clone()),
            cascade: Cascade::Background,
        }
    }

    fn for_record(path: String, uid: Option<&str>, version: Option<&str>) -> Self {
        Self {
            path,
            uid: uid.map(Arc::from),
            version: version.map(Box::from),
            cascade: Cascade::Background,
        }
    }

    pub(crate) fn cascading(self, cascade: Cascade) -> Self {
        Self { cascade, ..self }
    }

    pub(crate) fn cascade(&self) -> Cascade {
        self.cascade
    }

    pub fn path(&self) -> &str {
        &self.path
    }

    pub fn uid(&self) -> Option<&str> {
        self.uid.as_deref()
    }

    pub fn version(&self) -> Option<&str> {
        self.version.as_deref()
    }

    /// For the same object after someone has written to it. `None` if it is another one.
    pub(crate) fn renewed(self, seen: &Seen) -> Option<Self> {
        (self.uid.as_ref() == Some(&seen.uid)).then(|| Self::new(self.path, seen))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// The render no longer has the object, or the unit is being deleted.
    Prune,
    /// An immutable field changed. Holds a digest of the successor.
    Replace(Digest),
    /// Helm would delete it. The release's manifest says whose it is, and no label.
    Release,
}

impl Cause {
    pub(super) fn content(self) -> Digest {
        match self {
            Self::Replace(successor) => successor,
            Self::Prune | Self::Release => Digest::default(),
        }
    }
}

impl Api {
    /// Deletes a record that a dialect made itself and that holds no data, such as a generated
    /// source. Does nothing unless `object`, as it was read, has the dialect's `label`.
    pub async fn delete_generated(
        &self,
        path: String,
        object: &Value,
        label: (&str, &str),
    ) -> Result<(), ApiError> {
        let metadata = &object["metadata"];
        if metadata["labels"][label.0] != label.1 {
            return Ok(());
        }
        let text = |field: &str| metadata[field].as_str().unwrap_or_default();
        let permit = Permit::for_record(path, Some(text("uid")), Some(text("resourceVersion")));
        self.delete_if_there(permit).await
    }

    /// Deletes a unit's resource for the controller that made it. What the unit delivered is judged
    /// at its teardown. Does nothing unless `object`, as it was read, has an owner with that UID.
    pub async fn delete_owned(
        &self,
        path: String,
        object: &Value,
        owner: &str,
    ) -> Result<(), ApiError> {
        let metadata = &object["metadata"];
        if !crate::health::items(&metadata["ownerReferences"]).any(|it| it["uid"] == owner) {
            return Ok(());
        }
        let [uid, version] = ["uid", "resourceVersion"].map(|it| metadata[it].as_str());
        let permit = Permit::for_record(path, uid, version);
        self.delete_if_there(permit).await
    }

    /// Deletes a Plan, or one of its pages.
    pub(super) async fn delete_record(
        &self,
        path: String,
        uid: Option<&str>,
    ) -> Result<(), ApiError> {
        self.delete_if_there(Permit::for_record(path, uid, None))
            .await
    }

    async fn delete_if_there(&self, permit: Permit) -> Result<(), ApiError> {
        match self.delete(permit).await {
            Err(error) if !error.is_not_found() => Err(error),
            _ => Ok(()),
        }
    }
}
