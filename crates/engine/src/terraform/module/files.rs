//! A tree with further files on top, and a walk over a tree.

use std::collections::BTreeMap;
use std::sync::Arc;

pub use manifest::tree::below;
use manifest::tree::{Entry, MemoryTree};
use manifest::{Diagnostic, Digest, Tree};

const MAX_ENTRIES: usize = 200_000;

pub struct Overlay {
    pub base: Arc<dyn Tree>,
    pub top: MemoryTree,
}

impl Overlay {
    fn having(&self, path: &str) -> &dyn Tree {
        match self.top.entry(path) {
            Ok(Some(_)) => &self.top,
            _ => &*self.base,
        }
    }
}

impl Tree for Overlay {
    fn entry(&self, path: &str) -> Result<Option<Entry>, Diagnostic> {
        self.having(path).entry(path)
    }

    fn read(&self, path: &str) -> Result<Arc<[u8]>, Diagnostic> {
        self.having(path).read(path)
    }

    fn list(&self, path: &str) -> Result<Vec<(String, Entry)>, Diagnostic> {
        let mut entries = BTreeMap::new();
        for layer in [&*self.base, &self.top] {
            if layer.entry(path)? == Some(Entry::Directory) {
                entries.extend(layer.list(path)?);
            }
        }
        Ok(entries.into_iter().collect())
    }

    fn content_id(&self, path: &str) -> Result<Digest, Diagnostic> {
        self.having(path).content_id(path)
    }
}

/// All that is below a directory, each directory before its entries.
pub fn walk(tree: &dyn Tree, directory: &str) -> Result<Vec<(String, Entry)>, Diagnostic> {
    let (mut found, mut pending) = (Vec::new(), vec![directory.to_owned()]);
    while let Some(directory) = pending.pop() {
        for (name, entry) in tree.list(&directory)? {
            if matches!(&*name, "" | "." | "..") || name.contains('/') {
                continue;
            }
            let path = below(&directory, &name);
            if entry == Entry::Directory {
                pending.push(path.clone());
            }
            found.push((path, entry));
        }
        if found.len() > MAX_ENTRIES {
            let message = format!("the module's source has more than {MAX_ENTRIES} files");
            return Err(Diagnostic::new(message).hint("leave some out with .sourceignore"));
        }
    }
    Ok(found)
}

/// What is below a directory, as a tree of its own.
pub fn subtree(tree: &dyn Tree, directory: &str) -> Result<MemoryTree, Diagnostic> {
    let mut part = MemoryTree::default();
    for (path, entry) in walk(tree, directory)? {
        let inside = path[directory.len()..].trim_start_matches('/');
        match entry {
            Entry::File => part.add_file(inside, tree.read(&path)?),
            Entry::Symlink(target) => part.add_symlink(inside, &target),
            Entry::Directory => {}
        }
    }
    Ok(part)
}
