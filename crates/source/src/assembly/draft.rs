//! The tree that an assembly has put together so far.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::SourceError;
use crate::files::{Directory, File, Node, too_deep};
use crate::limits::MAX_DEPTH;

#[derive(Default)]
pub struct Draft(BTreeMap<Arc<str>, Item>);

pub enum Item {
    File(File),
    Directory(Draft),
}

fn clash(path: &str) -> SourceError {
    SourceError::content(format!("'{path}' would be both a file and a directory"))
}

impl Draft {
    pub fn get(&self, path: &str) -> Option<&Item> {
        let mut names = path.split('/');
        let first = self.0.get(names.next()?)?;
        names.try_fold(first, |item, name| match item {
            Item::Directory(inner) => inner.0.get(name),
            Item::File(_) => None,
        })
    }

    pub fn is_directory(&self, path: &str) -> bool {
        path.is_empty() || matches!(self.get(path), Some(Item::Directory(_)))
    }

    pub fn make_directory(&mut self, path: &str) -> Result<&mut Self, SourceError> {
        let mut names = path.split('/').filter(|name| !name.is_empty());
        if names.clone().count() > MAX_DEPTH {
            return Err(too_deep());
        }
        names.try_fold(self, |outer, name| {
            let entry = outer.0.entry(name.into());
            match entry.or_insert_with(|| Item::Directory(Self::default())) {
                Item::Directory(inner) => Ok(inner),
                Item::File(_) => Err(clash(path)),
            }
        })
    }

    pub fn put(&mut self, path: &str, file: File) -> Result<(), SourceError> {
        if self.is_directory(path) {
            return Err(clash(path));
        }
        let (directory, name) = path.rsplit_once('/').unwrap_or(("", path));
        let directory = self.make_directory(directory)?;
        directory.0.insert(name.into(), Item::File(file));
        Ok(())
    }

    pub fn freeze(self) -> Arc<Directory> {
        let node = |item| match item {
            Item::File(file) => Node::File(file),
            Item::Directory(inner) => Node::Directory(inner.freeze()),
        };
        let entries = self.0.into_iter().map(|(name, item)| (name, node(item)));
        Directory::new(entries.collect())
    }
}
