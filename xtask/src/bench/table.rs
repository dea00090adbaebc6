//! Prints the figures as Markdown, and judges them against the targets.

use std::fmt;
use std::process::ExitCode;

/// A workload's figures `F` for each contender, and those of its floor `L`.
pub struct Results<F: 'static, L: 'static> {
    pub rows: &'static [Row<F, L>],
    pub units: usize,
    pub hawser: F,
    pub flux: Option<F>,
    pub floor: Option<L>,
}

#[derive(Clone, Copy)]
pub enum Unit {
    Seconds,
    Cpu,
    Requests,
    Memory,
}

/// A figure, and how many times smaller than Flux's it is to be.
pub struct Measure<F>(pub Unit, pub fn(&F) -> f64, pub f64);

pub struct Row<F: 'static, L> {
    pub phase: &'static str,
    pub measures: &'static [Measure<F>],
    pub floor: Option<fn(&L) -> f64>,
}

pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(0, usize::from)
}

impl Unit {
    pub fn show(self, value: f64) -> String {
        match self {
            Self::Seconds => format!("{value:.2} s"),
            Self::Cpu => format!("{value:.2} CPU-s"),
            Self::Requests => format!("{value:.0} requests"),
            Self::Memory => format!("{value:.0} MiB"),
        }
    }
}

impl<F, L> Results<F, L> {
    fn ratio(&self, Measure(_, figure, _): &Measure<F>) -> Option<f64> {
        Some(figure(self.flux.as_ref()?) / figure(&self.hawser))
    }

    fn is_met(&self, measure: &Measure<F>) -> Option<bool> {
        self.ratio(measure).map(|ratio| ratio >= measure.2)
    }

    /// Prints the table. Fails with 1 if a target is missed.
    pub fn report(&self) -> ExitCode {
        print!("{self}");
        let mut measures = self.rows.iter().flat_map(|row| row.measures);
        let missed = measures.any(|measure| self.is_met(measure) == Some(false));
        ExitCode::from(u8::from(missed))
    }
}

impl<F, L> fmt::Display for Results<F, L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{} units on {} cores.\n", self.units, cores())?;
        writeln!(
            f,
            "| Phase | Flux | hawser | Floor | Flux / hawser | Target | Met |"
        )?;
        writeln!(f, "|---|---|---|---|---|---|---|")?;
        for row in self.rows {
            let cell = |show: &dyn Fn(&Measure<F>) -> Option<String>| {
                let parts: Vec<_> = row.measures.iter().filter_map(show).collect();
                parts.join(", ")
            };
            let figures =
                |of: Option<&F>| cell(&|Measure(unit, figure, _)| Some(unit.show(figure(of?))));
            let floor = row.floor.zip(self.floor.as_ref());
            let floor = floor.map(|(of, floor)| Unit::Seconds.show(of(floor)));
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
