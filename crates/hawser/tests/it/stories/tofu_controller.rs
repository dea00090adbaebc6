//! tofu-controller's Terraforms, run by the real program.

use super::prelude::*;
use super::workspaces::{MODULE, decoded, start, states};

fn terraform(name: &str, spec: Value) -> Value {
    let usual = json!({"interval": "1h", "path": format!("./{name}"), "sourceRef": {"kind": "GitRepository", "name": "git"}});
    object("Terraform", name, json!({"spec": with(usual, spec)}))
}

fn sized(size: &str, spec: Value) -> Value {
    let usual = json!({"vars": [{"name": "size", "value": size}], "writeOutputsToSecret": {"name": "outputs"}});
    terraform("disk", with(usual, spec))
}

async fn reaches(world: &World, name: &str, status: &str, reason: &str) -> Value {
    let is_there = |it: &Value| {
        let ready = condition(it, "Ready");
        it["status"]["observedGeneration"] == it["metadata"]["generation"]
            && ready["status"] == status
            && ready["reason"] == reason
    };
    world.until(&format!("Terraform/{name}"), is_there).await
}

async fn pending(world: &World) -> String {
    let waiting = reaches(world, "disk", "Unknown", "TerraformPlannedWithChanges").await;
    waiting["status"]["plan"]["pending"]
        .as_str()
        .unwrap()
        .to_owned()
}

#[tokio::test]
async fn a_plan_is_applied_once_a_commit_names_it_and_a_parent_waits_for_that() {
    let world = start("tofu-manual").await;
    world.repo.write("disk/main.tf", MODULE);
    let commit = async |size, spec| world.put("infra/a.yaml", &[sized(size, spec)]).push().await;
    commit(
        "1",
        json!({"storeReadablePlan": "human", "enableInventory": true}),
    )
    .await;
    world.follow("infra", json!({"wait": true})).await;
    let first = pending(&world).await;
    assert_eq!((&first[..10], first.len()), ("plan-main-", 20));
    world.says("infra", "Reconciling", &first).await;
    let text = world.kube.get("ConfigMap/tfplan-default-disk").await;
    assert_has!(
        text["data"]["tfplan"].as_str().unwrap(),
        "terraform_data.disk"
    );
    assert_eq!(world.run("reconcile tf/disk").0, 1);

    let approved =
        json!({"approvePlan": first, "storeReadablePlan": "human", "enableInventory": true});
    let revision = commit("1", approved).await;
    world.ready_at("infra", &revision).await;
    let status = world.kube.get("Terraform/disk").await["status"].take();
    assert_eq!(status["plan"], json!({"lastApplied": first}));
    assert_eq!(status["availableOutputs"], json!(["id", "size"]));
    assert_eq!(status["inventory"]["entries"][0]["t"], "terraform_data");
    assert_eq!(states(&world).await, ["tfstate-default-disk"]);

    let size = async || decoded(&world.kube.get("Secret/outputs").await, "size");
    commit("2", json!({"approvePlan": first})).await;
    assert_ne!(pending(&world).await, first);
    commit("2", json!({"approvePlan": "disable"})).await;
    reaches(&world, "disk", "False", "DriftDetected").await;
    commit(
        "2",
        json!({"approvePlan": "auto", "planOnly": true, "storeReadablePlan": "json"}),
    )
    .await;
    pending(&world).await;
    assert!(!world.kube.get("Secret/tfplan-default-disk.json").await["data"]["tfplan"].is_null());
    assert_eq!(size().await, "1");
    let revision = commit("2", json!({"approvePlan": "plan-main"})).await;
    world.ready_at("infra", &revision).await;
    assert_eq!(size().await, "2");
}

#[tokio::test]
async fn one_terraform_feeds_another_and_is_destroyed_after_it() {
    let world = start("tofu-chain").await;
    let network = r#"
        terraform {
          backend "s3" {}
        }
        variable "name" {}
        variable "owner" {}
        variable "region" {}
        resource "terraform_data" "net" { input = "${var.name}-${var.owner}-${var.region}-${file("keys/a")}" }
        output "name" { value = terraform_data.net.output }
        output "zone" { value = { port = PORT } }
    "#;
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port().to_string();
    let app = r#"
        variable "values" {}
        resource "terraform_data" "app" { input = var.values.address }
        resource "terraform_data" "other" {}
        output "address" { value = terraform_data.app.output }
        output "port" { value = var.values.port }
    "#;
    world
        .repo
        .write("net/main.tf", network.replace("PORT", &port));
    world.repo.write("env/prod.tfvars", "region = \"north\"");
    world.repo.write("app/main.tf", app);
    world.push().await;
    let data = json!({"title": "main", "owner": "me", "key": "k1"});
    world
        .kube
        .apply(
            "test",
            &object("Secret", "inputs", json!({"stringData": data})),
        )
        .await;
    let automatic = json!({"approvePlan": "auto", "destroyResourcesOnDeletion": true});
    let net = json!({
        "workspace": "prod",
        "vars": [{"name": "name", "value": "loses"}, {"name": "region", "value": "loses"}],
        "varsFrom": [{"kind": "Secret", "name": "inputs", "varsKeys": ["title:name"]}, {"kind": "ConfigMap", "name": "absent", "optional": true}],
        "tfVarsFiles": ["env/prod.tfvars"],
        "fileMappings": [{"location": "workspace", "path": "keys/a", "secretRef": {"name": "inputs", "key": "key"}}],
        "runnerPodTemplate": {"spec": {"envFrom": [{"prefix": "TF_VAR_", "secretRef": {"name": "inputs"}}]}},
        "writeOutputsToSecret": {"name": "net", "outputs": ["name:title", "zone"]},
    });
    let app = json!({
        "dependsOn": [{"name": "net"}],
        "readInputsFromSecrets": [{"name": "net", "as": "net"}],
        "values": {"address": "${{ .net.title }}", "port": "${{ .net.zone.port }}"},
        "targets": ["terraform_data.app"],
        "writeOutputsToSecret": {"name": "app"},
        "healthChecks": [{"name": "port", "type": "tcp", "address": format!("127.0.0.1:{port}")}],
    });
    world
        .kube
        .apply("test", &terraform("app", with(automatic.clone(), app)))
        .await;
    reaches(&world, "app", "False", "DependencyNotReady").await;
    world
        .kube
        .apply("test", &terraform("net", with(automatic, net)))
        .await;
    let app = reaches(&world, "app", "True", "TerraformOutputsWritten").await;
    assert_eq!(app["status"]["resources"], json!(["terraform_data.app"]));
    assert_eq!(condition(&app, "HealthCheck")["status"], "True");
    assert_eq!(
        decoded(&world.kube.get("Secret/app").await, "address"),
        "main-me-north-k1"
    );
    let written = world.kube.get("Secret/net").await;
    assert_eq!(
        decoded(&written, "zone__type"),
        r#"["object",{"port":"number"}]"#
    );
    assert!(
        states(&world)
            .await
            .contains(&"tfstate-prod-net".to_owned())
    );

    world.kube.delete("Terraform/net").await;
    world
        .until("Terraform/net", |it| {
            message(it, "Ready").contains("app depends on it")
        })
        .await;
    world.kube.delete("Terraform/app").await;
    world.gone("Terraform/net").await;
    let observer = json!({"approvePlan": "disable", "path": "./empty", "workspace": "prod", "backendConfig": {"secretSuffix": "net"}});
    world.repo.write(
        "empty/main.tf",
        "# Any resource in the state would be drift.",
    );
    world.push().await;
    world
        .kube
        .apply("test", &terraform("observer", observer))
        .await;
    reaches(&world, "observer", "True", "TerraformPlannedNoChanges").await;
}

#[tokio::test]
async fn the_state_and_the_finalizers_that_tofu_controller_left_are_taken_over() {
    let mut world = start("tofu-adopt").await;
    world.controller.kill();
    world.repo.write("disk/main.tf", MODULE);
    world.repo.write("templated/main.tf.tpl", MODULE);
    world.push().await;
    let attributes = json!({
        "id": "made-by-the-peer", "triggers_replace": null,
        "input": {"value": "1", "type": "string"}, "output": {"value": "1", "type": "string"},
    });
    let state = json!({
        "version": 4, "terraform_version": "1.5.7", "serial": 3, "lineage": "5d1f0c3e-0000-4000-8000-000000000000",
        "outputs": {"id": {"value": "made-by-the-peer", "type": "string"}, "size": {"value": "1", "type": "string"}},
        "resources": [{
            "mode": "managed", "type": "terraform_data", "name": "disk",
            "provider": "provider[\"terraform.io/builtin/terraform\"]",
            "instances": [{"schema_version": 0, "attributes": attributes}],
        }],
    });
    let labels = json!({"tfstate": "true", "tfstateSecretSuffix": "disk", "tfstateWorkspace": "default", "app.kubernetes.io/managed-by": "terraform"});
    let body = json!({"metadata": {"labels": labels, "annotations": {"encoding": "gzip"}}, "data": {"tfstate": packed(&state)}});
    world
        .kube
        .apply("peer", &object("Secret", "tfstate-default-disk", body))
        .await;
    let finalizers = ["finalizers.tf.contrib.fluxcd.io", "tf.dependency.of.gone"];
    let disk = with(
        sized("1", json!({"approvePlan": "plan-main-b8e362c206"})),
        json!({"apiVersion": "infra.contrib.fluxcd.io/v1alpha1", "metadata": {"finalizers": finalizers}}),
    );
    world.kube.apply("test", &disk).await;
    world
        .kube
        .apply(
            "test",
            &terraform("templated", json!({"approvePlan": "auto"})),
        )
        .await;
    world.controller.resume();

    reaches(&world, "disk", "True", "TerraformPlannedNoChanges").await;
    assert_eq!(
        decoded(&world.kube.get("Secret/outputs").await, "id"),
        "made-by-the-peer"
    );
    world
        .until("Terraform/templated", |it| {
            message(it, "Stalled").contains("main.tf.tpl")
        })
        .await;
    world.kube.delete("Terraform/disk").await;
    world.gone("Terraform/disk").await;
    assert_eq!(
        world.kube.get("Secret/tfstate-default-disk").await["data"]["tfstate"],
        packed(&state)
    );
}

fn packed(state: &Value) -> String {
    use base64::prelude::{BASE64_STANDARD, Engine as _};
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    serde_json::to_writer(&mut packer, state).unwrap();
    BASE64_STANDARD.encode(packer.finish().unwrap())
}
