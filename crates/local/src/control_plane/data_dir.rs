//! The directory that holds one local cluster: private to its user, and to one process at a time.

use std::fs::{self, DirBuilder, File, Permissions, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use tools::Tool;

use super::StartError;

/// Raise it when a directory from before would no longer start, or the reverse.
const FORMAT_VERSION: &str = "1";

const FORMAT: &str = "format";
const LOCK: &str = "lock";
const LOGS: &str = "logs";
pub(super) const AUDIT_LOG: &str = "logs/audit.log";
pub(super) const CERTS: &str = "certs";
pub(super) const CERT: &str = "certs/apiserver.crt";
pub(super) const KEY: &str = "certs/apiserver.key";
pub(super) const CONFIG: &str = "config";
pub(super) const AUDIT_POLICY: &str = "config/audit-policy.json";
pub(super) const MANAGER_KUBECONFIG: &str = "config/controller-manager.kubeconfig";
pub(super) const PORT: &str = "config/port";
pub(super) const TOKENS: &str = "config/tokens.csv";
pub(super) const ETCD: &str = "etcd";
pub(super) const KUBECONFIG: &str = "kubeconfig";

pub(super) struct DataDir {
    root: PathBuf,
    lock: File,
}

impl DataDir {
    pub(super) fn open(root: &Path) -> Result<Self, StartError> {
        let root = std::path::absolute(root).map_err(StartError::at(root))?;
        let is_new = check_format(&root)?;
        make_private_dir(&root).map_err(StartError::at(&root))?;
        let dir = Self {
            lock: lock(&root)?,
            root,
        };
        if is_new {
            dir.write(FORMAT, format!("{FORMAT_VERSION}\n"))?;
        }
        for name in [CERTS, CONFIG, ETCD, LOGS] {
            let path = dir.path(name);
            make_private_dir(&path).map_err(StartError::at(&path))?;
        }
        Ok(dir)
    }

    pub(super) fn root(&self) -> &Path {
        &self.root
    }

    pub(super) fn path(&self, name: &str) -> PathBuf {
        self.root.join(name)
    }

    pub(super) fn log(&self, server: Tool) -> PathBuf {
        self.path(LOGS).join(format!("{server}.log"))
    }

    /// Replaces a file in one step. Only its owner can read it.
    pub(super) fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> Result<(), StartError> {
        let path = self.path(name);
        let replace = || {
            let mut file = tempfile::NamedTempFile::new_in(&self.root)?;
            file.write_all(contents.as_ref())?;
            file.persist(&path)?;
            Ok(())
        };
        replace().map_err(StartError::at(&path))
    }

    pub(super) fn remove(&self, name: &str) -> Result<(), StartError> {
        let path = self.path(name);
        match fs::remove_file(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            result => result.map_err(StartError::at(&path)),
        }
    }

    pub(super) fn unlock(&self) {
        let _ = self.lock.unlock();
    }
}

impl Drop for DataDir {
    /// Closing is not enough: a child that another thread is starting holds the file briefly.
    fn drop(&mut self) {
        self.unlock();
    }
}

/// Whether the directory holds no cluster yet.
fn check_format(root: &Path) -> Result<bool, StartError> {
    // Looked for first: a process that is creating the cluster writes the format before these.
    let in_the_way = [CERTS, CONFIG, ETCD, KUBECONFIG, LOGS]
        .into_iter()
        .map(|name| root.join(name))
        .find(|path| path.symlink_metadata().is_ok());
    let path = root.join(FORMAT);
    match fs::read_to_string(&path) {
        Ok(found) if found.trim() == FORMAT_VERSION => Ok(false),
        Ok(found) => Err(StartError::Format {
            dir: root.to_owned(),
            found: found.trim().chars().take(20).collect(),
        }),
        Err(error) if error.kind() == io::ErrorKind::NotFound => match in_the_way {
            Some(path) => Err(StartError::Foreign { path }),
            None => Ok(true),
        },
        Err(error) => Err(StartError::at(&path)(error)),
    }
}

fn make_private_dir(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)?;
    fs::set_permissions(path, Permissions::from_mode(0o700))
}

fn lock(root: &Path) -> Result<File, StartError> {
    let path = root.join(LOCK);
    let opened = File::options()
        .create(true)
        .append(true)
        .mode(0o600)
        .open(&path);
    let mut file = opened.map_err(StartError::at(&path))?;
    match file.try_lock() {
        Ok(()) => {
            let signed = file
                .set_len(0)
                .and_then(|()| writeln!(file, "{}", std::process::id()));
            signed.map_err(StartError::at(&path))?;
            Ok(file)
        }
        Err(TryLockError::WouldBlock) => Err(StartError::InUse {
            dir: root.to_owned(),
            holder: fs::read_to_string(&path)
                .ok()
                .and_then(|pid| pid.trim().parse().ok()),
        }),
        Err(TryLockError::Error(error)) => Err(StartError::at(&path)(error)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_directory_is_refused_if_it_is_not_ours_to_write() {
        for (file, contents, want) in [
            ("format", "2\n", "has data format \"2\""),
            (
                "kubeconfig",
                "the user's own",
                "is not part of a local cluster",
            ),
        ] {
            let root = tempfile::tempdir().unwrap();
            fs::write(root.path().join(file), contents).unwrap();
            let error = DataDir::open(root.path()).err().unwrap().to_string();
            assert!(error.contains(want), "{error}");
            assert_eq!(
                fs::read_dir(root.path()).unwrap().count(),
                1,
                "it was left untouched"
            );
        }
    }

    #[test]
    fn a_directory_has_one_holder_at_a_time() {
        let root = tempfile::tempdir().unwrap();
        let first = DataDir::open(root.path()).unwrap();
        let error = DataDir::open(root.path()).err().unwrap().to_string();
        assert!(
            error.contains(&format!("running in process {}", std::process::id())),
            "{error}"
        );
        drop(first);
        assert!(DataDir::open(root.path()).is_ok());
    }
}
