//! What is the same for all units of one kind.

use std::sync::Arc;

use manifest::GroupKind;

use super::HealthRule;
use crate::live::Manager;
use crate::marks::Switch;

/// Where an object goes in the order of applying.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub stage: i32,
    /// Orders kinds within the stage.
    pub rank: i32,
    /// Later stages wait until the object is healthy.
    pub awaited: bool,
}

/// A field manager whose fields we make our own, so that those which Git lacks disappear.
#[derive(Clone, Debug)]
pub struct Takeover {
    pub prefix: String,
    /// Also its server-side applies, and not only its updates.
    pub applies: bool,
    /// Only from an object that does not carry the unit's labels yet.
    pub on_adoption_only: bool,
    pub only_with_label: Option<&'static str>,
}

impl Takeover {
    /// Of all that managers with this prefix have written, at any time.
    pub fn of(prefix: &str) -> Self {
        Self {
            prefix: prefix.to_owned(),
            applies: true,
            on_adoption_only: false,
            only_with_label: None,
        }
    }

    pub(crate) fn covers(
        &self,
        manager: &Manager,
        adopting: bool,
        has_label: impl Fn(&str) -> bool,
    ) -> bool {
        manager.name.starts_with(&self.prefix)
            && !manager.subresource
            && (self.applies || !manager.applies)
            && (adopting || !self.on_adoption_only)
            && self.only_with_label.is_none_or(has_label)
    }
}

/// How a dialect marks and orders objects. The same for all of its units.
pub struct Conventions {
    pub field_manager: &'static str,
    /// Managers that write the units' objects for us, by whatever kind of request.
    pub delegates: Vec<&'static str>,
    /// The kinds whose objects are units themselves.
    pub unit_kinds: Vec<GroupKind>,
    /// The names of the dialect's CRDs. Deleting one would tear down every unit.
    pub own_crds: Vec<String>,
    /// They cover the keys of the owner's marks and of all switches. The first is the dialect's own.
    pub mark_prefixes: Vec<&'static str>,
    /// Neither applied nor pruned.
    pub ignore: Vec<Switch>,
    /// Never pruned.
    pub keep: Vec<Switch>,
    /// Created, and then left alone.
    pub create_only: Vec<Switch>,
    /// Other managers keep their fields.
    pub merge: Vec<Switch>,
    pub force: Vec<Switch>,
    pub takeovers: Vec<Takeover>,
    /// Bookkeeping of earlier tools, removed when their fields are taken over.
    pub leftover_labels: Vec<&'static str>,
    pub leftover_annotations: Vec<&'static str>,
    pub place: Box<dyn Fn(&GroupKind) -> Place + Send + Sync>,
    /// Present if the source of a release is an object.
    pub source_objects: Option<SourceObjects>,
}

impl Conventions {
    /// The program cannot be given another.
    pub const HELM_MANAGER: &'static str = "helm";

    /// With no marks, no switches and no order.
    pub fn plain(field_manager: &'static str) -> Self {
        Self {
            field_manager,
            delegates: Vec::new(),
            unit_kinds: Vec::new(),
            own_crds: Vec::new(),
            mark_prefixes: Vec::new(),
            ignore: Vec::new(),
            keep: Vec::new(),
            create_only: Vec::new(),
            merge: Vec::new(),
            force: Vec::new(),
            takeovers: Vec::new(),
            leftover_labels: Vec::new(),
            leftover_annotations: Vec::new(),
            place: Box::new(|_| Place::default()),
            source_objects: None,
        }
    }
}

/// How a release deals with the object that its chart comes from.
pub struct SourceObjects {
    pub version: &'static str,
    /// For one that the release makes itself.
    pub field_manager: &'static str,
    /// For any other: ready once its status is about its present spec.
    pub caught_up: Arc<dyn HealthRule>,
}
