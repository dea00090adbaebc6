//! Adds what a ProviderConfig gives to a Workspace: its backend, its providers and its credentials.

use std::io::Read;
use std::sync::{Arc, LazyLock};

use api::terraform::{Credentials, ProviderConfigSpec};
use engine::Stall;
use engine::terraform::{CliConfig, Derived, File, Place, Setting, Text, Workspace};
use manifest::{Digest, ObjectId};
use regex::Regex;
use serde::Deserialize;
use serde_json::Value;

use crate::terraform::Settings;
use crate::terraform::shared::{config_id, denied, invalid, key_of, refuse, stall};

const CONFIGURATION_FILE: &str = "crossplane-provider-config.tf";
/// `initArgs` may name it.
const BACKEND_FILE: &str = "crossplane.remote.tfbackend";
const GIT_CREDENTIALS: &str = ".git-credentials";
const CLI_CONFIG: &str = ".terraformrc";
const MAX_FILE_SIZE: u64 = 1 << 20;

pub fn configure(
    workspace: &mut Workspace,
    id: &ObjectId,
    spec: &Value,
    settings: &Settings,
) -> Result<(), Stall> {
    let added = ProviderConfigSpec::deserialize(spec)
        .map_err(|error| invalid(format!("cannot read the spec: {error}")))
        .and_then(|spec| add(workspace, id, spec, settings));
    added.map_err(|it| stall(it.reason, format!("{id}: {}", it.message)))
}

fn add(
    workspace: &mut Workspace,
    id: &ObjectId,
    spec: ProviderConfigSpec,
    settings: &Settings,
) -> Result<(), Stall> {
    refuse(&[], &[("", &spec.unknown)])?;
    let mut put = |place, path: &str, text| {
        let path = path.to_owned();
        workspace.files.push(File { place, path, text });
    };
    for (index, credentials) in spec.credentials.iter().enumerate() {
        let field = format!("spec.credentials[{index}]");
        let name = credentials
            .filename
            .trim_end_matches('/')
            .rsplit('/')
            .next();
        let name = name
            .filter(|name| !["", ".", ".."].contains(name))
            .ok_or_else(|| invalid(format!("{field}.filename names no file")))?;
        let text = content(&field, credentials, &id.namespace, settings)?;
        if credentials.filename == GIT_CREDENTIALS {
            put(Place::Home, name, text.clone());
        } else if name == CLI_CONFIG {
            workspace.cli_config = Some(CliConfig::Text(text.clone()));
        }
        put(Place::Root, name, text);
    }
    if let Some(text) = &spec.configuration {
        put(Place::Root, CONFIGURATION_FILE, Text::Literal(text.clone()));
    }
    if let Some(text) = &spec.backend_file {
        let text = Text::Literal(text.clone());
        put(Place::Root, BACKEND_FILE, text.clone());
        workspace.state.settings.push(Setting::File(text));
    }
    if id.namespace.is_empty() {
        let texts = spec.configuration.iter().chain(&spec.backend_file);
        workspace.state.other_namespaces = texts.flat_map(|text| namespaces_in(text)).collect();
    }
    workspace.private_providers = spec.plugin_cache == Some(false);
    Ok(())
}

/// Whoever may write a ClusterProviderConfig may put its users' state in any namespace.
fn namespaces_in(hcl: &str) -> impl Iterator<Item = String> {
    static SETTING: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?m)^\s*namespace\s*=\s*"([a-z0-9-]+)""#).expect("a valid pattern")
    });
    SETTING.captures_iter(hcl).map(|found| found[1].to_owned())
}

/// `namespace` is the ProviderConfig's, and empty if it is cluster-scoped.
fn content(
    field: &str,
    credentials: &Credentials,
    namespace: &str,
    settings: &Settings,
) -> Result<Text, Stall> {
    let source = &*credentials.source;
    let lacks = |name: &str| invalid(format!("{field} has the source {source}, and no {name}"));
    match source {
        "None" => Ok(Text::Literal(String::new())),
        "Secret" => {
            let secret = credentials
                .secret_ref
                .as_ref()
                .ok_or_else(|| lacks("secretRef"))?;
            // As in the provider, the stated namespace counts only for a cluster-scoped one.
            let namespace = if namespace.is_empty() {
                &secret.namespace
            } else {
                namespace
            };
            Ok(key_of(
                config_id("Secret", namespace, &secret.name),
                &secret.key,
            ))
        }
        "Environment" | "Filesystem" if !settings.trusts(namespace) => Err(denied(
            format_args!("{field} has the source {source}, which is the controller's own"),
            namespace,
        )),
        "Environment" => {
            let name = credentials
                .env
                .as_ref()
                .ok_or_else(|| lacks("env"))?
                .name
                .clone();
            // The error of `var` would show the value.
            let missing = format!("the controller's environment has no variable {name}");
            Ok(own(format!("env {name}"), move || {
                std::env::var(&name).map_err(|_| missing.clone())
            }))
        }
        "Filesystem" => {
            let path = credentials
                .fs
                .as_ref()
                .ok_or_else(|| lacks("fs"))?
                .path
                .clone();
            Ok(own(format!("fs {path}"), move || {
                read(&path)
                    .map_err(|error| format!("cannot read the controller's file {path}: {error}"))
            }))
        }
        _ => Err(invalid(format!(
            "{field}.source is '{source}'; write None, Secret, Environment or Filesystem"
        ))),
    }
}

/// Read anew for each run, since a mounted token changes.
fn own(name: String, read: impl Fn() -> Result<String, String> + Send + Sync + 'static) -> Text {
    Text::Derived(Derived {
        id: Digest::of(name.as_bytes()),
        reads: Vec::new(),
        make: Arc::new(move |_| read()),
    })
}

fn read(path: &str) -> std::io::Result<String> {
    // Opening a pipe would block.
    let metadata = std::fs::metadata(path)?;
    if !metadata.is_file() || metadata.len() > MAX_FILE_SIZE {
        return Err(std::io::Error::other(
            "it is no regular file of up to 1 MiB",
        ));
    }
    let mut text = String::new();
    (std::fs::File::open(path)?.take(MAX_FILE_SIZE)).read_to_string(&mut text)?;
    Ok(text)
}
