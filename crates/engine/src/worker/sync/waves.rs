//! The order within an operation: a wave begins once the one before is written and healthy.

use std::collections::BTreeSet;

use manifest::ObjectId;

use super::hooks::{Leftovers, Occasion};
use super::run::Run;
use crate::guard::Hearing;
use crate::plan::Decision;
use crate::sync::{HookPhase, Operation, Progress};
use crate::worker::apply::Shortfall;
use crate::worker::await_health::{describe, is_failed};
use crate::worker::pass::Pass;
use crate::worker::rendering::Render;

/// Wider than a wave's number, so that there is a point after each phase.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Wave(pub HookPhase, pub i64);

impl Wave {
    pub(super) fn after(phase: HookPhase) -> Self {
        Self(phase, i64::MAX)
    }
}

pub struct Waves<'a> {
    pub(super) operation: &'a mut Operation,
    pub(super) run: &'a mut Run,
    leftovers: &'a mut Leftovers,
    /// For the hooks and the namespace.
    pub(super) hearing: &'a mut Hearing,
    all: BTreeSet<Wave>,
    /// The last wave's health is awaited only if something comes after it.
    awaits_last: bool,
    /// The wave under way has an object whose kind the cluster lacks.
    pub(super) lacks_kinds: bool,
}

impl<'a> Waves<'a> {
    pub(super) fn new(
        operation: &'a mut Operation,
        run: &'a mut Run,
        leftovers: &'a mut Leftovers,
        hearing: &'a mut Hearing,
    ) -> Self {
        Self {
            operation,
            run,
            leftovers,
            hearing,
            all: BTreeSet::new(),
            awaits_last: false,
            lacks_kinds: false,
        }
    }

    pub(super) fn list(&mut self, render: &Render, prune_awaits_health: bool) {
        let objects = render
            .objects
            .iter()
            .filter(|it| self.operation.covers(&it.id));
        self.all = objects
            .map(|it| Wave(HookPhase::Sync, it.wave.into()))
            .collect();
        for hook in render.hooks.iter().filter(|_| self.operation.runs_hooks) {
            let phases = hook.rules.phases.iter();
            self.all
                .extend(phases.map(|phase| Wave(*phase, hook.template.wave.into())));
        }
        self.awaits_last =
            prune_awaits_health || self.all.iter().any(|it| it.0 == HookPhase::PostSync);
    }

    /// Dooms the hooks that have finished and ask to go after such an end.
    pub(super) fn retire_hooks(&mut self, render: &Render, has_succeeded: bool) {
        for run in (self.operation.hooks.iter()).filter(|it| it.progress != Progress::Running) {
            let digest = self.run.hook_digests.get(&run.id);
            let hook = render.hooks.iter().find(|it| Some(&it.digest()) == digest);
            if hook.is_some_and(|it| it.rules.goes_after(has_succeeded)) {
                self.leftovers.doomed.push(run.id.clone());
            }
        }
    }
}

impl Pass<'_> {
    /// Runs the hooks of each wave before `until`, and halts at the first wave that is not over.
    pub async fn pass_waves(
        &mut self,
        waves: &mut Waves<'_>,
        render: &Render,
        until: Wave,
        shortfall: &mut Shortfall,
    ) {
        let is_open = |wave: &&Wave| waves.run.passed.is_none_or(|passed| passed < **wave);
        let open: Vec<Wave> = waves.all.range(..until).filter(is_open).copied().collect();
        for wave in open {
            if shortfall.halted {
                return;
            }
            let are_hooks_done = self.run_hooks_of(wave, waves, render, shortfall).await;
            let are_objects_done =
                wave.0 != HookPhase::Sync || self.is_delivered(wave, waves, render, shortfall);
            if !(are_hooks_done && are_objects_done) {
                shortfall.halted = true;
                return;
            }
            waves.run.passed = Some(wave);
        }
    }

    async fn run_hooks_of(
        &mut self,
        wave: Wave,
        waves: &mut Waves<'_>,
        render: &Render,
        shortfall: &mut Shortfall,
    ) -> bool {
        let hooks = render.hooks.iter().filter(|hook| {
            hook.rules.phases.contains(&wave.0) && i64::from(hook.template.wave) == wave.1
        });
        let hooks: Vec<_> = hooks.filter(|_| waves.operation.runs_hooks).collect();
        // No migration runs for a change that the guard may never let through.
        if !hooks.is_empty() && !shortfall.stopped.is_empty() {
            return false;
        }
        let mut occasion = Occasion {
            phase: wave.0,
            revision: waves.operation.revision.clone(),
            started_at: waves.operation.started_at,
            runs: &mut waves.operation.hooks,
            leftovers: waves.leftovers,
            hearing: waves.hearing,
        };
        let mut are_done = true;
        for hook in hooks {
            let run = self.run_hook(hook, &mut occasion, shortfall).await;
            are_done &= run.is_some_and(|it| it.progress == Progress::Succeeded);
            match run {
                Some(run) => drop(waves.run.hook_digests.insert(run.id.clone(), hook.digest())),
                // A later one may need it, as a Job needs its account.
                None => break,
            }
        }
        are_done
    }

    fn is_delivered(
        &mut self,
        wave: Wave,
        waves: &mut Waves<'_>,
        render: &Render,
        shortfall: &mut Shortfall,
    ) -> bool {
        let (mut awaited, mut is_written) = (Vec::<&ObjectId>::new(), true);
        let objects = render
            .objects
            .iter()
            .filter(|it| i64::from(it.wave) == wave.1);
        for object in objects.filter(|it| waves.operation.covers(&it.id)) {
            if render.unplaced.contains_key(&object.id) {
                (waves.lacks_kinds, is_written) = (true, false);
                continue;
            }
            match self.decide(object, &mut self.shared.graph.lock()) {
                Decision::Act(_) if !waves.run.has_settled(&object.id) => is_written = false,
                Decision::Act(_) | Decision::InSync => awaited.push(&object.id),
                Decision::Leave(_) | Decision::Yield(_) => {}
            }
        }
        let is_last = waves
            .all
            .range(wave..Wave::after(HookPhase::Sync))
            .nth(1)
            .is_none();
        let unhealthy = match is_written && (waves.awaits_last || !is_last) {
            true => self.unhealthy(awaited.into_iter()),
            false => return is_written,
        };
        if unhealthy.iter().any(is_failed) {
            shortfall.refuse(format!(
                "wave {} is not healthy: {}",
                wave.1,
                describe(&unhealthy)
            ));
        } else if !unhealthy.is_empty() {
            (shortfall.waits).push(format!(
                "waiting for healthy state of {}",
                describe(&unhealthy)
            ));
        }
        unhealthy.is_empty()
    }
}
