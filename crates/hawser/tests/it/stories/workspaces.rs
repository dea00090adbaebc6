//! provider-terraform's Workspaces, run by the real program.

use base64::prelude::{BASE64_STANDARD, Engine as _};

use super::prelude::*;
use super::terraform::cli_config;
use crate::world::{Controller, corpus};

pub const MODULE: &str = r#"
variable "size" {}
resource "terraform_data" "disk" { input = var.size }
output "size" { value = terraform_data.disk.output }
output "id" { value = terraform_data.disk.id }
"#;

pub async fn start(name: &'static str) -> World {
    let flag = format!("--terraform-cli-config={}", cli_config().await.display());
    World::start_on(local::testing::shared(), name, &[&flag]).await
}

pub fn decoded(secret: &Value, key: &str) -> String {
    let bytes = BASE64_STANDARD.decode(secret["data"][key].as_str().unwrap_or_default());
    String::from_utf8(bytes.unwrap()).unwrap()
}

pub async fn states(world: &World) -> Vec<String> {
    let mut names = world.kube.names("Secret").await;
    names.retain(|name| name.starts_with("tfstate-"));
    names
}

fn config(spec: Value) -> Value {
    object("ProviderConfig", "cloud", json!({"spec": spec}))
}

fn workspace(name: &str, size: &str, spec: Value) -> Value {
    let usual = json!({
        "providerConfigRef": {"kind": "ProviderConfig", "name": "cloud"},
        "forProvider": {"source": "Inline", "module": MODULE, "vars": [{"key": "size", "value": size}]},
    });
    object("Workspace", name, json!({"spec": with(usual, spec)}))
}

fn outputs(workspace: &Value) -> &Value {
    &workspace["status"]["atProvider"]["outputs"]
}

async fn synced(world: &World, id: &str, reason: &str) -> Value {
    let is_there = |it: &Value| {
        it["status"]["observedGeneration"] == it["metadata"]["generation"]
            && condition(it, "Synced")["reason"] == reason
            && condition(it, "Reconciling").is_null()
    };
    world.until(id, is_there).await
}

#[tokio::test]
async fn a_workspace_feeds_a_kustomization_follows_its_config_and_is_destroyed_before_it() {
    let world = start("ws-life").await;
    let module = r#"
        variable "size" {}
        variable "zones" { type = list(string) }
        variable "owner" {}
        variable "file" {}
        resource "local_file" "data" {
          filename = var.file
          content  = "data"
        }
        variable "password" { sensitive = true }
        resource "terraform_data" "disk" { input = "${var.size}-${local.region}-${file("token")}-${var.owner}" }
        output "name" { value = terraform_data.disk.output }
        output "zones" { value = var.zones }
        output "workspace" { value = terraform.workspace }
        output "password" {
          value     = var.password
          sensitive = true
        }
    "#;
    let outside = tempfile::tempdir().unwrap();
    let file = outside.path().join("data");
    let key = |key: &str| json!({"name": "inputs", "key": key});
    let spec = json!({
        "writeConnectionSecretToRef": {"name": "outputs"},
        "forProvider": {
            "source": "Flux", "module": "GitRepository::ws-life/git", "entrypoint": "modules/disk",
            "varmap": {"zones": ["a", "b"], "file": file},
            "varFiles": [{"source": "SecretKey", "secretKeyRef": key("file")}],
            "env": [{"name": "TF_VAR_owner", "value": "me"}],
        },
    });
    let data = json!({"file": "size = \"large\"\npassword = \"hunter22\"", "token": "t1"});
    let in_region = |region: &str| {
        config(json!({
            "configuration": format!("locals {{ region = \"{region}\" }}"),
            "credentials": [{"filename": "token", "source": "Secret", "secretRef": key("token")}],
        }))
    };
    let infra = |region| {
        let disk = workspace("disk", "small", spec.clone());
        [
            object("Secret", "inputs", json!({"stringData": data})),
            in_region(region),
            annotated(disk, "crossplane.io/external-name", "prod"),
        ]
    };
    world.repo.write("modules/disk/main.tf", module);
    world.put("app/a.yaml", &[config_map("app", "${name}")]);
    world.put("infra/keep.yaml", &[config_map("keep", "1")]);
    let revision = world.put("infra/a.yaml", &infra("north")).push().await;
    let app = unit(
        "app",
        json!({"postBuild": {"substituteFrom": [{"kind": "Secret", "name": "outputs"}]}}),
    );
    let app = annotated(app, "hawser.dev/depends-on", "Workspace/ws-life/disk");
    world.kube.apply("test", &app).await;
    world.follow("infra", json!({"wait": true})).await;

    world.ready_at("infra", &revision).await;
    let disk = world.kube.get("Workspace/disk").await;
    let shown = json!({"name": "large-north-t1-me", "zones": ["a", "b"], "workspace": "prod"});
    assert_eq!(*outputs(&disk), shown, "the parent waited for it");
    assert_eq!(
        disk["metadata"]["finalizers"],
        json!(["finalizer.managedresource.crossplane.io"])
    );
    let secret = world.kube.get("Secret/outputs").await;
    assert_eq!(secret["type"], "connection.crossplane.io/v1alpha1");
    assert_eq!(
        secret["metadata"]["ownerReferences"][0]["uid"],
        disk["metadata"]["uid"]
    );
    assert_eq!(
        [decoded(&secret, "zones"), decoded(&secret, "password")],
        [r#"["a","b"]"#, "hunter22"]
    );
    assert!(!disk.to_string().contains("hunter22") && !world.controller.log().contains("hunter22"));
    world.ready_at("app", &revision).await;
    assert_has!(
        world.run("tree infra").1,
        "Workspace/ws-life/disk  Ready",
        "└── terraform_data.disk"
    );
    assert_has!(world.run("get workspaces").1, "workspace/disk  True");

    world.put("infra/a.yaml", &infra("south")).push().await;
    world
        .until("ConfigMap/app", |it| {
            it["data"]["key"] == "large-south-t1-me"
        })
        .await;
    world
        .until("ProviderConfig/cloud", |it| it["status"]["users"] == 1)
        .await;

    // The destroy needs the Secret and the ProviderConfig that the same commit removes.
    world
        .put("infra/a.yaml", &[config_map("keep-too", "1")])
        .push()
        .await;
    let plan = world.plan("disk", "local_file.data").await;
    let parent = world
        .says(
            "infra",
            "PrunePending",
            "Secret/ws-life/inputs is not pruned",
        )
        .await;
    assert_has!(
        message(&parent, "PrunePending"),
        "ProviderConfig/ws-life/cloud is not pruned"
    );
    assert!(file.exists());
    world.approve(&plan).await;
    for id in ["Workspace/disk", "ProviderConfig/cloud", "Secret/inputs"] {
        world.gone(id).await;
    }
    assert!(!file.exists());
    assert!(
        !states(&world)
            .await
            .iter()
            .any(|name| name.starts_with("tfstate-prod-"))
    );
}

#[tokio::test]
async fn policies_and_pauses_limit_a_workspace_and_an_orphan_s_state_is_found_again() {
    let world = start("ws-policies").await;
    let id = "Workspace/disk";
    let apply = async |size, policies: &[&str]| {
        let spec = json!({"managementPolicies": policies});
        world
            .kube
            .apply("test", &workspace("disk", size, spec))
            .await;
    };
    apply("1", &["Observe"]).await;
    assert_has!(
        message(&synced(&world, id, "ReconcileError").await, "Synced"),
        "ProviderConfig/ws-policies/cloud not found"
    );
    world.kube.apply("test", &config(json!({}))).await;
    world
        .until(id, |it| message(it, "Synced").contains("creat"))
        .await;

    apply("1", &["Observe", "Create"]).await;
    let created = synced(&world, id, "ReconcileSuccess").await;
    assert_eq!(
        created["metadata"]["annotations"]["crossplane.io/external-name"],
        "disk"
    );
    apply("2", &["Observe", "Create"]).await;
    let observed = synced(&world, id, "ReconcileSuccess").await;
    assert_has!(message(&observed, "Skipped"), "not applied", "1 to update");
    assert_eq!(outputs(&observed)["size"], "1");

    let paused = json!({"metadata": {"annotations": {"crossplane.io/paused": "true"}}});
    world.kube.patch("test-pause", id, paused).await;
    apply("2", &["Observe", "Create", "Update"]).await;
    assert_eq!(
        outputs(&synced(&world, id, "ReconcilePaused").await)["size"],
        "1"
    );
    assert_has!(
        world.run("reconcile disk").1,
        "suspended by crossplane.io/paused"
    );
    assert_has!(world.run("resume workspace/disk").1, "is resumed");
    world.until(id, |it| outputs(it)["size"] == "2").await;
    assert_eq!(world.run("reconcile disk").0, 0);

    world.kube.delete("ProviderConfig/cloud").await;
    world
        .until("ProviderConfig/cloud", |it| {
            condition(it, "Terminating")["reason"] == "InUse"
        })
        .await;
    world.kube.delete(id).await;
    world.gone("ProviderConfig/cloud").await;
    world.kube.apply("test", &config(json!({}))).await;
    apply("2", &["Observe"]).await;
    assert_eq!(
        outputs(&synced(&world, id, "ReconcileSuccess").await)["id"],
        outputs(&created)["id"]
    );
}

#[tokio::test]
async fn a_workspace_that_cannot_run_says_why() {
    let mut world = start("ws-bad").await;
    world.controller.kill();
    world.kube.apply("test", &config(json!({}))).await;
    // The provider had applied it, and kept the state in its pod.
    world
        .kube
        .apply("test", &workspace("lost", "1", json!({})))
        .await;
    let ready = json!({"type": "Ready", "status": "True", "reason": "Available", "message": "", "lastTransitionTime": "2025-01-01T00:00:00Z"});
    let status =
        json!({"status": {"conditions": [ready], "atProvider": {"outputs": {"size": "1"}}}});
    world
        .kube
        .patch_at("provider", "Workspace/lost", "/status", status)
        .await;
    world.controller.resume();

    let missing = json!({"env": [{"name": "A", "secretKeyRef": {"name": "absent", "key": "a"}}]});
    let cases = [
        ("syntax", json!({"module": "resource {"}), "main.tf"),
        ("secret", missing, "Secret/ws-bad/absent"),
        (
            "source",
            json!({"source": "Flux", "module": "GitRepository::ws-bad/other"}),
            "not found",
        ),
        (
            "foreign",
            json!({"source": "Flux", "module": "GitRepository::ws-life/git"}),
            "--terraform-trusted-namespaces",
        ),
    ];
    for (name, parameters, _) in &cases {
        let spec = json!({"forProvider": parameters});
        world.kube.apply("test", &workspace(name, "1", spec)).await;
    }
    for (name, _, want) in cases {
        let failed = synced(&world, &format!("Workspace/{name}"), "ReconcileError").await;
        assert_has!(message(&failed, "Synced"), want);
        assert_has!(world.run(&format!("why {name}")).1, want);
    }
    assert_eq!(
        outputs(&synced(&world, "Workspace/lost", "Held").await),
        &json!({"size": "1"})
    );
}

#[tokio::test]
async fn cluster_scoped_workspaces_are_served_until_their_own_controllers_arrive() {
    let cluster: &'static _ = Box::leak(Box::new(local::testing::own()));
    let mut world = World::start_on(cluster, "peers", &[]).await;
    world.controller = Controller::start_with(cluster.kubeconfig_for("peers"), "", &[]);
    let in_group = |api_version: &str, mut object: Value| {
        object["apiVersion"] = api_version.into();
        if let Some(reference) = object["spec"].get_mut("providerConfigRef") {
            *reference = json!({"name": "cloud"});
        }
        object
    };
    let (present, former) = (
        "Workspace.tf.upbound.io/disk",
        "Workspace.tf.crossplane.io/disk",
    );
    for (version, size) in [
        ("tf.upbound.io/v1beta1", "1"),
        ("tf.crossplane.io/v1alpha1", "2"),
    ] {
        world
            .kube
            .apply("test", &in_group(version, config(json!({}))))
            .await;
        world
            .kube
            .apply(
                "test",
                &in_group(version, workspace("disk", size, json!({}))),
            )
            .await;
    }
    let first = synced(&world, present, "ReconcileSuccess").await;
    let second = synced(&world, former, "ReconcileSuccess").await;
    assert_ne!(
        outputs(&first)["id"],
        outputs(&second)["id"],
        "each has its own state"
    );
    assert_has!(
        world.run("why disk").1,
        "could be Workspace.tf.upbound.io/disk or"
    );
    assert_has!(world.run(&format!("suspend {former}")).1, "is suspended");
    synced(&world, former, "ReconcilePaused").await;
    world
        .until("Event/default/", |list| {
            list.to_string().contains("CreatedExternalResource")
        })
        .await;

    let owner = json!({"apiVersion": "pkg.crossplane.io/v1", "kind": "ProviderRevision", "name": "tf", "uid": "1"});
    let definition = "CustomResourceDefinition/providerconfigs.tf.upbound.io";
    world
        .kube
        .patch(
            "test",
            definition,
            json!({"metadata": {"ownerReferences": [owner]}}),
        )
        .await;
    let peer = with(
        deployment("tofu", "tofu:1"),
        json!({"metadata": {"labels": {"app.kubernetes.io/name": "tofu-controller"}}}),
    );
    world.kube.apply("test", &peer).await;
    world
        .controller
        .until_logged("left to its own controller", 2)
        .await;

    // A unit that delivers them is not kept from pruning by what we no longer serve.
    let mark = world.requests().len();
    let theirs = in_group("tf.upbound.io/v1beta1", workspace("theirs", "1", json!({})));
    let source = json!({"interval": "1h", "sourceRef": {"kind": "GitRepository", "name": "git"}});
    world.put(
        "infra/a.yaml",
        &[
            theirs,
            object("Terraform", "theirs", json!({"spec": source})),
        ],
    );
    let revision = world
        .put("infra/b.yaml", &[config_map("old", "1")])
        .push()
        .await;
    world.follow("infra", json!({})).await;
    world.ready_at("infra", &revision).await;
    world.kube.delete(present).await;
    world
        .put("infra/b.yaml", &[config_map("new", "1")])
        .push()
        .await;
    world.gone("ConfigMap/old").await;
    for id in ["Workspace.tf.upbound.io/theirs", "Terraform/theirs"] {
        let untouched = world.kube.get(id).await;
        assert_eq!(untouched["status"], json!({"observedGeneration": -1}));
        assert!(untouched["metadata"]["finalizers"].is_null());
    }
    let requests = Vec::from_iter(world.requests().iter().skip(mark).map(ToString::to_string));
    assert!(
        !requests.iter().any(|it| it.contains("workspaces/disk")),
        "{requests:?}"
    );

    world
        .kube
        .patch(
            "test",
            definition,
            json!({"metadata": {"ownerReferences": null}}),
        )
        .await;
    world.gone(present).await;
    synced(&world, "Workspace.tf.upbound.io/theirs", "ReconcileSuccess").await;
    assert_eq!(world.controller.logged("cannot watch"), [] as [Value; 0]);
    world.controller.kill();
    cluster.stop().await;
}

#[tokio::test]
#[ignore = "needs the corpus: set HAWSER_CORPUS to its directory"]
async fn corpus_workspaces_and_provider_configs_have_no_field_that_we_lack() {
    let directory = corpus("repos.tar.gz", &["argo/gitops-template"]);
    let token = regex::Regex::new("<[A-Z_]+>").unwrap();
    let (mut pending, mut objects) = (vec![directory.path().to_owned()], Vec::new());
    while let Some(path) = pending.pop() {
        pending.extend(
            path.read_dir()
                .into_iter()
                .flatten()
                .map(|entry| entry.unwrap().path()),
        );
        let text = std::fs::read_to_string(&path).unwrap_or_default();
        if text.contains("apiVersion: tf.") {
            let text = token.replace_all(&text, format!("filled-{}", objects.len()));
            let loaded = manifest::yaml::load_json(
                text.as_bytes(),
                "file",
                manifest::yaml::Scalars::Kubectl,
            );
            objects.extend(loaded.unwrap().into_iter().map(|it| it.value));
        }
    }
    let count = |kind: &str| objects.iter().filter(|it| it["kind"] == kind).count();
    assert_eq!((count("Workspace"), count("ProviderConfig")), (5, 3));

    // The server refuses an unknown field. With no runner, nothing is fetched or run.
    let cluster: &'static _ = Box::leak(Box::new(local::testing::own()));
    let mut world = World::start_on(cluster, "corpus", &[]).await;
    world.controller = Controller::start_with(
        cluster.kubeconfig_for("corpus"),
        "",
        &["--terraform-runner=none"],
    );
    for object in &objects {
        world.kube.apply("test", object).await;
    }
    let of_kind = |kind: &'static str| objects.iter().filter(move |it| it["kind"] == kind);
    for (workspace, config) in of_kind("Workspace").zip(of_kind("ProviderConfig").cycle()) {
        let id = format!(
            "Workspace.tf.upbound.io/{}",
            workspace["metadata"]["name"].as_str().unwrap()
        );
        let patch = json!({"spec": {"providerConfigRef": {"name": config["metadata"]["name"]}}});
        world.kube.patch("test", &id, patch).await;
        world
            .until(&id, |it| {
                condition(it, "Stalled")["reason"] == "RunnerUnavailable"
            })
            .await;
    }
    world.controller.kill();
    cluster.stop().await;
}
