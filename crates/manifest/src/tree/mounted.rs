//! Several trees as one: the first under `0/`, the next under `1/`, and so on.

use std::sync::Arc;

use super::{Entry, Tree};
use crate::{Diagnostic, Digest};

pub struct Mounted(pub Vec<Arc<dyn Tree>>);

impl Mounted {
    fn find<'p>(&self, path: &'p str) -> Option<(&dyn Tree, &'p str)> {
        let (index, rest) = path.split_once('/').unwrap_or((path, ""));
        Some((&**self.0.get(index.parse::<usize>().ok()?)?, rest))
    }

    fn require<'p>(&self, path: &'p str) -> Result<(&dyn Tree, &'p str), Diagnostic> {
        let outside = || Diagnostic::new(format!("'{path}' is in none of the sources"));
        self.find(path).ok_or_else(outside)
    }
}

impl Tree for Mounted {
    fn entry(&self, path: &str) -> Result<Option<Entry>, Diagnostic> {
        match self.find(path) {
            Some((tree, rest)) => tree.entry(rest),
            None => Ok(path.is_empty().then_some(Entry::Directory)),
        }
    }

    fn read(&self, path: &str) -> Result<Arc<[u8]>, Diagnostic> {
        self.require(path).and_then(|(tree, rest)| tree.read(rest))
    }

    fn list(&self, path: &str) -> Result<Vec<(String, Entry)>, Diagnostic> {
        if !path.is_empty() {
            return self.require(path).and_then(|(tree, rest)| tree.list(rest));
        }
        let mut names: Vec<String> = (0..self.0.len()).map(|it| it.to_string()).collect();
        names.sort();
        Ok(names.into_iter().map(|it| (it, Entry::Directory)).collect())
    }

    fn content_id(&self, path: &str) -> Result<Digest, Diagnostic> {
        (self.require(path)).and_then(|(tree, rest)| tree.content_id(rest))
    }
}
