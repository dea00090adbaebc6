//! `bench-kustomize`: CPU time and peak memory of both programs, in turns, as whole processes.

use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::corpus::Location;
use super::process::Program;

const KUBEFLOW: &str = "kustomize/kubeflow-manifests/example";
const SHORT_RUN: Duration = Duration::from_millis(50);

#[derive(clap::Args)]
pub struct Args {
    /// The binary to measure [default: a release build]
    #[arg(long)]
    hawser: Option<PathBuf>,
    #[command(flatten)]
    location: Location,
}

#[derive(Clone, Copy)]
struct Cost {
    cpu: Duration,
    peak_bytes: u64,
}

fn measure(program: &Program, arguments: &[String]) -> Result<(Cost, manifest::Digest)> {
    let finished = program.run(arguments)?;
    Ok((
        Cost {
            cpu: finished.cpu,
            peak_bytes: finished.peak_bytes,
        },
        manifest::Digest::of(finished.stdout),
    ))
}

/// The costs of hawser and of kustomize, which must print the same.
fn measure_both(programs: &[Program; 2], arguments: &[String]) -> Result<[Cost; 2]> {
    let (ours, theirs) = (
        measure(&programs[0], arguments)?,
        measure(&programs[1], arguments)?,
    );
    ensure!(
        ours.1 == theirs.1,
        "the outputs differ for {}",
        arguments.join(" ")
    );
    Ok([ours.0, theirs.0])
}

/// One disturbance can double a time of a few milliseconds, so short runs get three turns each.
fn least_cpu(programs: &[Program; 2], arguments: &[String]) -> Result<[Duration; 2]> {
    let mut least = measure_both(programs, arguments)?.map(|cost| cost.cpu);
    let further_turns = if least[1] < SHORT_RUN { 2 } else { 0 };
    for _ in 0..further_turns {
        let again = measure_both(programs, arguments)?;
        least = [0, 1].map(|side| least[side].min(again[side].cpu));
    }
    Ok(least)
}

fn ratio([ours, theirs]: [Duration; 2]) -> f64 {
    theirs.as_secs_f64() / ours.as_secs_f64()
}

fn row(what: &str, times: [Duration; 2]) {
    println!(
        "| {what} | {:.1?} | {:.1?} | {:.1} |",
        times[0],
        times[1],
        ratio(times)
    );
}

pub fn run(args: Args) -> Result<()> {
    let corpus = args.location.open()?;
    let programs = [
        Program::hawser(args.hawser, "release")?,
        Program::kustomize()?,
    ];
    // First, while this process is small: a child's peak memory starts at its parent's.
    let kubeflow = corpus
        .roots
        .iter()
        .find(|root| root.name == KUBEFLOW)
        .context("the corpus has no Kubeflow example")?;
    let example = measure_both(&programs, &kubeflow.arguments)?;
    let mut costs = Vec::new();
    for root in &corpus.roots {
        costs.push((&root.name, least_cpu(&programs, &root.arguments)?));
    }
    costs.sort_by(|a, b| ratio(a.1).total_cmp(&ratio(b.1)));
    let total = [0, 1].map(|side| costs.iter().map(|(_, times)| times[side]).sum());
    let example_cpu = example.map(|cost| cost.cpu);
    let peaks = example.map(|cost| cost.peak_bytes as f64 / f64::from(1 << 20));

    println!("| | hawser | kustomize | Ratio |\n|---|---|---|---|");
    row(&format!("CPU, all {} roots", costs.len()), total);
    row(
        "CPU, the root with the median ratio",
        costs[costs.len() / 2].1,
    );
    row(
        &format!("CPU, the root with the worst ratio (`{}`)", costs[0].0),
        costs[0].1,
    );
    row("CPU, Kubeflow's `example`", example_cpu);
    println!(
        "| Peak memory, Kubeflow's `example` | {:.0} MiB | {:.0} MiB | {:.1} |",
        peaks[0],
        peaks[1],
        peaks[1] / peaks[0]
    );

    let scratch = tempfile::tempdir()?;
    let (small, large) = (
        generate(scratch.path(), 1_000)?,
        generate(scratch.path(), 10_000)?,
    );
    row(
        "CPU, 1,000 generated objects",
        measure_both(&programs, &small)?.map(|cost| cost.cpu),
    );
    let best_of_five = |arguments: &[String]| {
        let times = (0..5)
            .map(|_| Ok(measure(&programs[0], arguments)?.0.cpu))
            .collect::<Result<Vec<_>>>()?;
        times.into_iter().min().context("no run")
    };
    ensure!(
        programs[0].run(&large)?.code == Some(0),
        "{}",
        programs[0].stderr(&large)?
    );
    let growth = [best_of_five(&small)?, best_of_five(&large)?];
    println!(
        "\n1,000 objects take {:.1?} and 10,000 take {:.1?}: {:.1} times as long.",
        growth[0],
        growth[1],
        ratio(growth)
    );

    for (met, goal) in [
        (ratio(total) >= 10.0, "10 times less CPU over the corpus"),
        (
            ratio(example_cpu) >= 20.0,
            "20 times less CPU on Kubeflow's example",
        ),
        (
            peaks[1] >= 3.0 * peaks[0],
            "a third of the memory on Kubeflow's example",
        ),
        (ratio(costs[0].1) >= 1.0, "no root slower"),
        (ratio(growth) <= 15.0, "time in line with the input"),
    ] {
        ensure!(met, "missed the goal: {goal}");
    }
    Ok(())
}

/// A base and an overlay in which patches, generators and references all grow with the objects.
fn generate(scratch: &Path, objects: usize) -> Result<Vec<String>> {
    let root = scratch.join(objects.to_string());
    let mut base = String::new();
    let mut generators = "resources: [apps.yaml]\nconfigMapGenerator:\n".to_owned();
    let mut overlay = "resources: [../base]\nnamespace: shop\nnamePrefix: prod-\n\
        labels: [{pairs: {team: web}, includeSelectors: true}]\n\
        images: [{name: example.com/app, newTag: v2}]\npatches:\n"
        .to_owned();
    for app in (0..objects / 4).map(|index| format!("app-{index}")) {
        base += &APP.replace("NAME", &app);
        writeln!(generators, "- {{name: {app}, literals: [OWNER={app}]}}")?;
        writeln!(
            overlay,
            "- patch: '{{apiVersion: apps/v1, kind: Deployment, metadata: {{name: {app}}}, spec: {{replicas: 3}}}}'"
        )?;
    }
    for (path, text) in [
        ("base/apps.yaml", base),
        ("base/kustomization.yaml", generators),
        ("prod/kustomization.yaml", overlay),
    ] {
        let path = root.join(path);
        fs::create_dir_all(path.parent().context("no parent")?)?;
        fs::write(path, text)?;
    }
    Ok(vec![root.join("prod").display().to_string()])
}

const APP: &str = "\
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: NAME}
---
apiVersion: v1
kind: Service
metadata: {name: NAME}
spec: {selector: {app: NAME}, ports: [{port: 80}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: NAME}
spec:
  selector: {matchLabels: {app: NAME}}
  template:
    metadata: {labels: {app: NAME}}
    spec:
      serviceAccountName: NAME
      containers:
      - name: app
        image: example.com/app:v1
        envFrom: [{configMapRef: {name: NAME}}]
";
