//! `hawser up`, as someone runs it on a laptop. Each start is a cluster of its own.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tempfile::TempDir;
use testkit::{Chart, ChartRepository, Registry, Repository};

use crate::assert_has;
use crate::stories::terraform::cli_config;
use crate::world::manifests::*;
use crate::world::{DEADLINE, Kube, corpus, deadline, hawser};

const QUICKSTART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/quickstart");
const INFRASTRUCTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/infrastructure");
const ARGO: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/argo");

/// A home directory, and whatever `up` is running in it.
struct Laptop {
    home: TempDir,
    process: Option<Child>,
}

impl Laptop {
    fn new() -> Self {
        // Fetches the servers, so that `up` needs no network.
        local::testing::shared();
        Self {
            home: TempDir::new().unwrap(),
            process: None,
        }
    }

    fn start(&mut self, directory: &Path, args: &[&str]) {
        let log = File::create(self.home.path().join("output")).unwrap();
        let mut command = hawser();
        command
            .env("HOME", self.home.path())
            .env("HAWSER_CACHE_DIR", tools::cache_dir().unwrap());
        command
            .current_dir(directory)
            .arg("up")
            .args(args)
            .stdout(log.try_clone().unwrap())
            .stderr(log);
        self.process = Some(command.spawn().unwrap());
    }

    fn output(&self) -> String {
        std::fs::read_to_string(self.home.path().join("output")).unwrap()
    }

    fn until<T>(&mut self, what: &str, mut look: impl FnMut(&mut Self) -> Option<T>) -> T {
        let started = Instant::now();
        loop {
            if let Some(found) = look(self) {
                return found;
            }
            assert!(
                started.elapsed() < 2 * deadline(),
                "no {what} in:\n{}",
                self.output()
            );
            std::thread::sleep(Duration::from_millis(50));
        }
    }

    fn until_printed(&mut self, text: &str) {
        self.until(text, |laptop| laptop.output().contains(text).then_some(()));
    }

    fn exit_code(&mut self) -> Option<i32> {
        let status = self.until("exit", |laptop| {
            laptop.process.as_mut().unwrap().try_wait().unwrap()
        });
        self.process = None;
        status.code()
    }

    fn signal(&self, name: &str) {
        let pid = self.process.as_ref().unwrap().id();
        assert!(
            Command::new("sh")
                .arg("-c")
                .arg(format!("kill -{name} {pid}"))
                .status()
                .unwrap()
                .success()
        );
    }

    fn kubeconfig(&self) -> PathBuf {
        self.output()
            .lines()
            .find_map(|line| line.strip_prefix("export KUBECONFIG="))
            .unwrap()
            .into()
    }

    /// All that a command prints.
    fn run(&self, line: &str) -> String {
        let mut command = hawser();
        command
            .args(line.split(' '))
            .env("KUBECONFIG", self.kubeconfig());
        let output = command.output().unwrap();
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    }

    async fn get(&self, object: &str) -> Value {
        let file = kube::config::Kubeconfig::read_from(self.kubeconfig()).unwrap();
        let mut config = kube::Config::from_custom_kubeconfig(file, &Default::default())
            .await
            .unwrap();
        config.proxy_url = None;
        Kube::with_client(config.try_into().unwrap(), "default")
            .get(object)
            .await
    }

    /// The servers run in their data directory, which is in this home.
    #[cfg(target_os = "linux")]
    fn servers(&self) -> usize {
        let processes = std::fs::read_dir("/proc").unwrap().flatten();
        let directories =
            processes.filter_map(|process| std::fs::read_link(process.path().join("cwd")).ok());
        directories
            .filter(|directory| directory.starts_with(self.home.path()))
            .count()
    }
}

impl Drop for Laptop {
    fn drop(&mut self) {
        if let Some(mut process) = self.process.take() {
            let _ = process.kill();
            let _ = process.wait();
        }
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn the_quickstart_follows_edits_keeps_its_data_and_leaves_no_process() {
    let repo = Repository::start();
    repo.copy(QUICKSTART, "examples/quickstart").commit("Start");
    let mut laptop = Laptop::new();
    laptop.start(repo.path(), &["examples/quickstart"]);
    laptop.until_printed("Everything is ready");
    assert_has!(
        laptop.output(),
        "simulated",
        "✓ flux-system/platform is ready",
        "✓ flux-system/shop is ready"
    );
    assert!(!laptop.home.path().join(".kube").exists());
    assert!(laptop.servers() >= 3);

    let overlay = "examples/quickstart/shop/production/kustomization.yaml";
    repo.write(
        overlay,
        std::fs::read_to_string(repo.path().join(overlay))
            .unwrap()
            .replace("1.27", "1.28"),
    );
    laptop.until_printed("Deployment/shop/web configured");
    let web = laptop.get("Deployment/shop/web").await;
    assert_eq!(container(&web)["image"], "nginx:1.28");
    laptop.signal("KILL");
    laptop.exit_code();
    laptop.until("end of the servers", |laptop| {
        (laptop.servers() == 0).then_some(())
    });

    laptop.start(repo.path(), &["examples/quickstart"]);
    laptop.until_printed("Everything is ready");
    assert_eq!(
        laptop.get("Deployment/shop/web").await["metadata"]["uid"],
        web["metadata"]["uid"]
    );
    laptop.signal("INT");
    assert_eq!((laptop.exit_code(), laptop.servers()), (Some(0), 0));
}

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

#[tokio::test]
async fn the_infrastructure_example_feeds_a_release_waits_for_approval_and_leaves_its_orphan() {
    let flag = format!("--terraform-cli-config={}", cli_config().await.display());
    let (repo, outside) = (Repository::start(), TempDir::new().unwrap());
    repo.copy(INFRASTRUCTURE, "infra").commit("Start");
    let edit = |file: &str, old: &str, new: &str| {
        let path = format!("infra/{file}");
        let text = std::fs::read_to_string(repo.path().join(&path)).unwrap();
        assert_has!(text, old);
        repo.write(&path, text.replace(old, new));
    };
    let databases = || {
        let files = outside.path().read_dir().unwrap();
        Vec::from_iter(files.map(|file| file.unwrap().file_name()))
    };
    edit(
        "database.yaml",
        "/tmp/hawser-example",
        outside.path().to_str().unwrap(),
    );
    let mut laptop = Laptop::new();
    laptop.start(repo.path(), &["infra", &flag]);
    laptop.until_printed("--allow-external is not set");
    laptop.signal("INT");
    assert_eq!((laptop.exit_code(), databases().len()), (Some(0), 0));

    laptop.start(repo.path(), &["infra", &flag, "--allow-external"]);
    laptop.until_printed("Everything is ready");
    assert_has!(
        laptop.output(),
        "✓ Workspace/database is ready (2 resources)"
    );
    assert_eq!(databases(), ["north.db"]);
    assert_has!(laptop.get("Deployment/shop").await.to_string(), "/north.db");
    assert_has!(laptop.run("tree"), "├── local_file.database");

    edit("database.yaml", "value: north", "value: south");
    let plan = laptop.until("a plan", |laptop| {
        let plans = laptop.run("plans");
        let row = plans
            .lines()
            .find(|row| row.contains("workspace/database"))?;
        let mut words = row.split_whitespace();
        words
            .find(|word| word.starts_with("database-"))
            .map(str::to_owned)
    });
    assert_has!(
        laptop.run(&format!("plans {plan}")),
        "local_file.database",
        "south.db"
    );
    assert_eq!(databases(), ["north.db"]);
    assert_has!(
        laptop.run(&format!("approve {plan} --timeout 2m")),
        "approved by"
    );
    let started = Instant::now();
    while !laptop
        .get("Deployment/shop")
        .await
        .to_string()
        .contains("/south.db")
    {
        assert!(started.elapsed() < DEADLINE, "{}", laptop.output());
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    assert_eq!(databases(), ["south.db"]);

    let state = format!(
        "Secret/hawser-system/tfstate-database-w{}",
        &manifest::Digest::of("tf.upbound.io//database").to_string()[..16]
    );
    let before = laptop.get(&state).await["data"].take();
    edit(
        "kustomization.yaml",
        "  - database.yaml\n  - shop.yaml\n",
        "",
    );
    laptop.until("removal", |laptop| {
        laptop
            .run("get workspaces")
            .contains("Nothing was found")
            .then_some(())
    });
    assert!(before.is_object() && laptop.get(&state).await["data"] == before);
    assert_eq!(databases(), ["south.db"]);
}

#[tokio::test]
async fn the_argo_example_rolls_out_from_disk_follows_edits_and_stays_in_its_cluster() {
    let requests = Arc::new(AtomicUsize::new(0));
    let counter = requests.clone();
    // It stands for the example's made-up Git host, and for another cluster.
    let elsewhere = testkit::http::Server::start(move |_| {
        counter.fetch_add(1, Ordering::Relaxed);
        testkit::http::Response::new(503, "")
    });
    let repo = Repository::start();
    repo.copy(ARGO, "examples/argo");
    let path = |file: &str| repo.path().join("examples/argo").join(file);
    for file in [
        "root.yaml",
        "apps/platform.yaml",
        "apps/shop.yaml",
        "apps/teams.yaml",
    ]
    .map(path)
    {
        let text = std::fs::read_to_string(&file).unwrap();
        std::fs::write(
            file,
            text.replace("https://git.example.com", &elsewhere.url()),
        )
        .unwrap();
    }
    // Argo CD's health waits for the controllers of these two.
    let backend = json!({"service": {"name": "web", "port": {"number": 80}}});
    let ingress =
        json!({"apiVersion": "networking.k8s.io/v1", "spec": {"defaultBackend": backend}});
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
    let autoscaler = json!({"spec": {"scaleTargetRef": target, "maxReplicas": 2}});
    for (kind, body) in [
        ("Ingress", ingress),
        ("HorizontalPodAutoscaler", autoscaler),
    ] {
        let file = format!("examples/argo/shop/{kind}.json");
        repo.write(&file, object(kind, "web", body).to_string());
    }
    repo.commit("Start");
    let mut laptop = Laptop::new();
    laptop.start(repo.path(), &["examples/argo"]);
    laptop.until_printed("Everything is ready");
    assert_has!(
        laptop.output(),
        "Starting from root.yaml",
        "✓ Application/argocd/shop is ready"
    );
    laptop.until_printed("✓ Application/argocd/team-green is ready");
    assert_has!(
        laptop.run("tree"),
        "ApplicationSet/argocd/teams",
        "Deployment/shop/web"
    );

    repo.copy(path("teams/blue"), "examples/argo/teams/red");
    laptop.until_printed("✓ Application/argocd/team-red is ready");
    assert_eq!(
        laptop.get("ConfigMap/red/team").await["data"]["channel"],
        "#blue"
    );
    repo.remove("examples/argo/teams/red");
    laptop.until_printed("ConfigMap/red/team deleted");
    laptop.signal("INT");
    assert_eq!(laptop.exit_code(), Some(0));

    let edge = json!({
        "metadata": {"labels": {api::argo::names::SECRET_TYPE: "cluster"}},
        "stringData": {"name": "edge", "server": elsewhere.url()},
    });
    let edge = manifest::yaml::to_string(&object("Secret", "edge", edge));
    let shop = std::fs::read_to_string(path("apps/shop.yaml")).unwrap();
    let remote = shop
        .replace("name: shop", "name: remote")
        .replace("in-cluster", "edge");
    std::fs::write(path("edge.yaml"), format!("{remote}---\n{edge}")).unwrap();
    laptop.start(repo.path(), &["examples/argo", "--once"]);
    assert_eq!(laptop.exit_code(), Some(1), "{}", laptop.output());
    assert_has!(
        laptop.output(),
        "Starting from edge.yaml, root.yaml",
        "another cluster, and --allow-external is not set"
    );
    assert_eq!(requests.load(Ordering::Relaxed), 0);
}
