//! Serves Flux's HelmRelease as a unit with the Helm driver.

mod actions;
mod events;
mod lower;
mod record;
mod source;
mod status;

use std::sync::Arc;

use api::flux::names::{DISABLED, DRIFT_DETECTION, FINALIZER, HELM_GROUP};
use api::flux::{HelmReleaseStatus as Status, Inventory};
use engine::cluster::Resource;
use engine::{Change, Conventions, Report, SourceObjects, Stored, Switch, Takeover, Unit};
use manifest::{GroupKind, ObjectId};
use serde_json::Value;

use super::Settings;
use crate::units::{Context, UnitKind};
use crate::writer::{Author, Event};

const CONTROLLER: &str = "helm-controller";

pub struct HelmReleases;

impl HelmReleases {
    pub fn resource() -> Resource {
        Resource::namespaced(
            GroupKind::new(HELM_GROUP, "HelmRelease"),
            "v2",
            "helmreleases",
        )
    }
}

impl UnitKind for HelmReleases {
    type Facts = ();
    type Settings = Settings;
    type Status = Status;

    const AUTHOR: Author = Author {
        component: CONTROLLER,
        field_manager: CONTROLLER,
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

    fn stored(status: &Status, unit: &Unit) -> Stored {
        status::stored(status, unit)
    }

    fn next(before: &Status, report: &Report, context: &Context<'_, Self>) -> Status {
        status::next(before, report, context.conventions)
    }

    fn events(before: &Status, after: &Status, report: &Report, changes: &[Change]) -> Vec<Event> {
        events::between(before, after, report, changes)
    }
}

/// A release's objects are ordered as a Kustomization's are, and have marks of their own.
pub fn conventions(settings: &Settings) -> Conventions {
    let of_objects = super::conventions(settings);
    Conventions {
        delegates: vec![Conventions::HELM_MANAGER, CONTROLLER],
        unit_kinds: vec![HelmReleases::resource().kind],
        own_crds: of_objects.own_crds,
        mark_prefixes: vec!["helm.toolkit.fluxcd.io/"],
        ignore: vec![Switch {
            key: DRIFT_DETECTION,
            value: DISABLED,
        }],
        takeovers: vec![Takeover::of(CONTROLLER)],
        place: of_objects.place,
        source_objects: Some(SourceObjects {
            version: "v1",
            field_manager: CONTROLLER,
            caught_up: Arc::new(source::CaughtUp),
        }),
        ..Conventions::plain(Conventions::HELM_MANAGER)
    }
}
