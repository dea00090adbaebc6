//! Plays the ingress controller and the autoscaler, since Argo CD's health waits for both.

use kube::Client;
use serde_json::{Value, json};

use super::cluster::{AUTOSCALER, Cluster, INGRESS};
use super::follow::Follower;
use super::services;

/// Runs until the future is dropped. Never point it at a cluster that has the real ones.
pub async fn run_add_ons(client: Client) {
    let cluster = Cluster(client);
    let give_address = |cluster, live| services::give_address(cluster, INGRESS, live);
    tokio::join!(
        Follower::new(&cluster, INGRESS).run(give_address),
        Follower::new(&cluster, AUTOSCALER).run(call_able),
    );
}

/// There are no metrics, so nothing is scaled.
async fn call_able(cluster: Cluster, autoscaler: Value) -> kube::Result<()> {
    if autoscaler["status"]["conditions"].is_array() {
        return Ok(());
    }
    let able = json!({
        "type": "AbleToScale", "status": "True", "reason": "ReadyForNewScale",
        "lastTransitionTime": autoscaler["metadata"]["creationTimestamp"],
    });
    let status = json!({"conditions": [able]});
    cluster.set_status(AUTOSCALER, &autoscaler, status).await
}
