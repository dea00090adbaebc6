//! `cargo xtask compare`: plays the same commits to hawser and to a peer, and compares the clusters.
//!
//! The peer, Flux or [Argo CD](argo), is the oracle. A difference fails the run unless `intended.yaml` gives its reason.
//! The format of the files in `scenarios/` is described in [`scenario`].

mod argo;
mod difference;
mod kinds;
mod play;
mod progress;
mod release;
mod scenario;
mod side;
mod snapshot;

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Result, ensure};
use futures::{StreamExt, stream};
use tempfile::TempDir;
use testkit::GitServer;

use crate::rig::{self, Contender, Helm, Launch};
use difference::{Intended, matches};
use play::{Outcome, Stage};
use scenario::{Peer, Scenario};

/// Flags that change a result, given to both sides so that scenarios can cover them.
const FLAGS: &[&str] = &[
    "--override-manager=legacy-tool",
    "--custom-apply-stage-kinds=rbac.authorization.k8s.io/Role",
];

#[derive(clap::Args)]
pub struct Args {
    /// A directory with source-controller, kustomize-controller, helm-controller, flux, and their CRDs in crds/
    #[arg(long, value_name = "DIR", required_unless_present = "argo_bin")]
    flux_bin: Option<PathBuf>,

    /// A directory with argocd, its git-verify-wrapper.sh, redis-server, and Argo CD's CRDs in crds/
    #[arg(long, value_name = "DIR", conflicts_with_all = ["flux_bin", "flux_twice"])]
    argo_bin: Option<PathBuf>,

    /// Keep Argo CD's answers in this directory, and play it only the scenarios that have changed
    #[arg(long, value_name = "DIR", conflicts_with = "flux_bin")]
    answers: Option<PathBuf>,

    /// Check the scenarios themselves: play them to Argo CD, and not to hawser
    #[arg(long, conflicts_with_all = ["flux_bin", "hawser"])]
    argo_alone: bool,

    /// Play only these scenarios, with commas between. `*` stands for any text, as in 'helm-*'
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    only: Vec<String>,

    /// Leave out these scenarios
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    skip: Vec<String>,

    /// Check the scenarios themselves: a second Flux takes hawser's place, and nothing may differ
    #[arg(long, conflicts_with = "hawser")]
    flux_twice: bool,

    /// The binary to compare [default: a new debug build]
    #[arg(long, value_name = "BIN")]
    hawser: Option<PathBuf>,

    /// How many scenarios to play at once
    #[arg(long, default_value = "8", value_name = "N")]
    jobs: std::num::NonZeroUsize,

    /// Keep the controllers' logs in this directory
    #[arg(long, value_name = "DIR")]
    logs: Option<PathBuf>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let Some(flux_bin) = &args.flux_bin else {
        return argo::run(&args, &chosen(&args, Peer::Argo)?);
    };
    let scenarios = chosen(&args, Peer::Flux)?;
    let flux = Contender::flux(flux_bin)?;
    let hawser = match args.flux_twice {
        true => Contender::flux(flux_bin)?,
        false => Contender::Hawser {
            binary: rig::hawser_binary(args.hawser.clone(), "dev")?,
        },
    };
    rig::block_on(compare(&args, flux_bin, &scenarios, flux, hawser))
}

fn chosen(args: &Args, peer: Peer) -> Result<Vec<Scenario>> {
    let mut scenarios = Scenario::all(peer)?;
    let names: Vec<_> = scenarios.iter().map(|it| it.name.clone()).collect();
    for pattern in args.only.iter().chain(&args.skip) {
        let (found, known) = (
            names.iter().any(|it| matches(pattern, it)),
            names.join(", "),
        );
        ensure!(found, "no scenario '{pattern}'; try: {known}");
    }
    scenarios.retain(|scenario| {
        let is_in = |patterns: &[String]| patterns.iter().any(|it| matches(it, &scenario.name));
        (args.only.is_empty() || is_in(&args.only)) && !is_in(&args.skip)
    });
    // The long ones go first, so that none is left to play alone.
    scenarios.sort_by_key(|scenario| Reverse(scenario.steps.len()));
    Ok(scenarios)
}

async fn compare(
    args: &Args,
    flux_bin: &Path,
    scenarios: &[Scenario],
    flux: Contender,
    hawser: Contender,
) -> Result<ExitCode> {
    let started = Instant::now();
    let scratch = TempDir::with_prefix("compare-")?;
    let (flux_cluster, hawser_cluster) =
        tokio::try_join!(rig::cluster_for(&flux), rig::cluster_for(&hawser))?;
    let helm = match scenarios.iter().any(Scenario::has_charts) {
        true => Some(Helm::find().await?),
        false => None,
    };
    let start = |contender: &Contender, cluster: &local::ControlPlane, logs: &Path| {
        contender.start(&Launch {
            kubeconfig: &cluster.kubeconfig_path(),
            logs,
            flags: FLAGS,
            // Scenarios empty their units, and Flux asks nobody.
            own_flags: &["--guard=off"],
            peer_flags: &["--concurrent=20", "--requeue-dependency=2s"],
            source_flags: &[],
            kustomize: true,
            helm: helm.as_ref(),
        })
    };
    let logs = args.logs.as_deref().unwrap_or(scratch.path());
    let mut flux_controllers = start(&flux, &flux_cluster, logs)?;
    let own_logs = args.flux_twice.then(|| logs.join("second"));
    let own_logs = own_logs.as_deref().unwrap_or(logs);
    let mut hawser_controller = start(&hawser, &hawser_cluster, own_logs)?;
    let stage = Stage {
        flux: &flux_cluster,
        hawser: &hawser_cluster,
        flux_twice: args.flux_twice,
        helm: helm.as_ref(),
        git: GitServer::start(),
        flux_cli: std::path::absolute(flux_bin.join("flux"))?,
        home: scratch.path(),
        intended: if args.flux_twice {
            Vec::new()
        } else {
            Intended::all(Peer::Flux)?
        },
    };
    let played = stream::iter(scenarios)
        .map(async |scenario| {
            let outcome = stage.play(scenario).await;
            print_outcome("Flux", scenario, &outcome);
            outcome
        })
        .buffer_unordered(args.jobs.get())
        .collect::<Vec<_>>();
    let outcomes = tokio::select! {
        outcomes = played => outcomes,
        death = flux_controllers.death() => return death,
        death = hawser_controller.death() => return death,
    };

    Ok(sum_up(&outcomes, &stage.intended, started))
}

fn sum_up(outcomes: &[Outcome], intended: &[Intended], started: Instant) -> ExitCode {
    let used: BTreeSet<_> = outcomes.iter().flat_map(|it| &it.intended).collect();
    if !used.is_empty() {
        println!("\nIntended differences that were seen:");
    }
    used.into_iter().for_each(|&index| intended[index].print());
    let agreeing = outcomes.iter().filter(|it| it.agrees()).count();
    let steps: usize = outcomes.iter().map(|it| it.steps).sum();
    println!(
        "\n{agreeing} of {} scenarios agree ({steps} steps, {} s)",
        outcomes.len(),
        started.elapsed().as_secs(),
    );
    ExitCode::from(u8::from(agreeing < outcomes.len()))
}

fn print_outcome(peer: &str, scenario: &Scenario, outcome: &Outcome) {
    let verdict = match &outcome.error {
        Some(_) => "BROKEN",
        None if outcome.agrees() => "same",
        None => "DIFFERS",
    };
    println!("{verdict:8}{}: {}", scenario.name, scenario.about);
    for (step, differences) in &outcome.differences {
        println!("  after \"{step}\"");
        for difference in differences {
            difference.print(peer);
        }
    }
    if let Some(error) = &outcome.error {
        println!("  {error:#}");
    }
}
