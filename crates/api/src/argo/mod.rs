//! The resources of Argo CD 3.5.
//!
//! These CRDs keep every field that Argo CD's own keep and add no default, so a running Argo CD
//! loses nothing if they replace its own. What we only pass on or refuse is free-form.

#![allow(clippy::duplicated_attributes, reason = "printer columns share a type")]

mod application;
pub mod names;
mod operation;
mod project;
mod set;
mod source;

pub use application::*;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::JSONSchemaProps;
use kube::CustomResourceExt;
pub use operation::*;
pub use project::*;
use schemars::generate::SchemaSettings;
pub use set::*;
pub use source::*;

use crate::{CustomResourceDefinition, schema};

pub fn crds() -> Vec<CustomResourceDefinition> {
    let settings = SchemaSettings::openapi3().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    let mut generator = settings.into_generator();
    let free_form = schema::any_object(&mut generator);
    let operation = generator.into_root_schema_for::<Operation>();
    vec![
        finish(
            BareApplication::crd(),
            "Objects from a repository, kept applied to a cluster.",
            &[("operation", &operation), ("status", &free_form)],
        ),
        finish(
            AppProject::crd(),
            "Limits on a group of Applications.",
            &[("status", &free_form)],
        ),
        finish(
            ApplicationSet::crd(),
            "Applications made from a template.",
            &[],
        ),
    ]
}

fn finish(
    mut crd: CustomResourceDefinition,
    description: &str,
    beside_spec: &[(&str, &schemars::Schema)],
) -> CustomResourceDefinition {
    let root = schema::field(&mut crd.spec.versions[0], &[]);
    for (name, field) in beside_spec {
        let mut field: JSONSchemaProps =
            serde_json::from_value(field.as_value().clone()).expect("the schema is derived");
        field.title = None;
        let fields = root.properties.get_or_insert_default();
        fields.insert((*name).to_owned(), field);
    }
    let mut crd = schema::finish(crd, description, &[], "");
    let version = &mut crd.spec.versions[0];
    schema::field(version, &["status"]).default = None;
    schema::field(version, &[]).required = Some(vec!["metadata".into(), "spec".into()]);
    crd
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_set_has_a_status_subresource_and_nothing_has_a_default() {
        let crds = json!(crds());
        let version = |index: usize| &crds[index]["spec"]["versions"][0];
        let has_status =
            [0, 1, 2].map(|index| version(index)["subresources"]["status"].is_object());
        assert_eq!(has_status, [false, false, true]);
        let fields = &version(0)["schema"]["openAPIV3Schema"]["properties"];
        assert_eq!(
            fields["spec"]["required"],
            json!(["destination", "project"])
        );
        assert_eq!(fields["operation"]["properties"]["sync"]["type"], "object");
        let text = crds.to_string();
        assert!(!text.contains("\"default\":") && !text.contains("nullable"));
    }

    #[test]
    fn an_application_keeps_what_this_version_does_not_know() {
        let written = json!({
            "apiVersion": names::API_VERSION, "kind": "Application", "metadata": {"name": "shop"},
            "spec": {
                "project": "default", "destination": {"name": "edge"}, "novelty": 1,
                "source": {"repoURL": "u", "ref": "values", "helm": {"novelty": 2}},
                "syncPolicy": {"automated": {"prune": false}},
            },
            "operation": {"sync": {"prune": true}},
            "status": {"sync": {"status": "Synced"}},
        });
        let read: Application = serde_json::from_value(written.clone()).unwrap();
        assert_eq!(read.spec.unknown["novelty"], 1);
        assert_eq!(read.spec.all_sources()[0].ref_, "values");
        assert_eq!(json!(read), written);
    }
}
