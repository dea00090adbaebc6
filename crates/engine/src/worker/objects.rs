//! What a worker remembers of each object that it manages or waits for.

use std::collections::HashMap;
use std::sync::Arc;

use futures::{StreamExt, stream};
use manifest::{Digest, Hasher, ObjectId};
use tokio::sync::Notify;

use super::pacing::{Backoff, Fight};
use crate::cluster::{Api, ApiError, Resource};
use crate::desired::Desired;
use crate::driver::{CONCURRENCY, Refusal};
use crate::engine::Shared;
use crate::guard;
use crate::live::{Live, Seen, Tracked};
use crate::plan::Applied;
use crate::report::Delivery;
use crate::unit::Unit;

pub struct Managed {
    pub tracked: Tracked,
    pub applied: Option<Applied>,
    /// The state in which a dry run found it to differ, while no operation was to write it.
    pub differs: Option<Box<Applied>>,
    /// Not written at present, and so not part of the seal.
    pub left_alone: bool,
    pub setback: Option<Box<Setback>>,
    pub guarded: Option<Box<Guarded>>,
    pub fight: Fight,
    /// The autoscaler whose count we last undid, and the content that made us.
    pub autoscaler: Option<Box<(ObjectId, Digest)>>,
}

/// A write that did not go through. It stands while neither side of the object changes.
pub struct Setback {
    pub digest: Digest,
    pub uid: Option<Arc<str>>,
    pub refusal: Refusal,
    pub backoff: Backoff,
}

/// A write that the guard has a say in, as it was found for this content.
pub struct Guarded {
    pub digest: Digest,
    pub uid: Option<Arc<str>>,
    pub need: Need,
}

pub enum Need {
    /// Creating or updating it. The stamp is that of the live object.
    Write(Box<guard::Step>, Option<Digest>),
    Replacement,
    /// It has been deleted for a replacement, which covers creating it again.
    Recreation,
}

impl Managed {
    pub fn need_for(&self, object: &Desired) -> Option<&Need> {
        let guarded = self
            .guarded
            .as_deref()
            .filter(|it| it.digest == object.digest)?;
        let stamp = self.tracked.live().seen().map(|seen| seen.stamp);
        let stands = match &guarded.need {
            Need::Write(_, then) => guarded.uid == self.uid() && *then == stamp,
            Need::Replacement => guarded.uid == self.uid(),
            Need::Recreation => self.uid().is_none() || guarded.uid == self.uid(),
        };
        stands.then_some(&guarded.need)
    }

    pub fn is_being_replaced(&self, object: &Desired) -> bool {
        let need = self.need_for(object);
        self.uid().is_some() && matches!(need, Some(Need::Replacement | Need::Recreation))
    }

    /// The live object is now as rendered.
    pub fn settle(&mut self, object: &Desired, seen: &Seen) {
        self.applied = Some(Applied::new(object, seen));
        (self.setback, self.guarded, self.differs) = (None, None, None);
    }

    pub fn note_need(&mut self, object: &Desired, need: Need) {
        let (digest, uid) = (object.digest, self.uid());
        self.guarded = Some(Box::new(Guarded { digest, uid, need }));
    }

    pub fn uid(&self) -> Option<Arc<str>> {
        self.tracked.live().seen().map(|seen| seen.uid.clone())
    }

    pub fn setback_for(&self, object: &Desired) -> Option<&Setback> {
        let setback = self.setback.as_deref()?;
        (setback.digest == object.digest && setback.uid == self.uid()).then_some(setback)
    }
}

pub struct Objects {
    shared: Arc<Shared>,
    waker: Arc<Notify>,
    unit: Arc<Unit>,
    pub managed: HashMap<ObjectId, Managed>,
}

impl Objects {
    pub fn new(shared: Arc<Shared>, waker: Arc<Notify>, unit: Arc<Unit>) -> Self {
        Self {
            shared,
            waker,
            unit,
            managed: HashMap::new(),
        }
    }

    /// Returns whether the unit has another way to its cluster, so that nothing is tracked now.
    pub fn follow_spec(&mut self, unit: &Arc<Unit>) -> bool {
        if Arc::ptr_eq(&self.unit, unit) {
            return false;
        }
        let old = std::mem::replace(&mut self.unit, unit.clone());
        let has_moved = !Arc::ptr_eq(self.shared.cluster_of(&old), self.shared.cluster_of(unit));
        if has_moved {
            self.managed.clear();
        }
        let is_marked_anew = old.treatment_id() != unit.treatment_id();
        for (id, managed) in &mut self.managed {
            managed.tracked.judge_by(unit.policy.health_rule(&id.kind));
            if is_marked_anew {
                (managed.applied, managed.differs) = (None, None);
            }
        }
        has_moved
    }

    pub fn live(&self, id: &ObjectId) -> Live {
        self.managed
            .get(id)
            .map(|managed| managed.tracked.live())
            .unwrap_or_default()
    }

    pub fn track(&mut self, resource: &Arc<Resource>, id: &ObjectId) {
        if self
            .managed
            .get(id)
            .is_none_or(|managed| managed.tracked.resource() != resource)
        {
            let mut tracked =
                self.shared
                    .cluster_of(&self.unit)
                    .live
                    .track(resource, id, &self.waker);
            tracked.judge_by(self.unit.policy.health_rule(&id.kind));
            let managed = Managed {
                tracked,
                applied: None,
                differs: None,
                left_alone: false,
                setback: None,
                guarded: None,
                fight: Fight::default(),
                autoscaler: None,
            };
            self.managed.insert(id.clone(), managed);
        }
    }

    /// Returns the id in the kind's scope, or `None` if the server does not have the kind.
    pub async fn track_any_version(
        &mut self,
        id: &ObjectId,
        version: &str,
    ) -> Result<Option<ObjectId>, ApiError> {
        if self.managed.contains_key(id) {
            return Ok(Some(id.clone()));
        }
        let Some(resource) = self
            .shared
            .cluster_of(&self.unit)
            .discovery
            .at_any_version(&id.kind, version)
            .await?
        else {
            return Ok(None);
        };
        let id = if resource.namespaced {
            id.clone()
        } else {
            without_namespace(id)
        };
        if !self.managed.contains_key(&id) {
            self.track(&resource, &id);
        }
        Ok(Some(id))
    }

    /// Makes the live state of the objects known.
    pub async fn learn<'a>(
        &self,
        ids: impl Iterator<Item = &'a ObjectId>,
        api: &Api,
    ) -> Result<(), String> {
        let unknown = ids
            .filter_map(|id| self.managed.get(id))
            .filter(|m| !m.tracked.is_known());
        let reads: Vec<_> = unknown
            .map(|managed| learn(&managed.tracked, api))
            .collect();
        let results: Vec<_> = stream::iter(reads).buffered(CONCURRENCY).collect().await;
        results.into_iter().collect()
    }

    /// Returns whether the server has stopped serving some kind at the version that we track.
    pub fn forget_vanished_kinds(&mut self) -> bool {
        let before = self.managed.len();
        (self.managed).retain(|_, managed| !managed.tracked.kind_has_vanished());
        self.managed.len() < before
    }

    pub fn forget_setbacks(&mut self) {
        for managed in self.managed.values_mut() {
            (managed.setback, managed.fight) = (None, Fight::default());
            managed
                .guarded
                .take_if(|it| !matches!(it.need, Need::Recreation));
        }
    }

    pub fn delivery(&self, rendered: &[Desired]) -> Delivery {
        let mut digest = Hasher::default();
        for object in rendered {
            digest.part(object.id.to_string());
            if !object.id.kind.is("", "Secret") {
                digest.part(object.digest);
            } else if let Some(uid) = self.managed.get(&object.id).and_then(Managed::uid) {
                // Only those who may read the Secret know its UID, so only they can test a guess.
                digest.part(&*uid).part(object.digest);
            }
        }
        let applied = |object: &Desired| {
            self.managed
                .get(&object.id)
                .filter(|managed| !managed.left_alone)?
                .applied
                .clone()
        };
        Delivery {
            digest: digest.finish(),
            seal: seal(&self.unit, rendered, applied),
        }
    }

    /// Takes the live objects as applied if the last run sealed exactly this state.
    pub fn resume(&mut self, rendered: &[Desired], ours: &[&Desired], stored_seal: &str) -> bool {
        let as_live = |object: &&Desired| {
            Some((
                object.id.clone(),
                Applied::new(object, self.live(&object.id).seen()?),
            ))
        };
        let records: HashMap<ObjectId, Applied> = ours.iter().filter_map(as_live).collect();
        if seal(&self.unit, rendered, |object| {
            records.get(&object.id).cloned()
        })
        .to_string()
            != stored_seal
        {
            return false;
        }
        for (id, applied) in records {
            self.managed
                .entry(id)
                .and_modify(|managed| managed.applied = Some(applied));
        }
        true
    }
}

async fn learn(tracked: &Tracked, api: &Api) -> Result<(), String> {
    tracked
        .learn(api)
        .await
        .map_err(|error| format!("cannot read {}: {error}", tracked.id()))
}

/// The id as the server has it. `None` if it needs a namespace, and there is none to give it.
pub fn in_scope(id: &ObjectId, namespaced: bool, default: Option<&Arc<str>>) -> Option<ObjectId> {
    Some(match (namespaced, id.namespace.is_empty()) {
        (false, _) => without_namespace(id),
        (true, false) => id.clone(),
        (true, true) => ObjectId {
            namespace: default?.clone(),
            ..id.clone()
        },
    })
}

pub fn without_namespace(id: &ObjectId) -> ObjectId {
    ObjectId {
        namespace: "".into(),
        ..id.clone()
    }
}

/// This digest is stored. Changing what enters it costs each unit one round of dry runs.
fn seal(
    unit: &Unit,
    rendered: &[Desired],
    applied: impl Fn(&Desired) -> Option<Applied>,
) -> Digest {
    let mut seal = Hasher::default();
    if let Some(treatment) = unit.treatment_id() {
        seal.part(treatment);
    }
    for object in rendered {
        if let Some(Applied { digest, uid, stamp }) = applied(object) {
            seal.part(object.id.to_string())
                .part(digest)
                .part(&*uid)
                .part(stamp);
        }
    }
    seal.finish()
}
