//! The part of a pass that makes the plan and carries it out, stage by stage.

use std::collections::HashSet;
use std::ops::ControlFlow::{Break, Continue};

use manifest::ObjectId;
use tokio::time::Instant;

use super::await_health::describe;
use super::objects::{Managed, Need, Setback};
use super::pacing::{Backoff, Pace};
use super::pass::{Flow, Pass};
use super::rendering::Render;
use super::sync::{Wave, Waves};
use crate::desired::Desired;
use crate::driver::{self, Driver, StepResult, Task};
use crate::graph::{Claim, Graph};
use crate::guard::Part;
use crate::live::Manager;
use crate::plan::{self, ActionKind, Decision, Facts, Plan, Reason, Stage, Step};
use crate::report::{Change, Outcome, Phase, Topic, Verb, summarize};
use crate::sync::HookPhase;

/// A transient refusal is reported as progress for this many tries.
const QUIET_TRIES: u32 = 2;

/// Why the plan is not fully carried out.
#[derive(Default)]
pub struct Shortfall {
    pub failures: Vec<String>,
    pub waits: Vec<String>,
    /// Some failure is no consequence of a step that is held.
    pub is_refused: bool,
    /// What the guard has stopped, in its words.
    pub hold: Option<String>,
    /// The objects that the guard does not let us write.
    pub stopped: HashSet<ObjectId>,
    /// Another unit must render before we know whose an object is.
    pub undecided: bool,
    /// Later stages may only undo drift.
    pub halted: bool,
    at_barrier: bool,
}

impl Shortfall {
    fn add(&mut self, message: String, quiet: bool) {
        if quiet {
            &mut self.waits
        } else {
            &mut self.failures
        }
        .push(message);
    }

    pub fn refuse(&mut self, message: String) {
        self.failures.push(message);
        self.is_refused = true;
    }

    pub fn conclude(self) -> Flow {
        match self.hold.filter(|_| !self.is_refused) {
            Some(hold) => Break(Outcome::Held(hold)),
            None if !self.failures.is_empty() => {
                Break(Outcome::Failed(Phase::Apply, summarize(self.failures)))
            }
            None if !self.waits.is_empty() => Break(Outcome::Applying(summarize(self.waits))),
            None if self.undecided => Break(Outcome::Pending),
            None => Continue(()),
        }
    }
}

impl Pass<'_> {
    pub fn decide(&self, object: &Desired, graph: &mut Graph) -> Decision {
        let live = self.objects.live(&object.id);
        let facts = Facts {
            object,
            applied: self
                .objects
                .managed
                .get(&object.id)
                .and_then(|m| m.applied.as_ref()),
            claim: graph.claim(
                &self.unit.id,
                &object.id,
                live.seen().map(|seen| &seen.marks),
            ),
            live: &live,
            full_round: self.memory.full_round,
        };
        plan::decide(&facts, self.unit, self.now)
    }

    /// Returns the objects whose health counts if the unit waits for everything.
    pub async fn apply(&mut self, render: &mut Render) -> Flow<Vec<ObjectId>> {
        let fresh = std::mem::take(&mut render.fresh);
        if fresh {
            self.memory.barrier_since = None;
            self.memory.health.restart();
        }
        let decisions = self.decide_and_reserve(render)?;
        self.save_inventory_first().await?;
        if std::mem::take(&mut self.memory.full_round) {
            self.memory.health.look_again();
        }
        let mut shortfall = self.carry_out(render, &decisions, None).await;
        let is_watched =
            |it: &Decision| !matches!(it, Decision::Leave(why) if *why != Reason::Expired);
        let watched = decisions
            .iter()
            .filter(|(_, decision)| is_watched(decision));
        let watched = watched.map(|(object, _)| object.id.clone()).collect();
        if !shortfall.halted {
            self.account_for_unplaced(render, &mut shortfall);
        }
        shortfall.conclude()?;
        Continue(watched)
    }

    /// With `waves`, hooks run between the stages, and each wave waits for the one before.
    pub async fn carry_out(
        &mut self,
        render: &Render,
        decisions: &[(&Desired, Decision)],
        mut waves: Option<&mut Waves<'_>>,
    ) -> Shortfall {
        let mut shortfall = Shortfall::default();
        let plan = Plan::of(
            decisions
                .iter()
                .map(|(object, decision)| (*object, decision)),
        );
        if plan.steps().next().is_some() {
            tracing::debug!(unit = %self.unit.id, steps = plan.steps().count(), "planned");
        }
        let mut hearing = self.hearing(Part::Apply);
        self.hear_writes(&mut hearing, &plan, &mut shortfall).await;
        for (index, stage) in plan.stages.iter().enumerate() {
            if let Some(waves) = &mut waves {
                let until = Wave(HookPhase::Sync, stage.wave.into());
                Box::pin(self.pass_waves(waves, render, until, &mut shortfall)).await;
            }
            self.run_stage(stage, &mut shortfall).await;
            if !shortfall.halted {
                self.make_way(&mut hearing, stage, &mut shortfall).await;
            }
            let mut later = plan.stages[index + 1..]
                .iter()
                .flat_map(|stage| &stage.steps);
            if !render.unplaced.is_empty() || later.any(|step| !step.action.restores) {
                self.check_barrier(stage, &mut shortfall);
            }
        }
        shortfall.hold = self.adjourn(hearing, shortfall.halted).await;
        for (object, decision) in decisions {
            self.remark_on(object, decision, &mut shortfall);
        }
        if !shortfall.at_barrier {
            self.memory.barrier_since = None;
        }
        shortfall
    }

    /// Under one lock, so that two units cannot both find an object free.
    pub fn decide_and_reserve<'r>(
        &mut self,
        render: &'r Render,
    ) -> Flow<Vec<(&'r Desired, Decision)>> {
        self.reserve(render, |_, _, _| true)
    }

    /// The same, but only the objects that it `takes` join the inventory.
    pub fn reserve<'r>(
        &mut self,
        render: &'r Render,
        takes: fn(&Self, &Desired, &mut Graph) -> bool,
    ) -> Flow<Vec<(&'r Desired, Decision)>> {
        let mut graph = self.shared.graph.lock();
        let decide = |object| (object, self.decide(object, &mut graph));
        let decisions: Vec<(&Desired, Decision)> = render.placed_objects().map(decide).collect();
        let ours = decisions.iter().filter(|(object, decision)| {
            !matches!(decision, Decision::Yield(_)) && takes(self, object, &mut graph)
        });
        let entries: Vec<_> = ours
            .map(|(object, _)| (&object.id, &object.version))
            .collect();
        if let Err(message) = self.books.enter(&entries) {
            return Break(Outcome::Stalled {
                reason: "InventoryTooLarge",
                message,
            });
        }
        entries
            .iter()
            .for_each(|(id, _)| graph.hold(&self.unit.id, id));
        for (object, decision) in &decisions {
            if matches!(
                decision,
                Decision::Yield(Claim::Shared(_) | Claim::Taken(_))
            ) && graph
                .heir(&self.unit.id, &object.id)
                .is_some_and(|(_, saved)| saved)
            {
                self.books.strike(&object.id);
            }
        }
        render.skipped.iter().for_each(|id| self.books.strike(id));
        Continue(decisions)
    }

    pub async fn save_inventory_first(&mut self) -> Flow {
        if self.books.has_unsaved_entries() {
            self.save_first(Outcome::Applying("Reconciliation in progress".to_owned()))
                .await?;
        }
        Continue(())
    }

    pub async fn run_stage(&mut self, stage: &Stage<'_>, shortfall: &mut Shortfall) {
        let now = Instant::now();
        let steps = || {
            stage
                .steps
                .iter()
                .filter_map(|s| Some((*s, self.objects.managed.get(&s.object.id)?)))
        };
        let stops_the_rest = |step: Step<'_>, managed: &Managed| {
            managed.setback_for(step.object).is_some_and(|setback| {
                let spares_others = setback.refusal.transient || step.action.restores;
                !spares_others && !setback.backoff.is_due(now)
            })
        };
        shortfall.halted |= steps().any(|(step, managed)| stops_the_rest(step, managed));
        let (due, tasks): (Vec<Step<'_>>, Vec<Task<'_>>) = steps()
            .filter(|(step, _)| step.action.restores || !shortfall.halted)
            .filter(|(step, _)| !shortfall.stopped.contains(&step.object.id))
            .filter(|(step, managed)| !managed.is_being_replaced(step.object))
            .filter(|(step, managed)| next_try(*step, managed).is_none_or(|at| at <= now))
            .map(|(step, managed)| {
                (
                    step,
                    Task {
                        step,
                        tracked: &managed.tracked,
                    },
                )
            })
            .unzip();
        let rivals: Vec<_> = tasks
            .iter()
            .map(|task| self.last_other_writer(task))
            .collect();
        let results = Driver {
            api: &self.api,
            unit: self.unit,
        }
        .run_stage(&tasks)
        .await;
        for ((step, rival), result) in due.into_iter().zip(rivals).zip(results) {
            let restored = step.action.restores && matches!(result, StepResult::Written(_));
            if restored && rival.as_ref().is_some_and(|rival| rival.scales) {
                self.note_autoscaler(step.object).await;
            }
            self.take_result(step, result, rival.map(|rival| rival.name), shortfall);
        }
    }

    fn last_other_writer(&self, task: &Task<'_>) -> Option<Manager> {
        let live = task.tracked.live();
        let mut managers = live.seen()?.managers.iter();
        managers
            .find(|manager| &*manager.name != self.unit.conventions.field_manager)
            .cloned()
    }

    async fn note_autoscaler(&mut self, object: &Desired) {
        let found = driver::autoscaler::targeting(&self.api, &object.id).await;
        if let (Ok(found), Some(managed)) = (found, self.objects.managed.get_mut(&object.id)) {
            managed.autoscaler = found.map(|id| Box::new((id, object.digest)));
        }
    }

    pub fn take_result(
        &mut self,
        step: Step<'_>,
        result: StepResult,
        rival: Option<Box<str>>,
        shortfall: &mut Shortfall,
    ) {
        let Step { object, action } = step;
        let Some(managed) = self.objects.managed.get_mut(&object.id) else {
            return;
        };
        let refusal = match result {
            StepResult::NotTried => return,
            StepResult::NeedsReplacing => {
                managed.setback = None;
                return managed.note_need(object, Need::Replacement);
            }
            StepResult::Unchanged(seen) => {
                managed.settle(object, &seen);
                return;
            }
            StepResult::Written(seen) => {
                managed.settle(object, &seen);
                if action.restores {
                    managed.fight.corrected(rival, Instant::now());
                }
                let verb = match action.kind {
                    ActionKind::Create => Verb::Created,
                    _ if action.restores => Verb::Restored,
                    ActionKind::Update | ActionKind::Compare => Verb::Configured,
                };
                self.memory.health.look_again();
                self.books.note_spec(&object.id, Some(seen.generation));
                return self.books.note(Change {
                    object: object.id.clone(),
                    verb,
                });
            }
            StepResult::Refused(refusal) => refusal,
        };
        shortfall.halted |= !(refusal.transient || action.restores);
        let alike = managed
            .setback_for(object)
            .filter(|s| s.refusal.transient == refusal.transient);
        let mut backoff = alike
            .map(|setback| setback.backoff.clone())
            .unwrap_or_default();
        let pace = if refusal.transient {
            Pace::SOON
        } else {
            Pace::LATER
        };
        backoff.fail(pace, self.unit.policy.retry_interval, Instant::now());
        let setback = Setback {
            digest: object.digest,
            uid: managed.uid(),
            refusal,
            backoff,
        };
        managed.setback = Some(Box::new(setback));
    }

    fn check_barrier(&mut self, stage: &Stage<'_>, shortfall: &mut Shortfall) {
        let unready = self.unhealthy(stage.barrier.iter().copied());
        if shortfall.halted || unready.is_empty() {
            return;
        }
        (shortfall.halted, shortfall.at_barrier) = (true, true);
        let since = *self.memory.barrier_since.get_or_insert_with(Instant::now);
        let remaining = self.unit.policy.timeout.checked_sub(since.elapsed());
        let opening = if remaining.is_some() {
            "waiting for"
        } else {
            "timeout waiting for"
        };
        shortfall.add(
            format!("{opening} {}", describe(&unready)),
            remaining.is_some(),
        );
        self.wake_after(remaining);
    }

    /// Adds what the user should know about one object, now that the plan has run.
    pub fn remark_on(&mut self, object: &Desired, decision: &Decision, shortfall: &mut Shortfall) {
        let id = &object.id;
        if let Some(warning) = object.warning() {
            self.notice(Topic::Warning, warning);
        }
        match decision {
            Decision::Yield(Claim::Undecided(_)) => shortfall.undecided = true,
            Decision::Yield(Claim::Taken(owner)) => {
                let message = format!(
                    "{object}: it belongs to {owner}, which renders it differently or not at all just now; remove it from one of them"
                );
                shortfall.failures.push(message.clone());
                self.notice(Topic::Conflict, message);
            }
            Decision::Leave(Reason::Paused(pause)) => {
                self.notice(Topic::Paused, format!("{id} is suspended {pause}"));
                self.wake_after(pause.remaining(self.now));
            }
            Decision::Act(_) | Decision::InSync => {
                let rival = self.shared.graph.lock().rival(&self.unit.id, id).cloned();
                if let Some(rival) = rival {
                    let message = format!("{id} is also rendered, differently, by {rival}");
                    self.notice(Topic::Conflict, message);
                }
                self.remark_on_writes(object, decision, shortfall);
            }
            Decision::Yield(_) | Decision::Leave(_) => {}
        }
        let Some(managed) = self.objects.managed.get_mut(id) else {
            return;
        };
        managed.left_alone = !matches!(decision, Decision::Act(_) | Decision::InSync);
        // It gets a fresh look afterwards. A Job's record stays, or its expiry would run it again.
        if managed.left_alone
            && !matches!(
                decision,
                Decision::Leave(Reason::Expired | Reason::CreateOnly)
            )
        {
            managed.applied = None;
        }
    }

    pub fn remark_on_writes(
        &mut self,
        object: &Desired,
        decision: &Decision,
        shortfall: &mut Shortfall,
    ) {
        let Some(managed) = self.objects.managed.get(&object.id) else {
            return;
        };
        let now = Instant::now();
        let mut notices = Vec::new();
        let mut wake_at = managed.fight.rages_until(now);
        if wake_at.is_some() {
            let rival = managed.fight.rival.as_deref().unwrap_or("another writer");
            let advice = "corrections are slowed down; stop it, or take the field out of Git";
            notices.push((
                Topic::Contested,
                format!("{rival} keeps changing {}: {advice}", object.id),
            ));
        }
        if let Some((autoscaler, _)) = managed
            .autoscaler
            .as_deref()
            .filter(|(_, digest)| *digest == object.digest)
        {
            let advice = "take spec.replicas out of Git, or ignore it";
            notices.push((
                Topic::Warning,
                format!("{object}: undid the scaling by {autoscaler}; {advice}"),
            ));
        }
        if let Decision::Act(action) = decision {
            let next = next_try(
                Step {
                    object,
                    action: *action,
                },
                managed,
            )
            .filter(|at| *at > self.started);
            wake_at = [wake_at, next].into_iter().flatten().min();
            if let Some(Setback {
                refusal, backoff, ..
            }) = managed.setback_for(object)
            {
                shortfall.add(
                    refusal.message.clone(),
                    refusal.transient && backoff.failures <= QUIET_TRIES,
                );
                shortfall.is_refused |= !refusal.transient;
            }
        }
        self.wake_at(wake_at);
        notices
            .into_iter()
            .for_each(|(topic, message)| self.notice(topic, message));
    }

    pub fn account_for_unplaced(&mut self, render: &mut Render, shortfall: &mut Shortfall) {
        let now = Instant::now();
        if render.unplaced.is_empty() {
            render.placing = Backoff::default();
        } else if render.placing.is_due(now) {
            render
                .placing
                .fail(Pace::SOON, self.unit.policy.retry_interval, now);
        }
        self.wake_at(render.placing.until);
        for reason in render.unplaced.values() {
            shortfall.add(reason.clone(), render.placing.failures <= QUIET_TRIES);
        }
    }
}

/// The earliest time for a step that was refused before, or that undoes drift in a fight.
fn next_try(step: Step<'_>, managed: &Managed) -> Option<Instant> {
    let after_refusal = managed
        .setback_for(step.object)
        .and_then(|setback| setback.backoff.until);
    after_refusal.max(
        managed
            .fight
            .next_correction()
            .filter(|_| step.action.restores),
    )
}
