//! Replaces lists by their items, so that no object hides inside another.

use manifest::{Diagnostic, Object};
use serde_json::Value;

const MAX_NESTING: usize = 16;

/// Anything with an array of `items` is a list, whatever its kind. `is_empty_list` is asked about
/// a document whose `items` are null.
pub(crate) fn open(
    documents: Vec<Object>,
    is_empty_list: fn(&Value) -> bool,
) -> Result<Vec<Object>, Diagnostic> {
    let mut objects = Vec::with_capacity(documents.len());
    let mut pending = Vec::from_iter(documents.into_iter().rev().map(|it| (it, 0)));
    while let Some((mut document, depth)) = pending.pop() {
        if document.value.get("items") == Some(&Value::Null) && is_empty_list(&document.value) {
            continue;
        }
        let Some(Value::Array(items)) = document.value.get_mut("items") else {
            objects.push(document);
            continue;
        };
        let items = std::mem::take(items);
        if depth == MAX_NESTING {
            let message = format!("lists of items nest more than {MAX_NESTING} deep");
            return Err(Diagnostic::new(message)
                .at(document.origin)
                .hint("write the objects as documents of their own"));
        }
        pending.extend(items.into_iter().rev().map(|value| {
            let origin = document.origin.clone();
            (Object { value, origin }, depth + 1)
        }));
    }
    Ok(objects)
}
