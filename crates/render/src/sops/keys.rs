//! Gets a file's data key with the keys that a unit's Secret holds.
//!
//! age keys work here. For any other kind a [`KeyService`] encrypts the data key again, for an age
//! key that lives as long as one render. So no value is ever decrypted outside this process.

use std::collections::{HashMap, HashSet};
use std::io::Read;
use std::sync::Arc;

use age::armor::ArmoredReader;
use age::{Decryptor, Identity, pq, x25519};
use manifest::{Diagnostic, ObjectId};
use serde_json::Value;

use super::cipher::DataKey;
use super::metadata::{Metadata, damaged, keys_of};
use super::shamir;
use crate::{ConfigData, Decryption};

/// A data key has 32 bytes, and a share of one 33.
const MAX_KEY_BYTES: u64 = 64;
const RECIPIENTS_SHOWN: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyKind {
    Pgp,
    Vault,
    Aws,
    Azure,
    Gcp,
}

impl KeyKind {
    const ALL: [Self; 5] = [Self::Pgp, Self::Vault, Self::Aws, Self::Azure, Self::Gcp];

    /// The name of its list in SOPS metadata.
    pub fn field(self) -> &'static str {
        match self {
            Self::Pgp => "pgp",
            Self::Vault => "hc_vault",
            Self::Aws => "kms",
            Self::Azure => "azure_kv",
            Self::Gcp => "gcp_kms",
        }
    }

    /// The key of the Secret that holds its credentials.
    pub fn secret_key(self) -> &'static str {
        match self {
            Self::Pgp => "*.asc",
            Self::Vault => "sops.vault-token",
            Self::Aws => "sops.aws-kms",
            Self::Azure => "sops.azure-kv",
            Self::Gcp => "sops.gcp-kms",
        }
    }

    fn credentials(self, secret: &ConfigData) -> Vec<&[u8]> {
        let is_named = |name: &str| match self.secret_key().strip_prefix('*') {
            Some(ending) => name.ends_with(ending),
            None => name == self.secret_key(),
        };
        let named = secret.iter().filter(|(name, _)| is_named(name));
        named.map(|(_, value)| &value[..]).collect()
    }
}

/// A data key as a file holds it, and all that may be used to open it.
pub struct WrappedKey<'a> {
    pub kind: KeyKind,
    /// One item of the list of that kind in the file's metadata.
    pub entry: &'a Value,
    /// Never empty. Only PGP can have several.
    pub credentials: &'a [&'a [u8]],
}

pub trait KeyService: Send + Sync {
    /// Returns the data key as an armored age file for `recipient`. It may block.
    fn rewrap(&self, key: &WrappedKey, recipient: &str) -> Result<String, String>;
}

pub struct Keyring {
    secret: Option<ObjectId>,
    identities: Vec<Box<dyn Identity + Send>>,
    /// Empty if only age keys may be used.
    credentials: Arc<ConfigData>,
    service: Option<Arc<dyn KeyService>>,
    /// By the group's text, so that the documents of one file cost one request.
    opened: HashMap<String, Vec<u8>>,
    /// The recipients that have worked, which are tried first.
    proven: HashSet<String>,
    /// A key service failed, and may not next time.
    pub service_failed: bool,
}

impl Keyring {
    pub fn new(
        how: &Decryption,
        secret: Arc<ConfigData>,
        service: Option<Arc<dyn KeyService>>,
    ) -> Result<Self, Diagnostic> {
        let mut identities = Vec::new();
        for (name, file) in secret.iter().filter(|(name, _)| name.ends_with(".agekey")) {
            identities.extend(read_identities(name, file)?);
        }
        Ok(Self {
            secret: how.secret.clone(),
            identities,
            credentials: if how.age_only { Arc::default() } else { secret },
            service,
            opened: HashMap::new(),
            proven: HashSet::new(),
            service_failed: false,
        })
    }

    pub fn data_key(&mut self, metadata: &Metadata) -> Result<DataKey, Diagnostic> {
        let needed = metadata.threshold.min(metadata.groups.len());
        let (mut shares, mut causes, mut closed) = (Vec::new(), Vec::new(), Vec::new());
        for group in &metadata.groups {
            if shares.len() < needed {
                match self.open_group(group, &mut causes) {
                    Some(share) => shares.push(share),
                    None => closed.push(group),
                }
            }
        }
        if shares.len() < needed {
            self.service_failed |= !causes.is_empty();
            return Err(self.explain(&closed, causes.first()));
        }
        let key = match metadata.groups.len() {
            1 => shares.pop(),
            _ => shamir::combine(&shares),
        };
        key.and_then(|bytes| DataKey::new(&bytes))
            .ok_or_else(|| damaged("holds a data key of the wrong length"))
    }

    fn open_group(&mut self, group: &Value, causes: &mut Vec<String>) -> Option<Vec<u8>> {
        let id = group.to_string();
        if let Some(key) = self.opened.get(&id) {
            return Some(key.clone());
        }
        let identities = || self.identities.iter().map(|it| &**it as &dyn Identity);
        let key = keys_of(group)
            .filter(|(kind, _)| *kind == "age")
            .find_map(|(_, entry)| open_age(entry["enc"].as_str()?, identities()))
            .or_else(|| self.ask_service(group, causes))?;
        self.opened.insert(id, key.clone());
        Some(key)
    }

    fn ask_service(&mut self, group: &Value, causes: &mut Vec<String>) -> Option<Vec<u8>> {
        let service = self.service.as_ref()?;
        let mut entries: Vec<_> = keys_of(group)
            .filter_map(|(field, entry)| Some((kind_of(field)?, entry)))
            .collect();
        entries.sort_by_key(|(kind, entry)| !self.proven.contains(&recipient(kind.field(), entry)));
        for (kind, entry) in entries {
            let credentials = &kind.credentials(&self.credentials);
            if credentials.is_empty() {
                continue;
            }
            let wrapped = WrappedKey {
                kind,
                entry,
                credentials,
            };
            let own = pq::Identity::generate();
            let name = recipient(kind.field(), entry);
            match service.rewrap(&wrapped, &own.to_public().to_string()) {
                Ok(armored) => {
                    self.proven.insert(name);
                    return open_age(&armored, std::iter::once(&own as _));
                }
                Err(cause) => causes.push(format!("{name}: {cause}")),
            }
        }
        None
    }

    fn explain(&self, closed: &[&Value], cause: Option<&String>) -> Diagnostic {
        let Some(secret) = &self.secret else {
            return Diagnostic::new("it is encrypted with SOPS, and the unit has no keys")
                .hint("name the Secret that holds them in spec.decryption.secretRef");
        };
        if let Some(cause) = cause {
            return Diagnostic::new(format!("cannot get its SOPS data key from {cause}"))
                .hint(format!("check the credentials in {secret}"));
        }
        let entries = || closed.iter().flat_map(|group| keys_of(group));
        let mut names: Vec<String> = entries()
            .map(|(field, entry)| recipient(field, entry))
            .collect();
        if names.len() > RECIPIENTS_SHOWN {
            names.splice(RECIPIENTS_SHOWN.., ["others".to_owned()]);
        }
        let secret_key = |(field, _)| match field {
            "age" => Some("*.agekey"),
            other => kind_of(other).map(KeyKind::secret_key),
        };
        let mut keys: Vec<&str> = entries().filter_map(secret_key).collect();
        keys.sort_unstable();
        keys.dedup();
        Diagnostic::new(format!(
            "no key in {secret} opens it: it is encrypted for {}",
            names.join(", ")
        ))
        .hint(match keys[..] {
            [] => "encrypt it for a supported kind of key".to_owned(),
            _ => format!("add one as {}, or run `sops updatekeys`", keys.join(" or ")),
        })
    }
}

fn kind_of(field: &str) -> Option<KeyKind> {
    KeyKind::ALL.into_iter().find(|kind| kind.field() == field)
}

/// The public name of the key that an entry is for.
fn recipient(field: &str, entry: &Value) -> String {
    let names = ["recipient", "fp", "arn", "resource_id", "key_name", "name"];
    let name = names.iter().find_map(|name| entry[name].as_str());
    // A post-quantum recipient has some 2,000 characters.
    format!("{field} key {:.120}", name.unwrap_or("with no name"))
}

fn read_identities(name: &str, file: &[u8]) -> Result<Vec<Box<dyn Identity + Send>>, Diagnostic> {
    let text = manifest::text::lossy(file);
    let lines = text.lines().map(str::trim);
    let mut identities: Vec<Box<dyn Identity + Send>> = Vec::new();
    for (line, number) in lines.zip(1..) {
        if let Ok(identity) = line.parse::<x25519::Identity>() {
            identities.push(Box::new(identity));
        } else if let Ok(identity) = line.parse::<pq::Identity>() {
            identities.push(Box::new(identity));
        } else if line.contains('\0') {
            return Err(
                Diagnostic::new(format!("'{name}' is not UTF-8 text")).hint("save it as UTF-8")
            );
        } else if !line.is_empty() && !line.starts_with('#') {
            return Err(
                Diagnostic::new(format!("line {number} of '{name}' is not an age key"))
                    .hint("store what age-keygen prints; plugins and SSH keys are not supported"),
            );
        }
    }
    Ok(identities)
}

fn open_age<'a>(
    armored: &str,
    identities: impl Iterator<Item = &'a dyn Identity>,
) -> Option<Vec<u8>> {
    // The armor allows no blanks at the end of a line, and an editor may leave some.
    let armored: String = armored
        .lines()
        .flat_map(|line| [line.trim_end(), "\n"])
        .collect();
    let file = Decryptor::new_buffered(ArmoredReader::new(armored.as_bytes())).ok()?;
    let mut key = Vec::new();
    let mut content = file.decrypt(identities).ok()?.take(MAX_KEY_BYTES);
    content.read_to_end(&mut key).ok()?;
    Some(key)
}
