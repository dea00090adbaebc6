//! Prints the figures as Markdown, and judges them against the targets.

use std::fmt;

use super::floor::Floor;
use super::phases::Figures;

pub struct Results {
    pub units: usize,
    pub hawser: Figures,
    pub flux: Option<Figures>,
    pub floor: Floor,
}

#[derive(Clone, Copy)]
enum Unit {
    Seconds,
    Cpu,
    Requests,
    Memory,
}

/// A figure, and how many times smaller than Flux's it is to be.
struct Measure(Unit, fn(&Figures) -> f64, f64);

struct Row {
    phase: &'static str,
    measures: &'static [Measure],
    floor: Option<fn(&Floor) -> f64>,
}

const ROWS: &[Row] = &[
    Row {
        phase: "Cold start until all are ready",
        measures: &[
            Measure(Unit::Seconds, |it| it.cold_start.seconds, 4.0),
            Measure(Unit::Cpu, |it| it.cold_start.cpu_seconds, 20.0),
        ],
        floor: Some(|it| it.cold_start),
    },
    Row {
        phase: "One overlay changes: it is live",
        measures: &[Measure(Unit::Seconds, |it| it.overlay_live_seconds, 40.0)],
        floor: None,
    },
    Row {
        phase: "... and all units report the commit",
        measures: &[
            Measure(Unit::Seconds, |it| it.overlay_reported.seconds, 25.0),
            Measure(Unit::Cpu, |it| it.overlay_reported.cpu_seconds, 50.0),
            Measure(
                Unit::Requests,
                |it| it.overlay_reported.requests as f64,
                15.0,
            ),
        ],
        floor: Some(|it| it.overlay_reported),
    },
    Row {
        phase: "The base changes: all are live and ready",
        measures: &[Measure(Unit::Seconds, |it| it.base.seconds, 12.0)],
        floor: Some(|it| it.base),
    },
    Row {
        phase: "A commit to all of a `dependsOn` chain of ten",
        measures: &[Measure(Unit::Seconds, |it| it.chain.seconds, 50.0)],
        floor: None,
    },
    Row {
        phase: "Restart with an empty disk",
        measures: &[Measure(
            Unit::Requests,
            |it| it.restart.requests as f64,
            40.0,
        )],
        floor: None,
    },
    Row {
        phase: "Peak memory",
        measures: &[Measure(Unit::Memory, |it| it.peak_mebibytes, 5.0)],
        floor: None,
    },
];

impl Unit {
    fn show(self, value: f64) -> String {
        match self {
            Self::Seconds => format!("{value:.2} s"),
            Self::Cpu => format!("{value:.2} CPU-s"),
            Self::Requests => format!("{value:.0} requests"),
            Self::Memory => format!("{value:.0} MiB"),
        }
    }
}

impl Results {
    fn ratio(&self, Measure(_, figure, _): &Measure) -> Option<f64> {
        Some(figure(self.flux.as_ref()?) / figure(&self.hawser))
    }

    fn is_met(&self, measure: &Measure) -> Option<bool> {
        self.ratio(measure).map(|ratio| ratio >= measure.2)
    }

    pub fn misses_a_target(&self) -> bool {
        let mut measures = ROWS.iter().flat_map(|row| row.measures);
        measures.any(|measure| self.is_met(measure) == Some(false))
    }
}

impl fmt::Display for Results {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cores = std::thread::available_parallelism().map_or(0, usize::from);
        writeln!(f, "{} units on {cores} cores.\n", self.units)?;
        writeln!(
            f,
            "| Phase | Flux | hawser | Floor | Flux / hawser | Target | Met |"
        )?;
        writeln!(f, "|---|---|---|---|---|---|---|")?;
        for row in ROWS {
            let cell = |show: &dyn Fn(&Measure) -> Option<String>| {
                let parts: Vec<_> = row.measures.iter().filter_map(show).collect();
                parts.join(", ")
            };
            let figures = |of: Option<&Figures>| {
                cell(&|Measure(unit, figure, _)| Some(unit.show(figure(of?))))
            };
            let floor = row.floor.map(|of| Unit::Seconds.show(of(&self.floor)));
            let cells = [
                row.phase.to_owned(),
                figures(self.flux.as_ref()),
                figures(Some(&self.hawser)),
                floor.unwrap_or_default(),
                cell(&|it| Some(format!("{:.1}×", self.ratio(it)?))),
                cell(&|it| Some(format!("{}×", it.2))),
                cell(&|it| Some(if self.is_met(it)? { "yes" } else { "**no**" }.into())),
            ];
            writeln!(f, "| {} |", cells.join(" | "))?;
        }
        Ok(())
    }
}
