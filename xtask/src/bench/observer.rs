//! Follows one workload's units and Deployments through two watches, so that waiting sends no request.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures::{AsyncBufReadExt, TryStreamExt};
use kube::Client;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::sync::watch;
use tokio::task::JoinSet;

use super::workload::{BASE_MARK, IMAGE, unit_name};
use crate::rig::Collection;

pub const DEADLINE: Duration = Duration::from_secs(1800);

#[derive(Default)]
pub struct Seen {
    /// How the names of the workload's namespaces begin.
    namespace: String,
    /// The revision at which each unit is ready.
    revisions: Census,
    /// The version of the base that each Deployment has.
    bases: Census,
    images: HashMap<String, String>,
}

/// A value for each name. It counts as it goes, since it is asked after every event.
#[derive(Default)]
struct Census {
    values: HashMap<String, Option<String>>,
    counts: HashMap<Option<String>, usize>,
}

impl Census {
    fn set(&mut self, name: String, value: Option<String>) {
        *self.counts.entry(value.clone()).or_default() += 1;
        if let Some(old) = self.values.insert(name, value) {
            self.counts.entry(old).and_modify(|count| *count -= 1);
        }
    }

    fn count(&self, value: impl ToString) -> usize {
        let count = self.counts.get(&Some(value.to_string()));
        count.copied().unwrap_or(0)
    }
}

impl Seen {
    pub fn has_tag(&self, overlay: usize, tag: u32) -> bool {
        let image = self.images.get(&format!("{}-web", unit_name(overlay)));
        image.is_some_and(|image| *image == format!("{IMAGE}:{tag}"))
    }
}

pub struct Observer {
    seen: watch::Receiver<Seen>,
    watches: JoinSet<Result<()>>,
}

impl Observer {
    pub fn start(client: &Client, units: Collection, namespace: &str) -> Self {
        let (sender, seen) = watch::channel(Seen {
            namespace: namespace.to_owned(),
            ..Seen::default()
        });
        let deployments = Collection::new("apps/v1", "Deployment", None);
        let mut watches = JoinSet::new();
        watches.spawn(follow(client.clone(), units, sender.clone(), note_unit));
        watches.spawn(follow(client.clone(), deployments, sender, note_deployment));
        Self { seen, watches }
    }

    /// When all units are ready at the revision, and all Deployments have this version of the base.
    pub async fn delivered(&mut self, all: usize, revision: &str, base: u32) -> Result<Instant> {
        self.delivered_by(all, all, revision, base).await
    }

    pub async fn delivered_by(
        &mut self,
        units: usize,
        deployments: usize,
        revision: &str,
        base: u32,
    ) -> Result<Instant> {
        let holds = |seen: &Seen| {
            seen.revisions.count(revision) == units && seen.bases.count(base) == deployments
        };
        self.until(&format!("all units are ready at {revision}"), holds)
            .await
    }

    /// When `holds` first does.
    pub async fn until(&mut self, what: &str, holds: impl Fn(&Seen) -> bool) -> Result<Instant> {
        tokio::select! {
            waited = tokio::time::timeout(DEADLINE, self.seen.wait_for(holds)) => {
                waited.with_context(|| format!("waited {DEADLINE:?} until {what}"))??;
                Ok(Instant::now())
            }
            Some(ended) = self.watches.join_next() => {
                ended?.and(Err(anyhow::anyhow!("a watch ended")))
            }
        }
    }
}

/// A new watch begins with every object. Nothing is deleted, so it misses nothing.
async fn follow<T: DeserializeOwned>(
    client: Client,
    collection: Collection,
    seen: watch::Sender<Seen>,
    note: fn(&mut Seen, T),
) -> Result<()> {
    let query = "watch=true&resourceVersion=0&allowWatchBookmarks=true";
    loop {
        let request = http::Request::get(format!("{}?{query}", collection.path()));
        let body = client.request_stream(request.body(Vec::new())?).await?;
        let mut lines = std::pin::pin!(body.lines());
        while let Ok(Some(line)) = lines.try_next().await {
            let event: Event = serde_json::from_str(&line)?;
            if matches!(event.r#type, "ADDED" | "MODIFIED") {
                let object = serde_json::from_str(event.object.get())?;
                seen.send_modify(|seen| note(seen, object));
            } else if event.r#type == "ERROR" {
                let error: serde_json::Value = serde_json::from_str(event.object.get())?;
                let hint = "the benchmark needs etcd 3.5.13 or later on PATH";
                ensure!(
                    error["code"] != 500,
                    "cannot watch: {}; {hint}",
                    error["message"]
                );
            }
        }
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

fn note_unit(seen: &mut Seen, Unit { metadata, status }: Unit) {
    let mut conditions = status.conditions.iter();
    let ready = conditions.any(|it| it.r#type == "Ready" && it.status == "True");
    let chart = status
        .history
        .into_iter()
        .next()
        .and_then(|it| it.chart_version);
    let revision = status.last_applied_revision.or(chart).filter(|_| ready);
    // Health is left out, as it is for the Kustomizations, which do not wait.
    let synced = status.sync.status == "Synced" && status.operation_state.phase == "Succeeded";
    let revision = revision.or(status.sync.revision.filter(|_| synced));
    seen.revisions.set(metadata.name, revision);
}

fn note_deployment(seen: &mut Seen, Deployment { metadata, spec }: Deployment) {
    if !metadata.namespace.starts_with(&seen.namespace) {
        return;
    }
    let mut pod = spec.template;
    let base = pod.metadata.annotations.remove(BASE_MARK);
    seen.bases.set(metadata.name.clone(), base);
    let image = pod.spec.containers.pop().map(|it| it.image);
    seen.images.insert(metadata.name, image.unwrap_or_default());
}

// Only the fields that are needed, since the observer shares the cores with what it measures.

#[derive(Deserialize)]
struct Event<'a> {
    r#type: &'a str,
    #[serde(borrow)]
    object: &'a serde_json::value::RawValue,
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct Metadata {
    name: String,
    namespace: String,
    annotations: BTreeMap<String, String>,
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct Unit {
    metadata: Metadata,
    status: UnitStatus,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
struct UnitStatus {
    last_applied_revision: Option<String>,
    conditions: Vec<Condition>,
    history: Vec<Release>,
    sync: SyncStatus,
    operation_state: OperationState,
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct SyncStatus {
    status: String,
    revision: Option<String>,
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct OperationState {
    phase: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Release {
    chart_version: Option<String>,
}

#[derive(Deserialize)]
struct Condition {
    r#type: String,
    #[serde(default)]
    status: String,
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct Deployment {
    metadata: Metadata,
    spec: DeploymentSpec,
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct DeploymentSpec {
    template: Template,
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct Template {
    metadata: Metadata,
    spec: PodSpec,
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct PodSpec {
    containers: Vec<Container>,
}

#[derive(Deserialize)]
struct Container {
    image: String,
}
