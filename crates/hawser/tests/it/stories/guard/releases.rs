//! The default guard, on Helm releases.

use testkit::Chart;

use super::super::helm::{Helm, app, refused};
use super::super::prelude::*;

#[tokio::test]
async fn a_chart_that_drops_its_claim_is_held_with_no_new_revision() {
    let helm = Helm::start("chart-claim").await;
    let with_claim: Chart = app("1.1.0").file(
        "templates/data.yaml",
        manifest::yaml::to_string(&claim("data")),
    );
    helm.publish(&with_claim).await;
    helm.publish(&app("2.0.0")).await;
    let objects = [config_map("version", "{{ .Chart.Version }}")];
    let want = async |version: &str| {
        helm.want(
            "web",
            &objects,
            json!({"chart": {"spec": {"version": version}}}),
        )
        .await;
    };
    want("1.1.0").await;
    helm.ready_as("web", 1).await;

    want("2.0.0").await;
    helm.plan("web", "delete PersistentVolumeClaim/chart-claim/data")
        .await;
    assert_has!(
        message(&helm.has("web", "Ready", "Held").await, "Ready"),
        "upgrade",
        "its data would be lost"
    );
    assert_eq!(helm.history("web").await, ["deployed"]);
    assert_eq!(helm.data("version").await["key"], "1.1.0");

    want("1.1.0").await;
    helm.ready_as("web", 1).await;
    helm.no_plans().await;

    // Another run that drops the same claim is another plan.
    helm.publish(&app("3.0.0")).await;
    want("3.0.0").await;
    let other = helm.plan("web", "3.0.0").await;
    want("2.0.0").await;
    let plan = helm.plan("web", "2.0.0").await;
    assert_ne!(plan["spec"]["id"], other["spec"]["id"]);
    helm.approve(&plan).await;
    helm.ready_as("web", 2).await;
    helm.gone("PersistentVolumeClaim/data").await;
    helm.no_plans().await;
}

#[tokio::test]
async fn helm_3_a_new_identity_is_an_uninstall_and_an_install_and_is_held() {
    let helm = Helm::start("identity").await;
    helm.kube
        .apply("test", &object("Namespace", "identity-new", json!({})))
        .await;
    let objects = [claim("{{ .Release.Name }}-data")];
    helm.want("web", &objects, json!({})).await;
    helm.ready_as("web", 1).await;
    let releases = async || {
        let mut names = Vec::new();
        for namespace in ["identity", "identity-new"] {
            let secrets = helm.kube.get(&format!("Secret/{namespace}/")).await;
            let all = secrets["items"].as_array().unwrap().iter();
            names.extend(all.map(|it| {
                format!(
                    "{namespace}/{}",
                    it["metadata"]["labels"]["name"].as_str().unwrap()
                )
            }));
        }
        names
    };
    for (spec, before, after) in [
        (
            json!({"releaseName": "shop"}),
            "identity/web",
            "identity/shop",
        ),
        (
            json!({"releaseName": "shop", "storageNamespace": "identity-new"}),
            "identity/shop",
            "identity-new/shop",
        ),
        (
            json!({"releaseName": "shop", "storageNamespace": "identity-new", "targetNamespace": "identity-new"}),
            "identity-new/shop",
            "identity-new/shop",
        ),
    ] {
        helm.want("web", &objects, spec).await;
        helm.has("web", "Ready", "Held").await;
        let plan = helm
            .plan("web", "delete PersistentVolumeClaim/identity/")
            .await;
        assert_has!(
            plan["spec"]["diff"].as_str().unwrap(),
            "# uninstall the release",
            "# then install the release"
        );
        assert_eq!(releases().await, [before]);
        helm.approve(&plan).await;
        helm.ready_as("web", 1).await;
        assert_eq!(releases().await, [after]);
        helm.no_plans().await;
    }
}

#[tokio::test]
async fn helm_4_a_remedy_does_not_take_a_definition_s_instances() {
    let helm = Helm::start("remedy").await;
    helm.kube.apply("test", &crd("Ledger")).await;
    helm.kube.established("ledgers.ledger.test.example").await;
    let instance = helm
        .kube
        .create("test", &object("Ledger", "accounts", json!({})))
        .await;
    let spec = json!({"install": {"remediation": {"retries": 3}}});
    helm.want("web", &[crd("Ledger"), refused()], spec).await;

    let release = helm.has("web", "Ready", "Held").await;
    assert_has!(
        message(&release, "Ready"),
        "the uninstall of",
        "delete CustomResourceDefinition/ledgers.ledger.test.example: it would take along Ledger/remedy/accounts"
    );
    assert_eq!(
        helm.uid("Ledger/accounts").await,
        instance["metadata"]["uid"]
    );
    assert_eq!(
        (helm.runs(), helm.deletes()),
        (vec!["install".to_owned()], vec![])
    );
}
