//! Decides what a scalar's text means: null, a boolean, a number, a time or a string.

use std::borrow::Cow;

use base64::Engine;

use super::{Error, Scalar, Style, Tag, timestamp};

/// The two readings of unquoted text. Both take `0644` for 420.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scalars {
    /// `yes` and `on` are strings; `2001-01-01` becomes `2001-01-01T00:00:00Z`.
    Kustomize,
    /// `yes` and `on` are booleans; dates stay as written.
    Kubectl,
}

#[derive(Clone, PartialEq)]
pub enum Resolved<'a> {
    Null,
    Bool(bool),
    /// Fits an `i64` or a `u64`.
    Int(i128),
    Float(f64),
    /// In RFC 3339 form.
    Timestamp(String),
    Str(Cow<'a, str>),
}

/// The meaning of `text` written without quotes or a tag.
pub fn resolve(text: &str, scalars: Scalars) -> Resolved<'_> {
    let special = match text.as_bytes().first() {
        None => Some(Resolved::Null),
        Some(b'0'..=b'9' | b'+' | b'-' | b'.') => numeric(text),
        Some(_) if text.len() <= 5 => word(text, scalars),
        Some(_) => None,
    };
    special.unwrap_or(Resolved::Str(text.into()))
}

fn word(text: &str, scalars: Scalars) -> Option<Resolved<'static>> {
    let old = scalars == Scalars::Kubectl;
    Some(match text {
        "~" | "null" | "Null" | "NULL" => Resolved::Null,
        "true" | "True" | "TRUE" => Resolved::Bool(true),
        "false" | "False" | "FALSE" => Resolved::Bool(false),
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" if old => Resolved::Bool(true),
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" if old => Resolved::Bool(false),
        _ => return None,
    })
}

fn numeric(text: &str) -> Option<Resolved<'static>> {
    if matches!(text, ".nan" | ".NaN" | ".NAN") {
        return Some(Resolved::Float(f64::NAN));
    }
    let (negative, unsigned) = split_sign(text);
    if matches!(unsigned, ".inf" | ".Inf" | ".INF") {
        let sign = if negative { -1.0 } else { 1.0 };
        return Some(Resolved::Float(sign * f64::INFINITY));
    }
    if let Some(time) = timestamp::normalize(text) {
        return Some(Resolved::Timestamp(time));
    }
    let digits = match text.contains('_') && !text.starts_with('.') {
        true => Cow::Owned(text.replace('_', "")),
        false => Cow::Borrowed(text),
    };
    integer(&digits)
        .map(Resolved::Int)
        .or_else(|| float(&digits).map(Resolved::Float))
}

fn split_sign(text: &str) -> (bool, &str) {
    (
        text.starts_with('-'),
        text.strip_prefix(['+', '-']).unwrap_or(text),
    )
}

fn integer(text: &str) -> Option<i128> {
    let (negative, unsigned) = split_sign(text);
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', ..] => (8, unsigned),
        _ => (10, unsigned),
    };
    if digits.starts_with('+') {
        return None;
    }
    let magnitude = i128::from(u64::from_str_radix(digits, radix).ok()?);
    let value = if negative { -magnitude } else { magnitude };
    (unsigned.len() == text.len() || i64::try_from(value).is_ok()).then_some(value)
}

fn float(text: &str) -> Option<f64> {
    text.parse().ok().filter(|value: &f64| value.is_finite())
}

/// The shortest form that reads back the same, with an exponent where Go's `%g` has one.
pub fn format_float(value: f64) -> String {
    let scientific = format!("{value:e}");
    let parts = scientific.split_once('e');
    match parts.and_then(|(digits, exponent)| Some((digits, exponent.parse::<i32>().ok()?))) {
        Some((digits, exponent)) if !(-4..6).contains(&exponent) => {
            format!("{digits}e{exponent:+03}")
        }
        _ => value.to_string(),
    }
}

impl Resolved<'_> {
    /// What is left after a trip through JSON, which does not tell `1.0` from `1`.
    pub(super) fn through_json(self, line: u32) -> Result<Self, Error> {
        match self {
            Self::Float(value) if !value.is_finite() => {
                Err(Error::new(line, "JSON has no infinite numbers and no NaN")
                    .hint("put the value in quotes"))
            }
            Self::Float(value) if value.fract() == 0.0 => {
                Ok(integer(&value.to_string()).map_or(self, Self::Int))
            }
            Self::Timestamp(time) => Ok(Self::Str(time.into())),
            other => Ok(other),
        }
    }
}

impl Scalar {
    /// The meaning of the scalar as a file holds it.
    pub fn value(&self, scalars: Scalars) -> Result<Resolved<'_>, Error> {
        let value = match self.tag {
            Tag::Collection => return Err(self.collection_key()),
            _ if self.tagged => self.as_tagged(scalars)?,
            _ if self.style != Style::Plain => self.as_str(),
            Tag::Str if scalars == Scalars::Kustomize => self.as_str(),
            _ => resolve(&self.text, scalars),
        };
        Ok(match value {
            Resolved::Timestamp(_) if scalars == Scalars::Kubectl => self.as_str(),
            value => value,
        })
    }

    pub(super) fn as_str(&self) -> Resolved<'_> {
        Resolved::Str(self.text.as_str().into())
    }

    pub(super) fn collection_key(&self) -> Error {
        Error::new(self.line, "a key is itself a mapping or a list")
            .hint("if this is a template such as {{ name }}, put it in quotes")
    }

    /// The text read as the type that the tag demands.
    pub(super) fn as_tagged(&self, scalars: Scalars) -> Result<Resolved<'_>, Error> {
        let wanted = match (self.tag, resolve(&self.text, scalars)) {
            (Tag::Unset | Tag::Str | Tag::Merge | Tag::Custom | Tag::Collection, _) => {
                return Ok(self.as_str());
            }
            (Tag::Null, value @ Resolved::Null)
            | (Tag::Bool, value @ Resolved::Bool(_))
            | (Tag::Int, value @ Resolved::Int(_))
            | (Tag::Float, value @ Resolved::Float(_))
            | (Tag::Timestamp, value @ Resolved::Timestamp(_)) => return Ok(value),
            (Tag::Float, Resolved::Int(value)) => return Ok(Resolved::Float(value as f64)),
            (Tag::Binary, _) => {
                let text = self.text.replace(['\n', '\r'], "");
                match base64::engine::general_purpose::STANDARD.decode(text) {
                    Ok(bytes) => return Ok(Resolved::Str(replace_invalid(&bytes).into())),
                    Err(_) => "base64",
                }
            }
            (Tag::Null, _) => "null",
            (Tag::Bool, _) => "a boolean",
            (Tag::Int, _) => "an integer",
            (Tag::Float, _) => "a number",
            (Tag::Timestamp, _) => "a timestamp",
        };
        Err(Error::new(
            self.line,
            format!("a value that must be {wanted} is not"),
        ))
    }
}

/// Go replaces each bad byte, where Rust's lossy conversion replaces each bad sequence.
fn replace_invalid(bytes: &[u8]) -> String {
    let mut text = String::new();
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        text.extend(chunk.invalid().iter().map(|_| char::REPLACEMENT_CHARACTER));
    }
    text
}
