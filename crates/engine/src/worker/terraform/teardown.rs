//! What deleting a workspace does: destroy through the guard, or leave resources and state alone.
//!
//! The commit that removes a unit often removes its module and its credentials too. The destroy
//! then uses those that the unit had last.

use std::ops::ControlFlow::{Break, Continue};
use std::sync::Arc;

use manifest::Tree;
use tokio::time::Instant;

use super::wish::Wish;
use super::{Live, SHORTEST_INTERVAL};
use crate::cluster::ApiError;
use crate::guard::Part;
use crate::report::{Outcome, Phase, Topic, summarize};
use crate::terraform::job::Task;
use crate::terraform::lock::{self, Held, Suspect};
use crate::terraform::store::{Bundle, Found, Memo, blocking};
use crate::terraform::{Mode, Module, Workspace};
use crate::unit::Teardown;
use crate::worker::pass::{Flow, Pass};

impl Pass<'_> {
    /// `None` if nothing is to be destroyed.
    pub(super) async fn wish_to_destroy(
        &mut self,
        live: &mut Live,
        memo: &Memo,
        workspace: &Arc<Workspace>,
    ) -> Flow<Option<Arc<Wish>>> {
        let unit = self.unit;
        // A unit that has only looked at a state must not destroy what another has put there.
        let has_any =
            memo.was_inherited || !(memo.settled.is_empty() && memo.last_begun.is_empty());
        // After a revert, the unit that its parent makes next takes over.
        let is_reprieved = self.shared.graph.lock().is_wanted_again(&unit.id);
        let may_destroy = unit.policy.teardown != Teardown::Orphan
            && !unit.suspended
            && !matches!(workspace.mode, Mode::PlanOnly | Mode::DriftOnly);
        if !has_any || !may_destroy || is_reprieved {
            return Continue(None);
        }
        self.await_turn_to_tear_down()?;
        self.require_a_runner()?;
        let last = live.wish.clone();
        let workspace = match (&unit.stall, &last) {
            (None, _) => workspace,
            (Some(_), Some(last)) => &last.workspace,
            (Some(stall), None) => return Break(stall.into()),
        };
        let mut configs = self.read_configs(live, workspace).await?;
        for (id, values) in configs.iter_mut().filter(|(_, values)| values.is_none()) {
            *values = last.as_ref().and_then(|last| last.configs.get(id)?.clone());
        }
        let present = match self.revision_to_plan(workspace) {
            Continue(revision) => {
                let files = (revision.name, revision.tree);
                self.wish_from(live, memo, workspace, files, configs.clone())
                    .await
            }
            Break(outcome) => Break(outcome),
        };
        if !matches!(
            present,
            Break(Outcome::Failed(..) | Outcome::Stalled { .. })
        ) {
            return present.map_continue(Some);
        }
        let earlier = match &last {
            Some(last) => Some((last.revision.clone(), last.tree.clone())),
            None => self.stored_excerpt(memo).await?,
        };
        match earlier {
            Some(files) => self.wish_from(live, memo, workspace, files, configs).await,
            None => present,
        }
        .map_continue(Some)
    }

    async fn stored_excerpt(&mut self, memo: &Memo) -> Flow<Option<(Arc<str>, Arc<dyn Tree>)>> {
        let found = self.store().get(Bundle::Excerpt).await;
        let found = found.map_err(|error| format!("cannot read the stored module: {error}"));
        Continue(
            match (self.or_retry(Phase::Source, found)?, &memo.record.planned) {
                (Found::Whole(files), Some(planned)) => {
                    Some(((*planned.revision).into(), Arc::new(files)))
                }
                _ => None,
            },
        )
    }

    /// Stores the module that the state agrees with, if deleting the unit would need it.
    pub(super) async fn keep_excerpt(&mut self, memo: &mut Memo, wish: &Wish) {
        let is_needed = self.unit.policy.teardown != Teardown::Orphan
            && wish.workspace.module == Module::Source
            && (memo.settled == wish.wide || memo.excerpt.is_empty());
        let is_new = |module: &Arc<_>| is_needed && memo.excerpt != digest_of(module);
        let Some(module) = wish.module.clone().filter(is_new) else {
            return;
        };
        let digest = digest_of(&module);
        let path = wish.inputs.path.clone();
        let excerpt = blocking(move || module.excerpt(&path).map_err(|error| error.to_string()));
        let stored = match excerpt.await.flatten() {
            Ok(files) => self.store().put(Bundle::Excerpt, files).await,
            Err(error) => Err(error),
        };
        match stored {
            Ok(()) => memo.excerpt = digest,
            Err(error) => {
                let message = format!("cannot store the module for its destroy: {error}");
                self.notice(Topic::Warning, message);
                self.wake_after(Some(self.unit.policy.retry_interval.max(SHORTEST_INTERVAL)));
            }
        }
    }

    /// Nothing is left to destroy.
    pub(super) async fn finish_destroying(
        &mut self,
        live: &mut Live,
        memo: &Memo,
        wish: &Arc<Wish>,
    ) -> Flow<Outcome> {
        let workspace = &wish.workspace;
        let removes = workspace.state.removes_workspace && workspace.name() != "default";
        if removes && !live.has_tried_removal && live.run.is_none() {
            self.start_run(live, memo, wish, Task::Remove);
        }
        if live.run.is_some() || self.is_stopping() {
            return Break(self.busy("removing the workspace".to_owned()));
        }
        if !memo.record.resources.is_empty() {
            let left = summarize(
                memo.record
                    .resources
                    .iter()
                    .map(|resource| &resource.address),
            );
            tracing::warn!(unit = %self.unit.id, left, "the destroy has left resources");
            self.notice(Topic::Warning, format!("the state still has {left}"));
        }
        self.release_workspace(live).await
    }

    /// The unit's own records go with it, by their owner references.
    pub(super) async fn release_workspace(&mut self, live: &mut Live) -> Flow<Outcome> {
        self.free_orphaned_locks(live).await?;
        live.claim = None;
        self.withdraw(Part::Run).await;
        Continue(Outcome::Released)
    }

    /// Once the unit is gone, nobody could tell that the run which took one is dead.
    async fn free_orphaned_locks(&mut self, live: &mut Live) -> Flow {
        let freeing = async {
            let store = self.store();
            while let Some(held) =
                Held::left_in(&self.api, &store.namespace, &self.unit.uid).await?
            {
                let beat = lock::last_beat(&self.shared.api, &store).await?;
                live.suspect =
                    Suspect::judge(live.suspect.as_ref(), &held.id, beat, Instant::now());
                if let Some(suspect) = &live.suspect {
                    return Ok(Some(suspect.since + lock::SILENCE));
                }
                held.free(&self.api).await?;
                tracing::warn!(unit = %self.unit.id, lock = held.id, "freed the lock of a state");
            }
            Ok::<_, ApiError>(None)
        };
        match freeing.await {
            Ok(Some(then)) => {
                self.wake_at(Some(then));
                Break(self.busy("waiting to free the lock that an interrupted run took".into()))
            }
            Err(error) if error.is_transient() => {
                let message = format!("cannot use the state's lock: {error}");
                Break(self.fail_for_now(Phase::Apply, message))
            }
            Ok(None) | Err(_) => Continue(()),
        }
    }
}

/// Another state may be someone else's, and an empty one would leave the resources behind.
pub(super) fn require_its_own_state(memo: &Memo) -> Flow {
    let problem = if memo.own_state.is_some() && memo.own_state != memo.state {
        "the spec names another state than the one that was last applied"
    } else if memo.is_state_lost() {
        "the state is empty though it had resources"
    } else {
        return Continue(());
    };
    Break(Outcome::Stalled {
        reason: "StateLost",
        message: format!(
            "nothing is destroyed, because {problem}; restore that, or set the unit to leave its \
             resources on deletion"
        ),
    })
}

fn digest_of(module: &Arc<crate::terraform::module::Module>) -> String {
    module.wide.to_string()
}
