//! Takes one contender through the phases of the Kustomize workload, in either dialect.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use kube::Client;
use testkit::GitServer;

use super::floor::Floor;
use super::meter::{Cost, Meter, USER};
use super::observer::{DEADLINE, Observer};
use super::table::{Measure, Row, Unit};
use super::usage::PeakMemory;
use super::workload::{Dialect, Shape, Workload};
use crate::rig::{self, Collection, Contender, Launch, Requests, argo};

const CHAIN_LENGTH: usize = 10;
const REFRESHES_AT_ONCE: usize = 16;
const COMMITS_IN_A_BURST: usize = 5;
/// Long enough for the status writes of the commit before to be under way.
const BURST_SPACING: Duration = Duration::from_millis(1500);

/// The last phase to measure.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Until {
    Base,
    Restart,
    Chain,
    /// Has a burst of commits and a prune in every unit before the restart, and no chain.
    Strain,
}

#[derive(Default)]
pub struct Figures {
    pub cold_start: Cost,
    pub overlay_live_seconds: f64,
    pub overlay_reported: Cost,
    pub base: Cost,
    /// The longest that a commit of the burst took to be live.
    pub burst_live_seconds: f64,
    pub prune: Cost,
    pub chain: Cost,
    pub restart: Cost,
    pub peak_mebibytes: f64,
}

struct Run {
    is_argo: bool,
    client: Client,
    requests: Requests,
    git: GitServer,
    fleet: Workload,
    observer: Observer,
    meter: Meter,
    figures: Figures,
}

pub async fn measure(
    contender: &Contender,
    shape: Shape,
    until: Until,
    logs: &Path,
) -> Result<Figures> {
    let cluster = rig::cluster_for(contender).await?;
    let (client, git) = (cluster.client(), GitServer::start());
    let requests = Requests::new(client.clone());
    let is_argo = matches!(contender, Contender::Argo(_));
    if shape.dialect == Dialect::Applications {
        // The Kustomizations' interval.
        let settings = [("timeout.reconciliation".to_owned(), "10m".to_owned())];
        argo::configure(&requests, &settings.into()).await?;
    }
    if is_argo {
        argo::stand_in_for_its_server(&requests).await?;
    }
    let fleet = Workload::new(&git, "fleet", shape);
    let revision = fleet.commit();
    fleet.create(&requests, false).await?;
    let mut run = Run {
        is_argo,
        observer: Observer::start(&client, fleet.units(), fleet.name),
        meter: Meter::open(&cluster, contender)?,
        client,
        requests,
        git,
        fleet,
        figures: Figures::default(),
    };
    let launch = Launch {
        kubeconfig: &cluster.kubeconfig_for(USER),
        logs,
        flags: &[],
        own_flags: &[],
        peer_flags: match is_argo {
            true => &["--app-resync=600"],
            false => &["--concurrent=20", "--requeue-dependency=5s"],
        },
        source_flags: &[],
        kustomize: true,
        helm: None,
    };
    run.meter.skip().await?;

    for restarted in [false, true] {
        if restarted && until < Until::Restart {
            break;
        }
        let started = Instant::now();
        let mut controllers = contender.start(&launch)?;
        run.meter.follow(controllers.process_ids());
        let memory = PeakMemory::watch(controllers.process_ids());
        let phases = async {
            if restarted {
                run.figures.restart = run.meter.restart().await?;
                if until == Until::Chain {
                    run.chain().await?;
                }
                anyhow::Ok(())
            } else {
                run.cold_start(started, &revision).await?;
                run.change_one_overlay().await?;
                run.change_base().await?;
                if until == Until::Strain {
                    run.burst().await?;
                    run.prune().await?;
                }
                Ok(())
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
    async fn delivered(&mut self, revision: &str, base: u32) -> Result<Instant> {
        let Workload { units, shape, .. } = self.fleet;
        (self.observer)
            .delivered_by(units, shape.overlays, revision, base)
            .await
    }

    async fn cold_start(&mut self, started: Instant, revision: &str) -> Result<()> {
        let done = self.delivered(revision, 1).await?;
        self.figures.cold_start = self.meter.cost("cold start", done - started).await?;
        Ok(())
    }

    /// Returns the revision, when it was announced, and the seconds until the change was live.
    async fn retag(&mut self, overlay: usize, tag: u32) -> Result<(String, Instant, f64)> {
        self.fleet.set_tag(overlay, tag);
        let (revision, started) = self.publish(&self.fleet).await?;
        let live = (self.observer).until("the overlay is live", |seen| seen.has_tag(overlay, tag));
        Ok((revision, started, (live.await? - started).as_secs_f64()))
    }

    async fn change_one_overlay(&mut self) -> Result<()> {
        let (revision, started, live) = self.retag(self.fleet.shape.overlays / 2, 2).await?;
        self.figures.overlay_live_seconds = live;
        let done = self.delivered(&revision, 1).await?;
        self.figures.overlay_reported = self.meter.cost("one overlay", done - started).await?;
        Ok(())
    }

    async fn change_base(&mut self) -> Result<()> {
        self.fleet.set_base(2);
        let (revision, started) = self.publish(&self.fleet).await?;
        let done = self.delivered(&revision, 2).await?;
        self.figures.base = self.meter.cost("base", done - started).await?;
        Ok(())
    }

    /// Changes the overlay that sorts last, while the others still report the commit before.
    async fn burst(&mut self) -> Result<()> {
        let mut revision = String::new();
        for tag in (3..).take(COMMITS_IN_A_BURST) {
            let live;
            (revision, _, live) = self.retag(self.fleet.shape.overlays - 1, tag).await?;
            eprintln!("a commit of the burst was live after {live:.2} s");
            self.figures.burst_live_seconds = self.figures.burst_live_seconds.max(live);
            tokio::time::sleep(BURST_SPACING).await;
        }
        self.delivered(&revision, 2).await?;
        self.meter.skip().await
    }

    async fn prune(&mut self) -> Result<()> {
        self.fleet.keep_of_base(3);
        let (revision, started) = self.publish(&self.fleet).await?;
        self.delivered(&revision, 2).await?;
        let ingresses = Collection::new("networking.k8s.io/v1", "Ingress", None);
        let pruned = async {
            while !self.requests.list(&ingresses).await?.is_empty() {
                tokio::time::sleep(started.elapsed() / 20).await;
            }
            anyhow::Ok(())
        };
        tokio::time::timeout(DEADLINE, pruned).await??;
        self.figures.prune = self.meter.cost("prune", started.elapsed()).await?;
        Ok(())
    }

    /// The chain has its own repository, so that the other units do not stand in its way.
    async fn chain(&mut self) -> Result<()> {
        let shape = Shape::of(Dialect::Kustomizations, CHAIN_LENGTH);
        let chain = Workload::new(&self.git, "chain", shape);
        let revision = chain.commit();
        chain.create(&self.requests, true).await?;
        let mut observer = Observer::start(&self.client, chain.units(), chain.name);
        observer.delivered(chain.units, &revision, 1).await?;
        self.meter.skip().await?;

        chain.set_base(2);
        let (revision, started) = self.publish(&chain).await?;
        let done = observer.delivered(chain.units, &revision, 2).await?;
        self.figures.chain = self.meter.cost("chain", done - started).await?;
        Ok(())
    }

    async fn publish(&self, workload: &Workload) -> Result<(String, Instant)> {
        let revision = workload.commit();
        let announcements = workload.announcements(&revision, self.is_argo);
        let started = Instant::now();
        let sent = stream::iter(announcements).map(|write| self.requests.send(write));
        sent.buffer_unordered(REFRESHES_AT_ONCE)
            .try_collect::<()>()
            .await?;
        Ok((revision, started))
    }
}

pub const ROWS: &[Row<Figures, Floor>] = &[
    Row {
        phase: "Cold start until all are ready",
        measures: &[
            Measure(Unit::Seconds, |it| it.cold_start.seconds, 4.0),
            Measure(Unit::Cpu, |it| it.cold_start.cpu_seconds, 20.0),
        ],
        floor: Some(|it| it.cold_start),
    },
    Row {
        phase: "One overlay changes: it is live",
        measures: &[Measure(Unit::Seconds, |it| it.overlay_live_seconds, 40.0)],
        floor: None,
    },
    Row {
        phase: "... and all units report the commit",
        measures: &[
            Measure(Unit::Seconds, |it| it.overlay_reported.seconds, 25.0),
            Measure(Unit::Cpu, |it| it.overlay_reported.cpu_seconds, 50.0),
            Measure(
                Unit::Requests,
                |it| it.overlay_reported.requests as f64,
                15.0,
            ),
        ],
        floor: Some(|it| it.overlay_reported),
    },
    Row {
        phase: "The base changes: all are live and ready",
        measures: &[Measure(Unit::Seconds, |it| it.base.seconds, 12.0)],
        floor: Some(|it| it.base),
    },
    Row {
        phase: "A commit to all of a `dependsOn` chain of ten",
        measures: &[Measure(Unit::Seconds, |it| it.chain.seconds, 50.0)],
        floor: None,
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
        phase: "Peak memory",
        measures: &[Measure(Unit::Memory, |it| it.peak_mebibytes, 5.0)],
        floor: None,
    },
];
