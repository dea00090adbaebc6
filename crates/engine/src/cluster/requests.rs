//! Sends JSON requests, each with a deadline, and again if the server asks for that.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE, RETRY_AFTER};
use http::{Method, Request, Response, StatusCode, request};
use kube::client::Body;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::ApiError;
use super::lanes::{Lane, Lanes, Patience, route, within};
use crate::guard::Permit;
use crate::unit::Cascade;

/// The waits after each 429 or 503 that names none.
const PAUSES: [Duration; 4] = [
    Duration::from_millis(50),
    Duration::from_millis(200),
    Duration::from_millis(500),
    Duration::from_secs(1),
];
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(10);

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
    lanes: Arc<Lanes>,
    answers: Arc<AtomicU64>,
    acting_as: Option<Arc<str>>,
    /// Set for any cluster but the one that holds the units.
    name: Option<Arc<str>>,
}

impl Api {
    /// Takes one that [`client`] has made.
    pub fn new(client: kube::Client) -> Self {
        Self::with_patience(client, Patience::in_units_of(Duration::from_secs(1)))
    }

    pub(super) fn with_patience(client: kube::Client, patience: Patience) -> Self {
        Self {
            client,
            lanes: Arc::new(Lanes::new(patience)),
            answers: Arc::default(),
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

    /// How many requests have succeeded so far.
    pub(crate) fn answers(&self) -> u64 {
        self.answers.load(Ordering::Relaxed)
    }

    /// `None` if the object does not exist.
    pub async fn get(&self, path: &str) -> Result<Option<Value>, ApiError> {
        match self.read(path).await {
            Err(error) if error.is_not_found() => Ok(None),
            other => other.map(Some),
        }
    }

    pub async fn read(&self, path: &str) -> Result<Value, ApiError> {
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
        body: Bytes,
    ) -> Result<Response<Body>, ApiError> {
        let mut request = build(self.request(method, target), body)?;
        request.headers_mut().extend(headers);
        // It takes no turn and outwaits a silence: a child that fails leaves its work half done.
        let lane = self.lanes.of(request.uri().path());
        within(self.lanes.patience.deadline, self.insist(&lane, &request)).await
    }

    /// Whether the server has said since `then` that it has no such collection.
    pub(super) fn has_missed(&self, collection: &str, then: Instant) -> bool {
        self.lanes.of(collection).news.lock().missed_at >= Some(then)
    }

    pub(super) async fn page(&self, path: &str, accept: &str) -> Result<Bytes, ApiError> {
        self.bytes(
            self.request(Method::GET, path).header(ACCEPT, accept),
            Vec::new(),
        )
        .await
    }

    /// Opens a response that goes on for as long as the server likes.
    pub(super) async fn stream(&self, path: &str, accept: &str) -> Result<Body, ApiError> {
        let request = self.request(Method::GET, path).header(ACCEPT, accept);
        let open = |response: Response<Body>| std::future::ready(Ok(response.into_body()));
        self.exchange(build(request, Bytes::new())?, open).await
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

    async fn bytes(&self, request: request::Builder, body: Vec<u8>) -> Result<Bytes, ApiError> {
        self.exchange(build(request, body.into())?, collect).await
    }

    async fn exchange<T, F: Future<Output = Result<T, ApiError>>>(
        &self,
        request: Request<Bytes>,
        take: impl FnOnce(Response<Body>) -> F,
    ) -> Result<T, ApiError> {
        let path = request.uri().path();
        let lane = self.lanes.of(path);
        let is_read = request.method() == Method::GET;
        let answer = async {
            if let Some((at, error)) = &lane.news.lock().unreadable
                && is_read
                && at.elapsed() < self.lanes.patience.slow
            {
                return Err(error.clone());
            }
            let response = self.insist(&lane, &request).await?;
            let status = response.status();
            if status.is_success() {
                self.answers.fetch_add(1, Ordering::Relaxed);
                return take(response).await;
            }
            let error = ApiError::from_status(status.as_u16(), &collect(response).await?);
            if error.is_kind_missing() {
                lane.news.lock().missed_at = Some(Instant::now());
            } else if is_read && status == StatusCode::SERVICE_UNAVAILABLE {
                lane.news.lock().unreadable = Some((Instant::now(), error.clone()));
            }
            Err(error)
        };
        let probe = || {
            let (api, path) = (self.clone(), format!("{}?limit=1", route(path).1));
            move || api.clone().knock(path.clone())
        };
        // Boxed, or each future that may send a request would be as large as all of this.
        let answer = Box::pin(self.lanes.pass(&lane, answer, probe)).await;
        answer.map_err(|error| self.locate(error))
    }

    async fn knock(self, path: String) {
        if let Ok(request) = build(self.request(Method::GET, &path), Bytes::new()) {
            let _ = self.send(&request).await;
        }
    }

    /// Neither 429 nor 503 has changed anything, so any request may be sent again after them.
    async fn insist(
        &self,
        lane: &Lane,
        request: &Request<Bytes>,
    ) -> Result<Response<Body>, ApiError> {
        let mut pauses = PAUSES.into_iter();
        loop {
            let response = self.send_past_dead_connection(request).await?;
            let is_unavailable = response.status() == StatusCode::SERVICE_UNAVAILABLE;
            // A group that is down costs one request its pauses, and not each of a thousand.
            let may_pass = response.status() == StatusCode::TOO_MANY_REQUESTS
                || is_unavailable && !lane.news.lock().is_unavailable;
            let Some(pause) = pauses.next().filter(|_| may_pass) else {
                lane.news.lock().is_unavailable = is_unavailable;
                return Ok(response);
            };
            let pause = retry_after(&response).unwrap_or(pause);
            // An answer that was read leaves its connection usable.
            let _ = collect(response).await;
            sleep(pause).await;
        }
    }

    async fn send_past_dead_connection(
        &self,
        request: &Request<Bytes>,
    ) -> Result<Response<Body>, ApiError> {
        let again = async {
            sleep(self.lanes.patience.resend).await;
            Box::pin(self.send(request)).await
        };
        tokio::select! {
            biased;
            answer = self.send(request) => answer,
            answer = again, if request.method() == Method::GET => answer,
        }
    }

    async fn send(&self, request: &Request<Bytes>) -> Result<Response<Body>, ApiError> {
        let answer = self.client.send(request.clone().map(Body::from)).await;
        answer.map_err(|error| ApiError::unanswered(&error))
    }
}

/// One that leaves retries to [`Api`]. Its own would go on until the deadline, and hide the cause.
pub fn client(mut config: kube::Config) -> kube::Result<kube::Client> {
    config.default_retry = false;
    config.try_into()
}

fn build(request: request::Builder, body: Bytes) -> Result<Request<Bytes>, ApiError> {
    request.body(body).map_err(|error| ApiError {
        code: 400,
        message: error.to_string(),
    })
}

fn retry_after(response: &Response<Body>) -> Option<Duration> {
    let seconds = response.headers().get(RETRY_AFTER)?.to_str().ok()?;
    Some(Duration::from_secs(seconds.parse().ok()?).min(LONGEST_RETRY_AFTER))
}

async fn collect(response: Response<Body>) -> Result<Bytes, ApiError> {
    response
        .into_body()
        .collect_bytes()
        .await
        .map_err(|error| ApiError::unanswered(&error))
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
