//! A node that runs nothing, but reports what a working one would.
//!
//! It plays scheduler, kubelet, volume provisioner and load balancer, so that the real
//! controllers make workloads ready. It acts on watch events only, and sends no heartbeat.

mod add_ons;
mod cluster;
mod follow;
mod pod_status;
mod pods;
mod registration;
mod services;
mod volumes;
mod webhooks;

use std::sync::Arc;

use kube::Client;
use tokio::sync::mpsc::UnboundedSender;

pub use add_ons::run_add_ons;
use cluster::{CLAIM, Cluster, MUTATING_WEBHOOKS, POD, SERVICE, VALIDATING_WEBHOOKS, VOLUME};
use follow::{Follower, RETRY_PAUSE};
pub use registration::register;

/// The name of the Node, and of the default StorageClass.
pub const NAME: &str = "simulated";
/// Set to `true` on everything that the node creates.
pub const SIMULATED_LABEL: &str = "hawser.dev/simulated";
/// On a pod: `fail`, `hang` or `missing-image`.
pub const SIMULATE_ANNOTATION: &str = "hawser.dev/simulate";

#[derive(Debug, Clone, Default)]
pub struct NodeOptions {
    /// Lets the API server call webhooks whose URL is not on this machine.
    pub allow_external: bool,
    /// Told of each webhook configuration that the node has to switch off. Those that
    /// [`crate::bypass::screen`] has already changed are not announced again.
    pub bypasses: Option<UnboundedSender<Bypassed>>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Bypassed {
    /// `Kind/name`.
    pub object: String,
    pub reason: String,
}

/// Simulates the node until the future is dropped. Errors are retried, so it outlasts a
/// restart of the API server. Never point it at a cluster that has real nodes.
pub async fn run(client: Client, options: NodeOptions) {
    while let Err(error) = register(&client).await {
        tracing::debug!(%error, "cannot register the simulated node yet");
        tokio::time::sleep(RETRY_PAUSE).await;
    }
    let cluster = Cluster(client);
    let follow = |kind| Follower::new(&cluster, kind);
    let options = Arc::new(options);
    let follow_webhooks = |kind| {
        let options = options.clone();
        follow(kind)
            .run(move |cluster, live| webhooks::settle(cluster, kind, live, options.clone()))
    };
    tokio::join!(
        follow(POD).run(pods::settle),
        follow(SERVICE).run(services::settle),
        follow(CLAIM).run(volumes::settle_claim),
        follow(VOLUME)
            .woken_by(CLAIM, "/spec/volumeName")
            .run(volumes::settle_volume),
        follow_webhooks(MUTATING_WEBHOOKS),
        follow_webhooks(VALIDATING_WEBHOOKS),
    );
}
