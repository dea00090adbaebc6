//! Decrypts what SOPS encrypted, at the two points where Flux does.
//!
//! Generator and patch files are decrypted as the build reads them, and objects and Secret values
//! after it. Plain text exists only in the memory of one render and in its result.

mod cipher;
mod data;
mod formats;
mod keys;
mod metadata;
mod originals;
mod shamir;
mod walk;

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use base64::prelude::{BASE64_STANDARD, Engine as _};
pub use keys::{KeyKind, KeyService, WrappedKey};
use kustomize::Purpose;
use manifest::{Diagnostic, Location, Object};
use serde_json::Value;

use self::data::{Data, Document, take};
use self::formats::Format;
use self::keys::Keyring;
use self::metadata::Metadata;
use self::originals::Originals;
use crate::Decryption;
use crate::read_set::Recorder;

/// With the value `disabled`, an object is applied as it is.
const DECRYPT: &str = "kustomize.toolkit.fluxcd.io/decrypt";
const MAX_FILE_BYTES: usize = 5 << 20;

pub(crate) fn is_exempt(object: &Value) -> bool {
    let choice = object["metadata"]["annotations"][DECRYPT].as_str();
    choice.is_some_and(|choice| choice.eq_ignore_ascii_case("disabled"))
}

pub(crate) struct Decrypter(Mutex<State>);

struct State {
    keyring: Keyring,
    tolerate_bad_mac: bool,
    originals: Originals,
    findings: Findings,
}

#[derive(Default)]
pub(crate) struct Findings {
    /// Plain text that any object may hold by now.
    pub secrets: BTreeSet<String>,
    /// Plain text that only the Secret which it came in holds.
    pub confined: BTreeSet<String>,
    pub warnings: Vec<Diagnostic>,
    pub service_failed: bool,
}

impl Decrypter {
    /// As in Flux, a missing Secret is an error even if nothing turns out to be encrypted.
    pub fn new(how: &Decryption, inputs: &Recorder) -> Result<Self, Diagnostic> {
        let keyring = |secret| Keyring::new(how, secret, inputs.key_service());
        let keyring = match &how.secret {
            None => keyring(Arc::default()),
            Some(id) => match inputs.config(id) {
                Some(Some(secret)) => keyring(secret.clone()),
                Some(None) => Err(Diagnostic::new(
                    "it should hold the keys for decryption, but is not found",
                )
                .hint("create it, with an age key as age.agekey")),
                None => Err(Diagnostic::new(
                    "it holds the keys for decryption, but its values are not known",
                )),
            }
            .map_err(|error| error.about(id)),
        };
        Ok(Self(Mutex::new(State {
            keyring: keyring?,
            tolerate_bad_mac: how.tolerate_bad_mac,
            originals: Originals::default(),
            findings: Findings::default(),
        })))
    }

    /// The caller says which object an error is about.
    pub fn decrypt_object(&self, object: &mut Object, inputs: &Recorder) -> Result<(), Diagnostic> {
        match &object.value {
            value if is_exempt(value) => Ok(()),
            value if !value["sops"]["mac"].is_null() => self.state().whole(object, inputs),
            value if value["kind"] == "Secret" => self.state().secret_values(object),
            _ => Ok(()),
        }
    }

    pub fn take_findings(&self) -> Findings {
        let mut state = self.state();
        Findings {
            service_failed: state.keyring.service_failed,
            ..std::mem::take(&mut state.findings)
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl kustomize::Decrypter for Decrypter {
    fn decrypt(
        &self,
        path: &str,
        content: &[u8],
        purpose: Purpose,
    ) -> Result<Option<Vec<u8>>, Diagnostic> {
        let format = match purpose {
            Purpose::SecretValue { key } => Format::by_name(key).unwrap_or(Format::Binary),
            Purpose::SecretEnv => Format::by_name(path).unwrap_or(Format::Dotenv),
            Purpose::Patch => Format::by_name(path).unwrap_or(Format::Binary),
        };
        if !format.marks(content) {
            let narrowed = || Vec::from_iter(content.iter().copied().filter(|byte| *byte != 0));
            if content.contains(&0) && format.marks(&narrowed()) {
                self.state().findings.warnings.push(
                    Diagnostic::new("it is not decrypted, as it is not by Flux: it is UTF-16")
                        .at(Location::new(path, 0))
                        .hint("save the file as UTF-8"),
                );
            }
            return Ok(None);
        }
        let (mut state, at) = (self.state(), Location::new(path, 0));
        let opened = state.file(content, format, format, &at);
        let (plain, secrets) = opened.map_err(|error| error.at(at))?;
        state.findings.secrets.extend(secrets);
        Ok(Some(plain))
    }
}

impl State {
    /// Returns the plain file, and the values in it that were encrypted.
    fn file(
        &mut self,
        content: &[u8],
        from: Format,
        to: Format,
        at: &Location,
    ) -> Result<(Vec<u8>, Vec<String>), Diagnostic> {
        if content.len() > MAX_FILE_BYTES {
            let limit = MAX_FILE_BYTES >> 20;
            return Err(
                Diagnostic::new(format!("an encrypted file may have {limit} MiB at most"))
                    .hint("split it"),
            );
        }
        let (mut documents, block) = from.load(content, at)?;
        let decrypted = self.open(&mut documents, &block)?;
        self.judge_mac(decrypted.mac_matches, at)?;
        Ok((to.print(&documents)?, decrypted.secrets))
    }

    fn secret_values(&mut self, secret: &mut Object) -> Result<(), Diagnostic> {
        let data = secret.value.get_mut("data").and_then(Value::as_object_mut);
        for (key, value) in data.into_iter().flatten() {
            // The server refuses what is not base64, in better words.
            let text = value.as_str().unwrap_or_default().replace(['\n', '\r'], "");
            let content = BASE64_STANDARD.decode(text).unwrap_or_default();
            let Some(from) = Format::by_marks(&content) else {
                continue;
            };
            let to = Format::by_name(key).unwrap_or(Format::Binary);
            let within = |error: Diagnostic| Diagnostic {
                message: format!("data.{key}: {}", error.message),
                at: None,
                ..error
            };
            let opened = self.file(&content, from, to, &secret.origin);
            let (plain, secrets) = opened.map_err(within)?;
            self.findings.confined.extend(secrets);
            *value = BASE64_STANDARD.encode(plain).into();
        }
        Ok(())
    }

    fn whole(&mut self, object: &mut Object, inputs: &Recorder) -> Result<(), Diagnostic> {
        let Data::Map(mut document) = Data::from_json(&object.value) else {
            return Ok(());
        };
        take(&mut document, "sops");
        let block = &object.value["sops"];
        let decrypted = self.open(std::slice::from_mut(&mut document), block)?;
        let mac = block["mac"].as_str().unwrap_or_default();
        match self.originals.find(inputs, &object.origin.file, mac) {
            Some(original) => {
                // The first of a file's objects checks it for all.
                let mut documents = std::mem::take(&mut original.documents);
                let (block, at) = (original.block.clone(), original.at.clone());
                if !documents.is_empty() {
                    let source = self.open(&mut documents, &block);
                    let source = source.map_err(|error| error.at(at.clone()))?;
                    self.judge_mac(source.mac_matches, &at)?;
                }
            }
            None if decrypted.mac_matches => {}
            None => self.findings.warnings.push(
                Diagnostic::new(
                    "its SOPS MAC is not checked, because no file holds its sops block",
                )
                .at(object.origin.clone())
                .hint("move the encrypted text from the inline patch to a file"),
            ),
        }
        match object.value["kind"] == "Secret" {
            true => self.findings.confined.extend(decrypted.secrets),
            false => self.findings.secrets.extend(decrypted.secrets),
        }
        object.value = Data::Map(document).to_json();
        Ok(())
    }

    fn open(
        &mut self,
        documents: &mut [Document],
        block: &Value,
    ) -> Result<walk::Decrypted, Diagnostic> {
        let metadata = Metadata::read(block)?;
        walk::decrypt(documents, &metadata, &self.keyring.data_key(&metadata)?)
    }

    fn judge_mac(&mut self, matches: bool, at: &Location) -> Result<(), Diagnostic> {
        if matches {
            return Ok(());
        }
        let mismatch =
            Diagnostic::new("its SOPS MAC does not match: it was changed after it was encrypted")
                .at(at.clone())
                .hint("if the change is yours, run `sops --rotate --ignore-mac -i` on the file");
        if !self.tolerate_bad_mac {
            return Err(mismatch);
        }
        self.findings.warnings.push(mismatch);
        Ok(())
    }
}
