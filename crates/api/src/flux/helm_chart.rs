//! A HelmChart: which chart to take from a source, and which version was taken.

use std::collections::BTreeMap;

use kube::{CustomResource, CustomResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    AccessFrom, Artifact, INTERVAL_PATTERN, OLD_VERSIONS, OciVerification, loosen_v1beta1,
};
use crate::{Condition, CustomResourceDefinition, Duration, is_default, schema};

/// Where the chart is, and how to package it.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "source.toolkit.fluxcd.io",
    version = "v1",
    kind = "HelmChart",
    namespaced,
    shortname = "hc",
    category = "all",
    category = "fluxcd",
    category = "fluxcd-sources",
    status = "HelmChartStatus",
    derive = "Default",
    derive = "PartialEq",
    attr = "cfg_attr(true, serde(default))",
    printcolumn(name = "Chart", type_ = "string", json_path = ".spec.chart"),
    printcolumn(name = "Version", type_ = "string", json_path = ".spec.version"),
    printcolumn(
        name = "Source Kind",
        type_ = "string",
        json_path = ".spec.sourceRef.kind"
    ),
    printcolumn(
        name = "Source Name",
        type_ = "string",
        json_path = ".spec.sourceRef.name"
    )
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!has(self.verify) || self.sourceRef.kind == 'HelmRepository'",
    "message": "verify needs a sourceRef of the kind HelmRepository",
}]))]
pub struct HelmChartSpec {
    /// The chart's name in a HelmRepository, or its path in any other source.
    pub chart: String,
    /// A version or a range of versions. Only a HelmRepository has a choice.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("default" = "*"))]
    pub version: Option<String>,
    /// The source, in the same namespace.
    pub source_ref: ChartSourceReference,
    /// The time between looks for a new version in a registry.
    #[schemars(pattern(INTERVAL_PATTERN))]
    pub interval: Duration,
    /// What makes a new artifact: a new version of the chart, or any new revision of the source.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("enum" = ["ChartVersion", "Revision"], "default" = "ChartVersion"))]
    pub reconcile_strategy: Option<String>,
    /// Stops looking for new versions.
    #[serde(default, skip_serializing_if = "is_default")]
    pub suspend: bool,

    /// Files that are merged in order and take the place of values.yaml.
    #[serde(default, skip_serializing_if = "is_default")]
    pub values_files: Vec<String>,
    /// Passes over those of `valuesFiles` that do not exist.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ignore_missing_values_files: bool,
    /// Accepts only charts that a trusted key has signed, from a registry.
    #[serde(default, skip_serializing_if = "is_default")]
    pub verify: Option<OciVerification>,

    /// From v1beta1 and v1beta2. It goes before `valuesFiles`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub values_file: Option<String>,
    /// From v1beta1 and v1beta2, where Flux never enforced it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub access_from: Option<AccessFrom>,

    /// Fields of a newer Flux, which arrive when its CRD is installed in place of ours.
    #[serde(flatten)]
    #[schemars(skip)]
    pub unknown: BTreeMap<String, Value>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ChartSourceReference {
    /// The source's API version.
    #[serde(default, skip_serializing_if = "is_default")]
    pub api_version: Option<String>,
    /// The source's kind.
    #[schemars(extend("enum" = ["HelmRepository", "GitRepository", "Bucket"]))]
    pub kind: String,
    /// The source's name.
    pub name: String,
}

/// The chart that was taken, and how that went.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HelmChartStatus {
    /// The generation of the spec that this status is for.
    #[serde(default, skip_serializing_if = "is_default")]
    pub observed_generation: i64,
    /// The present state.
    #[serde(default, skip_serializing_if = "is_default")]
    pub conditions: Vec<Condition>,
    /// The last value of the annotation reconcile.fluxcd.io/requestedAt that was acted on.
    #[serde(default, skip_serializing_if = "is_default")]
    pub last_handled_reconcile_at: Option<String>,
    /// The last chart that was built with success. Its revision is the chart's version.
    #[serde(default, skip_serializing_if = "is_default")]
    pub artifact: Option<Artifact>,
    /// An address that always serves the newest artifact.
    #[serde(default, skip_serializing_if = "is_default")]
    pub url: Option<String>,
    /// The name of the chart in the artifact.
    #[serde(default, skip_serializing_if = "is_default")]
    pub observed_chart_name: Option<String>,
    /// The last revision of the source that was looked at.
    #[serde(default, skip_serializing_if = "is_default")]
    pub observed_source_artifact_revision: Option<String>,
    /// With `ignoreMissingValuesFiles`, the values files that were found.
    #[serde(default, skip_serializing_if = "is_default")]
    pub observed_values_files: Vec<String>,
}

pub(super) fn helm_chart_crd() -> CustomResourceDefinition {
    let mut crd = schema::finish(
        schema::with_columns(HelmChart::crd(), &schema::AGE_FIRST),
        "One Helm chart of a source, ready to be installed.",
        &OLD_VERSIONS,
        ", move valuesFile to valuesFiles, and leave out accessFrom",
    );
    loosen_v1beta1(&mut crd, &["interval"]);
    crd
}
