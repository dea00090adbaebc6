//! Uninstalls a release whose unit is being deleted, or wants it under another name.

use std::ops::ControlFlow::{Break, Continue};
use std::sync::Arc;

use super::Releasing;
use crate::helm::storage::Following;
use crate::helm::{Release, ReleaseName};
use crate::report::Outcome;
use crate::unit::Teardown;
use crate::worker::pass::{Flow, Pass};

impl Pass<'_> {
    pub(super) async fn tear_down_release(
        &mut self,
        state: &mut Releasing,
        release: &Arc<Release>,
    ) -> Flow<Outcome> {
        if self.unit.suspended || self.unit.policy.teardown == Teardown::Orphan {
            return Continue(Outcome::Released);
        }
        let record = &self.memory.record;
        let begun = record.storage.as_deref().map(|storage| ReleaseName {
            storage: storage.into(),
            ..release.name.clone()
        });
        if let Some(name) = record.installed_as().or(begun) {
            self.await_turn_to_tear_down()?;
            if let Break(outcome) = self.remove_release(state, release, &name, true).await
                && !(matches!(outcome, Outcome::Failed(..)) && self.account_is_gone().await)
            {
                return Break(outcome);
            }
        }
        self.remove_own_source(state).await?;
        Continue(Outcome::Released)
    }

    /// Goes on once the release is uninstalled, or is another unit's now.
    pub(super) async fn remove_release(
        &mut self,
        state: &mut Releasing,
        release: &Arc<Release>,
        name: &ReleaseName,
        hands_over: bool,
    ) -> Flow {
        self.observe(state, release, name).await?;
        state.drift = None;
        let latest = state.observed.as_ref().and_then(|seen| seen.latest.clone());
        let Some(latest) = latest.filter(|latest| latest.facts().status != "uninstalled") else {
            return Continue(());
        };
        let is_ours = !self.memory.record.history.is_empty() || self.has_our_labels(&latest);
        let users = state
            .storage
            .as_ref()
            .map(Following::claimants)
            .unwrap_or_default();
        let has_heir = {
            let graph = self.shared.graph.lock();
            users
                .iter()
                .any(|user| *user != self.unit.id && !graph.is_leaving(user))
        };
        if is_ours && !(has_heir && hands_over) {
            self.start_uninstall(state, release, false).await?;
        }
        Continue(())
    }
}
