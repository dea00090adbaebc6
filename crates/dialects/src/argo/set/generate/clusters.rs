//! The generator `clusters`: one set of parameters for each cluster that has a Secret.

use std::collections::BTreeMap;

use api::argo::names::{LOCAL_NAME, LOCAL_SERVER};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::selector::Selector;
use super::{Params, Run};
use crate::argo::config::Entry;
use crate::argo::set::template::normalize;

/// It repeats the Secret's data.
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Clusters {
    selector: Selector,
    values: BTreeMap<String, String>,
    flat_list: bool,
    #[serde(rename = "template")]
    _template: IgnoredAny,
}

impl Clusters {
    pub fn generate(&self, run: &Run) -> Result<Vec<Params>, String> {
        self.selector.check(true)?;
        let secrets = run.config.secrets.values();
        let chosen = secrets.filter(|it| it.kind == "cluster" && self.selector.matches(&it.labels));
        let chosen = BTreeMap::from_iter(chosen.map(|secret| (secret.get("name"), secret)));
        let mut all = Vec::from_iter(chosen.values().map(|secret| of_secret(secret, run)));
        // Without a Secret, the local cluster has no labels to be selected by.
        if self.selector.is_empty() && !chosen.values().any(|it| it.get("server") == LOCAL_SERVER) {
            all.push(identity(LOCAL_NAME, LOCAL_SERVER, ""));
        }
        for params in &mut all {
            run.add_values(params, &self.values)?;
        }
        Ok(match self.flat_list {
            true => vec![Params::from_iter([("clusters".to_owned(), json!(all))])],
            false => all,
        })
    }
}

fn identity(name: &str, server: &str, project: &str) -> Params {
    let normalized = normalize(name);
    let fields = [
        ("name", name),
        ("nameNormalized", &normalized),
        ("server", server),
        ("project", project),
    ];
    Params::from_iter(fields.map(|(key, value)| (key.to_owned(), value.into())))
}

fn of_secret(secret: &Entry, run: &Run) -> Params {
    let [name, server, project] = ["name", "server", "project"].map(|key| secret.get(key));
    let mut metadata = json!({});
    for (field, pairs) in [
        ("labels", &secret.labels),
        ("annotations", &secret.annotations),
    ] {
        for (key, value) in pairs.iter().filter(|(key, _)| *key != LAST_APPLIED) {
            metadata[field][key] = Value::from(&**value);
        }
    }
    let mut params = identity(name, server, project);
    run.add(&mut params, "metadata", metadata);
    params
}
