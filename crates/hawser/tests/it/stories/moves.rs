//! Reorganising a repository, with the mistakes that people make while doing it.

use super::prelude::*;

#[tokio::test]
async fn a_move_to_a_unit_that_cannot_place_the_object_waits() {
    let world = World::start("misplaced").await;
    let bare = manifest::yaml::to_string(&claim("data"));
    world
        .repo
        .write("from/data.yaml", &bare)
        .write("from/.keep", "")
        .write("to/.keep", "");
    world
        .follow("from", json!({"targetNamespace": "misplaced"}))
        .await;
    world.follow("to", json!({})).await;
    world.ready_at("from", &world.push().await).await;
    world
        .repo
        .remove("from/data.yaml")
        .write("to/data.yaml", &bare);
    world.push().await;
    world
        .says("from", "PrunePending", "Kustomization/misplaced/to")
        .await;
    world
        .follow("to", json!({"targetNamespace": "misplaced"}))
        .await;
    world
        .until("PersistentVolumeClaim/data", |live| owner(live) == "to")
        .await;
    assert_eq!(world.deletes(), NONE);
}

#[tokio::test]
async fn a_rename_with_a_typo_waits_even_if_the_parent_has_another_source() {
    let world = World::start("typo").await;
    let spec = json!({"url": world.repo.url(), "ref": {"branch": "main"}, "interval": "1h"});
    let child = |name: &str, path: &str| {
        [unit(
            name,
            json!({"path": path, "sourceRef": {"name": "app"}}),
        )]
    };
    world
        .put("db/a.yaml", &[claim("data")])
        .put("root/db.yaml", &child("db", "db"));
    let revision = world.push().await;
    world.kube.apply("test", &source("app", spec)).await;
    world.follow("root", json!({})).await;
    world.ready_at("db", &revision).await;
    world
        .put("root/db.yaml", &child("database", "dv"))
        .push()
        .await;
    world
        .says(
            "root",
            "PrunePending",
            "Kustomization/typo/database no longer renders",
        )
        .await;
    world
        .put("root/db.yaml", &child("database", "db"))
        .push()
        .await;
    world.gone("Kustomization/db").await;
    world
        .until("PersistentVolumeClaim/data", |live| {
            owner(live) == "database"
        })
        .await;
    assert_eq!(world.deletes(), NONE);
}

#[tokio::test]
async fn a_root_that_manages_itself_can_be_renamed() {
    let world = World::start("self").await;
    let commit = async |name: &str| {
        world
            .put(
                "root/a.yaml",
                &[unit(name, json!({"path": "root"})), claim("data")],
            )
            .push()
            .await
    };
    let revision = commit("old").await;
    world.follow("old", json!({"path": "root"})).await;
    world.ready_at("old", &revision).await;
    let revision = commit("new").await;
    world.gone("Kustomization/old").await;
    world
        .until("PersistentVolumeClaim/data", |live| owner(live) == "new")
        .await;
    assert_eq!(inventory(&world.ready_at("new", &revision).await).len(), 2);
    assert_eq!(world.deletes(), NONE);
}

#[tokio::test]
async fn a_namespace_with_something_wanted_in_it_is_held() {
    let world = World::start("resident").await;
    let namespaces = ["resident", "resident-apps"].map(|name| object("Namespace", name, json!({})));
    let inside = with(
        config_map("a", "1"),
        json!({"metadata": {"namespace": "resident-apps"}}),
    );
    world
        .put("base/stays.yaml", &[config_map("base", "1")])
        .put("apps/stays.yaml", &[config_map("apps", "1")]);
    world
        .put("base/a.yaml", &namespaces)
        .follow("base", json!({}))
        .await;
    world
        .put("apps/a.yaml", &[inside])
        .follow("apps", json!({"dependsOn": [{"name": "base"}]}))
        .await;
    world.ready_at("apps", &world.push().await).await;

    world.repo.remove("base/a.yaml");
    let base = world.ready_at("base", &world.push().await).await;
    assert_has!(
        message(&base, "Held"),
        "delete Namespace/resident: it would take along",
        "take along ConfigMap/resident-apps/a (Kustomization/resident/apps still wants it)"
    );
    world.repo.remove("apps/a.yaml");
    world.push().await;
    world
        .until("Namespace/resident-apps", |live| {
            live["status"]["phase"] != "Active"
        })
        .await;
    assert_eq!(
        world.kube.get("Namespace/resident").await["status"]["phase"],
        "Active"
    );
}

#[tokio::test]
async fn a_tenant_keeps_its_rights_until_it_is_torn_down() {
    let mut world = World::start("leaver").await;
    world.controller =
        crate::world::Controller::start_with(world.cluster.kubeconfig_path(), "leaver", &[]);
    let binding = json!({
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"},
        "subjects": [{"kind": "ServiceAccount", "name": "team", "namespace": "leaver"}],
    });
    let team = unit(
        "team",
        json!({"serviceAccountName": "team", "retryInterval": "1s"}),
    );
    world.put(
        "root/team.yaml",
        &[
            object("ServiceAccount", "team", json!({})),
            object("RoleBinding", "team", binding),
            team,
        ],
    );
    world.put("root/stays.yaml", &[service("stays")]);
    world
        .put(
            "team/a.yaml",
            &[config_map("a", "1"), service("a"), deployment("a", "app:1")],
        )
        .follow("root", json!({}))
        .await;
    world.ready_at("team", &world.push().await).await;
    world.repo.remove("root/team.yaml");
    world.push().await;
    world.gone("RoleBinding/team").await;
    assert_eq!(world.kube.names("ConfigMap").await, NONE);
}

#[tokio::test]
async fn an_object_is_still_pruned_after_its_version_stops_being_served() {
    let world = World::start("unserved").await;
    let mut definition = crd("Relic");
    let mut old = definition["spec"]["versions"][0].clone();
    (old["name"], old["storage"]) = ("v1beta1".into(), false.into());
    definition["spec"]["versions"]
        .as_array_mut()
        .unwrap()
        .push(old);
    world.kube.apply("test", &definition).await;
    let relic = object(
        "Relic",
        "one",
        json!({"apiVersion": "relic.test.example/v1beta1"}),
    );
    world.put("shop/stays.yaml", &[config_map("stays", "1")]);
    world
        .put("shop/a.yaml", &[relic])
        .follow("shop", json!({"retryInterval": "1s"}))
        .await;
    world.ready_at("shop", &world.push().await).await;
    definition["spec"]["versions"][1]["served"] = false.into();
    world.kube.apply("test", &definition).await;
    world
        .says(
            "shop",
            "Ready",
            "no kind Relic in relic.test.example/v1beta1",
        )
        .await;
    world.repo.remove("shop/a.yaml");
    world.push().await;
    world.gone("Relic/one").await;
}
