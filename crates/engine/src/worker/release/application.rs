//! Finds the chart and the values of a release in an Application's sources.

use std::ops::ControlFlow::{Break, Continue};
use std::sync::Arc;

use manifest::Digest;
use render::argo::Application;
use render::{Inputs, ReadSet};

use super::Releasing;
use super::wish::Wish;
use crate::graph::Revision;
use crate::helm::Release;
use crate::report::{Outcome, Phase};
use crate::worker::pass::{Flow, Pass};
use crate::worker::rendering::remotes::{Supply, are_same, has_failed_remote, missing};

/// What was last made of the sources.
pub struct Reading {
    release: Arc<Release>,
    inputs: Inputs,
    read_set: ReadSet,
    wish: Result<Arc<Wish>, String>,
    edition: Digest,
}

impl Pass<'_> {
    pub(super) async fn wish_of_application(
        &mut self,
        state: &mut Releasing,
        release: &Arc<Release>,
        application: &Application,
        revision: Revision,
    ) -> Flow<Arc<Wish>> {
        let reading = self.read_sources(state, release, application, revision);
        let reading = reading.await;
        let reading = self.or_retry(Phase::Render, reading)?;
        let Reading { wish, inputs, .. } = &**state.reading.insert(Box::new(reading));
        match wish.clone() {
            Ok(wish) => Continue(state.wish.insert(wish).clone()),
            Err(cause) if has_failed_remote(inputs) => {
                Break(self.fail_for_now(Phase::Render, cause))
            }
            Err(cause) => Break(Outcome::Failed(Phase::Render, cause)),
        }
    }

    async fn read_sources(
        &self,
        state: &mut Releasing,
        release: &Arc<Release>,
        application: &Application,
        revision: Revision,
    ) -> Result<Reading, String> {
        let supply = Supply {
            shared: self.shared,
            unit: self.unit,
            supplier: application.supplier.as_ref(),
        };
        let mut last = state.reading.take().map(|last| *last);
        let mut edition = last.as_ref().map(|last| last.edition).unwrap_or_default();
        let doubts = supply.has_changed(&mut edition)
            || (self.memory.full_round && state.run.is_none())
            || last.as_ref().is_some_and(|last| last.wish.is_err());
        let mut inputs = Inputs::of(revision.tree);
        inputs.revision = revision.name;
        inputs.remotes = supply.trusted(last.as_ref().map(|it| (&it.inputs, &it.read_set)), doubts);
        last.take_if(|last| last.release != *release);
        loop {
            if let Some(last) = &last {
                supply.complete(&last.read_set, &mut inputs).await?;
            }
            let reading = match last {
                Some(last) if are_same(&last.inputs, &inputs) => last,
                _ => {
                    let _turn = self.shared.renders.acquire().await;
                    let (release, inputs) = (release.clone(), inputs.clone());
                    let task = tokio::task::spawn_blocking(move || read(release, inputs, last));
                    (task.await.ok().flatten()).ok_or("an internal error stopped the render")?
                }
            };
            if missing(&reading.read_set, &inputs).is_empty() {
                return Ok(Reading { edition, ..reading });
            }
            last = Some(reading);
        }
    }
}

fn read(release: Arc<Release>, inputs: Inputs, last: Option<Reading>) -> Option<Reading> {
    if let Some(last) = last.filter(|last| last.read_set.holds(&inputs)) {
        return Some(Reading {
            wish: last.wish.map(|wish| wish.at(&inputs.revision)),
            inputs,
            ..last
        });
    }
    let (result, read_set) = release.application.as_ref()?.release(&inputs);
    let wish = result.map(|input| Arc::new(Wish::of_input(&release, input, &inputs)));
    Some(Reading {
        wish: wish.map_err(|error| error.to_string()),
        edition: Digest::default(),
        release,
        inputs,
        read_set,
    })
}
