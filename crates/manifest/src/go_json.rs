//! Writes JSON as Go does, with sorted keys and escaped HTML. Name hashes are taken over it.

use std::fmt::Write;

use serde_json::Value;

pub fn compact(value: &Value) -> String {
    let mut out = String::new();
    write(value, None, &mut out);
    out
}

pub fn indented(value: &Value) -> String {
    let mut out = String::new();
    write(value, Some(0), &mut out);
    out
}

fn write(value: &Value, depth: Option<usize>, out: &mut String) {
    let (brackets, mut members): (_, Vec<(Option<&str>, &Value)>) = match value {
        Value::String(text) => return string(text, out),
        Value::Number(number) if number.is_f64() => {
            return out.push_str(&float(number.as_f64().unwrap_or_default()));
        }
        Value::Array(items) => (['[', ']'], items.iter().map(|item| (None, item)).collect()),
        Value::Object(map) => (
            ['{', '}'],
            map.iter()
                .map(|(key, value)| (Some(key.as_str()), value))
                .collect(),
        ),
        other => return out.push_str(&other.to_string()),
    };
    members.sort_by_key(|(key, _)| *key);
    let start_line = |extra: usize, out: &mut String| {
        if let Some(depth) = depth {
            out.push('\n');
            out.push_str(&"  ".repeat(depth + extra));
        }
    };
    out.push(brackets[0]);
    for (index, (key, member)) in members.iter().enumerate() {
        if index > 0 {
            out.push(',');
        }
        start_line(1, out);
        if let Some(key) = key {
            string(key, out);
            out.push_str(if depth.is_some() { ": " } else { ":" });
        }
        write(member, depth.map(|depth| depth + 1), out);
    }
    if !members.is_empty() {
        start_line(0, out);
    }
    out.push(brackets[1]);
}

/// Escapes what Go does and other writers do not.
pub fn escape_html(json: &str) -> String {
    let escape = |json: String, c: char| json.replace(c, &format!("\\u{:04x}", c as u32));
    "<>&\u{2028}\u{2029}".chars().fold(json.to_owned(), escape)
}

pub fn float(value: f64) -> String {
    match value.abs() {
        size if size >= 1e21 => format!("{value:e}").replace('e', "e+"),
        size if size < 1e-6 && size > 0.0 => format!("{value:e}"),
        _ => value.to_string(),
    }
}

fn string(text: &str, out: &mut String) {
    out.reserve(text.len() + 2);
    out.push('"');
    for c in text.chars() {
        match c {
            '"' | '\\' => out.extend(['\\', c]),
            '\n' => out.push_str("\\n"),
            '\r' => out.push_str("\\r"),
            '\t' => out.push_str("\\t"),
            '\x08' => out.push_str("\\b"),
            '\x0C' => out.push_str("\\f"),
            ..' ' | '<' | '>' | '&' | '\u{2028}' | '\u{2029}' => {
                _ = write!(out, "\\u{:04x}", c as u32)
            }
            _ => out.push(c),
        }
    }
    out.push('"');
}
