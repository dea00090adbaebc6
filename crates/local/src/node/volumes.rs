//! Binds each claim to a volume that the user declared, or else to a new one, and
//! reclaims volumes whose claim is gone. No storage is ever touched.
//!
//! A volume is reserved first (`claimRef`) and the claim pointed at it second, so an
//! interruption in between finds the same volume again.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::api::ListParams;
use kube::core::{Selector, SelectorExt};
use serde_json::{Value, json};

use super::SIMULATED_LABEL;
use super::cluster::{CLAIM, Cluster, STORAGE_CLASS, VOLUME, is_deleting, items, name, text};

pub(super) const DRIVER: &str = "simulated.hawser.dev";

pub(super) async fn settle_claim(cluster: Cluster, claim: Value) -> kube::Result<()> {
    let size = &claim["spec"]["resources"]["requests"]["storage"];
    let settled =
        claim["status"]["phase"] == "Bound" && claim["status"]["capacity"]["storage"] == *size;
    if settled || is_deleting(&claim) {
        return Ok(());
    }
    let volume = match claim["spec"]["volumeName"].as_str() {
        Some(wanted) => cluster.get(VOLUME, None, wanted).await?,
        None => Some(find_or_provision(&cluster, &claim).await?),
    };
    // Otherwise it waits, and `settle_volume` comes back to it.
    match volume {
        Some(volume) if is_free(&volume) || is_reserved_for(&volume, &claim) => {
            bind(&cluster, claim, &volume).await
        }
        _ => Ok(()),
    }
}

pub(super) async fn settle_volume(cluster: Cluster, volume: Value) -> kube::Result<()> {
    let reference = &volume["spec"]["claimRef"];
    if reference["uid"].is_null() {
        return offer(&cluster, volume).await;
    }
    let claim = cluster
        .get(
            CLAIM,
            reference["namespace"].as_str(),
            text(&reference["name"]),
        )
        .await?;
    let in_use = claim.is_some_and(|claim| is_reserved_for(&volume, &claim));
    let phase = if in_use { "Bound" } else { "Released" };
    cluster
        .set_status(VOLUME, &volume, json!({"phase": phase}))
        .await?;
    if !in_use
        && !is_deleting(&volume)
        && volume["spec"]["persistentVolumeReclaimPolicy"] == "Delete"
    {
        cluster.delete_now(VOLUME, &volume).await?;
    }
    Ok(())
}

/// Binds an unclaimed volume to a claim that has been waiting for it by name.
async fn offer(cluster: &Cluster, volume: Value) -> kube::Result<()> {
    let claims = cluster.list(CLAIM, &ListParams::default()).await?;
    let waiting = claims.into_iter().find(|claim| {
        claim["spec"]["volumeName"] == name(&volume)
            && !is_deleting(claim)
            && (is_free(&volume) || is_reserved_for(&volume, claim))
    });
    match waiting {
        Some(claim) => bind(cluster, claim, &volume).await,
        None => {
            cluster
                .set_status(VOLUME, &volume, json!({"phase": "Available"}))
                .await
        }
    }
}

async fn bind(cluster: &Cluster, mut claim: Value, volume: &Value) -> kube::Result<()> {
    if volume["spec"]["claimRef"]["uid"].is_null() {
        cluster
            .merge(
                VOLUME,
                volume,
                json!({"spec": {"claimRef": reference_to(&claim)}}),
            )
            .await?;
    }
    if claim["spec"]["volumeName"].is_null() {
        claim = cluster
            .merge(CLAIM, &claim, json!({"spec": {"volumeName": name(volume)}}))
            .await?;
    }
    let status = json!({
        "phase": "Bound",
        "accessModes": claim["spec"]["accessModes"],
        "capacity": {"storage": claim["spec"]["resources"]["requests"]["storage"]},
    });
    cluster.set_status(CLAIM, &claim, status).await
}

async fn find_or_provision(cluster: &Cluster, claim: &Value) -> kube::Result<Value> {
    let volumes = cluster.list(VOLUME, &ListParams::default()).await?;
    let reserved = volumes.iter().find(|volume| is_reserved_for(volume, claim));
    if let Some(volume) = reserved.or_else(|| {
        volumes
            .iter()
            .find(|volume| is_free(volume) && suits(volume, claim))
    }) {
        return Ok(volume.clone());
    }
    let spec = &claim["spec"];
    let class = match text(&spec["storageClassName"]) {
        "" => None,
        class => cluster.get(STORAGE_CLASS, None, class).await?,
    };
    let name = format!("pvc-{}", text(&claim["metadata"]["uid"]));
    let volume = json!({
        "metadata": {"name": name, "labels": {SIMULATED_LABEL: "true"}},
        "spec": {
            "claimRef": reference_to(claim),
            "storageClassName": spec["storageClassName"],
            "accessModes": spec["accessModes"],
            "volumeMode": spec["volumeMode"],
            "capacity": {"storage": spec["resources"]["requests"]["storage"]},
            "persistentVolumeReclaimPolicy": class.as_ref().map_or("Delete", |class| text(&class["reclaimPolicy"])),
            "csi": {"driver": DRIVER, "volumeHandle": name},
        },
    });
    cluster.ensure(VOLUME, volume).await
}

fn is_free(volume: &Value) -> bool {
    volume["spec"]["claimRef"].is_null() && !is_deleting(volume)
}

/// A reservation written by hand has no UID, and holds for any claim of that name.
fn is_reserved_for(volume: &Value, claim: &Value) -> bool {
    let (reference, claim) = (&volume["spec"]["claimRef"], &claim["metadata"]);
    reference["namespace"] == claim["namespace"]
        && reference["name"] == claim["name"]
        && (reference["uid"].is_null() || reference["uid"] == claim["uid"])
}

/// Sizes are not compared, since nothing is stored.
fn suits(volume: &Value, claim: &Value) -> bool {
    let (offered, asked) = (&volume["spec"], &claim["spec"]);
    let labels = serde_json::from_value(volume["metadata"]["labels"].clone()).unwrap_or_default();
    let selector: LabelSelector =
        serde_json::from_value(asked["selector"].clone()).unwrap_or_default();
    text(&offered["storageClassName"]) == text(&asked["storageClassName"])
        && offered["volumeMode"] == asked["volumeMode"]
        && items(&asked["accessModes"])
            .iter()
            .all(|mode| items(&offered["accessModes"]).contains(mode))
        && Selector::try_from(selector).is_ok_and(|selector| selector.matches(&labels))
}

fn reference_to(claim: &Value) -> Value {
    let metadata = &claim["metadata"];
    json!({
        "apiVersion": "v1",
        "kind": CLAIM.name,
        "namespace": metadata["namespace"],
        "name": metadata["name"],
        "uid": metadata["uid"],
    })
}
