//! The status of a Kustomization.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Inventory;
use crate::{Condition, is_default};

/// What was applied, and how that went.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct KustomizationStatus {
    /// The generation of the spec that this status is for.
    #[serde(default, skip_serializing_if = "is_default")]
    pub observed_generation: i64,
    /// The present state.
    #[serde(default, skip_serializing_if = "is_default")]
    pub conditions: Vec<Condition>,
    /// The last value of the annotation reconcile.fluxcd.io/requestedAt that was acted on.
    #[serde(default, skip_serializing_if = "is_default")]
    pub last_handled_reconcile_at: Option<String>,
    /// The last revision of the source that was applied with success.
    #[serde(default, skip_serializing_if = "is_default")]
    pub last_applied_revision: Option<String>,
    /// The revision that the applied artifact was itself made from, if it states one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub last_applied_origin_revision: Option<String>,
    /// The last revision of the source that was tried.
    #[serde(default, skip_serializing_if = "is_default")]
    pub last_attempted_revision: Option<String>,
    /// The objects that this unit manages.
    #[serde(default, skip_serializing_if = "is_default")]
    pub inventory: Option<Inventory>,
    /// The latest distinct results, newest first.
    #[serde(default, skip_serializing_if = "is_default")]
    pub history: Vec<Snapshot>,
}

/// The runs that had one set of objects and one result.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Snapshot {
    /// A digest of the built objects.
    pub digest: String,
    /// When the first of these runs ended.
    #[schemars(extend("format" = "date-time"))]
    pub first_reconciled: String,
    /// When the last one ended.
    #[schemars(extend("format" = "date-time"))]
    pub last_reconciled: String,
    /// How long the last one took.
    pub last_reconciled_duration: String,
    /// The reason of its Ready condition.
    pub last_reconciled_status: String,
    /// The number of runs.
    pub total_reconciliations: i64,
    /// Further facts, such as the revision.
    #[serde(default, skip_serializing_if = "is_default")]
    pub metadata: BTreeMap<String, String>,
}
