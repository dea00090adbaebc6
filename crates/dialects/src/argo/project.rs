//! What an AppProject lets its Applications read and write, and as whom.

use std::collections::BTreeMap;
use std::sync::Arc;

use api::argo::names::RESOURCES_FINALIZER;
use api::argo::{AppProjectSpec, Destination, KindPattern};
use engine::health::items;
use manifest::ObjectId;
use render::argo::Glob;
use serde::Deserialize;
use serde_json::{Value, json};

use super::clusters::{self, Found};
use super::config::{Config, pairs};
use super::glob;
use super::set::Selector;
use super::sources::{check_repository, normalised};
use crate::spec::unsupported;

pub type Project = Arc<Result<AppProjectSpec, String>>;

const DEFAULT: &str = "default";

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Global {
    label_selector: Selector,
    project_name: String,
}

pub fn is_leaving(project: &Value) -> bool {
    let metadata = &project["metadata"];
    !metadata["deletionTimestamp"].is_null()
        && items(&metadata["finalizers"]).any(|it| it == RESOURCES_FINALIZER)
}

pub fn resolve_all(objects: &BTreeMap<&str, &Value>, config: &Config) -> BTreeMap<String, Project> {
    let anything = json!({"spec": {
        "sourceRepos": ["*"],
        "destinations": [{"server": "*", "namespace": "*"}],
        "clusterResourceWhitelist": [{"group": "*", "kind": "*"}],
    }});
    let mut objects = objects.clone();
    objects.entry(DEFAULT).or_insert(&anything);
    let globals = config.list::<Global>("globalProjects");
    let resolve = |name: &str| {
        let mut spec = read(objects[name])?;
        add_scoped(&mut spec, name, config);
        let labels = pairs(&objects[name]["metadata"]["labels"]);
        for global in globals
            .as_ref()?
            .iter()
            .filter(|it| it.project_name != name)
        {
            let (selector, parent) = (&global.label_selector, &*global.project_name);
            let fault = |cause: String| format!("its global project {parent}: {cause}");
            selector.check(true).map_err(fault)?;
            if selector.matches(&labels) {
                let parent = objects.get(parent).ok_or("it does not exist".to_owned());
                inherit(&mut spec, parent.and_then(|it| read(it)).map_err(fault)?);
            }
        }
        Ok(spec)
    };
    let resolved = objects
        .keys()
        .map(|name| ((*name).to_owned(), Arc::new(resolve(name))));
    resolved.collect()
}

fn read(project: &Value) -> Result<AppProjectSpec, String> {
    let spec = Option::deserialize(&project["spec"]).map_err(|error| error.to_string())?;
    Ok(spec.unwrap_or_default())
}

/// The repositories and clusters whose Secrets name the project.
fn add_scoped(spec: &mut AppProjectSpec, name: &str, config: &Config) {
    let secrets = config.secrets.values();
    let repositories = secrets.filter(|it| it.kind == "repository" && it.get("project") == name);
    (spec.source_repos).extend(repositories.map(|it| it.get("url").trim().to_owned()));
    for cluster in clusters::all(config).filter(|it| is_scoped_to(it, name)) {
        let mut namespaces = cluster.namespaces();
        namespaces.extend(namespaces.is_empty().then(|| "*".to_owned()));
        (spec.destinations).extend(namespaces.into_iter().map(|namespace| Destination {
            server: cluster.server.to_owned(),
            name: String::new(),
            namespace,
        }));
    }
}

fn is_scoped_to(cluster: &Found<'_>, project: &str) -> bool {
    cluster
        .secret
        .is_some_and(|it| it.get("project") == project)
}

fn inherit(spec: &mut AppProjectSpec, global: AppProjectSpec) {
    spec.source_repos.extend(global.source_repos);
    spec.destinations.extend(global.destinations);
    (spec.destination_service_accounts).extend(global.destination_service_accounts);
    (spec.cluster_resource_whitelist).extend(global.cluster_resource_whitelist);
    (spec.cluster_resource_blacklist).extend(global.cluster_resource_blacklist);
    (spec.namespace_resource_blacklist).extend(global.namespace_resource_blacklist);
    if let Some(kinds) = global
        .namespace_resource_whitelist
        .filter(|it| !it.is_empty())
    {
        (spec.namespace_resource_whitelist.get_or_insert_default()).extend(kinds);
    }
    spec.sync_windows.extend(global.sync_windows);
}

/// What would be a hole in the project's limits if we went on without it.
pub fn unenforced(spec: &AppProjectSpec) -> Option<String> {
    let fields = [
        ("signatureKeys", !spec.signature_keys.is_empty()),
        ("sourceIntegrity", spec.source_integrity.is_some()),
    ];
    unsupported(&fields, &spec.unknown)
}

/// As in Argo CD, a denial also permits all that it does not name.
pub fn permits_source(spec: &AppProjectSpec, url: &str) -> bool {
    if check_repository(url).is_err() {
        return false;
    }
    let url = normalised(url);
    let matches = |pattern: &str| {
        pattern == "*" || Glob::separated(&normalised(pattern)).is_ok_and(|it| it.matches(&url))
    };
    let patterns = || spec.source_repos.iter();
    let mut denials = patterns().filter_map(|it| it.strip_prefix('!'));
    !denials.any(matches) && patterns().any(|it| it.starts_with('!') || matches(it))
}

fn permits_destination(spec: &AppProjectSpec, name: &str, server: &str, namespace: &str) -> bool {
    let fits = |pattern: &str, text: &str| match pattern.strip_prefix('!') {
        Some(denied) => !glob::matches(denied, text),
        None => glob::matches(pattern, text),
    };
    let mut is_permitted = false;
    for entry in &spec.destinations {
        let by_name = !name.is_empty() && fits(&entry.name, name);
        let (by_server, inside) = (
            fits(&entry.server, server),
            fits(&entry.namespace, namespace),
        );
        let denies = |pattern: &str, fits: bool| !fits && pattern.starts_with('!');
        if (by_name || by_server) && inside {
            is_permitted = true;
        } else if denies(&entry.name, by_name)
            || denies(&entry.server, by_server) && inside
            || denies(&entry.namespace, inside) && (by_server || by_name)
        {
            return false;
        }
    }
    is_permitted
}

/// `sourceNamespaces` holds globs, and regular expressions between slashes.
pub fn admits_namespace(spec: &AppProjectSpec, namespace: &str) -> bool {
    spec.source_namespaces.iter().any(|pattern| {
        match pattern
            .strip_prefix('/')
            .and_then(|it| it.strip_suffix('/'))
        {
            Some(regex) => regex::RegexBuilder::new(regex)
                .nest_limit(manifest::size::MAX_REGEX_NESTING)
                .build()
                .is_ok_and(|it| it.is_match(namespace)),
            None => glob::matches(pattern, namespace),
        }
    })
}

/// The user that the Application's requests are made as, if argocd-cm asks for one.
pub fn user(
    spec: &AppProjectSpec,
    config: &Config,
    server: &str,
    namespace: &str,
    home: &str,
) -> Result<Option<String>, String> {
    if config.setting("application.sync.impersonation.enabled") != "true" {
        return Ok(None);
    }
    let mut entries = spec.destination_service_accounts.iter();
    let fitting = entries
        .find(|it| glob::matches(&it.server, server) && glob::matches(&it.namespace, namespace));
    let Some(account) = fitting.map(|it| it.default_service_account.trim()) else {
        return match config.setting("application.sync.impersonation.enforced") {
            "false" => Ok(None),
            _ => Err(format!(
                "no entry of destinationServiceAccounts fits {server} and the namespace '{namespace}'"
            )),
        };
    };
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-.:".contains(c);
    if account.is_empty() || !account.chars().all(is_plain) {
        return Err(format!("'{account}' is no name of a service account"));
    }
    let namespace = if namespace.is_empty() {
        home
    } else {
        namespace
    };
    Ok(Some(match account.contains(':') {
        true => format!("system:serviceaccount:{account}"),
        false => format!("system:serviceaccount:{namespace}:{account}"),
    }))
}

/// What a project and a cluster's Secret let one Application touch. The default allows nothing.
#[derive(Clone, Default)]
pub struct Limits {
    project_name: String,
    project: Option<Project>,
    name: String,
    server: String,
    namespaces: Vec<String>,
    has_cluster_scope: bool,
}

impl Limits {
    pub fn new(
        project_name: &str,
        project: &Project,
        cluster: &Found<'_>,
        namespace: &str,
    ) -> Result<Self, String> {
        let is_permitted = project.as_ref().as_ref().is_ok_and(|spec| {
            permits_destination(spec, cluster.name, cluster.server, namespace)
                && (!spec.permit_only_project_scoped_clusters
                    || is_scoped_to(cluster, project_name))
        });
        if !is_permitted {
            let server = cluster.server;
            return Err(format!(
                "the project {project_name} does not permit the namespace '{namespace}' of {server}; add it to its destinations"
            ));
        }
        let namespaces = cluster.namespaces();
        Ok(Self {
            project_name: project_name.to_owned(),
            project: Some(project.clone()),
            name: cluster.name.to_owned(),
            server: cluster.server.to_owned(),
            has_cluster_scope: namespaces.is_empty()
                || (cluster.secret).is_some_and(|it| it.get("clusterResources") == "true"),
            namespaces,
        })
    }

    pub fn forbids(&self, id: &ObjectId) -> Option<String> {
        let Some(Ok(spec)) = self.project.as_deref() else {
            return Some(format!("{id}: no project permits it"));
        };
        let (project, namespace) = (&self.project_name, &*id.namespace);
        let lists = |patterns: &[KindPattern]| {
            patterns.iter().any(|it| {
                glob::matches(&it.group, &id.kind.group)
                    && glob::matches(&it.kind, &id.kind.kind)
                    && (it.name.is_empty()
                        || !namespace.is_empty()
                        || glob::matches(&it.name, &id.name))
            })
        };
        let (is_kind_permitted, is_reached) = match namespace {
            "" => (
                lists(&spec.cluster_resource_whitelist) && !lists(&spec.cluster_resource_blacklist),
                self.has_cluster_scope,
            ),
            _ => (
                spec.namespace_resource_whitelist
                    .as_deref()
                    .is_none_or(lists)
                    && !lists(&spec.namespace_resource_blacklist),
                self.namespaces.is_empty() || self.namespaces.iter().any(|it| it == namespace),
            ),
        };
        Some(match () {
            () if !is_kind_permitted => format!("{id} is not permitted in project {project}"),
            () if !namespace.is_empty()
                && !permits_destination(spec, &self.name, &self.server, namespace) =>
            {
                format!("{id}: namespace {namespace} is not permitted in project {project}")
            }
            () if !is_reached => {
                format!("{id} is outside the namespaces that the cluster's Secret lists")
            }
            () => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use manifest::GroupKind;

    use super::*;

    fn spec(spec: Value) -> AppProjectSpec {
        read(&json!({"spec": spec})).unwrap()
    }

    #[test]
    fn a_star_in_a_repository_stops_at_a_slash() {
        for (patterns, url, want) in [
            (json!(["*"]), "https://h.example/a/b", true),
            (json!([]), "https://h.example/a/b", false),
            (
                json!(["https://h.example/a/**"]),
                "https://h.example/a/../b",
                false,
            ),
            (
                json!(["https://h.example/a/*"]),
                "https://H.example/a/b.git",
                true,
            ),
            (
                json!(["https://h.example/*"]),
                "https://h.example/a/b",
                false,
            ),
            (
                json!(["https://h.example/**"]),
                "https://h.example/a/b",
                true,
            ),
            (
                json!(["*", "!https://h.example/a/*"]),
                "https://h.example/a/b",
                false,
            ),
            (
                json!(["!https://h.example/a/*"]),
                "https://h.example/c/b",
                true,
            ),
        ] {
            let spec = spec(json!({"sourceRepos": patterns}));
            assert_eq!(permits_source(&spec, url), want, "{patterns} {url}");
        }
    }

    #[test]
    fn an_object_needs_its_kind_and_its_place_permitted() {
        let project = Arc::new(Ok(spec(json!({
            "destinations": [{"name": "edge", "namespace": "*"}, {"name": "edge", "namespace": "!kube-*"}],
            "clusterResourceWhitelist": [{"group": "", "kind": "Namespace", "name": "team-*"}],
            "namespaceResourceBlacklist": [{"group": "*", "kind": "Role*"}],
        }))));
        let cluster = |name| Found {
            name,
            server: "https://a",
            secret: None,
        };
        assert!(Limits::new("p", &project, &cluster("core"), "shop").is_err());
        let limits = Limits::new("p", &project, &cluster("edge"), "shop").unwrap();
        for (group, kind, namespace, name, want) in [
            ("apps", "Deployment", "shop", "a", true),
            ("apps", "Deployment", "kube-system", "a", false),
            (
                "rbac.authorization.k8s.io",
                "RoleBinding",
                "shop",
                "a",
                false,
            ),
            ("", "Namespace", "", "team-a", true),
            ("", "Namespace", "", "other", false),
            ("", "Node", "", "team-a", false),
        ] {
            let id = ObjectId::new(GroupKind::new(group, kind), namespace, name);
            assert_eq!(limits.forbids(&id).is_none(), want, "{id}");
            assert!(Limits::default().forbids(&id).is_some());
        }
    }

    #[test]
    fn a_global_project_adds_to_those_that_it_selects() {
        let globals = "- {projectName: base, labelSelector: {matchLabels: {tier: team}}}\n\
                       - {projectName: lost, labelSelector: {matchLabels: {tier: odd}}}";
        let config = Config {
            settings: [("globalProjects".into(), globals.into())].into(),
            ..Config::default()
        };
        let project = |tier, repo| json!({"metadata": {"labels": {"tier": tier}}, "spec": {"sourceRepos": [repo]}});
        let (base, team, odd) = (project("", "a"), project("team", "b"), project("odd", "c"));
        let all = resolve_all(
            &[("base", &base), ("team", &team), ("odd", &odd)].into(),
            &config,
        );
        let repositories = |name: &str| (*all[name]).clone().map(|it| it.source_repos.join(" "));
        assert_eq!(repositories("team").unwrap(), "b a");
        assert_eq!(repositories("default").unwrap(), "*");
        assert_eq!(
            repositories("odd").unwrap_err(),
            "its global project lost: it does not exist"
        );
    }
}
