//! Plays Crossplane's part, one step at a time. No Crossplane runs, and the CRDs are our own:
//! they have its names, scopes and categories, and take any field.

use std::time::{Duration, Instant};

use engine::cluster::{Api, Patch};
use local::ControlPlane;

use crate::stories::prelude::*;
use crate::world::{Kube, deadline};

pub const PACKAGES: &str = "pkg.crossplane.io";
pub const DEFINITIONS: &str = "apiextensions.crossplane.io";
pub const XRD: &str = "CompositeResourceDefinition";
pub const CLAIM_FINALIZER: &str = "finalizer.apiextensions.crossplane.io";
pub const MANAGED_FINALIZER: &str = "finalizer.managedresource.crossplane.io";

pub struct Crossplane {
    client: kube::Client,
    api: Api,
    kube: Kube,
}

/// At version v1, and with no namespace.
pub fn resource(group: &str, kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": format!("{group}/v1"), "kind": kind, "metadata": {"name": name}, "spec": spec})
}

pub fn reference(object: &Value) -> Value {
    json!({"apiVersion": object["apiVersion"], "kind": object["kind"], "name": object["metadata"]["name"]})
}

pub fn owned_by(object: Value, owner: &Value) -> Value {
    let reference = with(reference(owner), json!({"uid": owner["metadata"]["uid"]}));
    with(
        object,
        json!({"metadata": {"ownerReferences": [reference]}}),
    )
}

fn plural(kind: &str) -> String {
    format!("{}s", kind.to_lowercase())
}

/// Only a claim has a namespace.
pub fn definition(group: &str, kind: &str, categories: &[&str]) -> Value {
    let scope = if categories == ["claim"] {
        "Namespaced"
    } else {
        "Cluster"
    };
    let spec = json!({"group": group, "scope": scope, "names": {"categories": categories}});
    let name = format!("{}.{group}", plural(kind));
    let mut definition = with(crd(kind), json!({"metadata": {"name": name}, "spec": spec}));
    definition["spec"]["versions"][0]["subresources"] = json!({"status": {}});
    definition
}

fn path(object: &Value) -> String {
    let text = |pointer: &str| object.pointer(pointer).and_then(Value::as_str);
    let within = text("/metadata/namespace").map(|name| format!("/namespaces/{name}"));
    let [version, kind, name] =
        ["/apiVersion", "/kind", "/metadata/name"].map(|it| text(it).unwrap());
    format!(
        "/apis/{version}{}/{}/{name}",
        within.unwrap_or_default(),
        plural(kind)
    )
}

impl Crossplane {
    /// Adds the kinds that a fresh Crossplane has.
    pub async fn install(cluster: &ControlPlane) -> Self {
        let crossplane = Self {
            client: cluster.client(),
            api: Api::new(cluster.client()),
            kube: Kube::with_client(cluster.client(), "default"),
        };
        for (group, kinds) in [
            (
                PACKAGES,
                &["Provider", "ProviderRevision", "Function", "Configuration"][..],
            ),
            (DEFINITIONS, &[XRD, "Composition"]),
        ] {
            for kind in kinds {
                let mut definition = definition(group, kind, &["crossplane"]);
                let versions = definition["spec"]["versions"].as_array_mut().unwrap();
                let older = json!({"name": "v1beta1", "storage": false});
                versions.push(with(versions[0].clone(), older));
                crossplane.serve(&definition).await;
            }
        }
        crossplane
    }

    pub async fn serve(&self, definition: &Value) {
        self.make(definition).await;
        let name = definition["metadata"]["name"].as_str().unwrap();
        self.kube.established(name).await;
    }

    /// Makes the CRDs of a live XRD, with its schema if it has one.
    pub async fn serve_kinds_of(&self, xrd: &Value) {
        let spec = &self.get(xrd).await["spec"];
        for (names, category) in [("names", "composite"), ("claimNames", "claim")] {
            let Some(kind) = spec[names]["kind"].as_str() else {
                continue;
            };
            let mut definition = definition(spec["group"].as_str().unwrap(), kind, &[category]);
            if let Some(given) = spec["versions"].get(0) {
                let open = json!({"x-kubernetes-preserve-unknown-fields": true});
                let schema =
                    json!({"openAPIV3Schema": {"properties": {"spec": open, "status": open}}});
                let version = &mut definition["spec"]["versions"][0];
                version["name"] = given["name"].clone();
                version["schema"] = with(given["schema"].clone(), schema);
            }
            self.serve(&definition).await;
        }
    }

    pub async fn make(&self, object: &Value) -> Value {
        self.send(path(object), Patch::Apply, object).await
    }

    /// Null if it does not exist.
    pub async fn get(&self, object: &Value) -> Value {
        self.api
            .get(&path(object))
            .await
            .unwrap()
            .unwrap_or_default()
    }

    /// For each object: `+` if it exists, `~` while it is being deleted, and `-` if it does not exist.
    pub async fn presence(&self, objects: &[&Value]) -> String {
        let mut signs = String::new();
        for object in objects {
            signs.push(match self.get(object).await {
                Value::Null => '-',
                live if live["metadata"]["deletionTimestamp"].is_null() => '+',
                _ => '~',
            });
        }
        signs
    }

    pub async fn until_presence(&self, objects: &[&Value], want: &str) {
        let started = Instant::now();
        loop {
            let signs = self.presence(objects).await;
            if signs == want {
                return;
            }
            assert!(
                started.elapsed() < deadline(),
                "{signs} never turned {want}"
            );
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }

    pub async fn patch(&self, object: &Value, patch: Value) {
        self.send(path(object), Patch::Merge, &patch).await;
    }

    pub async fn set_finalizers(&self, object: &Value, names: &[&str]) {
        self.patch(object, json!({"metadata": {"finalizers": names}}))
            .await;
    }

    /// Each condition is `Type` if it is true, and `Type: message` if it is false.
    pub async fn report(&self, object: &Value, conditions: &[&str]) {
        let condition = |text: &&str| match text.split_once(": ") {
            Some((name, message)) => json!({"type": name, "status": "False", "message": message}),
            None => json!({"type": text, "status": "True"}),
        };
        let status =
            json!({"status": {"conditions": Value::from_iter(conditions.iter().map(condition))}});
        self.send(path(object) + "/status", Patch::Merge, &status)
            .await;
    }

    /// Makes a claim's composite, with all of the claim's labels and annotations and no owner.
    pub async fn bind(&self, claim: &Value, parts: &[&Value]) -> Value {
        let mut live = self.get(claim).await;
        let (kind, name) = (
            claim["kind"].as_str().unwrap(),
            claim["metadata"]["name"].as_str().unwrap(),
        );
        let mut composite = json!({
            "apiVersion": claim["apiVersion"],
            "kind": format!("X{kind}"),
            "metadata": {"name": format!("{name}-x7k2p")},
            "spec": live["spec"].take(),
        });
        for marks in ["labels", "annotations"] {
            let all = live["metadata"][marks].as_object().cloned();
            composite["metadata"][marks] = all.unwrap_or_default().into();
        }
        composite["spec"]["claimRef"] = reference(claim);
        composite["spec"]["resourceRefs"] = parts.iter().map(|it| reference(it)).collect();
        self.make(&composite).await;
        let bound =
            json!({"resourceRef": reference(&composite), "compositionRef": {"name": "chosen"}});
        self.patch(claim, json!({"spec": bound})).await;
        composite
    }

    pub async fn delete(&self, object: &Value) {
        let request = http::Request::delete(path(object))
            .body(Vec::new())
            .unwrap();
        self.client.request_text(request).await.unwrap();
    }

    async fn send(&self, path: String, how: Patch, body: &Value) -> Value {
        let body = body.to_string().into();
        self.api
            .patch(&path, how, "crossplane", body)
            .await
            .unwrap()
    }
}
