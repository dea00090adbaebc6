//! ArtifactGenerators, and ExternalArtifacts from them and from others.

use manifest::Digest;
use testkit::http::{Response, Server};

use super::prelude::*;

const GENERATOR: &str = "ArtifactGenerator/split";
const ORIGIN: &str = "org.opencontainers.image.revision";

fn generator(name: &str, spec: Value) -> Value {
    let sources = json!([{"alias": "repo", "kind": "GitRepository", "name": "git"}]);
    let spec = with(json!({"sources": sources}), spec);
    object("ArtifactGenerator", name, json!({"spec": spec}))
}

/// The content of the directory of its name.
fn cut(name: &str) -> Value {
    let copy = json!([{"from": format!("@repo/{name}/**"), "to": "@artifact/"}]);
    json!({"name": name, "originRevision": "@repo", "copy": copy})
}

async fn follow_artifact(world: &World, name: &str) {
    let source = json!({"kind": "ExternalArtifact", "name": name});
    world
        .follow(name, json!({"sourceRef": source, "path": "./"}))
        .await;
}

/// Waits for the artifact to be made from that commit, and returns its revision.
async fn made_from(world: &World, name: &str, commit: &str) -> String {
    let is_made = |it: &Value| it["status"]["artifact"]["metadata"][ORIGIN] == commit;
    let made = world
        .until(&format!("ExternalArtifact/{name}"), is_made)
        .await;
    made["status"]["artifact"]["revision"]
        .as_str()
        .unwrap()
        .to_owned()
}

async fn says(world: &World, object: &str, text: &str) -> Value {
    world
        .until(object, |it| message(it, "Ready").contains(text))
        .await
}

#[tokio::test]
async fn an_artifact_moves_only_with_its_content_and_a_restart_writes_nothing() {
    let flags = [
        "--artifact-address",
        "hawser.test",
        "--feature-gates",
        "ExternalArtifact=true",
    ];
    let mut world = World::start_on(local::testing::shared(), "generate", &flags).await;
    world.put("apps/a.yaml", &[config_map("a", "1")]);
    let commit = world
        .put("infra/b.yaml", &[config_map("b", "1")])
        .push()
        .await;
    follow_artifact(&world, "apps").await;
    follow_artifact(&world, "infra").await;
    let common = json!({"labels": {"team": "shop"}});
    let spec = json!({"artifacts": [cut("infra"), cut("apps")], "commonMetadata": common});
    let created = world.kube.apply("test", &generator("split", spec)).await;
    let (apps, infra) = (
        made_from(&world, "apps", &commit).await,
        made_from(&world, "infra", &commit).await,
    );
    let unit = world.ready_at("apps", &apps).await;
    assert_eq!(unit["status"]["lastAppliedOriginRevision"], commit);
    world.ready_at("infra", &infra).await;

    let made = world.kube.get("ExternalArtifact/apps").await;
    let artifact = &made["status"]["artifact"];
    assert_eq!(
        apps,
        format!("latest@{}", artifact["digest"].as_str().unwrap())
    );
    assert_eq!(
        made["metadata"]["labels"],
        json!({
            "team": "shop",
            "app.kubernetes.io/managed-by": "source-watcher",
            "source.extensions.fluxcd.io/generator": created["metadata"]["uid"],
        })
    );
    assert_eq!(made["spec"]["sourceRef"]["name"], "split");
    assert_eq!(message(&made, "Ready"), "Artifact is ready");
    let listed = says(&world, GENERATOR, "generated 2 artifact(s)").await;
    assert_eq!(
        listed["status"]["inventory"][1]["digest"],
        artifact["digest"]
    );

    let renders = world.controller.logged("rendered").len();
    let commit = world
        .put("apps/a.yaml", &[config_map("a", "2")])
        .push()
        .await;
    assert_eq!(made_from(&world, "infra", &commit).await, infra);
    let newer = made_from(&world, "apps", &commit).await;
    assert_ne!(newer, apps);
    world.ready_at("apps", &newer).await;
    assert_eq!(world.kube.get("ConfigMap/a").await["data"]["key"], "2");
    assert_eq!(world.controller.logged("rendered").len(), renders + 1);
    let (code, output) = world.run("reconcile apps --with-source");
    assert_eq!(code, 0, "{output}");
    assert_has!(
        output,
        "GitRepository/generate/git is ready",
        "ArtifactGenerator/generate/split is ready"
    );
    world.round("infra").await;

    assert!(world.controller.terminate().success());
    let (mark, reports) = (
        world.requests().len(),
        world.controller.logged("reported").len(),
    );
    world.controller.resume();
    world.controller.until_logged("reported", reports + 2).await;
    // The answer to a request comes after all that the start had to do.
    let token = world.request(GENERATOR).await;
    world
        .until(GENERATOR, |it| {
            it["status"]["lastHandledReconcileAt"] == token
        })
        .await;
    assert!(world.controller.terminate().success());
    let writes = world
        .requests()
        .into_iter()
        .skip(mark)
        .filter(|it| it.is_write());
    let writes: Vec<String> = writes.map(|it| it.to_string()).collect();
    assert_eq!(writes, ["patch artifactgenerators/split"]);
}

#[tokio::test]
async fn artifacts_come_and_go_with_their_directories_and_their_generator() {
    let world = World::start("generate-pattern").await;
    world.put("apps/Web/a.yaml", &[config_map("web", "1")]);
    let commit = world
        .put("apps/db/a.yaml", &[config_map("db", "1")])
        .push()
        .await;
    let copy = json!([{"from": "@repo/apps/{app}/**", "to": "@artifact/"}]);
    let artifacts = json!([{"name": "{app}", "revision": "@repo", "copy": copy}]);
    let spec = json!({"pathPattern": "@repo/apps/{app}", "artifacts": artifacts});
    let labelled = with(
        spec.clone(),
        json!({"commonMetadata": {"labels": {"old": "x"}}}),
    );
    world
        .kube
        .apply("test", &generator("split", labelled))
        .await;
    follow_artifact(&world, "db").await;
    world.ready_at("db", &commit).await;
    world.kube.apply("test", &generator("split", spec)).await;
    let is_current = |it: &Value| {
        it["metadata"]["labels"]["app"] == "web" && it["metadata"]["labels"]["old"].is_null()
    };
    let web = world.until("ExternalArtifact/web", is_current).await;

    world.kube.delete("ExternalArtifact/web").await;
    let is_back =
        |it: &Value| it["status"].is_object() && it["metadata"]["uid"] != web["metadata"]["uid"];
    world.until("ExternalArtifact/web", is_back).await;

    let rival = json!({"artifacts": [with(cut("apps"), json!({"name": "web"}))]});
    world.kube.apply("test", &generator("rival", rival)).await;
    says(
        &world,
        "ArtifactGenerator/rival",
        "is made by ArtifactGenerator/generate-pattern/split",
    )
    .await;
    world.kube.delete("ArtifactGenerator/rival").await;

    world.repo.remove("apps/db/a.yaml");
    world.push().await;
    world.gone("ExternalArtifact/db").await;
    world.says("db", "Ready", "not found").await;
    assert_eq!(world.kube.names("ConfigMap").await, ["db"]);
    let left = says(&world, GENERATOR, "generated 1 artifact(s)").await;
    assert_eq!(left["status"]["inventory"][0]["name"], "web");

    world.kube.delete(GENERATOR).await;
    world.gone("ExternalArtifact/web").await;
}

#[tokio::test]
async fn a_failing_or_disabled_generator_leaves_its_artifacts_as_they_are() {
    let mut world = World::start("generate-fail").await;
    let commit = world
        .put("apps/a.yaml", &[config_map("a", "1")])
        .push()
        .await;
    let apply = async |spec: Value| world.kube.apply("test", &generator("split", spec)).await;
    let absent = json!([{"alias": "repo", "kind": "Bucket", "name": "absent"}]);
    apply(json!({"sources": absent, "artifacts": [cut("apps")]})).await;
    let failed = says(&world, GENERATOR, "Bucket/generate-fail/absent not found").await;
    assert_eq!(condition(&failed, "Ready")["reason"], "SourceFetchFailed");
    apply(json!({"artifacts": [cut("apps"), cut("apps")]})).await;
    let stalled = says(&world, GENERATOR, "two artifacts are named 'apps'").await;
    assert_eq!(condition(&stalled, "Stalled")["reason"], "ValidationFailed");
    apply(json!({"artifacts": [cut("apps")]})).await;
    follow_artifact(&world, "apps").await;
    let revision = made_from(&world, "apps", &commit).await;
    world.ready_at("apps", &revision).await;

    apply(json!({"artifacts": [cut("typo")]})).await;
    let failed = says(
        &world,
        GENERATOR,
        "artifact 'typo': cannot copy '@repo/typo/**'",
    )
    .await;
    assert_eq!(condition(&failed, "Ready")["reason"], "BuildFailed");
    assert_eq!(world.kube.names("ExternalArtifact").await, ["apps"]);
    assert_eq!(
        condition(&world.round("apps").await, "Ready")["status"],
        "True"
    );

    let spec = json!({"artifacts": [cut("apps")]});
    let disabled = annotated(
        generator("split", spec.clone()),
        "source.extensions.fluxcd.io/reconcile",
        "disabled",
    );
    world.kube.apply("test", &disabled).await;
    says(&world, GENERATOR, "disables it").await;
    world.controller.kill();
    world.kube.delete("ConfigMap/a").await;
    world.controller.resume();
    world.until("ConfigMap/a", Value::is_object).await;

    let commit = world
        .put("apps/a.yaml", &[config_map("a", "2")])
        .push()
        .await;
    world.controller.kill();
    world.controller.resume();
    world
        .says(
            "apps",
            "Ready",
            "is suspended and its sources have moved on",
        )
        .await;
    assert_eq!(world.kube.get("ConfigMap/a").await["data"]["key"], "1");
    world.kube.apply("test", &generator("split", spec)).await;
    world
        .ready_at("apps", &made_from(&world, "apps", &commit).await)
        .await;
    assert_eq!(world.kube.get("ConfigMap/a").await["data"]["key"], "2");
}

#[tokio::test]
async fn another_controllers_artifact_is_checked_and_its_status_is_left_alone() {
    let world = World::start("external").await;
    let scratch = tempfile::tempdir().unwrap();
    let store = source::Store::new(scratch.path(), Default::default());
    let archives = ["1", "2"].map(|value| {
        let text = manifest::yaml::to_string(&world.kube.placed(&config_map("a", value)));
        let mut bytes = Vec::new();
        store
            .files([("a.yaml", text)])
            .unwrap()
            .write_archive(&mut bytes)
            .unwrap();
        bytes
    });
    let digests = archives
        .each_ref()
        .map(|bytes| format!("sha256:{}", Digest::of(bytes)));
    let server = Server::start(move |request| match &*request.target {
        "/1.tar.gz" => Response::new(200, archives[0].clone()),
        "/2.tar.gz" => Response::new(200, archives[1].clone()),
        _ => Response::new(404, ""),
    });
    let offer = async |revision: &str, digest: &str| {
        let artifact = json!({
            "revision": revision,
            "digest": digest,
            "url": format!("{}/{revision}.tar.gz", server.url()),
            "path": format!("{revision}.tar.gz"),
            "lastUpdateTime": "2030-01-01T00:00:00Z",
        });
        let status = json!({"status": {"artifact": artifact}});
        world
            .kube
            .patch_at("producer", "ExternalArtifact/shop", "/status", status)
            .await
    };
    let made_by = json!({"spec": {"sourceRef": {"kind": "Builder", "name": "shop"}}});
    world
        .kube
        .apply("producer", &object("ExternalArtifact", "shop", made_by))
        .await;
    follow_artifact(&world, "shop").await;
    world
        .says("shop", "Ready", "has made no artifact yet")
        .await;
    offer("1", &digests[0]).await;
    world.ready_at("shop", "1").await;

    let unrelated = format!("sha512:{}", "0".repeat(128));
    for (revision, digest, want) in [
        ("2", &*unrelated, "its digest is sha512:"),
        ("2", &digests[0], "its digest is sha256:"),
        ("2", "blake3:00", "cannot check the digest"),
        ("3", &digests[1], "404"),
    ] {
        offer(revision, digest).await;
        world.says("shop", "Ready", want).await;
        assert_eq!(world.kube.get("ConfigMap/a").await["data"]["key"], "1");
    }
    let offered = offer("2", &digests[1]).await;
    world.ready_at("shop", "2").await;
    assert_eq!(world.kube.get("ConfigMap/a").await["data"]["key"], "2");

    let sources = json!([{"alias": "repo", "kind": "ExternalArtifact", "name": "shop"}]);
    let copy = json!([{"from": "@repo/a.yaml", "to": "@artifact/b.yaml"}]);
    let artifacts = json!([{"name": "copy", "originRevision": "@repo", "copy": copy}]);
    world
        .kube
        .apply(
            "test",
            &generator("split", json!({"sources": sources, "artifacts": artifacts})),
        )
        .await;
    made_from(&world, "copy", "2").await;
    assert_eq!(world.kube.get("ExternalArtifact/shop").await, offered);
}

#[tokio::test]
async fn generators_that_wait_for_each_other_name_their_cycle() {
    let mut world = World::start("generate-cycle").await;
    let commit = world.put("a.yaml", &[config_map("a", "1")]).push().await;
    let make = async |world: &World, name: &str, (kind, from): (&str, &str)| {
        let copy = json!([{"from": "@repo/a.yaml", "to": "@artifact/a.yaml"}]);
        let spec = json!({
            "sources": [{"alias": "repo", "kind": kind, "name": from}],
            "artifacts": [{"name": name, "originRevision": "@repo", "copy": copy}],
        });
        world.kube.apply("test", &generator(name, spec)).await;
    };
    let both_stall = async |world: &World| {
        for (own, other) in [("a", "b"), ("b", "a")] {
            let cycle = format!(
                "ExternalArtifact/generate-cycle/{other} -> ArtifactGenerator/generate-cycle/{other} -> \
                 ExternalArtifact/generate-cycle/{own} -> ArtifactGenerator/generate-cycle/{own};"
            );
            let stalled = says(world, &format!("ArtifactGenerator/{own}"), &cycle).await;
            assert_eq!(condition(&stalled, "Stalled")["reason"], "ValidationFailed");
        }
    };
    make(&world, "a", ("ExternalArtifact", "b")).await;
    make(&world, "b", ("ExternalArtifact", "a")).await;
    both_stall(&world).await;
    make(&world, "b", ("GitRepository", "git")).await;
    made_from(&world, "a", &commit).await;
    says(&world, "ArtifactGenerator/a", "succeeded").await;

    // Now both artifacts exist, and an empty disk has the content of neither.
    world.controller.kill();
    make(&world, "b", ("ExternalArtifact", "a")).await;
    world.controller.resume();
    both_stall(&world).await;
}
