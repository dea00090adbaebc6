//! An AppProject: what its Applications may read, where they may write, and when.

use std::collections::BTreeMap;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Destination;
use crate::is_default;

#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "argoproj.io",
    version = "v1alpha1",
    kind = "AppProject",
    namespaced,
    shortname = "appproj",
    shortname = "appprojs",
    derive = "Default",
    derive = "PartialEq",
    attr = "cfg_attr(true, serde(default))"
)]
#[serde(rename_all = "camelCase")]
pub struct AppProjectSpec {
    #[serde(default, skip_serializing_if = "is_default")]
    pub description: String,
    /// Globs of repositories. One that begins with `!` denies.
    #[serde(default, skip_serializing_if = "is_default")]
    pub source_repos: Vec<String>,
    /// The other namespaces that its Applications may be in.
    #[serde(default, skip_serializing_if = "is_default")]
    pub source_namespaces: Vec<String>,
    /// Globs of clusters and namespaces.
    #[serde(default, skip_serializing_if = "is_default")]
    pub destinations: Vec<Destination>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub destination_service_accounts: Vec<DestinationServiceAccount>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub permit_only_project_scoped_clusters: bool,
    /// The cluster-scoped kinds allowed. By default none.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cluster_resource_whitelist: Vec<KindPattern>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub cluster_resource_blacklist: Vec<KindPattern>,
    /// The namespaced kinds allowed. By default all.
    #[serde(default, skip_serializing_if = "is_default")]
    pub namespace_resource_whitelist: Option<Vec<KindPattern>>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub namespace_resource_blacklist: Vec<KindPattern>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub sync_windows: Vec<SyncWindow>,
    /// GnuPG keys, one of which must have signed each commit.
    #[serde(default, skip_serializing_if = "is_default")]
    pub signature_keys: Vec<SignatureKey>,
    /// Rules for signatures, by repository.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(schema_with = "crate::schema::any_object")]
    pub source_integrity: Option<Value>,
    /// Warnings about objects that no Application owns.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(schema_with = "crate::schema::any_object")]
    pub orphaned_resources: Option<Value>,
    /// Rights in Argo CD's API server.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(schema_with = "crate::schema::list_of_anything")]
    pub roles: Vec<Value>,
    /// Fields that this version does not know.
    #[serde(flatten)]
    #[schemars(skip)]
    pub unknown: BTreeMap<String, Value>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct KindPattern {
    #[serde(default)]
    #[schemars(!default)]
    pub group: String,
    #[serde(default)]
    #[schemars(!default)]
    pub kind: String,
    /// Counts for cluster-scoped kinds only.
    #[serde(default, skip_serializing_if = "is_default")]
    pub name: String,
}

/// Whom a sync to a destination acts as.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DestinationServiceAccount {
    #[serde(default)]
    #[schemars(!default)]
    pub server: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub namespace: String,
    #[serde(default)]
    #[schemars(!default)]
    pub default_service_account: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SignatureKey {
    #[serde(rename = "keyID", default)]
    #[schemars(!default)]
    pub key_id: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SyncWindow {
    /// `allow` or `deny`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub kind: String,
    /// When it opens, as in cron.
    #[serde(default, skip_serializing_if = "is_default")]
    pub schedule: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub duration: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub time_zone: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub applications: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub namespaces: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub clusters: Vec<String>,
    /// Asks for a match in each of the three lists that is set, not in any.
    #[serde(default, skip_serializing_if = "is_default")]
    pub and_operator: bool,
    /// Lets a sync that someone asks for pass.
    #[serde(default, skip_serializing_if = "is_default")]
    pub manual_sync: bool,
    /// Lets a sync that has begun finish.
    #[serde(default, skip_serializing_if = "is_default")]
    pub sync_overrun: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub description: String,
}
