//! An ApplicationSet: generators of parameters, and a template that makes an Application of each.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::ApplicationSpec;
use crate::is_default;

#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "argoproj.io",
    version = "v1alpha1",
    kind = "ApplicationSet",
    namespaced,
    shortname = "appset",
    shortname = "appsets",
    status = "ApplicationSetStatus",
    derive = "Default",
    derive = "PartialEq",
    attr = "cfg_attr(true, serde(default))"
)]
#[serde(rename_all = "camelCase")]
pub struct ApplicationSetSpec {
    /// Each is one of list, clusters, git, matrix and merge, and may have a selector.
    #[serde(default)]
    #[schemars(!default)]
    #[schemars(schema_with = "crate::schema::list_of_anything")]
    pub generators: Vec<Value>,
    #[serde(default)]
    #[schemars(!default)]
    pub template: Template,
    /// A template of YAML to merge into each Application.
    #[serde(default, skip_serializing_if = "is_default")]
    pub template_patch: Option<String>,
    /// Reads the templates as Go's, not as `{{name}}`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub go_template: bool,
    /// Such as `missingkey=error`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub go_template_options: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub sync_policy: Option<SetSyncPolicy>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub strategy: Option<Strategy>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub preserved_fields: Option<PreservedFields>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub ignore_application_differences: Vec<IgnoreApplicationDifferences>,
    /// Has no effect: nested selectors always apply.
    #[serde(default, skip_serializing_if = "is_default")]
    pub apply_nested_selectors: bool,
    /// Fields that this version does not know.
    #[serde(flatten)]
    #[schemars(skip)]
    pub unknown: BTreeMap<String, Value>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Template {
    #[serde(default)]
    #[schemars(!default)]
    pub metadata: TemplateMetadata,
    #[serde(default)]
    #[schemars(!default)]
    pub spec: ApplicationSpec,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TemplateMetadata {
    #[serde(default, skip_serializing_if = "is_default")]
    pub name: String,
    /// Has no effect: an Application is made beside its set.
    #[serde(default, skip_serializing_if = "is_default")]
    pub namespace: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub labels: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub annotations: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub finalizers: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SetSyncPolicy {
    /// `sync`, `create-only`, `create-update` or `create-delete`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub applications_sync: String,
    /// Adds no finalizer, so that a deleted Application leaves its objects.
    #[serde(default, skip_serializing_if = "is_default")]
    pub preserve_resources_on_deletion: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Strategy {
    /// `AllAtOnce` or `RollingSync`.
    #[serde(rename = "type", default, skip_serializing_if = "is_default")]
    pub type_: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub rolling_sync: Option<RollingSync>,
    /// `AllAtOnce` or `Reverse`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub deletion_order: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RollingSync {
    #[serde(default, skip_serializing_if = "is_default")]
    pub steps: Vec<RolloutStep>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RolloutStep {
    /// Picks Applications by their labels.
    #[serde(default, skip_serializing_if = "is_default")]
    pub match_expressions: Vec<MatchExpression>,
    /// How many of them sync at once: a number or a percentage.
    #[serde(default, skip_serializing_if = "is_default")]
    pub max_update: Option<IntOrString>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MatchExpression {
    #[serde(default, skip_serializing_if = "is_default")]
    pub key: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub operator: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub values: Vec<String>,
}

/// Keys that others may set on the Applications.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PreservedFields {
    #[serde(default, skip_serializing_if = "is_default")]
    pub annotations: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub labels: Vec<String>,
}

/// Fields of the Applications that others may change.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct IgnoreApplicationDifferences {
    #[serde(default, skip_serializing_if = "is_default")]
    pub name: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub json_pointers: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub jq_path_expressions: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ApplicationSetStatus {
    #[serde(default, skip_serializing_if = "is_default")]
    pub conditions: Vec<SetCondition>,
    /// Where each Application is in a RollingSync.
    #[serde(default, skip_serializing_if = "is_default")]
    pub application_status: Vec<RolloutStatus>,
    /// The Applications, with their sync status and health.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(schema_with = "crate::schema::list_of_anything")]
    pub resources: Vec<Value>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub resources_count: i64,
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(schema_with = "crate::schema::any_object")]
    pub health: Option<Value>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SetCondition {
    #[serde(rename = "type", default)]
    #[schemars(!default)]
    pub type_: String,
    #[serde(default)]
    #[schemars(!default)]
    pub status: String,
    #[serde(default)]
    #[schemars(!default)]
    pub reason: String,
    #[serde(default)]
    #[schemars(!default)]
    pub message: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub last_transition_time: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RolloutStatus {
    #[serde(default)]
    #[schemars(!default)]
    pub application: String,
    /// Waiting, Pending, Progressing or Healthy.
    #[serde(default)]
    #[schemars(!default)]
    pub status: String,
    #[serde(default)]
    #[schemars(!default)]
    pub step: String,
    #[serde(default)]
    #[schemars(!default)]
    pub message: String,
    #[serde(default)]
    #[schemars(!default)]
    pub target_revisions: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub last_transition_time: String,
}
