//! OCIRepositories against a real registry and cosign.

use testkit::{Registry, RegistryOptions, SignatureFormat, Signer, tar_gz};
use tools::{Tool, Toolbox};

use super::prelude::*;

pub fn secret(name: &str, values: Value) -> Value {
    object("Secret", name, json!({"stringData": values}))
}

/// The text of a ConfigMap `a` with that value.
pub fn text(world: &World, value: &str) -> String {
    manifest::yaml::to_string(&world.kube.placed(&config_map("a", value)))
}

/// Applies a source with an interval that no test outlasts, and waits for its verdict.
pub async fn settled(world: &World, id: &str, spec: Value, reason: &str) -> Value {
    let (kind, name) = id.split_once('/').unwrap();
    let spec = with(json!({"interval": "1h"}), spec);
    (world
        .kube
        .apply("test", &object(kind, name, json!({"spec": spec}))))
    .await;
    reports(world, id, reason).await
}

pub async fn reports(world: &World, id: &str, reason: &str) -> Value {
    let holds = |source: &Value| {
        let ready = condition(source, "Ready");
        ready["reason"] == reason && ready["observedGeneration"] == source["metadata"]["generation"]
    };
    world.until(id, holds).await
}

pub async fn look_again(world: &World, id: &str) -> Value {
    let token = world.request(id).await;
    (world.until(id, |source| {
        source["status"]["lastHandledReconcileAt"] == token
    }))
    .await
}

/// The paths in the artifact, once its digest and both of its URLs are checked.
pub async fn served(source: &Value) -> Vec<String> {
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    let artifact = &source["status"]["artifact"];
    let mut bytes = Vec::new();
    for url in [&artifact["url"], &source["status"]["url"]] {
        let response = client.get(url.as_str().unwrap()).send().await.unwrap();
        bytes = response.bytes().await.unwrap().into();
        assert_eq!(artifact["digest"], testkit::digest(&bytes));
    }
    let directory = tempfile::tempdir().unwrap();
    let store = source::Store::new(directory.path(), Default::default());
    let files = store.unpack(&store.blob(&bytes[..]).unwrap());
    files.unwrap().paths()
}

/// Restarts with an empty disk, and checks that nothing is written or read by name.
pub async fn restart_quietly(world: &mut World) {
    assert!(world.controller.terminate().success());
    let (mark, reported) = (
        world.requests().len(),
        world.controller.logged("reported").len(),
    );
    world.controller.resume();
    world
        .controller
        .until_logged("reported", reported + 1)
        .await;
    assert!(world.controller.terminate().success());
    let mut requests = world.requests().split_off(mark);
    requests.retain(|request| request.is_write() || !request.name.is_empty());
    assert!(requests.is_empty(), "{requests:?}");
}

/// A world whose artifacts keep their address across a restart.
pub async fn restartable(name: &'static str) -> World {
    let flags = ["--artifact-address", "hawser.test"];
    let world = World::start_on(local::testing::shared(), name, &flags).await;
    reports(&world, "GitRepository/git", "Succeeded").await;
    world
}

fn revision(source: &Value) -> &str {
    source["status"]["artifact"]["revision"]
        .as_str()
        .unwrap_or_default()
}

#[tokio::test]
#[ignore = "needs docker-registry"]
async fn e2e_a_unit_follows_a_tag_and_an_unchanged_one_costs_a_single_head() {
    let (mut world, registry) = (restartable("oci-tag").await, Registry::start());
    let push = |world: &World, value: &str| {
        let layer = tar_gz(&[("shop/a.yaml", &text(world, value))]);
        let origin = format!("main@sha1:{value}");
        let annotations = [
            (
                "org.opencontainers.image.source",
                "https://git.example/shop",
            ),
            ("org.opencontainers.image.revision", &*origin),
        ];
        let layers = [(Registry::FLUX_LAYER, &layer[..])];
        format!(
            "latest@{}",
            registry.push("shop", "latest", &layers, &annotations)
        )
    };
    let (id, first) = ("OCIRepository/oci", push(&world, "1"));
    let source = settled(
        &world,
        id,
        json!({"url": registry.url("shop")}),
        "Succeeded",
    )
    .await;
    assert_eq!(
        message(&source, "Ready"),
        format!("stored artifact for digest '{first}'")
    );
    world
        .event(
            "oci",
            "origin source 'https://git.example/shop', origin revision 'main@sha1:1'",
        )
        .await;
    world
        .follow(
            "shop",
            json!({"sourceRef": {"kind": "OCIRepository", "name": "oci"}}),
        )
        .await;
    let unit = world.ready_at("shop", &first).await;
    assert_eq!(unit["status"]["lastAppliedOriginRevision"], "main@sha1:1");
    assert_eq!(
        unit["status"]["history"][0]["metadata"]["originRevision"],
        "main@sha1:1"
    );

    world
        .kube
        .patch("test", id, json!({"spec": {"interval": "200ms"}}))
        .await;
    look_again(&world, id).await;
    world.until(id, |_| registry.requests().len() > 8).await;
    let later = registry.requests().split_off(3);
    assert!(
        later.iter().all(|r| r == "HEAD /v2/shop/manifests/latest"),
        "{later:?}"
    );

    let second = push(&world, "2");
    world.ready_at("shop", &second).await;
    assert_eq!(world.kube.get("ConfigMap/a").await["data"]["key"], "2");
    world.event("oci", &second).await;
    restart_quietly(&mut world).await;

    // A suspended source gets its own revision back, and not the tag's.
    world
        .kube
        .patch("test", id, json!({"spec": {"suspend": true}}))
        .await;
    let third = push(&world, "3");
    world.kube.delete("ConfigMap/a").await;
    world.controller.resume();
    world
        .until("ConfigMap/a", |live| live["data"]["key"] == "2")
        .await;
    assert_eq!(world.run("resume ocirepo/oci").0, 0);
    world.ready_at("shop", &third).await;
    assert_has!(world.run("get sources").1, "oci", "latest@sha256:");
}

#[tokio::test]
#[ignore = "needs docker-registry"]
async fn e2e_a_reference_and_a_selector_choose_the_version_and_the_files() {
    let (world, registry) = (World::start("oci-refs").await, Registry::start());
    let push = |tag: &str| registry.push_files("app", tag, &[("a.txt", tag), ("b.png", "")]);
    let [old, new, candidate] = ["1.0.0", "v1.10.0", "2.0.0-rc.1"].map(push);
    let archive = tar_gz(&[("app/Chart.yaml", ""), ("app/logo.png", "")]);
    let chart = registry.push_chart("app", "0.1.0+7", &archive);
    let url = json!({"url": registry.url("app"), "insecure": true});
    let copied = json!({"mediaType": Registry::CHART_LAYER, "operation": "copy"});
    for (spec, want, paths) in [
        (
            json!({"ref": {"tag": "1.0.0"}}),
            format!("1.0.0@{old}"),
            "a.txt",
        ),
        (
            json!({"ref": {"semver": "1.x", "tag": "1.0.0"}}),
            format!("v1.10.0@{new}"),
            "a.txt",
        ),
        (
            json!({"ref": {"semver": ">=0.0.0-0", "semverFilter": "-rc"}, "ignore": "*.txt"}),
            format!("2.0.0-rc.1@{candidate}"),
            "b.png",
        ),
        (
            json!({"ref": {"digest": old, "semver": "*"}}),
            old.clone(),
            "a.txt",
        ),
        (
            json!({"ref": {"tag": "0.1.0_7"}}),
            format!("0.1.0_7@{chart}"),
            "app/Chart.yaml",
        ),
        (
            json!({"ref": {"semver": "0.x"}, "layerSelector": copied}),
            format!("0.1.0_7@{chart}"),
            "app/Chart.yaml app/logo.png",
        ),
    ] {
        let source = settled(
            &world,
            "OCIRepository/a",
            with(url.clone(), spec.clone()),
            "Succeeded",
        )
        .await;
        assert_eq!(revision(&source), want);
        assert_eq!(served(&source).await.join(" "), paths);
        assert_eq!(source["status"]["observedIgnore"], spec["ignore"]);
        assert_eq!(
            source["status"]["observedLayerSelector"],
            spec["layerSelector"]
        );
    }
    let copy = world.kube.get("OCIRepository/a").await;
    assert_eq!(
        copy["status"]["artifact"]["digest"],
        testkit::digest(&archive)
    );

    registry.push("app", "text", &[("text/plain", b"no archive")], &[]);
    let layer_failed = "OCIArtifactLayerOperationFailed";
    for (spec, reason, text) in [
        (json!({}), "OCIArtifactPullFailed", "MANIFEST_UNKNOWN"),
        (
            json!({"ref": {"semver": "9.x"}}),
            "ReadOperationFailed",
            "no match found for semver: 9.x",
        ),
        (
            json!({"ref": {"tag": "text"}}),
            layer_failed,
            "not a valid .tar.gz",
        ),
        (
            json!({"ref": {"tag": "1.0.0"}, "layerSelector": copied}),
            layer_failed,
            "failed to find layer",
        ),
    ] {
        let source = settled(&world, "OCIRepository/a", with(url.clone(), spec), reason).await;
        assert_has!(message(&source, "FetchFailed"), text);
        assert_eq!(source["status"]["artifact"], copy["status"]["artifact"]);
    }

    // A copy that is no archive must not read as an empty one, which would prune everything.
    let spec = json!({"ref": {"tag": "text"}, "layerSelector": {"operation": "copy"}});
    settled(&world, "OCIRepository/a", with(url, spec), "Succeeded").await;
    let source = json!({"kind": "OCIRepository", "name": "a"});
    world
        .follow("shop", json!({"sourceRef": source, "path": "./"}))
        .await;
    assert_has!(
        world.reports("shop", "ArtifactFailed").await,
        "cannot be read"
    );
}

#[tokio::test]
#[ignore = "needs docker-registry"]
async fn e2e_a_private_registry_takes_certificates_and_pull_secrets() {
    let world = World::start("oci-login").await;
    let registry = Registry::start_with(RegistryOptions {
        password: true,
        tls: true,
        client_certificate: true,
    });
    registry.push_files("app", "latest", &[("a.txt", "")]);
    let (id, failed) = ("OCIRepository/a", "OCIArtifactPullFailed");
    let url = json!({"url": registry.url("app")});
    assert_has!(
        message(&settled(&world, id, url.clone(), failed).await, "Ready"),
        "certificate"
    );

    let pem = &registry.certificates;
    let tls = json!({"ca.crt": pem.ca, "tls.crt": pem.client, "tls.key": pem.client_key});
    world.kube.apply("test", &secret("tls", tls)).await;
    let trusting = with(url, json!({"certSecretRef": {"name": "tls"}}));
    let spec = with(trusting.clone(), json!({"secretRef": {"name": "pull"}}));
    let source = settled(&world, id, spec, "AuthenticationFailed").await;
    assert_has!(message(&source, "Ready"), "Secret/oci-login/pull not found");
    let login = |password| {
        secret(
            "pull",
            json!({".dockerconfigjson": registry.docker_config(password)}),
        )
    };
    world.kube.apply("test", &login("wrong-password")).await;
    assert_has!(
        message(&reports(&world, id, failed).await, "Ready"),
        "UNAUTHORIZED"
    );
    world.kube.apply("test", &login(Registry::PASSWORD)).await;
    reports(&world, id, "Succeeded").await;

    let account = object(
        "ServiceAccount",
        "puller",
        json!({"imagePullSecrets": [{"name": "pull"}]}),
    );
    world.kube.apply("test", &account).await;
    let spec = with(trusting.clone(), json!({"serviceAccountName": "puller"}));
    settled(&world, "OCIRepository/b", spec, "Succeeded").await;
    // What one source may pull, another may not.
    settled(&world, "OCIRepository/c", trusting, failed).await;
    for password in [Registry::PASSWORD, "wrong-password"] {
        assert!(!world.controller.log().contains(password));
    }

    let unknown = Registry::start_with(RegistryOptions {
        tls: true,
        ..RegistryOptions::default()
    });
    unknown.push_files("app", "latest", &[("a.txt", "")]);
    let spec = json!({"url": unknown.url("app"), "insecure": true});
    settled(&world, id, spec, "Succeeded").await;
}

#[tokio::test]
#[ignore = "needs docker-registry"]
async fn e2e_only_what_a_trusted_key_has_signed_is_used() {
    let (world, registry) = (World::start("oci-cosign").await, Registry::start());
    let cosign = Toolbox::from_env()
        .unwrap()
        .path(Tool::Cosign)
        .await
        .unwrap();
    let (trusted, stranger) = (Signer::new(&cosign), Signer::new(&cosign));
    let keys = |signer: &Signer| secret("keys", json!({"team.pub": signer.public_key()}));
    world.kube.apply("test", &keys(&trusted)).await;
    let id = "OCIRepository/a";
    let spec = json!({"url": registry.url("app"), "verify": {"secretRef": {"name": "keys"}}});
    let mut accepted = String::new();
    for format in [SignatureFormat::Tag, SignatureFormat::Bundle] {
        let digest = registry.push_files("app", "latest", &[("a.txt", &format!("{format:?}"))]);
        stranger.sign(&registry, "app", &digest, format);
        if accepted.is_empty() {
            settled(&world, id, spec.clone(), "VerificationError").await;
        } else {
            assert_has!(
                message(&look_again(&world, id).await, "ArtifactOutdated"),
                &digest
            );
        }
        let refused = world.kube.get(id).await;
        assert_has!(
            message(&refused, "SourceVerified"),
            "no matching signatures"
        );
        assert_eq!(revision(&refused), accepted);

        trusted.sign(&registry, "app", &digest, format);
        accepted = format!("latest@{digest}");
        let source = look_again(&world, id).await;
        let verified = format!("verified signature of revision {accepted}");
        assert_eq!(message(&source, "SourceVerified"), verified);
    }

    // A true signature of another manifest, copied beside this one.
    let forged = registry.push_files("app", "latest", &[("a.txt", "forged")]);
    for tag in registry.tags("app") {
        if let Some(suffix) = tag.get(71..).filter(|_| tag.starts_with("sha256-")) {
            registry.retag("app", &tag, &(forged.replace(':', "-") + suffix));
        }
    }
    let refused = look_again(&world, id).await;
    assert_has!(
        message(&refused, "SourceVerified"),
        "no matching signatures"
    );
    assert_eq!(revision(&refused), accepted);

    registry.retag("app", accepted.trim_start_matches("latest@"), "latest");
    assert_eq!(
        condition(&look_again(&world, id).await, "Ready")["status"],
        "True"
    );
    world.kube.apply("test", &keys(&Signer::new(&cosign))).await;
    reports(&world, id, "VerificationError").await;
}

#[tokio::test]
async fn what_a_source_cannot_do_stalls_it_by_name() {
    let world = World::start("source-stalls").await;
    let nowhere = testkit::http::Server::for_connections(drop);
    let url = format!("oci://{}/app", nowhere.address());
    let oci = |spec| ("OCIRepository/a", with(json!({"url": url}), spec));
    let place = json!({"endpoint": nowhere.address(), "bucketName": "files"});
    let bucket = |spec| ("Bucket/a", with(place.clone(), spec));
    let sts = json!({"provider": "ldap", "endpoint": nowhere.url()});
    for ((id, spec), reason, text) in [
        (
            oci(json!({"url": format!("{url}:v1")})),
            "URLInvalid",
            "remove ':v1'",
        ),
        (
            oci(json!({"provider": "aws"})),
            "UnsupportedField",
            "workload identity",
        ),
        (oci(json!({"verify": {}})), "UnsupportedField", "keyless"),
        (
            oci(json!({"verify": {"provider": "notation"}})),
            "UnsupportedField",
            "notation",
        ),
        (
            bucket(json!({"provider": "aws"})),
            "UnsupportedField",
            "workload identity",
        ),
        (
            bucket(json!({"provider": "gcp"})),
            "UnsupportedField",
            "spec.provider gcp",
        ),
        (bucket(json!({"sts": sts})), "UnsupportedField", "spec.sts"),
        (
            bucket(json!({"endpoint": nowhere.url()})),
            "URLInvalid",
            "no scheme",
        ),
    ] {
        assert_has!(
            message(&settled(&world, id, spec, reason).await, "Stalled"),
            text
        );
    }
}

#[tokio::test]
async fn a_cluster_with_only_the_first_two_kinds_works_and_gains_the_others() {
    let cluster: &'static _ = Box::leak(Box::new(local::testing::own()));
    let mut world = World::start_on(cluster, "old-crds", &[]).await;
    world.controller.kill();
    let mut crds = api::crds();
    crds.retain(|crd| !api::ESSENTIAL_KINDS.contains(&&*crd.spec.names.kind));
    for crd in &crds {
        let id = format!(
            "CustomResourceDefinition/{}",
            crd.metadata.name.as_ref().unwrap()
        );
        world.kube.delete(&id).await;
        world.gone(&id).await;
    }
    world.controller.resume();
    let revision = world
        .put("shop/a.yaml", &[config_map("a", "1")])
        .push()
        .await;
    world.follow("shop", json!({})).await;
    world.ready_at("shop", &revision).await;
    assert_has!(world.run("get").1, "shop");
    assert_has!(
        world.run("get ocirepo").1,
        "the cluster has no kind OCIRepository"
    );
    assert_has!(world.run("history").1, "the cluster has no kind History");
    let warnings = world
        .controller
        .until_logged(super::history::WARNING, 1)
        .await;
    assert_has!(warnings[0]["hint"].to_string(), "hawser crds");

    for crd in &crds {
        world.kube.apply("test", &json!(crd)).await;
        world
            .kube
            .established(crd.metadata.name.as_ref().unwrap())
            .await;
    }
    settled(
        &world,
        "OCIRepository/a",
        json!({"url": "oci://127.0.0.1/A"}),
        "URLInvalid",
    )
    .await;
    cluster.stop().await;
}
