//! Reads a chart's YAML files as Helm does, and merges values files.

use manifest::Diagnostic;
use manifest::yaml::{self, Error, Node, Scalars};
use serde_json::{Map, Value};

pub(super) type Values = Map<String, Value>;

/// The mapping of each document. An empty document gives an empty one.
pub(super) fn documents(content: &[u8], file: &str) -> Result<Vec<Values>, Diagnostic> {
    let mapping = |node: &Node| match lenient(node)? {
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

/// Of a key that occurs twice, Helm takes the last.
fn lenient(node: &Node) -> Result<Value, Error> {
    match node {
        Node::Scalar(_) => yaml::to_json(node, Scalars::Kubectl),
        Node::Seq(_) => node.items().iter().map(lenient).collect(),
        Node::Map(_) => (node.entries().iter())
            .map(|(key, value)| Ok((key.key_text(Scalars::Kubectl)?, lenient(value)?)))
            .collect(),
    }
}

/// Mappings merge, and all else is replaced. A null stays, for Helm to act on.
pub(super) fn merge(values: &mut Values, over: Values) {
    for (key, value) in over {
        match (values.get_mut(&key), value) {
            (Some(Value::Object(inner)), Value::Object(over)) => merge(inner, over),
            (_, value) => drop(values.insert(key, value)),
        }
    }
}

pub(super) fn print(values: Values) -> Vec<u8> {
    if values.is_empty() {
        return Vec::new();
    }
    yaml::to_string(&values.into()).into_bytes()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn merged_values_mean_the_same_once_printed() {
        let read = |text: &[u8]| first_document(text, "v.yaml").unwrap();
        let mut values = read(b"a: {b: 1, c: [1], d: {e: 1}}\nf: 1\nf: 'yes'\ng: on\nh: '1.10'");
        merge(&mut values, read(b"a: {c: [2], d: null}\ni: 2001-01-01"));
        let want = json!({
            "a": {"b": 1, "c": [2], "d": null},
            "f": "yes", "g": true, "h": "1.10", "i": "2001-01-01",
        });
        assert_eq!(Value::from(read(&print(values))), want);
        let error = first_document(b"\n- a", "v.yaml").unwrap_err().to_string();
        assert!(error.starts_with("v.yaml:2: expected a mapping"), "{error}");
    }
}
