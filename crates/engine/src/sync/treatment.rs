//! How a dialect reads and marks single objects, where that depends on the unit.

use manifest::{Digest, ObjectId};
use serde_json::Value;

use crate::marks::Marks;

pub trait Treatment: Send + Sync {
    /// Equal for two that sign, exclude and ignore alike.
    fn id(&self) -> Digest;

    /// Marks the manifest as the unit's. `id` has a namespace only if its kind does.
    fn sign(&self, id: &ObjectId, manifest: &mut Value);

    /// Whether a live object carries those marks. One that does not is never pruned.
    fn owns(&self, id: &ObjectId, marks: &Marks) -> bool;

    fn wishes(&self, marks: &Marks) -> Wishes;

    /// Keeps a hook that the peer began, and only the peer would remove it.
    fn hook_finalizer(&self) -> &'static str;

    /// Why the object is neither applied nor pruned.
    fn excludes(&self, id: &ObjectId) -> Option<&'static str>;

    /// Why the unit may neither write nor delete the object.
    fn forbids(&self, id: &ObjectId) -> Option<String>;

    /// Whether [`Self::ignored`] can name any field of the object.
    fn ignores_some_of(&self, id: &ObjectId) -> bool;

    /// JSON pointers to the fields that may differ.
    fn ignored(&self, id: &ObjectId, desired: &Value, live: &Value) -> Vec<String>;
}

/// What an object's marks ask for.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Wishes {
    pub role: Role,
    pub wave: i32,
    pub on_prune: Retention,
    pub on_teardown: Retention,
    /// It is pruned only once the rendered objects are healthy.
    pub goes_last: bool,
    /// Each operation deletes it and makes it anew.
    pub recreates: bool,
    /// The unit is in sync even while the object is left over.
    pub may_linger: bool,
    pub hides_health: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Role {
    #[default]
    Object,
    Hook(HookRules),
    Skipped,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct HookRules {
    pub phases: Vec<HookPhase>,
    pub goes_before_next: bool,
    pub goes_on_success: bool,
    pub goes_on_failure: bool,
}

impl HookRules {
    pub(crate) fn goes_after(&self, success: bool) -> bool {
        if success {
            self.goes_on_success
        } else {
            self.goes_on_failure
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum HookPhase {
    PreSync,
    Sync,
    PostSync,
    SyncFail,
    PreDelete,
    PostDelete,
}

impl HookPhase {
    pub const ALL: [Self; 6] = [
        Self::PreSync,
        Self::Sync,
        Self::PostSync,
        Self::SyncFail,
        Self::PreDelete,
        Self::PostDelete,
    ];

    pub fn word(self) -> &'static str {
        match self {
            Self::PreSync => "PreSync",
            Self::Sync => "Sync",
            Self::PostSync => "PostSync",
            Self::SyncFail => "SyncFail",
            Self::PreDelete => "PreDelete",
            Self::PostDelete => "PostDelete",
        }
    }

    pub fn parse(word: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|phase| phase.word() == word)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Retention {
    #[default]
    Delete,
    Keep,
    /// It goes once someone has confirmed that.
    Confirm,
}
