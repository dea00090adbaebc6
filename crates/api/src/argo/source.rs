//! Where an Application's objects come from, and how they are rendered.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::NamedValue;
use crate::is_default;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Source {
    /// A Git repository, a chart repository or an OCI repository.
    #[serde(rename = "repoURL", default)]
    #[schemars(!default)]
    pub repo_url: String,
    /// The directory in the repository.
    #[serde(default, skip_serializing_if = "is_default")]
    pub path: String,
    /// A branch, tag, commit, version or range of versions.
    #[serde(default, skip_serializing_if = "is_default")]
    pub target_revision: String,
    /// What precedes the version in the tags that a range chooses from.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tag_prefix: String,
    /// The chart's name in a chart repository.
    #[serde(default, skip_serializing_if = "is_default")]
    pub chart: String,
    /// Lets the other sources name this one's files as `$ref/path`.
    #[serde(rename = "ref", default, skip_serializing_if = "is_default")]
    pub ref_: String,
    /// A name to show.
    #[serde(default, skip_serializing_if = "is_default")]
    pub name: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub helm: Option<Helm>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub kustomize: Option<Kustomize>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub directory: Option<Directory>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub plugin: Option<Plugin>,
    /// Fields that this version does not know.
    #[serde(flatten)]
    #[schemars(skip)]
    pub unknown: BTreeMap<String, Value>,
}

/// How a chart is rendered.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Helm {
    /// Files of values. A later one wins.
    #[serde(default, skip_serializing_if = "is_default")]
    pub value_files: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub ignore_missing_value_files: bool,
    /// Values as YAML text.
    #[serde(default, skip_serializing_if = "is_default")]
    pub values: String,
    /// Values, used in place of `values`.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(schema_with = "crate::schema::any_object")]
    pub values_object: Option<Value>,
    /// As `--set`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub parameters: Vec<HelmParameter>,
    /// As `--set-file`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub file_parameters: Vec<HelmFileParameter>,
    /// By default the Application's name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub release_name: String,
    /// By default the destination's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub namespace: String,
    /// The major version of Helm.
    #[serde(default, skip_serializing_if = "is_default")]
    pub version: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub kube_version: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub api_versions: Vec<String>,
    /// Sends the repository's credentials to other hosts too.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pass_credentials: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub skip_crds: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub skip_schema_validation: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub skip_tests: bool,
    /// Fields that this version does not know.
    #[serde(flatten)]
    #[schemars(skip)]
    pub unknown: BTreeMap<String, Value>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HelmParameter {
    #[serde(default, skip_serializing_if = "is_default")]
    pub name: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub value: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub force_string: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HelmFileParameter {
    #[serde(default, skip_serializing_if = "is_default")]
    pub name: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub path: String,
}

/// Edits to the directory's kustomization.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Kustomize {
    #[serde(default, skip_serializing_if = "is_default")]
    pub name_prefix: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub name_suffix: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub namespace: String,
    /// Each as `kustomize edit set image` takes it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub images: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub replicas: Vec<Replicas>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub patches: Vec<Patch>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub components: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub ignore_missing_components: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub common_labels: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub force_common_labels: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub label_without_selector: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub label_include_templates: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub common_annotations: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub force_common_annotations: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub common_annotations_envsubst: bool,
    /// A version of kustomize that argocd-cm names.
    #[serde(default, skip_serializing_if = "is_default")]
    pub version: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub kube_version: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub api_versions: Vec<String>,
    /// Fields that this version does not know.
    #[serde(flatten)]
    #[schemars(skip)]
    pub unknown: BTreeMap<String, Value>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Replicas {
    #[serde(default)]
    #[schemars(!default)]
    pub name: String,
    #[serde(default)]
    #[schemars(!default)]
    pub count: IntOrString,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Patch {
    #[serde(default, skip_serializing_if = "is_default")]
    pub path: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub patch: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub target: Option<PatchTarget>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub options: BTreeMap<String, bool>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PatchTarget {
    #[serde(default, skip_serializing_if = "is_default")]
    pub group: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub version: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub kind: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub namespace: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub name: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub annotation_selector: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub label_selector: String,
}

/// How a plain directory is read.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Directory {
    #[serde(default, skip_serializing_if = "is_default")]
    pub recurse: bool,
    /// A glob of the files to read.
    #[serde(default, skip_serializing_if = "is_default")]
    pub include: String,
    /// A glob of the files to leave out.
    #[serde(default, skip_serializing_if = "is_default")]
    pub exclude: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub jsonnet: Jsonnet,
    /// Fields that this version does not know.
    #[serde(flatten)]
    #[schemars(skip)]
    pub unknown: BTreeMap<String, Value>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Jsonnet {
    #[serde(default, skip_serializing_if = "is_default")]
    pub ext_vars: Vec<JsonnetVar>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub tlas: Vec<JsonnetVar>,
    /// Directories to import from, relative to the repository.
    #[serde(default, skip_serializing_if = "is_default")]
    pub libs: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct JsonnetVar {
    #[serde(default)]
    #[schemars(!default)]
    pub name: String,
    #[serde(default)]
    #[schemars(!default)]
    pub value: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub code: bool,
}

/// A config management plugin.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Plugin {
    #[serde(default, skip_serializing_if = "is_default")]
    pub name: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub env: Vec<NamedValue>,
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(schema_with = "crate::schema::list_of_anything")]
    pub parameters: Vec<Value>,
}
