//! An API group that stops answering, and a version that is no longer served.

use super::{listed, whole_cluster};
use crate::stories::argo::{self, application, cascading};
use crate::stories::helm::Helm;
use crate::stories::prelude::*;
use crate::world::extension::Extension;

const DIALECTS: [(&str, &str); 3] = [
    ("k", "Kustomization"),
    ("a", "Application"),
    ("h", "HelmRelease"),
];

/// Each dialect has a unit that `stays` as it is, one that `trims` its object of the kind, and one
/// that `leaves`. A bystander on the same source has no object of the kind.
struct Fleet {
    world: Helm,
    kind: &'static str,
    version: &'static str,
    uids: Vec<String>,
    rounds: usize,
}

impl Fleet {
    async fn start(world: Helm, kind: &'static str, version: &'static str) -> Self {
        let mut fleet = Self {
            world,
            kind,
            version,
            uids: Vec::new(),
            rounds: 0,
        };
        for role in ["stays", "trims", "leaves"] {
            fleet.want(role, true).await;
        }
        fleet.world.follow("bystander", json!({})).await;
        fleet.bystander_delivers().await;
        for role in ["stays", "trims", "leaves"] {
            for (letter, kind) in DIALECTS {
                let name = format!("{letter}-{role}");
                is_ready_with(&fleet.world, kind, &name, &[&name, &format!("{name}-map")]).await;
            }
        }
        fleet.uids = fleet.uids_that_stay().await;
        fleet
    }

    async fn want(&self, role: &str, has_thing: bool) {
        let (world, group) = (&self.world, self.kind.to_lowercase());
        let objects = |name: &str| {
            let version = json!({"apiVersion": format!("{group}.test.example/{}", self.version)});
            let thing = has_thing.then(|| object(self.kind, name, version));
            Vec::from_iter(
                thing
                    .into_iter()
                    .chain([config_map(&format!("{name}-map"), "1")]),
            )
        };
        let [flux, argo, helm] = DIALECTS.map(|(letter, _)| format!("{letter}-{role}"));
        for name in [&flux, &argo] {
            world.put(&format!("{name}/a.yaml"), &objects(name));
        }
        world.push().await;
        world.follow(&flux, json!({})).await;
        world
            .kube
            .apply("test", &cascading(application(world, &argo, json!({}))))
            .await;
        let refresh = json!({"metadata": {"annotations": {api::argo::names::REFRESH: "normal"}}});
        world
            .kube
            .patch("test", &format!("Application/{argo}"), refresh)
            .await;
        world.want(&helm, &objects(&helm), json!({})).await;
    }

    async fn uids_that_stay(&self) -> Vec<String> {
        let mut uids = Vec::new();
        for (letter, _) in DIALECTS {
            uids.push(
                self.world
                    .uid(&format!("{}/{letter}-stays", self.kind))
                    .await,
            );
        }
        uids
    }

    /// It creates one object and prunes another.
    async fn bystander_delivers(&mut self) {
        self.rounds += 1;
        let (world, name) = (&self.world, format!("round-{}", self.rounds));
        world.put("bystander/a.yaml", &[config_map(&name, "1")]);
        world.ready_at("bystander", &world.push().await).await;
        world
            .until_unit("bystander", |it| listed(it) == [&name])
            .await;
        world
            .gone(&format!("ConfigMap/round-{}", self.rounds - 1))
            .await;
    }

    async fn trim_and_leave(&self) {
        self.want("trims", false).await;
        for (letter, kind) in DIALECTS {
            self.world
                .kube
                .delete(&format!("{kind}/{letter}-leaves"))
                .await;
        }
    }

    /// Each of the units says `cause`, and still lists its object.
    async fn are_stuck(&self, names: &[&str], causes: &[&str]) {
        for name in names {
            let (_, kind) = DIALECTS
                .iter()
                .find(|(it, _)| name.starts_with(it))
                .unwrap();
            let says = |it: &Value| {
                let status = it["status"].to_string();
                causes.iter().any(|cause| status.contains(cause))
            };
            let unit = self.world.until(&format!("{kind}/{name}"), says).await;
            assert!(listed(&unit).contains(name), "{unit:#}");
        }
    }

    /// Goes through an outage that has begun, in which no object of the kind can be reached.
    async fn endure(&mut self, causes: &[&str]) {
        const STUCK: [&str; 6] = [
            "k-trims", "a-trims", "h-trims", "k-leaves", "a-leaves", "h-leaves",
        ];
        self.bystander_delivers().await;
        self.trim_and_leave().await;
        self.bystander_delivers().await;
        self.are_stuck(&STUCK, causes).await;
        self.restart().await;
        self.are_stuck(&STUCK, causes).await;
    }

    async fn restart(&mut self) {
        self.world.controller.kill();
        self.world.controller.resume();
        self.bystander_delivers().await;
    }

    async fn recovers(&self) {
        let world = &self.world;
        for (letter, kind) in DIALECTS {
            let [stays, trims] = ["stays", "trims"].map(|role| format!("{letter}-{role}"));
            world.gone(&format!("{kind}/{letter}-leaves")).await;
            is_ready_with(world, kind, &trims, &[&format!("{trims}-map")]).await;
            is_ready_with(world, kind, &stays, &[&stays, &format!("{stays}-map")]).await;
        }
        assert_eq!(
            world.kube.names(self.kind).await,
            ["a-stays", "h-stays", "k-stays"]
        );
        assert_eq!(self.uids_that_stay().await, self.uids);
        let maps = world.kube.names("ConfigMap").await;
        assert_eq!(maps.len(), 7, "{maps:?}");
    }
}

/// Waits until the unit is ready, with exactly these objects.
async fn is_ready_with(world: &World, kind: &str, name: &str, names: &[&str]) {
    let is_ready = |it: &Value| {
        condition(it, "Ready")["status"] == "True" || argo::state(it) == "Synced Healthy Succeeded"
    };
    world
        .until(&format!("{kind}/{name}"), |it| {
            is_ready(it) && listed(it) == names
        })
        .await;
}

/// `v1` is the stored one.
async fn serve(world: &World, kind: &str, versions: [bool; 2]) {
    let mut definition = crd(kind);
    let new = with(
        definition["spec"]["versions"][0].take(),
        json!({"served": versions[1]}),
    );
    let old = with(
        new.clone(),
        json!({"name": "v1beta1", "storage": false, "served": versions[0]}),
    );
    definition["spec"]["versions"] = json!([old, new]);
    world.kube.apply("test", &definition).await;
    let api = engine::cluster::Api::new(world.cluster.client());
    let started = std::time::Instant::now();
    for (version, served) in ["v1beta1", "v1"].into_iter().zip(versions) {
        let lower = kind.to_lowercase();
        let root = format!("/apis/{lower}.test.example/{version}");
        for path in [format!("{root}/{lower}s"), root] {
            while api.get(&path).await.map(|it| it.is_some()) != Ok(served) {
                assert!(started.elapsed() < crate::world::deadline(), "{path}");
                tokio::time::sleep(std::time::Duration::from_millis(50)).await;
            }
        }
    }
}

#[tokio::test]
async fn a_group_that_is_unavailable_loses_nothing_and_blocks_nobody() {
    let (cluster, _turn) = whole_cluster().await;
    let world = Helm::start_on(cluster, "group-down", &[]).await;
    let extension = Extension::start(&world, "Kite").await;
    let mut fleet = Fleet::start(world, "Kite", "v1").await;
    extension.set_available(&fleet.world, false).await;
    fleet.endure(&["503", "unable to handle the request"]).await;
    extension.set_available(&fleet.world, true).await;
    fleet.recovers().await;
    extension.remove(&fleet.world).await;
}

#[tokio::test]
async fn a_group_that_hangs_loses_nothing_and_blocks_nobody() {
    let (cluster, _turn) = whole_cluster().await;
    let world = Helm::start_on(cluster, "group-hangs", &[]).await;
    let extension = Extension::start(&world, "Sloth").await;
    let mut fleet = Fleet::start(world, "Sloth", "v1").await;
    extension.set_hanging(true);
    fleet.endure(&["sloths hang"]).await;
    extension.set_hanging(false);
    fleet.recovers().await;
    extension.remove(&fleet.world).await;
}

#[tokio::test]
async fn a_kind_with_no_served_version_loses_nothing_and_blocks_nobody() {
    let world = Helm::start("none-served").await;
    serve(&world, "Ghost", [false, true]).await;
    let mut fleet = Fleet::start(world, "Ghost", "v1").await;
    serve(&fleet.world, "Ghost", [false, false]).await;
    // What it says of the object now must not cost it the entry at the restart.
    argo::app_where(&fleet.world, "a-trims", |it| {
        argo::state(it).starts_with("OutOfSync")
    })
    .await;
    fleet
        .endure(&["serves no version", "no kind Ghost", "no matches for kind"])
        .await;
    serve(&fleet.world, "Ghost", [false, true]).await;
    fleet.recovers().await;
}

#[tokio::test]
async fn objects_at_a_retired_version_are_reached_by_another() {
    let world = Helm::start("one-served").await;
    serve(&world, "Fossil", [true, true]).await;
    let mut fleet = Fleet::start(world, "Fossil", "v1beta1").await;
    serve(&fleet.world, "Fossil", [false, true]).await;
    fleet.bystander_delivers().await;
    fleet.trim_and_leave().await;
    for name in ["k-trims", "a-trims", "k-leaves", "a-leaves"] {
        fleet.world.gone(&format!("Fossil/{name}")).await;
    }
    fleet.restart().await;
    // Helm asks only by the version in its stored manifest.
    let causes = ["no kind Fossil", "no matches for kind"];
    fleet
        .are_stuck(&["k-stays", "h-trims", "h-leaves"], &causes)
        .await;
    serve(&fleet.world, "Fossil", [true, true]).await;
    fleet.recovers().await;
}

#[tokio::test]
async fn a_namespace_is_not_deleted_while_its_contents_cannot_be_seen() {
    let (cluster, _turn) = whole_cluster().await;
    let world = World::start_on(cluster, "unseen", &[]).await;
    let extension = Extension::start(&world, "Pearl").await;
    world.put("shop/a.yaml", &[config_map("stays", "1")]);
    world.put("shop/b.yaml", &[object("Namespace", "shell", json!({}))]);
    world.follow("shop", json!({})).await;
    world.ready_at("shop", &world.push().await).await;
    let pearl = object("Pearl", "one", json!({"metadata": {"namespace": "shell"}}));
    world.kube.apply("test", &pearl).await;

    extension.set_available(&world, false).await;
    world.repo.remove("shop/b.yaml");
    world.push().await;
    world
        .says(
            "shop",
            "Ready",
            "cannot tell what would go with Namespace/shell",
        )
        .await;
    extension.set_available(&world, true).await;
    world.says("shop", "Held", "Pearl/shell/one").await;
    assert_eq!(world.deletes(), NONE);
    extension.remove(&world).await;
}

#[tokio::test]
async fn a_definition_is_not_deleted_while_its_objects_cannot_be_seen() {
    let world = World::start("unseen-kind").await;
    let mut definition = crd("Fable");
    world.put("shop/a.yaml", &[config_map("stays", "1")]);
    world
        .put("shop/b.yaml", &[definition.clone()])
        .follow("shop", json!({}))
        .await;
    world.ready_at("shop", &world.push().await).await;
    world
        .kube
        .apply("test", &object("Fable", "one", json!({})))
        .await;
    definition["spec"]["versions"][0]["served"] = false.into();
    world.put("shop/b.yaml", &[definition]);
    world.ready_at("shop", &world.push().await).await;

    world.repo.remove("shop/b.yaml");
    world.push().await;
    world
        .says("shop", "Held", "fables.fable.test.example")
        .await;
    assert_eq!(world.deletes(), NONE);
}
