//! What all kinds of unit share: how one is followed, lowered and reported on.

pub mod conditions;
mod ledger;

use std::sync::Arc;
use std::time::Duration;

use engine::cluster::Resource;
use engine::{
    Change, Conventions, Engine, Pause, Policy, Report, Stall, Stored, Unit, UnitHandle, Work,
};
use ledger::StatusLedger;
use manifest::ObjectId;
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::follow::Kind;
use crate::spec::{INVALID_SPEC, requested_at};
use crate::writer::{Author, Event, Writer};

const FINALIZER_RETRY: Duration = Duration::from_secs(2);

/// One kind of unit. None of it has a client.
pub trait UnitKind: Sized + Send + 'static {
    /// What the status needs to know of the resource, and a report does not say.
    type Facts: Clone + Default + Send + Sync;
    type Settings: Clone + Send + Sync;
    type Status: Serialize + DeserializeOwned + Default + Send + Sync;

    const AUTHOR: Author;
    const IS_OPTIONAL: bool = false;

    fn lower(
        id: &ObjectId,
        object: &Value,
        conventions: &Arc<Conventions>,
        settings: &Self::Settings,
    ) -> Unit;

    fn inventory(_: &Self::Status) -> &Option<api::flux::Inventory> {
        &None
    }

    /// Whether the resource may have something to tear down.
    fn has_begun(object: &Value) -> bool {
        !object["status"]["inventory"].is_null()
    }

    fn stored(status: &Self::Status, unit: &Unit) -> Stored;

    fn facts(_: &Value) -> Self::Facts {
        Self::Facts::default()
    }

    /// Equal to `before` if the report says nothing new.
    fn next(before: &Self::Status, report: &Report, context: &Context<'_, Self>) -> Self::Status;

    /// Only for what is new.
    fn events(
        before: &Self::Status,
        after: &Self::Status,
        report: &Report,
        changes: &[Change],
    ) -> Vec<Event>;
}

pub struct Context<'a, K: UnitKind> {
    /// The time since the work began.
    pub took: Duration,
    pub conventions: &'a Conventions,
    pub facts: K::Facts,
}

/// A status that does not parse as a whole still gives its inventory.
fn read_status<K: UnitKind>(object: &Value) -> K::Status {
    let status = &object["status"];
    serde_json::from_value(status.clone())
        .or_else(|_| serde_json::from_value(json!({"inventory": status["inventory"]})))
        .unwrap_or_default()
}

/// The unit as far as the resource's metadata tells, with no source and the default policy.
pub fn bare(id: &ObjectId, object: &Value, conventions: &Arc<Conventions>, work: Work) -> Unit {
    let metadata = &object["metadata"];
    let needs = api::annotations::depends_on(object);
    Unit {
        id: id.clone(),
        uid: metadata["uid"].as_str().unwrap_or_default().into(),
        api_version: object["apiVersion"].as_str().unwrap_or_default().into(),
        generation: metadata["generation"].as_i64().unwrap_or_default(),
        conventions: conventions.clone(),
        owner_labels: Vec::new(),
        source: id.clone(),
        more_sources: Vec::new(),
        work,
        site: Arc::default(),
        cluster: None,
        syncing: None,
        default_namespace: None,
        acting_as: None,
        stall: needs.as_ref().err().map(|message| Stall {
            reason: INVALID_SPEC,
            message: message.clone(),
            target_unknown: false,
        }),
        needs: needs.unwrap_or_default(),
        gates: Vec::new(),
        ignore: Vec::new(),
        policy: Policy::default(),
        request: requested_at(object),
        suspended: false,
        pause: Pause::on(object),
        deleting: !metadata["deletionTimestamp"].is_null(),
        warnings: Vec::new(),
    }
}

pub struct Units<K: UnitKind> {
    pub engine: Engine,
    pub resource: Resource,
    pub conventions: Arc<Conventions>,
    pub settings: K::Settings,
}

impl<K: UnitKind> Units<K> {
    pub fn new(
        engine: &Engine,
        resource: Resource,
        conventions: &Arc<Conventions>,
        settings: &K::Settings,
    ) -> Self {
        Self {
            engine: engine.clone(),
            resource,
            conventions: conventions.clone(),
            settings: settings.clone(),
        }
    }

    fn writer(&self, id: &ObjectId, object: &Value) -> Writer {
        Writer::new(self.engine.api(), self.resource(), id, K::AUTHOR, object)
    }
}

pub struct Served<K: UnitKind> {
    handle: UnitHandle,
    facts: Arc<Mutex<K::Facts>>,
}

impl<K: UnitKind> Kind for Units<K> {
    type Handler = Served<K>;

    const IS_OPTIONAL: bool = K::IS_OPTIONAL;

    fn resource(&self) -> Resource {
        self.resource.clone()
    }

    fn start(&self, id: &ObjectId, object: Value) -> Served<K> {
        let unit = K::lower(id, &object, &self.conventions, &self.settings);
        let status = read_status::<K>(&object);
        let mut stored = K::stored(&status, &unit);
        stored.troubles = crate::conditions::troubles(&object);
        let facts = Arc::new(Mutex::new(K::facts(&object)));
        let ledger = StatusLedger::<K>::new(self.writer(id, &object), status, &unit, &facts);
        let handle = self.engine.add(unit, stored, Box::new(ledger));
        Served { handle, facts }
    }

    fn update(&self, served: &mut Served<K>, id: &ObjectId, object: Value) {
        let unit = K::lower(id, &object, &self.conventions, &self.settings);
        let writer = self.writer(id, &object);
        // `kubectl replace` drops the finalizer, and a deletion would then leave the objects.
        if !unit.deleting && !writer.has_finalizer() && K::has_begun(&object) {
            tokio::spawn(restore_finalizer(writer));
        }
        *served.facts.lock() = K::facts(&object);
        served.handle.update(unit);
    }
}

async fn restore_finalizer(mut writer: Writer) {
    while (writer.set_finalizer(true).await)
        .is_err_and(|it| it.is_transient() && !it.is_not_found())
    {
        tokio::time::sleep(FINALIZER_RETRY).await;
    }
}
