//! Why a source has no snapshot: one line, with no credential in it.

use std::io;
use std::path::Path;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SourceErrorKind {
    /// The URL can never work. Only a new request helps.
    InvalidUrl,
    Authentication,
    /// The server is unreachable, or lacks what was asked for.
    Git,
    /// The same, of a server that does not speak Git.
    Remote,
    /// What arrived is malformed, or not what its digest says.
    Content,
    TooLarge,
    Verification,
    /// Our own disk failed.
    Storage,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct SourceError {
    pub kind: SourceErrorKind,
    pub message: String,
}

const MAX_MESSAGE_CHARS: usize = 1000;

impl SourceError {
    /// Messages quote servers and file names, so control characters and excess are cut here.
    pub fn new(kind: SourceErrorKind, message: impl AsRef<str>) -> Self {
        let printable = |c: char| if c.is_control() { ' ' } else { c };
        let chars = message.as_ref().chars().take(MAX_MESSAGE_CHARS);
        Self {
            kind,
            message: chars.map(printable).collect(),
        }
    }

    pub(crate) fn invalid_url(message: impl AsRef<str>) -> Self {
        Self::new(SourceErrorKind::InvalidUrl, message)
    }

    pub(crate) fn authentication(message: impl AsRef<str>) -> Self {
        Self::new(SourceErrorKind::Authentication, message)
    }

    pub(crate) fn git(message: impl AsRef<str>) -> Self {
        Self::new(SourceErrorKind::Git, message)
    }

    pub fn remote(message: impl AsRef<str>) -> Self {
        Self::new(SourceErrorKind::Remote, message)
    }

    pub fn content(cause: impl ToString) -> Self {
        Self::new(SourceErrorKind::Content, cause.to_string())
    }

    pub(crate) fn too_large(message: impl AsRef<str>) -> Self {
        Self::new(SourceErrorKind::TooLarge, message)
    }

    pub(crate) fn verification(message: impl AsRef<str>) -> Self {
        Self::new(SourceErrorKind::Verification, message)
    }

    pub(crate) fn storage(message: impl AsRef<str>) -> Self {
        Self::new(SourceErrorKind::Storage, message)
    }

    /// For `map_err` on a file operation.
    pub(crate) fn at(path: &Path) -> impl Fn(io::Error) -> Self + '_ {
        move |cause| Self::storage(format!("cannot use '{}': {cause}", path.display()))
    }

    pub fn context(self, context: impl std::fmt::Display) -> Self {
        Self::new(self.kind, format!("{context}: {}", self.message))
    }
}

impl From<tokio::task::JoinError> for SourceError {
    fn from(cause: tokio::task::JoinError) -> Self {
        Self::storage(format!("reading the source stopped unexpectedly: {cause}"))
    }
}
