//! Holds a prune back while some other unit may still turn out to want the object.

use std::collections::HashMap;
use std::ops::ControlFlow::{Break, Continue};

use manifest::ObjectId;

use super::{Epoch, FIRST_EPOCH, Graph, Node, SourceState};
use crate::unit::{Teardown, Unit, Work};

/// In the notice of a prune that a broken unit holds. A restart reads it back from the status.
pub const BROKEN_PEER: &str = "no longer renders";

/// A unit that another one renders.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Child {
    /// Its latest spec, rendered at this epoch, is not applied yet.
    Pending(Epoch),
    Applied {
        generation: i64,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hold {
    /// Objects that went stale later are not held: their commit is not what broke the unit.
    pub since: Epoch,
    pub reason: String,
}

impl Hold {
    /// The unit is only late. This passes by itself, usually within milliseconds.
    pub fn is_brief(&self) -> bool {
        self.since == Epoch::MAX
    }
}

impl Graph {
    /// The earliest revision that can have made an object of the unit's next render stale.
    pub fn behind_since(&self, id: &ObjectId) -> Option<Epoch> {
        self.nodes.get(id)?.behind_since
    }

    /// A unit or a wanted object that deleting the namespace would take along.
    pub fn resident(&mut self, me: &ObjectId, namespace: &str) -> Option<ObjectId> {
        self.resident_among(me, namespace, true)
    }

    /// For a unit whose own objects there go with the namespace.
    pub fn resident_besides(&mut self, me: &ObjectId, namespace: &str) -> Option<ObjectId> {
        self.resident_among(me, namespace, false)
    }

    fn resident_among(
        &mut self,
        me: &ObjectId,
        namespace: &str,
        mine_too: bool,
    ) -> Option<ObjectId> {
        let site = &self.nodes.get(me)?.unit.site;
        let (resident, unit) = (self.nodes.values())
            .filter_map(|node| {
                let wanted = node.wanted.iter().flat_map(|wanted| wanted.keys());
                let inside = wanted
                    .filter(|_| node.unit.site == *site && (mine_too || node.unit.id != *me))
                    .chain(site.is_empty().then_some(&node.unit.id))
                    .filter(|id| &*id.namespace == namespace);
                Some((inside.min()?.clone(), node.unit.id.clone()))
            })
            .filter(|(_, unit)| !self.is_leaving(unit))
            .min()?;
        self.wait_for(me, &unit);
        Some(resident)
    }

    fn child_releases(&self, id: &ObjectId) -> impl Iterator<Item = &ObjectId> {
        let children = self
            .nodes
            .get(id)
            .into_iter()
            .flat_map(|node| &node.children);
        let is_release = |id: &&ObjectId| {
            self.nodes
                .get(id)
                .is_some_and(|node| node.unit.is_release())
        };
        children.map(|(child, _)| child).filter(is_release)
    }

    /// The unit may want more than its last render did.
    pub fn unsettle(&mut self, id: &ObjectId) {
        if let Some(node) = self.nodes.get_mut(id) {
            node.rendered = None;
            self.doubt(id);
        }
    }

    /// New values may have come with the unit's apply, and a release's spec would not show that.
    pub fn unsettle_child_releases(&mut self, id: &ObjectId) {
        for child in self.child_releases(id).cloned().collect::<Vec<_>>() {
            self.unsettle(&child);
            self.wake(&child);
        }
    }

    pub fn set_applying(&mut self, id: &ObjectId, applying: bool) {
        if let Some(node) = self.nodes.get_mut(id)
            && std::mem::replace(&mut node.applying, applying)
        {
            self.announce(id);
        }
    }

    /// Whether the commit that a release follows is still arriving: its parent is writing or has
    /// written a spec not yet seen, or a unit that may take over one of its objects is rendering.
    pub fn awaits_commit(&mut self, unit: &Unit) -> bool {
        let is_ahead = |parent: &&Node| {
            let mut children = parent.children.iter();
            parent.applying
                || children.any(|(id, child)| *id == unit.id && self.is_in_transit(id, *child))
        };
        let ahead = self.parents(&unit.id).find(is_ahead);
        let ahead = ahead.map(|node| node.unit.id.clone());
        let awaited = ahead.or_else(|| self.rendering_beside_parents(&unit.id));
        awaited
            .inspect(|other| self.wait_for(&unit.id, other))
            .is_some()
    }

    fn rendering_beside_parents(&mut self, id: &ObjectId) -> Option<ObjectId> {
        let sources = Vec::from_iter(self.parents(id).map(|it| it.unit.source.clone()));
        if sources.is_empty() {
            return None;
        }
        let mut found = None;
        self.search_doubted(|graph, peer @ Node { unit, .. }| {
            let is_rendering = !unit.is_release()
                && !unit.deleting
                && unit.sources().any(|source| sources.contains(source))
                && !graph.has_rendered(peer)
                && matches!(graph.source(&unit.source).1, SourceState::Available(_));
            found = is_rendering.then(|| unit.id.clone());
            if is_rendering {
                Break(())
            } else {
                Continue(())
            }
        });
        found
    }

    /// A leaving child that needs its account, or the namespace of its release or state, to delete its objects.
    pub fn leaving_tenant(&mut self, me: &ObjectId) -> Option<ObjectId> {
        let mine = self.nodes.get(me).filter(|mine| mine.unit.is_local())?;
        let children = mine.held.iter().filter(|id| *id != me);
        let tenants = children.filter(|id| {
            self.nodes.get(id).is_some_and(|node| {
                node.unit.acting_as.is_some() || node.unit.is_release() || node.unit.is_terraform()
            })
        });
        let tenant = tenants.filter(|id| self.is_leaving(id)).min()?.clone();
        self.wait_for(me, &tenant);
        Some(tenant)
    }

    /// What leaving children need to destroy their infrastructure, each with one of them.
    pub fn needed_to_destroy(&mut self, me: &ObjectId) -> HashMap<ObjectId, ObjectId> {
        let mine = self.nodes.get(me).filter(|mine| mine.unit.is_local());
        let held = mine.into_iter().flat_map(|mine| &mine.held);
        let mut children =
            Vec::from_iter(held.filter_map(|id| Some(self.nodes.get(id)?.unit.clone())));
        children.sort_by(|a, b| a.id.cmp(&b.id));
        let mut needed = HashMap::new();
        for unit in children {
            if let Work::Terraform(workspace) = &unit.work
                && unit.policy.teardown != Teardown::Orphan
                && self.is_leaving(&unit.id)
            {
                let ids = workspace
                    .references()
                    .into_iter()
                    .chain(&workspace.rests_on);
                needed.extend(ids.map(|id| (id.clone(), unit.id.clone())));
                self.wait_for(me, &unit.id);
            }
        }
        needed
    }

    /// The widest hold on the unit's prune.
    pub fn prune_hold(&mut self, me: &ObjectId) -> Option<Hold> {
        let mut widest = None;
        self.search_doubted(|graph, node| {
            widest = widest.take().max(graph.hold_by(node, me));
            match widest {
                Some((Epoch::MAX, ..)) => Break(()),
                _ => Continue(()),
            }
        });
        let (since, awaited, peer, what) = widest?;
        let reason = if awaited == peer {
            format!("{peer} {what}")
        } else {
            format!("{peer} {what} {awaited}")
        };
        self.wait_for(me, &awaited);
        self.wait_for(me, &peer);
        Some(Hold { since, reason })
    }

    /// The epoch of the hold, the unit to wait for, the one that holds, and why.
    fn hold_by(
        &self,
        node: &Node,
        me: &ObjectId,
    ) -> Option<(Epoch, ObjectId, ObjectId, &'static str)> {
        let (mine, id) = (self.nodes.get(me)?, &node.unit.id);
        if !self.may_take_from(node, mine) || self.is_leaving(id) {
            return None;
        }
        let (since, awaited, what) = self.unsettled(node)?;
        // If the last run got no further with us than with it, one commit stopped both.
        let in_step = mine.resumed_from.is_some() && mine.resumed_from == node.resumed_from;
        let since = if in_step {
            since.max(FIRST_EPOCH)
        } else {
            since
        };
        Some((since, awaited.clone(), id.clone(), what))
    }

    /// Whether one commit can move an object between the two.
    fn may_take_from(&self, taker: &Node, giver: &Node) -> bool {
        let id = &taker.unit.id;
        let is_peer = |node: &Node| {
            let mut sources = node.unit.sources();
            sources.any(|source| giver.unit.sources().any(|own| own == source))
        };
        let mut renderers = self.renderers.of(id).filter_map(|it| self.nodes.get(it));
        is_peer(taker)
            || self.newcomers.contains(id)
            || renderers
                .any(|it| it.unit.id == giver.unit.id || taker.unit.is_release() && is_peer(it))
            || self.parents(&giver.unit.id).any(|it| it.unit.id == *id)
    }

    /// Why we cannot tell yet what the unit, or a child of it, wants.
    pub(super) fn unsettled<'a>(
        &self,
        node: &'a Node,
    ) -> Option<(Epoch, &'a ObjectId, &'static str)> {
        let id = &node.unit.id;
        if node.unit.is_terraform() {
            return None;
        }
        if !self.has_rendered(node) {
            return Some((Epoch::MAX, id, "has not rendered this revision"));
        }
        let children = node.children.iter().filter_map(|(id, child)| match child {
            Child::Pending(since) => Some((*since, id, "has not applied")),
            Child::Applied { .. } => {
                self.is_in_transit(id, *child)
                    .then_some((Epoch::MAX, id, "has just applied"))
            }
        });
        let broken = node.broken_since.map(|since| (since, id, BROKEN_PEER));
        children.chain(broken).max_by_key(|(since, ..)| *since)
    }

    /// The child is applied, but its dialect has not told us of that spec yet.
    pub(super) fn is_in_transit(&self, id: &ObjectId, child: Child) -> bool {
        let Child::Applied { generation } = child else {
            return false;
        };
        match self.nodes.get(id) {
            Some(node) => node.unit.generation.max(node.confirmed_generation) < generation,
            None => !self.unserved.contains(&id.kind),
        }
    }
}
