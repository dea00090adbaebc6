//! Sees to it that a state which the program could not write reaches its backend after all.
//!
//! It goes from the runner's disk to a Secret as soon as the cluster answers, and from there to
//! the backend before anything else is planned.

use std::time::Duration;

use manifest::Tree;
use manifest::tree::MemoryTree;

use super::script::Script;
use super::{Trouble, Work, before_running};
use crate::terraform::runner::STRANDED_STATE;
use crate::terraform::store::{Bundle, Found};
use crate::terraform::{Stage, stall};

const RETRY: Duration = Duration::from_secs(2);

impl Work<'_> {
    /// Keeps trying until the run is stopped, since the disk may be lost at any time.
    pub(super) async fn rescue(&self, state: &str) -> Result<(), Trouble> {
        let (runner, name) = (&self.driver.runner, &self.order.unit.uid);
        let Some(stranded) = runner.stranded(name).map_err(before_running)? else {
            return Ok(());
        };
        let (store, mut files) = (self.store(), MemoryTree::default());
        files.add_file(STRANDED_STATE, stranded);
        while let Err(error) = store.put(Bundle::Rescued(state), files.clone()).await {
            let unit = &self.order.unit.id;
            tracing::error!(%unit, %error, "a state is only on the controller's disk");
            tokio::select! {
                () = tokio::time::sleep(RETRY) => {}
                () = self.control.stopped() => return Err(Trouble::Stopped),
            }
        }
        runner.forget_stranded(name).map_err(before_running)
    }

    /// Returns whether there was one.
    pub(super) async fn push_rescued(
        &self,
        script: &Script<'_>,
        state: &str,
    ) -> Result<bool, Trouble> {
        self.rescue(state).await?;
        let (store, bundle) = (self.store(), Bundle::Rescued(state));
        let stuck = |why: &str| {
            let secret = format!("{}/{}", store.namespace, store.part_name(bundle, 0));
            let message = format!(
                "an apply could not write its state, which waits in the Secret {secret}: {why}; \
                 mend that, or push the state yourself and delete the Secret"
            );
            Trouble::Stall(stall("StateNotWritten", message))
        };
        let rescued = match store.get(bundle).await.map_err(before_running)? {
            Found::Nothing => return Ok(false),
            Found::Damaged => return Err(stuck("it is damaged")),
            Found::Whole(files) => files
                .read(STRANDED_STATE)
                .map_err(|_| stuck("it is empty"))?,
        };
        let ran = self.execute(script.push(rescued)).await?;
        match script.check(&ran, &self.order.inputs.secrets) {
            Err(Trouble::Failed(Stage::Plan, why)) => return Err(stuck(&why)),
            other => other?,
        }
        tracing::info!(unit = %self.order.unit.id, "wrote the state of an earlier apply");
        store.remove(bundle).await.map_err(before_running)?;
        Ok(true)
    }
}
