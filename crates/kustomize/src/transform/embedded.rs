//! JSON or YAML documents inside a string, which a replacement's path may lead into.

use manifest::Diagnostic;
use manifest::go_json;
use manifest::yaml::{self, Node, Scalars};

use crate::{Result, fail};

pub fn parse(text: &str) -> Result<Node> {
    let parsed = yaml::decode(text.as_bytes()).and_then(|text| {
        yaml::first_document(&text, 1, Scalars::Kustomize, &mut Default::default())
    });
    match parsed {
        Ok(Some(node)) => Ok(node),
        Ok(None) => fail("the path leads into an empty value"),
        Err(error) => Err(Diagnostic::new(format!(
            "the path leads into a string that is not YAML: {}",
            error.message
        ))),
    }
}

/// Prints the changed document in the notation of the `original` text.
pub fn print(document: &Node, original: &str) -> Result<String> {
    if !original.trim_start().starts_with(['{', '[']) {
        return Ok(yaml::reprint(document, &yaml::decode(original.as_bytes())?));
    }
    let value = yaml::built_json(document)?;
    Ok(if original.contains('\n') && original.contains("  ") {
        go_json::indented(&value)
    } else {
        go_json::compact(&value)
    })
}
