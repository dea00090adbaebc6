//! Takes one contender through the benchmark's phases.
//!
//! A phase's clock starts with the controllers or with the announcement of a commit, and stops when
//! a watch shows the result. Its CPU time and requests run on until the contender falls quiet, so
//! that work which is put off still counts.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use kube::Client;
use testkit::GitServer;

use super::audit::Audit;
use super::observer::Observer;
use super::usage::{PeakMemory, cpu_seconds};
use super::workload::Workload;
use crate::rig::{self, Contender, Launch, Requests, Write};

const USER: &str = "contender";
const CHAIN_LENGTH: usize = 10;
const QUIET: Duration = Duration::from_secs(2);
/// A restart may write nothing, so only silence shows its end. This outlasts Flux's retries.
const QUIET_AFTER_RESTART: Duration = Duration::from_secs(12);

#[derive(Clone, Copy, Default)]
pub struct Cost {
    pub seconds: f64,
    pub cpu_seconds: f64,
    pub requests: usize,
}

#[derive(Default)]
pub struct Figures {
    pub cold_start: Cost,
    pub overlay_live_seconds: f64,
    pub overlay_reported: Cost,
    pub base: Cost,
    pub chain: Cost,
    pub restart: Cost,
    pub peak_mebibytes: f64,
}

struct Run {
    name: &'static str,
    client: Client,
    requests: Requests,
    git: GitServer,
    fleet: Workload,
    observer: Observer,
    audit: Audit,
    processes: Vec<u32>,
    cpu_counted: f64,
    figures: Figures,
}

pub async fn measure(contender: &Contender, units: usize, logs: &Path) -> Result<Figures> {
    let cluster = rig::cluster_for(contender).await?;
    let (client, git) = (cluster.client(), GitServer::start());
    let requests = Requests::new(client.clone());
    let fleet = Workload::new(&git, "fleet", units);
    let revision = fleet.commit();
    fleet.create(&requests, false).await?;
    let mut run = Run {
        name: contender.name(),
        observer: Observer::start(&client, &fleet),
        audit: Audit::open(&cluster.audit_log_path(), USER)?,
        client,
        requests,
        git,
        fleet,
        processes: Vec::new(),
        cpu_counted: 0.0,
        figures: Figures::default(),
    };
    let launch = Launch {
        kubeconfig: &cluster.kubeconfig_for(USER),
        logs,
        flags: &[],
        requeue_dependency: "5s",
    };
    run.audit.when_quiet(QUIET).await?;

    for restarted in [false, true] {
        let started = Instant::now();
        let mut controllers = contender.start(&launch)?;
        (run.processes, run.cpu_counted) = (controllers.process_ids(), 0.0);
        let memory = PeakMemory::watch(controllers.process_ids());
        let phases = async {
            if restarted {
                run.restart().await?;
                run.chain().await
            } else {
                run.cold_start(started, &revision).await?;
                run.change_one_overlay().await?;
                run.change_base().await
            }
        };
        tokio::select! {
            done = phases => done?,
            death = controllers.death() => return death,
        }
        run.figures.peak_mebibytes = run.figures.peak_mebibytes.max(memory.mebibytes());
    }
    Ok(run.figures)
}

impl Run {
    async fn cold_start(&mut self, started: Instant, revision: &str) -> Result<()> {
        let done = delivered(&mut self.observer, &self.fleet, revision, 1).await?;
        self.figures.cold_start = self.cost("cold start", done - started, QUIET).await?;
        Ok(())
    }

    async fn change_one_overlay(&mut self) -> Result<()> {
        let unit = self.fleet.units / 2;
        self.fleet.set_tag(unit, 2);
        let (revision, started) = self.publish(&self.fleet).await?;
        let live = self
            .observer
            .until("the overlay is live", |seen| seen.has_tag(unit, 2));
        self.figures.overlay_live_seconds = (live.await? - started).as_secs_f64();
        let done = delivered(&mut self.observer, &self.fleet, &revision, 1).await?;
        self.figures.overlay_reported = self.cost("one overlay", done - started, QUIET).await?;
        Ok(())
    }

    async fn change_base(&mut self) -> Result<()> {
        self.fleet.set_base(2);
        let (revision, started) = self.publish(&self.fleet).await?;
        let done = delivered(&mut self.observer, &self.fleet, &revision, 2).await?;
        self.figures.base = self.cost("base", done - started, QUIET).await?;
        Ok(())
    }

    async fn restart(&mut self) -> Result<()> {
        let cost = self.cost("restart", Duration::ZERO, QUIET_AFTER_RESTART);
        self.figures.restart = cost.await?;
        ensure!(self.figures.restart.requests > 0, "nothing has restarted");
        Ok(())
    }

    /// The chain has its own repository, so that the other units do not stand in its way.
    async fn chain(&mut self) -> Result<()> {
        let chain = Workload::new(&self.git, "chain", CHAIN_LENGTH);
        let revision = chain.commit();
        chain.create(&self.requests, true).await?;
        let mut observer = Observer::start(&self.client, &chain);
        delivered(&mut observer, &chain, &revision, 1).await?;
        self.audit.when_quiet(QUIET).await?;
        self.cpu_counted = cpu_seconds(&self.processes);

        chain.set_base(2);
        let (revision, started) = self.publish(&chain).await?;
        let done = delivered(&mut observer, &chain, &revision, 2).await?;
        self.figures.chain = self.cost("chain", done - started, QUIET).await?;
        Ok(())
    }

    async fn publish(&self, workload: &Workload) -> Result<(String, Instant)> {
        let revision = workload.commit();
        let announcement = Write::announce(&workload.source(), &revision);
        let started = Instant::now();
        self.requests.send(announcement).await?;
        Ok((revision, started))
    }

    async fn cost(&mut self, phase: &str, took: Duration, quiet: Duration) -> Result<Cost> {
        let tally = self.audit.when_quiet(quiet).await?;
        let before = std::mem::replace(&mut self.cpu_counted, cpu_seconds(&self.processes));
        let cost = Cost {
            seconds: took.as_secs_f64(),
            cpu_seconds: self.cpu_counted - before,
            requests: tally.values().sum(),
        };
        let kinds: Vec<_> = tally
            .iter()
            .map(|(what, n)| format!("{n} {what}"))
            .collect();
        let (name, cpu) = (self.name, cost.cpu_seconds);
        eprintln!("{name}, {phase}: {cpu:.2} CPU-s; {}", kinds.join(", "));
        Ok(cost)
    }
}

/// When every unit is ready at the revision, and every Deployment has this version of the base.
async fn delivered(
    observer: &mut Observer,
    workload: &Workload,
    revision: &str,
    base: u32,
) -> Result<Instant> {
    let all = workload.units;
    let what = format!("all units are ready at {revision}");
    observer
        .until(&what, |seen| {
            seen.ready_at(revision) == all && seen.with_base(base) == all
        })
        .await
}
