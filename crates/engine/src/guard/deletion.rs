//! Turns a batch of objects that are to go into steps, and gives permits for those admitted.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use manifest::{Digest, Hasher, ObjectId};
use serde_json::Value;
use tokio::time::Instant;

use super::hearing::Hearing;
use super::permit::{Cause, Permit, Protection, protection};
use super::reach::{Found, Survey};
use super::step::{Action, Casualty, Step, Subject};
use super::{Mode, concerns, weakening};
use crate::cluster::ApiError;
use crate::desired::is_built_in;
use crate::graph::Fate;
use crate::helm::revision::RESOURCE_POLICY;
use crate::live::{Seen, Tracked};
use crate::marks::{Marks, Pause};
use crate::unit::Unit;

const FIRST_SECOND_LOOK: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct Doomed {
    pub id: ObjectId,
    /// Where it is deleted.
    pub path: String,
    pub seen: Arc<Seen>,
    pub cause: Cause,
    /// What the caller knows against deleting it.
    pub concern: Option<String>,
    /// For a Namespace: a unit in it, or something that one wants there.
    pub resident: Option<ObjectId>,
}

#[derive(Debug)]
pub enum Verdict {
    Allow(Permit),
    /// Not ours to delete, now or later.
    Keep,
    /// Someone has deleted it already.
    Terminating,
    Paused(Pause),
    /// Held or denied. The hearing says why.
    Stopped,
}

impl Verdict {
    /// On a record that we made for the unit and that holds no data, such as a chart's source.
    pub fn on_generated(unit: &Unit, tracked: &Tracked) -> Self {
        let (live, now) = (tracked.live(), Timestamp::now());
        let is_free =
            |seen: &&Arc<Seen>| protection(unit, tracked.id(), seen, Cause::Prune, now).is_none();
        (live.seen().filter(is_free)).map_or(Self::Keep, |seen| {
            Self::Allow(Permit::new(tracked.path(), seen))
        })
    }
}

/// The steps that are stopped, by their objects' UIDs, so that a pass over a held unit sends no
/// request.
#[derive(Default)]
pub struct Examined(HashMap<Arc<str>, Finding>);

struct Finding {
    step: Step,
    /// Names the objects that were to go with it.
    batch: Digest,
    since: Instant,
    /// When to look again at what it would take along, of which no watch tells us.
    stale_at: Option<Instant>,
    is_in_use: bool,
}

impl Examined {
    pub fn stale_at(&self) -> Option<Instant> {
        let in_use = self.0.values().filter(|finding| finding.is_in_use);
        in_use.filter_map(|finding| finding.stale_at).min()
    }

    /// Forgets what the pass before did not ask for.
    pub fn begin_pass(&mut self) {
        self.0
            .retain(|_, finding| std::mem::take(&mut finding.is_in_use));
    }
}

impl Hearing {
    /// Returns a verdict for each. They are judged together, since one may contain another.
    pub async fn judge(
        &mut self,
        batch: &[Doomed],
        examined: &mut Examined,
    ) -> Result<Vec<Verdict>, String> {
        let protect = |it: &Doomed| protection(&self.unit, &it.id, &it.seen, it.cause, self.now);
        let protections: Vec<Option<Protection>> = batch.iter().map(protect).collect();
        let going = batch
            .iter()
            .zip(&protections)
            .filter(|(_, it)| it.is_none());
        let going: Vec<&Doomed> = going.map(|(doomed, _)| doomed).collect();
        let mut digest = Hasher::default();
        for doomed in &going {
            digest.part(&*doomed.seen.uid).part(doomed.cause.content());
        }
        let (digest, now) = (digest.finish(), Instant::now());
        let (shared, listed) = (self.shared.clone(), going.iter().map(|it| &it.id).collect());
        let (mut survey, mut verdicts) = (Survey::new(&shared), Vec::new());
        for (doomed, protection) in batch.iter().zip(protections) {
            let foregone = match protection {
                Some(Protection::Keep) => Some(Verdict::Keep),
                _ if doomed.seen.terminating => Some(Verdict::Terminating),
                Some(Protection::Paused(pause)) => Some(Verdict::Paused(pause)),
                None => None,
            };
            if let Some(verdict) = foregone {
                verdicts.push(verdict);
                continue;
            }
            let whole = |step: &Step| {
                let is_told = step.casualties.iter().any(|it| it.concern.is_some());
                let resident = (doomed.resident.as_ref().filter(|_| !is_told))
                    .map(|id| format!("it would take along {id}, which is still wanted"));
                step.clone()
                    .with_concern(doomed.concern.clone())
                    .with_concern(resident)
            };
            let known = examined.0.remove(&doomed.seen.uid);
            let since = known.as_ref().map_or(now, |known| known.since);
            // Nothing goes ahead on an old look at the cluster.
            let stands = |known: &Finding| {
                known.batch == digest
                    && known.stale_at.is_none_or(|at| at > now)
                    && self.stops(&whole(&known.step))
            };
            let finding = match known.filter(stands) {
                Some(known) => Finding {
                    is_in_use: true,
                    ..known
                },
                None => {
                    let step = self.examine(doomed, &listed, &mut survey).await;
                    let step = step.map_err(|error| {
                        format!("cannot tell what would go with {}: {error}", doomed.id)
                    })?;
                    let pause = since
                        .elapsed()
                        .min(self.unit.policy.interval)
                        .max(FIRST_SECOND_LOOK);
                    Finding {
                        stale_at: Instant::now()
                            .checked_add(pause)
                            .filter(|_| !step.casualties.is_empty()),
                        batch: digest,
                        is_in_use: true,
                        since,
                        step,
                    }
                }
            };
            verdicts.push(if self.admits(&whole(&finding.step)) {
                Verdict::Allow(Permit::new(doomed.path.clone(), &doomed.seen))
            } else {
                examined.0.insert(doomed.seen.uid.clone(), finding);
                Verdict::Stopped
            });
        }
        Ok(verdicts)
    }

    async fn examine(
        &self,
        doomed: &Doomed,
        listed: &HashSet<&ObjectId>,
        survey: &mut Survey<'_>,
    ) -> Result<Step, ApiError> {
        let Doomed {
            id, seen, cause, ..
        } = doomed;
        let action = if matches!(cause, Cause::Replace(_)) {
            Action::Replace
        } else {
            Action::Delete
        };
        let mut content = Hasher::default();
        content.part(&*seen.uid).part(cause.content());
        if self.mode() == Mode::Off {
            return Ok(Step::new(
                action,
                Subject::object(id, &Value::Null),
                content.finish(),
            ));
        }
        let tells_more =
            !is_built_in(&id.kind) || concerns::is_storage(id) || weakening::is_safeguard(id);
        let object = match tells_more || self.bench().reads_objects() {
            true => self
                .shared
                .api
                .acting_as(self.unit.acting_as.clone())
                .get(&doomed.path)
                .await?
                .unwrap_or_default(),
            false => Value::Null,
        };
        let reach = survey.reach(id, &seen.uid, &object).await?;
        // An approval does not cover data that arrives after it.
        for found in reach
            .found
            .iter()
            .filter(|it| concerns::of_object(&it.id, &it.object).is_some())
        {
            content.part(found.object["metadata"]["uid"].as_str().unwrap_or_default());
        }
        let unseen = reach
            .unseen
            .first()
            .map(|plural| format!("it may take along {plural}, which the controller may not list"));
        let mut step = Step::new(action, Subject::object(id, &object), content.finish())
            .with_concern(self.concern_of(id, &object))
            .with_concern(unseen)
            .with_diff(facts_of(id, &object));
        step.concerns
            .extend(weakening::concern(id, &object, &Value::Null));
        step.casualties = reach
            .found
            .iter()
            .filter_map(|it| self.casualty(it, listed))
            .collect();
        Ok(step)
    }

    /// What a unit of ours stands for is guarded when that unit tears down.
    fn concern_of(&self, id: &ObjectId, object: &Value) -> Option<String> {
        concerns::of_object(id, object).filter(|_| self.shared.graph.lock().unit(id).is_none())
    }

    fn casualty(
        &self,
        Found { id, object }: &Found,
        listed: &HashSet<&ObjectId>,
    ) -> Option<Casualty> {
        let fate = self.shared.graph.lock().fate(id);
        let is_tenant = self.unit.acting_as.is_some();
        let concern = match &fate {
            _ if listed.contains(id) => None,
            Fate::Staying(unit) if !is_tenant => Some(format!("{} still wants it", unit.id)),
            Fate::Staying(_) => Some("a unit still wants it".to_owned()),
            Fate::Going(unit) => {
                let marks = Marks::of(object, &[unit.conventions.mark_prefix, RESOURCE_POLICY]);
                let is_kept = marks.has_any(&unit.conventions.keep)
                    || marks.annotation(RESOURCE_POLICY) == Some("keep");
                is_kept.then(|| "it is marked to be kept".to_owned())
            }
            Fate::Unmanaged if concerns::is_incidental(id, object) => {
                Some(self.concern_of(id, object)?)
            }
            Fate::Unmanaged => Some("it is not in the plan".to_owned()),
        };
        Some(Casualty {
            subject: Subject::object(id, object),
            // A tenant may have no right to see it.
            name: if is_tenant {
                format!("a {}", id.kind.kind)
            } else {
                id.to_string()
            },
            concern: self.concern_of(id, object).or(concern),
            unit: match fate {
                Fate::Staying(unit) | Fate::Going(unit) => Some(unit.id.clone()),
                Fate::Unmanaged => None,
            },
        })
    }
}

/// The rest of a doomed object is not shown: we no longer know which of its values are secret.
fn facts_of(id: &ObjectId, object: &Value) -> String {
    let facts = [
        ("size", "/status/capacity/storage"),
        ("size", "/spec/capacity/storage"),
        ("storage class", "/spec/storageClassName"),
        ("volume", "/spec/volumeName"),
        ("created", "/metadata/creationTimestamp"),
    ];
    let line = |(name, pointer): (&str, &str)| {
        Some(format!(
            "    - {name}: {}\n",
            object.pointer(pointer)?.as_str()?
        ))
    };
    let shown = facts.into_iter().filter(|_| concerns::is_storage(id));
    shown.filter_map(line).collect()
}
