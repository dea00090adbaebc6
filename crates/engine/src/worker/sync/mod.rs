//! The pass over a unit that syncs by operations: compare, then begin, go on with or end one.

mod farewell;
mod hooks;
mod operations;
mod preflight;
mod run;
mod survey;
mod waves;

use std::ops::ControlFlow::{Break, Continue};
use std::sync::Arc;

use hooks::Leftovers;
use manifest::{Digest, ObjectId};
pub use operations::Syncs;
pub use run::awaiting_confirmation;
use survey::Care;
pub use survey::Outline;
use tokio::time::Instant;
pub use waves::{Wave, Waves};

use super::await_health::{describe, is_failed};
use super::pass::{Flow, Pass};
use super::rendering::Render;
use crate::graph::Needs;
use crate::guard::Part;
use crate::live::Live;
use crate::report::{Outcome, Phase, Topic, summarize};
use crate::sync::{Comparison, HookPhase, Operation, Progress, State, Syncing, Trigger, trigger};

impl Pass<'_> {
    pub async fn compare_and_operate(
        &mut self,
        syncing: &Syncing,
        render: &mut Render,
        needs: Needs,
    ) -> Flow<Outcome> {
        if let Some(fault) = &render.fault {
            return Break(Outcome::Failed(Phase::Apply, fault.clone()));
        }
        if (self.memory.full_round || !render.unplaced.is_empty()) && !self.unit.is_local() {
            // A watch that gets no answer says nothing, and a kind that cannot be looked up is not missing.
            let answer = self.api.get("/version").await;
            self.or_retry(Phase::Apply, answer.map_err(|error| error.to_string()))?;
        }
        self.memory.full_round = false;
        let mut syncs = self.memory.syncs.take().unwrap_or_default();
        let flow = self.operate(&mut syncs, syncing, render, needs).await;
        self.memory.syncs = Some(syncs);
        flow
    }

    async fn operate(
        &mut self,
        syncs: &mut Syncs,
        syncing: &Syncing,
        render: &mut Render,
        needs: Needs,
    ) -> Flow<Outcome> {
        let revision = self.revision.clone().unwrap_or_default();
        syncs.failing_since = None;
        if std::mem::take(&mut render.fresh) || syncs.outline.is_none() {
            syncs.outline = Some(Outline::of(render));
        }
        if let Some(operation) = syncs.operation.as_mut().filter(|it| it.is_running()) {
            self.follow_hooks(&mut operation.hooks).await?;
        }
        self.end_if_overtaken(syncs, syncing, render, &revision);
        let obstacle = match self.is_suspended() {
            true => Some(Outcome::Suspended),
            false => self.require(needs).break_value(),
        };
        let automation = (syncing.automation.as_ref())
            .filter(|_| obstacle.is_none() && syncing.closure.is_none());
        let is_new = (syncs.last_attempt())
            .is_none_or(|last| !trigger::is_about(last, &revision, &syncing.subject));
        let care = match () {
            () if syncs.running().is_some() => Care::None,
            () if automation.is_some() && is_new && render.hooks.is_empty() => Care::UnlessChanged,
            () => Care::All,
        };
        let mut found = self.survey(syncs, syncing, render, care).await?;
        self.publish_children(render);
        let mut objection = None;
        if let Some(order) = syncs.new_order(syncing) {
            syncs.begin_ordered(order, syncing, revision);
        } else if let Some(automation) = automation.filter(|_| syncs.running().is_none()) {
            objection = syncs.automate(syncing, automation, &found);
        }
        self.tell_state(syncs, render, &found, objection.clone());

        let was_running = syncs.running().is_some();
        let is_closed = syncing.closure.is_some();
        if let Some(closure) = syncing.closure.as_ref().filter(|_| !found.is_synced()) {
            self.notice(Topic::Paused, closure.reason.clone());
        }
        let mut hearing = self.hearing(Part::Run);
        let flow = match obstacle {
            Some(obstacle) => Break(obstacle),
            None if was_running => {
                self.go_on(syncs, syncing, render, &found, &mut hearing)
                    .await
            }
            None if is_closed => Continue(()),
            None => self.prune_after(syncs, syncing, render, &found).await,
        };
        if !self.is_suspended() {
            self.discard(&mut syncs.leftovers, &mut hearing).await;
        }
        let hold = self.adjourn(hearing, syncs.running().is_some()).await;
        if was_running || found.objects.iter().any(|it| it.standing.needs_pruning()) {
            let care = if syncs.running().is_some() {
                Care::None
            } else {
                Care::All
            };
            found = (self
                .survey(syncs, syncing, render, care)
                .await
                .continue_value())
            .unwrap_or(found);
        }
        let flow = match (flow, hold) {
            (Break(Outcome::Applying(_)), Some(hold)) => Break(Outcome::Held(hold)),
            (flow, _) => flow,
        };
        match (&flow, &mut syncs.operation) {
            (Break(Outcome::Pending), _) => {}
            (Break(outcome), Some(it)) if it.is_running() => it.message = outcome.to_string(),
            // Automation has yet to look at what the operation has left.
            (_, Some(_)) if was_running => self.waker.notify_one(),
            _ => {}
        }
        self.tell_state(syncs, render, &found, objection.clone());
        flow?;
        Continue(outcome_at_rest(syncs, syncing, &found, objection))
    }

    /// A commit that changes the render ends the operation, and one that does not joins it.
    fn end_if_overtaken(
        &mut self,
        syncs: &mut Syncs,
        syncing: &Syncing,
        render: &Render,
        revision: &Arc<str>,
    ) {
        let Some(operation) = syncs.operation.as_ref().filter(|it| it.is_running()) else {
            return;
        };
        let content = syncs.outline.as_ref().map(|outline| outline.content);
        let is_same = operation.subject == syncing.subject
            && match &syncs.run {
                Some(run) => Some(run.content) == content && run.site == self.unit.site,
                None => operation.revision == *revision,
            };
        let successor = match () {
            () if syncing.calls_off(operation) => None,
            () if syncs.new_order(syncing).is_some() => Some("an order"),
            () if !is_same => Some(&**revision),
            () => {
                // The drift of an old revision is no attempt at the new one.
                let is_whole = |it: &&mut Operation| it.trigger != Trigger::Drift;
                if let Some(operation) = syncs.operation.as_mut().filter(is_whole) {
                    operation.revision = revision.clone();
                }
                return;
            }
        };
        let may_finish = |then: Option<Digest>| {
            successor.is_some()
                && then.is_none_or(|then| render.hooks.iter().any(|it| it.digest() == then))
        };
        let Leftovers { doomed, draining } = &mut syncs.leftovers;
        let overdue = draining.extract_if(.., |(_, then)| !may_finish(*then));
        doomed.extend(overdue.map(|(id, _)| id));
        let mut spent = Vec::new();
        for hook in syncs.operation.iter_mut().flat_map(|it| &mut it.hooks) {
            let then = (syncs.run.as_ref()).and_then(|run| run.hook_digests.get(&hook.id).copied());
            if hook.progress != Progress::Running {
                spent.extend(self.is_spent(&hook.id).then(|| hook.id.clone()));
            // It may be a migration, which an unrelated commit must not cut short.
            } else if hook.phase == HookPhase::PreSync && may_finish(then) {
                draining.push((hook.id.clone(), then));
            } else {
                doomed.push(hook.id.clone());
                (hook.progress, hook.message) = (Progress::Failed, "Terminated".to_owned());
            }
        }
        // A migration may need them, as a Job needs its account.
        match draining.is_empty() {
            true => doomed.extend(spent),
            false => draining.extend(spent.into_iter().map(|id| (id, None))),
        }
        match successor {
            Some(by) => syncs.supersede(by),
            None => syncs.terminate(),
        }
        self.memory.barrier_since = None;
    }

    /// What the guard or another unit kept an operation from pruning goes as soon as it may.
    async fn prune_after(
        &mut self,
        syncs: &mut Syncs,
        syncing: &Syncing,
        render: &Render,
        found: &Comparison,
    ) -> Flow {
        let permits = |last: &&Operation| {
            (last.prunes && last.progress == Progress::Succeeded && syncing.still_prunes(last))
                && trigger::is_about(last, &found.revision, &found.subject)
        };
        let Some(last) = syncs.last_attempt().filter(permits) else {
            self.withdraw(Part::Prune).await;
            return Continue(());
        };
        let (mut doomed, owed) = (run::prunable(last, syncing, found).0, last.owed());
        // The later waves wait for those that are on their way out.
        let is_going = |live: Live| live.seen().is_some_and(|it| it.terminating);
        doomed.retain(|id| owed.contains(id) || is_going(self.objects.live(id)));
        let has_any = !doomed.is_empty();
        let pruned = self.prune_these(doomed, render).await;
        if let Some(last) = (syncs.operation.as_mut()).filter(|it| has_any && it.is_attempt()) {
            last.note_pruned(|id| match self.objects.live(id) {
                Live::Absent => true,
                live => is_going(live),
            });
        }
        pruned
    }

    fn tell_state(
        &mut self,
        syncs: &Syncs,
        render: &Render,
        found: &Comparison,
        objection: Option<String>,
    ) {
        let has = |phase| {
            render
                .hooks
                .iter()
                .any(|it| it.rules.phases.contains(&phase))
        };
        self.sync_state = Some(Box::new(State {
            comparison: Some(found.clone()),
            objection,
            farewell: Some((has(HookPhase::PreDelete), has(HookPhase::PostDelete))),
            ..syncs.state()
        }));
    }

    /// For a pass that ended before it could compare. An order does not outwait a fault.
    pub fn account_for_operation(&mut self, outcome: &Outcome) {
        let (Some(syncing), None) = (&self.unit.syncing, &self.sync_state) else {
            return;
        };
        let syncs = self.memory.syncs.get_or_insert_default();
        let is_broken = matches!(
            outcome,
            Outcome::Failed(Phase::Render, _) | Outcome::Stalled { .. }
        );
        let (has_failed, mut remaining) = (matches!(outcome, Outcome::Failed(..)), None);
        if let Some(order) = syncs.new_order(syncing) {
            if is_broken || has_failed {
                syncs.begin_ordered(order, syncing, self.revision.clone().unwrap_or_default());
                syncs.end(Progress::Refused, outcome.to_string());
            }
        } else if syncs.running().is_some() && syncing.terminates {
            syncs.terminate();
        } else if syncs.running().is_some_and(Operation::is_ordered) && (is_broken || has_failed) {
            let since = *syncs.failing_since.get_or_insert_with(Instant::now);
            remaining = (syncing.patience.checked_sub(since.elapsed())).filter(|_| !is_broken);
            if remaining.is_none() {
                syncs.end(Progress::Failed, outcome.to_string());
            }
        }
        self.sync_state = Some(Box::new(syncs.state()));
        self.wake_after(remaining);
    }
}

/// Objects that only wait to be pruned do not keep a unit from being ready.
pub fn outcome_at_rest(
    syncs: &Syncs,
    syncing: &Syncing,
    found: &Comparison,
    objection: Option<String>,
) -> Outcome {
    let failed = syncs.last_attempt().filter(|last| {
        last.progress == Progress::Failed
            && trigger::is_about(last, &found.revision, &found.subject)
    });
    if let Some(message) = objection.or(failed.map(|last| last.message.clone())) {
        return Outcome::Failed(Phase::Apply, message);
    }
    let unwritten = found
        .objects
        .iter()
        .filter(|it| it.standing.needs_writing());
    let unwritten: Vec<&ObjectId> = unwritten.map(|it| &it.id).collect();
    if !unwritten.is_empty() {
        return syncing.out_of_sync(summarize(unwritten));
    }
    let judged = found
        .objects
        .iter()
        .filter(|it| it.counts && it.standing.is_rendered());
    let unhealthy: Vec<_> = judged
        .filter_map(|it| {
            Some((
                it.id.clone(),
                it.health.clone().filter(|it| !it.is_ready())?,
            ))
        })
        .collect();
    match () {
        () if unhealthy.is_empty() => Outcome::Ready {
            health_checked: true,
        },
        () if unhealthy.iter().any(is_failed) => Outcome::Failed(
            Phase::Health,
            format!("health check failed: {}", describe(&unhealthy)),
        ),
        () => Outcome::AwaitingHealth(format!("waiting for {}", describe(&unhealthy))),
    }
}
