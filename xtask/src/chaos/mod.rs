//! Makes random commits under random faults, and checks what must hold all the same.
//!
//! The seed fixes the commits, the faults and the request at which each is to strike. Which request
//! that is depends on timing, so a failure may need several runs to come again.

mod checks;
mod controller;
mod diary;
mod disk;
mod edits;
mod faults;
mod files;
mod fleet;
mod live;
mod programs;
mod saboteur;
mod script;
mod tail;
mod tally;
mod world;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use script::Author;
use tally::Tally;
use tokio::runtime::Runtime;
use world::{Stop, World};

use crate::rig;

#[derive(clap::Args)]
pub struct Args {
    /// Fixes the commits and the faults
    #[arg(long)]
    seed: u64,
    /// How many rounds to play
    #[arg(long, default_value = "50")]
    rounds: u64,
    /// The binary to test [default: built now]
    #[arg(long, value_name = "BIN", overrides_with = "hawser")]
    hawser: Option<PathBuf>,
    /// The Cargo profile to build it with
    #[arg(long, default_value = "release")]
    profile: String,
    /// After a failed round, go on in a fresh world
    #[arg(long)]
    keep_going: bool,
    /// How long the cluster may take to come to rest after the last fault
    #[arg(long, default_value = "120", value_name = "SECONDS")]
    patience: u64,
    /// Where a failed round leaves its logs [default: the temporary directory]
    #[arg(long, value_name = "DIR")]
    logs: Option<PathBuf>,
    /// Print each round's commits and faults
    #[arg(long)]
    verbose: bool,
}

pub fn run(args: Args) -> Result<ExitCode> {
    ensure!(cfg!(target_os = "linux"), "this task needs Linux");
    let binary = rig::hawser_binary(args.hawser.clone(), &args.profile)?;
    if !disk::has_own_mounts() {
        disk::take_own_mounts(&binary)?;
        eprintln!("note: no mount namespace is permitted here, so the disk is never filled");
    }
    let (runtime, mut tally, mut number) = (Runtime::new()?, Tally::default(), 1);
    while number <= args.rounds && (tally.failed == 0 || args.keep_going) {
        number = play_in_a_world(&args, &runtime, &binary, number, &mut tally)? + 1;
    }
    println!("seed {}\n{tally}", args.seed);
    Ok(ExitCode::from(u8::from(tally.failed > 0)))
}

/// Until a round fails. Returns the number of the last one that it played.
fn play_in_a_world(
    args: &Args,
    runtime: &Runtime,
    binary: &Path,
    first: u64,
    tally: &mut Tally,
) -> Result<u64> {
    let mut world = World::start(runtime, binary, Duration::from_secs(args.patience))?;
    // Dropped before the world, whose directory must outlast the disk.
    let saboteur = world.saboteur.clone();
    let (diary, (mut author, setting_up)) = (&saboteur.diary, Author::start(args.seed, first));
    let (mut number, mut mark) = (first, 0);
    let mut play = || {
        world.play(&setting_up)?;
        for next in first..=args.rounds {
            (number, mark) = (next, diary.len());
            diary.note(&format!("round {number}"));
            let (round, began) = (author.round(number), Instant::now());
            world.play(&round)?;
            if number == args.rounds {
                world.finish()?;
            }
            let (struck, took) = (saboteur.take_struck(), began.elapsed());
            if args.verbose {
                eprintln!("{}", diary.since(mark).join("\n"));
            }
            eprintln!("round {number} passed in {took:.1?} {struck:?}");
            tally.pass(&round, struck, took);
        }
        Ok(())
    };
    let mut findings = match play() {
        Ok(()) => return Ok(number),
        Err(Stop::Broken(error)) => return Err(error),
        Err(Stop::Failed(findings)) => findings,
    };
    tally.failed += 1;
    findings.sort();
    findings.dedup();
    let when = if mark == 0 { "setting up for " } else { "" };
    println!("FAILED: seed {}, {when}round {number}", args.seed);
    findings.iter().for_each(|it| println!("  {it}"));
    diary.since(mark).iter().for_each(|it| println!("    {it}"));
    let logs = args.logs.clone().unwrap_or_else(std::env::temp_dir);
    let kept = world.keep(logs.join(format!("chaos-seed-{}-round-{number}", args.seed)))?;
    println!("  The logs are in {}", kept.display());
    Ok(number)
}
