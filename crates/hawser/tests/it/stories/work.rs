//! Work follows change: what is rendered, asked and remembered.

use futures::{StreamExt, stream};

use super::history::history;
use super::prelude::*;
use crate::world::{Kube, Request};

#[tokio::test]
async fn only_what_changed_costs_a_request_and_a_restart_costs_none() {
    let mut world = World::start_on(
        local::testing::shared(),
        "quiet",
        &["--artifact-address", "hawser.test"],
    )
    .await;
    let secret = object("Secret", "login", json!({"stringData": {"a": "1"}}));
    let objects = |value| {
        [
            config_map("a", value),
            config_map("b", "1"),
            secret.clone(),
            deployment("web", "app:1"),
        ]
    };
    let revision = world.put("shop/a.yaml", &objects("1")).push().await;
    world
        .until("GitRepository/git", |git| {
            git["status"]["artifact"]["revision"] == revision
        })
        .await;
    world.follow("shop", json!({"wait": true})).await;
    world.ready_at("shop", &revision).await;
    assert_eq!(
        world.object_requests(0).len(),
        2 * 4,
        "{:?}",
        world.object_requests(0)
    );

    let mark = world.requests().len();
    world
        .ready_at(
            "shop",
            &world.put("shop/a.yaml", &objects("2")).push().await,
        )
        .await;
    world.round("shop").await;
    assert_eq!(world.object_requests(mark), ["patch configmaps/a"]);

    assert!(world.controller.terminate().success());
    let (mark, reports) = (
        world.requests().len(),
        world.controller.logged("reported").len(),
    );
    world.controller.resume();
    world.controller.until_logged("reported", reports + 1).await;
    assert!(world.controller.terminate().success());
    let named: Vec<_> = world
        .requests()
        .into_iter()
        .skip(mark)
        .filter(|r| !r.name.is_empty())
        .collect();
    assert!(named.is_empty(), "{named:?}");

    world
        .kube
        .patch("test", "Secret/login", json!({"data": {"a": "Mg=="}}))
        .await;
    world.controller.resume();
    world
        .until("Secret/login", |live| live["data"]["a"] == "MQ==")
        .await;
}

#[tokio::test]
async fn the_controller_answers_its_probes() {
    let world = World::start("probes").await;
    let address = world.controller.until_logged("started", 1).await[0]["listen"].take();
    world.follow("shop", json!({})).await;
    world.reports("shop", "ArtifactFailed").await;
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    for (path, status) in [("healthz", 200), ("readyz", 200), ("other", 404)] {
        let url = format!("http://{}/{path}", address.as_str().unwrap());
        assert_eq!(
            client.get(url).send().await.unwrap().status(),
            status,
            "{path}"
        );
    }
}

#[tokio::test]
async fn a_controller_confined_to_its_namespace_still_sees_drift() {
    let mut world = World::start("confined").await;
    let rules = json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]);
    world.confine(rules).await;

    world
        .put("shop/a.yaml", &[service("web")])
        .follow("shop", json!({}))
        .await;
    world.ready_at("shop", &world.push().await).await;
    world.kube.delete("Service/web").await;
    world.until("Service/web", |live| !live.is_null()).await;
    world
        .controller
        .until_logged("cannot watch this kind cluster-wide", 1)
        .await;
}

#[tokio::test]
async fn git_1_a_commit_renders_only_the_units_that_read_what_it_touched() {
    let world = World::start("git-1").await;
    let overlay = |index: usize, suffix: &str| {
        let text = format!(
            "resources: [../base-{}]\nnameSuffix: '-{index}'\ncommonAnnotations: {{note: '{suffix}'}}",
            index / 10
        );
        world
            .repo
            .write(&format!("unit-{index}/kustomization.yaml"), text);
    };
    let base = |index: usize, value: &str| {
        world.put(&format!("base-{index}/a.yaml"), &[config_map("a", value)]);
        world.repo.write(
            &format!("base-{index}/kustomization.yaml"),
            "resources: [a.yaml]",
        );
    };
    (0..20).for_each(|index| base(index, "1"));
    (0..200).for_each(|index| overlay(index, "1"));
    let revision = world.push().await;
    world
        .until("GitRepository/git", |git| {
            git["status"]["artifact"]["revision"] == revision
        })
        .await;
    let started = std::time::Instant::now();
    for index in 0..200 {
        world.follow(&format!("unit-{index}"), json!({})).await;
    }
    let renders = async |revision: &str| {
        let is_done = |unit: &Value| {
            unit["status"]["lastAppliedRevision"] == revision
                && unit["status"]["observedGeneration"] == unit["metadata"]["generation"]
        };
        world
            .until("Kustomization/", |list| {
                list["items"].as_array().unwrap().iter().all(is_done)
            })
            .await;
        world.controller.logged("rendered").len()
    };
    assert_eq!(renders(&revision).await, 200);
    history(&world, "", |records| records.len() == 200).await;
    let pages = world
        .requests()
        .into_iter()
        .filter(Request::is_history_write);
    let batches = started.elapsed().as_secs() as usize / 5 + 1;
    assert!((1..=batches).contains(&pages.count()));

    let mark = world.requests().len();
    world
        .repo
        .write("README.md", "news")
        .write("unit-3/README.md", "news");
    assert_eq!(renders(&world.push().await).await, 200);
    assert_eq!(world.object_requests(mark), NONE);
    assert_eq!(world.controller.logged("history").len(), 200);
    overlay(7, "2");
    assert_eq!(renders(&world.push().await).await, 201);
    base(4, "2");
    let revision = world.push().await;
    assert_eq!(renders(&revision).await, 211);
    world
        .follow(
            "unit-199",
            json!({"commonMetadata": {"annotations": {"note": "3"}}}),
        )
        .await;
    assert_eq!(renders(&revision).await, 212);
    assert_eq!(world.object_requests(mark).len(), 12);

    let live = world.kube.get("ConfigMap/").await;
    for index in 0..200 {
        let mut items = live["items"].as_array().unwrap().iter();
        let live = items
            .find(|item| item["metadata"]["name"] == format!("a-{index}"))
            .unwrap();
        let note = match index {
            7 => "2",
            199 => "3",
            _ => "1",
        };
        let value = if index / 10 == 4 { "2" } else { "1" };
        assert_eq!(
            [
                &live["metadata"]["annotations"]["note"],
                &live["data"]["key"]
            ],
            [note, value],
            "{index}"
        );
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn argo_4_memory_follows_what_is_managed() {
    const MARGIN_KIB: u64 = 16 * 1024;
    let cluster = Box::leak(Box::new(local::testing::own()));
    let mut world = World::start_on(cluster, "argo-4", &[]).await;
    let secret = |index: usize| {
        object(
            "Secret",
            &format!("s{index}"),
            json!({"stringData": {"a": "x".repeat(200)}}),
        )
    };
    let managed: Vec<Value> = (0..49).map(secret).chain([crd("Managed")]).collect();
    world
        .put("shop/a.yaml", &managed)
        .follow("shop", json!({}))
        .await;
    world.ready_at("shop", &world.push().await).await;
    let peak_after_restart = async |world: &mut World| -> u64 {
        world.controller.kill();
        world.controller.resume();
        world.round("shop").await;
        let status =
            std::fs::read_to_string(format!("/proc/{}/status", world.controller.pid())).unwrap();
        let peak = status
            .lines()
            .find_map(|line| line.strip_prefix("VmHWM:"))
            .unwrap();
        peak.trim().trim_end_matches(" kB").parse().unwrap()
    };
    let before = peak_after_restart(&mut world).await;

    world.controller.kill();
    let quiet = Kube::with_client(world.cluster.node_client(), "default");
    let unrelated = (0..20_000)
        .map(secret)
        .chain((0..500).map(|index| crd(&format!("Other{index}"))));
    stream::iter(unrelated)
        .for_each_concurrent(8, async |object| drop(quiet.create("test", &object).await))
        .await;
    let mark = world.requests().len();
    let after = peak_after_restart(&mut world).await;
    assert!(
        after < before + MARGIN_KIB,
        "{before} KiB, then {after} KiB"
    );
    println!("peak memory: {before} KiB, then {after} KiB");
    let requests = world.requests().split_off(mark);
    assert!(
        requests
            .iter()
            .all(|request| !request.group.starts_with("other")),
        "{requests:?}"
    );
    assert_eq!(world.object_requests(mark), NONE);
    world.cluster.stop().await;
}
