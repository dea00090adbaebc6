//! Says how the latest revision of a release stands to what the unit wants.

use std::ops::ControlFlow::{Break, Continue};

use super::Releasing;
use super::wish::Wish;
use crate::helm::decide::Standing;
use crate::helm::revision::Revision;
use crate::report::Outcome;
use crate::worker::pass::{Flow, Pass};

impl Pass<'_> {
    pub(super) fn has_our_labels(&self, revision: &Revision) -> bool {
        revision
            .marks
            .as_ref()
            .is_none_or(|marks| marks.has_labels(&self.unit.owner_labels))
    }

    /// Brings the record up to the latest revision, and adopts that if it is what we would make.
    pub(super) async fn reckon(&mut self, state: &Releasing, wish: &Wish) -> Flow<Standing> {
        let Some(latest) = state.latest() else {
            return Continue(Standing::Absent);
        };
        let (facts, release) = (latest.facts(), &wish.release);
        let standing = match &*facts.status {
            "uninstalled" => return Continue(Standing::Absent),
            "uninstalling" => return Continue(Standing::Uninstalling),
            status if status.starts_with("pending") => return Continue(Standing::Pending),
            "deployed" if wish.is_met_by(&latest) => Standing::Current,
            "deployed" => Standing::Outdated,
            _ => Standing::Failed,
        };
        if *facts.namespace != *release.name.namespace {
            return Break(Outcome::Stalled {
                reason: "ReleaseMismatch",
                message: format!(
                    "the namespace {} stores a release {} for the namespace {}; uninstall it, or choose another name",
                    release.name.storage, facts.name, facts.namespace
                ),
            });
        }
        let record = &self.memory.record;
        let recorded = record.history.first();
        let known = recorded
            .filter(|known| known.digest == latest.snapshot(known.oci_digest.clone()).digest);
        // Helm stores some values in another form than it is given them.
        let was_given_these = known.is_some_and(|known| {
            (
                &known.chart_name,
                &known.chart_version,
                &known.config_digest,
            ) == (&wish.chart.name, &wish.chart.version, &wish.values_digest)
        });
        if known.is_none() {
            let (key, _) = self.unit.owner_labels.first().cloned().unwrap_or_default();
            let is_unowned = latest
                .marks
                .as_ref()
                .is_some_and(|marks| marks.label(&key).is_none());
            let is_first = recorded.is_none();
            let fits =
                is_first && is_unowned && standing == Standing::Current && release.edits.is_empty();
            // Helm's record does not say which files a chart was made from.
            let knows_edits = release.application.is_none();
            if !(fits && knows_edits || self.has_our_labels(&latest)) {
                return Continue(Standing::Foreign);
            }
            // Otherwise we made it, and were stopped before we could record that.
            let has_our_edits = knows_edits
                && !latest.by_rollback
                && (is_first || record.attempt.generation == self.unit.generation);
            let digest = wish
                .chart_digest
                .clone()
                .filter(|_| standing == Standing::Current);
            self.list_release(&latest, None).await?;
            let record = &mut self.memory.record;
            record.enter(latest.snapshot(digest));
            record.edit_digests = Some(release.edit_digests.clone())
                .filter(|_| has_our_edits)
                .unwrap_or_default();
            if standing == Standing::Current {
                record.released = None;
            }
        } else if self.books.inventory().is_empty() {
            self.list_release(&latest, None).await?;
        }
        Continue(match standing {
            Standing::Failed => Standing::Failed,
            _ if self.memory.record.edit_digests != release.edit_digests => Standing::Outdated,
            _ if was_given_these => Standing::Current,
            _ => standing,
        })
    }
}
