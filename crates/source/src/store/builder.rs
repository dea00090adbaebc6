//! Collects files one by one into a tree, within the limits.

use std::collections::BTreeMap;
use std::io::Read;
use std::ops::Range;
use std::sync::Arc;

use gix::ObjectId;

use super::blob::too_large;
use super::{Blob, BlobWriter, Files, Store};
use crate::SourceError;
use crate::files::{Content, Directory, File, Node, too_deep, too_many_files};
use crate::limits::{MAX_DEPTH, Size};

const MAX_NAME_BYTES: usize = 255;

pub struct FilesBuilder {
    store: Store,
    /// The content of every file, end to end.
    content: BlobWriter,
    root: Folder,
    count: u64,
}

type Folder = BTreeMap<Arc<str>, Draft>;

#[derive(Clone)]
enum Draft {
    File {
        id: ObjectId,
        range: Range<usize>,
        executable: bool,
    },
    Folder(Folder),
}

impl FilesBuilder {
    pub(super) fn new(store: &Store) -> Result<Self, SourceError> {
        Ok(Self {
            content: store.writer()?,
            store: store.clone(),
            root: Folder::new(),
            count: 0,
        })
    }

    /// `path` is relative and has no `..`. A second file at one path replaces the first.
    pub fn add_file(
        &mut self,
        path: &str,
        content: impl Read,
        executable: bool,
    ) -> Result<(), SourceError> {
        let start = self.content.size();
        let limit = self.store.limits().file_bytes;
        let digest = self.content.append_from(&mut content.take(limit + 1))?;
        let end = self.content.size();
        if end - start > limit {
            return Err(file_too_large(path, limit));
        }
        let file = Draft::File {
            id: ObjectId::from_bytes_or_panic(&digest.as_ref()[..20]),
            range: start as usize..end as usize,
            executable,
        };
        self.place(path, Some(file))
    }

    pub fn add_directory(&mut self, path: &str) -> Result<(), SourceError> {
        self.place(path, None)
    }

    /// Refuses a file before any of it is read. `total` is what is to come, with this file.
    pub(crate) fn check_room(&self, path: &str, size: u64, total: u64) -> Result<(), SourceError> {
        let limits = self.store.limits();
        if size > limits.file_bytes {
            return Err(file_too_large(path, limits.file_bytes));
        }
        match self.content.size().saturating_add(total) > limits.source_bytes {
            true => Err(too_large(limits.source_bytes)),
            false => Ok(()),
        }
    }

    /// Counts an entry, also one that leaves nothing behind.
    pub(super) fn count(&mut self, entries: u64) -> Result<(), SourceError> {
        self.count += entries;
        let limits = self.store.limits();
        match self.count > limits.files {
            true => Err(too_many_files(&limits)),
            false => Ok(()),
        }
    }

    fn place(&mut self, path: &str, file: Option<Draft>) -> Result<(), SourceError> {
        let clash = || SourceError::content(format!("'{path}' makes a file also a directory"));
        let mut names = names_of(path)?;
        let file = match file {
            Some(file) => Some((names.pop().ok_or_else(clash)?, file)),
            None => None,
        };
        let (mut folder, mut made) = (&mut self.root, 0);
        for name in names {
            let entry = folder.entry(name.into()).or_insert_with(|| {
                made += 1;
                Draft::Folder(Folder::new())
            });
            let Draft::Folder(inner) = entry else {
                return Err(clash());
            };
            folder = inner;
        }
        if let Some((name, file)) = file {
            made += 1;
            if let Some(Draft::Folder(_)) = folder.insert(name.into(), file) {
                return Err(clash());
            }
        }
        self.count(made.max(1))
    }

    pub fn finish(self) -> Result<Files, SourceError> {
        let root = freeze(self.root, &self.content.finish()?);
        Ok(Files(self.store.0.trees.share(root.digest, root)))
    }
}

fn names_of(path: &str) -> Result<Vec<&str>, SourceError> {
    let names = path.split('/').filter(|name| !matches!(*name, "" | "."));
    let names: Vec<&str> = names.take(MAX_DEPTH + 1).collect();
    if names.len() > MAX_DEPTH {
        return Err(too_deep());
    }
    let problem = if path.starts_with('/') || names.contains(&"..") {
        "leads out of the root"
    } else if path.contains(['\\', '\0']) {
        "has a backslash or a NUL"
    } else if names.iter().any(|name| name.len() > MAX_NAME_BYTES) {
        "has a name of more than 255 bytes"
    } else {
        return Ok(names);
    };
    let shown = &path[..path.floor_char_boundary(300)];
    Err(SourceError::content(format!(
        "the path '{shown}' {problem}"
    )))
}

fn file_too_large(path: &str, limit: u64) -> SourceError {
    let limit = Size(limit);
    SourceError::too_large(format!("'{path}' is larger than the limit of {limit}"))
}

fn freeze(folder: Folder, content: &Blob) -> Arc<Directory> {
    let node = |draft| match draft {
        Draft::Folder(inner) => Node::Directory(freeze(inner, content)),
        Draft::File {
            id,
            range,
            executable,
        } => Node::File(File {
            id,
            size: range.len() as u64,
            executable,
            content: Content::Stored(content.clone(), range),
        }),
    };
    let entries = folder.into_iter().map(|(name, draft)| (name, node(draft)));
    Directory::new(entries.collect())
}
