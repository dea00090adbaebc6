//! The examples that hawser ships.

use super::*;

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
