//! Gives each LoadBalancer Service an address. Nothing listens there.

use serde_json::{Value, json};

use super::cluster::{Cluster, Kind, SERVICE, items};

pub(super) async fn settle(cluster: Cluster, service: Value) -> kube::Result<()> {
    match service["spec"]["type"] == "LoadBalancer" {
        true => give_address(cluster, SERVICE, service).await,
        false => Ok(()),
    }
}

pub(super) async fn give_address(cluster: Cluster, kind: Kind, live: Value) -> kube::Result<()> {
    if !items(&live["status"]["loadBalancer"]["ingress"]).is_empty() {
        return Ok(());
    }
    let status = json!({"loadBalancer": {"ingress": [{"ip": "127.0.0.1"}]}});
    cluster.set_status(kind, &live, status).await
}
