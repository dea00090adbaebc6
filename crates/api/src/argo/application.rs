//! An Application: sources, a destination, and when to make the one equal the other.

use std::collections::BTreeMap;

use kube::CustomResource;
use kube::core::{ObjectMeta, TypeMeta};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Operation, Retry, Source};
use crate::is_default;

/// It has no status subresource, so every write but one to `metadata` moves its generation.
#[derive(kube::Resource, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[resource(inherit = "BareApplication")]
#[serde(default)]
pub struct Application {
    #[serde(flatten)]
    pub types: Option<TypeMeta>,
    pub metadata: ObjectMeta,
    pub spec: ApplicationSpec,
    /// A sync that someone has asked for.
    #[serde(skip_serializing_if = "is_default")]
    pub operation: Option<Operation>,
    #[serde(skip_serializing_if = "is_default")]
    pub status: Value,
}

#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "argoproj.io",
    version = "v1alpha1",
    kind = "Application",
    root = "BareApplication",
    namespaced,
    shortname = "app",
    shortname = "apps",
    printcolumn(
        name = "Sync Status",
        type_ = "string",
        json_path = ".status.sync.status"
    ),
    printcolumn(
        name = "Health Status",
        type_ = "string",
        json_path = ".status.health.status"
    ),
    printcolumn(
        name = "Revision",
        type_ = "string",
        json_path = ".status.sync.revision",
        priority = 10
    ),
    printcolumn(
        name = "Project",
        type_ = "string",
        json_path = ".spec.project",
        priority = 10
    )
)]
#[serde(rename_all = "camelCase")]
pub struct ApplicationSpec {
    /// The AppProject that says what it may do.
    #[serde(default)]
    #[schemars(!default)]
    pub project: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub source: Option<Source>,
    /// Several sources, used in place of `source`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub sources: Vec<Source>,
    /// Rendering into a branch.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(schema_with = "crate::schema::any_object")]
    pub source_hydrator: Option<Value>,
    #[serde(default)]
    #[schemars(!default)]
    pub destination: Destination,
    #[serde(default, skip_serializing_if = "is_default")]
    pub sync_policy: Option<SyncPolicy>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub ignore_differences: Vec<IgnoreDifferences>,
    /// Notes to show.
    #[serde(default, skip_serializing_if = "is_default")]
    pub info: Vec<NamedValue>,
    /// How many syncs `status.history` keeps. By default 10.
    #[serde(default, skip_serializing_if = "is_default")]
    pub revision_history_limit: Option<i64>,
    /// Fields that this version does not know.
    #[serde(flatten)]
    #[schemars(skip)]
    pub unknown: BTreeMap<String, Value>,
}

impl ApplicationSpec {
    /// `sources` if there are any, else `source`.
    pub fn all_sources(&self) -> &[Source] {
        match self.sources.is_empty() {
            true => self.source.as_slice(),
            false => &self.sources,
        }
    }
}

/// A cluster, by its address or by its name, and a namespace in it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Destination {
    #[serde(default, skip_serializing_if = "is_default")]
    pub server: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub name: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub namespace: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SyncPolicy {
    /// Syncs without being asked.
    #[serde(default, skip_serializing_if = "is_default")]
    pub automated: Option<Automated>,
    /// Each as `Name=value`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub sync_options: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub retry: Option<Retry>,
    /// For the namespace that `CreateNamespace=true` makes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub managed_namespace_metadata: Option<NamespaceMetadata>,
    /// Fields that this version does not know.
    #[serde(flatten)]
    #[schemars(skip)]
    pub unknown: BTreeMap<String, Value>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Automated {
    /// True unless it is set.
    #[serde(default, skip_serializing_if = "is_default")]
    pub enabled: Option<bool>,
    /// Deletes what has left the sources.
    #[serde(default, skip_serializing_if = "is_default")]
    pub prune: Option<bool>,
    /// Undoes changes made in the cluster.
    #[serde(default, skip_serializing_if = "is_default")]
    pub self_heal: Option<bool>,
    /// Lets a prune delete every object.
    #[serde(default, skip_serializing_if = "is_default")]
    pub allow_empty: Option<bool>,
    /// Fields that this version does not know.
    #[serde(flatten)]
    #[schemars(skip)]
    pub unknown: BTreeMap<String, Value>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NamespaceMetadata {
    #[serde(default, skip_serializing_if = "is_default")]
    pub labels: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub annotations: BTreeMap<String, String>,
}

/// Fields that may differ from the sources.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct IgnoreDifferences {
    #[serde(default, skip_serializing_if = "is_default")]
    pub group: String,
    #[serde(default)]
    #[schemars(!default)]
    pub kind: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub namespace: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub name: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub json_pointers: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub jq_path_expressions: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub managed_fields_managers: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NamedValue {
    #[serde(default)]
    #[schemars(!default)]
    pub name: String,
    #[serde(default)]
    #[schemars(!default)]
    pub value: String,
}
