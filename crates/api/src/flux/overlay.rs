//! The parts of a Kustomization that change what a directory builds to.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::is_default;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CommonMetadata {
    /// Annotations to set on every object.
    #[serde(default, skip_serializing_if = "is_default")]
    pub annotations: BTreeMap<String, String>,
    /// Labels to set on every object. Selectors and pod templates are left alone.
    #[serde(default, skip_serializing_if = "is_default")]
    pub labels: BTreeMap<String, String>,
}

/// Picks the objects that match every field that is set.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Selector {
    /// The API group.
    #[serde(default, skip_serializing_if = "is_default")]
    pub group: Option<String>,
    /// The API version, without its group.
    #[serde(default, skip_serializing_if = "is_default")]
    pub version: Option<String>,
    /// The kind.
    #[serde(default, skip_serializing_if = "is_default")]
    pub kind: Option<String>,
    /// The namespace.
    #[serde(default, skip_serializing_if = "is_default")]
    pub namespace: Option<String>,
    /// The name, or a regular expression for it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub name: Option<String>,
    /// A selector, in the syntax of label selectors, over annotations.
    #[serde(default, skip_serializing_if = "is_default")]
    pub annotation_selector: Option<String>,
    /// A label selector.
    #[serde(default, skip_serializing_if = "is_default")]
    pub label_selector: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Patch {
    /// A strategic merge patch or a JSON patch, as YAML or JSON text.
    pub patch: String,
    /// The objects to patch. Without it, the patch names its own object.
    #[serde(default, skip_serializing_if = "is_default")]
    pub target: Option<Selector>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Json6902Patch {
    /// The operations, in order.
    pub patch: Vec<Json6902Operation>,
    /// The objects to patch.
    pub target: Selector,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Json6902Operation {
    /// What to do.
    #[schemars(extend("enum" = ["test", "remove", "add", "replace", "move", "copy"]))]
    pub op: String,
    /// A JSON pointer to the place to do it.
    pub path: String,
    /// A JSON pointer to the value to move or copy.
    #[serde(default, skip_serializing_if = "is_default")]
    pub from: Option<String>,
    /// The value to add, replace with or test for.
    #[serde(
        default,
        skip_serializing_if = "is_default",
        deserialize_with = "keep_null"
    )]
    #[schemars(schema_with = "crate::schema::anything")]
    pub value: Option<Value>,
}

fn keep_null<'de, D: serde::Deserializer<'de>>(input: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(input).map(Some)
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Image {
    /// The image to change, without its tag.
    pub name: String,
    /// The name to use instead.
    #[serde(default, skip_serializing_if = "is_default")]
    pub new_name: Option<String>,
    /// The tag to use instead.
    #[serde(default, skip_serializing_if = "is_default")]
    pub new_tag: Option<String>,
    /// The digest to pin the image to.
    #[serde(default, skip_serializing_if = "is_default")]
    pub digest: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PostBuild {
    /// Variables for placeholders such as `${name}` and `${name:=default}`. They win over those of
    /// `substituteFrom`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub substitute: BTreeMap<String, String>,
    /// ConfigMaps and Secrets whose keys are variables. A later one wins.
    #[serde(default, skip_serializing_if = "is_default")]
    pub substitute_from: Vec<SubstituteReference>,
    /// `Always` expands placeholders even when there is no variable at all. The default,
    /// `WithVariables`, does not.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("enum" = ["WithVariables", "Always"]))]
    pub substitute_strategy: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SubstituteReference {
    /// The kind of the object, which is in this resource's namespace.
    #[schemars(extend("enum" = ["Secret", "ConfigMap"]))]
    pub kind: String,
    /// The object's name.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
    /// Treats a missing object as an empty one.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("default" = false))]
    pub optional: bool,
}
