//! What each operator of a placeholder does to a variable's value.
//!
//! Lengths and offsets count bytes, and an operand that makes no sense leaves the value as it is.

use manifest::glob::Glob;

pub(super) enum Operator {
    Plain,
    Length,
    /// For a value that is unset or empty.
    Default(String),
    Case {
        upper: bool,
        all: bool,
    },
    Slice {
        start: String,
        length: Option<String>,
    },
    Trim {
        end: End,
        longest: bool,
        pattern: String,
    },
    /// `old` is plain text, not a pattern.
    Replace {
        anchor: Anchor,
        old: String,
        new: Option<String>,
    },
}

#[derive(Clone, Copy)]
pub(super) enum End {
    Start,
    Finish,
}

#[derive(Clone, Copy)]
pub(super) enum Anchor {
    First,
    Everywhere,
    At(End),
}

impl Operator {
    /// About how many bytes `apply` would handle, found without doing the work.
    pub fn cost(&self, value: &str) -> usize {
        let extra = match self {
            Self::Default(default) => default.len(),
            Self::Trim { pattern, .. } => value.len().saturating_mul(pattern.len()),
            Self::Replace {
                old,
                new: Some(new),
                ..
            } => value
                .matches(old.as_str())
                .count()
                .saturating_mul(new.len()),
            _ => 0,
        };
        value.len().saturating_add(extra)
    }

    /// `None` for a slice that cannot be taken.
    pub fn apply(self, value: &str) -> Option<String> {
        Some(match self {
            Self::Length => value.len().to_string(),
            Self::Default(default) if value.is_empty() => default,
            Self::Plain | Self::Default(_) => value.to_owned(),
            Self::Case { upper, all } => {
                let changed = |(index, c)| {
                    if all || index == 0 {
                        recase(c, upper)
                    } else {
                        c
                    }
                };
                value.chars().enumerate().map(changed).collect()
            }
            Self::Slice { start, length } => slice(value, &start, length.as_deref())?.to_owned(),
            Self::Trim {
                end: End::Start,
                longest,
                pattern,
            } => trim(value, &pattern, longest).to_owned(),
            // Flux mirrors the pattern as text, so brackets and escapes do not work at this end.
            Self::Trim {
                end: End::Finish,
                longest,
                pattern,
            } => mirror(trim(&mirror(value), &mirror(&pattern), longest)),
            Self::Replace { anchor, old, new } => replace(value, anchor, &old, new.as_deref()),
        })
    }
}

/// One character stays one character, as in Go: `ß` does not become `SS`.
fn recase(c: char, upper: bool) -> char {
    match upper {
        true if c.to_uppercase().len() == 1 => c.to_uppercase().next(),
        true => None,
        false => c.to_lowercase().next(),
    }
    .unwrap_or(c)
}

fn slice<'a>(value: &'a str, start: &str, length: Option<&str>) -> Option<&'a str> {
    let size = value.len() as i64;
    let (Ok(start), Ok(length)) = (start.parse::<i64>(), length.map_or(Ok(size), str::parse))
    else {
        return Some(value);
    };
    let start = if start < 0 {
        (size + start).max(0)
    } else {
        start
    };
    let end = usize::try_from(start.saturating_add(length).min(size)).ok()?;
    value.get(start.min(size) as usize..end)
}

fn trim<'a>(value: &'a str, pattern: &str, longest: bool) -> &'a str {
    let length = Glob::parse(pattern, None).and_then(|glob| {
        let mut lengths = glob.matching_prefixes(value);
        if longest {
            lengths.last()
        } else {
            lengths.next()
        }
    });
    &value[length.unwrap_or(0)..]
}

fn mirror(text: &str) -> String {
    text.chars().rev().collect()
}

fn replace(value: &str, anchor: Anchor, old: &str, new: Option<&str>) -> String {
    let replaced = match (anchor, new) {
        (Anchor::First, _) => Some(value.replacen(old, new.unwrap_or_default(), 1)),
        (Anchor::Everywhere, _) => Some(value.replace(old, new.unwrap_or_default())),
        (Anchor::At(End::Start), Some(new)) => {
            value.strip_prefix(old).map(|rest| [new, rest].concat())
        }
        (Anchor::At(End::Finish), Some(new)) => {
            value.strip_suffix(old).map(|rest| [rest, new].concat())
        }
        (Anchor::At(_), None) => None,
    };
    replaced.unwrap_or_else(|| value.to_owned())
}
