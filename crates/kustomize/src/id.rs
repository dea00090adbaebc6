//! An object's identity as kustomize sees it, which includes the API version.

use std::fmt;

use manifest::yaml::{Node, Text};

/// Stands in for the namespace of a cluster-scoped object. Selectors can match it.
pub const NO_NAMESPACE: &str = "_non_namespaceable_";

pub const ORDER_FIRST: [&str; 22] = [
    "Namespace",
    "ResourceQuota",
    "StorageClass",
    "CustomResourceDefinition",
    "ServiceAccount",
    "PodSecurityPolicy",
    "Role",
    "ClusterRole",
    "RoleBinding",
    "ClusterRoleBinding",
    "ConfigMap",
    "Secret",
    "Endpoints",
    "Service",
    "LimitRange",
    "PriorityClass",
    "PersistentVolume",
    "PersistentVolumeClaim",
    "Deployment",
    "StatefulSet",
    "CronJob",
    "PodDisruptionBudget",
];
pub const ORDER_LAST: [&str; 2] = [
    "MutatingWebhookConfiguration",
    "ValidatingWebhookConfiguration",
];

#[derive(Clone)]
pub struct Id {
    pub api_version: Text,
    pub group: Text,
    pub version: Text,
    pub kind: Text,
    pub name: Text,
    /// As written.
    pub namespace: Text,
    /// Only kinds that the schema knows to be so.
    pub cluster_scoped: bool,
}

/// A present or former identity. Two objects with equal keys conflict.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Key<'a> {
    pub name: &'a str,
    pub kind: &'a str,
    /// The namespace, with `default` for none, or [`NO_NAMESPACE`].
    pub scope: &'a str,
    pub group: &'a str,
    pub version: &'a str,
}

/// The `apiVersion`, `kind`, name and namespace that a node states.
fn stated(node: &Node) -> [Option<&Text>; 4] {
    let metadata = |key| {
        node.get("metadata")?
            .get(key)
            .filter(|value| !value.is_null())
    };
    [
        node.get("apiVersion"),
        node.get("kind"),
        metadata("name"),
        metadata("namespace"),
    ]
    .map(|value| Some(&value?.as_scalar()?.text))
}

impl Id {
    pub fn of(node: &Node) -> Self {
        let [api_version, kind, name, namespace] =
            stated(node).map(|text| text.cloned().unwrap_or_default());
        let (group, version) = match api_version.find('/') {
            Some(at) => (api_version.substr(..at), api_version.substr(at + 1..)),
            None => (Text::new(), api_version.clone()),
        };
        Self {
            api_version,
            group,
            version,
            kind,
            name,
            namespace,
            cluster_scoped: false,
        }
    }

    pub fn describes(&self, node: &Node) -> bool {
        let known = [&self.api_version, &self.kind, &self.name, &self.namespace];
        stated(node).map(|text| text.map_or("", Text::as_str)) == known.map(Text::as_str)
    }

    pub fn scope(&self) -> &str {
        if self.cluster_scoped {
            NO_NAMESPACE
        } else {
            or_default(&self.namespace)
        }
    }

    pub fn key(&self) -> Key<'_> {
        Key {
            name: &self.name,
            kind: &self.kind,
            scope: self.scope(),
            group: &self.group,
            version: &self.version,
        }
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.namespace.as_str() {
            "" => write!(f, "{}/{}", self.kind, self.name),
            namespace => write!(f, "{}/{namespace}/{}", self.kind, self.name),
        }
    }
}

impl Key<'_> {
    /// An empty part matches anything.
    pub fn has_type(&self, group: &str, version: &str, kind: &str) -> bool {
        (kind.is_empty() || kind == self.kind)
            && (group.is_empty() || group == self.group)
            && (version.is_empty() || version == self.version)
    }
}

pub fn or_default(namespace: &str) -> &str {
    if namespace.is_empty() {
        "default"
    } else {
        namespace
    }
}

/// Negative for the kinds in `first`, positive for those in `last`.
pub fn kind_rank(kind: &str, first: &[impl AsRef<str>], last: &[impl AsRef<str>]) -> isize {
    let late = last.iter().rposition(|known| known.as_ref() == kind);
    let early = || first.iter().rposition(|known| known.as_ref() == kind);
    late.map(|at| at as isize + 1)
        .or_else(|| Some(early()? as isize - first.len() as isize))
        .unwrap_or(0)
}

/// Orders the types of one rank. An empty part goes last.
pub fn type_sort_key(group: &str, version: &str, kind: &str) -> String {
    let parts = [(group, "~G"), (version, "~V"), (kind, "~K")];
    parts
        .map(|(part, empty)| if part.is_empty() { empty } else { part })
        .join("_")
}
