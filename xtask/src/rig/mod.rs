//! Runs hawser, Flux or Argo CD as plain processes against a throwaway cluster.

pub mod argo;
mod contender;
mod helm;
mod isolation;
mod requests;

use std::future::Future;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use local::ControlPlane;
use manifest::yaml::{self, Scalars};
use serde_json::Value;

pub use argo::Argo;
pub use contender::{Contender, Launch, command};
pub use helm::Helm;
pub use isolation::{is_isolated, isolate};
pub use requests::{Collection, Requests, Write};

pub const REQUESTED_AT: &str = "reconcile.fluxcd.io/requestedAt";

pub fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::runtime::Runtime::new()?.block_on(work)
}

/// The hawser binary that the user named, or else one built now with this Cargo profile.
pub fn hawser_binary(given: Option<PathBuf>, profile: &str) -> Result<PathBuf> {
    if let Some(path) = given {
        return existing(&path);
    }
    let cargo = std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into());
    let output = Command::new(cargo)
        .args(["build", "--bin=hawser", "--profile", profile])
        .arg("--message-format=json-render-diagnostics")
        .current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/.."))
        .stderr(Stdio::inherit())
        .output()
        .context("cannot run cargo")?;
    ensure!(output.status.success(), "hawser does not build");
    String::from_utf8_lossy(&output.stdout)
        .lines()
        .filter_map(|line| serde_json::from_str::<Value>(line).ok())
        .find_map(|message| message["executable"].as_str().map(PathBuf::from))
        .context("cargo named no executable")
}

/// The absolute path of a file that must be there.
pub fn existing(path: &Path) -> Result<PathBuf> {
    path.canonicalize()
        .with_context(|| format!("cannot find {}", path.display()))
}

/// A new cluster that serves the contender's CRDs.
pub async fn cluster_for(contender: &Contender) -> Result<ControlPlane> {
    let crds = contender.crds()?;
    let cluster = tokio::task::spawn_blocking(local::testing::own).await?;
    Requests::new(cluster.client()).install(&crds).await?;
    Ok(cluster)
}

pub fn parse_yaml(text: &[u8], file: &str) -> Result<Vec<Value>> {
    let documents = yaml::load_json(text, file, Scalars::Kubectl)
        .map_err(|error| anyhow::anyhow!("{file}: {error}"))?;
    Ok(documents.into_iter().map(|it| it.value).collect())
}

pub fn yaml_stream(objects: impl IntoIterator<Item = Value>) -> String {
    let documents = objects.into_iter().map(|it| yaml::to_string(&it));
    documents.collect::<Vec<_>>().join("---\n")
}
