//! Finds the Secrets that fit a repository, and turns their keys into a way to reach it.

use std::collections::BTreeMap;

use render::ConfigData;
use source::chart::Repository;
use source::oci::{Access, Keychain};
use source::{Connection, Credentials, SourceError};

use super::check_repository;
use crate::argo::config::{Config, Entry, Pairs};

const REPOSITORY: &str = "repository";
const TEMPLATE: &str = "repo-creds";
/// With any of these, a repository takes nothing from a template.
const CREDENTIALS: [&str; 8] = [
    "username",
    "password",
    "bearerToken",
    "sshPrivateKey",
    "tlsClientCertData",
    "githubAppPrivateKey",
    "useAzureWorkloadIdentity",
    "azureServicePrincipalClientSecret",
];
/// Each is the beginning of a key.
const UNSUPPORTED: [&str; 4] = [
    "enableLfs",
    "gcpServiceAccountKey",
    "useAzureWorkloadIdentity",
    "azureServicePrincipal",
];
/// Argo's keys, and those under which the `source` crate reads them.
const RENAMED: [(&str, &str); 4] = [
    ("sshPrivateKey", "identity"),
    ("tlsClientCertData", "tls.crt"),
    ("tlsClientCertKey", "tls.key"),
    ("githubAppEnterpriseBaseUrl", "githubAppBaseURL"),
];
const LOGIN: [&str; 2] = ["username", "password"];
const CERTIFICATE: [&str; 2] = ["tlsClientCertData", "tlsClientCertKey"];
const GITHUB_APP: [&str; 4] = [
    "githubAppID",
    "githubAppPrivateKey",
    "githubAppInstallationID",
    "githubAppEnterpriseBaseUrl",
];

/// The part of the settings that is about repositories.
#[derive(Default)]
pub struct Keyring {
    /// Grows with each change.
    pub edition: u64,
    /// Each with its URL as [`comparable`] gives it.
    secrets: Vec<(String, Entry)>,
    known_hosts: String,
    authorities: Pairs,
}

/// All that is known about one repository.
pub struct Keys<'a> {
    keyring: &'a Keyring,
    url: &'a str,
    /// An earlier one wins.
    secrets: Vec<&'a Entry>,
}

/// Equal for two URLs that Argo CD takes for the same repository.
pub fn normalised(url: &str) -> String {
    let url = url.trim().to_lowercase();
    let url = match url.strip_prefix("ssh://") {
        Some(rest) => rest.to_owned(),
        None if is_ssh(&url) => url.replacen(':', "/", 1),
        None => url,
    };
    url.strip_suffix(".git").unwrap_or(&url).to_owned()
}

fn is_ssh(url: &str) -> bool {
    url.starts_with("ssh://") || !url.contains("://") && url.contains('@')
}

/// A registry is written both with and without its scheme.
fn comparable(url: &str) -> String {
    let url = normalised(url);
    url.strip_prefix("oci://").unwrap_or(&url).to_owned()
}

/// The host and the path, of a URL that [`check_repository`] accepts.
fn parts(url: &str) -> (&str, &str) {
    let rest = url.split_once("://").map_or(url, |(_, rest)| rest);
    let (server, path) = rest.split_once('/').unwrap_or((rest, ""));
    let server = server.rsplit('@').next().unwrap_or_default();
    let end = server
        .rfind(']')
        .map_or(server.find(':'), |at| Some(at + 1));
    (&server[..end.unwrap_or(server.len())], path)
}

/// `https://git.example.com` must not lend its password to `https://git.example.com.evil.org`.
fn covers(prefix: &str, url: &str) -> bool {
    url.starts_with(prefix) && parts(prefix).0 == parts(url).0
}

fn is_on(value: &str) -> bool {
    ["true", "t", "1"].contains(&&*value.trim().to_lowercase())
}

fn is_set(value: &str) -> bool {
    !["", "false", "f", "0"].contains(&&*value.trim().to_lowercase())
}

pub fn in_argo_s_words(message: &str) -> String {
    let renamed = RENAMED
        .iter()
        .fold(message.to_owned(), |text, (key, ours)| {
            text.replace(&format!("'{ours}'"), &format!("'{key}'"))
        });
    renamed.replace(
        "the Secret needs 'known_hosts'",
        "argocd-ssh-known-hosts-cm needs a host key",
    )
}

fn secrets_of(config: &Config) -> impl Iterator<Item = &Entry> {
    (config.secrets.values()).filter(|secret| [REPOSITORY, TEMPLATE].contains(&&*secret.kind))
}

impl Keyring {
    pub fn of(config: &Config, edition: u64) -> Self {
        let secrets = secrets_of(config).map(|it| (comparable(it.get("url")), it.clone()));
        Self {
            edition,
            secrets: secrets.collect(),
            known_hosts: config.known_hosts.clone(),
            authorities: config.authorities.clone(),
        }
    }

    pub fn is_that_of(&self, config: &Config) -> bool {
        (&self.known_hosts, &self.authorities) == (&config.known_hosts, &config.authorities)
            && secrets_of(config).eq(self.secrets.iter().map(|(_, secret)| secret))
    }

    /// Those of the project first, and none of another.
    fn repositories<'a>(&'a self, project: &str) -> Vec<&'a (String, Entry)> {
        let of = |project: &str| -> Vec<&'a (String, Entry)> {
            let fits = |it: &Entry| it.kind == REPOSITORY && it.get("project") == project;
            self.secrets.iter().filter(|(_, it)| fits(it)).collect()
        };
        [of(project), of("")].concat()
    }

    pub fn keys<'a>(&'a self, url: &'a str, project: &str) -> Keys<'a> {
        let wanted = comparable(url);
        let is_same = |known: &str| known.trim_end_matches('/') == wanted.trim_end_matches('/');
        let mut repositories = self.repositories(project).into_iter();
        let own = repositories.find(|(known, _)| is_same(known));
        let own = own.map(|(_, secret)| secret);
        let is_complete = own.is_some_and(|it| CREDENTIALS.iter().any(|key| is_set(it.get(key))));
        let templates = (self.secrets.iter().rev())
            .filter(|(prefix, it)| !is_complete && it.kind == TEMPLATE && covers(prefix, &wanted));
        let template = templates.max_by_key(|(prefix, _)| prefix.len());
        Keys {
            keyring: self,
            secrets: own.into_iter().chain(template.map(|(_, it)| it)).collect(),
            url,
        }
    }

    /// A dependency in a registry also takes the login of a repository above it.
    pub fn keys_of_dependency<'a>(&'a self, url: &'a str, project: &str) -> Keys<'a> {
        let mut keys = self.keys(url, project);
        if keys.secrets.is_empty() && url.starts_with("oci://") {
            let (wanted, mut all) = (comparable(url), self.repositories(project).into_iter());
            let above = all.find(|(prefix, secret)| {
                (is_on(secret.get("enableOCI")) || secret.get("type") == "oci")
                    && covers(prefix, &wanted)
            });
            keys.secrets.extend(above.map(|(_, secret)| secret));
        }
        keys
    }

    pub fn no_keys<'a>(&'a self, url: &'a str) -> Keys<'a> {
        Keys {
            keyring: self,
            secrets: Vec::new(),
            url,
        }
    }

    pub fn url_named(&self, name: &str, project: &str) -> Option<&str> {
        let mut repositories = self.repositories(project).into_iter();
        let (_, secret) = repositories.find(|(_, secret)| secret.get("name").trim() == name)?;
        Some(secret.get("url").trim())
    }
}

impl Keys<'_> {
    fn get(&self, key: &str) -> &str {
        let mut values = self.secrets.iter().map(|secret| secret.get(key));
        values.find(|value| !value.is_empty()).unwrap_or_default()
    }

    fn host(&self) -> String {
        parts(&normalised(self.url)).0.to_owned()
    }

    /// Those of `keys` that have a value, as the `source` crate names them.
    fn data(&self, keys: &[&str]) -> ConfigData {
        let entry = |key: &&str| {
            let renamed = RENAMED.iter().find(|(argo, _)| argo == key);
            let name = renamed.map_or(*key, |(_, ours)| ours);
            (name.to_owned(), self.get(key).as_bytes().to_vec())
        };
        let entries = keys.iter().map(entry);
        entries.filter(|(_, value)| !value.is_empty()).collect()
    }

    fn certificates(&self) -> ConfigData {
        let mut data = self.data(&CERTIFICATE);
        let authority = self.keyring.authorities.get(&self.host());
        data.extend(authority.map(|pem| ("ca.crt".to_owned(), pem.clone().into_bytes())));
        data
    }

    fn proxy(&self) -> Option<ConfigData> {
        let (host, address) = (self.host(), self.get("proxy").trim());
        let exempts = |entry: &str| {
            let domain = parts(entry.trim()).0.trim_start_matches(['*', '.']);
            let is_within = (host.strip_suffix(&domain.to_lowercase()))
                .is_some_and(|rest| rest.is_empty() || rest.ends_with('.'));
            entry.trim() == "*" || is_within
        };
        (!address.is_empty() && !self.get("noProxy").split(',').any(exempts))
            .then(|| BTreeMap::from([("address".to_owned(), address.into())]))
    }

    fn is_insecure(&self) -> bool {
        is_on(self.get("insecure")) || is_on(self.get("insecureIgnoreHostKey"))
    }

    /// Refuses a misleading URL and the keys that we lack, and names the Secrets in an error.
    fn checked<T>(&self, make: impl FnOnce() -> Result<T, SourceError>) -> Result<T, String> {
        check_repository(self.url)?;
        for secret in &self.secrets {
            let mut set = secret.data.iter().filter(|(_, value)| is_set(value));
            let is_lacking = |key: &str| UNSUPPORTED.iter().any(|start| key.starts_with(start));
            if let Some((key, _)) = set.find(|(key, _)| is_lacking(key)) {
                return Err(format!(
                    "this version of hawser does not support {key} in the Secret {}; remove it to go on",
                    secret.name
                ));
            }
        }
        make().map_err(|error| {
            let names = Vec::from_iter(self.secrets.iter().map(|secret| &*secret.name));
            let named = format!("the Secret {}", names.join(" or "));
            let message = error.message.replace(
                "the proxy Secret needs an 'address'",
                "the Secret needs a 'proxy'",
            );
            in_argo_s_words(&message).replacen("the Secret", &named, 1)
        })
    }

    pub fn git(&self) -> Result<Credentials, String> {
        self.checked(|| {
            let mut credentials = Credentials::from_secret(&self.git_data())?;
            if let Some(proxy) = self.proxy() {
                credentials = credentials.with_proxy(&proxy)?;
            }
            Ok(match self.is_insecure() {
                true => credentials.trusting_any_server(),
                false => credentials,
            })
        })
    }

    fn git_data(&self) -> ConfigData {
        if is_ssh(self.url) {
            let mut data = self.data(&["sshPrivateKey", "password"]);
            let known_hosts = self.keyring.known_hosts.clone();
            data.insert("known_hosts".to_owned(), known_hosts.into_bytes());
            return data;
        }
        let mut data = self.certificates();
        if !self.get("password").is_empty() {
            // A token needs no name of its own, but HTTP does.
            data.insert("username".to_owned(), "x-access-token".into());
            data.extend(self.data(&LOGIN));
        } else if !self.get("bearerToken").is_empty() {
            data.extend(self.data(&["bearerToken"]));
        } else if !self.get("githubAppPrivateKey").is_empty() {
            data.extend(self.data(&GITHUB_APP));
            if !is_set(self.get("githubAppInstallationID")) {
                let owner = parts(self.url).1.split('/').next().unwrap_or_default();
                data.remove("githubAppInstallationID");
                data.insert("githubAppInstallationOwner".to_owned(), owner.into());
            }
        }
        data
    }

    fn connection(&self) -> Result<Connection, SourceError> {
        let (mut connection, certificates) = (Connection::default(), self.certificates());
        if !certificates.is_empty() {
            connection = connection.with_certificates(&certificates)?;
        }
        if let Some(proxy) = self.proxy() {
            connection = connection.with_proxy(&proxy)?;
        }
        Ok(match self.is_insecure() {
            true => connection.trusting_any_server(),
            false => connection,
        })
    }

    pub fn charts(&self) -> Result<Repository, String> {
        self.checked(|| {
            let url = match self.url.split_once("://") {
                Some((_, rest)) if is_on(self.get("enableOCI")) => format!("oci://{rest}"),
                Some(_) => self.url.to_owned(),
                None => format!("oci://{}", self.url),
            };
            Ok(Repository::new(&url)?
                .with_secret(&self.data(&LOGIN))?
                .with_connection(self.connection()?)
                .insecure(is_on(self.get("insecureOCIForceHttp"))))
        })
    }

    pub fn registry(&self) -> Result<Access, String> {
        self.checked(|| {
            let mut keychain = Keychain::default();
            keychain.add(&self.data(&LOGIN))?;
            Ok(Access {
                keychain,
                connection: self.connection()?,
                insecure: is_on(self.get("insecureOCIForceHttp")),
                ..Access::default()
            })
        })
    }
}
