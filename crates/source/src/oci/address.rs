//! The names of repositories, tags and digests, checked before they become part of a URL.

use std::fmt;
use std::str::FromStr;

use reqwest::Url;
use sha2::{Digest as _, Sha256, Sha512};

use crate::SourceError;

pub(super) const DEFAULT_REGISTRY: &str = "index.docker.io";

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Address {
    /// The host, with its port if one was given.
    pub registry: String,
    pub name: String,
}

impl FromStr for Address {
    type Err = SourceError;

    /// Reads `oci://HOST/NAME`.
    fn from_str(url: &str) -> Result<Self, SourceError> {
        let malformed =
            || SourceError::invalid_url("URL must be in format 'oci://<domain>/<org>/<repo>'");
        let rest = url.strip_prefix("oci://").ok_or_else(malformed)?;
        let (registry, name) = match rest.split_once('/') {
            Some(("docker.io", name)) => (DEFAULT_REGISTRY, name),
            Some((host, name)) if host == "localhost" || host.contains(['.', ':']) => (host, name),
            _ => (DEFAULT_REGISTRY, rest),
        };
        let is_host = registry
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-._:[]".contains(c));
        if !is_host || Url::parse(&format!("https://{registry}")).is_err() {
            return Err(malformed());
        }
        if let Some((_, tag)) = name.split_once(':') {
            // It may be the password of `user:password@host`.
            if tag.contains('@') && !tag.contains("@sha256:") {
                return Err(malformed());
            }
            let message = format!("URL must not contain a tag; remove ':{tag}'");
            return Err(SourceError::invalid_url(message));
        }
        let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "_-.".contains(c);
        let is_part = |part: &str| !matches!(part, "" | "." | "..") && part.chars().all(allowed);
        if name.len() > 255 || !name.split('/').all(is_part) {
            return Err(SourceError::invalid_url(
                "a repository's name has only a-z, 0-9, '_', '-' and '.', with '/' between its parts",
            ));
        }
        let is_official = registry == DEFAULT_REGISTRY && !name.contains('/');
        Ok(Self {
            registry: registry.to_owned(),
            name: format!("{}{name}", if is_official { "library/" } else { "" }),
        })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.registry, self.name)
    }
}

/// `sha256:<hex>` or `sha512:<hex>`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, serde::Deserialize)]
#[serde(try_from = "String")]
pub struct OciDigest(String);

impl OciDigest {
    pub(super) fn of(bytes: &[u8]) -> Self {
        Self(format!("sha256:{}", hex::encode(Sha256::digest(bytes))))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub(super) fn parts(&self) -> (&str, &str) {
        self.0.split_once(':').unwrap_or_default()
    }

    pub(super) fn check(&self, bytes: &[u8]) -> Result<(), SourceError> {
        let found = match self.parts() {
            ("sha512", _) => Self(format!("sha512:{}", hex::encode(Sha512::digest(bytes)))),
            _ => Self::of(bytes),
        };
        match found == *self {
            true => Ok(()),
            false => Err(SourceError::content(format!(
                "the registry sent content with the digest {found} for {self}"
            ))),
        }
    }
}

impl FromStr for OciDigest {
    type Err = SourceError;

    fn from_str(text: &str) -> Result<Self, SourceError> {
        let (algorithm, hex) = text.split_once(':').unwrap_or_default();
        let is_hex = hex.bytes().all(|b| matches!(b, b'0'..=b'9' | b'a'..=b'f'));
        match (algorithm, hex.len()) {
            ("sha256", 64) | ("sha512", 128) if is_hex => Ok(Self(text.to_owned())),
            _ => Err(SourceError::content(format!(
                "'{text}' is not a digest; write sha256: and 64 hexadecimal digits"
            ))),
        }
    }
}

impl TryFrom<String> for OciDigest {
    type Error = SourceError;

    fn try_from(text: String) -> Result<Self, SourceError> {
        text.parse()
    }
}

impl fmt::Display for OciDigest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

pub(super) fn check_tag(tag: &str) -> Result<(), SourceError> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || "_-.".contains(c);
    match (1..=128).contains(&tag.len()) && !tag.starts_with('.') && tag.chars().all(allowed) {
        true => Ok(()),
        false => Err(SourceError::content(format!(
            "'{tag}' is not a tag, which has up to 128 letters, digits, '_', '-' and '.'"
        ))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_names_a_repository_and_nothing_else() {
        for (url, want) in [
            ("oci://r.example:5000/a/b", Some("r.example:5000/a/b")),
            ("oci://localhost/a", Some("localhost/a")),
            ("oci://[::1]:80/a", Some("[::1]:80/a")),
            ("oci://docker.io/a", Some("index.docker.io/library/a")),
            ("oci://team/a", Some("index.docker.io/team/a")),
            ("https://r.example/a", None),
            ("oci://r.example/a:v1", None),
            ("oci://r.example/a/../b", None),
            ("oci://r.example/a?b", None),
            ("oci://r.example/A", None),
            ("oci://r.example/", None),
            ("oci://me:secret@r.example/a", None),
            ("oci://me:secret@r.example", None),
            ("oci://me:secret@shared.example", None),
        ] {
            let parsed = url.parse::<Address>().map(|address| address.to_string());
            assert_eq!(parsed.as_deref().ok(), want, "{url}");
            assert!(!format!("{parsed:?}").contains("secret"));
        }
    }

    #[test]
    fn neither_a_tag_nor_a_digest_can_change_the_path() {
        assert_eq!(check_tag("1.0.0_b-7"), Ok(()));
        for text in ["", "..", "a/b", "a?b", "a#", "sha256:../a"] {
            assert!(check_tag(text).is_err(), "{text}");
            assert!(text.parse::<OciDigest>().is_err(), "{text}");
        }
    }
}
