//! A cluster that is a list of objects, and short ways to write those.

use anyhow::{Result, ensure};
use api::flux::inventory::format_id;
use manifest::ObjectId;
use serde_json::{Value, json};

use super::{Objects, text};

pub struct Fake(pub Vec<Value>);

impl Objects for Fake {
    async fn get(&self, id: &ObjectId) -> Result<Option<Value>> {
        ensure!(&*id.name != "forbidden", "access is denied");
        Ok(self.0.iter().find(|object| id_of(object) == *id).cloned())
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
