//! Takes an operation as far as it can go in one pass: its tries, its failure and its end.

use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow::{Break, Continue};
use std::sync::Arc;

use manifest::{Digest, ObjectId};
use tokio::time::Instant;

use super::{Syncs, Wave, Waves};
use crate::guard::Hearing;
use crate::plan::{Action, ActionKind, Decision};
use crate::report::{Outcome, Phase, summarize};
use crate::sync::{Comparison, Effect, HookPhase, Operation, Retention, Standing, Syncing};
use crate::worker::apply::Shortfall;
use crate::worker::objects::Need;
use crate::worker::pass::{Flow, Pass};
use crate::worker::rendering::Render;

/// What is known of a running operation beyond its report. A restart makes it anew.
pub struct Run {
    pub content: Digest,
    pub site: Arc<str>,
    pub hook_digests: HashMap<ObjectId, Digest>,
    /// How the objects that it covers stood at its beginning.
    before: Vec<(ObjectId, Arc<str>, Standing)>,
    /// They were as rendered at some time in this try. What happens to them now is drift.
    settled: HashSet<ObjectId>,
    /// The last wave that is over. Its objects may flap without holding the later ones.
    pub passed: Option<Wave>,
    state: Try,
    is_resumed: bool,
    failing_since: Option<Instant>,
}

enum Try {
    Due(Instant),
    /// The namespace is there.
    UnderWay,
    /// Only the hooks for a failure are left to run.
    Failed(String),
}

/// Why a try does not get to its end in this pass.
pub(super) enum Stop {
    Wait(Outcome),
    Fail(String),
    /// It fails before anything has run, so its hooks for a failure do not either.
    Invalid(String),
}

pub(super) type Going<T = ()> = Result<T, Stop>;

pub(super) fn or_wait<T>(flow: Flow<T>) -> Going<T> {
    match flow {
        Continue(value) => Ok(value),
        Break(outcome) => Err(Stop::Wait(outcome)),
    }
}

/// What the operation may prune, and what it could once someone confirms that.
pub fn prunable(
    operation: &Operation,
    syncing: &Syncing,
    found: &Comparison,
) -> (Vec<ObjectId>, Vec<ObjectId>) {
    let is_confirmed = syncing.confirms(operation);
    let (mut free, mut unconfirmed) = (Vec::new(), Vec::new());
    for object in (found.objects.iter()).filter(|it| operation.prunes && operation.covers(&it.id)) {
        match object.standing {
            Standing::Extra {
                retention: Retention::Keep,
                ..
            } => {}
            Standing::Extra {
                retention: Retention::Confirm,
                is_going: false,
                ..
            } if !is_confirmed => {
                unconfirmed.push(object.id.clone());
            }
            Standing::Extra { .. } => free.push(object.id.clone()),
            Standing::Same | Standing::Differs | Standing::Missing | Standing::Hook => {}
        }
    }
    (free, unconfirmed)
}

pub fn awaiting_confirmation(ids: impl IntoIterator<Item = impl std::fmt::Display>) -> String {
    format!("Waiting for pruning confirmation of {}", summarize(ids))
}

impl Run {
    pub fn has_settled(&self, id: &ObjectId) -> bool {
        self.settled.contains(id)
    }

    fn new(
        operation: &Operation,
        content: Digest,
        site: &Arc<str>,
        found: &Comparison,
    ) -> Box<Self> {
        let covered = (found.objects.iter()).filter(|it| operation.covers(&it.id));
        Box::new(Self {
            content,
            site: site.clone(),
            hook_digests: HashMap::new(),
            before: covered
                .map(|it| (it.id.clone(), it.version.clone(), it.standing))
                .collect(),
            settled: HashSet::new(),
            passed: None,
            state: Try::Due(Instant::now()),
            is_resumed: !operation.message.is_empty(),
            failing_since: None,
        })
    }
}

impl Pass<'_> {
    /// `Continue` says that the operation has ended.
    pub(super) async fn go_on(
        &mut self,
        syncs: &mut Syncs,
        syncing: &Syncing,
        render: &mut Render,
        found: &Comparison,
        hearing: &mut Hearing,
    ) -> Flow {
        let (Some(operation), Some(outline)) = (&mut syncs.operation, &syncs.outline) else {
            return Continue(());
        };
        if let Some(closure) = &syncing.closure
            && !(closure.admits(operation) || closure.admits_overrun && syncs.run.is_some())
        {
            return Break(Outcome::OutOfSync(closure.reason.clone()));
        }
        let run = (syncs.run)
            .get_or_insert_with(|| Run::new(operation, outline.content, &self.unit.site, found));
        let mut waves = Waves::new(operation, run, &mut syncs.leftovers, hearing);
        let failure = match self.try_to_sync(&mut waves, syncing, render, found).await {
            Ok(()) => None,
            Err(Stop::Wait(outcome)) => return Break(outcome),
            Err(Stop::Invalid(message)) => Some(message),
            Err(Stop::Fail(message)) => {
                self.run_failure_hooks(&mut waves, render, &message).await?;
                Some(message)
            }
        };
        waves.retire_hooks(render, failure.is_none());
        operation.effects = self.effects(operation, run, render, found);
        let Some(cause) = failure else {
            syncs.succeed();
            return Continue(());
        };
        let attempt = operation.retries.saturating_add(1);
        let (Some(due), Some(run)) = (syncs.fail_try(syncing, &cause), &mut syncs.run) else {
            return Continue(());
        };
        run.state = Try::Due(due);
        self.wake_at(Some(due));
        let message = format!("{cause}. Retrying attempt #{attempt}.");
        Break(Outcome::Failed(Phase::Apply, message))
    }

    async fn try_to_sync(
        &mut self,
        waves: &mut Waves<'_>,
        syncing: &Syncing,
        render: &mut Render,
        found: &Comparison,
    ) -> Going {
        match &waves.run.state {
            Try::Failed(message) => return Err(Stop::Fail(message.clone())),
            Try::Due(at) if *at > Instant::now() => {
                self.wake_at(Some(*at));
                let message = waves.operation.message.clone();
                return Err(Stop::Wait(Outcome::Failed(Phase::Apply, message)));
            }
            Try::Due(_) | Try::UnderWay => {}
        }
        self.check_permission(waves.operation, syncing, render, found)?;
        let has_hooks = waves.operation.runs_hooks && !render.hooks.is_empty();
        if has_hooks {
            self.check_hooks(render).await.map_err(Stop::Invalid)?;
        }
        if waves.operation.is_dry_run {
            return self.try_dry(waves.operation, render).await;
        }
        if matches!(waves.run.state, Try::Due(_)) {
            if let Some(namespace) = &syncing.namespace {
                self.make_namespace(namespace, waves.hearing, found).await?;
            }
            // Else a restart after the last write would find all in sync, and skip the hooks.
            if has_hooks && waves.operation.message.is_empty() {
                or_wait(
                    self.save_first(Outcome::Applying("starting".to_owned()))
                        .await,
                )?;
            }
            self.begin_try(waves, syncing, render);
        }
        let (doomed, unconfirmed) = prunable(waves.operation, syncing, found);
        let awaits_health = |id: &ObjectId| {
            (self.objects.live(id).seen()).is_some_and(|it| self.unit.wishes(&it.marks).goes_last)
        };
        waves.list(render, doomed.iter().chain(&unconfirmed).any(awaits_health));
        let shortfall = self.apply_waves(waves, syncing, render).await?;
        let failing_since = waves.run.failing_since;
        self.weigh(shortfall, waves, syncing)?;
        if !unconfirmed.is_empty() {
            return Err(Stop::Wait(Outcome::Applying(awaiting_confirmation(
                unconfirmed,
            ))));
        }
        match self.prune_these(doomed, render).await {
            Break(Outcome::Failed(_, message)) => {
                let mut shortfall = Shortfall::default();
                (shortfall.failures, shortfall.is_refused) =
                    (vec![message], self.is_prune_refused());
                waves.run.failing_since = failing_since;
                return self.weigh(shortfall, waves, syncing);
            }
            flow => or_wait(flow)?,
        }
        let mut shortfall = Shortfall::default();
        let end = Wave::after(HookPhase::PostSync);
        self.pass_waves(waves, render, end, &mut shortfall).await;
        self.weigh(shortfall, waves, syncing)
    }

    fn begin_try(&mut self, waves: &mut Waves<'_>, syncing: &Syncing, render: &Render) {
        let (operation, run) = (&mut *waves.operation, &mut *waves.run);
        (run.state, run.passed, run.failing_since) = (Try::UnderWay, None, None);
        run.settled.clear();
        if std::mem::take(&mut run.is_resumed) {
            return;
        }
        (operation.hooks, operation.effects) = Default::default();
        self.memory.prune_retry = Default::default();
        (self.objects.managed.values_mut()).for_each(|managed| managed.setback = None);
        for object in render
            .placed_objects()
            .filter(|it| operation.covers(&it.id))
        {
            let decision = self.decide(object, &mut self.shared.graph.lock());
            let is_due = match decision {
                Decision::Act(action) => action.kind != ActionKind::Create,
                Decision::InSync => !syncing.spares_equal,
                Decision::Leave(_) | Decision::Yield(_) => false,
            };
            let Some(managed) = self.objects.managed.get_mut(&object.id).filter(|_| is_due) else {
                continue;
            };
            if self.unit.wishes(&object.marks).recreates {
                managed.applied = None;
                managed.note_need(object, Need::Replacement);
            } else if syncing.overwrites_ignored
                && decision == Decision::InSync
                && syncing.treatment.ignores_some_of(&object.id)
            {
                managed.applied = None;
            }
        }
    }

    async fn apply_waves(
        &mut self,
        waves: &mut Waves<'_>,
        syncing: &Syncing,
        render: &mut Render,
    ) -> Going<Shortfall> {
        let heals = syncing.automation.as_ref().is_some_and(|it| it.heals);
        let mut decisions = or_wait(self.decide_and_reserve(render))?;
        decisions.retain(|(object, _)| waves.operation.covers(&object.id));
        // Their drift stays, but they remain in the plan, since later stages may wait for them.
        for (object, decision) in decisions.iter_mut().filter(|_| !heals) {
            let is_needed =
                |action: &Action| action.kind == ActionKind::Create && object.place.awaited;
            if matches!(decision, Decision::Act(action) if !is_needed(action))
                && waves.run.has_settled(&object.id)
            {
                *decision = Decision::InSync;
            }
        }
        or_wait(self.save_inventory_first().await)?;
        self.shared.graph.lock().set_applying(&self.unit.id, true);
        let mut shortfall = self.carry_out(render, &decisions, Some(waves)).await;
        let end = Wave::after(HookPhase::Sync);
        self.pass_waves(waves, render, end, &mut shortfall).await;
        for (object, _) in decisions {
            if self.decide(object, &mut self.shared.graph.lock()) == Decision::InSync {
                waves.run.settled.insert(object.id.clone());
            }
        }
        self.publish_children(render);
        self.shared.graph.lock().set_applying(&self.unit.id, false);
        if waves.lacks_kinds {
            self.account_for_unplaced(render, &mut shortfall);
        }
        Ok(shortfall)
    }

    /// What may pass by itself, such as a missing kind, fails no automated try.
    fn weigh(
        &mut self,
        mut shortfall: Shortfall,
        waves: &mut Waves<'_>,
        syncing: &Syncing,
    ) -> Going {
        let is_refused = shortfall.is_refused;
        if shortfall.halted && shortfall.waits.is_empty() {
            shortfall.waits.push("waiting for a step".to_owned());
        }
        let Break(outcome) = shortfall.conclude() else {
            waves.run.failing_since = None;
            return Ok(());
        };
        let Outcome::Failed(_, message) = &outcome else {
            waves.run.failing_since = None;
            return Err(Stop::Wait(outcome));
        };
        let since = *waves.run.failing_since.get_or_insert_with(Instant::now);
        let is_ordered = waves.operation.is_ordered();
        let remaining = syncing.patience.checked_sub(since.elapsed());
        if is_refused || is_ordered && remaining.is_none() {
            return Err(Stop::Fail(message.clone()));
        }
        self.wake_after(remaining.filter(|_| is_ordered));
        Err(Stop::Wait(outcome))
    }

    async fn run_failure_hooks(
        &mut self,
        waves: &mut Waves<'_>,
        render: &Render,
        failure: &str,
    ) -> Flow {
        waves.run.state = Try::Failed(failure.to_owned());
        waves.run.passed = waves.run.passed.max(Some(Wave::after(HookPhase::PostSync)));
        waves.list(render, false);
        let mut shortfall = Shortfall::default();
        let end = Wave::after(HookPhase::SyncFail);
        self.pass_waves(waves, render, end, &mut shortfall).await;
        if !shortfall.halted || shortfall.is_refused {
            return Continue(());
        }
        let waits = summarize(shortfall.waits.iter().chain(&shortfall.failures));
        Break(Outcome::Failed(Phase::Apply, format!("{failure}; {waits}")))
    }

    fn effects(
        &self,
        operation: &Operation,
        run: &Run,
        render: &Render,
        found: &Comparison,
    ) -> Arc<[(ObjectId, Arc<str>, Effect)]> {
        let refusals: HashMap<&ObjectId, &str> = (render.placed_objects())
            .filter_map(|it| {
                Some((
                    &it.id,
                    &*self
                        .objects
                        .managed
                        .get(&it.id)?
                        .setback_for(it)?
                        .refusal
                        .message,
                ))
            })
            .collect();
        let effect = |(id, version, before): &(ObjectId, Arc<str>, Standing)| {
            let is_gone = self.objects.live(id).seen().is_none_or(|it| it.terminating);
            let effect = match (before, refusals.get(id)) {
                (Standing::Hook, _) => return None,
                (_, Some(refusal)) => Effect::Refused((*refusal).to_owned()),
                (Standing::Extra { .. }, _)
                    if is_gone || operation.is_dry_run && operation.prunes =>
                {
                    Effect::Pruned
                }
                (Standing::Extra { .. }, _) => Effect::NotPruned,
                (Standing::Same, _) => Effect::Unchanged,
                _ if operation.is_dry_run || run.settled.contains(id) => Effect::Applied,
                _ => return None,
            };
            Some((id.clone(), version.clone(), effect))
        };
        // An object whose move to another unit has fallen through since.
        let known: HashSet<&ObjectId> = run.before.iter().map(|(id, ..)| id).collect();
        let later = (found.objects.iter()).filter(|it| {
            it.standing.needs_pruning() && operation.covers(&it.id) && !known.contains(&it.id)
        });
        let later =
            later.filter_map(|it| effect(&(it.id.clone(), it.version.clone(), it.standing)));
        run.before.iter().filter_map(effect).chain(later).collect()
    }
}
