//! Argo CD as plain processes: Redis, the repo server and the controllers.

use std::collections::BTreeMap;
use std::env::{join_paths, split_paths};
use std::ffi::OsString;
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use tools::{Tool, Toolbox};

use super::contender::{Controllers, command, free_port};
use super::{Launch, Requests, Write, existing, is_isolated};

pub const NAMESPACE: &str = "argocd";
pub const VERSION: &str = "argoproj.io/v1alpha1";
pub const IN_CLUSTER: &str = "https://kubernetes.default.svc";
pub const REFRESH: &str = "argocd.argoproj.io/refresh";
const START_DEADLINE: Duration = Duration::from_secs(60);

pub struct Argo {
    pub(super) directory: PathBuf,
    /// Has `argocd`, which Git calls for passwords, and `helm` and `kustomize`.
    search_path: OsString,
    serves_sets: bool,
}

impl Argo {
    pub async fn find(directory: &Path, serves_sets: bool) -> Result<Self> {
        ensure!(is_isolated(), "Argo CD would listen on every address");
        for part in ["argocd", "git-verify-wrapper.sh", "redis-server", "crds"] {
            existing(&directory.join(part))?;
        }
        let directory = existing(directory)?;
        let (toolbox, mut search_path) = (Toolbox::from_env()?, vec![directory.clone()]);
        for tool in [Tool::Helm, Tool::Kustomize] {
            search_path.extend(toolbox.path(tool).await?.parent().map(Path::to_owned));
        }
        search_path.extend(split_paths(&std::env::var_os("PATH").unwrap_or_default()));
        Ok(Self {
            directory,
            search_path: join_paths(search_path)?,
            serves_sets,
        })
    }

    pub(super) fn start(&self, controllers: &mut Controllers, launch: &Launch) -> Result<()> {
        let disk = controllers.disk.path().to_owned();
        let memory = controllers.memory.path().to_owned();
        let component = |name: &str| {
            let mut command = command(&self.directory.join("argocd"));
            command
                .arg("--logformat=text")
                .env("PATH", &self.search_path)
                .env("KUBECONFIG", launch.kubeconfig)
                .env("TMPDIR", &memory)
                .env("ARGOCD_BINARY_NAME", format!("argocd-{name}"))
                .env("ARGOCD_FAKE_IN_CLUSTER", "true")
                .env("ARGOCD_GPG_ENABLED", "false")
                .env("ARGOCD_ASK_PASS_SOCK", disk.join("ask-pass"));
            for paths in ["SSH_DATA_PATH", "TLS_DATA_PATH", "PLUGINSOCKFILEPATH"] {
                command.env(format!("ARGOCD_{paths}"), &disk);
            }
            command
        };

        let port = free_port()?;
        let mut server = command(&self.directory.join("redis-server"));
        server.args(["--bind", "127.0.0.1", "--port", &port.to_string()]);
        server.args(["--save", "", "--dir"]).arg(&disk);
        controllers.spawn("redis", &mut server, launch)?;
        let redis = format!("--redis={}", listening("Redis", port)?);

        let port = free_port()?;
        let mut server = component("repo-server");
        server.args(["--address=127.0.0.1", &format!("--port={port}"), &redis]);
        server.args(["--metrics-address=127.0.0.1", "--metrics-port=0"]);
        controllers.spawn("repo-server", &mut server, launch)?;
        let repo_server = listening("the repo server", port)?;

        let mut applications = component("application-controller");
        applications
            .args([
                "--namespace",
                NAMESPACE,
                "--repo-server",
                &repo_server,
                &redis,
            ])
            // Only the hydrator would call a commit server, and it is off.
            .args(["--commit-server", &repo_server, "--metrics-port=0"])
            .args(launch.peer_flags);
        controllers.spawn("application-controller", &mut applications, launch)?;

        if self.serves_sets {
            let mut sets = component("applicationset-controller");
            sets.args([
                "--namespace",
                NAMESPACE,
                "--argocd-repo-server",
                &repo_server,
            ])
            .args([
                "--metrics-addr=0",
                "--probe-addr=0",
                "--webhook-addr=127.0.0.1:0",
            ])
            .args(["--enable-scm-providers=false", "--enable-progressive-syncs"]);
            controllers.spawn("applicationset-controller", &mut sets, launch)?;
        }
        Ok(())
    }
}

/// The address, once it answers. A comparison that fails is not repeated for minutes.
fn listening(name: &str, port: u16) -> Result<String> {
    let (address, started) = (format!("127.0.0.1:{port}"), Instant::now());
    while TcpStream::connect(&address).is_err() {
        ensure!(
            started.elapsed() < START_DEADLINE,
            "{name} does not start; see --logs"
        );
        std::thread::sleep(Duration::from_millis(10));
    }
    Ok(address)
}

/// Writes Argo CD's namespace and `argocd-cm`, which hawser reads too.
pub async fn configure(requests: &Requests, settings: &BTreeMap<String, String>) -> Result<()> {
    let namespace =
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE}});
    requests.send(Write::apply(&namespace, "installer")).await?;
    let settings = part("v1", "ConfigMap", "argocd-cm", "data", json!(settings));
    requests.send(Write::apply(&settings, "installer")).await
}

/// Writes what Argo CD's API server would, and hawser does without.
pub async fn stand_in_for_its_server(requests: &Requests) -> Result<()> {
    let anything = json!({
        "sourceRepos": ["*"],
        "destinations": [{"server": "*", "namespace": "*"}],
        "clusterResourceWhitelist": [{"group": "*", "kind": "*"}],
    });
    let key = json!({"server.secretkey": "unused"});
    for object in [
        part("v1", "Secret", "argocd-secret", "stringData", key),
        part(VERSION, "AppProject", "default", "spec", anything),
    ] {
        requests.send(Write::apply(&object, "installer")).await?;
    }
    Ok(())
}

fn part(api_version: &str, kind: &str, name: &str, field: &str, content: Value) -> Value {
    let labels = json!({"app.kubernetes.io/part-of": "argocd"});
    json!({
        "apiVersion": api_version,
        "kind": kind,
        "metadata": {"name": name, "namespace": NAMESPACE, "labels": labels},
        field: content,
    })
}

/// Sets an annotation that asks for a new look at the source, as Argo CD's webhook does.
pub fn refresh(object: &Value, annotation: &str, value: &str) -> Write {
    let patch = json!({"metadata": {"annotations": {annotation: value}}});
    Write::merge(object, &patch, "announcer")
}
