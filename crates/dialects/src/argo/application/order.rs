//! Reads an Application's `operation`, and the rules for trying a sync again.

use std::time::Duration;

use api::argo::{ApplicationSpec, Operation, SyncOperation, SyncResource};
use engine::sync::{Order, Retry};
use manifest::{GroupKind, ObjectId};
use serde::Deserialize;
use serde_json::Value;

const FIRST_WAIT: Duration = Duration::from_secs(5);
const LONGEST_WAIT: Duration = Duration::from_secs(180);
/// A wait of zero with no limit would keep a core busy.
const SHORTEST_WAIT: Duration = Duration::from_millis(100);
const FACTOR: u32 = 2;

/// An operation, as far as it can be read.
pub struct Given {
    pub sync: SyncOperation,
    pub order: Order,
}

impl Given {
    pub fn read(id: i64, operation: &Value) -> Self {
        let mut order = Order {
            id,
            text: operation.to_string().into(),
            ..Order::default()
        };
        let sync = fill(&mut order, operation).unwrap_or_else(|refusal| {
            order.refusal = Some(refusal);
            SyncOperation::default()
        });
        Self { sync, order }
    }

    pub fn forces(&self) -> bool {
        let strategy = self.sync.sync_strategy.iter();
        let mut ways = strategy.flat_map(|it| [&it.apply, &it.hook]).flatten();
        ways.any(|way| way.force)
    }

    /// The spec with the operation's sources, which keep their own revisions.
    pub fn with_sources(&self, spec: &ApplicationSpec) -> ApplicationSpec {
        let mut spec = spec.clone();
        if !self.sync.sources.is_empty() {
            spec.sources.clone_from(&self.sync.sources);
        } else if self.sync.source.is_some() {
            (spec.source, spec.sources) = (self.sync.source.clone(), Vec::new());
        }
        spec
    }

    pub fn pin(&self, spec: &mut ApplicationSpec) -> Result<(), String> {
        let (sources, revisions) = match spec.sources.is_empty() {
            true => (
                spec.source.as_mut_slice(),
                std::slice::from_ref(&self.sync.revision),
            ),
            false => (&mut *spec.sources, &*self.sync.revisions),
        };
        if !revisions.is_empty() && revisions.len() != sources.len() {
            return Err("operation.sync.revisions needs one entry for each source".to_owned());
        }
        let given = sources.iter_mut().zip(revisions);
        for (source, revision) in given.filter(|(_, revision)| !revision.is_empty()) {
            source.target_revision.clone_from(revision);
        }
        Ok(())
    }
}

fn fill(order: &mut Order, operation: &Value) -> Result<SyncOperation, String> {
    let operation = Operation::deserialize(operation);
    let operation = operation.map_err(|error| format!("cannot read the operation: {error}"))?;
    let sync = operation.sync.ok_or("the operation has no sync")?;
    if !sync.manifests.is_empty() {
        return Err(
            "this version of hawser does not support operation.sync.manifests; commit them"
                .to_owned(),
        );
    }
    order.retry = retry(&operation.retry).map_err(|cause| format!("operation.retry.{cause}"))?;
    (order.prunes, order.is_dry_run) = (sync.prune, sync.dry_run);
    order.skips_hooks = (sync.sync_strategy.as_ref()).is_some_and(|it| it.apply.is_some());
    order.only = sync.resources.iter().map(id_of).collect();
    Ok(sync)
}

fn id_of(it: &SyncResource) -> ObjectId {
    ObjectId::new(GroupKind::new(&it.group, &it.kind), &it.namespace, &it.name)
}

pub fn retry(given: &api::argo::Retry) -> Result<Retry, String> {
    let backoff = given.backoff.clone().unwrap_or_default();
    let wait = |field: &str, text: &str, default: Duration| match (text, text.parse()) {
        ("", _) => Ok(default),
        (_, Ok(seconds)) => Ok(Duration::from_secs(seconds)),
        _ => (text.parse::<api::Duration>().map(|it| it.get()))
            .map_err(|error| format!("backoff.{field}: {error}")),
    };
    let clamp = |number: i64| u32::try_from(number.max(0)).unwrap_or(u32::MAX);
    Ok(Retry {
        limit: (given.limit >= 0).then(|| clamp(given.limit)),
        first: wait("duration", &backoff.duration, FIRST_WAIT)?.max(SHORTEST_WAIT),
        factor: backoff.factor.map_or(FACTOR, clamp).max(1),
        longest: match wait("maxDuration", &backoff.max_duration, LONGEST_WAIT)? {
            Duration::ZERO => Duration::MAX,
            longest => longest.max(SHORTEST_WAIT),
        },
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_operation_that_cannot_be_carried_out_says_why() {
        for (operation, want) in [
            (
                json!({"sync": {}, "retry": {"backoff": {"duration": "7", "maxDuration": "1m"}}}),
                "",
            ),
            (json!({}), "has no sync"),
            (json!({"sync": {"prune": "yes"}}), "cannot read"),
            (
                json!({"sync": {"manifests": ["{}"]}}),
                "operation.sync.manifests",
            ),
            (
                json!({"sync": {}, "retry": {"backoff": {"duration": "soon"}}}),
                "retry.backoff.duration",
            ),
        ] {
            let order = Given::read(1, &operation).order;
            match order.refusal {
                Some(refusal) => assert!(!want.is_empty() && refusal.contains(want), "{refusal}"),
                None => assert_eq!(
                    (
                        want,
                        order.retry.first.as_secs(),
                        order.retry.longest.as_secs()
                    ),
                    ("", 7, 60)
                ),
            }
        }
    }
}
