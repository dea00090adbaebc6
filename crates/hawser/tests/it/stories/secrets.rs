//! Files that the real `sops` has encrypted, on their way to the cluster.

use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use base64::prelude::{BASE64_STANDARD, Engine as _};
use testkit::Sops;
use testkit::http::{Response, Server};

use super::prelude::*;

const MARKER: &str = "marker-7f3a-plain-text";
const RULE: &str = "encrypted_regex: '^(data|stringData|spec)$'";

fn text(world: &World, object: &Value) -> String {
    manifest::yaml::to_string(&world.kube.placed(object))
}

fn login(world: &World, password: &str) -> String {
    text(
        world,
        &object(
            "Secret",
            "login",
            json!({"stringData": {"password": password}}),
        ),
    )
}

async fn set_keys(world: &World, key: &str, value: &str) {
    let data = json!({"data": {key: BASE64_STANDARD.encode(value)}});
    world
        .kube
        .apply("test", &object("Secret", "keys", data))
        .await;
}

fn with_keys() -> Value {
    json!({"decryption": {"provider": "sops", "secretRef": {"name": "keys"}}})
}

async fn password(world: &World) -> String {
    let secret = world.kube.get("Secret/login").await;
    let bytes = BASE64_STANDARD.decode(secret["data"]["password"].as_str().unwrap());
    String::from_utf8(bytes.unwrap()).unwrap()
}

fn files_under(directory: &Path) -> String {
    let content = |entry: std::fs::DirEntry| match entry.path().is_dir() {
        true => files_under(&entry.path()),
        false => String::from_utf8_lossy(&std::fs::read(entry.path()).unwrap_or_default()).into(),
    };
    std::fs::read_dir(directory)
        .unwrap()
        .flatten()
        .map(content)
        .collect()
}

/// In statuses, events, the log, the state directory and the controller's temporary files.
async fn assert_unseen(world: &World, secrets: &[&str]) {
    let mut places = files_under(world.controller.directory());
    assert_has!(places, "rendered");
    for kind in ["Kustomization/", "GitRepository/", "Event/"] {
        places += &world.kube.get(kind).await.to_string();
    }
    for secret in secrets {
        assert!(
            !places.contains(secret) && !places.contains(&BASE64_STANDARD.encode(secret)),
            "{secret}"
        );
    }
}

#[tokio::test]
async fn a_key_that_arrives_or_rotates_wakes_the_unit_and_nothing_leaks() {
    let world = World::start("sops-age").await;
    let (old, new) = (Sops::with_new_key(), Sops::with_new_key());
    let put = |sops: &Sops, name: &str, plain: String| {
        world
            .repo
            .write(&format!("shop/{name}"), sops.encrypt(name, plain, RULE));
    };
    put(&old, "a.yaml", login(&world, MARKER));
    let first = world.push().await;
    world.follow("shop", json!({})).await;
    world
        .says("shop", "Ready", "the unit needs spec.decryption")
        .await;
    world.follow("shop", with_keys()).await;
    world.says("shop", "Ready", "it should hold the keys").await;
    assert!(world.kube.get("Secret/login").await.is_null());
    set_keys(&world, "age.agekey", &old.key_file).await;
    world.ready_at("shop", &first).await;
    assert_eq!(password(&world).await, MARKER);

    put(&new, "a.yaml", login(&world, "rotated-password"));
    let second = world.push().await;
    world.says("shop", "Ready", &new.recipient).await;
    assert_eq!(password(&world).await, MARKER);
    set_keys(&world, "age.agekey", &new.key_file).await;
    world.ready_at("shop", &second).await;
    assert_eq!(password(&world).await, "rotated-password");

    // The server quotes the value that it refuses.
    let refused = with(service("web"), json!({"spec": {"sessionAffinity": MARKER}}));
    put(&new, "b.yaml", text(&world, &refused));
    world.push().await;
    world
        .says("shop", "Ready", "Unsupported value: \"***\"")
        .await;
    world.event("shop", "Unsupported value").await;
    assert_unseen(&world, &[MARKER, "rotated-password", "AGE-SECRET-KEY"]).await;
}

#[tokio::test]
async fn the_controllers_key_serves_a_unit_with_none_and_a_bad_mac_needs_consent() {
    let flags = ["--sops-age-secret", "sops-fallback/keys"];
    let world = World::start_on(local::testing::shared(), "sops-fallback", &flags).await;
    let sops = Sops::with_new_key();
    set_keys(&world, "a.agekey", &sops.key_file).await;
    let original = login(&world, MARKER).replace("name: login", "name: original");
    let renamed = sops
        .encrypt("a.yaml", original, RULE)
        .replace("name: original", "name: login");
    world.repo.write("shop/a.yaml", renamed);
    let revision = world.push().await;
    let spec = json!({"decryption": {"provider": "sops"}});
    world.follow("shop", spec.clone()).await;
    assert_has!(
        world.reports("shop", "BuildFailed").await,
        "shop/a.yaml:1",
        "MAC does not match"
    );

    let tolerant = annotated(unit("shop", spec), "hawser.dev/sops-mac", "warn");
    world.kube.apply("test", &tolerant).await;
    let unit = world.ready_at("shop", &revision).await;
    assert_has!(message(&unit, "Warning"), "MAC does not match");
    assert_eq!(password(&world).await, MARKER);
}

/// The two calls of Vault's transit engine. Its "encryption" is to spell the text backwards.
fn vault(token: &'static str, sealed: Arc<AtomicBool>) -> Server {
    Server::start(move |request| {
        let body: Value = serde_json::from_slice(&request.body).unwrap_or_default();
        let reversed =
            |field: &str| -> String { body[field].as_str().unwrap().chars().rev().collect() };
        let given = request.header("X-Vault-Token").unwrap_or_default();
        let (status, answer) = match &*request.target {
            _ if sealed.load(Ordering::SeqCst) => (503, json!({"errors": ["Vault is sealed"]})),
            _ if given != token => (
                403,
                json!({"errors": [format!("permission denied to {given}")]}),
            ),
            "/v1/transit/encrypt/shop" => (
                200,
                json!({"data": {"ciphertext": format!("vault:v1:{}", reversed("plaintext"))}}),
            ),
            "/v1/transit/decrypt/shop" => (
                200,
                json!({"data": {"plaintext": reversed("ciphertext").replace(":1v:tluav", "")}}),
            ),
            _ => (404, json!({"errors": []})),
        };
        Response::new(status, answer.to_string()).header("Content-Type", "application/json")
    })
}

#[tokio::test]
async fn vault_opens_a_file_with_the_units_token_and_is_asked_again_after_an_outage() {
    const TOKEN: &str = "hvs.right-token";
    let world = World::start("sops-vault").await;
    let sealed = Arc::new(AtomicBool::new(false));
    let vault = vault(TOKEN, sealed.clone());
    let mut sops = Sops::with_new_key();
    sops.environment.push(("VAULT_TOKEN", TOKEN.into()));
    let rule = format!(
        "hc_vault_transit_uri: '{}/v1/transit/keys/shop', {RULE}",
        vault.url()
    );
    world.repo.write(
        "shop/a.yaml",
        sops.encrypt_by("a.yaml", login(&world, MARKER), &rule),
    );
    let revision = world.push().await;
    set_keys(&world, "age.agekey", &sops.key_file).await;
    world.follow("shop", with_keys()).await;
    world
        .says("shop", "Ready", "add one as sops.vault-token")
        .await;
    set_keys(&world, "sops.vault-token", "hvs.wrong-token").await;
    world
        .says("shop", "Ready", "permission denied to ***")
        .await;

    sealed.store(true, Ordering::SeqCst);
    set_keys(&world, "sops.vault-token", &format!("{TOKEN}\n")).await;
    world.says("shop", "Ready", "Vault is sealed").await;
    sealed.store(false, Ordering::SeqCst);
    world.ready_at("shop", &revision).await;
    assert_eq!(password(&world).await, MARKER);
    assert_unseen(&world, &[MARKER, TOKEN, "hvs.wrong-token"]).await;
}

/// A key ring of its own, whose agent ends with it.
struct Gpg(tempfile::TempDir);

impl Gpg {
    fn run(&self, line: &str) -> String {
        let mut command = Command::new("gpg");
        command.arg("--homedir").arg(self.0.path());
        let command = command
            .args(["--batch", "--passphrase", ""])
            .args(line.split(' '));
        let output = command.output().expect("gpg is installed");
        assert!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8(output.stdout).unwrap()
    }

    /// Returns its fingerprint.
    fn generate(&self, name: &str, algorithm: &str) -> String {
        self.run(&format!(
            "--quick-generate-key {name} {algorithm} default never"
        ));
        let listing = self.run(&format!("--with-colons --list-keys {name}"));
        let line = listing.lines().find_map(|line| line.strip_prefix("fpr"));
        line.unwrap().replace(':', "")
    }
}

impl Drop for Gpg {
    fn drop(&mut self) {
        let mut command = Command::new("gpgconf");
        let _ = command
            .arg("--homedir")
            .arg(self.0.path())
            .args(["--kill", "gpg-agent"])
            .status();
    }
}

#[tokio::test]
#[ignore = "needs gpg"]
async fn e2e_pgp_keys_from_gpg_open_a_file_alone_or_as_one_of_its_key_groups() {
    let world = World::start("sops-pgp").await;
    let gpg = Gpg(tempfile::tempdir().unwrap());
    let keys = [
        ("rsa", "default"),
        ("curve", "future-default"),
        ("other", "future-default"),
    ];
    let [rsa, curve, _] = keys.map(|(name, algorithm)| gpg.generate(name, algorithm));
    let export = |name: &str| gpg.run(&format!("--armor --export-secret-keys {name}"));
    let mut sops = Sops::with_new_key();
    sops.environment
        .push(("GNUPGHOME", gpg.0.path().display().to_string()));
    let put = |keys: String, password: &str| {
        let encrypted = sops.encrypt_by(
            "a.yaml",
            login(&world, password),
            &format!("{keys}, {RULE}"),
        );
        world.repo.write("shop/a.yaml", encrypted);
    };
    put(format!("pgp: '{curve},{rsa}'"), MARKER);
    let revision = world.push().await;
    set_keys(&world, "a.asc", &export("other")).await;
    world.follow("shop", with_keys()).await;
    world
        .says("shop", "Ready", &format!("data key from pgp key {curve}"))
        .await;
    set_keys(&world, "a.asc", &export("rsa")).await;
    world.ready_at("shop", &revision).await;
    assert_eq!(password(&world).await, MARKER);

    let groups = json!([{"pgp": [curve]}, {"age": [sops.recipient]}]);
    put(format!("key_groups: {groups}"), "split-password");
    let data = json!({"stringData": {"b.asc": export("curve"), "age.agekey": sops.key_file}});
    world.kube.patch("test", "Secret/keys", data).await;
    world.ready_at("shop", &world.push().await).await;
    assert_eq!(password(&world).await, "split-password");
    assert_unseen(&world, &[MARKER, "split-password", "PRIVATE KEY"]).await;
}
