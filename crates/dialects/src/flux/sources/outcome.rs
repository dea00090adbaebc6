//! What a fetch comes to, in the words of Flux's conditions.

use api::condition::STALLED;
use serde_json::Value;
use source::SourceError;

use super::{Content, Detail};

pub const AUTHENTICATION_FAILED: &str = "AuthenticationFailed";
pub const VERIFICATION_FAILED: &str = "VerificationError";
pub const URL_INVALID: &str = "URLInvalid";
pub const SUCCEEDED: &str = "Succeeded";

pub const FETCH_FAILED: &str = "FetchFailed";
pub const SOURCE_VERIFIED: &str = "SourceVerified";
pub const STORAGE_FAILED: &str = "StorageOperationFailed";

pub enum Outcome {
    /// Something that it waits for is under way. Nothing is written, and nothing is tried again.
    Pending,
    Fetched(Box<Fetched>),
    /// The resource only holds settings for others, and has neither an artifact nor a status.
    Static(Detail),
    /// The resource has no artifact, and has made those of others.
    Produced(Produced),
}

pub struct Produced {
    /// Of the condition `Ready`.
    pub reason: &'static str,
    pub message: String,
    pub event: Option<String>,
    /// As [`Fetched::fields`].
    pub fields: Value,
}

#[derive(Clone)]
pub struct Fetched {
    pub content: Content,
    /// Of the conditions `Ready` and `ArtifactInStorage`.
    pub reason: &'static str,
    pub message: String,
    /// The reason and message of the event for a new artifact, if not `NewArtifact` and `message`.
    pub event: Option<(&'static str, String)>,
    /// The message of the condition `SourceVerified`.
    pub verified: Option<String>,
    pub warnings: Vec<String>,
    /// The kind's own fields of the status. One that is null, false or an empty list is removed.
    pub fields: Value,
}

impl Fetched {
    pub fn new(content: Content) -> Self {
        Self {
            reason: SUCCEEDED,
            message: format!("stored artifact for revision '{}'", content.revision),
            event: None,
            verified: None,
            warnings: Vec::new(),
            fields: Value::Null,
            content,
        }
    }
}

impl From<Fetched> for Outcome {
    fn from(fetched: Fetched) -> Self {
        Self::Fetched(Box::new(fetched))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub reason: &'static str,
    pub message: String,
    /// The condition that reports it beside `Ready`.
    pub condition: &'static str,
    /// Only a change can help, so it is not tried again.
    pub stalls: bool,
    /// The change that would end the stall tells nobody, so each interval looks for it.
    pub polls: bool,
    /// The message of `ArtifactOutdated`, if a new revision is known and could not be stored.
    pub outdated: Option<String>,
    /// A field of the status that moves in spite of it.
    pub field: Option<Box<(&'static str, String)>>,
}

impl Problem {
    pub fn new(condition: &'static str, reason: &'static str, message: String) -> Self {
        Self {
            reason,
            message,
            condition,
            stalls: condition == STALLED,
            polls: false,
            outdated: None,
            field: None,
        }
    }

    pub fn failed(reason: &'static str, message: String) -> Self {
        match reason {
            VERIFICATION_FAILED => Self::new(SOURCE_VERIFIED, reason, message),
            _ => Self::new(FETCH_FAILED, reason, message),
        }
    }

    pub fn stalled(reason: &'static str, message: String) -> Self {
        Self::new(STALLED, reason, message)
    }

    pub fn with_field(mut self, name: &'static str, value: Option<&str>) -> Self {
        self.field = value.map(|value| Box::new((name, value.to_owned())));
        self
    }

    /// Keeps its condition, and adds `Stalled`.
    pub fn stalling(mut self) -> Self {
        self.stalls = true;
        self
    }

    /// For `map_err`: the message is `context: cause`. A failure of our own disk is told apart.
    pub fn during(
        reason: &'static str,
        context: impl std::fmt::Display,
    ) -> impl FnOnce(SourceError) -> Self {
        move |cause| {
            let message = format!("{context}: {cause}");
            match cause.kind {
                source::SourceErrorKind::Storage => Self::storage(message),
                _ => Self::failed(reason, message),
            }
        }
    }

    pub fn workload_identity(provider: &str) -> Self {
        let message = format!(
            "this version of hawser does not support the workload identity of spec.provider \
             {provider}; name a Secret with credentials in spec.secretRef"
        );
        Self::stalled(crate::spec::UNSUPPORTED_FIELD, message)
    }

    pub fn storage(message: String) -> Self {
        Self::new(STORAGE_FAILED, STORAGE_FAILED, message)
    }
}
