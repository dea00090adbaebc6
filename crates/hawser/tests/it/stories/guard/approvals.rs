//! Who can approve, and what an approval is worth.

use engine::cluster::Api;

use super::super::prelude::*;
use super::{enforce, is_unheld, maps, name};

/// Returns the plan that would delete the claim.
async fn hold_a_claim(world: &World) -> Value {
    world
        .put("shop/all.yaml", &[claim("data"), service("web")])
        .follow("shop", json!({}))
        .await;
    world.ready_at("shop", &world.push().await).await;
    world.put("shop/all.yaml", &[service("web")]).push().await;
    world.plan("shop", "delete PersistentVolumeClaim").await
}

fn approval(called: &str, plan: &Value, approver: &str) -> Value {
    let spec = json!({
        "plan": name(plan),
        "planUID": plan["metadata"]["uid"],
        "planID": plan["spec"]["id"],
        "approver": approver,
    });
    object("Approval", called, json!({"spec": spec}))
}

async fn refusal(world: &World, called: &str) -> String {
    let is_refused = |it: &Value| it["status"]["refusal"].is_string();
    let refused = world.until(&format!("Approval/{called}"), is_refused).await;
    refused["status"]["refusal"].as_str().unwrap().to_owned()
}

#[tokio::test]
async fn only_someone_with_the_verb_can_approve_and_only_in_their_own_name() {
    let world = World::start("approver").await;
    let plan = hold_a_claim(&world).await;
    world.policy_is(true).await;
    let grant = async |verbs: &[&str], plans: &[&str]| {
        let rules = json!([
            {"apiGroups": ["hawser.dev"], "resources": ["approvals"], "verbs": ["create", "patch"]},
            {"apiGroups": ["hawser.dev"], "resources": ["plans"], "verbs": verbs, "resourceNames": plans},
        ]);
        world
            .kube
            .apply("test", &object("Role", "reviewer", json!({"rules": rules})))
            .await;
    };
    let binding = json!({
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "reviewer"},
        "subjects": [{"kind": "User", "name": "reviewer"}],
    });
    world
        .kube
        .apply("test", &object("RoleBinding", "reviewer", binding))
        .await;
    let reviewer = Api::new(world.cluster.client()).acting_as(Some("reviewer".into()));
    // A new role takes a moment to count.
    let answer = async |approval: Value, want: &str| {
        let started = std::time::Instant::now();
        loop {
            let path = "/apis/hawser.dev/v1alpha1/namespaces/approver/approvals";
            let dry = reviewer
                .post(&format!("{path}?dryRun=All"), approval.to_string().into())
                .await;
            let said = dry.map_or_else(|error| error.message, |_| "created".to_owned());
            if said.contains(want) {
                return drop(reviewer.post(path, approval.to_string().into()).await);
            }
            assert!(started.elapsed() < crate::world::DEADLINE, "{said}");
            tokio::time::sleep(std::time::Duration::from_millis(100)).await;
        }
    };
    grant(&["get"], &[]).await;
    answer(
        approval("a", &plan, "reviewer"),
        "you need the verb 'approve'",
    )
    .await;

    // The right on another plan does not carry over by naming this one's UID.
    grant(&["approve"], &["another"]).await;
    let borrowed = with(
        approval("b", &plan, "reviewer"),
        json!({"spec": {"plan": "another"}}),
    );
    answer(borrowed, "created").await;
    assert_has!(refusal(&world, "b").await, "not those of the Plan");
    let renamed = approval("b", &plan, "reviewer");
    let changed = world
        .kube
        .try_apply("test", &renamed, engine::cluster::Patch::Apply)
        .await;
    assert_has!(changed.unwrap_err().message, "cannot be changed");

    grant(&["approve"], &[]).await;
    answer(
        approval("c", &plan, "the-boss"),
        "must be your own user name",
    )
    .await;

    // The controller could make this one in its own name, and does not.
    world
        .put("other/all.yaml", &[approval("d", &plan, "approver")])
        .follow("other", json!({}))
        .await;
    let unit = world.ready_at("other", &world.push().await).await;
    assert_has!(message(&unit, "Skipped"), "only people make approvals");
    assert_eq!(world.kube.names("Approval").await, ["b"]);
    assert_eq!(world.deletes(), NONE);

    answer(approval("e", &plan, "reviewer"), "created").await;
    world.gone("PersistentVolumeClaim/data").await;
    is_unheld(&world, "shop").await;
    world
        .until("History/", |pages| {
            pages.to_string().contains(r#""by":"reviewer""#)
        })
        .await;

    // It is used up: the same deletion of another claim waits again.
    let again = hold_a_claim(&world).await;
    assert_ne!(again["spec"]["id"], plan["spec"]["id"]);
}

#[tokio::test]
async fn a_plan_over_a_megabyte_and_its_approval_outlast_the_disk() {
    let mut world = World::start("large-plan").await;
    enforce(
        &world,
        &super::guard(&world, "new", &[("hold", "action == 'create'")]),
    )
    .await;
    let filler = "x".repeat(350);
    let data = Value::from_iter((0..900).map(|key| (format!("key{key}"), filler.clone())));
    let objects = maps("large", 4)
        .into_iter()
        .map(|it| with(it, json!({"data": data})));
    world
        .put("shop/all.yaml", &Vec::from_iter(objects))
        .follow("shop", json!({}))
        .await;
    let revision = world.push().await;
    let plan = world.plan("shop", "4 to create").await;
    world.controller.kill();

    let shown = world.run("plans shop").1;
    assert!(shown.len() > 1 << 20 && shown.matches(&filler).count() == 3600);
    world.policy_is(true).await;
    let (code, said) = world.run(&format!("approve {} --timeout 1s", name(&plan)));
    assert!(
        code == 1 && said.contains("no controller has taken it up"),
        "{said}"
    );
    world.controller.resume();
    world.ready_at("shop", &revision).await;
    world.no_plans().await;
    world
        .until("PlanPage/", |list| list["items"] == json!([]))
        .await;
}

/// Both change the whole cluster.
#[tokio::test]
async fn with_no_policy_no_approval_counts_and_a_broken_guard_holds_deletions() {
    let cluster = Box::leak(Box::new(local::testing::own()));
    let world = World::start_on(cluster, "unguarded", &[]).await;
    let kube = &world.kube;
    let plan = hold_a_claim(&world).await;
    let [_, binding] = api::own::approval::policy();
    kube.delete("ValidatingAdmissionPolicyBinding/hawser-approvals")
        .await;
    world.policy_is(false).await;
    kube.create("test", &approval("forged", &plan, "the-boss"))
        .await;
    assert_has!(refusal(&world, "forged").await, "is not enforced");
    let (code, said) = world.run(&format!("approve {} --timeout 2m", name(&plan)));
    assert!(code == 2 && said.contains("hawser crds"), "{said}");
    kube.apply("test", &binding).await;
    world.policy_is(true).await;
    world.round("shop").await;
    assert_eq!(world.deletes(), NONE);
    world.approve(&plan).await;
    world.gone("PersistentVolumeClaim/data").await;

    let rules = json!([{"match": "unit.nmae == 'production'", "verdict": "deny"}]);
    enforce(
        &world,
        &object("Guard", "typo", json!({"spec": {"rules": rules}})),
    )
    .await;
    let guard = world
        .until("Guard/typo", |it| {
            condition(it, "Ready")["status"] == "False"
        })
        .await;
    assert_has!(
        message(&guard, "Ready"),
        "spec.rules[0].match: there is no 'nmae'"
    );
    let revision = world
        .put("shop/all.yaml", &[config_map("new", "1")])
        .push()
        .await;
    let unit = world.ready_at("shop", &revision).await;
    assert_has!(
        message(&unit, "Held"),
        "delete Service/unguarded/web",
        "Guard/typo",
        "invalid"
    );
    world.cluster.stop().await;
}
