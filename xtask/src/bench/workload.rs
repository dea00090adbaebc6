//! A repository with one base and many overlays, and the resources that deliver it.

use anyhow::Result;
use serde_json::{Value, json};
use testkit::{GitServer, Repository};

use crate::rig::{Collection, Requests, Write, argo, yaml_stream};

pub const IMAGE: &str = "example.com/web";
const UNIT_VERSION: &str = "kustomize.toolkit.fluxcd.io/v1";
/// The pod annotation that a change to the base sets.
pub const BASE_MARK: &str = "example.com/base";

/// Kubernetes' own controllers go through all of a namespace for each Deployment in it.
const OVERLAYS_PER_NAMESPACE: usize = 200;
const FILES_PER_DIRECTORY: usize = 100;

#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    Kustomizations,
    Applications,
}

#[derive(Clone, Copy)]
pub struct Shape {
    pub dialect: Dialect,
    pub overlays: usize,
    /// One Kustomization delivers all overlays, and waits for their health.
    pub is_one_unit: bool,
    /// Files that no unit reads.
    pub other_files: usize,
}

impl Shape {
    /// A unit for each overlay.
    pub fn of(dialect: Dialect, units: usize) -> Self {
        Self {
            dialect,
            overlays: units,
            is_one_unit: false,
            other_files: 0,
        }
    }

    pub fn units(self) -> usize {
        if self.is_one_unit { 1 } else { self.overlays }
    }
}

pub struct Workload {
    /// Also the name of its namespace and its GitRepository.
    pub name: &'static str,
    pub units: usize,
    pub shape: Shape,
    pub repository: Repository,
}

impl Workload {
    /// Writes the first version of every file, and commits nothing.
    pub fn new(git: &GitServer, name: &'static str, shape: Shape) -> Self {
        let workload = Self {
            name,
            units: shape.units(),
            shape,
            repository: git.repository(name),
        };
        workload.keep_of_base(4);
        workload.set_base(1);
        (0..shape.overlays).for_each(|overlay| workload.set_tag(overlay, 1));
        if shape.is_one_unit {
            let all = Vec::from_iter((0..shape.overlays).map(unit_name));
            workload.write("overlays/kustomization.yaml", json!({"resources": all}));
        }
        for file in 0..shape.other_files {
            let path = format!("src/{}/{file}.txt", file / FILES_PER_DIRECTORY);
            workload.repository.write(&path, &path);
        }
        workload
    }

    /// The Ingress is the first to go.
    pub fn keep_of_base(&self, objects: usize) {
        let files = base("", None, 1, 1).map(|object| file_name(&object));
        self.write(
            "base/kustomization.yaml",
            json!({"resources": files[..objects]}),
        );
    }

    fn namespace_of(&self, overlay: usize) -> String {
        match overlay / OVERLAYS_PER_NAMESPACE {
            0 => self.name.to_owned(),
            number => format!("{}-{number}", self.name),
        }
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
            "namespace": self.namespace_of(unit),
            "namePrefix": format!("{name}-"),
            "labels": [{"pairs": {"unit": name}, "includeSelectors": true}],
            "images": [{"name": IMAGE, "newTag": tag.to_string()}],
        });
        self.write(&format!("overlays/{name}/kustomization.yaml"), overlay);
    }

    /// Returns the revision, as units report it.
    pub fn commit(&self) -> String {
        let commit = self.repository.commit("Change");
        match self.shape.dialect {
            Dialect::Kustomizations => format!("main@sha1:{commit}"),
            Dialect::Applications => commit,
        }
    }

    /// Creates the namespace, the source and the units. In a chain, each needs the one before.
    pub async fn create(&self, requests: &Requests, chained: bool) -> Result<()> {
        let firsts = (0..self.shape.overlays).step_by(OVERLAYS_PER_NAMESPACE);
        let namespaces = firsts.map(|overlay| {
            let name = self.namespace_of(overlay);
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
        });
        let units = (0..self.units).map(|index| {
            let mut unit = self.unit(index);
            if chained && index > 0 {
                unit["spec"]["dependsOn"] = json!([{"name": unit_name(index - 1)}]);
            }
            unit
        });
        let source = match self.shape.dialect {
            Dialect::Kustomizations => Some(self.source()),
            Dialect::Applications => None,
        };
        for object in namespaces.chain(source).chain(units) {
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
        match self.shape.dialect {
            Dialect::Kustomizations => {
                Collection::new(UNIT_VERSION, "Kustomization", Some(self.name))
            }
            Dialect::Applications => {
                Collection::new(argo::VERSION, "Application", Some(argo::NAMESPACE))
            }
        }
    }

    pub fn unit(&self, unit: usize) -> Value {
        let name = unit_name(unit);
        let path = format!("overlays/{name}");
        match self.shape.dialect {
            _ if self.shape.is_one_unit => {
                let mut all = self.kustomization(&name, "overlays");
                (all["spec"]["wait"], all["spec"]["timeout"]) = (json!(true), json!("30m"));
                all
            }
            Dialect::Kustomizations => self.kustomization(&name, &path),
            Dialect::Applications => self.application(&name, &path),
        }
    }

    /// The writes that tell of a commit. `to_each` is what Argo CD's webhook does.
    pub fn announcements(&self, revision: &str, to_each: bool) -> Vec<Write> {
        let refresh = |unit| argo::refresh(&self.unit(unit), argo::REFRESH, "normal");
        match self.shape.dialect {
            Dialect::Kustomizations => vec![Write::announce(&self.source(), revision)],
            Dialect::Applications if to_each => (0..self.units).map(refresh).collect(),
            // hawser's share one source.
            Dialect::Applications => vec![refresh(0)],
        }
    }

    fn application(&self, name: &str, path: &str) -> Value {
        json!({
            "apiVersion": argo::VERSION,
            "kind": "Application",
            "metadata": {"name": name, "namespace": argo::NAMESPACE},
            "spec": {
                "project": "default",
                "source": {"repoURL": self.repository.url(), "targetRevision": "main", "path": path},
                "destination": {"server": argo::IN_CLUSTER, "namespace": self.name},
                "syncPolicy": {"automated": {"prune": true, "selfHeal": true}},
            },
        })
    }

    pub fn kustomization(&self, name: &str, path: &str) -> Value {
        json!({
            "apiVersion": UNIT_VERSION,
            "kind": "Kustomization",
            "metadata": {"name": name, "namespace": self.name},
            "spec": {
                "interval": "10m",
                "prune": true,
                "path": format!("./{path}"),
                "sourceRef": {"kind": "GitRepository", "name": self.name},
            },
        })
    }

    /// What a unit delivers, the Deployment first.
    pub fn rendered(&self, unit: usize, base_version: u32, tag: u32) -> [Value; 4] {
        let name = unit_name(unit);
        base(&format!("{name}-"), Some(&name), base_version, tag).map(|mut object| {
            let metadata = &mut object["metadata"];
            metadata["namespace"] = json!(self.namespace_of(unit));
            metadata["labels"]["kustomize.toolkit.fluxcd.io/name"] = json!(name);
            metadata["labels"]["kustomize.toolkit.fluxcd.io/namespace"] = json!(self.name);
            object
        })
    }

    pub fn write(&self, path: &str, content: Value) {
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
