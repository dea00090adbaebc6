//! The node's requests to the API server, on plain JSON.
//!
//! A change is conditional on the version of the object that it was decided from, so a
//! stale view leads to a conflict and another look, never to a wrong write.

use kube::api::{
    Api, ApiResource, DeleteParams, DynamicObject, ListParams, Patch, PatchParams, PostParams,
    Preconditions,
};
use kube::core::GroupVersionKind;
use kube::{Client, Error, Result};
use serde_json::{Value, json};

const FIELD_MANAGER: &str = "hawser-simulated-node";
const ADMISSION: &str = "admissionregistration.k8s.io";

pub(super) const AUTOSCALER: Kind = Kind {
    version: "v2",
    ..Kind::new("autoscaling", "HorizontalPodAutoscaler")
};
pub(super) const CLAIM: Kind = Kind::new("", "PersistentVolumeClaim");
pub(super) const INGRESS: Kind = Kind::new("networking.k8s.io", "Ingress");
pub(super) const MUTATING_WEBHOOKS: Kind = Kind::new(ADMISSION, "MutatingWebhookConfiguration");
pub(super) const NODE: Kind = Kind::new("", "Node");
pub(super) const POD: Kind = Kind::new("", "Pod");
pub(super) const SERVICE: Kind = Kind::new("", "Service");
pub(super) const STORAGE_CLASS: Kind = Kind::new("storage.k8s.io", "StorageClass");
pub(super) const VALIDATING_WEBHOOKS: Kind = Kind::new(ADMISSION, "ValidatingWebhookConfiguration");
pub(super) const VOLUME: Kind = Kind::new("", "PersistentVolume");

#[derive(Clone, Copy)]
pub(super) struct Kind {
    group: &'static str,
    version: &'static str,
    pub name: &'static str,
}

impl Kind {
    const fn new(group: &'static str, name: &'static str) -> Self {
        Self {
            group,
            version: "v1",
            name,
        }
    }

    pub(super) fn resource(self) -> ApiResource {
        ApiResource::from_gvk(&GroupVersionKind::gvk(self.group, self.version, self.name))
    }
}

#[derive(Clone)]
pub(super) struct Cluster(pub Client);

impl Cluster {
    pub(super) fn api(&self, kind: Kind, namespace: Option<&str>) -> Api<DynamicObject> {
        match namespace {
            Some(namespace) => Api::namespaced_with(self.0.clone(), namespace, &kind.resource()),
            None => Api::all_with(self.0.clone(), &kind.resource()),
        }
    }

    fn api_of(&self, kind: Kind, object: &Value) -> Api<DynamicObject> {
        self.api(kind, object["metadata"]["namespace"].as_str())
    }

    pub(super) async fn get(
        &self,
        kind: Kind,
        namespace: Option<&str>,
        name: &str,
    ) -> Result<Option<Value>> {
        Ok(self
            .api(kind, namespace)
            .get_opt(name)
            .await?
            .map(|object| json!(object)))
    }

    pub(super) async fn list(&self, kind: Kind, params: &ListParams) -> Result<Vec<Value>> {
        let list = self.api(kind, None).list(params).await?;
        Ok(list.iter().map(|object| json!(object)).collect())
    }

    /// Creates a cluster-scoped object, unless one has that name. Returns the live one.
    pub(super) async fn ensure(&self, kind: Kind, mut object: Value) -> Result<Value> {
        let api = self.api(kind, None);
        if let Some(live) = api.get_opt(name(&object)).await? {
            return Ok(json!(live));
        }
        object["apiVersion"] = kind.resource().api_version.into();
        object["kind"] = kind.name.into();
        let object = serde_json::from_value(object).map_err(Error::SerdeError)?;
        let params = PostParams {
            field_manager: Some(FIELD_MANAGER.into()),
            ..PostParams::default()
        };
        Ok(json!(api.create(&params, &object).await?))
    }

    pub(super) async fn merge(&self, kind: Kind, live: &Value, change: Value) -> Result<Value> {
        let (params, patch) = conditional(live, change);
        Ok(json!(
            self.api_of(kind, live)
                .patch(name(live), &params, &patch)
                .await?
        ))
    }

    /// Sends nothing if the object already has that status.
    pub(super) async fn set_status(&self, kind: Kind, live: &Value, status: Value) -> Result<()> {
        if !includes(&live["status"], &status) {
            let (params, patch) = conditional(live, json!({"status": status}));
            self.api_of(kind, live)
                .patch_status(name(live), &params, &patch)
                .await?;
        }
        Ok(())
    }

    pub(super) async fn bind(&self, pod: &Value, node: &str) -> Result<()> {
        let binding = json!({
            "apiVersion": "v1",
            "kind": "Binding",
            "metadata": {"name": name(pod), "uid": pod["metadata"]["uid"]},
            "target": {"kind": "Node", "name": node},
        });
        let (api, params) = (self.api_of(POD, pod), PostParams::default());
        let _status: Value = api
            .create_subresource("binding", name(pod), &params, &binding)
            .await?;
        Ok(())
    }

    pub(super) async fn delete_now(&self, kind: Kind, live: &Value) -> Result<()> {
        let params = DeleteParams::default()
            .grace_period(0)
            .preconditions(Preconditions {
                uid: live["metadata"]["uid"].as_str().map(String::from),
                resource_version: None,
            });
        self.api_of(kind, live).delete(name(live), &params).await?;
        Ok(())
    }
}

fn conditional(live: &Value, mut change: Value) -> (PatchParams, Patch<Value>) {
    change["metadata"]["resourceVersion"] = live["metadata"]["resourceVersion"].clone();
    let params = PatchParams {
        field_manager: Some(FIELD_MANAGER.into()),
        ..PatchParams::default()
    };
    (params, Patch::Merge(change))
}

/// Whether `live` says all that `wanted` does. The server adds defaults, and drops empty lists.
fn includes(live: &Value, wanted: &Value) -> bool {
    match wanted {
        Value::Object(fields) => fields
            .iter()
            .all(|(key, value)| includes(&live[key], value)),
        Value::Array(wanted) => {
            let live = items(live);
            live.len() == wanted.len() && live.iter().zip(wanted).all(|(a, b)| includes(a, b))
        }
        scalar => live == scalar,
    }
}

pub(super) fn name(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

pub(super) fn is_deleting(object: &Value) -> bool {
    object["metadata"]["deletionTimestamp"].is_string()
}

pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(super) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub(super) fn now() -> String {
    format!("{:.0}", jiff::Timestamp::now())
}
