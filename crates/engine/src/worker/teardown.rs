//! The pass over a unit that is being deleted.

use std::ops::ControlFlow::{Break, Continue};
use std::time::Duration;

use manifest::{GroupKind, ObjectId};
use tokio::time::Instant;

use super::pass::{Flow, Pass};
use crate::cluster::Resource;
use crate::graph::{Dependant, Hold};
use crate::guard::Part;
use crate::report::{Outcome, Phase, summarize};
use crate::unit::Teardown;

/// Someone who deletes two units by hand does not delete them in the same instant.
const STRAGGLER_GRACE: Duration = Duration::from_secs(2);

impl Pass<'_> {
    pub async fn tear_down(&mut self) -> Flow<Outcome> {
        let unit = self.unit;
        self.withdraw(Part::Apply).await;
        if unit.is_local() {
            self.books.strike(&unit.id);
        }
        let mut ids: Vec<ObjectId> = self.books.inventory().keys().cloned().collect();
        if unit.suspended || unit.policy.teardown == Teardown::Orphan || ids.is_empty() {
            return Continue(Outcome::Released);
        }
        let descendant = self.await_turn_to_tear_down()?;
        if descendant.is_some() {
            ids.retain(|id| self.shared.options.is_unit_kind(&id.kind));
        }
        self.await_confirmation(&ids).await?;
        // A parent that removes the unit has already waited for the units that the commit broke.
        let left = self.remove_all(ids, Hold::is_brief, None).await;
        if !left.failed.is_empty() {
            if self.account_is_gone().await {
                tracing::warn!(unit = %unit.id, "its service account is gone, so its objects stay");
                return Continue(Outcome::Released);
            }
            return Break(Outcome::Failed(Phase::Prune, summarize(left.failed)));
        }
        if let Some(id) = &descendant {
            return Break(goes_first(id));
        }
        if let Some(hold) = left.stopped {
            return Break(waiting(hold));
        }
        if !(left.held.is_empty() && left.waiting.is_empty()) {
            return Break(waiting(summarize(left.held.iter().chain(&left.waiting))));
        }
        if !left.terminating.is_empty() {
            let since = *self
                .memory
                .terminating_since
                .get_or_insert_with(Instant::now);
            if let Some(remaining) = self.patience().checked_sub(since.elapsed()) {
                self.wake_after(Some(remaining));
                return Break(waiting(format!(
                    "still terminating: {}",
                    summarize(left.terminating)
                )));
            }
        }
        Continue(Outcome::Released)
    }

    /// Returns a dependant that can only go with the unit's own objects.
    pub fn await_turn_to_tear_down(&self) -> Flow<Option<ObjectId>> {
        if let Some(stall) = self
            .unit
            .stall
            .as_ref()
            .filter(|stall| stall.target_unknown)
        {
            return Break(stall.into());
        }
        if let Some(pause) = self.pause() {
            return Break(waiting(format!(
                "suspended {pause}; `hawser resume` lets it go on"
            )));
        }
        match self.shared.graph.lock().leaving_dependant(&self.unit.id) {
            Some(Dependant::Outside(id)) => Break(goes_first(&id)),
            Some(Dependant::Descendant(id)) => Continue(Some(id)),
            None => Continue(None),
        }
    }

    pub async fn account_is_gone(&mut self) -> bool {
        let user = self.unit.acting_as.as_deref().unwrap_or_default();
        let Some((namespace, name)) = user
            .strip_prefix("system:serviceaccount:")
            .and_then(|a| a.split_once(':'))
        else {
            return false;
        };
        let id = ObjectId::new(GroupKind::new("", "ServiceAccount"), namespace, name);
        let path = Resource::namespaced(id.kind.clone(), "v1", "serviceaccounts").path(&id);
        self.shared.cluster_of(self.unit).api.get(&path).await == Ok(None)
    }

    /// How long to wait for the objects' finalizers.
    fn patience(&self) -> Duration {
        let graph = self.shared.graph.lock();
        // Such a dependency may run the controller that the finalizers wait for.
        if self
            .unit
            .needs
            .iter()
            .any(|needed| graph.is_leaving(needed))
        {
            Duration::MAX
        } else if self.unit.policy.teardown == Teardown::DeleteAndWait {
            self.unit.policy.timeout
        } else if self.unit.needs.is_empty() {
            Duration::ZERO
        } else {
            STRAGGLER_GRACE
        }
    }
}

fn goes_first(dependant: &ObjectId) -> Outcome {
    waiting(format!("{dependant} depends on it and is deleted first"))
}

pub fn waiting(reason: String) -> Outcome {
    Outcome::TearingDown(format!("deletion is waiting: {reason}"))
}
