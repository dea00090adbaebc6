//! Switches off the admission webhooks that reached the cluster without being screened,
//! such as those of a Helm chart.

use std::sync::Arc;

use serde_json::{Value, json};

use super::cluster::{Cluster, Kind, name};
use super::{Bypassed, NodeOptions};
use crate::bypass::switch_webhooks;

pub(super) async fn settle(
    cluster: Cluster,
    kind: Kind,
    live: Value,
    options: Arc<NodeOptions>,
) -> kube::Result<()> {
    let mut wanted = live.clone();
    let reason = switch_webhooks(&mut wanted, options.allow_external);
    if wanted == live {
        return Ok(());
    }
    // A patch owns only the condition that it adds. An apply would share in the webhook
    // itself, which its author could then no longer remove.
    cluster
        .merge(kind, &live, json!({"webhooks": wanted["webhooks"]}))
        .await?;
    if let (Some(reason), Some(bypasses)) = (reason, &options.bypasses) {
        let object = format!("{}/{}", kind.name, name(&live));
        // The bypass stands whether or not anyone still listens.
        let _ = bypasses.send(Bypassed { object, reason });
    }
    Ok(())
}
