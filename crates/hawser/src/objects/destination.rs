//! Connects to an Application's cluster by its Secret, as far as the user may read that.

use anyhow::{Context, Result, bail, ensure};
use api::argo::names::{LOCAL_SERVER, SECRET_TYPE};
use dialects::argo::clusters::client_config;
use dialects::argo::config::Entry;
use k8s_openapi::api::core::v1::Secret;
use kube::api::ListParams;
use kube::{Api, Client};
use serde_json::Value;

use super::server::in_time;
use super::text;

pub async fn connect(client: &Client, app: &Value) -> Result<Client> {
    let destination = &app["spec"]["destination"];
    let field = if text(&destination["name"]).is_empty() { "server" } else { "name" };
    let plain = |word: &str| word.trim().trim_end_matches('/').to_owned();
    let wanted = plain(text(&destination[field]));
    let namespace = (app["status"]["controllerNamespace"].as_str())
        .unwrap_or(text(&app["metadata"]["namespace"]));
    ensure!(super::is_namespace_name(namespace), "its status names no namespace");
    let secrets: Api<Secret> = Api::namespaced(client.clone(), namespace);
    let filter = ListParams::default().labels(&format!("{SECRET_TYPE}=cluster"));
    let listed = in_time(secrets.list(&filter)).await;
    let listed = listed.with_context(|| format!("cannot list the Secrets in {namespace}"))?;
    let mut entries = listed.items.iter().filter_map(|it| Entry::of(&serde_json::json!(it)));
    let Some(entry) = entries.find(|it| it.data.get(field).is_some_and(|it| plain(it) == wanted)) else {
        bail!("no Secret in {namespace} describes it");
    };
    if entry.data.get("server").is_some_and(|it| plain(it) == LOCAL_SERVER) {
        return Ok(client.clone());
    }
    let config = client_config(&entry).map_err(anyhow::Error::msg)?;
    // Whoever can write that Secret must not get to run a program on the user's machine.
    ensure!(
        config.auth_info.exec.is_none(),
        "its Secret gets credentials from a program, which this command does not run"
    );
    Client::try_from(config).context("cannot set up the connection")
}
