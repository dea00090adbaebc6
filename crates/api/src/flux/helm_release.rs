//! The spec of a HelmRelease: a chart, its values, and how to keep it released.

use std::collections::BTreeMap;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    CommonMetadata, Dependency, HealthCheckExpression, HelmInstall, HelmReleaseStatus,
    HelmRollback, HelmTest, HelmUninstall, HelmUpgrade, INTERVAL_PATTERN, IgnoreRule, Image,
    Json6902Patch, KubeConfig, LocalReference, Patch,
};
use crate::{Duration, is_default};

/// A chart, its values, and how to keep it released.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "helm.toolkit.fluxcd.io",
    version = "v2",
    kind = "HelmRelease",
    namespaced,
    shortname = "hr",
    category = "all",
    category = "fluxcd",
    category = "fluxcd-appliers",
    status = "HelmReleaseStatus",
    derive = "Default",
    derive = "PartialEq",
    attr = "cfg_attr(true, serde(default))"
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.chart) != has(self.chartRef)",
    "message": "either chart or chartRef must be set",
}]))]
pub struct HelmReleaseSpec {
    /// The chart, for which a HelmChart is made.
    #[serde(default, skip_serializing_if = "is_default")]
    pub chart: Option<ChartTemplate>,
    /// A source that holds the chart.
    #[serde(default, skip_serializing_if = "is_default")]
    pub chart_ref: Option<ChartReference>,
    /// The time between full checks of the release.
    #[schemars(pattern(INTERVAL_PATTERN))]
    pub interval: Duration,
    /// The limit for each hook and each wait of Helm. The default is five minutes.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(pattern(INTERVAL_PATTERN))]
    pub timeout: Option<Duration>,
    /// Stops all work on this release.
    #[serde(default, skip_serializing_if = "is_default")]
    pub suspend: bool,
    /// The HelmReleases that must be ready first.
    #[serde(default, skip_serializing_if = "is_default")]
    pub depends_on: Vec<Dependency>,

    /// The name that Helm knows it by. The default is this resource's, after `targetNamespace` and
    /// a hyphen if that is set.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(min = 1, max = 53))]
    pub release_name: Option<String>,
    /// The namespace of the release, if it is not this resource's.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(min = 1, max = 63))]
    pub target_namespace: Option<String>,
    /// The namespace of Helm's Secrets, if it is not this resource's.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(min = 1, max = 63))]
    pub storage_namespace: Option<String>,
    /// How many revisions Helm keeps. The default is five, and zero is all.
    #[serde(default, skip_serializing_if = "is_default")]
    pub max_history: Option<i64>,
    /// The ServiceAccount in this namespace to act as.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(min = 1, max = 253))]
    pub service_account_name: Option<String>,
    /// Another cluster to release to.
    #[serde(default, skip_serializing_if = "is_default")]
    pub kube_config: Option<KubeConfig>,
    /// Has no effect: each run of Helm looks up the kinds afresh.
    #[serde(default, skip_serializing_if = "is_default")]
    pub persistent_client: Option<bool>,

    /// ConfigMaps and Secrets with values. A later one wins.
    #[serde(default, skip_serializing_if = "is_default")]
    pub values_from: Vec<ValuesReference>,
    /// Values that win over those of `valuesFrom`.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(schema_with = "crate::schema::anything")]
    pub values: Option<Value>,
    /// Patches for what the chart renders, in order.
    #[serde(default, skip_serializing_if = "is_default")]
    pub post_renderers: Vec<PostRenderer>,
    /// Whether hooks are patched with the other objects, which is the default, apart, or not at
    /// all.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("enum" = ["nohooks", "combined", "separate"]))]
    pub post_render_strategy: Option<String>,
    /// Labels and annotations for every object.
    #[serde(default, skip_serializing_if = "is_default")]
    pub common_metadata: Option<CommonMetadata>,

    /// How to install.
    #[serde(default, skip_serializing_if = "is_default")]
    pub install: Option<HelmInstall>,
    /// How to upgrade.
    #[serde(default, skip_serializing_if = "is_default")]
    pub upgrade: Option<HelmUpgrade>,
    /// Whether and how to run the chart's tests.
    #[serde(default, skip_serializing_if = "is_default")]
    pub test: Option<HelmTest>,
    /// How to roll back.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rollback: Option<HelmRollback>,
    /// How to uninstall.
    #[serde(default, skip_serializing_if = "is_default")]
    pub uninstall: Option<HelmUninstall>,
    /// The rules by which objects count as ready.
    #[serde(default, skip_serializing_if = "is_default")]
    pub wait_strategy: Option<WaitStrategy>,
    /// Health rules for custom resources.
    #[serde(default, skip_serializing_if = "is_default")]
    pub health_check_exprs: Vec<HealthCheckExpression>,
    /// What to do when an object no longer matches the release.
    #[serde(default, skip_serializing_if = "is_default")]
    pub drift_detection: Option<DriftDetection>,

    /// Fields of a newer Flux, which arrive when its CRD is installed in place of ours.
    #[serde(flatten)]
    #[schemars(skip)]
    pub unknown: BTreeMap<String, Value>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ChartTemplate {
    /// Labels and annotations for the HelmChart.
    #[serde(default, skip_serializing_if = "is_default")]
    pub metadata: Option<CommonMetadata>,
    /// Which chart it is.
    pub spec: ChartTemplateSpec,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ChartTemplateSpec {
    /// The chart's name in a HelmRepository, or its path in another source.
    #[schemars(length(min = 1, max = 2048))]
    pub chart: String,
    /// A version or a range of them, in a HelmRepository.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("default" = "*"))]
    pub version: Option<String>,
    /// The source that has the chart.
    pub source_ref: ChartTemplateSource,
    /// The time between looks for a new version. The default is the release's interval.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(pattern(INTERVAL_PATTERN))]
    pub interval: Option<Duration>,
    /// `Revision` makes each revision of the source a new version of the chart.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("enum" = ["ChartVersion", "Revision"], "default" = "ChartVersion"))]
    pub reconcile_strategy: Option<String>,
    /// Files to merge in place of `values.yaml`. A later one wins.
    #[serde(default, skip_serializing_if = "is_default")]
    pub values_files: Vec<String>,
    /// From v2beta1 and v2beta2: a file that goes before `valuesFiles`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub values_file: Option<String>,
    /// Leaves out the values files that do not exist.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ignore_missing_values_files: bool,
    /// How to check the signature of a chart in a registry.
    #[serde(default, skip_serializing_if = "is_default")]
    pub verify: Option<ChartTemplateVerification>,

    /// Fields of a newer Flux, which arrive when its CRD is installed in place of ours.
    #[serde(flatten)]
    #[schemars(skip)]
    pub unknown: BTreeMap<String, Value>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ChartTemplateVerification {
    /// The tool that signed it.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("enum" = ["cosign", "notation"], "default" = "cosign"))]
    pub provider: Option<String>,
    /// The Secret that holds the public keys.
    #[serde(default, skip_serializing_if = "is_default")]
    pub secret_ref: Option<LocalReference>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ChartTemplateSource {
    /// The source's API version.
    #[serde(default, skip_serializing_if = "is_default")]
    pub api_version: Option<String>,
    /// The source's kind.
    #[schemars(extend("enum" = ["HelmRepository", "GitRepository", "Bucket"]))]
    pub kind: String,
    /// The source's name.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
    /// The source's namespace, if it is not this resource's.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(min = 1, max = 63))]
    pub namespace: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ChartReference {
    /// The source's API version.
    #[serde(default, skip_serializing_if = "is_default")]
    pub api_version: Option<String>,
    /// The source's kind.
    #[schemars(extend("enum" = ["OCIRepository", "HelmChart", "ExternalArtifact"]))]
    pub kind: String,
    /// The source's name.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
    /// The source's namespace, if it is not this resource's.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(min = 1, max = 63))]
    pub namespace: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ValuesReference {
    /// The kind of the object, which is in this resource's namespace.
    #[schemars(extend("enum" = ["Secret", "ConfigMap"]))]
    pub kind: String,
    /// The object's name.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
    /// The key that holds the values. The default is `values.yaml`.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 253), pattern(r"^[\-._a-zA-Z0-9]+$"))]
    pub values_key: Option<String>,
    /// Takes the key as one value, for this place in the syntax of Helm's `--set`.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 250), pattern(r"^([a-zA-Z0-9_\-.\\\/]|\[[0-9]{1,5}\])+$"))]
    pub target_path: Option<String>,
    /// Takes that value as text, whatever it looks like.
    #[serde(default, skip_serializing_if = "is_default")]
    pub literal: bool,
    /// Forgives a missing object or key.
    #[serde(default, skip_serializing_if = "is_default")]
    pub optional: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PostRenderer {
    /// One run of Kustomize.
    #[serde(default, skip_serializing_if = "is_default")]
    pub kustomize: Option<KustomizePostRenderer>,

    /// Fields of a newer Flux, which arrive when its CRD is installed in place of ours.
    #[serde(flatten)]
    #[schemars(skip)]
    pub unknown: BTreeMap<String, Value>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct KustomizePostRenderer {
    /// Strategic merge patches and JSON patches.
    #[serde(default, skip_serializing_if = "is_default")]
    pub patches: Vec<Patch>,
    /// From v2beta1 and v2beta2: strategic merge patches. Use `patches`.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(schema_with = "crate::schema::list_of_anything")]
    pub patches_strategic_merge: Vec<Value>,
    /// From v2beta1 and v2beta2: JSON patches. Use `patches`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub patches_json6902: Vec<Json6902Patch>,
    /// Changes to the names, tags and digests of container images.
    #[serde(default, skip_serializing_if = "is_default")]
    pub images: Vec<Image>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WaitStrategy {
    /// `poller` goes by each object's status, and `legacy` by Helm 3's rules.
    #[schemars(extend("enum" = ["poller", "legacy"]))]
    pub name: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DriftDetection {
    /// `enabled` undoes drift and `warn` reports it. The default is `disabled`.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("enum" = ["enabled", "warn", "disabled"]))]
    pub mode: Option<String>,
    /// Fields whose live values are left as they are.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ignore: Vec<IgnoreRule>,
}
