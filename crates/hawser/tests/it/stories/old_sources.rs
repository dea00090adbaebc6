//! The sources other than Git, written in their old versions.

use testkit::http::{Response, Server};
use testkit::{Chart, ChartRepository, Registry, TinyRegistry, tar_gz};

use super::artifacts::{reports, text};
use super::prelude::*;

/// An open bucket `files` with the one object `a.yaml`.
fn bucket_of(content: String) -> Server {
    let listing = format!(
        "<ListBucketResult><IsTruncated>false</IsTruncated><Contents><Key>a.yaml</Key>\
         <ETag>e</ETag><Size>{}</Size></Contents></ListBucketResult>",
        content.len()
    );
    Server::start(move |request| match request.target.split_once('?') {
        Some(_) => Response::new(200, listing.clone()),
        None if request.target == "/files/a.yaml" => {
            Response::new(200, content.clone()).header("ETag", "e")
        }
        None => Response::new(404, ""),
    })
}

#[tokio::test]
async fn old_buckets_registries_and_charts_deliver() {
    let world = World::start("old-kinds").await;
    let (charts, registry) = (ChartRepository::start(), TinyRegistry::start());
    charts.add(
        &Chart::new("app", "1.0.0")
            .file("values.yaml", "a: 1")
            .file("prod.yaml", "a: 2"),
    );
    let layer = tar_gz(&[("a.yaml", &text(&world, "OCIRepository"))]);
    registry.push("shop", "latest", Registry::FLUX_LAYER, &layer);
    let bucket = bucket_of(text(&world, "Bucket"));

    for version in ["v1beta1", "v1beta2"] {
        // Only v1beta1 takes microseconds.
        let interval = if version == "v1beta1" { "1h1us" } else { "1h" };
        let settled = async |kind: &str, spec: Value| {
            let old = json!({
                "apiVersion": format!("source.toolkit.fluxcd.io/{version}"),
                "spec": with(json!({"interval": interval}), spec),
            });
            world.kube.apply("test", &object(kind, version, old)).await;
            let reason = if kind == "HelmChart" {
                "ChartPackageSucceeded"
            } else {
                "Succeeded"
            };
            reports(&world, &format!("{kind}/{version}"), reason).await
        };
        let delivers = async |kind: &str| {
            let name = format!("{}-{version}", kind.to_lowercase());
            let source = json!({"kind": kind, "name": version});
            let spec = json!({"sourceRef": source, "path": "./", "namePrefix": name});
            world.follow(&name, spec).await;
            let live = world
                .until(&format!("ConfigMap/{name}a"), Value::is_object)
                .await;
            assert_eq!(live["data"]["key"], kind);
        };
        settled("HelmRepository", json!({"url": charts.url()})).await;
        let source = json!({"kind": "HelmRepository", "name": version});
        let spec = json!({"chart": "app", "sourceRef": source, "valuesFile": "prod.yaml"});
        assert_has!(
            message(&settled("HelmChart", spec).await, "Ready"),
            "[prod.yaml]"
        );

        let spec = json!({
            "endpoint": bucket.address().to_string(), "bucketName": "files", "insecure": true,
            "accessFrom": {"namespaceSelectors": []},
        });
        assert_has!(
            message(&settled("Bucket", spec).await, "Warning"),
            "spec.accessFrom"
        );
        delivers("Bucket").await;
        if version == "v1beta2" {
            settled("OCIRepository", json!({"url": registry.url("shop")})).await;
            delivers("OCIRepository").await;
        }
    }
}
