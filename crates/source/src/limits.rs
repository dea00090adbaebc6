//! How large a source may be.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// The bytes that one fetch may download, and the sum of the files that are not excluded.
    pub source_bytes: u64,
    /// The size of one file that is not excluded, and of one download.
    pub file_bytes: u64,
    /// The number of files, directories and symlinks, excluded ones too.
    pub files: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            source_bytes: 1 << 30,
            file_bytes: 100 << 20,
            files: 200_000,
        }
    }
}

/// How deep directories may nest.
pub(crate) const MAX_DEPTH: usize = 100;

/// Prints a limit in the largest unit that divides it.
pub(crate) struct Size(pub u64);

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let units = [(30, "GiB"), (20, "MiB"), (10, "KiB")];
        let fits = |(bits, _): &(u32, &str)| self.0.trailing_zeros() >= *bits;
        let (bits, unit) = units.into_iter().find(fits).unwrap_or((0, "bytes"));
        write!(f, "{} {unit}", self.0 >> bits)
    }
}
