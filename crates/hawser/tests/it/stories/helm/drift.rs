//! Hand edits to a release's objects.

use super::super::prelude::*;
use super::Helm;

#[tokio::test]
async fn drift_is_ignored_reported_or_undone_as_the_release_asks() {
    for (name, server_side) in [("helm-drift", true), ("helm-drift-3", false)] {
        let helm = Helm::start(name).await;
        let exempt = annotated(
            config_map("exempt", "1"),
            "helm.toolkit.fluxcd.io/driftDetection",
            "disabled",
        );
        let secret = object("Secret", "login", json!({"stringData": {"a": "b"}}));
        let web = with(deployment("web", "web:1"), json!({"spec": {"replicas": 1}}));
        let objects = [config_map("a", "1"), exempt, secret, web];
        let want = async |mode: &str| {
            let ignore = json!([{"paths": ["/spec/replicas"], "target": {"kind": "Deployment"}}]);
            let spec = json!({"driftDetection": {"mode": mode, "ignore": ignore}, "install": {"serverSideApply": server_side}});
            helm.want("web", &objects, spec).await;
            helm.ready_as("web", 1).await
        };
        assert!(condition(&want("disabled").await, "Drifted").is_null());
        assert_eq!(condition(&want("warn").await, "Drifted")["status"], "False");

        let image = json!({"spec": {"template": {"spec": {"containers": [{"name": "main", "image": "by-hand"}]}}}});
        helm.kube
            .patch("kubectl", "ConfigMap/exempt", json!({"data": {"key": "2"}}))
            .await;
        helm.kube
            .patch(
                "kubectl",
                "Deployment/web",
                with(image, json!({"spec": {"replicas": 2}})),
            )
            .await;
        helm.kube.delete("ConfigMap/a").await;
        let both = format!("ConfigMap/{name}/a removed; Deployment/{name}/web changed");
        helm.until("HelmRelease/web", |release| {
            message(release, "Drifted") == both
        })
        .await;
        assert!(helm.data("a").await.is_null());

        assert_eq!(
            condition(&want("enabled").await, "Drifted")["status"],
            "False"
        );
        let live = helm.kube.get("Deployment/web").await;
        assert_eq!(
            (&container(&live)["image"], &live["spec"]["replicas"]),
            (&json!("web:1"), &json!(2))
        );
        assert_eq!(helm.data("exempt").await["key"], "2");
        helm.kube
            .patch("kubectl", "ConfigMap/a", json!({"data": {"key": "2"}}))
            .await;
        helm.until("ConfigMap/a", |live| live["data"]["key"] == "1")
            .await;
        helm.event("web", "drift undone").await;
        assert_eq!(helm.runs(), ["install"]);
    }
}
