//! Starting, restarting, dying, and leaving nothing behind.

use std::io::{BufRead, BufReader, Read};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use hawser_local::node::{self, NodeOptions};
use hawser_local::{ControlPlane, Options, StartError, Stopped, testing};
use serde_json::json;
use tokio::time::timeout;
use tools::{Tool, Toolbox};

use crate::webhooks::{VALIDATING, absent_service, webhook};
use crate::world::{PATIENCE, World, audit_log, client_from, eventually, pod, with_kind};

const PARENT_VARIABLE: &str = "HAWSER_TEST_PARENT";

struct Process {
    id: u32,
    parent: u32,
    command: String,
}

/// Those that are running. An orphan can stay a zombie where no init process reaps it.
#[cfg(target_os = "linux")]
fn processes() -> Vec<Process> {
    // Minimal Linux systems have no `ps`.
    let read = |dir: PathBuf| {
        let stat = std::fs::read_to_string(dir.join("stat")).ok()?;
        let mut fields = stat.rsplit_once(") ")?.1.split(' ');
        fields.next().filter(|state| *state != "Z")?;
        Some(Process {
            id: dir.file_name()?.to_str()?.parse().ok()?,
            parent: fields.next()?.parse().ok()?,
            command: std::fs::read_to_string(dir.join("cmdline"))
                .ok()?
                .replace('\0', " "),
        })
    };
    let entries = std::fs::read_dir("/proc").unwrap();
    entries
        .filter_map(|entry| read(entry.ok()?.path()))
        .collect()
}

#[cfg(not(target_os = "linux"))]
fn processes() -> Vec<Process> {
    let ps = Command::new("ps")
        .args([
            "-Aww", "-o", "pid=", "-o", "ppid=", "-o", "stat=", "-o", "args=",
        ])
        .output();
    let parse = |line: &str| {
        let mut words = line.split_whitespace();
        let (id, parent) = (words.next()?.parse().ok()?, words.next()?.parse().ok()?);
        words.next().filter(|state| !state.starts_with('Z'))?;
        Some(Process {
            id,
            parent,
            command: words.collect::<Vec<_>>().join(" "),
        })
    };
    String::from_utf8_lossy(&ps.unwrap().stdout)
        .lines()
        .filter_map(parse)
        .collect()
}

fn signal(name: &str, target: &str) {
    let kill = Command::new("sh")
        .args(["-c", r#"kill -s "$1" -- "$2""#, "sh", name, target])
        .status();
    assert!(kill.unwrap().success());
}

#[tokio::test]
async fn data_credentials_and_the_node_outlast_a_crash_of_the_api_server() {
    let dir = tempfile::tempdir().unwrap();
    let options = Options {
        data_dir: dir.path().join("my cluster"),
        audit: true,
        ..Options::default()
    };
    let first = ControlPlane::start(options.clone()).await.unwrap();
    let refused = ControlPlane::start(options.clone()).await.unwrap_err();
    assert!(matches!(refused, StartError::InUse { .. }), "{refused}");

    let (bypasses, mut announced) = tokio::sync::mpsc::unbounded_channel();
    let node_options = NodeOptions {
        bypasses: Some(bypasses),
        ..NodeOptions::default()
    };
    tokio::spawn(node::run(
        client_from(&first.kubeconfig_for("node")).await,
        node_options,
    ));
    let world = World::on(&first, "restart").await;
    world
        .apply("pods/before", with_kind("Pod", pod("Always", None)))
        .await;
    let before = world.until("pods/before", "/status/phase", "Running").await;

    let kubeconfig = std::fs::read_to_string(first.kubeconfig_path()).unwrap();
    let port = kubeconfig
        .split("127.0.0.1:")
        .nth(1)
        .unwrap()
        .split('"')
        .next()
        .unwrap();
    let is_api_server = |p: &Process| {
        p.parent == std::process::id() && p.command.contains(&format!("--secure-port={port} "))
    };
    signal(
        "KILL",
        &processes()
            .into_iter()
            .find(is_api_server)
            .unwrap()
            .id
            .to_string(),
    );
    let Stopped::Died(death) = timeout(PATIENCE, first.stopped()).await.unwrap() else {
        panic!("the death was not noticed");
    };
    assert_eq!(death.server, Tool::KubeApiserver);
    assert!(
        death.cause.contains("SIGKILL") && !death.log_tail.is_empty(),
        "{death}"
    );
    first.stop().await;

    // `world` and the node keep the clients that they had.
    let second = ControlPlane::start(options).await.unwrap();
    assert_eq!(
        std::fs::read_to_string(second.kubeconfig_path()).unwrap(),
        kubeconfig
    );
    assert_eq!(world.get("pods/before").await, before);
    world
        .apply("pods/after", with_kind("Pod", pod("Always", None)))
        .await;
    world.until("pods/after", "/status/phase", "Running").await;

    let hook = json!({"kind": "ValidatingWebhookConfiguration", "webhooks": [webhook("late", absent_service())]});
    world.apply(&format!("{VALIDATING}/late"), hook).await;
    let bypassed = timeout(PATIENCE, announced.recv()).await.unwrap().unwrap();
    assert_eq!(bypassed.object, "ValidatingWebhookConfiguration/late");
    assert!(
        bypassed.reason.contains("Service default/absent"),
        "{}",
        bypassed.reason
    );

    // It has seen every object again, and written only for the new ones.
    let writes: Vec<_> = audit_log(&second)
        .into_iter()
        .filter(|event| event["impersonatedUser"]["username"] == "node")
        .filter(|event| event["verb"] != "list" && event["verb"] != "watch")
        .filter(|event| event["responseStatus"]["code"].as_u64() < Some(300))
        .map(|event| event["objectRef"]["name"].clone())
        .collect();
    assert_eq!(writes, ["after", "after", "late"]);

    second.stop().await;
    assert!(matches!(second.stopped().await, Stopped::OnRequest));
}

#[tokio::test]
async fn a_start_that_runs_out_of_time_says_which_server_was_late() {
    let options = Options {
        start_deadline: std::time::Duration::ZERO,
        ..Options::throwaway()
    };
    let StartError::NotReady { log, .. } = ControlPlane::start(options).await.unwrap_err() else {
        panic!("it failed for another reason");
    };
    assert!(
        !log.ancestors().nth(2).unwrap().exists(),
        "the temporary directory is gone"
    );
}

/// This test binary, run again to hold a cluster in a static until its input ends.
struct Parent {
    process: Child,
    children: Vec<u32>,
    data_dir: PathBuf,
}

impl Parent {
    /// In the process that `start` made, plays the parent and returns true.
    fn play() -> bool {
        let is_parent = std::env::var_os(PARENT_VARIABLE).is_some();
        if is_parent {
            println!(
                "\ncluster={}",
                testing::shared()
                    .kubeconfig_path()
                    .parent()
                    .unwrap()
                    .display()
            );
            std::io::stdin().read_to_end(&mut Vec::new()).unwrap();
        }
        is_parent
    }

    fn start(test: &str, search_path: &std::ffi::OsStr) -> Self {
        let mut process = Command::new(std::env::current_exe().unwrap())
            .args(["--exact", &format!("lifecycle::{test}"), "--nocapture"])
            .env(PARENT_VARIABLE, "1")
            .env("PATH", search_path)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .process_group(0)
            .spawn()
            .unwrap();
        let data_dir = BufReader::new(process.stdout.as_mut().unwrap())
            .lines()
            .find_map(|line| line.unwrap().strip_prefix("cluster=").map(PathBuf::from))
            .expect("the parent started no cluster");
        let children: Vec<_> = processes()
            .iter()
            .filter(|p| p.parent == process.id())
            .map(|p| p.id)
            .collect();
        assert!(
            children.len() >= 4 && data_dir.is_dir(),
            "three servers and a watchdog"
        );
        Self {
            process,
            children,
            data_dir,
        }
    }

    async fn leaves_nothing(mut self) {
        eventually(async || {
            let left = processes()
                .into_iter()
                .filter(|p| self.children.contains(&p.id));
            match (
                left.map(|p| p.command).collect::<Vec<_>>(),
                self.data_dir.exists(),
            ) {
                (left, false) if left.is_empty() => Ok(()),
                left => Err(left),
            }
        })
        .await;
        self.process.wait().unwrap();
    }
}

#[tokio::test]
async fn nothing_is_left_when_the_parent_and_its_group_are_killed() {
    if Parent::play() {
        return;
    }
    let search_path = std::env::var_os("PATH").unwrap();
    let parent = Parent::start(
        "nothing_is_left_when_the_parent_and_its_group_are_killed",
        &search_path,
    );
    signal("KILL", &format!("-{}", parent.process.id()));
    parent.leaves_nothing().await;
}

#[tokio::test]
async fn a_lost_port_is_chosen_again_and_a_static_cluster_ends_with_its_process() {
    if Parent::play() {
        return;
    }
    // An etcd that loses the race for its port once.
    let bin = tempfile::tempdir().unwrap();
    let real = Toolbox::from_env().unwrap().path(Tool::Etcd).await.unwrap();
    std::os::unix::fs::symlink(real, bin.path().join("etcd.real")).unwrap();
    let script = r#"#!/bin/sh
        if [ "$1" = --version ] || [ -e "$0.lost" ]; then exec "$0.real" "$@"; fi
        : >"$0.lost"; echo "bind: address already in use"; exit 1"#;
    std::fs::write(bin.path().join("etcd"), script).unwrap();
    std::fs::set_permissions(bin.path().join("etcd"), PermissionsExt::from_mode(0o755)).unwrap();
    let search_path = format!(
        "{}:{}",
        bin.path().display(),
        std::env::var("PATH").unwrap()
    );

    let test = "a_lost_port_is_chosen_again_and_a_static_cluster_ends_with_its_process";
    let mut parent = Parent::start(test, search_path.as_ref());
    assert!(bin.path().join("etcd.lost").exists());
    drop(parent.process.stdin.take());
    parent.leaves_nothing().await;
}
