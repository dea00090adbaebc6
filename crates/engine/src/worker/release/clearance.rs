//! Asks the guard about each object that a run of Helm would delete.

use std::ops::ControlFlow::{Break, Continue};

use jiff::Timestamp;

use crate::guard::{self, Cause, Deletion, Verdict};
use crate::helm::gateway::Clearance;
use crate::helm::revision::{Entry, RELEASE_NAME, RELEASE_NAMESPACE, RESOURCE_POLICY};
use crate::helm::{Action, ReleaseName};
use crate::live::Seen;
use crate::report::{Outcome, Phase, Topic, summarize};
use crate::worker::pass::{Flow, Pass};

impl Pass<'_> {
    /// Ends the pass as held if any of them is: Helm cannot do the rest without it.
    pub(super) async fn clear(
        &mut self,
        action: Action,
        name: &ReleaseName,
        doomed: &[Entry],
    ) -> Flow<Clearance> {
        let doomed = self.track_entries(doomed).await?;
        let (mut clearance, mut holds) = (Clearance::default(), Vec::new());
        for entry in doomed {
            let id = &entry.id;
            let Some(tracked) = self.objects.managed.get(id).map(|managed| &managed.tracked) else {
                continue;
            };
            // Helm asks by the manifest's version, which need not be the one that we track.
            let mut resource = (**tracked.resource()).clone();
            resource.version = entry.version.clone();
            let (path, live) = (resource.path(id), tracked.live());
            let Some(seen) = live.seen() else {
                clearance.spared.insert(path);
                continue;
            };
            let mut graph = self.shared.graph.lock();
            let is_wanted =
                graph.heir(&self.unit.id, id).is_some() || belongs_elsewhere(seen, name);
            let resident = id
                .kind
                .is("", "Namespace")
                .then(|| graph.resident_besides(&self.unit.id, &id.name));
            drop(graph);
            let deletion = Deletion {
                unit: self.unit,
                id,
                path: path.clone(),
                seen,
                cause: Cause::Release,
                takes_along: resident.as_ref().and_then(Option::as_ref),
            };
            let is_kept = seen.marks.annotation(RESOURCE_POLICY) == Some("keep");
            match guard::judge(deletion, Timestamp::now()) {
                _ if entry.kept && action == Action::Uninstall => {}
                Verdict::Allow(permit) if !is_wanted && !is_kept => {
                    drop(clearance.permits.insert(path, (id.clone(), permit)))
                }
                Verdict::Hold(reason) if !is_wanted && !is_kept => {
                    holds.push(format!("{id}: {reason}"))
                }
                Verdict::Paused(pause) if !is_wanted && !is_kept => {
                    holds.push(format!("{id}: it is suspended {pause}"));
                    self.wake_after(pause.remaining(self.now));
                }
                Verdict::Keep | Verdict::Allow(_) | Verdict::Hold(_) | Verdict::Paused(_) => {
                    clearance.spared.insert(path);
                    clearance.leaves_objects = true;
                }
            }
        }
        if holds.is_empty() {
            return Continue(clearance);
        }
        holds
            .iter()
            .for_each(|hold| self.notice(Topic::Held, hold.clone()));
        let message = format!(
            "the {action} of {name} is held, because it would delete {}",
            summarize(holds)
        );
        Break(Outcome::Held(message))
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
