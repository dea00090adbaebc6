//! An AppProject's limits.

use super::*;
use crate::world::Controller;

async fn project(world: &World, spec: Value) {
    let usual =
        json!({"sourceRepos": ["*"], "destinations": [{"server": "*", "namespace": world.name}]});
    let project = object("AppProject", "team", json!({"spec": with(usual, spec)}));
    world.kube.apply("test", &cascading(project)).await;
}

#[tokio::test]
async fn a_project_limits_sources_destinations_kinds_and_times() {
    let world = World::start("argo-project").await;
    world.put("shop/a.yaml", &[config_map("a", "1"), service("web")]);
    let first = world.repo.commit("First");
    project(&world, json!({"sourceRepos": ["https://git.example/*"]})).await;
    world
        .kube
        .apply(
            "test",
            &cascading(application(&world, "shop", json!({"project": "team"}))),
        )
        .await;
    says(&world, "shop", "InvalidSpecError", "sourceRepos").await;
    project(
        &world,
        json!({"destinations": [{"name": "in-cluster", "namespace": "other"}]}),
    )
    .await;
    says(&world, "shop", "InvalidSpecError", "destinations").await;
    project(&world, json!({"signatureKeys": [{"keyID": "ABCD"}]})).await;
    says(&world, "shop", "InvalidSpecError", "signatureKeys").await;
    project(
        &world,
        json!({"namespaceResourceBlacklist": [{"group": "", "kind": "Service"}]}),
    )
    .await;
    says(
        &world,
        "shop",
        "SyncError",
        "Service/argo-project/web is not permitted in project team",
    )
    .await;

    let window = |by_hand: bool| {
        let window = json!({"kind": "deny", "schedule": "* * * * *", "duration": "1h", "applications": ["*"], "manualSync": by_hand});
        json!({"syncWindows": [window]})
    };
    project(&world, window(false)).await;
    says(&world, "shop", "Paused", "a sync window denies it").await;
    order(&world, "shop", json!({})).await;
    waits_for(&world, "shop", "a sync window denies it").await;
    assert_eq!(writes(&world, 0), NONE);
    project(&world, window(true)).await;
    synced(&world, "shop", &first).await;

    world.put("shop/a.yaml", &[config_map("a", "2"), service("web")]);
    let second = push_to(&world, &["shop"]).await;
    in_state(&world, "shop", "OutOfSync Healthy Succeeded").await;
    assert_eq!(world.kube.get("ConfigMap/a").await["data"]["key"], "1");
    project(&world, json!({})).await;
    synced(&world, "shop", &second).await;

    // The finalizer keeps the project for as long as it is used.
    world.kube.delete("AppProject/team").await;
    refresh(&world, "shop").await;
    assert!(world.kube.get("AppProject/team").await.is_object());
    world.kube.delete("Application/shop").await;
    world.gone("AppProject/team").await;
    assert_eq!(world.kube.names("ConfigMap").await, NONE);
}

#[tokio::test]
async fn an_application_elsewhere_needs_its_project_s_leave_and_acts_as_its_account() {
    let mut world = World::start("argo-tenant").await;
    let home = crate::world::Kube::new(world.cluster, "argo-tenant-home").await;
    let flags = ["--argocd-namespace=argo-tenant-home"];
    world.controller = Controller::start(world.cluster, world.name, &flags);
    world.put("shop/a.yaml", &[config_map("a", "1")]);
    let first = world.repo.commit("First");
    follow(&world, "shop", json!({})).await;
    says(&world, "shop", "InvalidSpecError", "sourceNamespaces").await;

    let settings = json!({"data": {"application.sync.impersonation.enabled": "true"}});
    home.apply("test", &object("ConfigMap", "argocd-cm", settings))
        .await;
    let spec = |accounts: Value| {
        let anywhere = json!([{"server": "*", "namespace": "*"}]);
        let spec = json!({"sourceRepos": ["*"], "destinations": anywhere, "sourceNamespaces": ["argo-ten*"], "destinationServiceAccounts": accounts});
        object("AppProject", "default", json!({"spec": spec}))
    };
    // The two have a watch each, so the project may be seen first.
    follow(&world, "shop", json!({"syncPolicy": null})).await;
    home.apply("test", &spec(json!([]))).await;
    says(
        &world,
        "shop",
        "InvalidSpecError",
        "destinationServiceAccounts",
    )
    .await;
    home.apply(
        "test",
        &spec(json!([{"server": "*", "namespace": "*", "defaultServiceAccount": "deployer"}])),
    )
    .await;
    follow(&world, "shop", json!({})).await;
    says(
        &world,
        "shop",
        "InvalidSpecError",
        "kubeconfig impersonates",
    )
    .await;
    world.controller = Controller::start_with(world.cluster.kubeconfig_path(), world.name, &flags);
    let refusal = "system:serviceaccount:argo-tenant:deployer";
    app_where(&world, "shop", |app| {
        app["status"].to_string().contains(refusal)
    })
    .await;
    assert_eq!(world.kube.names("ConfigMap").await, NONE);

    let rules =
        json!({"rules": [{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["*"]}]});
    let binding = json!({
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "deployer"},
        "subjects": [{"kind": "ServiceAccount", "name": "deployer", "namespace": world.name}],
    });
    world
        .kube
        .apply("test", &object("Role", "deployer", rules))
        .await;
    world
        .kube
        .apply("test", &object("RoleBinding", "deployer", binding))
        .await;
    let patiently = json!({"sync": {}, "retry": {"limit": -1, "backoff": {"duration": "100ms"}}});
    world
        .kube
        .patch("test", "Application/shop", json!({"operation": patiently}))
        .await;
    synced(&world, "shop", &first).await;
    let annotations = world.kube.get("ConfigMap/a").await["metadata"]["annotations"].take();
    assert_eq!(
        annotations["argocd.argoproj.io/tracking-id"],
        "argo-tenant_shop:/ConfigMap:argo-tenant/a"
    );
}

#[tokio::test]
async fn what_a_project_forbids_is_neither_read_nor_claimed_and_a_forbidden_hook_stops_all() {
    let world = World::start("argo-forbidden").await;
    let hook = marked(service("hook"), "hook", "PostSync");
    world.put("hooked/a.yaml", &[config_map("a", "1"), hook]);
    world.put(
        "greedy/a.yaml",
        &[with(
            service("web"),
            json!({"metadata": {"labels": {"by": "tenant"}}}),
        )],
    );
    world.put("platform/a.yaml", &[service("web")]);
    let first = world.repo.commit("First");
    project(
        &world,
        json!({"namespaceResourceWhitelist": [{"group": "", "kind": "ConfigMap"}]}),
    )
    .await;
    for name in ["hooked", "greedy"] {
        follow(&world, name, json!({"project": "team"})).await;
        says(&world, name, "SyncError", "is not permitted").await;
    }
    assert_eq!(writes(&world, 0), NONE);
    follow(&world, "platform", json!({})).await;
    assert_eq!(
        synced(&world, "platform", &first).await["status"]["conditions"],
        Value::Null
    );
    assert_eq!(
        state(&refresh(&world, "greedy").await),
        "OutOfSync Missing Failed"
    );
}
