//! The command line on Applications, with the controller running.

use api::argo::names::RESOURCES_FINALIZER;
use engine::health::{items, text};

use super::{
    app_where, application, cascading, cluster_secret, follow, in_state, marked, push_to, refresh,
    register, says, synced,
};
use crate::stories::guard::{enforce, guard};
use crate::stories::prelude::*;

fn manual() -> Value {
    json!({"syncPolicy": {"automated": null}})
}

#[tokio::test]
async fn an_application_is_shown_synced_pruned_and_approved_from_the_command_line() {
    let world = World::start("argo-cli").await;
    world.put(
        "shop/web.yaml",
        &[deployment("web", "app:1"), config_map("prices", "1")],
    );
    world.put("shop/old.yaml", &[config_map("banner", "1"), claim("data")]);
    let commit = world.repo.commit("Open the shop");
    follow(&world, "shop", manual()).await;
    in_state(&world, "shop", "OutOfSync Missing").await;
    let (code, listed) = world.run("get apps");
    assert_eq!(code, 1);
    assert_eq!(
        Vec::from_iter(listed.lines()),
        [
            "NAMESPACE  NAME              READY  REVISION  MESSAGE",
            "argo-cli   application/shop  False  -         OutOfSync and Missing",
        ]
    );
    assert_has!(
        world.run("why shop").1,
        "  its object Deployment/argo-cli/web does not exist\n"
    );

    let (code, said) = world.run("reconcile shop");
    assert_eq!(code, 0, "{said}");
    assert_has!(
        said,
        &format!("Application/argo-cli/shop is ready at {commit}\n")
    );
    let app = synced(&world, "shop", &commit).await;
    assert_eq!(
        app["status"]["history"][0]["initiatedBy"]["username"],
        "hawser-cli"
    );
    let (code, listed) = world.run("get app/shop");
    assert_eq!(code, 0);
    assert_has!(
        listed,
        &format!("True   {}  Synced and Healthy", &commit[..8])
    );

    // It fetches by itself, and deletes only when it is asked to.
    world.repo.remove("shop/old.yaml");
    let commit = world.repo.commit("Tidy up");
    let (code, said) = world.run("reconcile shop");
    assert_eq!(code, 1, "{said}");
    assert_has!(
        said,
        "  its object ConfigMap/argo-cli/banner is to be pruned\n"
    );
    let tree = [
        "Application/argo-cli/shop  Failed: OutOfSync and Healthy",
        "├── ConfigMap/argo-cli/banner  Ready, to be pruned",
        "├── ConfigMap/argo-cli/prices  Ready",
        "├── Deployment/argo-cli/web  Ready",
        "└── PersistentVolumeClaim/argo-cli/data  Ready, to be pruned",
    ];
    assert_eq!(world.run("tree shop"), (1, tree.join("\n") + "\n"));
    assert_eq!(world.deletes(), NONE);
    let (code, said) = world.run("reconcile shop --prune");
    assert_eq!(code, 1, "{said}");
    assert_has!(said, "Held: ", "its data would be lost");
    world.gone("ConfigMap/banner").await;
    let plan = world.plan("shop", "its data would be lost").await;
    assert_has!(
        world.run("plans").1,
        "application/shop",
        "Waiting",
        "1 to delete"
    );
    assert_has!(
        world.run("plans app/shop").1,
        "- delete PersistentVolumeClaim/argo-cli/data",
        &commit
    );
    world.approve(&plan).await;
    synced(&world, "shop", &commit).await;
    world
        .until("History/", |pages| pages.to_string().contains("approvals"))
        .await;
    let (_, history) = world.run("history app/shop");
    assert_has!(
        history,
        "Open the shop",
        "Tidy up",
        "Deployment/argo-cli/web created",
        "approved "
    );

    let rule = ("hold", "action == 'create' && object.name == 'offers'");
    enforce(&world, &guard(&world, "offers", &[rule])).await;
    world.put("shop/offers.yaml", &[config_map("offers", "1")]);
    let commit = world.repo.commit("Add offers");
    let (code, said) = world.run("reconcile shop");
    assert_eq!(code, 1, "{said}");
    assert_has!(said, "Held: ", "create ConfigMap/argo-cli/offers");
    assert!(!said.contains("The time to wait is over"), "{said}");
    world.approve(&world.plan("shop", "offers").await).await;
    synced(&world, "shop", &commit).await;

    world.put(
        "shop/migrate.yaml",
        &[marked(
            simulating(job("migrate", "app:2"), "fail"),
            "hook",
            "PreSync",
        )],
    );
    world.repo.commit("Migrate");
    let (code, said) = world.run("reconcile shop");
    assert_eq!(code, 1, "{said}");
    assert_has!(said, "is not ready (SyncFailed)", "Job/argo-cli/migrate");
    world.repo.write(
        "shop/migrate.yaml",
        "apiVersion: v1\nkind: Pod\nmetadata: [",
    );
    world.repo.commit("Break");
    let (code, said) = world.run("reconcile shop");
    assert_eq!(code, 1, "{said}");
    assert_has!(said, "is not ready (ComparisonError)", "shop/migrate.yaml:");
}

#[tokio::test]
async fn why_goes_through_applications_to_a_pod_and_a_suspension_holds_a_commit_back() {
    let world = World::start("argo-why").await;
    let blocked = annotated(
        application(&world, "shop", json!({})),
        "hawser.dev/depends-on",
        "Application/db",
    );
    let db = annotated(
        application(&world, "db", json!({})),
        "hawser.dev/wait",
        "true",
    );
    world.put("root/apps.yaml", &[db]);
    world.put(
        "db/db.yaml",
        &[simulating(deployment("db", "db:1"), "missing-image")],
    );
    world.put("shop/prices.yaml", &[config_map("prices", "1")]);
    world.repo.commit("Add");
    follow(&world, "root", json!({})).await;
    world.kube.apply("test", &blocked).await;
    in_state(&world, "root", "Synced Progressing Succeeded").await;
    in_state(&world, "db", "Synced Progressing Succeeded").await;
    says(&world, "shop", "DependencyNotReady", "db").await;
    world
        .until("Pod/", |pods| pods.to_string().contains("ImagePullBackOff"))
        .await;
    let tells_of_pods = |db: &Value| {
        db["status"]["resources"]
            .to_string()
            .contains("0 of 1 pods")
    };
    app_where(&world, "db", tells_of_pods).await;
    for (name, relation) in [("root", "object"), ("shop", "dependency")] {
        let (code, why) = world.run(&format!("why {name}"));
        assert_eq!(code, 1, "{why}");
        assert_has!(
            why,
            &format!("\n  its {relation} Application/argo-why/db is not ready (Progressing)"),
            "\n    its object Deployment/argo-why/db is not ready: 0 of 1 pods are available",
            "the container main is waiting (ImagePullBackOff)"
        );
    }
    assert_has!(
        world.run("tree root").1,
        "└── Application/argo-why/db  Progressing",
        "    └── Deployment/argo-why/db  Progressing"
    );

    world.put("db/db.yaml", &[deployment("db", "db:2")]);
    let commit = push_to(&world, &["db"]).await;
    let (code, said) = world.run("reconcile shop");
    assert_eq!(code, 0, "{said}");
    synced(&world, "shop", &commit).await;

    assert_eq!(
        world.run("suspend shop"),
        (
            0,
            "Application/argo-why/shop is suspended indefinitely\n".to_owned()
        )
    );
    assert_has!(world.run("get apps").1, "indefinitely");
    let (code, said) = world.run("reconcile shop");
    assert_eq!(code, 2);
    assert_has!(said, "hawser resume");
    world.put("shop/prices.yaml", &[config_map("prices", "2")]);
    let commit = push_to(&world, &["shop"]).await;
    in_state(&world, "shop", "OutOfSync Healthy Succeeded").await;
    refresh(&world, "shop").await;
    assert_eq!(world.kube.get("ConfigMap/prices").await["data"]["key"], "1");
    assert_has!(
        world.run("why shop").1,
        "it is suspended indefinitely",
        "ConfigMap/argo-why/prices is out of sync"
    );
    assert_eq!(world.run("resume shop").0, 0);
    synced(&world, "shop", &commit).await;
    assert_eq!(world.kube.get("ConfigMap/prices").await["data"]["key"], "2");

    let needy = json!({"metadata": {"annotations": {"hawser.dev/depends-on": "Application/typo"}}});
    world.kube.patch("test", "Application/shop", needy).await;
    world.put("shop/prices.yaml", &[config_map("prices", "3")]);
    world.repo.commit("Change");
    let (code, said) = world.run("reconcile shop");
    assert_eq!(code, 1, "{said}");
    assert_has!(
        said,
        "its dependency Application/argo-why/typo does not exist"
    );

    // Only a new run of its generator finds the directory.
    let generator = json!({"repoURL": world.repo.url(), "revision": "main", "directories": [{"path": "teams/*"}]});
    let mut template = application(&world, "{{path}}", json!({}));
    let template =
        json!({"metadata": {"name": "{{path.basename}}"}, "spec": template["spec"].take()});
    let spec = json!({"generators": [{"git": generator}], "template": template});
    world
        .kube
        .apply(
            "test",
            &object("ApplicationSet", "teams", json!({"spec": spec})),
        )
        .await;
    world.put("teams/blue/map.yaml", &[config_map("blue", "1")]);
    let commit = world.repo.commit("Add a team");
    let (code, said) = world.run("reconcile appset/teams");
    assert_eq!(code, 0, "{said}");
    assert!(world.kube.get("Application/blue").await.is_object());
    synced(&world, "blue", &commit).await;
    world
        .until("ApplicationSet/teams", |set| {
            set["status"]["resources"][0]["status"] == "Synced"
        })
        .await;
    let tree = [
        "ApplicationSet/argo-why/teams  Ready",
        "└── Application/argo-why/blue  Ready",
        "    └── ConfigMap/argo-why/blue  Ready",
    ];
    assert_eq!(world.run("tree teams"), (0, tree.join("\n") + "\n"));
}

#[tokio::test]
async fn order_6_a_deletion_whose_cluster_is_gone_names_it_and_ends_by_one_command() {
    let world = World::start("abandoned").await;
    let there = register(&world, "edge", super::second_cluster()).await;
    let hook = marked(job("farewell", "app:1"), "hook", "PreDelete");
    world.put(
        "shop/all.yaml",
        &[config_map("prices", "1"), service("web"), hook],
    );
    world.put("other/all.yaml", &[config_map("other", "1")]);
    let commit = world.repo.commit("Add");
    for name in ["shop", "other"] {
        let app = application(&world, name, json!({"destination": {"name": "edge"}}));
        world.kube.apply("test", &cascading(app)).await;
        synced(&world, name, &commit).await;
    }
    let (code, tree) = world.run("tree shop");
    assert_eq!(code, 0, "{tree}");
    assert_has!(
        tree,
        "Ready (on the cluster edge)\n",
        "└── Service/abandoned/web  Ready"
    );
    let (code, said) = world.run("abandon shop");
    assert_eq!(code, 2);
    assert_has!(said, "is not being deleted");

    // First the cluster's credential stops working, and then its Secret is gone.
    let mut revoked = cluster_secret("edge", super::second_cluster());
    let mut config: Value =
        serde_json::from_str(revoked["stringData"]["config"].as_str().unwrap()).unwrap();
    config["bearerToken"] = "revoked".into();
    revoked["stringData"]["config"] = config.to_string().into();
    world.kube.apply("test", &revoked).await;
    for (name, ending, left) in [
        (
            "shop",
            "PrunePending",
            "ConfigMap/abandoned/prices\nService/abandoned/web\n",
        ),
        ("other", "Error", "ConfigMap/abandoned/other\n"),
    ] {
        let app = format!("Application/{name}");
        if name == "other" {
            world.kube.delete("Secret/edge").await;
            says(&world, name, "InvalidSpecError", "edge").await;
        }
        app_where(&world, name, |app| {
            app["status"]["sync"]["status"] == "Unknown"
        })
        .await;
        world.kube.delete(&app).await;
        let names_it = |it: &Value| {
            text(&it["type"]).ends_with(ending) && text(&it["message"]).contains("'edge'")
        };
        let stuck = app_where(&world, name, |app| {
            items(&app["status"]["conditions"]).any(names_it)
        })
        .await;
        assert_has!(
            stuck["metadata"]["finalizers"].to_string(),
            RESOURCES_FINALIZER
        );
        let hint = format!("`hawser abandon Application/abandoned/{name}`");
        assert_has!(
            world.run(&format!("why {name}")).1,
            "the cluster edge is not read",
            &hint
        );
        let note = format!(
            "Application/abandoned/{name} is abandoned. Left behind on the cluster edge:\n"
        );
        assert_eq!(
            world.run(&format!("abandon {name}")),
            (0, format!("{left}{note}"))
        );
        assert_eq!(world.kube.get(&app).await, Value::Null);
    }
    assert_eq!(there.names("ConfigMap").await, ["other", "prices"]);
    assert_eq!(there.names("Job").await, NONE);
}
