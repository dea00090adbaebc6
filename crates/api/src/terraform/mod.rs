//! The resources of provider-terraform 1.1 and of tofu-controller 0.16.

#![allow(clippy::duplicated_attributes, reason = "printer columns share a type")]

pub mod names;
mod provider_config;
mod runner_pod;
mod tofu;
mod tofu_status;
mod workspace;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{JSON, JSONSchemaProps};
use kube::CustomResourceExt;
use names::{CLUSTER_GROUP, FORMER_GROUP, NAMESPACED_GROUP};
pub use provider_config::*;
pub use runner_pod::*;
use serde_json::json;
pub use tofu::*;
pub use tofu_status::*;
pub use workspace::*;

use crate::{CustomResourceDefinition, schema};

/// The one version that a group of provider-terraform has.
pub fn version_of(group: &str) -> &'static str {
    if group == FORMER_GROUP {
        "v1alpha1"
    } else {
        "v1beta1"
    }
}

pub fn provider_terraform_crds() -> Vec<CustomResourceDefinition> {
    let description = "A Terraform module, kept applied.";
    let workspace = schema::finish(Workspace::crd(), description, &[], "");
    let description = "The credentials and the backend of the Workspaces that name it.";
    let config = schema::finish(ProviderConfig::crd(), description, &[], "");
    vec![
        workspace_crd(workspace.clone(), CLUSTER_GROUP),
        config_crd(config.clone(), CLUSTER_GROUP, "ProviderConfig"),
        workspace_crd(workspace.clone(), NAMESPACED_GROUP),
        config_crd(config.clone(), NAMESPACED_GROUP, "ProviderConfig"),
        config_crd(config.clone(), NAMESPACED_GROUP, "ClusterProviderConfig"),
        workspace_crd(workspace, FORMER_GROUP),
        config_crd(config, FORMER_GROUP, "ProviderConfig"),
    ]
}

pub fn tofu_controller_crds() -> Vec<CustomResourceDefinition> {
    vec![schema::finish(
        schema::with_columns(Terraform::crd(), &schema::AGE_LAST),
        "A Terraform module of a source, planned and applied.",
        &["v1alpha1"],
        ", with the same fields",
    )]
}

fn rename(crd: &mut CustomResourceDefinition, group: &str, kind: &str) {
    let (spec, singular) = (&mut crd.spec, kind.to_lowercase());
    crd.metadata.name = Some(format!("{singular}s.{group}"));
    spec.group = group.to_owned();
    spec.names.kind = kind.to_owned();
    spec.names.plural = format!("{singular}s");
    spec.names.singular = Some(singular);
    spec.versions[0].name = version_of(group).to_owned();
    if group == NAMESPACED_GROUP && kind != "ClusterProviderConfig" {
        spec.scope = "Namespaced".to_owned();
    }
}

fn remove(object: &mut JSONSchemaProps, name: &str) {
    object.properties.get_or_insert_default().remove(name);
}

fn require(object: &mut JSONSchemaProps, name: &str) {
    let required = object.required.get_or_insert_default();
    required.push(name.to_owned());
}

/// A namespaced Workspace cannot name another namespace, and a cluster-scoped one must.
fn workspace_crd(mut crd: CustomResourceDefinition, group: &str) -> CustomResourceDefinition {
    rename(&mut crd, group, "Workspace");
    let (version, namespaced) = (&mut crd.spec.versions[0], group == NAMESPACED_GROUP);
    let place = if namespaced { remove } else { require };
    for list in ["env", "varFiles"] {
        for reference in ["configMapKeyRef", "secretKeyRef"] {
            let path = ["spec", "forProvider", list, reference];
            place(schema::field(version, &path), "namespace");
        }
    }
    let secret = schema::field(version, &["spec", "writeConnectionSecretToRef"]);
    place(secret, "namespace");
    let config = schema::field(version, &["spec", "providerConfigRef"]);
    place_config(config, namespaced);
    if namespaced {
        for name in [
            "deletionPolicy",
            "providerRef",
            "publishConnectionDetailsTo",
        ] {
            remove(schema::field(version, &["spec"]), name);
        }
    }
    crd
}

fn place_config(reference: &mut JSONSchemaProps, namespaced: bool) {
    let mut default = json!({"name": "default"});
    if namespaced {
        default["kind"] = "ClusterProviderConfig".into();
        require(reference, "kind");
    }
    remove(reference, if namespaced { "policy" } else { "kind" });
    reference.default = Some(JSON(default));
}

fn config_crd(
    mut crd: CustomResourceDefinition,
    group: &str,
    kind: &str,
) -> CustomResourceDefinition {
    rename(&mut crd, group, kind);
    let is_cluster_scoped = crd.spec.scope == "Cluster";
    let version = &mut crd.spec.versions[0];
    // It is never reconciled, so it is healthy from the start.
    schema::field(version, &["status"]).default = None;
    if is_cluster_scoped {
        let secret = schema::field(version, &["spec", "credentials", "secretRef"]);
        require(secret, "namespace");
    }
    crd
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_group_has_its_own_scope_and_version() {
        let crds = [provider_terraform_crds(), tofu_controller_crds()].concat();
        let describe = |crd: &CustomResourceDefinition| {
            let versions = Vec::from_iter(crd.spec.versions.iter().map(|v| &*v.name));
            let name = crd.metadata.name.as_ref().unwrap();
            format!("{name} {} {}", crd.spec.scope, versions.join(" "))
        };
        assert_eq!(
            Vec::from_iter(crds.iter().map(describe)),
            [
                "workspaces.tf.upbound.io Cluster v1beta1",
                "providerconfigs.tf.upbound.io Cluster v1beta1",
                "workspaces.tf.m.upbound.io Namespaced v1beta1",
                "providerconfigs.tf.m.upbound.io Namespaced v1beta1",
                "clusterproviderconfigs.tf.m.upbound.io Cluster v1beta1",
                "workspaces.tf.crossplane.io Cluster v1alpha1",
                "providerconfigs.tf.crossplane.io Cluster v1alpha1",
                "terraforms.infra.contrib.fluxcd.io Namespaced v1alpha2 v1alpha1",
            ]
        );
        let text = |index: usize| json!(crds[index]).to_string();
        assert!(text(0).contains("\"namespace\"") && !text(2).contains("\"namespace\""));
        assert!(!json!(crds).to_string().contains("nullable"));
    }
}
