//! Holds a run of Helm to what a unit that syncs by operations may write and delete.

use std::ops::ControlFlow::{Break, Continue};

use manifest::{GroupKind, ObjectId};

use super::run::Run;
use crate::guard::Doomed;
use crate::helm::Action;
use crate::helm::revision::Entry;
use crate::report::{Outcome, Phase, summarize};
use crate::sync::{Progress, Retention};
use crate::worker::pass::{Flow, Pass};
use crate::worker::sync::awaiting_confirmation;

impl Pass<'_> {
    /// Refuses a render that has a forbidden object or hook. `objects` have been placed.
    pub(super) async fn refuse_forbidden(
        &mut self,
        run: &Run,
        objects: &[Entry],
        hooks: &[Entry],
    ) -> Flow {
        let Some(treatment) = self.unit.treatment() else {
            return Continue(());
        };
        let namespace = &run.command.name.namespace;
        let as_object = |hook: &Entry| Entry {
            events: Vec::new(),
            ..hook.clone()
        };
        let hooks: Vec<Entry> = hooks.iter().map(as_object).collect();
        let mut others = self.place_entries(&hooks, namespace).await?;
        if run.release.creates_namespace && run.action() == Action::Install {
            let entry = Entry {
                id: ObjectId::new(GroupKind::new("", "Namespace"), "", namespace),
                version: "v1".into(),
                events: Vec::new(),
                kept: false,
            };
            if treatment.forbids(&entry.id).is_some() && self.read_live(&entry).await?.is_null() {
                others.push(entry);
            }
        }
        let entries = objects.iter().chain(&others);
        let reasons: Vec<String> = entries.filter_map(|it| treatment.forbids(&it.id)).collect();
        match reasons.is_empty() {
            true => Continue(()),
            false => Break(Outcome::Failed(Phase::Apply, summarize(reasons))),
        }
    }

    /// Helm cannot upgrade and leave the dropped objects for later, so the operation must prune.
    pub(super) async fn await_consent(&mut self, action: Action, batch: &[Doomed]) -> Flow {
        let Some(syncing) = self.unit.syncing.as_ref().filter(|_| !batch.is_empty()) else {
            return Continue(());
        };
        let ids: Vec<ObjectId> = batch.iter().map(|doomed| doomed.id.clone()).collect();
        if self.unit.deleting {
            return self.await_confirmation(&ids).await;
        }
        let Some(operation) = self.operation() else {
            return Break(Outcome::Pending);
        };
        let (is_ordered, is_confirmed) = (operation.is_ordered(), syncing.confirms(operation));
        if !syncing.still_prunes(operation) {
            let message = format!(
                "the {action} would delete {}; sync with prune",
                summarize(ids)
            );
            if is_ordered {
                self.end_operation(|it| it.end(Progress::Failed, message.clone()));
                self.waker.notify_one();
            }
            return Break(Outcome::Held(message));
        }
        let asks = |it: &&Doomed| self.unit.wishes(&it.seen.marks).on_prune == Retention::Confirm;
        let asking: Vec<&ObjectId> = batch.iter().filter(asks).map(|it| &it.id).collect();
        match is_confirmed || asking.is_empty() {
            true => Continue(()),
            false => Break(Outcome::Held(awaiting_confirmation(asking))),
        }
    }
}
