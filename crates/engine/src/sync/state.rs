//! What a unit that syncs by operations reports: how the cluster compares, and its last operation.

use std::collections::HashSet;
use std::sync::Arc;

use jiff::Timestamp;
use manifest::ObjectId;

use super::{HookPhase, Retention};
use crate::health::Health;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct State {
    /// `None` if the pass did not get that far.
    pub comparison: Option<Comparison>,
    pub operation: Option<Operation>,
    /// The id of the last order that was taken up.
    pub last_order: Option<i64>,
    /// Why automation leaves a difference alone.
    pub objection: Option<String>,
    /// Whether a deletion would have hooks to run before the objects go, and after.
    pub farewell: Option<(bool, bool)>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Comparison {
    pub subject: Arc<str>,
    pub revision: Arc<str>,
    pub objects: Vec<Compared>,
    /// An operation has work that no object shows: a managed namespace to apply, or Helm to run.
    pub has_other_difference: bool,
    /// Those of the rendered workloads.
    pub images: Arc<[String]>,
    /// The tool that rendered each source.
    pub source_types: Vec<&'static str>,
}

impl Comparison {
    pub fn is_synced(&self) -> bool {
        !self.has_other_difference
            && self.objects.iter().all(|object| match object.standing {
                Standing::Same | Standing::Hook => true,
                Standing::Differs | Standing::Missing => false,
                Standing::Extra { may_linger, .. } => may_linger,
            })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Compared {
    pub id: ObjectId,
    pub version: Arc<str>,
    pub standing: Standing,
    pub wave: i32,
    /// `None` if it does not exist.
    pub health: Option<Health>,
    /// Its health is part of the unit's.
    pub counts: bool,
    /// It is deleted only once someone confirms that.
    pub asks_confirmation: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    Same,
    Differs,
    Missing,
    /// It is the unit's, and no longer rendered.
    Extra {
        retention: Retention,
        may_linger: bool,
        is_going: bool,
    },
    /// What a hook has left. Only a teardown deletes it.
    Hook,
}

impl Standing {
    pub fn is_rendered(self) -> bool {
        self == Self::Same || self.needs_writing()
    }

    pub(crate) fn needs_writing(self) -> bool {
        matches!(self, Self::Differs | Self::Missing)
    }

    pub(crate) fn needs_pruning(self) -> bool {
        matches!(self, Self::Extra { retention, is_going: false, .. } if retention != Retention::Keep)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Operation {
    pub trigger: Trigger,
    pub subject: Arc<str>,
    pub revision: Arc<str>,
    pub prunes: bool,
    pub is_dry_run: bool,
    pub runs_hooks: bool,
    /// See [`super::Order::only`].
    pub only: Vec<ObjectId>,
    pub progress: Progress,
    pub message: String,
    pub retries: u32,
    pub started_at: Timestamp,
    pub finished_at: Option<Timestamp>,
    pub hooks: Vec<HookRun>,
    /// What came of each object, with its API version. Empty until the end. After a restart
    /// it has only what was not pruned.
    pub effects: Arc<[(ObjectId, Arc<str>, Effect)]>,
}

/// Begins the message of an operation that a newer one has ended.
pub(crate) const SUPERSEDED: &str = "superseded by";

impl Operation {
    /// What it was to prune and could not yet. Nothing else goes without another operation.
    pub(crate) fn owed(&self) -> HashSet<&ObjectId> {
        let is_owed = |effect: &Effect| self.prunes && *effect == Effect::NotPruned;
        let owed = self.effects.iter().filter(|(.., effect)| is_owed(effect));
        owed.map(|(id, ..)| id).collect()
    }

    /// Whether it is `earlier` once more, with only more of it pruned.
    pub fn amends(&self, earlier: &Self) -> bool {
        let effects = earlier.effects.clone();
        !self.is_running()
            && self.effects != effects
            && *earlier
                == Self {
                    effects,
                    ..self.clone()
                }
    }

    pub(crate) fn note_pruned(&mut self, is_gone: impl Fn(&ObjectId) -> bool) {
        let amend = |(id, version, effect): &(ObjectId, Arc<str>, Effect)| {
            let effect = match effect {
                Effect::NotPruned if is_gone(id) => Effect::Pruned,
                other => other.clone(),
            };
            (id.clone(), version.clone(), effect)
        };
        self.effects = self.effects.iter().map(amend).collect();
    }

    pub(crate) fn was_superseded(&self) -> bool {
        self.progress == Progress::Failed && self.message.starts_with(SUPERSEDED)
    }

    /// Whether it could have changed anything.
    pub(crate) fn is_attempt(&self) -> bool {
        !self.is_dry_run && self.progress != Progress::Refused
    }

    pub fn is_ordered(&self) -> bool {
        matches!(self.trigger, Trigger::Order { .. })
    }

    pub fn is_running(&self) -> bool {
        self.progress == Progress::Running
    }

    pub(crate) fn covers(&self, id: &ObjectId) -> bool {
        self.only.is_empty()
            || self.only.iter().any(|it| {
                (&it.kind, &it.name) == (&id.kind, &id.name)
                    && (it.namespace.is_empty() || it.namespace == id.namespace)
            })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Trigger {
    Order {
        id: i64,
        text: Arc<str>,
    },
    /// A new revision or spec.
    Change,
    Drift,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    Running,
    Succeeded,
    Failed,
    /// It could not begin.
    Refused,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HookRun {
    pub id: ObjectId,
    pub version: Arc<str>,
    pub phase: HookPhase,
    pub progress: Progress,
    pub message: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Effect {
    Applied,
    Unchanged,
    Refused(String),
    Pruned,
    NotPruned,
}
