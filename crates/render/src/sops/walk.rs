//! Decrypts every value of a file in place, and computes the file's MAC on the way.

use manifest::{Diagnostic, Digest};
use sha2::{Digest as _, Sha512};

use super::cipher::{DataKey, Opened, looks_encrypted};
use super::data::{Data, Document, Entry};
use super::metadata::{Metadata, Rule};

/// These name an object, and every message about it has them.
const IDENTITY: [&str; 4] = [
    "apiVersion:",
    "kind:",
    "metadata:name:",
    "metadata:namespace:",
];

pub struct Decrypted {
    pub mac_matches: bool,
    /// The values that were encrypted.
    pub secrets: Vec<String>,
}

pub fn decrypt(
    documents: &mut [Document],
    metadata: &Metadata,
    key: &DataKey,
) -> Result<Decrypted, Diagnostic> {
    let mut walk = Walk {
        metadata,
        key,
        path: String::new(),
        mac: Sha512::new(),
        secrets: Vec::new(),
    };
    if metadata.mac_only_encrypted {
        walk.mac.update(Digest::of("sops"));
    }
    for document in documents {
        walk.entries(document, true, false)?;
    }
    let computed = hex::encode_upper(walk.mac.finalize());
    let stored = key.open(metadata.mac.as_bytes(), &metadata.last_modified);
    Ok(Decrypted {
        mac_matches: matches!(stored, Some(Opened::Value(mac)) if mac.bytes() == computed.as_bytes()),
        secrets: walk.secrets,
    })
}

struct Walk<'a> {
    metadata: &'a Metadata,
    key: &'a DataKey,
    /// The keys that lead here, each followed by a colon. Places in a list do not count.
    path: String,
    mac: Sha512,
    secrets: Vec<String>,
}

impl Walk<'_> {
    /// `matched` says whether a key above these entries is one that the file's rule names.
    fn entries(
        &mut self,
        entries: &mut [Entry],
        keyed: bool,
        matched: bool,
    ) -> Result<(), Diagnostic> {
        for entry in entries {
            let comment = match entry {
                Entry::Comment(text) | Entry::Remark(text) => self.comment(text),
                Entry::Value(_, data) if !keyed => self.value(data, matched)?,
                Entry::Value(key, data) => {
                    let matched = matched
                        || matches!(&self.metadata.rule, Rule::Only(keys) | Rule::AllBut(keys) if keys.include(key));
                    let outer = self.path.len();
                    self.path.extend([key, ":"]);
                    if self.value(data, matched)?.is_some() {
                        return Err(self.unreadable());
                    }
                    self.path.truncate(outer);
                    None
                }
            };
            if let Some(text) = comment {
                *entry = Entry::Comment(text);
            }
        }
        Ok(())
    }

    /// No MAC covers comments, and one that does not open stays as it is.
    fn comment(&self, text: &str) -> Option<String> {
        let context = if self.path.is_empty() {
            ":"
        } else {
            &self.path
        };
        match self.key.open(text.as_bytes(), context)? {
            Opened::Comment(text) => Some(text),
            Opened::Value(data) => String::from_utf8(data.bytes()).ok(),
        }
    }

    /// Returns the comment that the value turned out to be, as those in a list do.
    fn value(&mut self, data: &mut Data, matched: bool) -> Result<Option<String>, Diagnostic> {
        let sealed = match data {
            Data::Null => return Ok(None),
            Data::List(items) => return self.entries(items, false, matched).map(|()| None),
            Data::Map(fields) => return self.entries(fields, true, matched).map(|()| None),
            Data::Text(text) if text.is_empty() => return Ok(None),
            Data::Text(text) => Some(&*text).filter(|text| looks_encrypted(text)),
            Data::Bool(_) | Data::Int(_) | Data::Float(_) | Data::Time(_) => None,
        };
        let is_encrypted = match self.metadata.rule {
            Rule::Only(_) => matched,
            Rule::AllBut(_) => !matched,
            Rule::ByLooks => sealed.is_some(),
        };
        if is_encrypted {
            let sealed = sealed.ok_or_else(|| self.not_encrypted())?;
            match self.key.open(sealed, &self.path) {
                Some(Opened::Value(plain)) => *data = plain,
                Some(Opened::Comment(text)) => return Ok(Some(text)),
                None => return Err(self.unreadable()),
            }
            if !matches!(data, Data::Bool(_)) && !IDENTITY.contains(&&*self.path) {
                self.secrets.extend(String::from_utf8(data.bytes()));
            }
        }
        if is_encrypted || !self.metadata.mac_only_encrypted {
            self.mac.update(data.bytes());
        }
        Ok(None)
    }

    fn field(&self) -> String {
        self.path.trim_end_matches(':').replace(':', ".")
    }

    fn not_encrypted(&self) -> Diagnostic {
        Diagnostic::new(format!(
            "{} is not encrypted, although the file's SOPS metadata says that it is",
            self.field()
        ))
        .hint("set it with `sops edit`, not by hand or in a patch")
    }

    fn unreadable(&self) -> Diagnostic {
        Diagnostic::new(format!(
            "cannot decrypt {}: it was changed, moved, or copied from another file",
            self.field()
        ))
        .hint("set it again with `sops edit`")
    }
}
