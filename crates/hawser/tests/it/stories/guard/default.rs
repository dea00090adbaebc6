//! The default guard, on plain objects.

use super::super::helm::{Helm, release};
use super::super::prelude::*;
use super::{inside, is_unheld, maps, name};

#[tokio::test]
async fn prune_2_a_shrunken_render_is_held_until_it_is_approved_or_reverted() {
    let mut world = World::start("shrunken").await;
    let all = maps("m", 20);
    world
        .put("shop/all.yaml", &all)
        .follow("shop", json!({}))
        .await;
    world.ready_at("shop", &world.push().await).await;

    world.repo.remove("shop/all.yaml");
    world.push().await;
    world.reports("shop", "ArtifactFailed").await;

    world
        .repo
        .write("shop/kustomization.yaml", "resources: []\n");
    let unit = world.ready_at("shop", &world.push().await).await;
    assert_has!(
        message(&unit, "Held"),
        "the unit's render is empty",
        "hawser approve shop-"
    );
    let plan = world.plan("shop", "").await;
    assert_eq!(plan["spec"]["summary"], "20 to delete");
    world.event("shop", name(&plan)).await;

    world.repo.remove("shop/kustomization.yaml");
    world
        .ready_at("shop", &world.put("shop/all.yaml", &all).push().await)
        .await;
    is_unheld(&world, "shop").await;

    world.put("shop/all.yaml", &all[..1]).push().await;
    let plan = world.plan("shop", "would lose 19 of its 20 objects").await;
    let (code, shown) = world.run("plans shop");
    assert_eq!(
        (
            code,
            shown.matches("\n- delete ConfigMap/shrunken/m").count()
        ),
        (0, 19),
        "{shown}"
    );
    assert_has!(
        world.run("plans").1,
        name(&plan),
        "kustomization/shop  Waiting"
    );

    // Neither another commit nor a new disk makes it another plan.
    world.put("shop/more.yaml", &maps("later", 20));
    world.ready_at("shop", &world.push().await).await;
    world.controller.kill();
    world.controller.resume();
    world.round("shop").await;
    assert_eq!(
        world.uid(&format!("Plan/{}", name(&plan))).await,
        plan["metadata"]["uid"]
    );
    assert_eq!(world.deletes(), NONE);

    world.approve(&plan).await;
    world
        .until_unit("shop", |unit| inventory(unit).len() == 21)
        .await;
    assert_eq!(world.kube.names("ConfigMap").await[20..], ["m0"]);
    is_unheld(&world, "shop").await;
    world
        .until("History/", |pages| {
            pages.to_string().contains("\"deleted\"")
        })
        .await;
    assert_has!(
        world.run("history shop").1,
        &format!("approved {} by ", name(&plan))
    );
}

#[tokio::test]
async fn prune_4_a_shared_namespace_stays_and_a_definition_with_instances_is_held() {
    let world = World::start("cascade").await;
    let namespace = object("Namespace", "cascade-shop", json!({}));
    let sprocket = |name| inside("cascade-shop", object("Sprocket", name, json!({})));
    world.put("a/all.yaml", &[namespace.clone(), crd("Sprocket")]);
    world.put("b/all.yaml", &[namespace, sprocket("one"), sprocket("two")]);
    world.follow("a", json!({})).await;
    world.follow("b", json!({})).await;
    let revision = world.push().await;
    world.ready_at("a", &revision).await;
    world.ready_at("b", &revision).await;

    // Its owner stays, so it would be missed.
    let uid = world.uid("Namespace/cascade-shop").await;
    let owner =
        json!({"apiVersion": "v1", "kind": "Namespace", "name": "cascade-shop", "uid": uid});
    let owned = with(
        sprocket("owned"),
        json!({"metadata": {"ownerReferences": [owner]}}),
    );
    world.kube.apply("test", &owned).await;

    world.kube.delete("Kustomization/a").await;
    let plan = world.plan("a", "it would take along 3 objects").await;
    let step = &plan["spec"]["steps"][0];
    assert_eq!(
        step["subject"],
        "CustomResourceDefinition/sprockets.sprocket.test.example"
    );
    assert_eq!(
        step["reach"],
        json!([
            "Sprocket/cascade-shop/one",
            "Sprocket/cascade-shop/owned",
            "Sprocket/cascade-shop/two"
        ])
    );
    world
        .says("a", "Held", "Kustomization/cascade/b still wants it")
        .await;
    assert_eq!(world.deletes(), NONE);

    world.approve(&plan).await;
    world.gone("Kustomization/a").await;
    assert_eq!(
        world.deletes(),
        ["delete customresourcedefinitions/sprockets.sprocket.test.example"]
    );
}

#[tokio::test]
async fn apply_1_force_recreates_a_job_and_holds_a_claim() {
    let world = World::start("forced").await;
    world.put("shop/all.yaml", &[job("migrate", "app:1"), claim("data")]);
    world.follow("shop", json!({"force": true})).await;
    world.ready_at("shop", &world.push().await).await;
    world
        .until("PersistentVolumeClaim/data", |it| {
            it["status"]["phase"] == "Bound"
        })
        .await;
    let uids = async || {
        [
            world.uid("Job/migrate").await,
            world.uid("PersistentVolumeClaim/data").await,
        ]
    };
    let before = uids().await;
    world.round("shop").await;
    world.round("shop").await;
    assert_eq!(world.deletes(), NONE);

    let shared = with(
        claim("data"),
        json!({"spec": {"accessModes": ["ReadWriteMany"]}}),
    );
    let revision = world
        .put("shop/all.yaml", &[job("migrate", "app:2"), shared])
        .push()
        .await;
    let plan = world
        .plan("shop", "replace PersistentVolumeClaim/forced/data")
        .await;
    world
        .until("Job/migrate", |it| container(it)["image"] == "app:2")
        .await;
    assert_has!(
        world.reports("shop", "Held").await,
        "its data would be lost"
    );
    let after = uids().await;
    assert!(after[0] != before[0] && after[1] == before[1]);

    world.approve(&plan).await;
    world.ready_at("shop", &revision).await;
    assert_ne!(uids().await[1], before[1]);
    is_unheld(&world, "shop").await;
}

#[tokio::test]
async fn an_owner_or_a_namespace_does_not_take_a_claim_or_a_stranger_along() {
    let mut world = World::start("along").await;
    let namespace = |name| object("Namespace", name, json!({}));
    let going = [
        config_map("database", "1"),
        namespace("along-data"),
        namespace("along-other"),
    ];
    world
        .put("shop/going.yaml", &going)
        .put("shop/stays.yaml", &[service("web")]);
    world.follow("shop", json!({})).await;
    world.ready_at("shop", &world.push().await).await;
    let owned = async |by: &str, object: Value| {
        let uid = world.uid(&format!("ConfigMap/{by}")).await;
        let owner = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": by, "uid": uid});
        let object = with(object, json!({"metadata": {"ownerReferences": [owner]}}));
        world.kube.create("test", &object).await;
    };
    owned("database", config_map("member", "1")).await;
    owned("member", claim("grandchild")).await;
    world
        .kube
        .apply("test", &inside("along-data", claim("first")))
        .await;
    world
        .kube
        .apply("test", &inside("along-other", config_map("by-hand", "1")))
        .await;

    world.repo.remove("shop/going.yaml");
    let unit = world.ready_at("shop", &world.push().await).await;
    assert_has!(
        message(&unit, "Held"),
        "delete ConfigMap/along/database: it would take along PersistentVolumeClaim/along/grandchild",
        "PersistentVolumeClaim/along-data/first (its data would be lost)",
        "ConfigMap/along-other/by-hand (it is not in the plan)"
    );
    assert_eq!(world.deletes(), NONE);

    // With the stranger gone, nothing speaks against that one.
    world.kube.delete("ConfigMap/along-other/by-hand").await;
    world
        .until("Namespace/along-other", |it| {
            it["status"]["phase"] != "Active"
        })
        .await;

    // An approval does not cover a claim that has come since the plan was made.
    let plan = world.plan("shop", "2 to delete").await;
    world.controller.kill();
    world
        .kube
        .apply("test", &inside("along-data", claim("second")))
        .await;
    world.policy_is(true).await;
    assert_eq!(
        world.run(&format!("approve {} --timeout 0", name(&plan))).0,
        0
    );
    world.controller.resume();
    world
        .plan("shop", "PersistentVolumeClaim/along-data/second")
        .await;
    assert_eq!(
        world.kube.get("Namespace/along-data").await["status"]["phase"],
        "Active"
    );
}

#[tokio::test]
async fn a_revert_brings_back_a_unit_whose_teardown_is_held() {
    let helm = Helm::start("reprieve").await;
    let children = [
        unit("plain", json!({})),
        release("web", &[claim("of-chart")], json!({})),
    ];
    helm.put("plain/all.yaml", &[claim("of-plain"), service("web")]);
    helm.put("root/children.yaml", &children)
        .put("root/own.yaml", &[config_map("own", "1")]);
    helm.follow("root", json!({"wait": true})).await;
    helm.ready_at("root", &helm.push().await).await;
    let claims = async || {
        [
            helm.uid("PersistentVolumeClaim/of-plain").await,
            helm.uid("PersistentVolumeClaim/of-chart").await,
        ]
    };
    let before = claims().await;

    helm.repo.remove("root/children.yaml");
    helm.push().await;
    helm.plan("plain", "delete PersistentVolumeClaim/reprieve/of-plain")
        .await;
    helm.plan("web", "delete PersistentVolumeClaim/reprieve/of-chart")
        .await;
    helm.gone("Service/web").await;

    let revision = helm.put("root/children.yaml", &children).push().await;
    helm.ready_at("root", &revision).await;
    assert_eq!(inventory(&helm.ready_at("plain", &revision).await).len(), 2);
    assert!(helm.ready_as("web", 1).await["metadata"]["deletionTimestamp"].is_null());
    helm.no_plans().await;
    assert_eq!(claims().await, before);
}

#[tokio::test]
async fn an_ordinary_week_is_never_held() {
    let helm = Helm::start("week").await;
    let app = |name: &str, image: &str| {
        let account = object("ServiceAccount", name, json!({}));
        vec![
            deployment(name, image),
            service(name),
            config_map(name, "1"),
            account,
        ]
    };
    let with_namespace = |namespace: &'static str, objects: Vec<Value>| {
        let placed = objects.into_iter().map(|it| inside(namespace, it));
        Vec::from_iter(placed.chain([object("Namespace", namespace, json!({}))]))
    };
    let fleet = |prefix: &str, image: &str| {
        Vec::from_iter((0..4).flat_map(|n| app(&format!("{prefix}{n}"), image)))
    };
    let chart = |name: &str, image: &str| {
        let spec = json!({"targetNamespace": "week-chart", "releaseName": "chart"});
        [
            release("chart", &app(name, image), spec),
            object("Namespace", "week-chart", json!({})),
        ]
    };
    let commit = async || helm.ready_at("root", &helm.push().await).await;
    helm.put("root/fleet.yaml", &fleet("old", "app:1"))
        .put("root/data.yaml", &[claim("data")]);
    helm.put("root/chart.yaml", &chart("api", "app:1"));
    helm.put(
        "root/blog.yaml",
        &with_namespace("week-blog", app("blog", "app:1")),
    );
    helm.put("root/wiki.yaml", &[unit("wiki", json!({"wait": true}))]);
    helm.put(
        "wiki/all.yaml",
        &with_namespace("week-wiki", app("wiki", "app:1")),
    );
    helm.follow("root", json!({"wait": true})).await;
    commit().await;

    helm.put("root/fleet.yaml", &fleet("old", "app:2"))
        .put("root/chart.yaml", &chart("api", "app:2"));
    commit().await;
    helm.put("root/fleet.yaml", &fleet("new", "app:2"))
        .put("root/chart.yaml", &chart("gateway", "app:2"));
    commit().await;
    helm.gone("Deployment/old0").await;
    helm.gone("Deployment/week-chart/api").await;
    for (file, namespace) in [
        ("blog", "week-blog"),
        ("wiki", "week-wiki"),
        ("chart", "week-chart"),
    ] {
        helm.repo.remove(&format!("root/{file}.yaml"));
        commit().await;
        let is_going = |it: &Value| it["status"]["phase"] != "Active";
        helm.until(&format!("Namespace/{namespace}"), is_going)
            .await;
    }
    let plans = helm
        .requests()
        .into_iter()
        .filter(|it| it.is_about_plan() && it.is_write());
    assert_eq!(plans.map(|it| it.to_string()).collect::<Vec<_>>(), NONE);
}

#[tokio::test]
async fn warn_reports_what_it_lets_through_and_off_says_nothing() {
    for (name, mode, warns) in [("guard-warn", "warn", true), ("guard-off", "off", false)] {
        let world = World::start_on(local::testing::shared(), name, &["--guard", mode]).await;
        world
            .put("shop/all.yaml", &[claim("data"), service("web")])
            .follow("shop", json!({}))
            .await;
        world.ready_at("shop", &world.push().await).await;
        world
            .ready_at(
                "shop",
                &world.put("shop/all.yaml", &[service("web")]).push().await,
            )
            .await;
        world.gone("PersistentVolumeClaim/data").await;
        let warning = message(&world.round("shop").await, "Warning");
        assert_eq!(
            warning.contains("its data would be lost"),
            warns,
            "{warning}"
        );
    }
}

#[tokio::test]
async fn a_cluster_is_held_with_its_machines_and_a_managed_resource_unless_it_is_orphaned() {
    let world = World::start("machines").await;
    let custom = async |group: &str, kind: &str, name: &str, spec: Value| {
        let plural = format!("{}s", kind.to_lowercase());
        let naming =
            json!({"metadata": {"name": format!("{plural}.{group}")}, "spec": {"group": group}});
        world.kube.apply("test", &with(crd(kind), naming)).await;
        let metadata = json!({"name": name, "namespace": "machines"});
        json!({"apiVersion": format!("{group}/v1"), "kind": kind, "metadata": metadata, "spec": spec})
    };
    let orphaned = json!({"forProvider": {}, "deletionPolicy": "Orphan"});
    let going = [
        custom("cluster.x-k8s.io", "Cluster", "prod", json!({})).await,
        custom("controlplane.cluster.x-k8s.io", "Plane", "prod", json!({})).await,
        custom(
            "cloud.test.example",
            "Disk",
            "destroyed",
            json!({"forProvider": {}}),
        )
        .await,
        custom("cloud.test.example", "Disk", "orphaned", orphaned).await,
    ];
    world
        .put("shop/going.yaml", &going)
        .put("shop/stays.yaml", &[service("web")]);
    world.follow("shop", json!({"retryInterval": "1s"})).await;
    world.ready_at("shop", &world.push().await).await;
    world.repo.remove("shop/going.yaml");
    let unit = world.ready_at("shop", &world.push().await).await;
    assert_has!(
        message(&unit, "Held"),
        "delete Cluster/machines/prod: the cluster would be destroyed",
        "delete Plane/machines/prod: it would take along the workings of Cluster/machines/prod",
        "delete Disk/machines/destroyed: Crossplane would destroy"
    );
    assert_eq!(world.deletes(), ["delete disks/orphaned"]);
}

#[tokio::test]
async fn a_namespace_does_not_take_a_suspended_object_along() {
    let world = World::start("sheltered").await;
    let paused = annotated(
        config_map("paused", "1"),
        "hawser.dev/suspended-until",
        "indefinitely",
    );
    let going = [
        object("Namespace", "sheltered-apps", json!({})),
        inside("sheltered-apps", paused),
    ];
    world
        .put("shop/going.yaml", &going)
        .put("shop/stays.yaml", &[service("web")]);
    world.follow("shop", json!({})).await;
    world.ready_at("shop", &world.push().await).await;
    world.repo.remove("shop/going.yaml");
    world.push().await;
    world
        .plan(
            "shop",
            "ConfigMap/sheltered-apps/paused (it is marked to be kept)",
        )
        .await;
    assert_eq!(world.deletes(), NONE);
}
