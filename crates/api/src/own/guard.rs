//! A Guard: rules that hold, deny or allow the steps of any unit.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Condition, Duration, is_default};

#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "hawser.dev",
    version = "v1alpha1",
    kind = "Guard",
    doc = "Rules that add to hawser's default guard, or lift it.",
    status = "GuardStatus"
)]
pub struct GuardSpec {
    /// Their order does not matter: deny wins over hold, and hold over allow.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 100))]
    pub rules: Vec<Rule>,
    /// Times at which nothing changes.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 100))]
    pub freezes: Vec<Freeze>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Rule {
    /// CEL over `unit`, `cluster`, `object`, `address`, `resourceType` and `action`. One that does
    /// not name `action` is about deleting and replacing only. An empty one matches all of those.
    #[serde(default, rename = "match", skip_serializing_if = "is_default")]
    pub match_: String,
    pub verdict: Verdict,
    /// Shown with each step that the rule stops.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 300))]
    pub reason: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Freeze {
    /// When it begins, as the five fields of a crontab.
    pub schedule: String,
    pub duration: Duration,
    /// Such as Europe/Berlin. The default is UTC.
    #[serde(default, skip_serializing_if = "is_default")]
    pub time_zone: String,
    /// CEL, as in a rule, over steps of every action. An empty one matches all.
    #[serde(default, rename = "match", skip_serializing_if = "is_default")]
    pub match_: String,
    /// `hold`, the default, or `deny`.
    #[serde(default)]
    pub verdict: Verdict,
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 300))]
    pub reason: String,
}

// From the mildest to the strictest.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Allow,
    #[default]
    Hold,
    Deny,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct GuardStatus {
    pub observed_generation: i64,
    pub conditions: Vec<Condition>,
}
