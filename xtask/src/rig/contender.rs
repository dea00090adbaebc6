//! The command lines of the controllers. Every listener is on loopback or off, or else [isolated](super::isolate).

use std::env::{join_paths, split_paths};
use std::fs::{self, File};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;
use tempfile::TempDir;
use tools::Watchdog;

use super::{Argo, Helm, existing, parse_yaml};

const SHARED_MEMORY: &str = "/dev/shm";
const QUOTED_LOG_LINES: usize = 15;

pub enum Contender {
    Hawser {
        binary: PathBuf,
    },
    /// The port outlives a restart, as the address of Flux's Service does.
    Flux {
        directory: PathBuf,
        storage_port: u16,
    },
    Argo(Argo),
}

pub struct Launch<'a> {
    pub kubeconfig: &'a Path,
    /// Where each process appends to `<name>.log`.
    pub logs: &'a Path,
    /// For `hawser controller` and Flux's kustomize-controller alike.
    pub flags: &'a [&'a str],
    /// For hawser alone.
    pub own_flags: &'a [&'a str],
    /// For each of Flux's controllers, or for Argo CD's application controller.
    pub peer_flags: &'a [&'a str],
    /// For Flux's source-controller alone.
    pub source_flags: &'a [&'a str],
    /// Whether Flux needs its kustomize-controller.
    pub kustomize: bool,
    /// If there are HelmReleases: Flux needs its helm-controller, and hawser this program.
    pub helm: Option<&'a Helm>,
}

impl Contender {
    pub fn flux(directory: &Path) -> Result<Self> {
        for part in ["source-controller", "kustomize-controller", "crds"] {
            existing(&directory.join(part))?;
        }
        Ok(Self::Flux {
            directory: existing(directory)?,
            storage_port: free_port()?,
        })
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::Hawser { .. } => "hawser",
            Self::Flux { .. } => "Flux",
            Self::Argo(_) => "Argo CD",
        }
    }

    pub fn crds(&self) -> Result<Vec<Value>> {
        match self {
            Self::Hawser { binary } => {
                let output = command(binary).arg("crds").output()?;
                let complaint = String::from_utf8_lossy(&output.stderr);
                ensure!(output.status.success(), "`hawser crds` failed: {complaint}");
                parse_yaml(&output.stdout, "hawser crds")
            }
            Self::Flux { directory, .. } | Self::Argo(Argo { directory, .. }) => {
                let mut crds = Vec::new();
                for entry in fs::read_dir(directory.join("crds"))? {
                    let path = entry?.path();
                    crds.extend(parse_yaml(&fs::read(&path)?, &path.to_string_lossy())?);
                }
                Ok(crds)
            }
        }
    }

    /// Starts the controllers with an empty disk.
    pub fn start(&self, launch: &Launch) -> Result<Controllers> {
        let mut controllers = Controllers::new()?;
        let disk = controllers.disk.path().to_owned();
        match self {
            Self::Hawser { binary } => {
                let mut hawser = command(binary);
                hawser.args(["controller", "--listen=127.0.0.1:0"]);
                // As Flux's address does, it must outlast a restart.
                hawser.arg("--artifact-address=hawser.invalid");
                hawser.arg("--kubeconfig").arg(launch.kubeconfig);
                hawser.arg("--state-dir").arg(disk.join("state"));
                // Its own cache is empty, and fetching Helm is no part of what it is judged on.
                if let Some(directory) = launch.helm.and_then(|helm| helm.program.parent()) {
                    let path = std::env::var_os("PATH").unwrap_or_default();
                    let path = [directory.to_owned()].into_iter().chain(split_paths(&path));
                    hawser.env("PATH", join_paths(path)?);
                }
                controllers.spawn(
                    "hawser",
                    hawser.args(launch.flags).args(launch.own_flags),
                    launch,
                )?;
            }
            Self::Flux {
                directory,
                storage_port,
            } => {
                let memory = controllers.memory.path().to_owned();
                let flux = |name: &str| {
                    let mut command = command(&directory.join(name));
                    command
                        .args(["--metrics-addr=0", "--health-addr=0"])
                        .args(launch.peer_flags)
                        .env("KUBECONFIG", launch.kubeconfig)
                        .env("RUNTIME_NAMESPACE", "default")
                        .env("TMPDIR", &memory);
                    command
                };
                let (storage, address) = (disk.join("data"), format!("127.0.0.1:{storage_port}"));
                fs::create_dir(&storage)?;
                let mut source = flux("source-controller");
                source
                    .args(launch.source_flags)
                    .arg("--storage-path")
                    .arg(storage);
                source.args(["--storage-addr", &address, "--storage-adv-addr", &address]);
                controllers.spawn("source-controller", &mut source, launch)?;
                if launch.kustomize {
                    let name = "kustomize-controller";
                    controllers.spawn(name, flux(name).args(launch.flags), launch)?;
                }
                if launch.helm.is_some() {
                    controllers.spawn("helm-controller", &mut flux("helm-controller"), launch)?;
                }
            }
            Self::Argo(argo) => argo.start(&mut controllers, launch)?,
        }
        Ok(controllers)
    }
}

/// Running controllers. They end when this is dropped, or when this process ends.
pub struct Controllers {
    watchdog: Watchdog,
    processes: Vec<(Child, PathBuf)>,
    pub(super) disk: TempDir,
    pub(super) memory: TempDir,
}

impl Controllers {
    fn new() -> Result<Self> {
        let memory = TempDir::with_prefix_in("controllers-", SHARED_MEMORY).or_else(|_| {
            eprintln!("note: {SHARED_MEMORY} is not usable, so temporary files go to disk");
            TempDir::with_prefix("controllers-")
        })?;
        Ok(Self {
            watchdog: Watchdog::new(),
            processes: Vec::new(),
            disk: TempDir::with_prefix("controllers-")?,
            memory,
        })
    }

    pub(super) fn spawn(
        &mut self,
        name: &str,
        command: &mut Command,
        launch: &Launch,
    ) -> Result<()> {
        fs::create_dir_all(launch.logs)?;
        let path = launch.logs.join(format!("{name}.log"));
        let log = File::options().create(true).append(true).open(&path)?;
        command.env("HOME", self.disk.path());
        command.stdout(log.try_clone()?).stderr(log);
        let child = self.watchdog.spawn(command);
        let child = child.with_context(|| format!("cannot start {name}"))?;
        self.processes.push((child, path));
        Ok(())
    }

    pub fn disk(&self) -> &Path {
        self.disk.path()
    }

    pub fn process_ids(&self) -> Vec<u32> {
        self.processes.iter().map(|(child, _)| child.id()).collect()
    }

    /// Resolves only if a controller ends, with the end of its log.
    pub async fn death<T>(&mut self) -> Result<T> {
        loop {
            for (child, log) in &mut self.processes {
                if let Some(status) = child.try_wait()? {
                    self.watchdog.forget(child.id());
                    let text = fs::read_to_string(&log).unwrap_or_default();
                    let lines: Vec<_> = text.lines().collect();
                    let end = lines[lines.len().saturating_sub(QUOTED_LOG_LINES)..].join("\n");
                    bail!("a controller ended ({status}); {}:\n{end}", log.display());
                }
            }
            tokio::time::sleep(std::time::Duration::from_millis(500)).await;
        }
    }
}

impl Drop for Controllers {
    fn drop(&mut self) {
        self.watchdog.kill_all();
        for (child, _) in &mut self.processes {
            self.watchdog.forget(child.id());
            let _ = child.wait();
        }
    }
}

pub(super) fn free_port() -> Result<u16> {
    Ok(TcpListener::bind("127.0.0.1:0")?.local_addr()?.port())
}

/// With nothing of the environment but `PATH`.
pub fn command(program: &Path) -> Command {
    let mut command = Command::new(program);
    command
        .env_clear()
        .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
        .stdin(Stdio::null());
    command
}
