//! Reads scopes and merge keys from an OpenAPI v2 document.

use manifest::yaml::{Node, Scalar};

use super::{Definitions, Type};
use crate::{Result, fail};

const KIND_MARK: &str = "x-kubernetes-group-version-kind";

pub fn definitions(document: &Node) -> Result<Definitions> {
    if document.as_map().is_none() && !document.is_null() {
        return fail("an OpenAPI document must be a mapping");
    }
    let mut all = Definitions::default();
    for (name, schema) in section(document, "definitions") {
        define(&mut all, &name.text, schema);
        for (api_version, kind) in schema
            .get(KIND_MARK)
            .map_or(&[][..], Node::items)
            .iter()
            .filter_map(kind_of)
        {
            all.kind_mut(&api_version, kind).type_name = Some(name.text.to_string());
        }
    }
    for (path, methods) in section(document, "paths") {
        if let Some((api_version, kind)) = methods
            .get("get")
            .and_then(|get| kind_of(get.get(KIND_MARK)?))
        {
            let cluster_scoped = all
                .kind_mut(&api_version, kind)
                .cluster_scoped
                .get_or_insert(true);
            *cluster_scoped &= !path.text.contains("namespaces/{namespace}");
        }
    }
    Ok(all)
}

fn section<'a>(node: &'a Node, key: &str) -> &'a [(Scalar, Node)] {
    node.get(key).map_or(&[], Node::entries)
}

fn kind_of(mark: &Node) -> Option<(String, &str)> {
    let version = mark.get("version")?.text();
    let api_version = match mark.get("group").map_or("", Node::text) {
        "" => version.to_owned(),
        group => format!("{group}/{version}"),
    };
    Some((api_version, mark.get("kind")?.text()))
}

/// A schema that is written in place is named after its place.
fn define(all: &mut Definitions, name: &str, schema: &Node) {
    let is_list = schema
        .get("type")
        .is_some_and(|kind| kind.text() == "array");
    let fields = section(schema, "properties")
        .iter()
        .map(|(key, child)| (key.text.as_str(), Some(child)));
    let others = [
        ("*", schema.get("additionalProperties")),
        ("[]", schema.get("items").filter(|_| is_list)),
    ];
    let mut defined = Type {
        merge_keys: merge_keys(schema),
        ..Type::default()
    };
    for (key, child) in fields.chain(others) {
        let Some(child) = child.filter(|child| child.as_map().is_some()) else {
            continue;
        };
        let child_name = match child.get("$ref") {
            Some(target) => target
                .text()
                .trim_start_matches("#/definitions/")
                .to_owned(),
            None => {
                let child_name = format!("{name}/{key}");
                define(all, &child_name, child);
                child_name
            }
        };
        defined.children.insert(key.to_owned(), child_name);
    }
    all.types.insert(name.to_owned(), defined);
}

fn merge_keys(schema: &Node) -> Option<Vec<String>> {
    schema
        .get("x-kubernetes-patch-strategy")?
        .text()
        .split(',')
        .find(|strategy| *strategy == "merge")?;
    let keys = match (
        schema.get("x-kubernetes-list-map-keys"),
        schema.get("x-kubernetes-patch-merge-key"),
    ) {
        (Some(keys), _) => keys.items(),
        (None, key) => key.map_or(&[][..], std::slice::from_ref),
    };
    Some(keys.iter().map(|key| key.text().to_owned()).collect())
}
