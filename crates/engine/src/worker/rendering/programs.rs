//! Runs Helm and Jsonnet for a render, which is on a thread of its own and waits for them.

use std::io::{self, BufWriter};
use std::sync::Arc;
use std::time::Duration;

use render::argo::{Failure, JSONNET_COMMAND, JSONNET_MEMORY, JSONNET_OUT_OF_MEMORY, Programs};
use render::helm::ChartFiles;
use tokio::runtime::Handle;
use tools::{Output, Run, RunError, Tool};

use super::kept::Kept;
use crate::engine::Shared;
use crate::helm::arguments::CHART_FILE;
use crate::helm::{Runner, job};
use crate::unit::Unit;

const DEADLINE: Duration = Duration::from_secs(90);
/// A program that takes longer lets another unit render meanwhile.
const TURN: Duration = Duration::from_secs(3);
/// Go's words for what is no fault of the chart.
const MACHINE_FAULTS: [&str; 4] = [
    "no space left on device",
    "input/output error",
    "too many open files",
    "cannot allocate memory",
];

pub struct Children {
    pub shared: Arc<Shared>,
    pub unit: Arc<Unit>,
    pub runtime: Handle,
}

impl Children {
    fn runner(&self) -> Result<&Runner, Failure> {
        let none = || Failure::Lasting("this controller runs no programs".to_owned());
        self.shared.helm.as_ref().ok_or_else(none)
    }

    /// The caller holds one of the turns to render.
    fn wait_for<T>(&self, work: impl Future<Output = T>) -> T {
        let Shared {
            renders,
            slow_renders,
            ..
        } = &*self.shared;
        self.runtime.block_on(async {
            let mut work = std::pin::pin!(work);
            let place = async {
                tokio::time::sleep(TURN).await;
                slow_renders.acquire().await
            };
            let _place = tokio::select! {
                done = &mut work => return done,
                place = place => place,
            };
            renders.add_permits(1);
            let done = work.await;
            if let Ok(turn) = renders.acquire().await {
                turn.forget();
            }
            done
        })
    }

    fn run(&self, name: &str, run: Run) -> Result<Output, Failure> {
        let output = self.wait_for(run.deadline(DEADLINE).output());
        output.map_err(|error| match error {
            RunError::TooMuchOutput { limit, .. } => {
                Failure::Lasting(format!("{name} printed more than {} MiB", limit >> 20))
            }
            // The machine may only have been busy.
            RunError::Deadline { .. } => {
                Failure::Passing(format!("{name} did not finish within {DEADLINE:?}"))
            }
            RunError::NotFound { .. } | RunError::Io { .. } => Failure::Passing(error.to_string()),
        })
    }
}

impl Programs for Children {
    fn helm(
        &self,
        chart: &ChartFiles,
        values: &str,
        arguments: &[String],
    ) -> Result<Vec<u8>, Failure> {
        let options = &self.runner()?.options;
        let program = self.wait_for(options.tools.path(Tool::Helm));
        let program = program.map_err(|error| Failure::Passing(error.to_string()))?;
        let lay_out = || {
            let directory = job::directory_in(&options.scratch)?;
            let file = std::fs::File::create(directory.path().join(CHART_FILE))?;
            chart.pack(BufWriter::new(file)).map(|()| directory)
        };
        let directory = lay_out().map_err(|error: io::Error| {
            let scratch = options.scratch.display();
            Failure::Passing(format!("cannot write to {scratch}: {error}"))
        })?;
        let run = job::helm_in(&program, directory.path())
            .args(["template", CHART_FILE, "--values=-"])
            .args(arguments)
            .stdin(values);
        let output = self.run("Helm", run)?;
        if output.status.success() {
            return Ok(output.stdout);
        }
        let said = String::from_utf8_lossy(&output.stderr);
        let said = said.replace("Use --debug flag to render out invalid YAML", "");
        let is_machine_s = !directory.path().join(CHART_FILE).is_file()
            || MACHINE_FAULTS.iter().any(|words| said.contains(words));
        Err(match job::cause_in(&said) {
            Some(cause) if is_machine_s => {
                Failure::Passing(format!("helm template failed: {cause}"))
            }
            Some(cause) => Failure::Lasting(format!("helm template failed: {cause}")),
            None => Failure::Passing(format!("helm template ended with {}", output.status)),
        })
    }

    fn jsonnet(&self, request: Vec<u8>) -> Result<Vec<u8>, Failure> {
        let (ourselves, _) = &self.runner()?.options.post_renderer;
        let run = Run::new(ourselves).arg(JSONNET_COMMAND).stdin(request);
        let output = self.run("Jsonnet", run)?;
        match output.status.code() {
            Some(0) => Ok(output.stdout),
            Some(JSONNET_OUT_OF_MEMORY) => Err(Failure::Lasting(format!(
                "Jsonnet needs more than {} MiB of memory",
                JSONNET_MEMORY >> 20
            ))),
            _ => Err(Failure::Passing(format!(
                "Jsonnet ended with {}; look for code that is nested very deeply",
                output.status
            ))),
        }
    }

    fn recall(&self) -> Result<Option<Vec<u8>>, Failure> {
        self.wait_for(Kept::of(&self.shared, &self.unit).read())
    }

    fn keep(&self, content: &[u8]) -> Result<(), Failure> {
        self.wait_for(Kept::of(&self.shared, &self.unit).write(content))
    }
}
