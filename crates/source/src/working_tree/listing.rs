//! Lists the paths that count in a working tree, and tells cheaply whether any has changed.

use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::files::{too_deep, too_many_files};
use crate::limits::MAX_DEPTH;
use crate::{Limits, SourceError};

/// Changes whenever the content of a file, or the names in a directory, do.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Stamp {
    pub size: u64,
    pub mode: u32,
    inode: u64,
    modified: (i64, i64),
    changed: (i64, i64),
}

impl Stamp {
    /// `None` if nothing is there. Does not follow a symlink.
    pub fn of(path: &Path) -> Option<Self> {
        let metadata = fs::symlink_metadata(path).ok()?;
        Some(Self {
            size: metadata.size(),
            mode: metadata.mode(),
            inode: metadata.ino(),
            modified: (metadata.mtime(), metadata.mtime_nsec()),
            changed: (metadata.ctime(), metadata.ctime_nsec()),
        })
    }

    pub fn is_file(&self) -> bool {
        self.mode & 0o170_000 == 0o100_000
    }

    fn is_directory(&self) -> bool {
        self.mode & 0o170_000 == 0o040_000
    }

    pub fn is_symlink(&self) -> bool {
        self.mode & 0o170_000 == 0o120_000
    }
}

#[derive(Default, PartialEq, Eq)]
pub(super) struct Listing {
    /// Files and symlinks, by their absolute path.
    pub files: HashMap<PathBuf, Stamp>,
    /// What decides which files count: directories, ignore files, and Git's index and `HEAD`.
    pub watched: HashMap<PathBuf, Option<Stamp>>,
}

impl Listing {
    /// `tracked` are the paths in Git's index, which count even if an ignore rule matches them.
    /// Nothing below `own_state` counts.
    pub fn of(
        root: &Path,
        git_directory: Option<&Path>,
        tracked: &[PathBuf],
        own_state: &Path,
        limits: &Limits,
    ) -> Result<Self, SourceError> {
        fs::read_dir(root).map_err(SourceError::at(root))?;
        let mut listing = Self::default();
        if let Some(directory) = git_directory {
            for name in ["HEAD", "index", "info/exclude"] {
                listing.watch(directory.join(name));
            }
        }
        let own_state = own_state.canonicalize().ok();
        let walk = ignore::WalkBuilder::new(root)
            .standard_filters(false)
            .git_ignore(true)
            .git_exclude(git_directory.is_some())
            .git_global(git_directory.is_some())
            .require_git(false)
            .current_dir(root)
            .filter_entry(move |entry| {
                entry.file_name() != ".git" && Some(entry.path()) != own_state.as_deref()
            })
            .build();
        for entry in walk {
            let entry = match entry {
                Ok(entry) => entry,
                Err(error) => {
                    skip_or_fail(&error)?;
                    continue;
                }
            };
            if entry.depth() > MAX_DEPTH {
                return Err(too_deep());
            }
            if entry.file_type().is_some_and(|kind| kind.is_dir()) {
                // It may ignore itself.
                let rules = entry.path().join(".gitignore");
                if rules.exists() {
                    listing.watch(rules);
                }
                listing.watch(entry.into_path());
            } else {
                listing.add(entry.into_path());
            }
            if (listing.files.len() + listing.watched.len()) as u64 > limits.files.saturating_add(4)
            {
                return Err(too_many_files(limits));
            }
        }
        for path in tracked {
            listing.add_tracked(path);
        }
        Ok(listing)
    }

    fn watch(&mut self, path: PathBuf) {
        let stamp = Stamp::of(&path);
        self.watched.insert(path, stamp);
    }

    /// Sockets and pipes do not count.
    fn add(&mut self, path: PathBuf) {
        if let Some(stamp) = Stamp::of(&path).filter(|stamp| stamp.is_file() || stamp.is_symlink())
        {
            self.files.insert(path, stamp);
        }
    }

    fn add_tracked(&mut self, path: &Path) {
        if self.files.contains_key(path) {
            return;
        }
        // A directory of the index may have become a symlink, which must not be followed.
        let is_real = |parent: &Path| parent.canonicalize().is_ok_and(|real| real == parent);
        if path.parent().is_some_and(is_real) {
            self.add(path.to_owned());
        }
        if !self.files.contains_key(path) {
            self.watch(path.to_owned());
        }
    }

    pub fn directories(&self) -> impl Iterator<Item = &Path> {
        let watched = self.watched.iter();
        let directories =
            watched.filter(|(_, stamp)| stamp.is_some_and(|stamp| stamp.is_directory()));
        directories.map(|(path, _)| path.as_path())
    }

    /// A file that is not the same in both.
    pub fn first_difference<'a>(&'a self, other: &'a Self) -> Option<&'a PathBuf> {
        let paths = self.files.keys().chain(other.files.keys());
        paths
            .filter(|path| self.files.get(*path) != other.files.get(*path))
            .min()
    }

    /// One `stat` for each path, and no directory is read.
    pub fn is_current(&self) -> bool {
        self.files
            .iter()
            .all(|(path, stamp)| Stamp::of(path) == Some(*stamp))
            && self
                .watched
                .iter()
                .all(|(path, stamp)| Stamp::of(path) == *stamp)
    }
}

/// A path that vanished during the walk, or a bad ignore rule, is no failure. A directory that
/// cannot be read is one: leaving it out would look like the removal of its objects.
fn skip_or_fail(error: &ignore::Error) -> Result<(), SourceError> {
    match error.io_error().map(std::io::Error::kind) {
        None | Some(std::io::ErrorKind::NotFound | std::io::ErrorKind::NotADirectory) => Ok(()),
        Some(_) => Err(SourceError::storage(format!(
            "cannot list the working tree: {error}; make it readable or add it to .gitignore"
        ))),
    }
}
