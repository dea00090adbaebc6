//! Holds a prune back while some other unit may still turn out to want the object.

use manifest::ObjectId;

use super::{Epoch, Graph, Node};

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
    pub fn set_children(&mut self, id: &ObjectId, children: Vec<(ObjectId, Child)>) {
        if let Some(node) = self
            .nodes
            .get_mut(id)
            .filter(|node| node.children != children)
        {
            node.children = children;
            self.announce(id);
        }
    }

    /// The widest hold on the unit's prune.
    pub fn prune_hold(&mut self, me: &ObjectId) -> Option<Hold> {
        let source = &self.nodes.get(me)?.unit.source;
        let on_source = self
            .by_source
            .get(source)?
            .iter()
            .filter_map(|id| self.nodes.get(id));
        let (since, awaited, node, what) = on_source
            .chain(self.parents(me))
            .filter_map(|node| {
                let (since, awaited, what) = self.unsettled(node)?;
                (!self.is_leaving(&node.unit.id)).then_some((since, awaited, node, what))
            })
            .max_by_key(|(since, awaited, ..)| (*since, *awaited))?;
        let (awaited, peer) = (awaited.clone(), node.unit.id.clone());
        let reason = if awaited == peer {
            format!("{peer} {what}")
        } else {
            format!("{peer} {what} {awaited}")
        };
        self.wait_for(me, &awaited);
        self.wait_for(me, &peer);
        Some(Hold { since, reason })
    }

    /// Why we cannot tell yet what the unit, or a child of it, wants.
    fn unsettled<'a>(&self, node: &'a Node) -> Option<(Epoch, &'a ObjectId, &'static str)> {
        let id = &node.unit.id;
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
        let broken = node
            .broken_since
            .map(|since| (since, id, "no longer renders"));
        children.chain(broken).max_by_key(|(since, ..)| *since)
    }

    /// The child is applied, but its dialect has not told us of that spec yet.
    pub(super) fn is_in_transit(&self, id: &ObjectId, child: Child) -> bool {
        let Child::Applied { generation } = child else {
            return false;
        };
        self.nodes
            .get(id)
            .is_none_or(|node| node.unit.generation < generation)
    }
}
