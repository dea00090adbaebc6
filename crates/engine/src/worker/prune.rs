//! The part of a pass that deletes what the unit no longer wants, once no other unit can want it.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::ControlFlow::{Break, Continue};
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use manifest::{GroupKind, ObjectId};
use tokio::time::Instant;

use super::objects::without_namespace;
use super::pacing::{Backoff, Pace};
use super::pass::{Flow, Pass};
use super::rendering::Render;
use crate::cluster::ApiError;
use crate::crossplane::{Tier, tiers_of_deletion};
use crate::driver::{self, CONCURRENCY, Removal};
use crate::graph::Hold;
use crate::guard::{self, Cause, Doomed, Part, Protection, Verdict};
use crate::live::{Live, Seen};
use crate::report::{Change, Outcome, Phase, Topic, Verb, summarize};
use crate::sync::Role;
use crate::unit::Wait;

/// Most waits for other units end within this time, and are not worth a status write.
const GRACE: Duration = Duration::from_secs(2);

/// What is still in the inventory after a round of deleting.
#[derive(Default)]
pub struct Leftovers {
    /// These wait for another unit.
    pub held: Vec<String>,
    /// These wait for something in the cluster.
    pub waiting: Vec<String>,
    pub failed: Vec<String>,
    pub terminating: Vec<ObjectId>,
    /// What the guard has stopped, in its words.
    pub stopped: Option<String>,
    /// Those that no other unit wants, whether or not they may go yet.
    unwanted: Vec<ObjectId>,
}

/// Why an object was not pruned at the last try.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Setback {
    InUse(String),
    /// The same request may pass soon.
    Failed(String),
    Refused(String),
}

impl Setback {
    fn of(what: String, error: &ApiError) -> Self {
        let message = format!("{what}: {error}");
        match error.is_transient() {
            true => Self::Failed(message),
            false => Self::Refused(message),
        }
    }
}

impl Pass<'_> {
    /// Notes when each entry went stale, and stops tracking what is of no more interest.
    pub fn mark_stale(&mut self, render: &Render) {
        let inventory = self.books.inventory();
        let is_hook = |id: &ObjectId| {
            let live = self.objects.live(id);
            (live.seen())
                .is_some_and(|it| matches!(self.unit.wishes(&it.marks).role, Role::Hook(_)))
        };
        let is_stale = |id: &ObjectId| {
            inventory.contains_key(id) && !render.wanted.contains_key(id) && !is_hook(id)
        };
        let since = if std::mem::take(&mut self.memory.resumes_prune) {
            0
        } else {
            self.shared
                .graph
                .lock()
                .behind_since(&self.unit.id)
                .unwrap_or(self.basis.epoch)
        };
        self.memory.stale_since.retain(|id, _| is_stale(id));
        for id in inventory.keys().filter(|id| is_stale(id)) {
            self.memory.stale_since.entry(id.clone()).or_insert(since);
        }
        let newcomers = &mut self.memory.newcomers;
        if self.memory.stale_since.is_empty() {
            (*newcomers, self.memory.leavers) = Default::default();
        } else {
            newcomers.retain(|id| render.wanted.contains_key(id));
            newcomers.extend(
                render
                    .wanted
                    .keys()
                    .filter(|id| !inventory.contains_key(id))
                    .cloned(),
            );
        }
        let is_checked = |id: &ObjectId| match &self.unit.policy.wait {
            Wait::Listed(checks) => checks
                .iter()
                .any(|(check, _)| check == id || without_namespace(check) == *id),
            Wait::Nothing | Wait::Everything => false,
        };
        self.objects.managed.retain(|id, managed| {
            if !render.wanted.contains_key(id) {
                managed.applied = None;
            }
            render.wanted.contains_key(id) || inventory.contains_key(id) || is_checked(id)
        });
    }

    pub async fn prune(&mut self, render: &Render) -> Flow {
        let inventory = self.books.inventory();
        let mut stale: Vec<ObjectId> = inventory
            .keys()
            .filter(|id| !render.wanted.contains_key(id))
            .cloned()
            .collect();
        if !self.unit.policy.prune {
            stale.drain(..).for_each(|id| self.books.strike(&id));
        }
        self.prune_these(stale, render).await
    }

    pub async fn prune_these(&mut self, stale: Vec<ObjectId>, render: &Render) -> Flow {
        let left = self.remove_all(stale, |_| true, Some(render)).await;
        if left.held.is_empty() {
            self.memory.prune_held_since = None;
        } else {
            let since = *self
                .memory
                .prune_held_since
                .get_or_insert_with(Instant::now);
            if let Some(remaining) = GRACE.checked_sub(since.elapsed()) {
                self.wake_after(Some(remaining));
                return Break(Outcome::Pending);
            }
        }
        for reason in left.held.into_iter().chain(left.waiting) {
            self.notice(Topic::PrunePending, reason);
        }
        if !left.failed.is_empty() {
            return Break(Outcome::Failed(Phase::Prune, summarize(left.failed)));
        }
        Continue(())
    }

    /// Whether the prune has failed for a reason that does not pass by itself.
    pub fn is_prune_refused(&self) -> bool {
        let mut setbacks = self.memory.prune_setbacks.values();
        setbacks.any(|it| matches!(it, Setback::Refused(_)))
    }

    /// Deletes, hands over or releases each of the inventory's entries in `ids`, as far as it can.
    /// A unit that lives on has a `render`.
    pub async fn remove_all(
        &mut self,
        ids: Vec<ObjectId>,
        counts: fn(&Hold) -> bool,
        render: Option<&Render>,
    ) -> Leftovers {
        let mut left = Leftovers::default();
        let ids = self.drop_those_gone(ids, &mut left).await;
        let mut doomed = self.drop_those_wanted_elsewhere(ids, counts, &mut left);
        let still_doomed: HashSet<&ObjectId> = doomed.iter().collect();
        (self.memory.prune_setbacks).retain(|id, _| still_doomed.contains(id));
        let due = self.memory.prune_retry.is_due(Instant::now());
        if due {
            self.memory.prune_setbacks.clear();
        }
        doomed.retain(|id| !self.memory.prune_setbacks.contains_key(id));
        if !self.unit.deleting {
            self.spare_configs_in_use(&mut doomed).await;
        }
        self.spare_a_tenant_s_rights(&mut doomed, &mut left);
        let place = &self.unit.conventions.place;
        doomed.sort_by_cached_key(|id| std::cmp::Reverse((place(&id.kind), id.clone())));
        let shrinkage = render.and_then(|render| self.shrinkage(render, &left.unwanted));
        self.delete_if_admitted(&doomed, shrinkage, &mut left).await;

        let mut setbacks: Vec<_> = self.memory.prune_setbacks.values().cloned().collect();
        if setbacks.is_empty() {
            self.memory.prune_retry = Backoff::default();
        } else if due {
            self.memory.prune_retry.fail(
                Pace::SOON,
                self.unit.policy.retry_interval,
                Instant::now(),
            );
        }
        self.wake_at(self.memory.prune_retry.until);
        setbacks.sort();
        for setback in setbacks {
            match setback {
                Setback::InUse(message) => left.waiting.push(message),
                Setback::Failed(message) | Setback::Refused(message) => left.failed.push(message),
            }
        }
        left
    }

    pub async fn drop_those_gone(
        &mut self,
        ids: Vec<ObjectId>,
        left: &mut Leftovers,
    ) -> Vec<ObjectId> {
        if ids.is_empty() {
            return ids;
        }
        let (mut tracked, mut failure) = self.track_entries_to_remove(ids).await;
        let mut unsettled = HashSet::new();
        for id in &tracked {
            if let Err(error) = self.objects.managed[id]
                .tracked
                .settle_doubt(&self.api)
                .await
            {
                failure = Some(format!("cannot read {id}: {error}"));
                unsettled.insert(id.clone());
            }
        }
        tracked.retain(|id| !unsettled.contains(id));
        if let Some(message) = self
            .objects
            .learn(tracked.iter(), &self.api)
            .await
            .err()
            .or(failure)
        {
            left.failed
                .push(self.fail_for_now(Phase::Prune, message).to_string());
        }
        // Two groups can serve one stored object, as they do for events.
        let applied = self
            .objects
            .managed
            .values()
            .filter_map(|managed| managed.applied.as_ref());
        let wanted_uids: HashSet<Arc<str>> = applied
            .filter(|_| !self.unit.deleting)
            .map(|applied| applied.uid.clone())
            .collect();
        tracked.retain(|id| match self.objects.live(id) {
            Live::Unknown => false,
            Live::Present(seen) if !wanted_uids.contains(&seen.uid) => true,
            Live::Present(_) | Live::Absent | Live::Expired(_) => {
                self.books.strike(id);
                false
            }
        });
        tracked
    }

    /// Strikes those that cannot exist. Returns those that it tracks, and why some are neither.
    async fn track_entries_to_remove(
        &mut self,
        ids: Vec<ObjectId>,
    ) -> (Vec<ObjectId>, Option<String>) {
        let inventory = self.books.inventory();
        let (mut tracked, mut failure) = (Vec::new(), None);
        let mut unserved = HashMap::<GroupKind, Result<(), String>>::new();
        for id in ids {
            if self.objects.managed.contains_key(&id) {
                tracked.push(id);
                continue;
            }
            if !unserved.contains_key(&id.kind) {
                let version = inventory.get(&id).map_or("", |version| version);
                let verdict = match self.objects.track_any_version(&id, version).await {
                    Ok(Some(scoped)) if scoped == id => {
                        tracked.push(id);
                        continue;
                    }
                    Ok(Some(_)) => {
                        self.books.strike(&id);
                        continue;
                    }
                    Ok(None) => self.confirm_no_such_kind(&id.kind).await,
                    Err(error) => Err(error.to_string()),
                };
                unserved.insert(id.kind.clone(), verdict);
            }
            match &unserved[&id.kind] {
                Ok(()) => self.books.strike(&id),
                Err(cause) => failure = Some(format!("cannot delete {id}: {cause}")),
            }
        }
        (tracked, failure)
    }

    async fn confirm_no_such_kind(&self, kind: &GroupKind) -> Result<(), String> {
        let discovery = &self.shared.cluster_of(self.unit).discovery;
        match discovery.is_defined(kind).await {
            Ok(false) => Ok(()),
            Ok(true) => Err("its CRD serves no version; serve one, or delete the CRD".to_owned()),
            Err(error) => Err(format!("cannot look for its CRD: {error}")),
        }
    }

    fn drop_those_wanted_elsewhere(
        &mut self,
        mut ids: Vec<ObjectId>,
        counts: fn(&Hold) -> bool,
        left: &mut Leftovers,
    ) -> Vec<ObjectId> {
        if ids.is_empty() {
            return ids;
        }
        let mut graph = self.shared.graph.lock();
        let hold = graph.prune_hold(&self.unit.id).filter(counts);
        ids.retain(|id| {
            let since = self
                .memory
                .stale_since
                .get(id)
                .copied()
                .unwrap_or(self.basis.epoch);
            let is_terminating = self
                .objects
                .live(id)
                .seen()
                .is_some_and(|seen| seen.terminating);
            let heir = graph.heir(&self.unit.id, id);
            left.unwanted
                .extend((heir.is_none() && !is_terminating).then(|| id.clone()));
            self.memory.leavers.extend(heir.map(|_| id.clone()));
            match (heir, &hold) {
                (Some((_, true)), _) => self.books.strike(id),
                (Some((heir, false)), _) => left.held.push(format!("{id} is moving to {heir}")),
                (None, Some(hold)) if hold.since >= since && !is_terminating => {
                    left.held
                        .push(format!("{id} is not pruned yet, because {}", hold.reason));
                }
                (None, _) => return true,
            }
            false
        });
        ids
    }

    /// A child that acts as its own account needs it for as long as it is tearing down, and a
    /// Terraform workspace needs its credentials.
    fn spare_a_tenant_s_rights(&self, doomed: &mut Vec<ObjectId>, left: &mut Leftovers) {
        let grants_rights = |id: &ObjectId| {
            &*id.kind.group == "rbac.authorization.k8s.io"
                || id.kind.is("", "ServiceAccount")
                || id.kind.is("", "Namespace")
        };
        if doomed.iter().any(grants_rights)
            && let Some(tenant) = self.shared.graph.lock().leaving_tenant(&self.unit.id)
        {
            let spared = doomed.extract_if(.., |id| grants_rights(id));
            left.waiting
                .extend(spared.map(|id| format!("{id} is not pruned until {tenant} is gone")));
        }
        if doomed.is_empty() {
            return;
        }
        let needed = self.shared.graph.lock().needed_to_destroy(&self.unit.id);
        let spared = doomed.extract_if(.., |id| needed.contains_key(id));
        left.waiting
            .extend(spared.map(|id| format!("{id} is not pruned until {} is gone", needed[&id])));
    }

    async fn spare_configs_in_use(&mut self, doomed: &mut Vec<ObjectId>) {
        let mut by_namespace: BTreeMap<&str, Vec<&ObjectId>> = BTreeMap::new();
        for id in doomed.iter().filter(|id| driver::is_generated_config(id)) {
            by_namespace.entry(&id.namespace).or_default().push(id);
        }
        let setbacks = &mut self.memory.prune_setbacks;
        for (namespace, configs) in by_namespace {
            match driver::users_of_configs(&self.api, namespace, &configs).await {
                Ok(users) => setbacks.extend(users.into_iter().map(|(id, user)| {
                    let message = format!("{id} is not pruned yet, because {user} uses it");
                    (id, Setback::InUse(message))
                })),
                Err(error) => setbacks.extend(configs.into_iter().map(|id| {
                    let what = format!("cannot tell whether {id} is in use");
                    (id.clone(), Setback::of(what, &error))
                })),
            }
        }
        doomed.retain(|id| !setbacks.contains_key(id));
    }

    fn shrinkage(&self, render: &Render, unwanted: &[ObjectId]) -> Option<String> {
        let would_go = |id: &&ObjectId| {
            let live = self.objects.live(id);
            let protection =
                |seen: &Arc<Seen>| guard::protection(self.unit, id, seen, Cause::Prune, self.now);
            live.seen()
                .is_some_and(|seen| protection(seen) != Some(Protection::Keep))
        };
        let (after, deleted) = (
            render.wanted.len(),
            unwanted.iter().filter(would_go).count(),
        );
        let before =
            after.saturating_sub(self.memory.newcomers.len()) + deleted + self.memory.leavers.len();
        let automation = self
            .unit
            .syncing
            .as_ref()
            .and_then(|it| it.automation.as_ref());
        let may_be_empty = automation.is_some_and(|it| it.allows_empty);
        guard::shrinkage(before, after, deleted).filter(|_| after > 0 || !may_be_empty)
    }

    async fn delete_if_admitted(
        &mut self,
        ids: &[ObjectId],
        shrinkage: Option<String>,
        left: &mut Leftovers,
    ) {
        // Steps that cannot be heard just now must not cost the unit its Plan.
        let is_postponed = !(left.held.is_empty() && left.failed.is_empty());
        if ids.is_empty() && is_postponed {
            return;
        }
        let mut hearing = self.hearing(Part::Prune);
        let shrinkage = hearing
            .weigh_loss(shrinkage)
            .filter(|_| !self.unit.deleting);
        let doomed = ids.iter().filter_map(|id| self.doomed(id, Cause::Prune));
        let concerned = |doomed| Doomed {
            concern: shrinkage.clone(),
            ..doomed
        };
        let batch: Vec<Doomed> = doomed.map(concerned).collect();
        let verdicts = match self.hear_deletions(&mut hearing, &batch).await {
            Ok(verdicts) => verdicts,
            Err(message) => {
                self.retry_soon();
                return left.failed.push(message);
            }
        };
        let is_postponed =
            is_postponed || !left.waiting.is_empty() || !self.memory.prune_setbacks.is_empty();
        left.stopped = self.adjourn(hearing, is_postponed).await;
        self.delete_in_turn(&batch, verdicts, left).await;
    }

    /// In the reverse order of waves and of Crossplane's tiers. Each is gone before the next goes.
    async fn delete_in_turn(
        &mut self,
        batch: &[Doomed],
        verdicts: Vec<Verdict>,
        left: &mut Leftovers,
    ) {
        let going: Vec<_> = batch
            .iter()
            .map(|it| (&it.id, it.seen.is_composed))
            .collect();
        let mut turns = BTreeMap::<(i32, Tier), Vec<(&ObjectId, Verdict)>>::new();
        for ((doomed, verdict), tier) in batch
            .iter()
            .zip(verdicts)
            .zip(tiers_of_deletion(&going, &self.shared.options.lookalikes))
        {
            let wave = self.unit.wishes(&doomed.seen.marks).wave;
            turns
                .entry((wave, tier))
                .or_default()
                .push((&doomed.id, verdict));
        }
        let mut ahead: Option<&ObjectId> = None;
        for mut turn in turns.into_values().rev() {
            if let Some(first) = ahead {
                let waits = |(id, _): (&ObjectId, Verdict)| {
                    format!("{id} is not pruned until {first} is gone")
                };
                left.waiting.extend(turn.into_iter().map(waits));
                continue;
            }
            let ids: Vec<&ObjectId> = turn.iter().map(|(id, _)| *id).collect();
            for same_kind in ids.chunk_by(|a, b| a.kind == b.kind) {
                self.delete(turn.drain(..same_kind.len()).collect(), left)
                    .await;
            }
            ahead = ids.into_iter().find(|id| self.books.lists(id));
        }
    }

    async fn delete(&mut self, judged: Vec<(&ObjectId, Verdict)>, left: &mut Leftovers) {
        let ids: Vec<&ObjectId> = judged.iter().map(|(id, _)| *id).collect();
        let removals: Vec<_> = (judged.into_iter())
            .map(|(id, verdict)| {
                let tracked = &self.objects.managed[id].tracked;
                driver::remove(&self.api, tracked, self.unit, Cause::Prune, verdict)
            })
            .collect();
        let results: Vec<_> = stream::iter(removals).buffered(CONCURRENCY).collect().await;
        for (id, result) in ids.into_iter().zip(results) {
            if result == Ok(Removal::Deleted) {
                self.books.note(Change {
                    object: id.clone(),
                    verb: Verb::Deleted,
                });
            }
            match result {
                Ok(Removal::Deleted | Removal::Terminating)
                    if self.objects.live(id).seen().is_some() =>
                {
                    left.terminating.push(id.clone());
                }
                Ok(Removal::Deleted | Removal::Terminating | Removal::Gone | Removal::Kept) => {
                    self.books.strike(id);
                }
                Ok(Removal::Paused(pause)) => {
                    left.waiting.push(format!(
                        "{id} is not pruned yet, because it is suspended {pause}"
                    ));
                    self.wake_after(pause.remaining(self.now));
                }
                Ok(Removal::Stopped) => left.waiting.push(format!("{id} is held by the guard")),
                Err(error) => {
                    let setback = Setback::of(format!("cannot delete {id}"), &error);
                    self.memory.prune_setbacks.insert(id.clone(), setback);
                }
            }
        }
    }
}
