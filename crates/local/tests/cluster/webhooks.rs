//! Webhooks that need a pod are bypassed; those on loopback are still called.

use hawser_local::bypass::{self, Bypass};
use serde_json::{Value, json};
use tokio::net::TcpListener;

use crate::world::{World, eventually};

pub const VALIDATING: &str =
    "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations";
const MUTATING: &str = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations";

/// A webhook for the ConfigMaps whose label `hook` is `name`.
pub fn webhook(name: &str, client_config: Value) -> Value {
    json!({
        "name": format!("{name}.example.com"),
        "clientConfig": client_config,
        "objectSelector": {"matchLabels": {"hook": name}},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"], "operations": ["*"]}],
        "failurePolicy": "Fail",
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
    })
}

pub fn absent_service() -> Value {
    json!({"service": {"namespace": "default", "name": "absent"}})
}

/// A server that hangs up, so that whatever is sent to it for admission is refused.
async fn refusing_server() -> Value {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("https://{}", listener.local_addr().unwrap());
    tokio::spawn(async move { while listener.accept().await.is_ok() {} });
    json!({"url": url})
}

async fn write(world: &World, hook: &str) -> kube::Result<Value> {
    let object = json!({"kind": "ConfigMap", "metadata": {"labels": {"hook": hook}}});
    world.try_apply(&format!("configmaps/{hook}"), object).await
}

async fn until_called(world: &World, hook: &str) {
    let called = format!("failed calling webhook \"{hook}.example.com\"");
    eventually(async || match write(world, hook).await {
        Err(kube::Error::Api(status)) if status.message.contains(&called) => Ok(()),
        other => Err(other),
    })
    .await;
}

#[tokio::test]
async fn the_node_bypasses_a_webhook_without_getting_in_the_way_of_git() {
    let world = World::shared("webhooks").await;
    for (kind, collection, pod, local) in [
        (
            "ValidatingWebhookConfiguration",
            VALIDATING,
            "v-pod",
            "v-local",
        ),
        ("MutatingWebhookConfiguration", MUTATING, "m-pod", "m-local"),
    ] {
        let path = format!("{collection}/unscreened");
        let mut needs_pod = webhook(pod, absent_service());
        needs_pod["matchConditions"] = json!([{"name": "own", "expression": "true"}]);
        let on_loopback = webhook(local, refusing_server().await);
        let both = json!({"kind": kind, "webhooks": [needs_pod, on_loopback]});
        world.apply(&path, both.clone()).await;
        until_called(&world, local).await;
        eventually(async || write(&world, pod).await).await;

        let bypassed = world.get(&path).await;
        let reapplied = world.apply(&path, both).await;
        assert_eq!(reapplied["webhooks"], bypassed["webhooks"]);
        assert_eq!(
            reapplied["webhooks"][0]["matchConditions"][1]["name"],
            bypass::CONDITION
        );

        let removed = world
            .apply(&path, json!({"kind": kind, "webhooks": [on_loopback]}))
            .await;
        assert_eq!(removed["webhooks"], json!([bypassed["webhooks"][1]]));
    }
}

#[tokio::test]
async fn a_webhook_that_moves_to_loopback_is_called_again() {
    let world = World::shared("moved").await;
    let path = format!("{VALIDATING}/moved");
    let at = |config| json!({"kind": "ValidatingWebhookConfiguration", "webhooks": [webhook("moved", config)]});
    world.apply(&path, at(absent_service())).await;
    world
        .until(&path, "/webhooks/0/matchConditions/0/expression", "false")
        .await;
    world.apply(&path, at(refusing_server().await)).await;
    until_called(&world, "moved").await;
}

#[tokio::test]
async fn a_screened_webhook_never_blocks() {
    let world = World::shared("screened").await;
    let mut configuration = json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "ValidatingWebhookConfiguration",
        "webhooks": [webhook("s-pod", absent_service()), webhook("s-local", refusing_server().await)],
    });
    assert!(matches!(
        bypass::screen(&mut configuration, false),
        Some(Bypass::Changed(_))
    ));
    let path = format!("{VALIDATING}/screened");
    let applied = world.apply(&path, configuration).await;
    until_called(&world, "s-local").await;
    write(&world, "s-pod").await.unwrap();
    assert_eq!(
        world.get(&path).await,
        applied,
        "the node had nothing to add"
    );
}

#[tokio::test]
async fn a_screened_crd_serves_every_version() {
    let world = World::shared("conversion").await;
    let version = |name, storage| json!({"name": name, "served": true, "storage": storage, "schema": {"openAPIV3Schema": {"type": "object"}}});
    let mut crd = json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "spec": {
            "group": "example.com",
            "scope": "Namespaced",
            "names": {"kind": "Widget", "plural": "widgets"},
            "versions": [version("v1", false), version("v2", true)],
            "conversion": {
                "strategy": "Webhook",
                "webhook": {"clientConfig": absent_service(), "conversionReviewVersions": ["v1"]},
            },
        },
    });
    assert!(matches!(
        bypass::screen(&mut crd, false),
        Some(Bypass::Changed(_))
    ));
    world
        .apply(
            "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/widgets.example.com",
            crd,
        )
        .await;
    let widget = eventually(async || {
        world
            .try_apply("example.com:widgets/a", json!({"kind": "Widget"}))
            .await
    })
    .await;
    assert_eq!(widget["apiVersion"], "example.com/v1");
}
