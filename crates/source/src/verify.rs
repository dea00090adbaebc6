//! Checks the PGP or SSH signature of a commit or tag, with `gpg` or `ssh-keygen`.
//!
//! Only the given keys count: each check has a key ring of its own. The bytes that are checked are
//! those that the snapshot is made from.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::time::Duration;

use gix::hash::Kind::Sha1;
use gix::objs::{CommitRefIter, TagRefIter};
use tools::{Output, Run};

use crate::SourceError;
use crate::snapshot::History;

const SSH_KEY_SUFFIX: &str = ".sshpub";
const DEADLINE: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum VerifyMode {
    #[default]
    Head,
    Tag,
    TagAndHead,
}

#[derive(Clone, Default, PartialEq, Eq)]
pub struct Verification {
    pub mode: VerifyMode,
    /// The data of the Secret with the trusted keys. Names that end in `.sshpub` hold SSH keys as
    /// in `authorized_keys`, and all others PGP key rings.
    pub keys: BTreeMap<String, Vec<u8>>,
}

/// A good signature. It prints as Flux reports it: `commit '<id>' with key '<key>'`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Signed {
    pub object: SignedObject,
    /// The id of a PGP primary key, or the `SHA256:` fingerprint of an SSH key.
    pub key: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SignedObject {
    /// As `<name>@<id of the tag object>`.
    Tag(String),
    Commit(String),
}

impl fmt::Display for SignedObject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tag(tag) => write!(f, "tag '{tag}'"),
            Self::Commit(id) => write!(f, "commit '{id}'"),
        }
    }
}

impl fmt::Display for Signed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} with key '{}'", self.object, self.key)
    }
}

/// A signature and the bytes that it covers.
type Claim = (Vec<u8>, Vec<u8>);

impl Verification {
    pub(crate) async fn check(
        &self,
        history: &History,
        state_dir: &Path,
    ) -> Result<Vec<Signed>, SourceError> {
        let mut claims = Vec::new();
        if self.mode != VerifyMode::Head {
            let (name, object) = history.tag.as_ref().ok_or_else(|| {
                SourceError::verification(
                    "cannot verify a tag's signature, because the reference is no tag; use the mode HEAD",
                )
            })?;
            let claim = object.as_deref().and_then(TagRefIter::signature);
            let claim =
                claim.map(|(signature, data)| (signature.data.to_vec(), data.to_bstring().into()));
            claims.push((SignedObject::Tag(format!("{name}@{}", history.id)), claim));
        }
        if self.mode != VerifyMode::Tag {
            let claim = CommitRefIter::signature(&history.commit_object, Sha1)
                .ok()
                .flatten();
            let claim =
                claim.map(|(signature, data)| (signature.to_vec(), data.to_bstring().into()));
            claims.push((SignedObject::Commit(history.commit.id.clone()), claim));
        }
        let mut verified = Vec::new();
        for (object, claim) in claims {
            let key = self.signer(claim, state_dir).await.map_err(|error| {
                error.context(format_args!("signature verification of {object} failed"))
            })?;
            verified.push(Signed { object, key });
        }
        Ok(verified)
    }

    async fn signer(&self, claim: Option<Claim>, state_dir: &Path) -> Result<String, SourceError> {
        let (signature, data) =
            claim.ok_or_else(|| SourceError::verification("it is not signed"))?;
        let failed = SourceError::at(state_dir);
        std::fs::create_dir_all(state_dir).map_err(&failed)?;
        let home = tempfile::TempDir::with_prefix_in("verify-", state_dir).map_err(&failed)?;
        std::fs::write(home.path().join("signature"), &signature).map_err(&failed)?;
        if signature.starts_with(b"-----BEGIN SSH SIGNATURE-----") {
            self.ssh_signer(home.path(), data).await
        } else if signature.starts_with(b"-----BEGIN PGP SIGNATURE-----") {
            self.pgp_signer(home.path(), data).await
        } else {
            Err(SourceError::verification(
                "the signature is neither PGP nor SSH",
            ))
        }
    }

    fn keys(&self, for_ssh: bool) -> impl Iterator<Item = &Vec<u8>> {
        let wanted = move |(name, _): &(&String, _)| name.ends_with(SSH_KEY_SUFFIX) == for_ssh;
        self.keys.iter().filter(wanted).map(|(_, key)| key)
    }

    async fn pgp_signer(&self, home: &Path, data: Vec<u8>) -> Result<String, SourceError> {
        let gpg = Run::new("gpg").current_dir(home).args([
            "--homedir=.",
            "--batch",
            "--no-options",
            "--no-autostart",
            "--no-auto-key-retrieve",
            "--trust-model=always",
            "--status-fd=1",
        ]);
        let mut imported = false;
        for ring in self.keys(false) {
            // An armored key is text, and gpg reads no byte order mark.
            let ring = manifest::text::decode(ring)
                .map_or_else(|_| ring.clone(), |text| text.as_bytes().to_vec());
            let import = output(gpg.clone().arg("--import").stdin(ring)).await?;
            imported |= String::from_utf8_lossy(&import.stdout).contains("[GNUPG:] IMPORT_OK");
        }
        if !imported {
            return Err(SourceError::verification(
                "it has a PGP signature, and the Secret has no PGP public key",
            ));
        }
        let checked = output(gpg.args(["--verify", "signature", "-"]).stdin(data)).await?;
        let report = String::from_utf8_lossy(&checked.stdout);
        let status = |word: &str| {
            let mut lines = report
                .lines()
                .filter_map(|line| line.strip_prefix("[GNUPG:] "));
            lines.find_map(|line| line.strip_prefix(word)?.strip_prefix(' '))
        };
        // gpg also exits with 0 for a key that is expired or revoked, but then says no GOODSIG.
        let good = checked.status.success() && status("GOODSIG").is_some();
        let primary = status("VALIDSIG").and_then(|fields| fields.rsplit(' ').next());
        if let (true, Some(fingerprint)) = (good, primary) {
            return Ok(fingerprint[fingerprint.len().saturating_sub(16)..].to_owned());
        }
        let problems = [
            ("NO_PUBKEY", "is not among the trusted keys"),
            ("REVKEYSIG", "is revoked"),
            ("EXPKEYSIG", "has expired"),
        ];
        let problem = problems.iter().find_map(|(word, problem)| {
            Some(format!(
                "its key {} {problem}",
                status(word)?.split(' ').next()?
            ))
        });
        Err(SourceError::verification(
            problem.as_deref().unwrap_or("the signature is not valid"),
        ))
    }

    async fn ssh_signer(&self, home: &Path, data: Vec<u8>) -> Result<String, SourceError> {
        let files = self.keys(true).map(|file| manifest::text::lossy(file));
        let signers: String = files
            .flat_map(|file| Vec::from_iter(file.lines().filter_map(signer_line)))
            .collect();
        if signers.is_empty() {
            return Err(SourceError::verification(format!(
                "it has an SSH signature, and the Secret has no public key under a name ending in {SSH_KEY_SUFFIX}"
            )));
        }
        std::fs::write(home.join("signers"), signers).map_err(SourceError::at(home))?;
        let verify = Run::new("ssh-keygen")
            .current_dir(home)
            .args(["-Y", "verify", "-n", "git"]);
        let verify = verify.args(["-f", "signers", "-I", "trusted", "-s", "signature"]);
        let checked = output(verify.stdin(data)).await?;
        let report = String::from_utf8_lossy(&checked.stdout);
        let fingerprint = report
            .split_whitespace()
            .find(|word| word.starts_with("SHA256:"));
        (fingerprint
            .filter(|_| checked.status.success())
            .map(str::to_owned))
        .ok_or_else(|| SourceError::verification("none of the trusted SSH keys made the signature"))
    }
}

/// Turns a line of `authorized_keys` into one of `allowed_signers`.
pub fn signer_line(line: &str) -> Option<String> {
    let line = line.trim_start_matches('\u{feff}').trim();
    let words: Vec<&str> = line.split_whitespace().collect();
    let is_key = |pair: &&[&str]| {
        let known = ["ssh-", "ecdsa-", "sk-"]
            .iter()
            .any(|kind| pair[0].starts_with(kind));
        known && pair[1].starts_with("AAAA")
    };
    let key = words
        .windows(2)
        .find(is_key)
        .filter(|_| !line.starts_with('#'))?;
    Some(format!("trusted {}\n", key.join(" ")))
}

async fn output(program: Run) -> Result<Output, SourceError> {
    let output = program.env("LC_ALL", "C").deadline(DEADLINE).output().await;
    output.map_err(|cause| SourceError::verification(cause.to_string()))
}
