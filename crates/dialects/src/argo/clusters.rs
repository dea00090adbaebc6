//! Finds an Application's cluster among the Secrets, and keeps one connection for each credential.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Weak};

use api::argo::Destination;
use api::argo::names::{LOCAL_NAME, LOCAL_SERVER};
use engine::{Cluster, Engine};
use futures::FutureExt;
use kube::config::KubeConfigOptions;
use manifest::{Digest, Hasher};
use parking_lot::Mutex;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::config::{Config, Entry};

#[derive(Clone, Copy)]
pub struct Found<'a> {
    pub name: &'a str,
    pub server: &'a str,
    pub secret: Option<&'a Entry>,
}

impl<'a> Found<'a> {
    fn of(secret: &'a Entry) -> Self {
        Self {
            name: secret.get("name").trim(),
            server: plain(secret.get("server")),
            secret: Some(secret),
        }
    }

    pub fn is_local(&self) -> bool {
        self.server == LOCAL_SERVER
    }

    /// The only ones that the credential is for. Empty is all.
    pub fn namespaces(&self) -> Vec<String> {
        let list = self.secret.map_or("", |it| it.get("namespaces")).split(',');
        let names = list.map(str::trim).filter(|it| !it.is_empty());
        names.map(str::to_owned).collect()
    }
}

fn plain(server: &str) -> &str {
    server.trim().trim_end_matches('/')
}

/// Those that have a Secret.
pub fn all(config: &Config) -> impl Iterator<Item = Found<'_>> {
    let secrets = config.secrets.values();
    secrets.filter(|it| it.kind == "cluster").map(Found::of)
}

pub fn find<'a>(config: &'a Config, destination: &Destination) -> Result<Found<'a>, String> {
    let (name, server) = (&*destination.name, plain(&destination.server));
    if name.is_empty() == server.is_empty() {
        return Err("spec.destination needs either a server or a name".to_owned());
    }
    let local = Found {
        name: LOCAL_NAME,
        server: LOCAL_SERVER,
        secret: None,
    };
    let local = (!all(config).any(|it| it.is_local())).then_some(local);
    let mut fitting = all(config).chain(local).filter(|it| match name {
        "" => it.server == server,
        name => it.name == name,
    });
    let (namespace, wanted) = (&config.namespace, format!("{name}{server}"));
    let found = fitting.next().ok_or_else(|| {
        format!("no Secret in {namespace} describes the cluster '{wanted}'; add one, or correct spec.destination")
    })?;
    if let Some(other) = fitting.find(|it| it.server != found.server) {
        let (first, second) = (found.server, other.server);
        return Err(format!(
            "both {first} and {second} are named '{name}'; rename one in its Secret"
        ));
    }
    if found.is_local() && config.setting("cluster.inClusterEnabled") == "false" {
        return Err("cluster.inClusterEnabled in argocd-cm rules this cluster out".to_owned());
    }
    Ok(found)
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Access {
    username: Option<String>,
    password: Option<String>,
    bearer_token: Option<String>,
    tls_client_config: Option<Tls>,
    proxy_url: Option<String>,
    #[serde(rename = "disableCompression")]
    _disable_compression: Option<IgnoredAny>,
    #[serde(flatten)]
    others: BTreeMap<String, Value>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Tls {
    insecure: bool,
    server_name: Option<String>,
    ca_data: Option<String>,
    cert_data: Option<String>,
    key_data: Option<String>,
}

impl Access {
    /// No error quotes the text, which holds the credential.
    fn of(secret: &Entry) -> Result<Self, String> {
        let text = Some(secret.get("config").trim()).filter(|it| !it.is_empty());
        let access: Self = serde_json::from_str(text.unwrap_or("{}")).map_err(|error| {
            let (line, column) = (error.line(), error.column());
            fault(
                secret,
                &format!("config is not what Argo CD reads, at line {line}, column {column}"),
            )
        })?;
        let refused = ["awsAuthConfig", "execProviderConfig"].into_iter();
        match refused
            .into_iter()
            .find(|key| access.others.get(*key).is_some_and(|it| !it.is_null()))
        {
            Some(key) => Err(fault(
                secret,
                &format!(
                    "this version of hawser does not support {key}; use a bearerToken or a client certificate"
                ),
            )),
            None => Ok(access),
        }
    }
}

fn fault(secret: &Entry, cause: &str) -> String {
    format!("the cluster's Secret {}: {cause}", secret.name)
}

fn filled(field: Option<String>) -> Option<String> {
    field.filter(|text| !text.is_empty())
}

pub fn client_config(secret: &Entry) -> Result<kube::Config, String> {
    let access = Access::of(secret)?;
    let tls = access.tls_client_config.unwrap_or_default();
    let server = plain(secret.get("server"));
    let scheme = if server.contains("://") {
        ""
    } else {
        "https://"
    };
    let kubeconfig = json!({
        "current-context": "it",
        "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
        "clusters": [{"name": "it", "cluster": {
            "server": format!("{scheme}{server}"),
            "insecure-skip-tls-verify": tls.insecure,
            "tls-server-name": filled(tls.server_name),
            "certificate-authority-data": filled(tls.ca_data),
            "proxy-url": filled(access.proxy_url),
        }}],
        "users": [{"name": "it", "user": {
            "username": filled(access.username),
            "password": filled(access.password),
            "token": filled(access.bearer_token).map(|it| it.trim().to_owned()),
            "client-certificate-data": filled(tls.cert_data),
            "client-key-data": filled(tls.key_data),
        }}],
    });
    let options = KubeConfigOptions::default();
    // With no file and no program to wait for, it is ready at once.
    let config = serde_json::from_value(kubeconfig)
        .ok()
        .and_then(|kubeconfig| {
            (kube::Config::from_custom_kubeconfig(kubeconfig, &options).now_or_never())?.ok()
        });
    config.ok_or_else(|| {
        fault(
            secret,
            "check server, proxyUrl and caData, which is PEM in base64",
        )
    })
}

#[derive(Default)]
pub struct Connections(Mutex<HashMap<Digest, Weak<Cluster>>>);

impl Connections {
    /// `None` for the cluster that holds the Applications.
    pub fn to(&self, found: &Found<'_>, engine: &Engine) -> Result<Option<Arc<Cluster>>, String> {
        let Some(secret) = found.secret else {
            return Ok(None);
        };
        if found.is_local() {
            let access = Access::of(secret)?;
            // Going on as ourselves would give the Application more rights than were meant.
            return match filled(access.bearer_token).or(filled(access.username)) {
                Some(_) => Err(fault(
                    secret,
                    "this version of hawser does not support a login for its own cluster; use destinationServiceAccounts",
                )),
                None => Ok(None),
            };
        }
        let mut key = Hasher::default();
        key.part(found.name)
            .part(found.server)
            .part(secret.get("config"));
        let (key, mut open) = (key.finish(), self.0.lock());
        if let Some(cluster) = open.get(&key).and_then(Weak::upgrade) {
            return Ok(Some(cluster));
        }
        let client = engine::cluster::client(client_config(secret)?)
            .map_err(|_| fault(secret, "its token or its certificates cannot be used"))?;
        let name = Some(found.name).filter(|it| !it.is_empty());
        let cluster = engine.connect(client, name.unwrap_or(found.server));
        open.retain(|_, it| it.strong_count() > 0);
        open.insert(key, Arc::downgrade(&cluster));
        Ok(Some(cluster))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn secret(name: &str, server: &str, config: &str) -> Entry {
        let data = [("name", name), ("server", server), ("config", config)];
        Entry {
            name: format!("{name}-{}", server.len()),
            kind: "cluster".into(),
            data: data.map(|(key, value)| (key.into(), value.into())).into(),
            ..Entry::default()
        }
    }

    #[test]
    fn a_destination_names_exactly_one_cluster() {
        let secrets = [
            ("edge", "https://a/"),
            ("twin", "https://b"),
            ("twin", "https://cc"),
        ];
        let secrets = secrets.map(|(name, server)| secret(name, server, ""));
        let config = Config {
            secrets: secrets.map(|it| (it.name.clone(), it)).into(),
            ..Config::default()
        };
        for (name, server, want) in [
            ("edge", "", "https://a"),
            ("", "https://a/", "https://a"),
            (LOCAL_NAME, "", LOCAL_SERVER),
            ("", LOCAL_SERVER, LOCAL_SERVER),
            ("edge", "https://a", "spec.destination needs either"),
            ("", "", "spec.destination needs either"),
            ("twin", "", "both "),
            ("other", "", "no Secret in"),
        ] {
            let destination = Destination {
                name: name.into(),
                server: server.into(),
                namespace: String::new(),
            };
            let got = find(&config, &destination).map_or_else(|why| why, |it| it.server.into());
            assert!(got.starts_with(want), "{name} {server}: {got}");
        }
    }

    #[test]
    fn a_faulty_secret_is_named_and_not_quoted() {
        for (config, want) in [
            (r#"{"tlsClientConfig": "hunter2"}"#, "at line 1"),
            (r#"{"tlsClientConfig": {"caData": "hunter2!"}}"#, "caData"),
            (
                r#"{"execProviderConfig": {"command": "hunter2"}}"#,
                "execProviderConfig",
            ),
        ] {
            let message = client_config(&secret("edge", "https://a", config)).unwrap_err();
            assert!(
                message.contains(want) && message.contains("edge-9"),
                "{message}"
            );
            assert!(!message.contains("hunter2"), "{message}");
        }
    }
}
