//! Users' own directories and URLs.

use super::*;

#[test]
fn a_bootstrapped_repository_runs_from_its_working_tree_and_once_gives_the_reasons() {
    let in_root = |object| with(object, json!({"metadata": {"namespace": "flux-system"}}));
    let own_unit = |name: &str, source: &str, path: &str| {
        in_root(unit(
            name,
            json!({"sourceRef": {"name": source}, "path": path}),
        ))
    };
    // Nothing listens on port 1: a fetch would fail the test.
    let remote = json!({"url": "ssh://git@127.0.0.1:1/team/fleet", "interval": "1m", "ref": {"branch": "main"}, "secretRef": {"name": "key"}});
    let service = json!({"service": {"name": "policy", "namespace": "default"}});
    let webhook = json!({
        "name": "policy.test.example", "clientConfig": service, "admissionReviewVersions": ["v1"], "sideEffects": "None",
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["*"], "resources": ["configmaps"]}],
    });
    let repo = Repository::start();
    let put = |path: &str, objects: &[Value]| {
        repo.write(
            path,
            objects
                .iter()
                .map(manifest::yaml::to_string)
                .collect::<Vec<_>>()
                .join("---\n"),
        );
    };
    put(
        "clusters/prod/flux-system/sync.yaml",
        &[
            in_root(source("flux-system", remote.clone())),
            in_root(source("same", remote)),
            own_unit("flux-system", "flux-system", "./clusters/prod"),
            in_root(deployment(
                "source-controller",
                "registry.example/fluxcd/source-controller:v1",
            )),
            object(
                "ValidatingWebhookConfiguration",
                "policy",
                json!({"webhooks": [webhook]}),
            ),
            with(
                own_unit("apps", "same", "./apps"),
                json!({"spec": {"dependsOn": [{"name": "flux-system"}]}}),
            ),
        ],
    );
    repo.write("apps/a.yaml", "kind: [");
    let mut laptop = Laptop::new();
    laptop.start(repo.path(), &["clusters/prod", "--once"]);
    assert_eq!(laptop.exit_code(), Some(1), "{}", laptop.output());
    assert_has!(
        laptop.output(),
        "Not everything is ready",
        "apps/a.yaml:",
        "Deployment/flux-system/source-controller",
        "ValidatingWebhookConfiguration/policy"
    );

    put("apps/a.yaml", &[in_root(config_map("a", "1"))]);
    laptop.start(repo.path(), &[".", "--path", "clusters/prod", "--once"]);
    assert_eq!(laptop.exit_code(), Some(0), "{}", laptop.output());
}

#[tokio::test]
async fn a_url_is_followed_on_an_existing_cluster_that_nothing_else_feeds() {
    let cluster = local::testing::own();
    let path = cluster.kubeconfig_path();
    let context = kube::config::Kubeconfig::read_from(&path)
        .unwrap()
        .current_context
        .unwrap();
    let repo = Repository::start();
    repo.write("a/a.yaml", manifest::yaml::to_string(&config_map("a", "1")));
    repo.write("b/b.yaml", manifest::yaml::to_string(&config_map("b", "1")))
        .commit("Start");
    repo.server().require_password("me", "hunter22");
    let url = repo.url().replace("://", "://me:hunter22@");
    let mut laptop = Laptop::new();
    let mut run = |directory: &str| {
        let args = [
            &url,
            "--path",
            directory,
            "--once",
            "--context",
            &context,
            "--kubeconfig",
            path.to_str().unwrap(),
        ];
        laptop.start(repo.path(), &args);
        (laptop.exit_code(), laptop.output())
    };
    let (code, first) = run("a");
    assert_eq!(code, Some(0), "{first}");
    let (code, second) = run("b");
    assert_eq!(code, Some(2), "{second}");
    assert_has!(second, "already follows another repository or path");

    let kube = Kube::with_client(cluster.client(), "default");
    assert_eq!(kube.names("ConfigMap").await, ["a"]);
    let everything = format!(
        "{first}{}",
        kube.get("GitRepository/flux-system/flux-system").await
    );
    assert!(!everything.contains("hunter22"), "{everything}");
}

#[test]
fn a_mistyped_directory_is_refused_before_anything_starts() {
    let mut laptop = Laptop::new();
    for (args, want) in [
        (["nowhere", "--once"], "nowhere is not a directory"),
        ([".", "--path=nowhere"], "has no directory nowhere"),
    ] {
        laptop.start(Path::new(QUICKSTART), &args);
        assert_eq!(laptop.exit_code(), Some(2));
        assert_has!(laptop.output(), want);
    }
}

#[tokio::test]
#[ignore = "needs the corpus and docker-registry: set HAWSER_CORPUS to the corpus's directory"]
async fn corpus_flux_s_helm_example_turns_ready_with_only_its_urls_changed() {
    let (registry, repository) = (Registry::start(), ChartRepository::start());
    let charts = corpus("charts.tar.gz", &["cert-manager", "podinfo"]);
    repository.add(&Chart::from_directory(charts.path().join("podinfo")));
    // The corpus has no Envoy Gateway, so a chart with its CRDs stands in.
    let group = "gateway.networking.k8s.io";
    let with_crd = |chart: Chart, (kind, plural, scope): (&str, &str, &str)| {
        let spec = json!({"group": group, "names": {"plural": plural}, "scope": scope});
        let crd = with(
            crd(kind),
            json!({"metadata": {"name": format!("{plural}.{group}")}, "spec": spec}),
        );
        let crd = annotated(crd, "api-approved.kubernetes.io", "unapproved");
        chart.file(&format!("crds/{plural}.yaml"), crd.to_string())
    };
    let gateway_kinds = [
        ("GatewayClass", "gatewayclasses", "Cluster"),
        ("Gateway", "gateways", "Namespaced"),
        ("HTTPRoute", "httproutes", "Namespaced"),
    ];
    let gateway = gateway_kinds
        .into_iter()
        .fold(Chart::new("gateway-helm", "1.8.0"), with_crd);
    registry.push_chart("envoyproxy/gateway-helm", "1.8.0", &gateway.archive());
    let cert_manager =
        Chart::from_directory(charts.path().join("cert-manager")).with_version("v1.20.0");
    registry.push_chart(
        "jetstack/charts/cert-manager",
        "v1.20.0",
        &cert_manager.archive(),
    );

    let unpacked = corpus("repos.tar.gz", &["flux/flux2-kustomize-helm-example"]);
    let example = unpacked.path().join("flux/flux2-kustomize-helm-example");
    for (file, url) in [
        (
            "infrastructure/controllers/envoy-gateway.yaml",
            registry.url("envoyproxy/gateway-helm"),
        ),
        (
            "infrastructure/controllers/cert-manager.yaml",
            registry.url("jetstack/charts/cert-manager"),
        ),
        ("apps/base/podinfo/repository.yaml", repository.url()),
    ] {
        let text = std::fs::read_to_string(example.join(file)).unwrap();
        let line = text
            .lines()
            .find(|line| line.starts_with("  url: "))
            .unwrap();
        std::fs::write(
            example.join(file),
            text.replace(line, &format!("  url: {url}")),
        )
        .unwrap();
    }
    let mut laptop = Laptop::new();
    laptop.start(&example, &[".", "--path", "clusters/staging", "--once"]);
    assert_eq!(laptop.exit_code(), Some(0), "{}", laptop.output());
    for release in [
        "cert-manager/cert-manager",
        "envoy-gateway-system/envoy-gateway",
        "podinfo/podinfo",
    ] {
        assert_has!(laptop.output(), &format!("HelmRelease/{release} is ready"));
    }
}

#[test]
fn once_waits_for_the_artifacts_that_a_generator_has_yet_to_make() {
    let in_root = |object| with(object, json!({"metadata": {"namespace": "flux-system"}}));
    let text = |object| manifest::yaml::to_string(&in_root(object));
    let apps = Repository::start();
    apps.write("apps/a.yaml", text(config_map("a", "1")))
        .commit("Start");
    let (origin, delay) = (apps.server().clone(), std::sync::Once::new());
    let slow = testkit::http::Server::start(move |request| {
        // Longer than `up` waits before it takes a failure for final.
        delay.call_once(|| std::thread::sleep(Duration::from_secs(6)));
        origin.respond(request)
    });
    let url = apps.url().replace(&apps.server().url(), &slow.url());
    let generator = json!({"spec": {
        "sources": [
            {"alias": "slow", "kind": "GitRepository", "name": "slow"},
            {"alias": "own", "kind": "GitRepository", "name": "flux-system"},
        ],
        "artifacts": [{"name": "apps", "copy": [
            {"from": "@slow/apps", "to": "@artifact/"},
            {"from": "@own/more/**", "to": "@artifact/apps/"},
        ]}],
    }});
    let objects = [
        source(
            "slow",
            json!({"url": url, "interval": "1h", "ref": {"branch": "main"}}),
        ),
        object("ArtifactGenerator", "split", generator),
        unit(
            "apps",
            json!({"sourceRef": {"kind": "ExternalArtifact", "name": "apps"}}),
        ),
    ];
    let repo = Repository::start();
    // Outside the directory that `up` is given, so that it must follow the whole repository.
    repo.write("more/b.yaml", text(config_map("b", "1")));
    repo.write("cluster/all.yaml", objects.map(text).join("---\n"));
    let mut laptop = Laptop::new();
    laptop.start(repo.path(), &["cluster", "--once"]);
    assert_eq!(laptop.exit_code(), Some(0), "{}", laptop.output());
    assert_has!(
        laptop.output(),
        "artifactgenerator/split",
        "externalartifact/apps",
        "flux-system/apps is ready (2 objects)"
    );
}
