//! How a unit prunes, waits and goes.

use std::sync::Arc;
use std::time::Duration;

use manifest::{Digest, GroupKind, ObjectId};
use serde_json::Value;

use crate::cluster::Detail;
use crate::health::Health;
use crate::live::watch_detail;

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
