//! The ConfigMaps and Secrets that a unit refers to, for every driver.

use std::collections::BTreeMap;
use std::sync::Arc;

use manifest::ObjectId;
use render::ConfigData;
use tokio::sync::Notify;

use crate::engine::Shared;
use crate::live::ConfigWatch;

/// `None` for one that does not exist.
pub type Configs = BTreeMap<ObjectId, Option<Arc<ConfigData>>>;

#[derive(Default)]
pub struct ConfigWatches(Vec<ConfigWatch>);

impl ConfigWatches {
    /// From now on a change to one of these, and to no other, notifies `waker`.
    pub fn follow<'a>(
        &mut self,
        shared: &Shared,
        ids: impl Iterator<Item = &'a ObjectId> + Clone,
        waker: &Arc<Notify>,
    ) {
        if !self.0.iter().map(ConfigWatch::id).eq(ids.clone()) {
            let watch = |id| shared.local.live.watch_config(id, waker);
            self.0 = ids.map(watch).collect();
        }
    }

    pub async fn read(&self) -> Result<Configs, String> {
        let mut configs = Configs::new();
        for config in &self.0 {
            let values = config.values().await;
            let values = values.map_err(|error| format!("cannot read {}: {error}", config.id()))?;
            configs.insert(config.id().clone(), values);
        }
        Ok(configs)
    }
}
