//! A GitHub App against a mock of the calls that GitHub documents under "Generating an
//! installation access token for a GitHub App".

use std::sync::Arc;

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rsa::{KeyPair, KeySize};
use aws_lc_rs::signature::{KeyPair as _, RSA_PKCS1_2048_8192_SHA256, UnparsedPublicKey};
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine as _};
use hawser_source::SourceErrorKind;
use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use serde_json::{Value, json};
use testkit::http::{Request, Response, Server};

use crate::support::*;

/// RS256, issued in the past by the app, and valid for ten minutes at most.
fn is_from_app(request: &Request, public_key: &[u8]) -> Option<bool> {
    let (signed, signature) = request
        .header("Authorization")?
        .strip_prefix("Bearer ")?
        .rsplit_once('.')?;
    let decode = |part| BASE64_URL_SAFE_NO_PAD.decode(part).ok();
    let key = UnparsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, public_key);
    key.verify(signed.as_bytes(), &decode(signature)?).ok()?;
    let parse = |part| serde_json::from_slice::<Value>(&decode(part)?).ok();
    let (header, claims) = signed.split_once('.')?;
    let (header, claims, now) = (parse(header)?, parse(claims)?, Timestamp::now().as_second());
    request.header("User-Agent")?;
    let in_time =
        claims["iat"].as_i64()? <= now && (now..=now + 600).contains(&claims["exp"].as_i64()?);
    Some(header["alg"] == "RS256" && claims["iss"] == "12" && in_time)
}

#[tokio::test]
async fn an_apps_token_is_fetched_kept_and_renewed() {
    // A retry would spoil the count of tokens.
    let world = World::with(|options| options.first_retry = NEVER);
    let (repository, _) = repository();
    let key = KeyPair::generate(KeySize::Rsa2048).unwrap();
    let der = BASE64_STANDARD.encode(key.as_der().unwrap().as_ref());
    let pem = format!("-----BEGIN PRIVATE KEY-----\n{der}\n-----END PRIVATE KEY-----\n");
    let (issued, minutes) = (Arc::new(Mutex::new(0)), Arc::new(Mutex::new(60)));
    let (count, life, git) = (issued.clone(), minutes.clone(), repository.server().clone());
    let github = Server::start(move |request| match (&*request.method, &*request.target) {
        _ if is_from_app(request, key.public_key().as_ref()) != Some(true) => {
            Response::new(401, "{}")
        }
        ("GET", "/api/v3/orgs/acme/installation" | "/api/v3/users/tess/installation") => {
            Response::new(200, json!({"id": 34, "app_id": 12}).to_string())
        }
        ("POST", "/api/v3/app/installations/34/access_tokens") => {
            *count.lock() += 1;
            let token = format!("ghs_{}", count.lock());
            git.require_password("x-access-token", &token);
            let expires_at = Timestamp::now() + SignedDuration::from_mins(*life.lock());
            Response::new(
                201,
                json!({"token": token, "expires_at": expires_at, "permissions": {}}).to_string(),
            )
        }
        _ => Response::new(404, "{}"),
    });
    let base = format!("{}/api/v3/", github.url());
    let request = |app, installation| {
        let data = [
            ("githubAppID", app),
            installation,
            ("githubAppPrivateKey", &*pem),
            ("githubAppBaseURL", &*base),
        ];
        with_secret(main_at(repository.url()), &data)
    };
    let by_id = request("12", ("githubAppInstallationID", "34\n"));
    assert!(by_id.credentials.is_github_app());
    assert_eq!(paths(&world.fetch(by_id.clone()).await), "a.yaml");
    world.fetch(by_id.clone()).await;
    assert_eq!(*issued.lock(), 1, "a fresh token is kept");

    for owner in ["acme", "tess"] {
        world
            .fetch(request("12", ("githubAppInstallationOwner", owner)))
            .await;
    }
    // Those logins made the mock revoke the first token.
    assert_eq!(
        world.error(by_id.clone()).await.kind,
        SourceErrorKind::Authentication
    );
    *minutes.lock() = 1;
    world.fetch(by_id.clone()).await;
    world.fetch(by_id).await;
    assert_eq!(
        *issued.lock(),
        5,
        "a token that is about to expire is not kept"
    );

    assert_says(
        &world
            .error(request("13", ("githubAppInstallationID", "34")))
            .await,
        "answered 401",
    );
    assert_says(
        &world
            .error(request("12", ("githubAppInstallationID", "35")))
            .await,
        "no installation 35",
    );
    assert_says(
        &world
            .error(request("12", ("githubAppInstallationOwner", "x")))
            .await,
        "not installed for 'x'",
    );
}
