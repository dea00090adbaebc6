//! Runs `hawser controller` as a child process.

use std::fs::File;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus};

use local::ControlPlane;
use serde_json::Value;
use tempfile::TempDir;

/// The binary, with nothing of the user's environment but the way to `git`.
pub fn hawser() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_hawser"));
    command
        .env_clear()
        .env("PATH", std::env::var_os("PATH").unwrap_or_default());
    command
}

pub struct Controller {
    kubeconfig: PathBuf,
    flags: Vec<String>,
    directory: TempDir,
    process: Option<Child>,
}

impl Controller {
    pub fn start(cluster: &ControlPlane, namespace: &str, flags: &[&str]) -> Self {
        Self::start_with(cluster.kubeconfig_for(namespace), namespace, flags)
    }

    /// An empty namespace stands for all.
    pub fn start_with(kubeconfig: PathBuf, namespace: &str, flags: &[&str]) -> Self {
        let scope = ["--namespace", namespace]
            .into_iter()
            .filter(|_| !namespace.is_empty());
        let fixed = ["--listen", "127.0.0.1:0", "--log-level", "debug"];
        let flags = scope
            .chain(fixed)
            .chain(flags.iter().copied())
            .map(str::to_owned)
            .collect();
        let mut controller = Self {
            kubeconfig,
            flags,
            directory: TempDir::new().unwrap(),
            process: None,
        };
        controller.resume();
        controller
    }

    /// Starts it again, with an empty disk.
    pub fn resume(&mut self) {
        let state = tempfile::tempdir_in(self.directory.path()).unwrap().keep();
        let log = File::options()
            .create(true)
            .append(true)
            .open(self.directory.path().join("log"));
        let mut command = hawser();
        command
            .arg("controller")
            .args(&self.flags)
            .env("HAWSER_CACHE_DIR", tools::cache_dir().unwrap())
            .env("TMPDIR", self.directory.path())
            .stderr(log.unwrap());
        command
            .arg("--kubeconfig")
            .arg(&self.kubeconfig)
            .arg("--state-dir")
            .arg(state);
        assert!(self.process.replace(command.spawn().unwrap()).is_none());
    }

    /// Holds its log, its state directories and its temporary files.
    pub fn directory(&self) -> &std::path::Path {
        self.directory.path()
    }

    pub fn pid(&self) -> u32 {
        self.process.as_ref().unwrap().id()
    }

    pub fn terminate(&mut self) -> ExitStatus {
        assert!(
            Command::new("sh")
                .arg("-c")
                .arg(format!("kill {}", self.pid()))
                .status()
                .unwrap()
                .success()
        );
        self.process.take().unwrap().wait().unwrap()
    }

    pub fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            let _ = process.kill();
            let _ = process.wait();
        }
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(self.directory.path().join("log")).unwrap_or_default()
    }

    /// The entries of the log with that message.
    pub fn logged(&self, message: &str) -> Vec<Value> {
        let log = self.log();
        let entries = log
            .lines()
            .filter_map(|line| serde_json::from_str::<Value>(line).ok());
        entries
            .filter(|entry| entry["message"] == message)
            .collect()
    }

    pub async fn until_logged(&self, message: &str, count: usize) -> Vec<Value> {
        let started = std::time::Instant::now();
        loop {
            let entries = self.logged(message);
            if entries.len() >= count {
                return entries;
            }
            assert!(
                started.elapsed() < super::DEADLINE,
                "{} of {count} '{message}'",
                entries.len()
            );
            tokio::time::sleep(std::time::Duration::from_millis(50)).await;
        }
    }
}

impl Drop for Controller {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<&str> = log.lines().collect();
            eprintln!(
                "the controller's log ends:\n{}",
                lines[lines.len().saturating_sub(40)..].join("\n")
            );
        }
    }
}
