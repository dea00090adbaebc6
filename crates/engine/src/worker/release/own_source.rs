//! Keeps the source that a release makes for itself.

use std::ops::ControlFlow::Continue;
use std::sync::Arc;

use manifest::{Digest, ObjectId};
use serde_json::Value;
use tokio::sync::Notify;

use super::Releasing;
use crate::cluster::{Api, Patch};
use crate::driver;
use crate::engine::Shared;
use crate::guard::{Cause, Verdict};
use crate::health::Health;
use crate::helm::Release;
use crate::live::{Seen, Tracked, owned_part};
use crate::report::{Outcome, Phase};
use crate::unit::{HealthRule, Unit};
use crate::worker::pass::{Flow, Pass};

pub struct OwnSource {
    tracked: Tracked,
    manager: &'static str,
    /// The rule and the generation of our last write, which the server may have respelled.
    written: Option<(Digest, i64)>,
}

/// Ready while what we own of the object is what we would apply.
struct AsApplied {
    object: Value,
    manager: &'static str,
}

impl HealthRule for AsApplied {
    fn id(&self) -> Digest {
        Digest::of(self.object.to_string())
    }

    fn assess(&self, live: &Value) -> Health {
        let ours = owned_part(live, self.manager);
        let parts = ["/spec", "/metadata/labels", "/metadata/annotations"];
        if parts
            .iter()
            .all(|part| ours.pointer(part) == self.object.pointer(part))
        {
            Health::Ready
        } else {
            Health::Progressing("differs".into())
        }
    }
}

pub(super) async fn track(
    shared: &Shared,
    id: &ObjectId,
    version: &str,
    waker: &Arc<Notify>,
) -> Result<Tracked, String> {
    match shared
        .local
        .discovery
        .at_any_version(&id.kind, version)
        .await
    {
        Ok(Some(resource)) => Ok(shared.local.live.track(&resource, id, waker)),
        Ok(None) => Err(api::advice::kind_is_missing(&id.kind.kind)),
        Err(error) => Err(format!("cannot read {id}: {error}")),
    }
}

impl Releasing {
    pub(super) async fn track_own_source(
        &mut self,
        shared: &Shared,
        unit: &Unit,
        release: &Release,
        waker: &Arc<Notify>,
    ) -> Result<Option<(&mut OwnSource, Digest)>, String> {
        let wanted =
            (release.own_source.as_ref()).and_then(|object| Some((object, ObjectId::of(object)?)));
        let (Some((object, id)), Some(how)) = (wanted, &unit.conventions.source_objects) else {
            self.own_source = None;
            return Ok(None);
        };
        let source = match self.own_source.take().filter(|own| *own.tracked.id() == id) {
            Some(source) => source,
            None => OwnSource {
                tracked: track(shared, &id, how.version, waker).await?,
                manager: how.field_manager,
                written: None,
            },
        };
        let rule: Arc<dyn HealthRule> = Arc::new(AsApplied {
            object: object.clone(),
            manager: source.manager,
        });
        let source = self.own_source.insert(source);
        source.tracked.judge_by(Some(&rule));
        Ok(Some((source, rule.id())))
    }
}

impl OwnSource {
    /// Returns the generation that has this spec.
    async fn apply(
        &mut self,
        api: &Api,
        object: &Value,
        rule: Digest,
        owner: &[(String, String)],
    ) -> Result<i64, String> {
        let failed = |error| format!("cannot apply {}: {error}", self.tracked.id());
        self.tracked.learn(api).await.map_err(failed)?;
        let is_another_s = |seen: &Arc<Seen>| {
            owner
                .iter()
                .any(|(key, ours)| seen.marks.label(key).is_some_and(|theirs| theirs != ours))
        };
        if self.tracked.live().seen().is_some_and(is_another_s) {
            return Err(format!(
                "{} belongs to another release; rename one of them",
                self.tracked.id()
            ));
        }
        let is_as_applied = self.tracked.health() == Some(Health::Ready);
        if let Some(seen) = self.tracked.live().seen()
            && (is_as_applied || self.written == Some((rule, seen.generation)))
        {
            return Ok(seen.generation);
        }
        let (path, body) = (self.tracked.path(), object.to_string().into());
        let answer = api
            .patch(&path, Patch::Apply, self.manager, body)
            .await
            .map_err(failed)?;
        let generation = self.tracked.record(&answer).generation;
        self.written = Some((rule, generation));
        Ok(generation)
    }
}

impl Pass<'_> {
    /// Returns the generation of the unit's own source, if it has one.
    pub(super) async fn sync_own_source(
        &mut self,
        state: &mut Releasing,
        release: &Release,
    ) -> Flow<Option<i64>> {
        let wanted = release.own_source.as_ref().and_then(ObjectId::of);
        if self.memory.record.own_source != wanted {
            self.remove_own_source(state).await?;
            self.memory.record.own_source = wanted;
            // So that deleting the unit would find it.
            self.save_first(Outcome::Applying("Fulfilling prerequisites".to_owned()))
                .await?;
        }
        let tracked = state
            .track_own_source(self.shared, self.unit, release, self.waker)
            .await;
        let applied = match (tracked, &release.own_source) {
            (Ok(Some((source, rule))), Some(object)) => source
                .apply(&self.shared.api, object, rule, &self.unit.owner_labels)
                .await
                .map(Some),
            (tracked, _) => tracked.map(|_| None),
        };
        self.or_retry(Phase::Source, applied)
    }

    pub(super) async fn remove_own_source(&mut self, state: &mut Releasing) -> Flow {
        let (shared, unit, waker) = (self.shared, self.unit, self.waker);
        let made = self.memory.record.own_source.clone();
        let (Some(id), Some(how)) = (made, &unit.conventions.source_objects) else {
            return Continue(());
        };
        let removing = async {
            let tracked = track(shared, &id, how.version, waker).await?;
            let removing = async {
                tracked.learn(&shared.api).await?;
                let verdict = Verdict::on_generated(unit, &tracked);
                driver::remove(&shared.api, &tracked, unit, Cause::Prune, verdict).await
            };
            (removing.await).map_err(|error| format!("cannot delete {id}: {error}"))
        };
        let removed = removing.await;
        self.or_retry(Phase::Prune, removed)?;
        (state.own_source, self.memory.record.own_source) = (None, None);
        Continue(())
    }
}
