use super::prelude::*;
use crate::world::webhook::Webhook;

fn set_image(image: &str) -> Value {
    json!({"spec": {"template": {"spec": {"containers": [{"name": "main", "image": image}]}}}})
}

#[tokio::test]
async fn a_field_that_git_sets_is_restored_at_once_and_an_added_one_at_the_interval() {
    let world = World::start("drift").await;
    let env = json!({"env": [{"name": "A", "value": "1"}, {"name": "B", "value": "$(A)"}]});
    world.put(
        "shop/a.yaml",
        &[
            config_map("prices", "1"),
            service("web"),
            workload("Deployment", "web", env.clone()),
        ],
    );
    world.follow("shop", json!({})).await;
    world.ready_at("shop", &world.push().await).await;

    world
        .kube
        .patch(
            "kubectl-edit",
            "ConfigMap/prices",
            json!({"data": {"key": "2", "added": "1"}}),
        )
        .await;
    let prices = world
        .until("ConfigMap/prices", |live| live["data"]["key"] == "1")
        .await;
    assert_eq!(prices["data"]["added"], "1");
    world
        .event("shop", "ConfigMap/drift/prices configured (drift undone)")
        .await;

    world.kube.delete("Service/web").await;
    world
        .until("Service/web", |live| owner(live) == "shop")
        .await;
    world
        .kube
        .patch("test", "Service/web", json!({"metadata": {"labels": null}}))
        .await;
    world
        .until("Service/web", |live| owner(live) == "shop")
        .await;

    let mut reordered = world.kube.get("Deployment/web").await["spec"].take();
    reordered["template"]["spec"]["containers"][0]["env"]
        .as_array_mut()
        .unwrap()
        .reverse();
    world
        .kube
        .patch("test", "Deployment/web", json!({"spec": reordered}))
        .await;
    world
        .until("Deployment/web", |live| {
            container(live)["env"] == env["env"]
        })
        .await;

    world.follow("shop", json!({"interval": "1s"})).await;
    for _ in 0..2 {
        world
            .until("ConfigMap/prices", |live| {
                live["data"] == json!({"key": "1"})
            })
            .await;
        world
            .kube
            .patch(
                "kubectl-edit",
                "ConfigMap/prices",
                json!({"data": {"added": "2"}}),
            )
            .await;
    }
}

#[tokio::test]
async fn a_job_that_its_ttl_removed_waits_for_the_next_round() {
    let world = World::start("ttl").await;
    let brief = with(
        job("brief", "app:1"),
        json!({"spec": {"ttlSecondsAfterFinished": 0}}),
    );
    let once = switched(
        with(brief.clone(), json!({"metadata": {"name": "once"}})),
        "ssa",
        "IfNotPresent",
    );
    world
        .put("shop/a.yaml", &[brief, once, config_map("a", "1")])
        .follow("shop", json!({"wait": true}))
        .await;
    world.ready_at("shop", &world.push().await).await;
    world.gone("Job/brief").await;
    world.gone("Job/once").await;
    // Undoing this takes a pass, which would recreate the Job if it were going to.
    world.kube.delete("ConfigMap/a").await;
    world.until("ConfigMap/a", |live| !live.is_null()).await;
    let creations = || {
        world
            .object_requests(0)
            .iter()
            .filter(|r| r.starts_with("patch jobs/"))
            .count()
    };
    assert_eq!(creations(), 2);
    world.round("shop").await;
    assert_eq!(creations(), 4);
}

#[tokio::test]
async fn a_fight_is_reported_with_the_other_writer_s_name() {
    let world = World::start("fight").await;
    world
        .put("shop/a.yaml", &[config_map("prices", "1")])
        .follow("shop", json!({}))
        .await;
    world.ready_at("shop", &world.push().await).await;
    for _ in 0..7 {
        world
            .kube
            .patch(
                "rival-operator",
                "ConfigMap/prices",
                json!({"data": {"key": "2"}}),
            )
            .await;
        world
            .until("ConfigMap/prices", |live| live["data"]["key"] == "1")
            .await;
    }
    let shop = world
        .says(
            "shop",
            "Contested",
            "rival-operator keeps changing ConfigMap/fight/prices",
        )
        .await;
    assert_eq!(condition(&shop, "Ready")["status"], "True");
}

#[tokio::test]
async fn a_suspension_survives_the_parent_s_sync_shows_and_ends_by_itself() {
    let world = World::start("suspend").await;
    let commit = async |value: &str| {
        world.put(
            "root/a.yaml",
            &[
                unit("shop", json!({})),
                config_map("edited", value),
                config_map("other", value),
            ],
        );
        world
            .put("shop/a.yaml", &[config_map("child", value)])
            .push()
            .await
    };
    world.follow("root", json!({})).await;
    world.ready_at("shop", &commit("1").await).await;
    assert_eq!(world.run("suspend configmap/edited --for 2h").0, 0);
    assert_eq!(world.run("suspend ks/shop --for 2h").0, 0);
    world.says("shop", "Paused", "suspended until").await;
    world
        .says(
            "root",
            "Paused",
            "ConfigMap/suspend/edited is suspended until",
        )
        .await;
    world
        .kube
        .patch(
            "kubectl-edit",
            "ConfigMap/edited",
            json!({"data": {"key": "by hand"}}),
        )
        .await;

    let revision = commit("2").await;
    world.ready_at("root", &revision).await;
    world.round("root").await;
    let value =
        async |name: &str| world.kube.get(&format!("ConfigMap/{name}")).await["data"]["key"].take();
    assert_eq!(
        [
            value("edited").await,
            value("child").await,
            value("other").await
        ],
        ["by hand", "1", "2"]
    );
    assert_has!(world.run("get").1, "ConfigMap/suspend/edited", "until");

    world.run("suspend configmap/edited --for 1s");
    world.run("suspend ks/shop --for 1s");
    world
        .until("ConfigMap/edited", |live| live["data"]["key"] == "2")
        .await;
    assert!(condition(&world.ready_at("shop", &revision).await, "Paused").is_null());
}

/// Ten rounds and a restart without the seal, so that a dry run has to judge each object.
async fn assert_settled(world: &mut World) {
    let mark = world.requests().len();
    for _ in 0..10 {
        world.round("shop").await;
    }
    world.controller.kill();
    world
        .kube
        .patch_at(
            "test",
            "Kustomization/shop",
            "/status",
            json!({"status": {"history": null}}),
        )
        .await;
    world.controller.resume();
    world.round("shop").await;
    let requests = world.object_requests(mark);
    assert!(
        requests
            .iter()
            .any(|request| request.starts_with("dry-run")),
        "{requests:?}"
    );
    assert!(
        requests
            .iter()
            .all(|r| r.starts_with("dry-run") || r.starts_with("get")),
        "{requests:?}"
    );
}

#[tokio::test]
async fn drift_1_another_spelling_of_a_value_is_no_drift() {
    let mut world = World::start("drift-1").await;
    let database = |cpu: &str| {
        let probe = json!({"initialDelaySeconds": 0, "tcpSocket": {"port": 80}});
        let container = json!({"resources": {"limits": {"cpu": cpu, "memory": "3072Mi"}}, "readinessProbe": probe, "ports": [{"containerPort": 80}]});
        let volume = json!({"metadata": {"name": "data"}, "spec": claim("data")["spec"]});
        with(
            workload("StatefulSet", "db", container),
            json!({"spec": {"volumeClaimTemplates": [volume]}}),
        )
    };
    world
        .put("shop/a.yaml", &[database("1000m")])
        .follow("shop", json!({"wait": true}))
        .await;
    world.ready_at("shop", &world.push().await).await;
    assert_settled(&mut world).await;
    world
        .ready_at(
            "shop",
            &world.put("shop/a.yaml", &[database("1500m")]).push().await,
        )
        .await;
    assert_eq!(
        container(&world.kube.get("StatefulSet/db").await)["resources"]["limits"]["cpu"],
        "1500m"
    );
}

#[tokio::test]
async fn drift_3_the_rules_of_an_aggregated_role_are_the_cluster_s() {
    let mut world = World::start("drift-3").await;
    let aggregation =
        json!({"aggregationRule": {"clusterRoleSelectors": [{"matchLabels": {"drift-3": "yes"}}]}});
    let rules = json!([{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}]);
    let roles = |note: &str| {
        [
            object("ClusterRole", "drift-3-without", aggregation.clone()),
            object(
                "ClusterRole",
                "drift-3-empty",
                with(aggregation.clone(), json!({"rules": []})),
            ),
            object(
                "ClusterRole",
                "drift-3-part",
                json!({"metadata": {"labels": {"drift-3": "yes"}}, "rules": rules}),
            ),
        ]
        .map(|role| annotated(role, "note", note))
    };
    world
        .put("shop/a.yaml", &roles("1"))
        .follow("shop", json!({}))
        .await;
    world.ready_at("shop", &world.push().await).await;
    let mut version = Value::Null;
    for name in ["ClusterRole/drift-3-without", "ClusterRole/drift-3-empty"] {
        version =
            world.until(name, |role| role["rules"] == rules).await["metadata"]["resourceVersion"]
                .take();
    }
    assert_settled(&mut world).await;

    world
        .ready_at("shop", &world.put("shop/a.yaml", &roles("2")).push().await)
        .await;
    let changes = world
        .kube
        .changes_since("ClusterRole/drift-3-empty", &version)
        .await;
    assert!(
        !changes.is_empty() && changes.iter().all(|role| role["rules"] == rules),
        "{changes:?}"
    );
}

#[tokio::test]
async fn drift_4_a_key_removed_from_string_data_goes() {
    let mut world = World::start("drift-4").await;
    let secret = |data: Value| [object("Secret", "login", json!({"stringData": data}))];
    world
        .put("shop/a.yaml", &secret(json!({"a": "1", "b": "2"})))
        .follow("shop", json!({}))
        .await;
    world.ready_at("shop", &world.push().await).await;
    world
        .ready_at(
            "shop",
            &world
                .put("shop/a.yaml", &secret(json!({"a": "1"})))
                .push()
                .await,
        )
        .await;
    assert_eq!(
        world.kube.get("Secret/login").await["data"],
        json!({"a": "MQ=="})
    );
    assert_settled(&mut world).await;
}

#[tokio::test]
async fn drift_5_injected_fields_are_no_drift() {
    let mut world = World::start("drift-5").await;
    let injector = Webhook::start(|web| {
        let containers = web["spec"]["template"]["spec"]["containers"]
            .as_array()
            .unwrap();
        let sidecar = json!({"name": "sidecar", "image": "proxy:1"});
        let add =
            json!([{"op": "add", "path": "/spec/template/spec/containers/-", "value": sidecar}]);
        Ok(if containers.len() == 1 {
            add
        } else {
            Value::Null
        })
    });
    injector
        .install(
            &world,
            "MutatingWebhookConfiguration",
            deployment("probe", "app:1"),
        )
        .await;
    let entry = |name: &str| {
        let config = json!({"url": "https://127.0.0.1:1/", "caBundle": ""});
        json!({"name": format!("{name}.test.example"), "clientConfig": config, "admissionReviewVersions": ["v1"], "sideEffects": "None"})
    };
    let checks = object(
        "ValidatingWebhookConfiguration",
        "drift-5",
        json!({"webhooks": (["a", "b", "c"].map(entry))}),
    );
    world
        .put("shop/a.yaml", &[deployment("web", "app:1"), checks])
        .follow("shop", json!({}))
        .await;
    world.ready_at("shop", &world.push().await).await;
    assert_eq!(
        world.kube.get("Deployment/web").await["spec"]["template"]["spec"]["containers"][1]["name"],
        "sidecar"
    );

    let mark = world.requests().len();
    let filled = ["a", "b", "c"]
        .map(|name| with(entry(name), json!({"clientConfig": {"caBundle": "Y2E="}})));
    world
        .kube
        .patch(
            "cainjector",
            "ValidatingWebhookConfiguration/drift-5",
            json!({"webhooks": filled}),
        )
        .await;
    assert_settled(&mut world).await;
    assert!(
        !world
            .object_requests(mark)
            .iter()
            .any(|request| request.starts_with("patch"))
    );

    world
        .kube
        .patch("kubectl-set", "Deployment/web", set_image("app:9"))
        .await;
    world
        .until("Deployment/web", |web| container(web)["image"] == "app:1")
        .await;
}

/// The test plays the autoscaler's part, since no metrics exist.
#[tokio::test]
async fn drift_2_an_autoscaler_s_count_is_kept_or_named() {
    let world = World::start("drift-2").await;
    let sized =
        |name: &str, image: &str| with(deployment(name, image), json!({"spec": {"replicas": 3}}));
    let scaler = |name: &str| {
        let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": name});
        object(
            "HorizontalPodAutoscaler",
            name,
            json!({"spec": {"maxReplicas": 9, "scaleTargetRef": target}}),
        )
    };
    let names = ["ignored", "strict", "dropped", "late"];
    world.put("shop/a.yaml", &names.map(|name| sized(name, "app:1")));
    world.put("shop/b.yaml", &["ignored", "strict", "dropped"].map(scaler));
    let rule =
        json!({"paths": ["/spec/replicas"], "target": {"kind": "Deployment", "name": "ign.*"}});
    world.follow("shop", json!({"ignore": [rule]})).await;
    world.ready_at("shop", &world.push().await).await;
    let replicas = async |name: &str| {
        world.kube.get(&format!("Deployment/{name}")).await["spec"]["replicas"].take()
    };
    assert_eq!(replicas("ignored").await, 3);

    for name in ["Deployment/ignored", "Deployment/strict"] {
        world
            .kube
            .patch_at(
                "kube-controller-manager",
                name,
                "/scale",
                json!({"spec": {"replicas": 7}}),
            )
            .await;
    }
    world
        .says("shop", "Warning", "HorizontalPodAutoscaler/drift-2/strict")
        .await;
    world.round("shop").await;
    assert_eq!(
        [replicas("ignored").await, replicas("strict").await],
        [7, 3]
    );

    let unsized_ = |name| deployment(name, "app:2");
    let changed = [
        sized("ignored", "app:2"),
        sized("strict", "app:1"),
        unsized_("dropped"),
        unsized_("late"),
        scaler("late"),
    ];
    world
        .ready_at("shop", &world.put("shop/a.yaml", &changed).push().await)
        .await;
    assert_eq!(
        container(&world.kube.get("Deployment/ignored").await)["image"],
        "app:2"
    );
    assert_eq!(
        [
            replicas("ignored").await,
            replicas("dropped").await,
            replicas("late").await
        ],
        [7, 3, 3]
    );

    world.follow("shop", json!({})).await;
    world
        .until("Deployment/ignored", |live| live["spec"]["replicas"] == 3)
        .await;
}
