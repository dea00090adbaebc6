//! Where an Application's objects come from, and the tools that render them.

mod charts;
mod releases;
mod tools;

use api::argo::names::SECRET_TYPE;
use testkit::{Chart, ChartRepository, Registry, RegistryOptions, Repository};

use super::*;

/// Renders its values as the ConfigMap of the release's name.
fn echo(name: &str, version: &str) -> Chart {
    let template = "\
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Release.Name }}-{{ .Chart.Name }} }
data:
  key: {{ .Chart.Version | quote }}
  values: {{ toJson .Values | quote }}
";
    Chart::new(name, version).file("templates/echo.yaml", template)
}

fn commit_chart(world: &World, directory: &str, chart: &Chart) {
    for (path, content) in &chart.files {
        world.repo.write(&format!("{directory}/{path}"), content);
    }
}

async fn data(world: &World, config_map: &str) -> Value {
    world.kube.get(&format!("ConfigMap/{config_map}")).await["data"].take()
}

async fn set_secret(world: &World, kind: &str, name: &str, keys: Value) {
    let body = json!({"metadata": {"labels": {SECRET_TYPE: kind}}, "stringData": keys});
    world
        .kube
        .apply("test", &object("Secret", name, body))
        .await;
}

fn from_chart(url: &str, name: &str, version: &str) -> Value {
    json!({"source": {"repoURL": url, "path": null, "chart": name, "targetRevision": version}})
}

async fn assert_never_shown(world: &World, secrets: &[&str]) {
    let mut everything = world.controller.log();
    for kind in ["Application/", "Event/", "History/"] {
        everything += &world.kube.get(kind).await.to_string();
    }
    for secret in secrets {
        assert!(!everything.contains(secret), "{secret} in {everything}");
    }
}

#[tokio::test]
async fn repository_secrets_open_git_its_bases_and_charts_and_are_never_shown() {
    let world = World::start("argo-secrets").await;
    let (private, charts) = (Repository::start(), ChartRepository::start_tls());
    let base = private.server().repository("base");
    base.write("kustomization.yaml", "resources: [a.yaml]");
    base.write("a.yaml", config_map("from-base", "1").to_string())
        .commit("Base");
    let remote = json!({"resources": [format!("{}?ref=main", base.url())]});
    private.write("git/kustomization.yaml", remote.to_string());
    let dependency = json!({"name": "lib", "version": "1.x", "repository": "@ours"});
    let parent = json!({"apiVersion": "v2", "name": "parent", "version": "1.0.0", "dependencies": [dependency]});
    let first = private
        .write("parent/Chart.yaml", parent.to_string())
        .commit("Start");
    private.server().require_password("robot", "git-s3cret");
    charts.add(&echo("lib", "1.2.0"));
    charts.require_password("reader", "chart-s3cret");

    for name in ["git", "parent"] {
        follow(&world, name, json!({"source": {"repoURL": private.url()}})).await;
    }
    follow(&world, "chart", from_chart(&charts.url(), "lib", "1.2.0")).await;
    says(
        &world,
        "git",
        "ComparisonError",
        "check its repository Secret",
    )
    .await;
    says(&world, "chart", "ComparisonError", "certificate").await;

    let login =
        |url: String, password| json!({"url": url, "username": "robot", "password": password});
    set_secret(
        &world,
        "repo-creds",
        "all",
        login(private.server().url(), "git-s3cret"),
    )
    .await;
    synced(&world, "git", &first).await;
    assert_eq!(data(&world, "from-base").await["key"], "1");
    says(
        &world,
        "parent",
        "ComparisonError",
        "no repository Secret has the name 'ours'",
    )
    .await;

    let authorities = json!({"data": {"127.0.0.1": charts.ca()}});
    world
        .kube
        .apply(
            "test",
            &object("ConfigMap", "argocd-tls-certs-cm", authorities),
        )
        .await;
    let keys = json!({"url": charts.url(), "name": "ours", "username": "reader", "password": "chart-s3cret"});
    set_secret(&world, "repository", "charts", keys).await;
    synced(&world, "chart", "1.2.0").await;
    synced(&world, "parent", &first).await;
    assert_eq!(data(&world, "parent-lib").await["key"], "1.2.0");

    // A repository's own Secret wins, and a source that fails prunes nothing.
    let wrong = login(private.url(), "wrong-s3cret");
    set_secret(&world, "repository", "own", wrong.clone()).await;
    says(
        &world,
        "git",
        "ComparisonError",
        "check its repository Secret",
    )
    .await;
    set_secret(
        &world,
        "repository",
        "own",
        with(wrong, json!({"enableLfs": "true"})),
    )
    .await;
    says(
        &world,
        "git",
        "InvalidSpecError",
        "enableLfs in the Secret own",
    )
    .await;
    world.kube.delete("Secret/own").await;
    synced(&world, "git", &first).await;
    assert_eq!(world.deletes(), NONE);
    // The second is `robot:` and a password in Base64.
    assert_never_shown(&world, &["s3cret", "cm9ib3Q6"]).await;
}

#[tokio::test]
#[ignore = "needs docker-registry"]
async fn e2e_a_registry_serves_artifacts_and_charts() {
    let world = World::start("argo-oci").await;
    let registry = Registry::start_with(RegistryOptions {
        password: true,
        tls: true,
        client_certificate: true,
    });
    let push = |tag: &str, name: &str| {
        let text = config_map(name, tag).to_string();
        registry.push_files("shop", tag, &[("deploy/a.yaml", &text)])
    };
    let (moving, ranged, fixed) = (
        push("stable", "tag"),
        push("1.0.0", "range"),
        push("old", "digest"),
    );
    let packaged = registry.push_chart("charts/lib", "1.2.0", &echo("lib", "1.2.0").archive());
    let layer = testkit::tar_gz(&[("a", "")]);
    registry.push(
        "shop",
        "twice",
        &[(Registry::FLUX_LAYER, &layer[..]); 2],
        &[],
    );
    let pem = &registry.certificates;
    let keys = json!({
        "url": registry.host(),
        "username": Registry::USERNAME,
        "password": Registry::PASSWORD,
        "tlsClientCertData": pem.client,
        "tlsClientCertKey": pem.client_key,
        "insecure": "true",
    });
    set_secret(&world, "repo-creds", "registry", keys).await;

    let artifact = |name: &str, path: &str, revision: &str| json!({"source": {"repoURL": registry.url(name), "path": path, "targetRevision": revision}});
    let charts = format!("{}/charts", registry.host());
    for (name, spec, revision) in [
        ("tag", artifact("shop", "deploy", "stable"), &*moving),
        ("range", artifact("shop", "deploy", "1.x"), &ranged),
        ("digest", artifact("shop", "deploy", &fixed), &fixed),
        ("packaged", artifact("charts/lib", ".", "1.2.0"), &packaged),
        ("chart", from_chart(&charts, "lib", "1.*"), "1.2.0"),
    ] {
        follow(&world, name, spec).await;
        synced(&world, name, revision).await;
    }
    assert_eq!(
        world.kube.names("ConfigMap").await,
        ["chart-lib", "digest", "packaged-lib", "range", "tag"]
    );
    follow(&world, "twice", artifact("shop", ".", "twice")).await;
    says(
        &world,
        "twice",
        "ComparisonError",
        "2 layers that are tar archives",
    )
    .await;

    for (name, digest) in [
        ("tag", push("stable", "moved")),
        ("range", push("1.1.0", "range")),
    ] {
        refresh(&world, name).await;
        synced(&world, name, &digest).await;
    }
    assert_eq!(data(&world, "range").await["key"], "1.1.0");
    world.gone("ConfigMap/tag").await;
    assert_never_shown(&world, &[Registry::PASSWORD, "PRIVATE KEY"]).await;
}
