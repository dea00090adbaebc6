//! Keeps a chart's `lookup` to the objects that its unit may write.
//!
//! A unit with limits of its own mostly reaches the cluster with our rights, which have none.

use manifest::{GroupKind, ObjectId};

use crate::cluster::Api;
use crate::health::{items, text};
use crate::sync::Treatment;

/// Stands for every name or namespace. Only a limit that admits them all admits it.
const ANY: &str = "*";

#[derive(Debug, PartialEq)]
struct Question<'a> {
    /// The path that lists the kinds of its group.
    root: String,
    group: &'a str,
    namespace: Option<&'a str>,
    plural: &'a str,
    name: &'a str,
}

/// `None` unless the path is that of objects.
fn question(path: &str) -> Option<Question<'_>> {
    let segments: Vec<&str> = path.split('/').filter(|it| !it.is_empty()).collect();
    let (group, rest) = match segments[..] {
        ["api", _, ref rest @ ..] => ("", rest),
        ["apis", group, _, ref rest @ ..] => (group, rest),
        _ => return None,
    };
    let root = format!("/{}", segments[..segments.len() - rest.len()].join("/"));
    let (namespace, rest) = match *rest {
        ["namespaces", namespace, _, ..] => (Some(namespace), &rest[2..]),
        _ => (None, rest),
    };
    Some(Question {
        plural: rest.first()?,
        name: rest.get(1).copied().unwrap_or(ANY),
        root,
        group,
        namespace,
    })
}

/// Why a chart may not read what is at `path`.
pub async fn objection(api: &Api, limits: &dyn Treatment, path: &str) -> Option<String> {
    let asked = question(path)?;
    let listing = match api.get(&asked.root).await {
        Ok(listing) => listing?,
        Err(error) => return Some(format!("cannot tell what the chart looks up: {error}")),
    };
    let resource = items(&listing["resources"]).find(|it| it["name"] == asked.plural)?;
    let kind = GroupKind::new(asked.group, text(&resource["kind"]));
    let namespace = match asked.namespace {
        Some(namespace) => namespace,
        None if resource["namespaced"] == false => "",
        // A limit may admit all namespaces but one.
        None if kind.is("", "Secret") => {
            return Some("a chart can look up Secrets only in one namespace".to_owned());
        }
        None => ANY,
    };
    let reason = limits.forbids(&ObjectId::new(kind, namespace, asked.name))?;
    Some(format!(
        "a chart can look up only what it may write: {reason}"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_says_what_is_looked_up() {
        for (path, want) in [
            ("/version", None),
            ("/api/v1", None),
            ("/apis/apps/v1", None),
            ("/api/v1/namespaces/a", Some("/api/v1  - namespaces a")),
            ("/api/v1/secrets", Some("/api/v1  - secrets *")),
            (
                "/apis/apps/v1/namespaces/a/deployments/b",
                Some("/apis/apps/v1 apps a deployments b"),
            ),
        ] {
            let got = question(path).map(|it| {
                let namespace = it.namespace.unwrap_or("-");
                [&*it.root, it.group, namespace, it.plural, it.name].join(" ")
            });
            assert_eq!(got.as_deref(), want, "{path}");
        }
    }
}
