//! Charts from a real registry and S3 server, and real charts.

use std::collections::BTreeMap;

use source::{Limits, Store};
use testkit::{Registry, RegistryOptions, S3Server, SignatureFormat, Signer};

use super::*;

#[tokio::test]
#[ignore = "needs a registry and cosign: run cargo xtask e2e"]
async fn e2e_charts_come_from_a_registry_by_range_as_dependencies_and_signed() {
    let world = World::start("chart-oci").await;
    let registry = Registry::start_with(RegistryOptions {
        password: true,
        tls: true,
        ..RegistryOptions::default()
    });
    let directory = tempfile::tempdir().unwrap();
    let target = format!("oci://{}/charts", registry.open_host());
    let push = async |version: &str| {
        let file = directory.path().join("app.tgz");
        std::fs::write(&file, sample("app", version).archive()).unwrap();
        helm(&["push", file.to_str().unwrap(), &target, "--plain-http"]).await;
    };
    push("1.0.0").await;
    push("1.1.0+build.1").await;
    push("2.0.0").await;
    let secret = |name, data: Value| object("Secret", name, json!({"stringData": data}));
    let login = |password| {
        secret(
            "login",
            json!({".dockerconfigjson": registry.docker_config(password)}),
        )
    };
    world
        .kube
        .apply(
            "test",
            &secret("ca", json!({"ca.crt": registry.certificates.ca})),
        )
        .await;
    world.kube.apply("test", &login("wrong")).await;
    let spec = json!({
        "type": "oci", "url": registry.url("charts"),
        "secretRef": {"name": "login"}, "certSecretRef": {"name": "ca"},
    });
    add_repository(&world, "charts", spec).await;
    add_chart(
        &world,
        "range",
        json!({"version": "1.x", "interval": "500ms"}),
    )
    .await;
    reason(&world, "HelmChart/range", "AuthenticationFailed").await;
    world.kube.apply("test", &login(Registry::PASSWORD)).await;
    let chart = at_version(&world, "range", "1.1.0+build.1").await;
    assert_eq!(rendered(&chart).await["app"]["size"], "small");
    push("1.2.0").await;
    at_version(&world, "range", "1.2.0").await;

    let listing = format!(
        "apiVersion: v2\nname: top\nversion: 1.0.0\n\
         dependencies: [{{name: app, version: 2.x, repository: '{}'}}]",
        registry.url("charts")
    );
    put_chart(
        &world,
        "top",
        &sample("top", "1.0.0").file("Chart.yaml", listing),
    );
    world.push().await;
    add_chart(&world, "top", in_git("top")).await;
    assert_eq!(
        rendered(&at_version(&world, "top", "1.0.0").await).await["app"]["size"],
        "small"
    );

    let cosign = Toolbox::from_env()
        .unwrap()
        .path(Tool::Cosign)
        .await
        .unwrap();
    let (trusted, stranger) = (Signer::new(&cosign), Signer::new(&cosign));
    let digest = registry.push_chart("charts/app", "3.0.0", &sample("app", "3.0.0").archive());
    stranger.sign(&registry, "charts/app", &digest, SignatureFormat::Tag);
    world
        .kube
        .apply(
            "test",
            &secret("keys", json!({"a.pub": trusted.public_key()})),
        )
        .await;
    let verify = json!({"provider": "cosign", "secretRef": {"name": "keys"}});
    add_chart(
        &world,
        "signed",
        json!({"version": "3.0.0", "verify": verify}),
    )
    .await;
    let refused = reason(&world, "HelmChart/signed", "ChartVerificationError").await;
    assert_eq!(condition(&refused, "SourceVerified")["status"], "False");
    assert_eq!(refused["status"]["artifact"], Value::Null);
    trusted.sign(&registry, "charts/app", &digest, SignatureFormat::Tag);
    world.request("HelmChart/signed").await;
    let accepted = at_version(&world, "signed", "3.0.0").await;
    assert_eq!(
        message(&accepted, "SourceVerified"),
        "verified signature of version 3.0.0"
    );
}

#[tokio::test]
#[ignore = "needs an S3 server: run cargo xtask e2e"]
async fn e2e_a_chart_in_a_bucket_is_marked_with_its_revision() {
    let weed = Toolbox::from_env().unwrap().path(Tool::Weed).await.unwrap();
    let (world, server) = (World::start("chart-bucket").await, S3Server::start(&weed));
    for (path, content) in sample("app", "1.0.0").files {
        let text = String::from_utf8(content).unwrap();
        server.put(S3Server::PUBLIC_BUCKET, &format!("app/{path}"), &text);
    }
    let spec = json!({
        "endpoint": server.endpoint(), "bucketName": S3Server::PUBLIC_BUCKET,
        "insecure": true, "interval": "1h",
    });
    world
        .kube
        .apply("test", &object("Bucket", "charts", json!({"spec": spec})))
        .await;
    let bucket = reason(&world, "Bucket/charts", "Succeeded").await;
    let revision = bucket["status"]["artifact"]["revision"].as_str().unwrap();
    let spec = json!({"sourceRef": {"kind": "Bucket"}, "reconcileStrategy": "Revision"});
    add_chart(&world, "app", spec).await;
    let version = format!("1.0.0+{}", &revision["sha256:".len()..][..12]);
    assert_eq!(
        rendered(&at_version(&world, "app", &version).await).await["app"]["size"],
        "small"
    );
}

fn unpacked(store: &Store, archive: &[u8]) -> BTreeMap<String, Value> {
    let files = store.unpack(&store.blob(archive).unwrap()).unwrap();
    let described = |path: String| {
        let content = files.tree().read(&path).unwrap();
        // Helm prints these afresh, and leaves out what it does not know.
        let value = if path.ends_with("/Chart.yaml") || path.ends_with("/Chart.lock") {
            let fields = &load_json(&content, &path, Scalars::Kubectl).unwrap()[0].value;
            json!(["name", "version", "appVersion", "digest"].map(|key| &fields[key]))
        } else {
            Digest::of(content).to_string().into()
        };
        (path, value)
    };
    files.paths().into_iter().map(described).collect()
}

#[tokio::test]
#[ignore = "needs the corpus: set HAWSER_CORPUS to its directory"]
async fn corpus_charts_are_packaged_as_helm_packages_them() {
    let world = World::start("chart-corpus").await;
    let archive = std::env::var("HAWSER_CORPUS").expect("HAWSER_CORPUS") + "/charts.tar.gz";
    let root = world.repo.path().join("charts");
    std::fs::create_dir(&root).unwrap();
    assert!(
        Command::new("tar")
            .args(["xzf", &archive])
            .current_dir(&root)
            .status()
            .unwrap()
            .success()
    );
    world.repo.git(&["add", "--force", "."]);
    let everything = json!({"spec": {"ignore": "!*"}});
    world
        .kube
        .patch("test", "GitRepository/git", everything)
        .await;
    world.push().await;

    let scratch = tempfile::tempdir().unwrap();
    let store = Store::new(scratch.path(), Limits::default());
    let entries = root.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let charts: Vec<_> = entries.filter(|path| path.is_dir()).collect();
    assert_eq!(charts.len(), 12);
    for path in charts {
        let name = path.file_name().unwrap().to_str().unwrap();
        add_chart(&world, name, in_git(&format!("charts/{name}"))).await;
        let ours = reason(
            &world,
            &format!("HelmChart/{name}"),
            "ChartPackageSucceeded",
        )
        .await;
        let said = helm(&[
            "package",
            path.to_str().unwrap(),
            "-d",
            scratch.path().to_str().unwrap(),
        ])
        .await;
        let theirs = std::fs::read(said.trim().rsplit(": ").next().unwrap()).unwrap();
        let ours = download(&ours["status"]["url"]).await;
        assert_eq!(unpacked(&store, &ours), unpacked(&store, &theirs), "{name}");
    }
}
