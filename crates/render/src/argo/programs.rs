//! What a render needs done for it: programs to be run, and random output to be kept.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use manifest::Diagnostic;

use crate::helm::ChartFiles;

/// The argument with which our own program evaluates Jsonnet, from its input to its output.
pub const JSONNET_COMMAND: &str = "evaluate-jsonnet";
pub const JSONNET_MEMORY: usize = 512 << 20;
/// The exit code of an evaluation that needs more.
pub const JSONNET_OUT_OF_MEMORY: i32 = 3;

/// Each call blocks until it is done.
pub trait Programs: Send + Sync {
    /// What `helm template` prints for these values and further arguments.
    fn helm(
        &self,
        chart: &ChartFiles,
        values: &str,
        arguments: &[String],
    ) -> Result<Vec<u8>, Failure>;

    /// Calls [`evaluate_jsonnet`](super::evaluate_jsonnet) where it can be stopped: nothing in the
    /// language bounds its time or memory.
    fn jsonnet(&self, request: Vec<u8>) -> Result<Vec<u8>, Failure>;

    /// What was last kept for this unit. It is as secret as a Secret.
    fn recall(&self) -> Result<Option<Vec<u8>>, Failure>;

    fn keep(&self, content: &[u8]) -> Result<(), Failure>;
}

pub enum Failure {
    /// The same input will fail again.
    Lasting(String),
    Passing(String),
}

/// The calls of one render. Clones share what they have met.
#[derive(Clone)]
pub(super) struct Runs {
    programs: Option<Arc<dyn Programs>>,
    may_pass: Arc<AtomicBool>,
}

impl Runs {
    pub fn new(programs: Option<Arc<dyn Programs>>) -> Self {
        Self {
            programs,
            may_pass: Arc::default(),
        }
    }

    pub fn call<T>(
        &self,
        call: impl FnOnce(&dyn Programs) -> Result<T, Failure>,
    ) -> Result<T, Diagnostic> {
        let none = || Diagnostic::new("Helm and Jsonnet cannot be run here");
        call(self.programs.as_deref().ok_or_else(none)?).map_err(|failure| match failure {
            Failure::Lasting(message) => Diagnostic::new(message),
            Failure::Passing(message) => {
                self.may_pass.store(true, Ordering::Relaxed);
                Diagnostic::new(message)
            }
        })
    }

    pub fn may_pass(&self) -> bool {
        self.may_pass.load(Ordering::Relaxed)
    }
}
