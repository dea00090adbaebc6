//! A run of bytes on disk that costs neither a file descriptor nor resident memory.

use std::fmt;
use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::ops::Range;
use std::sync::Arc;

use manifest::Digest;
use memmap2::Mmap;
use sha2::{Digest as _, Sha256};

use super::Store;
use crate::SourceError;
use crate::limits::Size;

const CHUNK_BYTES: usize = 64 << 10;

/// Immutable, and cheap to clone.
#[derive(Clone)]
pub struct Blob(Arc<Mapped>);

pub(super) struct Mapped {
    map: Mmap,
    sha256: Digest,
}

impl Blob {
    pub fn sha256(&self) -> Digest {
        self.0.sha256
    }

    pub fn size(&self) -> u64 {
        self.0.map.len() as u64
    }

    pub fn reader(&self) -> impl io::BufRead + Send + use<> {
        let reader = Reader {
            blob: self.clone(),
            position: 0,
        };
        io::BufReader::with_capacity(CHUNK_BYTES, reader)
    }

    /// Lends the whole content, and gives the memory back afterwards.
    pub fn with_bytes<T>(&self, read: impl FnOnce(&[u8]) -> T) -> T {
        let result = read(&self.0.map);
        #[cfg(unix)]
        // SAFETY: the map is shared and read-only, so its pages come back with the same content.
        let _ = unsafe { (self.0.map).unchecked_advise(memmap2::UncheckedAdvice::DontNeed) };
        result
    }

    pub(crate) fn copy(&self, range: Range<usize>) -> Arc<[u8]> {
        self.with_bytes(|bytes| bytes[range].into())
    }
}

impl fmt::Debug for Blob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Blob(sha256:{})", self.sha256())
    }
}

struct Reader {
    blob: Blob,
    position: usize,
}

impl Read for Reader {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let read = (self.blob).with_bytes(|bytes| (&bytes[self.position..]).read(into))?;
        self.position += read;
        Ok(read)
    }
}

pub struct BlobWriter {
    store: Store,
    file: BufWriter<File>,
    hasher: Sha256,
    size: u64,
}

impl BlobWriter {
    pub(super) fn new(store: &Store) -> Result<Self, SourceError> {
        let directory = &store.0.directory;
        let file = std::fs::create_dir_all(directory)
            .and_then(|()| tempfile::tempfile_in(directory))
            .map_err(SourceError::at(directory))?;
        Ok(Self {
            store: store.clone(),
            file: BufWriter::with_capacity(CHUNK_BYTES, file),
            hasher: Sha256::new(),
            size: 0,
        })
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn append(&mut self, bytes: &[u8]) -> Result<(), SourceError> {
        let limit = self.store.limits().source_bytes;
        if self.size + bytes.len() as u64 > limit {
            return Err(too_large(limit));
        }
        let written = self.file.write_all(bytes);
        written.map_err(SourceError::at(&self.store.0.directory))?;
        self.hasher.update(bytes);
        self.size += bytes.len() as u64;
        Ok(())
    }

    /// Returns the digest of this part alone.
    pub(super) fn append_from(&mut self, content: &mut dyn Read) -> Result<Digest, SourceError> {
        let (mut hasher, mut chunk) = (Sha256::new(), [0; 8 << 10]);
        loop {
            match content.read(&mut chunk).map_err(SourceError::content)? {
                0 => return Ok(Digest::from_id(&hasher.finalize())),
                read => {
                    hasher.update(&chunk[..read]);
                    self.append(&chunk[..read])?;
                }
            }
        }
    }

    pub fn finish(self) -> Result<Blob, SourceError> {
        let shared = &self.store.0;
        let file = self.file.into_inner().map_err(io::Error::from);
        // SAFETY: the file has no name and its only handle closes here, so nothing can change it.
        let map = file.and_then(|file| unsafe { Mmap::map(&file) });
        let map = map.map_err(SourceError::at(&shared.directory))?;
        let sha256 = Digest::from_id(&self.hasher.finalize());
        let mapped = Arc::new(Mapped { map, sha256 });
        Ok(Blob(shared.blobs.share(sha256, mapped)))
    }
}

impl Write for BlobWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.append(bytes).map_err(io::Error::other)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub(super) fn too_large(limit: u64) -> SourceError {
    SourceError::too_large(format!(
        "the content is larger than the limit of {}",
        Size(limit)
    ))
}
