//! Why there is no chart, and at which step.

use std::fmt::Display;

use crate::{SourceError, SourceErrorKind};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// The name, the version or the path leads to no chart.
    Reference,
    Pull,
    Authentication,
    Verification,
    ValuesFiles,
    Dependency,
    Package,
    /// Our own disk failed.
    Storage,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct ChartError {
    pub stage: Stage,
    pub message: String,
}

impl Stage {
    pub fn error(self, message: impl Display) -> ChartError {
        self.because(SourceError::content(message))
    }

    pub(super) fn because(self, cause: SourceError) -> ChartError {
        let stage = match (self, cause.kind) {
            (_, SourceErrorKind::Storage) => Self::Storage,
            (Self::Pull, SourceErrorKind::Authentication) => Self::Authentication,
            _ => self,
        };
        let message = cause.message;
        ChartError { stage, message }
    }
}

impl From<ChartError> for SourceError {
    fn from(ChartError { stage, message }: ChartError) -> Self {
        let kind = match stage {
            Stage::Authentication => SourceErrorKind::Authentication,
            Stage::Verification => SourceErrorKind::Verification,
            Stage::Storage => SourceErrorKind::Storage,
            Stage::Pull => SourceErrorKind::Remote,
            Stage::Reference | Stage::ValuesFiles | Stage::Dependency | Stage::Package => {
                SourceErrorKind::Content
            }
        };
        Self { kind, message }
    }
}

impl ChartError {
    pub(super) fn in_dependency(self, name: &str) -> Self {
        let stage = match self.stage {
            Stage::Storage => Stage::Storage,
            _ => Stage::Dependency,
        };
        stage.error(format_args!("cannot add the dependency '{name}': {self}"))
    }
}
