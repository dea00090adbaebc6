//! A namespace to work in, and requests by URL path.

use std::fmt::Debug;
use std::path::Path;
use std::time::{Duration, Instant};

use hawser_local::{ControlPlane, testing};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use serde_json::{Value, json};

pub const PATIENCE: Duration = Duration::from_secs(120);

pub struct World {
    pub client: Client,
    pub namespace: String,
}

impl World {
    pub async fn shared(namespace: &str) -> Self {
        Self::on(testing::shared(), namespace).await
    }

    pub async fn on(cluster: &ControlPlane, namespace: &str) -> Self {
        let world = Self {
            client: cluster.client(),
            namespace: namespace.to_owned(),
        };
        world
            .apply(
                &format!("/api/v1/namespaces/{namespace}"),
                json!({"kind": "Namespace"}),
            )
            .await;
        world
            .until("serviceaccounts/default", "/metadata/name", "default")
            .await;
        world
    }

    /// `path` is absolute, or `[GROUP:]PLURAL[/NAME]` in this namespace.
    fn url(&self, path: &str) -> String {
        match path.split_once(':') {
            _ if path.starts_with('/') => path.to_owned(),
            Some((group, rest)) => format!("/apis/{group}/v1/namespaces/{}/{rest}", self.namespace),
            None => format!("/api/v1/namespaces/{}/{path}", self.namespace),
        }
    }

    async fn send(
        &self,
        method: &str,
        url: &str,
        media: &str,
        body: &Value,
    ) -> kube::Result<Value> {
        let body = if body.is_null() {
            Vec::new()
        } else {
            body.to_string().into_bytes()
        };
        let request = http::Request::builder()
            .method(method)
            .uri(url)
            .header("content-type", media);
        let answer = self.client.request(request.body(body).unwrap());
        tokio::time::timeout(PATIENCE, answer).await.unwrap()
    }

    /// A server-side apply, without force. The name and API version come from `path`.
    pub async fn try_apply(&self, path: &str, mut object: Value) -> kube::Result<Value> {
        let url = self.url(path);
        let parts: Vec<_> = url.split('/').collect();
        object["apiVersion"] = if parts[1] == "api" {
            "v1".into()
        } else {
            parts[2..4].join("/").into()
        };
        object["metadata"]["name"] = parts[parts.len() - 1].into();
        self.send(
            "PATCH",
            &format!("{url}?fieldManager=git"),
            "application/apply-patch+yaml",
            &object,
        )
        .await
    }

    pub async fn apply(&self, path: &str, object: Value) -> Value {
        self.try_apply(path, object).await.unwrap()
    }

    pub async fn merge(&self, path: &str, change: Value) {
        self.send(
            "PATCH",
            &self.url(path),
            "application/merge-patch+json",
            &change,
        )
        .await
        .unwrap();
    }

    pub async fn delete(&self, path: &str) {
        self.send("DELETE", &self.url(path), "application/json", &Value::Null)
            .await
            .unwrap();
    }

    /// Null if there is no such object.
    pub async fn get(&self, path: &str) -> Value {
        match self
            .send("GET", &self.url(path), "application/json", &Value::Null)
            .await
        {
            Err(kube::Error::Api(status)) if status.is_not_found() => Value::Null,
            answer => answer.unwrap(),
        }
    }

    /// Waits until the object has `want` at `pointer`, and returns it.
    pub async fn until(&self, path: &str, pointer: &str, want: impl Into<Value>) -> Value {
        let want = want.into();
        eventually(async || match self.get(path).await {
            object if object.pointer(pointer) == Some(&want) => Ok(object),
            object => Err(format!("{path} has no {want} at {pointer}: {object}")),
        })
        .await
    }

    pub async fn until_gone(&self, path: &str) {
        self.until(path, "", Value::Null).await;
    }
}

pub async fn eventually<T, E: Debug>(mut check: impl AsyncFnMut() -> Result<T, E>) -> T {
    let started = Instant::now();
    loop {
        match check().await {
            Ok(value) => return value,
            Err(error) => assert!(started.elapsed() < PATIENCE, "gave up waiting: {error:?}"),
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

pub async fn client_from(kubeconfig: &Path) -> Client {
    let kubeconfig = Kubeconfig::read_from(kubeconfig).unwrap();
    let mut config = Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default())
        .await
        .unwrap();
    config.proxy_url = None;
    config.try_into().unwrap()
}

pub fn audit_log(cluster: &ControlPlane) -> Vec<Value> {
    let log = std::fs::read_to_string(cluster.audit_log_path()).unwrap();
    // The last line may be half written.
    let lines = log
        .split_inclusive('\n')
        .filter(|line| line.ends_with('\n'));
    lines
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

pub fn pod(restart_policy: &str, simulate: Option<&str>) -> Value {
    let mut pod = json!({
        "metadata": {"labels": {"app": "shop"}},
        "spec": {"restartPolicy": restart_policy, "containers": [{"name": "app", "image": "shop:1"}]},
    });
    if let Some(simulate) = simulate {
        pod["metadata"]["annotations"] = json!({"hawser.dev/simulate": simulate});
    }
    pod
}

pub fn with_kind(kind: &str, mut object: Value) -> Value {
    object["kind"] = kind.into();
    object
}
