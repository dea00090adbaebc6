//! Reads `a.b[0]=value`, the syntax of Helm's `--set`. No error quotes the text, which may come
//! from a Secret.

use std::str::Chars;

use serde_json::{Map, Value};

const MAX_DEPTH: usize = 30;
pub const MAX_INDEX: usize = 65_536;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    Key(String),
    Index(usize),
}

pub type Path = Vec<Step>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Typing {
    /// `true`, `null` and whole numbers are what they look like.
    Guessed,
    Strings,
}

/// Commas separate assignments, and a backslash makes the next character plain.
pub fn parse(text: &str, typing: Typing) -> Result<Vec<(Path, Value)>, String> {
    let mut rest = text.chars();
    let mut assignments = Vec::new();
    while !rest.as_str().is_empty() {
        assignments.push((path(&mut rest)?, value(&mut rest, typing)?));
    }
    Ok(assignments)
}

/// Makes all of `text` one value.
pub fn escape(text: &str) -> String {
    escape_any(text, "\\,[]{}")
}

fn escape_any(text: &str, special: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        escaped.extend(special.contains(character).then_some('\\'));
        escaped.push(character);
    }
    escaped
}

pub fn spell(path: &[Step]) -> String {
    let mut text = String::new();
    for step in path {
        match step {
            Step::Index(index) => text.push_str(&format!("[{index}]")),
            Step::Key(key) => {
                text.extend((!text.is_empty()).then_some('.'));
                text.push_str(&escape_any(key, "\\,[.="));
            }
        }
    }
    text
}

/// The text up to one of `stops`, and that character unless the text ended first.
fn until(rest: &mut Chars<'_>, stops: &str) -> (String, Option<char>) {
    let mut word = String::new();
    while let Some(character) = rest.next() {
        match character {
            '\\' => word.extend(rest.next()),
            _ if stops.contains(character) => return (word, Some(character)),
            _ => word.push(character),
        }
    }
    (word, None)
}

fn path(rest: &mut Chars<'_>) -> Result<Path, String> {
    let mut path = Path::new();
    loop {
        let (key, mut stop) = until(rest, "=[,.");
        if key.is_empty() && stop.is_some_and(|stop| stop != ',') {
            return Err("a key of the path is empty".to_owned());
        }
        path.push(Step::Key(key));
        while stop == Some('[') && path.len() <= MAX_DEPTH {
            let index = until(rest, "]").0.parse().ok();
            let index = index
                .filter(|index| *index <= MAX_INDEX)
                .ok_or_else(|| format!("an index is not a number from 0 to {MAX_INDEX}"))?;
            path.push(Step::Index(index));
            stop = rest.next();
        }
        match stop {
            _ if path.len() > MAX_DEPTH => {
                return Err(format!("the path has more than {MAX_DEPTH} levels"));
            }
            Some('=') => return Ok(path),
            Some('.') => {}
            _ => {
                return Err(
                    "a key has no value; if the value has a comma, set literal: true".to_owned(),
                );
            }
        }
    }
}

fn value(rest: &mut Chars<'_>, typing: Typing) -> Result<Value, String> {
    let Some(list) = rest.as_str().strip_prefix('{') else {
        return Ok(scalar(until(rest, ",").0, typing));
    };
    *rest = list.chars();
    let mut items = Vec::new();
    loop {
        let (item, stop) = until(rest, ",}");
        items.push(scalar(item, typing));
        match stop {
            None => return Err("a list lacks its '}'; for text, set literal: true".to_owned()),
            Some(',') => {}
            Some(_) => {
                let after = rest.as_str();
                *rest = after.strip_prefix(',').unwrap_or(after).chars();
                return Ok(items.into());
            }
        }
    }
}

fn scalar(text: String, typing: Typing) -> Value {
    let is = |word: &str| text.eq_ignore_ascii_case(word);
    match text.parse::<i64>() {
        _ if typing == Typing::Strings => text.into(),
        _ if is("true") || is("false") => is("true").into(),
        _ if is("null") => Value::Null,
        Ok(number) if text == "0" || !text.starts_with('0') => number.into(),
        _ => text.into(),
    }
}

pub fn get<'a>(root: &'a Value, path: &[Step]) -> Option<&'a Value> {
    path.iter().try_fold(root, |place, step| match step {
        Step::Key(key) => place.get(key),
        Step::Index(index) => place.get(index),
    })
}

/// Makes the maps and list items on the way.
pub fn assign(root: &mut Value, path: &[Step], value: Value) -> Result<(), String> {
    let (mut place, mut in_list) = (root, false);
    for step in path {
        place = match step {
            Step::Key(key) => {
                if place.is_null() || (in_list && !place.is_object()) {
                    *place = Map::new().into();
                }
                let fields = place
                    .as_object_mut()
                    .ok_or("the path leads through a value that is not a map")?;
                fields.entry(key).or_insert(Value::Null)
            }
            Step::Index(index) => {
                if place.is_null() {
                    *place = Value::Array(Vec::new());
                }
                let items = place
                    .as_array_mut()
                    .ok_or("the path indexes a value that is not a list")?;
                items.resize(items.len().max(index + 1), Value::Null);
                &mut items[*index]
            }
        };
        in_list = matches!(step, Step::Index(_));
    }
    *place = value;
    Ok(())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::*;

    fn set(text: &str, typing: Typing) -> Result<Value, String> {
        let mut root = json!({});
        for (path, value) in parse(text, typing)? {
            assign(&mut root, &path, value)?;
        }
        Ok(root)
    }

    #[test]
    fn assignments_read_as_helm_reads_them() {
        for (text, want) in [
            ("a.b=1", json!({"a": {"b": 1}})),
            ("a=007,b=0,c=1.5", json!({"a": "007", "b": 0, "c": "1.5"})),
            ("a=TRUE,b=null,c=", json!({"a": true, "b": null, "c": ""})),
            ("a[1].b=x", json!({"a": [null, {"b": "x"}]})),
            ("a[0][1]=x", json!({"a": [[null, "x"]]})),
            ("a={x,2},b=y", json!({"a": ["x", 2], "b": "y"})),
            (r"a\.b=x\,y=z", json!({"a.b": "x,y=z"})),
        ] {
            assert_eq!(set(text, Typing::Guessed), Ok(want), "{text}");
        }
    }

    #[test]
    fn an_error_does_not_quote_the_value() {
        let deep = "a.".repeat(40) + "b=hidden";
        for text in [
            "a=x,hidden",
            "a={hidden",
            "a[-1]=hidden",
            "a[70000]=hidden",
            "a=1,a.b=hidden",
            &deep,
        ] {
            assert!(!set(text, Typing::Guessed).unwrap_err().contains("hidden"));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(6),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn escaped_keys_and_values_read_back(key in r"[a,.=\[\]\\é]{1,6}", text in r"[a1,.={}\[\]\\\né]{0,12}") {
            let path = vec![Step::Key("k".into()), Step::Index(2), Step::Key(key)];
            let read = parse(&format!("{}={}", spell(&path), escape(&text)), Typing::Strings);
            prop_assert_eq!(read, Ok(vec![(path, text.into())]));
        }

        #[test]
        fn what_is_assigned_is_there(text in r"[ab01,.={}\[\]\\]{0,14}") {
            let mut root = json!({});
            for (path, value) in parse(&text, Typing::Guessed).unwrap_or_default() {
                if assign(&mut root, &path, value.clone()).is_ok() {
                    prop_assert_eq!(get(&root, &path), Some(&value));
                }
            }
        }
    }
}
