//! One commit may change a release's spec, values and source. Helm runs once all have arrived.

use std::ops::ControlFlow::{Break, Continue};
use std::sync::Arc;

use super::Releasing;
use super::own_source::track;
use crate::health::Health;
use crate::report::{Outcome, Phase};
use crate::worker::pass::{Flow, Pass};

impl Pass<'_> {
    pub(super) async fn await_inputs(&mut self, state: &mut Releasing) -> Flow {
        if self.shared.graph.lock().awaits_commit(self.unit) {
            return Break(Outcome::Pending);
        }
        self.await_source(state).await?;
        if self.are_inputs_stale(state).await {
            self.waker.notify_one();
            return Break(Outcome::Pending);
        }
        Continue(())
    }

    /// For a source that someone else makes, whose artifact may be that of an earlier spec.
    async fn await_source(&mut self, state: &mut Releasing) -> Flow {
        let (id, how) = (&self.unit.source, &self.unit.conventions.source_objects);
        state.source.take_if(|source| source.id() != id);
        if let (Some(how), None, None) = (how, &state.own_source, &state.source) {
            let tracked = track(self.shared, id, how.version, self.waker).await;
            let source = state.source.insert(self.or_retry(Phase::Source, tracked)?);
            source.judge_by(Some(&how.caught_up));
        }
        let Some(source) = &state.source else {
            return Continue(());
        };
        let learned = source.learn(&self.shared.api).await;
        let learned = learned.map_err(|error| format!("cannot read {id}: {error}"));
        self.or_retry(Phase::Source, learned)?;
        match source.health() {
            Some(Health::Ready) => Continue(()),
            Some(Health::Failed(why)) => Break(Outcome::Failed(
                Phase::Source,
                format!("{id} is not ready: {why}"),
            )),
            _ => Break(Outcome::Pending),
        }
    }

    /// Whether the spec, the source or the values have moved on since this pass began.
    async fn are_inputs_stale(&self, state: &Releasing) -> bool {
        let used = state.wish.as_ref().map(|wish| &wish.configs);
        let now = state.configs.read().await;
        if now.is_ok_and(|now| {
            now.iter()
                .any(|(id, values)| used.and_then(|it| it.get(id)) != Some(values))
        }) {
            return true;
        }
        let graph = self.shared.graph.lock();
        graph.epoch_of(self.unit) != self.basis.epoch
            || graph
                .unit(&self.unit.id)
                .is_none_or(|unit| !Arc::ptr_eq(&unit, self.unit))
    }
}
