//! The labels and annotations that tell us how to treat an object.

use jiff::Timestamp;
use serde_json::Value;

/// Set by `hawser suspend` to a time, or to `indefinitely`.
pub const SUSPENDED_UNTIL: &str = "hawser.dev/suspended-until";
pub(crate) const OWN_PREFIX: &str = "hawser.dev/";
/// Holds a copy of the whole object, so only its presence is kept.
pub(crate) const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
/// Longer values are no switch or owner name.
const MAX_VALUE: usize = 1024;

type Pairs = Vec<(Box<str>, Box<str>)>;

/// A label or annotation that switches a behaviour on. The value matches in any case, and one
/// of the form `Name=value` also as an entry of a list with commas.
#[derive(Clone, Debug)]
pub struct Switch {
    pub key: &'static str,
    pub value: &'static str,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Marks {
    labels: Pairs,
    annotations: Pairs,
}

impl Marks {
    /// Keeps the keys that start with one of `prefixes`.
    pub fn of(object: &Value, prefixes: &[&str]) -> Self {
        let pairs = |field: &str| -> Pairs {
            let all = object["metadata"][field].as_object().into_iter().flatten();
            all.filter(|(key, _)| prefixes.iter().any(|prefix| key.starts_with(prefix)))
                .map(|(key, value)| {
                    let value = (value.as_str())
                        .filter(|text| text.len() <= MAX_VALUE && key != LAST_APPLIED);
                    (key.as_str().into(), value.unwrap_or_default().into())
                })
                .collect()
        };
        Self {
            labels: pairs("labels"),
            annotations: pairs("annotations"),
        }
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        find(&self.labels, key)
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        find(&self.annotations, key)
    }

    pub fn has_labels(&self, labels: &[(String, String)]) -> bool {
        labels
            .iter()
            .all(|(key, value)| self.label(key) == Some(value))
    }

    pub fn has_any(&self, switches: &[Switch]) -> bool {
        switches.iter().any(|switch| {
            let values = [self.label(switch.key), self.annotation(switch.key)];
            values
                .into_iter()
                .flatten()
                .flat_map(|value| value.split(|c| c == ',' && switch.value.contains('=')))
                .any(|value| value.trim().eq_ignore_ascii_case(switch.value))
        })
    }

    pub fn pause(&self) -> Option<Pause> {
        self.annotation(SUSPENDED_UNTIL).map(Pause::parse)
    }
}

fn find<'a>(pairs: &'a Pairs, key: &str) -> Option<&'a str> {
    pairs
        .iter()
        .find(|(known, _)| &**known == key)
        .map(|(_, value)| &**value)
}

/// Someone has asked us to leave an object alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pause {
    Until(Timestamp),
    Indefinitely,
}

impl Pause {
    pub fn on(object: &Value) -> Option<Self> {
        object["metadata"]["annotations"][SUSPENDED_UNTIL]
            .as_str()
            .map(Self::parse)
    }

    /// A mistyped time still pauses: the writer meant an edit to stay.
    fn parse(text: &str) -> Self {
        text.parse().map_or(Self::Indefinitely, Self::Until)
    }

    /// The value of the annotation.
    pub fn written(self) -> String {
        self.to_string().trim_start_matches("until ").to_owned()
    }

    pub fn holds_at(self, now: Timestamp) -> bool {
        match self {
            Self::Until(end) => now < end,
            Self::Indefinitely => true,
        }
    }

    /// `None` for a pause that does not end by itself.
    pub fn remaining(self, now: Timestamp) -> Option<std::time::Duration> {
        match self {
            Self::Until(end) => Some(now.duration_until(end).try_into().unwrap_or_default()),
            Self::Indefinitely => None,
        }
    }
}

impl std::fmt::Display for Pause {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Until(end) => write!(f, "until {end:.0}"),
            Self::Indefinitely => f.write_str("indefinitely"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pause_ends_by_itself() {
        let now = "2030-01-01T12:00:00Z".parse().unwrap();
        for (value, holds) in [
            ("2030-01-01T12:00:01Z", true),
            ("2030-01-01T12:00:00Z", false),
            ("2030-01-01T13:30:00+02:00", false),
            ("indefinitely", true),
            ("tomorrow", true),
        ] {
            let pause = Pause::parse(value);
            assert_eq!(pause.holds_at(now), holds, "{value}");
            assert_eq!(Pause::parse(&pause.written()), pause);
        }
    }
}
