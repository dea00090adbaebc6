//! Watches the Applications that belong to a set, from when the first set appears.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Weak};
use std::time::Duration;

use api::argo::names::API_VERSION;
use api::argo::{ApplicationSpec, TemplateMetadata};
use engine::cluster::{Api, Detail, Watch, WatchEvent};
use engine::health::{items, text};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::sync::{Notify, watch};

use super::{KIND, application, resource, rollout};
use crate::argo::health::child;

/// How long a set waits for the watch to show its own writes.
const CATCH_UP: Duration = Duration::from_secs(10);

/// What a set needs to know of an Application.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Member {
    /// The set that controls it, or empty.
    pub set: String,
    pub uid: String,
    pub version: String,
    pub owners: Vec<Value>,
    pub is_leaving: bool,
    pub metadata: TemplateMetadata,
    pub spec: ApplicationSpec,
    pub sync: String,
    pub health: String,
    pub revisions: Vec<String>,
    /// Whether those three are about the present spec.
    pub is_current: bool,
    pub is_syncing: bool,
    /// The request of a rollout that its last sync answered.
    pub answered: String,
}

pub type ByName = BTreeMap<String, Arc<Member>>;

impl Member {
    pub fn of(app: &Value) -> Self {
        let (metadata, status) = (&app["metadata"], &app["status"]);
        let own = |value: &Value| text(value).to_owned();
        let owners = Vec::from_iter(items(&metadata["ownerReferences"]).cloned());
        let set = owners
            .iter()
            .find(|it| it["controller"] == true && is_set(it));
        let mut spec = ApplicationSpec::deserialize(&app["spec"]).unwrap_or_default();
        application::normalize(&mut spec);
        let sync = &status["sync"];
        let revisions = items(&sync["revisions"]).chain([&sync["revision"]]);
        let mut notes = items(&status["operationState"]["operation"]["info"]);
        let request = notes.find(|note| note["name"] == rollout::REQUEST);
        Self {
            set: set.map(|it| own(&it["name"])).unwrap_or_default(),
            uid: own(&metadata["uid"]),
            version: own(&metadata["resourceVersion"]),
            is_leaving: !metadata["deletionTimestamp"].is_null(),
            metadata: TemplateMetadata::deserialize(metadata).unwrap_or_default(),
            spec,
            sync: own(&sync["status"]),
            health: own(&status["health"]["status"]),
            revisions: (revisions.filter(|it| !text(it).is_empty()).map(own)).collect(),
            is_current: child::is_current(app),
            is_syncing: child::is_syncing(app),
            answered: request.map(|it| own(&it["value"])).unwrap_or_default(),
            owners,
        }
    }

    /// As much of the object as a delete checks.
    pub fn head(&self) -> Value {
        json!({"metadata": {
            "uid": self.uid, "resourceVersion": self.version, "ownerReferences": self.owners,
        }})
    }
}

pub fn is_set(owner: &Value) -> bool {
    owner["apiVersion"] == API_VERSION && owner["kind"] == KIND
}

#[derive(Default)]
pub struct Members {
    known: Mutex<ByName>,
    wakers: Mutex<HashMap<String, Weak<Notify>>>,
    is_needed: Notify,
    /// The newest resourceVersion seen, once there has been a list.
    position: watch::Sender<Option<u64>>,
}

impl Members {
    /// Waits for the first list. The waker then tells of each change to one of the set's.
    pub async fn subscribe(&self, set: &str) -> Arc<Notify> {
        let waker = Arc::default();
        {
            let mut wakers = self.wakers.lock();
            wakers.retain(|_, waker| waker.strong_count() > 0);
            wakers.insert(set.to_owned(), Arc::downgrade(&waker));
        }
        self.is_needed.notify_one();
        let _ = self.position.subscribe().wait_for(Option::is_some).await;
        waker
    }

    pub fn of(&self, set: &str) -> ByName {
        let known = self.known.lock();
        let own = known.iter().filter(|(_, member)| member.set == set);
        own.map(|(name, it)| (name.clone(), it.clone())).collect()
    }

    /// So that the next pass does not repeat the write that returned this object.
    pub async fn catch_up_with(&self, written: &Value) {
        let (version, mut position) = (version_of(written), self.position.subscribe());
        let _ = tokio::time::timeout(CATCH_UP, position.wait_for(|at| *at >= Some(version))).await;
    }

    pub async fn follow(&self, api: &Api, namespace: &str) {
        self.is_needed.notified().await;
        let watch = Watch {
            api: api.clone(),
            path: resource("Application").collection_path(namespace),
            detail: Detail::Full,
            page_size: 100,
        };
        let (mut listed, mut newest) = (ByName::new(), 0);
        let read = |raw: &RawValue, newest: &mut u64| {
            let app: Value = serde_json::from_str(raw.get()).unwrap_or_default();
            *newest = version_of(&app).max(*newest);
            let is_member = items(&app["metadata"]["ownerReferences"]).any(is_set);
            let name = text(&app["metadata"]["name"]).to_owned();
            (name, is_member.then(|| Arc::new(Member::of(&app))))
        };
        let on_event = |event: WatchEvent| {
            match event {
                WatchEvent::Listing => return listed.clear(),
                WatchEvent::Listed(raw) => {
                    let (name, member) = read(raw, &mut newest);
                    return listed.extend(member.map(|member| (name, member)));
                }
                WatchEvent::ListEnded => {
                    *self.known.lock() = std::mem::take(&mut listed);
                    let wakers = self.wakers.lock();
                    (wakers.values().filter_map(Weak::upgrade)).for_each(|it| it.notify_one());
                }
                WatchEvent::Changed(raw) => {
                    let (name, member) = read(raw, &mut newest);
                    self.put(name, member);
                }
                WatchEvent::Deleted(raw) => self.put(read(raw, &mut newest).0, None),
                WatchEvent::Interrupted(_) | WatchEvent::Resumed => return,
            }
            self.position.send_replace(Some(newest));
        };
        watch.run(on_event).await
    }

    fn put(&self, name: String, member: Option<Arc<Member>>) {
        let before = match &member {
            Some(member) => self.known.lock().insert(name, member.clone()),
            None => self.known.lock().remove(&name),
        };
        let wakers = self.wakers.lock();
        let sets = before.iter().chain(&member).map(|it| &it.set);
        (sets.filter_map(|set| wakers.get(set)?.upgrade())).for_each(|it| it.notify_one());
    }
}

pub fn version_of(object: &Value) -> u64 {
    (text(&object["metadata"]["resourceVersion"]).parse()).unwrap_or_default()
}
