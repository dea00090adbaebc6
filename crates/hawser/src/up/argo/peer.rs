//! Recognises Argo CD's own controllers and CRDs, which a repository often installs.

use std::sync::LazyLock;

use engine::Screened;
use manifest::ObjectId;
use serde_json::Value;

use crate::objects::items;

const CONTROLLERS: [&str; 2] = [
    "argocd-application-controller",
    "argocd-applicationset-controller",
];

static CRDS: LazyLock<Vec<String>> = LazyLock::new(|| {
    let crds = api::argo::crds().into_iter();
    crds.filter_map(|crd| crd.metadata.name).collect()
});

pub fn screen(object: &mut Value) -> Option<Screened> {
    let id = ObjectId::of(object)?;
    let is_replaced = match (&*id.kind.group, &*id.kind.kind) {
        ("apiextensions.k8s.io", "CustomResourceDefinition") => CRDS.iter().any(|it| **it == *id.name),
        ("apps", "Deployment" | "StatefulSet") => runs_controller(object),
        _ => false,
    };
    is_replaced.then(|| Screened::Skip("not applied, because hawser takes its place".to_owned()))
}

/// By the program, since all of Argo CD's parts share one image and charts rename them.
fn runs_controller(workload: &Value) -> bool {
    let containers = items(&workload["spec"]["template"]["spec"]["containers"]);
    let words = containers.flat_map(|it| items(&it["command"]).chain(items(&it["args"])));
    let mut programs = words.filter_map(|word| word.as_str()?.rsplit('/').next());
    
    programs.any(|program| CONTROLLERS.contains(&program))
}
