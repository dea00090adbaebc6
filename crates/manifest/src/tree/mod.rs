//! A read-only view of one revision of a source.
//!
//! Paths are clean and relative to the root: `/` between names, no `.` or `..`, and the empty
//! string for the root itself. A tree never follows a symlink; [`resolve`] does, and refuses to
//! leave the root.

mod memory;
mod mounted;
mod path;

use std::sync::Arc;

pub use memory::MemoryTree;
pub use mounted::Mounted;
pub use path::{below, join, resolve};

use crate::{Diagnostic, Digest};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Entry {
    File,
    Directory,
    /// Holds the link's target as written.
    Symlink(String),
}

pub trait Tree: Send + Sync {
    /// What is at `path`, or `None` if nothing is.
    fn entry(&self, path: &str) -> Result<Option<Entry>, Diagnostic>;

    /// The content of a file.
    fn read(&self, path: &str) -> Result<Arc<[u8]>, Diagnostic>;

    /// The names in a directory, sorted by their bytes.
    fn list(&self, path: &str) -> Result<Vec<(String, Entry)>, Diagnostic>;

    /// Equal for two files only if their content is. Git answers this without reading the file.
    fn content_id(&self, path: &str) -> Result<Digest, Diagnostic> {
        Ok(Digest::of(self.read(path)?))
    }
}
