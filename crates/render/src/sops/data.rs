//! The content of a SOPS file in any format: values in their order, with the comments between.

use serde_json::{Number, Value};

/// Has no `Debug`, because it holds plain text once it is decrypted.
#[derive(Clone)]
pub enum Data {
    Null,
    Bool(bool),
    Int(i128),
    Float(f64),
    /// In RFC 3339 form.
    Time(String),
    /// Not always UTF-8: a binary file is one such value.
    Text(Vec<u8>),
    List(Vec<Entry>),
    Map(Vec<Entry>),
}

#[derive(Clone)]
pub enum Entry {
    /// The key is empty in a list.
    Value(String, Data),
    /// On a line of its own.
    Comment(String),
    /// At the end of the line of the value that follows it here.
    Remark(String),
}

/// The entries at the top of one document.
pub type Document = Vec<Entry>;

pub fn values(entries: &[Entry]) -> impl Iterator<Item = (&str, &Data)> {
    entries.iter().filter_map(|entry| match entry {
        Entry::Value(key, data) => Some((key.as_str(), data)),
        Entry::Comment(_) | Entry::Remark(_) => None,
    })
}

/// Removes the entry with that key.
pub fn take(entries: &mut Vec<Entry>, key: &str) -> Option<Data> {
    let is_it = |entry: &Entry| matches!(entry, Entry::Value(name, _) if name == key);
    match entries.remove(entries.iter().position(is_it)?) {
        Entry::Value(_, data) => Some(data),
        Entry::Comment(_) | Entry::Remark(_) => None,
    }
}

impl Data {
    pub fn from_json(value: &Value) -> Self {
        let entry = |key: &str, value| Entry::Value(key.to_owned(), Self::from_json(value));
        match value {
            Value::Null => Self::Null,
            Value::Bool(value) => Self::Bool(*value),
            Value::Number(number) => match number.as_i64() {
                Some(whole) => Self::Int(whole.into()),
                None => Self::Float(number.as_f64().unwrap_or_default()),
            },
            Value::String(text) => Self::Text(text.clone().into()),
            Value::Array(items) => Self::List(items.iter().map(|item| entry("", item)).collect()),
            Value::Object(fields) => Self::Map(fields.iter().map(|(k, v)| entry(k, v)).collect()),
        }
    }

    pub fn to_json(&self) -> Value {
        match self {
            Self::Null => Value::Null,
            Self::Bool(value) => (*value).into(),
            Self::Int(value) => Number::from_i128(*value).into(),
            // JSON does not tell 1.0 from 1, and a server takes only the latter for an integer.
            Self::Float(value) => match value.to_string().parse::<i64>() {
                Ok(whole) => whole.into(),
                Err(_) => (*value).into(),
            },
            Self::Time(text) => text.as_str().into(),
            Self::Text(bytes) => String::from_utf8_lossy(bytes).into(),
            Self::List(items) => values(items).map(|(_, item)| item.to_json()).collect(),
            Self::Map(fields) => values(fields)
                .map(|(key, value)| (key, value.to_json()))
                .collect(),
        }
    }

    /// What SOPS encrypts, and what its MAC covers. Nothing for null or a collection.
    pub fn bytes(&self) -> Vec<u8> {
        match self {
            Self::Null | Self::List(_) | Self::Map(_) => Vec::new(),
            Self::Bool(true) => b"True".into(),
            Self::Bool(false) => b"False".into(),
            Self::Int(value) => value.to_string().into(),
            Self::Float(f64::INFINITY) => b"+Inf".into(),
            Self::Float(f64::NEG_INFINITY) => b"-Inf".into(),
            Self::Float(value) => value.to_string().into(),
            Self::Time(text) => text.clone().into(),
            Self::Text(bytes) => bytes.clone(),
        }
    }
}
