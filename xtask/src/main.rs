//! Tasks for developers: `cargo xtask --help`.

mod bench;
mod compare;
mod e2e;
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
    /// Run the tests that need sshd and gpg
    E2e,
}

fn main() -> ExitCode {
    let outcome = match Task::parse() {
        Task::Bench(args) => bench::run(args),
        Task::Compare(args) => compare::run(args),
        Task::E2e => e2e::run(),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::from(2)
    })
}
