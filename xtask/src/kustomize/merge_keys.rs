//! `merge-keys`: writes the table of scopes and merge keys for built-in kinds.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};

use super::process::workspace;

const TABLE: &str = "crates/kustomize/src/schema/merge-keys.txt";

#[derive(clap::Args)]
pub struct Args {
    /// The OpenAPI v2 document of Kubernetes 1.21.2, the version that kustomize 5.8.1 embeds:
    /// a server's /openapi/v2, or api/openapi-spec/swagger.json of that release
    document: PathBuf,
}

pub fn run(args: Args) -> Result<()> {
    let document = fs::read(&args.document)
        .with_context(|| format!("cannot read {}", args.document.display()))?;
    let table = kustomize::merge_key_table(&document)?;
    let heading = "# Written by `cargo xtask merge-keys`. The format is in table.rs.\n";
    Ok(fs::write(
        workspace().join(TABLE),
        format!("{heading}{table}"),
    )?)
}
