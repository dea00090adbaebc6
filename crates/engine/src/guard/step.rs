//! One thing that a driver is about to do, as the guard sees it.

use std::fmt;
use std::sync::Arc;

use manifest::{Digest, Hasher, ObjectId};
use serde_json::{Value, json};

use super::concerns;
use crate::crossplane::{self, External};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Action {
    Create,
    Update,
    Replace,
    Delete,
}

#[derive(Clone, Debug)]
pub struct Step {
    pub(super) action: Action,
    pub(super) subject: Subject,
    /// All that an approval of the step is bound to.
    pub(super) identity: Digest,
    pub(super) concerns: Vec<Concern>,
    pub(super) casualties: Arc<[Casualty]>,
    /// Masked lines that show the change.
    pub(super) diff: String,
}

#[derive(Clone, Debug)]
pub(super) enum Subject {
    Object {
        id: ObjectId,
        labels: Value,
        annotations: Value,
        external: Option<External>,
    },
    Resource {
        address: String,
        /// The address with no secret in it.
        shown: String,
        resource_type: String,
    },
}

/// Why the default guard holds a step.
#[derive(Clone, Debug)]
pub(super) struct Concern {
    pub reason: String,
    /// No rule lifts it.
    pub firm: bool,
}

/// An object that a deletion takes along.
#[derive(Clone, Debug)]
pub(super) struct Casualty {
    pub subject: Subject,
    /// As the unit may be shown it.
    pub name: String,
    pub concern: Option<String>,
    /// The unit that manages it.
    pub unit: Option<ObjectId>,
}

impl Action {
    pub fn destroys(self) -> bool {
        matches!(self, Self::Replace | Self::Delete)
    }

    pub fn word(self) -> &'static str {
        match self {
            Self::Create => "create",
            Self::Update => "update",
            Self::Replace => "replace",
            Self::Delete => "delete",
        }
    }

    pub(super) fn sign(self) -> &'static str {
        match self {
            Self::Create => "+",
            Self::Update => "~",
            Self::Replace => "-/+",
            Self::Delete => "-",
        }
    }
}

impl Step {
    /// A step of a Terraform plan.
    pub fn resource(address: &str, resource_type: &str, action: Action) -> Self {
        let subject = Subject::Resource {
            address: address.to_owned(),
            shown: address.to_owned(),
            resource_type: resource_type.to_owned(),
        };
        Self::new(action, subject, Digest::default())
            .with_concern(concerns::of_resource(resource_type, action))
    }

    /// Rules still see the real address.
    pub fn shown_as(mut self, masked: &str) -> Self {
        if let Subject::Resource { shown, .. } = &mut self.subject {
            masked.clone_into(shown);
        }
        self
    }

    /// `content` tells this change from any other to the same object.
    pub(super) fn new(action: Action, subject: Subject, content: Digest) -> Self {
        let name = match &subject {
            Subject::Object { id, .. } => format!("{}/{id}", id.kind.group),
            Subject::Resource { address, .. } => address.clone(),
        };
        Self {
            identity: (Hasher::default()
                .part(action.word())
                .part(name)
                .part(content))
            .finish(),
            action,
            subject,
            concerns: Vec::new(),
            casualties: Arc::new([]),
            diff: String::new(),
        }
    }

    pub(super) fn with_concern(mut self, reason: Option<String>) -> Self {
        let firm = false;
        self.concerns
            .extend(reason.map(|reason| Concern { reason, firm }));
        self
    }

    pub(crate) fn with_diff(self, diff: String) -> Self {
        Self { diff, ..self }
    }
}

impl Subject {
    /// `object` may be null, or have its metadata only.
    pub fn object(id: &ObjectId, object: &Value) -> Self {
        // Some annotations hold a copy of the whole object.
        const LONGEST_VALUE: usize = 1024;
        let map = |field: &str| {
            let mut entries = object["metadata"][field]
                .as_object()
                .cloned()
                .unwrap_or_default();
            entries.retain(|_, value| value.as_str().is_some_and(|it| it.len() <= LONGEST_VALUE));
            Value::Object(entries)
        };
        Self::Object {
            id: id.clone(),
            labels: map("labels"),
            annotations: map("annotations"),
            external: crossplane::external(object),
        }
    }

    pub fn external(&self) -> Option<External> {
        match self {
            Self::Object { external, .. } => *external,
            Self::Resource { .. } => None,
        }
    }

    /// `object`, `address` and `resourceType`. Each is always there, so that a rule about one
    /// driver's steps is false for another's, and no error.
    pub fn variables(&self) -> [Value; 3] {
        match self {
            Self::Object {
                id,
                labels,
                annotations,
                ..
            } => {
                let mut object = describe(id);
                (object["labels"], object["annotations"]) = (labels.clone(), annotations.clone());
                [object, json!(""), json!("")]
            }
            Self::Resource {
                address,
                resource_type,
                ..
            } => {
                let object = json!({
                    "group": "", "kind": "", "namespace": "", "name": "",
                    "labels": {}, "annotations": {},
                });
                [object, json!(address), json!(resource_type)]
            }
        }
    }
}

pub(super) fn describe(id: &ObjectId) -> Value {
    json!({"group": id.kind.group, "kind": id.kind.kind, "namespace": id.namespace, "name": id.name})
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Object { id, .. } => id.fmt(f),
            Self::Resource { shown, .. } => f.write_str(shown),
        }
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.action.word(), self.subject)
    }
}
