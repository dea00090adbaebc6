//! Starts the three servers in order, each once the one before it is ready.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::time::Duration;

use kube::Client;
use tokio::time::{Instant, sleep, timeout_at};
use tools::Tool;

use super::commands::{Commands, audit_policy};
use super::credentials::{Credentials, Identity, discard_unusable_certificate};
use super::data_dir::{AUDIT_LOG, AUDIT_POLICY, CERT, DataDir, KEY, MANAGER_KUBECONFIG};
use super::ports::Ports;
use super::servers::{Servers, log_tail};
use super::{StartError, Stopped};

const POLL: Duration = Duration::from_millis(25);
const PROBE_DEADLINE: Duration = Duration::from_secs(10);

pub(super) async fn boot(
    servers: &Servers,
    commands: &Commands<'_>,
    credentials: &Credentials,
    ports: Ports,
) -> Result<(), StartError> {
    let dir = commands.dir;
    let boot = Boot::new(servers, dir, commands.options.start_deadline);
    discard_unusable_certificate(dir)?;
    dir.remove(AUDIT_LOG)?;
    if commands.options.audit {
        dir.write(AUDIT_POLICY, audit_policy().to_string())?;
        dir.write(AUDIT_LOG, "")?;
    }

    // An answer on the port would prove nothing: another cluster's etcd may have won it.
    let etcd_ready = async {
        let serving =
            |log: Vec<u8>| String::from_utf8_lossy(&log).contains("ready to serve client requests");
        while !fs::read(dir.log(Tool::Etcd)).is_ok_and(serving) {
            sleep(POLL).await;
        }
        Ok(())
    };
    boot.start(Tool::Etcd, commands.etcd(ports), etcd_ready)
        .await?;

    let api_ready = async {
        // The key is written second, so the certificate is whole by then.
        while !dir.path(KEY).exists() {
            sleep(POLL).await;
        }
        let cert = dir.path(CERT);
        fs::set_permissions(&cert, Permissions::from_mode(0o600)).map_err(StartError::at(&cert))?;
        let config = credentials.config(dir, ports.api, Identity::Node).await?;
        let client =
            Client::try_from(config).map_err(|error| StartError::Client(error.to_string()))?;
        until_found(&client, "/readyz").await;
        Ok(client)
    };
    let client = boot
        .start(Tool::KubeApiserver, commands.api_server(ports), api_ready)
        .await?;

    credentials.write_kubeconfig(dir, MANAGER_KUBECONFIG, ports.api, Identity::Manager)?;
    let manager_ready = async {
        until_found(
            &client,
            "/api/v1/namespaces/default/serviceaccounts/default",
        )
        .await;
        Ok(())
    };
    boot.start(
        Tool::KubeControllerManager,
        commands.controller_manager(),
        manager_ready,
    )
    .await
}

pub(super) async fn restart_api_server(
    servers: &Servers,
    dir: &DataDir,
    client: &Client,
    patience: Duration,
) -> Result<(), StartError> {
    let server = Tool::KubeApiserver;
    let take_down = || servers.take_down(server).ok_or(Stopped::OnRequest);
    let ready = async {
        loop {
            servers.set_restarting(server, true);
            let ended = async {
                while servers.is_running(server) {
                    sleep(POLL).await;
                }
            };
            tokio::select! {
                () = until_found(client, "/readyz") => break,
                // On a busy machine it gives up on its own start after a minute.
                () = ended => servers.spawn(server, take_down()?, dir.log(server))?,
            }
        }
        servers.set_restarting(server, false);
        Ok(())
    };
    let boot = Boot::new(servers, dir, patience);
    boot.start(server, take_down()?, ready).await
}

struct Boot<'a> {
    servers: &'a Servers,
    dir: &'a DataDir,
    patience: Duration,
    deadline: Instant,
}

impl<'a> Boot<'a> {
    fn new(servers: &'a Servers, dir: &'a DataDir, patience: Duration) -> Self {
        Self {
            servers,
            dir,
            patience,
            deadline: Instant::now() + patience,
        }
    }

    async fn start<T>(
        &self,
        server: Tool,
        command: Command,
        ready: impl Future<Output = Result<T, StartError>>,
    ) -> Result<T, StartError> {
        let log = self.dir.log(server);
        self.servers.spawn(server, command, log.clone())?;
        tokio::select! {
            stopped = self.servers.stopped() => Err(stopped.into()),
            outcome = timeout_at(self.deadline, ready) => outcome.map_err(|_| StartError::NotReady {
                server,
                deadline: self.patience,
                log_tail: log_tail(&log),
                log,
            })?,
        }
    }
}

async fn until_found(client: &Client, path: &'static str) {
    loop {
        let mut request = http::Request::new(Vec::new().into());
        *request.uri_mut() = http::Uri::from_static(path);
        let answer = tokio::time::timeout(PROBE_DEADLINE, client.send(request)).await;
        if matches!(answer, Ok(Ok(response)) if response.status().is_success()) {
            return;
        }
        sleep(POLL).await;
    }
}
