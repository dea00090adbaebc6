//! The Kustomize workload in one large unit, or in a large repository. hawser is to be no worse than Flux.

use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;

use super::phases::{self, Figures, Until};
use super::table::{Measure, Results, Row, Unit};
use super::workload::{Dialect, Shape};
use crate::rig::Contender;

const OBJECTS_PER_OVERLAY: usize = 4;
const UNITS_IN_A_REPOSITORY: usize = 20;

pub fn unit(objects: usize) -> Shape {
    Shape {
        is_one_unit: true,
        ..Shape::of(
            Dialect::Kustomizations,
            objects.div_ceil(OBJECTS_PER_OVERLAY),
        )
    }
}

pub fn repository(files: usize) -> Shape {
    Shape {
        other_files: files,
        ..Shape::of(Dialect::Kustomizations, UNITS_IN_A_REPOSITORY)
    }
}

const fn row(phase: &'static str, measures: &'static [Measure<Figures>]) -> Row<Figures, ()> {
    Row {
        phase,
        measures,
        floor: None,
    }
}

#[rustfmt::skip]
const ROWS: &[Row<Figures, ()>] = &[
    row("Cold start until all is ready", &[
        Measure(Unit::Seconds, |it| it.cold_start.seconds, 1.0),
        Measure(Unit::Cpu, |it| it.cold_start.cpu_seconds, 1.0),
    ]),
    row("One overlay changes: it is live", &[
        Measure(Unit::Seconds, |it| it.overlay_live_seconds, 1.0),
        Measure(Unit::Cpu, |it| it.overlay_reported.cpu_seconds, 1.0),
    ]),
    row("The base changes: all is live and ready", &[
        Measure(Unit::Seconds, |it| it.base.seconds, 1.0),
        Measure(Unit::Cpu, |it| it.base.cpu_seconds, 1.0),
    ]),
    row("Peak memory", &[Measure(Unit::Memory, |it| it.peak_mebibytes, 1.0)]),
];

pub async fn run(
    hawser: &Contender,
    flux: Option<&Contender>,
    shape: Shape,
    logs: &Path,
) -> Result<ExitCode> {
    let results = Results {
        rows: ROWS,
        units: shape.units(),
        hawser: phases::measure(hawser, shape, Until::Base, logs).await?,
        floor: None,
        flux: match flux {
            Some(flux) => Some(phases::measure(flux, shape, Until::Base, logs).await?),
            None => None,
        },
    };
    Ok(results.report())
}
