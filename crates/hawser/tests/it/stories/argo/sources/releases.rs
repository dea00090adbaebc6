//! Applications that are real Helm releases.

use super::*;
use crate::stories::helm::{Helm, app, refused};

const ANNOTATION: &str = "hawser.dev/helm";

pub async fn follow(world: &World, name: &str, spec: Value) {
    let application = annotated(application(world, name, spec), ANNOTATION, "release");
    world.kube.apply("test", &cascading(application)).await;
}

/// The chart `app`, with the objects that it is to render.
fn rendering(helm: &Helm, objects: &[Value], extra: Value) -> Value {
    let values = json!({"source": {"helm": {"valuesObject": {"objects": objects}}}});
    with(
        with(from_chart(&helm.charts.url(), "app", "1.0.0"), values),
        extra,
    )
}

async fn ended(world: &World, name: &str, phase: &str, text: &str) -> Value {
    app_where(world, name, |app| {
        app["status"]["operationState"]["phase"] == phase
            && operation_message(app).contains(text)
            && app["operation"].is_null()
    })
    .await
}

#[tokio::test]
async fn a_manual_release_changes_only_when_it_is_told_to() {
    let helm = Helm::start("argo-release-manual").await;
    let manual = json!({"syncPolicy": {"automated": null}});
    let want = async |objects: &[Value]| {
        follow(&helm, "web", rendering(&helm, objects, manual.clone())).await
    };
    let kept = marked(config_map("kept", "1"), "sync-options", "Prune=false");
    want(&[config_map("a", "1"), config_map("b", "1"), kept]).await;
    in_state(&helm, "web", "OutOfSync Missing").await;
    order(&helm, "web", json!({"dryRun": true})).await;
    ended(&helm, "web", "Error", "cannot have dryRun").await;
    assert_eq!(helm.runs(), NONE);

    order(&helm, "web", json!({})).await;
    let app = synced(&helm, "web", "1.0.0").await;
    assert_eq!(app["status"]["resources"].as_array().unwrap().len(), 3);
    assert_eq!(app["status"]["history"][0]["revision"], "1.0.0");

    // Drift shows, and a sync undoes it with no new revision.
    helm.kube
        .patch("someone", "ConfigMap/a", json!({"data": {"key": "x"}}))
        .await;
    in_state(&helm, "web", "OutOfSync Healthy Succeeded").await;
    assert_eq!(helm.data("a").await["key"], "x");
    order(&helm, "web", json!({})).await;
    synced(&helm, "web", "1.0.0").await;
    assert_eq!(helm.data("a").await["key"], "1");
    assert_eq!(helm.runs(), ["install"]);

    want(&[config_map("a", "2")]).await;
    in_state(&helm, "web", "OutOfSync Healthy Succeeded").await;
    order(&helm, "web", json!({})).await;
    ended(
        &helm,
        "web",
        "Failed",
        "would delete ConfigMap/argo-release-manual/b; sync with prune",
    )
    .await;
    assert_eq!(helm.data("a").await["key"], "1");
    order(&helm, "web", json!({"prune": true})).await;
    synced(&helm, "web", "1.0.0").await;
    assert_eq!(helm.kube.names("ConfigMap").await, ["a", "kept"]);
    assert_eq!(helm.history("web").await, ["superseded", "deployed"]);

    // A sync that waits for health can be ended.
    want(&[
        config_map("a", "2"),
        simulating(deployment("slow", "slow:1"), "hang"),
    ])
    .await;
    order(&helm, "web", json!({})).await;
    helm.until("Deployment/slow", Value::is_object).await;
    let terminating = json!({"status": {"operationState": {"phase": "Terminating"}}});
    helm.kube
        .patch("test", "Application/web", terminating)
        .await;
    ended(&helm, "web", "Failed", "terminated").await;
    helm.revision_is("web", 3, "failed").await;

    helm.kube.delete("Application/web").await;
    helm.gone("Application/web").await;
    assert_eq!(helm.kube.names("ConfigMap").await, ["kept"]);
    assert_eq!(helm.kube.names("Secret").await, NONE);
}

#[tokio::test]
async fn a_release_keeps_to_its_project_its_windows_and_its_retries() {
    let helm = Helm::start("argo-release-limits").await;
    let project = async |extra: Value| {
        let spec = json!({
            "sourceRepos": ["*"],
            "destinations": [{"server": "*", "namespace": helm.name}],
            "namespaceResourceBlacklist": [{"group": "", "kind": "ServiceAccount"}],
        });
        let project = object("AppProject", "team", json!({"spec": with(spec, extra)}));
        helm.kube.apply("test", &project).await;
    };
    project(json!({})).await;
    let of_team = json!({"project": "team"});
    let account = object("ServiceAccount", "robot", json!({}));
    let elsewhere = config_map(
        "a",
        r#"{{ lookup "v1" "ConfigMap" "default" "kube-root-ca.crt" | len }}"#,
    );
    for (object, cause) in [
        (
            annotated(account, "helm.sh/hook", "pre-install"),
            "robot is not permitted in project team",
        ),
        (
            with(
                config_map("a", "1"),
                json!({"metadata": {"namespace": "default"}}),
            ),
            "namespace default is not permitted",
        ),
        (elsewhere, "can look up only what it may write"),
    ] {
        follow(&helm, "web", rendering(&helm, &[object], of_team.clone())).await;
        ended(&helm, "web", "Failed", cause).await;
    }
    helm.charts
        .add(&app("2.0.0").file("crds/a.yaml", crd("Unwanted").to_string()));
    let with_crd = with(
        of_team.clone(),
        json!({"source": {"targetRevision": "2.0.0"}}),
    );
    follow(&helm, "web", rendering(&helm, &[], with_crd)).await;
    ended(
        &helm,
        "web",
        "Failed",
        "unwanted.test.example is not permitted",
    )
    .await;
    assert_eq!(writes(&helm, 0), NONE);

    let always =
        json!({"kind": "deny", "schedule": "* * * * *", "duration": "1h", "applications": ["*"]});
    project(json!({"syncWindows": [always]})).await;

    follow(
        &helm,
        "web",
        rendering(
            &helm,
            &[config_map("a", "1")],
            with(of_team.clone(), json!({"syncPolicy": {"automated": null}})),
        ),
    )
    .await;
    // Once a later project is known, so is the window.
    helm.kube
        .apply("test", &object("AppProject", "later", json!({"spec": {}})))
        .await;
    super::follow(&helm, "probe", json!({"project": "later"})).await;
    says(&helm, "probe", "InvalidSpecError", "does not permit").await;
    order(&helm, "web", json!({})).await;
    waits_for(&helm, "web", "blocked by sync window").await;
    assert_eq!(writes(&helm, 0), NONE);
    project(json!({})).await;
    synced(&helm, "web", "1.0.0").await;

    let renamed = [config_map("b", "1")];
    let cautious = with(
        of_team.clone(),
        json!({"syncPolicy": {"automated": {"prune": false}}}),
    );
    follow(&helm, "web", rendering(&helm, &renamed, cautious)).await;
    waits_for(&helm, "web", "would delete ConfigMap/argo-release-limits/a").await;
    assert_eq!(helm.kube.names("ConfigMap").await, ["a"]);
    follow(&helm, "web", rendering(&helm, &renamed, of_team.clone())).await;
    synced(&helm, "web", "1.0.0").await;
    assert_eq!(helm.kube.names("ConfigMap").await, ["b"]);

    let retry = json!({"syncPolicy": {"retry": {"limit": 1, "backoff": {"duration": "100ms"}}}});
    let objects = [config_map("b", "1"), refused()];
    follow(
        &helm,
        "web",
        rendering(&helm, &objects, with(of_team, retry)),
    )
    .await;
    ended(&helm, "web", "Failed", "(retried 1 times)").await;
    says(&helm, "web", "SyncError", "Failed last sync attempt").await;
    assert_eq!(
        helm.history("web").await,
        ["superseded", "deployed", "failed", "failed"]
    );
}

#[tokio::test]
async fn no_list_takes_a_release_past_its_project() {
    let helm = Helm::start("argo-release-lists").await;
    let spec = json!({
        "sourceRepos": ["*"],
        "destinations": [{"server": "*", "namespace": "*"}, {"server": "*", "namespace": "!kube-*"}],
        "namespaceResourceBlacklist": [{"group": "", "kind": "ServiceAccount"}],
    });
    let project = object("AppProject", "team", json!({"spec": spec}));
    helm.kube.apply("test", &project).await;
    helm.kube.apply("test", &config_map("seen", "1")).await;
    let want = async |inner: Value| {
        let wrap = |inner: Value, name| with(config_map(name, "1"), json!({"items": [inner]}));
        let objects = [wrap(wrap(inner, "inner"), "outer")];
        follow(
            &helm,
            "web",
            rendering(&helm, &objects, json!({"project": "team"})),
        )
        .await
    };
    want(object("ServiceAccount", "robot", json!({}))).await;
    ended(&helm, "web", "Failed", "robot is not permitted").await;

    let everywhere = r#"in {{ range (lookup "v1" "ConfigMap" "" "").items }}{{ .metadata.namespace }},{{ end }}"#;
    want(config_map("a", everywhere)).await;
    synced(&helm, "web", "1.0.0").await;
    let found = helm.data("a").await["key"].to_string();
    assert!(
        found.contains("argo-release-lists,") && !found.contains("kube-system"),
        "{found}"
    );
    assert_eq!(helm.kube.names("ConfigMap").await, ["a", "seen"]);
}

#[tokio::test]
async fn becoming_a_release_and_ceasing_to_be_one_deletes_nothing() {
    let world = World::start("argo-release-switch").await;
    let only = |name: &str, condition: &str| {
        format!(
            "{{{{ if {condition} }}}}{}{{{{ end }}}}",
            config_map(name, "1")
        )
    };
    let sees_cluster = r#"lookup "v1" "Namespace" "" .Release.Namespace"#;
    let chart = |field: &str| {
        let map = with(config_map("both", "1"), json!({"data": {field: "1"}}));
        Chart::new("web", "1.0.0")
            .file("templates/both.yaml", map.to_string())
            .file("templates/real.yaml", only("real", sees_cluster))
            .file(
                "templates/plain.yaml",
                only("plain", &format!("not ({sees_cluster})")),
            )
    };
    commit_chart(&world, "web", &chart("first"));
    let first = world.repo.commit("Start");
    let spec = json!({"syncPolicy": {"automated": {"selfHeal": true}}});
    super::follow(&world, "web", spec.clone()).await;
    synced(&world, "web", &first).await;
    let uid = world.uid("ConfigMap/both").await;

    follow(&world, "web", spec.clone()).await;
    app_where(&world, "web", |app| {
        app["status"]["release"]["history"][0]["status"] == "deployed"
    })
    .await;
    synced(&world, "web", &first).await;
    // The version stays, and a field from before the release goes with its line.
    commit_chart(&world, "web", &chart("second"));
    let second = push_to(&world, &["web"]).await;
    let app = synced(&world, "web", &second).await;
    assert_eq!(app["status"]["release"]["history"][0]["version"], 2);
    assert_eq!(
        data(&world, "both").await,
        json!({"key": "1", "second": "1"})
    );

    super::follow(&world, "web", spec).await;
    app_where(&world, "web", |app| app["status"]["release"].is_null()).await;
    synced(&world, "web", &second).await;
    commit_chart(&world, "web", &chart("third"));
    synced(&world, "web", &push_to(&world, &["web"]).await).await;
    assert_eq!(
        data(&world, "both").await,
        json!({"key": "1", "third": "1"})
    );
    assert_eq!(
        world.kube.names("ConfigMap").await,
        ["both", "plain", "real"]
    );
    assert_eq!(world.uid("ConfigMap/both").await, uid);
    assert_eq!(world.deletes(), NONE);
}
