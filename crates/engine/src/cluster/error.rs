//! Why a request failed, and what that means for trying it again.

use serde_json::Value;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct ApiError {
    /// The HTTP status, or zero if no answer came.
    pub code: u16,
    pub message: String,
}

impl ApiError {
    pub(crate) fn unanswered(cause: &dyn std::error::Error) -> Self {
        let mut root = cause;
        while let Some(source) = root.source() {
            root = source;
        }
        Self::no_answer(root)
    }

    pub(super) fn no_answer(cause: impl std::fmt::Display) -> Self {
        Self {
            code: 0,
            message: format!("no usable answer from the API server: {cause}"),
        }
    }

    pub(crate) fn from_status(code: u16, status: &[u8]) -> Self {
        let parsed: Value = serde_json::from_slice(status).unwrap_or_default();
        let message = match parsed["message"].as_str() {
            Some(message) => message.to_owned(),
            None => format!("the API server answered with status {code}"),
        };
        Self { code, message }
    }

    pub fn is_not_found(&self) -> bool {
        self.code == 404
    }

    /// The URL of the kind is unknown, at this version at least. Any other 404 names an object.
    pub fn is_kind_missing(&self) -> bool {
        self.is_not_found() && !self.message.ends_with("\" not found")
    }

    pub fn is_conflict(&self) -> bool {
        self.code == 409
    }

    pub fn is_forbidden(&self) -> bool {
        self.code == 403
    }

    /// Nothing can be created in a namespace that is being deleted.
    pub fn is_namespace_leaving(&self) -> bool {
        self.message.contains("because it is being terminated")
    }

    /// Whether a write may have been stored all the same.
    pub fn may_have_landed(&self) -> bool {
        self.code == 0 || self.code >= 500
    }

    /// Whether the same request may pass soon with nobody changing it.
    pub fn is_transient(&self) -> bool {
        match self.code {
            0 | 401 | 404 | 408 | 409 | 429 | 502..=504 => true,
            // The server also answers 500 to an object that does not fit its schema.
            500 => !self.message.contains("typed patch object"),
            _ => self.is_namespace_leaving(),
        }
    }
}
