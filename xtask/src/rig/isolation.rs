//! Moves a task into a network namespace that has only loopback.
//!
//! Argo CD's controller serves its metrics on every address, and no flag changes that.

use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};
use tools::{Tool, Toolbox};

/// Names the network namespace that the task has left.
const OUTSIDE: &str = "XTASK_LEFT_NETWORK";
const TOOLS: [Tool; 5] = [
    Tool::Etcd,
    Tool::KubeApiserver,
    Tool::KubeControllerManager,
    Tool::Helm,
    Tool::Kustomize,
];

fn network() -> Result<PathBuf> {
    std::fs::read_link("/proc/self/ns/net")
        .context("running Argo CD needs Linux's network namespaces")
}

pub fn is_isolated() -> bool {
    let outside = std::env::var_os(OUTSIDE);
    outside.is_some_and(|outside| network().is_ok_and(|own| own != outside))
}

/// Runs this command line again in there, with `--hawser` added if one was built for it.
pub fn isolate(built: Option<&Path>) -> Result<ExitCode> {
    // Nothing can be fetched afterwards.
    super::block_on(async {
        let toolbox = Toolbox::from_env()?;
        for tool in TOOLS {
            toolbox.path(tool).await?;
        }
        Ok(())
    })?;
    let mut again = Command::new("unshare");
    again
        .args(["--net", "--map-root-user", "sh", "-c"])
        .args([
            r#"PATH=$PATH:/usr/sbin:/sbin ip link set lo up && exec "$@""#,
            "sh",
        ])
        .arg(std::env::current_exe()?)
        .args(std::env::args_os().skip(1))
        .env(OUTSIDE, network()?);
    if let Some(binary) = built {
        again.arg("--hawser").arg(binary);
    }
    let status = again.status().context("cannot run unshare")?;
    let code = status.code().and_then(|code| u8::try_from(code).ok());
    Ok(ExitCode::from(code.unwrap_or(2)))
}
