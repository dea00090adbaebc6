//! Directories, Jsonnet and Kustomize, and the sources that stall.

use super::*;

fn renders(world: &World) -> usize {
    world.controller.logged("rendered").len()
}

#[tokio::test]
async fn directories_jsonnet_and_kustomize_follow_their_options() {
    let world = World::start("argo-tools").await;
    for path in [
        "top.yaml",
        "deep/inner.yml",
        "deep/left-out.yaml",
        "deep/other.json",
    ] {
        let name = path.rsplit('/').next().unwrap().split('.').next().unwrap();
        world
            .repo
            .write(&format!("plain/{path}"), config_map(name, "1").to_string());
    }
    let skipped = format!(
        "# +argocd:skip-file-rendering\n{}",
        config_map("skipped", "1")
    );
    world
        .repo
        .write("plain/skipped.yaml", skipped)
        .write("plain/values.yaml", "replicas: 2");
    let directory = json!({"recurse": true, "include": "{*.yaml,*.yml}", "exclude": "*left-*"});

    let library = "{ map(name, value): {apiVersion: 'v1', kind: 'ConfigMap', metadata: {name: name}, data: {key: value}} }";
    let script = "function(count) [(import 'maps.libsonnet').map('j' + n, std.extVar('who')) for n in std.range(1, count)]";
    world
        .repo
        .write("lib/maps.libsonnet", library)
        .write("script/main.jsonnet", script);
    let jsonnet = json!({
        "libs": ["lib"],
        "extVars": [{"name": "who", "value": "$ARGOCD_APP_NAME@$ARGOCD_APP_REVISION_SHORT"}],
        "tlas": [{"name": "count", "value": "1 + 1", "code": true}],
    });

    world.put("built/web.yaml", &[deployment("web", "web:1")]);
    world
        .repo
        .write("built/kustomization.yaml", "resources: [web.yaml]");
    world.repo.write(
        "built/.argocd-source-built.yaml",
        "kustomize: {nameSuffix: -b}",
    );
    let patch = "- {op: add, path: /spec/minReadySeconds, value: 0}\n- {op: add, path: /spec/revisionHistoryLimit, value: 3}";
    let kustomize = json!({
        "namePrefix": "a-",
        "images": ["web=other:2"],
        "replicas": [{"name": "web", "count": 0}],
        "commonAnnotations": {"team": "shop"},
        "patches": [{"target": {"kind": "Deployment"}, "patch": patch}],
    });

    world.put("early/a.yaml", &[config_map("twice", "early")]);
    world.put("late/a.yaml", &[config_map("twice", "late")]);
    let both = ["early", "late"].map(|path| json!({"repoURL": world.repo.url(), "path": path}));
    let first = world.repo.commit("Start");
    for (name, spec, tool) in [
        (
            "plain",
            json!({"source": {"directory": directory}}),
            json!("Directory"),
        ),
        (
            "script",
            json!({"source": {"directory": {"jsonnet": jsonnet}}}),
            json!("Directory"),
        ),
        (
            "built",
            json!({"source": {"kustomize": kustomize}}),
            json!("Kustomize"),
        ),
        ("both", json!({"sources": both}), Value::Null),
    ] {
        follow(&world, name, spec).await;
        assert_eq!(
            synced(&world, name, &first).await["status"]["sourceType"],
            tool
        );
    }
    assert_eq!(
        world.kube.names("ConfigMap").await,
        ["inner", "j1", "j2", "top", "twice"]
    );
    assert_eq!(
        data(&world, "j2").await["key"],
        format!("script@{}", &first[..7])
    );
    let web = world.kube.get("Deployment/a-web-b").await;
    assert_eq!(container(&web)["image"], "other:2");
    assert_eq!(
        [
            &web["spec"]["replicas"],
            &web["spec"]["revisionHistoryLimit"]
        ],
        [0, 3]
    );
    assert_eq!(web["metadata"]["annotations"]["team"], "shop");
    assert_eq!(data(&world, "twice").await["key"], "late");
    let both = says(
        &world,
        "both",
        "RepeatedResourceWarning",
        "appeared 2 times",
    )
    .await;
    assert_eq!(
        both["status"]["sourceTypes"],
        json!(["Directory", "Directory"])
    );

    // Only the Application that uses the revision is rendered for a commit that is not about it.
    let before = renders(&world);
    world.repo.write("README.md", "Hello");
    let second = push_to(&world, &["plain"]).await;
    for name in ["plain", "built", "script"] {
        synced(&world, name, &second).await;
    }
    assert_eq!(
        data(&world, "j1").await["key"],
        format!("script@{}", &second[..7])
    );
    assert_eq!(renders(&world), before + 1);

    for (script, cause) in [
        ("\nerror 'no way'", "script/main.jsonnet:2"),
        ("local f(n) = 1 + f(n); f(0)", "stack"),
        (
            "std.length(std.repeat(std.repeat('x', 1e6), 1e4))",
            "more than 512 MiB of memory",
        ),
    ] {
        world.repo.write("script/main.jsonnet", script);
        push_to(&world, &["script"]).await;
        says(&world, "script", "ComparisonError", cause).await;
    }
    assert_eq!(world.deletes(), NONE);
}

#[tokio::test]
async fn a_source_that_we_cannot_render_stalls_by_name() {
    let world = World::start("argo-stalls").await;
    world.put("app/a.yaml", &[config_map("a", "1")]);
    world
        .repo
        .write("overridden/.argocd-source.yaml", "plugin: {name: cue}");
    world.repo.commit("Start");
    let (invalid, failed) = ("InvalidSpecError", "ComparisonError");
    for (source, type_, cause) in [
        (
            json!({"plugin": {"name": "cue"}}),
            invalid,
            "does not support spec.source.plugin",
        ),
        (
            json!({"kustomize": {"version": "v4"}}),
            invalid,
            "spec.source.kustomize.version",
        ),
        (
            json!({"helm": {"skipCrds": true}, "directory": {"recurse": true}}),
            invalid,
            "keep one",
        ),
        (
            json!({"path": "overridden"}),
            failed,
            "does not support plugin",
        ),
        (
            json!({"path": "nowhere"}),
            failed,
            "nowhere: app path does not exist",
        ),
        (json!({"targetRevision": "absent"}), failed, "absent"),
        (
            json!({"repoURL": "file:///srv/git"}),
            failed,
            "is a local path",
        ),
    ] {
        follow(&world, "app", json!({"source": source})).await;
        says(&world, "app", type_, cause).await;
    }
    assert_eq!(world.kube.names("ConfigMap").await, NONE);
}
