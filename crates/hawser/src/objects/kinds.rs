//! The kinds that a server has, and the words that users have for them.

use std::sync::LazyLock;

use api::flux::names::{GENERATOR_GROUP, HELM_GROUP, KUSTOMIZE_GROUP, SOURCE_GROUP};
use engine::crossplane;
use kube::core::discovery::v2::APIGroupDiscovery;
use manifest::GroupKind;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Source,
    Unit,
}

impl Role {
    pub fn of(kind: &GroupKind) -> Option<Self> {
        match (&*kind.group, &*kind.kind) {
            (SOURCE_GROUP | GENERATOR_GROUP, _) => Some(Self::Source),
            (KUSTOMIZE_GROUP, "Kustomization") | (HELM_GROUP, "HelmRelease") => Some(Self::Unit),
            (api::argo::names::GROUP, "Application" | "ApplicationSet") => Some(Self::Unit),
            _ => api::terraform::names::is_unit(kind).then_some(Self::Unit),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Kind {
    pub id: GroupKind,
    pub version: String,
    pub plural: String,
    pub short_names: Vec<String>,
    pub namespaced: bool,
    /// A claim, a composite or a managed resource of Crossplane's.
    pub by_crossplane: bool,
}

impl Kind {
    /// The sources and units that hawser serves, sources first. They need no discovery.
    pub fn ours() -> &'static [Self] {
        static OURS: LazyLock<Vec<Kind>> = LazyLock::new(|| {
            let kinds = api::crds().into_iter().filter_map(|crd| {
                let spec = crd.spec;
                Some(Kind {
                    id: GroupKind::new(&spec.group, &spec.names.kind),
                    version: spec
                        .versions
                        .into_iter()
                        .find(|version| version.storage)?
                        .name,
                    plural: spec.names.plural,
                    short_names: spec.names.short_names.unwrap_or_default(),
                    namespaced: spec.scope == "Namespaced",
                    by_crossplane: false,
                })
            });
            let mut kinds: Vec<Kind> = kinds.filter(|kind| kind.role().is_some()).collect();
            // A bare name means the first kind that has it, which scripts rely on.
            kinds.sort_by_key(|kind| &*kind.id.group == api::argo::names::GROUP);
            kinds
        });
        &OURS
    }

    /// The kinds of a group, with each one's preferred version before its others.
    pub(super) fn discovered(group: APIGroupDiscovery) -> Vec<Self> {
        let name = group
            .metadata
            .and_then(|metadata| metadata.name)
            .unwrap_or_default();
        let mut kinds = Vec::new();
        for version in group.versions {
            kinds.extend(version.resources.into_iter().filter_map(|resource| {
                Some(Self {
                    id: GroupKind::new(&name, &resource.response_kind?.kind?),
                    version: version.version.clone()?,
                    plural: resource.resource?,
                    short_names: resource.short_names,
                    namespaced: resource.scope? == "Namespaced",
                    by_crossplane: crossplane::is_resource_kind(|name| {
                        resource.categories.iter().any(|it| it == name)
                    }),
                })
            }));
        }
        kinds
    }

    pub fn role(&self) -> Option<Role> {
        Role::of(&self.id)
    }

    /// Takes the kind, its plural or a short name, in any case, with or without `.group`.
    pub fn answers_to(&self, word: &str) -> bool {
        let (name, group) = word.split_once('.').unwrap_or((word, &self.id.group));
        let mut names = [&*self.id.kind, &self.plural]
            .into_iter()
            .chain(self.short_names.iter().map(String::as_str));
        group.eq_ignore_ascii_case(&self.id.group)
            && names.any(|own| own.eq_ignore_ascii_case(name))
    }

    /// The URL path of the objects in a namespace, or with `None` of all.
    pub(super) fn path(&self, namespace: Option<&str>) -> String {
        let root = if self.id.group.is_empty() {
            "api"
        } else {
            "apis"
        };
        let version = self.id.api_version(&self.version);
        match namespace.filter(|_| self.namespaced) {
            Some(namespace) => format!("/{root}/{version}/namespaces/{namespace}/{}", self.plural),
            None => format!("/{root}/{version}/{}", self.plural),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kind_has_many_spellings() {
        for (word, want) in [
            ("ks", Some("Kustomization")),
            ("KS", Some("Kustomization")),
            ("kustomization", Some("Kustomization")),
            (
                "Kustomizations.kustomize.toolkit.fluxcd.io",
                Some("Kustomization"),
            ),
            ("gitrepo", Some("GitRepository")),
            ("GitRepositories", Some("GitRepository")),
            ("kustomization.example.com", None),
            ("tf", Some("Terraform")),
            ("workspaces.tf.m.upbound.io", Some("Workspace")),
            ("apps", Some("Application")),
            ("appset", Some("ApplicationSet")),
            ("appproject", None),
            ("infra", None),
        ] {
            let found = Kind::ours().iter().find(|kind| kind.answers_to(word));
            assert_eq!(found.map(|kind| &*kind.id.kind), want, "{word}");
        }
    }
}
