//! One scenario's part of one cluster: acts out steps there, and reads what came of them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Result;
use futures::future::try_join_all;
use serde_json::{Value, json};

use super::kinds::{DELIVERED, Kind, Place, SOURCE, UNIT};
use super::scenario::Step;
use super::snapshot::{self, Snapshot, condition, is_made_by_cluster, text};
use crate::rig::{Requests, Write};

pub const POLL: Duration = Duration::from_millis(500);
const SOURCE_DEADLINE: Duration = Duration::from_secs(60);

/// Units and sources by `Kind/name`.
pub type Reconciled = BTreeMap<String, Value>;

pub struct Side<'a> {
    pub kubeconfig: PathBuf,
    requests: Requests,
    place: &'a Place,
    /// The request that each unit or source has to acknowledge.
    requested: BTreeMap<String, String>,
    uids: BTreeMap<String, BTreeSet<String>>,
}

impl<'a> Side<'a> {
    pub async fn enter(cluster: &local::ControlPlane, place: &'a Place) -> Result<Self> {
        let side = Self {
            kubeconfig: cluster.kubeconfig_path(),
            requests: Requests::new(cluster.client()),
            place,
            requested: BTreeMap::new(),
            uids: BTreeMap::new(),
        };
        let namespace = place.object(&format!("Namespace/{}", place.namespace), &json!({}))?;
        let write = Write::apply(&namespace, "scenario");
        side.requests.send(write).await?;
        Ok(side)
    }

    /// Does all of a step but its Git part and its commands.
    pub async fn act(&mut self, step: &Step, token: &str, wake_units: bool) -> Result<()> {
        self.requested.clear();
        self.write(step, |id| !is_unit(id)).await?;
        if step.flux.is_empty() {
            self.announce(&SOURCE, step, token).await?;
            self.await_sources().await?;
        }
        self.write(step, is_unit).await?;
        if step.flux.is_empty() && wake_units {
            self.announce(&UNIT, step, token).await?;
        }
        Ok(())
    }

    async fn write(&self, step: &Step, chosen: impl Fn(&str) -> bool) -> Result<()> {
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
    async fn announce(&mut self, kind: &Kind, step: &Step, token: &str) -> Result<()> {
        for (id, object) in self.list(kind, &self.place.namespace).await? {
            let written = step.apply.contains_key(&id) || step.patch.contains_key(&id);
            let write = Write::announce(&object, token);
            if !written && self.requests.send_if_present(write).await? {
                self.requested.insert(id, token.to_owned());
            }
        }
        Ok(())
    }

    /// A source that stays busy is no error here: the comparison then shows it.
    async fn await_sources(&self) -> Result<()> {
        let deadline = Instant::now() + SOURCE_DEADLINE;
        while Instant::now() < deadline {
            let sources = self.list(&SOURCE, &self.place.namespace).await?;
            if !sources.iter().any(|(id, it)| self.is_busy(id, it)) {
                break;
            }
            tokio::time::sleep(POLL).await;
        }
        Ok(())
    }

    /// Whether the controller still owes an answer for this unit or source.
    pub fn is_busy(&self, id: &str, object: &Value) -> bool {
        let (metadata, ready) = (&object["metadata"], condition(object, "Ready"));
        let handled = text(&object["status"]["lastHandledReconcileAt"]);
        let owes = self.requested.get(id).is_some_and(|it| it != handled)
            || ready["observedGeneration"] != metadata["generation"]
            || ready["status"] == "Unknown"
            || condition(object, "Reconciling")["reason"] == "Progressing";
        metadata["deletionTimestamp"].is_string() || owes && object["spec"]["suspend"] != true
    }

    pub async fn reconciled(&self) -> Result<Reconciled> {
        let namespace = &self.place.namespace;
        let mut all = self.list(&SOURCE, namespace).await?;
        all.extend(self.list(&UNIT, namespace).await?);
        Ok(all)
    }

    pub async fn snapshot(&mut self, reconciled: &Reconciled) -> Result<Snapshot> {
        let lists = DELIVERED.iter();
        let lists = try_join_all(lists.map(|kind| self.list(kind, &self.place.namespace))).await?;
        let mut objects: Vec<_> = lists.into_iter().flatten().collect();
        let others = objects.iter().map(|(id, _)| id.strip_prefix("Namespace/"));
        let others = others.flatten().filter(|it| *it != self.place.namespace);
        for namespace in others.map(str::to_owned).collect::<Vec<_>>() {
            for kind in DELIVERED.iter().filter(|kind| kind.is_namespaced()) {
                objects.extend(self.list(kind, &namespace).await?);
            }
        }

        let mut all = Snapshot::new();
        for (id, object) in objects {
            let uids = self.uids.entry(id.clone()).or_default();
            uids.insert(text(&object["metadata"]["uid"]).to_owned());
            all.insert(id, snapshot::delivered(&object, uids.len()));
        }
        for (id, object) in reconciled {
            all.insert(id.clone(), snapshot::reconciled(object));
        }
        Ok(all)
    }

    async fn list(&self, kind: &Kind, namespace: &str) -> Result<BTreeMap<String, Value>> {
        let scenario = &self.place.namespace;
        let collection = kind.collection(scenario, namespace);
        let mut found = BTreeMap::new();
        for object in self.requests.list(&collection).await? {
            let name = text(&object["metadata"]["name"]);
            let ours = kind.is_namespaced()
                || name == scenario
                || name.starts_with(&format!("{scenario}--"))
                || name == format!("widgets.{scenario}.example.com");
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
    id.starts_with("Kustomization/")
}
