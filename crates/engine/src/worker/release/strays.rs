//! Finds the objects that Helm would leave behind after a revision has failed.
//!
//! Helm compares a run with one revision. The cluster may also have objects of the deployed one,
//! and of each that has failed since.

use std::ops::ControlFlow::Continue;

use super::Releasing;
use super::clearance::{dropped, is_made_by};
use crate::helm::ReleaseName;
use crate::helm::revision::Entry;
use crate::report::Phase;
use crate::worker::pass::{Flow, Pass};

impl Pass<'_> {
    /// The objects of those revisions, but for the `known` ones. A revision may name one that
    /// it never got to write, and that is not the release's.
    pub(super) async fn strays(
        &mut self,
        state: &Releasing,
        name: &ReleaseName,
        known: &[Entry],
    ) -> Flow<Vec<Entry>> {
        let mut strays = Vec::new();
        for number in state.observed.iter().flat_map(|it| it.in_doubt()) {
            if let Some((revision, _)) = self.read_revision(name, number).await? {
                let placed = self.place_entries(&revision.entries, &name.namespace);
                strays.extend(dropped(dropped(placed.await?, known), &strays));
            }
        }
        let mut made = Vec::new();
        for entry in self.track_entries(&strays).await? {
            let Some(managed) = self.objects.managed.get(&entry.id) else {
                continue;
            };
            // The watch may not have told us of it yet.
            let read = managed.tracked.read(&self.api).await;
            let read = read.map_err(|error| format!("cannot read {}: {error}", entry.id));
            self.or_retry(Phase::Apply, read)?;
            let live = self.objects.live(&entry.id);
            if live.seen().is_some_and(|seen| is_made_by(seen, name)) {
                made.push(entry.clone());
            }
        }
        Continue(made)
    }
}
