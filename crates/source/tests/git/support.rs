//! What the tests share.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use hawser_source::{Credentials, Git, GitOptions, GitRequest, Reference, Snapshot, SourceError};
use manifest::tree::Entry;
use tempfile::TempDir;
use testkit::Repository;

pub const NEVER: Duration = Duration::from_secs(3600);
pub const OFTEN: Duration = Duration::from_millis(20);
const DEADLINE: Duration = Duration::from_secs(60);

pub struct World {
    pub git: Git,
    pub state: TempDir,
}

impl World {
    pub fn new() -> Self {
        Self::with(|_| {})
    }

    pub fn with(change: impl FnOnce(&mut GitOptions)) -> Self {
        let state = TempDir::with_prefix("state dir ").unwrap();
        let mut options = GitOptions {
            state_dir: state.path().to_owned(),
            first_retry: OFTEN,
            ..GitOptions::default()
        };
        change(&mut options);
        Self {
            git: Git::new(options),
            state,
        }
    }

    pub async fn fetch(&self, request: GitRequest) -> Snapshot {
        soon(self.git.fetch(request)).await.unwrap()
    }

    pub async fn error(&self, request: GitRequest) -> SourceError {
        soon(self.git.fetch(request)).await.unwrap_err()
    }

    /// The files below the state directory whose names end in `suffix`.
    pub fn stored(&self, suffix: &str) -> Vec<PathBuf> {
        let mut files = files_below(self.state.path());
        files.retain(|path| path.to_string_lossy().ends_with(suffix));
        files
    }

    pub fn mirrors(&self) -> usize {
        self.stored("/HEAD").len()
    }
}

fn files_below(directory: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(directory).into_iter().flatten().flatten();
    let paths = entries.map(|entry| entry.path());
    paths
        .flat_map(|path| {
            if path.is_dir() {
                files_below(&path)
            } else {
                vec![path]
            }
        })
        .collect()
}

pub async fn soon<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(DEADLINE, future)
        .await
        .expect("an answer before the deadline")
}

pub async fn until(condition: impl Fn() -> bool) {
    soon(async {
        while !condition() {
            tokio::time::sleep(OFTEN).await;
        }
    })
    .await;
}

/// A repository whose `main` has `a.yaml`, and that commit.
pub fn repository() -> (Repository, String) {
    let repository = Repository::start();
    let commit = repository.write("a.yaml", "one").commit("First");
    (repository, commit)
}

pub fn main_at(url: impl Into<String>) -> GitRequest {
    at(url, "branch=main")
}

/// `fields` is like `branch=main;commit=abc`.
pub fn at(url: impl Into<String>, fields: &str) -> GitRequest {
    let field = |name: &str| {
        let mut pairs = fields.split(';').filter_map(|pair| pair.split_once('='));
        pairs
            .find(|(key, _)| *key == name)
            .map(|(_, value)| value.to_owned())
    };
    GitRequest {
        url: url.into(),
        reference: Reference {
            branch: field("branch"),
            tag: field("tag"),
            semver: field("semver"),
            name: field("name"),
            commit: field("commit"),
        },
        ..GitRequest::default()
    }
}

pub fn secret(data: &[(&str, &str)]) -> BTreeMap<String, Vec<u8>> {
    data.iter()
        .map(|(key, value)| (key.to_string(), value.as_bytes().to_vec()))
        .collect()
}

pub fn with_secret(request: GitRequest, data: &[(&str, &str)]) -> GitRequest {
    let credentials = Credentials::from_secret(&secret(data)).unwrap();
    GitRequest {
        credentials,
        ..request
    }
}

pub fn text(snapshot: &Snapshot, path: &str) -> String {
    String::from_utf8(snapshot.tree.read(path).unwrap().to_vec()).unwrap()
}

/// Every file and symlink, in order, joined by spaces.
pub fn paths(snapshot: &Snapshot) -> String {
    fn walk(snapshot: &Snapshot, directory: &str) -> Vec<String> {
        let entries = snapshot.tree.list(directory).unwrap().into_iter();
        let paths = entries.flat_map(|(name, entry)| {
            let path = manifest::tree::join(directory, &name).unwrap();
            if entry == Entry::Directory {
                walk(snapshot, &path)
            } else {
                vec![path]
            }
        });
        paths.collect()
    }
    walk(snapshot, "").join(" ")
}

/// Bytes that do not compress.
pub fn noise(length: usize) -> Vec<u8> {
    let mut state = 0x9e37_79b9_7f4a_7c15_u64;
    let next = |_| {
        state ^= state << 13;
        state ^= state >> 7;
        state ^= state << 17;
        state as u8
    };
    (0..length).map(next).collect()
}

#[track_caller]
pub fn assert_says(error: &SourceError, part: &str) {
    assert!(error.message.contains(part), "'{part}' is not in: {error}");
}

/// Runs a program that the test cannot do without, and returns what it prints.
pub fn run(command: &mut std::process::Command) -> String {
    let output = command
        .output()
        .unwrap_or_else(|cause| panic!("{command:?} is needed: {cause}"));
    assert!(
        output.status.success(),
        "{command:?}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8_lossy(&output.stdout).trim().to_owned()
}

/// Makes the key `name` in `directory`, and returns its private and its public half.
pub fn ssh_key(directory: &Path, name: &str, passphrase: &str) -> (String, String) {
    let path = directory.join(name);
    let options = ["-q", "-t", "ed25519", "-a", "1", "-N", passphrase, "-f"];
    run(std::process::Command::new("ssh-keygen")
        .args(options)
        .arg(&path));
    let read = |path| std::fs::read_to_string(path).unwrap();
    (read(path.clone()), read(path.with_extension("pub")))
}

pub fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}
