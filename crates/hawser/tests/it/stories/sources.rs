use super::prelude::*;

async fn source_reports(world: &World, name: &str, reason: &str) -> Value {
    world
        .until(&format!("GitRepository/{name}"), |git| {
            condition(git, "Ready")["reason"] == reason
        })
        .await
}

#[tokio::test]
async fn a_source_follows_a_branch_a_tag_or_a_commit() {
    let world = World::start("refs").await;
    let old = world.repo.commit("Old");
    world.repo.tag("v1");
    let new = world.repo.commit("New");
    for (name, reference, revision) in [
        (
            "branch",
            json!({"branch": "main"}),
            format!("main@sha1:{new}"),
        ),
        ("tag", json!({"tag": "v1"}), format!("v1@sha1:{old}")),
        ("commit", json!({"commit": old}), format!("sha1:{old}")),
    ] {
        let spec = json!({"url": world.repo.url(), "ref": reference, "interval": "1s"});
        world.kube.apply("test", &source(name, spec)).await;
        world
            .until(&format!("GitRepository/{name}"), |git| {
                git["status"]["artifact"]["revision"] == revision
            })
            .await;
    }
    let polled = format!("main@sha1:{}", world.repo.commit("Unannounced"));
    world
        .until("GitRepository/branch", |git| {
            git["status"]["artifact"]["revision"] == polled
        })
        .await;

    let local =
        json!({"url": format!("file://{}", world.repo.served_path().display()), "interval": "1h"});
    world.kube.apply("test", &source("local", local)).await;
    assert_has!(
        message(
            &source_reports(&world, "local", "URLInvalid").await,
            "Stalled"
        ),
        "hawser up"
    );
}

#[tokio::test]
async fn a_password_comes_from_a_secret_and_a_new_one_is_used_at_once() {
    let world = World::start("password").await;
    source_reports(&world, "git", "Succeeded").await;
    world
        .repo
        .server()
        .require_password("robot", "right-password");
    let spec = json!({"url": world.repo.url(), "ref": {"branch": "main"}, "interval": "1h", "secretRef": {"name": "login"}});
    world.kube.apply("test", &source("private", spec)).await;
    world
        .follow(
            "shop",
            json!({"path": "./", "sourceRef": {"name": "private"}}),
        )
        .await;
    world
        .says("shop", "Ready", "Secret/password/login not found")
        .await;

    let login = |password: &str| {
        object(
            "Secret",
            "login",
            json!({"stringData": {"username": "robot", "password": password}}),
        )
    };
    world.kube.apply("test", &login("wrong-password")).await;
    world
        .until("GitRepository/private", |git| {
            message(git, "Ready").contains(&world.repo.url())
        })
        .await;
    world.kube.apply("test", &login("right-password")).await;
    world.reports("shop", "ReconciliationSucceeded").await;
    let everything = format!(
        "{}{}",
        world.kube.get("Event/").await,
        world.controller.log()
    );
    assert!(!everything.contains("-password"), "{everything}");
}

#[tokio::test]
async fn an_unreachable_server_fails_the_source_while_its_units_go_on() {
    let world = World::start("outage").await;
    world
        .put("shop/a.yaml", &[config_map("a", "1")])
        .follow("shop", json!({}))
        .await;
    world.ready_at("shop", &world.push().await).await;
    world.repo.server().set_down(true);
    let revision = world.push().await;
    assert_has!(
        message(
            &source_reports(&world, "git", "GitOperationFailed").await,
            "FetchFailed"
        ),
        &world.repo.url()
    );
    world.kube.delete("ConfigMap/a").await;
    world.until("ConfigMap/a", |live| !live.is_null()).await;
    world.repo.server().set_down(false);
    world.ready_at("shop", &revision).await;

    world.kube.delete("GitRepository/git").await;
    assert_has!(
        world.reports("shop", "ArtifactFailed").await,
        "GitRepository/outage/git not found"
    );
    assert_eq!(world.deletes(), NONE);
}

#[tokio::test]
async fn a_suspended_source_keeps_its_revision_across_a_restart() {
    let mut world = World::start("still").await;
    world
        .put("shop/a.yaml", &[config_map("a", "1")])
        .follow("shop", json!({}))
        .await;
    let first = world.push().await;
    world.ready_at("shop", &first).await;
    world
        .until("GitRepository/git", |git| {
            git["status"]["artifact"]["revision"] == first
        })
        .await;
    world.controller.kill();
    world
        .kube
        .patch(
            "test",
            "GitRepository/git",
            json!({"spec": {"suspend": true}}),
        )
        .await;
    let second = world
        .put("shop/a.yaml", &[config_map("a", "2")])
        .push()
        .await;
    world.kube.delete("ConfigMap/a").await;
    world.controller.resume();
    assert_eq!(
        world.until("ConfigMap/a", |live| !live.is_null()).await["data"]["key"],
        "1"
    );
    world.run("resume gitrepo/git");
    world.ready_at("shop", &second).await;
}

#[tokio::test]
async fn a_source_includes_another_and_serves_its_artifact() {
    let world = World::start("include").await;
    let include = json!([{"repository": {"name": "git"}, "fromPath": "shop", "toPath": "vendor"}]);
    let outer = world.repo.server().repository("outer");
    outer.write("own.txt", "own").commit("Start");
    let spec = json!({"url": outer.url(), "ref": {"branch": "main"}, "interval": "1h", "include": include});
    world
        .put("shop/a.yaml", &[config_map("a", "1")])
        .push()
        .await;
    world.kube.apply("test", &source("outer", spec)).await;
    world
        .follow("vendor", json!({"sourceRef": {"name": "outer"}}))
        .await;
    world
        .until("ConfigMap/a", |live| live["data"]["key"] == "1")
        .await;
    let revision = world
        .put("shop/a.yaml", &[config_map("a", "2")])
        .push()
        .await;
    world
        .until("ConfigMap/a", |live| live["data"]["key"] == "2")
        .await;

    let outer = world
        .until("GitRepository/outer", |git| {
            git["status"]["includedArtifacts"][0]["revision"] == revision
        })
        .await;
    let artifact = &outer["status"]["artifact"];
    let url = artifact["url"].as_str().unwrap();
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    let archive = client.get(url).send().await.unwrap().bytes().await.unwrap();
    assert_eq!(
        artifact["digest"],
        format!("sha256:{}", manifest::Digest::of(&archive))
    );
    assert_eq!(artifact["size"], archive.len());
    assert_eq!(
        client
            .get(url.replace(".tar", "0.tar"))
            .send()
            .await
            .unwrap()
            .status(),
        404
    );
}

#[tokio::test]
async fn a_remote_base_is_fetched_and_looked_up_again_each_round() {
    let world = World::start("remote").await;
    let upstream = testkit::Repository::start();
    let release = |value: &str| {
        upstream.write(
            "base/a.yaml",
            manifest::yaml::to_string(&config_map("base", value)),
        );
        upstream
            .write("base/kustomization.yaml", "resources: [a.yaml]")
            .commit("Release")
    };
    let pinned = release("1");
    upstream.server().set_down(true);
    for (name, reference) in [("moving", "main"), ("pinned", &pinned)] {
        let text = format!(
            "resources:\n- {}//base?ref={reference}\nnamePrefix: {name}-",
            upstream.url()
        );
        world
            .repo
            .write(&format!("{name}/kustomization.yaml"), text);
        world
            .follow(
                name,
                json!({"targetNamespace": "remote", "retryInterval": "1s"}),
            )
            .await;
    }
    let revision = world.push().await;
    assert_has!(
        world.reports("moving", "BuildFailed").await,
        "moving/kustomization.yaml:2"
    );
    upstream.server().set_down(false);
    release("2");
    for name in ["moving", "pinned"] {
        world.ready_at(name, &revision).await;
    }

    release("3");
    let (listings, revision) = (upstream.server().listings(), world.push().await);
    world.ready_at("moving", &revision).await;
    world.round("pinned").await;
    assert_eq!(upstream.server().listings(), listings);
    world.round("moving").await;
    for (name, value) in [
        ("ConfigMap/moving-base", "3"),
        ("ConfigMap/pinned-base", "1"),
    ] {
        assert_eq!(world.kube.get(name).await["data"]["key"], value);
    }

    let mut world = world;
    world.controller =
        crate::world::Controller::start(world.cluster, "remote", &["--no-remote-bases"]);
    assert_has!(world.reports("moving", "BuildFailed").await, "remote");
}
