//! Installs and upgrades that go well.

use testkit::Chart;

use super::super::prelude::*;
use super::{Helm, app, hook, release};
use crate::world::Controller;

#[tokio::test]
async fn a_release_is_installed_upgraded_and_uninstalled_as_helm_would() {
    let helm = Helm::start("helm-life").await;
    let version = config_map("version", "{{ .Chart.Version }}");
    let hooks = ["pre-install", "post-upgrade", "pre-delete"]
        .map(|event| hook(config_map(event, "ran"), event));
    let first = [
        &hooks[..],
        &[version.clone(), deployment("web", "web:1"), service("old")],
    ]
    .concat();
    helm.want("web", &first, json!({})).await;
    let status = helm.ready_as("web", 1).await;
    assert_eq!(
        message(&status, "Ready"),
        "Helm install succeeded for release helm-life/web.v1 with chart app@1.0.0"
    );
    assert_eq!(inventory(&status).len(), 3);
    assert_eq!(
        helm.kube.names("ConfigMap").await,
        ["pre-install", "version"]
    );
    let live = helm.kube.get("Deployment/web").await;
    assert_eq!(
        live["metadata"]["labels"]["helm.toolkit.fluxcd.io/name"],
        "web"
    );
    assert_eq!(live["status"]["readyReplicas"], 1);

    helm.publish(&app("1.1.0")).await;
    let second = [&hooks[..], &[version, deployment("web", "web:2")]].concat();
    helm.want(
        "web",
        &second,
        json!({"chart": {"spec": {"version": "1.x"}}}),
    )
    .await;
    helm.ready_as("web", 2).await;
    assert_eq!(helm.history("web").await, ["superseded", "deployed"]);
    assert_eq!(helm.data("version").await["key"], "1.1.0");
    assert_eq!(helm.data("post-upgrade").await["key"], "ran");
    assert_eq!(helm.kube.names("Service").await, NONE);
    assert_has!(
        helm.run("tree hr/web").1,
        "HelmRelease/helm-life/web  Ready",
        "Deployment/helm-life/web  Ready"
    );

    helm.kube.delete("HelmRelease/web").await;
    helm.gone("HelmRelease/web").await;
    assert_eq!(helm.data("pre-delete").await["key"], "ran");
    for kind in ["Secret", "Deployment", "HelmChart"] {
        assert_eq!(helm.kube.names(kind).await, NONE, "{kind}");
    }
    assert_eq!(helm.runs(), ["install", "upgrade", "uninstall"]);
}

#[tokio::test]
async fn a_steady_release_runs_no_helm_and_a_restart_asks_nothing_about_it() {
    let flags = ["--artifact-address", "hawser.test"];
    let mut helm = Helm::start_on(local::testing::shared(), "helm-steady", &flags).await;
    let objects = [config_map("a", "1"), deployment("web", "web:1")];
    helm.want(
        "web",
        &objects,
        json!({"driftDetection": {"mode": "enabled"}}),
    )
    .await;
    helm.want("empty", &[], json!({})).await;
    helm.ready_as("empty", 1).await;
    helm.ready_as("web", 1).await;
    helm.again("web").await;
    let mark = helm.requests().len();
    helm.again("web").await;
    assert_eq!(helm.object_requests(mark), NONE);

    assert!(helm.controller.terminate().success());
    let (mark, reports) = (
        helm.requests().len(),
        helm.controller.logged("reported").len(),
    );
    helm.controller.resume();
    helm.controller.until_logged("reported", reports + 2).await;
    assert!(helm.controller.terminate().success());
    let requests = helm.requests().into_iter().skip(mark);
    let named: Vec<String> = requests
        .filter(|request| !request.name.is_empty())
        .map(|r| r.to_string())
        .collect();
    assert_eq!(named, NONE);
    assert_eq!(helm.runs().len(), 2);
}

#[tokio::test]
async fn values_follow_their_config_maps_and_secrets_and_stay_secret() {
    const MARKER: &str = "s3cr3t-marker";
    let helm = Helm::start("helm-values").await;
    let shown = config_map(
        "shown",
        "{{ .Values.a }} {{ .Values.b.c }} {{ .Values.account }}",
    );
    let from = json!([
        {"kind": "ConfigMap", "name": "base"},
        {"kind": "ConfigMap", "name": "absent", "optional": true},
        {"kind": "ConfigMap", "name": "base", "valuesKey": "account", "targetPath": "account"},
        {"kind": "Secret", "name": "login", "valuesKey": "word", "targetPath": "b.c", "literal": true},
    ]);
    let spec = json!({"valuesFrom": from, "values": {"a": "inline"}});
    helm.want("web", std::slice::from_ref(&shown), spec.clone())
        .await;
    assert_has!(
        message(&helm.has("web", "Ready", "ValuesError").await, "Ready"),
        "ConfigMap/helm-values/base",
        "not found"
    );

    let data = json!({"values.yaml": "a: base\nb: {c: base}", "account": "123456789012"});
    helm.kube
        .apply("test", &object("ConfigMap", "base", json!({"data": data})))
        .await;
    let login = |word: &str| object("Secret", "login", json!({"stringData": {"word": word}}));
    helm.kube.apply("test", &login("x,y")).await;
    helm.ready_as("web", 1).await;
    assert_eq!(helm.data("shown").await["key"], "inline x,y 123456789012");
    helm.kube.apply("test", &login(MARKER)).await;
    helm.ready_as("web", 2).await;

    helm.want(
        "web",
        &[config_map("shown", "{{ fail .Values.b.c }}")],
        spec,
    )
    .await;
    let failed = helm.has("web", "Ready", "UpgradeFailed").await;
    assert_has!(message(&failed, "Ready"), "templates/objects.yaml", "***");
    let events = helm.event("web", "***").await.concat();
    for said in [failed.to_string(), events, helm.controller.log()] {
        assert!(!said.contains(MARKER), "{said}");
    }
    assert_eq!(helm.history("web").await, ["superseded", "deployed"]);
}

#[tokio::test]
async fn a_release_lives_in_its_target_and_is_stored_at_home() {
    let helm = Helm::start("helm-home").await;
    let password = r#"{{ dig "data" "key" (randAlpha 20) (lookup "v1" "ConfigMap" .Release.Namespace "password") }}"#;
    let objects = |more: &str| {
        [
            config_map("password", password),
            config_map(more, "{{ .Release.Namespace }}"),
        ]
    };
    let spec = json!({"targetNamespace": "helm-away", "install": {"createNamespace": true}});
    helm.want("web", &objects("one"), spec.clone()).await;
    helm.ready_as("web", 1).await;
    let generated = helm.data("helm-away/password").await;
    helm.want("web", &objects("two"), spec).await;
    helm.ready_as("web", 2).await;
    assert_eq!(helm.data("helm-away/password").await, generated);
    assert_eq!(helm.data("helm-away/two").await["key"], "helm-away");
    assert!(helm.data("helm-away/one").await.is_null());
    assert_eq!(
        helm.history("helm-away-web").await,
        ["superseded", "deployed"]
    );
    assert_eq!(helm.kube.get("Secret/helm-away/").await["items"], json!([]));

    helm.want("web", &objects("two"), json!({"releaseName": "moved"}))
        .await;
    helm.ready_as("web", 1).await;
    assert!(helm.data("helm-away/two").await.is_null());
    assert_eq!(
        helm.kube.names("Secret").await,
        ["sh.helm.release.v1.moved.v1"]
    );
}

#[tokio::test]
async fn post_renderers_patch_the_real_render_and_a_change_of_them_upgrades() {
    let helm = Helm::start("helm-post").await;
    let objects = [
        deployment("web", "web:1"),
        hook(config_map("hook", "a"), "pre-install"),
    ];
    let spec = |tag: &str, path: &str| {
        let patch = json!({"target": {"name": "hook"}, "patch": format!("- {{op: replace, path: {path}, value: b}}")});
        let kustomize = json!({"images": [{"name": "web", "newTag": tag}], "patches": [patch]});
        json!({"postRenderers": [{"kustomize": kustomize}], "commonMetadata": {"labels": {"team": "shop"}}})
    };
    helm.want("web", &objects, spec("2", "/data/key")).await;
    helm.ready_as("web", 1).await;
    assert_eq!(helm.data("hook").await["key"], "b");
    helm.want("web", &objects, spec("3", "/data/key")).await;
    helm.ready_as("web", 2).await;
    let live = helm.kube.get("Deployment/web").await;
    assert_eq!(
        (
            &container(&live)["image"],
            &live["metadata"]["labels"]["team"]
        ),
        (&json!("web:3"), &json!("shop"))
    );

    helm.want("web", &objects, spec("4", "/no/such")).await;
    assert_has!(
        message(&helm.has("web", "Ready", "UpgradeFailed").await, "Ready"),
        "post-renderer 1",
        "/no"
    );
    assert_eq!(helm.history("web").await, ["superseded", "deployed"]);
}

fn with_crd(version: &str, kind: &str) -> Chart {
    app(version).file(
        "crds/kind.yaml",
        annotated(crd(kind), "version", version).to_string(),
    )
}

#[tokio::test]
async fn crds_are_created_and_replaced_only_as_asked() {
    let helm = Helm::start("helm-crds").await;
    let name = "CustomResourceDefinition/charteds.charted.test.example";
    let instance = [object("Charted", "one", json!({}))];
    for (revision, policy, want) in [
        (1, None, "2.0.1"),
        (2, None, "2.0.1"),
        (3, Some("Create"), "2.0.1"),
        (4, Some("CreateReplace"), "2.0.4"),
    ] {
        let version = format!("2.0.{revision}");
        helm.publish(&with_crd(&version, "Charted")).await;
        let upgrade = policy.map_or(json!({}), |policy| json!({"crds": policy}));
        helm.want(
            "web",
            &instance,
            json!({"chart": {"spec": {"version": version}}, "upgrade": upgrade}),
        )
        .await;
        assert_eq!(inventory(&helm.ready_as("web", revision).await).len(), 2);
        assert_eq!(
            helm.kube.get(name).await["metadata"]["annotations"]["version"],
            want
        );
    }
    helm.kube.delete("HelmRelease/web").await;
    helm.gone("HelmRelease/web").await;
    assert!(!helm.kube.get(name).await.is_null());
}

#[tokio::test]
async fn order_1_a_unit_holds_a_release_and_an_instance_of_its_crd() {
    let helm = Helm::start("order-1").await;
    helm.put("all/old.yaml", &[config_map("old", "1")]);
    helm.follow("all", json!({"wait": true})).await;
    helm.ready_at("all", &helm.push().await).await;

    let operator = release(
        "operator",
        &[],
        json!({"chart": {"spec": {"version": "2.0.0"}}}),
    );
    helm.put(
        "all/old.yaml",
        &[operator, object("Awaited", "one", json!({}))],
    );
    let revision = helm.push().await;
    helm.says("all", "Ready", "no kind Awaited").await;
    assert_eq!(helm.deletes(), NONE);
    helm.publish(&with_crd("2.0.0", "Awaited")).await;
    helm.ready_at("all", &revision).await;
    helm.gone("ConfigMap/old").await;
}

#[tokio::test]
async fn one_commit_to_the_spec_and_its_values_is_one_upgrade() {
    let helm = Helm::start("helm-once").await;
    helm.publish(&app("1.1.0")).await;
    helm.follow("all", json!({"wait": true})).await;
    for (revision, version) in [(1, "1.0.0"), (2, "1.1.0")] {
        let source = json!({"kind": "HelmRepository", "name": "charts"});
        let chart = json!({"spec": {"chart": "app", "version": version, "sourceRef": source, "interval": "1h"}});
        let spec = json!({
            "chartRef": {"kind": "HelmChart", "name": "chart"},
            "valuesFrom": [{"kind": "ConfigMap", "name": "values", "valuesKey": "key", "targetPath": "v"}],
            "values": {"inline": version},
        });
        let mut web = release("web", &[], spec);
        web["spec"].as_object_mut().unwrap().remove("chart");
        helm.put(
            "all/all.yaml",
            &[
                config_map("values", version),
                web,
                object("HelmChart", "chart", chart),
            ],
        );
        helm.ready_at("all", &helm.push().await).await;
        assert_eq!(
            helm.ready_as("web", revision).await["status"]["history"][0]["chartVersion"],
            version
        );
    }
    assert_eq!(helm.history("web").await, ["superseded", "deployed"]);
}

#[tokio::test]
async fn any_kind_of_unit_waits_for_any_other_and_a_cycle_is_named() {
    let helm = Helm::start("helm-order").await;
    let after = |unit: Value, other: &str| annotated(unit, "hawser.dev/depends-on", other);
    helm.put("app/a.yaml", &[config_map("app", "1")]);
    let revision = helm.push().await;
    helm.kube
        .apply("test", &after(unit("app", json!({})), "HelmRelease/db"))
        .await;
    helm.says(
        "app",
        "Ready",
        "dependency 'HelmRelease/helm-order/db' not found",
    )
    .await;
    helm.kube
        .apply(
            "test",
            &after(release("db", &[], json!({})), "Kustomization/app"),
        )
        .await;
    let cycle =
        "Kustomization/helm-order/app -> HelmRelease/helm-order/db -> Kustomization/helm-order/app";
    helm.says("app", "Ready", cycle).await;
    helm.has("db", "Ready", "DependencyNotReady").await;
    assert_eq!(helm.runs(), NONE);

    helm.want("db", &[], json!({"dependsOn": [{"name": "base"}]}))
        .await;
    helm.has("db", "Ready", "DependencyNotReady").await;
    helm.want("base", &[], json!({})).await;
    helm.ready_at("app", &revision).await;
}

#[tokio::test]
async fn slow_releases_do_not_starve_a_quick_one_and_a_fix_supersedes_the_wait() {
    let flags = ["--helm-concurrency", "1", "--helm-waiting", "1"];
    let helm = Helm::start_on(local::testing::shared(), "helm-slow", &flags).await;
    let hanging = |name: &str| [simulating(deployment(name, "web:1"), "hang")];
    // Helm waits for the first, and with no place left hawser waits for the second.
    for name in ["first", "second"] {
        helm.want(
            name,
            &hanging(name),
            json!({"waitStrategy": {"name": "legacy"}}),
        )
        .await;
        helm.revision_is(name, 1, "pending-install").await;
    }
    let is_awaited =
        |it: &Value| message(it, "Ready").contains("waiting for Deployment/helm-slow/second");
    helm.until("HelmRelease/second", is_awaited).await;
    assert_eq!(helm.history("second").await, ["pending-install"]);
    helm.want("quick", &[deployment("quick", "web:1")], json!({}))
        .await;
    helm.ready_as("quick", 1).await;

    for name in ["second", "first"] {
        helm.want(name, &[deployment(name, "web:2")], json!({}))
            .await;
        helm.ready_as(name, 2).await;
    }
    assert_eq!(helm.history("first").await, ["superseded", "deployed"]);
    assert_eq!(helm.runs().len(), 5);
}

#[tokio::test]
async fn a_tenant_s_release_has_only_the_tenant_s_rights() {
    let mut helm = Helm::start("helm-tenant").await;
    let rules =
        json!([{"apiGroups": [""], "resources": ["configmaps", "secrets"], "verbs": ["*"]}]);
    let binding = json!({
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "tenant"},
        "subjects": [{"kind": "ServiceAccount", "name": "tenant", "namespace": helm.name}],
    });
    for (kind, body) in [
        ("ServiceAccount", json!({})),
        ("Role", json!({"rules": rules})),
        ("RoleBinding", binding),
    ] {
        helm.kube.apply("test", &object(kind, "tenant", body)).await;
    }
    let spec = json!({"serviceAccountName": "tenant"});
    helm.want("web", &[config_map("a", "1")], spec.clone())
        .await;
    // The world's own kubeconfig impersonates, which would lend the tenant all of its rights.
    helm.has("web", "Stalled", "AccessDenied").await;
    helm.controller = Controller::start_with(helm.cluster.kubeconfig_path(), helm.name, &[]);
    helm.ready_as("web", 1).await;
    helm.want("web", &[service("more")], spec).await;
    let failed = helm.has("web", "Ready", "UpgradeFailed").await;
    assert_has!(
        message(&failed, "Ready"),
        "forbidden",
        "system:serviceaccount:helm-tenant:tenant"
    );
    assert_eq!(helm.kube.names("Service").await, NONE);
}

#[tokio::test]
async fn an_old_version_keeps_its_own_fields() {
    let helm = Helm::start("helm-old").await;
    let small = json!({"objects": [config_map("size", "small")]}).to_string();
    helm.publish(
        &app("2.0.0")
            .file("values.yaml", "{}")
            .file("small.yaml", small),
    )
    .await;
    let kustomize =
        json!({"patchesStrategicMerge": [annotated(config_map("size", "small"), "a", "b")]});
    let spec = json!({"chart": {"spec": {"version": "2.0.0", "valuesFile": "small.yaml"}}, "postRenderers": [{"kustomize": kustomize}]});
    let mut old = release("web", &[], spec);
    (old["apiVersion"], old["spec"]["values"]) =
        (json!("helm.toolkit.fluxcd.io/v2beta1"), json!({}));
    helm.kube.apply("test", &old).await;
    assert_has!(
        message(&helm.ready_as("web", 1).await, "Warning"),
        "valuesFiles",
        "to patches"
    );
    assert_eq!(
        helm.kube.get("ConfigMap/size").await["metadata"]["annotations"]["a"],
        "b"
    );
}

#[tokio::test]
async fn text_at_the_end_of_an_object_keeps_its_line_break() {
    let helm = Helm::start("helm-breaks").await;
    let secret = |name: &str, block: &str| {
        let head = format!("apiVersion: v1\nkind: Secret\nmetadata: {{name: {name}}}");
        format!("{head}\nstringData:\n  key: {block}\n    {{{{ randAlpha 2 }}}}\n")
    };
    let template = [secret("kept", "|"), secret("stripped", "|-")].join("---\n");
    helm.publish(&app("2.0.0").file("templates/text.yaml", template))
        .await;
    helm.want("web", &[], json!({"chart": {"spec": {"version": "2.0.0"}}}))
        .await;
    helm.ready_as("web", 1).await;
    for (name, is_padded) in [("kept", false), ("stripped", true)] {
        let encoded = helm.kube.get(&format!("Secret/{name}")).await["data"]["key"].take();
        assert_eq!(
            encoded.as_str().unwrap().ends_with('='),
            is_padded,
            "{name}"
        );
    }
}
