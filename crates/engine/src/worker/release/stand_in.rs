//! Waits for a release's objects in Helm's place, so that a wait costs no process.
//!
//! The gateway has kept back Helm's last updates of its records. The revision is therefore pending
//! until the objects are healthy, just as if Helm itself were waiting.

use std::ops::ControlFlow::{Break, Continue};

use manifest::ObjectId;
use serde_json::Value;
use tokio::time::Instant;

use super::Releasing;
use super::run::Run;
use crate::desired;
use crate::helm::job::Ending;
use crate::helm::revision::Entry;
use crate::helm::{DriftMode, Procedure, storage, writes};
use crate::report::Phase;
use crate::worker::await_health::{describe, is_failed};
use crate::worker::pass::{Flow, Pass};

pub enum Progress {
    Healthy,
    Waiting(String),
    Failed(String),
}

impl Pass<'_> {
    /// Judges the objects as Helm's wait would, if it had begun at `since`.
    pub(super) async fn progress_of(
        &mut self,
        entries: &[Entry],
        procedure: &Procedure,
        since: Instant,
    ) -> Flow<Progress> {
        self.track_entries(entries).await?;
        let ids = entries.iter().map(|entry| &entry.id);
        let unhealthy = self
            .unhealthy(ids.filter(|id| procedure.waits_for_jobs || !id.kind.is("batch", "Job")));
        let has_failed = unhealthy.iter().any(is_failed);
        let objects = describe(&unhealthy);
        Continue(match procedure.timeout.checked_sub(since.elapsed()) {
            _ if unhealthy.is_empty() => Progress::Healthy,
            _ if has_failed => Progress::Failed(format!("health check failed: {objects}")),
            None => Progress::Failed(format!("timeout waiting for {objects}")),
            remaining => {
                self.wake_after(remaining);
                Progress::Waiting(objects)
            }
        })
    }

    /// Returns how the run came out, or `None` while its objects are not healthy yet.
    pub(super) async fn see_through(
        &mut self,
        state: &mut Releasing,
        run: &mut Run,
    ) -> Flow<Option<Ending>> {
        let Some((mut ending, ended_at)) = run.ending.clone() else {
            return Continue(None);
        };
        self.take_in_writes(state, run).await?;
        if run.stands_in() && ending.result.is_ok() {
            let procedure = run.release.procedure(run.action());
            let progress = self.progress_of(&run.objects, procedure, ended_at).await?;
            ending.took += ended_at.elapsed();
            match progress {
                Progress::Healthy => {}
                Progress::Waiting(objects) => {
                    run.awaited = Some(objects);
                    return Continue(None);
                }
                Progress::Failed(cause) => {
                    self.fail_pending(run, &cause).await?;
                    ending.result = Err(cause);
                    return Continue(Some(ending));
                }
            }
            // Half of the verdict must not be followed by another one.
            (run.ending, run.is_judged) = (Some((ending.clone(), ended_at)), true);
        }
        let mut verdict = std::mem::take(&mut run.job.gateway.writes.lock().verdict);
        let delivered = writes::deliver(&self.api, &mut verdict).await;
        run.job.gateway.writes.lock().verdict = verdict;
        if let Err(error) = delivered {
            let message = format!("cannot store the release {}: {error}", run.command.name);
            if error.is_transient() {
                return Break(self.fail_for_now(Phase::Apply, message));
            }
            ending.result = ending.result.and(Err(message));
        }
        Continue(Some(ending))
    }

    /// Without Helm's answers, an object that the watch lags on would pass for healthy.
    async fn take_in_writes(&mut self, state: &mut Releasing, run: &Run) -> Flow {
        let checks_drift = run.release.drift != DriftMode::Ignore;
        let waits = run.release.procedure(run.action()).waiter.is_some();
        if !(checks_drift || waits && !run.helm_waits_alone(self.unit)) {
            return Continue(());
        }
        self.track_entries(&run.objects).await?;
        let answers = std::mem::take(&mut run.job.gateway.writes.lock().answers);
        for written in answers {
            let object: Value = serde_json::from_slice(&written.object).unwrap_or_default();
            let Some(id) = ObjectId::of(&object) else {
                continue;
            };
            let Some(tracked) = self.objects.managed.get(&id).map(|m| &m.tracked) else {
                continue;
            };
            let version = object["apiVersion"].as_str().unwrap_or_default();
            if version.rsplit('/').next() != Some(&tracked.resource().version) {
                let _ = tracked.read(&self.api).await;
                continue;
            }
            let seen = tracked.record(&object);
            if written.by_apply && checks_drift {
                state.applied_by_helm.insert(id, seen);
            }
        }
        Continue(())
    }

    async fn fail_pending(&mut self, run: &Run, cause: &str) -> Flow {
        let name = &run.command.name;
        let listed = storage::list(&self.api, name).await;
        let listed = listed.map_err(|error| format!("cannot read the release {name}: {error}"));
        let number = run.before.as_ref().map_or(0, |it| it.facts().version) + 1;
        let secrets = self.or_retry(Phase::Apply, listed)?;
        let pending = format!("pending-{}", run.action());
        let Some(ours) = secrets.iter().find(|secret| secret.number >= number) else {
            return Continue(());
        };
        let values = run.wish.iter().flat_map(|wish| &wish.values.secrets);
        let cause = desired::mask(cause, values.chain(&run.secrets));
        let description = format!("Release \"{}\" failed: {cause}", name.name);
        let change = (pending.as_str(), "failed");
        let restated = storage::restate(&self.api, name, ours.number, change, Some(&description));
        let restated = restated.await;
        self.or_retry(Phase::Apply, restated)
    }
}
