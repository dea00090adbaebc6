//! The controller's process, which is started again after each kill.

use std::fs::File;
use std::path::Path;
use std::process::{Child, Command, ExitStatus};

use anyhow::{Context, Result};
use tools::Watchdog;

use super::disk::Disk;
use super::files::{NEVER, POLL};
use super::fleet::HOME;
use super::programs::Programs;
use crate::rig;

pub struct Controller {
    command: Command,
    watchdog: Watchdog,
    process: Option<Child>,
}

impl Controller {
    pub fn new(
        binary: &Path,
        kubeconfig: &Path,
        disk: &Disk,
        programs: &Programs,
        log: &Path,
    ) -> Result<Self> {
        let log = File::options().create(true).append(true).open(log)?;
        let mut command = rig::command(binary);
        command
            .args(["controller", "--listen=127.0.0.1:0", "--log-level=debug"])
            .args(["--argocd-namespace", HOME, "--home-namespace", HOME])
            .args(["--argo-poll", POLL, "--workspace-interval", NEVER])
            .arg("--artifact-address=hawser.invalid")
            .arg("--kubeconfig")
            .arg(kubeconfig)
            .arg("--state-dir")
            .arg(disk.state())
            .arg("--terraform-cli-config")
            .arg(&programs.cli_config)
            .env("PATH", &programs.search_path)
            .env("HOME", disk.temporary())
            .env("TMPDIR", disk.temporary())
            .stdout(log.try_clone()?)
            .stderr(log);
        Ok(Self {
            command,
            watchdog: Watchdog::new(),
            process: None,
        })
    }

    /// Returns the exit status of a process that ended without being killed.
    pub fn keep_running(&mut self) -> Result<Option<ExitStatus>> {
        if let Some(process) = &mut self.process {
            return Ok(process.try_wait()?);
        }
        let process = self.watchdog.spawn(&mut self.command);
        self.process = Some(process.context("cannot start the controller")?);
        Ok(None)
    }

    /// Says whether it was running. Its children are left for it to see to.
    pub fn kill(&mut self) -> bool {
        let Some(mut process) = self.process.take() else {
            return false;
        };
        let _ = process.kill();
        self.watchdog.forget(process.id());
        let _ = process.wait();
        true
    }
}

impl Drop for Controller {
    fn drop(&mut self) {
        self.kill();
    }
}
