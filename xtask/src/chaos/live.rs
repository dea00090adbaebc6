//! Reads what there is: the cluster's objects, Terraform's states and the files that it has made.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine as _};
use flate2::read::GzDecoder;
use serde_json::Value;

use super::files::api_version;
use super::fleet::{HOME, TARGET};
use crate::rig::{Collection, Requests};

const DELIVERED: [&str; 5] = [
    "ConfigMap",
    "Secret",
    "Service",
    "Deployment",
    "PersistentVolumeClaim",
];
pub const UNITS: [&str; 5] = [
    "Kustomization",
    "HelmRelease",
    "Application",
    "Terraform",
    "Workspace",
];
const RECORDS: [&str; 5] = ["Secret", "HelmChart", "Lease", "Plan", "Approval"];

#[derive(Default, serde::Serialize)]
pub struct Live {
    pub objects: Vec<Value>,
    /// The attributes of each resource in any state, by its key.
    pub resources: BTreeMap<String, Value>,
    pub files: BTreeSet<String>,
}

pub fn text<'a>(value: &'a Value, pointer: &str) -> &'a str {
    let found = value.pointer(pointer).and_then(Value::as_str);
    found.unwrap_or_default()
}

pub fn name(object: &Value) -> &str {
    text(object, "/metadata/name")
}

pub fn list<'a>(value: &'a Value, pointer: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
    let found = value.pointer(pointer).and_then(Value::as_array);
    found.into_iter().flatten()
}

/// The items that a Plan would delete.
pub fn subjects(plan: &Value) -> impl Iterator<Item = &str> {
    list(plan, "/spec/steps").map(|step| {
        let subject = text(step, "/subject").trim_end_matches("\"]");
        subject.rsplit(['/', '"']).next().unwrap_or_default()
    })
}

impl Live {
    pub async fn read(requests: &Requests, cloud: &Path) -> Result<Self> {
        let at_home = UNITS.iter().chain(&RECORDS).map(|kind| (*kind, HOME));
        let all = at_home.chain(DELIVERED.map(|kind| (kind, TARGET)));
        let lists = all.map(|(kind, namespace)| async move {
            let collection = Collection::new(api_version(kind), kind, Some(namespace));
            let mut objects = requests.list(&collection).await?;
            objects.iter_mut().for_each(|it| it["kind"] = kind.into());
            anyhow::Ok(objects)
        });
        let lists = futures::future::try_join_all(lists).await?;
        let mut live = Self {
            objects: lists.into_iter().flatten().collect(),
            ..Self::default()
        };
        for secret in &live.objects {
            let packed = BASE64_STANDARD.decode(text(secret, "/data/tfstate"))?;
            if packed.is_empty() {
                continue;
            }
            let state: Value =
                serde_json::from_reader(GzDecoder::new(&*packed)).unwrap_or_default();
            for instance in list(&state, "/resources").flat_map(|it| list(it, "/instances")) {
                let key = text(instance, "/index_key").to_owned();
                live.resources.insert(key, instance["attributes"].clone());
            }
        }
        for entry in std::fs::read_dir(cloud)? {
            live.files.insert(entry?.file_name().display().to_string());
        }
        Ok(live)
    }

    pub fn all<'a>(&'a self, kind: &'a str) -> impl Iterator<Item = &'a Value> {
        self.objects.iter().filter(move |it| it["kind"] == kind)
    }

    pub fn get<'a>(&'a self, kind: &'a str, wanted: &str) -> Option<&'a Value> {
        self.all(kind).find(|object| name(object) == wanted)
    }

    pub fn plan_for(&self, item: &str) -> Option<&Value> {
        (self.all("Plan")).find(|plan| subjects(plan).any(|subject| subject == item))
    }
}
