//! The status of tofu-controller's Terraform.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Condition, is_default};

/// What a Terraform has come to.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TerraformStatus {
    /// The generation of the spec that was last dealt with.
    #[serde(default, skip_serializing_if = "is_default")]
    pub observed_generation: i64,
    /// Ready, and the results of the last plan, apply and health check.
    #[serde(default, skip_serializing_if = "is_default")]
    pub conditions: Vec<Condition>,
    /// The last request for a reconciliation that was dealt with.
    #[serde(default, skip_serializing_if = "is_default")]
    pub last_handled_reconcile_at: Option<String>,
    /// The revision that the resources were last found to match.
    #[serde(default, skip_serializing_if = "is_default")]
    pub last_applied_revision: Option<String>,
    /// The revision that was last tried.
    #[serde(default, skip_serializing_if = "is_default")]
    pub last_attempted_revision: Option<String>,
    /// The revision that was last planned.
    #[serde(default, skip_serializing_if = "is_default")]
    pub last_planned_revision: Option<String>,
    /// The generation of the spec that was last planned.
    #[serde(default, skip_serializing_if = "is_default")]
    pub last_planned_generation: i64,
    /// When the last plan was made.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("format" = "date-time"))]
    pub last_plan_at: Option<String>,
    /// When a run last ended well.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("format" = "date-time"))]
    pub last_successful_reconcile_at: Option<String>,
    /// When drift was last found.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("format" = "date-time"))]
    pub last_drift_detected_at: Option<String>,
    /// When drift was last corrected.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("format" = "date-time"))]
    pub last_applied_by_drift_detection_at: Option<String>,
    /// How many runs have failed in a row.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reconciliation_failures: i64,
    /// The names of the outputs.
    #[serde(default, skip_serializing_if = "is_default")]
    pub available_outputs: Vec<String>,
    /// The plan that waits, and the last one that was applied.
    #[serde(default, skip_serializing_if = "is_default")]
    pub plan: PlanStatus,
    /// The state's lock, while it is in the way.
    #[serde(default, skip_serializing_if = "is_default")]
    pub lock: LockStatus,
    /// The resources, if `enableInventory` asks for them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub inventory: Option<Resources>,
    /// The addresses of the first thousand resources in the state.
    #[serde(default, skip_serializing_if = "is_default")]
    pub resources: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PlanStatus {
    /// The id of the plan that waits.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pending: String,
    /// The id of the last plan that was applied.
    #[serde(default, skip_serializing_if = "is_default")]
    pub last_applied: String,
    /// Whether it destroys all resources.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_destroy_plan: bool,
    /// Whether it corrects drift.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_drift_detection_plan: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LockStatus {
    /// The lock's id.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pending: String,
    /// The id of the lock before it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub last_applied: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Resources {
    /// One for each resource.
    pub entries: Vec<ResourceEntry>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ResourceEntry {
    /// The resource's name.
    pub n: String,
    /// Its type.
    pub t: String,
    /// Its ARN, or else its id.
    pub id: String,
}
