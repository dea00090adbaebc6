//! The pod that tofu-controller runs a module in. Only its environment means something without one.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::is_default;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PodTemplate {
    /// The pod's labels and annotations.
    #[serde(default, skip_serializing_if = "is_default")]
    pub metadata: PodMetadata,
    /// The pod's settings.
    #[serde(default, skip_serializing_if = "is_default")]
    pub spec: PodSpec,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PodMetadata {
    /// The pod's labels.
    #[serde(default, skip_serializing_if = "is_default")]
    pub labels: BTreeMap<String, String>,
    /// The pod's annotations.
    #[serde(default, skip_serializing_if = "is_default")]
    pub annotations: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PodSpec {
    /// The environment of each run. It wins over `envFrom`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub env: Vec<PodVariable>,
    /// Secrets and ConfigMaps whose keys join the environment.
    #[serde(default, skip_serializing_if = "is_default")]
    pub env_from: Vec<EnvFrom>,
    /// Not supported: it chooses the program and its version.
    #[serde(default, skip_serializing_if = "is_default")]
    pub image: String,
    /// Not supported.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(schema_with = "crate::schema::list_of_anything")]
    pub volumes: Vec<Value>,
    /// Not supported.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(schema_with = "crate::schema::list_of_anything")]
    pub volume_mounts: Vec<Value>,
    /// Not supported.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(schema_with = "crate::schema::list_of_anything")]
    pub init_containers: Vec<Value>,
    /// Not supported.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(schema_with = "crate::schema::list_of_anything")]
    pub host_aliases: Vec<Value>,
    /// Where the pod runs.
    #[serde(default, skip_serializing_if = "is_default")]
    pub node_selector: BTreeMap<String, String>,
    /// Where the pod runs.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(schema_with = "crate::schema::any_object")]
    pub affinity: Option<Value>,
    /// Where the pod runs.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(schema_with = "crate::schema::list_of_anything")]
    pub tolerations: Vec<Value>,
    /// The pod's priority.
    #[serde(default, skip_serializing_if = "is_default")]
    pub priority_class_name: String,
    /// The pod's requests and limits.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(schema_with = "crate::schema::any_object")]
    pub resources: Option<Value>,
    /// The pod's privileges.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(schema_with = "crate::schema::any_object")]
    pub security_context: Option<Value>,
    /// Fields that this version does not know.
    #[serde(flatten)]
    #[schemars(skip)]
    pub unknown: BTreeMap<String, Value>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PodVariable {
    /// The variable's name.
    pub name: String,
    /// Its value.
    #[serde(default, skip_serializing_if = "is_default")]
    pub value: String,
    /// Where its value is.
    #[serde(default, skip_serializing_if = "is_default")]
    pub value_from: Option<ValueSource>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ValueSource {
    /// A key of a Secret.
    #[serde(default, skip_serializing_if = "is_default")]
    pub secret_key_ref: Option<KeySelector>,
    /// A key of a ConfigMap.
    #[serde(default, skip_serializing_if = "is_default")]
    pub config_map_key_ref: Option<KeySelector>,
    /// Not supported.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(schema_with = "crate::schema::any_object")]
    pub field_ref: Option<Value>,
    /// Not supported.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(schema_with = "crate::schema::any_object")]
    pub resource_field_ref: Option<Value>,
    /// Not supported.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(schema_with = "crate::schema::any_object")]
    pub file_key_ref: Option<Value>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct KeySelector {
    /// The object's name.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("default" = ""))]
    pub name: String,
    /// The key that holds the value.
    pub key: String,
    /// Whether the object or the key may be missing.
    #[serde(default, skip_serializing_if = "is_default")]
    pub optional: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct EnvFrom {
    /// Goes before each key.
    #[serde(default, skip_serializing_if = "is_default")]
    pub prefix: String,
    /// A Secret.
    #[serde(default, skip_serializing_if = "is_default")]
    pub secret_ref: Option<ObjectSelector>,
    /// A ConfigMap.
    #[serde(default, skip_serializing_if = "is_default")]
    pub config_map_ref: Option<ObjectSelector>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ObjectSelector {
    /// The object's name.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("default" = ""))]
    pub name: String,
    /// Whether the object may be missing.
    #[serde(default, skip_serializing_if = "is_default")]
    pub optional: bool,
}
