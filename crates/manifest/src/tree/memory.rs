//! A tree held in memory.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Entry, Tree};
use crate::Diagnostic;

#[derive(Clone, Default)]
pub struct MemoryTree {
    directories: BTreeMap<String, BTreeMap<String, Entry>>,
    files: BTreeMap<String, Arc<[u8]>>,
}

impl MemoryTree {
    pub fn from_files<'a>(files: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let mut tree = Self::default();
        for (path, text) in files {
            tree.add_file(path, text.as_bytes());
        }
        tree
    }

    pub fn add_file(&mut self, path: &str, content: impl Into<Arc<[u8]>>) {
        self.files.insert(path.to_owned(), content.into());
        self.add(path, Entry::File);
    }

    pub fn add_symlink(&mut self, path: &str, target: &str) {
        self.add(path, Entry::Symlink(target.to_owned()));
    }

    fn add(&mut self, mut path: &str, mut entry: Entry) {
        loop {
            let (parent, name) = split(path);
            let names = self.directories.entry(parent.to_owned()).or_default();
            names.insert(name.to_owned(), entry);
            if parent.is_empty() {
                return;
            }
            (path, entry) = (parent, Entry::Directory);
        }
    }
}

fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}

impl Tree for MemoryTree {
    fn entry(&self, path: &str) -> Result<Option<Entry>, Diagnostic> {
        if path.is_empty() {
            return Ok(Some(Entry::Directory));
        }
        let (parent, name) = split(path);
        Ok(self
            .directories
            .get(parent)
            .and_then(|names| names.get(name))
            .cloned())
    }

    fn read(&self, path: &str) -> Result<Arc<[u8]>, Diagnostic> {
        let missing = || Diagnostic::new(format!("'{path}' is not a file"));
        self.files.get(path).cloned().ok_or_else(missing)
    }

    fn list(&self, path: &str) -> Result<Vec<(String, Entry)>, Diagnostic> {
        match self.directories.get(path) {
            Some(names) => Ok(names.clone().into_iter().collect()),
            None if path.is_empty() => Ok(Vec::new()),
            None => Err(Diagnostic::new(format!("'{path}' is not a directory"))),
        }
    }
}
