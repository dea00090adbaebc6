//! Public repositories that are written for Argo CD. No host that they name is ever contacted.

mod bridge;
mod every_resource;
mod management;
mod stand_ins;

use std::path::Path;

use api::argo::names::API_VERSION;
use manifest::yaml::load_json_leniently;

use crate::stories::prelude::*;

/// Each file's path below `root` and its text, in order.
fn files(root: &Path) -> Vec<(String, String)> {
    let (mut pending, mut found) = (vec![root.to_owned()], Vec::new());
    while let Some(path) = pending.pop() {
        if path.ends_with(".git") {
            continue;
        } else if path.is_dir() {
            pending.extend(path.read_dir().unwrap().map(|entry| entry.unwrap().path()));
        } else {
            let name = path.strip_prefix(root).unwrap().display().to_string();
            found.push((name, std::fs::read_to_string(path).unwrap()));
        }
    }
    found.sort();
    found
}

/// The Applications, ApplicationSets and AppProjects below `root`, each with the path of its file.
fn resources(root: &Path) -> Vec<(String, Value)> {
    let is_ours = |it: &Value| {
        let kinds = ["Application", "ApplicationSet", "AppProject"];
        it["apiVersion"] == API_VERSION && kinds.iter().any(|kind| it["kind"] == *kind)
    };
    let mut found = Vec::new();
    for (path, text) in files(root) {
        if text.lines().any(|line| line.starts_with("kind: App")) {
            let documents = load_json_leniently(text.as_bytes(), &path).unwrap();
            let objects = documents.into_iter().map(|it| it.value).filter(is_ours);
            found.extend(objects.map(|object| (path.clone(), object)));
        }
    }
    found
}

fn project(name: &str, repositories: Value) -> Value {
    let spec = json!({
        "sourceRepos": repositories,
        "destinations": [{"server": "*", "namespace": "*"}],
        "clusterResourceWhitelist": [{"group": "*", "kind": "*"}],
    });
    object("AppProject", name, json!({"spec": spec}))
}
