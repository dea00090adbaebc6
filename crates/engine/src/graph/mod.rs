//! What units know of each other: their sources, their order and who owns which object.
//!
//! Everything here is in memory and under one lock. A unit that must wait for another leaves its
//! name, and is woken when that one changes.

mod doubts;
mod order;
mod ownership;
mod prune_gate;
mod relation;
mod sources;
#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use manifest::{GroupKind, ObjectId};
pub use order::{Dependant, Needs};
pub use ownership::Fate;
use ownership::Parties;
pub use ownership::{Claim, Wanted};
pub use prune_gate::{BROKEN_PEER, Child, Hold};
use relation::Relation;
pub use sources::{Revision, SourceState};
use tokio::sync::Notify;

use crate::report::{Inventory, Phase, Stored};
use crate::unit::Unit;

/// Counts the revisions published over all sources. Zero is the time before this process.
pub type Epoch = u64;
const FIRST_EPOCH: Epoch = 1;

/// The source revision and the spec that a unit worked from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Basis {
    pub epoch: Epoch,
    pub generation: i64,
}

struct Node {
    unit: Arc<Unit>,
    waker: Arc<Notify>,
    /// The inventory as it is stored.
    saved: Arc<Inventory>,
    /// That, and what is about to be added to it.
    held: HashSet<ObjectId>,
    /// From the last render that worked.
    wanted: Option<Arc<Wanted>>,
    rendered: Option<Basis>,
    broken_since: Option<Epoch>,
    /// The first revision of its source that no good render has covered.
    behind_since: Option<Epoch>,
    /// When its spec last changed.
    specified_at: Epoch,
    /// The revision that the last run had applied.
    resumed_from: Option<Arc<str>>,
    children: Vec<(ObjectId, Child)>,
    /// In the middle of writing its objects.
    applying: bool,
    /// What the last outcome was about.
    concluded: Option<Basis>,
    ready_at: Option<Arc<str>>,
    /// The latest generation of its resource that is known to have the present spec.
    confirmed_generation: i64,
    /// Its several sources as one, so that each pass over a revision sees the same tree.
    combined: Option<Box<(Epoch, SourceState)>>,
}

#[derive(Default)]
pub struct Graph {
    epoch: Epoch,
    /// Counts the times that all units were asked to retry.
    pub retries_asked: u64,
    sources: HashMap<ObjectId, (Epoch, SourceState)>,
    nodes: HashMap<ObjectId, Node>,
    /// The units that read each source.
    readers: Relation,
    /// The units that need each unit.
    dependants: Relation,
    /// The units that have each unit among their children.
    renderers: Relation,
    doubted: BTreeSet<ObjectId>,
    /// The units that have not tried to render yet, so that anything may be theirs.
    newcomers: HashSet<ObjectId>,
    /// Kinds of unit that are left to another controller for now.
    unserved: HashSet<GroupKind>,
    /// By site.
    parties: HashMap<Arc<str>, HashMap<ObjectId, Parties>>,
    /// Who waits for a change in each unit. It need not exist yet.
    waiting: HashMap<ObjectId, HashSet<ObjectId>>,
}

impl Graph {
    pub fn add(&mut self, unit: Arc<Unit>, waker: Arc<Notify>, stored: &Stored) {
        let id = unit.id.clone();
        self.remove(&id);
        self.relate(&unit, Relation::insert);
        let node = Node {
            confirmed_generation: 0,
            combined: None,
            unit,
            waker,
            saved: Arc::default(),
            held: HashSet::new(),
            wanted: None,
            rendered: None,
            broken_since: matches!(stored.failed_in, Some(Phase::Source | Phase::Render))
                .then_some(0),
            behind_since: Some(FIRST_EPOCH),
            specified_at: self.epoch,
            resumed_from: stored.applied.clone(),
            children: Vec::new(),
            applying: false,
            concluded: None,
            ready_at: stored.applied.clone().filter(|_| stored.ready),
        };
        self.nodes.insert(id.clone(), node);
        self.newcomers.insert(id.clone());
        self.doubt_with_renderers(&id);
        self.set_saved(&id, Arc::new(stored.inventory.clone()));
        self.announce(&id);
    }

    pub fn update(&mut self, unit: Arc<Unit>) {
        let id = unit.id.clone();
        let moves = self.nodes.get(&id).filter(|it| it.unit.site != unit.site);
        let carried = moves.map(|node| node.saved.clone());
        if carried.is_some() {
            self.set_wanted(&id, None);
            self.set_saved(&id, Arc::default());
        }
        let Some(node) = self.nodes.get_mut(&id) else {
            return;
        };
        let old = std::mem::replace(&mut node.unit, unit.clone());
        if unit.generation != old.generation {
            node.specified_at = self.epoch;
        }
        if !old.sources().eq(unit.sources()) {
            node.combined = None;
        }
        if let Some(saved) = carried {
            self.set_saved(&id, saved);
        }
        self.relate(&old, Relation::remove);
        self.relate(&unit, Relation::insert);
        self.doubt_with_renderers(&id);
        self.wake(&id);
        if unit.deleting == old.deleting {
            self.announce(&id)
        } else {
            self.announce_fate(&id)
        }
    }

    pub fn confirm_generation(&mut self, id: &ObjectId, generation: i64) {
        if let Some(node) = self.nodes.get_mut(id) {
            node.confirmed_generation = generation;
            self.announce(id);
        }
    }

    pub fn remove(&mut self, id: &ObjectId) {
        self.newcomers.remove(id);
        self.set_wanted(id, None);
        self.set_saved(id, Arc::default());
        self.set_children(id, Vec::new());
        if let Some(node) = self.nodes.remove(id) {
            self.relate(&node.unit, Relation::remove);
            self.doubt_with_renderers(id);
            self.doubted.remove(id);
            self.announce(id);
        }
    }

    fn relate(&mut self, unit: &Unit, change: fn(&mut Relation, &ObjectId, &ObjectId)) {
        for source in unit.sources() {
            change(&mut self.readers, source, &unit.id);
        }
        for needed in &unit.needs {
            change(&mut self.dependants, needed, &unit.id);
        }
    }

    pub fn unit(&self, id: &ObjectId) -> Option<Arc<Unit>> {
        self.nodes.get(id).map(|node| node.unit.clone())
    }

    /// Whether the unit has concluded on its present spec and source revision, and all the units
    /// that it made are known.
    pub fn has_caught_up(&self, id: &ObjectId) -> bool {
        self.nodes.get(id).is_some_and(|node| {
            node.concluded == Some(self.basis(node))
                && node
                    .children
                    .iter()
                    .all(|(id, child)| !self.is_in_transit(id, *child))
        })
    }

    pub fn set_served(&mut self, kind: &GroupKind, served: bool) {
        if served {
            if self.unserved.remove(kind) {
                self.doubted.extend(self.nodes.keys().cloned());
            }
        } else if self.unserved.insert(kind.clone()) {
            let awaited = self.waiting.keys().filter(|id| id.kind == *kind);
            for id in awaited.cloned().collect::<Vec<_>>() {
                self.announce(&id);
            }
        }
    }

    pub fn ask_for_retries(&mut self) {
        self.retries_asked += 1;
        self.nodes.keys().for_each(|id| self.wake(id));
    }

    pub fn unit_ids(&self) -> impl Iterator<Item = &ObjectId> {
        self.nodes.keys()
    }

    /// Records a render. A `broken` one may still tell some of what the unit wants.
    pub fn set_rendered(
        &mut self,
        id: &ObjectId,
        basis: Basis,
        wanted: Option<Arc<Wanted>>,
        broken: bool,
    ) {
        let Some(present) = self.nodes.get(id).map(|node| self.basis(node)) else {
            return;
        };
        let Some(node) = self.nodes.get_mut(id) else {
            return;
        };
        self.newcomers.remove(id);
        if !broken {
            node.behind_since = (basis.epoch != present.epoch).then_some(basis.epoch + 1);
        }
        let broken_since = broken.then(|| {
            node.broken_since
                .unwrap_or(basis.epoch.max(node.specified_at))
        });
        if (node.rendered, node.broken_since) != (Some(basis), broken_since) {
            (node.rendered, node.broken_since) = (Some(basis), broken_since);
            self.doubt(id);
            self.announce(id);
        }
        if wanted.is_some() {
            self.set_wanted(id, wanted);
        }
    }

    fn basis(&self, node: &Node) -> Basis {
        Basis {
            epoch: self.epoch_of(&node.unit),
            generation: node.unit.generation,
        }
    }

    fn has_rendered(&self, node: &Node) -> bool {
        node.rendered == Some(self.basis(node))
    }

    fn wait_for(&mut self, waiter: &ObjectId, awaited: &ObjectId) {
        self.waiting
            .entry(awaited.clone())
            .or_default()
            .insert(waiter.clone());
    }

    fn announce(&mut self, id: &ObjectId) {
        self.waiting
            .remove(id)
            .into_iter()
            .flatten()
            .for_each(|waiter| self.wake(&waiter));
    }

    pub fn wake(&self, id: &ObjectId) {
        if let Some(node) = self.nodes.get(id) {
            node.waker.notify_one();
        }
    }
}
