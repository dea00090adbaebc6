//! What Flux's kinds of unit share: how one is followed, lowered and reported on.

pub mod conditions;
pub mod head;
mod ledger;
mod rules;

use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use engine::cluster::Resource;
use engine::{Change, Conventions, Engine, Report, Stored, Unit, UnitHandle};
use ledger::StatusLedger;
use manifest::ObjectId;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::Settings;
use crate::follow::Kind;
use crate::writer::{Author, Event, Writer};

/// One kind of unit. None of it has a client.
pub trait UnitKind: Send + 'static {
    type Status: Serialize + DeserializeOwned + Default + Send + Sync;

    const AUTHOR: Author;

    fn resource() -> Resource;

    fn lower(
        id: &ObjectId,
        object: &Value,
        conventions: &Arc<Conventions>,
        settings: &Settings,
    ) -> Unit;

    fn inventory(status: &Self::Status) -> &Option<api::flux::Inventory>;

    fn stored(status: &Self::Status, unit: &Unit) -> Stored;

    /// Equal to `before` if the report says nothing new. `took` is the time since the work began.
    fn next(
        before: &Self::Status,
        report: &Report,
        took: Duration,
        conventions: &Conventions,
    ) -> Self::Status;

    /// Only for what is new.
    fn events(
        before: &Self::Status,
        after: &Self::Status,
        report: &Report,
        changes: &[Change],
    ) -> Vec<Event>;
}

/// A status that does not parse as a whole still gives its inventory.
fn read_status<K: UnitKind>(object: &Value) -> K::Status {
    let status = &object["status"];
    serde_json::from_value(status.clone())
        .or_else(|_| serde_json::from_value(json!({"inventory": status["inventory"]})))
        .unwrap_or_default()
}

pub struct Units<K> {
    engine: Engine,
    conventions: Arc<Conventions>,
    settings: Settings,
    kind: PhantomData<K>,
}

impl<K: UnitKind> Units<K> {
    pub fn new(engine: &Engine, conventions: &Arc<Conventions>, settings: &Settings) -> Self {
        Self {
            engine: engine.clone(),
            conventions: conventions.clone(),
            settings: settings.clone(),
            kind: PhantomData,
        }
    }

    fn writer(&self, id: &ObjectId, object: &Value) -> Writer {
        Writer::new(self.engine.api(), K::resource(), id, K::AUTHOR, object)
    }
}

impl<K: UnitKind> Kind for Units<K> {
    type Handler = UnitHandle;

    fn resource(&self) -> Resource {
        K::resource()
    }

    fn start(&self, id: &ObjectId, object: Value) -> UnitHandle {
        let unit = K::lower(id, &object, &self.conventions, &self.settings);
        let status = read_status::<K>(&object);
        let mut stored = K::stored(&status, &unit);
        stored.troubles = crate::conditions::troubles(&object);
        let ledger = StatusLedger::<K>::new(self.writer(id, &object), status, &unit);
        self.engine.add(unit, stored, Box::new(ledger))
    }

    fn update(&self, handle: &mut UnitHandle, id: &ObjectId, object: Value) {
        let unit = K::lower(id, &object, &self.conventions, &self.settings);
        let mut writer = self.writer(id, &object);
        // `kubectl replace` drops the finalizer, and a deletion would then leave the objects.
        if !unit.deleting && !writer.has_finalizer() && !object["status"]["inventory"].is_null() {
            tokio::spawn(async move { writer.set_finalizer(true).await.is_ok() });
        }
        handle.update(unit);
    }
}
