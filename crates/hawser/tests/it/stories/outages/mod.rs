//! What the controller does while the API server, or a part of it, fails, and afterwards.

mod groups;
mod requests;
mod watches;

use std::sync::OnceLock;

use local::ControlPlane;
use tokio::sync::{Mutex, MutexGuard};

use super::prelude::*;

/// For the stories that disturb a whole cluster, one at a time.
async fn whole_cluster() -> (&'static ControlPlane, MutexGuard<'static, ()>) {
    static CLUSTER: OnceLock<ControlPlane> = OnceLock::new();
    static TURN: Mutex<()> = Mutex::const_new(());
    let turn = TURN.lock().await;
    (CLUSTER.get_or_init(local::testing::own), turn)
}

/// The names in the stored inventory of a unit of any kind.
fn listed(unit: &Value) -> Vec<&str> {
    let resources = unit["status"]["resources"].as_array().into_iter().flatten();
    let ids = inventory(unit).into_iter();
    let names = ids.filter_map(|id| id.split('_').nth(1));
    let mut names = Vec::from_iter(names.chain(resources.filter_map(|it| it["name"].as_str())));
    names.sort_unstable();
    names
}
