//! Settles which unit owns an object, so that a move deletes nothing and two units never fight.
//!
//! An object changes hands in three steps: its owner stops wanting it, the next one saves it in
//! its inventory, and only then the first drops it from its own.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use manifest::{Digest, ObjectId};

use super::{Graph, Node};
use crate::marks::Marks;
use crate::report::Inventory;
use crate::unit::{Teardown, Unit};

/// The objects of a render, by the digest of their content. `None` marks one that the unit does
/// not insist on: it is only kept from being pruned.
pub type Wanted = HashMap<ObjectId, Option<Digest>>;

/// Units nest no deeper in practice, and the limit ends cycles.
const MAX_NESTING: usize = 12;

#[derive(Default)]
pub(super) struct Parties {
    holders: Vec<ObjectId>,
    wanters: Vec<ObjectId>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Claim {
    /// Nobody else holds it.
    Free,
    /// Its owner is giving it up.
    Offered,
    /// Its owner has yet to render the present revision.
    Undecided(ObjectId),
    /// Its owner keeps it, with the same content.
    Shared(ObjectId),
    Taken(ObjectId),
}

/// What the units mean to do with an object.
pub enum Fate {
    Unmanaged,
    Staying(Arc<Unit>),
    /// Its unit is about to delete it.
    Going(Arc<Unit>),
}

impl Graph {
    fn parties_at(&self, site: &str, object: &ObjectId) -> Option<&Parties> {
        self.parties.get(site)?.get(object)
    }

    /// Those with a stake in an object at the unit's site.
    fn parties_beside(&self, me: &ObjectId, object: &ObjectId) -> Option<&Parties> {
        self.parties_at(&self.nodes.get(me)?.unit.site, object)
    }

    /// Those that render or list the resource of a unit.
    fn parties_of_unit(&self, id: &ObjectId) -> Option<&Parties> {
        self.parties_at("", id)
    }

    pub fn fate(&self, site: &str, object: &ObjectId) -> Fate {
        let parties = self.parties_at(site, object).into_iter();
        let ids = parties.flat_map(|parties| parties.wanters.iter().chain(&parties.holders));
        let mut fate = Fate::Unmanaged;
        for Node { unit, wanted, .. } in ids.filter_map(|id| self.nodes.get(id)) {
            let deletes = if self.is_leaving(&unit.id) {
                unit.is_release() || unit.policy.teardown != Teardown::Orphan
            } else if wanted.as_ref().is_none_or(|all| all.contains_key(object)) {
                return Fate::Staying(unit.clone());
            } else {
                unit.policy.prune
            };
            if deletes && !unit.suspended {
                fate = Fate::Going(unit.clone());
            }
        }
        fate
    }

    /// Whether a unit that stays renders this one, and so will make it again once it is gone.
    pub fn is_wanted_again(&self, id: &ObjectId) -> bool {
        let wanters = self
            .parties_of_unit(id)
            .into_iter()
            .flat_map(|it| self.others(&it.wanters, id));
        wanters
            .into_iter()
            .any(|parent| !parent.unit.suspended && !self.is_leaving(&parent.unit.id))
    }

    /// May `me` apply the object? `live` breaks the tie if two inventories list it already.
    pub fn claim(&mut self, me: &ObjectId, object: &ObjectId, live: Option<&Marks>) -> Claim {
        let claim = self.weigh_claim(me, object, live);
        if let Claim::Undecided(owner) = &claim {
            self.wait_for(me, owner);
        }
        claim
    }

    fn weigh_claim(&self, me: &ObjectId, object: &ObjectId, live: Option<&Marks>) -> Claim {
        let (Some(mine), Some(parties)) = (self.nodes.get(me), self.parties_beside(me, object))
        else {
            return Claim::Free;
        };
        let marked = |node: &Node| live.is_some_and(|marks| node.unit.owns(object, marks));
        let mut claim = Claim::Free;
        for other in self.others(&parties.holders, me) {
            let id = &other.unit.id;
            let wish = other.wanted.as_ref().map(|wanted| wanted.get(object));
            let indifferent = wish == Some(Some(&None)) && wish_of(mine, object).is_some();
            if wish == Some(None) || indifferent || self.is_leaving(id) {
                claim = Claim::Offered;
            } else if mine.held.contains(object)
                // Helm's labels stay on an object that another unit has taken from a release.
                && !(mine.unit.is_release() && wish_of(other, object).is_some())
                && !self.is_leaving(me)
                && (marked(mine) || (!marked(other) && me < id))
            {
                continue;
            } else if !self.has_rendered(other) {
                return Claim::Undecided(id.clone());
            } else if wish.flatten().copied().flatten() == wish_of(mine, object)
                // What its owner would render is unknown, but Namespaces are shared all the time.
                || (wish.is_none() && object.kind.is("", "Namespace"))
            {
                return Claim::Shared(id.clone());
            } else {
                return Claim::Taken(id.clone());
            }
        }
        claim
    }

    /// Reserves an object whose claim was good, under the same lock, before it is saved.
    pub fn hold(&mut self, me: &ObjectId, object: &ObjectId) {
        if let Some(node) = self.nodes.get_mut(me)
            && node.held.insert(object.clone())
        {
            let at_site = self.parties.entry(node.unit.site.clone()).or_default();
            let parties = at_site.entry(object.clone()).or_default();
            enlist(&mut parties.holders, me);
        }
    }

    /// Another unit that renders an object of ours differently.
    pub fn rival(&self, me: &ObjectId, object: &ObjectId) -> Option<&ObjectId> {
        let mine = wish_of(self.nodes.get(me)?, object)?;
        self.others(&self.parties_beside(me, object)?.wanters, me)
            .find(|other| {
                wish_of(other, object).is_some_and(|theirs| theirs != mine)
                    && self.has_rendered(other)
                    && !self.is_leaving(&other.unit.id)
            })
            .map(|other| &other.unit.id)
    }

    /// Another unit that wants the object, and whether its stored inventory lists it yet.
    pub fn heir(&self, me: &ObjectId, object: &ObjectId) -> Option<(&ObjectId, bool)> {
        let parties = self.parties_beside(me, object)?;
        let may_want = self
            .others(&parties.holders, me)
            .filter(|other| other.wanted.is_none());
        self.others(&parties.wanters, me)
            .chain(may_want)
            .filter(|other| !self.is_leaving(&other.unit.id))
            .map(|other| {
                let insists = wish_of(other, object).is_some();
                (&other.unit.id, other.saved.contains_key(object) || !insists)
            })
            .max_by_key(|(_, saved)| *saved)
    }

    /// Of the units that name one thing, another that has the better right to it: one that stays
    /// over one that leaves, then one that has objects already.
    pub fn first_among(&mut self, me: &ObjectId, units: &[ObjectId]) -> Option<ObjectId> {
        let nodes = units.iter().filter_map(|id| self.nodes.get(id));
        let first = nodes
            .map(|node| {
                (
                    self.is_leaving(&node.unit.id),
                    node.held.is_empty(),
                    &node.unit.id,
                )
            })
            .min()
            .map(|(.., id)| id.clone())
            .filter(|first| first != me)?;
        self.wait_for(me, &first);
        Some(first)
    }

    /// Whether the unit is being deleted, or its parent is about to delete it.
    pub fn is_leaving(&self, id: &ObjectId) -> bool {
        self.is_leaving_within(id, MAX_NESTING)
    }

    fn is_leaving_within(&self, id: &ObjectId, depth: usize) -> bool {
        match self.nodes.get(id) {
            Some(node) if node.unit.deleting => return true,
            // A root that renders itself needs no parent.
            Some(node)
                if node.unit.is_local()
                    && wish_of(node, id).is_some()
                    && self.has_rendered(node) =>
            {
                return false;
            }
            _ => {}
        }
        let Some(parties) = self.parties_of_unit(id).filter(|_| depth > 0) else {
            return false;
        };
        let goes = |parent: &Node| self.is_leaving_within(&parent.unit.id, depth - 1);
        let drops = |parent: &Node| match &parent.wanted {
            _ if parent.unit.suspended => false,
            Some(wanted) if !wanted.contains_key(id) && parent.unit.policy.prune => true,
            _ => parent.unit.policy.teardown != Teardown::Orphan && goes(parent),
        };
        self.others(&parties.holders, id).any(drops) && self.others(&parties.wanters, id).all(goes)
    }

    pub(super) fn parents(&self, id: &ObjectId) -> impl Iterator<Item = &Node> {
        let holders = self
            .parties_of_unit(id)
            .into_iter()
            .flat_map(|parties| &parties.holders);
        holders
            .filter(move |holder| *holder != id)
            .filter_map(|holder| self.nodes.get(holder))
    }

    /// By any line of parents, where [`Self::descends_from`] follows only the first.
    pub fn has_ancestor(&self, id: &ObjectId, ancestor: &ObjectId) -> bool {
        let (mut pending, mut known) = (vec![id], HashSet::new());
        while let Some(id) = pending.pop() {
            let parents = self.parents(id).map(|node| &node.unit.id);
            pending.extend(parents.filter(|parent| known.insert(*parent)));
        }
        known.contains(ancestor)
    }

    pub(super) fn descends_from(&self, id: &ObjectId, ancestor: &ObjectId) -> bool {
        std::iter::successors(Some(id), |id| {
            self.parents(id).next().map(|node| &node.unit.id)
        })
        .take(MAX_NESTING)
        .any(|id| id == ancestor)
    }

    pub fn set_saved(&mut self, id: &ObjectId, saved: Arc<Inventory>) {
        let Some(node) = self.nodes.get_mut(id) else {
            return;
        };
        let elsewhere = node
            .unit
            .stall
            .as_ref()
            .is_some_and(|stall| stall.target_unknown);
        let held: HashSet<ObjectId> = saved.keys().filter(|_| !elsewhere).cloned().collect();
        let old_saved = std::mem::replace(&mut node.saved, saved.clone());
        let old_held = std::mem::replace(&mut node.held, held.clone());
        for object in old_held.union(&held) {
            let holds = held.contains(object);
            if holds != old_held.contains(object) || !old_saved.contains_key(object) {
                self.change_parties(object, id, holds, |parties| &mut parties.holders);
            }
        }
    }

    pub fn set_wanted(&mut self, id: &ObjectId, wanted: Option<Arc<Wanted>>) {
        let Some(node) = self.nodes.get_mut(id) else {
            return;
        };
        let first = node.wanted.is_none();
        let old = std::mem::replace(&mut node.wanted, wanted.clone()).unwrap_or_default();
        let new = wanted.unwrap_or_default();
        if Arc::ptr_eq(&old, &new) {
            return;
        }
        // The first render also tells which entries of the stored inventory are stale.
        let stale: Vec<ObjectId> = node
            .held
            .iter()
            .filter(|held| first && !new.contains_key(held))
            .cloned()
            .collect();
        let changed = old
            .keys()
            .chain(new.keys())
            .filter(|key| old.get(key) != new.get(key));
        for object in changed.chain(&stale) {
            self.change_parties(object, id, new.contains_key(object), |p| &mut p.wanters);
        }
    }

    /// Puts `unit` in or out of one of the object's lists, and wakes the others concerned.
    fn change_parties(
        &mut self,
        object: &ObjectId,
        unit: &ObjectId,
        member: bool,
        list: impl Fn(&mut Parties) -> &mut Vec<ObjectId>,
    ) {
        let Some(site) = self.nodes.get(unit).map(|node| node.unit.site.clone()) else {
            return;
        };
        let at_site = self.parties.entry(site).or_default();
        let parties = at_site.entry(object.clone()).or_default();
        list(parties).retain(|known| known != unit);
        if member {
            enlist(list(parties), unit);
        } else if parties.holders.is_empty() && parties.wanters.is_empty() {
            at_site.remove(object);
        }
        self.wake_parties(object, unit);
        if object != unit && self.nodes.contains_key(object) {
            self.announce_fate(object);
            if member && self.nodes[object].unit.deleting {
                self.wake(object);
            }
        }
    }

    /// Wakes all who care whether this unit, and so the units below it, is leaving.
    pub(super) fn announce_fate(&mut self, id: &ObjectId) {
        let mut pending = vec![id.clone()];
        let mut told: HashSet<ObjectId> = HashSet::new();
        while let Some(id) = pending.pop() {
            let Some(node) = self.nodes.get(&id).filter(|_| told.insert(id.clone())) else {
                continue;
            };
            let wanted = node.wanted.iter().flat_map(|wanted| wanted.keys());
            node.held
                .iter()
                .chain(wanted)
                .for_each(|object| self.wake_parties(object, &id));
            pending.extend(
                node.held
                    .iter()
                    .filter(|held| self.nodes.contains_key(held))
                    .cloned(),
            );
            self.announce(&id);
        }
    }

    fn wake_parties(&self, object: &ObjectId, except: &ObjectId) {
        let parties = self.parties_beside(except, object).into_iter();
        let units = parties.flat_map(|parties| parties.holders.iter().chain(&parties.wanters));
        units
            .filter(|unit| *unit != except)
            .for_each(|unit| self.wake(unit));
    }

    fn others<'a>(
        &'a self,
        ids: &'a [ObjectId],
        me: &ObjectId,
    ) -> impl Iterator<Item = &'a Node> + use<'a> {
        let me = me.clone();
        ids.iter()
            .filter(move |id| **id != me)
            .filter_map(|id| self.nodes.get(id))
    }
}

fn wish_of(node: &Node, object: &ObjectId) -> Option<Digest> {
    *node.wanted.as_ref()?.get(object)?
}

/// Nearly every list has one member, and a push alone would make room for four.
fn enlist(list: &mut Vec<ObjectId>, unit: &ObjectId) {
    if list.is_empty() {
        list.reserve_exact(1);
    }
    list.push(unit.clone());
}
