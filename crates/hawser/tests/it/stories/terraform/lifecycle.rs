//! A workspace from its first apply to its deletion.

use super::*;

#[tokio::test]
async fn drift_is_corrected_outputs_are_restored_and_a_restart_runs_nothing() {
    let mut infra = Infra::start("tf-drift").await;
    let output = "variable \"size\" {}\noutput \"size\" {\n  value = var.size\n}\n";
    infra.module("db", &[output, &file("a", "var.size")]);
    infra
        .repo
        .write("db/terraform.tfvars", "size = \"overruled\"");
    infra.repo.write("db/prod.tfvars", "size = \"large\"");
    infra.put("app/all.yaml", &[config_map("app", "${size}")]);
    let revision = infra.push().await;
    let from = json!({"substituteFrom": [{"kind": "Secret", "name": "out"}]});
    let app = annotated(
        unit("app", json!({"postBuild": from})),
        "hawser.dev/depends-on",
        "Terraform/db",
    );
    infra.kube.apply("test", &app).await;
    let spec = json!({"approvePlan": "auto", "tfVarsFiles": ["db/prod.tfvars"], "writeOutputsToSecret": {"name": "out"}});
    infra.declare("db", spec).await;
    infra.ready_at("app", &revision).await;
    assert_has!(
        infra.kube.get("ConfigMap/app").await["data"].to_string(),
        "large"
    );

    assert!(infra.controller.terminate().success());
    infra.kube.delete("Secret/out").await;
    let runs = infra.ran("init");
    infra.controller.resume();
    infra
        .until("Secret/out", |out| decoded(out, "size") == b"large")
        .await;
    infra
        .kube
        .patch("peer", "Secret/out", json!({"stringData": {"stale": "1"}}))
        .await;
    infra
        .until("Secret/out", |out| out["data"]["stale"].is_null())
        .await;
    infra.round("app").await;
    assert_eq!(infra.ran("init"), runs);

    infra.write("a", "by hand");
    infra
        .change("db", json!({"approvePlan": "disable", "interval": "1s"}))
        .await;
    infra.tells("db", "Ready", "drift in local_file.a").await;
    assert_eq!(infra.read("a").unwrap(), "by hand");
    infra.change("db", json!({"approvePlan": "auto"})).await;
    infra.applied("db", &revision).await;
    assert_eq!(infra.read("a").unwrap(), "large");
}

#[tokio::test]
async fn a_unit_is_destroyed_on_approval_though_its_commit_removes_its_module_and_secret() {
    let mut infra = Infra::start("tf-destroy").await;
    infra.module("db", &["variable \"size\" {}", &file("a", "var.size")]);
    let spec = json!({
        "approvePlan": "auto",
        "destroyResourcesOnDeletion": true,
        "varsFrom": [{"kind": "Secret", "name": "given"}],
    });
    infra.put(
        "root/db.yaml",
        &[
            infra.terraform("db", spec.clone()),
            secret("given", json!({"size": "1"})),
        ],
    );
    let revision = infra
        .put("root/rest.yaml", &[config_map("stays", "")])
        .push()
        .await;
    infra.follow("root", json!({})).await;
    infra.applied("db", &revision).await;

    // A second unit for that state neither applies nor destroys.
    let same =
        json!({"path": "db", "backendConfig": {"secretSuffix": "db", "inClusterConfig": true}});
    infra.declare("twin", with(spec, same)).await;
    infra
        .tells("twin", "Stalled", "belongs to Terraform/tf-destroy/db")
        .await;
    infra.kube.delete("Terraform/twin").await;
    infra.gone("Terraform/twin").await;

    assert!(infra.controller.terminate().success());
    infra.repo.remove("db/main.tf").remove("root/db.yaml");
    infra.push().await;
    infra.controller.resume();
    infra.tells("db", "Held", "delete local_file.a").await;
    assert!(!infra.kube.get("Secret/given").await.is_null());
    assert!(infra.read("a").is_some());
    infra.approve().await;
    infra.gone("Terraform/db").await;
    infra.gone("Secret/given").await;
    assert_eq!(
        (infra.read("a"), infra.state("db").await),
        (None, Vec::new())
    );
}

#[tokio::test]
async fn a_remote_module_is_fetched_with_its_credentials_and_its_workspace_goes_with_it() {
    let infra = Infra::start("tf-remote").await;
    let backend = "terraform {\n  backend \"kubernetes\" {}\n}\n";
    // Neither is allowed in a module that another calls.
    let rooted = "variable \"id\" {}\nresource \"terraform_data\" \"old\" {}\n\
                  import {\n  to = terraform_data.old\n  id = var.id\n}\n";
    let call = "module \"m\" {\n  source = \"../shared\"\n}\n";
    infra.module(
        "db",
        &[
            backend,
            rooted,
            call,
            &script("once", "echo made >> once", ""),
        ],
    );
    infra
        .repo
        .write("shared/main.tf", "")
        .commit("Add a module");
    infra.repo.server().require_password("ada", "correct-horse");
    let credentials = infra
        .repo
        .server()
        .url()
        .replace("://", "://ada:correct-horse@");
    infra
        .kube
        .apply("test", &secret("git", json!({"all": credentials})))
        .await;
    let reference = json!({"namespace": infra.name, "name": "git", "key": "all"});
    let config = json!({
        "credentials": [{"filename": ".git-credentials", "source": "Secret", "secretRef": reference}],
        "backendFile": "secret_suffix = \"own\"\nnamespace = \"tf-remote\"\nin_cluster_config = true\n",
    });
    infra
        .kube
        .apply(
            "test",
            &object("ProviderConfig", "config", json!({"spec": config})),
        )
        .await;
    let module = format!("git::{}//db?ref=main", infra.repo.url());
    let spec = json!({
        "providerConfigRef": {"kind": "ProviderConfig", "name": "config"},
        "forProvider": {"source": "Remote", "module": module, "vars": [{"key": "id", "value": "a"}]},
    });
    infra
        .kube
        .apply("test", &object("Workspace", "db", json!({"spec": spec})))
        .await;
    infra.until("Workspace/db", is_ready).await;
    assert_eq!(infra.read("once").unwrap(), "made\n");
    let states = async || {
        let names = infra.kube.names("Secret").await.into_iter();
        names
            .filter(|name| name.starts_with("tfstate-"))
            .collect::<Vec<_>>()
    };
    assert_eq!(states().await, ["tfstate-db-own"]);

    infra.kube.delete("Secret/git").await;
    infra.kube.delete("Workspace/db").await;
    infra.gone("Workspace/db").await;
    assert_eq!(states().await, NONE);
}

#[tokio::test]
async fn what_cannot_be_honoured_stalls_before_anything_runs() {
    let infra = Infra::start("tf-stalls").await;
    let settings = |text: &str| format!("terraform {{\n  {text}\n}}\n");
    infra.module("local", &[&settings("backend \"local\" {}")]);
    infra.module("required", &[&settings("required_version = \"~> 0.11.0\"")]);
    infra
        .module("file", &[])
        .repo
        .write("file/.terraform-version", "0.1.2\n");
    infra
        .module("annotated", &[])
        .module("variable", &[])
        .push()
        .await;
    infra
        .declare("local", json!({"backendConfig": {"disable": true}}))
        .await;
    infra.declare("required", json!({})).await;
    infra.declare("file", json!({})).await;
    let pinned = annotated(
        infra.terraform("annotated", json!({})),
        "hawser.dev/terraform-version",
        "1.0.1",
    );
    infra.kube.apply("test", &pinned).await;
    let env = json!([{"name": "TF_CLI_ARGS_plan", "value": "-destroy"}]);
    infra
        .declare(
            "variable",
            json!({"runnerPodTemplate": {"spec": {"env": env}}}),
        )
        .await;
    for (name, text) in [
        ("local", "the local backend would lose the state"),
        ("required", "needs OpenTofu '~> 0.11.0' (required/main.tf)"),
        ("file", "needs Terraform '0.1.2' (.terraform-version)"),
        ("annotated", "needs OpenTofu '1.0.1'"),
        ("variable", "TF_CLI_ARGS_plan cannot be set"),
    ] {
        infra.tells(name, "Stalled", text).await;
    }
    assert_eq!(infra.ran("init"), 0);
}
