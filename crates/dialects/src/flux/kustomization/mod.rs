//! Serves Flux's Kustomization as a unit.

mod ledger;
mod lower;
mod rules;
mod status;

use std::sync::Arc;

use api::flux::names::{FIELD_MANAGER, FINALIZER, KUSTOMIZE_GROUP, STATUS_FIELD_MANAGER};
use engine::cluster::Resource;
use engine::{Conventions, Engine, UnitHandle};
use ledger::StatusLedger;
use manifest::{GroupKind, ObjectId};
use serde_json::Value;

use super::Settings;
use crate::follow::Kind;
use crate::writer::{Author, Writer};

const AUTHOR: Author = Author {
    component: FIELD_MANAGER,
    field_manager: STATUS_FIELD_MANAGER,
    finalizer: FINALIZER,
};

pub fn resource() -> Resource {
    Resource::namespaced(
        GroupKind::new(KUSTOMIZE_GROUP, "Kustomization"),
        "v1",
        "kustomizations",
    )
}

pub struct Kustomizations {
    pub engine: Engine,
    pub conventions: Arc<Conventions>,
    pub settings: Settings,
}

impl Kustomizations {
    fn writer(&self, id: &ObjectId, object: &Value) -> Writer {
        Writer::new(self.engine.api(), resource(), id, AUTHOR, object)
    }
}

impl Kind for Kustomizations {
    type Handler = UnitHandle;

    fn resource(&self) -> Resource {
        resource()
    }

    fn start(&self, id: &ObjectId, object: Value) -> UnitHandle {
        let unit = lower::unit(id, &object, &self.conventions, &self.settings);
        let status = status::read(&object);
        let stored = status::stored(&status);
        let ledger = StatusLedger::new(self.writer(id, &object), status, &unit);
        self.engine.add(unit, stored, Box::new(ledger))
    }

    fn update(&self, handle: &mut UnitHandle, id: &ObjectId, object: Value) {
        let unit = lower::unit(id, &object, &self.conventions, &self.settings);
        let mut writer = self.writer(id, &object);
        // `kubectl replace` drops the finalizer, and a deletion would then leave the objects.
        if !unit.deleting && !writer.has_finalizer() && !object["status"]["inventory"].is_null() {
            tokio::spawn(async move { writer.set_finalizer(true).await.is_ok() });
        }
        handle.update(unit);
    }
}
