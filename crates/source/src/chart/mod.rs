//! Helm charts: chosen and pulled from a repository, or packaged from the files of a source.
//!
//! All who ask for the same chart share one download, one packaging and one tree.

mod draft;
mod error;
#[cfg(test)]
mod ignore_tests;
mod index;
mod metadata;
mod package;
mod pull;
mod repository;
mod shared;
#[cfg(test)]
mod tests;
mod values;
mod version;

use std::sync::Arc;

pub use error::{ChartError, Stage};
pub use index::Index;
pub use package::{Local, Recipe};
pub use pull::{Choice, Origin};
pub use repository::{IndexFile, Repository};
pub use shared::Held;
use shared::Shared;
use tokio::sync::Semaphore;

use crate::oci::OciDigest;
use crate::{Blob, Files, SourceError, Store};

/// Packaging holds a whole chart in memory, and reading an index keeps a core busy.
const HEAVY_JOBS: usize = 2;

pub struct Chart {
    pub name: String,
    pub version: String,
    /// What `archive` holds: one directory.
    pub files: Files,
    pub archive: Blob,
    /// The values files that were found and merged.
    pub values_files: Vec<String>,
    /// The archive is ours, and not the one that the source has.
    pub packaged: bool,
    /// Held so that the next one who needs them finds them.
    _parts: Vec<Held<Chart>>,
}

/// The files of a chart's unpacked archive, with `Chart.yaml` at the root.
pub fn root_of(archive: &Files) -> Result<Files, SourceError> {
    draft::only_directory(archive)
}

/// Clones share their work.
#[derive(Clone)]
pub struct Charts(Arc<Inner>);

struct Inner {
    store: Store,
    heavy: Semaphore,
    indexes: Shared<Index>,
    /// Of repositories that nobody follows.
    index_files: Shared<IndexFile>,
    tags: Shared<Vec<String>>,
    manifests: Shared<OciDigest>,
    missing: Shared<Vec<metadata::Dependency>>,
    charts: Shared<Chart>,
}

impl Charts {
    pub fn new(store: Store) -> Self {
        Self(Arc::new(Inner {
            store,
            heavy: Semaphore::new(HEAVY_JOBS),
            indexes: Shared::default(),
            index_files: Shared::default(),
            tags: Shared::default(),
            manifests: Shared::default(),
            missing: Shared::default(),
            charts: Shared::default(),
        }))
    }

    async fn heavy<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Store) -> Result<T, ChartError> + Send + 'static,
    ) -> Result<T, ChartError> {
        let _turn = self.0.heavy.acquire().await;
        let store = self.0.store.clone();
        let ended = tokio::task::spawn_blocking(move || work(&store)).await;
        ended.map_err(|cause| Stage::Package.because(SourceError::from(cause)))?
    }
}
