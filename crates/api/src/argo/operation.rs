//! A sync that someone has asked an Application for.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{NamedValue, Source};
use crate::is_default;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Operation {
    #[serde(default, skip_serializing_if = "is_default")]
    pub sync: Option<SyncOperation>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub initiated_by: Initiator,
    #[serde(default, skip_serializing_if = "is_default")]
    pub info: Vec<NamedValue>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub retry: Retry,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Initiator {
    #[serde(default, skip_serializing_if = "is_default")]
    pub username: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub automated: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SyncOperation {
    /// In place of the source's `targetRevision`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub revision: String,
    /// One for each of `sources`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub revisions: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub prune: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub dry_run: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub sync_strategy: Option<SyncStrategy>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub sync_options: Vec<String>,
    /// The only objects to sync.
    #[serde(default, skip_serializing_if = "is_default")]
    pub resources: Vec<SyncResource>,
    /// In place of the spec's, as in a rollback.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(schema_with = "crate::schema::any_object")]
    pub source: Option<Source>,
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(schema_with = "crate::schema::list_of_anything")]
    pub sources: Vec<Source>,
    /// Objects to sync in place of the sources'.
    #[serde(default, skip_serializing_if = "is_default")]
    pub manifests: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub auto_heal_attempts_count: i64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SyncStrategy {
    /// Runs no hooks.
    #[serde(default, skip_serializing_if = "is_default")]
    pub apply: Option<Force>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub hook: Option<Force>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Force {
    #[serde(default, skip_serializing_if = "is_default")]
    pub force: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SyncResource {
    #[serde(default, skip_serializing_if = "is_default")]
    pub group: String,
    #[serde(default)]
    #[schemars(!default)]
    pub kind: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub namespace: String,
    #[serde(default)]
    #[schemars(!default)]
    pub name: String,
}

/// What follows a failed sync.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Retry {
    /// How many more tries. Below zero there is no limit.
    #[serde(default, skip_serializing_if = "is_default")]
    pub limit: i64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub backoff: Option<Backoff>,
    /// Tries the newest revision, not the one that failed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub refresh: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Backoff {
    /// The first wait, in seconds unless it has a unit.
    #[serde(default, skip_serializing_if = "is_default")]
    pub duration: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub factor: Option<i64>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub max_duration: String,
}
