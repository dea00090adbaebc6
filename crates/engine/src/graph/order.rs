//! Orders units: a dependant applies after what it needs, and is torn down before it.

use std::collections::HashSet;
use std::sync::Arc;

use manifest::ObjectId;

use super::{Basis, Graph};
use crate::unit::Unit;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Needs {
    Met,
    /// A dependency has not looked at the latest change yet. That is not worth a status write.
    Unsettled,
    Unmet(String),
}

/// A unit that must be gone before another is torn down.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Dependant {
    Outside(ObjectId),
    /// It goes only when the unit that it needs deletes its children.
    Descendant(ObjectId),
}

impl Graph {
    /// `ready_at` is the revision that the unit is ready at, if it is.
    pub fn conclude(&mut self, id: &ObjectId, basis: Basis, ready_at: Option<Arc<str>>) {
        let Some(node) = self.nodes.get_mut(id) else {
            return;
        };
        if (node.concluded, &node.ready_at) != (Some(basis), &ready_at) {
            (node.concluded, node.ready_at) = (Some(basis), ready_at);
            self.announce(id);
        }
    }

    pub fn ready_at(&self, id: &ObjectId) -> Option<Arc<str>> {
        self.nodes.get(id)?.ready_at.clone()
    }

    pub fn needs(&mut self, unit: &Unit, revision: &str) -> Needs {
        let is_waived = |id: &ObjectId| {
            unit.gates
                .iter()
                .any(|gate| gate.unit == *id && gate.replaces_readiness)
        };
        for needed in unit.needs.iter().filter(|id| !is_waived(id)) {
            let state = self.state_of(needed, unit, revision);
            if state == Needs::Met {
                continue;
            }
            self.wait_for(&unit.id, needed);
            return match self.path_between(&unit.id, &unit.id) {
                Some(cycle) => Needs::Unmet(format!("dependency cycle: {}", arrows(&cycle))),
                None => state,
            };
        }
        Needs::Met
    }

    fn state_of(&self, needed: &ObjectId, by: &Unit, revision: &str) -> Needs {
        let unmet = |why: &str| {
            Needs::Unmet(format!(
                "dependency '{}' {why}",
                name(needed, needed.kind != by.id.kind)
            ))
        };
        let Some(node) = self.nodes.get(needed) else {
            return unmet("not found");
        };
        match &node.ready_at {
            _ if node.concluded != Some(self.basis(node)) => Needs::Unsettled,
            None => unmet("is not ready"),
            Some(applied)
                if !by.is_release()
                    && node.unit.sources().eq(by.sources())
                    && **applied != *revision =>
            {
                unmet("revision is not up to date")
            }
            Some(_) => Needs::Met,
        }
    }

    /// A chain of one or more dependencies that leads from one unit to the other.
    fn path_between(&self, from: &ObjectId, to: &ObjectId) -> Option<Vec<ObjectId>> {
        let mut visited: HashSet<&ObjectId> = HashSet::new();
        let mut path = vec![(from, self.nodes.get(from)?.unit.needs.iter())];
        while let Some((_, needs)) = path.last_mut() {
            match needs.next() {
                None => drop(path.pop()),
                Some(next) if next == to => {
                    return Some(
                        path.iter()
                            .map(|(id, _)| *id)
                            .chain([to])
                            .cloned()
                            .collect(),
                    );
                }
                Some(next) => {
                    if let Some(node) = self.nodes.get(next).filter(|_| visited.insert(next)) {
                        path.push((next, node.unit.needs.iter()));
                    }
                }
            }
        }
        None
    }

    /// A dependant that is leaving too, or that the unit must outlive, and so goes first.
    pub fn leaving_dependant(&mut self, id: &ObjectId) -> Option<Dependant> {
        let outlives =
            (self.nodes.get(id)).is_some_and(|node| node.unit.policy.outlives_dependants);
        let (descendant, first) = (self.dependants.of(id))
            .filter(|other| {
                self.is_leaving(other)
                    || outlives && (&other.kind, &other.namespace) == (&id.kind, &id.namespace)
            })
            .filter(|other| self.path_between(id, other).is_none())
            .filter(|other| !self.descends_from(id, other))
            .map(|other| (self.descends_from(other, id), other.clone()))
            .min()?;
        self.wait_for(id, &first);
        Some(if descendant {
            Dependant::Descendant(first)
        } else {
            Dependant::Outside(first)
        })
    }
}

fn arrows(ids: &[ObjectId]) -> String {
    let is_mixed = ids.windows(2).any(|pair| pair[0].kind != pair[1].kind);
    let names: Vec<String> = ids.iter().map(|id| name(id, is_mixed)).collect();
    names.join(" -> ")
}

fn name(id: &ObjectId, with_kind: bool) -> String {
    if with_kind {
        id.to_string()
    } else {
        format!("{}/{}", id.namespace, id.name)
    }
}
