//! Converts between YAML nodes and JSON values.

use serde_json::{Number, Value};

use super::{Error, Map, Node, Resolved, Scalar, Scalars, Seq, Style, Tag, format_float};

/// The value that a file's node stands for. Keys that are numbers or booleans become strings.
pub fn to_json(node: &Node, scalars: Scalars) -> Result<Value, Error> {
    convert(node, scalars, false)
}

/// Of a key that occurs twice it takes the last, as Helm does.
pub fn to_json_leniently(node: &Node) -> Result<Value, Error> {
    convert(node, Scalars::Kubectl, true)
}

pub(super) fn convert(node: &Node, scalars: Scalars, last_key_wins: bool) -> Result<Value, Error> {
    Ok(match node {
        Node::Scalar(scalar) => leaf(scalar.value(scalars)?, scalar.line)?,
        Node::Seq(seq) => {
            let items = seq
                .items()
                .iter()
                .map(|item| convert(item, scalars, last_key_wins));
            Value::Array(items.collect::<Result<_, _>>()?)
        }
        Node::Map(map) => {
            let mut object = serde_json::Map::with_capacity(map.entries().len());
            for (key, value) in map.entries() {
                if object
                    .insert(
                        key.key_text(scalars)?,
                        convert(value, scalars, last_key_wins)?,
                    )
                    .is_some()
                    && !last_key_wins
                {
                    return Err(duplicate_key(key));
                }
            }
            Value::Object(object)
        }
    })
}

/// The value of an object that kustomize has built.
pub fn built_json(object: &Node) -> Result<Value, Error> {
    built(object, true, false)
}

fn built(node: &Node, top_level: bool, in_flow: bool) -> Result<Value, Error> {
    Ok(match node {
        Node::Scalar(scalar) => leaf(scalar.reread(in_flow)?, scalar.line)?,
        Node::Seq(seq) => {
            let items = seq
                .items()
                .iter()
                .map(|item| built(item, false, in_flow || seq.flow));
            Value::Array(items.collect::<Result<_, _>>()?)
        }
        Node::Map(map) => {
            let in_flow = in_flow || map.flow;
            let mut object = serde_json::Map::with_capacity(map.entries().len());
            for (key, value) in map.entries() {
                let name = key.reread_key(top_level, in_flow)?.to_owned();
                if object.insert(name, built(value, false, in_flow)?).is_some() {
                    return Err(duplicate_key(key));
                }
            }
            Value::Object(object)
        }
    })
}

pub(super) fn duplicate_key(key: &Scalar) -> Error {
    Error::new(
        key.line,
        format!("the key '{}' occurs twice in one mapping", key.text),
    )
    .hint("remove one, or put --- between two objects")
}

impl Scalar {
    /// The JSON key that this YAML key becomes.
    pub fn key_text(&self, scalars: Scalars) -> Result<String, Error> {
        Ok(match self.value(scalars)? {
            Resolved::Null => return Err(Error::new(self.line, "a key is empty or null")),
            Resolved::Bool(value) => value.to_string(),
            Resolved::Int(value) => value.to_string(),
            Resolved::Float(value) => format_float(value),
            Resolved::Timestamp(_) => self.text.to_string(),
            Resolved::Str(text) => text.into_owned(),
        })
    }
}

fn leaf(value: Resolved, line: u32) -> Result<Value, Error> {
    Ok(match value.through_json(line)? {
        Resolved::Null => Value::Null,
        Resolved::Bool(value) => value.into(),
        Resolved::Int(value) => Number::from_i128(value).into(),
        Resolved::Float(value) => value.into(),
        Resolved::Timestamp(text) => text.into(),
        Resolved::Str(text) => text.into(),
    })
}

pub fn from_json(value: &Value) -> Node {
    match value {
        Value::Null => Node::null(),
        Value::Bool(_) | Value::Number(_) => Node::Scalar(Scalar::plain(value.to_string())),
        Value::String(text) => Node::Scalar(quoted(text)),
        Value::Array(items) => Node::Seq(Seq::new(items.iter().map(from_json).collect())),
        Value::Object(object) => {
            let entries = object
                .iter()
                .map(|(key, value)| (quoted(key), from_json(value)));
            Node::Map(Map::new(entries.collect()))
        }
    }
}

fn quoted(text: &str) -> Scalar {
    Scalar {
        style: Style::DoubleQuoted,
        ..Scalar::new(text, Tag::Str)
    }
}
