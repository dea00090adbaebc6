//! Why a control plane did not start, or stopped.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tools::{Tool, ToolError};

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(transparent)]
    Tool(#[from] ToolError),
    #[error("the local cluster needs a data directory")]
    NoDataDir,
    #[error(
        "the local cluster in {} is already running{}; stop it, or use another data directory",
        dir.display(),
        holder.map(|pid| format!(" in process {pid}")).unwrap_or_default()
    )]
    InUse { dir: PathBuf, holder: Option<u32> },
    #[error(
        "the local cluster in {} has data format {found:?}, which this hawser does not know; \
         use the hawser that made it, or delete the directory to start afresh",
        dir.display()
    )]
    Format { dir: PathBuf, found: String },
    #[error(
        "{} is not part of a local cluster, and would be overwritten; use an empty data directory",
        path.display()
    )]
    Foreign { path: PathBuf },
    #[error("cannot use {}: {cause}", path.display())]
    File { path: PathBuf, cause: io::Error },
    #[error("cannot find free ports on 127.0.0.1: {0}")]
    Ports(io::Error),
    #[error("cannot start {server}: {cause}")]
    Spawn { server: Tool, cause: io::Error },
    #[error("cannot make a client for the local cluster: {0}")]
    Client(String),
    #[error(transparent)]
    Stopped(#[from] Stopped),
    #[error("{server} was not ready within {deadline:?}; {} ends with:\n{log_tail}", log.display())]
    NotReady {
        server: Tool,
        deadline: Duration,
        log: PathBuf,
        log_tail: String,
    },
}

#[derive(Debug, Clone, thiserror::Error)]
pub enum Stopped {
    #[error("the local cluster was stopped")]
    OnRequest,
    #[error(transparent)]
    Died(Death),
}

/// A server that ended without being told to.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{server} ended ({cause}); {} ends with:\n{log_tail}", log.display())]
pub struct Death {
    pub server: Tool,
    /// Its exit status or signal.
    pub cause: String,
    pub log: PathBuf,
    pub log_tail: String,
}

impl StartError {
    pub(super) fn at(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::File {
            path: path.to_owned(),
            cause,
        }
    }

    pub(super) fn is_port_race(&self) -> bool {
        matches!(self, Self::Stopped(Stopped::Died(death))
            if death.log_tail.contains("address already in use"))
    }
}
