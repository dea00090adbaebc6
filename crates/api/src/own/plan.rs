//! A Plan: steps that the guard has stopped, for a person to read.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::guard::Verdict;
use super::history::UnitName;
use crate::is_default;

/// The words of [`PlanStatus::phase`].
pub mod phase {
    pub const WAITING: &str = "Waiting";
    pub const APPROVED: &str = "Approved";
    pub const DENIED: &str = "Denied";
}

#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "hawser.dev",
    version = "v1alpha1",
    kind = "Plan",
    doc = "Steps that hawser's guard holds or denies. `hawser plans` shows them.",
    namespaced,
    status = "PlanStatus",
    printcolumn(name = "Unit", type_ = "string", json_path = ".spec.unit.name"),
    printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"),
    printcolumn(name = "Summary", type_ = "string", json_path = ".spec.summary"),
    printcolumn(
        name = "Age",
        type_ = "date",
        json_path = ".metadata.creationTimestamp"
    )
)]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "self == oldSelf", "message": "a plan cannot be changed"}
]))]
#[serde(rename_all = "camelCase")]
pub struct PlanSpec {
    /// A digest of what the plan does, and not of the commit that led to it.
    pub id: String,
    pub unit: UnitName,
    /// The part of the unit's work: apply, prune, or a run of Helm or Terraform.
    pub part: String,
    /// Of the unit's source, when the plan was made.
    #[serde(default, skip_serializing_if = "is_default")]
    pub revision: String,
    /// Such as `2 to delete, 1 to replace`.
    pub summary: String,
    /// The steps that are stopped, up to a hundred.
    pub steps: Vec<Step>,
    /// How many more are stopped. The diff has all.
    #[serde(default, skip_serializing_if = "is_default")]
    pub more_steps: i64,
    /// Says so if the prune is held for its size.
    #[serde(default, skip_serializing_if = "is_default")]
    pub loss: String,
    /// The ids of all that an approval lets through. There are none if the plan is denied.
    #[serde(default, skip_serializing_if = "is_default")]
    pub grants: Vec<String>,
    /// With secret values masked.
    #[serde(default, skip_serializing_if = "is_default")]
    pub diff: String,
    /// The PlanPages in which the diff goes on, in order.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pages: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Step {
    /// create, update, replace or delete. It is `apply` if the plan is held as a whole.
    pub action: String,
    /// An object as Kind/namespace/name, or a Terraform address.
    pub subject: String,
    pub verdict: Verdict,
    pub reason: String,
    /// What else would go with it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reach: Vec<String>,
}

/// For display only: the controller goes by the Approval itself.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct PlanStatus {
    /// Waiting, Approved or Denied.
    pub phase: String,
    #[serde(skip_serializing_if = "is_default")]
    pub approver: String,
}

#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "hawser.dev",
    version = "v1alpha1",
    kind = "PlanPage",
    doc = "A further piece of a Plan's diff.",
    namespaced
)]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "self == oldSelf", "message": "a plan cannot be changed"}
]))]
pub struct PlanPageSpec {
    pub diff: String,
}
