//! For each id, the units that stand in some relation to it.

use std::collections::{BTreeSet, HashMap};

use manifest::ObjectId;

#[derive(Default)]
pub(super) struct Relation(HashMap<ObjectId, BTreeSet<ObjectId>>);

impl Relation {
    /// In ascending order.
    pub fn of(&self, id: &ObjectId) -> impl Iterator<Item = &ObjectId> + use<'_> {
        self.0.get(id).into_iter().flatten()
    }

    pub fn insert(&mut self, id: &ObjectId, unit: &ObjectId) {
        self.0.entry(id.clone()).or_default().insert(unit.clone());
    }

    pub fn remove(&mut self, id: &ObjectId, unit: &ObjectId) {
        if let Some(units) = self.0.get_mut(id)
            && units.remove(unit)
            && units.is_empty()
        {
            self.0.remove(id);
        }
    }
}
