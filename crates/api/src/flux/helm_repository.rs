//! A HelmRepository: where charts come from, and which index was fetched.

use std::collections::BTreeMap;

use kube::{CustomResource, CustomResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{AccessFrom, Artifact, INTERVAL_PATTERN, LocalReference, OLD_VERSIONS, loosen_v1beta1};
use crate::{Condition, CustomResourceDefinition, Duration, is_default, schema};

/// Where the repository is, and how to log in to it.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "source.toolkit.fluxcd.io",
    version = "v1",
    kind = "HelmRepository",
    namespaced,
    shortname = "helmrepo",
    category = "all",
    category = "fluxcd",
    category = "fluxcd-sources",
    status = "HelmRepositoryStatus",
    derive = "Default",
    derive = "PartialEq",
    attr = "cfg_attr(true, serde(default))",
    printcolumn(name = "URL", type_ = "string", json_path = ".spec.url")
)]
#[serde(rename_all = "camelCase")]
pub struct HelmRepositorySpec {
    /// The directory that holds index.yaml, or with the type `oci` a path in a registry.
    #[schemars(pattern(r"^(http|https|oci)://.*$"))]
    pub url: String,
    /// `oci` for a registry, which has no index and so no status.
    #[serde(rename = "type", default, skip_serializing_if = "is_default")]
    #[schemars(extend("enum" = ["default", "oci"]))]
    pub type_: Option<String>,
    /// The time between looks for a new index. The default is a minute.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(pattern(INTERVAL_PATTERN))]
    pub interval: Option<Duration>,
    /// The limit for fetching the index or a chart. The default is a minute.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(pattern(r"^([0-9]+(\.[0-9]+)?(ms|s|m))+$"))]
    pub timeout: Option<Duration>,
    /// Stops looking for a new index.
    #[serde(default, skip_serializing_if = "is_default")]
    pub suspend: bool,

    /// The Secret that holds `username` and `password`, or for a registry a Docker configuration.
    #[serde(default, skip_serializing_if = "is_default")]
    pub secret_ref: Option<LocalReference>,
    /// The Secret that holds `ca.crt`, or `tls.crt` and `tls.key`, or all three.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cert_secret_ref: Option<LocalReference>,
    /// Sends the login also to other hosts that the index names.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pass_credentials: bool,
    /// Speaks plain HTTP to a registry.
    #[serde(default, skip_serializing_if = "is_default")]
    pub insecure: bool,
    /// The service that issues the credentials for a registry.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("enum" = ["generic", "aws", "azure", "gcp"], "default" = "generic"))]
    pub provider: Option<String>,

    /// It has no effect: Flux never enforced it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub access_from: Option<AccessFrom>,

    /// Fields of a newer Flux, which arrive when its CRD is installed in place of ours.
    #[serde(flatten)]
    #[schemars(skip)]
    pub unknown: BTreeMap<String, Value>,
}

impl HelmRepositorySpec {
    pub fn is_oci(&self) -> bool {
        self.type_.as_deref() == Some("oci")
    }
}

/// The index that was fetched, and how that went.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HelmRepositoryStatus {
    /// The generation of the spec that this status is for.
    #[serde(default, skip_serializing_if = "is_default")]
    pub observed_generation: i64,
    /// The present state.
    #[serde(default, skip_serializing_if = "is_default")]
    pub conditions: Vec<Condition>,
    /// The last value of the annotation reconcile.fluxcd.io/requestedAt that was acted on.
    #[serde(default, skip_serializing_if = "is_default")]
    pub last_handled_reconcile_at: Option<String>,
    /// The last index that was fetched with success.
    #[serde(default, skip_serializing_if = "is_default")]
    pub artifact: Option<Artifact>,
    /// An address that always serves the newest artifact.
    #[serde(default, skip_serializing_if = "is_default")]
    pub url: Option<String>,
}

pub(super) fn helm_repository_crd() -> CustomResourceDefinition {
    let mut crd = schema::finish(
        schema::with_columns(HelmRepository::crd(), &schema::AGE_FIRST),
        "A repository of Helm charts: an index over HTTP, or a path in a registry.",
        &OLD_VERSIONS,
        ", with the same fields",
    );
    loosen_v1beta1(&mut crd, &["interval", "timeout"]);
    crd
}
