//! Kinds that look like Crossplane's and are a dialect's own, as that dialect describes them.

use manifest::GroupKind;
use serde_json::Value;

use crate::health::Health;

pub type Assess = fn(&Value) -> Health;

#[derive(Clone, Default)]
pub struct Lookalikes {
    /// Their kinds take no part in Crossplane's order.
    pub groups: Vec<&'static str>,
    /// In place of the built-in rules.
    pub health: Vec<(GroupKind, Assess)>,
}

impl Lookalikes {
    pub(crate) fn contains(&self, kind: &GroupKind) -> bool {
        self.groups.contains(&&*kind.group)
    }

    pub(crate) fn assess(&self, kind: &GroupKind, object: &Value) -> Option<Health> {
        let (_, assess) = self.health.iter().find(|(known, _)| known == kind)?;
        Some(assess(object))
    }
}
