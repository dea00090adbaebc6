//! `cargo xtask bench`: what hawser and its peers need to deliver the same commits.
//!
//! Each contender gets a cluster of its own, and has the machine to itself while it is measured.

mod applications;
mod audit;
mod floor;
mod helm;
mod meter;
mod observer;
mod phases;
mod table;
mod usage;
mod workload;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, ensure};
use tempfile::TempDir;

use crate::rig::{self, Contender, Helm};
use phases::Until;
use table::Results;
use workload::Dialect;

#[derive(Clone, Copy, clap::ValueEnum)]
enum Workload {
    /// Overlays of one base in Git, each with its own Kustomization
    Kustomize,
    /// HelmReleases of one chart from an HTTP repository
    Helm,
    /// The overlays as Argo CD Applications, and as Kustomizations beside them
    Applications,
}

#[derive(clap::Args)]
pub struct Args {
    /// What to deliver
    #[arg(long, value_enum, default_value = "kustomize")]
    workload: Workload,

    /// How many Kustomizations, HelmReleases or Applications
    #[arg(long, default_value = "200", value_name = "N")]
    units: std::num::NonZeroUsize,

    /// A directory with source-controller, kustomize-controller, helm-controller, and their CRDs in crds/
    #[arg(long, value_name = "DIR")]
    flux_bin: Option<PathBuf>,

    /// A directory with argocd, its git-verify-wrapper.sh, redis-server, and Argo CD's CRDs in crds/
    #[arg(long, value_name = "DIR", conflicts_with = "flux_bin")]
    argo_bin: Option<PathBuf>,

    /// The binary to measure [default: a new release build]
    #[arg(long, value_name = "BIN")]
    hawser: Option<PathBuf>,

    /// Also time bare `helm --wait`, four at a time. The Kustomize workload always has its floor
    #[arg(long)]
    floor: bool,

    /// Put a second Flux in hawser's place, to see how much two runs differ
    #[arg(long, requires = "flux_bin", conflicts_with = "hawser")]
    flux_twice: bool,

    /// Keep the controllers' logs in this directory
    #[arg(long, value_name = "DIR")]
    logs: Option<PathBuf>,
}

/// Fails with 1 if a target is missed.
pub fn run(args: Args) -> Result<ExitCode> {
    ensure!(
        usage::is_measurable(),
        "the benchmark needs Linux's /proc, with its lists of children"
    );
    let has_wrong_peer = match args.workload {
        Workload::Applications => args.flux_bin.is_some(),
        Workload::Kustomize | Workload::Helm => args.argo_bin.is_some(),
    };
    ensure!(
        !has_wrong_peer,
        "--argo-bin goes with `--workload applications`, and --flux-bin with the others"
    );
    let flux = args.flux_bin.as_deref().map(Contender::flux).transpose()?;
    let hawser = match &args.flux_bin {
        Some(directory) if args.flux_twice => Contender::flux(directory)?,
        _ => Contender::Hawser {
            binary: rig::hawser_binary(args.hawser.clone(), "release")?,
        },
    };
    if let Contender::Hawser { binary } = &hawser
        && args.argo_bin.is_some()
        && !rig::is_isolated()
    {
        return rig::isolate(args.hawser.is_none().then_some(binary));
    }
    let scratch = TempDir::with_prefix("bench-")?;
    let (units, logs) = (args.units.get(), args.logs.as_deref());
    let logs = logs.unwrap_or(scratch.path());
    match args.workload {
        Workload::Kustomize => rig::block_on(kustomize(&hawser, flux.as_ref(), units, logs)),
        Workload::Helm => rig::block_on(helm(&hawser, flux.as_ref(), units, logs, args.floor)),
        Workload::Applications => rig::block_on(applications::run(
            &hawser,
            args.argo_bin.as_deref(),
            units,
            logs,
        )),
    }
}

async fn kustomize(
    hawser: &Contender,
    flux: Option<&Contender>,
    units: usize,
    logs: &Path,
) -> Result<ExitCode> {
    let measure = |contender| {
        phases::measure(
            contender,
            Dialect::Kustomizations,
            Until::Chain,
            units,
            logs,
        )
    };
    let results = Results {
        rows: phases::ROWS,
        units,
        hawser: measure(hawser).await?,
        floor: Some(floor::measure(hawser, units).await?),
        flux: match flux {
            Some(flux) => Some(measure(flux).await?),
            None => None,
        },
    };
    Ok(results.report())
}

async fn helm(
    hawser: &Contender,
    flux: Option<&Contender>,
    units: usize,
    logs: &Path,
    with_floor: bool,
) -> Result<ExitCode> {
    let program = Helm::find().await?;
    let results = Results {
        rows: helm::ROWS,
        units,
        hawser: helm::measure(hawser, &program, units, logs).await?,
        floor: match with_floor {
            true => Some(helm::measure_floor(hawser, &program, units).await?),
            false => None,
        },
        flux: match flux {
            Some(flux) => Some(helm::measure(flux, &program, units, logs).await?),
            None => None,
        },
    };
    Ok(results.report())
}
