//! A plan waits for a person, and then exactly that plan is applied.

use super::*;
use crate::stories::guard::{enforce, guard};

#[tokio::test]
async fn tf_1_an_approval_does_not_outlive_its_plan() {
    let infra = Infra::start("tf-1").await;
    let variables = "variable \"size\" {}\nvariable \"zone\" {}\n";
    infra.module(
        "db",
        &[variables, &file("db", "\"${var.size} ${var.zone}\"")],
    );
    let revision = infra.push().await;
    infra
        .kube
        .apply("test", &secret("place", json!({"zone": "a"})))
        .await;
    let sized = |size: &str| json!([{"name": "size", "value": size}]);
    let from = json!([{"kind": "Secret", "name": "place"}]);
    infra
        .declare("db", json!({"vars": sized("small"), "varsFrom": from}))
        .await;
    let first = infra.holds_another("db", "").await;

    // Approved, and changed before it could be applied.
    infra
        .change("db", json!({"approvePlan": first, "vars": sized("large")}))
        .await;
    let second = infra.holds_another("db", &first).await;
    assert_eq!(infra.read("db"), None);
    infra.approve().await;
    infra.applied("db", &revision).await;
    assert_eq!(infra.read("db").unwrap(), "large a");

    infra.change("db", json!({"approvePlan": second})).await;
    infra
        .kube
        .apply("test", &secret("place", json!({"zone": "b"})))
        .await;
    let third = infra.holds_another("db", &second).await;
    assert_ne!(third, first);
    assert_eq!(
        (infra.read("db").unwrap(), infra.ran("apply")),
        ("large a".into(), 1)
    );
}

#[tokio::test]
async fn tf_2_committing_the_approval_does_not_void_it() {
    let infra = Infra::start("tf-2").await;
    let planned = "data \"local_file\" \"motto\" {\n  filename = \"../shared/motto\"\n}\n";
    let call = "module \"m\" {\n  source = \"../shared\"\n}\n";
    let content = "\"${data.local_file.motto.content} ${module.m.word} ${plantimestamp()}\"";
    infra.module("db", &[planned, call, &file("db", content)]);
    infra.repo.write(
        "shared/main.tf",
        "output \"word\" {\n  value = \"fast\"\n}\n",
    );
    infra.repo.write("shared/motto", "hold");
    infra.put("db/unit.yaml", &[infra.terraform("db", json!({}))]);
    infra.push().await;
    infra.follow("db", json!({})).await;
    let plan = infra.holds_another("db", "").await;
    let diff = infra.plan().await["spec"]["diff"].take();

    infra.put(
        "db/unit.yaml",
        &[infra.terraform("db", json!({"approvePlan": plan}))],
    );
    infra.repo.commit("Approve");
    infra.repo.write("db/README.md", "A database");
    let revision = infra.push().await;
    let unit = infra.applied("db", &revision).await;
    assert_eq!(unit["status"]["plan"]["lastApplied"], plan);
    let made = infra.read("db").unwrap();
    assert_has!(diff.as_str().unwrap(), &made, "hold fast");

    infra.repo.write("db/README.md", "The database");
    infra.applied("db", &infra.push().await).await;
    assert_eq!((infra.ran("plan"), infra.ran("apply")), (1, 1));
}

#[tokio::test]
async fn tf_4_an_automatic_apply_destroys_nothing_unasked() {
    let infra = Infra::start("tf-4").await;
    let note =
        |text: &str| format!("resource \"terraform_data\" \"note\" {{\n  input = \"{text}\"\n}}\n");
    let (one, two, other) = (file("a", "1"), file("a", "2"), file("b", "1"));
    infra.module("db", &[&one, &other, &note("added")]);
    let revision = infra.push().await;
    infra.declare("db", json!({"approvePlan": "auto"})).await;
    infra.applied("db", &revision).await;
    infra.module("db", &[&one, &other, &note("updated")]);
    infra.applied("db", &infra.push().await).await;

    infra
        .module("db", &[&two, &other, &note("updated")])
        .push()
        .await;
    infra.tells("db", "Held", "replace local_file.a").await;
    infra.module("db", &[&two, &note("updated")]).push().await;
    let held = infra.tells("db", "Held", "delete local_file.b").await;
    assert_has!(held, "replace local_file.a");
    assert_eq!(
        [infra.read("a"), infra.read("b")],
        [Some("1".into()), Some("1".into())]
    );

    // A revert clears the hold.
    infra.module("db", &[&one, &other, &note("updated")]);
    infra.applied("db", &infra.push().await).await;
    assert_eq!(
        (infra.kube.names("Plan").await.len(), infra.ran("apply")),
        (0, 2)
    );
}

#[tokio::test]
async fn a_large_plan_and_its_approval_survive_the_loss_of_the_disk() {
    let mut infra = Infra::start("tf-large").await;
    // It must not compress, and is no part of the state.
    let digests = (0..50_000).map(|n| BASE64_STANDARD.encode(manifest::Digest::of(n.to_string())));
    let ballast: String = digests.map(|line| format!("# {line}\n")).collect();
    // What planning writes must be there for the apply.
    let build =
        "data \"local_command\" \"build\" {\n  command = \"touch\"\n  arguments = [\"built\"]\n}\n";
    let upload = script("upload", "cp ~/../work/db/built .", "");
    infra.module(
        "db",
        &[&file("db", "plantimestamp()"), build, &upload, &ballast],
    );
    let revision = infra.push().await;
    infra.declare("db", json!({})).await;
    infra.holds_another("db", "").await;
    let diff = infra.plan().await["spec"]["diff"].take();
    let names = infra.kube.names("Secret").await;
    assert!(
        names.iter().any(|name| name.ends_with("-plan-1")),
        "{names:?}"
    );

    infra.policy_is(true).await;
    infra.controller.kill();
    let name = infra.kube.names("Plan").await.remove(0);
    assert_eq!(infra.run(&format!("approve {name} --timeout 0s")).0, 0);
    infra.controller.resume();
    infra.applied("db", &revision).await;
    assert_has!(diff.as_str().unwrap(), &infra.read("db").unwrap());
    assert!(infra.read("built").is_some());
    assert_eq!((infra.ran("plan"), infra.ran("apply")), (1, 1));
    assert!(
        !infra
            .kube
            .names("Secret")
            .await
            .iter()
            .any(|name| name.contains("-plan-"))
    );
}

#[tokio::test]
async fn a_waiting_plan_follows_drift_and_a_lost_state_is_not_filled_unasked() {
    let infra = Infra::start("tf-waiting").await;
    infra.module("db", &[&file("a", "1")]);
    let revision = infra.push().await;
    infra.declare("db", json!({"approvePlan": "auto"})).await;
    infra.applied("db", &revision).await;
    infra
        .change("db", json!({"approvePlan": "", "interval": "1s"}))
        .await;
    infra
        .module("db", &[&file("a", "1"), &file("b", "1")])
        .push()
        .await;
    let first = infra.holds_another("db", "").await;
    let (uid, plans) = (
        infra.plan().await["metadata"]["uid"].take(),
        infra.ran("plan"),
    );
    let runs = infra.controller.logged("running terraform").len();
    infra
        .controller
        .until_logged("running terraform", runs + 10)
        .await;
    assert!(infra.ran("plan") > plans);
    assert_eq!(
        infra.plan().await["metadata"]["uid"],
        uid,
        "the same result keeps its Plan"
    );

    infra.write("a", "by hand");
    let second = infra.holds_another("db", &first).await;
    assert_has!(
        infra.plan().await["spec"]["diff"].to_string(),
        "local_file.a"
    );

    let elsewhere = json!({"secretSuffix": "mistyped", "inClusterConfig": true});
    let spec = json!({"approvePlan": "auto", "interval": "1h", "backendConfig": elsewhere});
    infra.change("db", spec).await;
    infra.holds_another("db", &second).await;
    infra.tells("db", "Warning", "the state is empty").await;
    assert_eq!(infra.read("b"), None);

    // Nor does its deletion pass for a destroy.
    infra
        .change("db", json!({"destroyResourcesOnDeletion": true}))
        .await;
    infra.kube.delete("Terraform/db").await;
    infra.tells("db", "Stalled", "nothing is destroyed").await;
    infra
        .change("db", json!({"destroyResourcesOnDeletion": false}))
        .await;
    infra.gone("Terraform/db").await;

    // A unit that has only seen a state destroys nothing of it.
    infra
        .declare("db", json!({"destroyResourcesOnDeletion": true}))
        .await;
    infra.holds_another("db", "").await;
    infra.kube.delete("Terraform/db").await;
    infra.gone("Terraform/db").await;
    assert_eq!(infra.state("db").await, ["local_file.a"]);
}

#[tokio::test]
async fn a_queued_apply_obeys_a_guard_that_came_meanwhile_and_sees_secret_keys() {
    let infra = Infra::start_with("tf-queued", &["--terraform-concurrency", "1"]).await;
    let keyed = script("keyed", "touch made", "for_each = toset([var.stage])");
    infra.module("db", &["variable \"stage\" {}", &keyed]);
    let wait = "touch begun; until [ -e go ]; do sleep 0.1; done";
    infra
        .module("slow", &[&script("slow", wait, "")])
        .push()
        .await;
    infra
        .kube
        .apply("test", &secret("given", json!({"stage": "production"})))
        .await;
    infra
        .declare(
            "db",
            json!({"varsFrom": [{"kind": "Secret", "name": "given"}]}),
        )
        .await;
    let plan = infra.holds_another("db", "").await;
    infra.declare("slow", json!({"approvePlan": "auto"})).await;
    infra.until_there("begun").await;
    infra.change("db", json!({"approvePlan": plan})).await;
    infra.tells("db", "Ready", "applying the plan").await;

    let rules = [(
        "deny",
        "action == 'create' && address.contains('production')",
    )];
    enforce(&infra, &guard(&infra, "stage", &rules)).await;
    infra.write("go", "");
    let held = infra.tells("db", "Held", "is denied").await;
    assert_has!(held, "terraform_data.keyed[\"***\"]");
    assert_eq!(infra.read("made"), None);
}
