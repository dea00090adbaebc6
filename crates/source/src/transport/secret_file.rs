//! A file for a program that takes a key only by its path. On Linux it never reaches a disk.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tempfile::TempPath;

/// Readable by its owner alone, until it is dropped.
pub(super) struct SecretFile {
    pub path: PathBuf,
    file: File,
    _named: Option<TempPath>,
}

impl SecretFile {
    pub fn new(content: &str, scratch: &Path) -> io::Result<Self> {
        let mut secret = match in_memory() {
            Some(secret) => secret,
            None => on_disk(scratch)?,
        };
        // ssh rejects a key whose last line break was lost in YAML.
        writeln!(secret.file, "{}", content.trim_end())?;
        Ok(secret)
    }
}

fn on_disk(scratch: &Path) -> io::Result<SecretFile> {
    std::fs::create_dir_all(scratch)?;
    let (file, named) = tempfile::NamedTempFile::new_in(scratch)?.into_parts();
    Ok(SecretFile {
        path: named.to_path_buf(),
        file,
        _named: Some(named),
    })
}

#[cfg(target_os = "linux")]
fn in_memory() -> Option<SecretFile> {
    use std::os::fd::FromRawFd;
    use std::os::unix::fs::PermissionsExt;

    // SAFETY: the name is a valid C string.
    let descriptor = unsafe { libc::memfd_create(c"secret".as_ptr(), libc::MFD_CLOEXEC) };
    if descriptor < 0 {
        return None;
    }
    // SAFETY: the descriptor is open and nothing else owns it.
    let file = unsafe { File::from_raw_fd(descriptor) };
    file.set_permissions(PermissionsExt::from_mode(0o600))
        .ok()?;
    // Children open it through our entry, so no other child inherits it.
    let process = std::fs::read_link("/proc/self").ok()?;
    let path = Path::new("/proc")
        .join(process)
        .join(format!("fd/{descriptor}"));
    File::open(&path).ok()?;
    Some(SecretFile {
        path,
        file,
        _named: None,
    })
}

#[cfg(not(target_os = "linux"))]
fn in_memory() -> Option<SecretFile> {
    None
}
