//! HelmReleases, with the real `helm` as the witness of what was released.

mod adoption;
mod deletion;
mod drift;
mod failure;
mod gates;
mod lifecycle;
mod real;

use std::ops::{Deref, DerefMut};

use testkit::{Chart, ChartRepository};
use tools::{Run, Tool, Toolbox};

use super::prelude::*;

/// A world with a chart repository. Its chart `app` renders the objects in the value `objects`.
pub struct Helm {
    world: World,
    pub charts: ChartRepository,
    program: std::path::PathBuf,
}

impl Deref for Helm {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl DerefMut for Helm {
    fn deref_mut(&mut self) -> &mut World {
        &mut self.world
    }
}

pub fn app(version: &str) -> Chart {
    let template = "{{- range .Values.objects }}\n---\n{{ tpl (toYaml .) $ }}\n{{- end }}\n";
    Chart::new("app", version).file("templates/objects.yaml", template)
}

/// With an interval and a timeout that no test outlasts.
pub fn release(name: &str, objects: &[Value], spec: Value) -> Value {
    let source = json!({"kind": "HelmRepository", "name": "charts"});
    let usual = json!({
        "interval": "1h",
        "timeout": "1h",
        "chart": {"spec": {"chart": "app", "version": "1.0.0", "sourceRef": source}},
        "values": {"objects": objects},
    });
    object("HelmRelease", name, json!({"spec": with(usual, spec)}))
}

pub fn hook(object: Value, events: &str) -> Value {
    annotated(object, "helm.sh/hook", events)
}

/// Fails the release at once, with a revision made.
pub fn refused() -> Value {
    object(
        "Service",
        "refused",
        json!({"spec": {"ports": [{"port": 99999}]}}),
    )
}

impl Helm {
    pub async fn start(name: &'static str) -> Self {
        Self::start_on(local::testing::shared(), name, &[]).await
    }

    pub async fn start_on(
        cluster: &'static local::ControlPlane,
        name: &'static str,
        flags: &[&str],
    ) -> Self {
        let program = Toolbox::from_env().unwrap().path(Tool::Helm).await.unwrap();
        let (world, charts) = (
            World::start_on(cluster, name, flags).await,
            ChartRepository::start(),
        );
        charts.add(&app("1.0.0"));
        let spec = json!({"spec": {"url": charts.url(), "interval": "1h"}});
        world
            .kube
            .apply("test", &object("HelmRepository", "charts", spec))
            .await;
        Self {
            world,
            charts,
            program,
        }
    }

    pub async fn publish(&self, chart: &Chart) {
        self.charts.add(chart);
        self.request("HelmRepository/charts").await;
    }

    pub async fn want(&self, name: &str, objects: &[Value], spec: Value) {
        self.kube.apply("test", &release(name, objects, spec)).await;
    }

    /// Waits until the present spec has that reason on a condition.
    pub async fn has(&self, name: &str, type_: &str, reason: &str) -> Value {
        self.until(&format!("HelmRelease/{name}"), |release| {
            let condition = condition(release, type_);
            condition["reason"] == reason
                && condition["observedGeneration"] == release["metadata"]["generation"]
        })
        .await
    }

    pub async fn ready_as(&self, name: &str, revision: u32) -> Value {
        self.until(&format!("HelmRelease/{name}"), |release| {
            condition(release, "Ready")["status"] == "True"
                && release["status"]["observedGeneration"] == release["metadata"]["generation"]
                && release["status"]["history"][0]["version"] == revision
        })
        .await
    }

    /// Makes the release go through a full round, as its interval would.
    pub async fn again(&self, name: &str) -> Value {
        let object = format!("HelmRelease/{name}");
        let token = self.request(&object).await;
        self.until(&object, |release| {
            release["status"]["lastHandledReconcileAt"] == token
        })
        .await
    }

    /// Runs the program as a person would, and returns what it prints.
    pub async fn cli(&self, line: &str, input: &Value) -> String {
        let home = tempfile::tempdir().unwrap();
        let run = Run::new(&self.program)
            .args(["-n", self.name])
            .args(line.split(' '));
        let run = run
            .env("KUBECONFIG", self.cluster.kubeconfig_path())
            .env("HOME", home.path());
        let output = run.stdin(input.to_string()).output().await.unwrap();
        assert!(
            output.status.success(),
            "helm {line}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8(output.stdout).unwrap()
    }

    /// `install` or `upgrade`, by hand.
    pub async fn by_hand(&self, verb: &str, name: &str, objects: &[Value]) {
        let line = format!(
            "{verb} {name} app --version 1.0.0 --repo {} -f -",
            self.charts.url()
        );
        self.cli(&line, &json!({"objects": objects})).await;
    }

    /// The status of each revision, oldest first.
    pub async fn history(&self, name: &str) -> Vec<String> {
        let printed = self
            .cli(&format!("history {name} -o json"), &Value::Null)
            .await;
        let revisions: Vec<Value> = serde_json::from_str(&printed).unwrap();
        revisions
            .iter()
            .map(|revision| revision["status"].as_str().unwrap().to_owned())
            .collect()
    }

    pub async fn revision_is(&self, name: &str, number: u32, status: &str) {
        let secret = format!("Secret/sh.helm.release.v1.{name}.v{number}");
        self.until(&secret, |secret| {
            secret["metadata"]["labels"]["status"] == status
        })
        .await;
    }

    pub async fn data(&self, config_map: &str) -> Value {
        self.kube.get(&format!("ConfigMap/{config_map}")).await["data"].take()
    }

    /// The action of each run so far.
    pub fn runs(&self) -> Vec<String> {
        let runs = self.controller.logged("running helm");
        runs.iter()
            .map(|run| run["action"].as_str().unwrap().to_owned())
            .collect()
    }
}
