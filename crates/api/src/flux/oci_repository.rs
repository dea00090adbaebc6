//! An OCIRepository: an artifact in a registry, and which version of it was pulled.

use std::collections::BTreeMap;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Artifact, INTERVAL_PATTERN, LocalReference};
use crate::{Condition, Duration, is_default};

/// Where the artifact is, and which version to follow.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "source.toolkit.fluxcd.io",
    version = "v1",
    kind = "OCIRepository",
    root = "OciRepository",
    namespaced,
    shortname = "ocirepo",
    category = "all",
    category = "fluxcd",
    category = "fluxcd-sources",
    status = "OciRepositoryStatus",
    derive = "Default",
    derive = "PartialEq",
    attr = "cfg_attr(true, serde(default))",
    printcolumn(name = "URL", type_ = "string", json_path = ".spec.url")
)]
#[serde(rename_all = "camelCase")]
pub struct OciRepositorySpec {
    /// The repository, as `oci://HOST/NAME` with no tag.
    #[schemars(pattern(r"^oci://.*$"))]
    pub url: String,
    /// The version to follow. The default is the tag `latest`.
    #[serde(rename = "ref", default, skip_serializing_if = "is_default")]
    pub ref_: Option<OciReference>,
    /// The time between looks for a new version.
    #[schemars(pattern(INTERVAL_PATTERN))]
    pub interval: Duration,
    /// The limit for each operation on the registry.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(pattern(r"^([0-9]+(\.[0-9]+)?(ms|s|m))+$"), extend("default" = "60s"))]
    pub timeout: Option<Duration>,
    /// Stops looking for new versions.
    #[serde(default, skip_serializing_if = "is_default")]
    pub suspend: bool,

    /// The image pull Secret to log in with.
    #[serde(default, skip_serializing_if = "is_default")]
    pub secret_ref: Option<LocalReference>,
    /// The ServiceAccount whose image pull Secrets to log in with.
    #[serde(default, skip_serializing_if = "is_default")]
    pub service_account_name: Option<String>,
    /// The cloud whose workload identity logs in where there is no Secret.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("enum" = ["generic", "aws", "azure", "gcp"], "default" = "generic"))]
    pub provider: Option<String>,
    /// The Secret that holds a CA certificate, or a client certificate and its key.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cert_secret_ref: Option<LocalReference>,
    /// The Secret that holds a proxy's address and credentials.
    #[serde(default, skip_serializing_if = "is_default")]
    pub proxy_secret_ref: Option<LocalReference>,
    /// Allows plain HTTP, and any certificate if there is no `certSecretRef`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub insecure: bool,
    /// Accepts only versions that a trusted key has signed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub verify: Option<OciVerification>,

    /// The layer to take. The default is to extract the first.
    #[serde(default, skip_serializing_if = "is_default")]
    pub layer_selector: Option<LayerSelector>,
    /// Files to leave out, in the syntax of .gitignore. Replaces the default exclusions.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ignore: Option<String>,

    /// Fields of a newer Flux, which arrive when its CRD is installed in place of ours.
    #[serde(flatten)]
    #[schemars(skip)]
    pub unknown: BTreeMap<String, Value>,
}

/// Of the fields that are set, the first of digest, semver and tag counts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OciReference {
    /// The digest of a manifest, as `sha256:` and its value.
    #[serde(default, skip_serializing_if = "is_default")]
    pub digest: Option<String>,
    /// A range of versions. The highest tag in it is taken.
    #[serde(default, skip_serializing_if = "is_default")]
    pub semver: Option<String>,
    /// A regular expression that a tag must also match to be in the range.
    #[serde(default, skip_serializing_if = "is_default")]
    pub semver_filter: Option<String>,
    /// A tag.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tag: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LayerSelector {
    /// The first layer of this media type is taken.
    #[serde(default, skip_serializing_if = "is_default")]
    pub media_type: Option<String>,
    /// Whether to extract the layer and apply the ignore rules, or to keep it as it is.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("enum" = ["extract", "copy"]))]
    pub operation: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OciVerification {
    /// The tool that made the signatures.
    #[schemars(extend("enum" = ["cosign", "notation"], "default" = "cosign"))]
    pub provider: String,
    /// The Secret that holds the trusted public keys, under names that end in `.pub`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub secret_ref: Option<LocalReference>,
    /// The signers to trust where there is no key.
    #[serde(
        rename = "matchOIDCIdentity",
        default,
        skip_serializing_if = "is_default"
    )]
    pub match_oidc_identity: Vec<SignerIdentity>,
    /// The Secret that holds the Sigstore trusted root to use where there is no key.
    #[serde(default, skip_serializing_if = "is_default")]
    pub trusted_root_secret_ref: Option<LocalReference>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SignerIdentity {
    /// A regular expression for the service that vouches for the signer.
    pub issuer: String,
    /// A regular expression for the signer.
    pub subject: String,
}

/// The version that was pulled, and how that went.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OciRepositoryStatus {
    /// The generation of the spec that this status is for.
    #[serde(default, skip_serializing_if = "is_default")]
    pub observed_generation: i64,
    /// The present state.
    #[serde(default, skip_serializing_if = "is_default")]
    pub conditions: Vec<Condition>,
    /// The last value of the annotation reconcile.fluxcd.io/requestedAt that was acted on.
    #[serde(default, skip_serializing_if = "is_default")]
    pub last_handled_reconcile_at: Option<String>,
    /// The last version that was pulled with success.
    #[serde(default, skip_serializing_if = "is_default")]
    pub artifact: Option<Artifact>,
    /// An address of the artifact that stays the same from one version to the next.
    #[serde(default, skip_serializing_if = "is_default")]
    pub url: Option<String>,
    /// The value of `ignore` that it was made with.
    #[serde(default, skip_serializing_if = "is_default")]
    pub observed_ignore: Option<String>,
    /// The value of `layerSelector` that it was made with.
    #[serde(default, skip_serializing_if = "is_default")]
    pub observed_layer_selector: Option<LayerSelector>,
}
