//! Releases that someone else has made or changed.

use super::super::prelude::*;
use super::{Helm, release};

#[tokio::test]
async fn an_equal_release_is_adopted_as_it_is_and_a_change_by_hand_is_undone() {
    let helm = Helm::start("helm-adopt").await;
    let objects = [config_map("a", "1"), deployment("web", "web:1")];
    helm.by_hand("install", "web", &objects).await;
    helm.want(
        "web",
        &objects,
        json!({"driftDetection": {"mode": "enabled"}}),
    )
    .await;
    assert_eq!(inventory(&helm.ready_as("web", 1).await).len(), 2);
    let writes = helm
        .requests()
        .into_iter()
        .filter(|r| r.is_write() && r.is_about_managed_object());
    assert_eq!((writes.count(), helm.runs().len()), (0, 0));

    helm.by_hand("upgrade", "web", &[config_map("a", "2")])
        .await;
    helm.ready_as("web", 3).await;
    assert_eq!(helm.data("a").await["key"], "1");
    assert_eq!(helm.run("reconcile hr/web --force").0, 0);
    assert_eq!(
        helm.history("web").await,
        ["superseded", "superseded", "superseded", "deployed"]
    );
}

#[tokio::test]
async fn a_field_that_flux_applied_goes_when_the_chart_drops_it() {
    let helm = Helm::start("helm-flux").await;
    let settings = |data: Value| [object("ConfigMap", "settings", json!({"data": data}))];
    let before = settings(json!({"stays": "1", "goes": "1"}));
    helm.by_hand("install", "web", &before).await;
    let mut managers =
        helm.kube.get("ConfigMap/settings").await["metadata"]["managedFields"].take();
    managers[0]["manager"] = "helm-controller".into();
    helm.kube
        .patch(
            "test",
            "ConfigMap/settings",
            json!({"metadata": {"managedFields": managers}}),
        )
        .await;

    helm.want("web", &before, json!({"driftDetection": {"mode": "warn"}}))
        .await;
    assert_eq!(
        condition(&helm.ready_as("web", 1).await, "Drifted")["status"],
        "False"
    );
    helm.want("web", &settings(json!({"stays": "2"})), json!({}))
        .await;
    helm.ready_as("web", 2).await;
    assert_eq!(helm.data("settings").await, json!({"stays": "2"}));
}

#[tokio::test]
async fn a_renamed_resource_keeps_its_release_and_two_cannot_share_one() {
    let helm = Helm::start("helm-rename").await;
    let named = |name: &str| release(name, &[claim("data")], json!({"releaseName": "db"}));
    helm.put("all/db.yaml", &[named("old")])
        .follow("all", json!({}))
        .await;
    helm.push().await;
    helm.ready_as("old", 1).await;
    let uid = helm.uid("PersistentVolumeClaim/data").await;

    helm.kube.apply("test", &named("another")).await;
    assert_has!(
        message(&helm.has("another", "Conflict", "Conflict").await, "Ready"),
        "HelmRelease/helm-rename/old"
    );
    helm.kube.delete("HelmRelease/another").await;
    helm.gone("HelmRelease/another").await;

    helm.put("all/db.yaml", &[named("renamed")]).push().await;
    helm.ready_as("renamed", 2).await;
    helm.gone("HelmRelease/old").await;
    let live = helm.kube.get("PersistentVolumeClaim/data").await;
    assert_eq!(live["metadata"]["uid"], uid);
    assert_eq!(
        live["metadata"]["labels"]["helm.toolkit.fluxcd.io/name"],
        "renamed"
    );
    assert_eq!(helm.runs(), ["install", "upgrade"]);
}
