//! `cargo xtask bench`: what hawser and Flux need to deliver the same commits.
//!
//! Each contender gets a cluster of its own, and has the machine to itself while it is measured.

mod audit;
mod floor;
mod observer;
mod phases;
mod table;
mod usage;
mod workload;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use tempfile::TempDir;

use crate::rig::{self, Contender};

#[derive(clap::Args)]
pub struct Args {
    /// How many overlays, each with its own Kustomization
    #[arg(long, default_value = "200", value_name = "N")]
    units: std::num::NonZeroUsize,

    /// A directory with source-controller, kustomize-controller, and their CRDs in crds/
    #[arg(long, value_name = "DIR")]
    flux_bin: Option<PathBuf>,

    /// The binary to measure [default: a new release build]
    #[arg(long, value_name = "BIN")]
    hawser: Option<PathBuf>,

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
    let flux = args.flux_bin.as_deref().map(Contender::flux).transpose()?;
    let binary = rig::hawser_binary(args.hawser, "release")?;
    let hawser = Contender::Hawser { binary };
    let scratch = TempDir::with_prefix("bench-")?;
    let (units, logs) = (args.units.get(), args.logs.as_deref());
    let logs = logs.unwrap_or(scratch.path());
    rig::block_on(async {
        let results = table::Results {
            units,
            hawser: phases::measure(&hawser, units, logs).await?,
            floor: floor::measure(&hawser, units).await?,
            flux: match &flux {
                Some(flux) => Some(phases::measure(flux, units, logs).await?),
                None => None,
            },
        };
        print!("{results}");
        Ok(ExitCode::from(u8::from(results.misses_a_target())))
    })
}
