//! Sync options: `Name=value` entries of an Application, an operation or an object.

use engine::Cascade;
use engine::sync::Retention;

const SWITCH: &[&str] = &["true", "false"];
const RETENTION: &[&str] = &["true", "false", "confirm"];
const KNOWN: [(&str, &[&str]); 14] = [
    ("ApplyOutOfSyncOnly", SWITCH),
    ("ClientSideApplyMigration", SWITCH),
    ("CreateNamespace", SWITCH),
    ("Delete", RETENTION),
    ("FailOnSharedResource", SWITCH),
    ("Force", SWITCH),
    ("Prune", RETENTION),
    ("PruneLast", SWITCH),
    (
        "PrunePropagationPolicy",
        &["foreground", "background", "orphan"],
    ),
    ("Replace", SWITCH),
    ("RespectIgnoreDifferences", SWITCH),
    ("ServerSideApply", SWITCH),
    ("SkipDryRunOnMissingResource", SWITCH),
    ("Validate", SWITCH),
];

/// With commas between. A later entry wins.
#[derive(Clone, Copy)]
pub struct Options<'a>(pub &'a str);

impl<'a> Options<'a> {
    fn entries(self) -> impl DoubleEndedIterator<Item = &'a str> {
        self.0.split(',').map(str::trim).filter(|it| !it.is_empty())
    }

    pub fn get(self, name: &str) -> Option<&'a str> {
        let value = |entry: &'a str| entry.strip_prefix(name)?.strip_prefix('=');
        self.entries().rev().find_map(value)
    }

    pub fn has(self, name: &str) -> bool {
        self.get(name) == Some("true")
    }

    pub fn cascade(self) -> Cascade {
        match self.get("PrunePropagationPolicy") {
            Some("background") => Cascade::Background,
            Some("orphan") => Cascade::Orphan,
            _ => Cascade::Foreground,
        }
    }

    pub fn warnings(self) -> impl Iterator<Item = String> {
        let is_known = |entry: &str| {
            let (name, value) = entry.split_once('=').unwrap_or_default();
            (KNOWN.iter()).any(|(known, values)| *known == name && values.contains(&value))
        };
        let unknown = self.entries().filter(move |entry| !is_known(entry));
        unknown.map(|entry| format!("the sync option '{entry}' is unknown, and has no effect"))
    }
}

pub fn retention(value: Option<&str>) -> Retention {
    match value {
        Some("false") => Retention::Keep,
        Some("confirm") => Retention::Confirm,
        _ => Retention::Delete,
    }
}
