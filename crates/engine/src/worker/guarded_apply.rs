//! The guard's part in applying: writes that a rule or a freeze stops, and replacements.

use manifest::{Digest, ObjectId};
use serde_json::Value;
use tokio::time::Instant;

use super::apply::Shortfall;
use super::objects::{Guarded, Managed, Need};
use super::pass::Pass;
use crate::driver::{self, Refusal, Removal, StepResult, Task};
use crate::guard::{self, Cause, Hearing, diff};
use crate::plan::{ActionKind, Plan, Stage, Step};

enum Examination {
    Unopposed,
    Write(Box<guard::Step>),
    NoWrite(StepResult),
}

impl Pass<'_> {
    /// Notes the objects that must not be written. All stages are heard before the first runs, so
    /// that one approval covers a whole commit.
    pub async fn hear_writes(
        &mut self,
        hearing: &mut Hearing,
        plan: &Plan<'_>,
        shortfall: &mut Shortfall,
    ) {
        let minds_all = hearing.minds_writes();
        for step in plan.steps() {
            // Undoing drift changes nothing that Git had not settled before.
            let is_minded =
                guard::is_safeguard(&step.object.id) || minds_all && !step.action.restores;
            if is_minded && !self.may_write(hearing, *step, shortfall).await {
                shortfall.stopped.insert(step.object.id.clone());
            }
        }
    }

    async fn may_write(
        &mut self,
        hearing: &mut Hearing,
        step: Step<'_>,
        shortfall: &mut Shortfall,
    ) -> bool {
        let object = step.object;
        let Some(managed) = self.objects.managed.get(&object.id) else {
            return false;
        };
        match managed.need_for(object) {
            Some(Need::Write(write, _)) => return hearing.admits(write),
            Some(Need::Replacement | Need::Recreation) => return true,
            None => {}
        }
        if managed
            .setback_for(object)
            .is_some_and(|it| !it.backoff.is_due(Instant::now()))
        {
            return false;
        }
        let write = match self.examine_write(hearing, step, managed).await {
            Examination::Unopposed => return true,
            Examination::Write(write) => write,
            Examination::NoWrite(result) => {
                self.take_result(step, result, None, shortfall);
                return false;
            }
        };
        let admitted = hearing.admits(&write);
        if let Some(managed) = self.objects.managed.get_mut(&object.id) {
            let stamp = managed.tracked.live().seen().map(|seen| seen.stamp);
            managed.note_need(object, Need::Write(write, stamp));
        }
        admitted
    }

    /// Asks the server what the step would do only if the guard may have something against it.
    async fn examine_write(
        &self,
        hearing: &Hearing,
        step: Step<'_>,
        managed: &Managed,
    ) -> Examination {
        let (object, tracked) = (step.object, &managed.tracked);
        let (rendered, is_new) = (object.value(), step.action.kind == ActionKind::Create);
        let unread = if is_new { &Value::Null } else { &rendered };
        let outline = Hearing::write(&object.id, unread, &rendered, Digest::default());
        if !guard::is_safeguard(&object.id) && !hearing.objects_to(&outline) {
            return Examination::Unopposed;
        }
        let (driver, task) = (self.driver(), Task { step, tracked });
        let previewed = match is_new {
            true => Ok((Value::Null, rendered)),
            false => driver.preview(&task).await,
        };
        let (before, after) = match previewed {
            Ok(sides) => sides,
            Err(error) if driver.can_replace(&task, &error).await => {
                return Examination::NoWrite(StepResult::NeedsReplacing);
            }
            Err(error) => {
                return Examination::NoWrite(StepResult::Refused(Refusal::of(&error, object)));
            }
        };
        let diff = diff::between(&before, &after, object.secrets());
        match tracked.live().seen().filter(|_| diff.is_empty()) {
            Some(seen) => Examination::NoWrite(StepResult::Unchanged(seen.clone())),
            None => {
                let content = guard::content_of(self.shared, object).await;
                let write = Hearing::write(&object.id, &before, &after, content);
                Examination::Write(Box::new(write.with_diff(diff)))
            }
        }
    }

    /// Deletes the objects of the stage that can only change by being made again.
    pub async fn make_way(
        &mut self,
        hearing: &mut Hearing,
        stage: &Stage<'_>,
        shortfall: &mut Shortfall,
    ) {
        for Step { object, .. } in &stage.steps {
            let id = &object.id;
            let Some(managed) = self
                .objects
                .managed
                .get(id)
                .filter(|it| it.is_being_replaced(object))
            else {
                continue;
            };
            if matches!(managed.need_for(object), Some(Need::Recreation)) {
                shortfall.waits.push(format!("replacing {id}"));
                continue;
            }
            let cause = Cause::Replace(guard::content_of(self.shared, object).await);
            let uid = managed.uid();
            match self.remove_one(hearing, id, cause).await {
                Ok(Removal::Kept | Removal::Paused(_) | Removal::Stopped) => {}
                Ok(removal @ (Removal::Deleted | Removal::Terminating | Removal::Gone)) => {
                    if removal == Removal::Deleted {
                        self.books.record(id.to_string(), "deleted to be replaced");
                    }
                    if let Some(managed) = self.objects.managed.get_mut(id) {
                        let (digest, need) = (object.digest, Need::Recreation);
                        managed.guarded = Some(Box::new(Guarded { digest, uid, need }));
                        managed.applied = None;
                    }
                    shortfall.waits.push(format!("replacing {id}"));
                }
                Err(cause) => {
                    self.retry_soon();
                    shortfall
                        .failures
                        .push(format!("cannot replace {object}: {cause}"));
                }
            }
        }
    }

    pub async fn remove_one(
        &mut self,
        hearing: &mut Hearing,
        id: &ObjectId,
        cause: Cause,
    ) -> Result<Removal, String> {
        let batch = Vec::from_iter(self.doomed(id, cause));
        let verdict = self.hear_deletions(hearing, &batch).await?.pop();
        let Some((verdict, managed)) = verdict.zip(self.objects.managed.get(id)) else {
            return Ok(Removal::Gone);
        };
        let removal = driver::remove(&self.api, &managed.tracked, self.unit, cause, verdict);
        removal.await.map_err(|error| error.to_string())
    }
}
