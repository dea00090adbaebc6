//! Tokens, the serving certificate, and the kubeconfigs made of them.

use std::fs::{self, File};
use std::io::Read;
use std::path::Path;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use kube::Config;
use kube::config::KubeConfigOptions;
use serde_json::{Value, json};

use super::StartError;
use super::data_dir::{CERT, DataDir, KEY, TOKENS};

const ADMIN: &str = "admin";
pub(super) const MANAGER: &str = "system:kube-controller-manager";
pub(super) const NODE: &str = "system:hawser-simulated-node";

/// The API server signs its own certificate for a year, and never renews it.
const RENEW_AFTER: Duration = Duration::from_secs(300 * 24 * 60 * 60);

#[derive(Clone, Copy)]
pub(super) enum Identity<'a> {
    Admin,
    AdminAs(&'a str),
    Manager,
    Node,
}

/// One random token for each user. All of them are administrators.
pub(super) struct Credentials {
    admin: String,
    manager: String,
    node: String,
}

impl Credentials {
    pub(super) fn load_or_create(dir: &DataDir) -> Result<Self, StartError> {
        let saved = fs::read_to_string(dir.path(TOKENS)).unwrap_or_default();
        let token = |user| saved_token(&saved, user).map_or_else(random_token, Ok);
        let (admin, manager, node) = (token(ADMIN)?, token(MANAGER)?, token(NODE)?);
        let lines = [(&admin, ADMIN), (&manager, MANAGER), (&node, NODE)]
            .map(|(token, user)| format!("{token},{user},{user},system:masters\n"));
        dir.write(TOKENS, lines.concat())?;
        Ok(Self {
            admin,
            manager,
            node,
        })
    }

    pub(super) fn write_kubeconfig(
        &self,
        dir: &DataDir,
        name: &str,
        port: u16,
        identity: Identity,
    ) -> Result<(), StartError> {
        dir.write(
            name,
            format!("{:#}\n", self.kubeconfig(dir, port, identity)?),
        )
    }

    pub(super) async fn config(
        &self,
        dir: &DataDir,
        port: u16,
        identity: Identity<'_>,
    ) -> Result<Config, StartError> {
        let kubeconfig = serde_json::from_value(self.kubeconfig(dir, port, identity)?)
            .map_err(|error| StartError::Client(error.to_string()))?;
        let mut config = Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default())
            .await
            .map_err(|error| StartError::Client(error.to_string()))?;
        // kube would send even loopback traffic through HTTPS_PROXY.
        config.proxy_url = None;
        Ok(config)
    }

    fn kubeconfig(
        &self,
        dir: &DataDir,
        port: u16,
        identity: Identity,
    ) -> Result<Value, StartError> {
        let cert = dir.path(CERT);
        let cert = fs::read(&cert).map_err(StartError::at(&cert))?;
        let user = match identity {
            Identity::Admin => json!({"token": self.admin}),
            Identity::AdminAs(user) => {
                json!({"token": self.admin, "as": user, "as-groups": ["system:masters"]})
            }
            Identity::Manager => json!({"token": self.manager}),
            Identity::Node => json!({"token": self.node}),
        };
        let name = "hawser-local";
        Ok(json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": name,
            "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
            "users": [{"name": name, "user": user}],
            "clusters": [{"name": name, "cluster": {
                "server": format!("https://127.0.0.1:{port}"),
                "certificate-authority-data": BASE64_STANDARD.encode(cert),
                "disable-compression": true,
            }}],
        }))
    }
}

/// Removes a certificate that is old or half written, so that the API server makes a new one.
pub(super) fn discard_unusable_certificate(dir: &DataDir) -> Result<(), StartError> {
    let usable = |name| {
        dir.path(name).metadata().is_ok_and(|file| {
            let age = file.modified().ok().and_then(|time| time.elapsed().ok());
            file.len() > 0 && age.unwrap_or_default() < RENEW_AFTER
        })
    };
    if !(usable(CERT) && usable(KEY)) {
        dir.remove(CERT)?;
        dir.remove(KEY)?;
    }
    Ok(())
}

fn saved_token(file: &str, user: &str) -> Option<String> {
    file.lines().find_map(|line| {
        let mut fields = line.split(',');
        let token = fields.next().filter(|token| token.len() == 64)?;
        (fields.next()? == user).then(|| token.to_owned())
    })
}

fn random_token() -> Result<String, StartError> {
    let (source, mut bytes) = (Path::new("/dev/urandom"), [0; 32]);
    File::open(source)
        .and_then(|mut file| file.read_exact(&mut bytes))
        .map_err(StartError::at(source))?;
    Ok(hex::encode(bytes))
}

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use super::*;

    #[test]
    fn a_certificate_is_kept_only_while_it_is_whole_and_young() {
        let root = tempfile::tempdir().unwrap();
        let dir = DataDir::open(root.path()).unwrap();
        for (key, age, kept) in [
            ("key", Duration::ZERO, true),
            ("", Duration::ZERO, false),
            ("key", RENEW_AFTER * 2, false),
        ] {
            dir.write(CERT, "cert").unwrap();
            dir.write(KEY, key).unwrap();
            File::open(dir.path(CERT))
                .unwrap()
                .set_modified(SystemTime::now() - age)
                .unwrap();
            discard_unusable_certificate(&dir).unwrap();
            assert_eq!([CERT, KEY].map(|name| dir.path(name).exists()), [kept; 2]);
        }
    }
}
