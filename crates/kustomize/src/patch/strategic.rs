//! Strategic merge of mappings and single values. Lists that merge are in `lists`.
//!
//! kustomize walks the whole object, also where the patch says nothing, and tidies it on the way:
//! a key without a value goes, and so does the first of two list items with one name.

use foldhash::HashMap;
use manifest::Diagnostic;
use manifest::yaml::{Map, Node, Scalar};

use super::lists::has_distinct_keys;
use crate::Result;
use crate::documents::is_empty;
use crate::edit::{
    Echoes, Shape, is_ambiguous, is_flow, quote_if_ambiguous, set_flow, untyped, value_text, within,
};
use crate::schema::{Schema, Type};

pub const DIRECTIVE: &str = "$patch";

#[derive(Clone, Copy, PartialEq)]
pub enum Directive {
    Merge,
    Replace,
    Delete,
}

impl Directive {
    pub fn of(node: &Node) -> Result<Option<Self>> {
        Ok(match node.get(DIRECTIVE).map(Node::text) {
            None => None,
            Some("merge") => Some(Self::Merge),
            Some("replace") => Some(Self::Replace),
            Some("delete") => Some(Self::Delete),
            Some(_) => return crate::fail("$patch must be merge, replace or delete"),
        })
    }
}

/// What the object and the patch have at one place.
#[derive(Clone, Copy)]
pub enum Sides<'a> {
    Apart {
        old: Option<&'a Node>,
        patch: Option<&'a Node>,
    },
    /// A part of the patch that has been adopted already, and still needs its directives run.
    Adopted(&'a Node),
}

impl<'a> Sides<'a> {
    pub fn old(self) -> Option<&'a Node> {
        match self {
            Self::Apart { old, .. } => old,
            Self::Adopted(node) => Some(node),
        }
    }

    pub fn patch(self) -> Option<&'a Node> {
        match self {
            Self::Apart { patch, .. } => patch,
            Self::Adopted(node) => Some(node),
        }
    }
}

pub struct Merger<'a> {
    pub schema: &'a Schema,
    pub echoes: &'a mut Echoes,
}

impl<'a> Merger<'a> {
    /// `None` means that nothing is left at this place.
    pub fn merge(&mut self, sides: Sides, known: Option<&'a Type>) -> Result<Option<Node>> {
        let [old, patch] =
            [sides.old(), sides.patch()].map(|side| side.filter(|node| !node.is_null()));
        if sides.patch().is_some_and(Node::is_null) {
            return Ok(None);
        }
        let Some(lead) = old.or(patch) else {
            return Ok(sides.old().filter(|null| !null.text().is_empty()).cloned());
        };
        let known = known
            .or_else(|| self.stated_type(lead))
            .or_else(|| self.stated_type(patch?));
        match patch {
            None if self.is_tidy(lead, known) => return Ok(Some(lead.clone())),
            Some(patch) if Shape::of(patch) != Shape::of(lead) => {
                let message = format!(
                    "the patch has {} where the object has {}",
                    patch.shape(),
                    lead.shape()
                );
                return Err(Diagnostic::new(message).hint("to change the shape, use a JSON patch"));
            }
            _ => {}
        }
        match (lead, known.and_then(|known| known.merge_keys.as_ref())) {
            (Node::Map(_), _) => self.merge_maps(sides, known),
            (Node::Seq(_), Some(keys)) => self.merge_lists(sides, keys, self.schema.items(known)),
            _ => Ok(patch.or(old).cloned()),
        }
    }

    fn stated_type(&self, node: &Node) -> Option<&'a Type> {
        let kind = value_text(node.get("kind")?);
        self.schema
            .of_kind(value_text(node.get("apiVersion")?), kind)
    }

    /// Whether walking the node with no patch would leave it as it is, so that it can stay shared.
    fn is_tidy(&self, node: &Node, known: Option<&'a Type>) -> bool {
        match node {
            Node::Scalar(scalar) if node.is_null() => !scalar.text.is_empty(),
            Node::Scalar(scalar) => !is_ambiguous(scalar),
            Node::Seq(seq) => known
                .and_then(|known| known.merge_keys.as_ref())
                .is_none_or(|keys| {
                    let item_type = self.schema.items(known);
                    has_distinct_keys(seq.items(), keys)
                        && seq.items().iter().all(|item| self.is_tidy(item, item_type))
                }),
            Node::Map(map) => {
                let known = known.or_else(|| self.stated_type(node));
                map.entries().iter().all(|(key, value)| match value {
                    Node::Scalar(_) => self.is_tidy(value, None),
                    _ => self.is_tidy(value, self.schema.field(known, &key.text)),
                })
            }
        }
    }

    fn merge_maps(&mut self, sides: Sides, known: Option<&'a Type>) -> Result<Option<Node>> {
        let old = sides.old().and_then(Node::as_map);
        let mut patch = sides
            .patch()
            .and_then(Node::as_map)
            .cloned()
            .unwrap_or_default();
        let directive = match sides.patch().map(Directive::of) {
            Some(Err(_)) if old.is_none() => None,
            directive => directive.transpose()?.flatten(),
        };
        if directive.is_some() {
            patch.remove(DIRECTIVE);
        }
        let old = match (directive, sides, old) {
            (Some(Directive::Delete), ..) => return Ok(None),
            (None | Some(Directive::Merge), Sides::Apart { .. }, Some(old)) => old,
            _ => return self.adopt(&patch, known).map(Some),
        };

        let mut entries: Vec<_> = old
            .entries()
            .iter()
            .map(|(key, value)| (key.clone(), Some(value.clone())))
            .collect();
        // The order matters when two fields that the patch sets are twins.
        let mut changes: Vec<_> = patch.entries().iter().collect();
        changes.sort_by(|a, b| a.0.text.cmp(&b.0.text));
        changes.dedup_by(|a, b| a.0.text == b.0.text);
        let mut places = HashMap::default();
        for (at, (key, value)) in old.entries().iter().enumerate().rev() {
            if changes
                .binary_search_by(|change| change.0.text.cmp(&key.text))
                .is_ok()
            {
                places.insert(&key.text, at);
            } else {
                entries[at].1 = self.merge_field(
                    key,
                    Sides::Apart {
                        old: Some(value),
                        patch: None,
                    },
                    known,
                )?;
            }
        }
        for (key, change) in changes {
            let place = places.get(&key.text).copied();
            let sides = Sides::Apart {
                old: place.map(|at| &old.entries()[at].1),
                patch: Some(change),
            };
            let merged = self.merge_field(key, sides, known)?;
            match place {
                Some(at) => entries[at].1 = merged,
                None => entries.push((
                    Scalar {
                        style: key.style,
                        ..untyped(key.text.clone())
                    },
                    merged,
                )),
            }
        }
        Ok(Some(rebuilt(old, entries)))
    }

    fn adopt(&mut self, patch: &Map, known: Option<&'a Type>) -> Result<Node> {
        let mut entries = Vec::with_capacity(patch.entries().len());
        for (key, value) in patch.entries() {
            entries.push((
                key.clone(),
                self.merge_field(key, Sides::Adopted(value), known)?,
            ));
        }
        Ok(rebuilt(patch, entries))
    }

    fn merge_field(
        &mut self,
        key: &Scalar,
        sides: Sides,
        parent: Option<&'a Type>,
    ) -> Result<Option<Node>> {
        let merged = self.merge(sides, self.schema.field(parent, &key.text));
        Ok(merged
            .map_err(|error| within(&key.text, error))?
            .map(|mut merged| match sides {
                Sides::Apart {
                    old: Some(old),
                    patch: Some(patch),
                } if is_empty(old) && !old.is_null() => {
                    set_flow(&mut merged, is_flow(patch));
                    merged
                }
                Sides::Apart {
                    old: Some(old),
                    patch: Some(_),
                } => self.echoes.succeed(old, merged),
                _ => match merged {
                    Node::Scalar(scalar) => Node::Scalar(quote_if_ambiguous(scalar)),
                    collection => collection,
                },
            }))
    }
}

fn rebuilt(model: &Map, entries: Vec<(Scalar, Option<Node>)>) -> Node {
    let mut map = Map::new(
        entries
            .into_iter()
            .filter_map(|(key, value)| Some((key, value?)))
            .collect(),
    );
    (map.line, map.flow) = (model.line, model.flow);
    Node::Map(map)
}
