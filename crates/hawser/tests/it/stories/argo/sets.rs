//! ApplicationSets. What each generator gives is tested in tables, beside its code.

use std::collections::HashSet;

use api::annotations::ALLOW_EMPTY;
use api::argo::names::{LOCAL_SERVER, RESOURCES_FINALIZER, SECRET_TYPE, SET_REFRESH};
use engine::health::{items, text};

use crate::stories::prelude::*;

/// Its Applications sync by themselves into the world's namespace, unless `spec` says otherwise.
fn set(world: &World, name: &str, spec: Value) -> Value {
    let template = json!({"spec": {
        "project": "default",
        "source": {"repoURL": world.repo.url()},
        "destination": {"server": LOCAL_SERVER, "namespace": world.name},
        "syncPolicy": {"automated": {"prune": true}},
    }});
    let spec = with(json!({"template": template}), spec);
    object("ApplicationSet", name, json!({"spec": spec}))
}

fn git(world: &World, kind: &str, path: &str) -> Value {
    json!({"git": {"repoURL": world.repo.url(), "revision": "HEAD", kind: [{"path": path}]}})
}

pub fn labelled_cluster(name: &str, server: &str, labels: Value) -> Value {
    let labels = with(labels, json!({SECRET_TYPE: "cluster"}));
    let data = json!({"name": name, "server": server});
    object(
        "Secret",
        name,
        json!({"metadata": {"labels": labels}, "stringData": data}),
    )
}

/// Returns the set once it has acted on what the repository now answers.
async fn refreshed(world: &World, name: &str) -> Value {
    let set = format!("ApplicationSet/{name}");
    let request = json!({"metadata": {"annotations": {SET_REFRESH: "true"}}});
    world.kube.patch("test", &set, request).await;
    let is_done = |it: &Value| it["metadata"]["annotations"][SET_REFRESH].is_null();
    world.until(&set, is_done).await
}

/// In order, and each once: a delete is sent again if a status write came between.
fn deletes(world: &World) -> Vec<String> {
    let (mut deletes, mut seen) = (world.deletes(), HashSet::new());
    deletes.retain(|it| seen.insert(it.clone()));
    deletes
}

async fn until_error(world: &World, name: &str, part: &str) -> Value {
    let has_error = |it: &Value| {
        condition(it, "ErrorOccurred")["status"] == "True"
            && message(it, "ErrorOccurred").contains(part)
    };
    world
        .until(&format!("ApplicationSet/{name}"), has_error)
        .await
}

/// Waits until the set's status lists just these, each Synced and Healthy.
async fn until_delivered(world: &World, name: &str, want: &[impl AsRef<str>]) -> Value {
    let is_well = |it: &Value| it["status"] == "Synced" && it["health"]["status"] == "Healthy";
    let is_done = |set: &Value| {
        let listed = || items(&set["status"]["resources"]);
        condition(set, "ResourcesUpToDate")["status"] == "True"
            && listed().all(is_well)
            && (listed().map(|it| text(&it["name"]))).eq(want.iter().map(AsRef::as_ref))
    };
    world
        .until(&format!("ApplicationSet/{name}"), is_done)
        .await
}

#[tokio::test]
async fn argo_1_a_generator_that_fails_or_gives_nothing_deletes_nothing() {
    let world = World::start("argo-1").await;
    let names = Vec::from_iter((0..10).map(|number| format!("app-{number}")));
    let commit_all = || {
        for name in &names {
            world.put(&format!("apps/{name}/a.yaml"), &[config_map(name, "1")]);
        }
        world.repo.commit("Add all");
    };
    commit_all();
    let spec = json!({
        "generators": [git(&world, "directories", "apps/*")],
        "template": {"metadata": {"name": "{{path.basename}}"}, "spec": {"source": {"path": "{{path}}"}}},
    });
    world.kube.apply("test", &set(&world, "apps", spec)).await;
    until_delivered(&world, "apps", &names).await;

    world.repo.server().set_down(true);
    let failed = refreshed(&world, "apps").await;
    assert_eq!(condition(&failed, "ParametersGenerated")["status"], "False");
    assert_has!(
        message(&failed, "ErrorOccurred"),
        "spec.generators[0]",
        "503"
    );

    world.repo.remove("apps").commit("Lose all");
    world.repo.server().set_down(false);
    let empty = refreshed(&world, "apps").await;
    assert_eq!(condition(&empty, "ErrorOccurred")["reason"], "EmptyResult");
    assert_has!(message(&empty, "ErrorOccurred"), "(10)", ALLOW_EMPTY);

    commit_all();
    refreshed(&world, "apps").await;
    until_delivered(&world, "apps", &names).await;
    assert_eq!(world.deletes(), NONE);

    world.repo.remove("apps/app-9").commit("Remove one");
    refreshed(&world, "apps").await;
    until_delivered(&world, "apps", &names[..9]).await;
    assert_eq!(
        deletes(&world),
        ["delete applications/app-9", "delete configmaps/app-9"]
    );
    assert_eq!(world.kube.names("ConfigMap").await, names[..9]);

    let meant = json!({
        "metadata": {"annotations": {ALLOW_EMPTY: "true"}},
        "spec": {"generators": [{"list": {"elements": []}}]},
    });
    world.kube.patch("test", "ApplicationSet/apps", meant).await;
    until_delivered(&world, "apps", &NONE).await;
    assert_eq!(world.kube.names("ConfigMap").await, NONE);
}

#[tokio::test]
async fn a_set_follows_its_inputs_undoes_edits_and_can_leave_its_objects_behind() {
    let mut world = World::start("argo-set").await;
    // Two names for the one cluster that the story has.
    let cluster = |name, stage| labelled_cluster(name, LOCAL_SERVER, json!({"stage": stage}));
    world.kube.apply("test", &cluster("north", "prod")).await;
    world.put("web/a.yaml", &[config_map("web", "1")]);
    world
        .repo
        .write("web/kustomization.yaml", "resources: [a.yaml]");
    world.repo.write(
        "web/app.json",
        r#"{"stage": "prod", "team": {"name": "Blue"}}"#,
    );
    world.repo.commit("Add web");
    let of_stage = json!({"clusters": {"selector": {"matchLabels": {"stage": "{{.stage}}"}}}});
    let spec = json!({
        "goTemplate": true,
        "generators": [{"matrix": {"generators": [git(&world, "files", "*/app.json"), of_stage]}}],
        "syncPolicy": {"preserveResourcesOnDeletion": true},
        "preservedFields": {"labels": ["own"]},
        "template": {
            "metadata": {"name": "{{.name}}-{{.path.basename}}", "labels": {"team": "{{lower .team.name}}"}},
            "spec": {
                "source": {"path": "{{.path.path}}", "kustomize": {"namePrefix": "{{.name}}-"}},
                "destination": {"server": "", "name": "{{.name}}"},
            },
        },
    });
    let fleet = set(&world, "fleet", spec);
    let by_hand = json!({"spec": {"project": "default", "destination": {"name": "nowhere"}}});
    let by_hand = object("Application", "north-web", by_hand);
    let by_hand = world.kube.apply("test", &by_hand).await;
    world.kube.apply("test", &fleet).await;
    until_delivered(&world, "fleet", &["north-web"]).await;
    assert_eq!(
        world.uid("Application/north-web").await,
        by_hand["metadata"]["uid"]
    );

    world.kube.apply("test", &cluster("south", "prod")).await;
    let both = ["north-web", "south-web"];
    until_delivered(&world, "fleet", &both).await;
    let edit = json!({"metadata": {"labels": {"team": "red", "own": "1", "stray": "1"}}});
    world
        .kube
        .patch("test", "Application/south-web", edit)
        .await;
    let is_put_back = |it: &Value| it["metadata"]["labels"] == json!({"team": "blue", "own": "1"});
    world.until("Application/south-web", is_put_back).await;

    let listing = |name: &str| json!([{"list": {"elements": [{"name": name}]}}]);
    for (generators, want) in [
        (
            listing("north-web"),
            "already belongs to ApplicationSet fleet",
        ),
        (listing("../Web"), "the name is not valid"),
        (
            json!([{"pullRequest": {}}]),
            "does not support the generator pullRequest",
        ),
    ] {
        let spec =
            json!({"generators": generators, "template": {"metadata": {"name": "{{name}}"}}});
        world.kube.apply("test", &set(&world, "other", spec)).await;
        until_error(&world, "other", want).await;
    }
    let mistyped = json!({"spec": {"template": {"metadata": {"name": "new-{{.name}}"}, "spec": {"project": "typo"}}}});
    world
        .kube
        .apply("test", &with(fleet.clone(), mistyped))
        .await;
    until_error(&world, "fleet", "the project typo does not exist").await;
    world.kube.apply("test", &fleet).await;
    until_delivered(&world, "fleet", &both).await;

    world.controller.terminate();
    let mark = world.requests().len();
    world.controller.resume();
    refreshed(&world, "fleet").await;
    let writes = world
        .requests()
        .into_iter()
        .skip(mark)
        .filter(|it| it.is_write());
    let writes = writes.filter(|it| it.resource.starts_with("application"));
    let refresh_s_end = ["patch applicationsets/fleet"];
    assert_eq!(
        Vec::from_iter(writes.map(|it| it.to_string())),
        refresh_s_end
    );
    assert_eq!(world.deletes(), NONE);

    world.kube.apply("test", &cluster("south", "dev")).await;
    until_delivered(&world, "fleet", &["north-web"]).await;

    // Its objects cannot be reached without the cluster's Secret.
    let cascading = json!({"spec": {"template": {"metadata": {"finalizers": [format!("{RESOURCES_FINALIZER}/background")]}}}});
    world
        .kube
        .apply("test", &with(fleet.clone(), cascading))
        .await;
    world.kube.apply("test", &cluster("south", "prod")).await;
    let cascades = |it: &Value| it["metadata"]["finalizers"].is_array();
    world.until("Application/south-web", cascades).await;
    world.kube.delete("Secret/south").await;
    world.gone("Application/south-web").await;
    world.kube.apply("test", &fleet).await;
    world
        .until("Application/north-web", |it| !cascades(it))
        .await;

    world.kube.delete("ApplicationSet/fleet").await;
    world.gone("Application/north-web").await;
    assert_eq!(world.kube.names("ConfigMap").await, both);
}

#[tokio::test]
async fn a_rolling_sync_stops_at_an_unhealthy_step_and_is_deleted_in_reverse() {
    let flags = ["--argo-poll", "300ms"];
    let world = World::start_on(local::testing::shared(), "argo-rolling", &flags).await;
    let names = ["dev", "prod-1", "prod-2"];
    let commit = |web: Value| {
        world.put("web/a.yaml", &[web]);
        world
            .repo
            .write("web/kustomization.yaml", "resources: [a.yaml]");
        world.repo.commit("Change")
    };
    let until_rollout = async |commit: &str, want: [&str; 3]| {
        let is_there = |set: &Value| {
            let entries = || items(&set["status"]["applicationStatus"]);
            entries().all(|it| it["targetRevisions"] == json!([commit]))
                && entries().map(|it| text(&it["status"])).eq(want)
        };
        world.until("ApplicationSet/web", is_there).await
    };
    let step = |stage: &str| {
        let expression = json!({"key": "stage", "operator": "In", "values": [stage]});
        json!({"matchExpressions": [expression], "maxUpdate": 1})
    };
    let elements = names.map(|name| json!({"name": name, "stage": name.split('-').next()}));
    let spec = json!({
        "generators": [{"list": {"elements": elements}}],
        "syncPolicy": {"applicationsSync": "create-delete"},
        "strategy": {"type": "RollingSync", "deletionOrder": "Reverse", "rollingSync": {"steps": [step("dev"), step("prod")]}},
        "template": {
            "metadata": {"name": "{{name}}", "labels": {"stage": "{{stage}}"}},
            "spec": {"source": {"path": "web", "kustomize": {"namePrefix": "{{name}}-"}}},
        },
    });
    let first = commit(deployment("web", "web:1"));
    world.kube.apply("test", &set(&world, "web", spec)).await;
    let done = until_rollout(&first, ["Healthy"; 3]).await;
    assert_eq!(done["metadata"]["finalizers"], json!([RESOURCES_FINALIZER]));

    let mark = world.requests().len();
    let bad = commit(simulating(deployment("web", "web:2"), "hang"));
    let stuck = until_rollout(&bad, ["Progressing", "Waiting", "Waiting"]).await;
    assert_has!(message(&stuck, "RolloutProgressing"), "step 1");
    let has_bad = |it: &Value| container(it)["image"] == "web:2";
    world.until("Deployment/dev-web", has_bad).await;

    let fixed = commit(deployment("web", "web:3"));
    let done = until_rollout(&fixed, ["Healthy"; 3]).await;
    assert_eq!(condition(&done, "RolloutProgressing")["status"], "False");
    let mut applied = world.object_requests(mark);
    applied.retain(|it| it.starts_with("patch deployments/"));
    let in_order = ["dev", "dev", "prod-1", "prod-2"];
    assert_eq!(
        applied,
        in_order.map(|it| format!("patch deployments/{it}-web"))
    );

    world.kube.delete("ApplicationSet/web").await;
    world.gone("ApplicationSet/web").await;
    let deletes = deletes(&world);
    assert_eq!(deletes.len(), 6, "{deletes:?}");
    assert_eq!(
        deletes[4..],
        ["delete applications/dev", "delete deployments/dev-web"]
    );
}
