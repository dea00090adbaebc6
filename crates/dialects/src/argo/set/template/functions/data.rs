//! Functions of numbers, types, versions and encodings.

use base64::prelude::{BASE64_STANDARD, Engine};
use gotmpl::Value;
use manifest::go_json::escape_html;
use serde_json::Value as Json;
use sha2::{Digest, Sha256, Sha512};
use source::semver::{Range, Version};

use super::super::read_yaml;
use super::super::values::{from_json, to_json};
use super::{ANY, Arguments, Function, Outcome, boolean, string};

#[rustfmt::skip]
pub const ALL: &[Function] = &[
    ("int int64", 1..=1, |it| Ok(Value::Int(whole(&it.0[0])))),
    ("atoi", 1..=1, |it| Ok(Value::Int(it.text(0)?.parse().unwrap_or(0)))),
    ("float64", 1..=1, |it| Ok(Value::Float(float(&it.0[0])))),
    ("floor", 1..=1, |it| Ok(Value::Float(float(&it.0[0]).floor()))),
    ("ceil", 1..=1, |it| Ok(Value::Float(float(&it.0[0]).ceil()))),
    ("add1", 1..=1, |it| Ok(Value::Int(whole(&it.0[0]).wrapping_add(1)))),
    ("add", 1..=ANY, |it| fold(it, |a, b| Some(a.wrapping_add(b)))),
    ("sub", 2..=2, |it| fold(it, |a, b| Some(a.wrapping_sub(b)))),
    ("mul", 1..=ANY, |it| fold(it, |a, b| Some(a.wrapping_mul(b)))),
    ("div", 2..=2, |it| fold(it, i64::checked_div)),
    ("mod", 2..=2, |it| fold(it, i64::checked_rem)),
    ("max biggest", 1..=ANY, |it| fold(it, |a, b| Some(a.max(b)))),
    ("min", 1..=ANY, |it| fold(it, |a, b| Some(a.min(b)))),

    ("kindOf", 1..=1, |it| string(kind(&it.0[0]))),
    ("kindIs", 2..=2, |it| boolean(kind(&it.0[1]) == it.text(0)?)),
    ("semverCompare", 2..=2, is_in_range),

    ("b64enc", 1..=1, |it| string(BASE64_STANDARD.encode(it.text(0)?))),
    ("b64dec", 1..=1, |it| string(String::from_utf8_lossy(&BASE64_STANDARD.decode(it.text(0)?).map_err(|_| "it is not base64")?))),
    ("sha1sum", 1..=1, |it| string(sha1(it.text(0)?))),
    ("sha256sum", 1..=1, |it| string(hex::encode(Sha256::digest(it.text(0)?)))),
    ("sha512sum", 1..=1, |it| string(hex::encode(Sha512::digest(it.text(0)?)))),
    ("adler32sum", 1..=1, |it| string(adler32(it.text(0)?).to_string())),
    ("toRawJson mustToRawJson", 1..=1, |it| string(to_json(&it.0[0]).to_string())),
    ("toJson mustToJson", 1..=1, |it| string(escape_html(&to_json(&it.0[0]).to_string()))),
    ("toPrettyJson mustToPrettyJson", 1..=1, |it| string(escape_html(&format!("{:#}", to_json(&it.0[0]))))),
    ("fromJson", 1..=1, |it| Ok(from_json(&serde_json::from_str(it.text(0)?).unwrap_or_default()))),
    ("mustFromJson", 1..=1, |it| Ok(from_json(&serde_json::from_str(it.text(0)?).map_err(|error| error.to_string())?))),
    ("toYaml", 1..=1, to_yaml),
    ("fromYaml", 1..=1, |it| from_yaml(it, Json::Object(Default::default()))),
    ("fromYamlArray", 1..=1, |it| from_yaml(it, Json::Array(Vec::new()))),
];

/// What is no number counts as zero.
fn whole(value: &Value) -> i64 {
    match value {
        Value::Int(number) => *number,
        Value::String(text) => {
            let digits = match text.split_once('.') {
                Some((digits, zeros)) if zeros.bytes().all(|byte| byte == b'0') => digits,
                _ => text,
            };
            let parsed = match (digits.strip_prefix("0x"), digits.strip_prefix('0')) {
                (Some(hexadecimal), _) => i64::from_str_radix(hexadecimal, 16),
                (_, Some(octal)) => i64::from_str_radix(octal, 8),
                _ => digits.parse(),
            };
            parsed.unwrap_or(0)
        }
        other => float(other) as i64,
    }
}

fn float(value: &Value) -> f64 {
    match value {
        Value::String(text) => text.parse().unwrap_or(0.0),
        Value::Bool(value) => f64::from(*value),
        other => other.as_float().unwrap_or(0.0),
    }
}

fn fold(it: Arguments, step: fn(i64, i64) -> Option<i64>) -> Outcome {
    let result = it.0[1..].iter().map(whole).try_fold(whole(&it.0[0]), step);
    Ok(Value::Int(result.ok_or("it divides by zero")?))
}

fn kind(value: &Value) -> &'static str {
    match value {
        Value::Nil => "invalid",
        Value::Bool(_) => "bool",
        Value::Int(_) => "int",
        Value::Uint(_) => "uint",
        Value::Float(_) => "float64",
        Value::String(_) => "string",
        Value::List(_) => "slice",
        Value::Map(_) => "map",
        Value::Function(_) => "func",
    }
}

fn is_in_range(it: Arguments) -> Outcome {
    let (range, version) = (it.text(0)?, it.text(1)?);
    let range: Range = (range.parse()).map_err(|_| format!("{range:?} is no range of versions"))?;
    let version: Version = (version.parse()).map_err(|_| format!("{version:?} is no version"))?;
    boolean(range.matches(&version))
}

fn sha1(text: &str) -> String {
    use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
    hex::encode(digest(&SHA1_FOR_LEGACY_USE_ONLY, text.as_bytes()))
}

fn adler32(text: &str) -> u32 {
    const MODULUS: u32 = 65521;
    let (low, high) = text.bytes().fold((1, 0), |(low, high), byte| {
        let low = (low + u32::from(byte)) % MODULUS;
        (low, (high + low) % MODULUS)
    });
    high << 16 | low
}

fn to_yaml(it: Arguments) -> Outcome {
    let text = manifest::yaml::to_string(&to_json(&it.0[0]));
    string(text.strip_suffix('\n').unwrap_or(&text))
}

fn from_yaml(it: Arguments, empty: Json) -> Outcome {
    match read_yaml(it.text(0)?.as_bytes(), "text")? {
        Json::Null => Ok(from_json(&empty)),
        read if std::mem::discriminant(&read) == std::mem::discriminant(&empty) => {
            Ok(from_json(&read))
        }
        _ => Err(format!("the text is no {}", kind(&from_json(&empty)))),
    }
}
