//! Argo CD's resources. A world's namespace is also Argo's namespace.

mod clusters;
mod commands;
mod corpus;
mod health;
mod hooks;
mod projects;
mod sets;
mod sources;
mod sync;
mod waves;

use std::sync::OnceLock;

use api::argo::names::{LOCAL_SERVER, REFRESH, RESOURCES_FINALIZER, SECRET_TYPE};
use local::ControlPlane;

use super::prelude::*;
use crate::world::Kube;

/// For the directory of its name. Unless `spec` says otherwise it syncs and prunes by itself, and
/// does not try again.
pub fn application(world: &World, name: &str, spec: Value) -> Value {
    let mut usual = json!({
        "project": "default",
        "source": {"repoURL": world.repo.url(), "path": name, "targetRevision": "main"},
        "destination": {"server": LOCAL_SERVER, "namespace": world.name},
        "syncPolicy": {"automated": {"prune": true}, "retry": {"limit": 0}},
    });
    if spec["destination"]["name"].is_string() {
        usual["destination"]["server"].take();
    }
    if spec["sources"].is_array() {
        usual["source"].take();
    }
    object(
        "Application",
        name,
        json!({"spec": without_nulls(with(usual, spec))}),
    )
}

fn without_nulls(value: Value) -> Value {
    let Value::Object(fields) = value else {
        return value;
    };
    let fields = fields.into_iter().filter(|(_, it)| !it.is_null());
    Value::Object(fields.map(|(key, it)| (key, without_nulls(it))).collect())
}

pub async fn follow(world: &World, name: &str, spec: Value) {
    world
        .kube
        .apply("test", &application(world, name, spec))
        .await;
}

/// Deleting it then deletes its objects.
pub fn cascading(application: Value) -> Value {
    with(
        application,
        json!({"metadata": {"finalizers": [RESOURCES_FINALIZER]}}),
    )
}

/// Sets one of Argo's annotations.
pub fn marked(object: Value, key: &str, value: &str) -> Value {
    annotated(object, &format!("argocd.argoproj.io/{key}"), value)
}

/// Commits, refreshes those Applications, and returns the commit.
pub async fn push_to(world: &World, names: &[&str]) -> String {
    let commit = world.repo.commit("Change");
    for name in names {
        refresh(world, name).await;
    }
    commit
}

/// Returns the Application once its status answers the refresh.
pub async fn refresh(world: &World, name: &str) -> Value {
    let patch = json!({"metadata": {"annotations": {REFRESH: "normal"}}});
    world
        .kube
        .patch("test", &format!("Application/{name}"), patch)
        .await;
    app_where(world, name, |app| {
        app["metadata"]["annotations"][REFRESH].is_null()
    })
    .await
}

pub async fn app_where(world: &World, name: &str, holds: impl Fn(&Value) -> bool) -> Value {
    world.until(&format!("Application/{name}"), holds).await
}

/// Its sync status, its health and the phase of its last operation.
pub fn state(app: &Value) -> String {
    let status = &app["status"];
    let words = [
        &status["sync"]["status"],
        &status["health"]["status"],
        &status["operationState"]["phase"],
    ];
    Vec::from_iter(words.into_iter().filter_map(Value::as_str)).join(" ")
}

pub async fn in_state(world: &World, name: &str, want: &str) -> Value {
    app_where(world, name, |app| {
        state(app) == want && app["operation"].is_null()
    })
    .await
}

/// Synced and Healthy at that revision, with no operation under way.
pub async fn synced(world: &World, name: &str, revision: &str) -> Value {
    app_where(world, name, |app| {
        let sync = &app["status"]["sync"];
        let mut revisions = sync["revisions"].as_array().into_iter().flatten();
        (sync["revision"] == revision || revisions.any(|it| it == revision))
            && ["Synced Healthy", "Synced Healthy Succeeded"].contains(&&*state(app))
            && app["operation"].is_null()
    })
    .await
}

/// Waits for a condition whose message has `text`.
pub async fn says(world: &World, name: &str, type_: &str, text: &str) -> Value {
    app_where(world, name, |app| message(app, type_).contains(text)).await
}

pub fn operation_message(app: &Value) -> &str {
    app["status"]["operationState"]["message"]
        .as_str()
        .unwrap_or_default()
}

pub async fn waits_for(world: &World, name: &str, text: &str) -> Value {
    let is_running = |app: &Value| app["status"]["operationState"]["phase"] == "Running";
    app_where(world, name, |app| {
        is_running(app) && operation_message(app).contains(text)
    })
    .await
}

/// As Argo CD's own command gives it.
pub async fn order(world: &World, name: &str, sync: Value) {
    let patch = json!({"operation": {"sync": sync, "initiatedBy": {"username": "test"}}, "status": {"operationState": null}});
    world
        .kube
        .patch("test", &format!("Application/{name}"), patch)
        .await;
}

/// The controller's writes since `mark`, but for those to Applications.
pub fn writes(world: &World, mark: usize) -> Vec<String> {
    let requests = world.requests().into_iter().skip(mark);
    let writes = requests.filter(|it| {
        it.is_write() && it.is_about_managed_object() && it.resource != "applications"
    });
    writes.map(|it| it.to_string()).collect()
}

/// Shared by the tests that need another cluster and do not stop it.
pub fn second_cluster() -> &'static ControlPlane {
    static SECOND: OnceLock<ControlPlane> = OnceLock::new();
    SECOND.get_or_init(local::testing::own)
}

pub fn cluster_secret(name: &str, cluster: &ControlPlane) -> Value {
    let text = std::fs::read(cluster.kubeconfig_path()).unwrap();
    let file = manifest::yaml::load_json_leniently(&text, "kubeconfig")
        .unwrap()
        .remove(0)
        .value;
    let (place, user) = (&file["clusters"][0]["cluster"], &file["users"][0]["user"]);
    let tls = json!({"caData": place["certificate-authority-data"]});
    let config = json!({"bearerToken": user["token"], "tlsClientConfig": tls});
    let data = json!({"name": name, "server": place["server"], "config": config.to_string()});
    object(
        "Secret",
        name,
        json!({"metadata": {"labels": {SECRET_TYPE: "cluster"}}, "stringData": data}),
    )
}

/// Gives the world a Secret for the cluster, and the cluster a namespace of the world's name.
pub async fn register(world: &World, name: &str, cluster: &ControlPlane) -> Kube {
    let there = Kube::with_client(cluster.client(), world.name);
    there
        .apply("test", &object("Namespace", world.name, json!({})))
        .await;
    world
        .kube
        .apply("test", &cluster_secret(name, cluster))
        .await;
    there
}
