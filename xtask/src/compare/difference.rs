//! Finds the fields in which two snapshots differ, and those that are meant to.

use std::collections::BTreeSet;
use std::fmt;

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::Value;

use super::snapshot::{INVENTORY_ORDER, Snapshot};
use crate::rig::parse_yaml;

const SHOWN_CHARACTERS: usize = 500;

#[derive(Debug, Clone, PartialEq)]
pub struct Difference {
    /// `Kind/name` for a whole object, else `Kind/name path.to.field`.
    pub field: String,
    pub flux: Option<Value>,
    pub hawser: Option<Value>,
    /// What hawser's `Ready` condition says, where that helps.
    pub note: Option<String>,
}

pub fn between(flux: &Snapshot, hawser: &Snapshot) -> Vec<Difference> {
    let mut found = Vec::new();
    for id in flux.keys().chain(hawser.keys()).collect::<BTreeSet<_>>() {
        descend(id.clone(), ' ', flux.get(id), hawser.get(id), &mut found);
    }
    found
}

fn descend(
    field: String,
    separator: char,
    flux: Option<&Value>,
    hawser: Option<&Value>,
    found: &mut Vec<Difference>,
) {
    match (flux, hawser) {
        _ if flux == hawser => {}
        (Some(Value::Object(flux)), Some(Value::Object(hawser))) => {
            for key in flux.keys().chain(hawser.keys()).collect::<BTreeSet<_>>() {
                let field = format!("{field}{separator}{key}");
                descend(field, '.', flux.get(key), hawser.get(key), found);
            }
        }
        // An entry that one side lacks is a difference in the inventory itself.
        (Some(Value::Array(flux)), Some(Value::Array(hawser)))
            if field.ends_with(INVENTORY_ORDER)
                && shared(flux, hawser).eq(shared(hawser, flux)) => {}
        _ => found.push(Difference {
            field,
            flux: flux.cloned(),
            hawser: hawser.cloned(),
            note: None,
        }),
    }
}

fn shared<'a>(own: &'a [Value], other: &'a [Value]) -> impl Iterator<Item = &'a Value> {
    own.iter().filter(|entry| other.contains(entry))
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "    {}", self.field)?;
        for (side, value) in [("Flux:  ", &self.flux), ("hawser:", &self.hawser)] {
            let text = value.as_ref().map_or("absent".into(), Value::to_string);
            write!(f, "\n      {side} {text:.SHOWN_CHARACTERS$}")?;
        }
        self.note
            .iter()
            .try_for_each(|note| write!(f, "\n      hawser says: {note}"))
    }
}

/// A row of `intended.yaml`. In `scenario` and `field`, `*` stands for any text.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Intended {
    pub scenario: String,
    pub field: String,
    pub reason: String,
}

impl Intended {
    pub fn all() -> Result<Vec<Self>> {
        let file = "intended.yaml";
        let table = parse_yaml(include_bytes!("intended.yaml"), file)?.pop();
        serde_json::from_value(table.unwrap_or_default()).context(file)
    }

    pub fn covers(&self, scenario: &str, difference: &Difference) -> bool {
        matches(&self.scenario, scenario) && matches(&self.field, &difference.field)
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
        let flux = snapshot(json!({"A/a": {"data": {"x": 1, "y": [1, 2], "z": 0}}, "A/b": {}}));
        let hawser = snapshot(json!({"A/a": {"data": {"z": 0, "y": [2, 1], "w": null}}}));
        let fields = between(&flux, &hawser).into_iter().map(|it| it.field);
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
        let scenarios = super::super::Scenario::all().unwrap();
        for row in Intended::all().unwrap() {
            let played = scenarios.iter().any(|it| matches(&row.scenario, &it.name));
            assert!(played && !row.reason.is_empty(), "{}", row.field);
        }
    }
}
