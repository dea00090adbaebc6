//! Reads a chart's YAML files as Helm does, and prints its values.

use manifest::Diagnostic;
use manifest::yaml::{self, Error, Node, Scalars};
use serde_json::{Map, Value};

pub(super) type Values = Map<String, Value>;

/// The mapping of each document. An empty document gives an empty one.
pub(super) fn documents(content: &[u8], file: &str) -> Result<Vec<Values>, Diagnostic> {
    let mapping = |node: &Node| match yaml::to_json_leniently(node)? {
        Value::Object(values) => Ok(values),
        Value::Null => Ok(Values::new()),
        _ => {
            let message = format!("expected a mapping, and found {}", node.shape());
            Err(Error::new(node.line(), message))
        }
    };
    let nodes = yaml::decode(content).and_then(|text| yaml::documents(&text, Scalars::Kubectl));
    let values = nodes.and_then(|nodes| nodes.iter().map(mapping).collect());
    values.map_err(|error| error.in_file(file))
}

pub(super) fn first_document(content: &[u8], file: &str) -> Result<Values, Diagnostic> {
    let first = documents(content, file)?.into_iter().next();
    Ok(first.unwrap_or_default())
}

pub(super) fn print(values: &Value) -> Vec<u8> {
    if values.as_object().is_some_and(Values::is_empty) {
        return Vec::new();
    }
    yaml::to_string(values).into_bytes()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn merged_values_mean_the_same_once_printed() {
        let read = |text: &[u8]| first_document(text, "v.yaml").unwrap();
        let mut values = read(b"a: {b: 1, c: [1], d: {e: 1}}\nf: 1\nf: 'yes'\ng: on\nh: '1.10'");
        manifest::values::merge_fields(&mut values, &read(b"a: {c: [2], d: null}\ni: 2001-01-01"));
        let want = json!({
            "a": {"b": 1, "c": [2], "d": null},
            "f": "yes", "g": true, "h": "1.10", "i": "2001-01-01",
        });
        assert_eq!(Value::from(read(&print(&values.into()))), want);
        let error = first_document(b"\n- a", "v.yaml").unwrap_err().to_string();
        assert!(error.starts_with("v.yaml:2: expected a mapping"), "{error}");
    }
}
