//! Fetches remote bases and files with the user's own Git credentials, each once.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use kustomize::Remote;
use manifest::{Diagnostic, Tree};
use source::{Credentials, Git, GitOptions, GitRequest};

use super::LazyRuntime;

const DOWNLOAD_TIMEOUT: Duration = Duration::from_secs(60);

type Answers<K, T> = Mutex<HashMap<K, Result<Arc<T>, Diagnostic>>>;

pub struct Fetcher {
    repositories: Answers<(String, Option<String>), dyn Tree>,
    files: Answers<String, [u8]>,
    git: OnceLock<Git>,
    runtime: Arc<LazyRuntime>,
}

impl Fetcher {
    pub fn new(runtime: Arc<LazyRuntime>) -> Self {
        Self {
            repositories: Mutex::default(),
            files: Mutex::default(),
            git: OnceLock::new(),
            runtime,
        }
    }

    fn git(&self) -> &Git {
        self.git.get_or_init(|| {
            Git::new(GitOptions {
                allow_local_paths: true,
                ..GitOptions::default()
            })
        })
    }
}

impl Remote for Fetcher {
    fn repository(&self, url: &str, reference: Option<&str>) -> Result<Arc<dyn Tree>, Diagnostic> {
        let fetch = || {
            let request = GitRequest {
                credentials: Credentials::ambient(),
                ..GitRequest::remote_base(url, reference)
            };
            Ok(self.runtime.block_on(self.git().fetch(request))?.tree)
        };
        let mut known = self
            .repositories
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        known
            .entry((url.to_owned(), reference.map(str::to_owned)))
            .or_insert_with(fetch)
            .clone()
    }

    fn file(&self, url: &str) -> Result<Arc<[u8]>, Diagnostic> {
        let download = || {
            self.runtime
                .block_on(self.git().download(url, DOWNLOAD_TIMEOUT))
        };
        let mut known = self.files.lock().unwrap_or_else(PoisonError::into_inner);
        known.entry(url.to_owned()).or_insert_with(download).clone()
    }
}
