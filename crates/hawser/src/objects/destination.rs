//! Connects to an Application's cluster by its Secret, as far as the user may read that.

use anyhow::{Context, Error, Result, ensure};
use api::argo::Destination;
use api::argo::names::SECRET_TYPE;
use dialects::argo::clusters::{client_config, find};
use dialects::argo::config::{Config, Entry};
use k8s_openapi::api::core::v1::Secret;
use kube::api::ListParams;
use kube::{Api, Client};
use serde_json::{Value, json};

use super::server::in_time;
use super::{is_namespace_name, text};

pub async fn connect(client: &Client, app: &Value) -> Result<Client> {
    let destination: Destination = serde_json::from_value(app["spec"]["destination"].clone())?;
    let namespace = (app["status"]["controllerNamespace"].as_str())
        .unwrap_or(text(&app["metadata"]["namespace"]));
    ensure!(
        is_namespace_name(namespace),
        "its status names no namespace"
    );
    let secrets: Api<Secret> = Api::namespaced(client.clone(), namespace);
    let filter = ListParams::default().labels(&format!("{SECRET_TYPE}=cluster"));
    let listed = in_time(secrets.list(&filter)).await;
    let listed = listed.with_context(|| format!("cannot list the Secrets in {namespace}"))?;
    let entries = listed.items.iter().filter_map(|it| Entry::of(&json!(it)));
    let config = Config {
        namespace: namespace.into(),
        secrets: entries.map(|it| (it.name.clone(), it)).collect(),
        ..Config::default()
    };
    let cluster = find(&config, &destination).map_err(Error::msg)?;
    let Some(secret) = cluster.secret.filter(|_| !cluster.is_local()) else {
        return Ok(client.clone());
    };
    let access = client_config(secret).map_err(Error::msg)?;
    // Whoever can write that Secret must not get to run a program on the user's machine.
    ensure!(
        access.auth_info.exec.is_none(),
        "its Secret gets credentials from a program, which this command does not run"
    );
    Client::try_from(access).context("cannot set up the connection")
}
