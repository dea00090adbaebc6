//! `hawser completions`: prints a completion script.

use anyhow::Result;
use clap::CommandFactory;

use super::{Cli, Exit};
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    shell: clap_complete::Shell,
}

pub fn run(args: Args) -> Result<Exit> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "hawser", &mut script);
    output::print(script)?;
    Ok(Exit::Success)
}
