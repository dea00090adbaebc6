//! What to deliver, in no dialect's words.

use std::sync::Arc;
use std::time::Duration;

use manifest::{Digest, GroupKind, ObjectId};
use render::Recipe;
use serde_json::Value;

use crate::cluster::Detail;
use crate::destination::Cluster;
use crate::health::Health;
use crate::helm::Release;
use crate::live::{Manager, watch_detail};
use crate::marks::{Marks, Pause, Switch};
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

#[derive(Clone, Default)]
pub struct Policy {
    /// The time between full rounds. Changes and drift do not wait for it.
    pub interval: Duration,
    /// The longest wait before another try.
    pub retry_interval: Duration,
    pub timeout: Duration,
    pub prune: bool,
    /// Recreate an object when an immutable field changes.
    pub force: bool,
    pub teardown: Teardown,
    pub cascade: Cascade,
    /// The teardown also waits for staying units of its kind and namespace that need it.
    pub outlives_dependants: bool,
    pub wait: Wait,
    pub health_rules: Vec<KindRule>,
    pub general_health_rule: Option<Arc<dyn HealthRule>>,
    /// Fail as soon as an awaited object has failed, and not only at the timeout.
    pub fail_fast: bool,
}

impl Policy {
    /// A rule for the kind wins over one for its whole group, and that over one for all.
    pub(crate) fn health_rule(&self, kind: &GroupKind) -> Option<&Arc<dyn HealthRule>> {
        let rules = self.health_rules.iter().filter(|rule| {
            rule.kind == *kind || (rule.kind.kind.is_empty() && rule.kind.group == kind.group)
        });
        let general =
            (self.general_health_rule.as_ref()).filter(|_| watch_detail(kind) == Detail::Full);
        let special = rules.max_by_key(|rule| rule.kind.kind.len());
        special.map(|rule| &rule.rule).or(general)
    }
}

/// What a prune or a teardown does about the objects that an object owns.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Cascade {
    #[default]
    Background,
    /// The object stays until they are gone.
    Foreground,
    Orphan,
}

/// Judges an object in place of the built-in rules. It runs on each change, before the live view
/// drops the object.
pub trait HealthRule: Send + Sync {
    /// Equal for rules that judge alike.
    fn id(&self) -> Digest;

    fn assess(&self, object: &Value) -> Health;
}

#[derive(Clone)]
pub struct KindRule {
    /// An empty kind stands for all kinds of the group.
    pub kind: GroupKind,
    pub rule: Arc<dyn HealthRule>,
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

/// What deleting the unit does to its objects.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Teardown {
    #[default]
    Orphan,
    Delete,
    DeleteAndWait,
}

/// Which objects must be healthy for the unit to be ready.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Wait {
    #[default]
    Nothing,
    Everything,
    /// Each with its API version, which may be empty.
    Listed(Vec<(ObjectId, Arc<str>)>),
}

/// The spec cannot be carried out as it stands.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stall {
    pub reason: &'static str,
    pub message: String,
    /// The inventory may describe another cluster, so nothing here is claimed or deleted for it.
    pub target_unknown: bool,
}

/// Where an object goes in the order of applying.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub stage: i32,
    /// Orders kinds within the stage.
    pub rank: i32,
    /// Later stages wait until the object is healthy.
    pub awaited: bool,
}

/// A field manager whose fields we make our own, so that those which Git lacks disappear.
#[derive(Clone, Debug)]
pub struct Takeover {
    pub prefix: String,
    /// Also its server-side applies, and not only its updates.
    pub applies: bool,
    /// Only from an object that does not carry the unit's labels yet.
    pub on_adoption_only: bool,
    pub only_with_label: Option<&'static str>,
}

impl Takeover {
    pub(crate) fn covers(
        &self,
        manager: &Manager,
        adopting: bool,
        has_label: impl Fn(&str) -> bool,
    ) -> bool {
        manager.name.starts_with(&self.prefix)
            && !manager.subresource
            && (self.applies || !manager.applies)
            && (adopting || !self.on_adoption_only)
            && self.only_with_label.is_none_or(has_label)
    }
}

/// How a dialect marks and orders objects. The same for all of its units.
pub struct Conventions {
    pub field_manager: &'static str,
    /// Managers that write the units' objects for us, by whatever kind of request.
    pub delegates: Vec<&'static str>,
    /// The kinds whose objects are units themselves.
    pub unit_kinds: Vec<GroupKind>,
    /// The names of the dialect's CRDs. Deleting one would tear down every unit.
    pub own_crds: Vec<String>,
    /// They cover the keys of the owner's marks and of all switches. The first is the dialect's own.
    pub mark_prefixes: Vec<&'static str>,
    /// Neither applied nor pruned.
    pub ignore: Vec<Switch>,
    /// Never pruned.
    pub keep: Vec<Switch>,
    /// Created, and then left alone.
    pub create_only: Vec<Switch>,
    /// Other managers keep their fields.
    pub merge: Vec<Switch>,
    pub force: Vec<Switch>,
    pub takeovers: Vec<Takeover>,
    /// Bookkeeping of earlier tools, removed when their fields are taken over.
    pub leftover_labels: Vec<&'static str>,
    pub leftover_annotations: Vec<&'static str>,
    pub place: Box<dyn Fn(&GroupKind) -> Place + Send + Sync>,
}

#[cfg(test)]
pub(crate) mod sample {
    use super::*;

    pub fn id(kind: &str, name: &str) -> ObjectId {
        ObjectId::new(GroupKind::new("", kind), "shop", name)
    }

    pub fn unit(name: &str) -> Unit {
        let switch = |key| vec![Switch { key, value: "yes" }];
        let conventions = Conventions {
            field_manager: "us",
            delegates: Vec::new(),
            unit_kinds: vec![GroupKind::new("", "Unit")],
            own_crds: Vec::new(),
            mark_prefixes: vec!["test/"],
            ignore: switch("test/ignore"),
            keep: switch("test/keep"),
            create_only: switch("test/create-only"),
            merge: switch("test/merge"),
            force: switch("test/force"),
            takeovers: vec![Takeover {
                prefix: "kubectl".into(),
                applies: true,
                on_adoption_only: false,
                only_with_label: None,
            }],
            leftover_labels: Vec::new(),
            leftover_annotations: Vec::new(),
            place: Box::new(|_| Place {
                stage: 0,
                rank: 0,
                awaited: false,
            }),
        };
        Unit {
            id: id("Unit", name),
            uid: name.into(),
            api_version: "v1".into(),
            generation: 1,
            conventions: Arc::new(conventions),
            owner_labels: vec![("test/owner".into(), name.into())],
            source: id("Source", "git"),
            more_sources: Vec::new(),
            site: "".into(),
            cluster: None,
            syncing: None,
            work: Work::Objects(Arc::default()),
            default_namespace: None,
            acting_as: None,
            needs: Vec::new(),
            gates: Vec::new(),
            ignore: Vec::new(),
            policy: Policy {
                prune: true,
                teardown: Teardown::Delete,
                ..Policy::default()
            },
            request: None,
            suspended: false,
            pause: None,
            deleting: false,
            stall: None,
            warnings: Vec::new(),
        }
    }

    /// A live object with these labels, last written by `manager`.
    pub fn seen(labels: serde_json::Value, manager: &str) -> Arc<crate::live::Seen> {
        let object = serde_json::json!({"metadata": {
            "uid": "u1",
            "resourceVersion": "7",
            "labels": labels,
            "annotations": labels,
            "managedFields": [{"manager": manager, "operation": "Update"}],
        }});
        let interests = crate::live::Interests {
            field_managers: vec!["us"],
            delegates: Vec::new(),
            mark_prefixes: vec!["test/", crate::marks::OWN_PREFIX],
        };
        let kind = GroupKind::new("", "Service");
        Arc::new(crate::live::Seen::of(
            &object,
            &crate::cluster::Resource::namespaced(kind, "v1", "services"),
            crate::cluster::Detail::Full,
            &interests,
            &[],
        ))
    }
}
