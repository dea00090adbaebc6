//! Gives back the line breaks that Helm takes when it has a post-renderer.
//!
//! Helm trims each document before it reads it, so a `|` block at the end loses its last line
//! break and arrives as `|-`. A key or a crontab needs that break. Only a second render, with no
//! post-renderer, can tell which blocks had one.

use std::collections::HashMap;

use manifest::yaml::{self, Node, Scalars, Style};
use manifest::{Object, ObjectId};
use serde_json::Value;

use super::flatten;

/// Helm adds it to each object after the trimming.
const FILE_NAME: &str = "postrenderer.helm.sh/postrender-filename";

/// Whether some document ends in a block that has no line break.
pub fn may_lack_line_breaks(rendered: &[u8]) -> bool {
    let documents =
        yaml::decode(rendered).and_then(|text| yaml::documents(&text, Scalars::Kustomize));
    documents.is_ok_and(|documents| {
        documents
            .iter()
            .any(|document| ends_in_block(document) == Some(true))
    })
}

/// `None` if nothing in the node is the chart's.
fn ends_in_block(node: &Node) -> Option<bool> {
    match node {
        Node::Scalar(scalar) => {
            let is_block = matches!(scalar.style, Style::Literal | Style::Folded)
                || scalar.text.contains('\n');
            Some(is_block && !scalar.text.ends_with('\n'))
        }
        Node::Seq(_) => node.items().last().and_then(ends_in_block),
        Node::Map(_) => (node.entries().iter().rev())
            .filter(|(key, _)| &*key.text != FILE_NAME)
            .find_map(|(_, value)| ends_in_block(value)),
    }
}

/// Takes only the line breaks from `plain`, whose random values differ.
pub(super) fn restore(objects: &mut [Object], plain: &[String]) {
    let documents = plain
        .iter()
        .flat_map(|text| yaml::load_json_leniently(text.as_bytes(), ""));
    let plain = flatten(documents.flatten().collect()).unwrap_or_default();
    let plain: HashMap<ObjectId, Value> = (plain.into_iter())
        .filter_map(|object| Some((ObjectId::of(&object.value)?, object.value)))
        .collect();
    for Object { value, .. } in objects {
        if let Some(plain) = ObjectId::of(value).and_then(|id| plain.get(&id)) {
            restore_in(value, plain);
        }
    }
}

fn restore_in(value: &mut Value, plain: &Value) {
    match (value, plain) {
        (Value::String(text), Value::String(plain))
            if plain.ends_with('\n') && !text.ends_with('\n') =>
        {
            text.push('\n')
        }
        (Value::Array(items), Value::Array(plain)) => {
            items
                .iter_mut()
                .zip(plain)
                .for_each(|(item, plain)| restore_in(item, plain));
        }
        (Value::Object(fields), _) => fields
            .iter_mut()
            .for_each(|(key, field)| restore_in(field, &plain[key])),
        _ => {}
    }
}

/// One document of a post-renderer's answer. Helm trims that too, so no block may end it.
pub fn document(mut object: Value) -> String {
    let text = yaml::to_string(&object);
    let is_safe = !may_lack_line_breaks(text.trim_end().as_bytes());
    match object
        .as_object_mut()
        .and_then(|fields| fields.shift_remove("kind"))
    {
        Some(kind) if !is_safe => format!("{}kind: {kind}\n---\n", yaml::to_string(&object)),
        _ => text + "---\n",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_block_at_the_end_of_a_document_is_in_doubt() {
        let added =
            format!("metadata:\n  annotations:\n    a: |-\n      x\n    {FILE_NAME}: a.yaml\n");
        for (text, want) in [
            ("a: 1\n---\nb:\n- |-\n  x\n", true),
            ("a: \"x \\ny\"\n", true),
            (&added, true),
            ("a: |-\n  x\nb: 1\n", false),
            ("a: |\n  x\n", false),
        ] {
            assert_eq!(may_lack_line_breaks(text.as_bytes()), want, "{text}");
        }
    }
}
