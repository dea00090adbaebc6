//! Steady commits for a long time, to see that the controller holds no more at the end than early on.
//!
//! Each round changes an overlay of the Kustomizations and one of the Applications, and replaces a
//! unit by one with new names. Every few rounds a new chart version upgrades the HelmReleases.

use std::path::Path;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use testkit::{ChartRepository, GitServer};

use super::helm;
use super::meter::USER;
use super::observer::Observer;
use super::usage::Holdings;
use super::workload::{Dialect, Shape, Workload};
use crate::rig::{Collection, Contender, Helm, Launch, Requests, Write, argo};

const UNITS: usize = 10;
const RELEASES: usize = 2;
const ROUND: Duration = Duration::from_secs(2);
const ROUNDS_PER_CHART: u32 = 15;
/// The run is shown in so many parts. The first one warms up, and the second is the measure.
const PARTS: usize = 6;
const MOST_GROWTH: f64 = 1.1;

struct Figure(&'static str, fn(&Holdings) -> f64);

const FIGURES: &[Figure] = &[
    Figure("Memory, MiB", |it| it.memory_mebibytes),
    Figure("... of which heap", |it| it.heap_mebibytes),
    Figure("Disk, KiB", |it| it.disk_kibibytes),
    Figure("File descriptors", |it| it.descriptors),
    Figure("Threads", |it| it.threads),
];

struct Soak {
    requests: Requests,
    fleets: Vec<(Workload, Observer)>,
    charts: ChartRepository,
    releases: Observer,
}

/// Prints the table. Fails with 1 if something grows.
pub async fn run(hawser: &Contender, minutes: usize, logs: &Path) -> Result<ExitCode> {
    let (cluster, requests, releases) = helm::prepare(hawser).await?;
    let (git, charts) = (GitServer::start(), ChartRepository::start());
    argo::configure(&requests, &Default::default()).await?;
    let mut fleets = Vec::new();
    for (name, dialect) in [
        ("flux", Dialect::Kustomizations),
        ("apps", Dialect::Applications),
    ] {
        let fleet = Workload::new(&git, name, Shape::of(dialect, UNITS));
        fleet.commit();
        fleet.create(&requests, false).await?;
        let observer = Observer::start(&cluster.client(), fleet.units(), name);
        fleets.push((fleet, observer));
    }
    charts.add(&helm::chart(1));
    for object in (0..RELEASES)
        .map(helm::release)
        .chain([helm::source(&charts)])
    {
        requests.send(Write::apply(&object, "bench")).await?;
    }
    let mut controllers = hawser.start(&Launch {
        kubeconfig: &cluster.kubeconfig_for(USER),
        logs,
        flags: &[],
        own_flags: &[],
        peer_flags: &[],
        source_flags: &[],
        kustomize: true,
        helm: Some(&Helm::find().await?),
    })?;
    let (process, disk) = (controllers.process_ids()[0], controllers.disk().to_owned());
    let mut soak = Soak {
        requests,
        fleets,
        charts,
        releases,
    };
    let rounds = async {
        let end = Instant::now() + Duration::from_secs(60 * minutes as u64);
        let mut samples = Vec::new();
        while Instant::now() < end {
            let next = Instant::now() + ROUND;
            soak.round(samples.len() as u32 + 1).await?;
            tokio::time::sleep_until(next.into()).await;
            samples.push(Holdings::of(process, &disk));
        }
        soak.check_teardowns().await?;
        anyhow::Ok(samples)
    };
    tokio::select! {
        samples = rounds => report(&samples?, minutes),
        death = controllers.death() => death,
    }
}

impl Soak {
    /// Returns once its changes are live.
    async fn round(&mut self, round: u32) -> Result<()> {
        self.replace_passing_unit(round).await?;
        let (overlay, tag) = (round as usize % UNITS, round + 1);
        for (fleet, observer) in &mut self.fleets {
            fleet.set_tag(overlay, tag);
            for write in fleet.announcements(&fleet.commit(), false) {
                self.requests.send(write).await?;
            }
            observer
                .until("the overlay is live", |seen| seen.has_tag(overlay, tag))
                .await?;
        }
        if round.is_multiple_of(ROUNDS_PER_CHART) {
            let major = 1 + round / ROUNDS_PER_CHART;
            let version = helm::version(major);
            self.charts.add(&helm::chart(major));
            let announcement = Write::announce(&helm::source(&self.charts), &version);
            self.requests.send(announcement).await?;
            self.releases.delivered(RELEASES, &version, major).await?;
        }
        Ok(())
    }

    async fn replace_passing_unit(&self, round: u32) -> Result<()> {
        let fleet = &self.fleets[0].0;
        let unit = |round: u32| {
            fleet.kustomization(&format!("passing-{round}"), &format!("passing/{round}"))
        };
        let metadata = json!({"name": format!("passing-{round}"), "namespace": fleet.name});
        let config = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata});
        if round > 1 {
            self.requests.delete(&unit(round - 1)).await?;
            fleet.repository.remove("passing");
        }
        fleet.write(&format!("passing/{round}/config.yaml"), config);
        self.requests
            .send(Write::apply(&unit(round), "bench"))
            .await
    }

    /// The last unit's object is there, and that of the one before may be.
    async fn check_teardowns(&self) -> Result<()> {
        let configs = Collection::new("v1", "ConfigMap", Some(self.fleets[0].0.name));
        let is_passing = |it: &&Value| it["metadata"]["name"].to_string().contains("passing-");
        let left = self
            .requests
            .list(&configs)
            .await?
            .iter()
            .filter(is_passing)
            .count();
        ensure!(left <= 2, "{left} objects of deleted units are left");
        Ok(())
    }
}

fn report(samples: &[Holdings], minutes: usize) -> Result<ExitCode> {
    ensure!(samples.len() >= PARTS, "too few rounds; run it for longer");
    println!(
        "{} rounds in {minutes} minutes. Each figure is the median of its part.\n",
        samples.len()
    );
    let parts =
        Vec::from_iter((1..=PARTS).map(|part| format!("To minute {}", minutes * part / PARTS)));
    println!("| | {} | Last / second |", parts.join(" | "));
    println!("|{}", "---|".repeat(PARTS + 2));
    let mut grows = false;
    for Figure(name, figure) in FIGURES {
        let median = |part: &[Holdings]| {
            let mut values = Vec::from_iter(part.iter().map(figure));
            values.sort_by(f64::total_cmp);
            values[values.len() / 2]
        };
        let parts = samples.rchunks_exact(samples.len() / PARTS).take(PARTS);
        let medians = Vec::from_iter(parts.rev().map(median));
        let growth = medians[PARTS - 1] / medians[1];
        grows |= growth > MOST_GROWTH;
        let verdict = if growth > MOST_GROWTH {
            ", **grows**"
        } else {
            ""
        };
        let cells = Vec::from_iter(medians.iter().map(|value| format!("{value:.0}")));
        println!("| {name} | {} | {growth:.2}{verdict} |", cells.join(" | "));
    }
    Ok(ExitCode::from(u8::from(grows)))
}
