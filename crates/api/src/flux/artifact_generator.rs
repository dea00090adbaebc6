//! An ArtifactGenerator: cuts sources up, or puts them together, into ExternalArtifacts.

use std::collections::BTreeMap;

use kube::{CustomResource, CustomResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::CommonMetadata;
use crate::{Condition, CustomResourceDefinition, is_default, schema};

const ALIAS: &str = "^[a-z0-9]([a-z0-9_-]*[a-z0-9])?$";
const AT_ALIAS: &str = "^@[a-z0-9]([a-z0-9_-]*[a-z0-9])?$";
const AT_ALIAS_AND_PATH: &str = "^@[a-z0-9]([a-z0-9_-]*[a-z0-9])?/.*$";

/// Which sources to read, and which artifacts to make of them.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "source.extensions.fluxcd.io",
    version = "v1beta1",
    kind = "ArtifactGenerator",
    namespaced,
    shortname = "ag",
    category = "all",
    category = "fluxcd",
    category = "fluxcd-sources",
    status = "ArtifactGeneratorStatus",
    derive = "Default",
    derive = "PartialEq",
    attr = "cfg_attr(true, serde(default))"
)]
#[serde(rename_all = "camelCase")]
pub struct ArtifactGeneratorSpec {
    /// The sources that files are copied from.
    #[schemars(length(min = 1, max = 1000))]
    pub sources: Vec<AliasedSource>,
    /// The ExternalArtifacts to make.
    #[schemars(length(min = 1, max = 1000))]
    pub artifacts: Vec<GeneratedArtifact>,
    /// Such as `@repo/apps/{app}`. The artifacts are made once for each directory that matches.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(pattern(AT_ALIAS_AND_PATH), length(max = 1024))]
    pub path_pattern: Option<String>,
    /// Labels and annotations for every ExternalArtifact.
    #[serde(default, skip_serializing_if = "is_default")]
    pub common_metadata: Option<CommonMetadata>,
    #[serde(flatten)]
    #[schemars(skip)]
    pub unknown: BTreeMap<String, Value>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AliasedSource {
    /// The name that follows `@` in the other fields.
    #[schemars(pattern(ALIAS), length(max = 63))]
    pub alias: String,
    /// The source's kind.
    #[schemars(extend("enum" = ["Bucket", "GitRepository", "OCIRepository", "HelmChart", "ExternalArtifact"]))]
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
pub struct GeneratedArtifact {
    /// The ExternalArtifact's name. It may hold the placeholders of `pathPattern`.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
    /// What to put in it, in order.
    #[schemars(length(min = 1))]
    pub copy: Vec<CopyOperation>,
    /// The `@alias` whose revision it takes. By default its revision is the digest of its files.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(pattern(AT_ALIAS), length(max = 64))]
    pub revision: Option<String>,
    /// The `@alias` whose revision it states as its origin.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(pattern(AT_ALIAS), length(max = 64))]
    pub origin_revision: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CopyOperation {
    /// `@alias/` and a path or a glob.
    #[schemars(pattern(AT_ALIAS_AND_PATH), length(max = 1024))]
    pub from: String,
    /// `@artifact/` and a path.
    #[schemars(pattern("^@artifact/.*$"), length(max = 1024))]
    pub to: String,
    /// Globs for what to leave out. One without a slash matches a name at any depth.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 100), inner(length(max = 1024)))]
    pub exclude: Vec<String>,
    /// Whether a file replaces the one there, is merged into it as YAML, or is unpacked.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("enum" = ["Overwrite", "Merge", "Extract"]))]
    pub strategy: Option<String>,
}

/// The artifacts that were made, and how that went.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ArtifactGeneratorStatus {
    /// The generation of the spec that this status is for.
    #[serde(default, skip_serializing_if = "is_default")]
    pub observed_generation: i64,
    /// The present state.
    #[serde(default, skip_serializing_if = "is_default")]
    pub conditions: Vec<Condition>,
    /// The last value of the annotation reconcile.fluxcd.io/requestedAt that was acted on.
    #[serde(default, skip_serializing_if = "is_default")]
    pub last_handled_reconcile_at: Option<String>,
    /// The ExternalArtifacts that were made.
    #[serde(default, skip_serializing_if = "is_default")]
    pub inventory: Vec<GeneratedReference>,
    /// A digest of the revisions that they were made from.
    #[serde(default, skip_serializing_if = "is_default")]
    pub observed_sources_digest: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GeneratedReference {
    /// The ExternalArtifact's name.
    pub name: String,
    /// Its namespace.
    pub namespace: String,
    /// The digest of its archive.
    pub digest: String,
    /// The name of its archive.
    pub filename: String,
}

pub(super) fn artifact_generator_crd() -> CustomResourceDefinition {
    let description = "Copies files from sources into ExternalArtifacts.";
    schema::finish(
        schema::with_columns(ArtifactGenerator::crd(), &schema::AGE_FIRST),
        description,
        &[],
        "",
    )
}
