//! Status conditions, and the names of those that commands and dialects share.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::is_default;

pub const READY: &str = "Ready";
pub const RECONCILING: &str = "Reconciling";
pub const STALLED: &str = "Stalled";
/// The reason of a unit that waits for another. For an Application it is a type of condition.
pub const DEPENDENCY_NOT_READY: &str = "DependencyNotReady";
pub const HEALTHY: &str = "Healthy";

pub const PRUNE_PENDING: &str = "PrunePending";
pub const HELD: &str = "Held";
pub const CONFLICT: &str = "Conflict";
pub const CONTESTED: &str = "Contested";
pub const SKIPPED: &str = "Skipped";
pub const PAUSED: &str = "Paused";
pub const WARNING: &str = "Warning";

/// The conditions that only hawser writes. Each is present, and true, only while it applies.
pub const NOTICES: [&str; 7] = [
    HELD,
    CONFLICT,
    CONTESTED,
    PRUNE_PENDING,
    PAUSED,
    SKIPPED,
    WARNING,
];

/// The server refuses a status whose message is longer.
pub const MAX_MESSAGE_LENGTH: usize = 32768;

const TYPE_PATTERN: &str = r"^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$";
const REASON_PATTERN: &str = r"^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$";

/// One fact about the state of a resource.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    /// The fact's name, such as Ready.
    #[serde(rename = "type")]
    #[schemars(length(max = 316), pattern(TYPE_PATTERN))]
    pub type_: String,
    /// Whether the fact holds.
    #[schemars(extend("enum" = ["True", "False", "Unknown"]))]
    pub status: String,
    /// The cause as one word, for programs.
    #[schemars(length(min = 1, max = 1024), pattern(REASON_PATTERN))]
    pub reason: String,
    /// The cause, for people.
    #[schemars(length(max = MAX_MESSAGE_LENGTH))]
    pub message: String,
    /// When `status` last took another value.
    #[schemars(extend("format" = "date-time"))]
    pub last_transition_time: String,
    /// The generation of the spec that this was found for.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("minimum" = 0))]
    pub observed_generation: i64,
}
