//! The spec of a Kustomization: what to build, and how to keep it applied.

use std::collections::BTreeMap;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    CommonMetadata, Dependency, INTERVAL_PATTERN, Image, Json6902Patch, KustomizationStatus,
    LocalReference, ObjectReference, Patch, PostBuild, SecretKeyReference, Selector,
    SourceReference,
};
use crate::{Duration, is_default};

/// What to build, and how to keep it applied.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "kustomize.toolkit.fluxcd.io",
    version = "v1",
    kind = "Kustomization",
    namespaced,
    shortname = "ks",
    category = "all",
    category = "fluxcd",
    category = "fluxcd-appliers",
    status = "KustomizationStatus",
    derive = "Default",
    derive = "PartialEq",
    attr = "cfg_attr(true, serde(default))"
)]
#[serde(rename_all = "camelCase")]
pub struct KustomizationSpec {
    /// The source that holds the files.
    pub source_ref: SourceReference,
    /// The directory to build, from the root of the source. Without a kustomization file, every
    /// YAML file under it is taken.
    #[serde(default, skip_serializing_if = "is_default")]
    pub path: Option<String>,
    /// The time between full checks of the objects.
    #[schemars(pattern(INTERVAL_PATTERN))]
    pub interval: Duration,
    /// The time before a failure is tried again. The default is `interval`.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(pattern(INTERVAL_PATTERN))]
    pub retry_interval: Option<Duration>,
    /// The limit for applying and for health checks. The default follows `interval`.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(pattern(INTERVAL_PATTERN))]
    pub timeout: Option<Duration>,
    /// Stops all work on this unit.
    #[serde(default, skip_serializing_if = "is_default")]
    pub suspend: bool,
    /// The Kustomizations that must be ready first.
    #[serde(default, skip_serializing_if = "is_default")]
    pub depends_on: Vec<Dependency>,

    /// Deletes objects that leave the source.
    pub prune: bool,
    /// What becomes of the objects when this resource is deleted. The default, `MirrorPrune`,
    /// deletes them if `prune` is true.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("enum" = ["MirrorPrune", "Delete", "WaitForTermination", "Orphan"]))]
    pub deletion_policy: Option<String>,
    /// Recreates an object whose change the server refuses as immutable.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("default" = false))]
    pub force: bool,
    /// Fields whose live values are left as they are.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ignore: Vec<IgnoreRule>,
    /// The ServiceAccount in this namespace to act as.
    #[serde(default, skip_serializing_if = "is_default")]
    pub service_account_name: Option<String>,
    /// Another cluster to apply to.
    #[serde(default, skip_serializing_if = "is_default")]
    pub kube_config: Option<KubeConfig>,

    /// Waits for every object to be healthy. `healthChecks` is then not read.
    #[serde(default, skip_serializing_if = "is_default")]
    pub wait: bool,
    /// The objects that must be healthy for this unit to be ready.
    #[serde(default, skip_serializing_if = "is_default")]
    pub health_checks: Vec<ObjectReference>,
    /// Health rules for custom resources.
    #[serde(default, skip_serializing_if = "is_default")]
    pub health_check_exprs: Vec<HealthCheckExpression>,

    /// The namespace to put every namespaced object in.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(min = 1, max = 63))]
    pub target_namespace: Option<String>,
    /// Text to put before each name.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(min = 1, max = 200))]
    pub name_prefix: Option<String>,
    /// Text to put after each name.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(min = 1, max = 200))]
    pub name_suffix: Option<String>,
    /// Labels and annotations for every object.
    #[serde(default, skip_serializing_if = "is_default")]
    pub common_metadata: Option<CommonMetadata>,
    /// Patches to apply after those of the directory.
    #[serde(default, skip_serializing_if = "is_default")]
    pub patches: Vec<Patch>,
    /// Changes to the names, tags and digests of container images.
    #[serde(default, skip_serializing_if = "is_default")]
    pub images: Vec<Image>,
    /// Kustomize components to add, relative to `path`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub components: Vec<String>,
    /// Leaves out the `components` that do not exist.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ignore_missing_components: bool,
    /// The annotations in which Kustomize records how each object was made.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("items" = {"type": "string", "enum": ["originAnnotations", "transformerAnnotations"]}))]
    pub build_metadata: Vec<String>,
    /// How to decrypt encrypted files.
    #[serde(default, skip_serializing_if = "is_default")]
    pub decryption: Option<Decryption>,
    /// Variables to substitute in the built objects.
    #[serde(default, skip_serializing_if = "is_default")]
    pub post_build: Option<PostBuild>,

    /// From v1beta1 and v1beta2. It has no effect: the server always validates.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("enum" = ["none", "client", "server"]))]
    pub validation: Option<String>,
    /// From v1beta1 and v1beta2: strategic merge patches. Use `patches`.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(schema_with = "crate::schema::list_of_anything")]
    pub patches_strategic_merge: Vec<Value>,
    /// From v1beta1 and v1beta2: JSON patches. Use `patches`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub patches_json6902: Vec<Json6902Patch>,

    /// Fields of a newer Flux, which arrive when its CRD is installed in place of ours.
    #[serde(flatten)]
    #[schemars(skip)]
    pub unknown: BTreeMap<String, Value>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct IgnoreRule {
    /// JSON pointers to the fields.
    pub paths: Vec<String>,
    /// The objects that the rule is for. Without it, all.
    #[serde(default, skip_serializing_if = "is_default")]
    pub target: Option<Selector>,
}

/// CEL expressions over an object. They are tried in the order inProgress, failed, current.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HealthCheckExpression {
    /// The API version of the objects to judge.
    pub api_version: String,
    /// Their kind. Without it, every kind of the group.
    #[serde(default, skip_serializing_if = "is_default")]
    pub kind: Option<String>,
    /// True when the object is healthy.
    pub current: String,
    /// True while the object is still changing.
    #[serde(default, skip_serializing_if = "is_default")]
    pub in_progress: Option<String>,
    /// True when waiting is of no use.
    #[serde(default, skip_serializing_if = "is_default")]
    pub failed: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Decryption {
    /// The format of the encrypted files.
    #[schemars(extend("enum" = ["sops"]))]
    pub provider: String,
    /// The Secret that holds the keys.
    #[serde(default, skip_serializing_if = "is_default")]
    pub secret_ref: Option<LocalReference>,
    /// The ServiceAccount whose cloud identity opens the key service.
    #[serde(default, skip_serializing_if = "is_default")]
    pub service_account_name: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.configMapRef) != has(self.secretRef)",
    "message": "set either configMapRef or secretRef, and not both",
}]))]
pub struct KubeConfig {
    /// A ConfigMap that names the cluster and the cloud identity to reach it with.
    #[serde(default, skip_serializing_if = "is_default")]
    pub config_map_ref: Option<LocalReference>,
    /// A Secret that holds a kubeconfig, by default under `value` or `value.yaml`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub secret_ref: Option<SecretKeyReference>,
}
