//! Turns the result of a fetch into a GitRepository's status. No client.

use api::condition::{PAUSED, READY, RECONCILING, STALLED, WARNING};
use api::flux::{Artifact, GitRepositorySpec, GitRepositoryStatus};
use engine::{Pause, summarize};
use source::{Snapshot, SourceError, SourceErrorKind};

use crate::conditions::{Conditions, Truth, find};

pub const AUTHENTICATION_FAILED: &str = "AuthenticationFailed";
pub const VERIFICATION_FAILED: &str = "VerificationError";
const ARTIFACT_IN_STORAGE: &str = "ArtifactInStorage";
const SOURCE_VERIFIED: &str = "SourceVerified";
const SUCCEEDED: &str = "Succeeded";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub reason: &'static str,
    pub message: String,
    /// The condition that turns true beside `Ready` turning false.
    pub condition: &'static str,
}

impl Problem {
    pub fn failed(reason: &'static str, message: String) -> Self {
        let condition = if reason == VERIFICATION_FAILED {
            SOURCE_VERIFIED
        } else {
            "FetchFailed"
        };
        Self {
            reason,
            message,
            condition,
        }
    }

    pub fn stalled(reason: &'static str, message: String) -> Self {
        Self {
            reason,
            message,
            condition: STALLED,
        }
    }

    pub fn include(message: String) -> Self {
        Self {
            reason: "NotFound",
            message,
            condition: "IncludeUnavailable",
        }
    }
}

impl From<SourceError> for Problem {
    fn from(SourceError { kind, message }: SourceError) -> Self {
        match kind {
            SourceErrorKind::InvalidUrl => Self::stalled("URLInvalid", message),
            SourceErrorKind::Authentication => Self::failed(AUTHENTICATION_FAILED, message),
            SourceErrorKind::Git | SourceErrorKind::TooLarge => {
                Self::failed("GitOperationFailed", message)
            }
            SourceErrorKind::Verification => Self {
                reason: "InvalidCommitSignature",
                message,
                condition: SOURCE_VERIFIED,
            },
            SourceErrorKind::Storage => Self {
                reason: "StorageOperationFailed",
                message,
                condition: "StorageOperationFailed",
            },
        }
    }
}

pub struct Fetched {
    pub snapshot: Snapshot,
    pub artifact: Artifact,
    pub included: Vec<Artifact>,
}

pub fn next(
    before: &GitRepositoryStatus,
    spec: &GitRepositorySpec,
    generation: i64,
    result: &Result<Fetched, Problem>,
) -> GitRepositoryStatus {
    let mut status = before.clone();
    let mut conditions = Conditions::after(&before.conditions, generation);
    match result {
        Ok(Fetched {
            snapshot,
            artifact,
            included,
        }) => {
            let message = format!("stored artifact for revision '{}'", artifact.revision);
            conditions.set(READY, Truth::True, SUCCEEDED, &message);
            conditions.set(ARTIFACT_IN_STORAGE, Truth::True, SUCCEEDED, &message);
            if !snapshot.verified.is_empty() {
                let message = format!("verified signature of {}", summarize(&snapshot.verified));
                conditions.set(SOURCE_VERIFIED, Truth::True, SUCCEEDED, &message);
            }
            let warnings = summarize(snapshot.warnings.iter().cloned().chain(old_fields(spec)));
            if !warnings.is_empty() {
                conditions.set(WARNING, Truth::True, WARNING, &warnings);
            }
            status.observed_generation = generation;
            status.artifact = Some(keeping_time(artifact, before.artifact.iter()));
            status.included_artifacts = included
                .iter()
                .map(|a| keeping_time(a, before.included_artifacts.iter()))
                .collect();
            status.observed_ignore.clone_from(&spec.ignore);
            status.observed_include.clone_from(&spec.include);
            status.observed_recurse_submodules = spec.recurse_submodules;
            status
                .observed_sparse_checkout
                .clone_from(&spec.sparse_checkout);
            status.source_verification_mode = spec
                .verify
                .as_ref()
                .map(|verify| verify.mode.clone().unwrap_or_else(|| "HEAD".into()));
        }
        Err(Problem {
            reason,
            message,
            condition,
        }) => {
            if *condition == STALLED {
                status.observed_generation = generation;
            } else {
                conditions.set(
                    RECONCILING,
                    Truth::True,
                    "ProgressingWithRetry",
                    "trying again",
                );
            }
            conditions.set(READY, Truth::False, reason, message);
            let truth = if *condition == SOURCE_VERIFIED {
                Truth::False
            } else {
                Truth::True
            };
            conditions.set(condition, truth, reason, message);
            conditions.keep(|type_| type_ == ARTIFACT_IN_STORAGE);
        }
    }
    status.conditions = conditions.list;
    status
}

pub fn suspended(
    before: &GitRepositoryStatus,
    generation: i64,
    pause: Option<Pause>,
) -> GitRepositoryStatus {
    let mut conditions = Conditions::after(&before.conditions, generation);
    conditions.keep(|type_| type_ != PAUSED);
    if let Some(pause) = pause {
        conditions.set(PAUSED, Truth::True, PAUSED, &format!("suspended {pause}"));
    }
    let is_ready = find(&before.conditions, READY).is_some_and(|ready| ready.status == "True");
    let observed_generation = if is_ready {
        generation
    } else {
        before.observed_generation
    };
    GitRepositoryStatus {
        conditions: conditions.list,
        observed_generation,
        ..before.clone()
    }
}

/// After a restart the same artifact is described afresh, and must not look like a new one.
fn keeping_time<'a>(
    artifact: &Artifact,
    mut known: impl Iterator<Item = &'a Artifact>,
) -> Artifact {
    let same = known.find(|k| (&k.revision, &k.digest) == (&artifact.revision, &artifact.digest));
    let last_update_time = same.unwrap_or(artifact).last_update_time.clone();
    Artifact {
        last_update_time,
        ..artifact.clone()
    }
}

fn old_fields(spec: &GitRepositorySpec) -> impl Iterator<Item = String> {
    [
        ("gitImplementation", spec.git_implementation.is_some()),
        ("accessFrom", spec.access_from.is_some()),
    ]
    .into_iter()
    .filter(|(_, set)| *set)
    .map(|(name, _)| format!("spec.{name} has no effect; remove it"))
}
