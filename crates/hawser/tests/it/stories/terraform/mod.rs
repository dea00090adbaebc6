//! The Terraform driver, with the real `tofu`. Its only provider comes from a mirror on disk.
#![allow(dead_code)]

use std::path::{Path, PathBuf};

use tools::{Tool, Toolbox};

/// A CLI configuration under which `tofu` finds the provider `local`, and asks no registry.
pub async fn cli_config() -> PathBuf {
    static CONFIG: tokio::sync::OnceCell<PathBuf> = tokio::sync::OnceCell::const_new();
    let make = async || {
        let tools = Toolbox::from_env().unwrap();
        tools.path(Tool::Tofu).await.unwrap();
        let provider = tools.path(Tool::LocalProvider).await.unwrap();
        let mirror = Path::new(env!("CARGO_TARGET_TMPDIR")).join("providers");
        let directory = mirror.join("registry.opentofu.org/hashicorp/local/2.9.0/linux_amd64");
        let copy = directory.join(Tool::LocalProvider.name());
        std::fs::create_dir_all(&directory).unwrap();
        // By another process, since a file that this one has open for writing cannot be run.
        if !copy.exists() {
            let copied = std::process::Command::new("cp")
                .arg(provider)
                .arg(copy)
                .status();
            assert!(copied.unwrap().success());
        }
        let config = mirror.with_extension("tfrc");
        let text = format!(
            "provider_installation {{\n  filesystem_mirror {{\n    path = {mirror:?}\n  }}\n}}\n"
        );
        std::fs::write(&config, text).unwrap();
        config
    };
    CONFIG.get_or_init(make).await.clone()
}
