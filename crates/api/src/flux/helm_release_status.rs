//! The status of a HelmRelease.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Inventory;
use crate::{Condition, is_default};

/// What was released, and how that went.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HelmReleaseStatus {
    /// The generation of the spec that this status is for.
    #[serde(default, skip_serializing_if = "is_default")]
    pub observed_generation: i64,
    /// The present state.
    #[serde(default, skip_serializing_if = "is_default")]
    pub conditions: Vec<Condition>,
    /// The namespace and name of the HelmChart that was made for it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub helm_chart: Option<String>,
    /// The namespace of Helm's Secrets.
    #[serde(default, skip_serializing_if = "is_default")]
    pub storage_namespace: Option<String>,
    /// The latest revisions, newest first, back to the one that a rollback would go to.
    #[serde(default, skip_serializing_if = "is_default")]
    pub history: Vec<ReleaseSnapshot>,
    /// The objects of the release, and the chart's CRDs.
    #[serde(default, skip_serializing_if = "is_default")]
    pub inventory: Option<Inventory>,
    /// A digest of the objects as they were last checked for drift. While it matches, a restart
    /// checks none.
    #[serde(default, skip_serializing_if = "is_default")]
    pub seal: Option<String>,
    /// A digest of the post-renderers that the release was made with.
    #[serde(default, skip_serializing_if = "is_default")]
    pub observed_post_renderers_digest: Option<String>,
    /// A digest of the common metadata that the release was made with.
    #[serde(default, skip_serializing_if = "is_default")]
    pub observed_common_metadata_digest: Option<String>,

    /// The last generation of the spec that was tried.
    #[serde(default, skip_serializing_if = "is_default")]
    pub last_attempted_generation: i64,
    /// The last version of the chart that was tried.
    #[serde(default, skip_serializing_if = "is_default")]
    pub last_attempted_revision: Option<String>,
    /// The digest of its artifact in a registry.
    #[serde(default, skip_serializing_if = "is_default")]
    pub last_attempted_revision_digest: Option<String>,
    /// A digest of the last values that were tried.
    #[serde(default, skip_serializing_if = "is_default")]
    pub last_attempted_config_digest: Option<String>,
    /// Whether an install or an upgrade was tried last.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("enum" = ["install", "upgrade"]))]
    pub last_attempted_release_action: Option<String>,
    /// How long that took.
    #[serde(default, skip_serializing_if = "is_default")]
    pub last_attempted_release_action_duration: Option<String>,
    /// All failures since the spec, the chart or the values changed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub failures: i64,
    /// Those that count against the install's retries.
    #[serde(default, skip_serializing_if = "is_default")]
    pub install_failures: i64,
    /// Those that count against the upgrade's retries.
    #[serde(default, skip_serializing_if = "is_default")]
    pub upgrade_failures: i64,

    /// The last value of the annotation reconcile.fluxcd.io/requestedAt that was acted on.
    #[serde(default, skip_serializing_if = "is_default")]
    pub last_handled_reconcile_at: Option<String>,
    /// The same for reconcile.fluxcd.io/forceAt.
    #[serde(default, skip_serializing_if = "is_default")]
    pub last_handled_force_at: Option<String>,
    /// The same for reconcile.fluxcd.io/resetAt.
    #[serde(default, skip_serializing_if = "is_default")]
    pub last_handled_reset_at: Option<String>,
    /// From v2beta1 and v2beta2: the version of the chart that is released.
    #[serde(default, skip_serializing_if = "is_default")]
    pub last_applied_revision: Option<String>,
}

/// One revision of a release.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ReleaseSnapshot {
    /// The format that `digest` is computed in.
    #[serde(default, skip_serializing_if = "is_default")]
    pub api_version: Option<String>,
    /// A digest of Helm's record.
    pub digest: String,
    /// The release's name.
    pub name: String,
    /// The release's namespace.
    pub namespace: String,
    /// The number of the revision.
    pub version: i64,
    /// Its status, in Helm's words.
    pub status: String,
    /// The action that made it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub action: Option<String>,
    /// The chart's name.
    pub chart_name: String,
    /// The chart's version.
    pub chart_version: String,
    /// The version of the application in the chart.
    #[serde(default, skip_serializing_if = "is_default")]
    pub app_version: Option<String>,
    /// A digest of its values.
    pub config_digest: String,
    /// The digest of the chart's artifact in a registry.
    #[serde(default, skip_serializing_if = "is_default")]
    pub oci_digest: Option<String>,
    /// When the release was installed.
    #[schemars(extend("format" = "date-time"))]
    pub first_deployed: String,
    /// When this revision was made.
    #[schemars(extend("format" = "date-time"))]
    pub last_deployed: String,
    /// When it was uninstalled.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("format" = "date-time"))]
    pub deleted: Option<String>,
    /// The result of each test, once they have run.
    #[serde(default, skip_serializing_if = "is_default")]
    pub test_hooks: Option<BTreeMap<String, TestHookStatus>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TestHookStatus {
    /// When it began.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("format" = "date-time"))]
    pub last_started: Option<String>,
    /// When it ended.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("format" = "date-time"))]
    pub last_completed: Option<String>,
    /// How it ended.
    #[serde(default, skip_serializing_if = "is_default")]
    pub phase: Option<String>,
}
