//! Asks the guard about all that a run of Helm would do.

use std::collections::HashMap;
use std::ops::ControlFlow::{Break, Continue};

use manifest::{Digest, Hasher, Object, ObjectId};
use serde_json::Value;

use crate::guard::{self, Cause, Doomed, Hearing, Part, Verdict, diff};
use crate::helm::gateway::Clearance;
use crate::helm::revision::{Entry, RELEASE_NAME, RELEASE_NAMESPACE, RESOURCE_POLICY};
use crate::helm::{Action, ReleaseName};
use crate::live::Seen;
use crate::report::{Outcome, Phase, Topic, summarize};
use crate::worker::pass::{Flow, Pass};

/// What a run would do, as far as the guard cares.
#[derive(Default)]
pub struct Intent {
    /// Names the chart and values, or the revision, that the run brings.
    pub inputs: Digest,
    pub deletes: Vec<Entry>,
    pub writes: Vec<guard::Step>,
    /// For an upgrade: how many objects the release has before, and after.
    pub sizes: Option<(usize, usize)>,
    /// What follows the run, for the plan to show.
    pub sequel: Option<String>,
}

impl Pass<'_> {
    /// Ends the pass as held if any step is: Helm cannot do the rest without it.
    pub(super) async fn clear(
        &mut self,
        action: Action,
        name: &ReleaseName,
        intent: &Intent,
    ) -> Flow<Clearance> {
        let mut clearance = Clearance::default();
        let mut batch = self
            .doomed_among(action, name, &intent.deletes, &mut clearance)
            .await?;
        self.await_consent(action, &batch).await?;
        let shrinkage = intent
            .sizes
            .and_then(|(before, after)| guard::shrinkage(before, after, batch.len()));
        batch
            .iter_mut()
            .for_each(|doomed| doomed.concern.clone_from(&shrinkage));
        let mut hearing = self.hearing(Part::Run);
        let (title, sequel) = (
            format!("{action} the release {name}"),
            intent.sequel.as_deref(),
        );
        let mut run = Hasher::default();
        run.part(&title).part(sequel.unwrap_or_default());
        hearing.bind_to(run.part(intent.inputs).finish());
        hearing.remark(&title);
        // A freeze does not keep a failed release from going back to what was there before.
        if action == Action::Rollback {
            hearing.set_freezes_aside();
        }
        let verdicts = self.hear_deletions(&mut hearing, &batch).await;
        let (verdicts, mut pauses) = (self.or_retry(Phase::Apply, verdicts)?, Vec::new());
        for (Doomed { id, path, .. }, verdict) in batch.into_iter().zip(verdicts) {
            match verdict {
                Verdict::Allow(permit) => drop(clearance.permits.insert(path, (id, permit))),
                Verdict::Paused(pause) => {
                    pauses.push(format!("{id}: it is suspended {pause}"));
                    self.wake_after(pause.remaining(self.now));
                }
                Verdict::Terminating => drop(clearance.spared.insert(path)),
                Verdict::Keep => clearance.leave(path),
                Verdict::Stopped => {}
            }
        }
        for write in &intent.writes {
            hearing.admits(write);
        }
        intent
            .sequel
            .iter()
            .for_each(|sequel| hearing.remark(sequel));
        let hold = match self.adjourn(hearing, false).await {
            Some(hold) => hold,
            None if pauses.is_empty() => return Continue(clearance),
            None => {
                pauses
                    .iter()
                    .for_each(|pause| self.notice(Topic::Held, pause.clone()));
                format!("it would delete {}", summarize(pauses))
            }
        };
        Break(Outcome::Held(format!(
            "the {action} of {name} is held: {hold}"
        )))
    }

    /// Those that exist and are the release's to delete. Helm is told that the others are gone.
    async fn doomed_among(
        &mut self,
        action: Action,
        name: &ReleaseName,
        entries: &[Entry],
        clearance: &mut Clearance,
    ) -> Flow<Vec<Doomed>> {
        let mut batch = Vec::new();
        for entry in self.track_entries(entries).await? {
            let id = &entry.id;
            let Some(managed) = self.objects.managed.get(id) else {
                continue;
            };
            // Helm asks by the manifest's version, which need not be the one that we track.
            let mut resource = (**managed.tracked.resource()).clone();
            resource.version = entry.version.clone();
            let path = resource.path(id);
            let has_heir = self.shared.graph.lock().heir(&self.unit.id, id).is_some();
            let stays = |seen: &Seen| {
                has_heir
                    || belongs_elsewhere(seen, name)
                    || seen.marks.annotation(RESOURCE_POLICY) == Some("keep")
                    || guard::is_marked_to_stay(self.unit, &seen.marks)
            };
            match self.doomed(id, Cause::Release) {
                None => drop(clearance.spared.insert(path)),
                Some(_) if entry.kept && action == Action::Uninstall => {}
                Some(doomed) if stays(&doomed.seen) => clearance.leave(path),
                Some(doomed) => batch.push(Doomed { path, ..doomed }),
            }
        }
        Continue(batch)
    }

    /// The steps for those of `after` that differ from `before`, as far as the guard minds them.
    /// They are named by the run's `inputs`, since a chart may render random values.
    pub(super) async fn writes_between(
        &mut self,
        name: &ReleaseName,
        (before, after): (&[Object], &[Object]),
        inputs: Digest,
        secrets: &[String],
    ) -> Flow<Vec<guard::Step>> {
        let identified =
            |object: &Object| Some((ObjectId::of(&object.value)?, object.value.clone()));
        let mut before: HashMap<ObjectId, Value> = before.iter().filter_map(identified).collect();
        let mut steps = Vec::new();
        for Object { value, .. } in after {
            let Some(entry) = Entry::of(value) else {
                continue;
            };
            let mut old = before.remove(&entry.id).unwrap_or_default();
            // To be placed like any other object.
            let entry = Entry {
                events: Vec::new(),
                ..entry
            };
            let Some(entry) = self.place_entries(&[entry], &name.namespace).await?.pop() else {
                continue;
            };
            let mut content = Hasher::default();
            // The live one counts, since Helm may take over a Guard that is not the release's yet.
            if guard::is_safeguard(&entry.id) {
                old = self.read_live(&entry).await?;
                content.part(value["spec"].to_string());
            } else if old == *value {
                continue;
            }
            let step = Hearing::write(&entry.id, &old, value, content.part(inputs).finish());
            steps.push(step.with_diff(diff::between(&old, value, secrets)));
        }
        Continue(steps)
    }

    pub(super) async fn read_live(&mut self, entry: &Entry) -> Flow<Value> {
        let Some(path) = self.path_of(entry).await else {
            return Continue(Value::Null);
        };
        let read = self.api.get(&path).await;
        let read = read.map_err(|error| format!("cannot read {}: {error}", entry.id));
        Continue(self.or_retry(Phase::Apply, read)?.unwrap_or_default())
    }

    /// Makes the live state of the entries known, and returns those whose kind exists.
    pub(super) async fn track_entries<'e>(&mut self, entries: &'e [Entry]) -> Flow<Vec<&'e Entry>> {
        let mut tracked = Vec::new();
        for entry in entries {
            let id = self
                .objects
                .track_any_version(&entry.id, &entry.version)
                .await;
            let id = id.map_err(|error| format!("cannot read {}: {error}", entry.id));
            tracked.extend(self.or_retry(Phase::Apply, id)?.map(|_| entry));
        }
        let ids: Vec<_> = tracked.iter().map(|entry| &entry.id).collect();
        let learned = self.objects.learn(ids.into_iter(), &self.api).await;
        self.or_retry(Phase::Apply, learned)?;
        Continue(tracked)
    }
}

/// Helm has written the object for this release, and has not been told to keep it.
pub fn is_made_by(seen: &Seen, name: &ReleaseName) -> bool {
    seen.marks.annotation(RELEASE_NAME).is_some()
        && !belongs_elsewhere(seen, name)
        && seen.marks.annotation(RESOURCE_POLICY) != Some("keep")
}

/// Another release has taken the object over.
fn belongs_elsewhere(seen: &Seen, name: &ReleaseName) -> bool {
    let differs = |key: &str, ours: &str| {
        seen.marks
            .annotation(key)
            .is_some_and(|owner| owner != ours)
    };
    differs(RELEASE_NAME, &name.name) || differs(RELEASE_NAMESPACE, &name.namespace)
}

/// The entries of `before` that `after` lacks.
pub fn dropped(before: Vec<Entry>, after: &[Entry]) -> Vec<Entry> {
    let staying: std::collections::HashSet<_> = after.iter().map(|entry| &entry.id).collect();
    before
        .into_iter()
        .filter(|entry| !staying.contains(&entry.id))
        .collect()
}
