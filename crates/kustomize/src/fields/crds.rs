//! Derives field specs from the `x-kubernetes-*` marks in a file under `crds`.

use manifest::Diagnostic;
use manifest::yaml::{Node, Tag};

use super::config::{Lists, NameReference};
use super::{FieldSpec, Written};
use crate::Result;

const MAX_PROPERTIES: usize = 100_000;

/// The file maps the name of each type to its `Schema`. It is not a CustomResourceDefinition.
pub fn lists(types: &Node) -> Result<Lists> {
    let is_table = |node: &Node| node.is_null() || node.as_map().is_some();
    if !is_table(types)
        || !types
            .entries()
            .iter()
            .all(|(_, definition)| is_table(definition))
    {
        return Err(
            Diagnostic::new("a file under crds must map type names to OpenAPI schemas")
                .hint("list a CustomResourceDefinition under resources"),
        );
    }
    let mut walk = Walk {
        types,
        lists: Lists::default(),
        path: Vec::new(),
        visited: 0,
    };
    for (name, definition) in types.entries() {
        let has = |key| {
            properties(definition)
                .and_then(|all| all.get(key))
                .is_some()
        };
        if has("kind") && has("apiVersion") && has("metadata") {
            walk.definition(name.text.rsplit('.').next().unwrap_or_default(), definition)?;
        }
    }
    Ok(walk.lists)
}

fn any_case<'a>(node: &'a Node, name: &str) -> Option<&'a Node> {
    let (_, value) = node
        .entries()
        .iter()
        .find(|(key, _)| key.text.eq_ignore_ascii_case(name))?;
    Some(value)
}

fn properties(definition: &Node) -> Option<&Node> {
    any_case(any_case(definition, "schema")?, "properties")
}

struct Walk<'a> {
    types: &'a Node,
    lists: Lists,
    path: Vec<&'a str>,
    visited: usize,
}

impl<'a> Walk<'a> {
    fn definition(&mut self, kind: &str, definition: &'a Node) -> Result<()> {
        for (name, property) in properties(definition).map_or(&[][..], Node::entries) {
            self.path.push(&name.text);
            self.visited += 1;
            if self.path.len() > 100 || self.visited > MAX_PROPERTIES {
                return crate::fail(format!(
                    "the schema of {kind} refers to itself, or is too large"
                ));
            }
            self.property(kind, property);
            if let Some(inner) = property
                .get("$ref")
                .and_then(|name| self.types.get(name.text()))
            {
                self.definition(kind, inner)?;
            }
            self.path.pop();
        }
        Ok(())
    }

    fn property(&mut self, kind: &str, property: &Node) {
        let mark = |name: &str| {
            let scalar = any_case(property, &format!("x-kubernetes-{name}"))?.as_scalar()?;
            (scalar.tag == Tag::Str).then(|| scalar.text.to_string())
        };
        let spec = |suffix: &str| {
            FieldSpec::from(Written {
                kind: kind.to_owned(),
                path: self.path.join("/") + suffix,
                ..Written::default()
            })
        };
        for (name, specs) in [
            ("annotation", &mut self.lists.common_annotations),
            ("label-selector", &mut self.lists.common_labels),
            ("identity", &mut self.lists.name_prefix),
        ] {
            specs.extend(mark(name).map(|_| spec("")));
        }
        if let (Some(version), Some(kind)) =
            (mark("object-ref-api-version"), mark("object-ref-kind"))
        {
            let key = mark("object-ref-name-key").unwrap_or("name".to_owned());
            let field_specs = vec![spec(&format!("/{key}"))];
            self.lists.name_reference.push(NameReference {
                group: String::new(),
                version,
                kind,
                field_specs,
            });
        }
    }
}
