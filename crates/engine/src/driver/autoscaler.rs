//! Gets along with a HorizontalPodAutoscaler, which writes a field that Git often sets too.

use manifest::{GroupKind, ObjectId};
use serde_json::{Value, json};

use super::Task;
use crate::cluster::{Api, ApiError, Patch, Resource};
use crate::live::owned_part;

/// Holds the count between our letting go of it and the autoscaler's first write.
const HANDOVER_MANAGER: &str = "hawser-handover";

pub async fn targeting(api: &Api, target: &ObjectId) -> Result<Option<ObjectId>, ApiError> {
    let kind = GroupKind::new("autoscaling", "HorizontalPodAutoscaler");
    let resource = Resource::namespaced(kind.clone(), "v1", "horizontalpodautoscalers");
    let list = match api.get(&resource.collection_path(&target.namespace)).await {
        Err(error) if error.is_forbidden() => None,
        answer => answer?,
    };
    let mut scalers = list
        .iter()
        .filter_map(|list| list["items"].as_array())
        .flatten();
    let name = scalers
        .find(|scaler| scales(scaler, target))
        .and_then(|s| s["metadata"]["name"].as_str());
    Ok(name.map(|name| ObjectId::new(kind, &target.namespace, name)))
}

/// KEDA's ScaledObject has the same field, and may leave the kind out.
fn scales(scaler: &Value, target: &ObjectId) -> bool {
    let reference = &scaler["spec"]["scaleTargetRef"];
    reference["name"] == *target.name
        && reference["kind"].as_str().unwrap_or("Deployment") == &*target.kind.kind
}

/// When the last owner of `replicas` lets go, the count falls back to 1. Where an autoscaler is to
/// take over, now or later in this stage, another manager holds the present count until it does.
pub async fn keep_count(
    api: &Api,
    task: &Task<'_>,
    stage: &[Task<'_>],
    manager: &str,
) -> Result<(), ApiError> {
    let (object, id) = (task.step.object, &task.step.object.id);
    let owned = task
        .tracked
        .live()
        .seen()
        .is_some_and(|seen| seen.owns_replicas);
    if !owned || !object.value()["spec"]["replicas"].is_null() {
        return Ok(());
    }
    let mut others = stage.iter().map(|task| task.step.object);
    let arrives =
        others.any(|other| other.id.namespace == id.namespace && scales(&other.value(), id));
    if !arrives && targeting(api, id).await?.is_none() {
        return Ok(());
    }
    let Some(live) = task.tracked.read(api).await? else {
        return Ok(());
    };
    let count = &owned_part(&live, manager)["spec"]["replicas"];
    if !count.is_null() {
        let metadata =
            json!({"name": id.name, "resourceVersion": live["metadata"]["resourceVersion"]});
        let holding = json!({
            "apiVersion": live["apiVersion"],
            "kind": live["kind"],
            "metadata": metadata,
            "spec": {"replicas": count},
        });
        let body = holding.to_string().into_bytes();
        api.patch(&task.tracked.path(), Patch::Apply, HANDOVER_MANAGER, body)
            .await?;
    }
    Ok(())
}
