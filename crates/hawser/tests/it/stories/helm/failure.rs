//! Releases that fail, or are cut short.

use super::super::prelude::*;
use super::{Helm, hook, refused};

#[tokio::test]
async fn helm_1_a_release_that_was_cut_short_reaches_deployed_unaided() {
    let mut helm = Helm::start("helm-1").await;
    // Hangs until the ConfigMap `open` exists, so that only the first try is cut short.
    let gate = r#"{{ if not (lookup "v1" "ConfigMap" .Release.Namespace "open") }}hang{{ end }}"#;
    let web = |image: &str| [simulating(deployment("web", image), gate)];
    for (pending, status, image) in [
        (1, "pending-install", "web:1"),
        (3, "pending-upgrade", "web:2"),
    ] {
        helm.want("web", &web(image), json!({})).await;
        helm.revision_is("web", pending, status).await;
        helm.controller.kill();
        helm.kube.apply("test", &config_map("open", "")).await;
        helm.controller.resume();
        helm.ready_as("web", pending + 1).await;
        helm.kube.delete("ConfigMap/open").await;
    }

    // A rollback is not rendered, so its hook waits for a quota that the test lifts.
    let held = hook(job("undo", "undo:1"), "pre-rollback");
    let spec = json!({"upgrade": {"remediation": {"remediateLastFailure": true}}});
    helm.want("web", &[held, config_map("stays", "1")], spec.clone())
        .await;
    helm.ready_as("web", 5).await;
    let quota = json!({"spec": {"hard": {"pods": "0"}}});
    helm.kube
        .apply("test", &object("ResourceQuota", "none", quota))
        .await;
    let full = json!({"status": {"hard": {"pods": "0"}, "used": {"pods": "0"}}});
    helm.kube
        .patch_at("test", "ResourceQuota/none", "/status", full)
        .await;
    helm.want("web", &[refused()], spec).await;
    helm.revision_is("web", 7, "pending-rollback").await;
    helm.controller.kill();
    helm.kube.delete("ResourceQuota/none").await;
    helm.controller.resume();
    helm.has("web", "Stalled", "RetriesExceeded").await;
    let history = helm.history("web").await;
    assert_eq!(
        history.iter().position(|status| status == "deployed"),
        Some(history.len() - 1),
        "{history:?}"
    );
    assert!(helm.controller.terminate().success());
    helm.by_hand("upgrade", "web", &[deployment("web", "web:3")])
        .await;
}

#[tokio::test]
async fn helm_2_spent_retries_show_the_cause_and_start_again_on_request_or_change() {
    let helm = Helm::start("helm-2").await;
    let pull = r#"{{ if not (lookup "v1" "ConfigMap" .Release.Namespace .Values.image) }}missing-image{{ end }}"#;
    let web = [simulating(
        deployment("web", "web:{{ .Values.image }}"),
        pull,
    )];
    let spec = |image: &str| json!({"values": {"image": image}, "upgrade": {"timeout": "8s", "remediation": {"retries": 1}}});
    helm.kube.apply("test", &config_map("one", "")).await;
    helm.want("web", &web, spec("one")).await;
    helm.ready_as("web", 1).await;

    helm.want("web", &web, spec("two")).await;
    let stalled = helm.has("web", "Stalled", "RetriesExceeded").await;
    assert_has!(
        message(&stalled, "Stalled"),
        "after 2 attempt(s)",
        "a pod of web",
        "ImagePull"
    );
    assert_eq!(condition(&stalled, "Ready")["reason"], "RollbackSucceeded");
    assert_eq!(
        helm.history("web").await,
        ["superseded", "failed", "superseded", "failed", "deployed"]
    );
    assert_has!(helm.run("why hr/web").1, "ImagePull");

    helm.kube.apply("test", &config_map("two", "")).await;
    helm.again("web").await;
    assert_eq!(helm.runs().len(), 5);
    assert_eq!(
        helm.run("reconcile hr/web"),
        (
            0,
            "HelmRelease/helm-2/web is ready at 1.0.0\nWaiting for HelmRelease/helm-2/web\n"
                .to_owned()
        )
    );
    assert!(helm.kube.get("HelmRelease/web").await["status"]["upgradeFailures"].is_null());

    helm.want("web", &[refused()], json!({})).await;
    helm.has("web", "Stalled", "RetriesExceeded").await;
    helm.want("web", &[config_map("fixed", "1")], json!({}))
        .await;
    let fixed = helm.has("web", "Ready", "UpgradeSucceeded").await;
    assert!(fixed["status"]["upgradeFailures"].is_null() && condition(&fixed, "Stalled").is_null());
}

#[tokio::test]
async fn a_failed_install_is_uninstalled_between_tries_or_only_tried_again() {
    let helm = Helm::start("helm-install").await;
    let spec = json!({"install": {"remediation": {"retries": 1, "remediateLastFailure": true}}});
    helm.want("web", &[config_map("a", "1"), refused()], spec)
        .await;
    let stalled = helm.has("web", "Stalled", "RetriesExceeded").await;
    assert_has!(
        message(&stalled, "Released"),
        "Helm install failed",
        "99999"
    );
    assert_eq!(
        helm.runs(),
        ["install", "uninstall", "install", "uninstall"]
    );
    assert_eq!(helm.kube.names("ConfigMap").await, NONE);

    let retry = json!({"strategy": {"name": "RetryOnFailure", "retryInterval": "100ms"}});
    let second_time = r#"{{ if .Release.IsInstall }}-{{ end }}web"#;
    helm.want(
        "web",
        &[service(second_time)],
        json!({"install": retry, "upgrade": retry}),
    )
    .await;
    helm.ready_as("web", 2).await;
    assert_eq!(helm.runs()[4..], ["install", "upgrade"]);
}

#[tokio::test]
async fn a_failed_test_rolls_back_unless_it_is_filtered_out_or_ignored() {
    let helm = Helm::start("helm-test").await;
    let check = |name: &str| hook(job(name, "check:1"), "test");
    let spec = |test: Value| json!({"test": with(json!({"enable": true}), test), "upgrade": {"remediation": {"remediateLastFailure": true}}});
    let both = |value: &str| {
        [
            config_map("a", value),
            check("good"),
            simulating(check("bad"), "fail"),
        ]
    };
    helm.want(
        "web",
        &both("1"),
        spec(json!({"filters": [{"name": "bad", "exclude": true}]})),
    )
    .await;
    let passed = helm.has("web", "Ready", "TestSucceeded").await;
    assert_eq!(
        passed["status"]["history"][0]["testHooks"]["good"]["phase"],
        "Succeeded"
    );

    helm.want("web", &both("2"), spec(json!({}))).await;
    let stalled = helm.has("web", "Stalled", "RetriesExceeded").await;
    assert_eq!(condition(&stalled, "TestSuccess")["reason"], "TestFailed");
    assert_eq!(helm.data("a").await["key"], "1");

    helm.want("web", &both("3"), spec(json!({"ignoreFailures": true})))
        .await;
    let ready = helm.ready_as("web", 4).await;
    assert_eq!(condition(&ready, "TestSuccess")["reason"], "TestFailed");
}

#[tokio::test]
async fn a_wait_of_our_own_fails_the_revision_as_helm_s_would() {
    fail_a_wait_of_our_own("helm-cel", &[]).await;
}

#[tokio::test]
async fn a_wait_of_our_own_after_hooks_fails_the_revision_too() {
    let notice = hook(config_map("notice", "1"), "post-install,post-upgrade");
    fail_a_wait_of_our_own("helm-cel-hooks", &[notice]).await;
}

async fn fail_a_wait_of_our_own(name: &'static str, hooks: &[Value]) {
    let helm = Helm::start(name).await;
    let services =
        |names: &[&str]| Vec::from_iter(names.iter().map(|it| service(it)).chain(hooks.to_vec()));
    let rule = json!({"apiVersion": "v1", "kind": "Service", "current": "metadata.name == 'good'", "failed": "metadata.name == 'bad'"});
    let spec = json!({"healthCheckExprs": [rule]});
    helm.want("web", &services(&["good"]), spec.clone()).await;
    helm.ready_as("web", 1).await;
    helm.want("web", &services(&["good", "bad"]), spec).await;
    assert_has!(
        message(
            &helm.has("web", "Stalled", "RetriesExceeded").await,
            "Ready"
        ),
        &format!("Service/{name}/bad")
    );
    assert_eq!(helm.history("web").await, ["deployed", "failed"]);

    // Only the post-renderer differs from the good revision, which must not pass for the new one.
    let patch = json!({"target": {"kind": "Service"}, "patch": "- {op: replace, path: /metadata/name, value: bad}"});
    let spec = json!({
        "healthCheckExprs": [rule],
        "postRenderers": [{"kustomize": {"patches": [patch]}}],
        "upgrade": {"remediation": {"remediateLastFailure": true}},
    });
    helm.want("web", &services(&["good"]), spec).await;
    let stalled = helm.has("web", "Stalled", "RetriesExceeded").await;
    assert_eq!(condition(&stalled, "Ready")["reason"], "RollbackSucceeded");
}

#[tokio::test]
async fn a_failed_upgrade_cleans_up_only_what_it_created() {
    let helm = Helm::start("helm-clean").await;
    let spec = json!({"upgrade": {"cleanupOnFail": true}});
    helm.kube.apply("test", &config_map("there", "0")).await;
    helm.want("web", &[config_map("old", "1")], spec.clone())
        .await;
    helm.ready_as("web", 1).await;
    let objects = ["old", "new", "there"].map(|name| config_map(name, "2"));
    helm.want("web", &[&objects[..], &[refused()]].concat(), spec)
        .await;
    helm.has("web", "Stalled", "RetriesExceeded").await;
    assert_eq!(helm.kube.names("ConfigMap").await, ["old", "there"]);
}

#[tokio::test]
async fn a_damaged_record_fails_its_release_alone() {
    let helm = Helm::start("helm-damage").await;
    let labels = json!({"owner": "helm", "name": "bad", "status": "deployed", "version": "1"});
    let body = json!({"metadata": {"labels": labels}, "stringData": {"release": "hidden"}});
    helm.kube
        .apply("test", &object("Secret", "sh.helm.release.v1.bad.v1", body))
        .await;
    for name in ["bad", "good"] {
        helm.want(name, &[], json!({})).await;
    }
    helm.ready_as("good", 1).await;
    assert_has!(
        message(&helm.has("bad", "Ready", "ReconcileError").await, "Ready"),
        "revision 1",
        "delete it"
    );
    helm.kube.delete("Secret/sh.helm.release.v1.bad.v1").await;
    helm.ready_as("bad", 1).await;
}
