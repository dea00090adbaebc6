//! Signed commits and tags, made by real git with real gpg and ssh-keygen.

use std::process::Command;

use hawser_source::{GitRequest, SourceErrorKind, Verification, VerifyMode};
use tempfile::TempDir;
use testkit::Repository;

use crate::support::*;

fn verifying(
    repository: &Repository,
    fields: &str,
    mode: VerifyMode,
    keys: &[(&str, &str)],
) -> GitRequest {
    let verification = Some(Verification {
        mode,
        keys: secret(keys),
    });
    GitRequest {
        verification,
        ..at(repository.url(), fields)
    }
}

/// `sign` runs git with the key that `trusted` holds and `key` names.
async fn check_modes(
    repository: &Repository,
    sign: impl Fn(&[&str]),
    trusted: (&str, &str),
    stranger: &str,
    key: &str,
) {
    use VerifyMode::{Head, Tag, TagAndHead};
    let world = World::new();
    sign(&["tag", "--sign", "--message=Tag", "v0.1.0"]);
    sign(&["commit", "--gpg-sign", "--allow-empty", "--message=Signed"]);
    sign(&["tag", "--sign", "--message=Tag", "v1.0.0"]);
    repository.push("refs/tags/*:refs/tags/*");
    let commit = repository.force_push();
    repository.annotated_tag("unsigned");
    let changed = repository
        .git(&["cat-file", "commit", "HEAD"])
        .replace("Signed", "Changed")
        + "\n";
    let changed =
        repository
            .write("changed", changed)
            .git(&["hash-object", "-w", "-t", "commit", "changed"]);
    repository.push(&format!("{changed}:refs/heads/changed"));

    let tag = |name: &str| {
        format!(
            "tag '{name}@{}' with key '{key}'",
            repository.git(&["rev-parse", name])
        )
    };
    let commit = format!("commit '{commit}' with key '{key}'");
    let other_name = format!("another-{}", trusted.0);
    let both = [(&*other_name, stranger), trusted];
    for (fields, mode, want) in [
        ("branch=main", Head, vec![commit.clone()]),
        ("tag=v0.1.0", Tag, vec![tag("v0.1.0")]),
        (
            "semver=1.x",
            TagAndHead,
            vec![tag("v1.0.0"), commit.clone()],
        ),
        ("name=refs/tags/v1.0.0", Tag, vec![tag("v1.0.0")]),
    ] {
        let snapshot = world
            .fetch(verifying(repository, fields, mode, &both))
            .await;
        assert_eq!(
            Vec::from_iter(snapshot.verified.iter().map(ToString::to_string)),
            want
        );
    }
    for (fields, mode, keys, says) in [
        ("branch=main", Head, &both[..1], "trusted"),
        ("tag=v1.0.0", Tag, &both[..1], "trusted"),
        (
            "branch=main",
            Head,
            &[(trusted.0, "no key")],
            "the Secret has no",
        ),
        (
            "branch=changed",
            Head,
            &both,
            "signature verification of commit",
        ),
        ("tag=v0.1.0", TagAndHead, &both, "not signed"),
        ("tag=unsigned", Tag, &both, "not signed"),
    ] {
        let error = world.error(verifying(repository, fields, mode, keys)).await;
        assert_eq!(error.kind, SourceErrorKind::Verification, "{error}");
        assert_says(&error, says);
    }
}

#[tokio::test]
async fn what_is_not_signed_is_refused() {
    let (world, (repository, _)) = (World::new(), repository());
    repository.tag("light");
    for (fields, mode, says) in [
        ("branch=main", VerifyMode::Head, "it is not signed"),
        ("tag=light", VerifyMode::Tag, "it is not signed"),
        ("branch=main", VerifyMode::Tag, "the reference is no tag"),
    ] {
        let error = world.error(verifying(&repository, fields, mode, &[])).await;
        assert_eq!(error.kind, SourceErrorKind::Verification);
        assert_says(&error, says);
    }
}

#[tokio::test]
#[ignore = "needs ssh-keygen: cargo xtask e2e"]
async fn e2e_ssh_signatures_are_verified() {
    let ((repository, _), keys) = (repository(), tempfile::tempdir().unwrap());
    let [(_, trusted), (_, stranger)] =
        ["trusted", "stranger"].map(|name| ssh_key(keys.path(), name, ""));
    let path = keys.path().join("trusted");
    repository.git(&["config", "gpg.format", "ssh"]);
    repository.git(&["config", "user.signingKey", &path.to_string_lossy()]);
    let listed = run(Command::new("ssh-keygen").arg("-lf").arg(path));
    let file = format!("# Our keys\r\n\r\nno-pty {trusted}");
    let sign = |args: &[&str]| drop(repository.git(args));
    check_modes(
        &repository,
        sign,
        ("tess.sshpub", &file),
        &stranger,
        listed.split(' ').nth(1).unwrap(),
    )
    .await;
}

/// A key ring whose agent ends with it.
struct Gpg(TempDir);

impl Gpg {
    fn run(&self, args: &[&str]) -> String {
        let mut gpg = Command::new("gpg");
        run(gpg
            .env("GNUPGHOME", self.0.path())
            .args(["--batch", "--passphrase="])
            .args(args))
    }

    /// Returns the fingerprint of a key that signs with a subkey.
    fn generate(&self, name: &str) -> String {
        self.run(&["--quick-generate-key", name, "ed25519", "cert"]);
        let listed = self.run(&["--with-colons", "--list-keys", name]);
        let fingerprint = listed
            .lines()
            .find_map(|line| line.strip_prefix("fpr"))
            .unwrap()
            .trim_matches(':');
        self.run(&["--quick-add-key", fingerprint, "ed25519", "sign"]);
        fingerprint.to_owned()
    }
}

impl Drop for Gpg {
    fn drop(&mut self) {
        let _ = Command::new("gpgconf")
            .env("GNUPGHOME", self.0.path())
            .args(["--kill", "gpg-agent"])
            .status();
    }
}

#[tokio::test]
#[ignore = "needs gpg: cargo xtask e2e"]
async fn e2e_pgp_signatures_are_verified() {
    let ((repository, _), gpg) = (repository(), Gpg(tempfile::tempdir().unwrap()));
    let [trusted, stranger] = ["trusted", "stranger"].map(|name| gpg.generate(name));
    let export = |key: &str| gpg.run(&["--armor", "--export", key]);
    repository.git(&["config", "user.signingKey", &trusted]);
    let sign = |args: &[&str]| {
        drop(run(repository
            .command()
            .env("GNUPGHOME", gpg.0.path())
            .args(args)))
    };
    check_modes(
        &repository,
        sign,
        ("tess.asc", &export(&trusted)),
        &export(&stranger),
        &trusted[24..],
    )
    .await;

    let revocation = gpg.0.path().join(format!("openpgp-revocs.d/{trusted}.rev"));
    let armed = std::fs::read_to_string(&revocation)
        .unwrap()
        .replace(":-----BEGIN", "-----BEGIN");
    std::fs::write(&revocation, armed).unwrap();
    gpg.run(&["--import", &revocation.to_string_lossy()]);
    let request = verifying(
        &repository,
        "branch=main",
        VerifyMode::Head,
        &[("tess", &export(&trusted))],
    );
    assert_says(&World::new().error(request).await, "is revoked");
}
