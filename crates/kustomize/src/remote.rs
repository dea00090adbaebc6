//! Remote bases and files: who fetches them, and kustomize's spellings of a Git URL.

use std::sync::Arc;

use manifest::{Diagnostic, Tree};

pub trait Remote: Send + Sync {
    /// The files of a Git repository at a branch, tag or commit, or else at its `HEAD`.
    fn repository(&self, url: &str, reference: Option<&str>) -> Result<Arc<dyn Tree>, Diagnostic>;

    /// The body of an HTTP or HTTPS URL.
    fn file(&self, url: &str) -> Result<Arc<[u8]>, Diagnostic>;
}

/// Whether kustomize takes `text` for a directory in a Git repository.
pub fn is_repository_url(text: &str) -> bool {
    RemoteBase::parse(text).is_some()
}

pub fn is_http(text: &str) -> bool {
    strip_prefix(text, "http://")
        .or(strip_prefix(text, "https://"))
        .is_some()
}

/// The URL without its password or query, either of which may be a credential.
pub fn redact(url: &str) -> String {
    let Some((scheme, rest)) = url.split_once("://") else {
        return url.to_owned();
    };
    let rest = rest.split('?').next().unwrap_or_default();
    match rest[..rest.find('/').unwrap_or(rest.len())].rfind('@') {
        Some(at) if !scheme.ends_with("ssh") => format!("{scheme}://{}", &rest[at + 1..]),
        _ => format!("{scheme}://{rest}"),
    }
}

#[derive(Debug, PartialEq)]
pub struct RemoteBase {
    /// As `git` takes it.
    pub url: String,
    pub directory: String,
    pub reference: Option<String>,
    /// The text shows where the repository's name ends, as the URL of a plain file would not.
    pub explicit: bool,
}

impl RemoteBase {
    pub fn parse(text: &str) -> Option<Self> {
        let (text, query) = text.split_once('?').unwrap_or((text, ""));
        let (host, path) = split_host(strip_prefix(text, "git::").unwrap_or(text))?;
        let segment_end = |from: usize| path[from..].find('/').map_or(path.len(), |at| from + at);
        let (end, explicit) = if let Some(at) = path.find("_git/") {
            (segment_end(at + 5), true)
        } else if let Some(at) = path.find("//") {
            (at, true)
        } else if let Some(at) = path.find(".git") {
            (at + 4, segment_end(at) == at + 4)
        } else if host == "file://" {
            (path.len(), true)
        } else {
            (segment_end(path.find('/')? + 1), false)
        };
        let directory = path[end..].trim_start_matches('/');
        manifest::tree::join("", directory).filter(|_| end > 0)?;
        Some(Self {
            url: host + &path[..end],
            directory: directory.to_owned(),
            reference: parameter(query, "ref").or_else(|| parameter(query, "version")),
            explicit,
        })
    }
}

/// Splits off the scheme, user and host, with the `/` or `:` that follows them.
fn split_host(text: &str) -> Option<(String, &str)> {
    let schemes = ["ssh://", "https://", "http://", "file://"];
    let (scheme, rest) = schemes
        .into_iter()
        .find_map(|scheme| Some((scheme, strip_prefix(text, scheme)?)))
        .unwrap_or(("", text));
    if scheme == "file://" {
        return Some((scheme.to_owned(), rest));
    }
    let is_user = |name: &str| {
        name.starts_with(|c: char| c.is_ascii_alphabetic())
            && name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-')
    };
    let user_end = rest.find('@').filter(|&at| is_user(&rest[..at]));
    let (user, rest) = rest.split_at(user_end.map_or(0, |at| at + 1));
    let github =
        strip_prefix(rest, "github.com").is_some_and(|after| after.starts_with(['/', ':']));
    if scheme.is_empty() && user.is_empty() && !github {
        return None;
    }
    let end = rest.find(|c| c == '/' || (c == ':' && scheme.is_empty()))? + 1;
    let host = match github {
        true if scheme == "ssh://" || !user.is_empty() => format!("{user}github.com:"),
        true => "https://github.com/".to_owned(),
        false => format!("{scheme}{user}{}", &rest[..end]),
    };
    Some((host, &rest[end..]))
}

fn strip_prefix<'a>(text: &'a str, prefix: &str) -> Option<&'a str> {
    let (head, rest) = text.split_at_checked(prefix.len())?;
    head.eq_ignore_ascii_case(prefix).then_some(rest)
}

fn parameter(query: &str, name: &str) -> Option<String> {
    let value = query
        .split('&')
        .find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))?;
    let value = value.replace('+', " ");
    let mut pieces = value.split('%');
    let mut bytes = pieces.next()?.as_bytes().to_vec();
    for piece in pieces {
        let (digits, rest) = piece.split_at_checked(2)?;
        bytes.push(u8::from_str_radix(digits, 16).ok()?);
        bytes.extend(rest.bytes());
    }
    String::from_utf8(bytes)
        .ok()
        .filter(|value| !value.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_git_url_is_split() {
        for (text, want) in [
            ("github.com/o/r/a/b?ref=v1", "https://github.com/o/r a/b v1"),
            ("GitHub.com:o/r", "https://github.com/o/r  "),
            (
                "git::https://example.com/o/r.git/a?version=v2",
                "https://example.com/o/r.git a v2",
            ),
            (
                "https://example.com/g/s/r//a?timeout=9&ref=x%2Fy",
                "https://example.com/g/s/r a x/y",
            ),
            (
                "https://example.com/o/p/_git/r/a",
                "https://example.com/o/p/_git/r a ",
            ),
            ("git@example.com:o/r.git//a", "git@example.com:o/r.git a "),
            ("ssh://git@github.com/o/r/a", "git@github.com:o/r a "),
            (
                "ssh://git@example.com:2222/o/r",
                "ssh://git@example.com:2222/o/r  ",
            ),
            ("file:///srv/r//a?ref=main", "file:///srv/r a main"),
        ] {
            let base = RemoteBase::parse(text).unwrap();
            let reference = base.reference.unwrap_or_default();
            assert_eq!(format!("{} {} {reference}", base.url, base.directory), want);
        }
        for text in [
            "../base",
            "/srv/r.git",
            "example.com/o/r",
            "https://example.com/o",
            "github.com/o/r//../x",
        ] {
            assert_eq!(RemoteBase::parse(text), None, "{text}");
        }
    }

    #[test]
    fn credentials_are_left_out_of_messages() {
        assert_eq!(
            redact("https://me:pw@example.com/a.yaml?token=t"),
            "https://example.com/a.yaml"
        );
    }
}
