//! Runs that are cut short, and states that cannot be locked or written.

use std::sync::{Arc, Mutex};

use testkit::http::{Response, Server};

use super::*;

const LOCK: &str = "Lease/lock-tfstate-default-db";

/// Returns while the second of two resources is being made. That ends when the file `go` exists.
async fn in_the_middle_of_an_apply(name: &'static str) -> (Infra, String) {
    let infra = Infra::start(name).await;
    let wait = "touch begun; until [ -e go ]; do sleep 0.1; done";
    let slow = script("slow", wait, "depends_on = [terraform_data.quick]");
    infra.module("db", &[&script("quick", "echo made >> quick", ""), &slow]);
    let revision = infra.push().await;
    infra.declare("db", json!({"approvePlan": "auto"})).await;
    infra.until_there("begun").await;
    (infra, revision)
}

#[tokio::test]
async fn tf_3_a_stop_keeps_finished_work_and_frees_the_lock() {
    let (mut infra, revision) = in_the_middle_of_an_apply("tf-3-stop").await;
    assert!(infra.controller.terminate().success());
    assert!(
        infra
            .state("db")
            .await
            .contains(&"terraform_data.quick".to_owned())
    );
    assert_eq!(
        infra.kube.get(LOCK).await["spec"]["holderIdentity"],
        Value::Null
    );
    infra.tells("db", "Warning", "was interrupted").await;

    infra.write("go", "");
    infra.controller.resume();
    let unit = infra.applied("db", &revision).await;
    assert_eq!(
        (infra.read("quick").unwrap(), message(&unit, "Warning")),
        ("made\n".into(), "".into())
    );
}

#[tokio::test]
async fn tf_3_after_a_kill_only_our_own_dead_run_s_lock_is_broken() {
    let (mut infra, revision) = in_the_middle_of_an_apply("tf-3-kill").await;
    infra.controller.kill();
    let ours = infra.kube.get(LOCK).await["spec"]["holderIdentity"].take();
    infra.controller.resume();
    let orphaned = infra.tells("db", "Ready", "is orphaned").await;
    assert_has!(orphaned, ours.as_str().unwrap());
    infra.tells("db", "Warning", "was interrupted").await;
    infra.write("go", "");
    infra.applied("db", &revision).await;

    let info = json!({"app.terraform.io/lock-info": json!({"Who": "ada@desk"}).to_string()});
    let theirs = json!({"metadata": {"annotations": info}, "spec": {"holderIdentity": "theirs"}});
    infra.kube.patch("tofu", LOCK, theirs).await;
    infra.request("Terraform/db").await;
    infra
        .tells("db", "Ready", "locked by ada@desk (lock theirs)")
        .await;
    assert_eq!(
        infra.kube.get(LOCK).await["spec"]["holderIdentity"],
        "theirs"
    );
    infra
        .change(
            "db",
            json!({"tfstate": {"forceUnlock": "yes", "lockIdentifier": "theirs"}}),
        )
        .await;
    infra.applied("db", &revision).await;
    assert_eq!(
        infra.controller.logged("freed the lock of a state").len(),
        2
    );
}

#[tokio::test]
async fn a_state_that_could_not_be_written_is_not_lost() {
    let stored = Arc::new(Mutex::new((Vec::new(), true)));
    let its = stored.clone();
    let backend =
        Server::start(
            move |request| match (&*request.method, &mut *its.lock().unwrap()) {
                ("GET", (state, _)) if state.is_empty() => Response::new(404, ""),
                ("GET", (state, _)) => Response::new(200, state.clone()),
                (_, (_, true)) => Response::new(403, ""),
                (_, (state, false)) => {
                    state.clone_from(&request.body);
                    Response::new(200, "")
                }
            },
        );
    let mut infra = Infra::start("tf-stranded").await;
    infra.module("db", &[&script("once", "echo made >> once", "")]);
    let revision = infra.push().await;
    infra
        .kube
        .apply(
            "test",
            &secret("backend", json!({"address": backend.url()})),
        )
        .await;
    let spec = json!({
        "approvePlan": "auto",
        "backendConfig": {"customConfiguration": "backend \"http\" {}"},
        "backendConfigsFrom": [{"kind": "Secret", "name": "backend"}],
    });
    infra.declare("db", spec).await;
    infra
        .tells(
            "db",
            "Stalled",
            "waits in the Secret tf-stranded/hawser-tf-rescued-",
        )
        .await;

    infra.controller.kill();
    stored.lock().unwrap().1 = false;
    infra.controller.resume();
    infra.applied("db", &revision).await;
    assert_has!(
        String::from_utf8(stored.lock().unwrap().0.clone()).unwrap(),
        "\"once\""
    );
    assert_eq!(infra.read("once").unwrap(), "made\n");
    assert!(
        !infra
            .kube
            .names("Secret")
            .await
            .iter()
            .any(|name| name.contains("rescued"))
    );
}

#[tokio::test]
async fn a_plan_that_someone_else_s_write_made_stale_is_made_again() {
    let infra = Infra::start("tf-stale").await;
    infra.module("db", &[&file("a", "1")]);
    infra.push().await;
    infra
        .declare("db", json!({"storeReadablePlan": "json"}))
        .await;
    let first = infra.holds_another("db", "").await;
    let packed = decoded(
        &infra.kube.get("Secret/tfplan-default-db.json").await,
        "tfplan",
    );
    let readable: Value = serde_json::from_reader(flate2::read::GzDecoder::new(&*packed)).unwrap();
    assert_eq!(readable["resource_changes"][0]["address"], "local_file.a");

    let state = json!({"version": 4, "serial": 9, "lineage": "theirs", "outputs": {"x": {"value": 1, "type": "number"}}});
    let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    serde_json::to_writer(&mut packed, &state).unwrap();
    let data = json!({"data": {"tfstate": BASE64_STANDARD.encode(packed.finish().unwrap())}});
    infra
        .kube
        .patch("tofu", "Secret/tfstate-default-db", data)
        .await;

    infra.change("db", json!({"approvePlan": first})).await;
    infra.holds_another("db", &first).await;
    assert_eq!(infra.read("a"), None);
}

#[tokio::test]
async fn a_run_that_never_ends_is_interrupted_at_its_deadline() {
    let infra = Infra::start_with("tf-deadline", &["--terraform-timeout", "3s"]).await;
    infra
        .module("db", &[&script("endless", "sleep 600", "")])
        .push()
        .await;
    infra
        .declare(
            "db",
            json!({"approvePlan": "auto", "remediation": {"retries": 1}}),
        )
        .await;
    infra
        .tells("db", "Stalled", "did not finish within 3s")
        .await;
}

#[tokio::test]
async fn the_lock_of_another_backend_is_broken_only_by_its_name() {
    let infra = Infra::start("tf-own-backend").await;
    let revision = infra
        .module("db", &[&script("once", "echo made >> once", "")])
        .push()
        .await;
    let kubeconfig = std::fs::read_to_string(infra.cluster.kubeconfig_path()).unwrap();
    infra
        .kube
        .apply("test", &secret("access", json!({"all": kubeconfig})))
        .await;
    let settings =
        "config_path = \"~/access\"\nsecret_suffix = \"db\"\nnamespace = \"tf-own-backend\"";
    let mapping = json!({"location": "home", "path": "access", "secretRef": {"name": "access", "key": "all"}});
    let spec = json!({
        "approvePlan": "auto",
        "workspace": "prod",
        "backendConfig": {"customConfiguration": format!("backend \"kubernetes\" {{\n{settings}\n}}")},
        "fileMappings": [mapping],
    });
    infra.declare("db", spec).await;
    infra.applied("db", &revision).await;

    let info = json!({"app.terraform.io/lock-info": json!({"ID": "theirs", "Who": "ada@desk"}).to_string()});
    let theirs = json!({"metadata": {"annotations": info}, "spec": {"holderIdentity": "theirs"}});
    infra
        .kube
        .patch("tofu", "Lease/lock-tfstate-prod-db", theirs)
        .await;
    infra.request("Terraform/db").await;
    infra
        .tells("db", "Ready", "locked by ada@desk (lock theirs)")
        .await;
    assert_eq!(infra.ran("force-unlock"), 0);
    infra
        .change(
            "db",
            json!({"tfstate": {"forceUnlock": "yes", "lockIdentifier": "theirs"}}),
        )
        .await;
    infra.applied("db", &revision).await;
    assert_eq!(
        (infra.ran("force-unlock"), infra.read("once").unwrap()),
        (1, "made\n".into())
    );
}
