//! The kinds that scenarios may use, and what each object has unless the scenario says otherwise.

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::rig::{Collection, argo};

pub struct Kind {
    pub name: &'static str,
    api_version: &'static str,
    namespaced: bool,
}

pub const UNITS: &[Kind] = &[
    namespaced("Kustomization", "kustomize.toolkit.fluxcd.io/v1"),
    namespaced("HelmRelease", "helm.toolkit.fluxcd.io/v2"),
];
pub const REPOSITORIES: &[Kind] = &[
    namespaced("GitRepository", SOURCE),
    namespaced("HelmRepository", SOURCE),
];
pub const CHARTS: &[Kind] = &[namespaced("HelmChart", SOURCE)];
pub const APPLICATION: Kind = namespaced("Application", argo::VERSION);
pub const APPLICATION_SET: Kind = namespaced("ApplicationSet", argo::VERSION);
const ARGO: &[Kind] = &[
    APPLICATION,
    APPLICATION_SET,
    namespaced("AppProject", argo::VERSION),
];
/// Names the scenario on Argo CD's resources, which share one namespace.
pub const SCENARIO_LABEL: &str = "scenario";
const SOURCE: &str = "source.toolkit.fluxcd.io/v1";
const RBAC: &str = "rbac.authorization.k8s.io/v1";

/// The kinds that units deliver. Each scenario has a `Widget` of its own, if it defines one.
pub const DELIVERED: &[Kind] = &[
    namespaced("ConfigMap", "v1"),
    namespaced("Secret", "v1"),
    namespaced("Service", "v1"),
    namespaced("ServiceAccount", "v1"),
    namespaced("Pod", "v1"),
    namespaced("Deployment", "apps/v1"),
    namespaced("Job", "batch/v1"),
    namespaced("Role", RBAC),
    namespaced("RoleBinding", RBAC),
    namespaced("Widget", "__NS__.example.com/v1"),
    global("Namespace", "v1"),
    global("ClusterRole", RBAC),
    global("PriorityClass", "scheduling.k8s.io/v1"),
    global("CustomResourceDefinition", "apiextensions.k8s.io/v1"),
    global(
        "ValidatingWebhookConfiguration",
        "admissionregistration.k8s.io/v1",
    ),
];

/// Kinds that are seen only through the status of their Application.
const JUDGED: &[Kind] = &[
    namespaced("CronJob", "batch/v1"),
    namespaced("DaemonSet", "apps/v1"),
    namespaced("Ingress", "networking.k8s.io/v1"),
    namespaced("PersistentVolumeClaim", "v1"),
    namespaced("StatefulSet", "apps/v1"),
    // A scenario defines these with the one version that its CRDs have by default.
    namespaced("Canary", "flagger.app/v1"),
    namespaced("Certificate", "cert-manager.io/v1"),
    namespaced("Cluster", "cluster.x-k8s.io/v1"),
    namespaced("ExternalSecret", "external-secrets.io/v1"),
    namespaced("Rollout", "argoproj.io/v1"),
    namespaced("Workflow", "argoproj.io/v1"),
];

const fn namespaced(name: &'static str, api_version: &'static str) -> Kind {
    Kind {
        name,
        api_version,
        namespaced: true,
    }
}

const fn global(name: &'static str, api_version: &'static str) -> Kind {
    Kind {
        name,
        api_version,
        namespaced: false,
    }
}

impl Kind {
    pub fn collection(&self, scenario: &str, namespace: &str) -> Collection {
        let api_version = self.api_version.replace("__NS__", scenario);
        let namespace = self.namespaced.then_some(namespace);
        let all = Collection::new(&api_version, self.name, namespace);
        match self.name {
            // Those of the controllers are large.
            "CustomResourceDefinition" => all.named(&format!("widgets.{scenario}.example.com")),
            _ => all,
        }
    }

    /// Of one of Argo CD's kinds, in any namespace.
    pub fn labelled_for(&self, scenario: &str) -> Collection {
        Collection::new(self.api_version, self.name, None).labelled(SCENARIO_LABEL, scenario)
    }

    pub fn is_namespaced(&self) -> bool {
        self.namespaced
    }
}

/// Where a scenario plays.
pub struct Place {
    pub namespace: String,
    pub url: String,
    pub charts_url: String,
}

impl Place {
    /// Whether a namespace or cluster-wide object of this name belongs to the scenario.
    pub fn owns(&self, name: &str) -> bool {
        let scenario = &self.namespace;
        name == scenario
            || name.starts_with(&format!("{scenario}--"))
            || name == format!("widgets.{scenario}.example.com")
    }

    /// The whole object that `Kind/[namespace/]name` and a merge patch over its defaults stand for.
    pub fn object(&self, id: &str, patch: &Value) -> Result<Value> {
        let (kind, name) = id.split_once('/').unwrap_or((id, ""));
        let (namespace, name) = name
            .split_once('/')
            .map_or((None, name), |(it, name)| (Some(it), name));
        let kind = [DELIVERED, UNITS, REPOSITORIES, CHARTS, ARGO, JUDGED]
            .into_iter()
            .flatten()
            .find(|it| it.name == kind)
            .with_context(|| format!("{id}: add this kind to kinds.rs"))?;
        let mut object = json!({
            "apiVersion": kind.api_version.replace("__NS__", &self.namespace),
            "kind": kind.name,
            "metadata": {"name": name},
        });
        if kind.namespaced {
            object["metadata"]["namespace"] = json!(namespace.unwrap_or(&self.namespace));
        }
        if kind.api_version == argo::VERSION {
            let metadata = &mut object["metadata"];
            metadata["labels"] = json!({SCENARIO_LABEL: self.namespace});
            if namespace.is_none() {
                metadata["namespace"] = json!(argo::NAMESPACE);
                metadata["name"] = json!(format!("{}--{name}", self.namespace));
            }
        }
        if let Some(spec) = self.default_spec(kind.name, name) {
            object["spec"] = spec;
        }
        merge(&mut object, patch);
        Ok(object)
    }

    fn default_spec(&self, kind: &str, name: &str) -> Option<Value> {
        let containers = json!([{"name": "main", "image": "example.com/app:1"}]);
        Some(match kind {
            "GitRepository" => {
                json!({"interval": "10m", "url": self.url, "ref": {"branch": "main"}})
            }
            "Kustomization" => json!({
                "interval": "10m",
                "prune": true,
                "path": format!("./{name}"),
                "sourceRef": {"kind": "GitRepository", "name": "repo"},
            }),
            "HelmRepository" => json!({"interval": "10m", "url": self.charts_url}),
            "HelmRelease" => json!({
                "interval": "10m",
                "timeout": "1m",
                "chart": {"spec": {
                    "chart": "app",
                    "sourceRef": {"kind": "HelmRepository", "name": "charts"},
                }},
            }),
            "Application" => json!({
                "project": "default",
                "source": {"repoURL": self.url, "targetRevision": "main", "path": name},
                "destination": {"server": argo::IN_CLUSTER, "namespace": self.namespace},
                // Without a limit, Argo CD would try a failing sync for minutes.
                "syncPolicy": {"automated": {"prune": true}, "retry": {"limit": 0}},
            }),
            "ApplicationSet" => json!({"template": {
                "metadata": {"labels": {SCENARIO_LABEL: self.namespace}},
                "spec": self.default_spec("Application", name),
            }}),
            "AppProject" => json!({
                "sourceRepos": ["*"],
                "destinations": [{"server": "*", "namespace": "*"}],
            }),
            "Deployment" | "DaemonSet" | "StatefulSet" => json!({
                "selector": {"matchLabels": {"app": name}},
                "template": {
                    "metadata": {"labels": {"app": name}},
                    "spec": {"containers": containers},
                },
            }),
            "Job" => json!({
                "backoffLimit": 0,
                "template": {"spec": {"restartPolicy": "Never", "containers": containers}},
            }),
            // The token's volume would get a random name.
            "Pod" => json!({"automountServiceAccountToken": false, "containers": containers}),
            "Service" => json!({"selector": {"app": name}, "ports": [{"port": 80}]}),
            "CustomResourceDefinition" => json!({
                "group": format!("{}.example.com", self.namespace),
                "scope": "Namespaced",
                "names": {"kind": "Widget", "plural": "widgets"},
                "versions": [{
                    "name": "v1",
                    "served": true,
                    "storage": true,
                    "schema": {"openAPIV3Schema": {
                        "type": "object",
                        "x-kubernetes-preserve-unknown-fields": true,
                    }},
                }],
            }),
            _ => return None,
        })
    }
}

pub fn merge(target: &mut Value, patch: &Value) {
    match (target, patch) {
        (Value::Object(target), Value::Object(patch)) => {
            for (key, value) in patch {
                match target.get_mut(key) {
                    Some(_) if value.is_null() => drop(target.shift_remove(key)),
                    Some(old) => merge(old, value),
                    None => drop(target.insert(key.clone(), value.clone())),
                }
            }
        }
        (target, patch) => *target = patch.clone(),
    }
}
