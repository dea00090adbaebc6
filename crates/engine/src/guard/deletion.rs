//! Turns a batch of objects that are to go into steps, and gives permits for those admitted.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use manifest::{Digest, Hasher, ObjectId};
use serde_json::Value;
use tokio::time::Instant;

use super::hearing::Hearing;
use super::permit::{Cause, Permit};
use super::protection::{Protection, is_marked_to_stay, protection};
use super::reach::{Found, Survey, owners_of, uid_of};
use super::step::{Action, Casualty, Concern, Step, Subject};
use super::{Mode, concerns, weakening};
use crate::cluster::ApiError;
use crate::desired::is_built_in;
use crate::graph::Fate;
use crate::helm::revision::RESOURCE_POLICY;
use crate::live::{Seen, Tracked};
use crate::marks::{Marks, OWN_PREFIX, Pause};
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
    /// `None` if it takes a hearing.
    pub fn foregone(protection: Option<Protection>, seen: &Seen) -> Option<Self> {
        match protection {
            Some(Protection::Keep) => Some(Self::Keep),
            _ if seen.terminating => Some(Self::Terminating),
            Some(Protection::Paused(pause)) => Some(Self::Paused(pause)),
            None => None,
        }
    }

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

/// The objects of a batch that are put to the guard.
struct Going<'a> {
    ids: HashSet<&'a ObjectId>,
    uids: HashSet<&'a str>,
    /// Those that are of concern by their kind alone.
    precious: Vec<(&'a ObjectId, String)>,
}

impl<'a> Going<'a> {
    fn of(batch: &[&'a Doomed]) -> Self {
        let concern = |it: &&'a Doomed| Some((&it.id, concerns::of_object(&it.id, &Value::Null)?));
        Self {
            ids: batch.iter().map(|it| &it.id).collect(),
            uids: batch.iter().map(|it| &*it.seen.uid).collect(),
            precious: batch.iter().filter_map(concern).collect(),
        }
    }
}

/// Adds what the unit and the graph know, which may change from pass to pass.
fn with_context(step: &Step, doomed: &Doomed) -> Step {
    let mut step = step.clone().with_concern(doomed.concern.clone());
    let is_told = (step.casualties.iter()).any(|it| it.concern.is_some() && it.unit.is_some());
    step.concerns.extend(
        doomed
            .resident
            .iter()
            .filter(|_| !is_told)
            .map(|id| Concern {
                reason: format!("it would take along {id}, which is still wanted"),
                firm: true,
            }),
    );
    step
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
            digest.part(doomed.seen.generation.to_le_bytes());
        }
        let (digest, now) = (digest.finish(), Instant::now());
        let (cluster, going) = (
            self.shared.cluster_of(&self.unit).clone(),
            Going::of(&going),
        );
        let (mut survey, mut verdicts) = (Survey::new(&cluster), Vec::new());
        for (doomed, protection) in batch.iter().zip(protections) {
            if let Some(verdict) = Verdict::foregone(protection, &doomed.seen) {
                verdicts.push(verdict);
                continue;
            }
            let whole = |step: &Step| with_context(step, doomed);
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
                    let step = self.examine(doomed, &going, &mut survey).await;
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
        going: &Going<'_>,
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
                .cluster_of(&self.unit)
                .api
                .acting_as(self.unit.acting_as.clone())
                .get(&doomed.path)
                .await?
                .unwrap_or_default(),
            false => Value::Null,
        };
        let reach = survey.reach(id, &seen.uid, &object).await?;
        let found: HashSet<String> = reach.found.iter().map(|it| uid_of(&it.object)).collect();
        let goes = |owner: &Value| {
            let uid = owner["uid"].as_str().unwrap_or_default();
            found.contains(uid) || going.uids.contains(uid)
        };
        let mut casualties = Vec::new();
        // The batch itself waits for those of its own that are still going.
        let is_awaited = |it: &&Found| it.is_terminating() && going.ids.contains(&it.id);
        for it in reach.found.iter().filter(|it| !is_awaited(it)) {
            let is_incidental = match id.kind.is("", "Namespace") {
                true => concerns::is_incidental(&it.id, &it.object),
                false => owners_of(&it.object).iter().any(goes),
            };
            let casualty = self.casualty(it, going.ids.contains(&it.id), is_incidental);
            // An approval does not cover what arrives after it.
            if casualty.concern.is_some() {
                content.part(uid_of(&it.object));
            }
            // Nor is leave to destroy a resource leave to strand it half-way.
            if it.is_terminating() {
                content.part("terminating");
            }
            casualties.push(casualty);
        }
        let wholes = going
            .precious
            .iter()
            .filter(|(whole, _)| concerns::is_part_of(id, whole));
        casualties.extend(wholes.map(|(whole, concern)| Casualty {
            subject: Subject::object(whole, &Value::Null),
            name: format!("the workings of {whole}"),
            concern: Some(concern.clone()),
            unit: None,
        }));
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
        step.casualties = casualties.into();
        Ok(step)
    }

    /// What a unit of ours stands for is guarded when that unit tears down.
    fn concern_of(&self, id: &ObjectId, object: &Value) -> Option<String> {
        let is_unit = || self.unit.is_local() && self.shared.graph.lock().unit(id).is_some();
        concerns::of_object(id, object).filter(|_| !is_unit())
    }

    fn casualty(&self, found: &Found, is_listed: bool, is_incidental: bool) -> Casualty {
        let Found { id, object } = found;
        let fate = self.shared.graph.lock().fate(&self.unit.site, id);
        let is_tenant = self.unit.acting_as.is_some();
        let concern = match &fate {
            _ if is_listed => None,
            Fate::Staying(unit) if !is_tenant => Some(format!("{} still wants it", unit.id)),
            Fate::Staying(_) => Some("a unit still wants it".to_owned()),
            Fate::Going(unit) => {
                let conventions = &unit.conventions;
                let prefixes = [
                    &conventions.mark_prefixes[..],
                    &[RESOURCE_POLICY, OWN_PREFIX],
                ];
                let marks = Marks::of(object, &prefixes.concat());
                let is_kept = is_marked_to_stay(unit, &marks)
                    || marks.has_any(&conventions.ignore)
                    || marks.pause().is_some_and(|pause| pause.holds_at(self.now))
                    || marks.annotation(RESOURCE_POLICY) == Some("keep");
                is_kept.then(|| "it is marked to be kept".to_owned())
            }
            Fate::Unmanaged if is_incidental => None,
            Fate::Unmanaged => Some("it is not in the plan".to_owned()),
        };
        Casualty {
            subject: Subject::object(id, object),
            // A tenant may have no right to see it.
            name: if is_tenant {
                format!("a {}", id.kind.kind)
            } else {
                id.to_string()
            },
            concern: match found.is_terminating() {
                true => Some("Crossplane has not finished deleting it".to_owned()),
                false => self.concern_of(id, object).or(concern),
            },
            unit: match fate {
                Fate::Staying(unit) | Fate::Going(unit) => Some(unit.id.clone()),
                Fate::Unmanaged => None,
            },
        }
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
