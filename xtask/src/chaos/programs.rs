//! Gives the controller Helm, OpenTofu and one provider, so that it fetches nothing.

use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::Result;
use tools::{Tool, Toolbox};

pub struct Programs {
    pub search_path: OsString,
    pub cli_config: PathBuf,
    /// Has a line for each plan file that `tofu` was to show or to apply: that word, and a checksum.
    pub plan_journal: PathBuf,
}

impl Programs {
    pub async fn set_up(directory: &Path) -> Result<Self> {
        let (toolbox, bin) = (Toolbox::from_env()?, directory.join("bin"));
        fs::create_dir_all(&bin)?;
        symlink(toolbox.path(Tool::Helm).await?, bin.join("helm"))?;

        let (tofu, plan_journal) = (toolbox.path(Tool::Tofu).await?, directory.join("plans"));
        let witness = format!(
            r#"#!/bin/sh
for last; do :; done
case "$* " in
show*" -json "* | "apply "*) echo "$1 $(cksum <"$last")" >>{plan_journal:?} ;;
esac
exec {tofu:?} "$@"
"#
        );
        fs::write(&plan_journal, "")?;
        fs::write(bin.join("tofu"), witness)?;
        fs::set_permissions(bin.join("tofu"), fs::Permissions::from_mode(0o755))?;

        let provider = toolbox.program(Tool::LocalProvider).await?;
        let (mirror, cli_config) = (directory.join("mirror"), directory.join("cli.tfrc"));
        let platform = match std::env::consts::ARCH {
            "x86_64" => "amd64",
            _ => "arm64",
        };
        let package = mirror.join(format!(
            "registry.opentofu.org/hashicorp/local/{}/linux_{platform}",
            provider.version
        ));
        fs::create_dir_all(&package)?;
        fs::copy(provider.path, package.join(Tool::LocalProvider.name()))?;
        let source = format!("filesystem_mirror {{\n    path = {mirror:?}\n  }}");
        let text = format!("provider_installation {{\n  {source}\n}}\n");
        fs::write(&cli_config, text)?;

        let others = std::env::var_os("PATH").unwrap_or_default();
        let all = [bin].into_iter().chain(std::env::split_paths(&others));
        Ok(Self {
            search_path: std::env::join_paths(all)?,
            cli_config,
            plan_journal,
        })
    }
}
