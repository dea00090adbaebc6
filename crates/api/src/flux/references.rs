//! The ways in which one resource names another.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::is_default;

/// An object in the same namespace.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LocalReference {
    /// The object's name.
    pub name: String,
}

/// One value of a Secret in the same namespace.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SecretKeyReference {
    /// The Secret's name.
    pub name: String,
    /// The key that holds the value. Without it, the usual keys are tried.
    #[serde(default, skip_serializing_if = "is_default")]
    pub key: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SourceReference {
    /// The source's API version.
    #[serde(default, skip_serializing_if = "is_default")]
    pub api_version: Option<String>,
    /// The source's kind.
    #[schemars(extend("enum" = ["OCIRepository", "GitRepository", "Bucket", "ExternalArtifact"]))]
    pub kind: String,
    /// The source's name.
    pub name: String,
    /// The source's namespace, if it is not this resource's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub namespace: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ObjectReference {
    /// The object's API version.
    #[serde(default, skip_serializing_if = "is_default")]
    pub api_version: Option<String>,
    /// The object's kind.
    pub kind: String,
    /// The object's name.
    pub name: String,
    /// The object's namespace.
    #[serde(default, skip_serializing_if = "is_default")]
    pub namespace: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Dependency {
    /// The name of the unit to wait for, which is of the same kind.
    pub name: String,
    /// Its namespace, if it is not this resource's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub namespace: Option<String>,
    /// A CEL expression over `dep` and `self` that says when the wait is over.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ready_expr: Option<String>,
}
