use super::prelude::*;

#[tokio::test]
async fn removing_a_manifest_removes_only_that_object_unless_it_is_protected() {
    let world = World::start("prune").await;
    let kept = switched(config_map("kept", "1"), "prune", "Disabled");
    world.put("shop/a.yaml", &[config_map("prices", "1")]);
    world.put(
        "shop/b.yaml",
        &[
            config_map("banner", "1"),
            config_map("relabelled", "1"),
            kept,
        ],
    );
    let first = world.push().await;
    world.follow("shop", json!({})).await;
    world.ready_at("shop", &first).await;

    world.run("suspend ks/shop");
    world.says("shop", "Paused", "indefinitely").await;
    let theirs = json!({"metadata": {"labels": {"kustomize.toolkit.fluxcd.io/name": "other"}}});
    world
        .kube
        .patch("test", "ConfigMap/relabelled", theirs)
        .await;
    world.repo.remove("shop/b.yaml");
    let second = world.push().await;
    world
        .until("GitRepository/git", |git| {
            git["status"]["artifact"]["revision"] == second
        })
        .await;
    world.run("resume ks/shop");
    let shop = world.ready_at("shop", &second).await;
    assert_eq!(
        world.kube.names("ConfigMap").await,
        ["kept", "prices", "relabelled"]
    );
    assert_eq!(inventory(&shop), ["prune_prices__ConfigMap"]);
    world.event("shop", "ConfigMap/prune/banner deleted").await;
}

#[tokio::test]
async fn deleting_a_unit_follows_its_policy() {
    let world = World::start("deletion").await;
    let cases = [
        ("mirror", json!({}), false),
        ("no-prune", json!({"prune": false}), true),
        (
            "delete",
            json!({"prune": false, "deletionPolicy": "Delete"}),
            false,
        ),
        ("orphan", json!({"deletionPolicy": "Orphan"}), true),
        ("suspended", json!({}), true),
    ];
    for (name, spec, _) in &cases {
        world.put(&format!("{name}/a.yaml"), &[config_map(name, "1")]);
        world.follow(name, spec.clone()).await;
    }
    let slow = with(
        config_map("slow", "1"),
        json!({"metadata": {"finalizers": ["test.example/hold"]}}),
    );
    world
        .put("wait/a.yaml", &[slow])
        .follow("wait", json!({"deletionPolicy": "WaitForTermination"}))
        .await;
    let revision = world.push().await;
    for (name, _, stays) in cases {
        world.ready_at(name, &revision).await;
        let unit = format!("Kustomization/{name}");
        world
            .kube
            .patch(
                "test",
                &unit,
                json!({"spec": {"suspend": name == "suspended"}}),
            )
            .await;
        world.kube.delete(&unit).await;
        world.gone(&unit).await;
        assert_eq!(
            !world.kube.get(&format!("ConfigMap/{name}")).await.is_null(),
            stays,
            "{name}"
        );
    }
    world.ready_at("wait", &revision).await;
    world.kube.delete("Kustomization/wait").await;
    world
        .says(
            "wait",
            "Ready",
            "still terminating: ConfigMap/deletion/slow",
        )
        .await;
    world
        .kube
        .patch(
            "test",
            "ConfigMap/slow",
            json!({"metadata": {"finalizers": null}}),
        )
        .await;
    world.gone("Kustomization/wait").await;
}

#[tokio::test]
async fn prune_1_a_rename_or_a_move_deletes_nothing() {
    let world = World::start("prune-1").await;
    let data = [claim("data"), service("db")];
    let anchor = |name: &str| world.put(&format!("{name}/anchor.yaml"), &[config_map(name, "1")]);
    anchor("early");
    anchor("late");
    let others = [
        unit("early", json!({})),
        unit("late", json!({"dependsOn": [{"name": "early"}]})),
    ];
    world
        .put("root/others.yaml", &others)
        .put("root/db.yaml", &[unit("db", json!({}))]);
    world
        .put("db/data.yaml", &data)
        .follow("root", json!({}))
        .await;
    let first = world.push().await;
    world.ready_at("db", &first).await;
    let uids = [
        world.uid("PersistentVolumeClaim/data").await,
        world.uid("Service/db").await,
    ];
    let moved_to = async |name: &str, from: &str| {
        let revision = world.push().await;
        for (object, uid) in ["PersistentVolumeClaim/data", "Service/db"]
            .iter()
            .zip(&uids)
        {
            assert_eq!(
                world.until(object, |live| owner(live) == name).await["metadata"]["uid"],
                *uid
            );
        }
        world.ready_at(name, &revision).await;
        world
            .until_unit(from, |unit| {
                !inventory(unit).contains(&"prune-1_db__Service")
            })
            .await;
    };

    world.put("root/db.yaml", &[unit("database", json!({"path": "./db"}))]);
    moved_to("database", "db").await;
    world.gone("Kustomization/db").await;

    world.repo.remove("db");
    world
        .put("root/db.yaml", &[unit("store", json!({}))])
        .put("store/data.yaml", &data);
    moved_to("store", "database").await;

    for (from, to) in [("store", "early"), ("early", "late"), ("late", "early")] {
        anchor(from).repo.remove(&format!("{from}/data.yaml"));
        world.put(&format!("{to}/data.yaml"), &data);
        moved_to(to, from).await;
    }

    // The new child is made by a unit that has to wait for the one that loses the objects.
    world.repo.remove("early/data.yaml");
    world
        .put("late/child.yaml", &[unit("child", json!({}))])
        .put("child/data.yaml", &data);
    moved_to("child", "early").await;
    assert_eq!(world.deletes(), NONE);
}

#[tokio::test]
async fn a_unit_that_the_commit_broke_holds_the_prune_across_restarts() {
    let mut world = World::start("prune-hold").await;
    world
        .put("from/a.yaml", &[config_map("from", "1")])
        .put("from/b.yaml", &[config_map("moved", "1")]);
    world
        .put("from/c.yaml", &[config_map("dropped", "1")])
        .put("to/a.yaml", &[config_map("to", "1")]);
    world.follow("from", json!({})).await;
    world.follow("to", json!({})).await;
    world.ready_at("to", &world.push().await).await;
    world
        .until("ConfigMap/moved", |live| owner(live) == "from")
        .await;

    world
        .repo
        .remove("from/b.yaml")
        .write("to/b.yaml", "broken: [");
    let revision = world.push().await;
    let from = world
        .says(
            "from",
            "PrunePending",
            "Kustomization/prune-hold/to no longer renders",
        )
        .await;
    assert_eq!(from["status"]["lastAppliedRevision"], revision);
    world.controller.kill();
    world.controller.resume();

    // A later commit's removal is not what broke it, and goes ahead.
    world.round("from").await;
    world.repo.remove("from/c.yaml");
    world.push().await;
    world.gone("ConfigMap/dropped").await;

    world
        .put("to/b.yaml", &[config_map("moved", "1")])
        .push()
        .await;
    world
        .until("ConfigMap/moved", |live| owner(live) == "to")
        .await;
    assert_eq!(world.deletes(), ["delete configmaps/dropped"]);
}

#[tokio::test]
async fn prune_3_one_object_under_two_names_is_never_deleted() {
    let world = World::start("prune-3").await;
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
    let scaler = object(
        "HorizontalPodAutoscaler",
        "web",
        json!({"spec": {"maxReplicas": 2, "scaleTargetRef": target}}),
    );
    let (about, time) = (
        json!({"namespace": "prune-3", "name": "web"}),
        "2030-01-01T00:00:00.000000Z",
    );
    let shared = json!({"eventTime": time, "reportingInstance": "a", "action": "A", "reason": "R", "type": "Normal"});
    let event = object("Event", "note", shared);
    let old_event = with(
        event.clone(),
        json!({"involvedObject": about, "reportingComponent": "a.example/a"}),
    );
    world.put(
        "shop/a.yaml",
        &[
            with(scaler.clone(), json!({"apiVersion": "autoscaling/v1"})),
            old_event,
        ],
    );
    world.follow("shop", json!({})).await;
    world.ready_at("shop", &world.push().await).await;
    let uids = async || {
        [
            world.uid("HorizontalPodAutoscaler/web").await,
            world.uid("Event/note").await,
        ]
    };
    let before = uids().await;

    let renamed = json!({"apiVersion": "events.k8s.io/v1", "regarding": about, "reportingController": "a.example/a"});
    world.put("shop/a.yaml", &[scaler, with(event, renamed)]);
    let shop = world.ready_at("shop", &world.push().await).await;
    assert_eq!(uids().await, before);
    assert_eq!(world.deletes(), NONE);
    let entries = json!([
        {"id": "prune-3_web_autoscaling_HorizontalPodAutoscaler", "v": "v2"},
        {"id": "prune-3_note_events.k8s.io_Event", "v": "v1"},
    ]);
    assert_eq!(shop["status"]["inventory"]["entries"], entries);
}

#[tokio::test]
async fn prune_5_a_generated_config_map_outlives_its_users() {
    let world = World::start("prune-5").await;
    let generate = |value: &str| {
        let text = format!(
            "namespace: prune-5\nresources: [web.yaml]\nconfigMapGenerator: [{{name: settings, literals: [a={value}]}}]"
        );
        world.repo.write("shop/kustomization.yaml", text);
    };
    let using = |kind, name: &str| {
        workload(
            kind,
            "user",
            json!({"envFrom": [{"configMapRef": {"name": name}}]}),
        )
    };
    generate("1");
    world
        .put("shop/web.yaml", &[using("Deployment", "settings")])
        .follow("shop", json!({"retryInterval": "1s"}))
        .await;
    world.ready_at("shop", &world.push().await).await;
    world
        .until("Deployment/user", |web| web["status"]["readyReplicas"] == 1)
        .await;
    let old = world.kube.names("ConfigMap").await.remove(0);
    let mut old_job = simulating(using("Job", &old), "hang");
    old_job["spec"]["template"]["metadata"]["labels"] = json!({"app": "job"});
    world.kube.apply("test", &old_job).await;

    generate("2");
    world.put(
        "shop/web.yaml",
        &[simulating(using("Deployment", "settings"), "hang")],
    );
    let shop = world.ready_at("shop", &world.push().await).await;
    assert_has!(
        message(&shop, "PrunePending"),
        &old,
        "Job/prune-5/user uses it"
    );

    world.kube.delete("Job/user").await;
    world
        .says("shop", "PrunePending", "ReplicaSet/prune-5/user-")
        .await;
    assert_eq!(world.deletes(), NONE);

    world
        .put("shop/web.yaml", &[using("Deployment", "settings")])
        .push()
        .await;
    world.gone(&format!("ConfigMap/{old}")).await;
    world
        .until_unit("shop", |shop| {
            condition(shop, "PrunePending").is_null() && inventory(shop).len() == 2
        })
        .await;
}

#[tokio::test]
async fn prune_6_a_half_finished_apply_leaves_no_orphan() {
    let mut world = World::start("prune-6").await;
    world
        .put("shop/a.yaml", &[config_map("base", "1")])
        .follow("shop", json!({}))
        .await;
    world.ready_at("shop", &world.push().await).await;

    // X is in an earlier stage than Y, so it is created before Y is refused.
    let x = object("ClusterRole", "prune-6", json!({}));
    let mark = world.requests().len();
    world
        .put("shop/b.yaml", &[x, config_map("Not_Valid", "1")])
        .push()
        .await;
    assert_has!(
        world.reports("shop", "ReconciliationFailed").await,
        "Not_Valid"
    );
    world.uid("ClusterRole/prune-6").await;
    let writes = world
        .requests()
        .into_iter()
        .skip(mark)
        .filter(|r| r.is_write() && r.resource != "events" && r.name != "git")
        .filter(|r| !r.is_history_write());
    let writes: Vec<String> = writes.map(|request| request.to_string()).collect();
    assert_eq!(
        writes[..2],
        ["patch kustomizations/shop", "patch clusterroles/prune-6"]
    );

    world.controller.kill();
    world.repo.remove("shop/b.yaml");
    let revision = world.push().await;
    world.controller.resume();
    assert_eq!(
        inventory(&world.ready_at("shop", &revision).await),
        ["prune-6_base__ConfigMap"]
    );
    assert_eq!(world.deletes(), ["delete clusterroles/prune-6"]);
}
