//! `corpus`: every root must give the real kustomize's bytes, or be refused as it is there.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::{Result, ensure};
use manifest::Digest;

use super::corpus::{Location, Root};
use super::process::Program;

#[derive(clap::Args)]
pub struct Args {
    /// Compare only the roots whose path contains this
    #[arg(default_value = "")]
    filter: String,
    /// The binary to test [default: a debug build]
    #[arg(long)]
    hawser: Option<PathBuf>,
    #[command(flatten)]
    location: Location,
}

pub fn run(args: Args) -> Result<()> {
    let corpus = args.location.open()?;
    let (ours, theirs) = (Program::hawser(args.hawser, "dev")?, Program::kustomize()?);
    let answers = corpus.cache.join("kustomize-5.8.1");
    fs::create_dir_all(&answers)?;
    let roots: Vec<&Root> = corpus
        .roots
        .iter()
        .filter(|root| root.name.contains(&args.filter))
        .collect();
    ensure!(!roots.is_empty(), "no root contains '{}'", args.filter);

    let queue = Mutex::new(roots.iter());
    let work = || {
        let next = || queue.lock().expect("no worker panics").next();
        let differs = |root: &&Root| {
            let error = compare(root, &ours, &theirs, &answers).err();
            error
                .inspect(|error| eprintln!("{}: {error:#}", root.name))
                .is_some()
        };
        std::iter::from_fn(next)
            .filter(|root| differs(root))
            .count()
    };
    let threads = std::thread::available_parallelism()?.get();
    let failures: usize = std::thread::scope(|scope| {
        let workers: Vec<_> = (0..threads).map(|_| scope.spawn(work)).collect();
        workers
            .into_iter()
            .map(|worker| worker.join().expect("no worker panics"))
            .sum()
    });
    ensure!(failures == 0, "{failures} of {} roots differ", roots.len());
    let built = roots.iter().filter(|root| root.builds).count();
    println!(
        "{built} roots are byte-identical and {} are refused by both",
        roots.len() - built
    );
    Ok(())
}

fn compare(root: &Root, ours: &Program, theirs: &Program, answers: &Path) -> Result<()> {
    let want = answer(root, theirs, answers)?;
    let got = ours.run(&root.arguments)?;
    if !root.builds {
        ensure!(
            got.code == Some(2),
            "kustomize refuses it, and hawser exits with {:?}",
            got.code
        );
        return Ok(());
    }
    ensure!(got.code == Some(0), "{}", ours.stderr(&root.arguments)?);
    let [want, got] = [&want, &got.stdout].map(|bytes| String::from_utf8_lossy(bytes));
    let same = want
        .lines()
        .zip(got.lines())
        .take_while(|(a, b)| a == b)
        .count();
    ensure!(
        want == got,
        "line {} differs\n  kustomize: {:?}\n  hawser:    {:?}",
        same + 1,
        want.lines().nth(same),
        got.lines().nth(same)
    );
    Ok(())
}

/// What kustomize prints. It takes minutes for the whole corpus, so the answers are kept.
fn answer(root: &Root, theirs: &Program, answers: &Path) -> Result<Vec<u8>> {
    let path = answers.join(Digest::of(root.arguments.join(" ")).to_string());
    if let Ok(known) = fs::read(&path) {
        return Ok(known);
    }
    let finished = theirs.run(&root.arguments)?;
    ensure!(
        finished.code.is_some_and(|code| (code == 0) == root.builds),
        "kustomize does not do what TARGETS.tsv says"
    );
    let mut file = tempfile::NamedTempFile::new_in(answers)?;
    file.write_all(&finished.stdout)?;
    file.persist(path)?;
    Ok(finished.stdout)
}
