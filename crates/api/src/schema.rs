//! Finishes a derived CRD so that the server treats objects as it does under the peer's own CRD.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceColumnDefinition, CustomResourceDefinitionVersion, JSON, JSONSchemaProps,
    JSONSchemaPropsOrArray, JSONSchemaPropsOrBool,
};
use schemars::{Schema, SchemaGenerator, json_schema};
use serde_json::json;

use crate::CustomResourceDefinition;

/// The schema of a field that holds any JSON value.
pub fn anything(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"x-kubernetes-preserve-unknown-fields": true})
}

pub fn any_object(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}

pub fn map_of_anything(generator: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "object", "additionalProperties": anything(generator)})
}

pub fn list_of_anything(generator: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "array", "items": anything(generator)})
}

/// A printer column's name, type and JSON path.
pub type Column = [&'static str; 3];

pub const AGE: Column = ["Age", "date", ".metadata.creationTimestamp"];
pub const READY: Column = [
    "Ready",
    "string",
    r#".status.conditions[?(@.type=="Ready")].status"#,
];
pub const STATUS: Column = [
    "Status",
    "string",
    r#".status.conditions[?(@.type=="Ready")].message"#,
];
pub const AGE_FIRST: [Column; 3] = [AGE, READY, STATUS];
pub const AGE_LAST: [Column; 3] = [READY, STATUS, AGE];

/// Adds columns after the kind's own.
pub fn with_columns(
    mut crd: CustomResourceDefinition,
    columns: &[Column],
) -> CustomResourceDefinition {
    let define = |[name, type_, path]: &Column| CustomResourceColumnDefinition {
        name: (*name).into(),
        type_: (*type_).into(),
        json_path: (*path).into(),
        ..Default::default()
    };
    let own = &mut crd.spec.versions[0].additional_printer_columns;
    own.get_or_insert_default()
        .extend(columns.iter().map(define));
    crd
}

/// Adjusts the one derived version, and serves each of `old_versions` with the same schema.
///
/// With no conversion webhook the server only relabels an object, so a field survives storage only
/// if the stored version has it too. `warning` is what a client of an old version is told.
pub fn finish(
    mut crd: CustomResourceDefinition,
    description: &str,
    old_versions: &[&str],
    warning: &str,
) -> CustomResourceDefinition {
    let stored = &mut crd.spec.versions[0];
    let schema = root(stored);
    schema.description = Some(description.to_owned());
    schema.title = None;
    schema.required = None;
    forbid_null(schema);
    for (name, type_) in [
        ("apiVersion", "string"),
        ("kind", "string"),
        ("metadata", "object"),
    ] {
        let field = JSONSchemaProps {
            type_: Some(type_.into()),
            ..Default::default()
        };
        schema
            .properties
            .get_or_insert_default()
            .insert(name.into(), field);
    }
    // Our types read a missing spec as an empty one, but the server must not store that.
    field(stored, &["spec"]).default = None;
    // A new object must not look reconciled to a client that compares generations.
    field(stored, &["status"]).default = Some(JSON(json!({"observedGeneration": -1})));

    let stored = stored.clone();
    let (group, kind) = (&crd.spec.group, &crd.spec.names.kind);
    for name in old_versions {
        crd.spec.versions.push(CustomResourceDefinitionVersion {
            name: (*name).to_owned(),
            storage: false,
            deprecated: Some(true),
            deprecation_warning: Some(format!(
                "{name} {kind} is deprecated: write apiVersion: {group}/{}{warning}",
                stored.name
            )),
            ..stored.clone()
        });
    }
    crd
}

fn root(version: &mut CustomResourceDefinitionVersion) -> &mut JSONSchemaProps {
    let validation = version.schema.get_or_insert_default();
    validation.open_api_v3_schema.get_or_insert_default()
}

/// A list on the way stands for its items.
pub fn field<'a>(
    version: &'a mut CustomResourceDefinitionVersion,
    path: &[&str],
) -> &'a mut JSONSchemaProps {
    path.iter().fold(root(version), |schema, name| {
        let fields = match &mut schema.items {
            Some(JSONSchemaPropsOrArray::Schema(item)) => item.properties.as_mut(),
            _ => schema.properties.as_mut(),
        };
        let found = fields.and_then(|fields| fields.get_mut(*name));
        found.expect("the path names a field of our own type")
    })
}

/// The server drops a null, and then applies the default, only where null is not allowed.
fn forbid_null(schema: &mut JSONSchemaProps) {
    schema.nullable = None;
    if let Some(words) = &mut schema.enum_ {
        words.retain(|word| !word.0.is_null());
    }
    for field in schema
        .properties
        .iter_mut()
        .flat_map(|all| all.values_mut())
    {
        forbid_null(field);
    }
    if let Some(JSONSchemaPropsOrArray::Schema(item)) = &mut schema.items {
        forbid_null(item);
    }
    if let Some(JSONSchemaPropsOrBool::Schema(value)) = &mut schema.additional_properties {
        forbid_null(value);
    }
}
