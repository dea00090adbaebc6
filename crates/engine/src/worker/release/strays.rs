//! Finds the objects that Helm would leave behind after a revision has failed.
//!
//! Helm compares a run with one revision. The cluster may also have objects of the deployed one,
//! and of each that has failed since.

use std::ops::ControlFlow::Continue;

use super::Releasing;
use super::clearance::dropped;
use crate::helm::ReleaseName;
use crate::helm::revision::Entry;
use crate::worker::pass::{Flow, Pass};

impl Pass<'_> {
    /// The objects of those revisions, but for the `known` ones.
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
        Continue(strays)
    }
}
