//! Keeps a chart's `lookup` to the objects that its unit may write.
//!
//! A unit with limits of its own mostly reaches the cluster with our rights, which have none.

use manifest::{GroupKind, ObjectId};
use serde_json::Value;

use crate::cluster::Api;
use crate::health::{items, text};
use crate::sync::Treatment;

/// Stands for every name or namespace. A limit may admit it and still deny some of them.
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

/// Fails if a chart may not read what is at `path`. If that is a list, returns its kind, and the
/// answer must go through [`permitted_of`].
pub async fn vet(
    api: &Api,
    limits: &dyn Treatment,
    path: &str,
) -> Result<Option<GroupKind>, String> {
    let Some(asked) = question(path) else {
        return Ok(None);
    };
    let listing = api.get(&asked.root).await;
    let listing =
        listing.map_err(|error| format!("cannot tell what the chart looks up: {error}"))?;
    let listing = listing.unwrap_or_default();
    let Some(resource) = items(&listing["resources"]).find(|it| it["name"] == asked.plural) else {
        return Ok(None);
    };
    let kind = GroupKind::new(asked.group, text(&resource["kind"]));
    let namespace = match asked.namespace {
        Some(namespace) => namespace,
        None if resource["namespaced"] == false => "",
        None if kind.is("", "Secret") => {
            return Err("a chart can look up Secrets only in one namespace".to_owned());
        }
        None => ANY,
    };
    match limits.forbids(&ObjectId::new(kind.clone(), namespace, asked.name)) {
        Some(reason) => Err(format!(
            "a chart can look up only what it may write: {reason}"
        )),
        None => Ok((asked.name == ANY).then_some(kind)),
    }
}

/// The list without the objects that are forbidden. `None` if it is not JSON.
pub fn permitted_of(list: &[u8], kind: &GroupKind, limits: &dyn Treatment) -> Option<String> {
    let mut list: Value = serde_json::from_slice(list).ok()?;
    if let Some(Value::Array(objects)) = list.get_mut("items") {
        objects.retain(|object| {
            let [namespace, name] = ["namespace", "name"].map(|key| text(&object["metadata"][key]));
            (limits.forbids(&ObjectId::new(kind.clone(), namespace, name))).is_none()
        });
    }
    Some(list.to_string())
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
