//! One scenario's part of one cluster: acts out steps there, and reads what came of them.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures::future::try_join_all;
use serde_json::{Value, json};

use super::kinds::{CHARTS, DELIVERED, Kind, Place, REPOSITORIES, UNITS};
use super::progress::is_busy;
use super::release;
use super::scenario::Step;
use super::snapshot::{self, Snapshot, is_made_by_cluster, text};
use crate::rig::{Helm, Requests, Write};

pub const POLL: Duration = Duration::from_millis(500);
const SOURCE_DEADLINE: Duration = Duration::from_secs(60);

/// Units and sources by `Kind/name`.
pub type Reconciled = BTreeMap<String, Value>;

pub struct Side<'a> {
    pub kubeconfig: PathBuf,
    pub requests: Requests,
    place: &'a Place,
    /// The UID that each name last had when a step ended, and how many it has had by then.
    incarnations: BTreeMap<String, (String, usize)>,
    /// The same for the latest look. What comes and goes within a step is seen only by chance.
    glimpsed: BTreeMap<String, (String, usize)>,
}

impl<'a> Side<'a> {
    pub async fn enter(cluster: &local::ControlPlane, place: &'a Place) -> Result<Self> {
        let side = Self {
            kubeconfig: cluster.kubeconfig_path(),
            requests: Requests::new(cluster.client()),
            place,
            incarnations: BTreeMap::new(),
            glimpsed: BTreeMap::new(),
        };
        let namespace = place.object(&format!("Namespace/{}", place.namespace), &json!({}))?;
        let write = Write::apply(&namespace, "scenario");
        side.requests.send(write).await?;
        Ok(side)
    }

    pub fn begin_step(&mut self) {
        self.incarnations.append(&mut self.glimpsed);
    }

    /// Does all of a step but its Git part and its commands.
    pub async fn act(
        &mut self,
        step: &Step,
        token: &str,
        wake_units: bool,
        helm: Option<&Helm>,
    ) -> Result<()> {
        self.begin_step();
        self.write(step, |id| !is_unit(id)).await?;
        self.release_by_hand(step, helm).await?;
        if step.flux.is_empty() {
            self.announce(REPOSITORIES, step, token).await?;
            self.await_sources(REPOSITORIES).await?;
        }
        if step.flux.is_empty() && wake_units {
            self.announce(CHARTS, step, token).await?;
            self.await_sources(CHARTS).await?;
        }
        self.write(step, is_unit).await?;
        if step.flux.is_empty() && wake_units {
            self.announce(UNITS, step, token).await?;
        }
        Ok(())
    }

    async fn release_by_hand(&self, step: &Step, helm: Option<&Helm>) -> Result<()> {
        for line in &step.helm {
            let helm = helm.context("a scenario that runs Helm needs a chart")?;
            let args: Vec<_> = line.split_whitespace().collect();
            helm.run(&self.kubeconfig, &self.place.namespace, &args)
                .await?;
        }
        for (id, status) in &step.stored {
            let secret = self.place.object(id, &json!({}))?;
            let patch = release::with_status(&self.requests.get(&secret).await?, status)?;
            self.requests
                .send(Write::merge(&secret, &patch, "helm"))
                .await?;
        }
        Ok(())
    }

    pub async fn write(&self, step: &Step, chosen: impl Fn(&str) -> bool) -> Result<()> {
        let manager = step.manager.as_deref().unwrap_or("scenario");
        for (id, patch) in step.apply.iter().filter(|(id, _)| chosen(id)) {
            let write = Write::apply(&self.place.object(id, patch)?, manager);
            self.requests.send(write).await?;
        }
        for (id, patch) in step.patch.iter().filter(|(id, _)| chosen(id)) {
            let write = Write::merge(&self.place.object(id, patch)?, patch, manager);
            self.requests.send(write).await?;
        }
        for id in step.delete.iter().filter(|id| chosen(id)) {
            let object = self.place.object(id, &json!({}))?;
            self.requests.delete(&object).await?;
        }
        Ok(())
    }

    /// What the step itself wrote is left out: its new generation wakes it.
    async fn announce(&self, kinds: &[Kind], step: &Step, token: &str) -> Result<()> {
        for (id, object) in self.list_own(kinds).await? {
            if !step.apply.contains_key(&id) && !step.patch.contains_key(&id) {
                let write = Write::announce(&object, token);
                self.requests.send_if_present(write).await?;
            }
        }
        Ok(())
    }

    /// A source that stays busy is no error here: the comparison then shows it.
    async fn await_sources(&self, kinds: &[Kind]) -> Result<()> {
        let deadline = Instant::now() + SOURCE_DEADLINE;
        while Instant::now() < deadline && self.list_own(kinds).await?.values().any(is_busy) {
            tokio::time::sleep(POLL).await;
        }
        Ok(())
    }

    pub async fn reconciled(&self) -> Result<Reconciled> {
        self.list_own([REPOSITORIES, CHARTS, UNITS].into_iter().flatten())
            .await
    }

    pub async fn snapshot(&mut self, reconciled: &Reconciled) -> Result<Snapshot> {
        let mut objects = self.list_own(DELIVERED).await?;
        let others = objects.keys().map(|id| id.strip_prefix("Namespace/"));
        let others = others.flatten().filter(|it| *it != self.place.namespace);
        for namespace in others.map(str::to_owned).collect::<Vec<_>>() {
            for kind in DELIVERED.iter().filter(|kind| kind.is_namespaced()) {
                objects.extend(self.list(kind, &namespace).await?);
            }
        }

        let mut all = Snapshot::new();
        self.glimpsed.clear();
        for (id, object) in objects {
            if release::is_release(&object) {
                all.insert(id, release::view(&object)?);
                continue;
            }
            let uid = text(&object["metadata"]["uid"]).to_owned();
            let before = self.incarnations.get(&id);
            let count = before.map_or(1, |(old, count)| count + usize::from(*old != uid));
            self.glimpsed.insert(id.clone(), (uid, count));
            all.insert(id, snapshot::delivered(&object, count));
        }
        for (id, object) in reconciled {
            all.insert(id.clone(), snapshot::reconciled(object));
        }
        Ok(all)
    }

    /// In the scenario's own namespace.
    async fn list_own(
        &self,
        kinds: impl IntoIterator<Item = &Kind>,
    ) -> Result<BTreeMap<String, Value>> {
        let lists = kinds
            .into_iter()
            .map(|kind| self.list(kind, &self.place.namespace));
        Ok(try_join_all(lists).await?.into_iter().flatten().collect())
    }

    async fn list(&self, kind: &Kind, namespace: &str) -> Result<BTreeMap<String, Value>> {
        let scenario = &self.place.namespace;
        let collection = kind.collection(scenario, namespace);
        let mut found = BTreeMap::new();
        for object in self.requests.list(&collection).await? {
            let name = text(&object["metadata"]["name"]);
            let ours = kind.is_namespaced() || self.place.owns(name);
            if ours && !is_made_by_cluster(kind.name, &object) {
                let id = match namespace == scenario {
                    true => format!("{}/{name}", kind.name),
                    false => format!("{}/{namespace}/{name}", kind.name),
                };
                found.insert(id, object);
            }
        }
        Ok(found)
    }
}

pub fn is_unit(id: &str) -> bool {
    UNITS
        .iter()
        .any(|kind| id.split('/').next() == Some(kind.name))
}
