//! Local servers in place of all that the corpus names, and stand-ins for what it lacks.

use std::path::Path;

use api::argo::names::{LOCAL_SERVER, SECRET_TYPE};
use engine::health::{items, text};
use manifest::yaml::{load_json_leniently, to_string};
use regex::{Captures, Regex};
use testkit::{Chart, ChartRepository, GitServer, Registry, Repository, TinyRegistry};

use super::files;
use crate::stories::prelude::*;

/// By the name of the chart or the path that brings them: each kind's group, name and plural.
#[rustfmt::skip]
const OPERATORS: [(&str, &str, &str, &str); 8] = [
    ("cert-manager", "cert-manager.io", "ClusterIssuer", "clusterissuers"),
    ("deploy/crds", "cert-manager.k8s.cloudflare.com", "OriginIssuer", "originissuers"),
    ("external-secrets", "external-secrets.io", "ExternalSecret", "externalsecrets"),
    ("external-secrets", "external-secrets.io", "ClusterSecretStore", "clustersecretstores"),
    ("argo-workflows", "argoproj.io", "ClusterWorkflowTemplate", "clusterworkflowtemplates"),
    ("actions-runner-controller", "actions.summerwind.dev", "RunnerDeployment", "runnerdeployments"),
    ("crossplane", "pkg.crossplane.io", "Provider", "providers"),
    ("crossplane", "pkg.crossplane.io", "DeploymentRuntimeConfig", "deploymentruntimeconfigs"),
];

pub struct StandIns {
    git: GitServer,
    charts: ChartRepository,
    registry: TinyRegistry,
}

impl StandIns {
    pub fn start() -> Self {
        let charts = ChartRepository::start();
        charts.put("remote.yaml", to_string(&config_map("remote", "1")));
        Self {
            git: GitServer::start(),
            charts,
            registry: TinyRegistry::start(),
        }
    }

    fn registry_address(&self) -> String {
        let url = self.registry.url("");
        url.trim_start_matches("oci://")
            .trim_end_matches('/')
            .to_owned()
    }

    /// What lets charts be read from a registry that has no TLS.
    pub fn registry_secret(&self) -> Value {
        let data = json!({"url": self.registry_address(), "type": "helm", "enableOCI": "true", "insecureOCIForceHttp": "true"});
        let metadata = json!({"labels": {SECRET_TYPE: "repository"}});
        object(
            "Secret",
            "registry",
            json!({"metadata": metadata, "stringData": data}),
        )
    }

    /// A project's `sourceRepos`, which make sure that nothing else is fetched.
    pub fn permitted(&self) -> Value {
        let git = format!("{}/*", self.git.url());
        json!([git, self.charts.url(), self.registry_address()])
    }

    /// Holds each directory of `corpus` at the path that is paired with it. Nothing is committed yet.
    pub fn repository(&self, name: &str, corpus: &Path, parts: &[(&str, &str)]) -> Repository {
        let repo = self.git.repository(name);
        let localise = self.localiser(repo.url());
        for (from, to) in parts {
            for (path, content) in files(&corpus.join(from)) {
                let content = localise(&content);
                if path.ends_with("Chart.yaml") || path.ends_with("requirements.yaml") {
                    let chart = &load_json_leniently(content.as_bytes(), &path).unwrap()[0].value;
                    for needed in items(&chart["dependencies"]) {
                        let [name, version] = [&needed["name"], &needed["version"]].map(text);
                        self.charts.add(&stand_in_chart(name, version));
                    }
                }
                repo.write(&format!("{to}/{path}"), content);
            }
        }
        repo
    }

    /// Fills in kubefirst's tokens, and points each URL at a server of ours.
    fn localiser(&self, repo: String) -> impl Fn(&str) -> String {
        let pattern = Regex::new(concat!(
            r#"(?<url>https?://[\w<][^\s'"{]*)|<(?<token>[A-Z][A-Z_0-9-]+)>"#,
            r"|(?<base>github\.com:\S+\.git)|(?<key>repoURL|Repository): (ghcr\.io|public\.ecr\.aws)\S*",
        ))
        .unwrap();
        let (charts, registry) = (self.charts.url(), self.registry_address());
        move |content| {
            let local = |found: &Captures| {
                let [url, token, key] =
                    ["url", "token", "key"].map(|it| found.name(it).map(|it| it.as_str()));
                match (url, token, key) {
                    (Some(url), ..) if url.contains("://kubernetes.default.svc") => url.to_owned(),
                    (Some(url), ..) if is_another_cluster(url) => LOCAL_SERVER.to_owned(),
                    (Some(url), ..) if url.ends_with(".yaml") => format!("{charts}/remote.yaml"),
                    (Some(url), ..) if !url.starts_with("https://github.com/") => charts.clone(),
                    (_, Some(token), _) if token != "GITOPS_REPO_URL" => value_of(token),
                    (.., Some(key)) => format!("{key}: {registry}"),
                    _ => repo.clone(),
                }
            };
            pattern.replace_all(content, local).into_owned()
        }
    }

    /// Makes the charts and directories that the Application reads, where the corpus has none.
    pub fn provide(&self, repo: &Repository, application: &Value) {
        let spec = &application["spec"];
        for source in items(&spec["sources"]).chain(spec.get("source")) {
            let [url, chart, path, version] =
                ["repoURL", "chart", "path", "targetRevision"].map(|it| text(&source[it]));
            let is_plain = |it: char| it.is_ascii_alphanumeric() || "-/".contains(it);
            if url == self.charts.url() {
                self.charts.add(&stand_in_chart(chart, version));
            } else if url == self.registry_address() {
                let archive = stand_in_chart(chart.rsplit('/').next().unwrap(), version).archive();
                self.registry
                    .push(chart, version, Registry::CHART_LAYER, &archive);
            } else if path.chars().all(is_plain) && !repo.path().join(path).exists() {
                let name = if source["helm"].is_null() {
                    ".gitkeep"
                } else {
                    "Chart.yaml"
                };
                repo.write(
                    &format!("{path}/{name}"),
                    "{apiVersion: v2, name: empty, version: 1.0.0}",
                );
                for (name, crd) in crds_of(path) {
                    repo.write(&format!("{path}/{name}"), crd);
                }
            }
            assert!(url == repo.url() || !chart.is_empty(), "{source}");
        }
    }
}

/// With the tags that the corpus asks of other repositories.
pub fn commit(repo: &Repository) {
    // The remote bases that install Argo CD.
    for (directory, namespace) in [
        ("argocd/cloud", "argocd"),
        ("manifests/cluster-install", ""),
    ] {
        let base = json!({"resources": ["../../manifests/base"], "namespace": namespace});
        repo.write(&format!("{directory}/kustomization.yaml"), to_string(&base));
    }
    repo.commit("Start");
    ["v0.6.1", "v1.1.1", "v2.12.0"]
        .into_iter()
        .for_each(|tag| repo.tag(tag));
}

fn is_another_cluster(url: &str) -> bool {
    let host = url.split_once("://").unwrap().1;
    host == "some-specific-cluster" || host.parse::<std::net::Ipv4Addr>().is_ok()
}

fn value_of(token: &str) -> String {
    match (token, token.strip_prefix("CERT_MANAGER_ISSUER_ANNOTATION_")) {
        (_, Some(number)) => format!("issuer-{number}: letsencrypt"),
        ("CLUSTER_NAME", _) => "mgmt".to_owned(),
        ("WORKLOAD_CLUSTER_NAME", _) => "in-cluster".to_owned(),
        _ => token.to_lowercase().replace('_', "-"),
    }
}

/// A Deployment, which takes a moment to turn healthy, and the CRDs that the real chart has.
fn stand_in_chart(name: &str, version: &str) -> Chart {
    let place = json!({"metadata": {"namespace": "{{ .Release.Namespace }}"}});
    let workload = to_string(&with(deployment(name, "stand-in:1"), place));
    let chart = Chart::new(name, version).file("templates/workload.yaml", workload);
    crds_of(name).fold(chart, |chart, (name, crd)| {
        chart.file(&format!("crds/{name}"), crd)
    })
}

/// No operator runs. The schema's default plays its part, and calls each object ready.
fn crds_of(source: &str) -> impl Iterator<Item = (String, String)> {
    let kinds = OPERATORS
        .into_iter()
        .filter(move |(name, ..)| *name == source);
    kinds.map(|(_, group, kind, plural)| {
        let conditions = ["Ready", "Installed", "Healthy"].map(|it| json!({"type": it, "status": "True"}));
        let anything = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        let status = with(anything.clone(), json!({"default": {"conditions": conditions}}));
        let schema = json!({"openAPIV3Schema": with(anything, json!({"properties": {"status": status}}))});
        let version = |name: &str| json!({"name": name, "served": true, "storage": name == "v1", "schema": schema});
        let is_global = kind.starts_with("Cluster") || group == "pkg.crossplane.io";
        let spec = json!({
            "group": group,
            "names": {"kind": kind, "plural": plural},
            "scope": if is_global { "Cluster" } else { "Namespaced" },
            "versions": (["v1", "v1beta1", "v1alpha1"].map(version)),
        });
        let name = format!("{plural}.{group}");
        let crd = object("CustomResourceDefinition", &name, json!({"spec": spec}));
        (format!("{plural}.yaml"), to_string(&crd))
    })
}
