//! Serves Flux's HelmRelease as a unit with the Helm driver.

mod actions;
mod events;
mod lower;
mod record;
mod status;

use std::sync::Arc;

use api::flux::names::{DISABLED, DRIFT_DETECTION, FINALIZER, HELM_GROUP};
use api::flux::{HelmReleaseStatus as Status, Inventory};
use engine::cluster::Resource;
use engine::{Change, Conventions, Report, Stored, Switch, Takeover, Unit};
use manifest::{GroupKind, ObjectId};
use serde_json::Value;

use super::Settings;
use crate::units::{Context, UnitKind};
use crate::writer::{Author, Event};

const CONTROLLER: &str = "helm-controller";
/// The program cannot be given another.
const FIELD_MANAGER: &str = "helm";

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
    Conventions {
        field_manager: FIELD_MANAGER,
        delegates: vec![FIELD_MANAGER, CONTROLLER],
        unit_kinds: vec![HelmReleases::resource().kind],
        mark_prefixes: vec!["helm.toolkit.fluxcd.io/"],
        ignore: vec![Switch {
            key: DRIFT_DETECTION,
            value: DISABLED,
        }],
        keep: Vec::new(),
        create_only: Vec::new(),
        merge: Vec::new(),
        force: Vec::new(),
        takeovers: vec![Takeover {
            prefix: CONTROLLER.to_owned(),
            applies: true,
            on_adoption_only: false,
            only_with_label: None,
        }],
        leftover_labels: Vec::new(),
        leftover_annotations: Vec::new(),
        ..super::conventions(settings)
    }
}
