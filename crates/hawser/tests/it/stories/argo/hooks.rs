//! Hooks, of a sync and of a deletion.

use super::*;

fn hook(name: &str, phase: &str) -> Value {
    marked(job(name, "hook:1"), "hook", phase)
}

/// Lets the pods of a Job that hangs complete.
pub async fn let_go(world: &World, name: &str) {
    let is_its = |pod: &&Value| {
        let metadata = &pod["metadata"];
        metadata["labels"]["app"] == name
            && metadata["annotations"]["hawser.dev/simulate"] == "hang"
    };
    let pods = world
        .until("Pod/", |list| {
            list["items"]
                .as_array()
                .unwrap()
                .iter()
                .any(|it| is_its(&it))
        })
        .await;
    for pod in pods["items"].as_array().unwrap().iter().filter(is_its) {
        let patch = json!({"metadata": {"annotations": {"hawser.dev/simulate": null}}});
        world
            .kube
            .patch(
                "test",
                &format!("Pod/{}", pod["metadata"]["name"].as_str().unwrap()),
                patch,
            )
            .await;
    }
}

#[tokio::test]
async fn hooks_run_in_their_phases_and_a_restart_runs_none_twice() {
    let mut world = World::start("argo-hooks").await;
    let mut smoke = marked(
        hook("smoke", "PostSync"),
        "hook-delete-policy",
        "HookSucceeded",
    );
    smoke["metadata"] =
        json!({"generateName": "smoke-", "annotations": smoke["metadata"]["annotations"]});
    let migrate = simulating(hook("migrate", "PreSync"), "hang");
    let hooks = [
        migrate,
        smoke,
        hook("alarm", "SyncFail"),
        hook("never", "Skip"),
    ];
    world
        .put("shop/hooks.yaml", &hooks)
        .put("shop/a.yaml", &[deployment("web", "web:1")]);
    let first = world.repo.commit("First");
    follow(
        &world,
        "shop",
        json!({"syncPolicy": {"automated": {"selfHeal": true}}}),
    )
    .await;
    waits_for(&world, "shop", "hook Job/argo-hooks/migrate").await;
    world.controller.kill();
    world.controller.resume();
    refresh(&world, "shop").await;
    assert_eq!(writes(&world, 0), ["patch jobs/migrate"]);
    let_go(&world, "migrate").await;
    let app = synced(&world, "shop", &first).await;
    let results = app["status"]["operationState"]["syncResult"]["resources"]
        .as_array()
        .unwrap();
    let smoke = results[1]["name"].as_str().unwrap();
    assert!(
        smoke.starts_with(&format!("smoke-{}-postsync-", &first[..7])),
        "{smoke}"
    );
    world.gone(&format!("Job/{smoke}")).await;
    let want = [
        "patch jobs/migrate",
        "patch deployments/web",
        &format!("patch jobs/{smoke}"),
        &format!("delete jobs/{smoke}"),
    ];
    assert_eq!(writes(&world, 0), want);

    // Undoing drift runs no hook.
    let mark = world.requests().len();
    world.kube.delete("Deployment/web").await;
    world.until("Deployment/web", Value::is_object).await;
    synced(&world, "shop", &first).await;
    assert_eq!(writes(&world, mark), ["patch deployments/web"]);

    let failing = [
        simulating(hook("migrate", "PreSync"), "fail"),
        hook("alarm", "SyncFail"),
    ];
    world
        .put("shop/hooks.yaml", &failing)
        .put("shop/a.yaml", &[deployment("web", "web:2")]);
    let mark = world.requests().len();
    push_to(&world, &["shop"]).await;
    let app = in_state(&world, "shop", "OutOfSync Healthy Failed").await;
    assert_has!(
        operation_message(&app),
        "the PreSync hook Job/argo-hooks/migrate failed"
    );
    assert_eq!(
        writes(&world, mark),
        [
            "delete jobs/migrate",
            "patch jobs/migrate",
            "patch jobs/alarm"
        ]
    );
}

#[tokio::test]
async fn an_operation_can_be_terminated() {
    let world = World::start("argo-terminate").await;
    world.put(
        "shop/a.yaml",
        &[
            simulating(hook("migrate", "PreSync"), "hang"),
            config_map("a", "1"),
        ],
    );
    world.repo.commit("First");
    follow(&world, "shop", json!({"syncPolicy": null})).await;
    order(&world, "shop", json!({})).await;
    waits_for(&world, "shop", "migrate").await;
    let terminating = json!({"status": {"operationState": {"phase": "Terminating"}}});
    world
        .kube
        .patch("test", "Application/shop", terminating)
        .await;
    let app = in_state(&world, "shop", "OutOfSync Missing Failed").await;
    assert_eq!(operation_message(&app), "Operation terminated");
    world.gone("Job/migrate").await;
    assert_eq!(world.kube.names("ConfigMap").await, NONE);
}

#[tokio::test]
async fn a_deletion_runs_its_hooks_and_goes_through_the_waves_in_reverse() {
    let world = World::start("argo-farewell").await;
    let last = marked(
        hook("after", "PostDelete"),
        "hook-delete-policy",
        "HookSucceeded",
    );
    let late = marked(config_map("late", "1"), "sync-wave", "1");
    let before = simulating(hook("before", "PreDelete"), "hang");
    world.put(
        "shop/a.yaml",
        &[before, last, late, config_map("early", "1")],
    );
    let first = world.repo.commit("First");
    world
        .kube
        .apply("test", &cascading(application(&world, "shop", json!({}))))
        .await;
    let app = synced(&world, "shop", &first).await;
    assert_has!(
        app["metadata"]["finalizers"].to_string(),
        "pre-delete-finalizer",
        "post-delete-finalizer"
    );
    let mark = world.requests().len();
    world.kube.delete("Application/shop").await;
    says(&world, "shop", "PrunePending", "Job/argo-farewell/before").await;
    assert_eq!(world.deletes(), NONE);
    let_go(&world, "before").await;
    world.gone("Application/shop").await;
    let mut writes = writes(&world, mark);
    writes.retain(|it| it != "delete jobs/before");
    let want = [
        "patch jobs/before",
        "delete configmaps/late",
        "delete configmaps/early",
        "patch jobs/after",
        "delete jobs/after",
    ];
    assert_eq!(writes, want);
    world.gone("Job/before").await;
}

#[tokio::test]
async fn a_fix_supersedes_a_sync_with_all_its_hooks_and_lets_a_migration_finish() {
    let world = World::start("argo-supersede").await;
    let once = |job| marked(job, "hook-delete-policy", "HookSucceeded");
    let migrate = once(simulating(hook("migrate", "PreSync"), "hang"));
    let stuck = simulating(hook("smoke", "PostSync"), "hang");
    // As a hook that Argo CD began has it.
    let stuck = with(
        stuck,
        json!({"metadata": {"finalizers": ["argocd.argoproj.io/hook-finalizer"]}}),
    );
    world
        .put("shop/pre.yaml", &[migrate])
        .put("shop/post.yaml", &[stuck]);
    world
        .put("shop/a.yaml", &[config_map("a", "1")])
        .repo
        .commit("First");
    follow(&world, "shop", json!({})).await;
    let app = waits_for(&world, "shop", "migrate").await;
    assert_eq!(app["status"]["resources"][1]["hook"], true);
    world.put("shop/a.yaml", &[config_map("a", "2")]);
    push_to(&world, &["shop"]).await;
    waits_for(&world, "shop", "still running for the last sync").await;
    refresh(&world, "shop").await;
    assert_eq!(writes(&world, 0), ["patch jobs/migrate"]);
    let uid = world.uid("Job/migrate").await;
    let_go(&world, "migrate").await;
    world
        .until("Job/migrate", |it| {
            it.is_object() && it["metadata"]["uid"] != uid
        })
        .await;
    let_go(&world, "migrate").await;
    waits_for(&world, "shop", "smoke").await;

    // No object differs, and the mended hook runs all the same.
    world.repo.remove("shop/pre.yaml");
    world.put("shop/post.yaml", &[hook("smoke", "PostSync")]);
    let app = synced(&world, "shop", &push_to(&world, &["shop"]).await).await;
    assert_eq!(
        app["status"]["operationState"]["syncResult"]["resources"][0]["hookPhase"],
        "Succeeded"
    );
    world.gone("Job/migrate").await;
    world
        .kube
        .apply("test", &cascading(application(&world, "shop", json!({}))))
        .await;
    world.kube.delete("Application/shop").await;
    world.gone("Application/shop").await;
    assert_eq!(world.kube.names("Job").await, NONE);
}

#[tokio::test]
async fn a_stuck_migration_outlasts_a_dry_run_and_another_commit_but_not_its_fix() {
    let world = World::start("argo-drain").await;
    let once = |object| marked(object, "hook-delete-policy", "HookSucceeded");
    let settings = once(marked(config_map("settings", "1"), "hook", "PreSync"));
    let stuck = simulating(hook("migrate", "PreSync"), "hang");
    world.put("shop/pre.yaml", &[settings.clone(), stuck]);
    let first = world
        .put("shop/a.yaml", &[config_map("a", "1")])
        .repo
        .commit("First");
    follow(&world, "shop", json!({})).await;
    waits_for(&world, "shop", "migrate").await;
    order(&world, "shop", json!({"dryRun": true, "revision": first})).await;
    refresh(&world, "shop").await;
    world.put("shop/a.yaml", &[config_map("a", "2")]);
    push_to(&world, &["shop"]).await;
    waits_for(&world, "shop", "still running for the last sync").await;
    assert_eq!(world.deletes(), NONE);

    world.put("shop/pre.yaml", &[settings, hook("migrate", "PreSync")]);
    let app = synced(&world, "shop", &push_to(&world, &["shop"]).await).await;
    assert_eq!(
        app["status"]["operationState"]["operation"]["sync"]["dryRun"],
        true
    );
    assert_eq!(world.kube.get("ConfigMap/a").await["data"]["key"], "2");
}

#[tokio::test]
async fn a_refused_order_lends_no_option_to_the_operation_that_it_waits_for() {
    let world = World::start("argo-refused").await;
    world.put("shop/a.yaml", &[config_map("a", "1")]);
    let old = [config_map("old", "1")];
    let first = world.put("shop/b.yaml", &old).repo.commit("First");
    follow(&world, "shop", json!({})).await;
    synced(&world, "shop", &first).await;
    let migration = simulating(hook("migrate", "PreSync"), "hang");
    world.put("shop/b.yaml", &[migration]);
    push_to(&world, &["shop"]).await;
    waits_for(&world, "shop", "migrate").await;
    let pathless = json!({"repoURL": world.repo.url()});
    let sync = json!({"source": pathless, "syncOptions": ["Prune=false"]});
    order(&world, "shop", sync).await;
    refresh(&world, "shop").await;
    let_go(&world, "migrate").await;
    let app = app_where(&world, "shop", |app| state(app).ends_with("Error")).await;
    assert_has!(operation_message(&app), "are required");
    assert_eq!(world.kube.names("ConfigMap").await, ["a"]);
}
