//! Creates the Node and the default StorageClass.

use kube::Client;
use serde_json::{Value, json};

use super::cluster::{Cluster, NODE, STORAGE_CLASS, now};
use super::follow::with_deadline;
use super::volumes::DRIVER;
use super::{NAME, SIMULATED_LABEL};

/// Creates them if they are missing. [`super::run`] begins with this; call it yourself to
/// be sure that they exist before anything else is applied.
pub async fn register(client: &Client) -> kube::Result<()> {
    let cluster = Cluster(client.clone());
    with_deadline(async {
        cluster.ensure(STORAGE_CLASS, storage_class()).await?;
        cluster.ensure(NODE, node()).await?;
        Ok(())
    })
    .await
}

fn storage_class() -> Value {
    json!({
        "metadata": {
            "name": NAME,
            "labels": {SIMULATED_LABEL: "true"},
            "annotations": {"storageclass.kubernetes.io/is-default-class": "true"},
        },
        "provisioner": DRIVER,
        "allowVolumeExpansion": true,
    })
}

/// It has no address, so the API server has nowhere to send `logs` or `exec`.
fn node() -> Value {
    let room = json!({"cpu": "1000", "memory": "4Ti", "pods": "100000"});
    json!({
        "metadata": {
            "name": NAME,
            "labels": {
                SIMULATED_LABEL: "true",
                "kubernetes.io/hostname": NAME,
                "kubernetes.io/os": "linux",
                "kubernetes.io/arch": "amd64",
            },
        },
        "status": {
            "capacity": room,
            "allocatable": room,
            "nodeInfo": {"operatingSystem": "linux", "architecture": "amd64", "kubeletVersion": NAME},
            "conditions": [{
                "type": "Ready",
                "status": "True",
                "reason": "Simulated",
                "message": "hawser simulates this node; no container runs",
                "lastTransitionTime": now(),
            }],
        },
    })
}
