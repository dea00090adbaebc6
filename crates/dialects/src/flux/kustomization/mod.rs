//! Serves Flux's Kustomization as a unit.

mod events;
mod lower;
mod status;

use std::sync::Arc;

use api::flux::names::{FIELD_MANAGER, FINALIZER, KUSTOMIZE_GROUP, STATUS_FIELD_MANAGER};
use api::flux::{Inventory, KustomizationStatus as Status};
use engine::cluster::Resource;
use engine::{Change, Conventions, Report, Stored, Unit};
use manifest::{GroupKind, ObjectId};
use serde_json::Value;

use super::Settings;
use crate::units::{Context, UnitKind};
use crate::writer::{Author, Event};

pub struct Kustomizations;

impl Kustomizations {
    pub fn resource() -> Resource {
        Resource::namespaced(
            GroupKind::new(KUSTOMIZE_GROUP, "Kustomization"),
            "v1",
            "kustomizations",
        )
    }
}

impl UnitKind for Kustomizations {
    type Facts = ();
    type Settings = Settings;
    type Status = Status;

    const AUTHOR: Author = Author {
        component: FIELD_MANAGER,
        field_manager: STATUS_FIELD_MANAGER,
        finalizer: FINALIZER,
        name_annotation: None,
        leftover_finalizers: None,
    };

    fn lower(
        id: &ObjectId,
        object: &Value,
        conventions: &Arc<Conventions>,
        settings: &Settings,
    ) -> Unit {
        lower::unit(id, object, conventions, settings)
    }

    fn inventory(status: &Status) -> &Option<Inventory> {
        &status.inventory
    }

    fn stored(status: &Status, _: &Unit) -> Stored {
        status::stored(status)
    }

    fn next(before: &Status, report: &Report, context: &Context<'_, Self>) -> Status {
        status::next(before, report, context.took, context.conventions)
    }

    fn events(before: &Status, after: &Status, report: &Report, changes: &[Change]) -> Vec<Event> {
        events::between(before, after, report, changes)
    }
}
