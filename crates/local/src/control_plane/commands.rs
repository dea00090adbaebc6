//! The command line of each server.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};
use tools::{Program, Version};

use super::Options;
use super::credentials::{MANAGER, NODE};
use super::data_dir::{
    AUDIT_LOG, AUDIT_POLICY, CERT, CERTS, CONFIG, DataDir, ETCD, KEY, MANAGER_KUBECONFIG, TOKENS,
};
use super::ports::Ports;

/// The controllers that workloads need in order to become ready, or to go away.
///
/// Left out on purpose: node lifecycle, which would evict from a node without heartbeats;
/// endpoints, which cannot hold loopback addresses; and the volume binder, which reclaims
/// a `hostPath` volume by deleting that path on this machine.
const CONTROLLERS: [&str; 19] = [
    "clusterrole-aggregation",
    "cronjob",
    "daemonset",
    "deployment",
    "disruption",
    "ephemeral-volume",
    "garbage-collector",
    "job",
    "namespace",
    "persistentvolume-protection",
    "persistentvolumeclaim-protection",
    "replicaset",
    "replicationcontroller",
    "resourcequota",
    "root-ca-certificate-publisher",
    "serviceaccount",
    "serviceaccount-token",
    "statefulset",
    "ttl-after-finished",
];

/// Each server runs in the data directory, so the paths in its arguments are relative.
pub(super) struct Commands<'a> {
    pub etcd: Program,
    pub api_server: PathBuf,
    pub controller_manager: PathBuf,
    pub dir: &'a DataDir,
    pub options: &'a Options,
}

impl Commands<'_> {
    pub(super) fn etcd(&self, ports: Ports) -> Command {
        let (clients, peers) = (url(ports.etcd), url(ports.etcd_peer));
        let progress_flag = if self.etcd.version < Version(3, 6, 0) {
            "--experimental-watch-progress-notify-interval=5s"
        } else {
            "--watch-progress-notify-interval=5s"
        };
        let mut command = self.command(&self.etcd.path);
        command.args([
            &format!("--data-dir={ETCD}"),
            &format!("--listen-client-urls={clients}"),
            &format!("--advertise-client-urls={clients}"),
            &format!("--listen-peer-urls={peers}"),
            &format!("--initial-advertise-peer-urls={peers}"),
            &format!("--initial-cluster=default={peers}"),
            // A web page could reach the JSON gateway; it cannot speak gRPC.
            "--enable-grpc-gateway=false",
            // The only member need not wait long before it elects itself.
            "--heartbeat-interval=20",
            "--election-timeout=100",
            progress_flag,
        ]);
        if self.options.throwaway {
            command.arg("--unsafe-no-fsync");
        }
        command
    }

    pub(super) fn api_server(&self, ports: Ports) -> Command {
        let mut command = self.command(&self.api_server);
        command.args([
            &format!("--etcd-servers={}", url(ports.etcd)),
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            &format!("--secure-port={}", ports.api),
            &format!("--cert-dir={CERTS}"),
            &format!("--token-auth-file={TOKENS}"),
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            &format!("--service-account-key-file={KEY}"),
            &format!("--service-account-signing-key-file={KEY}"),
            "--endpoint-reconciler-type=none",
            // Whatever the server sends to a Service then stays on this machine.
            "--service-cluster-ip-range=127.77.0.0/16",
            "--allow-privileged=true",
            // Nothing here would lift the not-ready taint from a new node.
            "--disable-admission-plugins=TaintNodesByCondition",
        ]);
        if self.options.audit {
            command.args([
                &format!("--audit-policy-file={AUDIT_POLICY}"),
                &format!("--audit-log-path={AUDIT_LOG}"),
                "--audit-log-mode=blocking",
                // In megabytes. Rotating would hide requests from those who count them.
                "--audit-log-maxsize=1000000",
            ]);
        }
        command
    }

    pub(super) fn controller_manager(&self) -> Command {
        let controllers = CONTROLLERS
            .map(|name| format!("{name}-controller"))
            .join(",");
        let mut command = self.command(&self.controller_manager);
        command.args([
            &format!("--kubeconfig={MANAGER_KUBECONFIG}"),
            &format!("--controllers={controllers}"),
            &format!("--root-ca-file={CERT}"),
            &format!("--service-account-private-key-file={KEY}"),
            // The default is a system directory, which it would create.
            &format!("--flex-volume-plugin-dir={CONFIG}/flex"),
            "--leader-elect=false",
            "--secure-port=0",
            "--kube-api-qps=1000",
            "--kube-api-burst=2000",
        ]);
        command
    }

    fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command.env_clear().current_dir(self.dir.root());
        // Version managers put scripts on PATH that need these two.
        for name in ["PATH", "HOME"] {
            command.envs(std::env::var_os(name).map(|value| (name, value)));
        }
        command
    }
}

pub(super) fn audit_policy() -> Value {
    json!({
        "apiVersion": "audit.k8s.io/v1",
        "kind": "Policy",
        "omitStages": ["RequestReceived"],
        "rules": [
            {"level": "None", "users": ["system:apiserver", MANAGER, NODE]},
            {"level": "Metadata"},
        ],
    })
}

fn url(port: u16) -> String {
    format!("http://127.0.0.1:{port}")
}
