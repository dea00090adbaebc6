//! One tracker's hold on one object of the live view.

use std::sync::Arc;
use std::time::Duration;

use manifest::ObjectId;
use serde_json::Value;
use tokio::sync::Notify;

use super::config::ConfigCache;
use super::feed;
use super::kind::{Key, KindView, Slot};
use super::seen::{Live, Seen};
use crate::cluster::{Api, ApiError, Resource};
use crate::health::Health;
use crate::unit::HealthRule;

/// Past this, asking for the object is quicker than waiting for the list of its kind.
const LIST_PATIENCE: Duration = Duration::from_secs(30);

pub struct Tracked {
    view: Arc<KindView>,
    key: Key,
    id: ObjectId,
    waker: Arc<Notify>,
    rule: Option<Arc<dyn HealthRule>>,
}

impl Tracked {
    pub(super) fn new(view: Arc<KindView>, id: ObjectId, waker: Arc<Notify>) -> Self {
        let kind = &view.kind;
        let key = kind.key(&id.namespace, &id.name);
        kind.objects
            .lock()
            .slot(key, &id)
            .wakers
            .push(waker.clone());
        kind.namespaces
            .send_if_modified(|known| known.insert(id.namespace.clone()));
        Self {
            view,
            key,
            id,
            waker,
            rule: None,
        }
    }

    /// Judges the object's health by `rule` from now on, or by the built-in rules.
    pub fn judge_by(&mut self, rule: Option<&Arc<dyn HealthRule>>) {
        if self.rule.as_ref().map(|rule| rule.id()) == rule.map(|rule| rule.id()) {
            return;
        }
        let mut objects = self.view.kind.objects.lock();
        let rules = &mut objects.slot(self.key, &self.id).rules;
        let old = std::mem::replace(&mut self.rule, rule.cloned());
        if let Some(index) = old.and_then(|old| rules.iter().position(|r| r.id() == old.id())) {
            rules.swap_remove(index);
        }
        rules.extend(rule.cloned());
    }

    /// `None` until the object has been seen whole under the present rule.
    pub fn health(&self) -> Option<Health> {
        match (self.live(), &self.rule) {
            (Live::Unknown, _) => None,
            (Live::Absent, _) => Some(Health::Progressing("not found".into())),
            (Live::Expired(result), _) => Some(result),
            (Live::Present(seen), None) => Some(seen.health.clone()),
            (Live::Present(seen), Some(rule)) => seen
                .verdicts
                .iter()
                .find(|(id, _)| *id == rule.id())
                .map(|(_, health)| health.clone()),
        }
    }

    pub fn id(&self) -> &ObjectId {
        &self.id
    }

    pub fn resource(&self) -> &Arc<Resource> {
        &self.view.kind.resource
    }

    pub fn path(&self) -> String {
        self.resource().path(&self.id)
    }

    pub fn live(&self) -> Live {
        let objects = self.view.kind.objects.lock();
        objects
            .slots
            .get(&self.key)
            .map(|slot| slot.live.clone())
            .unwrap_or_default()
    }

    pub fn kind_has_vanished(&self) -> bool {
        self.view.kind.has_vanished()
    }

    pub fn note_refusal(&self, error: &ApiError) {
        self.view.kind.note_refusal(error);
    }

    /// For a write that may have created the object, although it failed.
    pub fn doubt(&self) {
        self.view.kind.objects.lock().doubt(self.key);
    }

    /// Makes sure of an absence that such a write has put in doubt. The watch may be behind.
    pub async fn settle_doubt(&self, api: &Api) -> Result<(), ApiError> {
        let is_in_doubt = |slot: &Slot| slot.may_exist && slot.live.seen().is_none();
        if (self.view.kind.objects.lock().slots.get(&self.key)).is_some_and(is_in_doubt) {
            self.read(api).await?;
        }
        Ok(())
    }

    pub fn is_known(&self) -> bool {
        self.health().is_some()
    }

    /// Makes the state known: from the first list of the kind if that covers it, else by asking.
    pub async fn learn(&self, api: &Api) -> Result<(), ApiError> {
        if !self.is_known() {
            let mut listed = self.view.kind.listed.subscribe();
            let _ = tokio::time::timeout(LIST_PATIENCE, listed.wait_for(|done| *done)).await;
        }
        if !self.is_known() {
            self.read(api).await?;
        }
        Ok(())
    }

    /// Asks the server for the whole object.
    pub async fn read(&self, api: &Api) -> Result<Option<Value>, ApiError> {
        feed::read(&self.view.kind, api, &self.id).await
    }

    /// Describes an object without recording it, as for the result of a dry run.
    pub fn describe(&self, object: &Value) -> Seen {
        self.view.kind.describe(self.key, object)
    }

    /// Records the answer to a write, so that nobody acts on the state before it.
    pub fn record(&self, object: &Value) -> Arc<Seen> {
        let seen = Arc::new(self.describe(object));
        self.view
            .kind
            .objects
            .lock()
            .learn(self.key, Live::Present(seen.clone()), &seen.version);
        seen
    }

    /// Records that the server deleted the object as it was at `version`.
    pub fn record_gone(&self, version: &str) {
        self.view
            .kind
            .objects
            .lock()
            .learn(self.key, Live::Absent, version);
    }

    pub(super) fn config_cache(&self) -> Arc<ConfigCache> {
        self.view
            .kind
            .objects
            .lock()
            .slot(self.key, &self.id)
            .config
            .get_or_insert_default()
            .clone()
    }
}

impl Drop for Tracked {
    fn drop(&mut self) {
        self.judge_by(None);
        let mut objects = self.view.kind.objects.lock();
        let Some(slot) = objects.slots.get_mut(&self.key) else {
            return;
        };
        if let Some(ours) = slot
            .wakers
            .iter()
            .position(|waker| Arc::ptr_eq(waker, &self.waker))
        {
            slot.wakers.swap_remove(ours);
        }
        if !slot.wakers.is_empty() {
            return;
        }
        // The watch may not have delivered what our own write made. Whoever tracks the object
        // next must not take it for absent.
        if objects
            .slots
            .remove(&self.key)
            .is_some_and(|slot| slot.may_exist || slot.live.seen().is_some())
        {
            for namespace in ["", &*self.id.namespace] {
                if let Some(census) = objects.censuses.get_mut(namespace) {
                    census.names.insert(self.key);
                }
            }
        }
    }
}
