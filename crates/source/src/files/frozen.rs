//! The bytes of a file as they were when it was read, whatever happens to it later.
//!
//! Mapping the file itself would not do: if someone truncates it, the next read kills the process.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Deref;
use std::path::Path;
use std::sync::Arc;

use memmap2::Mmap;

const MAX_IN_MEMORY: u64 = 256 << 10;

#[derive(Clone)]
pub(crate) enum Frozen {
    Memory(Arc<[u8]>),
    /// A copy with no name, which the system frees with its last reader.
    Mapped(Arc<Mmap>),
}

impl Frozen {
    /// Large files are copied to the directory `spool`.
    pub fn of(path: &Path, spool: &Path) -> io::Result<Self> {
        let file = File::open(path)?;
        let size = file.metadata()?.len();
        let mut content = file.take(size);
        if size <= MAX_IN_MEMORY {
            let mut bytes = Vec::with_capacity(size as usize);
            content.read_to_end(&mut bytes)?;
            return Ok(Self::Memory(bytes.into()));
        }
        std::fs::create_dir_all(spool)?;
        let mut copy = tempfile::tempfile_in(spool)?;
        io::copy(&mut content, &mut copy)?;
        // SAFETY: the copy has no name and its only handle closes here, so nothing can change it.
        let map = unsafe { Mmap::map(&copy) }?;
        Ok(Self::Mapped(Arc::new(map)))
    }

    pub fn to_shared(&self) -> Arc<[u8]> {
        match self {
            Self::Memory(bytes) => bytes.clone(),
            Self::Mapped(map) => Arc::from(&map[..]),
        }
    }
}

impl Deref for Frozen {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Memory(bytes) => bytes,
            Self::Mapped(map) => map,
        }
    }
}
