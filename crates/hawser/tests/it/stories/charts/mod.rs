//! HelmRepositories and HelmCharts, up to the artifact.

mod real;
mod scale;

use std::process::Command;

use manifest::Digest;
use manifest::yaml::{Scalars, load_json};
use testkit::{Chart, ChartRepository, Registry, TinyRegistry};
use tools::{Tool, Toolbox};

use super::prelude::*;

const TEMPLATE: &str = "kind: ConfigMap\napiVersion: v1\nmetadata: {name: {{ .Chart.Name }}}\n\
                        data: {{ toJson .Values.data }}\n";

fn sample(name: &str, version: &str) -> Chart {
    Chart::new(name, version)
        .file("values.yaml", "data: {size: small, colour: red}\n")
        .file("prod.yaml", "data: {size: large}\n")
        .file("templates/settings.yaml", TEMPLATE)
}

async fn add_repository(world: &World, name: &str, spec: Value) {
    let spec = with(json!({"interval": "1h"}), spec);
    let repository = object("HelmRepository", name, json!({"spec": spec}));
    world.kube.apply("test", &repository).await;
}

async fn add_chart(world: &World, name: &str, spec: Value) {
    let source = json!({"kind": "HelmRepository", "name": "charts"});
    let spec = with(
        json!({"chart": "app", "interval": "1h", "sourceRef": source}),
        spec,
    );
    let chart = object("HelmChart", name, json!({"spec": spec}));
    world.kube.apply("test", &chart).await;
}

fn in_git(path: &str) -> Value {
    json!({"chart": path, "sourceRef": {"kind": "GitRepository", "name": "git"}})
}

fn put_chart(world: &World, directory: &str, chart: &Chart) {
    for (path, content) in &chart.files {
        world.repo.write(&format!("{directory}/{path}"), content);
    }
}

async fn reason(world: &World, object: &str, reason: &str) -> Value {
    world
        .until(object, |it| condition(it, "Ready")["reason"] == reason)
        .await
}

async fn at_version(world: &World, name: &str, version: &str) -> Value {
    let is_there = |chart: &Value| {
        chart["status"]["artifact"]["revision"] == version
            && chart["status"]["observedGeneration"] == chart["metadata"]["generation"]
            && condition(chart, "Ready")["status"] == "True"
    };
    world.until(&format!("HelmChart/{name}"), is_there).await
}

/// Returns the object once a request has been handled.
async fn refreshed(world: &World, object: &str) -> Value {
    let token = world.request(object).await;
    world
        .until(object, |it| it["status"]["lastHandledReconcileAt"] == token)
        .await
}

async fn download(url: &Value) -> Vec<u8> {
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    let response = client.get(url.as_str().unwrap()).send().await.unwrap();
    response
        .error_for_status()
        .unwrap()
        .bytes()
        .await
        .unwrap()
        .into()
}

async fn helm(args: &[&str]) -> String {
    let program = Toolbox::from_env().unwrap().path(Tool::Helm).await.unwrap();
    let home = tempfile::tempdir().unwrap();
    let mut helm = Command::new(program);
    let output = helm
        .env_clear()
        .env("HOME", home.path())
        .args(args)
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap()
}

/// The data of each ConfigMap that the real Helm renders from the artifact's URL, by name.
async fn rendered(chart: &Value) -> Value {
    let url = chart["status"]["artifact"]["url"].as_str().unwrap();
    let text = helm(&["template", "release", url]).await;
    let objects = load_json(text.as_bytes(), "render", Scalars::Kubectl).unwrap();
    let name = |object: &Value| object["metadata"]["name"].as_str().unwrap().to_owned();
    objects
        .iter()
        .map(|it| (name(&it.value), it.value["data"].clone()))
        .collect()
}

#[tokio::test]
async fn a_chart_follows_its_range_and_recovers_when_the_index_gains_its_version() {
    let (world, server) = (World::start("chart-range").await, ChartRepository::start());
    add_chart(&world, "range", json!({"version": "1.x"})).await;
    reason(&world, "HelmChart/range", "SourceUnavailable").await;
    for version in ["1.0.0", "1.1.0-rc.1", "2.0.0"] {
        server.add(&sample("app", version));
    }
    add_repository(&world, "charts", json!({"url": server.url()})).await;
    add_chart(&world, "early", json!({"version": "1.2.0"})).await;

    let repository = reason(&world, "HelmRepository/charts", "Succeeded").await;
    let revision = format!("sha256:{}", Digest::of(server.index()));
    assert_eq!(
        message(&repository, "Ready"),
        format!("stored artifact: revision '{revision}'")
    );
    assert_eq!(
        download(&repository["status"]["url"]).await,
        server.index().as_bytes()
    );
    let chart = at_version(&world, "range", "1.0.0").await;
    let (status, archive) = (&chart["status"], sample("app", "1.0.0").archive());
    assert_eq!(
        message(&chart, "Ready"),
        "pulled 'app' chart with version '1.0.0'"
    );
    assert_eq!(
        condition(&chart, "ArtifactInStorage")["reason"],
        "ChartPullSucceeded"
    );
    assert_eq!(status["observedChartName"], "app");
    assert_eq!(status["observedSourceArtifactRevision"], revision);
    assert_eq!(
        status["artifact"]["path"],
        "helmchart/chart-range/range/app-1.0.0.tgz"
    );
    assert_eq!(
        status["artifact"]["digest"],
        format!("sha256:{}", Digest::of(&archive))
    );
    assert_eq!(download(&status["url"]).await, archive);

    let early = reason(&world, "HelmChart/early", "InvalidChartReference").await;
    assert_has!(
        message(&early, "Stalled"),
        "no 'app' chart with version matching '1.2.0' found"
    );
    assert_eq!(early["status"]["observedSourceArtifactRevision"], revision);
    server.add(&sample("app", "1.2.0"));
    let (code, output) = world.run("reconcile hc/range --with-source");
    assert_eq!(code, 0, "{output}");
    assert_has!(output, "HelmChart/chart-range/range is ready at 1.2.0");
    at_version(&world, "early", "1.2.0").await;

    server.set_down(true);
    assert_has!(
        message(
            &refreshed(&world, "HelmRepository/charts").await,
            "FetchFailed"
        ),
        "503"
    );
    assert_eq!(
        condition(&refreshed(&world, "HelmChart/range").await, "Ready")["status"],
        "True"
    );
}

#[tokio::test]
async fn values_files_replace_the_defaults_and_mark_the_version() {
    let (mut world, server) = (World::start("chart-values").await, ChartRepository::start());
    server.add(&sample("app", "1.0.0"));
    add_repository(&world, "charts", json!({"url": server.url()})).await;
    let files = json!({"valuesFiles": ["./values.yaml", "missing.yaml", "prod.yaml"]});
    add_chart(&world, "app", files.clone()).await;
    let failed = reason(&world, "HelmChart/app", "ValuesFilesError").await;
    assert_has!(message(&failed, "BuildFailed"), "'missing.yaml'");

    add_chart(
        &world,
        "app",
        with(files, json!({"ignoreMissingValuesFiles": true})),
    )
    .await;
    let chart = at_version(&world, "app", "1.0.0+2").await;
    assert_eq!(
        message(&chart, "Ready"),
        "packaged 'app' chart with version '1.0.0+2' and merged values files [./values.yaml prod.yaml]"
    );
    assert_eq!(
        chart["status"]["observedValuesFiles"],
        json!(["./values.yaml", "prod.yaml"])
    );
    assert_eq!(
        rendered(&chart).await,
        json!({"app": {"size": "large", "colour": "red"}})
    );

    let old = json!({"apiVersion": "source.toolkit.fluxcd.io/v1beta1", "spec": {
        "chart": "app", "interval": "1h", "valuesFile": "prod.yaml",
        "sourceRef": {"kind": "HelmRepository", "name": "charts"},
    }});
    world
        .kube
        .apply("test", &object("HelmChart", "old", old))
        .await;
    assert_eq!(
        rendered(&at_version(&world, "old", "1.0.0+1").await).await,
        json!({"app": {"size": "large"}})
    );

    // Suspended, it keeps its version and its bytes even with an empty disk.
    world
        .kube
        .patch("test", "HelmChart/app", json!({"spec": {"suspend": true}}))
        .await;
    at_version(&world, "app", "1.0.0+2").await;
    server.add(&sample("app", "2.0.0"));
    world.controller.kill();
    world.controller.resume();
    let moved = at_version(&world, "old", "2.0.0+1").await;
    let link = moved["status"]["url"]
        .as_str()
        .unwrap()
        .replace("/old/", "/app/");
    let started = std::time::Instant::now();
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    while !client
        .get(&link)
        .send()
        .await
        .unwrap()
        .status()
        .is_success()
    {
        assert!(started.elapsed() < crate::world::DEADLINE, "{link}");
        tokio::time::sleep(std::time::Duration::from_millis(50)).await;
    }
    let digest = format!("sha256:{}", Digest::of(download(&link.into()).await));
    assert_eq!(chart["status"]["artifact"]["digest"], digest);
}

#[tokio::test]
async fn a_chart_in_git_gets_its_dependencies_and_follows_its_strategy() {
    let (world, server) = (
        World::start("chart-git").await,
        ChartRepository::start_tls(),
    );
    server.add(&sample("db", "3.0.0"));
    server.require_password("robot", "right-password");
    let listing = format!(
        "apiVersion: v2\nname: app\nversion: 1.0.0\ndependencies:\n\
         - {{name: db, version: 3.x, repository: '{}', alias: store}}\n\
         - {{name: lib, version: '*', repository: 'file://../lib'}}\n",
        server.url()
    );
    let app = sample("app", "1.0.0").file("Chart.yaml", listing);
    put_chart(&world, "charts/app", &app);
    put_chart(&world, "charts/lib", &sample("lib", "0.1.0"));
    world.repo.write(
        "prod.yaml",
        "data: {size: huge}\nstore: {data: {colour: blue}}\n",
    );
    world
        .repo
        .write("packed.tgz", sample("packed", "5.0.0").archive());
    let first = world.push().await;
    add_chart(&world, "packed", in_git("packed.tgz")).await;
    add_chart(&world, "by-version", in_git("./charts/app")).await;
    let tracking = json!({"reconcileStrategy": "Revision", "valuesFiles": ["prod.yaml"]});
    add_chart(&world, "by-revision", with(in_git("charts/app"), tracking)).await;
    let failed = reason(&world, "HelmChart/by-version", "DependencyBuildError").await;
    assert_has!(message(&failed, "BuildFailed"), "'store'", &server.url());

    let secret = |name, data: Value| object("Secret", name, json!({"stringData": data}));
    let references = json!({"url": server.url(), "secretRef": {"name": "login"}, "certSecretRef": {"name": "ca"}});
    add_repository(&world, "private", references).await;
    reason(&world, "HelmRepository/private", "AuthenticationFailed").await;
    world
        .kube
        .apply("test", &secret("ca", json!({"ca.crt": server.ca()})))
        .await;
    let login = json!({"username": "robot", "password": "right-password"});
    world.kube.apply("test", &secret("login", login)).await;

    let marked = |revision: &str| format!("1.0.0+{}.1", &revision["main@sha1:".len()..][..12]);
    let chart = at_version(&world, "by-revision", &marked(&first)).await;
    let want = json!({
        "app": {"size": "huge"},
        "lib": {"size": "small", "colour": "red"},
        "store": {"size": "small", "colour": "blue"},
    });
    assert_eq!(rendered(&chart).await, want);
    let before = at_version(&world, "by-version", "1.0.0").await;
    assert_eq!(
        message(&before, "Ready"),
        "packaged 'app' chart with version '1.0.0'"
    );
    let packed = at_version(&world, "packed", "5.0.0").await;
    assert_eq!(
        download(&packed["status"]["url"]).await,
        sample("packed", "5.0.0").archive()
    );

    world
        .repo
        .write("charts/app/values.yaml", "data: {size: new}\n");
    let second = world.push().await;
    at_version(&world, "by-revision", &marked(&second)).await;
    let has_seen = |chart: &Value| chart["status"]["observedSourceArtifactRevision"] == second;
    let after = world.until("HelmChart/by-version", has_seen).await;
    assert_eq!(after["status"]["artifact"], before["status"]["artifact"]);
    world.repo.write(
        "charts/app/Chart.yaml",
        &app.with_version("1.0.1").files["Chart.yaml"],
    );
    world.push().await;
    assert_eq!(
        rendered(&at_version(&world, "by-version", "1.0.1").await).await["app"],
        json!({"size": "new"})
    );

    assert_eq!(server.chart_downloads(), 1);
    let everything = format!(
        "{}{}",
        world.kube.get("Event/").await,
        world.controller.log()
    );
    assert!(!everything.contains("right-password"), "{everything}");
}

#[tokio::test]
async fn what_cannot_work_stalls_by_name_and_a_registry_has_no_status() {
    let (world, server) = (World::start("chart-stalls").await, ChartRepository::start());
    let registry = server.url().replace("http", "oci");
    add_repository(
        &world,
        "charts",
        json!({"url": registry, "type": "oci", "suspend": true}),
    )
    .await;
    add_repository(
        &world,
        "cloud",
        json!({"url": registry, "type": "oci", "provider": "aws"}),
    )
    .await;
    add_repository(&world, "untyped", json!({"url": registry})).await;
    reason(&world, "HelmRepository/untyped", "URLInvalid").await;
    for (name, spec, want) in [
        (
            "keyless",
            json!({"verify": {"provider": "cosign"}}),
            "keyless",
        ),
        (
            "notation",
            json!({"verify": {"provider": "notation", "secretRef": {"name": "a"}}}),
            "notation",
        ),
        (
            "cloud",
            json!({"sourceRef": {"name": "cloud"}}),
            "workload identity",
        ),
        ("upper", json!({"chart": "../App"}), "invalid chart name"),
        ("nowhere", in_git("nowhere"), "no chart found at 'nowhere'"),
    ] {
        add_chart(&world, name, spec).await;
        world
            .until(&format!("HelmChart/{name}"), |it| {
                message(it, "Stalled").contains(want)
            })
            .await;
    }
    world
        .until("HelmRepository/cloud", |it| it["status"] == json!({}))
        .await;
    assert_eq!(server.requests().len(), 0);
    assert_eq!(world.run("reconcile helmrepo/cloud").0, 0);
    assert_eq!(world.run("why helmrepo/cloud").0, 0);

    add_chart(&world, "blocked", json!({"sourceRef": {"name": "untyped"}})).await;
    reason(&world, "HelmChart/blocked", "NoSourceArtifact").await;
    assert_has!(
        world.run("why hc/blocked").1,
        "its source HelmRepository/chart-stalls/untyped"
    );
}

#[tokio::test]
async fn a_chart_that_stalls_on_a_values_file_still_notices_a_new_tag() {
    let (world, registry) = (World::start("chart-new-tag").await, TinyRegistry::start());
    let push = |chart: Chart| {
        registry.push(
            "charts/app",
            &chart.version(),
            Registry::CHART_LAYER,
            &chart.archive(),
        );
    };
    push(sample("app", "1.0.0"));
    add_repository(
        &world,
        "charts",
        json!({"type": "oci", "url": registry.url("charts")}),
    )
    .await;
    add_chart(
        &world,
        "app",
        json!({"valuesFiles": ["eu.yaml"], "interval": "300ms"}),
    )
    .await;
    let stalled = reason(&world, "HelmChart/app", "ValuesFilesError").await;
    assert_eq!(condition(&stalled, "Stalled")["status"], "True");
    push(sample("app", "1.1.0").file("eu.yaml", "data: {}"));
    at_version(&world, "app", "1.1.0+1").await;
}
