//! A Bucket: files in an object store, and which state of them was fetched.

use std::collections::BTreeMap;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{AccessFrom, Artifact, INTERVAL_PATTERN, LocalReference};
use crate::{Condition, Duration, is_default};

/// Where the bucket is, and which of its objects to take.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "source.toolkit.fluxcd.io",
    version = "v1",
    kind = "Bucket",
    namespaced,
    category = "all",
    category = "fluxcd",
    category = "fluxcd-sources",
    status = "BucketStatus",
    derive = "Default",
    derive = "PartialEq",
    attr = "cfg_attr(true, serde(default))",
    printcolumn(name = "Endpoint", type_ = "string", json_path = ".spec.endpoint")
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!has(self.sts) || [self.provider, self.sts.provider] in [['aws', 'aws'], ['generic', 'ldap']]",
    "message": "sts.provider is aws for the provider aws and ldap for generic; other providers have no sts",
}, {
    "rule": "!has(self.sts) || self.sts.provider == 'ldap' || !(has(self.sts.secretRef) || has(self.sts.certSecretRef))",
    "message": "sts.secretRef and sts.certSecretRef need the sts.provider ldap",
}, {
    "rule": "!has(self.serviceAccountName) || (self.provider != 'generic' && !has(self.secretRef))",
    "message": "serviceAccountName needs the provider aws, azure or gcp, and no secretRef",
}]))]
pub struct BucketSpec {
    /// The server's host, with its port if need be.
    pub endpoint: String,
    /// The bucket's name.
    pub bucket_name: String,
    /// The kind of server. `generic` is any that speaks S3.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("enum" = ["generic", "aws", "gcp", "azure"], "default" = "generic"))]
    pub provider: Option<String>,
    /// The bucket's region.
    #[serde(default, skip_serializing_if = "is_default")]
    pub region: Option<String>,
    /// The time between listings.
    #[schemars(pattern(INTERVAL_PATTERN))]
    pub interval: Duration,
    /// The limit for a listing, and for the download that follows it.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(pattern(r"^([0-9]+(\.[0-9]+)?(ms|s|m))+$"), extend("default" = "60s"))]
    pub timeout: Option<Duration>,
    /// Stops looking for changes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub suspend: bool,

    /// The Secret that holds `accesskey` and `secretkey`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub secret_ref: Option<LocalReference>,
    /// The ServiceAccount whose cloud identity is used.
    #[serde(default, skip_serializing_if = "is_default")]
    pub service_account_name: Option<String>,
    /// A service that issues temporary keys.
    #[serde(default, skip_serializing_if = "is_default")]
    pub sts: Option<TokenService>,
    /// The Secret that holds a CA certificate, or a client certificate and its key.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cert_secret_ref: Option<LocalReference>,
    /// The Secret that holds a proxy's address and credentials.
    #[serde(default, skip_serializing_if = "is_default")]
    pub proxy_secret_ref: Option<LocalReference>,
    /// Uses plain HTTP.
    #[serde(default, skip_serializing_if = "is_default")]
    pub insecure: bool,

    /// Takes only the objects whose keys start with this. They keep their whole key as their path.
    #[serde(default, skip_serializing_if = "is_default")]
    pub prefix: Option<String>,
    /// Files to leave out, in the syntax of .gitignore.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ignore: Option<String>,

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
pub struct TokenService {
    /// The kind of service.
    #[schemars(extend("enum" = ["aws", "ldap"]))]
    pub provider: String,
    /// Its URL.
    #[schemars(pattern(r"^(http|https)://.*$"))]
    pub endpoint: String,
    /// The Secret that holds `username` and `password`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub secret_ref: Option<LocalReference>,
    /// The Secret that holds the certificates for it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cert_secret_ref: Option<LocalReference>,
}

/// The state of the bucket that was fetched, and how that went.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BucketStatus {
    /// The generation of the spec that this status is for.
    #[serde(default, skip_serializing_if = "is_default")]
    pub observed_generation: i64,
    /// The present state.
    #[serde(default, skip_serializing_if = "is_default")]
    pub conditions: Vec<Condition>,
    /// The last value of the annotation reconcile.fluxcd.io/requestedAt that was acted on.
    #[serde(default, skip_serializing_if = "is_default")]
    pub last_handled_reconcile_at: Option<String>,
    /// The last revision that was fetched with success.
    #[serde(default, skip_serializing_if = "is_default")]
    pub artifact: Option<Artifact>,
    /// An address of the artifact that stays the same from one revision to the next.
    #[serde(default, skip_serializing_if = "is_default")]
    pub url: Option<String>,
    /// The value of `ignore` that it was made with.
    #[serde(default, skip_serializing_if = "is_default")]
    pub observed_ignore: Option<String>,
}
