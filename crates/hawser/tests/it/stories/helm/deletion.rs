//! What Helm would delete needs the guard's permit.

use super::super::prelude::*;
use super::{Helm, hook};

#[tokio::test]
async fn an_upgrade_a_rollback_and_an_uninstall_each_wait_for_the_guard() {
    let helm = Helm::start("helm-held").await;
    let pause =
        |value: Value| json!({"metadata": {"annotations": {"hawser.dev/suspended-until": value}}});
    let held = async |action: &str, name: &str| {
        let release = helm.has("web", "Ready", "Held").await;
        assert_has!(
            message(&release, "Ready"),
            action,
            &format!("ConfigMap/helm-held/{name}")
        );
        let (revisions, live) = (helm.history("web").await.len(), helm.data(name).await);
        assert!(!live.is_null());
        helm.kube
            .patch("test", &format!("ConfigMap/{name}"), pause(Value::Null))
            .await;
        helm.gone(&format!("ConfigMap/{name}")).await;
        revisions
    };
    let paused = |name: &str| with(config_map(name, "1"), pause("indefinitely".into()));
    let spec = json!({"upgrade": {"remediation": {"remediateLastFailure": true}}});
    helm.want("web", &[paused("first"), paused("last")], spec.clone())
        .await;
    helm.ready_as("web", 1).await;

    helm.want("web", &[paused("last")], spec.clone()).await;
    assert_eq!(held("upgrade", "first").await, 1);
    helm.ready_as("web", 2).await;

    let failing = hook(simulating(job("check", "check:1"), "fail"), "post-upgrade");
    helm.want("web", &[paused("last"), paused("second"), failing], spec)
        .await;
    assert_eq!(held("rollback", "second").await, 3);
    helm.has("web", "Stalled", "RetriesExceeded").await;

    helm.kube.delete("HelmRelease/web").await;
    assert_eq!(held("uninstall", "last").await, 4);
    helm.gone("HelmRelease/web").await;
}

#[tokio::test]
async fn an_object_moves_between_a_chart_and_a_kustomization_undeleted() {
    let helm = Helm::start("helm-move").await;
    let commit = async |in_chart: &[Value], beside: &[Value]| {
        let web = super::release("web", in_chart, json!({}));
        helm.put("all/all.yaml", &[&[web], beside].concat());
        helm.ready_at("all", &helm.push().await).await;
    };
    helm.follow("all", json!({"wait": true})).await;
    let data = [claim("data")];
    commit(&[], &data).await;
    let uid = helm.uid("PersistentVolumeClaim/data").await;
    commit(&data, &[]).await;
    commit(&[], &data).await;
    commit(&data, &[]).await;
    helm.put("all/all.yaml", &data).push().await;
    helm.gone("HelmRelease/web").await;
    assert_eq!(helm.uid("PersistentVolumeClaim/data").await, uid);
    assert!(!helm.deletes().concat().contains("persistentvolumeclaims"));
}

#[tokio::test]
async fn what_is_kept_or_suspended_outlives_the_resource() {
    let helm = Helm::start("helm-keep").await;
    let kept = annotated(config_map("kept", "1"), "helm.sh/resource-policy", "keep");
    helm.want(
        "one",
        &[kept, config_map("marked", "1"), config_map("goes", "1")],
        json!({}),
    )
    .await;
    helm.want("two", &[config_map("orphan", "1")], json!({}))
        .await;
    helm.ready_as("one", 1).await;
    helm.ready_as("two", 1).await;
    let keep = json!({"metadata": {"annotations": {"helm.sh/resource-policy": "keep"}}});
    helm.kube.patch("test", "ConfigMap/marked", keep).await;
    helm.kube
        .patch(
            "test",
            "HelmRelease/two",
            json!({"spec": {"suspend": true}}),
        )
        .await;
    for name in ["HelmRelease/one", "HelmRelease/two"] {
        helm.kube.delete(name).await;
        helm.gone(name).await;
    }
    assert_eq!(
        helm.kube.names("ConfigMap").await,
        ["kept", "marked", "orphan"]
    );
    assert_eq!(helm.history("two").await, ["deployed"]);
}

#[tokio::test]
async fn a_prune_waits_for_a_release_that_has_yet_to_render_the_commit() {
    let helm = Helm::start("helm-late").await;
    helm.put("all/all.yaml", &[claim("data")])
        .follow("all", json!({}))
        .await;
    helm.ready_at("all", &helm.push().await).await;
    let web = super::release(
        "web",
        &[claim("data")],
        json!({"dependsOn": [{"name": "base"}]}),
    );
    helm.put("all/all.yaml", &[web]).push().await;
    helm.says("all", "PrunePending", "HelmRelease/helm-late/web")
        .await;
    helm.want("base", &[], json!({})).await;
    helm.ready_as("web", 1).await;
    helm.until_unit("all", |unit| inventory(unit).len() == 1)
        .await;
    assert_eq!(helm.deletes(), NONE);
}
