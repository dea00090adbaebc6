//! Feeds a kind from the server: by one watch, else by a watch per namespace, else by polling.

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use manifest::ObjectId;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use tokio::sync::watch;
use tokio::task::JoinSet;

use super::kind::{Key, Kind};
use super::seen::{Live, Seen, watch_detail};
use crate::cluster::{Api, ApiError, Detail, Watch, WatchEvent};

const POLL_INTERVAL: Duration = Duration::from_secs(10);
/// After this many failures of the first list, each object is asked for by itself.
const LIST_TRIES: u32 = 4;

pub(super) async fn run(kind: Arc<Kind>, mut may_list: watch::Receiver<bool>) {
    let _ = may_list.wait_for(|open| *open).await;
    let watch = watch_of(&kind, "");
    loop {
        let had_worked = follow(&kind, &watch, "".into()).await;
        tracing::info!(kind = %kind.resource.kind.kind, "cannot watch this kind cluster-wide");
        tokio::select! {
            () = follow_namespaces(&kind) => {}
            () = watch.until_allowed(had_worked) => {}
        }
        kind.objects.lock().censuses.clear();
    }
}

async fn follow_namespaces(kind: &Arc<Kind>) {
    let mut namespaces = kind.namespaces.subscribe();
    let mut followed: HashSet<Arc<str>> = HashSet::new();
    let mut followers = JoinSet::new();
    loop {
        let wanted = namespaces.borrow_and_update().clone();
        for namespace in wanted
            .into_iter()
            .filter(|name| followed.insert(name.clone()))
        {
            followers.spawn(follow_namespace(kind.clone(), namespace));
        }
        let _ = namespaces.changed().await;
    }
}

async fn follow_namespace(kind: Arc<Kind>, namespace: Arc<str>) {
    if !kind.resource.namespaced {
        return poll(&kind, &namespace).await;
    }
    let watch = watch_of(&kind, &namespace);
    loop {
        let had_worked = follow(&kind, &watch, namespace.clone()).await;
        tokio::select! {
            () = poll(&kind, &namespace) => {}
            () = watch.until_allowed(had_worked) => {}
        }
    }
}

async fn poll(kind: &Kind, namespace: &str) {
    tracing::debug!(kind = %kind.resource.kind.kind, namespace, "polling");
    kind.listed.send_replace(true);
    loop {
        tokio::time::sleep(POLL_INTERVAL).await;
        let ids: Vec<ObjectId> = {
            let objects = kind.objects.lock();
            let ids = objects.slots.values().map(|slot| &slot.id);
            ids.filter(|id| *id.namespace == *namespace)
                .cloned()
                .collect()
        };
        for id in ids {
            if let Err(error) = read(kind, &kind.api, &id).await {
                tracing::debug!(object = %id, %error, "cannot poll");
            }
        }
        if kind.has_vanished() {
            kind.wake_all();
        }
    }
}

/// Asks the server for one object, and records the answer.
pub(super) async fn read(kind: &Kind, api: &Api, id: &ObjectId) -> Result<Option<Value>, ApiError> {
    let clock = kind.objects.lock().clock;
    let object = match api.read(&kind.resource.path(id)).await {
        Err(error) if error.is_not_found() && !error.is_kind_missing() => None,
        answer => Some(answer.inspect_err(|error| kind.note_refusal(error))?),
    };
    let key = kind.key(&id.namespace, &id.name);
    let live = object.as_ref().map_or(Live::Absent, |object| {
        Live::Present(Arc::new(kind.describe(key, object)))
    });
    kind.objects.lock().learn_from_read(key, live, clock);
    Ok(object)
}

fn watch_of(kind: &Kind, namespace: &str) -> Watch {
    let detail = watch_detail(&kind.resource.kind);
    let page_size = match detail {
        Detail::Metadata => 500,
        // A CRD can be a megabyte.
        Detail::Full if &*kind.resource.kind.kind == "CustomResourceDefinition" => 20,
        Detail::Full => 250,
    };
    Watch {
        api: kind.api.clone(),
        path: kind.resource.collection_path(namespace),
        detail,
        page_size,
    }
}

/// Ends when the watch is refused. Returns whether it had worked.
async fn follow(kind: &Kind, watch: &Watch, namespace: Arc<str>) -> bool {
    let mut feed = Feed {
        kind,
        namespace,
        detail: watch.detail,
        listed: HashSet::new(),
        list_clock: 0,
        failures: 0,
    };
    let had_worked = watch.run_while_allowed(|event| feed.take(event)).await;
    kind.objects.lock().censuses.remove(&feed.namespace);
    had_worked
}

#[derive(Deserialize)]
struct Head<'a> {
    #[serde(borrow)]
    metadata: Identity<'a>,
}

#[derive(Deserialize)]
struct Identity<'a> {
    #[serde(borrow)]
    name: Cow<'a, str>,
    #[serde(borrow, default)]
    namespace: Cow<'a, str>,
    #[serde(borrow, default, rename = "resourceVersion")]
    version: Cow<'a, str>,
}

struct Feed<'a> {
    kind: &'a Kind,
    namespace: Arc<str>,
    detail: Detail,
    listed: HashSet<Key>,
    list_clock: u64,
    failures: u32,
}

impl Feed<'_> {
    fn take(&mut self, event: WatchEvent<'_>) {
        let objects = &self.kind.objects;
        match event {
            WatchEvent::Listing => {
                self.listed = HashSet::new();
                self.list_clock = objects.lock().clock;
            }
            WatchEvent::Listed(raw) => {
                let Some((key, _)) = self.identify(raw) else {
                    return;
                };
                self.listed.insert(key);
                if let Some(seen) = self.look_at(key, raw) {
                    objects
                        .lock()
                        .learn_from_read(key, Live::Present(seen), self.list_clock);
                }
            }
            WatchEvent::ListEnded => {
                let names = std::mem::take(&mut self.listed);
                objects
                    .lock()
                    .end_list(&self.namespace, names, self.list_clock);
                self.kind.listed.send_replace(true);
            }
            WatchEvent::Changed(raw) => self.change(raw, true),
            WatchEvent::Deleted(raw) => self.change(raw, false),
            WatchEvent::Interrupted(error) => {
                // Only after a list has worked: a new kind is listed by discovery a moment early.
                if error.is_kind_missing()
                    && objects.lock().censuses.remove(&self.namespace).is_some()
                {
                    self.kind.note_refusal(error);
                    self.kind.wake_all();
                }
                self.set_current(false);
                // A list that is only unlucky saves a request for each object at its next try.
                self.failures = self.failures.saturating_add(1);
                if self.failures >= LIST_TRIES || error.is_not_found() {
                    self.kind.listed.send_replace(true);
                }
            }
            WatchEvent::Resumed => self.set_current(true),
        }
    }

    fn change(&self, raw: &RawValue, exists: bool) {
        let Some((key, version)) = self.identify(raw) else {
            return;
        };
        let mut objects = self.kind.objects.lock();
        if let Some(census) = objects.censuses.get_mut(&self.namespace) {
            if exists {
                census.names.insert(key)
            } else {
                census.names.remove(&key)
            };
        }
        // The echo of our own write is not worth parsing.
        if exists && objects.has_seen(key, &version) {
            return;
        }
        drop(objects);
        let Some(seen) = self.look_at(key, raw) else {
            return;
        };
        let live = match &seen.expires_as {
            _ if exists => Live::Present(seen.clone()),
            Some(health) => Live::Expired(health.clone()),
            None => Live::Absent,
        };
        self.kind.objects.lock().learn(key, live, &seen.version);
    }

    fn set_current(&self, current: bool) {
        if let Some(census) = self.kind.objects.lock().censuses.get_mut(&self.namespace) {
            census.current = current;
        }
    }

    /// Returns the resourceVersion too.
    fn identify<'r>(&self, raw: &'r RawValue) -> Option<(Key, Cow<'r, str>)> {
        let Head { metadata } = serde_json::from_str(raw.get()).ok()?;
        Some((
            self.kind.key(&metadata.namespace, &metadata.name),
            metadata.version,
        ))
    }

    /// Parses the object only if someone tracks it.
    fn look_at(&self, key: Key, raw: &RawValue) -> Option<Arc<Seen>> {
        let rules = self.kind.rules_for(key)?;
        let resource = &self.kind.resource;
        let mut object: Value = serde_json::from_str(raw.get()).ok()?;
        // The items of a list do not repeat their type.
        object["apiVersion"] = resource.kind.api_version(&resource.version).into();
        object["kind"] = (*resource.kind.kind).into();
        Some(Arc::new(Seen::of(
            &object,
            resource,
            self.detail,
            &self.kind.interests,
            &rules,
        )))
    }
}
