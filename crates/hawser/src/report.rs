//! Shows a [`Diagnostic`] on a terminal: the cause, the line, the way there, and the hint.

use std::fmt::Write;

use manifest::{Diagnostic, Location};

const LONGEST_SNIPPET: usize = 120;

/// The text that follows `error: `. It has a snippet if the file's name is an absolute path.
pub fn render(diagnostic: &Diagnostic) -> String {
    let mut text = diagnostic
        .object
        .as_ref()
        .map_or(String::new(), |object| format!("{object}: "));
    text += &diagnostic.message;
    let margin = " ".repeat(
        diagnostic
            .at
            .as_ref()
            .map_or(1, |at| at.line.to_string().len()),
    );
    if let Some(at) = &diagnostic.at {
        let _ = write!(text, "\n{margin}--> {at}");
    }
    text = shorten_paths(&text);
    if let Some((at, line)) = diagnostic
        .at
        .as_ref()
        .and_then(|at| Some((at, snippet(at)?)))
    {
        let _ = write!(text, "\n{margin} |\n{} | {line}\n{margin} |", at.line);
    }
    for step in &diagnostic.via {
        let _ = write!(
            text,
            "\n{margin} = from {}",
            shorten_paths(&step.to_string())
        );
    }
    if let Some(hint) = &diagnostic.hint {
        let _ = write!(text, "\n{margin} = hint: {hint}");
    }
    text
}

pub fn one_line(diagnostic: &Diagnostic) -> String {
    shorten_paths(&diagnostic.to_string())
}

/// Makes the paths below the working directory relative.
fn shorten_paths(text: &str) -> String {
    match std::env::current_dir() {
        Ok(here) if here.parent().is_some() => format!(" {text}")
            .replace(&format!(" {}/", here.display()), " ")
            .split_off(1),
        _ => text.to_owned(),
    }
}

fn snippet(at: &Location) -> Option<String> {
    let bytes = std::fs::read(Some(&*at.file).filter(|file| file.starts_with('/'))?).ok()?;
    let content = String::from_utf8_lossy(&bytes);
    let line = content
        .lines()
        .nth((at.line as usize).checked_sub(1)?)?
        .trim_end();
    let shown = if may_hold_secrets(&at.file, &content) {
        without_value(line)
    } else {
        line.to_owned()
    };
    let visible = shown.chars().map(|c| {
        if c.is_control() && c != '\t' {
            char::REPLACEMENT_CHARACTER
        } else {
            c
        }
    });
    Some(visible.take(LONGEST_SNIPPET).collect())
}

/// An env file or a JSON patch does not say what it is for, so it counts as well.
fn may_hold_secrets(file: &str, content: &str) -> bool {
    let is_kustomization = kustomize::FILE_NAMES
        .iter()
        .any(|name| file.ends_with(name));
    let mut words = content.split(|c: char| !c.is_ascii_alphanumeric());
    let names_secret =
        words.any(|word| word == "Secret" || word.eq_ignore_ascii_case("secretGenerator"));
    names_secret || !(is_kustomization || content.contains("apiVersion"))
}

/// Keeps the indentation and a key. What is not clearly a key may be part of a value.
fn without_value(line: &str) -> String {
    let (indent, rest) =
        line.split_at(line.len() - line.trim_start_matches([' ', '\t', '-']).len());
    let is_key = |key: &str| {
        key.bytes()
            .all(|b| b.is_ascii_alphanumeric() || b"._-/".contains(&b))
    };
    match rest
        .split_once(": ")
        .map(|(key, _)| key)
        .or(rest.strip_suffix(':'))
        .filter(|key| is_key(key))
    {
        Some(key) if key.len() + 1 == rest.len() => line.to_owned(),
        Some(key) => format!("{indent}{key}: (hidden)"),
        None => format!("{indent}(hidden)"),
    }
}
