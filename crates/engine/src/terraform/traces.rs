//! Recognises a secret value that the unit no longer has, but its state does.
//!
//! After a password has changed, the state's outputs and the plan's text still have the old one.
//! The unit keeps a keyed digest of each value that has gone into the state, and finds it by that.

use std::collections::{BTreeSet, HashSet};

use manifest::Hasher;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::secrets::Secrets;

/// They are stored in the unit's record.
const MOST: usize = 2000;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Traces(BTreeSet<Trace>);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Trace {
    length: usize,
    /// Of the bytes. It spares most places in a text a digest.
    sum: u8,
    digest: String,
}

impl Trace {
    fn of(key: &str, value: &[u8]) -> Self {
        let mut digest = Hasher::default().part(key).part(value).finish().to_string();
        digest.truncate(32);
        Self {
            length: value.len(),
            sum: sum(value),
            digest,
        }
    }
}

impl Traces {
    /// Of those `secrets` that one of the `documents` has.
    pub fn of(key: &str, secrets: &Secrets, documents: &[&[u8]]) -> Self {
        if secrets.values().next().is_none() {
            return Self::default();
        }
        let text = String::from_iter(documents.iter().map(|json| leaves(json)));
        let found = secrets.values().filter(|value| text.contains(value));
        Self((found.take(MOST).map(|it| Trace::of(key, it.as_bytes()))).collect())
    }

    /// `present`, and the earlier values that the state has.
    pub fn recover(&self, key: &str, present: &Secrets, state: &[u8]) -> Secrets {
        let (mut all, mut sought) = (present.clone(), self.0.clone());
        for value in present.values() {
            sought.remove(&Trace::of(key, value.as_bytes()));
        }
        if sought.is_empty() {
            return all;
        }
        let text = leaves(state).into_bytes();
        let sums = HashSet::<_>::from_iter(sought.iter().map(|it| (it.length, it.sum)));
        let lengths = BTreeSet::from_iter(sought.iter().map(|it| it.length));
        for length in (lengths.into_iter()).filter(|it| (1..=text.len()).contains(it)) {
            let mut rolling = sum(&text[..length - 1]);
            for window in text.windows(length) {
                rolling = rolling.wrapping_add(window[length - 1]);
                if sums.contains(&(length, rolling)) && sought.contains(&Trace::of(key, window)) {
                    all.add(&String::from_utf8_lossy(window));
                }
                rolling = rolling.wrapping_sub(window[0]);
            }
        }
        all
    }
}

fn sum(bytes: &[u8]) -> u8 {
    bytes.iter().fold(0, |sum, byte| sum.wrapping_add(*byte))
}

/// The strings and numbers of a document, without JSON's escapes, each on a line.
fn leaves(json: &[u8]) -> String {
    let mut pending = Vec::from_iter(serde_json::from_slice(json));
    let mut text = String::new();
    while let Some(value) = pending.pop() {
        match value {
            Value::String(leaf) => text.extend([&*leaf, "\n"]),
            Value::Number(leaf) => text.extend([&*leaf.to_string(), "\n"]),
            Value::Array(items) => pending.extend(items),
            Value::Object(fields) => pending.extend(fields.into_values()),
            Value::Null | Value::Bool(_) => {}
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_earlier_value_is_found_in_the_state_and_nothing_else_is_kept() {
        let (mut old, mut new) = (Secrets::default(), Secrets::default());
        old.add("old\"word");
        old.add("never-used");
        new.add("new-word");
        let state = br#"{"outputs": {"url": {"value": "db://me:old\"word@host"}}}"#;
        let traces = Traces::of("key", &old, &[state]);
        assert_eq!(traces.0.len(), 1);
        assert!(!serde_json::to_string(&traces).unwrap().contains("word"));
        let mask = |key| (traces.recover(key, &new, state)).mask("old\"word new-word");
        assert_eq!([mask("key"), mask("other")], ["*** ***", "old\"word ***"]);
    }
}
