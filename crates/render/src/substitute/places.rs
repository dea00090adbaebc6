//! Finds the field and the line of a placeholder, for messages.
//!
//! A built object remembers only where its document starts, so lines are found by searching the
//! text of the files. That can miss, and is never used for more than a message.

use std::collections::HashMap;
use std::fmt;

use manifest::{Location, Tree, yaml};
use serde_json::Value;

use crate::read_set::Recorder;

/// A path into an object, such as `spec.containers[0].image`.
pub(super) enum Field<'a> {
    Root,
    Key(&'a Field<'a>, &'a str),
    Item(&'a Field<'a>, usize),
}

impl fmt::Display for Field<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Field::Root => Ok(()),
            Field::Key(Field::Root, key) => f.write_str(key),
            Field::Key(parent, key) => write!(f, "{parent}.{key}"),
            Field::Item(parent, index) => write!(f, "{parent}[{index}]"),
        }
    }
}

/// Visits each string of `before` that has a placeholder, with what `after` has in its place.
pub(super) fn visit_strings(
    before: &Value,
    after: &Value,
    visit: &mut dyn FnMut(&Field, &str, &Value),
) {
    walk(&Field::Root, before, after, visit);
}

fn walk(field: &Field, before: &Value, after: &Value, visit: &mut dyn FnMut(&Field, &str, &Value)) {
    match before {
        Value::String(text) if text.contains("${") => visit(field, text, after),
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                walk(&Field::Item(field, index), item, &after[index], visit);
            }
        }
        Value::Object(fields) => {
            for (key, value) in fields {
                walk(&Field::Key(field, key), value, &after[key], visit);
            }
        }
        _ => {}
    }
}

/// The line of the document at `origin` that first uses the variable, or else `origin`.
pub(super) fn of_variable(tree: &dyn Tree, origin: &Location, name: &str) -> Location {
    let opening = format!("${{{name}");
    let uses_it = |line: &str| {
        line.match_indices(&opening).any(|(at, _)| {
            let rest = &line[at + opening.len()..];
            !line[..at].ends_with('$')
                && !rest.starts_with(|c: char| c.is_alphanumeric() || c == '_')
        })
    };
    let text = text_of(tree, &origin.file);
    let found = (1..)
        .zip(text.lines())
        .skip_while(|(number, _)| *number < origin.line)
        .take_while(|(number, line)| *number == origin.line || !line.starts_with("---"))
        .find(|(_, line)| uses_it(line));
    Location::new(
        origin.file.clone(),
        found.map_or(origin.line, |(number, _)| number),
    )
}

/// Where the files of a render have a placeholder in quotes, by its key and its text.
pub(super) struct QuotedPlaceholders(HashMap<(String, String), Location>);

impl QuotedPlaceholders {
    pub fn find(inputs: &Recorder) -> Self {
        let mut found = HashMap::new();
        for file in inputs.files() {
            let text = text_of(inputs, &file);
            let lines = (1..)
                .zip(text.lines())
                .filter(|(_, line)| line.contains("${"));
            for (number, line) in lines {
                for (key, quoted) in quoted_values(line) {
                    let place = (key.to_owned(), quoted.to_owned());
                    found
                        .entry(place)
                        .or_insert_with(|| Location::new(&*file, number));
                }
            }
        }
        Self(found)
    }

    pub fn get(&self, field: &Field, text: &str) -> Option<&Location> {
        let key = match field {
            Field::Key(_, key) => key,
            Field::Root | Field::Item(..) => "",
        };
        self.0.get(&(key.to_owned(), text.to_owned()))
    }
}

/// Each quoted text of a line that has a placeholder, with the key before it, if there is one.
fn quoted_values(line: &str) -> Vec<(&str, &str)> {
    let mut values = Vec::new();
    let mut at = 0;
    while let Some(open) = line[at..].find(['"', '\'']).map(|offset| at + offset) {
        let Some((text, _)) = line[open + 1..].split_once(&line[open..=open]) else {
            break;
        };
        if text.contains("${") {
            let before = line[..open]
                .trim_end()
                .strip_suffix(':')
                .unwrap_or_default();
            let key = before
                .rsplit([' ', '\t', '{', ','])
                .next()
                .unwrap_or_default();
            values.push((key.trim_matches(['"', '\'']), text));
        }
        at = open + text.len() + 2;
    }
    values
}

fn text_of(tree: &dyn Tree, file: &str) -> String {
    let bytes = tree.read(file).unwrap_or_default();
    yaml::decode(&bytes)
        .map(|text| text.to_string())
        .unwrap_or_default()
}
