//! The audit log: what is recorded, where it is kept, and for how long.

use engine::cluster::Patch;
use testkit::{Registry, TinyRegistry, tar_gz};

use super::artifacts::text;
use super::helm::{Helm, app, refused, release};
use super::prelude::*;
use crate::world::webhook::Webhook;
use crate::world::{Controller, DEADLINE};

pub const WARNING: &str = "cannot keep the history in the cluster";
const AUTHOR: &str = "Tess Ter <tess@example.com>";

/// What `hawser history` finds for these arguments, once that `holds`.
pub async fn history(world: &World, line: &str, holds: impl Fn(&[Value]) -> bool) -> Vec<Value> {
    let started = std::time::Instant::now();
    loop {
        let (code, printed) = world.run(format!("history -o json --limit 0 {line}").trim_end());
        assert_eq!(code, 0, "{printed}");
        let records: Vec<Value> = serde_json::from_str(&printed).unwrap();
        if holds(&records) {
            return records;
        }
        assert!(started.elapsed() < DEADLINE, "{printed}");
        tokio::time::sleep(std::time::Duration::from_millis(250)).await;
    }
}

/// Each record as its result, and the last word of each subject with its action.
pub fn briefly(records: &[Value]) -> Vec<String> {
    let brief = |record: &Value| {
        let mut text = record["result"].as_str().unwrap().to_owned();
        for line in record["changes"].as_array().into_iter().flatten() {
            let name = line["subject"]
                .as_str()
                .unwrap()
                .rsplit('/')
                .next()
                .unwrap();
            let name = name.split(' ').next().unwrap();
            text += &format!(", {name} {}", line["action"].as_str().unwrap());
        }
        text
    };
    records.iter().map(brief).collect()
}

fn history_requests(world: &World, mark: usize) -> Vec<String> {
    let requests = world.requests().into_iter().skip(mark);
    let ours = requests.filter(|request| request.resource == "histories");
    ours.map(|request| request.verb).collect()
}

#[tokio::test]
async fn a_unit_s_life_is_recorded_once_and_outlives_it() {
    const MARKER: &str = "s3cr3t-marker";
    let mut world = World::start("history").await;
    let secret = object("Secret", "login", json!({"stringData": {"a": MARKER}}));
    world.put("shop/a.yaml", &[config_map("a", "1"), secret.clone()]);
    let first = world.push().await;
    world
        .until("GitRepository/git", |git| {
            git["status"]["artifact"]["revision"] == first
        })
        .await;
    world.follow("shop", json!({})).await;
    world.ready_at("shop", &first).await;
    world.repo.write("README.md", "news");
    let idle = world.push().await;
    world.ready_at("shop", &idle).await;

    for value in ["2", "3", "4"] {
        world
            .kube
            .patch("test", "ConfigMap/a", json!({"data": {"key": value}}))
            .await;
        world
            .until("ConfigMap/a", |live| live["data"]["key"] == "1")
            .await;
    }
    world.round("shop").await;
    let invalid = with(secret.clone(), json!({"data": {"b": MARKER}}));
    world
        .put("shop/a.yaml", &[config_map("a", "1"), invalid])
        .push()
        .await;
    world
        .until_unit("shop", |unit| condition(unit, "Ready")["status"] == "False")
        .await;
    world.round("shop").await;
    assert!(world.controller.terminate().success());
    let mark = world.requests().len();
    world.controller.resume();
    world.round("shop").await;
    assert!(world.controller.terminate().success());
    assert_eq!(history_requests(&world, mark), NONE);

    world.controller.resume();
    let commit = world
        .put("shop/a.yaml", &[secret])
        .repo
        .commit("Drop a\n\nIt is unused.");
    world.request("GitRepository/git").await;
    world.ready_at("shop", &format!("main@sha1:{commit}")).await;
    world.kube.delete("Kustomization/shop").await;
    world.gone("Kustomization/shop").await;
    assert!(world.controller.terminate().success());

    let records = history(&world, "ks/shop", |_| true).await;
    assert_eq!(
        briefly(&records),
        [
            "Succeeded, a created, login created",
            "Restored, a restored",
            "Failed",
            "Restored, a restored",
            "Succeeded, a deleted",
            "Deleted, login deleted",
        ]
    );
    assert_eq!(records[3]["changes"][0]["times"], 2);
    assert_eq!(
        records[4]["commit"],
        json!({"id": commit, "author": AUTHOR, "subject": "Drop a"})
    );
    assert_eq!(records[4]["previousRevision"], idle);
    let logged = world.controller.logged("history");
    assert_eq!(logged.len(), records.len());
    assert_eq!(
        [&logged[4]["author"], &logged[4]["changes"]],
        [AUTHOR, "ConfigMap/history/a deleted"]
    );
    let pages = world.kube.get("History/").await;
    assert!(!format!("{pages}{}", world.controller.log()).contains(MARKER));

    let of_secret = history(&world, "secret/login", |_| true).await;
    assert_eq!(
        briefly(&of_secret),
        ["Succeeded, login created", "Deleted, login deleted"]
    );
    let since = format!("--since {}", records[4]["time"].as_str().unwrap());
    assert_eq!(history(&world, &since, |_| true).await, records[4..]);
    assert_has!(
        world.run("history shop --limit 2 --since 1d").1,
        "Drop a",
        "latest 2 of 6"
    );
    assert_eq!(
        world.run("history other"),
        (0, "Nothing was found.\n".to_owned())
    );
    assert_eq!(world.run("history --since yesterday").0, 2);

    let mut page = pages["items"][0].clone();
    page["metadata"]["managedFields"].take();
    page["spec"]["records"][0]["result"] = "Failed".into();
    let edit = world.kube.try_apply("test", &page, Patch::Apply);
    assert_has!(edit.await.unwrap_err().message, "cannot be changed");
}

#[tokio::test]
async fn helm_s_revisions_are_recorded_with_the_commit_that_asked_for_them() {
    let mut helm = Helm::start("history-helm").await;
    let spec = json!({"upgrade": {"remediation": {"remediateLastFailure": true}}});
    let commit = async |objects: &[Value]| {
        helm.put("all/web.yaml", &[release("web", objects, spec.clone())]);
        helm.push().await
    };
    let first = commit(&[config_map("a", "1")]).await;
    helm.follow("all", json!({})).await;
    helm.ready_as("web", 1).await;
    let second = commit(&[refused()]).await;
    helm.has("web", "Stalled", "RetriesExceeded").await;
    helm.kube.delete("Kustomization/all").await;
    helm.gone("HelmRelease/web").await;
    assert!(helm.controller.terminate().success());

    let records = history(&helm, "hr/web", |_| true).await;
    assert_eq!(
        briefly(&records),
        [
            "Succeeded, web.v1 installed",
            "Failed, web.v2 failed to upgrade, web.v3 rolled back",
            "Deleted, web.v3 uninstalled",
        ]
    );
    let from = |index: usize| &records[index]["specFrom"];
    assert_eq!(
        [&from(0)["revision"], &from(1)["revision"]],
        [&first, &second]
    );
    assert_eq!(
        [&from(1)["commit"]["author"], &from(2)["unit"]["name"]],
        [AUTHOR, "all"]
    );
    assert_has!(records[1]["message"].as_str().unwrap(), "99999");
}

#[tokio::test]
async fn the_records_of_a_namespace_that_is_deleted_go_home() {
    let flags = ["--home-namespace", "history-home"];
    let mut world = World::start_on(local::testing::shared(), "history-gone", &flags).await;
    world
        .put("shop/a.yaml", &[config_map("a", "1")])
        .follow("shop", json!({}))
        .await;
    world.ready_at("shop", &world.push().await).await;
    history(&world, "shop", |records| {
        briefly(records).concat().contains("a created")
    })
    .await;
    assert!(world.kube.get("Namespace/history-home").await.is_null());

    world.kube.delete("Namespace/history-gone").await;
    world.gone("Kustomization/shop").await;
    assert!(world.controller.terminate().success());
    let last = history(&world, "shop", |_| true).await.pop().unwrap();
    assert_eq!(
        [&last["result"], &last["storedIn"]],
        ["Deleted", "history-home"]
    );
}

#[tokio::test]
async fn pages_go_when_they_are_too_many_and_when_they_are_old() {
    let flags = ["--history-size", "1Ki"];
    let mut world = World::start_on(local::testing::shared(), "history-old", &flags).await;
    world.follow("shop", json!({})).await;
    for name in ["a", "b"] {
        world
            .put("shop/a.yaml", &[config_map(name, "1")])
            .push()
            .await;
        let is_last = |records: &[Value]| {
            let all = briefly(records).concat();
            all.contains(&format!("{name} created")) && all.matches("created").count() == 1
        };
        history(&world, "", is_last).await;
    }
    assert!(world.controller.terminate().success());
    assert_eq!(world.kube.names("History").await.len(), 1);
    world.controller = Controller::start(world.cluster, world.name, &["--history-retention", "1s"]);
    history(&world, "", <[Value]>::is_empty).await;
}

#[tokio::test]
async fn without_the_right_the_history_is_logged_and_one_warning_says_so() {
    let mut world = World::start("history-denied").await;
    let groups = [
        "",
        "source.toolkit.fluxcd.io",
        "kustomize.toolkit.fluxcd.io",
    ];
    world
        .confine(json!([{"apiGroups": groups, "resources": ["*"], "verbs": ["*"]}]))
        .await;
    world.follow("shop", json!({})).await;
    world.put("shop/a.yaml", &[config_map("a", "1")]);
    world.ready_at("shop", &world.push().await).await;
    world.controller.until_logged(WARNING, 1).await;
    world.put("shop/a.yaml", &[config_map("a", "2")]);
    world.ready_at("shop", &world.push().await).await;
    assert!(world.controller.terminate().success());
    assert_eq!(world.controller.logged(WARNING).len(), 1);
    let last = world.controller.logged("history").pop().unwrap();
    assert_eq!(last["changes"], "ConfigMap/history-denied/a configured");
}

#[tokio::test]
async fn a_commit_is_known_through_an_artifact_a_generator_and_a_chart() {
    let (helm, registry) = (Helm::start("history-origin").await, TinyRegistry::start());
    let stated = json!({
        "org.opencontainers.image.revision": "main@sha1:abc",
        "org.opencontainers.image.authors": "Ada",
    });
    let layer = tar_gz(&[("a.yaml", &text(&helm, "1"))]);
    registry.push_annotated("shop", "latest", Registry::FLUX_LAYER, &layer, &stated);
    for (path, content) in &app("1.0.0").files {
        helm.repo.write(&format!("chart/{path}"), content);
    }
    let commit = helm
        .put("cut/b.yaml", &[config_map("b", "1")])
        .repo
        .commit("Add all");
    helm.request("GitRepository/git").await;
    let git = json!({"kind": "GitRepository", "name": "git"});
    let generator = json!({
        "sources": [with(json!({"alias": "repo"}), git.clone())],
        "artifacts": [{"name": "cut", "copy": [{"from": "@repo/cut/**", "to": "@artifact/"}]}],
    });
    for (kind, spec) in [
        (
            "OCIRepository",
            json!({"url": registry.url("shop"), "interval": "1h"}),
        ),
        ("ArtifactGenerator", generator),
    ] {
        helm.kube
            .apply("test", &object(kind, "oci", json!({"spec": spec})))
            .await;
    }
    for (name, kind) in [("oci", "OCIRepository"), ("cut", "ExternalArtifact")] {
        helm.follow(
            name,
            json!({"path": "./", "sourceRef": {"kind": kind, "name": name}}),
        )
        .await;
    }
    let chart = json!({"chart": {"spec": {"chart": "chart", "sourceRef": git}}});
    helm.want("web", &[], chart).await;

    let from_git = json!({"id": commit, "author": AUTHOR, "subject": "Add all"});
    let from_registry = json!({"id": "abc", "author": "Ada"});
    for (unit, want) in [
        ("oci", &from_registry),
        ("cut", &from_git),
        ("web", &from_git),
    ] {
        let has_succeeded =
            |all: &[Value]| all.last().is_some_and(|it| it["result"] == "Succeeded");
        let last = history(&helm, unit, has_succeeded).await.pop().unwrap();
        assert_eq!(last["commit"], *want, "{unit}");
    }
}

#[tokio::test]
async fn a_page_waits_while_the_server_cannot_take_it() {
    let world = World::start("history-wait").await;
    let webhook = Webhook::start(|_| Ok(Value::Null));
    webhook.set_down(true);
    let mut gate = webhook.configuration("ValidatingWebhookConfiguration", world.name, "histories");
    gate["webhooks"][0]["objectSelector"] = json!({});
    world.kube.apply("test", &gate).await;
    let probe = object("History", "probe", json!({"spec": {"records": []}}));
    let started = std::time::Instant::now();
    while world
        .kube
        .try_apply("test", &probe, Patch::DryRun)
        .await
        .is_ok()
    {
        assert!(started.elapsed() < DEADLINE, "the webhook is never called");
    }

    world
        .put("shop/a.yaml", &[config_map("a", "1")])
        .push()
        .await;
    world.follow("shop", json!({})).await;
    world.controller.until_logged(WARNING, 1).await;
    webhook.set_down(false);
    history(&world, "", |all| {
        briefly(all).concat().contains("a created")
    })
    .await;
}

#[tokio::test]
async fn terraform_s_changes_are_recorded_with_what_approved_them() {
    let config = super::terraform::cli_config().await;
    let flags = ["--terraform-cli-config", config.to_str().unwrap()];
    let mut world = World::start_on(local::testing::shared(), "history-tofu", &flags).await;
    world
        .repo
        .write("main.tf", r#"resource "terraform_data" "a" {}"#);
    let revision = world.push().await;
    world
        .until("GitRepository/git", |git| {
            git["status"]["artifact"]["revision"] == revision
        })
        .await;
    let spec = json!({"interval": "1h", "sourceRef": {"kind": "GitRepository", "name": "git"}});
    world
        .kube
        .apply("test", &object("Terraform", "net", json!({"spec": spec})))
        .await;
    let held = world
        .until("Terraform/net", |it| {
            it["status"]["plan"]["pending"].is_string() && condition(it, "Held").is_object()
        })
        .await;
    let consent = json!({"spec": {"approvePlan": held["status"]["plan"]["pending"]}});
    world.kube.patch("test", "Terraform/net", consent).await;
    history(&world, "terraform/net", |all| {
        all.iter().any(|it| it["result"] == "Succeeded")
    })
    .await;
    assert!(world.controller.terminate().success());

    let records = history(&world, "net", |_| true).await;
    assert_eq!(
        briefly(&records),
        ["Held", "Approved", "Succeeded, terraform_data.a created"],
        "{records:#?}"
    );
    assert_has!(
        records[2]["approvals"][0]["by"].as_str().unwrap(),
        "approvePlan"
    );
    assert_eq!(records[2]["commit"]["author"], AUTHOR);
}
