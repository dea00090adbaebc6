//! Puts a pending plan before the guard, keeps it while it waits, and starts its apply.

use std::ops::ControlFlow::{Break, Continue};
use std::sync::Arc;

use super::Live;
use super::wish::Wish;
use crate::guard::{Part, Whole};
use crate::report::{Outcome, Phase, Topic, summarize};
use crate::terraform::Mode;
use crate::terraform::decide::{self, Fate, Situation};
use crate::terraform::job::Task;
use crate::terraform::plan::{Change, Saved};
use crate::terraform::store::{Bundle, Found, Kept, Memo};
use crate::worker::pass::{Flow, Pass};

pub struct Waiting {
    plan: Arc<Saved>,
    whole: Whole,
    is_stored: bool,
    /// It is in the ConfigMap or Secret that the spec names.
    is_published: bool,
}

impl Waiting {
    pub fn new(plan: Arc<Saved>, is_stored: bool) -> Self {
        Self {
            whole: Whole {
                id: plan.id(),
                steps: plan.summary.changes.iter().map(Change::step).collect(),
                text: plan.summary.text.clone(),
                manual: false,
                consent: None,
            },
            plan,
            is_stored,
            is_published: false,
        }
    }

    fn addresses(&self) -> String {
        match &*self.plan.summary.changes {
            [] => "only outputs".to_owned(),
            changes => summarize(changes.iter().map(|change| &change.shown)),
        }
    }
}

impl Pass<'_> {
    /// After a restart. A plan that is not there is made again, and gets the same id.
    pub(super) async fn load_plan(&mut self, live: &mut Live, memo: &mut Memo) -> Flow {
        if live.waiting.is_some() {
            return Continue(());
        }
        let found = self.store().get(Bundle::Plan).await;
        let found = found.map_err(|error| format!("cannot read the saved plan: {error}"));
        let plan = match self.or_retry(Phase::Apply, found)? {
            Found::Whole(files) => Saved::from_files(files),
            Found::Nothing | Found::Damaged => None,
        };
        let pending = memo.record.pending.as_ref().map(|pending| &pending.id);
        let plan = plan.filter(|plan| Some(&plan.id().to_string()) == pending);
        memo.is_current &= plan.is_some();
        live.waiting = plan.map(|plan| Waiting::new(Arc::new(plan), true));
        Continue(())
    }

    pub(super) async fn clear_spent_plan(&mut self, live: &mut Live) {
        if std::mem::take(&mut live.has_spent_plan) {
            self.withdraw(Part::Run).await;
            // One that stays is never used, since it is not pending, and goes with the unit.
            let _ = self.store().remove(Bundle::Plan).await;
        }
    }

    /// Goes on only if the unit can be ready as it is.
    pub(super) async fn submit_plan(
        &mut self,
        live: &mut Live,
        kept: &mut Kept,
        wish: &Arc<Wish>,
    ) -> Flow {
        let (memo, workspace) = (&kept.memo, &wish.workspace);
        let (Some(pending), Some(waiting)) = (&memo.record.pending, &mut live.waiting) else {
            self.withdraw(Part::Run).await;
            return Continue(());
        };
        if !waiting.is_published {
            match self.publish_plan(workspace, &waiting.plan).await {
                Ok(()) => waiting.is_published = true,
                Err(message) => self.notice(Topic::Warning, message),
            }
        }
        let situation = Situation {
            is_deleting: self.unit.deleting,
            is_state_empty: memo.is_empty,
            is_state_lost: memo.is_state_lost(),
            is_named: decide::is_named(&workspace.mode, &pending.name()),
        };
        let fate = decide::fate(workspace, situation);
        let verdict = match fate {
            Fate::Submit { manual } => {
                waiting.whole.manual = manual;
                waiting.whole.consent = decide::consent(&workspace.mode, &pending.name());
                self.submit_whole(&waiting.whole).await.map_continue(Some)
            }
            Fate::Leave => Continue(None),
            Fate::ReportDrift => {
                let message = format!("drift in {} ({})", waiting.addresses(), pending.counts);
                Break(Outcome::Failed(Phase::Apply, message))
            }
            Fate::ReportAbsence => {
                let message = "the state is empty, and this unit may not create anything";
                Break(Outcome::Failed(Phase::Apply, message.to_owned()))
            }
        };
        let Continue(Some(warrant)) = verdict else {
            if !matches!(fate, Fate::Submit { .. }) {
                self.withdraw(Part::Run).await;
            }
            if fate == Fate::Leave {
                self.is_only_planned = workspace.mode == Mode::PlanOnly;
                let message = format!("not applied: {} ({})", waiting.addresses(), pending.counts);
                self.notice(Topic::Skipped, message);
            }
            if !waiting.is_stored {
                match self
                    .store()
                    .put(Bundle::Plan, waiting.plan.to_files())
                    .await
                {
                    Ok(()) => waiting.is_stored = true,
                    Err(error) => {
                        let message =
                            format!("cannot store the plan, so a restart makes it again: {error}");
                        self.notice(Topic::Warning, message);
                    }
                }
            }
            if live.is_about_to_apply() {
                live.cancel_run();
            }
            return verdict.map_continue(drop);
        };
        // If the run is a check, it may yet find that the plan no longer holds.
        if let Some(run) = &live.run {
            run.job.go_ahead(warrant);
        } else if !self.is_stopping() {
            let plan = waiting.plan.clone();
            kept.memo.applying = Some(self.now);
            if let Err(error) = self.store().save_memo(kept).await {
                kept.memo.applying = None;
                kept.memo.is_current &= !error.is_conflict();
                let message =
                    format!("cannot save the unit's record, so nothing was applied: {error}");
                return Break(self.fail_for_now(Phase::Apply, message));
            }
            self.start_run(live, &kept.memo, wish, Task::Apply(plan, warrant));
        }
        Break(
            live.setback
                .clone()
                .unwrap_or_else(|| self.applying(&kept.memo)),
        )
    }
}
