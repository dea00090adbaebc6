//! The Helm workload: many releases of one chart, which has the objects of the Kustomize workload.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use local::ControlPlane;
use serde_json::{Value, json};
use tempfile::TempDir;
use testkit::{Chart, ChartRepository};

use super::meter::{Cost, Meter, USER};
use super::observer::Observer;
use super::table::{Measure, Row, Unit};
use super::usage::{PeakMemory, resident_mebibytes};
use super::workload::{base, file_name, unit_name};
use crate::rig::{self, Collection, Contender, Helm, Launch, Requests, Write, yaml_stream};

const NAMESPACE: &str = "fleet";
const RELEASE_VERSION: &str = "helm.toolkit.fluxcd.io/v2";
/// How long a contender has to give memory back, once it is quiet after the upgrade.
const REST: Duration = Duration::from_secs(15);
const FLOOR_AT_ONCE: usize = 4;

#[derive(Default)]
pub struct Figures {
    install: Cost,
    upgrade: Cost,
    restart: Cost,
    peak_mebibytes: f64,
    resting_mebibytes: f64,
}

/// In seconds.
pub struct Floor {
    install: f64,
    upgrade: f64,
}

pub const ROWS: &[Row<Figures, Floor>] = &[
    Row {
        phase: "Cold start until all are installed",
        measures: &[Measure(Unit::Seconds, |it| it.install.seconds, 1.6)],
        floor: Some(|it| it.install),
    },
    Row {
        phase: "A new chart version: all are upgraded",
        measures: &[Measure(Unit::Seconds, |it| it.upgrade.seconds, 1.4)],
        floor: Some(|it| it.upgrade),
    },
    Row {
        phase: "Restart with an empty disk",
        measures: &[Measure(
            Unit::Requests,
            |it| it.restart.requests as f64,
            40.0,
        )],
        floor: None,
    },
    Row {
        phase: "Peak memory, with child processes",
        measures: &[Measure(Unit::Memory, |it| it.peak_mebibytes, 1.0)],
        floor: None,
    },
    Row {
        phase: "Memory at rest",
        measures: &[Measure(Unit::Memory, |it| it.resting_mebibytes, 4.0)],
        floor: None,
    },
];

pub async fn measure(
    contender: &Contender,
    helm: &Helm,
    units: usize,
    logs: &Path,
) -> Result<Figures> {
    let (cluster, requests, mut observer) = prepare(contender).await?;
    let charts = ChartRepository::start();
    charts.add(&chart(1));
    let source = source(&charts);
    for object in [source.clone()].into_iter().chain((0..units).map(release)) {
        requests.send(Write::apply(&object, "bench")).await?;
    }
    let launch = Launch {
        kubeconfig: &cluster.kubeconfig_for(USER),
        logs,
        flags: &[],
        own_flags: &[],
        peer_flags: &["--concurrent=10", "--requeue-dependency=5s"],
        // Without its cache, Flux parses the index once for each release.
        source_flags: &["--helm-cache-max-size=10", "--helm-cache-ttl=60m"],
        kustomize: false,
        helm: Some(helm),
    };
    let (mut meter, mut figures) = (Meter::open(&cluster, contender)?, Figures::default());
    meter.skip().await?;

    for restarted in [false, true] {
        let started = Instant::now();
        let mut controllers = contender.start(&launch)?;
        let processes = controllers.process_ids();
        meter.follow(processes.clone());
        let memory = PeakMemory::watch(processes.clone());
        let phases = async {
            if restarted {
                figures.restart = meter.restart().await?;
                return Ok(());
            }
            let done = observer.delivered(units, &version(1), 1).await?;
            figures.install = meter.cost("install", done - started).await?;

            charts.add(&chart(2));
            let started = Instant::now();
            requests.send(Write::announce(&source, "upgrade")).await?;
            let done = observer.delivered(units, &version(2), 2).await?;
            figures.upgrade = meter.cost("upgrade", done - started).await?;

            tokio::time::sleep(REST).await;
            figures.resting_mebibytes = resident_mebibytes(&processes);
            meter.skip().await
        };
        tokio::select! {
            done = phases => done?,
            death = controllers.death() => return death,
        }
        figures.peak_mebibytes = figures.peak_mebibytes.max(memory.mebibytes());
    }
    let secrets = Collection::new("v1", "Secret", Some(NAMESPACE));
    let revisions = requests.list(&secrets).await?.len();
    ensure!(
        revisions == 2 * units,
        "{units} releases have {revisions} revisions, not two each"
    );
    Ok(figures)
}

/// Bare Helm, with the chart on disk and no status to write.
pub async fn measure_floor(crds_of: &Contender, helm: &Helm, units: usize) -> Result<Floor> {
    // The server has the same watches to feed as when a contender is measured.
    let (cluster, _, _observer) = prepare(crds_of).await?;
    let (scratch, kubeconfig) = (TempDir::with_prefix("chart-")?, cluster.kubeconfig_path());
    let time = async |action: &str, major| {
        let archive = scratch.path().join(format!("web-{major}.tgz"));
        std::fs::write(&archive, chart(major).archive())?;
        let (archive, started) = (archive.to_string_lossy(), Instant::now());
        stream::iter((0..units).map(unit_name))
            .map(async |name| {
                let value = format!("--set=unit={name}");
                let args = [action, &name, &archive, &value, "--wait"];
                helm.run(&kubeconfig, NAMESPACE, &args).await
            })
            .buffer_unordered(FLOOR_AT_ONCE)
            .try_collect::<()>()
            .await?;
        anyhow::Ok(started.elapsed().as_secs_f64())
    };
    Ok(Floor {
        install: time("install", 1).await?,
        upgrade: time("upgrade", 2).await?,
    })
}

pub async fn prepare(contender: &Contender) -> Result<(ControlPlane, Requests, Observer)> {
    let cluster = rig::cluster_for(contender).await?;
    let requests = Requests::new(cluster.client());
    let namespace =
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE}});
    requests.send(Write::apply(&namespace, "bench")).await?;
    let releases = Collection::new(RELEASE_VERSION, "HelmRelease", Some(NAMESPACE));
    let observer = Observer::start(&cluster.client(), releases, NAMESPACE);
    Ok((cluster, requests, observer))
}

pub fn version(major: u32) -> String {
    format!("{major}.0.0")
}

/// Each version changes the Deployment's pod template.
pub fn chart(major: u32) -> Chart {
    let objects = base("{{ .Release.Name }}-", Some("{{ .Values.unit }}"), major, 1);
    let add = |chart: Chart, object| {
        let path = format!("templates/{}", file_name(&object));
        chart.file(&path, yaml_stream([object]))
    };
    objects
        .into_iter()
        .fold(Chart::new("web", &version(major)), add)
}

pub fn source(charts: &ChartRepository) -> Value {
    json!({
        "apiVersion": "source.toolkit.fluxcd.io/v1",
        "kind": "HelmRepository",
        "metadata": {"name": "charts", "namespace": NAMESPACE},
        "spec": {"interval": "10m", "url": charts.url()},
    })
}

pub fn release(unit: usize) -> Value {
    let name = unit_name(unit);
    json!({
        "apiVersion": RELEASE_VERSION,
        "kind": "HelmRelease",
        "metadata": {"name": name, "namespace": NAMESPACE},
        "spec": {
            "interval": "10m",
            "chart": {"spec": {
                "chart": "web",
                "sourceRef": {"kind": "HelmRepository", "name": "charts"},
            }},
            "driftDetection": {"mode": "enabled"},
            "values": {"unit": name},
        },
    })
}
