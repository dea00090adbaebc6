//! Applies the CRDs of a chart's `crds` directory, which Helm itself would never upgrade.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use manifest::ObjectId;
use serde_json::Value;

use super::Definitions;
use crate::cluster::{Api, Patch, escape};
use crate::driver::CONCURRENCY;
use crate::health::{self, Health};

const PATIENCE: Duration = Duration::from_secs(60);
const POLL: Duration = Duration::from_millis(100);

/// Returns once those that were written are established.
pub async fn apply(api: &Api, crds: Vec<Value>, policy: Definitions) -> Result<(), String> {
    if policy == Definitions::Skip {
        return Ok(());
    }
    let writes = crds
        .into_iter()
        .map(|crd| apply_one(api.clone(), crd, policy));
    let writes: Vec<_> = writes.collect();
    stream::iter(writes)
        .buffered(CONCURRENCY)
        .try_collect()
        .await
}

async fn apply_one(api: Api, crd: Value, policy: Definitions) -> Result<(), String> {
    let id = ObjectId::of(&crd).ok_or("a CRD of the chart has no name")?;
    let failed = |cause: &dyn std::fmt::Display| format!("cannot apply {id}: {cause}");
    let path = format!(
        "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{}",
        escape(&id.name)
    );
    if policy == Definitions::Create && api.get(&path).await.map_err(|e| failed(&e))?.is_some() {
        return Ok(());
    }
    let written = api.patch(&path, Patch::Apply, "helm", crd.to_string().into());
    let mut live = written.await.map_err(|error| failed(&error))?;
    let started = tokio::time::Instant::now();
    loop {
        match health::assess(&live) {
            Health::Ready => return Ok(()),
            Health::Progressing(_) if started.elapsed() < PATIENCE => {
                tokio::time::sleep(POLL).await
            }
            other => return Err(failed(&other.message())),
        }
        live = api.read(&path).await.map_err(|error| failed(&error))?;
    }
}
