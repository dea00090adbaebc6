//! The `helm` program, run as a user would by hand.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, ensure};
use tempfile::TempDir;
use tools::{Run, Tool, Toolbox};

const DEADLINE: Duration = Duration::from_secs(120);

pub struct Helm {
    pub program: PathBuf,
    home: TempDir,
}

impl Helm {
    pub async fn find() -> Result<Self> {
        Ok(Self {
            program: Toolbox::from_env()?.path(Tool::Helm).await?,
            home: TempDir::with_prefix("helm-")?,
        })
    }

    pub async fn run(&self, kubeconfig: &Path, namespace: &str, args: &[&str]) -> Result<()> {
        let output = Run::new(&self.program)
            .args(args)
            .args(["--namespace", namespace, "--kubeconfig"])
            .arg(kubeconfig)
            .env("HOME", self.home.path())
            .deadline(DEADLINE)
            .output()
            .await?;
        let (line, complaint) = (args.join(" "), String::from_utf8_lossy(&output.stderr));
        ensure!(output.status.success(), "`helm {line}` failed: {complaint}");
        Ok(())
    }
}
