//! Tasks for developers: `cargo xtask --help`.

mod bench;
mod compare;
mod rig;

use std::process::ExitCode;

use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Measure the controller, against Flux if its binaries are given
    Bench(bench::Args),
    /// Play the same commits to hawser and to Flux, and compare the clusters
    Compare(compare::Args),
}

fn main() -> ExitCode {
    let outcome = match Task::parse() {
        Task::Bench(args) => bench::run(args),
        Task::Compare(args) => compare::run(args),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::from(2)
    })
}
