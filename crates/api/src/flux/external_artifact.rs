//! An ExternalArtifact: files that a generator or some other controller has produced.

use kube::{CustomResource, CustomResourceExt};
use manifest::{GroupKind, ObjectId};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::names::GENERATOR_GROUP;
use super::{Artifact, ObjectReference};
use crate::{Condition, CustomResourceDefinition, is_default, schema};

/// What the artifact was made from.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "source.toolkit.fluxcd.io",
    version = "v1",
    kind = "ExternalArtifact",
    namespaced,
    shortname = "ea",
    category = "all",
    category = "fluxcd",
    category = "fluxcd-sources",
    status = "ExternalArtifactStatus",
    derive = "Default",
    derive = "PartialEq",
    attr = "cfg_attr(true, serde(default))"
)]
#[serde(rename_all = "camelCase")]
pub struct ExternalArtifactSpec {
    /// The resource whose controller produces the artifact.
    #[serde(default, skip_serializing_if = "is_default")]
    pub source_ref: Option<ObjectReference>,
}

/// Written by whoever produces the artifact.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ExternalArtifactStatus {
    /// The present revision, and where to download it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub artifact: Option<Artifact>,
    /// The present state.
    #[serde(default, skip_serializing_if = "is_default")]
    pub conditions: Vec<Condition>,
}

/// The ArtifactGenerator that makes an ExternalArtifact, if one does.
pub fn generator_of(artifact: &Value) -> Option<ObjectId> {
    let reference = &artifact["spec"]["sourceRef"];
    let (kind, _) = GroupKind::with_version(
        reference["apiVersion"].as_str()?,
        reference["kind"].as_str()?,
    );
    let namespace = artifact["metadata"]["namespace"].as_str()?;
    let id = ObjectId::new(kind, namespace, reference["name"].as_str()?);
    id.kind
        .is(GENERATOR_GROUP, "ArtifactGenerator")
        .then_some(id)
}

pub(super) fn external_artifact_crd() -> CustomResourceDefinition {
    let description = "Files that a generator or another controller has produced.";
    let mut crd = schema::finish(
        schema::with_columns(
            ExternalArtifact::crd(),
            &[
                schema::AGE,
                schema::READY,
                schema::STATUS,
                ["Source", "string", ".spec.sourceRef.name"],
            ],
        ),
        description,
        &[],
        "",
    );
    // Producers write no observedGeneration, so a default would stay for ever.
    schema::field(&mut crd.spec.versions[0], &["status"]).default = None;
    crd
}
