//! A repository's index, cut down to what choosing and fetching a chart needs.
//!
//! The file is read one version at a time, so memory follows the number of versions and not the
//! size of their descriptions.

mod json;
#[cfg(test)]
mod tests;
mod yaml;

use std::collections::HashMap;
use std::io::BufRead;

use manifest::yaml::Node;
use manifest::{Diagnostic, Digest};

use super::version::choose;
use crate::limits::Size;
use crate::semver::Version;

const FILE: &str = "index.yaml";
/// What one index may occupy in memory.
const MAX_BYTES: usize = 64 << 20;
/// The text about one version.
const MAX_ITEM_BYTES: usize = 1 << 20;
/// Up to here an index may use what cannot be cut apart, such as aliases between versions.
const MAX_WHOLE_BYTES: u64 = 4 << 20;

#[derive(Debug, Default, PartialEq)]
pub struct Index {
    charts: HashMap<Box<str>, Vec<Listed>>,
    has_api_version: bool,
    bytes: usize,
}

/// One version of a chart.
#[derive(Debug, PartialEq)]
pub struct Listed {
    /// The version, a space and the URL, in one allocation.
    text: Box<str>,
    /// In milliseconds. It decides between versions that differ only in build metadata.
    created: i64,
    pub digest: Option<Digest>,
}

impl Listed {
    pub fn version(&self) -> &str {
        self.text.split_once(' ').unwrap_or_default().0
    }

    /// As written, so it may be relative, or empty.
    pub fn url(&self) -> &str {
        self.text.split_once(' ').unwrap_or_default().1
    }

    /// `None` for what Helm passes over: an entry with no name or no valid version.
    fn of(item: &Node) -> Option<Self> {
        let text = |key| item.get(key).map_or("", Node::text);
        let version = text("version");
        let is_known_type = matches!(text("type"), "" | "application" | "library");
        if text("name").is_empty() || !is_known_type || version.parse::<Version>().is_err() {
            return None;
        }
        let url = item.get("urls").and_then(|urls| urls.items().first());
        let created = text("created").parse::<jiff::Timestamp>();
        let digest = hex::decode(text("digest").trim_start_matches("sha256:")).ok();
        Some(Self {
            text: format!("{version} {}", url.map_or("", Node::text)).into(),
            created: created.map_or(0, |time| time.as_millisecond()),
            digest: digest
                .filter(|id| id.len() == 32)
                .map(|id| Digest::from_id(&id)),
        })
    }
}

impl Index {
    /// Reads YAML or JSON of `size` bytes. `open` gives it from the start.
    pub fn read<R: BufRead>(open: impl Fn() -> R, size: u64) -> Result<Self, Diagnostic> {
        let mut input = open();
        let start = input.fill_buf().map_err(unreadable)?;
        let streamed = match start.trim_ascii_start().starts_with(b"{") {
            true => json::read(input),
            false => yaml::read(input),
        };
        let mut index = match streamed {
            Err(_) if size <= MAX_WHOLE_BYTES => yaml::read_whole(open())?,
            streamed => streamed?,
        };
        if !index.has_api_version {
            let error = Diagnostic::new(format!("{FILE} has no apiVersion"));
            return Err(error.hint("check that the URL names a Helm repository"));
        }
        index.charts.values_mut().for_each(Vec::shrink_to_fit);
        Ok(index)
    }

    /// The version that is spelled `wanted`, or else the highest in that range.
    pub fn find(&self, name: &str, wanted: &str) -> Result<&Listed, String> {
        let missing = || format!("no chart name found: the index does not list '{name}'");
        let versions = self.charts.get(name).ok_or_else(missing)?;
        let candidates = versions.iter().map(|one| (one.version(), one.created, one));
        choose(name, wanted, candidates)
    }

    /// About how much memory it occupies.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    fn add(&mut self, name: &str, item: &Node) -> Result<(), Diagnostic> {
        let Some(listed) = Listed::of(item) else {
            return Ok(());
        };
        self.bytes += size_of::<Listed>() + listed.text.len();
        match self.charts.get_mut(name) {
            Some(versions) => versions.push(listed),
            None => {
                self.bytes += size_of::<(Box<str>, Vec<Listed>)>() + name.len();
                self.charts.insert(name.into(), vec![listed]);
            }
        }
        if self.bytes > MAX_BYTES {
            let limit = Size(MAX_BYTES as u64);
            let message = format!("{FILE} lists more versions than fit in {limit} of memory");
            return Err(Diagnostic::new(message));
        }
        Ok(())
    }
}

fn unreadable(cause: std::io::Error) -> Diagnostic {
    Diagnostic::new(format!("cannot read {FILE}: {cause}"))
}

fn item_too_large() -> String {
    format!("one entry is larger than {}", Size(MAX_ITEM_BYTES as u64))
}
