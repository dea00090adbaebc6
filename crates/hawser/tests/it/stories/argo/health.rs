//! Health rules and ignored differences.

use super::{
    app_where, follow, in_state, marked, order, push_to, refresh, says, synced, waits_for, writes,
};
use crate::stories::prelude::*;

fn settings(data: Value) -> Value {
    object("ConfigMap", "argocd-cm", json!({"data": data}))
}

/// Its sidecar comes second, so that an expression has to find it by name.
fn pair(name: &str, image: &str) -> Value {
    let containers =
        json!([{"name": "main", "image": image}, {"name": "proxy", "image": "proxy:1"}]);
    let spec = json!({"replicas": 0, "minReadySeconds": 1, "template": {"spec": {"containers": containers}}});
    let notes = json!({"annotations": {"shared": "git", "watched": "git"}});
    with(
        deployment(name, image),
        json!({"metadata": notes, "spec": spec}),
    )
}

/// The fields that the story ignores: by pointer, by jq, by manager and in argocd-cm.
fn ignored(live: &Value) -> Value {
    let spec = &live["spec"];
    let proxy = &spec["template"]["spec"]["containers"][1]["image"];
    json!([
        spec["replicas"],
        proxy,
        spec["minReadySeconds"],
        live["metadata"]["annotations"]["shared"]
    ])
}

#[tokio::test]
async fn ignored_fields_are_no_drift_and_a_sync_overwrites_them_unless_it_respects_them() {
    let world = World::start("ignoring").await;
    let key = "resource.customizations.ignoreDifferences.apps_Deployment";
    let shared = json!({key: "jsonPointers: [/metadata/annotations/shared]"});
    world.kube.apply("test", &settings(shared)).await;
    let rules = json!([
        {"group": "apps", "kind": "Deployment", "jsonPointers": ["/spec/replicas"]},
        {"group": "apps", "kind": "*", "managedFieldsManagers": ["tuner"]},
        {"group": "*", "kind": "Deployment", "jqPathExpressions": [
            r#".spec.template.spec.containers[] | select(.name == "proxy") | .image"#,
        ]},
    ]);
    let (in_git, by_hand) = (
        json!([0, "proxy:1", 1, "git"]),
        json!([1, "proxy:2", 2, "hand"]),
    );
    for (name, options, after_sync) in [
        ("plain", json!([]), &in_git),
        (
            "respectful",
            json!(["RespectIgnoreDifferences=true"]),
            &by_hand,
        ),
    ] {
        let (file, web) = (format!("{name}/web.yaml"), format!("Deployment/{name}"));
        world.put(&file, &[pair(name, "app:1")]);
        let commit = world.repo.commit("Add");
        let policy = json!({"automated": {"selfHeal": true}, "syncOptions": options});
        follow(
            &world,
            name,
            json!({"ignoreDifferences": rules, "syncPolicy": policy}),
        )
        .await;
        refresh(&world, name).await;
        synced(&world, name, &commit).await;

        let mark = world.requests().len();
        let containers = json!([{"name": "proxy", "image": "proxy:2"}]);
        let edit = json!({
            "metadata": {"annotations": {"shared": "hand"}},
            "spec": {"replicas": 1, "template": {"spec": {"containers": containers}}},
        });
        world
            .kube
            .apply("editor", &object("Deployment", name, edit))
            .await;
        world
            .kube
            .patch("tuner", &web, json!({"spec": {"minReadySeconds": 2}}))
            .await;
        world
            .until(&web, |it| it["status"]["readyReplicas"] == 1)
            .await;
        refresh(&world, name).await;
        synced(&world, name, &commit).await;
        assert_eq!(writes(&world, mark), NONE);
        assert_eq!(ignored(&world.kube.get(&web).await), by_hand);

        world.put(&file, &[pair(name, "app:2")]);
        let commit = push_to(&world, &[name]).await;
        synced(&world, name, &commit).await;
        let live = world.kube.get(&web).await;
        assert_eq!(
            (&container(&live)["image"], &ignored(&live)),
            (&json!("app:2"), after_sync)
        );

        let drift = json!({"metadata": {"annotations": {"watched": "hand"}}});
        world.kube.patch("editor", &web, drift).await;
        let live = world
            .until(&web, |it| it["metadata"]["annotations"]["watched"] == "git")
            .await;
        assert_eq!(&ignored(&live), after_sync);
    }

    let looping = json!([{"kind": "Pod", "jqPathExpressions": ["repeat(.a)"]}]);
    follow(&world, "plain", json!({"ignoreDifferences": looping})).await;
    let fault =
        "spec.ignoreDifferences[0].jqPathExpressions[0]: hawser's jq has no function repeat/1";
    says(&world, "plain", "InvalidSpecError", fault).await;
}

#[tokio::test]
async fn lua_warns_by_name_and_a_cel_rule_in_its_place_holds_a_wave() {
    let world = World::start("scripted").await;
    world.kube.apply("test", &crd("Gadget")).await;
    let (lua, cel) = (
        "resource.customizations.health.gadget.test.example_Gadget",
        "hawser.health.gadget.test.example_Gadget",
    );
    world
        .kube
        .apply(
            "test",
            &settings(json!({lua: "return {status = 'Degraded'}"})),
        )
        .await;
    let gadget = object("Gadget", "first", json!({}));
    world.put("shop/gadget.yaml", &[gadget]);
    let commit = world.repo.commit("Add");
    follow(&world, "shop", json!({})).await;
    synced(&world, "shop", &commit).await;
    let app = says(&world, "shop", "Warning", lua).await;
    assert_has!(message(&app, "Warning"), "does not run the Lua", cel);
    assert_eq!(app["status"]["resources"][0]["health"], Value::Null);

    world
        .kube
        .apply(
            "test",
            &settings(json!({lua: "return", cel: "current: status.phase =="})),
        )
        .await;
    says(
        &world,
        "shop",
        "Warning",
        &format!("{cel}: current: line 1"),
    )
    .await;
    in_state(&world, "shop", "Synced Unknown Succeeded").await;

    let rule = "current: status.phase == 'Up'\nfailed: status.phase == 'Broken'";
    world
        .kube
        .apply("test", &settings(json!({lua: "return", cel: rule})))
        .await;
    in_state(&world, "shop", "Synced Progressing Succeeded").await;
    app_where(&world, "shop", |app| app["status"]["conditions"].is_null()).await;
    world.put(
        "shop/later.yaml",
        &[marked(config_map("later", "1"), "sync-wave", "1")],
    );
    let commit = push_to(&world, &["shop"]).await;
    waits_for(&world, "shop", "Gadget/scripted/first").await;
    let set_phase = async |phase: &str| {
        world
            .kube
            .patch(
                "operator",
                "Gadget/first",
                json!({"status": {"phase": phase}}),
            )
            .await;
    };
    set_phase("Broken").await;
    in_state(&world, "shop", "OutOfSync Degraded Failed").await;
    assert_eq!(world.kube.get("ConfigMap/later").await, Value::Null);
    set_phase("Up").await;
    in_state(&world, "shop", "OutOfSync Healthy Failed").await;
    order(&world, "shop", json!({})).await;
    synced(&world, "shop", &commit).await;
    assert!(world.kube.get("ConfigMap/later").await.is_object());
}
