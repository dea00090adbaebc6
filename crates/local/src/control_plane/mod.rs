//! Runs a real Kubernetes control plane on loopback.
//!
//! The servers belong to no runtime or thread, so a [`ControlPlane`] can sit in a static.
//! They end when it is stopped or dropped, or when this process ends in any way.

mod boot;
mod commands;
mod credentials;
mod data_dir;
mod error;
mod ports;
mod servers;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use kube::{Client, Config};
use tools::{Tool, Toolbox, Watchdog};

use commands::Commands;
use credentials::{Credentials, Identity};
use data_dir::DataDir;
pub use error::{Death, StartError, Stopped};
use ports::Ports;
use servers::Servers;

const PORT_ATTEMPTS: u32 = 5;

#[derive(Debug, Clone)]
pub struct Options {
    /// Where the cluster's data, credentials and logs are kept between starts.
    pub data_dir: PathBuf,
    /// Whether to record requests in [`ControlPlane::audit_log_path`].
    pub audit: bool,
    /// Skips fsync. With an empty `data_dir`, also uses a temporary one and removes it
    /// at the end. A directory that the caller named is never removed.
    pub throwaway: bool,
    /// How long the servers may take to become ready. Fetching them does not count.
    pub start_deadline: Duration,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            data_dir: PathBuf::new(),
            audit: false,
            throwaway: false,
            start_deadline: Duration::from_secs(180),
        }
    }
}

impl Options {
    pub fn throwaway() -> Self {
        Self {
            throwaway: true,
            ..Self::default()
        }
    }
}

pub struct ControlPlane {
    // Dropped first: the directory stays locked until the servers are gone.
    servers: Arc<Servers>,
    dir: DataDir,
    credentials: Credentials,
    port: u16,
    admin: Config,
    node: Config,
    start_deadline: Duration,
}

impl ControlPlane {
    /// Fetches the servers if need be, and returns once they are ready for workloads.
    pub async fn start(options: Options) -> Result<Self, StartError> {
        let (dir, watchdog) = open_data_dir(&options)?;
        let toolbox = Toolbox::from_env()?;
        let (etcd, api_server, controller_manager) = tokio::try_join!(
            toolbox.program(Tool::Etcd),
            toolbox.path(Tool::KubeApiserver),
            toolbox.path(Tool::KubeControllerManager),
        )?;
        let commands = Commands {
            etcd,
            api_server,
            controller_manager,
            dir: &dir,
            options: &options,
        };
        let credentials = Credentials::load_or_create(&dir)?;
        let servers = Arc::new(Servers::new(watchdog));

        let (mut preferred, mut attempt) = (ports::previous(&dir), 1);
        let port = loop {
            let ports = Ports::choose(preferred.take()).map_err(StartError::Ports)?;
            match boot::boot(&servers, &commands, &credentials, ports).await {
                Ok(()) => break ports.api,
                Err(error) if error.is_port_race() && attempt < PORT_ATTEMPTS => {
                    tracing::debug!(%error, "another program took a port first; choosing again");
                    servers.reset();
                    attempt += 1;
                }
                Err(error) => return Err(error),
            }
        };
        ports::remember(&dir, port)?;
        credentials.write_kubeconfig(&dir, data_dir::KUBECONFIG, port, Identity::Admin)?;
        Ok(Self {
            admin: credentials.config(&dir, port, Identity::Admin).await?,
            node: credentials.config(&dir, port, Identity::Node).await?,
            servers,
            dir,
            credentials,
            port,
            start_deadline: options.start_deadline,
        })
    }

    /// An administrator's kubeconfig. It stays valid across restarts while its port is free.
    pub fn kubeconfig_path(&self) -> PathBuf {
        self.dir.path(data_dir::KUBECONFIG)
    }

    /// A new client with an administrator's rights. Call it on the runtime that will use it.
    /// It retries nothing, since the engine decides that for itself.
    pub fn client(&self) -> Client {
        let mut config = self.admin.clone();
        config.default_retry = false;
        client_from(&config)
    }

    /// Like [`Self::client`], but left out of the audit log. It is meant for [`crate::node::run`].
    pub fn node_client(&self) -> Client {
        client_from(&self.node)
    }

    /// A kubeconfig with an administrator's rights, whose requests have `user` as their
    /// `impersonatedUser.username` in the audit log.
    ///
    /// # Panics
    /// If the file cannot be written. This is for tests and benchmarks.
    pub fn kubeconfig_for(&self, user: &str) -> PathBuf {
        let name = format!("kubeconfig-{}", hex::encode(user));
        self.credentials
            .write_kubeconfig(&self.dir, &name, self.port, Identity::AdminAs(user))
            .unwrap_or_else(|error| panic!("{error}"));
        self.dir.path(&name)
    }

    /// One JSON line for each request since this start, if [`Options::audit`] is set.
    /// A watch has two lines, with one `auditID`. The cluster's own components have none.
    pub fn audit_log_path(&self) -> PathBuf {
        self.dir.path(data_dir::AUDIT_LOG)
    }

    /// Kills the API server, starts it on the same port, and returns once it is ready.
    /// The data and the audit log go on, and so do the other servers.
    pub async fn restart_api_server(&self) -> Result<(), StartError> {
        let client = self.node_client();
        boot::restart_api_server(&self.servers, &self.dir, &client, self.start_deadline).await
    }

    /// Resolves when a server dies, or the control plane is stopped or dropped.
    pub fn stopped(&self) -> impl Future<Output = Stopped> + Send + use<> {
        self.servers.stopped()
    }

    /// Ends the servers, and frees the data directory for another start.
    pub async fn stop(&self) {
        let servers = self.servers.clone();
        // It can only fail with a runtime that is shutting down; dropping `self` then does the job.
        if tokio::task::spawn_blocking(move || servers.stop())
            .await
            .is_ok()
        {
            self.dir.unlock();
        }
    }
}

impl std::fmt::Debug for ControlPlane {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("ControlPlane")
            .field("kubeconfig", &self.kubeconfig_path())
            .finish_non_exhaustive()
    }
}

fn client_from(config: &Config) -> Client {
    Client::try_from(config.clone()).expect("these settings made a client while starting")
}

fn open_data_dir(options: &Options) -> Result<(DataDir, Watchdog), StartError> {
    if !options.data_dir.as_os_str().is_empty() {
        return Ok((DataDir::open(&options.data_dir)?, Watchdog::new()));
    }
    if !options.throwaway {
        return Err(StartError::NoDataDir);
    }
    let create = || {
        let temporary = tempfile::Builder::new()
            .prefix("hawser-cluster-")
            .tempdir()?;
        let watchdog = Watchdog::removing(temporary.path().to_owned())?;
        Ok((temporary.keep(), watchdog))
    };
    let (path, watchdog) = create().map_err(StartError::at(&std::env::temp_dir()))?;
    Ok((DataDir::open(&path)?, watchdog))
}
