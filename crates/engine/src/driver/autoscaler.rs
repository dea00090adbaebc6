//! Gets along with a HorizontalPodAutoscaler, which writes a field that Git often sets too.

use std::collections::HashSet;
use std::sync::OnceLock;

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

fn scales(scaler: &Value, target: &ObjectId) -> bool {
    target_of(scaler) == Some((&target.kind.kind, &target.name))
}

/// Its kind and name. KEDA's ScaledObject has the same field, and may leave the kind out.
fn target_of(scaler: &Value) -> Option<(&str, &str)> {
    let reference = &scaler["spec"]["scaleTargetRef"];
    let kind = reference["kind"].as_str().unwrap_or("Deployment");
    Some((kind, reference["name"].as_str()?))
}

/// What the autoscalers of one stage scale. It is worked out once, if anyone asks.
pub struct Scaled<'a> {
    stage: &'a [Task<'a>],
    targets: OnceLock<HashSet<[String; 3]>>,
}

impl<'a> Scaled<'a> {
    pub fn by(stage: &'a [Task<'a>]) -> Self {
        Self {
            stage,
            targets: OnceLock::new(),
        }
    }

    fn contains(&self, id: &ObjectId) -> bool {
        let target = |task: &Task<'_>| {
            let scaler = task.step.object.value();
            let (kind, name) = target_of(&scaler)?;
            Some([&*task.step.object.id.namespace, kind, name].map(str::to_owned))
        };
        let targets = (self.targets).get_or_init(|| self.stage.iter().filter_map(target).collect());
        targets.contains(&[&*id.namespace, &id.kind.kind, &id.name].map(str::to_owned))
    }
}

/// When the last owner of `replicas` lets go, the count falls back to 1. Where an autoscaler is to
/// take over, now or later in this stage, another manager holds the present count until it does.
pub async fn keep_count(
    api: &Api,
    task: &Task<'_>,
    scaled: &Scaled<'_>,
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
    if !scaled.contains(id) && targeting(api, id).await?.is_none() {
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
