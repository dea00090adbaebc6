//! Reads a tar archive that nobody vouches for.

use std::io::{self, BufRead, Read};

use flate2::bufread::MultiGzDecoder;
use tar::{Archive, Entry, EntryType};

use super::blob::too_large;
use super::{Files, FilesBuilder, Store};
use crate::SourceError;

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
const BLOCK_BYTES: u64 = 512;
/// For a long name, or the extended attributes of one entry.
const MAX_EXTENSION_BYTES: u64 = 64 << 10;

/// What the entries before a file have said about it.
#[derive(Default)]
struct Extension {
    path: Option<Vec<u8>>,
}

pub(super) fn unpack(store: &Store, mut input: impl BufRead) -> Result<Files, SourceError> {
    let start = input.fill_buf().map_err(damaged)?;
    if start.is_empty() {
        return Err(damaged("it is empty"));
    }
    let input: Box<dyn Read> = match start.starts_with(&GZIP_MAGIC) {
        true => Box::new(MultiGzDecoder::new(input)),
        false => Box::new(input),
    };
    let limits = store.limits();
    let mut room = limits.source_bytes + (limits.files + 1) * 4 * BLOCK_BYTES;
    let (mut builder, mut extension) = (store.builder()?, Extension::default());
    let mut archive = Archive::new(input);
    // Raw, because the library would read a long name of any size into memory.
    for entry in archive.entries().map_err(damaged)?.raw(true) {
        let entry = entry.map_err(damaged)?;
        let left = room.checked_sub(entry.size().saturating_add(BLOCK_BYTES));
        room = left.ok_or_else(|| too_large(limits.source_bytes))?;
        take(entry, &mut extension, &mut builder)?;
    }
    // The checksum of gzip comes after the padding.
    let mut rest = archive.into_inner().take(1 << 20);
    io::copy(&mut rest, &mut io::sink()).map_err(damaged)?;
    builder.finish()
}

fn take(
    mut entry: Entry<'_, impl Read>,
    extension: &mut Extension,
    builder: &mut FilesBuilder,
) -> Result<(), SourceError> {
    let kind = entry.header().entry_type();
    match kind {
        EntryType::GNULongName => {
            let mut name = read_extension(&mut entry)?;
            name.truncate(name.iter().position(|b| *b == 0).unwrap_or(name.len()));
            extension.path = Some(name);
            return Ok(());
        }
        EntryType::XHeader => return extension.add_pax(&read_extension(&mut entry)?),
        EntryType::XGlobalHeader | EntryType::GNULongLink => {
            return read_extension(&mut entry).map(drop);
        }
        _ => {}
    }
    let path = extension.path.take();
    let path = String::from_utf8(path.unwrap_or_else(|| entry.path_bytes().into_owned()))
        .map_err(|_| SourceError::content("the archive has a name that is not UTF-8"))?;
    match kind {
        EntryType::Directory => builder.add_directory(&path),
        // The oldest tars mark a directory by its name alone.
        EntryType::Regular if path.ends_with('/') => builder.add_directory(&path),
        EntryType::Regular | EntryType::Continuous => {
            let size = entry.size();
            builder.check_room(&path, size, size)?;
            let executable = entry.header().mode().is_ok_and(|mode| mode & 0o100 != 0);
            let mut content = entry.take(size);
            builder.add_file(&path, &mut content, executable)?;
            match content.limit() {
                0 => Ok(()),
                _ => Err(damaged(format_args!("it ends inside '{path}'"))),
            }
        }
        EntryType::Symlink => builder.count(1),
        _ => Err(SourceError::content(format!(
            "'{path}' is a hard link, a device or another special file; pack only plain files"
        ))),
    }
}

fn read_extension(entry: &mut Entry<'_, impl Read>) -> Result<Vec<u8>, SourceError> {
    if entry.size() > MAX_EXTENSION_BYTES {
        let message = "the archive has a header larger than the limit of 64 KiB";
        return Err(SourceError::too_large(message));
    }
    let mut bytes = Vec::new();
    entry.read_to_end(&mut bytes).map_err(damaged)?;
    Ok(bytes)
}

impl Extension {
    /// Each record is `LENGTH KEY=VALUE\n`. A value may hold line breaks, so the length counts.
    fn add_pax(&mut self, mut records: &[u8]) -> Result<(), SourceError> {
        while !records.is_empty() {
            let record = records.iter().position(|b| *b == b' ').and_then(|space| {
                let length: usize = str::from_utf8(&records[..space]).ok()?.parse().ok()?;
                let record = records.get(space + 1..length)?.strip_suffix(b"\n")?;
                Some((record, length))
            });
            let (record, length) = record.ok_or_else(|| damaged("a PAX header is malformed"))?;
            if let Some(path) = record.strip_prefix(b"path=") {
                self.path = Some(path.to_vec());
            } else if record.starts_with(b"GNU.sparse.") {
                let message = "the archive has a sparse file; pack it without --sparse";
                return Err(SourceError::content(message));
            }
            records = &records[length..];
        }
        Ok(())
    }
}

fn damaged(cause: impl std::fmt::Display) -> SourceError {
    SourceError::content(format!("not a valid .tar.gz or .tar archive: {cause}"))
}
