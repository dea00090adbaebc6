//! The floor: a bare client that sends only the requests that the design needs.
//!
//! It fetches and renders nothing, and every body is ready before the clock starts.

use std::time::{Duration, Instant};

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};
use testkit::GitServer;

use super::observer::Observer;
use super::workload::{Dialect, Shape, Workload};
use crate::rig::{self, Contender, Requests, Write};

const MANAGER: &str = "floor";
const UNITS_AT_ONCE: usize = 16;
/// Lets Kubernetes' own controllers finish with the phase before.
const PAUSE: Duration = Duration::from_secs(2);
const TIME: &str = "2026-01-01T00:00:00Z";

/// In seconds.
pub struct Floor {
    pub cold_start: f64,
    pub overlay_reported: f64,
    pub base: f64,
}

pub async fn measure(crds_of: &Contender, units: usize) -> Result<Floor> {
    let cluster = rig::cluster_for(crds_of).await?;
    let requests = Requests::new(cluster.client());
    let shape = Shape::of(Dialect::Kustomizations, units);
    let fleet = Workload::new(&GitServer::start(), "fleet", shape);
    fleet.create(&requests, false).await?;
    // The server has the same watches to feed as when a contender is measured.
    let _observer = Observer::start(&cluster.client(), fleet.units(), fleet.name);
    let changed = units / 2;
    let apply = |object: &Value| Write::apply(object, MANAGER);

    let cold_start = time(&requests, units, |unit| first_delivery(&fleet, unit)).await?;
    let overlay_reported = time(&requests, units, |unit| {
        let change = (unit == changed).then(|| apply(&fleet.rendered(unit, 1, 2)[0]));
        change
            .into_iter()
            .chain([report(&fleet, unit, 2)])
            .collect()
    })
    .await?;
    let base = time(&requests, units, |unit| {
        let tag = if unit == changed { 2 } else { 1 };
        let [deployment, ..] = fleet.rendered(unit, 2, tag);
        vec![apply(&deployment), report(&fleet, unit, 3)]
    })
    .await?;
    Ok(Floor {
        cold_start,
        overlay_reported,
        base,
    })
}

/// Sends each unit's requests in order.
async fn time(
    requests: &Requests,
    units: usize,
    writes_of: impl Fn(usize) -> Vec<Write>,
) -> Result<f64> {
    let work: Vec<_> = (0..units).map(writes_of).collect();
    tokio::time::sleep(PAUSE).await;
    let started = Instant::now();
    stream::iter(work)
        .map(async |writes| {
            for write in writes {
                requests.send(write).await?;
            }
            anyhow::Ok(())
        })
        .buffer_unordered(UNITS_AT_ONCE)
        .try_collect::<()>()
        .await?;
    Ok(started.elapsed().as_secs_f64())
}

/// 2N + 4 requests: the finalizer, the dry runs, the inventory, the applies, the status and an event.
fn first_delivery(fleet: &Workload, index: usize) -> Vec<Write> {
    let (unit, objects) = (fleet.unit(index), fleet.rendered(index, 1, 1));
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let entries = objects.each_ref().map(|object| {
        let api_version = text(&object["apiVersion"]);
        let (group, version) = api_version.split_once('/').unwrap_or(("", &api_version));
        let (name, kind) = (text(&object["metadata"]["name"]), text(&object["kind"]));
        json!({"id": format!("{}_{name}_{group}_{kind}", fleet.name), "v": version})
    });
    let finalizer = json!({"metadata": {"finalizers": ["finalizers.fluxcd.io"]}});
    let inventory = json!({"status": {"inventory": {"entries": entries}}});
    let event = json!({
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": unit["metadata"],
        "involvedObject": {"kind": "Kustomization", "namespace": fleet.name, "name": unit["metadata"]["name"]},
        "reason": "ReconciliationSucceeded",
    });
    let applies = || objects.iter().map(|object| Write::apply(object, MANAGER));

    let mut writes = vec![Write::merge(&unit, &finalizer, MANAGER)];
    writes.extend(applies().map(Write::dry_run));
    writes.push(Write::merge(&unit, &inventory, MANAGER).of_status());
    writes.extend(applies());
    writes.extend([report(fleet, index, 1), Write::apply(&event, MANAGER)]);
    writes
}

fn report(fleet: &Workload, unit: usize, commit: u32) -> Write {
    let revision = format!("main@sha1:{commit:040}");
    let status = json!({"status": {
        "observedGeneration": 1,
        "lastAppliedRevision": revision,
        "lastAttemptedRevision": revision,
        "conditions": [{
            "type": "Ready",
            "status": "True",
            "reason": "ReconciliationSucceeded",
            "message": format!("Applied revision: {revision}"),
            "observedGeneration": 1,
            "lastTransitionTime": TIME,
        }],
    }});
    Write::merge(&fleet.unit(unit), &status, MANAGER).of_status()
}
