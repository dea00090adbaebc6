//! The task that keeps one GitRepository's content published and its status true.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use api::condition::READY;
use api::flux::names::SOURCE_GROUP;
use api::flux::{Artifact, GitRepositorySpec, GitRepositoryStatus};
use engine::{Pause, Revision, SourceState};
use jiff::Timestamp;
use manifest::ObjectId;
use serde::Deserialize;
use serde_json::{Value, json};
use source::{GitRequest, Include, Reference, Snapshot, Subscription};
use tokio::sync::watch;

use super::GitRepositories;
use super::artifacts::Content;
use super::request::{Lowering, Secrets};
use super::status::{self, Fetched, Problem};
use crate::conditions;
use crate::flux::{INVALID_SPEC, period, requested_at};
use crate::writer::{Event, Writer};

/// For a failure of our own requests to the cluster. Git's failures have their own backoff.
const RETRY: Duration = Duration::from_secs(5);

struct Following {
    request: GitRequest,
    interval: Duration,
    subscription: Subscription,
    answer: Option<Result<Snapshot, Problem>>,
}

/// The resource as it stands.
struct Wish {
    spec: Result<GitRepositorySpec, String>,
    generation: i64,
    requested_at: Option<Arc<str>>,
    pause: Option<Pause>,
    deleting: bool,
}

impl Wish {
    fn of(object: &Value) -> Self {
        Self {
            spec: GitRepositorySpec::deserialize(&object["spec"]).map_err(|e| e.to_string()),
            generation: object["metadata"]["generation"]
                .as_i64()
                .unwrap_or_default(),
            requested_at: requested_at(object),
            pause: Pause::on(object).filter(|pause| pause.holds_at(Timestamp::now())),
            deleting: !object["metadata"]["deletionTimestamp"].is_null(),
        }
    }
}

pub struct Follower {
    sources: GitRepositories,
    id: ObjectId,
    writer: Writer,
    status: GitRepositoryStatus,
    secrets: Secrets,
    following: Option<Following>,
    handled_request: Option<String>,
    /// Why units cannot use the source, while it has had no content since the start.
    unavailable: Option<String>,
    retry: bool,
}

impl Follower {
    pub fn new(sources: GitRepositories, id: ObjectId, writer: Writer, object: &Value) -> Self {
        let status = GitRepositoryStatus::deserialize(&object["status"]).unwrap_or_default();
        Self {
            handled_request: status.last_handled_reconcile_at.clone(),
            secrets: Secrets::default(),
            following: None,
            unavailable: None,
            retry: false,
            sources,
            id,
            writer,
            status,
        }
    }

    pub async fn run(mut self, mut updates: watch::Receiver<Value>) {
        let mut contents = self.sources.artifacts.changes();
        loop {
            let wish = Wish::of(&updates.borrow_and_update());
            self.retry = false;
            Box::pin(self.pass(&wish)).await;

            let pause_end = wish
                .pause
                .and_then(|pause| pause.remaining(Timestamp::now()));
            let delay = [pause_end, self.retry.then_some(RETRY)]
                .into_iter()
                .flatten()
                .min();
            let includes = wish.spec.is_ok_and(|spec| !spec.include.is_empty());
            let next_answer = async {
                let Some(following) = &mut self.following else {
                    return pending().await;
                };
                following.answer = Some(following.subscription.next().await.map_err(Problem::from));
            };
            tokio::select! {
                () = next_answer => {}
                changed = updates.changed() => if changed.is_err() { return },
                () = self.secrets.changed.notified() => {}
                _ = contents.changed(), if includes => {}
                () = tokio::time::sleep(delay.unwrap_or_default()), if delay.is_some() => {}
            }
        }
    }

    async fn pass(&mut self, wish: &Wish) {
        if wish.deleting {
            // We add no finalizer, having nothing to clean up. Flux may have left its own.
            self.retry = self.writer.release().await.is_err();
            return;
        }
        let no_spec = GitRepositorySpec::default();
        let (spec, result) = match &wish.spec {
            Ok(spec) if spec.suspend || wish.pause.is_some() => {
                self.stand_still(spec).await;
                return self
                    .write(status::suspended(&self.status, wish.generation, wish.pause))
                    .await;
            }
            Ok(spec) => match self.look(spec, wish).await {
                Some(Ok(snapshot)) => (spec, self.publish(spec, snapshot).await),
                Some(Err(problem)) => (spec, Err(problem)),
                None => return,
            },
            Err(error) => (
                &no_spec,
                Err(Problem::stalled(
                    INVALID_SPEC,
                    format!("cannot read the spec: {error}"),
                )),
            ),
        };
        if let Err(problem) = &result {
            self.withhold(&problem.message);
        }
        let mut status = status::next(&self.status, spec, wish.generation, &result);
        status
            .last_handled_reconcile_at
            .clone_from(&self.handled_request);
        let event = self.event_for(&status, &result);
        self.write(status).await;
        if let Some(event) = event.filter(|_| !self.retry || result.is_err()) {
            tracing::info!(source = %self.id, reason = event.reason, detail = event.message, "fetched");
            self.writer.announce(event).await;
        }
    }

    /// `None` while the first answer is still to come.
    async fn look(
        &mut self,
        spec: &GitRepositorySpec,
        wish: &Wish,
    ) -> Option<Result<Snapshot, Problem>> {
        let requested_at = wish.requested_at.as_deref().map(str::to_owned);
        let asked = requested_at.is_some() && requested_at != self.handled_request;
        if asked {
            self.handled_request = requested_at;
        }
        let request = match self.request(spec).await {
            Ok(request) => request,
            Err(problem) => {
                (self.following, self.retry) = (None, true);
                return Some(Err(problem));
            }
        };
        let interval = period(&spec.interval);
        if self
            .following
            .as_ref()
            .is_none_or(|f| (&f.request, f.interval) != (&request, interval))
        {
            let subscription = self.sources.git.follow(request.clone(), interval);
            self.following = Some(Following {
                request,
                interval,
                subscription,
                answer: None,
            });
        }
        let following = self.following.as_mut()?;
        if asked {
            following.answer = Some(
                following
                    .subscription
                    .refresh()
                    .await
                    .map_err(Problem::from),
            );
        }
        following.answer.clone()
    }

    async fn request(&mut self, spec: &GitRepositorySpec) -> Result<GitRequest, Problem> {
        let (sources, namespace) = (&self.sources, &*self.id.namespace);
        Lowering {
            sources,
            namespace,
            secrets: &mut self.secrets,
        }
        .request(spec)
        .await
    }

    /// A suspended source keeps its revision, also when a restart has emptied the disk.
    async fn stand_still(&mut self, spec: &GitRepositorySpec) {
        self.following = None;
        if self.sources.artifacts.get(&self.id).is_some() {
            return;
        }
        let Some(revision) = self.status.artifact.as_ref().map(|a| a.revision.clone()) else {
            return self.withhold("it is suspended, and has never been fetched");
        };
        let restored = async {
            let commit = revision.rsplit([':', '/']).next().map(str::to_owned);
            let reference = Reference {
                commit,
                ..Reference::default()
            };
            // It was verified when it was first fetched.
            let request = GitRequest {
                reference,
                verification: None,
                ..self.request(spec).await?
            };
            let mut snapshot = self.sources.git.fetch(request).await?;
            snapshot.revision = revision;
            self.publish(spec, snapshot).await
        };
        if let Err(problem) = restored.await {
            self.withhold(&problem.message);
            self.retry = true;
        }
    }

    async fn publish(
        &mut self,
        spec: &GitRepositorySpec,
        snapshot: Snapshot,
    ) -> Result<Fetched, Problem> {
        let (snapshot, includes, included) = self.with_includes(spec, snapshot).await?;
        let GitRepositories {
            engine, artifacts, ..
        } = &self.sources;
        let same = |known: &Content| {
            (&known.snapshot.revision, known.snapshot.digest)
                == (&snapshot.revision, snapshot.digest)
        };
        if let Some(artifact) = artifacts
            .get(&self.id)
            .filter(same)
            .and_then(|known| known.artifact)
        {
            return Ok(Fetched {
                snapshot,
                artifact,
                included,
            });
        }
        // Units go first: they read the tree, and have no use for the archive.
        let revision = Revision {
            name: snapshot.revision.as_str().into(),
            digest: snapshot.digest,
            tree: snapshot.tree.clone(),
            generation: 0,
        };
        engine.publish(&self.id, Some(SourceState::Available(revision)));
        let artifact = artifacts.describe(&self.id, &snapshot).await;
        let content = Content {
            snapshot: snapshot.clone(),
            artifact: artifact.clone().ok(),
            includes,
        };
        artifacts.set(&self.id, Some(content));
        Ok(Fetched {
            snapshot,
            artifact: artifact?,
            included,
        })
    }

    async fn with_includes(
        &self,
        spec: &GitRepositorySpec,
        snapshot: Snapshot,
    ) -> Result<(Snapshot, Vec<ObjectId>, Vec<Artifact>), Problem> {
        let (mut parts, mut ids, mut artifacts) = (Vec::new(), Vec::new(), Vec::new());
        for include in &spec.include {
            let id = ObjectId {
                name: include.repository.name.as_str().into(),
                ..self.id.clone()
            };
            let Some(content) = self.sources.artifacts.get(&id) else {
                return Err(Problem::include(format!(
                    "the included {id} has no artifact"
                )));
            };
            if id == self.id || content.includes.contains(&self.id) {
                return Err(Problem::include(format!(
                    "{id} includes this repository in turn"
                )));
            }
            let to = include.to_path.clone().filter(|to| !to.is_empty());
            parts.push(Include {
                snapshot: content.snapshot,
                from: include.from_path.clone().unwrap_or_default(),
                to: to.unwrap_or_else(|| id.name.to_string()),
            });
            ids.extend(content.includes.into_iter().chain([id]));
            artifacts.extend(content.artifact);
        }
        if parts.is_empty() {
            return Ok((snapshot, ids, artifacts));
        }
        let composed = tokio::task::spawn_blocking(move || snapshot.include(&parts)).await;
        let composed =
            composed.map_err(|_| Problem::include("composing the includes failed".into()))?;
        Ok((composed?, ids, artifacts))
    }

    /// Units go on with the last content, as in Flux. Only if there is none do they fail.
    fn withhold(&mut self, cause: &str) {
        let message = format!("source {} is not available: {cause}", self.id);
        if self.sources.artifacts.get(&self.id).is_none()
            && self.unavailable.as_ref() != Some(&message)
        {
            self.sources
                .engine
                .publish(&self.id, Some(SourceState::Unavailable(message.clone())));
            self.unavailable = Some(message);
        }
    }

    fn event_for(
        &self,
        next: &GitRepositoryStatus,
        result: &Result<Fetched, Problem>,
    ) -> Option<Event> {
        let message = |status: &GitRepositoryStatus| {
            conditions::find(&status.conditions, READY).map(|ready| ready.message.clone())
        };
        let message = message(next).filter(|now| Some(now) != message(&self.status).as_ref())?;
        let (reason, annotations) = match result {
            Ok(Fetched { artifact, .. }) => (
                if next.artifact == self.status.artifact {
                    "Succeeded"
                } else {
                    "NewArtifact"
                },
                json!({
                    format!("{SOURCE_GROUP}/revision"): artifact.revision,
                    format!("{SOURCE_GROUP}/digest"): artifact.digest,
                }),
            ),
            Err(problem) => (problem.reason, Value::Null),
        };
        Some(Event {
            warning: result.is_err(),
            reason: reason.to_owned(),
            message,
            annotations,
        })
    }

    async fn write(&mut self, status: GitRepositoryStatus) {
        match self
            .writer
            .set_status(&json!(self.status), &json!(status), false)
            .await
        {
            Ok(()) => self.status = status,
            Err(error) => {
                tracing::warn!(source = %self.id, %error, "cannot save the status");
                self.retry = true;
            }
        }
    }
}
