use super::prelude::*;
use crate::world::webhook::Webhook;

fn needing(name: &str) -> Value {
    json!({"dependsOn": [{"name": name}], "wait": true})
}

#[tokio::test]
async fn why_follows_dependencies_down_to_the_pod() {
    let world = World::start("why").await;
    let checks = json!({"healthChecks": [{"apiVersion": "apps/v1", "kind": "Deployment", "name": "db", "namespace": "why"}]});
    world
        .put(
            "db/a.yaml",
            &[simulating(deployment("db", "db:404"), "missing-image")],
        )
        .follow("db", checks)
        .await;
    world
        .put("web/a.yaml", &[config_map("web", "1")])
        .follow("web", needing("db"))
        .await;
    world.push().await;
    world.says("db", "Healthy", "Deployment/why/db").await;
    assert_eq!(
        world.reports("web", "DependencyNotReady").await,
        "dependency 'why/db' is not ready"
    );
    world
        .until("Pod/", |pods| pods.to_string().contains("ImagePullBackOff"))
        .await;
    let (code, explanation) = world.run("why web");
    assert_eq!(code, 1);
    assert_has!(
        explanation,
        "Kustomization/why/db",
        "Deployment/why/db",
        "ImagePullBackOff",
        "db:404"
    );
    assert_eq!(world.kube.names("ConfigMap").await, NONE);

    world
        .put("db/a.yaml", &[simulating(job("db", "db:1"), "fail")])
        .follow("db", json!({"wait": true}))
        .await;
    world.push().await;
    assert_has!(world.reports("db", "HealthCheckFailed").await, "Job/why/db");

    world.put("db/a.yaml", &[deployment("db", "db:1")]);
    world.repo.commit("Fix");
    assert_eq!(world.run("reconcile db --with-source").0, 0);
    world.reports("web", "ReconciliationSucceeded").await;
    assert_has!(world.run("tree web").1, "ConfigMap/why/web");
}

#[tokio::test]
async fn a_missing_kind_is_named_and_waited_for() {
    let world = World::start("missing-kind").await;
    world
        .put("shop/a.yaml", &[config_map("old", "1")])
        .follow("shop", json!({"retryInterval": "1s"}))
        .await;
    world.ready_at("shop", &world.push().await).await;
    let revision = world
        .put(
            "shop/a.yaml",
            &[object("Widget", "one", json!({})), config_map("new", "1")],
        )
        .push()
        .await;
    assert_has!(
        world.reports("shop", "ReconciliationFailed").await,
        "no kind Widget"
    );
    assert_eq!(world.kube.names("ConfigMap").await, ["new", "old"]);
    world.kube.apply("test", &crd("Widget")).await;
    world.ready_at("shop", &revision).await;
    assert_eq!(world.kube.names("ConfigMap").await, ["new"]);
}

#[tokio::test]
async fn order_2_a_webhook_that_is_not_up_is_tried_again_soon() {
    let world = World::start("order-2").await;
    let policy = Webhook::start(|object| {
        if object["data"]["key"] == "bad" {
            Err("no bad keys")
        } else {
            Ok(Value::Null)
        }
    });
    policy.set_down(true);
    policy
        .install(
            &world,
            "ValidatingWebhookConfiguration",
            config_map("probe", "1"),
        )
        .await;
    world
        .put("shop/a.yaml", &[config_map("a", "1")])
        .follow("shop", json!({}))
        .await;
    let revision = world.push().await;
    assert_has!(
        world.reports("shop", "ReconciliationFailed").await,
        "failed calling webhook"
    );
    policy.set_down(false);
    world.ready_at("shop", &revision).await;

    let (mark, started) = (world.requests().len(), std::time::Instant::now());
    world
        .put("shop/a.yaml", &[config_map("a", "bad")])
        .push()
        .await;
    world
        .says("shop", "Ready", "denied the request: no bad keys")
        .await;
    // Further passes do not get round the backoff, whose waits are 2 s, 4 s, 8 s and so on.
    for _ in 0..3 {
        let revision = world.push().await;
        world
            .until_unit("shop", |shop| {
                shop["status"]["lastAttemptedRevision"] == revision
            })
            .await;
    }
    let tries = world.object_requests(mark).len();
    assert!(
        tries as u32 <= (started.elapsed().as_secs() + 2).ilog2(),
        "{tries} tries"
    );
}

#[tokio::test]
async fn order_3_a_fix_supersedes_the_wait_and_an_unrelated_commit_does_not() {
    let world = World::start("order-3").await;
    world.put(
        "shop/a.yaml",
        &[simulating(deployment("web", "app:1"), "hang")],
    );
    world
        .follow("shop", json!({"wait": true, "timeout": "30m"}))
        .await;
    world.push().await;
    world
        .says("shop", "Healthy", "waiting for Deployment/order-3/web")
        .await;

    world.repo.write("README.md", "news");
    let stuck = world.push().await;
    let shop = world
        .until_unit("shop", |shop| {
            shop["status"]["lastAttemptedRevision"] == stuck
        })
        .await;
    assert_eq!(condition(&shop, "Ready")["status"], "Unknown");
    assert_eq!(shop["status"]["history"].as_array().unwrap().len(), 1);

    let shop = world
        .ready_at(
            "shop",
            &world
                .put("shop/a.yaml", &[deployment("web", "app:2")])
                .push()
                .await,
        )
        .await;
    let earlier = &shop["status"]["history"][1];
    assert_eq!(
        (
            &earlier["metadata"]["revision"],
            &earlier["lastReconciledStatus"]
        ),
        (&json!(stuck), &json!("HealthCheckCanceled"))
    );
    world
        .event("shop", &format!("revision {stuck} was superseded"))
        .await;
}

#[tokio::test]
async fn order_4_a_chain_moves_on_events() {
    let world = World::start("order-4").await;
    let names = ["a", "b", "c", "d", "e"];
    let put =
        |name: &str, image: &str| world.put(&format!("{name}/a.yaml"), &[deployment(name, image)]);
    for (index, name) in names.iter().enumerate() {
        let spec = if index == 0 {
            json!({"wait": true})
        } else {
            needing(names[index - 1])
        };
        put(name, "app:1").follow(name, spec).await;
    }
    let first = world.push().await;
    for name in names {
        world.ready_at(name, &first).await;
    }
    let states = |from: usize| -> Vec<String> {
        let line = |entry: &Value| {
            format!("{} {}", entry["unit"], entry["state"])
                .replace("Kustomization/order-4/", "")
                .replace('"', "")
        };
        world.controller.logged("reported")[from..]
            .iter()
            .map(line)
            .collect()
    };

    let mark = states(0).len();
    world.ready_at("e", &put("e", "app:2").push().await).await;
    assert!(
        states(mark).iter().all(|state| state.starts_with("e ")),
        "{:?}",
        states(mark)
    );

    let mark = world.controller.log().len();
    for name in names {
        put(name, "app:3");
    }
    world.ready_at("e", &world.push().await).await;
    let log = world.controller.log().split_off(mark);
    let position = |parts: [String; 2]| {
        log.lines()
            .position(|line| parts.iter().all(|part| line.contains(part)))
            .unwrap()
    };
    let steps = names.map(|name| {
        let unit = format!("Kustomization/order-4/{name}\"");
        [
            position([unit.clone(), "\"changed\"".into()]),
            position([unit, "\"state\":\"ready\"".into()]),
        ]
    });
    assert!(steps.as_flattened().is_sorted(), "{log}");
}

#[tokio::test]
async fn order_5_teardown_runs_in_reverse() {
    let world = World::start("order-5").await;
    let resource = with(
        config_map("resource", "1"),
        json!({"metadata": {"finalizers": ["test.example/operator"]}}),
    );
    world
        .put("operator/a.yaml", &[deployment("operator", "app:1")])
        .put("app/a.yaml", &[resource]);
    world.put(
        "root/units.yaml",
        &[
            unit("operator", json!({})),
            unit("app", needing("operator")),
        ],
    );
    world
        .put("root/a.yaml", &[config_map("other", "1")])
        .follow("root", json!({}))
        .await;
    world.ready_at("app", &world.push().await).await;

    world
        .repo
        .remove("root/units.yaml")
        .remove("app")
        .remove("operator");
    world.push().await;
    world.says("app", "Ready", "still terminating").await;
    world
        .says(
            "operator",
            "Ready",
            "Kustomization/order-5/app depends on it",
        )
        .await;
    world
        .ready_at(
            "root",
            &world
                .put("root/a.yaml", &[config_map("other", "2")])
                .push()
                .await,
        )
        .await;
    assert_eq!(world.deletes(), ["delete configmaps/resource"]);

    world
        .kube
        .patch(
            "test",
            "ConfigMap/resource",
            json!({"metadata": {"finalizers": null}}),
        )
        .await;
    world.gone("Deployment/operator").await;
    world
        .until_unit("root", |root| {
            inventory(root) == ["order-5_other__ConfigMap"]
        })
        .await;
}

#[tokio::test]
async fn expressions_judge_health_and_dependencies() {
    let world = World::start("cel").await;
    let rule = |current: &str| {
        let rule = json!({"apiVersion": "silo.test.example/v1", "kind": "Silo", "current": current, "failed": "status.state == 'Lost'"});
        json!({"wait": true, "healthCheckExprs": [rule]})
    };
    world.put(
        "store/a.yaml",
        &[crd("Silo"), object("Silo", "logs", json!({}))],
    );
    world.follow("store", rule("status.state == 'Made'")).await;
    let gate = json!({"name": "store", "readyExpr": "dep.metadata.annotations.release == self.metadata.name"});
    world
        .put("web/a.yaml", &[config_map("web", "1")])
        .follow("web", json!({"dependsOn": [gate]}))
        .await;
    let revision = world.push().await;
    world.says("store", "Healthy", "there is no 'status'").await;
    world
        .kube
        .patch(
            "operator",
            "Silo/logs",
            json!({"status": {"state": "Lost"}}),
        )
        .await;
    world.reports("store", "HealthCheckFailed").await;

    let release = |name: &str| json!({"metadata": {"annotations": {"release": name}}});
    world
        .kube
        .patch("test", "Kustomization/store", release("other"))
        .await;
    world
        .says(
            "web",
            "Ready",
            "dependency 'cel/store' is not ready according to readyExpr",
        )
        .await;
    world
        .kube
        .patch("test", "Kustomization/store", release("web"))
        .await;
    world.ready_at("web", &revision).await;

    world
        .kube
        .patch(
            "operator",
            "Silo/logs",
            json!({"status": {"state": "Done"}}),
        )
        .await;
    world
        .says("store", "Healthy", "current does not hold")
        .await;
    world.follow("store", rule("status.state == 'Done'")).await;
    world.ready_at("store", &revision).await;
    world.follow("store", rule("status.")).await;
    world.reports("store", "InvalidCELExpression").await;
}

#[tokio::test]
async fn the_old_api_versions_work_with_their_own_fields() {
    let world = World::start("old-versions").await;
    for version in ["v1beta1", "v1beta2"] {
        let merge = object(
            "ConfigMap",
            version,
            json!({"metadata": {"namespace": "old-versions"}, "data": {"merged": "1"}}),
        );
        let patch = json!({"target": {"kind": "ConfigMap", "name": version}, "patch": [{"op": "add", "path": "/data/added", "value": "1"}]});
        let spec = json!({"validation": "client", "patchesStrategicMerge": [merge], "patchesJson6902": [patch]});
        let old = with(
            unit(version, spec),
            json!({"apiVersion": format!("kustomize.toolkit.fluxcd.io/{version}")}),
        );
        world
            .put(&format!("{version}/a.yaml"), &[config_map(version, "1")])
            .kube
            .apply("test", &old)
            .await;
        let unit = world.ready_at(version, &world.push().await).await;
        assert_has!(
            message(&unit, "Warning"),
            "spec.validation",
            "move its entries to spec.patches"
        );
        let data = world.kube.get(&format!("ConfigMap/{version}")).await["data"].take();
        assert_eq!(data, json!({"key": "1", "merged": "1", "added": "1"}));
    }
}
