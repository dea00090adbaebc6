//! `fuzz`: feeds each parser with mutations of good inputs.
//!
//! A target runs in a process of its own, which writes each input to a file before it tries it. So
//! the input is known however the process ends: by a panic, a broken invariant, an overflow of the
//! stack, or at its cap on memory or time.

mod mutate;
mod targets;

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use self::mutate::Mutator;
use self::targets::Target;
use crate::limits::cap;

const MEMORY_MIB: u64 = 1024;

#[derive(clap::Args)]
pub struct Args {
    /// `all`, or the names of targets
    #[arg(required = true)]
    targets: Vec<String>,
    /// CPU time for each target
    #[arg(long, default_value_t = 15)]
    seconds: u64,
    /// Stop each target after this many inputs, and not by time
    #[arg(long)]
    inputs: Option<u64>,
    /// The same seed gives the same inputs
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// The seconds of CPU after which one input counts as a hang
    #[arg(long, default_value_t = 40)]
    patience: u64,
    /// Try only the input in this file
    #[arg(long)]
    replay: Option<PathBuf>,
    /// Where an input that fails is kept
    #[arg(long, default_value = concat!(env!("CARGO_MANIFEST_DIR"), "/../target/fuzz"))]
    finds: PathBuf,
    #[arg(long, hide = true)]
    child: Option<String>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let file_of = |name: &str| args.finds.join(format!("{name}-{}", args.seed));
    if let Some(name) = &args.child {
        let target = targets::named(name)?[0];
        cap::memory(MEMORY_MIB, || feed(target, &args, &file_of(name)))?;
        return Ok(ExitCode::SUCCESS);
    }
    let chosen = args.targets.iter().map(|name| targets::named(name));
    let chosen = chosen.collect::<Result<Vec<_>>>()?.concat();
    std::fs::create_dir_all(&args.finds)?;
    println!("| Target | Inputs | Accepted | Slowest |\n|---|---|---|---|");
    let mut code = ExitCode::SUCCESS;
    for Target { name, .. } in chosen {
        let (output, file) = (cap::again(&["--child", name])?, file_of(name));
        if output.status.success() {
            print!("{}", String::from_utf8_lossy(&output.stdout));
            std::fs::remove_file(file)?;
            continue;
        }
        code = ExitCode::FAILURE;
        let input = std::fs::read(&file).unwrap_or_default();
        println!(
            "{name} FAILS: {}\n  on {}: \"{:.600}\"",
            cap::cause_of_death(&output),
            file.display(),
            input.escape_ascii().to_string()
        );
    }
    Ok(code)
}

fn feed(target: &Target, args: &Args, path: &Path) -> Result<()> {
    // The controller survives a panic on another thread, but it is a find all the same.
    std::panic::set_hook(Box::new(|panic| {
        eprintln!("{panic}");
        std::process::exit(101);
    }));
    let replay = args.replay.as_ref().map(std::fs::read).transpose();
    let replay = replay.context("cannot read the input")?;
    let file = File::create(path)?;
    let (mut tried, mut accepted, mut slowest) = (0, 0, Duration::ZERO);
    let mut attempt = |input: &[u8]| {
        file.write_all_at(input, 0)?;
        file.set_len(input.len() as u64)?;
        cap::time(args.patience);
        let (start, _) = cap::used();
        let is_accepted = (target.run)(input);
        slowest = slowest.max(cap::used().0 - start);
        (tried, accepted) = (tried + 1, accepted + u64::from(is_accepted));
        anyhow::Ok(is_accepted)
    };
    if let Some(input) = replay {
        attempt(&input)?;
    } else {
        for seed in target.seeds {
            ensure!(attempt(seed.as_bytes())?, "it refuses a good input");
        }
        let mut mutator = Mutator::new(target, args.seed);
        let has_time = |_: &u64| args.inputs.is_some() || cap::used().0.as_secs() < args.seconds;
        for _ in (0..args.inputs.unwrap_or(u64::MAX)).take_while(has_time) {
            let input = mutator.next_input();
            if attempt(&input)? {
                mutator.keep(input);
            }
        }
    }
    let (name, slowest) = (target.name, slowest.as_millis());
    println!("| {name} | {tried} | {accepted} | {slowest} ms |");
    Ok(())
}
