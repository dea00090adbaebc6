//! A directory of the file system as a [`Tree`], for commands that read it once and exit.

use std::collections::HashMap;
use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::Context;
use manifest::tree::Entry;
use manifest::{Diagnostic, Digest, Hasher, Tree};

const MAX_FILE_BYTES: u64 = 256 << 20;

/// Assumes that the files do not change while it lives.
pub struct DiskTree {
    root: PathBuf,
    /// Following a path asks about each directory on it, over and over.
    entries: Mutex<HashMap<String, Option<Entry>>>,
}

impl DiskTree {
    pub fn new(root: PathBuf) -> Self {
        Self {
            root,
            entries: Mutex::default(),
        }
    }

    /// Where `path` is in the tree at `/`.
    pub fn path_of(path: &Path) -> anyhow::Result<String> {
        let real = path
            .canonicalize()
            .with_context(|| format!("cannot open {}", path.display()))?;
        let text = real
            .to_str()
            .with_context(|| format!("the path {} is not UTF-8", real.display()))?;
        Ok(text.to_owned())
    }

    fn look(&self, path: &str) -> io::Result<Option<Entry>> {
        let full = self.root.join(path);
        let kind = match fs::symlink_metadata(&full) {
            Ok(metadata) => metadata.file_type(),
            Err(error)
                if matches!(
                    error.kind(),
                    ErrorKind::NotFound | ErrorKind::InvalidFilename | ErrorKind::InvalidInput
                ) =>
            {
                return Ok(None);
            }
            Err(error) => return Err(error),
        };
        if !kind.is_symlink() {
            return Ok(Some(if kind.is_dir() {
                Entry::Directory
            } else {
                Entry::File
            }));
        }
        let target = fs::read_link(&full)?;
        // A tree has no absolute links, so one that stays inside is spelled as a relative one.
        Ok(Some(Entry::Symlink(
            match target.strip_prefix(&self.root) {
                Ok(inside) => "../".repeat(path.matches('/').count()) + &inside.to_string_lossy(),
                Err(_) => target.to_string_lossy().into_owned(),
            },
        )))
    }

    fn failed(&self, path: &str, error: io::Error) -> Diagnostic {
        Diagnostic::new(format!(
            "cannot read {}: {error}",
            self.root.join(path).display()
        ))
    }
}

impl Tree for DiskTree {
    fn entry(&self, path: &str) -> Result<Option<Entry>, Diagnostic> {
        let mut entries = self.entries.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = entries.get(path) {
            return Ok(known.clone());
        }
        let entry = self.look(path).map_err(|error| self.failed(path, error))?;
        entries.insert(path.to_owned(), entry.clone());
        Ok(entry)
    }

    fn read(&self, path: &str) -> Result<Arc<[u8]>, Diagnostic> {
        let full = self.root.join(path);
        let content = fs::metadata(&full).and_then(|metadata| match metadata.len() {
            _ if !metadata.is_file() => Err(io::Error::other("it is not a regular file")),
            ..=MAX_FILE_BYTES => fs::read(&full),
            _ => Err(io::Error::other(format!(
                "it is larger than {} MiB",
                MAX_FILE_BYTES >> 20
            ))),
        });
        content
            .map(Arc::from)
            .map_err(|error| self.failed(path, error))
    }

    fn list(&self, path: &str) -> Result<Vec<(String, Entry)>, Diagnostic> {
        let mut found = Vec::new();
        for item in fs::read_dir(self.root.join(path)).map_err(|error| self.failed(path, error))? {
            let name = item
                .map_err(|error| self.failed(path, error))?
                .file_name()
                .to_string_lossy()
                .into_owned();
            let entry = self.entry(format!("{path}/{name}").trim_start_matches('/'))?;
            found.extend(entry.map(|entry| (name, entry)));
        }
        found.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(found)
    }

    /// A file's place names its content, which saves reading it twice.
    fn content_id(&self, path: &str) -> Result<Digest, Diagnostic> {
        Ok(Hasher::default()
            .part(self.root.as_os_str().as_encoded_bytes())
            .part(path)
            .finish())
    }
}
