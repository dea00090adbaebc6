//! Charts as Argo CD treats them: rendered by `helm template`, with no release.

use super::*;

async fn values(world: &World, config_map: &str) -> Value {
    serde_json::from_str(data(world, config_map).await["values"].as_str().unwrap()).unwrap()
}

#[tokio::test]
async fn values_come_in_argo_s_order_from_files_refs_and_parameters() {
    let (world, charts) = (World::start("argo-values").await, ChartRepository::start());
    let layer = |keys: &str, from: &str| -> Value {
        keys.chars()
            .map(|key| (key.to_string(), json!(from)))
            .collect()
    };
    let about = "\
apiVersion: v1
kind: ConfigMap
metadata: {name: cluster}
data:
  key: {{ .Capabilities.APIVersions.Has \"argoproj.io/v1alpha1/Application\" }} {{ .Capabilities.KubeVersion.Version }} {{ .Release.Namespace }}
";
    let chart = |version| {
        echo("web", version)
            .file("values.yaml", layer("abcdef", "chart").to_string())
            .file("prod.yaml", layer("bcdef", "file").to_string())
            .file("templates/cluster.yaml", about)
    };
    charts.add(&chart("1.0.0"));
    charts.put("shared.yaml", layer("def", "url").to_string());
    world
        .repo
        .write("env/values.yaml", layer("cdef", "ref").to_string())
        .write("env/motd", "a,b\n");
    let first = world.repo.commit("Start");
    let helm = json!({
        "releaseName": "own",
        "valueFiles": ["prod.yaml", "$env/env/values.yaml", format!("{}/shared.yaml", charts.url()), "none.yaml"],
        "ignoreMissingValueFiles": true,
        "values": "unused: true",
        "valuesObject": layer("ef", "inline"),
        "parameters": [
            {"name": "f", "value": "parameter"},
            {"name": "n", "value": "7"},
            {"name": "s", "value": "7", "forceString": true},
        ],
        "fileParameters": [{"name": "motd", "path": "$env/env/motd"}],
    });
    let sources = json!([
        {"repoURL": charts.url(), "chart": "web", "targetRevision": "1.x", "helm": helm},
        {"repoURL": world.repo.url(), "ref": "env"},
    ]);
    follow(&world, "web", json!({"sources": sources})).await;
    let app = synced(&world, "web", &first).await;
    assert_eq!(app["status"]["sync"]["revisions"], json!(["1.0.0", first]));
    assert_eq!(app["status"]["sourceTypes"], json!(["Helm", ""]));
    let want = json!({
        "a": "chart", "b": "file", "c": "ref", "d": "url", "e": "inline", "f": "parameter",
        "n": 7, "s": "7", "motd": "a,b\n",
    });
    assert_eq!(values(&world, "own-web").await, want);
    let version = world
        .cluster
        .client()
        .apiserver_version()
        .await
        .unwrap()
        .git_version;
    let version = version.split(['-', '+']).next().unwrap();
    assert_eq!(
        data(&world, "cluster").await["key"],
        format!("true {version} argo-values")
    );
    assert_eq!(world.kube.names("Secret").await, NONE);

    charts.add(&chart("1.1.0"));
    world
        .repo
        .write("env/values.yaml", layer("c", "changed").to_string());
    let second = push_to(&world, &["web"]).await;
    synced(&world, "web", &second).await;
    assert_eq!(data(&world, "own-web").await["key"], "1.1.0");
    assert_eq!(values(&world, "own-web").await["c"], "changed");

    let entry = json!({
        "repo": charts.url(), "name": "lib", "version": "1.0.0", "releaseName": "built", "valuesInline": {"a": "b"},
    });
    charts.add(&echo("lib", "1.0.0").file("values.yaml", "a: default"));
    world.repo.write(
        "built/kustomization.yaml",
        json!({"helmCharts": [entry]}).to_string(),
    );
    let third = push_to(&world, &["web"]).await;
    follow(
        &world,
        "built",
        json!({"source": {"targetRevision": "HEAD"}}),
    )
    .await;
    says(&world, "built", "ComparisonError", "--enable-helm").await;
    let settings = json!({"data": {"kustomize.buildOptions": "--enable-helm"}});
    world
        .kube
        .apply("test", &object("ConfigMap", "argocd-cm", settings))
        .await;
    synced(&world, "built", &third).await;
    assert_eq!(values(&world, "built-lib").await, json!({"a": "b"}));

    charts.add(&chart("1.2.0").file("templates/bad.yaml", "\n{{ fail \"not today\" }}"));
    refresh(&world, "web").await;
    let app = says(&world, "web", "ComparisonError", "not today").await;
    assert_has!(message(&app, "ComparisonError"), "web/templates/bad.yaml:2");
    assert_eq!(world.deletes(), NONE);
}

/// Keeps a random password where `lookup` works.
fn with_password(chart: Chart) -> Chart {
    let template = r#"
{{- $old := lookup "v1" "Secret" .Release.Namespace .Release.Name }}
apiVersion: v1
kind: Secret
metadata: {name: {{ .Release.Name }} }
data:
  password: {{ if $old }}{{ $old.data.password }}{{ else }}{{ randAlphaNum 24 | b64enc }}{{ end }}
"#;
    chart.file("templates/secret.yaml", template)
}

async fn password(world: &World, name: &str) -> String {
    let secret = world.kube.get(&format!("Secret/{name}")).await;
    secret["data"]["password"].as_str().unwrap().to_owned()
}

#[tokio::test]
async fn argo_2_a_random_password_stays() {
    let mut world = World::start("argo-random").await;
    commit_chart(&world, "db", &with_password(echo("db", "1.0.0")));
    let first = world.repo.commit("Start");
    let spec = json!({"source": {"path": "db"}, "syncPolicy": {"automated": {"selfHeal": true}}});
    follow(&world, "plain", spec.clone()).await;
    releases::follow(&world, "real", spec).await;
    let names = ["plain", "real"];
    let passwords = async |world: &World, commit: &str| {
        for name in names {
            refresh(world, name).await;
            synced(world, name, commit).await;
        }
        [
            password(world, "plain").await,
            password(world, "real").await,
        ]
    };
    let before = passwords(&world, &first).await;
    let kept = world.kube.get("Secret/hawser-helm.plain").await;
    assert_eq!(kept["type"], "hawser.dev/helm-output");
    assert_eq!(
        kept["metadata"]["ownerReferences"][0]["uid"],
        world.uid("Application/plain").await
    );

    let mark = world.requests().len();
    world.controller.terminate();
    world.controller.resume();
    assert_eq!(passwords(&world, &first).await, before);
    let second = world.repo.write("README.md", "Hello").commit("Unrelated");
    assert_eq!(passwords(&world, &second).await, before);
    assert_eq!(writes(&world, mark), NONE);

    for (name, password) in names.iter().zip(&before) {
        let secret = format!("Secret/{name}");
        world
            .kube
            .patch("someone", &secret, json!({"data": {"password": "eA=="}}))
            .await;
        world
            .until(&secret, |it| it["data"]["password"] == *password)
            .await;
    }

    commit_chart(&world, "db", &with_password(echo("db", "1.1.0")));
    let upgraded = passwords(&world, &world.repo.commit("Upgrade")).await;
    assert!(upgraded[0] != before[0] && upgraded[1] == before[1]);
    commit_chart(&world, "db", &with_password(echo("db", "1.0.0")));
    assert_eq!(
        passwords(&world, &world.repo.commit("Revert")).await,
        before
    );
    assert_never_shown(&world, &[&before[0], &before[1]]).await;
}

#[tokio::test]
async fn argo_3_hooks_run_at_argo_s_times_or_at_helm_s() {
    let world = World::start("argo-hook-times").await;
    let chart = |version| {
        ["install", "upgrade"]
            .iter()
            .fold(echo("web", version), |chart, event| {
                let job = job(&format!("{{{{ .Release.Name }}}}-{event}"), "job:1");
                let job = annotated(job, "helm.sh/hook", &format!("pre-{event}"));
                chart.file(&format!("templates/{event}.yaml"), job.to_string())
            })
    };
    let spec = json!({"source": {"path": "web"}});
    let mut runs = Vec::new();
    for version in ["1.0.0", "1.1.0"] {
        commit_chart(&world, "web", &chart(version));
        let commit = world.repo.commit("Change");
        follow(&world, "plain", spec.clone()).await;
        releases::follow(&world, "real", spec.clone()).await;
        let mut uids = Vec::new();
        for name in ["plain", "real"] {
            refresh(&world, name).await;
            synced(&world, name, &commit).await;
            for event in ["install", "upgrade"] {
                let job = world.kube.get(&format!("Job/{name}-{event}")).await;
                uids.push(job["metadata"]["uid"].clone());
            }
        }
        runs.push(uids);
    }
    let at_first = Vec::from_iter(runs[0].iter().map(Value::is_string));
    let again = Vec::from_iter(
        runs[0]
            .iter()
            .zip(&runs[1])
            .map(|(a, b)| a != b && b.is_string()),
    );
    assert_eq!(at_first, [true, true, true, false]);
    assert_eq!(again, [true, true, false, true]);
}

#[tokio::test]
async fn a_chart_sees_the_kinds_of_its_destination_and_a_new_one_changes_no_password() {
    let world = World::start("argo-kinds").await;
    let there = register(&world, "far", second_cluster()).await;
    let asking = config_map(
        "{{ .Release.Name }}",
        "{{ .Capabilities.APIVersions.Has `afar.test.example/v1/Afar` }}",
    );
    let chart = Chart::new("db", "1.0.0").file("templates/kinds.yaml", asking.to_string());
    commit_chart(&world, "db", &with_password(chart));
    let first = world.repo.commit("Start");
    let spec = json!({
        "source": {"path": "db"},
        "destination": {"name": "far"},
        "syncPolicy": {"automated": {"selfHeal": true}},
    });
    follow(&world, "plain", spec.clone()).await;
    synced(&world, "plain", &first).await;
    assert_eq!(there.get("ConfigMap/plain").await["data"]["key"], "false");
    let before = there.get("Secret/plain").await;

    there.apply("test", &crd("Afar")).await;
    // The list of all kinds follows a new one by a moment.
    let started = std::time::Instant::now();
    while there.get("ConfigMap/plain").await["data"]["key"] != "true" {
        assert!(started.elapsed() < crate::world::DEADLINE);
        refresh(&world, "plain").await;
    }
    synced(&world, "plain", &first).await;
    assert_eq!(there.get("Secret/plain").await, before);

    releases::follow(&world, "real", spec).await;
    synced(&world, "real", &first).await;
    assert_eq!(there.get("ConfigMap/real").await["data"]["key"], "true");
    assert_eq!(
        there.names("Secret").await,
        ["plain", "real", "sh.helm.release.v1.real.v1"]
    );
    assert_eq!(
        world.kube.names("Secret").await,
        ["far", "hawser-helm.plain"]
    );
}
