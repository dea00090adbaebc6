//! What a build on the command line may need from outside: remote bases and Helm.

mod fetcher;
mod helm;

use std::sync::OnceLock;

pub use fetcher::Fetcher;
pub use helm::HelmProgram;
use manifest::Diagnostic;
use tokio::runtime::{Builder, Runtime};

/// Starts on first use. Most builds need none, and would take twice as long with one.
#[derive(Default)]
pub struct LazyRuntime(OnceLock<std::io::Result<Runtime>>);

impl LazyRuntime {
    fn block_on<T, E: ToString>(
        &self,
        work: impl Future<Output = Result<T, E>>,
    ) -> Result<T, Diagnostic> {
        match self
            .0
            .get_or_init(|| Builder::new_current_thread().enable_all().build())
        {
            Ok(runtime) => runtime
                .block_on(work)
                .map_err(|error| Diagnostic::new(error.to_string())),
            Err(error) => Err(Diagnostic::new(format!(
                "cannot start the runtime: {error}"
            ))),
        }
    }
}

impl Drop for LazyRuntime {
    fn drop(&mut self) {
        // Dropping the runtime would wait for blocking work, such as a stuck name lookup.
        if let Some(Ok(runtime)) = self.0.take() {
            runtime.shutdown_timeout(std::time::Duration::from_secs(2));
        }
    }
}
