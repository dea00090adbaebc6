//! Fetches what a render has asked for beyond its source: bases, files, charts, and the cluster's kinds.

use futures::future::join_all;
use manifest::Digest;
use render::{Fetched, Inputs, ReadSet, Remote, Remotes, Supplier};

use crate::engine::Shared;
use crate::unit::Unit;

/// An HTTP URL that turns out to be a repository counts twice.
const MAX_REMOTES: usize = 128;

pub struct Supply<'a> {
    pub shared: &'a Shared,
    pub unit: &'a Unit,
    /// The recipe's own, which takes the place of the engine's fetcher.
    pub supplier: Option<&'a Supplier>,
}

impl Supply<'_> {
    /// Returns whether the credentials have changed since `known` was last set.
    pub fn has_changed(&self, known: &mut Digest) -> bool {
        let edition = self.supplier.map(|it| it.edition).unwrap_or_default();
        std::mem::replace(known, edition) != edition
    }

    /// Those of the last render that need no fresh look. `None` if nothing can be fetched.
    pub fn trusted(&self, last: Option<(&Inputs, &ReadSet)>, doubts: bool) -> Option<Remotes> {
        if self.supplier.is_none() && self.shared.options.fetcher.is_none() {
            return None;
        }
        let Some((inputs, read_set)) = last else {
            return Some(Remotes::new());
        };
        let mut remotes = inputs.remotes.clone().unwrap_or_default();
        remotes.retain(|remote, fetched| {
            let is_final = remote.is_pinned() && !matches!(fetched, Fetched::Failed(_));
            read_set.remotes().contains(remote) && (is_final || !doubts)
        });
        Some(remotes)
    }

    pub async fn complete(&self, read_set: &ReadSet, inputs: &mut Inputs) -> Result<(), String> {
        if read_set.remotes().len() > MAX_REMOTES {
            return Err(format!(
                "the build needs more than {MAX_REMOTES} remote bases and files; split the unit"
            ));
        }
        let missing = missing(read_set, inputs);
        let fetches: Vec<_> = missing.iter().map(|it| self.fetch(it.clone())).collect();
        let fetched = join_all(fetches).await;
        if let Some(remotes) = &mut inputs.remotes {
            remotes.extend(missing.into_iter().zip(fetched));
        }
        Ok(())
    }

    async fn fetch(&self, remote: Remote) -> Fetched {
        match (&remote, self.supplier, &self.shared.options.fetcher) {
            (Remote::Capabilities, ..) => {
                let cluster = self.shared.cluster_of(self.unit);
                cluster.profile.fetch(&cluster.api).await
            }
            (Remote::Chart { .. }, Some(own), _) | (_, Some(own), Some(_)) => {
                (own.fetch)(remote).await
            }
            (_, None, Some(fetch)) => fetch(remote).await,
            (_, _, None) => {
                Fetched::Failed("this controller fetches no remote bases or files".to_owned())
            }
        }
    }
}

pub fn missing(read_set: &ReadSet, inputs: &Inputs) -> Vec<Remote> {
    let is_missing = |remote: &&Remote| {
        (inputs.remotes.as_ref()).is_some_and(|known| !known.contains_key(remote))
    };
    let asked = read_set.remotes().iter();
    asked.filter(is_missing).cloned().collect()
}

pub fn has_failed_remote(inputs: &Inputs) -> bool {
    let mut fetched = inputs.remotes.iter().flat_map(Remotes::values);
    fetched.any(|it| matches!(it, Fetched::Failed(_)))
}

pub fn are_same(a: &Inputs, b: &Inputs) -> bool {
    fn remotes(inputs: &Inputs) -> impl Iterator<Item = (&Remote, Digest)> {
        let remotes = inputs.remotes.iter().flatten();
        remotes.map(|(remote, fetched)| (remote, fetched.digest()))
    }
    std::sync::Arc::ptr_eq(&a.tree, &b.tree)
        && (&a.revision, &a.configs) == (&b.revision, &b.configs)
        && remotes(a).eq(remotes(b))
}
