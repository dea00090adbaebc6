//! A Workspace of provider-terraform. One type reads those of all three groups.

use std::collections::BTreeMap;

use kube::CustomResource;
use manifest::{GroupKind, ObjectId};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::flux::names::SOURCE_GROUP;
use crate::{Condition, is_default};

/// A Terraform module, and how to keep it applied.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "tf.upbound.io",
    version = "v1beta1",
    kind = "Workspace",
    category = "crossplane",
    category = "managed",
    category = "terraform",
    status = "WorkspaceStatus",
    derive = "Default",
    derive = "PartialEq",
    attr = "cfg_attr(true, serde(default))",
    printcolumn(
        name = "SYNCED",
        type_ = "string",
        json_path = r#".status.conditions[?(@.type=="Synced")].status"#
    ),
    printcolumn(
        name = "READY",
        type_ = "string",
        json_path = r#".status.conditions[?(@.type=="Ready")].status"#
    ),
    printcolumn(
        name = "AGE",
        type_ = "date",
        json_path = ".metadata.creationTimestamp"
    )
)]
#[serde(rename_all = "camelCase")]
pub struct WorkspaceSpec {
    /// The module and its inputs.
    pub for_provider: Parameters,
    /// The ProviderConfig that has the credentials and the backend.
    #[serde(default, skip_serializing_if = "is_default")]
    pub provider_config_ref: Option<ConfigReference>,
    /// The Secret that gets all outputs, sensitive ones too.
    #[serde(default, skip_serializing_if = "is_default")]
    pub write_connection_secret_to_ref: Option<SecretName>,
    /// Whether deleting the Workspace destroys its resources.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("enum" = ["Orphan", "Delete"], "default" = "Delete"))]
    pub deletion_policy: Option<String>,
    /// What may be done to the resources. An empty list pauses the Workspace.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(schema_with = "policies")]
    pub management_policies: Option<Vec<String>>,
    /// Not supported.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(schema_with = "crate::schema::any_object")]
    pub publish_connection_details_to: Option<Value>,
    /// Not supported: write `providerConfigRef`.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(schema_with = "crate::schema::any_object")]
    pub provider_ref: Option<Value>,
    /// Fields that this version does not know.
    #[serde(flatten)]
    #[schemars(skip)]
    pub unknown: BTreeMap<String, Value>,
}

/// The source that a module of the form `KIND::NAMESPACE/NAME` names.
pub fn flux_module(module: &str) -> Option<ObjectId> {
    let (word, rest) = module.split_once("::")?;
    let (namespace, name) = rest.split_once('/')?;
    let mut kinds = ["GitRepository", "OCIRepository"].into_iter();
    let kind = kinds.find(|kind| kind.eq_ignore_ascii_case(word))?;
    (!namespace.is_empty() && !name.is_empty())
        .then(|| ObjectId::new(GroupKind::new(SOURCE_GROUP, kind), namespace, name))
}

fn policies(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    let actions = [
        "Observe",
        "Create",
        "Update",
        "Delete",
        "LateInitialize",
        "*",
    ];
    schemars::json_schema!({"type": "array", "items": {"type": "string", "enum": actions}, "default": ["*"]})
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Parameters {
    /// What `module` holds.
    #[schemars(extend("enum" = ["Remote", "Inline", "Flux"]))]
    pub source: String,
    /// The module's address, its text, or a Flux source as `KIND::NAMESPACE/NAME`.
    pub module: String,
    /// The language of an inline module. The default is HCL.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("enum" = ["HCL", "JSON"]))]
    pub inline_format: Option<String>,
    /// The directory to run in, from the root of the module.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("default" = ""))]
    pub entrypoint: String,
    /// Whether a remote module is fetched again for each plan.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("enum" = ["Always", "IfNotPresent"], "default" = "Always"))]
    pub remote_pull_policy: Option<String>,
    /// Variables, each read as `-var` reads it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub vars: Vec<Var>,
    /// Files of variables. They win over `vars`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub var_files: Vec<VarFile>,
    /// Variables of any type. They win over `varFiles`.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(schema_with = "crate::schema::any_object")]
    pub varmap: Option<Value>,
    /// The environment of each run.
    #[serde(default, skip_serializing_if = "is_default")]
    pub env: Vec<EnvVar>,
    /// Further options for `init`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub init_args: Vec<String>,
    /// Further options for `plan`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub plan_args: Vec<String>,
    /// Further options for applying.
    #[serde(default, skip_serializing_if = "is_default")]
    pub apply_args: Vec<String>,
    /// Further options for destroying.
    #[serde(default, skip_serializing_if = "is_default")]
    pub destroy_args: Vec<String>,
    /// Asks for the program's output in the controller's log.
    #[serde(default, skip_serializing_if = "is_default")]
    #[serde(rename = "enableTerraformCLILogging")]
    pub enable_cli_logging: bool,
    /// Fields that this version does not know.
    #[serde(flatten)]
    #[schemars(skip)]
    pub unknown: BTreeMap<String, Value>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Var {
    /// The variable's name.
    pub key: String,
    /// Its value.
    pub value: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct VarFile {
    /// Which of the two references holds the file.
    #[schemars(extend("enum" = ["ConfigMapKey", "SecretKey"]))]
    pub source: String,
    /// The file's language.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("enum" = ["HCL", "JSON"], "default" = "HCL"))]
    pub format: Option<String>,
    /// A key of a ConfigMap.
    #[serde(default, skip_serializing_if = "is_default")]
    pub config_map_key_ref: Option<KeyReference>,
    /// A key of a Secret.
    #[serde(default, skip_serializing_if = "is_default")]
    pub secret_key_ref: Option<KeyReference>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct EnvVar {
    /// The variable's name.
    pub name: String,
    /// Its value. If that is empty, a reference gives it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub value: String,
    /// A key of a ConfigMap.
    #[serde(default, skip_serializing_if = "is_default")]
    pub config_map_key_ref: Option<KeyReference>,
    /// A key of a Secret.
    #[serde(default, skip_serializing_if = "is_default")]
    pub secret_key_ref: Option<KeyReference>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct KeyReference {
    /// The object's name.
    pub name: String,
    /// The object's namespace.
    #[serde(default, skip_serializing_if = "is_default")]
    pub namespace: String,
    /// The key that holds the value.
    pub key: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SecretName {
    /// The Secret's name.
    pub name: String,
    /// The Secret's namespace.
    #[serde(default, skip_serializing_if = "is_default")]
    pub namespace: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ConfigReference {
    /// Its name.
    pub name: String,
    /// ProviderConfig or ClusterProviderConfig.
    #[serde(default, skip_serializing_if = "is_default")]
    pub kind: Option<String>,
    /// Has no effect, as in the provider.
    #[serde(default, skip_serializing_if = "is_default")]
    pub policy: Option<ReferencePolicy>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ReferencePolicy {
    /// Has no effect.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("enum" = ["Required", "Optional"], "default" = "Required"))]
    pub resolution: Option<String>,
    /// Has no effect.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("enum" = ["Always", "IfNotPresent"]))]
    pub resolve: Option<String>,
}

/// What a Workspace has come to.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WorkspaceStatus {
    /// The generation of the spec that was last dealt with.
    #[serde(default, skip_serializing_if = "is_default")]
    pub observed_generation: i64,
    /// Ready says that the resources exist, and Synced that they are as the spec says.
    #[serde(default, skip_serializing_if = "is_default")]
    pub conditions: Vec<Condition>,
    /// What Terraform reports.
    #[serde(default, skip_serializing_if = "is_default")]
    pub at_provider: Observation,
    /// The last request for a reconciliation that was dealt with.
    #[serde(default, skip_serializing_if = "is_default")]
    pub last_handled_reconcile_at: Option<String>,
    /// The revision of the module that the resources were last found to match.
    #[serde(default, skip_serializing_if = "is_default")]
    pub last_applied_revision: Option<String>,
    /// The addresses of the first thousand resources in the state.
    #[serde(default, skip_serializing_if = "is_default")]
    pub resources: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Observation {
    /// The outputs that are not sensitive.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(schema_with = "crate::schema::map_of_anything")]
    pub outputs: BTreeMap<String, Value>,
    /// Written by the provider only.
    #[serde(default, skip_serializing_if = "is_default")]
    pub checksum: Option<String>,
    /// The address of the remote module.
    #[serde(default, skip_serializing_if = "is_default")]
    pub remote_source: Option<String>,
}
