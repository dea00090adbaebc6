//! What a teardown has besides for a unit that syncs by operations: hooks and confirmations.

use std::ops::ControlFlow::{Break, Continue};
use std::sync::Arc;

use manifest::ObjectId;
use render::Recipe;

use super::Syncs;
use super::hooks::Occasion;
use crate::guard::Part;
use crate::report::{Outcome, Phase, summarize};
use crate::sync::{Farewell, HookPhase, Progress, Retention, State};
use crate::worker::apply::Shortfall;
use crate::worker::pass::{Flow, Pass};
use crate::worker::rendering::{Render, Rendering};
use crate::worker::teardown::waiting;

impl Pass<'_> {
    pub async fn tear_down_between_hooks(
        &mut self,
        rendering: &mut Rendering,
        recipe: &Arc<Recipe>,
    ) -> Flow<Outcome> {
        let farewell = self
            .unit
            .syncing
            .as_ref()
            .and_then(|syncing| syncing.farewell);
        let Some(farewell) = farewell.filter(|it| it.before || it.after) else {
            return self.tear_down().await;
        };
        self.await_turn_to_tear_down()?;
        let cannot =
            |cause: &dyn std::fmt::Display| waiting(format!("cannot render its hooks: {cause}"));
        let revision = match self.revision_to_render() {
            Continue(revision) => revision,
            Break(Outcome::Pending) => return Break(Outcome::Pending),
            Break(outcome) => return Break(cannot(&outcome)),
        };
        let render = match rendering
            .refresh(self.shared, self.unit, recipe, &revision)
            .await
        {
            Ok(Ok(render)) => render,
            Ok(Err((_, message))) => return Break(cannot(message)),
            Err(message) => return Break(self.fail_for_now(Phase::Render, message)),
        };
        let mut syncs = self.memory.syncs.take().unwrap_or_default();
        let flow = self.take_leave(&mut syncs, render, farewell).await;
        self.memory.syncs = Some(syncs);
        flow
    }

    async fn take_leave(
        &mut self,
        syncs: &mut Syncs,
        render: &Render,
        farewell: Farewell,
    ) -> Flow<Outcome> {
        self.follow_hooks(&mut syncs.farewells).await?;
        if farewell.before {
            self.run_farewell(HookPhase::PreDelete, syncs, render, farewell)
                .await?;
            // The teardown deletes these hooks, so a restart must know that they have run.
            self.sync_state = Some(Box::new(State {
                operation: syncs.operation.clone(),
                farewell: Some((false, farewell.after)),
                ..State::default()
            }));
            return Break(waiting("its hooks have run".to_owned()));
        }
        self.tear_down().await?;
        self.run_farewell(HookPhase::PostDelete, syncs, render, farewell)
            .await?;
        Continue(Outcome::Released)
    }

    async fn run_farewell(
        &mut self,
        phase: HookPhase,
        syncs: &mut Syncs,
        render: &Render,
        farewell: Farewell,
    ) -> Flow {
        // Deleting a hook that has failed is the way to run it again.
        (syncs.farewells).retain(|it| {
            it.progress != Progress::Failed || self.objects.live(&it.id).seen().is_some()
        });
        let (mut hearing, mut shortfall) = (self.hearing(Part::Run), Shortfall::default());
        let mut occasion = Occasion {
            phase,
            revision: "delete".into(),
            started_at: farewell.since,
            runs: &mut syncs.farewells,
            leftovers: &mut syncs.leftovers,
            hearing: &mut hearing,
        };
        let hooks: Vec<_> = render
            .hooks
            .iter()
            .filter(|it| it.rules.phases.contains(&phase))
            .collect();
        let (mut are_done, mut spent) = (true, Vec::new());
        for wave in hooks.chunk_by(|a, b| a.template.wave == b.template.wave) {
            for hook in wave {
                let run = self.run_hook(hook, &mut occasion, &mut shortfall).await;
                are_done &= run.is_some_and(|it| it.progress == Progress::Succeeded);
                spent.extend(
                    run.filter(|_| hook.rules.goes_on_success)
                        .map(|it| it.id.clone()),
                );
            }
            if !are_done {
                break;
            }
        }
        if are_done {
            syncs.leftovers.doomed.extend(spent);
            self.discard(&mut syncs.leftovers, &mut hearing).await;
        }
        let hold = self.adjourn(hearing, !are_done).await;
        if shortfall.is_refused {
            self.retry_soon();
            let message = format!(
                "{}; delete the hook to run it again",
                summarize(shortfall.failures)
            );
            return Break(Outcome::Failed(Phase::Prune, message));
        }
        let reasons = hold
            .iter()
            .chain(&shortfall.failures)
            .chain(&shortfall.waits);
        match are_done {
            true => Continue(()),
            false => Break(waiting(summarize(reasons))),
        }
    }

    pub async fn await_confirmation(&mut self, ids: &[ObjectId]) -> Flow {
        let Some(syncing) = &self.unit.syncing else {
            return Continue(());
        };
        let since = syncing.farewell.map(|farewell| farewell.since);
        if syncing.confirmed_at.is_some() && syncing.confirmed_at >= since {
            return Continue(());
        }
        let mut left = crate::worker::prune::Leftovers::default();
        let mut asking = self.drop_those_gone(ids.to_vec(), &mut left).await;
        if !left.failed.is_empty() {
            return Break(Outcome::Failed(Phase::Prune, summarize(left.failed)));
        }
        asking.retain(|id| {
            self.objects.live(id).seen().is_some_and(|seen| {
                self.unit.owns(id, &seen.marks)
                    && self.unit.wishes(&seen.marks).on_teardown == Retention::Confirm
            })
        });
        match asking.is_empty() {
            true => Continue(()),
            false => Break(waiting(format!("{} must be confirmed", summarize(asking)))),
        }
    }
}
