//! What no honest registry would do, and what the real one cannot: tokens and pages.

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::json;
use testkit::digest;
use testkit::http::{Request, Response, Server};

use super::*;
use crate::{Connection, Limits, Store};

fn repository(server: &Server) -> Repository {
    let mut access = Access::default();
    let login = [
        ("username".into(), "a".into()),
        ("password".into(), "b".into()),
    ];
    access.keychain.add(&login.into()).unwrap();
    let url = format!("oci://{}/app", server.address());
    Repository::new(url.parse().unwrap(), access)
}

/// Hangs up on TLS, as a real server of plain HTTP does.
fn plain(handler: impl Fn(&Request) -> Response + Send + Sync + 'static) -> Server {
    Server::for_connections(move |stream| {
        let mut first = [0];
        if stream.peek(&mut first).is_ok() && first[0].is_ascii_uppercase() {
            let _ = testkit::http::serve(stream, &handler);
        }
    })
}

#[tokio::test]
async fn a_token_is_kept_until_it_is_refused_and_pages_are_followed() {
    let (valid, seen) = (
        Arc::new(Mutex::new("one")),
        Arc::new(Mutex::new(Vec::new())),
    );
    let (token, log) = (valid.clone(), seen.clone());
    let server = plain(move |request| {
        log.lock().push(request.target.clone());
        let (token, host) = (*token.lock(), request.header("Host").unwrap());
        let authorization = request.header("Authorization").unwrap_or_default();
        match &*request.target {
            "/token?service=r&scope=repository%3Aapp%3Apull" if authorization == "Basic YTpi" => {
                Response::new(200, json!({"access_token": token}).to_string())
            }
            _ if token == "three" && authorization == "Bearer two" => Response::new(403, ""),
            _ if authorization != format!("Bearer {token}") => {
                let challenge = format!(r#"Bearer realm="http://{host}/token",service="r""#);
                Response::new(401, "").header("WWW-Authenticate", &challenge)
            }
            "/v2/app/tags/list?last=a" => Response::new(200, r#"{"tags": ["b", "../c"]}"#),
            _ => Response::new(200, r#"{"tags": ["a"]}"#)
                .header("Link", r#"</v2/app/tags/list?last=a>; rel="next""#),
        }
    });
    let repository = repository(&server);
    for (token, requests) in [("one", 4), ("one", 2), ("two", 4), ("three", 5)] {
        *valid.lock() = token;
        assert_eq!(repository.tags().await.unwrap(), ["a", "b"]);
        assert_eq!(std::mem::take(&mut *seen.lock()).len(), requests);
    }
}

#[tokio::test]
async fn content_must_be_what_its_digest_and_size_say() {
    let layer = |content: &[u8], size: u64| json!({"digest": digest(content), "size": size});
    let layers = [
        layer(b"sent", 4),
        layer(b"true", 4),
        layer(b"sent", 3),
        layer(b"sent", 1 << 40),
    ];
    let text = json!({"layers": layers, "annotations": null}).to_string();
    let member = digest(text.as_bytes());
    let index = json!({"manifests": [{"digest": member, "size": 1}]}).to_string();
    let wanted = digest(index.as_bytes());
    let storage = plain(|request| match request.header("Authorization") {
        None => Response::new(200, "sent"),
        Some(_) => Response::new(500, ""),
    });
    let elsewhere = storage.url();
    let server = plain(move |request| match &request.target {
        _ if request.header("Authorization").is_none() => Response::new(401, ""),
        target if target.contains("/blobs/") => {
            Response::new(307, "").header("Location", &elsewhere)
        }
        target if target.ends_with(&member) => Response::new(200, text.clone()),
        _ => Response::new(200, index.clone()),
    });
    let (repository, directory) = (repository(&server), tempfile::tempdir().unwrap());
    let store = Store::new(directory.path(), Limits::default());

    let swapped = repository.manifest(&OciDigest::of(b"another")).await;
    assert!(swapped.unwrap_err().message.contains("with the digest"));
    let layers = repository
        .manifest(&wanted.parse().unwrap())
        .await
        .unwrap()
        .layers;
    assert_eq!(
        repository.layer(&layers[0], &store).await.unwrap().size(),
        4
    );
    for (layer, want) in layers[1..]
        .iter()
        .zip(["with the digest", "3 bytes", "1 GiB"])
    {
        let error = repository.layer(layer, &store).await.unwrap_err();
        assert!(error.message.contains(want), "{error}");
    }
}

#[tokio::test]
async fn a_proxy_carries_the_requests_and_only_insecure_allows_plain_http() {
    let proxy = plain(|request| match &*request.target {
        "http://registry.invalid/v2/app/tags/list?n=1000" => {
            Response::new(200, r#"{"tags": ["a"]}"#)
        }
        _ => Response::new(403, ""),
    });
    let secret = [("address".into(), proxy.url().into())];
    let connection = Connection::default().with_proxy(&secret.into()).unwrap();
    for insecure in [false, true] {
        let access = Access {
            connection: connection.clone(),
            insecure,
            ..Access::default()
        };
        let repository = Repository::new("oci://registry.invalid/app".parse().unwrap(), access);
        assert_eq!(repository.tags().await.is_ok(), insecure);
    }
}
