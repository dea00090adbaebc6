//! What to deliver, in no dialect's words.

mod conventions;
mod policy;
#[cfg(test)]
pub(crate) mod sample;

use std::sync::Arc;

pub use conventions::{Conventions, Place, SourceObjects, Takeover};
use manifest::{Digest, ObjectId};
pub use policy::{Cascade, HealthRule, KindRule, Policy, Teardown, Wait};
use render::Recipe;
use serde_json::Value;

use crate::destination::Cluster;
use crate::helm::Release;
use crate::marks::{Marks, Pause};
use crate::sync::{Syncing, Treatment, Wishes};
use crate::terraform::Workspace;

#[derive(Clone)]
pub struct Unit {
    /// The resource that the unit stands for.
    pub id: ObjectId,
    /// Of that resource, for owner references.
    pub uid: Arc<str>,
    pub api_version: Arc<str>,
    pub generation: i64,
    pub conventions: Arc<Conventions>,
    /// Put on each object. An object without them is never deleted.
    pub owner_labels: Vec<(String, String)>,
    /// Its own id, if it has no source.
    pub source: ObjectId,
    /// With any, the unit sees its sources as one [`manifest::tree::Mounted`].
    pub more_sources: Vec<ObjectId>,
    pub work: Work,
    /// Names the cluster that the objects are in. Empty for the one that holds the resource.
    pub site: Arc<str>,
    /// The way to another site. A unit that has none must stall with its target unknown.
    pub cluster: Option<Arc<Cluster>>,
    /// Without it, the unit applies each change and undoes all drift as they come.
    pub syncing: Option<Arc<Syncing>>,
    /// For namespaced objects that name none. Without it they are refused.
    pub default_namespace: Option<Arc<str>>,
    /// The user to impersonate for every request about the unit's objects.
    pub acting_as: Option<Arc<str>>,
    pub needs: Vec<ObjectId>,
    pub gates: Vec<Gate>,
    pub ignore: Vec<Ignore>,
    pub policy: Policy,
    /// A new value asks for a full round at once, and is echoed in the report.
    pub request: Option<Arc<str>>,
    /// Deleting a suspended unit leaves its objects.
    pub suspended: bool,
    /// Deleting a paused unit waits for the pause to end.
    pub pause: Option<Pause>,
    pub deleting: bool,
    pub stall: Option<Stall>,
    /// The dialect's remarks on the spec.
    pub warnings: Vec<String>,
}

/// What is made of the source, and so which driver delivers it.
#[derive(Clone, PartialEq)]
pub enum Work {
    Objects(Arc<Recipe>),
    Release(Arc<Release>),
    Terraform(Arc<Workspace>),
}

impl Unit {
    pub(crate) fn sources(&self) -> impl Iterator<Item = &ObjectId> {
        std::iter::once(&self.source).chain(&self.more_sources)
    }

    /// Its objects are in the cluster that holds the units, and so may be units themselves.
    pub(crate) fn is_local(&self) -> bool {
        self.site.is_empty()
    }

    pub(crate) fn treatment(&self) -> Option<&dyn Treatment> {
        self.syncing.as_ref().map(|syncing| &*syncing.treatment)
    }

    pub(crate) fn treatment_id(&self) -> Option<Digest> {
        self.treatment().map(Treatment::id)
    }

    pub(crate) fn wishes(&self, marks: &Marks) -> Wishes {
        (self.treatment().map(|it| it.wishes(marks))).unwrap_or_default()
    }

    /// Whether a live object with these marks says that it is the unit's.
    pub(crate) fn owns(&self, id: &ObjectId, marks: &Marks) -> bool {
        marks.has_labels(&self.owner_labels) && self.treatment().is_none_or(|it| it.owns(id, marks))
    }

    /// Helm applies its objects, and we only hold them to what Helm stored.
    pub(crate) fn is_release(&self) -> bool {
        matches!(self.work, Work::Release(_))
    }

    /// It has no Kubernetes objects.
    pub(crate) fn is_terraform(&self) -> bool {
        matches!(self.work, Work::Terraform(_))
    }
}

/// A condition of the user's own on one of the units in `needs`.
#[derive(Clone)]
pub struct Gate {
    pub unit: ObjectId,
    pub rule: Arc<dyn HealthRule>,
    /// The unit then need not be ready as well.
    pub replaces_readiness: bool,
}

/// Fields that are set when an object is created, and left alone afterwards.
#[derive(Clone, Debug, PartialEq)]
pub struct Ignore {
    pub pointers: Vec<String>,
    /// The target of a Kustomize patch. An empty one matches every object.
    pub target: Value,
}

/// The spec cannot be carried out as it stands.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stall {
    pub reason: &'static str,
    pub message: String,
    /// The inventory may describe another cluster, so nothing here is claimed or deleted for it.
    pub target_unknown: bool,
}

impl Stall {
    /// One that leaves no doubt about where the unit's objects are.
    pub fn new(reason: &'static str, message: impl Into<String>) -> Self {
        Self {
            reason,
            message: message.into(),
            target_unknown: false,
        }
    }

    pub fn with_unknown_target(self, target_unknown: bool) -> Self {
        Self {
            target_unknown,
            ..self
        }
    }
}
