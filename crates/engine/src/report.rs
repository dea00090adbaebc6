//! What a unit has come to, for its dialect to store and for others to show.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use futures::future::BoxFuture;
use manifest::{Digest, ObjectId};

use crate::cluster::ApiError;
use crate::helm::Record;
use crate::history::Troubles;
use crate::unit::Stall;

/// The objects that a unit owns, each with the API version that it was applied at.
///
/// It may list too much, never too little: an id is saved before its object is applied and dropped
/// only once the delete is confirmed. A crash therefore leaves no orphan.
pub type Inventory = BTreeMap<ObjectId, Arc<str>>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Report {
    pub generation: i64,
    /// The last request that has been dealt with.
    pub request: Option<Arc<str>>,
    pub outcome: Outcome,
    /// The revision that the outcome is about, once it got as far as rendering.
    pub revision: Option<Arc<str>>,
    /// What that revision was built from, if its source says.
    pub origin: Option<Arc<str>>,
    /// Present once the render has been applied, or tried.
    pub delivery: Option<Delivery>,
    pub inventory: Arc<Inventory>,
    pub notices: Vec<Notice>,
    /// Present if the unit is a Helm release.
    pub release: Option<Box<Record>>,
    /// Present if the unit is a Terraform workspace, once its record has been read.
    pub terraform: Option<Box<crate::terraform::Record>>,
    /// Present if the unit syncs by operations.
    pub sync: Option<Box<crate::sync::State>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Delivery {
    /// Names the rendered objects. Secrets enter it keyed by their UIDs.
    pub digest: Digest,
    /// Covers the live objects too. While it matches, a restart sends no request for them.
    pub seal: Digest,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// Nothing to say yet: the last outcome stands.
    Pending,
    Ready {
        health_checked: bool,
    },
    /// Writing, or about to try again.
    Applying(String),
    AwaitingHealth(String),
    AwaitingDependency(String),
    /// Objects differ from the render, and stay so until an operation begins.
    OutOfSync(String),
    Failed(Phase, String),
    /// The guard holds a step, and the rest cannot go ahead without it.
    Held(String),
    Stalled {
        reason: &'static str,
        message: String,
    },
    Suspended,
    TearingDown(String),
    /// The unit is being deleted and has nothing more to do.
    Released,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Source,
    Render,
    Apply,
    Prune,
    Health,
    /// A run of Helm, of which the release's record has a note.
    Release,
}

/// The reasons with which a driver stalls after a failure, for a dialect that words them otherwise.
pub const RETRIES_EXCEEDED: &str = "RetriesExceeded";
pub const NO_ROLLBACK_TARGET: &str = "MissingRollbackTarget";

impl From<&Stall> for Outcome {
    fn from(stall: &Stall) -> Self {
        Self::Stalled {
            reason: stall.reason,
            message: stall.message.clone(),
        }
    }
}

impl Outcome {
    pub fn is_ready(&self) -> bool {
        matches!(self, Self::Ready { .. })
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Pending => "starting",
            Self::Ready { .. } => "ready",
            Self::Suspended => "suspended",
            Self::Released => "deleted",
            Self::Applying(message)
            | Self::AwaitingHealth(message)
            | Self::AwaitingDependency(message)
            | Self::OutOfSync(message)
            | Self::Failed(_, message)
            | Self::Held(message)
            | Self::Stalled { message, .. }
            | Self::TearingDown(message) => message,
        })
    }
}

/// Something that the user should know, whatever the outcome.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Notice {
    pub topic: Topic,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Topic {
    PrunePending,
    /// The guard holds a step.
    Held,
    /// Two units render one object differently.
    Conflict,
    /// Another writer keeps undoing our fields.
    Contested,
    Skipped,
    Paused,
    /// Several sources give one object, and the last counts.
    Repeated,
    Warning,
}

/// A write that was made.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    pub object: ObjectId,
    pub verb: Verb,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    Created,
    Configured,
    /// Drift was undone.
    Restored,
    Deleted,
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verb = match self.verb {
            Verb::Created => "created",
            Verb::Configured => "configured",
            Verb::Restored => "configured (drift undone)",
            Verb::Deleted => "deleted",
        };
        write!(f, "{} {verb}", self.object)
    }
}

/// What the last run left in the unit's status.
#[derive(Clone, Debug, Default)]
pub struct Stored {
    pub inventory: Inventory,
    pub seal: Option<String>,
    /// The last revision that the unit was ready at.
    pub applied: Option<Arc<str>>,
    pub ready: bool,
    pub failed_in: Option<Phase>,
    /// A broken unit was holding a prune.
    pub prune_held: bool,
    pub release: Record,
    pub operation: Option<Box<crate::sync::Operation>>,
    pub troubles: Troubles,
}

#[derive(Debug, thiserror::Error)]
pub enum SaveError {
    #[error("someone else changed the inventory")]
    InventoryChanged(Inventory),
    #[error(transparent)]
    Api(#[from] ApiError),
}

/// Where a unit's reports are stored. A dialect implements it over the resource's status.
pub trait Ledger: Send + Sync {
    /// Returns only once the inventory is durable, and deleting the unit would wait for us.
    fn save<'a>(
        &'a mut self,
        report: &'a Report,
        changes: &'a [Change],
    ) -> BoxFuture<'a, Result<(), SaveError>>;
}

/// Joins items for a message that stays readable however many there are.
pub fn summarize(items: impl IntoIterator<Item = impl fmt::Display>) -> String {
    const SHOWN: usize = 10;
    let mut items = items.into_iter();
    let mut shown: Vec<String> = items
        .by_ref()
        .take(SHOWN)
        .map(|item| item.to_string())
        .collect();
    match items.count() {
        0 => {}
        more => shown.push(format!("and {more} more")),
    }
    shown.join("; ")
}
