//! A GitRepository: where the files come from, and which revision was fetched.

use std::collections::BTreeMap;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{INTERVAL_PATTERN, LocalReference};
use crate::{Condition, Duration, is_default};

/// Where the repository is, and which revision to follow.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "source.toolkit.fluxcd.io",
    version = "v1",
    kind = "GitRepository",
    namespaced,
    shortname = "gitrepo",
    category = "all",
    category = "fluxcd",
    category = "fluxcd-sources",
    status = "GitRepositoryStatus",
    derive = "Default",
    derive = "PartialEq",
    attr = "cfg_attr(true, serde(default))",
    printcolumn(name = "URL", type_ = "string", json_path = ".spec.url")
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!has(self.serviceAccountName) || (has(self.provider) && self.provider in ['aws', 'azure'])",
    "message": "serviceAccountName needs the provider aws or azure",
}]))]
pub struct GitRepositorySpec {
    /// The repository's address, over HTTP, HTTPS or SSH. `file://` works only under `hawser up`.
    #[schemars(pattern(r"^(http|https|ssh|file)://.*$"))]
    pub url: String,
    /// The revision to follow. The default is the branch `master`.
    #[serde(rename = "ref", default, skip_serializing_if = "is_default")]
    pub ref_: Option<GitReference>,
    /// The time between looks for a new revision.
    #[schemars(pattern(INTERVAL_PATTERN))]
    pub interval: Duration,
    /// The limit for each Git operation.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(pattern(r"^([0-9]+(\.[0-9]+)?(ms|s|m))+$"), extend("default" = "60s"))]
    pub timeout: Option<Duration>,
    /// Stops looking for new revisions.
    #[serde(default, skip_serializing_if = "is_default")]
    pub suspend: bool,

    /// The Secret that holds the credentials.
    #[serde(default, skip_serializing_if = "is_default")]
    pub secret_ref: Option<LocalReference>,
    /// The service that issues the credentials. The default is `generic`.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("enum" = ["generic", "aws", "azure", "github"]))]
    pub provider: Option<String>,
    /// The ServiceAccount whose cloud identity is used, with the provider `aws` or `azure`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub service_account_name: Option<String>,
    /// The Secret that holds a proxy's address and credentials.
    #[serde(default, skip_serializing_if = "is_default")]
    pub proxy_secret_ref: Option<LocalReference>,
    /// Accepts only revisions that a trusted key has signed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub verify: Option<GitVerification>,

    /// Files to leave out, in the syntax of .gitignore. Replaces the default exclusions.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ignore: Option<String>,
    /// Other GitRepositories whose files are added to this one's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub include: Vec<GitInclude>,
    /// Fetches the submodules too.
    #[serde(default, skip_serializing_if = "is_default")]
    pub recurse_submodules: bool,
    /// The only directories to take.
    #[serde(default, skip_serializing_if = "is_default")]
    pub sparse_checkout: Vec<String>,

    /// From v1beta1 and v1beta2. It has no effect.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("enum" = ["go-git", "libgit2"]))]
    pub git_implementation: Option<String>,
    /// From v1beta1 and v1beta2, where Flux never enforced it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub access_from: Option<AccessFrom>,

    /// Fields of a newer Flux, which arrive when its CRD is installed in place of ours.
    #[serde(flatten)]
    #[schemars(skip)]
    pub unknown: BTreeMap<String, Value>,
}

/// Of the fields that are set, the first of commit, name, semver, tag and branch counts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GitReference {
    /// A branch.
    #[serde(default, skip_serializing_if = "is_default")]
    pub branch: Option<String>,
    /// A tag.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tag: Option<String>,
    /// A range of versions. The highest tag in it is taken.
    #[serde(default, skip_serializing_if = "is_default")]
    pub semver: Option<String>,
    /// A full reference, such as `refs/pull/7/head`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub name: Option<String>,
    /// The hash of a commit.
    #[serde(default, skip_serializing_if = "is_default")]
    pub commit: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GitVerification {
    /// What must be signed: the commit, the tag or both.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("enum" = ["head", "HEAD", "Tag", "TagAndHEAD"], "default" = "HEAD"))]
    pub mode: Option<String>,
    /// The Secret that holds the trusted public keys.
    // Only v1beta1 lets it be left out, and then the name reads as empty.
    #[serde(default)]
    #[schemars(!default)]
    pub secret_ref: LocalReference,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GitInclude {
    /// The GitRepository to take files from.
    pub repository: LocalReference,
    /// The directory to take. The default is its root.
    #[serde(default, skip_serializing_if = "is_default")]
    pub from_path: Option<String>,
    /// The directory to put them in. The default is the repository's name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub to_path: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AccessFrom {
    /// The namespaces that are meant to use this source.
    pub namespace_selectors: Vec<NamespaceSelector>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NamespaceSelector {
    /// The labels that a namespace must have.
    #[serde(default, skip_serializing_if = "is_default")]
    pub match_labels: BTreeMap<String, String>,
}

/// The revision that was fetched, and how that went.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GitRepositoryStatus {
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
    /// The revisions of `include` that are part of it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub included_artifacts: Vec<Artifact>,
    /// The value of `ignore` that it was made with.
    #[serde(default, skip_serializing_if = "is_default")]
    pub observed_ignore: Option<String>,
    /// The value of `include` that it was made with.
    #[serde(default, skip_serializing_if = "is_default")]
    pub observed_include: Vec<GitInclude>,
    /// The value of `recurseSubmodules` that it was made with.
    #[serde(default, skip_serializing_if = "is_default")]
    pub observed_recurse_submodules: bool,
    /// The value of `sparseCheckout` that it was made with.
    #[serde(default, skip_serializing_if = "is_default")]
    pub observed_sparse_checkout: Vec<String>,
    /// The signatures that were checked.
    #[serde(default, skip_serializing_if = "is_default")]
    pub source_verification_mode: Option<String>,
}

/// The files of one revision.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Artifact {
    /// The revision, such as `main@sha1:` and the commit's hash.
    pub revision: String,
    /// A digest of the files, as algorithm and value.
    #[schemars(pattern(r"^[a-z0-9]+(?:[.+_-][a-z0-9]+)*:[a-zA-Z0-9=_-]+$"))]
    pub digest: String,
    /// Where other controllers download the files.
    pub url: String,
    /// The last part of `url`, after the host.
    pub path: String,
    /// When the revision was fetched.
    #[schemars(extend("format" = "date-time"))]
    pub last_update_time: String,
    /// The size of the download, in bytes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub size: Option<i64>,
    /// Facts that the origin states about the revision.
    #[serde(default, skip_serializing_if = "is_default")]
    pub metadata: BTreeMap<String, String>,
}
