//! Takes a pod through its life: binds it, reports on its containers, and lets it go.

use serde_json::Value;

use super::cluster::{Cluster, POD, is_deleting, items, now, text};
use super::{NAME, pod_status};

pub(super) async fn settle(cluster: Cluster, pod: Value) -> kube::Result<()> {
    let finished = matches!(text(&pod["status"]["phase"]), "Succeeded" | "Failed");
    if is_deleting(&pod) {
        // Only a finalizer's owner, such as the Job controller, will see the last status.
        if !finished && !items(&pod["metadata"]["finalizers"]).is_empty() {
            cluster
                .set_status(POD, &pod, pod_status::killed(&pod, &now()))
                .await?;
        }
        if pod["metadata"]["deletionGracePeriodSeconds"] != 0 {
            cluster.delete_now(POD, &pod).await?;
        }
        Ok(())
    } else if finished || !items(&pod["spec"]["schedulingGates"]).is_empty() {
        Ok(())
    } else if pod["spec"]["nodeName"].is_null() {
        cluster.bind(&pod, NAME).await
    } else {
        cluster
            .set_status(POD, &pod, pod_status::simulated(&pod, &now()))
            .await
    }
}
