//! Finds the documents that a built object's MAC was computed over.
//!
//! Kustomize may have renamed, labelled or patched the object, so its MAC can only be checked
//! against the file that the build read. The `sops` block mostly comes from the object's own file,
//! but a patch can bring it too.

use std::collections::HashSet;

use manifest::yaml::{self, Node, Scalars};
use manifest::{Location, Tree};
use serde_json::Value;

use super::data::{Data, Document, take};
use super::formats;
use crate::read_set::Recorder;

/// The documents of one file that share a MAC.
pub struct Original {
    pub at: Location,
    pub block: Value,
    pub documents: Vec<Document>,
}

#[derive(Default)]
pub struct Originals {
    searched: HashSet<String>,
    found: Vec<Original>,
}

impl Originals {
    /// `file` is where the object comes from.
    pub fn find(&mut self, inputs: &Recorder, file: &str, mac: &str) -> Option<&mut Original> {
        let has_mac = |original: &Original| original.block["mac"] == mac;
        self.search(inputs, file);
        let is_own = |original: &Original| has_mac(original) && *original.at.file == *file;
        let position = self.found.iter().position(is_own).or_else(|| {
            for other in inputs.files() {
                self.search(inputs, &other);
            }
            self.found.iter().position(has_mac)
        });
        self.found.get_mut(position?)
    }

    fn search(&mut self, inputs: &Recorder, file: &str) {
        if !self.searched.insert(file.to_owned()) {
            return;
        }
        let contents = match file.contains("//") {
            true => inputs.remote_files(file),
            false => Vec::from_iter(inputs.read(file).ok()),
        };
        for content in contents {
            if manifest::text::lossy(&content).contains("ENC[") {
                self.found.extend(originals_in(file, &content));
            }
        }
    }
}

fn originals_in(file: &str, content: &[u8]) -> Vec<Original> {
    let parsed = yaml::decode(content).and_then(|text| yaml::documents(&text, Scalars::Kustomize));
    let nodes = parsed.unwrap_or_default();
    let mut originals: Vec<Original> = Vec::new();
    for node in nodes.iter().flat_map(objects_of) {
        let Ok(Data::Map(mut document)) = formats::yaml::without_comments(node) else {
            continue;
        };
        let Some(block) = take(&mut document, "sops").map(|block| block.to_json()) else {
            continue;
        };
        // Files that were encrypted apart and then joined each keep their own MAC.
        let same = |original: &&mut Original| original.block["mac"] == block["mac"];
        match originals.iter_mut().find(same) {
            Some(original) => original.documents.push(document),
            None => originals.push(Original {
                at: Location::new(file, node.line()),
                block,
                documents: vec![document],
            }),
        }
    }
    originals
}

fn objects_of(document: &Node) -> &[Node] {
    match document.get("items") {
        Some(items) if document.get("sops").is_none() => items.items(),
        _ => std::slice::from_ref(document),
    }
}
