//! The spec of tofu-controller's Terraform: what to run, and when to apply it.

use std::collections::BTreeMap;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{PodTemplate, TerraformStatus, ValueSource};
use crate::flux::SecretKeyReference;
use crate::{Duration, is_default};

/// A Terraform module of a source, and how to keep it applied.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "infra.contrib.fluxcd.io",
    version = "v1alpha2",
    kind = "Terraform",
    namespaced,
    shortname = "tf",
    status = "TerraformStatus",
    derive = "Default",
    derive = "PartialEq",
    attr = "cfg_attr(true, serde(default))"
)]
#[serde(rename_all = "camelCase")]
pub struct TerraformSpec {
    /// The source that holds the module.
    pub source_ref: ModuleSource,
    /// The module's directory, from the root of the source.
    #[serde(default, skip_serializing_if = "is_default")]
    pub path: String,
    /// The time between looks for drift.
    pub interval: Duration,
    /// The longest wait before a failure is tried again. The default is 15s.
    #[serde(default, skip_serializing_if = "is_default")]
    pub retry_interval: Option<Duration>,
    /// With ExponentialBackoff, that wait grows to `maxRetryInterval`.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("enum" = ["StaticInterval", "ExponentialBackoff"], "default" = "StaticInterval"))]
    pub retry_strategy: Option<String>,
    /// The default is 24h.
    #[serde(default, skip_serializing_if = "is_default")]
    pub max_retry_interval: Option<Duration>,
    /// When to give up.
    #[serde(default, skip_serializing_if = "is_default")]
    pub remediation: Option<Remediation>,
    /// Stops all work on this unit.
    #[serde(default, skip_serializing_if = "is_default")]
    pub suspend: bool,
    /// The Terraforms that must be ready first.
    #[serde(default, skip_serializing_if = "is_default")]
    pub depends_on: Vec<Named>,
    /// `auto` applies each plan, `disable` only looks for drift, and the id in
    /// `status.plan.pending` applies that plan. Without it, plans wait.
    #[serde(default, skip_serializing_if = "is_default")]
    pub approve_plan: String,
    /// Never applies.
    #[serde(default, skip_serializing_if = "is_default")]
    pub plan_only: bool,
    /// Applies each plan, whatever `approvePlan` and `planOnly` say.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("default" = false))]
    pub force: bool,
    /// Plans to destroy all resources.
    #[serde(default, skip_serializing_if = "is_default")]
    pub destroy: bool,
    /// Whether deleting the Terraform destroys its resources.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("default" = false))]
    pub destroy_resources_on_deletion: bool,
    /// Plans only when an input changes.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("default" = false))]
    pub disable_drift_detection: bool,
    /// The addresses to limit each plan to.
    #[serde(default, skip_serializing_if = "is_default")]
    pub targets: Vec<String>,
    /// The Terraform workspace.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("default" = "default"))]
    pub workspace: String,
    /// Where the state is. The default is a Secret in this namespace.
    #[serde(default, skip_serializing_if = "is_default")]
    pub backend_config: Option<BackendConfig>,
    /// Further settings of the backend.
    #[serde(default, skip_serializing_if = "is_default")]
    pub backend_configs_from: Vec<BackendValues>,
    /// A workspace of a hosted service, in place of a backend.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cloud: Option<Cloud>,
    /// A Secret whose one key, ending in `.tfrc`, holds the program's configuration.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cli_config_secret_ref: Option<CliConfigReference>,
    /// Variables of any type.
    #[serde(default, skip_serializing_if = "is_default")]
    pub vars: Vec<Variable>,
    /// Secrets and ConfigMaps whose keys are variables. They win over `vars`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub vars_from: Vec<VariablesFrom>,
    /// The variable `values`. Its strings may refer to `readInputsFromSecrets`.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(schema_with = "crate::schema::anything")]
    pub values: Option<Value>,
    /// Secrets that `values` may refer to.
    #[serde(default, skip_serializing_if = "is_default")]
    pub read_inputs_from_secrets: Vec<Inputs>,
    /// Files of variables, from the root of the source. They win over all others.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tf_vars_files: Vec<String>,
    /// Files to make from Secrets.
    #[serde(default, skip_serializing_if = "is_default")]
    pub file_mappings: Vec<FileMapping>,
    /// The Secret that gets the outputs.
    #[serde(default, skip_serializing_if = "is_default")]
    pub write_outputs_to_secret: Option<OutputSecret>,
    /// What must answer after an apply.
    #[serde(default, skip_serializing_if = "is_default")]
    pub health_checks: Vec<HealthCheck>,
    /// Lists the resources in `status.inventory`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub enable_inventory: bool,
    /// Keeps a copy of each plan for people or for programs.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("enum" = ["none", "json", "human"], "default" = "none"))]
    pub store_readable_plan: Option<String>,
    /// How many resources are changed at once. Zero leaves it to the program.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("default" = 0))]
    pub parallelism: i32,
    /// Takes the newest providers and modules that the module allows.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("default" = true))]
    pub upgrade_on_init: Option<bool>,
    /// Has no effect on a saved plan.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("default" = false))]
    pub refresh_before_apply: bool,
    /// Options for planning.
    #[serde(default, skip_serializing_if = "is_default")]
    pub plan: Option<PlanOptions>,
    /// What to do about the state's lock.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tfstate: Option<LockOptions>,
    /// The account that the runner pod has.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("default" = "tf-runner"))]
    pub service_account_name: Option<String>,
    /// The environment of each run, and settings of the runner pod.
    #[serde(default, skip_serializing_if = "is_default")]
    pub runner_pod_template: PodTemplate,
    /// A setting of the runner pod.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("default" = true))]
    pub always_cleanup_runner_pod: Option<bool>,
    /// A setting of the runner pod.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("default" = 30))]
    pub runner_termination_grace_period_seconds: Option<i64>,
    /// Not supported.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(schema_with = "crate::schema::list_of_anything")]
    pub webhooks: Vec<Value>,
    /// Not supported.
    #[serde(default, skip_serializing_if = "is_default")]
    pub break_the_glass: bool,
    /// Not supported.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(schema_with = "crate::schema::any_object")]
    pub branch_planner: Option<Value>,
    /// Not supported.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(schema_with = "crate::schema::anything")]
    pub enterprise: Option<Value>,
    /// Fields that this version does not know.
    #[serde(flatten)]
    #[schemars(skip)]
    pub unknown: BTreeMap<String, Value>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ModuleSource {
    /// The source's API version.
    #[serde(default, skip_serializing_if = "is_default")]
    pub api_version: Option<String>,
    /// The source's kind.
    #[schemars(extend("enum" = ["GitRepository", "Bucket", "OCIRepository"]))]
    pub kind: String,
    /// The source's name.
    pub name: String,
    /// The source's namespace, if it is not this resource's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub namespace: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Named {
    /// Its name.
    pub name: String,
    /// Its namespace, if it is not this resource's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub namespace: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CliConfigReference {
    /// The Secret's name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub name: String,
    /// Its namespace, if it is not this resource's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub namespace: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Remediation {
    /// How many runs may fail in a row. A negative number sets no limit.
    #[serde(default, skip_serializing_if = "is_default")]
    pub retries: i64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BackendConfig {
    /// Leaves the backend to the module.
    #[serde(default, skip_serializing_if = "is_default")]
    pub disable: bool,
    /// The content of a `terraform` block, in place of the other fields.
    #[serde(default, skip_serializing_if = "is_default")]
    pub custom_configuration: String,
    /// The end of the state Secret's name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub secret_suffix: String,
    /// Keeps the state in this cluster.
    #[serde(default, skip_serializing_if = "is_default")]
    pub in_cluster_config: bool,
    /// The kubeconfig of the cluster that keeps the state.
    #[serde(default, skip_serializing_if = "is_default")]
    pub config_path: String,
    /// Labels for the state Secret.
    #[serde(default, skip_serializing_if = "is_default")]
    pub labels: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BackendValues {
    /// The object's kind.
    #[schemars(extend("enum" = ["Secret", "ConfigMap"]))]
    pub kind: String,
    /// The object's name.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
    /// The keys to take. The default is all.
    #[serde(default, skip_serializing_if = "is_default")]
    pub keys: Option<Vec<String>>,
    /// Whether the object may be missing.
    #[serde(default, skip_serializing_if = "is_default")]
    pub optional: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Cloud {
    /// The organization.
    pub organization: String,
    /// Which of its workspaces.
    pub workspaces: CloudWorkspaces,
    /// The service's host.
    #[serde(default, skip_serializing_if = "is_default")]
    pub hostname: String,
    /// The token for it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub token: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CloudWorkspaces {
    /// One workspace.
    #[serde(default, skip_serializing_if = "is_default")]
    pub name: String,
    /// The workspaces with these tags.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tags: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Variable {
    /// The variable's name.
    pub name: String,
    /// Its value.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(schema_with = "crate::schema::anything")]
    pub value: Option<Value>,
    /// Where its value is.
    #[serde(default, skip_serializing_if = "is_default")]
    pub value_from: Option<ValueSource>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct VariablesFrom {
    /// The object's kind.
    #[schemars(extend("enum" = ["Secret", "ConfigMap"]))]
    pub kind: String,
    /// The object's name.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
    /// The keys to take, each as `KEY` or `KEY:VARIABLE`. The default is all.
    #[serde(default, skip_serializing_if = "is_default")]
    pub vars_keys: Option<Vec<String>>,
    /// Whether the object may be missing.
    #[serde(default, skip_serializing_if = "is_default")]
    pub optional: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Inputs {
    /// The Secret's name.
    pub name: String,
    /// The name that `values` knows it by.
    #[serde(rename = "as")]
    pub alias: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FileMapping {
    /// The file's content.
    pub secret_ref: SecretKeyReference,
    /// The directory that `path` starts from: the home, or the module's.
    #[schemars(extend("enum" = ["home", "workspace"]))]
    pub location: String,
    /// The file's path.
    pub path: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OutputSecret {
    /// The Secret's name.
    pub name: String,
    /// The outputs to write, each as `OUTPUT` or `OUTPUT:KEY`. The default is all.
    #[serde(default, skip_serializing_if = "is_default")]
    pub outputs: Vec<String>,
    /// The Secret's labels.
    #[serde(default, skip_serializing_if = "is_default")]
    pub labels: BTreeMap<String, String>,
    /// The Secret's annotations.
    #[serde(default, skip_serializing_if = "is_default")]
    pub annotations: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HealthCheck {
    /// Names the check in messages.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
    /// Which of `address` and `url` is tried.
    #[serde(rename = "type")]
    #[schemars(extend("enum" = ["tcp", "http"]))]
    pub type_: String,
    /// A host and port that must take a connection.
    #[serde(default, skip_serializing_if = "is_default")]
    pub address: String,
    /// A URL that must answer with a status below 400.
    #[serde(default, skip_serializing_if = "is_default")]
    pub url: String,
    /// How long to wait for that.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("default" = "20s"))]
    pub timeout: Option<Duration>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PlanOptions {
    /// Whether planning locks the state.
    #[serde(default, skip_serializing_if = "is_default")]
    pub lock: Option<bool>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LockOptions {
    /// `yes` breaks the lock that `lockIdentifier` names.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("enum" = ["yes", "no", "auto"], "default" = "no"))]
    pub force_unlock: Option<String>,
    /// The id in `status.lock.pending`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub lock_identifier: String,
    /// How long to wait for the lock.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("default" = "0s"))]
    pub lock_timeout: Option<Duration>,
}
