//! One object during a build, with the names that it has had.

use manifest::yaml::{self, Map, Node, Scalar, Text};
use manifest::{Diagnostic, Location};

use crate::Result;
use crate::edit::{
    Echoes, append, get_or_append, mismatch, quote_if_ambiguous, shared_text, string, untyped,
    within,
};
use crate::history::{Former, History};
use crate::id::{Id, Key};
use crate::provenance::Provenance;

#[derive(Clone)]
pub struct Resource {
    pub node: Node,
    pub id: Id,
    pub origin: Location,
    pub history: History,
    pub echoes: Echoes,
    /// The last twin number in use.
    pub twins: u8,
    /// The names of the vars that read from this object.
    pub vars: Vec<String>,
    pub provenance: Option<Box<Provenance>>,
    /// Some nodes may carry the lines of another file.
    pub patched: bool,
}

impl Resource {
    pub fn new(node: Node, origin: Location) -> Self {
        Self {
            id: Id::of(&node),
            node,
            origin,
            history: History::default(),
            echoes: Echoes::default(),
            twins: 0,
            vars: Vec::new(),
            provenance: None,
            patched: false,
        }
    }

    /// Former identities, oldest first. They all have the present group and version.
    pub fn former_keys(&self) -> impl Iterator<Item = Key<'_>> {
        self.history.former.iter().map(|former| Key {
            name: &former.name,
            kind: &former.kind,
            scope: &former.scope,
            ..self.id.key()
        })
    }

    pub fn keys(&self) -> impl Iterator<Item = Key<'_>> {
        self.former_keys().chain([self.id.key()])
    }

    pub fn original_key(&self) -> Key<'_> {
        self.former_keys().next().unwrap_or(self.id.key())
    }

    pub fn names(&self) -> impl Iterator<Item = &Text> {
        self.history
            .former
            .iter()
            .map(|former| &former.name)
            .chain([&self.id.name])
    }

    pub fn remember_id(&mut self) -> Result<()> {
        let Id {
            kind,
            name,
            namespace,
            ..
        } = &self.id;
        let scope = match self.id.scope() {
            scope if namespace.as_str() == scope => namespace.clone(),
            scope => scope.into(),
        };
        let former = Former {
            kind: kind.clone(),
            name: name.clone(),
            scope,
        };
        self.history_mut()?.former.push(former);
        Ok(())
    }

    /// The entries of `metadata.labels` or `metadata.annotations`.
    pub fn pairs(&self, section: &str) -> impl Iterator<Item = (Text, Text)> {
        let entries: &[(Scalar, Node)] = self.section(section).map_or(&[], Node::entries);
        entries
            .iter()
            .map(|(key, value)| (key.text.clone(), shared_text(value)))
    }

    pub fn section(&self, section: &str) -> Option<&Node> {
        self.node.get("metadata")?.get(section)
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        Some(self.section("annotations")?.get(key)?.text())
    }

    pub fn set_annotation(&mut self, key: &str, value: Text) -> Result<()> {
        let annotations = get_or_append(metadata(&mut self.node)?, "annotations", Node::empty_map);
        if annotations.entries().is_empty() && annotations.items().is_empty() {
            *annotations = Node::empty_map();
        }
        match annotations {
            Node::Map(map) => self.echoes.set_field(map, key, string(value)),
            other => return Err(within("metadata.annotations", mismatch("a mapping", other))),
        }
        Ok(())
    }

    /// Sets `metadata.name` or `metadata.namespace`. An empty one is removed.
    pub fn set_metadata(&mut self, key: &str, value: Text) -> Result<()> {
        let metadata = metadata(&mut self.node)?;
        match value.is_empty() {
            true => drop(metadata.remove(key)),
            false => self.echoes.set_field(metadata, key, untyped(value)),
        }
        Ok(())
    }

    /// Turns the labels or annotations into strings, as written, and keeps those that `keep` names.
    pub fn restring(&mut self, section: &str, keep: impl Fn(&str) -> bool) -> Result<()> {
        match self.section(section) {
            None if self.node.get("metadata").is_some() => Ok(()),
            Some(list) if !list.items().is_empty() => Err(within(
                format!("metadata.{section}"),
                mismatch("a mapping", list),
            )),
            _ => {
                let pairs = self.pairs(section).filter(|(key, _)| keep(key)).collect();
                self.set_pairs(section, pairs)
            }
        }
    }

    /// Replaces the labels or annotations. Of equal keys the last wins.
    pub fn set_pairs(&mut self, section: &str, mut pairs: Vec<(Text, Text)>) -> Result<()> {
        pairs.reverse();
        pairs.sort_by(|a, b| a.0.cmp(&b.0));
        pairs.dedup_by(|a, b| a.0 == b.0);
        let metadata = metadata(&mut self.node)?;
        metadata.remove(section);
        if !pairs.is_empty() {
            let entry = |(key, value)| {
                (
                    untyped(key),
                    Node::Scalar(quote_if_ambiguous(string(value))),
                )
            };
            append(
                metadata,
                section,
                Node::Map(Map::new(pairs.into_iter().map(entry).collect())),
            );
        }
        Ok(())
    }

    /// Says that an error is about this object, at its document.
    pub fn blame(&self, error: Diagnostic) -> Diagnostic {
        error.about(&self.id).at(self.origin.clone())
    }

    pub fn explain(&self, error: yaml::Error) -> Diagnostic {
        match self.patched || error.line < self.origin.line {
            true => self.blame(error.into()),
            false => self.blame(error.in_file(self.origin.file.clone())),
        }
    }
}

fn metadata(node: &mut Node) -> Result<&mut Map> {
    let Node::Map(root) = node else {
        return Err(mismatch("a mapping", node));
    };
    match get_or_append(root, "metadata", Node::empty_map) {
        Node::Map(map) => Ok(map),
        other => Err(within("metadata", mismatch("a mapping", other))),
    }
}
