//! Finds the units whose wishes are not known, without a walk over all units.
//!
//! The set may list too much, never too little: whatever can put a unit in doubt adds it, and only
//! a search that finds it settled takes it out.

use std::ops::ControlFlow;

use manifest::ObjectId;

use super::{Child, Graph, Node};

impl Graph {
    pub fn set_children(&mut self, id: &ObjectId, children: Vec<(ObjectId, Child)>) {
        let Some(node) = (self.nodes.get_mut(id)).filter(|node| node.children != children) else {
            return;
        };
        let old = std::mem::replace(&mut node.children, children);
        if !ids(&old).eq(ids(&node.children)) {
            for child in ids(&old) {
                self.renderers.remove(child, id);
            }
            for child in ids(&node.children) {
                self.renderers.insert(child, id);
            }
        }
        self.doubt(id);
        self.announce(id);
    }

    pub(super) fn doubt(&mut self, id: &ObjectId) {
        if !self.doubted.contains(id) {
            self.doubted.insert(id.clone());
        }
    }

    /// For a unit that came, went or changed, and so may not be what its parents applied.
    pub(super) fn doubt_with_renderers(&mut self, id: &ObjectId) {
        self.doubted.extend(self.renderers.of(id).cloned());
        self.doubt(id);
    }

    /// Visits each unit that has not rendered or is unsettled, the greatest id first.
    ///
    /// A commit wakes units in the opposite order. So whoever waits for the first that is found
    /// here is woken about once, and not once for each unit.
    pub(super) fn search_doubted(
        &mut self,
        mut visit: impl FnMut(&Self, &Node) -> ControlFlow<()>,
    ) {
        let mut settled = Vec::new();
        let _ = self.doubted.iter().rev().try_for_each(|id| {
            match self.nodes.get(id).filter(|node| self.is_in_doubt(node)) {
                Some(node) => return visit(self, node),
                None => settled.push(id.clone()),
            }
            ControlFlow::Continue(())
        });
        for id in settled {
            self.doubted.remove(&id);
        }
    }

    pub(super) fn is_in_doubt(&self, node: &Node) -> bool {
        !self.has_rendered(node) || self.unsettled(node).is_some()
    }
}

fn ids(children: &[(ObjectId, Child)]) -> impl Iterator<Item = &ObjectId> {
    children.iter().map(|(id, _)| id)
}
