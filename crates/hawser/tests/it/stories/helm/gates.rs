//! Flux's feature gates for Helm, each beside a controller that has it off.

use testkit::{Registry, TinyRegistry};

use super::super::prelude::*;
use super::{Helm, app, hook, refused};
use crate::world::Controller;

#[tokio::test]
async fn three_gates_change_the_version_the_apply_and_the_recovery() {
    let mut helm = Helm::start("helm-gates").await;
    let registry = TinyRegistry::start();
    let digest = registry.push(
        "app",
        "1.0.0",
        Registry::CHART_LAYER,
        &app("1.0.0").archive(),
    );
    let spec = json!({
        "url": registry.url("app"), "ref": {"tag": "1.0.0"}, "interval": "1h",
        "layerSelector": {"mediaType": Registry::CHART_LAYER, "operation": "copy"},
    });
    let source = object("OCIRepository", "app", json!({"spec": spec}));
    helm.kube.apply("test", &source).await;
    let gates =
        "DisableChartDigestTracking=true,DefaultToRetryOnFailure=true,UseHelm3Defaults=true";

    for (name, is_on) in [("off", false), ("on", true)] {
        if is_on {
            helm.controller =
                Controller::start(helm.cluster, helm.name, &["--feature-gates", gates]);
        }
        let early = format!("{name}-hook");
        let objects = [
            config_map(name, "1"),
            hook(config_map(&early, "1"), "pre-install"),
        ];
        let patch = json!({"target": {"kind": "ConfigMap"}, "patch": "- {op: replace, path: /data/key, value: patched}"});
        let spec = json!({
            "chartRef": {"kind": "OCIRepository", "name": "app"},
            "postRenderers": [{"kustomize": {"patches": [patch]}}],
        });
        let mut release = super::release(name, &objects, spec);
        release["spec"].as_object_mut().unwrap().remove("chart");
        helm.kube.apply("test", &release).await;
        let broken = format!("{name}-broken");
        helm.want(&broken, &[refused()], json!({})).await;

        let ready = helm.ready_as(name, 1).await;
        let live = helm.kube.get(&format!("ConfigMap/{name}")).await;
        let got = json!([
            ready["status"]["history"][0]["chartVersion"],
            live["metadata"]["managedFields"][0]["operation"],
            live["data"]["key"],
            helm.data(&early).await["key"],
        ]);
        if is_on {
            assert_eq!(got, json!(["1.0.0", "Update", "patched", "1"]));
            let failed = helm
                .has(&broken, "Reconciling", "ProgressingWithRetry")
                .await;
            assert_eq!(condition(&failed, "Ready")["reason"], "InstallFailed");
            assert!(condition(&helm.again(&broken).await, "Stalled").is_null());
        } else {
            let version = format!("1.0.0+{}", &digest["sha256:".len()..][..12]);
            assert_eq!(got, json!([version, "Apply", "patched", "patched"]));
            helm.has(&broken, "Stalled", "RetriesExceeded").await;
            for name in [name, &broken] {
                helm.kube.delete(&format!("HelmRelease/{name}")).await;
                helm.gone(&format!("HelmRelease/{name}")).await;
            }
        }
    }
}
