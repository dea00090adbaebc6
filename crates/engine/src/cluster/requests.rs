//! Sends JSON requests, each with a deadline, and a bounded number at a time.

use std::sync::Arc;
use std::time::Duration;

use http::header::{ACCEPT, CONTENT_TYPE};
use http::{Method, Request, Response, request};
use kube::client::Body;
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use crate::guard::Permit;
use crate::unit::Cascade;

/// Longer than the slowest admission webhook may take.
const DEADLINE: Duration = Duration::from_secs(45);
/// The client speaks HTTP/1.1, so this also bounds its connections.
const MAX_IN_FLIGHT: usize = 32;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct ApiError {
    /// The HTTP status, or zero if no answer came.
    pub code: u16,
    pub message: String,
}

impl ApiError {
    pub(crate) fn unanswered(cause: &dyn std::error::Error) -> Self {
        let mut root = cause;
        while let Some(source) = root.source() {
            root = source;
        }
        Self {
            code: 0,
            message: format!("no usable answer from the API server: {root}"),
        }
    }

    pub(crate) fn from_status(code: u16, status: &[u8]) -> Self {
        let parsed: Value = serde_json::from_slice(status).unwrap_or_default();
        let message = match parsed["message"].as_str() {
            Some(message) => message.to_owned(),
            None => format!("the API server answered with status {code}"),
        };
        Self { code, message }
    }

    pub fn is_not_found(&self) -> bool {
        self.code == 404
    }

    /// The URL of the kind is unknown, at this version at least. Any other 404 names an object.
    pub fn is_kind_missing(&self) -> bool {
        self.is_not_found() && !self.message.ends_with("\" not found")
    }

    pub fn is_conflict(&self) -> bool {
        self.code == 409
    }

    pub fn is_forbidden(&self) -> bool {
        self.code == 403
    }

    /// Nothing can be created in a namespace that is being deleted.
    pub fn is_namespace_leaving(&self) -> bool {
        self.message.contains("because it is being terminated")
    }

    /// Whether the same request may pass soon with nobody changing it.
    pub fn is_transient(&self) -> bool {
        match self.code {
            0 | 401 | 404 | 409 | 429 | 502..=504 => true,
            // The server also answers 500 to an object that does not fit its schema.
            500 => !self.message.contains("typed patch object"),
            _ => self.is_namespace_leaving(),
        }
    }
}

#[derive(Clone, Copy)]
pub enum Patch {
    /// Server-side apply that takes conflicting fields.
    Apply,
    /// The same, without storing the result.
    DryRun,
    Merge,
}

#[derive(Clone)]
pub struct Api {
    client: kube::Client,
    in_flight: Arc<Semaphore>,
    acting_as: Option<Arc<str>>,
    /// Set for any cluster but the one that holds the units.
    name: Option<Arc<str>>,
}

impl Api {
    pub fn new(client: kube::Client) -> Self {
        Self {
            client,
            in_flight: Arc::new(Semaphore::new(MAX_IN_FLIGHT)),
            acting_as: None,
            name: None,
        }
    }

    /// Errors that are about the cluster, and not about one object, will name it.
    pub(crate) fn named(self, name: &str) -> Self {
        Self {
            name: Some(name.into()),
            ..self
        }
    }

    fn locate(&self, mut error: ApiError) -> ApiError {
        if let Some(name) = self.name.as_ref().filter(|_| matches!(error.code, 0 | 401)) {
            error.message = format!("cluster '{name}': {}", error.message);
        }
        error
    }

    #[must_use]
    pub fn acting_as(&self, user: Option<Arc<str>>) -> Self {
        Self {
            acting_as: user,
            ..self.clone()
        }
    }

    /// `None` if the object does not exist.
    pub async fn get(&self, path: &str) -> Result<Option<Value>, ApiError> {
        match self.read(path).await {
            Err(error) if error.is_not_found() => Ok(None),
            other => other.map(Some),
        }
    }

    pub(crate) async fn read(&self, path: &str) -> Result<Value, ApiError> {
        self.json(self.request(Method::GET, path), Vec::new()).await
    }

    pub async fn post(&self, path: &str, body: Vec<u8>) -> Result<Value, ApiError> {
        let request = self
            .request(Method::POST, path)
            .header(CONTENT_TYPE, "application/json");
        self.json(request, body).await
    }

    pub async fn patch(
        &self,
        path: &str,
        how: Patch,
        manager: &str,
        body: Vec<u8>,
    ) -> Result<Value, ApiError> {
        let (content_type, options) = match how {
            Patch::Apply => ("application/apply-patch+yaml", "&force=true"),
            Patch::DryRun => ("application/apply-patch+yaml", "&force=true&dryRun=All"),
            Patch::Merge => ("application/merge-patch+json", ""),
        };
        let path = format!("{path}?fieldManager={}{options}", escape(manager));
        self.json(
            self.request(Method::PATCH, &path)
                .header(CONTENT_TYPE, content_type),
            body,
        )
        .await
    }

    /// The only way to delete. It fails if the object changed after the guard looked at it.
    pub(crate) async fn delete(&self, permit: Permit) -> Result<Value, ApiError> {
        let options = json!({
            "apiVersion": "v1",
            "kind": "DeleteOptions",
            "propagationPolicy": match permit.cascade() {
                Cascade::Background => "Background",
                Cascade::Foreground => "Foreground",
                Cascade::Orphan => "Orphan",
            },
            "preconditions": {"uid": permit.uid(), "resourceVersion": permit.version()},
        });
        let request = self
            .request(Method::DELETE, permit.path())
            .header(CONTENT_TYPE, "application/json");
        self.json(request, options.to_string().into_bytes()).await
    }

    /// Passes on a child process's request, and returns the answer whatever its status.
    pub(crate) async fn relay(
        &self,
        method: Method,
        target: &str,
        headers: http::HeaderMap,
        body: bytes::Bytes,
    ) -> Result<Response<Body>, ApiError> {
        let mut request = (self.request(method, target).body(Body::from(body)))
            .map_err(|error| ApiError::unanswered(&error))?;
        request.headers_mut().extend(headers);
        let sending = self.client.send(request);
        within_deadline(async { sending.await.map_err(|error| ApiError::unanswered(&error)) }).await
    }

    pub(super) async fn page(&self, path: &str, accept: &str) -> Result<bytes::Bytes, ApiError> {
        self.bytes(
            self.request(Method::GET, path).header(ACCEPT, accept),
            Vec::new(),
        )
        .await
    }

    /// Opens a response that goes on for as long as the server likes.
    pub(super) async fn stream(&self, path: &str, accept: &str) -> Result<Body, ApiError> {
        let request = self.request(Method::GET, path).header(ACCEPT, accept);
        Ok(within_deadline(self.send(request, Vec::new()))
            .await?
            .into_body())
    }

    fn request(&self, method: Method, path: &str) -> request::Builder {
        let request = Request::builder().method(method).uri(path);
        match &self.acting_as {
            Some(user) => request.header("Impersonate-User", &**user),
            None => request,
        }
    }

    async fn json(&self, request: request::Builder, body: Vec<u8>) -> Result<Value, ApiError> {
        let bytes = self.bytes(request, body).await?;
        serde_json::from_slice(&bytes).map_err(|error| ApiError::unanswered(&error))
    }

    async fn bytes(
        &self,
        request: request::Builder,
        body: Vec<u8>,
    ) -> Result<bytes::Bytes, ApiError> {
        let _turn = self.in_flight.acquire().await;
        let answer = within_deadline(async { collect(self.send(request, body).await?).await });
        answer.await.map_err(|error| self.locate(error))
    }

    async fn send(
        &self,
        request: request::Builder,
        body: Vec<u8>,
    ) -> Result<Response<Body>, ApiError> {
        let request = request.body(Body::from(body)).map_err(|error| ApiError {
            code: 400,
            message: error.to_string(),
        })?;
        let response = self
            .client
            .send(request)
            .await
            .map_err(|error| ApiError::unanswered(&error))?;
        match response.status() {
            status if status.is_success() => Ok(response),
            status => Err(ApiError::from_status(
                status.as_u16(),
                &collect(response).await?,
            )),
        }
    }
}

async fn collect(response: Response<Body>) -> Result<bytes::Bytes, ApiError> {
    response
        .into_body()
        .collect_bytes()
        .await
        .map_err(|error| ApiError::unanswered(&error))
}

async fn within_deadline<T>(
    request: impl Future<Output = Result<T, ApiError>>,
) -> Result<T, ApiError> {
    tokio::time::timeout(DEADLINE, request)
        .await
        .map_err(|late| ApiError::unanswered(&late))?
}

/// Makes text from a manifest safe as one path segment or query value.
pub fn escape(text: &str) -> String {
    let only_dots = text.bytes().all(|byte| byte == b'.');
    let mut escaped = String::with_capacity(text.len());
    for byte in text.bytes() {
        if !only_dots && (byte.is_ascii_alphanumeric() || b"-._:".contains(&byte)) {
            escaped.push(char::from(byte));
        } else {
            escaped.push_str(&format!("%{byte:02X}"));
        }
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_stays_one_path_segment() {
        for (name, want) in [
            ("system:web.v1", "system:web.v1"),
            ("a/b?dryRun=", "a%2Fb%3FdryRun%3D"),
            ("..", "%2E%2E"),
        ] {
            assert_eq!(escape(name), want);
        }
    }
}
