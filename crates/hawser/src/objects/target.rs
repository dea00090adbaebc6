//! Turns what a user typed into objects.
//!
//! Units usually live in `flux-system` while a context points elsewhere. So when no namespace is
//! given and the context's has no match, all are searched.

use anyhow::{Context, Result, bail};
use kube::api::ListParams;
use manifest::ObjectId;
use serde_json::Value;

use super::server::{may_be_absent, status};
use super::{Kind, Objects, Role, Server};
use crate::cluster::ClusterArgs;

/// Which cluster, and where in it.
#[derive(clap::Args)]
pub struct Scope {
    /// The namespace [default: the context's, and then all]
    #[arg(short, long, value_name = "NAME")]
    namespace: Option<String>,

    /// Look in all namespaces
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    pub all_namespaces: bool,

    #[command(flatten)]
    pub cluster: ClusterArgs,
}

/// The arguments of a command that acts on one object.
#[derive(clap::Args)]
pub struct OneObject {
    /// A unit's NAME, or KIND/NAME of any object
    #[arg(value_name = "TARGET", required = true, num_args = 1..=2)]
    words: Vec<String>,

    #[command(flatten)]
    scope: Scope,
}

impl OneObject {
    /// Connects, and finds it.
    pub async fn open(&self) -> Result<(Server, ObjectId, Value)> {
        let target = Target::parse(&self.words)?;
        let server = self.scope.connect().await?;
        let (id, object) = self.scope.find(&server, &target).await?;
        Ok((server, id, object))
    }
}

#[derive(Debug, PartialEq, Eq)]
pub struct Target<'a> {
    /// `None` stands for any kind of unit.
    pub kind: Option<&'a str>,
    pub namespace: Option<&'a str>,
    pub name: &'a str,
}

impl<'a> Target<'a> {
    /// Takes `NAME`, `KIND/NAME`, `KIND NAME`, and `KIND/NAMESPACE/NAME` as messages print it.
    pub fn parse(words: &'a [String]) -> Result<Self> {
        let parts: Vec<&str> = words.iter().flat_map(|word| word.split('/')).collect();
        let is_two_targets = words.len() > 1 && words[0].contains('/');
        let (kind, namespace, name) = match parts[..] {
            _ if is_two_targets || parts.contains(&"") => (None, None, ""),
            [name] => (None, None, name),
            [kind, name] => (Some(kind), None, name),
            [kind, namespace, name] => (Some(kind), Some(namespace), name),
            _ => (None, None, ""),
        };
        if name.is_empty() {
            bail!(
                "'{}' does not name one object; write NAME, KIND/NAME or KIND/NAMESPACE/NAME",
                words.join(" ")
            );
        }
        Ok(Self {
            kind,
            namespace,
            name,
        })
    }
}

impl Scope {
    pub async fn connect(&self) -> Result<Server> {
        Ok(Server::new(self.cluster.client().await?))
    }

    pub fn stated_namespace<'a>(&'a self, in_target: Option<&'a str>) -> Result<Option<&'a str>> {
        match (in_target, self.namespace.as_deref()) {
            (Some(one), Some(other)) if one != other => {
                bail!("two namespaces are given: {one} and {other}")
            }
            (one, other) => Ok(one.or(other)),
        }
    }

    /// The objects of these kinds, in the order of the kinds.
    pub async fn list(&self, server: &Server, kinds: &[&Kind]) -> Result<Vec<Value>> {
        let list_in = |namespace| server.list_all(kinds, namespace, ListParams::default());
        if self.all_namespaces || self.namespace.is_some() {
            return list_in(self.namespace.as_deref()).await;
        }
        let near = list_in(Some(server.default_namespace())).await?;
        let wants_units = kinds.iter().any(|kind| kind.role() == Some(Role::Unit));
        // A cluster-scoped one is near from anywhere, so it says nothing of the namespace.
        let is_unit = |object| {
            let id = ObjectId::of(object).filter(|id| !id.namespace.is_empty());
            id.is_some_and(|id| Role::of(&id.kind) == Some(Role::Unit))
        };
        if near.iter().any(|object| !wants_units || is_unit(object)) {
            return Ok(near);
        }
        match list_in(None).await {
            Err(error) if status(&error) == Some(403) => Ok(near),
            everywhere => everywhere,
        }
    }

    /// The one object that a target names.
    pub async fn find(&self, server: &Server, target: &Target<'_>) -> Result<(ObjectId, Value)> {
        let name = target.name;
        let kinds = match target.kind {
            Some(word) => server.kinds_called(word).await?,
            None => Kind::ours()
                .iter()
                .filter(|kind| kind.role() == Some(Role::Unit))
                .collect(),
        };
        let stated = self.stated_namespace(target.namespace)?;
        let first = stated.or((!self.all_namespaces).then(|| server.default_namespace()));
        let mut found = Vec::new();
        if let Some(namespace) = first {
            // KIND/NAMESPACE/NAME cannot mean a cluster-scoped namesake.
            let is_meant =
                |kind: &&&Kind| kind.namespaced || kinds.len() == 1 || target.namespace.is_none();
            for kind in kinds.iter().filter(is_meant) {
                let namespace = if kind.namespaced { namespace } else { "" };
                let id = ObjectId::new(kind.id.clone(), namespace, name);
                match server.get(&id).await {
                    Err(error) if kinds.len() > 1 && may_be_absent(kind, &error) => {}
                    object => found.extend(object.with_context(|| format!("cannot read {id}"))?),
                }
            }
        }
        let mut searched = first;
        if found.is_empty() && stated.is_none() {
            let escaped = name
                .replace('\\', r"\\")
                .replace(',', r"\,")
                .replace('=', r"\=");
            let by_name = ListParams::default().fields(&format!("metadata.name={escaped}"));
            match server.list_all(&kinds, None, by_name).await {
                Err(error) if status(&error) == Some(403) && first.is_some() => {}
                everywhere => (found, searched) = (everywhere?, None),
            }
        }

        let mut found: Vec<_> = found
            .into_iter()
            .filter_map(|object| Some((ObjectId::of(&object)?, object)))
            .collect();
        // A Kustomization and the HelmRelease in it often have one name.
        if let Some(first) = found.first().map(|(id, _)| id.kind.clone()) {
            found.retain(|(id, _)| id.kind.kind == first.kind);
        }
        if found.len() > 1 {
            let groups_differ = found.iter().any(|(id, _)| id.kind != found[0].0.kind);
            let in_full = |(id, _): &(ObjectId, Value)| match groups_differ {
                true => id
                    .to_string()
                    .replacen('/', &format!(".{}/", id.kind.group), 1),
                false => id.to_string(),
            };
            let ids: Vec<String> = found.iter().map(in_full).collect();
            bail!(
                "'{name}' could be {}; name one in full, or pass -n",
                ids.join(" or ")
            );
        }
        found.pop().with_context(|| {
            let place = match searched {
                _ if kinds.iter().all(|kind| !kind.namespaced) => String::new(),
                Some(namespace) => format!(" in the namespace {namespace}"),
                None => " in any namespace".to_owned(),
            };
            match target.kind {
                Some(_) => format!("there is no {} '{name}'{place}", kinds[0].id.kind),
                None => format!("there is no unit '{name}'{place}; `hawser get -A` lists them, and other objects need KIND/NAME"),
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn targets_are_read_as_kubectl_and_our_own_messages_spell_them() {
        for (line, want) in [
            ("apps", Some((None, None, "apps"))),
            ("ks/apps", Some((Some("ks"), None, "apps"))),
            ("ks apps", Some((Some("ks"), None, "apps"))),
            (
                "Deployment/shop/web",
                Some((Some("Deployment"), Some("shop"), "web")),
            ),
            ("ks/a b", None),
            ("ks/a ks/b", None),
            ("ks/", None),
            ("/apps", None),
            ("a/b/c/d", None),
        ] {
            let words: Vec<String> = line.split(' ').map(str::to_owned).collect();
            let got = Target::parse(&words)
                .ok()
                .map(|it| (it.kind, it.namespace, it.name));
            assert_eq!(got, want, "{line}");
        }
    }
}
