//! Serves Flux's GitRepository as a source.

mod include;
mod request;

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use api::flux::GitRepositorySpec;
use api::own::history::Commit;
use engine::cluster::Resource;
use engine::summarize;
use include::Composed;
use serde_json::json;
use source::{GitRequest, Reference, Snapshot, SourceError, SourceErrorKind, Subscription};

use super::sources::{
    self, AUTHENTICATION_FAILED, Content, Fetched, Look, Outcome, Problem, SOURCE_VERIFIED,
    SourceKind, URL_INVALID,
};
use crate::spec::period;

#[derive(Clone)]
pub struct GitRepositories(pub source::Git);

pub struct Following {
    request: GitRequest,
    interval: Duration,
    subscription: Subscription,
    answer: Option<Result<Snapshot, SourceError>>,
}

impl SourceKind for GitRepositories {
    type Spec = GitRepositorySpec;
    type State = Option<Following>;

    fn resource() -> Resource {
        sources::resource("GitRepository", "gitrepositories")
    }

    /// The poll of the repository has the timer, and shares it among all who follow that.
    fn interval(_: &GitRepositorySpec) -> Option<Duration> {
        None
    }

    async fn fetch(
        &self,
        spec: &GitRepositorySpec,
        state: &mut Option<Following>,
        look: &mut Look<'_>,
    ) -> Result<Outcome, Problem> {
        let known = state.take();
        let request = request::lower(&self.0, spec, look).await?;
        if let Some(revision) = look.pinned {
            let snapshot = self.fetch_again(request, revision).await?;
            return Ok(describe(spec, include::compose(spec, snapshot, look).await?).into());
        }
        let interval = period(&spec.interval);
        let known = known.filter(|f| (&f.request, f.interval) == (&request, interval));
        let following = state.insert(known.unwrap_or_else(|| Following {
            subscription: self.0.follow(request.clone(), interval),
            request,
            interval,
            answer: None,
        }));
        if look.asked {
            following.answer = Some(following.subscription.refresh().await);
        }
        let Some(answer) = following.answer.clone() else {
            return Ok(Outcome::Pending);
        };
        let composed = include::compose(spec, answer.map_err(problem)?, look).await?;
        Ok(describe(spec, composed).into())
    }

    async fn changed(state: &mut Option<Following>) {
        match state {
            Some(following) => following.answer = Some(following.subscription.next().await),
            None => pending().await,
        }
    }
}

impl GitRepositories {
    async fn fetch_again(&self, request: GitRequest, revision: &str) -> Result<Snapshot, Problem> {
        let request = GitRequest {
            reference: Reference {
                commit: revision.rsplit([':', '/']).next().map(str::to_owned),
                ..Reference::default()
            },
            // It was verified when it was first fetched.
            verification: None,
            ..request
        };
        let mut snapshot = self.0.fetch(request).await.map_err(problem)?;
        revision.clone_into(&mut snapshot.revision);
        Ok(snapshot)
    }
}

fn describe(spec: &GitRepositorySpec, composed: Composed) -> Fetched {
    let snapshot = &composed.snapshot;
    let commit = snapshot.revision.rsplit(':').next().unwrap_or_default();
    let content = Content {
        revision: snapshot.revision.clone(),
        files: snapshot.files(),
        file_name: format!("{commit}.tar.gz"),
        commit: commit_of(snapshot),
        detail: Some(composed.detail),
        ..Content::default()
    };
    let verified = Some(&snapshot.verified).filter(|signed| !signed.is_empty());
    let mode = (spec.verify.as_ref()).map(|verify| verify.mode.as_deref().unwrap_or("HEAD"));
    Fetched {
        verified: verified.map(|signed| format!("verified signature of {}", summarize(signed))),
        warnings: (snapshot.warnings.iter().cloned().chain(old_fields(spec))).collect(),
        fields: json!({
            "includedArtifacts": composed.included,
            "observedIgnore": spec.ignore,
            "observedInclude": spec.include,
            "observedRecurseSubmodules": spec.recurse_submodules,
            "observedSparseCheckout": spec.sparse_checkout,
            "sourceVerificationMode": mode,
        }),
        ..Fetched::new(content)
    }
}

pub fn commit_of(snapshot: &Snapshot) -> Option<Arc<Commit>> {
    let commit = snapshot.commit.clone()?;
    Some(Arc::new(Commit {
        id: commit.id,
        author: commit.author,
        subject: commit.subject,
    }))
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

fn problem(SourceError { kind, message }: SourceError) -> Problem {
    match kind {
        SourceErrorKind::InvalidUrl => Problem::stalled(URL_INVALID, message),
        SourceErrorKind::Authentication => Problem::failed(AUTHENTICATION_FAILED, message),
        SourceErrorKind::Git
        | SourceErrorKind::Remote
        | SourceErrorKind::Content
        | SourceErrorKind::TooLarge => Problem::failed("GitOperationFailed", message),
        SourceErrorKind::Verification => {
            Problem::new(SOURCE_VERIFIED, "InvalidCommitSignature", message)
        }
        SourceErrorKind::Storage => Problem::storage(message),
    }
}
