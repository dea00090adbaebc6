//! What no honest registry would do, and what the real one cannot: tokens, pages and referrers.

use std::sync::Arc;

use aws_lc_rs::encoding::{AsDer, PublicKeyX509Der};
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{self, EcdsaKeyPair, Ed25519KeyPair, KeyPair, RsaKeyPair};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use parking_lot::Mutex;
use serde_json::json;
use testkit::http::{Response, Server};
use testkit::{TinyRegistry, digest};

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

#[tokio::test]
async fn a_token_is_kept_until_it_is_refused_and_pages_are_followed() {
    let (valid, seen) = (
        Arc::new(Mutex::new("one")),
        Arc::new(Mutex::new(Vec::new())),
    );
    let (token, log) = (valid.clone(), seen.clone());
    let server = Server::plain(move |request| {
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
    let storage = Server::plain(|request| match request.header("Authorization") {
        None => Response::new(200, "sent"),
        Some(_) => Response::new(500, ""),
    });
    let elsewhere = storage.url();
    let server = Server::plain(move |request| match &request.target {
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
    let proxy = Server::plain(|request| match &*request.target {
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

#[tokio::test]
async fn a_refresh_token_is_posted_for_an_access_token() {
    let server = Server::plain(|request| {
        let form = "service=r&scope=repository%3Aapp%3Apull&grant_type=refresh_token\
                    &refresh_token=good%2B%26&client_id=hawser";
        let authorization = request.header("Authorization");
        match (&*request.method, &*request.target, authorization) {
            ("POST", "/token", None) if request.body == form.as_bytes() => {
                Response::new(200, r#"{"access_token": "short"}"#)
            }
            (_, "/token", _) => Response::new(400, ""),
            (_, _, Some("Bearer short")) => Response::new(200, r#"{"tags": ["a"]}"#),
            _ => {
                let host = request.header("Host").unwrap();
                let challenge = format!(r#"Bearer realm="http://{host}/token",service="r""#);
                Response::new(401, "").header("WWW-Authenticate", &challenge)
            }
        }
    });
    let tags = async |token: &str| {
        let login = json!({"username": "<token>", "identitytoken": token});
        let config = json!({"auths": {server.address().to_string(): login}});
        let mut access = Access::default();
        let secret = [(".dockerconfigjson".into(), config.to_string().into())];
        access.keychain.add(&secret.into()).unwrap();
        let url = format!("oci://{}/app", server.address());
        Repository::new(url.parse().unwrap(), access).tags().await
    };
    assert_eq!(tags("good+&").await.unwrap(), ["a"]);
    let refused = tags("revoked").await.unwrap_err().message;
    assert!(
        refused.contains("cannot get a token") && !refused.contains("revoked"),
        "{refused}"
    );
}

/// A new key of each type that cosign imports, with its signature of `message`.
fn signatures(message: &[u8]) -> Vec<(PublicKeys, Vec<u8>)> {
    fn public(key: &impl AsDer<PublicKeyX509Der<'static>>) -> PublicKeys {
        let encoded = BASE64_STANDARD.encode(key.as_der().unwrap().as_ref());
        let pem = format!("-----BEGIN PUBLIC KEY-----\n{encoded}\n-----END PUBLIC KEY-----\n");
        PublicKeys::from_secret(&[("a.pub".into(), pem.into())].into()).unwrap()
    }
    let (random, mut all) = (SystemRandom::new(), Vec::new());
    for algorithm in [
        &signature::ECDSA_P256_SHA256_ASN1_SIGNING,
        &signature::ECDSA_P384_SHA384_ASN1_SIGNING,
        &signature::ECDSA_P521_SHA256_ASN1_SIGNING,
        &signature::ECDSA_P521_SHA512_ASN1_SIGNING,
    ] {
        let key = EcdsaKeyPair::generate(algorithm).unwrap();
        let signed = key.sign(&random, message).unwrap();
        all.push((public(key.public_key()), signed.as_ref().to_vec()));
    }
    let key = Ed25519KeyPair::generate().unwrap();
    all.push((
        public(key.public_key()),
        key.sign(message).as_ref().to_vec(),
    ));
    let key = RsaKeyPair::generate(aws_lc_rs::rsa::KeySize::Rsa2048).unwrap();
    let mut signed = vec![0; key.public_modulus_len()];
    key.sign(&signature::RSA_PKCS1_SHA256, &random, message, &mut signed)
        .unwrap();
    all.push((public(key.public_key()), signed));
    all
}

#[tokio::test]
async fn a_bundle_is_found_through_the_referrers_api_and_any_type_of_key_signs_it() {
    const BUNDLE: &str = "application/vnd.dev.sigstore.bundle.v0.3+json";
    let registry = TinyRegistry::start();
    let repository = Repository::new(registry.url("app").parse().unwrap(), Access::default());
    let [signed, other] = ["1", "2"].map(|tag| registry.push("app", tag, "text", tag.as_bytes()));
    let statement = json!({"subject": [{"digest": {"sha256": signed["sha256:".len()..]}}]});
    let statement = statement.to_string();
    let message = format!(
        "DSSEv1 28 application/vnd.in-toto+json {} {statement}",
        statement.len()
    );
    let all = signatures(message.as_bytes());
    for (index, (keys, signature)) in all.iter().enumerate() {
        let bundle = json!({"dsseEnvelope": {
            "payload": BASE64_STANDARD.encode(&statement),
            "signatures": [{"sig": BASE64_STANDARD.encode(signature)}],
        }});
        let bundle = registry.push("app", "bundle", BUNDLE, bundle.to_string().as_bytes());
        for subject in [&signed, &other] {
            registry.refer("app", subject, &[&bundle, &other]);
        }
        let verify = async |id: &str, keys| repository.verify(&id.parse().unwrap(), keys).await;
        assert_eq!(verify(&signed, keys).await, Ok(()), "{index}");
        for (id, keys) in [(&other, keys), (&signed, &all[(index + 1) % all.len()].0)] {
            let error = verify(id, keys).await.unwrap_err();
            assert!(error.message.contains("no matching signatures"), "{error}");
        }
    }
}
