//! Shows a download on stderr: a bar on a terminal, and one line anywhere else.

use std::io::{self, Write};
use std::sync::LazyLock;

use indicatif::{HumanBytes, MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};

use super::Package;

/// Shared, so that downloads which run side by side get a row each.
static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

pub(super) struct Progress(ProgressBar);

impl Progress {
    pub(super) fn start(package: &Package) -> Self {
        let names: Vec<_> = package.tools.iter().map(|tool| tool.name()).collect();
        let what = format!("Fetching {} {}", names.join(" and "), package.version);
        if BARS.is_hidden() {
            // A closed stderr is no reason to fail.
            let _ = writeln!(io::stderr(), "{what} ({})", HumanBytes(package.size));
            return Self(ProgressBar::hidden());
        }
        let style = ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes}")
            .unwrap_or_else(|_| ProgressStyle::default_bar());
        let bar = ProgressBar::new(package.size)
            .with_style(style)
            .with_message(what)
            .with_finish(ProgressFinish::AndClear);
        let bar = BARS.add(bar);
        bar.tick();
        Self(bar)
    }

    pub(super) fn set(&self, bytes: u64) {
        self.0.set_position(bytes);
    }
}
