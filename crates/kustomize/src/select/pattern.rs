//! Regular expressions in Go's syntax. Most are plain names, which need no engine.

use std::rc::Rc;

use foldhash::HashMap;
use manifest::size::MAX_REGEX_NESTING;
use regex::{Regex, RegexBuilder};

use crate::{Result, fail};

#[derive(Clone)]
pub enum Pattern {
    /// Has no special character but `.`.
    Simple(String),
    Compiled(Rc<Regex>),
}

/// Compiles each expression once in a build.
#[derive(Default)]
pub struct Patterns(HashMap<String, Rc<Regex>>);

pub fn is_simple(pattern: &str) -> bool {
    pattern
        .bytes()
        .all(|b| b.is_ascii() && !br"\+*?()|[]{}^$".contains(&b))
}

/// What is left of `text` after a simple pattern at its start.
pub fn strip_simple<'a>(pattern: &str, text: &'a str) -> Option<&'a str> {
    let mut rest = text.chars();
    let same = |wanted, found| wanted == found || (wanted == '.' && found != '\n');
    pattern
        .chars()
        .all(|wanted| rest.next().is_some_and(|found| same(wanted, found)))
        .then_some(rest.as_str())
}

impl Patterns {
    /// A pattern for a whole text. An empty one matches anything.
    pub fn whole(&mut self, pattern: &str) -> Result<Pattern> {
        match pattern {
            ".*" => Ok(Pattern::Simple(String::new())),
            _ if is_simple(pattern) => Ok(Pattern::Simple(pattern.to_owned())),
            _ => self
                .compile(&format!("^(?:{pattern})$"), pattern)
                .map(Pattern::Compiled),
        }
    }

    /// `shown` is the part of the expression that the user wrote.
    pub fn compile(&mut self, expression: &str, shown: &str) -> Result<Rc<Regex>> {
        if let Some(known) = self.0.get(expression) {
            return Ok(known.clone());
        }
        let built = RegexBuilder::new(&from_go(expression))
            .nest_limit(MAX_REGEX_NESTING)
            .build();
        let Ok(regex) = built.map(Rc::new) else {
            return fail(format!("'{shown}' is not a valid regular expression"));
        };
        self.0.insert(expression.to_owned(), regex.clone());
        Ok(regex)
    }
}

impl Pattern {
    pub fn matches(&self, text: &str) -> bool {
        match self {
            Self::Simple(pattern) => pattern.is_empty() || strip_simple(pattern, text) == Some(""),
            Self::Compiled(regex) => regex.is_match(text),
        }
    }

    /// The only text that matches, if there is just one.
    pub fn literal(&self) -> Option<&str> {
        match self {
            Self::Simple(pattern) if !pattern.is_empty() && !pattern.contains('.') => Some(pattern),
            _ => None,
        }
    }
}

/// Go takes a brace that starts no repetition, as in `${NAME}`, for itself, and has `\Q...\E`.
fn from_go(expression: &str) -> String {
    let mut out = String::new();
    let mut rest = expression;
    while let Some(c) = rest.chars().next() {
        rest = &rest[c.len_utf8()..];
        match c {
            '\\' if rest.starts_with('Q') => {
                let (quoted, after) = rest[1..].split_once(r"\E").unwrap_or((&rest[1..], ""));
                out.push_str(&regex::escape(quoted));
                rest = after;
            }
            '\\' => {
                let braced = ["p{", "P{", "x{"]
                    .iter()
                    .any(|start| rest.starts_with(start));
                let length = if braced {
                    2
                } else {
                    rest.chars().next().map_or(0, char::len_utf8)
                };
                out.extend(["\\", &rest[..length]]);
                rest = &rest[length..];
            }
            '{' if !starts_repetition(rest) => out.push_str(r"\{"),
            _ => out.push(c),
        }
    }
    out
}

fn starts_repetition(text: &str) -> bool {
    text.split_once('}').is_some_and(|(counts, _)| {
        let (least, most) = counts.split_once(',').unwrap_or((counts, ""));
        !least.is_empty()
            && least
                .bytes()
                .chain(most.bytes())
                .all(|b| b.is_ascii_digit())
    })
}
