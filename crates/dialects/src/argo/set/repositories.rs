//! Holds a lease on each repository that a set's generators read.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use api::argo::Source;
use engine::SourceState;
use futures::future::{join_all, pending, select_all};
use manifest::Tree;
use manifest::tree::MemoryTree;
use parking_lot::Mutex;
use tokio::sync::watch;

use super::generate::Repositories;
use crate::argo::config::Config;
use crate::argo::sources::{Lease, Pool};

const MAX_REPOSITORIES: usize = 1000;

/// What one run of the generators has read.
#[derive(Default)]
pub struct Leases {
    held: HashMap<(String, String), Held>,
    /// The shortest `requeueAfterSeconds`.
    pub again: Option<Duration>,
}

struct Held {
    lease: Lease,
    states: watch::Receiver<SourceState>,
    /// The whole run sees one revision.
    seen: SourceState,
}

impl Leases {
    /// Whether the run saw an empty tree in place of one that is still on its way.
    pub fn are_fetching(&self) -> bool {
        (self.held.values()).any(|held| matches!(held.seen, SourceState::Fetching))
    }

    pub async fn refresh(&self) {
        join_all(self.held.values().map(|held| held.lease.refresh())).await;
    }

    pub async fn changed(&mut self) {
        let changes = self.held.values_mut().map(|held| {
            Box::pin(async {
                if held.states.changed().await.is_err() {
                    pending::<()>().await;
                }
            })
        });
        let changes = Vec::from_iter(changes);
        match changes.is_empty() {
            true => pending().await,
            false => drop(select_all(changes).await),
        }
    }
}

pub struct Leasing<'a> {
    pub pool: &'a Pool,
    pub config: &'a Config,
    pub leases: Mutex<Leases>,
}

impl Repositories for Leasing<'_> {
    fn tree(
        &self,
        url: &str,
        revision: &str,
        project: &str,
        again: Option<Duration>,
    ) -> Result<Arc<dyn Tree>, String> {
        let mut leases = self.leases.lock();
        leases.again = leases.again.into_iter().chain(again).min();
        let key = (url.to_owned(), revision.to_owned());
        if !leases.held.contains_key(&key) {
            if leases.held.len() == MAX_REPOSITORIES {
                return Err(format!(
                    "the set reads more than {MAX_REPOSITORIES} repositories"
                ));
            }
            let source = Source {
                repo_url: url.to_owned(),
                target_revision: revision.to_owned(),
                path: ".".to_owned(),
                ..Source::default()
            };
            let lease = self.pool.lease(&source, project, self.config)?;
            let mut states = lease.state();
            let seen = states.borrow_and_update().clone();
            (leases.held).insert(
                key.clone(),
                Held {
                    lease,
                    states,
                    seen,
                },
            );
        }
        match &leases.held[&key].seen {
            SourceState::Available(revision) => Ok(revision.tree.clone()),
            SourceState::Unavailable(why) => Err(why.clone()),
            // Going on lets the other repositories be fetched meanwhile.
            SourceState::Fetching => Ok(Arc::new(MemoryTree::default())),
        }
    }
}
