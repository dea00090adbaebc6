//! GitRepositories in their old versions, and with the Secrets for a proxy, a GitHub App and signatures.

use std::process::Command;

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rsa::{KeyPair, KeySize};
use aws_lc_rs::signature::{KeyPair as _, RSA_PKCS1_2048_8192_SHA256, UnparsedPublicKey};
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine as _};
use tempfile::TempDir;
use testkit::http::{Request, Response, Server};

use super::prelude::*;

/// A source for the world's repository, and a unit of the same name that delivers `shop/`.
async fn follow(world: &World, name: &str, extra: Value) {
    let spec = json!({"url": world.repo.url(), "ref": {"branch": "main"}, "interval": "1h"});
    let source = with(source(name, spec), extra);
    world.kube.apply("test", &source).await;
    let spec =
        json!({"path": "./shop", "sourceRef": {"name": name}, "namePrefix": format!("{name}-")});
    world.follow(name, spec).await;
}

fn commit(world: &World, value: &str) -> String {
    world.put("shop/a.yaml", &[config_map("a", value)]);
    format!("main@sha1:{}", world.repo.commit("Change"))
}

async fn set_secret(world: &World, name: &str, data: Value) {
    let secret = object("Secret", name, json!({"stringData": data}));
    world.kube.apply("test", &secret).await;
}

async fn source_says(world: &World, name: &str, reason: &str, text: &str) -> Value {
    let says = |git: &Value| {
        condition(git, "Ready")["reason"] == reason && message(git, "Ready").contains(text)
    };
    world.until(&format!("GitRepository/{name}"), says).await
}

async fn assert_never_shown(world: &World, secret: &str) {
    let (events, sources) =
        tokio::join!(world.kube.get("Event/"), world.kube.get("GitRepository/"));
    let everything = format!("{events}{sources}{}", world.controller.log());
    assert!(!everything.contains(secret), "{everything}");
}

#[tokio::test]
async fn the_old_versions_of_a_source_deliver_and_warn_of_their_own_fields() {
    let world = World::start("old-sources").await;
    let revision = commit(&world, "1");
    for version in ["v1beta1", "v1beta2"] {
        let old = json!({
            "apiVersion": format!("source.toolkit.fluxcd.io/{version}"),
            "spec": {
                "gitImplementation": "libgit2",
                "accessFrom": {"namespaceSelectors": [{"matchLabels": {"team": "a"}}]},
            },
        });
        follow(&world, version, old).await;
        world.ready_at(version, &revision).await;
        let delivered = world.kube.get(&format!("ConfigMap/{version}-a")).await;
        assert_eq!(delivered["data"]["key"], "1");
        assert_has!(
            message(
                &source_says(&world, version, "Succeeded", &revision).await,
                "Warning"
            ),
            "spec.gitImplementation has no effect",
            "spec.accessFrom has no effect"
        );
    }
}

#[tokio::test]
async fn a_source_goes_through_the_proxy_of_its_secret() {
    let world = World::start("proxy").await;
    let revision = commit(&world, "1");
    // Only the proxy knows the way to the repository.
    let direct = Server::start(|_| Response::new(500, ""));
    let (origin, backend) = (direct.url(), world.repo.server().clone());
    let url = world.repo.url().replace(&backend.url(), &origin);
    let login = format!("Basic {}", BASE64_STANDARD.encode("robot:right-password"));
    let proxy = Server::start(move |request| {
        if request.header("Proxy-Authorization") != Some(&login) {
            return Response::new(407, "").header("Proxy-Authenticate", "Basic realm=\"proxy\"");
        }
        let mut request = request.clone();
        request.target = request.target.replace(&origin, "");
        backend.respond(&request)
    });
    let spec = json!({"spec": {"url": url, "proxySecretRef": {"name": "proxy"}}});
    follow(&world, "far", spec).await;
    source_says(&world, "far", "AuthenticationFailed", "proxy not found").await;

    let data =
        |password| json!({"address": proxy.url(), "username": "robot", "password": password});
    set_secret(&world, "proxy", data("wrong-password")).await;
    source_says(&world, "far", "AuthenticationFailed", &url).await;
    set_secret(&world, "proxy", data("right-password")).await;
    world.ready_at("far", &revision).await;
    assert_never_shown(&world, "-password").await;
}

/// The app that signed the request's token with this key.
fn signing_app(request: &Request, key: &KeyPair) -> Option<Value> {
    let token = request.header("Authorization")?.strip_prefix("Bearer ")?;
    let (signed, signature) = token.rsplit_once('.')?;
    let decode = |part| BASE64_URL_SAFE_NO_PAD.decode(part).ok();
    let key = UnparsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, key.public_key().as_ref());
    key.verify(signed.as_bytes(), &decode(signature)?).ok()?;
    let claims: Value = serde_json::from_slice(&decode(signed.split_once('.')?.1)?).ok()?;
    Some(claims["iss"].clone())
}

#[tokio::test]
async fn a_github_app_logs_in_with_the_key_of_its_secret() {
    const TOKEN: &str = "ghs_installation";
    let world = World::start("github-app").await;
    let revision = commit(&world, "1");
    world
        .repo
        .server()
        .require_password("x-access-token", TOKEN);
    let key = KeyPair::generate(KeySize::Rsa2048).unwrap();
    let der = BASE64_STANDARD.encode(key.as_der().unwrap().as_ref());
    let github = Server::start(move |request| {
        let asks_for_token = request.target == "/app/installations/34/access_tokens";
        if !asks_for_token || signing_app(request, &key) != Some(json!("12")) {
            return Response::new(401, "{}");
        }
        let expires_at = jiff::Timestamp::now() + jiff::SignedDuration::from_hours(1);
        Response::new(
            201,
            json!({"token": TOKEN, "expires_at": expires_at}).to_string(),
        )
    });
    let data = |app| {
        json!({
            "githubAppID": app,
            "githubAppInstallationID": "34",
            "githubAppBaseURL": github.url(),
            "githubAppPrivateKey": format!("-----BEGIN PRIVATE KEY-----\n{der}\n-----END PRIVATE KEY-----\n"),
        })
    };
    set_secret(&world, "app", data("13")).await;
    follow(
        &world,
        "hub",
        json!({"spec": {"secretRef": {"name": "app"}}}),
    )
    .await;
    source_says(&world, "hub", "InvalidProviderConfiguration", "set both").await;

    let provider = json!({"spec": {"provider": "github"}});
    world
        .kube
        .patch("test", "GitRepository/hub", provider)
        .await;
    source_says(&world, "hub", "AuthenticationFailed", "answered 401").await;
    set_secret(&world, "app", data("12")).await;
    world.ready_at("hub", &revision).await;
    assert_never_shown(&world, TOKEN).await;
    assert_never_shown(&world, &der[100..140]).await;
}

/// A key ring whose agent ends with it.
struct Gpg(TempDir);

impl Gpg {
    fn run(&self, command: &mut Command) -> String {
        let output = command.env("GNUPGHOME", self.0.path()).output().unwrap();
        let complaint = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "{command:?}: {complaint}");
        String::from_utf8(output.stdout).unwrap()
    }

    /// Returns the public key.
    fn generate(&self, name: &str) -> String {
        let generate = [
            "--batch",
            "--passphrase=",
            "--quick-generate-key",
            name,
            "ed25519",
        ];
        self.run(Command::new("gpg").args(generate));
        self.run(Command::new("gpg").args(["--armor", "--export", name]))
    }
}

impl Drop for Gpg {
    fn drop(&mut self) {
        let mut gpgconf = Command::new("gpgconf");
        let _ = gpgconf
            .env("GNUPGHOME", self.0.path())
            .args(["--kill", "gpg-agent"])
            .status();
    }
}

#[tokio::test]
#[ignore = "needs gpg: cargo xtask e2e"]
async fn e2e_only_commits_signed_by_a_key_of_the_secret_are_delivered() {
    let world = World::start("signed").await;
    let gpg = Gpg(TempDir::new().unwrap());
    let [trusted, stranger] = ["trusted", "stranger"].map(|name| gpg.generate(name));
    commit(&world, "signed");
    let sign = ["commit", "--amend", "--no-edit", "--gpg-sign=trusted"];
    gpg.run(world.repo.command().args(sign));
    let signed = format!("main@sha1:{}", world.repo.force_push());
    let verify = json!({"spec": {"verify": {"secretRef": {"name": "keys"}}}});
    follow(&world, "signed", verify).await;
    source_says(&world, "signed", "VerificationError", "keys not found").await;

    set_secret(&world, "keys", json!({"tess.asc": stranger})).await;
    let refused = source_says(&world, "signed", "InvalidCommitSignature", "trusted").await;
    assert_eq!(condition(&refused, "SourceVerified")["status"], "False");
    assert_eq!(world.kube.names("ConfigMap").await, NONE);

    set_secret(&world, "keys", json!({"tess.asc": trusted})).await;
    world.ready_at("signed", &signed).await;
    let verified = source_says(&world, "signed", "Succeeded", &signed).await;
    assert_has!(
        message(&verified, "SourceVerified"),
        "verified signature of commit"
    );

    commit(&world, "unsigned");
    world.request("GitRepository/signed").await;
    let refused = source_says(&world, "signed", "InvalidCommitSignature", "not signed").await;
    assert_eq!(refused["status"]["artifact"]["revision"], signed);
    assert_eq!(
        world.round("signed").await["status"]["lastAppliedRevision"],
        signed
    );
    assert_eq!(
        world.kube.get("ConfigMap/signed-a").await["data"]["key"],
        "signed"
    );
}

#[tokio::test]
async fn a_submodule_is_delivered_once_the_source_asks_for_it() {
    let world = World::start("submodule").await;
    let shared = world.repo.server().repository("shared");
    let pinned = shared
        .write("a.yaml", super::artifacts::text(&world, "pinned"))
        .commit("One");
    shared
        .write("a.yaml", super::artifacts::text(&world, "later"))
        .commit("Two");
    world.put("shop/b.yaml", &[config_map("b", "1")]);
    let commit = world
        .repo
        .add_submodule("shop/shared", "../shared.git", &pinned);
    follow(&world, "top", json!({})).await;
    world.ready_at("top", &format!("main@sha1:{commit}")).await;
    assert_eq!(world.kube.names("ConfigMap").await, ["top-b"]);
    follow(&world, "top", json!({"spec": {"recurseSubmodules": true}})).await;
    let delivered = world.until("ConfigMap/top-a", Value::is_object).await;
    assert_eq!(delivered["data"]["key"], "pinned");
    world
        .until("GitRepository/top", |git| {
            git["status"]["observedRecurseSubmodules"] == true
        })
        .await;
}
