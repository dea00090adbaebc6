//! Plain JSON requests by path: no discovery, so nothing is sent that the caller did not ask for.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use kube::Client;
use serde_json::{Value, json};

use super::REQUESTED_AT;

/// The objects of one kind, in one namespace or in all.
#[derive(Clone)]
pub struct Collection(String);

impl Collection {
    pub fn new(api_version: &str, kind: &str, namespace: Option<&str>) -> Self {
        let root = if api_version == "v1" { "api" } else { "apis" };
        let scope = namespace.map_or(String::new(), |name| format!("/namespaces/{name}"));
        let kind = kind.to_lowercase();
        let plural = match kind.strip_suffix('y') {
            Some(stem) => format!("{stem}ies"),
            None if kind.ends_with('s') => format!("{kind}es"),
            None => format!("{kind}s"),
        };
        Self(format!("/{root}/{api_version}{scope}/{plural}"))
    }

    /// Only the object of this name.
    pub fn named(self, name: &str) -> Self {
        Self(format!("{}?fieldSelector=metadata.name%3D{name}", self.0))
    }

    pub fn labelled(self, label: &str, value: &str) -> Self {
        Self(format!("{}?labelSelector={label}%3D{value}", self.0))
    }

    pub fn path(&self) -> &str {
        &self.0
    }
}

/// A patch of one object.
pub struct Write {
    path: String,
    query: String,
    content_type: &'static str,
    body: Vec<u8>,
}

impl Write {
    /// A forced server-side apply.
    pub fn apply(object: &Value, manager: &str) -> Self {
        Self {
            path: path_of(object),
            query: format!("fieldManager={manager}&force=true"),
            content_type: "application/apply-patch+yaml",
            body: object.to_string().into_bytes(),
        }
    }

    /// A merge patch, which the server records as an update.
    pub fn merge(object: &Value, patch: &Value, manager: &str) -> Self {
        Self {
            path: path_of(object),
            query: format!("fieldManager={manager}"),
            content_type: "application/merge-patch+json",
            body: patch.to_string().into_bytes(),
        }
    }

    /// Asks for a reconciliation, as `flux reconcile` and webhook receivers do.
    pub fn announce(object: &Value, token: &str) -> Self {
        let patch = json!({"metadata": {"annotations": {REQUESTED_AT: token}}});
        Self::merge(object, &patch, "announcer")
    }

    pub fn dry_run(mut self) -> Self {
        self.query.push_str("&dryRun=All");
        self
    }

    pub fn of_status(mut self) -> Self {
        self.path.push_str("/status");
        self
    }
}

#[derive(Clone)]
pub struct Requests(Client);

impl Requests {
    pub fn new(client: Client) -> Self {
        Self(client)
    }

    pub async fn send(&self, write: Write) -> Result<()> {
        let request = http::Request::patch(format!("{}?{}", write.path, write.query))
            .header("Content-Type", write.content_type)
            .body(write.body)?;
        let response = self.0.request_text(request).await;
        response.with_context(|| format!("cannot write {}", write.path))?;
        Ok(())
    }

    /// Like [`Self::send`], but says whether the object was there instead of failing.
    pub async fn send_if_present(&self, write: Write) -> Result<bool> {
        match self.send(write).await {
            Err(error) if error.downcast_ref().is_some_and(is_not_found) => Ok(false),
            other => other.map(|()| true),
        }
    }

    pub async fn delete(&self, object: &Value) -> Result<()> {
        let path = path_of(object);
        let request = http::Request::delete(&path).body(Vec::new())?;
        let response = self.0.request_text(request).await;
        response.with_context(|| format!("cannot delete {path}"))?;
        Ok(())
    }

    pub async fn delete_if_present(&self, object: &Value) -> Result<()> {
        match self.delete(object).await {
            Err(error) if error.downcast_ref().is_some_and(is_not_found) => Ok(()),
            other => other,
        }
    }

    pub async fn get(&self, object: &Value) -> Result<Value> {
        let path = path_of(object);
        let request = http::Request::get(&path).body(Vec::new())?;
        let response = self.0.request(request).await;
        response.with_context(|| format!("cannot read {path}"))
    }

    /// A kind that is not served has no objects.
    pub async fn list(&self, collection: &Collection) -> Result<Vec<Value>> {
        let request = || http::Request::get(collection.path()).body(Vec::new());
        let mut response = self.0.request::<Value>(request()?).await;
        // The server may close an idle connection just as it is used again.
        if matches!(response, Err(kube::Error::Service(_))) {
            response = self.0.request(request()?).await;
        }
        match response {
            Ok(mut list) => Ok(serde_json::from_value(list["items"].take())?),
            Err(error) if is_not_found(&error) => Ok(Vec::new()),
            Err(error) => Err(error).with_context(|| format!("cannot list {}", collection.path())),
        }
    }

    /// Applies CRDs, and returns once they are served.
    pub async fn install(&self, crds: &[Value]) -> Result<()> {
        for crd in crds {
            self.send(Write::apply(crd, "installer")).await?;
        }
        let all = Collection::new("apiextensions.k8s.io/v1", "CustomResourceDefinition", None);
        let established = |crd: &Value| {
            let mut conditions = crd["status"]["conditions"].as_array().into_iter().flatten();
            conditions.any(|it| it["type"] == "Established" && it["status"] == "True")
        };
        let deadline = Instant::now() + Duration::from_secs(60);
        while !self.list(&all).await?.iter().all(established) {
            ensure!(Instant::now() < deadline, "the CRDs are not established");
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
        Ok(())
    }
}

fn path_of(object: &Value) -> String {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let metadata = &object["metadata"];
    let collection = Collection::new(
        &text(&object["apiVersion"]),
        &text(&object["kind"]),
        metadata["namespace"].as_str(),
    );
    format!("{}/{}", collection.0, text(&metadata["name"]))
}

fn is_not_found(error: &kube::Error) -> bool {
    matches!(error, kube::Error::Api(status) if status.code == 404)
}
