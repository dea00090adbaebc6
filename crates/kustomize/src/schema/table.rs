//! The compact form of the built-in schema, which holds only the types that lead to a merging list.
//!
//! ```text
//! kind API_VERSION KIND cluster|namespaced|- TYPE|-
//! field TYPE KEY CHILD_TYPE
//! merge TYPE KEY...
//! ```

use std::collections::BTreeSet;

use manifest::Diagnostic;

use super::{Definitions, openapi};
use crate::documents::{Documents, Reading};

pub fn parse(table: &str) -> Definitions {
    let mut all = Definitions::default();
    for line in table.lines() {
        match line.split(' ').collect::<Vec<_>>()[..] {
            ["kind", api_version, kind, scope, type_name] => {
                let kind = all.kind_mut(api_version, kind);
                kind.cluster_scoped = (scope != "-").then_some(scope == "cluster");
                kind.type_name = (type_name != "-").then(|| type_name.to_owned());
            }
            ["field", name, key, child] => {
                all.types
                    .entry(name.to_owned())
                    .or_default()
                    .children
                    .insert(key.to_owned(), child.to_owned());
            }
            ["merge", name, ref keys @ ..] => {
                let keys = keys.iter().map(|key| (*key).to_owned()).collect();
                all.types.entry(name.to_owned()).or_default().merge_keys = Some(keys);
            }
            _ => {}
        }
    }
    all
}

/// The table for an API server's OpenAPI v2 document, without the alpha versions, which a server
/// does not serve by default.
pub fn merge_key_table(document: &[u8]) -> Result<String, Diagnostic> {
    let all = openapi::definitions(&Documents::parse(document, 1, Reading::Settings)?.first())?;
    let mut useful = BTreeSet::new();
    loop {
        let before = useful.len();
        for (name, defined) in all.types.iter().filter(|(name, _)| !name.contains("alpha")) {
            if defined.merge_keys.is_some()
                || defined
                    .children
                    .values()
                    .any(|child| useful.contains(child))
            {
                useful.insert(name);
            }
        }
        if useful.len() == before {
            break;
        }
    }
    let mut lines = BTreeSet::new();
    for name in &useful {
        let defined = &all.types[*name];
        let children = defined
            .children
            .iter()
            .filter(|(_, child)| useful.contains(child));
        lines.extend(children.map(|(key, child)| format!("field {name} {key} {child}")));
        lines.extend(
            defined
                .merge_keys
                .iter()
                .map(|keys| format!("merge {name} {}", keys.join(" "))),
        );
    }
    for (kind, versions) in &all.kinds {
        for (api_version, known) in versions
            .iter()
            .filter(|(version, _)| !version.contains("alpha"))
        {
            let type_name = known
                .type_name
                .as_ref()
                .filter(|name| useful.contains(name));
            let scope = known
                .cluster_scoped
                .map(|cluster| if cluster { "cluster" } else { "namespaced" });
            if type_name.is_some() || scope.is_some() {
                let type_name = type_name.map_or("-", String::as_str);
                lines.insert(format!(
                    "kind {api_version} {kind} {} {type_name}",
                    scope.unwrap_or("-")
                ));
            }
        }
    }
    Ok(lines
        .iter()
        .map(|line| line.trim_end().to_owned() + "\n")
        .collect())
}
