//! Comparing, syncing by itself and by order, pruning and deleting.

use super::*;

const TRACKING_ID: &str = "argocd.argoproj.io/tracking-id";

async fn value_of(world: &World, name: &str) -> Value {
    world.kube.get(&format!("ConfigMap/{name}")).await["data"]["key"].take()
}

async fn set_value(world: &World, name: &str, value: &str) {
    let patch = json!({"data": {"key": value}});
    world
        .kube
        .patch("someone", &format!("ConfigMap/{name}"), patch)
        .await;
}

#[tokio::test]
async fn an_automated_application_follows_git_and_restarts_without_a_request() {
    let mut world = World::start("argo-auto").await;
    let kept = marked(config_map("kept", "1"), "sync-options", "Delete=false");
    world.put(
        "shop/a.yaml",
        &[config_map("prices", "1"), deployment("web", "web:1"), kept],
    );
    world.put("shop/b.yaml", &[config_map("banner", "1")]);
    let first = world.repo.commit("First");
    world
        .kube
        .apply("test", &cascading(application(&world, "shop", json!({}))))
        .await;
    let app = synced(&world, "shop", &first).await;
    let status = &app["status"];
    assert_eq!(
        (&status["sourceType"], &status["summary"]["images"]),
        (&json!("Directory"), &json!(["web:1"]))
    );
    assert_eq!(status["history"][0]["revision"], first);
    assert_eq!(
        status["sync"]["comparedTo"]["source"],
        app["spec"]["source"]
    );
    let web = json!({"group": "apps", "version": "v1", "kind": "Deployment", "namespace": "argo-auto", "name": "web", "status": "Synced", "health": {"status": "Healthy"}});
    assert!(
        status["resources"].as_array().unwrap().contains(&web),
        "{status:#}"
    );
    let metadata = world.kube.get("Deployment/web").await["metadata"].take();
    assert_eq!(
        metadata["annotations"][TRACKING_ID],
        "shop:apps/Deployment:argo-auto/web"
    );
    assert_eq!(metadata["managedFields"][0]["manager"], "argocd-controller");
    world
        .event("shop", &format!("Sync operation to {first} succeeded"))
        .await;

    // Without selfHeal, drift is shown and stays until the next commit.
    set_value(&world, "prices", "edited").await;
    in_state(&world, "shop", "OutOfSync Healthy Succeeded").await;
    refresh(&world, "shop").await;
    assert_eq!(value_of(&world, "prices").await, "edited");
    let mark = world.requests().len();
    world.repo.remove("shop/b.yaml");
    let second = push_to(&world, &["shop"]).await;
    let app = synced(&world, "shop", &second).await;
    assert_eq!(
        writes(&world, mark),
        ["patch configmaps/prices", "delete configmaps/banner"]
    );
    assert_eq!(app["status"]["history"][1]["id"], 1);

    follow(
        &world,
        "shop",
        json!({"syncPolicy": {"automated": {"selfHeal": true}}}),
    )
    .await;
    set_value(&world, "prices", "edited").await;
    world
        .until("ConfigMap/prices", |it| it["data"]["key"] == "1")
        .await;
    synced(&world, "shop", &second).await;
    let before = refresh(&world, "shop").await;
    assert_eq!(before["status"]["history"].as_array().unwrap().len(), 2);

    world.controller.terminate();
    let mark = world.requests().len();
    world.controller.resume();
    let mut after = refresh(&world, "shop").await;
    after["status"]["reconciledAt"] = before["status"]["reconciledAt"].clone();
    assert_eq!(after["status"], before["status"]);
    assert_eq!(world.object_requests(mark), ["patch applications/shop"]);

    // `kubectl replace` leaves no status.
    world
        .kube
        .patch("test", "Application/shop", json!({"status": null}))
        .await;
    assert_eq!(
        synced(&world, "shop", &second).await["status"]["resources"],
        before["status"]["resources"]
    );

    world
        .kube
        .apply("test", &cascading(application(&world, "shop", json!({}))))
        .await;
    world.kube.delete("Application/shop").await;
    world.gone("Application/shop").await;
    assert_eq!(world.kube.names("ConfigMap").await, ["kept"]);
    assert_eq!(world.kube.names("Deployment").await, NONE);
}

#[tokio::test]
async fn a_manual_application_writes_only_what_an_operation_orders() {
    let world = World::start("argo-manual").await;
    world.put("shop/a.yaml", &[config_map("a", "1"), config_map("b", "1")]);
    let first = world.repo.commit("First");
    follow(&world, "shop", json!({"syncPolicy": null})).await;
    in_state(&world, "shop", "OutOfSync Missing").await;
    order(&world, "shop", json!({"dryRun": true})).await;
    in_state(&world, "shop", "OutOfSync Missing Succeeded").await;
    assert_eq!(writes(&world, 0), NONE);

    order(
        &world,
        "shop",
        json!({"resources": [{"kind": "ConfigMap", "name": "b"}]}),
    )
    .await;
    let app = in_state(&world, "shop", "OutOfSync Healthy Succeeded").await;
    assert_eq!(
        (
            world.kube.names("ConfigMap").await,
            &app["status"]["history"]
        ),
        (vec!["b".into()], &Value::Null)
    );
    order(&world, "shop", json!({})).await;
    let app = synced(&world, "shop", &first).await;
    assert_eq!(
        app["status"]["history"][0]["initiatedBy"]["username"],
        "test"
    );

    // An order needs no refresh before it.
    world.put("shop/a.yaml", &[config_map("a", "2")]);
    let second = world.repo.commit("Second");
    order(&world, "shop", json!({})).await;
    in_state(&world, "shop", "OutOfSync Healthy Succeeded").await;
    assert_eq!(
        [value_of(&world, "a").await, value_of(&world, "b").await],
        ["2", "1"]
    );
    order(&world, "shop", json!({"prune": true})).await;
    synced(&world, "shop", &second).await;
    assert_eq!(world.kube.names("ConfigMap").await, ["a"]);

    order(&world, "shop", json!({"revision": first})).await;
    let app = in_state(&world, "shop", "OutOfSync Healthy Succeeded").await;
    assert_eq!(
        app["status"]["operationState"]["syncResult"]["revision"],
        first
    );
    assert_eq!(app["status"]["sync"]["revision"], second);
    assert_eq!(
        [value_of(&world, "a").await, value_of(&world, "b").await],
        ["1", "1"]
    );
    order(&world, "shop", json!({"manifests": ["{}"]})).await;
    let app = in_state(&world, "shop", "OutOfSync Healthy Error").await;
    assert_has!(operation_message(&app), "operation.sync.manifests");

    // A dry run of an old revision gives automation nothing to deliver.
    follow(&world, "shop", json!({})).await;
    synced(&world, "shop", &second).await;
    let mark = world.requests().len();
    order(&world, "shop", json!({"revision": first, "dryRun": true})).await;
    synced(&world, "shop", &second).await;

    // With no finalizer the objects stay.
    world.kube.delete("Application/shop").await;
    world.gone("Application/shop").await;
    assert_eq!(writes(&world, mark), NONE);
}

#[tokio::test]
async fn a_prune_spares_what_is_protected_foreign_or_all_there_is() {
    let world = World::start("argo-prune").await;
    let optioned = |name, option| marked(config_map(name, "1"), "sync-options", option);
    world.put("shop/stay.yaml", &[config_map("stay", "1")]);
    world.put(
        "shop/go.yaml",
        &[
            optioned("never", "Prune=false"),
            optioned("asked", "Prune=confirm"),
            config_map("taken", "1"),
        ],
    );
    world.put("shop/move.yaml", &[config_map("moving", "1")]);
    world.put("till/a.yaml", &[config_map("till", "1")]);
    let first = world.repo.commit("First");
    for name in ["shop", "till"] {
        follow(&world, name, json!({})).await;
        synced(&world, name, &first).await;
    }
    let uid = world.uid("ConfigMap/moving").await;
    let foreign =
        json!({"metadata": {"annotations": {TRACKING_ID: "other:/ConfigMap:argo-prune/taken"}}});
    world
        .kube
        .patch("someone", "ConfigMap/taken", foreign)
        .await;
    world.repo.remove("shop/go.yaml").remove("shop/move.yaml");
    world.put("till/move.yaml", &[config_map("moving", "1")]);
    let second = push_to(&world, &["shop"]).await;
    waits_for(&world, "shop", "confirmation of ConfigMap/argo-prune/asked").await;
    synced(&world, "till", &second).await;
    assert_eq!(world.deletes(), NONE);
    let approval = json!({"argocd.argoproj.io/deletion-approved": jiff::Timestamp::now()});
    world
        .kube
        .patch(
            "test",
            "Application/shop",
            json!({"metadata": {"annotations": approval}}),
        )
        .await;
    in_state(&world, "shop", "OutOfSync Healthy Succeeded").await;
    assert_eq!(world.deletes(), ["delete configmaps/asked"]);
    assert_eq!(world.uid("ConfigMap/moving").await, uid);

    world
        .repo
        .remove("till/a.yaml")
        .remove("till/move.yaml")
        .write("till/README.md", "Nothing");
    let third = push_to(&world, &["till"]).await;
    says(&world, "till", "SyncError", "allowEmpty").await;
    assert_eq!(world.deletes().len(), 1);
    follow(
        &world,
        "till",
        json!({"syncPolicy": {"automated": {"allowEmpty": true}}}),
    )
    .await;
    synced(&world, "till", &third).await;
    assert_eq!(
        world.kube.names("ConfigMap").await,
        ["never", "stay", "taken"]
    );
}

#[tokio::test]
async fn the_guard_holds_the_prune_of_a_claim_until_it_is_approved() {
    let world = World::start("argo-guard").await;
    world
        .put("shop/a.yaml", &[config_map("a", "1")])
        .put("shop/data.yaml", &[claim("data")]);
    let first = world.repo.commit("First");
    follow(&world, "shop", json!({})).await;
    synced(&world, "shop", &first).await;
    world
        .put("shop/a.yaml", &[config_map("a", "2")])
        .repo
        .remove("shop/data.yaml");
    let second = push_to(&world, &["shop"]).await;
    says(&world, "shop", "Held", "hawser approve").await;
    assert_eq!(
        (value_of(&world, "a").await, world.deletes().len()),
        (json!("2"), 0)
    );
    world.approve(&world.plan("shop", "data").await).await;
    synced(&world, "shop", &second).await;
    assert_eq!(world.kube.names("PersistentVolumeClaim").await, NONE);
}

#[tokio::test]
async fn what_argo_cd_applied_on_the_client_s_side_is_adopted_unwritten_and_then_owned() {
    let world = World::start("argo-adopt").await;
    let wanted = object(
        "ConfigMap",
        "old",
        json!({"data": {"key": "1", "dropped": "1"}}),
    );
    let live = annotated(
        wanted.clone(),
        TRACKING_ID,
        "shop:/ConfigMap:argo-adopt/old",
    );
    let last_applied = "kubectl.kubernetes.io/last-applied-configuration";
    let live = annotated(
        live.clone(),
        last_applied,
        &world.kube.placed(&live).to_string(),
    );
    world.kube.create("argocd-controller", &live).await;
    world.put("shop/a.yaml", &[wanted]);
    let first = world.repo.commit("First");
    follow(&world, "shop", json!({})).await;
    assert_eq!(
        state(&synced(&world, "shop", &first).await),
        "Synced Healthy"
    );
    assert_eq!(writes(&world, 0), NONE);

    world.put("shop/a.yaml", &[config_map("old", "1")]);
    synced(&world, "shop", &push_to(&world, &["shop"]).await).await;
    assert_eq!(
        world.kube.get("ConfigMap/old").await["data"],
        json!({"key": "1"})
    );
}

#[tokio::test]
async fn a_failed_sync_is_tried_again_as_told_and_a_fault_is_named() {
    let world = World::start("argo-faults").await;
    let bad = object(
        "Service",
        "bad",
        json!({"spec": {"ports": [{"port": 99999}]}}),
    );
    world.put("failing/a.yaml", &[bad]).repo.write(
        "broken/a.yaml",
        "apiVersion: v1\nkind: Service\nmetadata: [\n",
    );
    world.repo.commit("First");
    let retry = json!({"limit": 2, "backoff": {"duration": "100ms"}});
    follow(
        &world,
        "failing",
        json!({"syncPolicy": {"retry": retry, "syncOptions": ["Typo=true"]}}),
    )
    .await;
    let app = says(&world, "failing", "SyncError", "retried 2 times").await;
    assert_has!(
        operation_message(&app),
        "failing/a.yaml",
        "Service/argo-faults/bad"
    );
    assert_has!(message(&app, "Warning"), "Typo=true");
    assert_eq!(state(&app), "OutOfSync Missing Failed");

    for (name, spec, type_, text) in [
        ("broken", json!({}), "ComparisonError", "broken/a.yaml"),
        ("no-path", json!({}), "ComparisonError", "no-path"),
        (
            "no-branch",
            json!({"source": {"targetRevision": "nowhere"}}),
            "ComparisonError",
            "nowhere",
        ),
        (
            "no-cluster",
            json!({"destination": {"name": "far"}}),
            "InvalidSpecError",
            "cluster 'far'",
        ),
        (
            "no-project",
            json!({"project": "lost"}),
            "InvalidSpecError",
            "project lost",
        ),
    ] {
        follow(&world, name, spec).await;
        assert_eq!(
            says(&world, name, type_, text).await["status"]["sync"]["status"],
            "Unknown"
        );
    }
    order(&world, "no-project", json!({})).await;
    in_state(&world, "no-project", "Unknown Unknown Error").await;
    world.put("failing/a.yaml", &[service("bad")]);
    synced(&world, "failing", &push_to(&world, &["failing"]).await).await;
}

#[tokio::test]
async fn the_options_make_a_namespace_and_replace_a_job() {
    let world = World::start("argo-options").await;
    let commit = |image: &str| {
        let mut job = marked(
            job("once", image),
            "sync-options",
            "Force=true,Replace=true",
        );
        job["metadata"]["namespace"] = "argo-options-new".into();
        world.put("shop/a.yaml", &[job]);
    };
    let policy = |team: &str| {
        let policy = json!({"syncOptions": ["CreateNamespace=true"], "managedNamespaceMetadata": {"labels": {"team": team}}});
        json!({"destination": {"namespace": "argo-options-new"}, "syncPolicy": policy})
    };
    commit("job:1");
    let first = world.repo.commit("First");
    follow(&world, "shop", policy("a")).await;
    let app = synced(&world, "shop", &first).await;
    assert_eq!(app["status"]["resources"].as_array().unwrap().len(), 1);
    commit("job:2");
    synced(&world, "shop", &push_to(&world, &["shop"]).await).await;
    assert_eq!(
        container(&world.kube.get("Job/argo-options-new/once").await)["image"],
        "job:2"
    );
    follow(&world, "shop", policy("b")).await;
    world
        .until("Namespace/argo-options-new", |it| {
            it["metadata"]["labels"]["team"] == "b"
        })
        .await;
}

#[tokio::test]
async fn applications_are_left_to_argo_cd_while_its_controller_runs() {
    // Any controller on the cluster would see the StatefulSet.
    let cluster = Box::leak(Box::new(local::testing::own()));
    let world = World::start_on(cluster, "argo-peer", &[]).await;
    let labels =
        json!({"metadata": {"labels": {"app.kubernetes.io/component": "application-controller"}}});
    let peer = with(
        workload("StatefulSet", "argocd-application-controller", json!({})),
        labels,
    );
    world.kube.apply("test", &peer).await;
    world
        .controller
        .until_logged("left to its own controller", 1)
        .await;
    world.put(
        "shop/a.yaml",
        &[
            config_map("a", "1"),
            with(peer, json!({"spec": {"replicas": 1}})),
        ],
    );
    world.put("flux/a.yaml", &[config_map("flux", "1")]);
    follow(&world, "shop", json!({})).await;
    world.follow("flux", json!({})).await;
    let revision = world.push().await;
    world.ready_at("flux", &revision).await;
    assert!(world.kube.get("Application/shop").await["status"].is_null());

    let name = "StatefulSet/argocd-application-controller";
    world
        .kube
        .patch("test", name, json!({"spec": {"replicas": 0}}))
        .await;
    let app = synced(&world, "shop", revision.rsplit(':').next().unwrap()).await;
    assert_has!(message(&app, "Skipped"), "hawser takes its place");
    assert_eq!(world.kube.get(name).await["spec"]["replicas"], 0);
    cluster.stop().await;
}

#[tokio::test]
async fn nothing_is_written_or_deleted_that_no_operation_covers() {
    let world = World::start("argo-idle").await;
    let placeless = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {key: git}}";
    world.repo.write("shop/a.yaml", placeless);
    world.put("shared/a.yaml", &[config_map("shared", "1")]);
    let first = world.repo.commit("First");
    follow(&world, "shop", json!({})).await;
    synced(&world, "shop", &first).await;
    set_value(&world, "a", "hotfix").await;
    let mark = world.requests().len();
    order(&world, "shop", json!({"dryRun": true})).await;
    in_state(&world, "shop", "OutOfSync Healthy Succeeded").await;
    refresh(&world, "shop").await;
    follow(
        &world,
        "shop",
        json!({"destination": {"namespace": "argo-idle-new"}}),
    )
    .await;
    app_where(&world, "shop", |app| {
        app["status"]["resources"][0]["requiresPruning"] == true
    })
    .await;
    refresh(&world, "shop").await;
    assert_eq!(writes(&world, mark), NONE);

    // One that only compares does not keep another from making the object.
    follow(
        &world,
        "idle",
        json!({"source": {"path": "shared"}, "syncPolicy": null}),
    )
    .await;
    in_state(&world, "idle", "OutOfSync Missing").await;
    follow(&world, "shared", json!({})).await;
    synced(&world, "shared", &first).await;
    assert_eq!(value_of(&world, "shared").await, "1");
}
