//! A repository with one base and many overlays, and the resources that deliver it.

use anyhow::Result;
use serde_json::{Value, json};
use testkit::{GitServer, Repository};

use crate::rig::{Collection, Requests, Write, argo, yaml_stream};

pub const IMAGE: &str = "example.com/web";
const UNIT_VERSION: &str = "kustomize.toolkit.fluxcd.io/v1";
/// The pod annotation that a change to the base sets.
pub const BASE_MARK: &str = "example.com/base";

#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    Kustomizations,
    Applications,
}

pub struct Workload {
    /// Also the name of its namespace and its GitRepository.
    pub name: &'static str,
    pub units: usize,
    pub dialect: Dialect,
    repository: Repository,
}

impl Workload {
    /// Writes the first version of every file, and commits nothing.
    pub fn new(git: &GitServer, name: &'static str, units: usize) -> Self {
        let workload = Self {
            name,
            units,
            dialect: Dialect::Kustomizations,
            repository: git.repository(name),
        };
        let files = base("", None, 1, 1).map(|object| file_name(&object));
        workload.write("base/kustomization.yaml", json!({"resources": files}));
        workload.set_base(1);
        (0..units).for_each(|unit| workload.set_tag(unit, 1));
        workload
    }

    pub fn set_base(&self, version: u32) {
        for object in base("", None, version, 0) {
            self.write(&format!("base/{}", file_name(&object)), object);
        }
    }

    pub fn set_tag(&self, unit: usize, tag: u32) {
        let name = unit_name(unit);
        let overlay = json!({
            "resources": ["../../base"],
            "namespace": self.name,
            "namePrefix": format!("{name}-"),
            "labels": [{"pairs": {"unit": name}, "includeSelectors": true}],
            "images": [{"name": IMAGE, "newTag": tag.to_string()}],
        });
        self.write(&format!("overlays/{name}/kustomization.yaml"), overlay);
    }

    /// Returns the revision, as units report it.
    pub fn commit(&self) -> String {
        let commit = self.repository.commit("Change");
        match self.dialect {
            Dialect::Kustomizations => format!("main@sha1:{commit}"),
            Dialect::Applications => commit,
        }
    }

    /// Creates the namespace, the source and the units. In a chain, each needs the one before.
    pub async fn create(&self, requests: &Requests, chained: bool) -> Result<()> {
        let namespace =
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": self.name}});
        let units = (0..self.units).map(|index| {
            let mut unit = self.unit(index);
            if chained && index > 0 {
                unit["spec"]["dependsOn"] = json!([{"name": unit_name(index - 1)}]);
            }
            unit
        });
        let source = match self.dialect {
            Dialect::Kustomizations => Some(self.source()),
            Dialect::Applications => None,
        };
        for object in [namespace].into_iter().chain(source).chain(units) {
            requests.send(Write::apply(&object, "bench")).await?;
        }
        Ok(())
    }

    pub fn source(&self) -> Value {
        json!({
            "apiVersion": "source.toolkit.fluxcd.io/v1",
            "kind": "GitRepository",
            "metadata": {"name": self.name, "namespace": self.name},
            "spec": {"interval": "10m", "url": self.repository.url(), "ref": {"branch": "main"}},
        })
    }

    pub fn units(&self) -> Collection {
        match self.dialect {
            Dialect::Kustomizations => {
                Collection::new(UNIT_VERSION, "Kustomization", Some(self.name))
            }
            Dialect::Applications => {
                Collection::new(argo::VERSION, "Application", Some(argo::NAMESPACE))
            }
        }
    }

    pub fn unit(&self, unit: usize) -> Value {
        match self.dialect {
            Dialect::Kustomizations => self.kustomization(&unit_name(unit)),
            Dialect::Applications => self.application(&unit_name(unit)),
        }
    }

    fn application(&self, name: &str) -> Value {
        json!({
            "apiVersion": argo::VERSION,
            "kind": "Application",
            "metadata": {"name": name, "namespace": argo::NAMESPACE},
            "spec": {
                "project": "default",
                "source": {"repoURL": self.repository.url(), "targetRevision": "main", "path": format!("overlays/{name}")},
                "destination": {"server": argo::IN_CLUSTER, "namespace": self.name},
                "syncPolicy": {"automated": {"prune": true, "selfHeal": true}},
            },
        })
    }

    fn kustomization(&self, name: &str) -> Value {
        json!({
            "apiVersion": UNIT_VERSION,
            "kind": "Kustomization",
            "metadata": {"name": name, "namespace": self.name},
            "spec": {
                "interval": "10m",
                "prune": true,
                "path": format!("./overlays/{name}"),
                "sourceRef": {"kind": "GitRepository", "name": self.name},
            },
        })
    }

    /// What a unit delivers, the Deployment first.
    pub fn rendered(&self, unit: usize, base_version: u32, tag: u32) -> [Value; 4] {
        let name = unit_name(unit);
        base(&format!("{name}-"), Some(&name), base_version, tag).map(|mut object| {
            let metadata = &mut object["metadata"];
            metadata["namespace"] = json!(self.name);
            metadata["labels"]["kustomize.toolkit.fluxcd.io/name"] = json!(name);
            metadata["labels"]["kustomize.toolkit.fluxcd.io/namespace"] = json!(self.name);
            object
        })
    }

    fn write(&self, path: &str, content: Value) {
        self.repository.write(path, yaml_stream([content]));
    }
}

pub fn unit_name(unit: usize) -> String {
    format!("app{unit:03}")
}

pub fn file_name(object: &Value) -> String {
    let kind = object["kind"].as_str().unwrap_or_default();
    format!("{}.yaml", kind.to_lowercase())
}

/// The four objects of a unit, the Deployment first.
pub fn base(prefix: &str, unit: Option<&str>, version: u32, tag: u32) -> [Value; 4] {
    let name = format!("{prefix}web");
    let mut labels = json!({"app": "web"});
    if let Some(unit) = unit {
        labels["unit"] = json!(unit);
    }
    let metadata = json!({"name": name, "labels": labels});
    let container = json!({
        "name": "web",
        "image": format!("{IMAGE}:{tag}"),
        "ports": [{"name": "http", "containerPort": 8080}],
        "resources": {"requests": {"cpu": "100m", "memory": "64Mi"}},
    });
    let path = json!({
        "path": "/",
        "pathType": "Prefix",
        "backend": {"service": {"name": name, "port": {"name": "http"}}},
    });
    [
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": {
            "replicas": 0,
            "selector": {"matchLabels": labels},
            "template": {
                "metadata": {"labels": labels, "annotations": {BASE_MARK: version.to_string()}},
                "spec": {"serviceAccountName": name, "containers": [container]},
            },
        }}),
        json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": {
            "selector": labels,
            "ports": [{"name": "http", "port": 80, "targetPort": "http"}],
        }}),
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}),
        json!({"apiVersion": "networking.k8s.io/v1", "kind": "Ingress", "metadata": metadata, "spec": {
            "rules": [{"host": "web.example.com", "http": {"paths": [path]}}],
        }}),
    ]
}
