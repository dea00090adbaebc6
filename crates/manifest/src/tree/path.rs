//! Follows paths inside a tree, and never out of it.

use super::{Entry, Tree};
use crate::Diagnostic;

const MAX_SYMLINKS: usize = 40;

/// Appends a name to a clean path.
pub fn below(path: &str, name: &str) -> String {
    match path {
        "" => name.to_owned(),
        path => format!("{path}/{name}"),
    }
}

/// Appends `relative` to the clean path `base`, without looking at the tree. A leading `/` starts
/// again at the root. `None` means that the path leaves the root.
pub fn join(base: &str, relative: &str) -> Option<String> {
    let base = if relative.starts_with('/') { "" } else { base };
    let mut names: Vec<&str> = Vec::new();
    for name in base.split('/').chain(relative.split('/')) {
        match name {
            "" | "." => {}
            ".." => drop(names.pop()?),
            name => names.push(name),
        }
    }
    Some(names.join("/"))
}

/// Follows the symlinks in the clean `path`. Returns the real path and what is there, which is
/// never a symlink, or `None` if nothing is.
pub fn resolve(tree: &dyn Tree, path: &str) -> Result<Option<(String, Entry)>, Diagnostic> {
    let mut pending: Vec<String> = path.rsplit('/').map(str::to_owned).collect();
    let mut real = String::new();
    let mut entry = Entry::Directory;
    let mut links = 0;
    let leaves = || {
        Diagnostic::new(format!(
            "'{path}' leads out of the source through a symlink"
        ))
        .hint("keep the file inside the repository")
    };
    while let Some(name) = pending.pop() {
        if name.is_empty() {
            continue;
        }
        if entry != Entry::Directory {
            return Ok(None);
        }
        let next = join(&real, &name).ok_or_else(leaves)?;
        match tree.entry(&next)? {
            None => return Ok(None),
            Some(Entry::Symlink(target)) if target.starts_with('/') => return Err(leaves()),
            Some(Entry::Symlink(target)) => {
                links += 1;
                if links > MAX_SYMLINKS {
                    let message = format!("'{path}' passes more than {MAX_SYMLINKS} symlinks");
                    return Err(Diagnostic::new(message).hint("look for a loop"));
                }
                pending.extend(target.rsplit('/').map(str::to_owned));
            }
            Some(found) => (real, entry) = (next, found),
        }
    }
    Ok(Some((real, entry)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tree::MemoryTree;

    #[test]
    fn symlinks_are_followed_inside_the_root_only() {
        let mut tree = MemoryTree::from_files([("base/a.yaml", "a")]);
        tree.add_symlink("prod/base", "../base");
        tree.add_symlink("prod/up", "../..");
        tree.add_symlink("prod/absolute", "/base");
        tree.add_symlink("loop", "loop");
        let found = resolve(&tree, "prod/base/a.yaml").unwrap();
        assert_eq!(found, Some(("base/a.yaml".to_owned(), Entry::File)));
        assert_eq!(resolve(&tree, "prod/base/b.yaml").unwrap(), None);
        for path in ["prod/up", "prod/absolute/a.yaml", "loop"] {
            assert!(resolve(&tree, path).is_err(), "{path}");
        }
    }
}
