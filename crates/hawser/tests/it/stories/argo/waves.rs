//! Order: waves, Applications of Applications, and units of other dialects.

use super::*;
use crate::stories::workspaces;

fn in_wave(object: Value, wave: &str) -> Value {
    marked(object, "sync-wave", wave)
}

#[tokio::test]
async fn a_wave_waits_for_health_and_a_pushed_fix_supersedes_the_wait() {
    let world = World::start("argo-waves").await;
    let database = |how: Option<&str>| {
        let database = in_wave(deployment("database", "db:1"), "-1");
        how.into_iter().fold(database, simulating)
    };
    world.put(
        "shop/a.yaml",
        &[
            in_wave(config_map("last", "1"), "10"),
            config_map("middle", "1"),
        ],
    );
    world.put("shop/db.yaml", &[database(Some("missing-image"))]);
    world.repo.commit("First");
    follow(&world, "shop", json!({})).await;
    let app = waits_for(
        &world,
        "shop",
        "healthy state of Deployment/argo-waves/database",
    )
    .await;
    assert_eq!(state(&app), "OutOfSync Progressing Running");
    assert_eq!(world.kube.names("ConfigMap").await, NONE);
    world.put("shop/db.yaml", &[database(None)]);
    synced(&world, "shop", &push_to(&world, &["shop"]).await).await;
    let want = [
        "patch deployments/database",
        "patch deployments/database",
        "patch configmaps/middle",
        "patch configmaps/last",
    ];
    assert_eq!(writes(&world, 0), want);
}

#[tokio::test]
async fn an_operator_and_its_custom_resources_converge_with_no_waves() {
    let world = World::start("argo-operator").await;
    let resources = [
        object("Cog", "a", json!({})),
        object("Spring", "a", json!({})),
    ];
    world
        .put("shop/a.yaml", &resources)
        .put("shop/z.yaml", &[crd("Cog"), deployment("operator", "op:1")]);
    let first = world.repo.commit("First");
    follow(&world, "shop", json!({})).await;
    world.until("Deployment/operator", Value::is_object).await;
    waits_for(&world, "shop", "no kind Spring").await;
    // As an operator does that installs its own CRD.
    world.kube.apply("operator", &crd("Spring")).await;
    let app = synced(&world, "shop", &first).await;
    assert_eq!(app["status"]["operationState"]["retryCount"], Value::Null);
    assert_eq!(
        [
            world.kube.names("Cog").await,
            world.kube.names("Spring").await
        ],
        [["a"], ["a"]]
    );
}

#[tokio::test]
async fn a_root_that_holds_itself_waits_for_the_children_that_ask_and_deletes_them_with_it() {
    let world = World::start("argo-root").await;
    let app = |name| cascading(application(&world, name, json!({})));
    let awaited = annotated(in_wave(app("base"), "1"), "hawser.dev/wait", "true");
    let root = annotated(app("root"), "hawser.dev/wait", "true");
    world.put(
        "root/a.yaml",
        &[
            root.clone(),
            app("aside"),
            awaited,
            in_wave(app("top"), "2"),
        ],
    );
    let hanging = |name| [simulating(deployment(name, "app:1"), "hang")];
    world
        .put("base/a.yaml", &hanging("base"))
        .put("aside/a.yaml", &hanging("aside"));
    world.put("top/a.yaml", &[config_map("top", "1")]);
    let first = world.repo.commit("First");
    world.kube.create("kubectl-client-side-apply", &root).await;
    in_state(&world, "base", "Synced Progressing Succeeded").await;
    waits_for(&world, "root", "Application/argo-root/base").await;
    assert!(world.kube.get("Application/top").await.is_null());
    hooks::let_go(&world, "base").await;
    synced(&world, "top", &first).await;
    synced(&world, "root", &first).await;
    in_state(&world, "aside", "Synced Progressing Succeeded").await;

    world.kube.delete("Application/root").await;
    world
        .until("Application/", |list| list["items"] == json!([]))
        .await;
    assert_eq!(
        [
            world.kube.names("ConfigMap").await,
            world.kube.names("Deployment").await
        ],
        [NONE, NONE]
    );
}

#[tokio::test]
async fn a_workspace_holds_the_next_wave_and_units_of_two_dialects_wait_for_each_other() {
    let world = workspaces::start("argo-mixed").await;
    let module = json!({"source": "Inline", "module": workspaces::MODULE, "vars": [{"key": "size", "value": "1"}]});
    let spec = json!({"providerConfigRef": {"kind": "ProviderConfig", "name": "cloud"}, "forProvider": module});
    let disk = object("Workspace", "disk", json!({"spec": spec}));
    world.put(
        "infra/a.yaml",
        &[disk, in_wave(config_map("after-disk", "1"), "1")],
    );
    world
        .put("flux/a.yaml", &[config_map("flux", "1")])
        .put("top/a.yaml", &[config_map("top", "1")]);
    let revision = world.push().await;
    let after = |unit, other| annotated(unit, "hawser.dev/depends-on", other);
    for unit in [
        after(application(&world, "top", json!({})), "Kustomization/flux"),
        after(unit("flux", json!({})), "Application/infra"),
        application(&world, "infra", json!({})),
    ] {
        world.kube.apply("test", &unit).await;
    }
    // It cannot be applied without its ProviderConfig.
    waits_for(&world, "infra", "Workspace/argo-mixed/disk").await;
    says(
        &world,
        "top",
        "DependencyNotReady",
        "Kustomization/argo-mixed/flux",
    )
    .await;
    assert_eq!(world.kube.names("ConfigMap").await, NONE);
    world
        .kube
        .apply(
            "test",
            &object("ProviderConfig", "cloud", json!({"spec": {}})),
        )
        .await;
    synced(&world, "top", revision.rsplit(':').next().unwrap()).await;
    let mut writes = writes(&world, 0);
    writes.retain(|it| it.contains("configmaps/"));
    assert_eq!(
        writes,
        [
            "patch configmaps/after-disk",
            "patch configmaps/flux",
            "patch configmaps/top"
        ]
    );
    assert_eq!(
        world.kube.get("Workspace/disk").await["status"]["atProvider"]["outputs"]["size"],
        "1"
    );
}

#[tokio::test]
async fn a_wave_that_is_pruned_after_its_operation_joins_that_operation_s_result() {
    let mut world = World::start("argo-late").await;
    let slow = json!({"metadata": {"finalizers": ["test.example/slow"]}});
    let going = [
        in_wave(with(config_map("first", "1"), slow), "1"),
        config_map("second", "1"),
    ];
    world.put("shop/a.yaml", &[config_map("stays", "1")]);
    let first = world.put("shop/b.yaml", &going).repo.commit("First");
    follow(&world, "shop", json!({})).await;
    synced(&world, "shop", &first).await;
    world.repo.remove("shop/b.yaml");
    push_to(&world, &["shop"]).await;
    let results = |app: &Value| {
        let entries = &app["status"]["operationState"]["syncResult"]["resources"];
        let line = |it: &Value| format!("{} {}", it["name"], it["status"]).replace('"', "");
        let mut lines = Vec::from_iter(entries.as_array().into_iter().flatten().map(line));
        lines.sort();
        lines.join(", ")
    };
    let ended = app_where(&world, "shop", |app| {
        results(app) == "first Pruned, second PruneSkipped, stays Synced"
    })
    .await;

    world.controller.kill();
    world.controller.resume();
    let done = json!({"metadata": {"finalizers": null}});
    world.kube.patch("test", "ConfigMap/first", done).await;
    let amended = app_where(&world, "shop", |app| {
        results(app) == "first Pruned, second Pruned, stays Synced"
    })
    .await;
    assert_eq!(world.kube.names("ConfigMap").await, ["stays"]);
    assert_eq!(amended["status"]["history"], ended["status"]["history"]);
}
