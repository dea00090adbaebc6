//! What comes before an operation's first wave: its permission, its dry run and its namespace.

use manifest::{Digest, ObjectId};
use serde_json::Value;

use super::run::{Going, Stop, or_wait};
use crate::cluster::Patch;
use crate::driver::{Refusal, Task};
use crate::graph::Claim;
use crate::guard::Hearing;
use crate::plan::{Decision, Step};
use crate::report::{Outcome, Phase, summarize};
use crate::sync::{Comparison, Namespace, Operation, Standing, Syncing};
use crate::worker::pass::Pass;
use crate::worker::rendering::Render;

impl Pass<'_> {
    pub(super) fn check_permission(
        &self,
        operation: &Operation,
        syncing: &Syncing,
        render: &Render,
        found: &Comparison,
    ) -> Going {
        let is_touched = |standing: Standing| {
            standing.is_rendered() || operation.prunes && standing.needs_pruning()
        };
        let touched = found.objects.iter().filter(|it| {
            is_touched(it.standing)
                && operation.covers(&it.id)
                && !render.unplaced.contains_key(&it.id)
        });
        let mut graph = self.shared.graph.lock();
        let mut objection = |id: &ObjectId| {
            let live = self.objects.live(id);
            let marks = live.seen().map(|seen| &seen.marks);
            match syncing
                .refuses_shared
                .then(|| graph.claim(&self.unit.id, id, marks))
            {
                Some(Claim::Shared(owner) | Claim::Taken(owner)) => {
                    Some(format!("Shared resource found: {id} is part of {owner}"))
                }
                _ => syncing.treatment.forbids(id),
            }
        };
        let objections: Vec<String> = touched.filter_map(|it| objection(&it.id)).collect();
        match objections.is_empty() {
            true => Ok(()),
            false => Err(Stop::Invalid(summarize(objections))),
        }
    }

    pub(super) async fn try_dry(&mut self, operation: &Operation, render: &Render) -> Going {
        let driver = self.driver();
        let mut refusals = Vec::new();
        for object in render
            .placed_objects()
            .filter(|it| operation.covers(&it.id))
        {
            let decision = self.decide(object, &mut self.shared.graph.lock());
            let (Decision::Act(action), Some(managed)) =
                (decision, self.objects.managed.get(&object.id))
            else {
                continue;
            };
            let task = Task {
                step: Step { object, action },
                tracked: &managed.tracked,
            };
            match driver.compare(&task).await {
                // The real run may make its namespace.
                Err(error) if !error.is_not_found() => {
                    refusals.push(Refusal::of(&error, object).message)
                }
                _ => {}
            }
        }
        match refusals.is_empty() {
            true => Ok(()),
            false => Err(Stop::Invalid(summarize(refusals))),
        }
    }

    pub(super) async fn make_namespace(
        &mut self,
        namespace: &Namespace,
        hearing: &mut Hearing,
        found: &Comparison,
    ) -> Going {
        let Some(id) = ObjectId::of(&namespace.manifest) else {
            return Ok(());
        };
        let is_rendered = (found.objects.iter()).any(|it| it.id == id && it.standing.is_rendered());
        let is_managed = namespace.is_managed && !is_rendered;
        let is_inhabited =
            (found.objects.iter()).any(|it| it.id.namespace == id.name && it.health.is_some());
        if is_inhabited && !is_managed {
            return Ok(());
        }
        let path = format!("/api/v1/namespaces/{}", crate::cluster::escape(&id.name));
        let cannot = |error| format!("cannot make {id}: {error}");
        let live = match self.api.get(&path).await {
            // Whoever may not see a namespace may not make it either, and it may well exist.
            Err(error) if error.is_forbidden() => return Ok(()),
            live => or_wait(self.or_retry(Phase::Apply, live.map_err(cannot)))?,
        };
        if live.is_some() && !is_managed {
            return Ok(());
        }
        if let Some(reason) = self.unit.treatment().and_then(|it| it.forbids(&id)) {
            return Err(Stop::Invalid(reason));
        }
        let (body, before) = (namespace.manifest.to_string(), live.unwrap_or(Value::Null));
        if !hearing.admits(&Hearing::write(
            &id,
            &before,
            &namespace.manifest,
            Digest::of(&body),
        )) {
            return Err(Stop::Wait(Outcome::Applying(format!("waiting for {id}"))));
        }
        let manager = self.unit.conventions.field_manager;
        match self
            .api
            .patch(&path, Patch::Apply, manager, body.into())
            .await
        {
            Err(error) if !error.is_transient() => return Err(Stop::Fail(cannot(error))),
            made => drop(or_wait(self.or_retry(Phase::Apply, made.map_err(cannot)))?),
        }
        if before.is_null() {
            self.books.record(id.to_string(), "created");
        }
        Ok(())
    }
}
