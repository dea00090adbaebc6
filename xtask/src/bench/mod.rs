//! `cargo xtask bench`: what hawser and its peers need to deliver the same commits.
//!
//! Each contender gets a cluster of its own, and has the machine to itself while it is measured.

mod applications;
mod audit;
mod floor;
mod helm;
mod large;
mod meter;
mod observer;
mod phases;
mod scale;
mod soak;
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
use workload::{Dialect, Shape};

#[derive(Clone, Copy, clap::ValueEnum)]
enum Workload {
    /// Overlays of one base in Git, each with its own Kustomization
    Kustomize,
    /// HelmReleases of one chart from an HTTP repository
    Helm,
    /// The overlays as Argo CD Applications, and as Kustomizations beside them
    Applications,
    /// The Kustomizations at two sizes, one a tenth of the other
    Scale,
    /// The same with Applications
    ScaleApplications,
    /// One Kustomization with all objects
    LargeUnit,
    /// A few Kustomizations in a repository of many files
    LargeRepository,
    /// Steady commits to Kustomizations, Applications and HelmReleases
    Soak,
}

impl Workload {
    fn usual_size(self) -> usize {
        match self {
            Self::Kustomize | Self::Helm | Self::Applications => 200,
            Self::Scale | Self::ScaleApplications => 10_000,
            Self::LargeUnit => 5_000,
            Self::LargeRepository => 100_000,
            Self::Soak => 30,
        }
    }
}

#[derive(clap::Args)]
pub struct Args {
    /// What to deliver
    #[arg(long, value_enum, default_value = "kustomize")]
    workload: Workload,

    /// How many units [200, or 10,000 for scale], objects of the large unit [5,000], files of the
    /// large repository [100,000], or minutes of the soak [30]
    #[arg(long, alias = "units", value_name = "N")]
    size: Option<std::num::NonZeroUsize>,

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
    let (takes_flux, takes_argo) = match args.workload {
        Workload::Kustomize | Workload::Helm => (true, false),
        Workload::LargeUnit | Workload::LargeRepository => (true, false),
        Workload::Applications => (false, true),
        Workload::Scale | Workload::ScaleApplications | Workload::Soak => (false, false),
    };
    ensure!(
        takes_flux || args.flux_bin.is_none(),
        "this workload is not compared with Flux"
    );
    ensure!(
        takes_argo || args.argo_bin.is_none(),
        "--argo-bin goes with `--workload applications`"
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
    let size = args.size.map_or(args.workload.usual_size(), usize::from);
    let logs = args.logs.as_deref().unwrap_or(scratch.path());
    let (hawser, flux, argo) = (&hawser, flux.as_ref(), args.argo_bin.as_deref());
    rig::block_on(async {
        match args.workload {
            Workload::Kustomize => kustomize(hawser, flux, size, logs).await,
            Workload::Helm => helm(hawser, flux, size, logs, args.floor).await,
            Workload::Applications => applications::run(hawser, argo, size, logs).await,
            Workload::Scale => scale::run(hawser, Dialect::Kustomizations, size, logs).await,
            Workload::ScaleApplications => {
                scale::run(hawser, Dialect::Applications, size, logs).await
            }
            Workload::LargeUnit => large::run(hawser, flux, large::unit(size), logs).await,
            Workload::LargeRepository => {
                large::run(hawser, flux, large::repository(size), logs).await
            }
            Workload::Soak => soak::run(hawser, size, logs).await,
        }
    })
}

async fn kustomize(
    hawser: &Contender,
    flux: Option<&Contender>,
    units: usize,
    logs: &Path,
) -> Result<ExitCode> {
    let shape = Shape::of(Dialect::Kustomizations, units);
    let measure = |contender| phases::measure(contender, shape, Until::Chain, logs);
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
