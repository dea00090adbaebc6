//! What a build remembers about an object: its former names, and how it was made.
//!
//! kustomize keeps all this in annotations, and that shows. A patch finds `metadata.annotations`
//! present, one that replaces them erases the history, and a copy of them includes it. Here one
//! annotation marks the place, and the history is spelled out only when something could copy it.

use std::collections::BTreeMap;

use manifest::yaml::{Node, Text};

use crate::Result;
use crate::resource::Resource;

const PREFIX: &str = "internal.config.kubernetes.io/";
const MARK: &str = "internal.config.kubernetes.io/history";
const NOTES: [&str; 3] = ["generatorBehavior", "allowNameChange", "allowKindChange"];
const FIELDS: [&str; 7] = [
    "previousKinds",
    "previousNames",
    "previousNamespaces",
    "prefixes",
    "suffixes",
    "needsHashSuffix",
    "helm-generated",
];

#[derive(Clone, Default)]
pub struct History {
    marked: bool,
    /// Oldest first.
    pub former: Vec<Former>,
    pub prefixes: Vec<Text>,
    pub suffixes: Vec<Text>,
    pub needs_hash: bool,
    pub from_helm: bool,
    /// Has no use but to be spelled out.
    pub notes: BTreeMap<&'static str, Text>,
}

#[derive(Clone)]
pub struct Former {
    pub kind: Text,
    pub name: Text,
    pub scope: Text,
}

/// Whether an annotation is bookkeeping that a JSON patch cannot remove.
pub fn is_protected(key: &str) -> bool {
    key.starts_with(PREFIX)
        || matches!(
            key,
            "config.kubernetes.io/path" | "config.kubernetes.io/index" | "config.k8s.io/id"
        )
}

/// Whether an annotation is bookkeeping that is left out of the output.
pub fn is_internal(key: &str) -> bool {
    match key.strip_prefix(PREFIX) {
        Some(
            "history"
            | "refBy"
            | "path"
            | "index"
            | "seqindent"
            | "id"
            | "annotations-migration-resource-id",
        ) => true,
        Some(_) => is_spelled_out(key),
        None => is_protected(key),
    }
}

fn is_spelled_out(key: &str) -> bool {
    key.strip_prefix(PREFIX)
        .is_some_and(|name| FIELDS.contains(&name) || NOTES.contains(&name))
}

impl Resource {
    pub fn history_mut(&mut self) -> Result<&mut History> {
        self.reread_history()?;
        if !self.history.marked {
            self.set_annotation(MARK, "kept".into())?;
            self.history.marked = true;
        }
        Ok(&mut self.history)
    }

    /// Moves the history into the annotations, until [`Self::reread_history`] takes it back.
    pub fn spell_out_history(&mut self) -> Result<()> {
        let history = std::mem::take(&mut self.history);
        if !history.marked {
            return Ok(());
        }
        let former = |part: fn(&Former) -> &Text| {
            history
                .former
                .iter()
                .map(|former| part(former).as_str())
                .collect::<Vec<_>>()
                .join(",")
        };
        let word = |on: bool, word: &str| if on { word.to_owned() } else { String::new() };
        let values = [
            former(|former| &former.kind),
            former(|former| &former.name),
            former(|former| &former.scope),
            history.prefixes.join(","),
            history.suffixes.join(","),
            word(history.needs_hash, "enabled"),
            word(history.from_helm, "true"),
        ];
        let fields = FIELDS
            .into_iter()
            .zip(values.map(Text::from))
            .filter(|(_, value)| !value.is_empty());
        for (name, value) in fields.chain(history.notes) {
            self.set_annotation(&[PREFIX, name].concat(), value)?;
        }
        self.remove_annotations(|key| key == MARK);
        Ok(())
    }

    /// Without the mark, the history is whatever the annotations spell out, which is mostly nothing.
    /// Returns whether they did.
    pub fn reread_history(&mut self) -> Result<bool> {
        let annotations = self.section("annotations").map_or(&[][..], Node::entries);
        if annotations.iter().any(|(key, _)| key.text == MARK) {
            return Ok(false);
        }
        if !annotations.iter().any(|(key, _)| is_spelled_out(&key.text)) {
            self.history = History::default();
            return Ok(false);
        }
        let value = |name: &str| self.annotation(&[PREFIX, name].concat());
        let [kinds, names, scopes, prefixes, suffixes, hash, helm] = FIELDS.map(|name| {
            value(name).map_or(Vec::new(), |list| list.split(',').map(Text::from).collect())
        });
        self.history = History {
            marked: true,
            former: (kinds.into_iter().zip(names).zip(scopes))
                .map(|((kind, name), scope)| Former { kind, name, scope })
                .collect(),
            prefixes,
            suffixes,
            needs_hash: hash == ["enabled"],
            from_helm: helm == ["true"],
            notes: NOTES
                .into_iter()
                .filter_map(|name| Some((name, value(name)?.into())))
                .collect(),
        };
        self.remove_annotations(is_spelled_out);
        self.set_annotation(MARK, "kept".into())?;
        Ok(true)
    }

    fn remove_annotations(&mut self, goes: fn(&str) -> bool) {
        let metadata = self.node.get_mut("metadata");
        if let Some(annotations) =
            metadata.and_then(|metadata| metadata.get_mut("annotations")?.as_map_mut())
        {
            annotations
                .entries_mut()
                .retain(|(key, _)| !goes(&key.text));
        }
    }
}
