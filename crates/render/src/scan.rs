//! Finds what to build in a directory that has no kustomization file.

use kustomize::FILE_NAMES;
use manifest::tree::{self, Entry, below};
use manifest::{Diagnostic, Location, Tree};

pub(crate) const MAX_DEPTH: usize = 100;

/// Git can name one subtree many times over, so a small repository can have endless paths.
pub(crate) const MAX_ENTRIES: usize = 500_000;

#[derive(Default)]
pub(crate) struct Scan {
    /// YAML files, and directories that have a kustomization file, relative to the one scanned.
    pub resources: Vec<String>,
    /// Symlinks that are named like YAML files, from the root. Flux's artifacts have no symlinks,
    /// so taking these would apply objects that Flux does not.
    pub symlinks: Vec<String>,
}

pub(crate) fn scan(tree: &dyn Tree, directory: &str) -> Result<Scan, Diagnostic> {
    let mut walk = Walk {
        tree,
        root: directory,
        entries: 0,
        found: Scan::default(),
    };
    walk.visit(directory, 0)?;
    Ok(walk.found)
}

pub(crate) fn has_kustomization(tree: &dyn Tree, directory: &str) -> Result<bool, Diagnostic> {
    for name in FILE_NAMES {
        if tree
            .entry(&below(directory, name))?
            .is_some_and(|entry| entry != Entry::Directory)
        {
            return Ok(true);
        }
    }
    Ok(false)
}

struct Walk<'a> {
    tree: &'a dyn Tree,
    root: &'a str,
    entries: usize,
    found: Scan,
}

impl Walk<'_> {
    fn visit(&mut self, directory: &str, depth: usize) -> Result<(), Diagnostic> {
        let listing = self.tree.list(directory)?;
        self.entries += listing.len();
        if depth > MAX_DEPTH || self.entries > MAX_ENTRIES {
            return Err(Diagnostic::new(format!(
                "'./{}' has more than {MAX_ENTRIES} files or {MAX_DEPTH} levels of directories",
                self.root
            ))
            .hint("add a kustomization.yaml that lists the files to apply"));
        }
        for (name, entry) in listing {
            let is_yaml = name.ends_with(".yaml") || name.ends_with(".yml");
            let path = below(directory, &name);
            match entry {
                Entry::Directory if has_kustomization(self.tree, &path)? => self.take(&path),
                Entry::Directory => self.visit(&path, depth + 1)?,
                Entry::File if is_yaml => self.take(&path),
                Entry::Symlink(_) if is_yaml => {
                    let refuse = |error: Diagnostic| error.at(Location::new(&*path, 0));
                    tree::resolve(self.tree, &path).map_err(refuse)?;
                    self.found.symlinks.push(path);
                }
                Entry::File | Entry::Symlink(_) => {}
            }
        }
        Ok(())
    }

    /// The leading `./` keeps a directory called `github.com` from being taken for an address.
    fn take(&mut self, path: &str) {
        let relative = path[self.root.len()..].trim_start_matches('/');
        self.found.resources.push(format!("./{relative}"));
    }
}
