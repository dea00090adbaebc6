//! Finds the fields in which two snapshots differ, and those that are meant to.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::Value;

use super::scenario::Peer;
use super::snapshot::{INVENTORY_ORDER, Snapshot, WRITE_ORDER};
use crate::rig::parse_yaml;

const SHOWN_CHARACTERS: usize = 500;

#[derive(Debug, Clone, PartialEq)]
pub struct Difference {
    /// `Kind/name` for a whole object, else `Kind/name path.to.field`.
    pub field: String,
    pub peer: Option<Value>,
    pub hawser: Option<Value>,
    /// What hawser's `Ready` condition says, where that helps.
    pub note: Option<String>,
}

pub fn between(peer: &Snapshot, hawser: &Snapshot) -> Vec<Difference> {
    let mut found = Vec::new();
    for id in peer.keys().chain(hawser.keys()).collect::<BTreeSet<_>>() {
        descend(id.clone(), ' ', peer.get(id), hawser.get(id), &mut found);
    }
    found
}

fn descend(
    field: String,
    separator: char,
    peer: Option<&Value>,
    hawser: Option<&Value>,
    found: &mut Vec<Difference>,
) {
    match (peer, hawser) {
        _ if peer == hawser => {}
        (Some(Value::Object(peer)), Some(Value::Object(hawser))) => {
            for key in peer.keys().chain(hawser.keys()).collect::<BTreeSet<_>>() {
                let field = format!("{field}{separator}{key}");
                descend(field, '.', peer.get(key), hawser.get(key), found);
            }
        }
        // An entry that one side lacks shows elsewhere, if it matters.
        (Some(Value::Array(peer)), Some(Value::Array(hawser)))
            if (field.ends_with(INVENTORY_ORDER) || field == WRITE_ORDER)
                && shared(peer, hawser).eq(shared(hawser, peer)) => {}
        _ => found.push(Difference {
            field,
            peer: peer.cloned(),
            hawser: hawser.cloned(),
            note: None,
        }),
    }
}

fn shared<'a>(own: &'a [Value], other: &'a [Value]) -> impl Iterator<Item = &'a Value> {
    own.iter().filter(|entry| other.contains(entry))
}

impl Difference {
    /// The same but for the note.
    pub fn is_like(&self, other: &Self) -> bool {
        (&self.field, &self.peer, &self.hawser) == (&other.field, &other.peer, &other.hawser)
    }

    pub fn print(&self, peer: &str) {
        println!("    {}", self.field);
        for (side, value) in [(peer, &self.peer), ("hawser", &self.hawser)] {
            let text = shown(value.as_ref());
            println!("      {:7} {text:.SHOWN_CHARACTERS$}", format!("{side}:"));
        }
        if let Some(note) = &self.note {
            println!("      hawser says: {note}");
        }
    }
}

fn shown(value: Option<&Value>) -> String {
    value.map_or("absent".into(), Value::to_string)
}

/// A row of `intended.yaml`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Intended {
    pub scenario: Patterns,
    step: Option<Patterns>,
    pub field: Patterns,
    /// hawser's value, as a difference prints it.
    hawser: Option<Patterns>,
    pub reason: String,
}

/// One pattern for [`matches`], or a list of which any may match.
#[derive(Deserialize)]
#[serde(untagged)]
pub enum Patterns {
    One(String),
    Any(Vec<String>),
}

impl Patterns {
    pub fn all(&self) -> &[String] {
        match self {
            Self::One(pattern) => std::slice::from_ref(pattern),
            Self::Any(patterns) => patterns,
        }
    }

    pub fn admit(&self, text: &str) -> bool {
        self.all().iter().any(|pattern| matches(pattern, text))
    }
}

impl Intended {
    pub fn all(peer: Peer) -> Result<Vec<Self>> {
        let path = peer.data("intended.yaml");
        let file = path.to_string_lossy();
        let table = parse_yaml(&std::fs::read(&path)?, &file)?.pop();
        serde_json::from_value(table.unwrap_or_default()).context(file.into_owned())
    }

    pub fn covers(&self, scenario: &str, step: &str, difference: &Difference) -> bool {
        let value = shown(difference.hawser.as_ref());
        self.scenario.admit(scenario)
            && self.step.as_ref().is_none_or(|it| it.admit(step))
            && self.field.admit(&difference.field)
            && self.hawser.as_ref().is_none_or(|it| it.admit(&value))
    }

    pub fn print(&self) {
        let (scenarios, fields) = (self.scenario.all().join(", "), self.field.all().join(", "));
        println!("  {scenarios}: {fields}\n      {}", self.reason);
    }
}

/// In the pattern, `*` stands for any text.
pub fn matches(pattern: &str, text: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else {
        return pattern == text;
    };
    text.strip_prefix(start).is_some_and(|text| {
        (0..=text.len()).any(|at| text.get(at..).is_some_and(|end| matches(rest, end)))
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_difference_names_the_innermost_field() {
        let snapshot = |value| serde_json::from_value::<Snapshot>(value).unwrap();
        let peer = snapshot(json!({"A/a": {"data": {"x": 1, "y": [1, 2], "z": 0}}, "A/b": {}}));
        let hawser = snapshot(json!({"A/a": {"data": {"z": 0, "y": [2, 1], "w": null}}}));
        let fields = between(&peer, &hawser).into_iter().map(|it| it.field);
        assert_eq!(
            fields.collect::<Vec<_>>(),
            ["A/a data.w", "A/a data.x", "A/a data.y", "A/b"]
        );
    }

    #[test]
    fn the_order_of_an_inventory_counts_among_the_entries_of_both_sides() {
        let snapshot = |order| Snapshot::from([("A/a".into(), json!({INVENTORY_ORDER: order}))]);
        for (hawser, differences) in [(["a", "x", "c"], 0), (["c", "x", "a"], 1)] {
            let found = between(&snapshot(["a", "b", "c"]), &snapshot(hawser));
            assert_eq!(found.len(), differences, "{hawser:?}");
        }
    }

    #[test]
    fn a_pattern_covers_the_whole_field() {
        for (pattern, want) in [
            ("Kustomization/* conditions.Held", true),
            ("*", true),
            ("*/app *.Held", true),
            ("Kustomization/app", false),
            ("* conditions.Hel", false),
        ] {
            let field = "Kustomization/app conditions.Held";
            assert_eq!(matches(pattern, field), want, "{pattern}");
        }
    }

    #[test]
    fn every_intended_difference_has_a_reason_and_a_scenario() {
        for peer in [Peer::Flux, Peer::Argo] {
            let scenarios = super::super::Scenario::all(peer).unwrap();
            for row in Intended::all(peer).unwrap() {
                for pattern in row.scenario.all() {
                    let played = scenarios.iter().any(|it| matches(pattern, &it.name));
                    assert!(played && !row.reason.is_empty(), "{pattern}");
                }
            }
        }
    }

    #[test]
    fn the_manual_has_each_intended_difference_from_argo_cd() {
        let manual = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/argo-differences.md");
        let manual = std::fs::read_to_string(manual).unwrap();
        for Intended { reason, .. } in Intended::all(Peer::Argo).unwrap() {
            assert!(manual.contains(&format!("| {reason} |")), "{reason}");
        }
    }

    #[test]
    fn a_row_covers_only_its_scenarios_steps_fields_and_values() {
        let row = json!({
            "scenario": ["a", "b-*"], "step": "first", "field": "* mark", "hawser": "absent", "reason": "None",
        });
        let row: Intended = serde_json::from_value(row).unwrap();
        for (scenario, step, field, hawser, want) in [
            ("a", "first", "A/a mark", None, true),
            ("b-2", "first", "A/a mark", None, true),
            ("c", "first", "A/a mark", None, false),
            ("a", "second", "A/a mark", None, false),
            ("a", "first", "A/a data", None, false),
            ("a", "first", "A/a mark", Some(json!("absent")), false),
        ] {
            let difference = Difference {
                field: field.into(),
                peer: Some(json!(1)),
                hawser,
                note: None,
            };
            assert_eq!(
                row.covers(scenario, step, &difference),
                want,
                "{scenario} {step} {difference:?}"
            );
        }
    }
}
