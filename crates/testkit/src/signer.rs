//! Signs with the real `cosign` and a new key, with no transparency log and no other service.

use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::Registry;

pub struct Signer {
    cosign: PathBuf,
    home: TempDir,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SignatureFormat {
    /// Under the tag `sha256-<hex>.sig`.
    Tag,
    /// The default since cosign 3.
    Bundle,
}

impl Signer {
    /// `cosign` is the path of [`tools::Tool::Cosign`].
    pub fn new(cosign: &Path) -> Self {
        let signer = Self {
            cosign: cosign.to_owned(),
            home: TempDir::new().expect("a temporary directory"),
        };
        signer.run("generate-key-pair");
        signer
    }

    /// In PEM.
    pub fn public_key(&self) -> String {
        std::fs::read_to_string(self.home.path().join("cosign.pub")).expect("a public key")
    }

    pub fn sign(&self, registry: &Registry, name: &str, digest: &str, format: SignatureFormat) {
        self.run(&format!(
            "sign --yes --key=cosign.key --use-signing-config=false --tlog-upload=false \
             --allow-http-registry --new-bundle-format={} {}/{name}@{digest}",
            format == SignatureFormat::Bundle,
            registry.open_host(),
        ));
    }

    fn run(&self, line: &str) {
        let mut command = Command::new(&self.cosign);
        command
            .args(line.split_whitespace())
            .current_dir(&self.home);
        command
            .env_clear()
            .env("HOME", self.home.path())
            .env("COSIGN_PASSWORD", "");
        // Whatever it wants from beyond loopback, such as Sigstore's trust root, goes to this
        // server and is refused.
        let dead_end = crate::http::Server::start(|_| crate::http::Response::new(403, ""));
        command
            .env("HTTPS_PROXY", dead_end.url())
            .env("HTTP_PROXY", dead_end.url());
        let output = command.output().expect("cosign starts");
        assert!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
    }
}
