//! Requests that fail, answers that are lost, and a controller that dies between two of them.

use std::collections::HashSet;
use std::sync::Mutex;
use std::time::Duration;

use testkit::http::Request;
use testkit::{ApiProxy, Disturbance, Fate};

use super::listed;
use crate::stories::argo::{self, application, cascading};
use crate::stories::prelude::*;

fn is_write_to(request: &Request, end: &str) -> bool {
    request.is_write() && request.path().ends_with(end)
}

/// The next request of each method for each path fails, each in another way than the one before.
fn fail_each_once(proxy: &ApiProxy, first: usize) {
    let failed = Mutex::new(HashSet::new());
    proxy.set_rule(move |request| {
        let mut failed = failed.lock().unwrap();
        let key = (
            request.method.clone(),
            request.path().to_owned(),
            request.is_write(),
            request.is_watch(),
        );
        if !failed.insert(key) {
            return Fate::Pass;
        }
        match (first + failed.len()) % 6 {
            0 => Fate::Refuse(500),
            1 => Fate::after_landing(Fate::HangUp),
            2 => Fate::Refuse(429),
            3 => Fate::after_landing(Fate::Refuse(504)),
            4 => Fate::HangUp,
            _ => Fate::Refuse(503),
        }
    });
}

#[tokio::test]
async fn each_request_of_a_unit_s_life_may_fail() {
    let mut world = World::start("each-fails").await;
    let proxy = world.behind_proxy();
    let deliver = async |names: [&str; 2], value: &str, round: usize| {
        fail_each_once(&proxy, round);
        for unit in ["flux", "argo"] {
            let maps = names.map(|name| config_map(&format!("{unit}-{name}"), value));
            world.put(&format!("{unit}/a.yaml"), &maps);
        }
        let revision = world.push().await;
        world.follow("flux", json!({})).await;
        world
            .kube
            .apply("test", &cascading(application(&world, "argo", json!({}))))
            .await;
        argo::refresh(&world, "argo").await;
        let flux = world.ready_at("flux", &revision).await;
        let argo = argo::synced(&world, "argo", revision.trim_start_matches("main@sha1:")).await;
        let all = [listed(&argo), listed(&flux)].concat();
        assert_eq!(all.len(), 4, "{all:?}");
        assert_eq!(world.kube.names("ConfigMap").await, all);
        for name in all {
            assert_eq!(
                world.kube.get(&format!("ConfigMap/{name}")).await["data"]["key"],
                value
            );
        }
    };
    deliver(["one", "two"], "1", 0).await;
    deliver(["two", "three"], "2", 1).await;

    fail_each_once(&proxy, 2);
    for unit in ["Kustomization/flux", "Application/argo"] {
        world.kube.delete(unit).await;
    }
    world.gone("Kustomization/flux").await;
    world.gone("Application/argo").await;
    assert_eq!(world.kube.names("ConfigMap").await, NONE);
}

#[tokio::test]
async fn an_object_whose_creation_was_never_confirmed_is_still_pruned() {
    let mut world = World::start("lost-create").await;
    let proxy = world.behind_proxy();
    world
        .put("shop/a.yaml", &[config_map("base", "1")])
        .follow("shop", json!({}))
        .await;
    world.ready_at("shop", &world.push().await).await;

    let lag = Disturbance::Lag(Duration::from_secs(3600));
    let started = std::time::Instant::now();
    while proxy.disturb_watches(lag, |it| it.starts_with("/api/v1/configmaps")) == 0 {
        assert!(started.elapsed() < crate::world::deadline());
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    proxy.set_rule(|request| match is_write_to(request, "/configmaps/extra") {
        true => Fate::after_landing(Fate::HangUp),
        false => Fate::Pass,
    });
    world
        .put("shop/b.yaml", &[config_map("extra", "1")])
        .push()
        .await;
    world.until("ConfigMap/extra", |it| !it.is_null()).await;
    world.repo.remove("shop/b.yaml");
    assert_eq!(
        listed(&world.ready_at("shop", &world.push().await).await),
        ["base"]
    );
    assert_eq!(world.kube.names("ConfigMap").await, ["base"]);
}

#[tokio::test]
async fn an_entry_that_a_lost_write_dropped_is_saved_again_before_its_object_returns() {
    let mut world = World::start("lost-status").await;
    let proxy = world.behind_proxy();
    let put = |names: &[&str]| {
        for unit in ["flux", "argo"] {
            let maps = names
                .iter()
                .map(|name| config_map(&format!("{unit}-{name}"), "1"));
            world.put(&format!("{unit}/a.yaml"), &Vec::from_iter(maps));
        }
    };
    let tell = async || {
        let revision = world.push().await;
        let refresh = json!({"metadata": {"annotations": {api::argo::names::REFRESH: "normal"}}});
        world.kube.patch("test", "Application/argo", refresh).await;
        (
            revision.trim_start_matches("main@sha1:").to_owned(),
            revision,
        )
    };
    put(&["base", "extra"]);
    world.repo.commit("Both");
    world.follow("flux", json!({})).await;
    argo::follow(&world, "argo", json!({})).await;
    let (commit, revision) = tell().await;
    world.ready_at("flux", &revision).await;
    argo::synced(&world, "argo", &commit).await;

    // The write that drops the entry lands, and nothing about that unit gets through after it.
    let lost = Mutex::new(HashSet::new());
    proxy.set_rule(move |request| {
        let ends = ["/kustomizations/flux", "/applications/argo"];
        let Some(unit) = ends.into_iter().find(|it| request.path().contains(it)) else {
            return Fate::Pass;
        };
        let patch: Value = serde_json::from_slice(&request.body).unwrap_or_default();
        let mut lost = lost.lock().unwrap();
        if lost.contains(unit) {
            Fate::Refuse(500)
        } else if listed(&patch).len() == 1 && lost.insert(unit) {
            Fate::after_landing(Fate::HangUp)
        } else {
            Fate::Pass
        }
    });
    put(&["base"]);
    tell().await;
    for unit in ["Kustomization/flux", "Application/argo"] {
        world.until(unit, |it| listed(it).len() == 1).await;
    }
    let renders = world.controller.logged("rendered").len();
    put(&["base", "extra"]);
    let (commit, revision) = tell().await;
    world.controller.until_logged("rendered", renders + 1).await;
    let failures = world.controller.logged("cannot save the status").len();
    world
        .controller
        .until_logged("cannot save the status", failures + 2)
        .await;
    assert_eq!(
        world.kube.names("ConfigMap").await,
        ["argo-base", "flux-base"]
    );

    proxy.clear_rule();
    assert_eq!(
        listed(&world.ready_at("flux", &revision).await),
        ["flux-base", "flux-extra"]
    );
    assert_eq!(
        listed(&argo::synced(&world, "argo", &commit).await),
        ["argo-base", "argo-extra"]
    );
}

#[tokio::test]
async fn prune_6_a_kill_in_the_middle_of_an_apply_leaves_no_orphan() {
    let mut world = World::start("prune-6-kill").await;
    let proxy = world.behind_proxy();
    proxy.set_rule(
        |request| match request.is_write() && request.path().contains("/configmaps/") {
            true if request.path().ends_with("-lands") => Fate::after_landing(Fate::Hang),
            true if request.path().ends_with("-never") => Fate::Hang,
            _ => Fate::Pass,
        },
    );
    for unit in ["flux", "argo"] {
        let map = |name: &str| config_map(&format!("{unit}-{name}"), "1");
        world.put(&format!("{unit}/a.yaml"), &[map("base")]);
        world.put(&format!("{unit}/b.yaml"), &[map("lands"), map("never")]);
    }
    world.push().await;
    world.follow("flux", json!({})).await;
    argo::follow(&world, "argo", json!({})).await;
    for name in ["flux-lands", "argo-lands"] {
        world
            .until(&format!("ConfigMap/{name}"), |it| !it.is_null())
            .await;
    }

    world.controller.kill();
    proxy.clear_rule();
    world.repo.remove("flux/b.yaml").remove("argo/b.yaml");
    let commit = world.repo.commit("Remove");
    world.controller.resume();
    let flux = world.ready_at("flux", &format!("main@sha1:{commit}")).await;
    let argo = argo::synced(&world, "argo", &commit).await;
    assert_eq!(
        [listed(&argo), listed(&flux)].concat(),
        ["argo-base", "flux-base"]
    );
    assert_eq!(
        world.kube.names("ConfigMap").await,
        ["argo-base", "flux-base"]
    );
}

#[tokio::test]
async fn an_inventory_over_the_limit_stalls_before_any_write() {
    let world = World::start("too-many").await;
    world
        .put("shop/a.yaml", &[config_map("base", "1")])
        .follow("shop", json!({}))
        .await;
    world.ready_at("shop", &world.push().await).await;

    let mark = world.requests().len();
    let many = (0..5000).map(|index| config_map(&format!("{index:0>250}"), "1"));
    world.put("shop/a.yaml", &Vec::from_iter(many)).push().await;
    let unit = world.says("shop", "Stalled", "split the unit").await;
    assert_eq!(condition(&unit, "Stalled")["reason"], "InventoryTooLarge");
    assert_eq!(listed(&unit), ["base"]);
    assert_eq!(world.object_requests(mark), NONE);

    world.put("shop/a.yaml", &[config_map("base", "2")]);
    world.ready_at("shop", &world.push().await).await;
}
