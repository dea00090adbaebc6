//! A test's own hands on the cluster. Objects are named `Kind/name`, or `Kind/namespace/name`.
//! A Workspace or ProviderConfig may be `Kind.group/name`.

use std::time::Instant;

use engine::cluster::{Api, ApiError, Discovery, Patch};
use engine::health::{self, Health};
use local::ControlPlane;
use manifest::yaml::{Scalars, load_json};
use manifest::{GroupKind, ObjectId};
use serde_json::{Value, json};

use super::manifests::{api_version, is_namespaced};

pub struct Kube {
    namespace: String,
    client: ::kube::Client,
    api: Api,
    discovery: Discovery,
}

impl Kube {
    /// Creates the namespace, and installs what `hawser crds` prints if nobody has yet.
    pub async fn new(cluster: &ControlPlane, namespace: &str) -> Self {
        let kube = Self::with_client(cluster.client(), namespace);
        // Some tests install only Flux's.
        let last = "ValidatingAdmissionPolicyBinding/hawser-approvals";
        if kube.get(last).await.is_null() {
            let printed = super::hawser()
                .args(["crds", "--policy"])
                .output()
                .unwrap()
                .stdout;
            for crd in load_json(&printed, "crds", Scalars::Kubectl).unwrap() {
                kube.apply("test", &crd.value).await;
            }
        }
        for crd in api::crds() {
            kube.established(&crd.metadata.name.unwrap()).await;
        }
        kube.apply(
            "test",
            &super::manifests::object("Namespace", namespace, json!({})),
        )
        .await;
        kube
    }

    pub fn with_client(client: ::kube::Client, namespace: &str) -> Self {
        let api = Api::new(client.clone());
        Self {
            namespace: namespace.to_owned(),
            client,
            discovery: Discovery::new(api.clone()),
            api,
        }
    }

    pub async fn established(&self, crd: &str) {
        let (started, name) = (Instant::now(), format!("CustomResourceDefinition/{crd}"));
        loop {
            let crd = self.get(&name).await;
            if !crd.is_null() && health::assess(&crd) == Health::Ready {
                return;
            }
            assert!(started.elapsed() < super::DEADLINE, "{name}");
            tokio::time::sleep(std::time::Duration::from_millis(50)).await;
        }
    }

    pub fn placed(&self, object: &Value) -> Value {
        let mut object = object.clone();
        if is_namespaced(object["kind"].as_str().unwrap())
            && object["metadata"]["namespace"].is_null()
        {
            object["metadata"]["namespace"] = self.namespace.as_str().into();
        }
        object
    }

    /// Null if it does not exist. `Kind/` gives the list.
    pub async fn get(&self, object: &str) -> Value {
        match self.path_of(object).await {
            Some(path) => self.api.get(&path).await.unwrap().unwrap_or_default(),
            None => Value::Null,
        }
    }

    pub async fn names(&self, kind: &str) -> Vec<String> {
        let list = self.get(&format!("{kind}/")).await;
        let names = list["items"]
            .as_array()
            .unwrap()
            .iter()
            .map(|item| item["metadata"]["name"].as_str().unwrap());
        names
            .filter(|name| *name != "kube-root-ca.crt")
            .map(str::to_owned)
            .collect()
    }

    pub async fn apply(&self, manager: &str, object: &Value) -> Value {
        self.try_apply(manager, object, Patch::Apply).await.unwrap()
    }

    pub async fn try_apply(
        &self,
        manager: &str,
        object: &Value,
        how: Patch,
    ) -> Result<Value, ApiError> {
        let object = self.placed(object);
        let path = self
            .path(
                &ObjectId::of(&object).unwrap(),
                object["apiVersion"].as_str().unwrap(),
            )
            .await;
        self.api
            .patch(&path.unwrap(), how, manager, object.to_string().into())
            .await
    }

    /// Creates it as a client that does not use server-side apply would.
    pub async fn create(&self, manager: &str, object: &Value) -> Value {
        let object = self.placed(object);
        let path = self
            .path_of(&format!("{}/", object["kind"].as_str().unwrap()))
            .await
            .unwrap();
        self.api
            .post(
                &format!("{path}?fieldManager={manager}"),
                object.to_string().into(),
            )
            .await
            .unwrap()
    }

    /// A merge patch.
    pub async fn patch(&self, manager: &str, object: &str, patch: Value) -> Value {
        self.patch_at(manager, object, "", patch).await
    }

    pub async fn patch_at(
        &self,
        manager: &str,
        object: &str,
        subresource: &str,
        patch: Value,
    ) -> Value {
        let path = self.path_of(object).await.unwrap() + subresource;
        self.api
            .patch(&path, Patch::Merge, manager, patch.to_string().into())
            .await
            .unwrap()
    }

    /// Each state that the object has had after `version`.
    pub async fn changes_since(&self, object: &str, version: &Value) -> Vec<Value> {
        let path = self.path_of(object).await.unwrap();
        let (collection, name) = path.rsplit_once('/').unwrap();
        let version = version.as_str().unwrap();
        let query = format!(
            "watch=true&timeoutSeconds=2&resourceVersion={version}&fieldSelector=metadata.name={name}"
        );
        let request = http::Request::get(format!("{collection}?{query}"))
            .body(Vec::new())
            .unwrap();
        let events = self.client.request_text(request).await.unwrap();
        events
            .lines()
            .map(|line| serde_json::from_str::<Value>(line).unwrap()["object"].take())
            .collect()
    }

    pub async fn delete(&self, object: &str) {
        let path = self.path_of(object).await.unwrap() + "?propagationPolicy=Background";
        self.client
            .request_text(http::Request::delete(path).body(Vec::new()).unwrap())
            .await
            .unwrap();
    }

    async fn path_of(&self, object: &str) -> Option<String> {
        let (kind, rest) = object.split_once('/').unwrap();
        let (namespace, name) = rest.split_once('/').unwrap_or((&self.namespace, rest));
        let (kind, api_version) = match kind.split_once('.') {
            Some((kind, group)) => (
                kind,
                format!("{group}/{}", api::terraform::version_of(group)),
            ),
            None => (kind, api_version(kind)),
        };
        let id = ObjectId::new(
            GroupKind::with_version(&api_version, kind).0,
            namespace,
            name,
        );
        Some(
            self.path(&id, &api_version)
                .await?
                .trim_end_matches('/')
                .to_owned(),
        )
    }

    async fn path(&self, id: &ObjectId, api_version: &str) -> Option<String> {
        let version = GroupKind::with_version(api_version, "").1;
        // Discovery follows an established CRD by a moment.
        for _ in 0..100 {
            if let Some(resource) = self.discovery.at_version(&id.kind, version).await.unwrap() {
                return Some(resource.path(id));
            }
            tokio::time::sleep(std::time::Duration::from_millis(50)).await;
        }
        None
    }
}
