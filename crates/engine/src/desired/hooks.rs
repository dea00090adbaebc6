//! Rendered objects that run at a point of an operation, and are no part of what the unit keeps.

use std::sync::Arc;

use jiff::Timestamp;
use manifest::{Digest, ObjectId};
use serde_json::Value;

use super::Desired;
use crate::sync::{HookPhase, HookRules};
use crate::unit::Unit;

pub struct Hook {
    /// Its namespace is not settled. With `generateName`, that is its name.
    pub template: Desired,
    pub rules: HookRules,
    pub has_generated_name: bool,
}

impl Hook {
    /// The same in each try of one operation, so that a restart finds it again.
    pub fn name(&self, phase: HookPhase, revision: &str, started_at: Timestamp) -> Arc<str> {
        let stem = &self.template.id.name;
        if !self.has_generated_name {
            return stem.clone();
        }
        let is_plain = |c: &char| c.is_ascii_alphanumeric() || matches!(c, '.' | '-');
        let short: String = revision.chars().filter(is_plain).take(7).collect();
        let suffix = format!("{short}-{}-{}", phase.word(), started_at.as_second());
        format!("{stem}{}", suffix.to_lowercase()).into()
    }

    /// Whether [`Self::name`] gives that name for some revision.
    pub fn could_be_named(&self, name: &str, phase: HookPhase, started_at: Timestamp) -> bool {
        let ending = format!("-{}-{}", phase.word(), started_at.as_second()).to_lowercase();
        let revision =
            (name.strip_prefix(&*self.template.id.name)).and_then(|it| it.strip_suffix(&ending));
        revision.is_some_and(|it| it.len() <= 7)
    }

    pub fn instance(&self, id: ObjectId, unit: &Unit) -> Desired {
        let template = &self.template;
        let mut value = template.value();
        value["metadata"]["name"] = Value::from(&*id.name);
        let (origin, secrets) = (template.origin.clone(), template.secrets.clone());
        let mut instance = Desired::new(id.clone(), value, origin, unit, secrets);
        instance.settle_id(id, unit);
        instance
    }

    pub fn digest(&self) -> Digest {
        self.template.digest
    }
}
