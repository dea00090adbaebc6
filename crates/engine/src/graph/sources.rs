//! The revision that each source is at, and the units that read it.

use std::sync::Arc;

use api::own::history::Commit;
use manifest::tree::Mounted;
use manifest::{Digest, Hasher, ObjectId, Tree};

use super::{Epoch, Graph};
use crate::unit::Unit;

#[derive(Clone)]
pub struct Revision {
    pub name: Arc<str>,
    /// Tells apart two trees with one name, as when the source's ignore rules change.
    pub digest: Digest,
    pub tree: Arc<dyn Tree>,
    /// The generation of the source's spec that gave it, for a unit that writes that spec itself.
    /// Other sources leave it zero.
    pub generation: i64,
    /// The revision that this one was built from, such as the commit behind an OCI artifact.
    pub origin: Option<Arc<str>>,
    /// For the history.
    pub commit: Option<Arc<Commit>>,
}

impl Revision {
    /// That of a unit which has no source.
    fn inline() -> Self {
        Self {
            name: "inline".into(),
            digest: Digest::default(),
            tree: Arc::new(manifest::tree::MemoryTree::default()),
            generation: 0,
            origin: None,
            commit: None,
        }
    }
}

#[derive(Clone)]
pub enum SourceState {
    /// The first fetch is under way. Units wait without a word.
    Fetching,
    Unavailable(String),
    Available(Revision),
}

impl Graph {
    /// `None` says that the source's resource is gone.
    pub fn publish(&mut self, source: &ObjectId, state: Option<SourceState>) {
        if let (Some((_, SourceState::Available(old))), Some(SourceState::Available(new))) =
            (self.sources.get(source), &state)
            && (&old.name, old.digest, old.generation) == (&new.name, new.digest, new.generation)
            && old.origin == new.origin
        {
            return;
        }
        self.epoch += 1;
        match state {
            Some(state) => self.sources.insert(source.clone(), (self.epoch, state)),
            None => self.sources.remove(source),
        };
        for id in self.readers.of(source) {
            self.doubted.insert(id.clone());
            if let Some(node) = self.nodes.get_mut(id) {
                node.behind_since.get_or_insert(self.epoch);
                node.waker.notify_one();
            }
        }
    }

    pub(super) fn source(&self, source: &ObjectId) -> (Epoch, SourceState) {
        self.sources.get(source).cloned().unwrap_or_else(|| {
            if self
                .nodes
                .get(source)
                .is_some_and(|node| node.unit.source == *source)
            {
                return (0, SourceState::Available(Revision::inline()));
            }
            let message = format!("source {source} not found; create it, or correct the reference");
            (0, SourceState::Unavailable(message))
        })
    }

    pub fn source_of(&mut self, unit: &Unit) -> (Epoch, SourceState) {
        if unit.more_sources.is_empty() {
            return self.source(&unit.source);
        }
        let epoch = self.epoch_of(unit);
        let node = self.nodes.get(&unit.id);
        let is_current = node.is_some_and(|node| node.unit.sources().eq(unit.sources()));
        let known = node.and_then(|node| node.combined.as_deref());
        if let Some(known) = known.filter(|(then, _)| is_current && *then == epoch) {
            return known.clone();
        }
        let combined = (epoch, combine(unit.sources().map(|id| self.source(id).1)));
        if let Some(node) = self.nodes.get_mut(&unit.id).filter(|_| is_current) {
            node.combined = Some(Box::new(combined.clone()));
        }
        combined
    }

    pub fn epoch_of(&self, unit: &Unit) -> Epoch {
        let known = unit.sources().filter_map(|id| self.sources.get(id));
        known.map(|(epoch, _)| *epoch).max().unwrap_or(0)
    }
}

fn combine(states: impl Iterator<Item = SourceState>) -> SourceState {
    let (mut revisions, mut digest) = (Vec::new(), Hasher::default());
    for state in states {
        let SourceState::Available(revision) = state else {
            return state;
        };
        digest.part(revision.digest);
        revisions.push(revision);
    }
    let names: Vec<&str> = revisions.iter().map(|it| &*it.name).collect();
    SourceState::Available(Revision {
        name: names.join(",").into(),
        digest: digest.finish(),
        tree: Arc::new(Mounted(
            revisions.iter().map(|it| it.tree.clone()).collect(),
        )),
        generation: 0,
        origin: None,
        commit: revisions.iter().find_map(|it| it.commit.clone()),
    })
}
