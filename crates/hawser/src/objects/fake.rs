//! A cluster that is a list of objects, and short ways to write those.

use anyhow::{Result, ensure};
use api::flux::inventory::format_id;
use manifest::{GroupKind, ObjectId};
use serde_json::{Value, json};

use super::{Objects, text};

pub struct Fake(pub Vec<Value>);

impl Objects for Fake {
    async fn get(&self, id: &ObjectId) -> Result<Option<Value>> {
        ensure!(&*id.name != "forbidden", "access is denied");
        Ok(self.0.iter().find(|object| id_of(object) == *id).cloned())
    }

    async fn is_by_crossplane(&self, kind: &GroupKind) -> bool {
        &*kind.group == "team.example"
    }

    /// The cluster `near` has the same objects, and no other can be read.
    async fn destination(&self, app: &Value) -> Result<Self> {
        ensure!(
            app["spec"]["destination"]["name"] == "near",
            "access is denied"
        );
        Ok(Self(self.0.clone()))
    }

    async fn pods(&self, _: &str, selector: &str) -> Result<Vec<Value>> {
        let is_selected =
            |pod: &&Value| selector == format!("app={}", text(&pod["metadata"]["labels"]["app"]));
        Ok(self.0.iter().filter(is_selected).cloned().collect())
    }
}

pub fn id_of(object: &Value) -> ObjectId {
    ObjectId::of(object).unwrap()
}

pub fn object(api_version: &str, kind: &str, name: &str) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"namespace": "ns", "name": name, "generation": 1}})
}

/// `state` is the Ready condition's status, reason and message, with spaces between.
fn flux(api_version: &str, kind: &str, name: &str, state: &str) -> Value {
    let state: Vec<&str> = state.splitn(3, ' ').collect();
    let ready = json!({"type": "Ready", "status": state[0], "reason": state.get(1), "message": state.get(2)});
    object(api_version, kind, name).with(
        "status",
        json!({"observedGeneration": 1, "conditions": [ready]}),
    )
}

pub fn source(state: &str) -> Value {
    flux("source.toolkit.fluxcd.io/v1", "GitRepository", "git", state)
        .with("status/artifact/revision", json!("r2"))
}

pub fn unit(name: &str, state: &str) -> Value {
    flux(
        "kustomize.toolkit.fluxcd.io/v1",
        "Kustomization",
        name,
        state,
    )
    .with(
        "spec/sourceRef",
        json!({"kind": "GitRepository", "name": "git"}),
    )
    .with("status/lastAppliedRevision", json!("r2"))
}

/// `state` is its sync status and its health, with a space between.
pub fn application(name: &str, state: &str) -> Value {
    let (sync, health) = state.split_once(' ').unwrap();
    let sync = json!({"status": sync, "revision": "r2", "comparedTo": {}});
    let status = json!({"sync": sync, "health": {"status": health}, "conditions": []});
    object("argoproj.io/v1alpha1", "Application", name).with("status", status)
}

/// An Application on `cluster` with a new claim, a claim whose database fails, and an extra object.
pub fn platform(cluster: &str) -> Vec<Value> {
    let entry = |name: &str| {
        let health = json!({"status": "Progressing", "message": "as recorded"});
        json!({"group": "team.example", "kind": "Db", "namespace": "ns", "name": name, "health": health})
    };
    let extra =
        json!({"kind": "Secret", "namespace": "ns", "name": "old", "requiresPruning": true});
    let app = application("platform", "OutOfSync Progressing")
        .with("spec/destination/name", json!(cluster))
        .with("status/sync/comparedTo/destination/name", json!(cluster))
        .with(
            "status/resources",
            json!([entry("new"), entry("shop"), extra]),
        );
    let link =
        |kind: &str| json!({"apiVersion": "team.example/v1", "kind": kind, "name": "shop-x"});
    let reporting = |kind: &str, name: &str, synced: &str, ready: &str| {
        let synced = json!({"type": "Synced", "status": synced, "message": "no quota"});
        let scope = if kind == "Db" { "ns" } else { "" };
        object("team.example/v1", kind, name)
            .with("metadata/namespace", json!(scope))
            .with(
                "status/conditions",
                json!([synced, {"type": "Ready", "status": ready}]),
            )
    };
    vec![
        app,
        object("team.example/v1", "Db", "new"),
        object("v1", "Secret", "old"),
        reporting("Db", "shop", "True", "False").with("spec/resourceRef", link("XDb")),
        reporting("XDb", "shop-x", "True", "False").with(
            "spec/resourceRefs",
            json!([link("Subnet"), link("Instance")]),
        ),
        reporting("Subnet", "shop-x", "True", "True"),
        reporting("Instance", "shop-x", "False", "False"),
    ]
}

pub trait Edit: Sized {
    /// Sets the field at a path with `/` between its names.
    fn with(self, path: &str, value: Value) -> Self;

    fn noting(self, condition: &str, message: &str) -> Self;

    fn needing(self, names: &[&str]) -> Self {
        self.with(
            "spec/dependsOn",
            names.iter().map(|name| json!({"name": name})).collect(),
        )
    }

    fn managing(self, objects: &[&Value]) -> Self {
        let entry = |object: &&Value| json!({"id": format_id(&id_of(object)), "v": "v1"});
        self.with(
            "status/inventory/entries",
            objects.iter().map(entry).collect(),
        )
    }

    fn suspended_until(self, time: &str) -> Self {
        self.with(
            "metadata/annotations",
            json!({engine::SUSPENDED_UNTIL: time}),
        )
    }
}

impl Edit for Value {
    fn with(mut self, path: &str, value: Value) -> Self {
        *path.split('/').fold(&mut self, |at, name| &mut at[name]) = value;
        self
    }

    fn noting(mut self, condition: &str, message: &str) -> Self {
        let conditions = self["status"]["conditions"].as_array_mut().unwrap();
        conditions.push(json!({"type": condition, "status": "True", "reason": "Progressing", "message": message}));
        self
    }
}
