//! Writes a fleet as the files of a repository.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde_json::{Map, Value, json};

use super::fleet::{
    Driver, Flaw, Fleet, HOME, Item, Root, Shape, Sort, TARGET, Unit, secret_value,
};
use crate::rig::yaml_stream;

pub const SOURCE: &str = "git";
pub const FLUX_ROOT: &str = "flux-root";
pub const ARGO_ROOT: &str = "argo-root";
/// In the message of each unit that a flaw has broken.
pub const FLAW: &str = "flaw";
/// Longer than a run, so that no interval makes up for a lost event.
pub const NEVER: &str = "10h";
/// Each commit is announced. This only bounds the wait after a fetch has failed.
pub const POLL: &str = "2s";
const TEMPLATE: &str = "{{- range .Values.objects }}\n---\n{{ tpl (toYaml .) $ }}\n{{- end }}\n";

pub struct Layout {
    pub url: String,
    /// Where Terraform's files go.
    pub cloud: PathBuf,
    /// Each Terraform resource that is destroyed leaves a file of its name here.
    pub graveyard: PathBuf,
}

pub fn api_version(kind: &str) -> &'static str {
    match kind {
        "Application" => "argoproj.io/v1alpha1",
        "Approval" | "Plan" => "hawser.dev/v1alpha1",
        "Deployment" => "apps/v1",
        "GitRepository" | "HelmChart" => "source.toolkit.fluxcd.io/v1",
        "HelmRelease" => "helm.toolkit.fluxcd.io/v2",
        "Kustomization" => "kustomize.toolkit.fluxcd.io/v1",
        "Lease" => "coordination.k8s.io/v1",
        "ProviderConfig" | "Workspace" => "tf.m.upbound.io/v1beta1",
        "Terraform" => "infra.contrib.fluxcd.io/v1alpha2",
        _ => "v1",
    }
}

pub fn object(kind: &str, namespace: &str, name: &str, field: &str, value: Value) -> Value {
    let metadata = json!({"name": name, "namespace": namespace});
    json!({"apiVersion": api_version(kind), "kind": kind, "metadata": metadata, field: value})
}

/// Null for what is not Kubernetes'.
pub fn manifest(name: &str, item: Item) -> Value {
    let value = item.value.to_string();
    let (field, content) = match item.shape {
        Shape::ConfigMap => ("data", json!({"key": value})),
        Shape::Secret => ("stringData", json!({"key": secret_value(item.value)})),
        Shape::Service => {
            let port = json!({"port": 80, "targetPort": 1024 + item.value % 60_000});
            ("spec", json!({"ports": [port]}))
        }
        Shape::Deployment => {
            let pod = json!({"containers": [{"name": "main", "image": format!("app:{value}")}]});
            let template = json!({"metadata": {"labels": {"app": name}}, "spec": pod});
            let selector = json!({"matchLabels": {"app": name}});
            ("spec", json!({"selector": selector, "template": template}))
        }
        Shape::Claim => {
            let resources = json!({"requests": {"storage": "1Gi"}});
            let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": resources});
            ("spec", spec)
        }
        Shape::Cell | Shape::File => return Value::Null,
    };
    object(item.shape.kind(), TARGET, name, field, content)
}

pub fn chart_version(unit: &Unit) -> String {
    format!("1.0.{}", unit.edition)
}

impl Layout {
    /// All that is not in Git.
    pub fn roots(&self) -> [Value; 3] {
        let spec = json!({"url": self.url, "ref": {"branch": "main"}, "interval": POLL});
        let mut argo = self.application(ARGO_ROOT, ARGO_ROOT, HOME);
        argo["spec"]["syncPolicy"]["automated"]["allowEmpty"] = true.into();
        [
            object("GitRepository", HOME, SOURCE, "spec", spec),
            kustomization(FLUX_ROOT, FLUX_ROOT),
            argo,
        ]
    }

    pub fn files(&self, fleet: &Fleet) -> BTreeMap<String, String> {
        let config = object("ProviderConfig", HOME, "cloud", "spec", json!({}));
        let mut files = BTreeMap::from([
            (format!("{FLUX_ROOT}/cloud.yaml"), yaml_stream([config])),
            (format!("{ARGO_ROOT}/README"), "Applications\n".to_owned()),
        ]);
        for unit in fleet.values() {
            let root = match unit.root {
                Root::Flux => FLUX_ROOT,
                Root::Argo => ARGO_ROOT,
            };
            let declared = inputs(unit).into_iter().chain([self.resource(unit)]);
            files.insert(format!("{root}/{}.yaml", unit.key), yaml_stream(declared));
            let content = match unit.sort {
                Sort::Kustomization | Sort::Application => manifests(unit),
                Sort::Terraform | Sort::Workspace => self.module(unit),
                _ => chart(unit),
            };
            for (file, text) in content {
                files.insert(format!("units/{}/{file}", unit.directory), text);
            }
        }
        files
    }

    fn resource(&self, unit: &Unit) -> Value {
        let (name, path) = (&unit.name, format!("units/{}", unit.directory));
        let source = json!({"kind": "GitRepository", "name": SOURCE});
        let spec = match unit.sort {
            Sort::Kustomization => return kustomization(name, &path),
            Sort::Application | Sort::ChartApplication => {
                return self.application(name, &path, TARGET);
            }
            Sort::ReleaseApplication => {
                let mut application = self.application(name, &path, TARGET);
                application["metadata"]["annotations"] = json!({"hawser.dev/helm": "release"});
                return application;
            }
            Sort::Release | Sort::RolledBackRelease => {
                let retry = json!({"strategy": {"name": "RetryOnFailure", "retryInterval": "1s"}});
                let upgrade = match unit.sort {
                    Sort::Release => retry.clone(),
                    _ => json!({"remediation": {"retries": -1}}),
                };
                json!({
                    "interval": NEVER,
                    "chart": {"spec": {"chart": path, "sourceRef": source}},
                    "releaseName": unit.key,
                    "targetNamespace": TARGET,
                    "install": retry,
                    "upgrade": upgrade,
                    "maxHistory": 3,
                    "valuesFrom": [{"kind": "Secret", "name": unit.inputs(), "valuesKey": "key"}],
                    "values": values(unit),
                })
            }
            Sort::Terraform => json!({
                "interval": NEVER,
                "retryInterval": "1s",
                "sourceRef": source,
                "path": path,
                "approvePlan": "auto",
                "destroyResourcesOnDeletion": true,
                "storeReadablePlan": "human",
                "varsFrom": [{"kind": "Secret", "name": unit.inputs()}],
            }),
            Sort::Workspace => {
                let key = json!({"name": unit.inputs(), "key": "key"});
                json!({
                    "providerConfigRef": {"kind": "ProviderConfig", "name": "cloud"},
                    "forProvider": {
                        "source": "Flux",
                        "module": format!("GitRepository::{HOME}/{SOURCE}"),
                        "entrypoint": path,
                        "varFiles": [{"source": "SecretKey", "secretKeyRef": key}],
                    },
                })
            }
        };
        object(unit.sort.kind(), HOME, name, "spec", spec)
    }

    fn application(&self, name: &str, path: &str, namespace: &str) -> Value {
        let spec = json!({
            "project": "default",
            "source": {"repoURL": self.url, "path": path, "targetRevision": "main"},
            "destination": {"name": "in-cluster", "namespace": namespace},
            "syncPolicy": {
                "automated": {"prune": true, "selfHeal": true},
                "retry": {"limit": -1, "backoff": {"duration": "1s", "factor": 1}},
            },
        });
        let mut application = object("Application", HOME, name, "spec", spec);
        application["metadata"]["finalizers"] = json!(["resources-finalizer.argocd.argoproj.io"]);
        application
    }

    fn module(&self, unit: &Unit) -> Vec<(String, String)> {
        let each = |shape: Shape| {
            let items = unit.items.iter().filter(|(_, item)| item.shape == shape);
            String::from_iter(items.map(|(name, item)| format!("{name} = \"{}\", ", item.value)))
        };
        let (cells, files) = (each(Shape::Cell), each(Shape::File));
        let (cloud, graveyard) = (self.cloud.display(), self.graveyard.display());
        let password = unit.password_cell().unwrap_or_default();
        let witness = format!(
            r#"provisioner "local-exec" {{
    when    = destroy
    command = "touch '{graveyard}/${{each.key}}'"
  }}"#
        );
        let main = format!(
            r#"variable "key" {{}}

resource "terraform_data" "all" {{
  for_each = {{ {cells}{password} = var.key }}
  input    = each.value
  {witness}
}}

resource "local_file" "all" {{
  for_each = {{ {files}}}
  filename = "{cloud}/${{each.key}}"
  content  = each.value
  {witness}
}}

output "echo" {{
  value = "the key is ${{var.key}}"
}}
"#
        );
        let flaw = unit.flaw.map(|flaw| match flaw {
            Flaw::Syntax => "resource \"terraform_data\" {\n".to_owned(),
            Flaw::Refused => format!("output \"{FLAW}\" {{\n  value = tonumber(var.key)\n}}\n"),
        });
        let flaw = flaw.map(|text| (format!("{FLAW}.tf"), text));
        Vec::from_iter([("main.tf".to_owned(), main)].into_iter().chain(flaw))
    }
}

fn kustomization(name: &str, path: &str) -> Value {
    let spec = json!({
        "interval": NEVER,
        "retryInterval": "1s",
        "sourceRef": {"kind": "GitRepository", "name": SOURCE},
        "path": path,
        "prune": true,
    });
    object("Kustomization", HOME, name, "spec", spec)
}

pub fn inputs(unit: &Unit) -> Option<Value> {
    let text = match unit.sort {
        Sort::Terraform => unit.password(),
        Sort::Workspace => format!("key = \"{}\"\n", unit.password()),
        _ => {
            let secrets = (unit.items.iter()).filter(|(_, item)| item.shape == Shape::Secret);
            let secrets = secrets.map(|(name, it)| (name.clone(), secret_value(it.value).into()));
            json!({"password": unit.password(), "secrets": Map::from_iter(secrets)}).to_string()
        }
    };
    let data = json!({"key": text});
    Some(object("Secret", HOME, &unit.inputs()?, "stringData", data))
}

fn manifests(unit: &Unit) -> Vec<(String, String)> {
    let items = unit.items.iter();
    let files = items.map(|(name, item)| (name.as_str(), yaml_stream([manifest(name, *item)])));
    let flaw = unit.flaw.map(|flaw| match flaw {
        Flaw::Syntax => format!(
            "apiVersion: v1\nkind: Secret\nmetadata: {{name: {FLAW}}}\nstringData:\n  key: \"{}\n",
            unit.password()
        ),
        Flaw::Refused => yaml_stream([refused_secret(unit)]),
    });
    let all = files.chain(flaw.map(|text| (FLAW, text)));
    Vec::from_iter(all.map(|(name, text)| (format!("{name}.yaml"), text)))
}

/// Only the server knows that its key is not allowed.
fn refused_secret(unit: &Unit) -> Value {
    let data = json!({"bad key": unit.password()});
    object("Secret", TARGET, FLAW, "stringData", data)
}

fn chart(unit: &Unit) -> Vec<(String, String)> {
    let about = json!({"apiVersion": "v2", "name": "app", "version": chart_version(unit)});
    let mut files = vec![
        ("Chart.yaml".to_owned(), yaml_stream([about])),
        ("templates/objects.yaml".to_owned(), TEMPLATE.to_owned()),
    ];
    if unit.inputs().is_none() {
        files.push(("values.yaml".to_owned(), yaml_stream([values(unit)])));
    }
    files
}

fn values(unit: &Unit) -> Value {
    let of_item = |(name, item): (&String, &Item)| {
        let mut object = manifest(name, *item);
        if item.shape == Shape::Secret && unit.inputs().is_some() {
            object["stringData"]["key"] =
                format!("{{{{ index .Values.secrets `{name}` }}}}").into();
        }
        if unit.sort.driver() == Driver::Helm {
            object["metadata"]["annotations"] = json!({"chart": "{{ .Chart.Version }}"});
        }
        object
    };
    let flaw = unit.flaw.map(|flaw| match (flaw, unit.sort.driver()) {
        (Flaw::Syntax, _) => {
            let failing = format!("{{{{ fail (print `{FLAW} ` .Values.password) }}}}");
            object("ConfigMap", TARGET, FLAW, "data", json!({"key": failing}))
        }
        (Flaw::Refused, Driver::Objects) => refused_secret(unit),
        (Flaw::Refused, _) => {
            let spec = json!({"ports": [{"port": 99_999}]});
            object("Service", TARGET, FLAW, "spec", spec)
        }
    });
    json!({"objects": Vec::from_iter(unit.items.iter().map(of_item).chain(flaw))})
}
