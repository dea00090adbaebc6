//! The Kustomize workload as Applications, beside hawser's own Kustomizations and beside Argo CD.

use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;

use super::phases::{self, Figures, Until};
use super::table::{Unit, cores};
use super::workload::{Dialect, Shape};
use crate::rig::{Argo, Contender};

/// How many times as long as Kustomizations the Applications may take.
const SLOWEST: f64 = 1.2;

struct Row {
    phase: &'static str,
    unit: Unit,
    figure: fn(&Figures) -> f64,
    /// Whether [`SLOWEST`] applies.
    keeps_pace: bool,
    /// How many times smaller than Argo CD's the figure is to be.
    gain: Option<f64>,
}

const fn row(phase: &'static str, unit: Unit, figure: fn(&Figures) -> f64) -> Row {
    Row {
        phase,
        unit,
        figure,
        keeps_pace: false,
        gain: None,
    }
}

impl Row {
    const fn keeping_pace(mut self) -> Self {
        self.keeps_pace = true;
        self
    }

    const fn gaining(mut self, times: f64) -> Self {
        self.gain = Some(times);
        self
    }
}

const ROWS: &[Row] = &[
    row("Cold start until all are synced", Unit::Seconds, |it| {
        it.cold_start.seconds
    })
    .keeping_pace()
    .gaining(8.0),
    row("... its CPU", Unit::Cpu, |it| it.cold_start.cpu_seconds).gaining(40.0),
    row("... its requests", Unit::Requests, |it| {
        it.cold_start.requests as f64
    }),
    row("One overlay changes: it is live", Unit::Seconds, |it| {
        it.overlay_live_seconds
    }),
    row("... and all units report the commit", Unit::Seconds, |it| {
        it.overlay_reported.seconds
    })
    .keeping_pace(),
    row("... its CPU", Unit::Cpu, |it| {
        it.overlay_reported.cpu_seconds
    }),
    row(
        "The base changes: all are live and synced",
        Unit::Seconds,
        |it| it.base.seconds,
    )
    .keeping_pace(),
    row("Restart with an empty disk", Unit::Requests, |it| {
        it.restart.requests as f64
    }),
    row("Peak memory", Unit::Memory, |it| it.peak_mebibytes).gaining(10.0),
];

/// Prints the table. Fails with 1 if a target is missed.
pub async fn run(
    hawser: &Contender,
    argo: Option<&Path>,
    units: usize,
    logs: &Path,
) -> Result<ExitCode> {
    let argo = match argo {
        Some(directory) => Some(Contender::Argo(Argo::find(directory, false).await?)),
        None => None,
    };
    let measure = |contender, dialect, until| {
        phases::measure(contender, Shape::of(dialect, units), until, logs)
    };
    let kustomizations = measure(hawser, Dialect::Kustomizations, Until::Restart).await?;
    let applications = measure(hawser, Dialect::Applications, Until::Restart).await?;
    let argo = match &argo {
        Some(argo) => Some(measure(argo, Dialect::Applications, Until::Base).await?),
        None => None,
    };

    println!("{units} units on {} cores.\n", cores());
    println!(
        "| Phase | Argo CD | Applications | Kustomizations | Argo CD / Applications | Applications / Kustomizations |"
    );
    println!("|---|---|---|---|---|---|");
    let mut missed = false;
    let mut judge = |ratio: f64, target: Option<(String, bool)>| match target {
        None => format!("{ratio:.2}"),
        Some((target, true)) => format!("{ratio:.2} ({target})"),
        Some((target, false)) => {
            missed = true;
            format!("{ratio:.2} ({target}, **missed**)")
        }
    };
    for row in ROWS {
        let (own, other) = ((row.figure)(&applications), (row.figure)(&kustomizations));
        // Argo CD is not restarted.
        let peer = argo.as_ref().map(row.figure).filter(|&it| it > 0.0);
        let gain = peer.map(|peer| {
            let target = row
                .gain
                .map(|least| (format!("at least {least}"), peer / own >= least));
            judge(peer / own, target)
        });
        let pace = row
            .keeps_pace
            .then(|| (format!("at most {SLOWEST}"), own / other <= SLOWEST));
        let cells = [
            row.phase.to_owned(),
            peer.map(|it| row.unit.show(it)).unwrap_or_default(),
            row.unit.show(own),
            row.unit.show(other),
            gain.unwrap_or_default(),
            judge(own / other, pace),
        ];
        println!("| {} |", cells.join(" | "));
    }
    Ok(ExitCode::from(u8::from(missed)))
}
