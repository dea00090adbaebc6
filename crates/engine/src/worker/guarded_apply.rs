//! The guard's part in applying: writes that a rule or a freeze stops, and replacements.

use std::collections::HashSet;

use manifest::ObjectId;
use serde_json::Value;

use super::apply::Shortfall;
use super::objects::{Guarded, Managed, Need};
use super::pass::Pass;
use crate::driver::{self, Driver, Removal, Task};
use crate::guard::{self, Cause, Hearing, diff};
use crate::plan::{ActionKind, Plan, Stage, Step};

impl Pass<'_> {
    /// Returns the objects that must not be written. All stages are heard before the first runs,
    /// so that one approval covers a whole commit.
    pub async fn hear_writes(
        &mut self,
        hearing: &mut Hearing,
        plan: &Plan<'_>,
    ) -> HashSet<ObjectId> {
        let (mut stopped, minds_all) = (HashSet::new(), hearing.minds_writes());
        for step in plan.steps() {
            let object = step.object;
            // Undoing drift changes nothing that Git had not settled before.
            if !(guard::is_safeguard(&object.id) || minds_all && !step.action.restores) {
                continue;
            }
            let is_known = |managed: &Managed| managed.need_for(object).is_some();
            if !self.objects.managed.get(&object.id).is_some_and(is_known)
                && !self.find_need(hearing, *step).await
            {
                stopped.insert(object.id.clone());
            }
            let managed = self.objects.managed.get(&object.id);
            if let Some(Need::Write(write, _)) = managed.and_then(|it| it.need_for(object))
                && !hearing.admits(write)
            {
                stopped.insert(object.id.clone());
            }
        }
        stopped
    }

    /// Notes what the step would do, if the guard has anything against that. Returns false if
    /// there turns out to be nothing to write.
    async fn find_need(&mut self, hearing: &Hearing, step: Step<'_>) -> bool {
        let object = step.object;
        let Some(managed) = self.objects.managed.get_mut(&object.id) else {
            return true;
        };
        let (rendered, live) = (object.value(), managed.tracked.live());
        let content = object.public_digest(self.revision.as_deref().unwrap_or_default());
        let write =
            |before: &Value, after: &Value| Hearing::write(&object.id, before, after, content);
        let is_new = step.action.kind == ActionKind::Create;
        let unread = if is_new { &Value::Null } else { &rendered };
        if !guard::is_safeguard(&object.id) && !hearing.objects_to(&write(unread, &rendered)) {
            return true;
        }
        let (driver, tracked) = (
            Driver {
                api: &self.api,
                unit: self.unit,
            },
            &managed.tracked,
        );
        let task = Task { step, tracked };
        let need = match () {
            () if is_new => write(&Value::Null, &rendered).with_diff(diff::between(
                &Value::Null,
                &rendered,
                object.secrets(),
            )),
            () => match driver.preview(&task).await {
                Ok((before, after)) => match (
                    diff::between(&before, &after, object.secrets()),
                    live.seen(),
                ) {
                    (diff, Some(seen)) if diff.is_empty() => {
                        managed.settle(object, seen);
                        return false;
                    }
                    (diff, _) => write(&before, &after).with_diff(diff),
                },
                Err(error) if driver.can_replace(&task, &error).await => {
                    managed.note_need(object, Need::Replacement);
                    return true;
                }
                // With the live object unknown, a safeguard must count as weakened.
                Err(error) => write(&Value::Bool(true), &rendered).with_diff(format!(
                    "    # a dry run failed: {}\n",
                    object.mask(&error.message)
                )),
            },
        };
        let stamp = managed.tracked.live().seen().map(|seen| seen.stamp);
        managed.note_need(object, Need::Write(Box::new(need), stamp));
        true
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
            let cause =
                Cause::Replace(object.public_digest(self.revision.as_deref().unwrap_or_default()));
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
