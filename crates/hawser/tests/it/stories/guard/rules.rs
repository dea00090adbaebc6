//! Guard resources: rules, freezes, and changes to the Guards themselves.

use super::super::helm::{Helm, app, hook, refused, release};
use super::super::prelude::*;
use super::{enforce, guard, inside, is_unheld, name};

#[tokio::test]
async fn with_a_deny_all_guard_no_route_deletes_a_managed_object() {
    let helm = Helm::start("deny-all").await;
    enforce(&helm, &guard(&helm, "all", &[("deny", "true")])).await;
    let map = |name| config_map(name, "1");
    let remedied = json!({"upgrade": {"remediation": {"remediateLastFailure": true}}});
    helm.put("pruned/all.yaml", &[map("stays"), map("pruned")]);
    helm.put("forced/all.yaml", &[job("forced", "app:1")]);
    helm.put("deleted/all.yaml", &[map("deleted")]);
    let revision = helm.push().await;
    for unit in ["pruned", "forced", "deleted"] {
        helm.follow(unit, json!({"force": true})).await;
        helm.ready_at(unit, &revision).await;
    }
    helm.want("upgraded", &[map("upgraded"), map("rest")], json!({}))
        .await;
    helm.want("rolled-back", &[map("first")], remedied.clone())
        .await;
    helm.want("uninstalled", &[map("uninstalled")], json!({}))
        .await;
    for release in ["upgraded", "rolled-back", "uninstalled"] {
        helm.ready_as(release, 1).await;
    }

    helm.put("pruned/all.yaml", &[map("stays")]);
    helm.put("forced/all.yaml", &[job("forced", "app:2")])
        .push()
        .await;
    helm.kube.delete("Kustomization/deleted").await;
    helm.want("upgraded", &[map("rest")], json!({})).await;
    let failing = hook(simulating(job("hook", "check:1"), "fail"), "post-upgrade");
    let cleans_up = with(remedied, json!({"upgrade": {"cleanupOnFail": true}}));
    helm.want(
        "rolled-back",
        &[map("first"), map("rolled-back"), failing],
        cleans_up,
    )
    .await;
    helm.kube.delete("HelmRelease/uninstalled").await;
    for unit in [
        "pruned",
        "forced",
        "deleted",
        "upgraded",
        "rolled-back",
        "uninstalled",
    ] {
        let plan = helm.plan(unit, "Guard/deny-all-all denies it").await;
        assert_eq!(plan["status"]["phase"], "Denied");
        assert_has!(plan["spec"]["steps"][0]["subject"].as_str().unwrap(), unit);
        let (code, said) = helm.run(&format!("approve {}", name(&plan)));
        assert!(
            code == 2 && said.contains("no approval lifts that"),
            "{said}"
        );
    }
    let mut deletes = helm.requests();
    deletes.retain(|it| it.verb.starts_with("delete") && it.name != "hook" && !it.is_about_plan());
    assert_eq!(
        deletes.iter().map(|it| it.to_string()).collect::<Vec<_>>(),
        NONE
    );

    // The same audit log shows each of them once the Guard is gone.
    helm.kube.delete("Guard/deny-all-all").await;
    for name in [
        "pruned",
        "deleted",
        "upgraded",
        "rolled-back",
        "uninstalled",
    ] {
        helm.gone(&format!("ConfigMap/{name}")).await;
        let request = format!("delete configmaps/{name}");
        helm.until("ConfigMap/stays", |_| helm.deletes().contains(&request))
            .await;
    }
    helm.until("Job/forced", |it| container(it)["image"] == "app:2")
        .await;
    helm.no_plans().await;
}

#[tokio::test]
async fn rules_lift_and_add_and_a_namespace_is_no_way_around_them() {
    let world = World::start("ruled").await;
    let rules = [
        ("allow", "object.name == 'cache'"),
        ("hold", "object.labels[?'tier'].orValue('') == 'gold'"),
        ("deny", "object.kind == 'Secret' && cluster == 'in-cluster'"),
    ];
    enforce(&world, &guard(&world, "rules", &rules)).await;
    let gold = with(
        service("gold"),
        json!({"metadata": {"labels": {"tier": "gold"}}}),
    );
    let key = object(
        "Secret",
        "key",
        json!({"stringData": {"key": "hunter2-of-ruled"}}),
    );
    let vault = object("Namespace", "ruled-vault", json!({}));
    let going = [
        claim("cache"),
        gold,
        service("plain"),
        vault,
        inside("ruled-vault", key),
    ];
    world
        .put("shop/going.yaml", &going)
        .put("shop/stays.yaml", &[config_map("stays", "1")]);
    world.follow("shop", json!({})).await;
    world.ready_at("shop", &world.push().await).await;

    world.repo.remove("shop/going.yaml");
    world.push().await;
    let plan = world
        .plan(
            "shop",
            "it would take along Secret/ruled-vault/key, and Guard/ruled-rules denies it",
        )
        .await;
    assert!(!plan.to_string().contains("hunter2"));
    world.gone("Service/plain").await;
    world.gone("PersistentVolumeClaim/cache").await;
    world.approve(&plan).await;
    world.gone("Service/gold").await;
    let rest = world.plan("shop", "2 to delete").await;
    assert_eq!(rest["status"]["phase"], "Denied");
    // The audit log has a request only after its answer.
    world.round("shop").await;
    assert_eq!(world.deletes().len(), 3);
}

#[tokio::test]
async fn a_commit_cannot_weaken_or_remove_a_guard_unasked() {
    let helm = Helm::start("weakened").await;
    let strict = guard(&helm, "keep", &[("hold", "object.name == 'precious'")]);
    let commit = async |objects: &[Value]| helm.put("shop/all.yaml", objects).push().await;
    let (stays, precious) = (config_map("stays", "1"), config_map("precious", "1"));
    helm.follow("shop", json!({"wait": true})).await;
    let all = [
        strict.clone(),
        stays.clone(),
        precious.clone(),
        claim("data"),
    ];
    helm.ready_at("shop", &commit(&all).await).await;
    let stricter = guard(
        &helm,
        "keep",
        &[
            ("hold", "object.name == 'precious'"),
            ("deny", "object.name == 'x'"),
        ],
    );
    let all = [stricter, stays.clone(), precious.clone(), claim("data")];
    helm.ready_at("shop", &commit(&all).await).await;

    let lift = guard(&helm, "lift", &[("allow", "true")]);
    commit(&[guard(&helm, "keep", &[]), lift.clone(), stays.clone()]).await;
    let plan = helm
        .plan("shop", "a new rule would lift the default guard")
        .await;
    assert_has!(
        plan["spec"].to_string(),
        "a rule that holds or denies would go",
        "- spec.rules[0].verdict: hold"
    );
    commit(&all[1..]).await;
    helm.plan("shop", "delete Guard/weakened-keep").await;
    helm.ready_at("shop", &commit(&all).await).await;
    is_unheld(&helm, "shop").await;

    helm.want("sneaky", &[lift], json!({})).await;
    helm.plan("sneaky", "create Guard/weakened-lift").await;
    assert!(helm.kube.get("Guard/weakened-lift").await.is_null());
    assert_eq!(helm.deletes(), NONE);

    let revision = commit(&[strict, stays, precious, claim("data")]).await;
    helm.approve(&helm.plan("shop", "update Guard/weakened-keep").await)
        .await;
    helm.ready_at("shop", &revision).await;
}

#[tokio::test]
async fn a_freeze_holds_a_commit_as_one_plan_and_still_undoes_drift() {
    let mut helm = Helm::start("frozen").await;
    let secret = |value: &str| object("Secret", "key", json!({"stringData": {"key": value}}));
    let all = |image: &str, password: &str| {
        vec![
            deployment("web", image),
            config_map("same", "1"),
            secret(password),
        ]
    };
    helm.put("shop/all.yaml", &all("app:1", "first-password"))
        .follow("shop", json!({}))
        .await;
    helm.ready_at("shop", &helm.push().await).await;
    let chart = |value: &str| {
        [
            config_map("of-chart", value),
            config_map("random", "{{ randAlpha 8 }}"),
        ]
    };
    helm.kube
        .apply("test", &release("web", &chart("1"), json!({})))
        .await;
    helm.ready_as("web", 1).await;
    let freeze = |schedule: &str, duration: &str| {
        let freeze = json!({"schedule": schedule, "duration": duration, "match": "unit.namespace == 'frozen'", "reason": "audit"});
        object("Guard", "frozen", json!({"spec": {"freezes": [freeze]}}))
    };
    enforce(&helm, &freeze("0 0 1 1 *", "20000h")).await;

    let mut next = all("app:2", "second-password");
    next.extend([
        object("Namespace", "frozen-new", json!({})),
        inside("frozen-new", service("new")),
    ]);
    helm.put("shop/all.yaml", &next).push().await;
    let plan = helm.plan("shop", "2 to update, 2 to create").await;
    assert_has!(
        helm.reports("shop", "Held").await,
        "Guard/frozen freezes it until",
        "audit"
    );
    let shown = helm.run(&format!("plans {}", name(&plan))).1;
    assert_has!(
        shown,
        "- spec.template.spec.containers[0].image: app:1",
        "+ data.key: (hidden)"
    );
    assert!(
        !shown.contains("password") && !shown.contains("cGFzc3dvcm"),
        "{shown}"
    );
    helm.kube
        .patch(
            "kubectl",
            "ConfigMap/same",
            json!({"data": {"key": "edited"}}),
        )
        .await;
    helm.until("ConfigMap/same", |it| it["data"]["key"] == "1")
        .await;
    assert_eq!(
        container(&helm.kube.get("Deployment/web").await)["image"],
        "app:1"
    );

    // A step with a secret value keeps its id through another commit and a restart.
    helm.repo.write("README.md", "Hello");
    let revision = helm.push().await;
    helm.controller.kill();
    helm.controller.resume();
    helm.round("shop").await;
    helm.approve(&plan).await;
    helm.ready_at("shop", &revision).await;

    helm.want("web", &chart("2"), json!({})).await;
    let plan = helm.plan("web", "+ data.key: 2").await;
    assert_eq!(helm.history("web").await, ["deployed"]);
    helm.approve(&plan).await;
    helm.ready_as("web", 2).await;

    // Helm would apply a chart's CRDs before it renders.
    let definition = "CustomResourceDefinition/icicles.icicle.test.example";
    let with_kind = app("2.0.0").file("crds/a.yaml", crd("Icicle").to_string());
    helm.publish(&with_kind).await;
    let newer = json!({"chart": {"spec": {"version": "2.0.0"}}});
    helm.want("kinds", &[object("Icicle", "one", json!({}))], newer)
        .await;
    let plan = helm.plan("kinds", &format!("create {definition}")).await;
    assert!(helm.kube.get(definition).await.is_null());
    helm.approve(&plan).await;
    helm.ready_as("kinds", 1).await;

    // Going back is no change, though it deletes what the failed upgrade brought.
    let failing = [&chart("3")[..], &[config_map("brought", "1"), refused()]].concat();
    helm.want(
        "web",
        &failing,
        json!({"upgrade": {"remediation": {"remediateLastFailure": true}}}),
    )
    .await;
    helm.approve(&helm.plan("web", "create ConfigMap/frozen/brought").await)
        .await;
    helm.has("web", "Ready", "RollbackSucceeded").await;
    helm.gone("ConfigMap/brought").await;

    // A window that is about to end lets the next commit through by itself.
    let revision = helm
        .put("shop/more.yaml", &[config_map("late", "1")])
        .push()
        .await;
    helm.plan("shop", "create ConfigMap/frozen/late").await;
    let now = jiff::Timestamp::now().to_zoned(jiff::tz::TimeZone::UTC);
    let schedule = format!("{} {} * * *", now.minute(), now.hour());
    enforce(&helm, &freeze(&schedule, &format!("{}s", now.second() + 3))).await;
    helm.ready_at("shop", &revision).await;
    helm.no_plans().await;
}
