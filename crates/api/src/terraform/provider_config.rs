//! A ProviderConfig of provider-terraform. One type reads those of all groups, and ClusterProviderConfig.

use std::collections::BTreeMap;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::KeyReference;
use crate::{Condition, is_default};

/// What the Workspaces that name it share.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "tf.upbound.io",
    version = "v1beta1",
    kind = "ProviderConfig",
    category = "crossplane",
    category = "provider",
    category = "terraform",
    status = "ProviderConfigStatus",
    derive = "Default",
    derive = "PartialEq",
    attr = "cfg_attr(true, serde(default))",
    printcolumn(
        name = "AGE",
        type_ = "date",
        json_path = ".metadata.creationTimestamp"
    )
)]
#[serde(rename_all = "camelCase")]
pub struct ProviderConfigSpec {
    /// HCL to add to each module, such as its backend and its providers.
    #[serde(default, skip_serializing_if = "is_default")]
    pub configuration: Option<String>,
    /// Settings of the backend, as `init -backend-config` reads them from a file.
    #[serde(default, skip_serializing_if = "is_default")]
    pub backend_file: Option<String>,
    /// Files to put beside each module.
    #[serde(default, skip_serializing_if = "is_default")]
    pub credentials: Vec<Credentials>,
    /// Whether providers are shared with other Workspaces.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("default" = true))]
    pub plugin_cache: Option<bool>,
    /// Fields that this version does not know.
    #[serde(flatten)]
    #[schemars(skip)]
    pub unknown: BTreeMap<String, Value>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Credentials {
    /// The file's name. `.git-credentials` also serves to fetch modules.
    pub filename: String,
    /// Where its content comes from.
    #[schemars(extend("enum" = ["None", "Secret", "Environment", "Filesystem"]))]
    pub source: String,
    /// A key of a Secret.
    #[serde(default, skip_serializing_if = "is_default")]
    pub secret_ref: Option<KeyReference>,
    /// A variable of the controller's environment.
    #[serde(default, skip_serializing_if = "is_default")]
    pub env: Option<EnvSelector>,
    /// A file of the controller's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub fs: Option<FileSelector>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct EnvSelector {
    /// The variable's name.
    pub name: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FileSelector {
    /// The file's path.
    pub path: String,
}

/// Whether a ProviderConfig is in use.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ProviderConfigStatus {
    /// How many Workspaces name it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub users: i64,
    /// Terminating says that its deletion waits for them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub conditions: Vec<Condition>,
}
