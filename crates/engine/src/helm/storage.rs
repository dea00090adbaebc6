//! Follows the Secrets in which Helm keeps its releases.
//!
//! One watch serves all releases. It tells a unit when to read its own again, and hands over what
//! its first list saw, so that a restart needs no request for each.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use manifest::{GroupKind, ObjectId};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;

use super::{ReleaseName, revision};
use crate::cluster::{Api, ApiError, Detail, Patch, Resource, Watch, WatchEvent, escape};
use crate::engine::Life;

/// Superseded revisions are most of the bytes, and no decision rests on them.
const SELECTOR: &str = "labelSelector=owner%3Dhelm,status!%3Dsuperseded";
const PAGE_SIZE: u32 = 50;
const LIST_PATIENCE: Duration = Duration::from_secs(30);

/// The namespace of the Secrets, and the name of the release.
type Key = (Arc<str>, Arc<str>);
/// The resourceVersion of each revision that is not superseded.
pub type Fingerprint = BTreeMap<u32, Box<str>>;

/// One revision's Secret.
pub struct Secret {
    pub number: u32,
    pub status: String,
    pub version: Box<str>,
    /// Empty if a later revision has made it needless.
    pub payload: String,
}

struct User {
    unit: ObjectId,
    waker: Arc<Notify>,
    /// The namespace that it wants the release in, once it has shown a right to the release.
    claim: Option<Arc<str>>,
}

#[derive(Default)]
struct Entry {
    fingerprint: Fingerprint,
    users: Vec<User>,
    first_list: Option<Vec<Secret>>,
}

#[derive(Default)]
struct Known {
    releases: HashMap<Key, Entry>,
    /// The namespaces that a watch is up to date on. The empty one stands for all.
    covered: HashSet<Arc<str>>,
}

struct Inner {
    api: Api,
    known: Mutex<Known>,
    namespaces: watch::Sender<HashSet<Arc<str>>>,
    /// The first list has ended, or failed.
    listed: watch::Sender<bool>,
}

pub struct Storage {
    inner: Arc<Inner>,
    life: watch::Receiver<Life>,
    feed: OnceLock<JoinSet<()>>,
}

impl Storage {
    pub fn new(api: Api, life: watch::Receiver<Life>) -> Self {
        let inner = Inner {
            api,
            known: Mutex::default(),
            namespaces: watch::Sender::default(),
            listed: watch::Sender::new(false),
        };
        Self {
            inner: Arc::new(inner),
            life,
            feed: OnceLock::new(),
        }
    }

    /// Notifies `waker` when the release, or the list of its claimants, changes.
    pub fn follow(&self, name: &ReleaseName, unit: &ObjectId, waker: &Arc<Notify>) -> Following {
        let following = Following {
            inner: self.inner.clone(),
            name: name.clone(),
            waker: waker.clone(),
        };
        following.with_entry(|entry| {
            entry.users.push(User {
                unit: unit.clone(),
                waker: waker.clone(),
                claim: None,
            });
        });
        (self.inner.namespaces).send_if_modified(|all| all.insert(name.storage.clone()));
        self.feed.get_or_init(|| {
            let mut feed = JoinSet::new();
            feed.spawn(run(self.inner.clone(), self.life.clone()));
            feed
        });
        following
    }
}

impl Entry {
    fn wake(&self) {
        self.users.iter().for_each(|user| user.waker.notify_one());
    }

    fn is_empty(&self) -> bool {
        self.users.is_empty() && self.fingerprint.is_empty()
    }
}

pub struct Following {
    inner: Arc<Inner>,
    pub name: ReleaseName,
    waker: Arc<Notify>,
}

impl Following {
    fn with_entry<T>(&self, work: impl FnOnce(&mut Entry) -> T) -> T {
        let key = (self.name.storage.clone(), self.name.name.clone());
        let mut known = self.inner.known.lock();
        let entry = known.releases.entry(key.clone()).or_default();
        let result = work(entry);
        if entry.is_empty() {
            known.releases.remove(&key);
        }
        result
    }

    /// `None` if no watch is up to date on the release.
    pub async fn fingerprint(&self) -> Option<Fingerprint> {
        let mut listed = self.inner.listed.subscribe();
        let _ = tokio::time::timeout(LIST_PATIENCE, listed.wait_for(|done| *done)).await;
        let is_covered = {
            let covered = &self.inner.known.lock().covered;
            covered.contains("") || covered.contains(&self.name.storage)
        };
        is_covered.then(|| self.with_entry(|entry| entry.fingerprint.clone()))
    }

    /// What the first list saw, if nothing has changed since. It is given once.
    pub fn take_first_list(&self) -> Option<Vec<Secret>> {
        self.with_entry(|entry| entry.first_list.take())
    }

    /// Naming a release is not enough: a tenant must have shown that it may read it.
    pub fn claim(&self) {
        self.with_entry(|entry| {
            let ours = entry
                .users
                .iter_mut()
                .find(|user| Arc::ptr_eq(&user.waker, &self.waker));
            if ours.is_some_and(|user| user.claim.replace(self.name.namespace.clone()).is_none()) {
                entry.wake();
            }
        });
    }

    /// Every unit that claims the release for the same namespace.
    pub fn claimants(&self) -> Vec<ObjectId> {
        self.with_entry(|entry| {
            let alike = entry
                .users
                .iter()
                .filter(|user| user.claim.as_ref() == Some(&self.name.namespace));
            alike.map(|user| user.unit.clone()).collect()
        })
    }
}

impl Drop for Following {
    fn drop(&mut self) {
        self.with_entry(|entry| {
            let ours = entry
                .users
                .iter()
                .position(|user| Arc::ptr_eq(&user.waker, &self.waker));
            ours.map(|index| entry.users.remove(index));
            entry.first_list = None;
            entry.wake();
        });
    }
}

async fn run(inner: Arc<Inner>, mut life: watch::Receiver<Life>) {
    let _ = life.wait_for(|life| *life >= Life::Running).await;
    let watch = watch_of(&inner, "");
    loop {
        let had_worked = follow_while_allowed(&inner, &watch, "".into()).await;
        tokio::select! {
            () = follow_namespaces(&inner) => {}
            () = watch.until_allowed(had_worked) => {}
        }
        inner.known.lock().covered.clear();
    }
}

async fn follow_namespaces(inner: &Arc<Inner>) {
    let (mut namespaces, mut followed) = (inner.namespaces.subscribe(), HashSet::new());
    let mut watches = JoinSet::new();
    loop {
        for namespace in namespaces.borrow_and_update().clone() {
            if followed.insert(namespace.clone()) {
                watches.spawn(follow_namespace(inner.clone(), namespace));
            }
        }
        let _ = namespaces.changed().await;
    }
}

async fn follow_namespace(inner: Arc<Inner>, namespace: Arc<str>) {
    let watch = watch_of(&inner, &namespace);
    loop {
        let had_worked = follow_while_allowed(&inner, &watch, namespace.clone()).await;
        watch.until_allowed(had_worked).await;
    }
}

fn watch_of(inner: &Inner, namespace: &str) -> Watch {
    Watch {
        api: inner.api.clone(),
        path: format!("{}?{SELECTOR}", resource().collection_path(namespace)),
        detail: Detail::Full,
        page_size: PAGE_SIZE,
    }
}

/// Returns whether the watch had worked.
async fn follow_while_allowed(inner: &Inner, watch: &Watch, namespace: Arc<str>) -> bool {
    let uncover = || {
        inner.known.lock().covered.remove(&namespace);
        inner.listed.send_replace(true);
    };
    let mut listing: HashMap<Key, Vec<Secret>> = HashMap::new();
    let watching = watch.run_while_allowed(|event| match event {
        WatchEvent::Listing => listing.clear(),
        WatchEvent::Listed(raw) => {
            if let Some((key, secret)) = parse(raw) {
                let is_first = !*inner.listed.borrow();
                let is_used = inner.known.lock().releases.contains_key(&key);
                keep_latest_payload(listing.entry(key).or_default(), secret, is_first && is_used);
            }
        }
        WatchEvent::ListEnded => inner.end_list(&namespace, std::mem::take(&mut listing)),
        WatchEvent::Changed(raw) => inner.change(raw, true),
        WatchEvent::Deleted(raw) => inner.change(raw, false),
        WatchEvent::Resumed => drop(inner.known.lock().covered.insert(namespace.clone())),
        WatchEvent::Interrupted(_) => uncover(),
    });
    let had_worked = watching.await;
    uncover();
    had_worked
}

fn keep_latest_payload(secrets: &mut Vec<Secret>, secret: Secret, keeps_one: bool) {
    secrets.push(secret);
    secrets.sort_by_key(|secret| secret.number);
    for secret in secrets.iter_mut().rev().skip(usize::from(keeps_one)) {
        secret.payload = String::new();
    }
}

impl Inner {
    fn end_list(&self, namespace: &Arc<str>, mut listed: HashMap<Key, Vec<Secret>>) {
        let mut known = self.known.lock();
        for key in listed.keys() {
            known.releases.entry(key.clone()).or_default();
        }
        known.releases.retain(|key, entry| {
            if namespace.is_empty() || key.0 == *namespace {
                let secrets = listed.remove(key).unwrap_or_default();
                entry.fingerprint = fingerprint(&secrets);
                let is_whole = secrets
                    .last()
                    .is_some_and(|latest| !latest.payload.is_empty());
                entry.first_list = is_whole.then_some(secrets);
                entry.wake();
            }
            !entry.is_empty()
        });
        known.covered.insert(namespace.clone());
        self.listed.send_replace(true);
    }

    fn change(&self, raw: &RawValue, exists: bool) {
        let Some((key, secret)) = parse(raw) else {
            return;
        };
        let mut known = self.known.lock();
        let entry = known.releases.entry(key.clone()).or_default();
        if exists {
            entry.fingerprint.insert(secret.number, secret.version);
        } else {
            entry.fingerprint.remove(&secret.number);
        }
        entry.first_list = None;
        entry.wake();
        if entry.is_empty() {
            known.releases.remove(&key);
        }
    }
}

pub fn fingerprint(secrets: &[Secret]) -> Fingerprint {
    let current = secrets
        .iter()
        .filter(|secret| secret.status != "superseded");
    current
        .map(|secret| (secret.number, secret.version.clone()))
        .collect()
}

fn resource() -> Resource {
    Resource::namespaced(GroupKind::new("", "Secret"), "v1", "secrets")
}

/// All but the number of the revision.
pub fn secret_prefix(release: &str) -> String {
    format!("sh.helm.release.v1.{release}.v")
}

fn path(name: &ReleaseName, number: u32) -> String {
    let secret = format!("{}{number}", secret_prefix(&name.name));
    resource().path(&ObjectId::new(resource().kind, &name.storage, &secret))
}

fn parse(raw: &RawValue) -> Option<(Key, Secret)> {
    secret_of(&mut Value::deserialize(raw).ok()?)
}

fn secret_of(object: &mut Value) -> Option<(Key, Secret)> {
    let payload = match object.pointer_mut("/data/release").map(Value::take) {
        Some(Value::String(payload)) => payload,
        _ => String::new(),
    };
    let metadata = &object["metadata"];
    let release = metadata["labels"]["name"].as_str()?;
    let number = metadata["name"]
        .as_str()?
        .strip_prefix(&secret_prefix(release))?;
    let secret = Secret {
        number: number.parse().ok()?,
        status: metadata["labels"]["status"].as_str()?.to_owned(),
        version: metadata["resourceVersion"].as_str()?.into(),
        payload,
    };
    Some((
        (metadata["namespace"].as_str()?.into(), release.into()),
        secret,
    ))
}

/// Every revision, oldest first.
pub async fn list(api: &Api, name: &ReleaseName) -> Result<Vec<Secret>, ApiError> {
    let (secrets, release) = (
        resource().collection_path(&name.storage),
        escape(&name.name),
    );
    let path = format!("{secrets}?labelSelector=owner%3Dhelm,name%3D{release}");
    let mut list = api.read(&path).await?;
    let items = list["items"].as_array_mut().into_iter().flatten();
    let mut secrets: Vec<Secret> = items.filter_map(|item| Some(secret_of(item)?.1)).collect();
    secrets.sort_by_key(|secret| secret.number);
    Ok(secrets)
}

pub async fn get(api: &Api, name: &ReleaseName, number: u32) -> Result<Option<Secret>, ApiError> {
    let object = api.get(&path(name, number)).await?;
    Ok(object.and_then(|mut object| Some(secret_of(&mut object)?.1)))
}

/// Gives a revision another status, unless it has left the status `from` or is gone.
pub async fn restate(
    api: &Api,
    name: &ReleaseName,
    number: u32,
    (from, to): (&str, &str),
    description: Option<&str>,
) -> Result<(), String> {
    let cannot =
        |cause: String| format!("cannot mark revision {number} of {name} as {to}: {cause}");
    let secret = get(api, name, number)
        .await
        .map_err(|error| cannot(error.message))?;
    let Some(secret) = secret else { return Ok(()) };
    if secret.status != from && secret.status != to {
        return Ok(());
    }
    let patch = json!({
        "metadata": {"resourceVersion": secret.version, "labels": {"status": to}},
        "data": {"release": revision::restate(&secret.payload, to, description).map_err(cannot)?},
    });
    let path = path(name, number);
    let written = api.patch(&path, Patch::Merge, "helm", patch.to_string().into());
    written
        .await
        .map(drop)
        .map_err(|error| cannot(error.message))
}
