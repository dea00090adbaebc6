//! The `sops` block of a file: who can open it, which values are encrypted, and its MAC.

use manifest::Diagnostic;
use manifest::size::MAX_REGEX_NESTING;
use regex::{Regex, RegexBuilder};
use serde_json::Value;

/// Each may cost a request to a key service.
const MAX_KEYS: usize = 256;
const MAX_REGEX_BYTES: usize = 1 << 20;

pub struct Metadata {
    /// Each maps a kind of key to its entries. With several, each holds a share of the data key.
    pub groups: Vec<Value>,
    /// How many of several groups it takes.
    pub threshold: usize,
    pub mac: String,
    pub last_modified: String,
    pub mac_only_encrypted: bool,
    pub rule: Rule,
}

/// Which values are encrypted. A key that matches decides for everything below it.
pub enum Rule {
    Only(Keys),
    AllBut(Keys),
    /// Comments decided, and Kustomize drops those. What looks encrypted is.
    ByLooks,
}

pub enum Keys {
    Suffix(String),
    Pattern(Regex),
}

impl Keys {
    pub fn include(&self, key: &str) -> bool {
        match self {
            Self::Suffix(suffix) => key.ends_with(suffix),
            Self::Pattern(pattern) => pattern.is_match(key),
        }
    }
}

/// The entries of a group, each with its kind of key.
pub fn keys_of(group: &Value) -> impl Iterator<Item = (&str, &Value)> {
    let lists = group.as_object().into_iter().flatten();
    lists.flat_map(|(kind, list)| {
        let entries = list.as_array().into_iter().flatten();
        entries.map(move |entry| (kind.as_str(), entry))
    })
}

pub fn damaged(what: impl std::fmt::Display) -> Diagnostic {
    Diagnostic::new(format!("its SOPS metadata {what}"))
        .hint("restore the file, or encrypt it again")
}

impl Metadata {
    pub fn read(block: &Value) -> Result<Self, Diagnostic> {
        let required =
            |field: &str| text(block, field).ok_or_else(|| damaged(format!("has no {field}")));
        let (mac, last_modified) = (required("mac")?, required("lastmodified")?);
        let groups = match block["key_groups"].as_array() {
            Some(groups) if !groups.is_empty() => groups.clone(),
            _ => vec![block.clone()],
        };
        match groups.iter().flat_map(keys_of).count() {
            0 => return Err(damaged("names no key")),
            1..=MAX_KEYS => {}
            _ => return Err(damaged(format!("names more than {MAX_KEYS} keys"))),
        }
        let threshold = text(block, "shamir_threshold").and_then(|text| text.parse().ok());
        Ok(Self {
            threshold: threshold.filter(|n| *n > 0).unwrap_or(groups.len()),
            groups,
            mac,
            last_modified,
            mac_only_encrypted: text(block, "mac_only_encrypted").is_some_and(|on| on == "true"),
            rule: rule(block)?,
        })
    }
}

/// The flat formats hold numbers and booleans as text, so all are read as text.
fn text(block: &Value, field: &str) -> Option<String> {
    match &block[field] {
        Value::String(text) if !text.is_empty() => Some(text.clone()),
        value @ (Value::Bool(_) | Value::Number(_)) => Some(value.to_string()),
        _ => None,
    }
}

fn rule(block: &Value) -> Result<Rule, Diagnostic> {
    let suffix = |field: &str| text(block, field).map(Keys::Suffix);
    let pattern = |field: &str| {
        let compile = |text: String| {
            RegexBuilder::new(&text)
                .nest_limit(MAX_REGEX_NESTING)
                .size_limit(MAX_REGEX_BYTES)
                .build()
        };
        let compiled = text(block, field).map(compile).transpose();
        compiled
            .map(|pattern| pattern.map(Keys::Pattern))
            .map_err(|_| damaged(format!("has an {field} that is not a regular expression")))
    };
    let by_comment = |field: &str| text(block, field).map(|_| Rule::ByLooks);
    let mut rules = [
        suffix("encrypted_suffix").map(Rule::Only),
        suffix("unencrypted_suffix").map(Rule::AllBut),
        pattern("encrypted_regex")?.map(Rule::Only),
        pattern("unencrypted_regex")?.map(Rule::AllBut),
        by_comment("encrypted_comment_regex"),
        by_comment("unencrypted_comment_regex"),
    ]
    .into_iter()
    .flatten();
    match (rules.next(), rules.next()) {
        (None, _) => Ok(Rule::AllBut(Keys::Suffix("_unencrypted".into()))),
        (Some(rule), None) => Ok(rule),
        (Some(_), Some(_)) => Err(damaged("has two rules for what is encrypted")),
    }
}
