//! Gives each LoadBalancer Service an address. Nothing listens there.

use serde_json::{Value, json};

use super::cluster::{Cluster, SERVICE, items};

pub(super) async fn settle(cluster: Cluster, service: Value) -> kube::Result<()> {
    let has_address = !items(&service["status"]["loadBalancer"]["ingress"]).is_empty();
    if service["spec"]["type"] != "LoadBalancer" || has_address {
        return Ok(());
    }
    let status = json!({"loadBalancer": {"ingress": [{"ip": "127.0.0.1"}]}});
    cluster.set_status(SERVICE, &service, status).await
}
