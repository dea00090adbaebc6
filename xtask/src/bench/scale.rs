//! The Kustomize workload at two sizes, to see that a unit costs the same among many more.

use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;

use super::phases::{self, Figures, Until};
use super::table::{self, Unit};
use super::workload::{Dialect, Shape};
use crate::rig::Contender;

const FACTOR: usize = 10;

#[derive(Clone, Copy)]
enum Target {
    None,
    /// For each unit, the large run takes at most so many times what the small one does.
    PerUnit(f64),
    /// For the large run.
    Below(f64),
}

const IN_LINE: Target = Target::PerUnit(1.5);

struct Row(&'static str, Unit, fn(&Figures) -> f64, Target);

#[rustfmt::skip]
const ROWS: &[Row] = &[
    Row("Cold start until all are ready", Unit::Seconds, |it| it.cold_start.seconds, IN_LINE),
    Row("... its CPU", Unit::Cpu, |it| it.cold_start.cpu_seconds, IN_LINE),
    Row("One overlay changes: it is live", Unit::Seconds, |it| it.overlay_live_seconds, Target::Below(1.0)),
    Row("... and all units report the commit", Unit::Seconds, |it| it.overlay_reported.seconds, IN_LINE),
    Row("... its CPU", Unit::Cpu, |it| it.overlay_reported.cpu_seconds, IN_LINE),
    Row("The slowest of five such commits in a row", Unit::Seconds, |it| it.burst_live_seconds, Target::Below(1.0)),
    Row("The base changes: all are live and ready", Unit::Seconds, |it| it.base.seconds, IN_LINE),
    Row("... its CPU", Unit::Cpu, |it| it.base.cpu_seconds, IN_LINE),
    Row("The base loses an object: all have pruned", Unit::Seconds, |it| it.prune.seconds, IN_LINE),
    Row("... its CPU", Unit::Cpu, |it| it.prune.cpu_seconds, IN_LINE),
    Row("Restart with an empty disk", Unit::Requests, |it| it.restart.requests as f64, Target::None),
    Row("... its CPU", Unit::Cpu, |it| it.restart.cpu_seconds, IN_LINE),
    Row("Peak memory", Unit::Memory, |it| it.peak_mebibytes, Target::Below(400.0)),
];

/// Prints the table. Fails with 1 if a target is missed.
pub async fn run(
    hawser: &Contender,
    dialect: Dialect,
    units: usize,
    logs: &Path,
) -> Result<ExitCode> {
    let fewer = units.div_ceil(FACTOR);
    let measure = |units| phases::measure(hawser, Shape::of(dialect, units), Until::Strain, logs);
    let (small, large) = (measure(fewer).await?, measure(units).await?);

    println!("On {} cores.\n", table::cores());
    println!("| Phase | {fewer} units | {units} units | Ratio for each unit | Target |");
    println!("|---|---|---|---|---|");
    let mut missed = false;
    for &Row(phase, unit, figure, target) in ROWS {
        let (few, many) = (figure(&small), figure(&large));
        let ratio = (many / units as f64) / (few / fewer as f64);
        let (ratio, bound, is_met) = match target {
            Target::None => (String::new(), String::new(), true),
            Target::PerUnit(most) => (format!("{ratio:.2}"), most.to_string(), ratio <= most),
            Target::Below(most) => (String::new(), unit.show(most), many < most),
        };
        missed |= !is_met;
        let verdict = if is_met { "" } else { ", **missed**" };
        let (few, many) = (unit.show(few), unit.show(many));
        println!("| {phase} | {few} | {many} | {ratio} | {bound}{verdict} |");
    }
    Ok(ExitCode::from(u8::from(missed)))
}
