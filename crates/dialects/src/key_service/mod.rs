//! Opens SOPS data keys that are not for age, by running the `sops` program.
//!
//! The program gets a file with one wrapped key and no values, and is asked to encrypt that key for
//! another recipient. It can use no credentials but those of the unit, and none of them is written
//! to disk.

mod credentials;

use std::sync::OnceLock;
use std::time::Duration;

use render::{KeyService, WrappedKey};
use serde_json::{Value, json};
use tools::{Run, Tool, Toolbox};

pub use self::credentials::Credentials;

/// The render that waits for it takes up one of a few places.
const DEADLINE: Duration = Duration::from_secs(20);
const LONGEST_CAUSE: usize = 400;

/// These say how to reach a service, and not who is asking.
const NETWORK_SETTINGS: [&str; 9] = [
    "HTTPS_PROXY",
    "https_proxy",
    "NO_PROXY",
    "no_proxy",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "VAULT_CACERT",
    "VAULT_CAPATH",
    "SOPS_HC_VAULT_ALLOWLIST",
];

#[derive(Default)]
pub struct SopsProgram {
    toolbox: OnceLock<Result<Toolbox, String>>,
}

impl KeyService for SopsProgram {
    /// Renders run on the runtime's blocking threads.
    fn rewrap(&self, key: &WrappedKey, recipient: &str) -> Result<String, String> {
        let credentials = Credentials::for_key(key)?;
        tokio::runtime::Handle::current()
            .block_on(self.run(key, &credentials, recipient))
            .map_err(|cause| summary(&render::mask(&cause, credentials.secrets.iter())))
    }
}

impl SopsProgram {
    async fn run(
        &self,
        key: &WrappedKey<'_>,
        credentials: &Credentials,
        recipient: &str,
    ) -> Result<String, String> {
        let toolbox = self
            .toolbox
            .get_or_init(|| Toolbox::from_env().map_err(text));
        let program = toolbox.as_ref()?.path(Tool::Sops).await.map_err(text)?;
        let home = tempfile::tempdir().map_err(text)?;
        let (config, file) = (home.path().join("config"), home.path().join("key.json"));
        let rules = json!({"creation_rules": [{"age": recipient}]});
        std::fs::write(&config, rules.to_string()).map_err(text)?;
        std::fs::write(&file, file_for(key).to_string()).map_err(text)?;
        // sops reads this kind of key ring by itself, so there is no gpg and no agent.
        std::os::unix::fs::symlink(credentials::INPUT, home.path().join("secring.gpg"))
            .map_err(text)?;

        let run = Run::new(program)
            .args(["--config", "config", "updatekeys", "--yes", "key.json"])
            .current_dir(&home)
            // A version manager's script needs this one.
            .inherit(&["PATH"])
            .inherit(&NETWORK_SETTINGS)
            .env("HOME", home.path())
            .env("GNUPGHOME", home.path())
            .env("SOPS_GPG_EXEC", "/dev/null")
            .stdin(credentials.input.clone())
            .deadline(DEADLINE)
            .max_output(1 << 20);
        let variables = credentials.variables.iter();
        let run = variables.fold(run, |run, (name, value)| run.env(name, value));
        let output = run.output().await.map_err(text)?;
        if !output.status.success() {
            return Err(String::from_utf8_lossy(&output.stderr).into_owned());
        }
        let written: Value =
            serde_json::from_slice(&std::fs::read(file).map_err(text)?).map_err(text)?;
        let wrapped = written["sops"]["age"][0]["enc"].as_str();
        Ok(wrapped.ok_or("sops returned no key")?.to_owned())
    }
}

fn text(error: impl ToString) -> String {
    error.to_string()
}

fn file_for(key: &WrappedKey) -> Value {
    let mut entry = key.entry.clone();
    // A profile is a name on the machine of whoever encrypted the file.
    if let Some(fields) = entry.as_object_mut() {
        fields.shift_remove("aws_profile");
    }
    json!({"sops": {
        key.kind.field(): [entry],
        "lastmodified": "2000-01-01T00:00:00Z",
        "mac": "",
        "version": "3.13.0",
    }})
}

/// sops draws a tree of what it tried, between two paragraphs that always say the same.
fn summary(printed: &str) -> String {
    let branches = printed.lines().filter_map(|line| {
        let line = line.trim_start();
        line.strip_prefix("- | ").or(line.strip_prefix("| "))
    });
    let mut words: Vec<&str> = branches.flat_map(str::split_whitespace).collect();
    if words.is_empty() {
        words.extend(printed.split_whitespace());
    }
    let line = words.join(" ");
    let line = line
        .split("; GnuPG binary error")
        .next()
        .unwrap_or_default();
    line.chars().take(LONGEST_CAUSE).collect()
}
