//! JSON files, printed with tabs and with the escapes of Go.

use manifest::go_json::{escape_html, float};
use manifest::yaml::Error;
use serde_json::Value;

use crate::sops::data::{Data, Document, Entry, values};

pub fn load(text: &str) -> Result<Document, Error> {
    let refuse = |line: usize, why| Error::new(line as u32, why).hint("restore the encrypted file");
    let value: Value =
        serde_json::from_str(text).map_err(|error| refuse(error.line(), "it is not valid JSON"))?;
    match Data::from_json(&value) {
        Data::Map(document) => Ok(document),
        _ => Err(refuse(1, "it is not a JSON object")),
    }
}

pub fn print(document: &[Entry]) -> String {
    let mut out = String::new();
    collection(document, true, 0, &mut out);
    out + "\n"
}

fn collection(entries: &[Entry], keyed: bool, depth: usize, out: &mut String) {
    out.push(if keyed { '{' } else { '[' });
    let mut separator = "\n";
    for (key, data) in values(entries) {
        out.extend([separator, &"\t".repeat(depth + 1)]);
        separator = ",\n";
        if keyed {
            out.extend([&escape(&key.into()), ": "]);
        }
        match data {
            Data::List(items) => collection(items, false, depth + 1, out),
            Data::Map(fields) => collection(fields, true, depth + 1, out),
            Data::Float(value) if value.is_finite() => out.push_str(&float(*value)),
            single => out.push_str(&escape(&single.to_json())),
        }
    }
    if separator != "\n" {
        out.extend(["\n", &"\t".repeat(depth)]);
    }
    out.push(if keyed { '}' } else { ']' });
}

fn escape(value: &Value) -> String {
    escape_html(&value.to_string())
}
