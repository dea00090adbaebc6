//! A port on loopback, under a random path, by which one child process reaches the cluster.
//!
//! The child needs no credential, and whoever answers decides what it may ask.

use std::io;

use axum::body::Bytes;
use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use axum::serve::ListenerExt;
use http::{HeaderMap, Method, StatusCode, header};
use manifest::Digest;
use serde_json::json;
use tokio::net::TcpListener;

pub const MAX_BODY: usize = 64 << 20;

/// A request that came under the right path.
pub struct Call {
    pub method: Method,
    /// The path and the query, as the API server would get them.
    pub target: String,
    /// Only those that are safe to pass on.
    pub headers: HeaderMap,
    pub body: Bytes,
}

pub fn random() -> io::Result<Digest> {
    let mut bytes = [0; 32];
    aws_lc_rs::rand::fill(&mut bytes).map_err(|_| io::Error::other("no random numbers"))?;
    Ok(Digest::from_id(&bytes))
}

/// Returns its URL, and the future that serves it.
pub async fn open<F, A>(
    answer: F,
) -> io::Result<(String, impl Future<Output = io::Result<()>> + use<F, A>)>
where
    F: Fn(Call) -> A + Clone + Send + Sync + 'static,
    A: Future<Output = Response> + Send + 'static,
{
    let token = format!("/{}", random()?);
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}{token}", listener.local_addr()?);
    let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
    let routes = axum::Router::new().fallback(move |request: Request| async move {
        match admit(&token, request).await {
            Ok(call) => answer(call).await,
            Err((code, message)) => refusal(code, message),
        }
    });
    Ok((url, axum::serve(listener, routes).into_future()))
}

async fn admit(token: &str, request: Request) -> Result<Call, (StatusCode, &'static str)> {
    let (mut head, body) = request.into_parts();
    let whole = head.uri.path_and_query().map(|target| target.as_str());
    let target = whole.and_then(|whole| whole.strip_prefix(token));
    let target = target.ok_or((StatusCode::UNAUTHORIZED, "this port is not for you"))?;
    let too_large = (
        StatusCode::PAYLOAD_TOO_LARGE,
        "the request is larger than 64 MiB",
    );
    let body = axum::body::to_bytes(body, MAX_BODY).await;
    let passed = [header::ACCEPT, header::CONTENT_TYPE, header::USER_AGENT].into_iter();
    let headers = passed.filter_map(|name| Some((name.clone(), head.headers.remove(name)?)));
    Ok(Call {
        headers: headers.collect(),
        method: head.method,
        target: target.to_owned(),
        body: body.map_err(|_| too_large)?,
    })
}

/// An error as the API server would give it.
pub fn refusal(code: StatusCode, message: &str) -> Response {
    let status = json!({
        "apiVersion": "v1",
        "kind": "Status",
        "status": "Failure",
        "code": code.as_u16(),
        "reason": code.canonical_reason().unwrap_or_default().replace(' ', ""),
        "message": message,
    });
    let json = [(header::CONTENT_TYPE, "application/json")];
    (code, json, status.to_string()).into_response()
}
