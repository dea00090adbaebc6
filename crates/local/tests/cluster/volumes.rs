//! Claims are bound, and volumes reclaimed, without touching any storage.

use serde_json::{Value, json};

use crate::world::World;

const CLAIM: &str = "persistentvolumeclaims/data";

fn claim(class: &str, size: &str) -> Value {
    json!({"kind": "PersistentVolumeClaim", "spec": {
        "storageClassName": class,
        "accessModes": ["ReadWriteOnce"],
        "resources": {"requests": {"storage": size}},
    }})
}

fn volume(class: &str, reclaim: &str, path: &std::path::Path) -> Value {
    json!({"kind": "PersistentVolume", "spec": {
        "storageClassName": class,
        "accessModes": ["ReadWriteOnce"],
        "capacity": {"storage": "1Gi"},
        "persistentVolumeReclaimPolicy": reclaim,
        "hostPath": {"path": path},
    }})
}

#[tokio::test]
async fn a_claim_of_an_unknown_class_gets_a_volume_that_goes_with_it() {
    let world = World::shared("provisioned").await;
    world.apply(CLAIM, claim("gp3", "1Gi")).await;
    let bound = world.until(CLAIM, "/status/phase", "Bound").await;
    let volume = format!(
        "/api/v1/persistentvolumes/{}",
        bound["spec"]["volumeName"].as_str().unwrap()
    );
    world.until(&volume, "/status/phase", "Bound").await;
    world.delete(CLAIM).await;
    world.until_gone(&volume).await;
}

#[tokio::test]
async fn a_claim_can_grow() {
    let world = World::shared("resized").await;
    for size in ["1Gi", "2Gi"] {
        world.apply(CLAIM, claim("simulated", size)).await;
        world.until(CLAIM, "/status/capacity/storage", size).await;
    }
}

#[tokio::test]
async fn a_declared_volume_is_preferred_and_retained() {
    let (world, dir) = (
        World::shared("declared").await,
        tempfile::tempdir().unwrap(),
    );
    let path = "/api/v1/persistentvolumes/declared";
    world
        .apply(path, volume("declared", "Retain", dir.path()))
        .await;
    world.until(path, "/status/phase", "Available").await;
    world.apply(CLAIM, claim("declared", "1Gi")).await;
    assert_eq!(
        world.until(CLAIM, "/status/phase", "Bound").await["spec"]["volumeName"],
        "declared"
    );
    world.delete(CLAIM).await;
    world.until(path, "/status/phase", "Released").await;
}

#[tokio::test]
async fn a_claim_waits_for_the_volume_it_names_and_its_host_path_survives() {
    let (world, dir) = (World::shared("named").await, tempfile::tempdir().unwrap());
    let path = "/api/v1/persistentvolumes/named";
    let mut waiting = claim("named", "1Gi");
    waiting["spec"]["volumeName"] = "named".into();
    world.apply(CLAIM, waiting).await;
    world
        .apply(path, volume("named", "Retain", dir.path()))
        .await;
    world.until(CLAIM, "/status/phase", "Bound").await;

    world
        .merge(
            path,
            json!({"spec": {"persistentVolumeReclaimPolicy": "Delete"}}),
        )
        .await;
    world.delete(CLAIM).await;
    world.until_gone(path).await;
    assert!(dir.path().is_dir());
}
