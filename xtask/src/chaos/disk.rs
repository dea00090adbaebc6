//! The controller's disk: a small tmpfs if this process has a mount namespace of its own.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

/// Names the mount namespace that the task has left.
const OUTSIDE: &str = "XTASK_LEFT_MOUNTS";
const UNSHARE: [&str; 2] = ["--mount", "--map-root-user"];
const MOUNT: [&str; 5] = ["-t", "tmpfs", "-o", "size=48m", "chaos"];
const BALLAST: &str = "ballast";

pub struct Disk {
    path: PathBuf,
    is_mounted: bool,
}

fn mounts() -> Option<PathBuf> {
    fs::read_link("/proc/self/ns/mnt").ok()
}

pub fn has_own_mounts() -> bool {
    let outside = std::env::var_os(OUTSIDE);
    outside.is_some_and(|outside| mounts().is_some_and(|own| own != outside))
}

/// Goes on with this command line in such a namespace. Returns only if that is not permitted.
pub fn take_own_mounts(binary: &Path) -> Result<()> {
    let (Some(outside), place) = (mounts(), tempfile::tempdir()?) else {
        return Ok(());
    };
    let mut probe = Command::new("unshare");
    probe.args(UNSHARE).arg("mount").args(MOUNT);
    let probed = probe.arg(place.path()).stderr(Stdio::null()).status();
    drop(place);
    if !probed.is_ok_and(|status| status.success()) {
        return Ok(());
    }
    let mut again = Command::new("unshare");
    again.args(UNSHARE).arg(std::env::current_exe()?);
    again.args(std::env::args_os().skip(1));
    again.arg("--hawser").arg(binary);
    Err(again.env(OUTSIDE, outside).exec()).context("cannot run unshare")
}

impl Disk {
    pub fn create(path: PathBuf) -> Result<Self> {
        fs::create_dir(&path)?;
        let is_mounted = has_own_mounts();
        if is_mounted {
            let status = Command::new("mount").args(MOUNT).arg(&path).status()?;
            ensure!(status.success(), "cannot mount {}", path.display());
        }
        let disk = Self { path, is_mounted };
        fs::create_dir(disk.state())?;
        fs::create_dir(disk.temporary())?;
        Ok(disk)
    }

    pub fn state(&self) -> PathBuf {
        self.path.join("state")
    }

    pub fn temporary(&self) -> PathBuf {
        self.path.join("tmp")
    }

    /// Says whether there was anything to lose. What is being written just then may stay.
    pub fn wipe(&self) -> bool {
        let directories = [self.state(), self.temporary()].map(fs::read_dir);
        let entries = Vec::from_iter(directories.into_iter().flatten().flatten().flatten());
        for path in entries.iter().map(fs::DirEntry::path) {
            let _ = fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path));
        }
        !entries.is_empty()
    }

    pub fn can_fill(&self) -> bool {
        self.is_mounted
    }

    pub fn fill(&self) -> Result<()> {
        ensure!(self.is_mounted, "only a disk of our own may be filled");
        let mut options = File::options();
        let mut ballast = (options.create(true).append(true)).open(self.path.join(BALLAST))?;
        let block = vec![0; 1 << 20];
        loop {
            match ballast.write_all(&block) {
                Err(error) if error.kind() == ErrorKind::StorageFull => return Ok(()),
                written => written?,
            }
        }
    }

    pub fn free(&self) -> Result<()> {
        Ok(fs::remove_file(self.path.join(BALLAST))?)
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        if self.is_mounted {
            let _ = Command::new("umount").arg("-l").arg(&self.path).status();
        }
    }
}
