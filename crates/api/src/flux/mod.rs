//! Flux's resources, as of Flux 2.9.

#![allow(clippy::duplicated_attributes, reason = "printer columns share a type")]

mod artifact_generator;
mod bucket;
mod external_artifact;
mod git_repository;
mod helm_actions;
mod helm_chart;
mod helm_release;
mod helm_release_status;
mod helm_repository;
pub mod inventory;
mod kustomization;
mod kustomization_status;
pub mod names;
mod oci_repository;
mod overlay;
mod references;

pub use artifact_generator::*;
pub use bucket::*;
pub use external_artifact::*;
pub use git_repository::*;
pub use helm_actions::*;
pub use helm_chart::*;
pub use helm_release::*;
pub use helm_release_status::*;
pub use helm_repository::*;
pub use inventory::{Inventory, InventoryEntry};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinitionVersion;
use kube::CustomResourceExt;
pub use kustomization::*;
pub use kustomization_status::*;
pub use oci_repository::*;
pub use overlay::*;
pub use references::*;

use crate::{CustomResourceDefinition, schema};

const INTERVAL_PATTERN: &str = r"^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$";

/// v1beta1 took every duration that Go reads.
const V1BETA1_DURATION_PATTERN: &str =
    r"^\+?(0|(([0-9]+\.?[0-9]*|\.[0-9]+)(ns|us|µs|μs|ms|s|m|h))+)$";

const OLD_VERSIONS: [&str; 2] = ["v1beta2", "v1beta1"];

pub fn crds() -> Vec<CustomResourceDefinition> {
    vec![
        git_repository_crd(),
        oci_repository_crd(),
        bucket_crd(),
        helm_repository_crd(),
        helm_chart_crd(),
        external_artifact_crd(),
        artifact_generator_crd(),
        kustomization_crd(),
        helm_release_crd(),
    ]
}

/// Lets these fields of the spec take any duration in v1beta1, and returns that version.
fn loosen_v1beta1<'a>(
    crd: &'a mut CustomResourceDefinition,
    durations: &[&str],
) -> &'a mut CustomResourceDefinitionVersion {
    let old = crd.spec.versions.iter_mut().find(|it| it.name == "v1beta1");
    let old = old.expect("the kind has had that version");
    for name in durations {
        schema::field(old, &["spec", name]).pattern = Some(V1BETA1_DURATION_PATTERN.into());
    }
    old
}

fn git_repository_crd() -> CustomResourceDefinition {
    let mut crd = schema::finish(
        schema::with_columns(GitRepository::crd(), &schema::AGE_FIRST),
        "A Git repository and the revision of it to follow.",
        &OLD_VERSIONS,
        ", and leave out gitImplementation and accessFrom",
    );
    let old = loosen_v1beta1(&mut crd, &["interval", "timeout"]);
    schema::field(old, &["spec", "verify"]).required = None;
    crd
}

fn oci_repository_crd() -> CustomResourceDefinition {
    let description = "An artifact in an OCI registry and the version of it to follow.";
    schema::finish(
        schema::with_columns(OciRepository::crd(), &schema::AGE_LAST),
        description,
        &["v1beta2"],
        ", with the same fields",
    )
}

fn bucket_crd() -> CustomResourceDefinition {
    let mut crd = schema::finish(
        schema::with_columns(Bucket::crd(), &schema::AGE_FIRST),
        "The objects of an S3 bucket, as a directory of files.",
        &OLD_VERSIONS,
        ", and leave out accessFrom",
    );
    loosen_v1beta1(&mut crd, &["interval", "timeout"]);
    crd
}

fn kustomization_crd() -> CustomResourceDefinition {
    let mut crd = schema::finish(
        schema::with_columns(Kustomization::crd(), &schema::AGE_FIRST),
        "A directory of a source, built with Kustomize and kept applied to a cluster.",
        &OLD_VERSIONS,
        ", move patchesStrategicMerge and patchesJson6902 to patches, and leave out validation",
    );
    loosen_v1beta1(&mut crd, &["interval", "retryInterval", "timeout"]);
    // The descriptions show placeholders, which a unit that applies this CRD must not expand.
    let annotations = crd.metadata.annotations.get_or_insert_default();
    annotations.insert(names::SUBSTITUTE.into(), names::DISABLED.into());
    crd
}

fn helm_release_crd() -> CustomResourceDefinition {
    schema::finish(
        schema::with_columns(HelmRelease::crd(), &schema::AGE_FIRST),
        "A Helm chart, kept installed with its values.",
        &["v2beta2", "v2beta1"],
        ", move valuesFile to valuesFiles, and patchesStrategicMerge and patchesJson6902 to patches",
    )
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_version_is_served_and_only_the_latest_is_stored() {
        let (single, several): (Vec<_>, Vec<_>) = crds()
            .into_iter()
            .partition(|crd| crd.spec.versions.len() == 1);
        let single: Vec<_> = single.iter().map(|crd| &crd.spec.names.kind).collect();
        assert_eq!(single, ["ExternalArtifact", "ArtifactGenerator"]);
        for crd in several {
            let versions = &crd.spec.versions;
            let flags: Vec<_> = versions
                .iter()
                .map(|v| (&*v.name, v.served, v.storage))
                .collect();
            let (stored, old): (&str, &[&str]) = match &*crd.spec.names.kind {
                "HelmRelease" => ("v2", &["v2beta2", "v2beta1"]),
                "OCIRepository" => ("v1", &["v1beta2"]),
                _ => ("v1", &OLD_VERSIONS),
            };
            let mut want = vec![(stored, true, true)];
            want.extend(old.iter().map(|version| (*version, true, false)));
            assert_eq!(flags, want);
            for warning in versions[1..]
                .iter()
                .map(|v| v.deprecation_warning.as_ref().unwrap())
            {
                assert!(
                    warning.contains(&format!("{}/{stored},", crd.spec.group)),
                    "{warning}"
                );
                assert!(warning.len() <= 256, "the server's limit");
            }
            let text = serde_json::to_string(&crd).unwrap();
            assert!(!text.contains("nullable") && !text.contains("\"unknown\""));
        }
    }

    #[test]
    fn a_spec_keeps_old_and_unknown_fields() {
        let written = json!({
            "interval": "600s",
            "prune": false,
            "sourceRef": {"kind": "GitRepository", "name": "shop"},
            "validation": "client",
            "patchesStrategicMerge": [{"kind": "Service"}],
            "patchesJson6902": [{"target": {}, "patch": [{"op": "add", "path": "/a", "value": null}]}],
            "fromTheFuture": {"a": 1},
        });
        let spec: KustomizationSpec = serde_json::from_value(written.clone()).unwrap();
        assert_eq!(spec.unknown.keys().collect::<Vec<_>>(), ["fromTheFuture"]);
        assert_eq!(serde_json::to_value(spec).unwrap(), written);
    }

    #[test]
    fn an_object_without_a_spec_still_reads() {
        let bare = json!({"metadata": {"name": "a"}, "status": {"observedGeneration": -1}});
        let unit: Kustomization = serde_json::from_value(bare.clone()).unwrap();
        assert_eq!(unit.spec, KustomizationSpec::default());
        let source: GitRepository = serde_json::from_value(bare).unwrap();
        assert_eq!(source.status.unwrap().observed_generation, -1);
    }
}
