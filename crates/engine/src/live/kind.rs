//! The known state of one kind, fed by its watch and by the answers to our own requests.
//!
//! The two can overtake each other, so the higher resourceVersion wins.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use manifest::ObjectId;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::{Notify, watch};
use tokio::task::JoinHandle;

use super::config::ConfigCache;
use super::feed;
use super::seen::{Interests, Live, Seen};
use crate::cluster::{Api, ApiError, Detail, Resource};
use crate::unit::HealthRule;

/// Stands for a namespace and a name.
pub(super) type Key = u128;

pub(super) struct Slot {
    pub id: ObjectId,
    pub live: Live,
    version: u64,
    /// The value of `Objects::clock` at the last news.
    touched: u64,
    pub wakers: Vec<Arc<Notify>>,
    pub rules: Vec<Arc<dyn HealthRule>>,
    pub config: Option<Arc<ConfigCache>>,
    /// A write got no clear answer, and nothing has shown since what became of it.
    pub may_exist: bool,
}

/// The names that exist in a namespace, or in all of them.
#[derive(Default)]
pub(super) struct Census {
    pub names: HashSet<Key>,
    /// False while the watch may be missing changes.
    pub current: bool,
}

#[derive(Default)]
pub(super) struct Objects {
    pub slots: HashMap<Key, Slot>,
    /// By namespace. The empty one stands for the whole cluster.
    pub censuses: HashMap<Arc<str>, Census>,
    pub clock: u64,
}

impl Objects {
    pub fn slot(&mut self, key: Key, id: &ObjectId) -> &mut Slot {
        let census = self
            .censuses
            .get("")
            .or_else(|| self.censuses.get(&id.namespace));
        let absent = census.is_some_and(|census| census.current && !census.names.contains(&key));
        self.clock += 1;
        self.slots.entry(key).or_insert_with(|| Slot {
            id: id.clone(),
            live: if absent { Live::Absent } else { Live::Unknown },
            version: 0,
            touched: self.clock,
            wakers: Vec::new(),
            rules: Vec::new(),
            config: None,
            may_exist: false,
        })
    }

    pub fn has_seen(&self, key: Key, version: &str) -> bool {
        let seen = self.slots.get(&key).and_then(|slot| slot.live.seen());
        seen.is_some_and(|seen| *seen.version == *version)
    }

    /// Keeps a read that is under way from proving that the object is absent.
    pub fn doubt(&mut self, key: Key) {
        if let Some(slot) = self.slots.get_mut(&key) {
            self.clock += 1;
            (slot.may_exist, slot.touched) = (true, self.clock);
        }
    }

    /// Takes news with a resourceVersion, unless something newer is known.
    pub fn learn(&mut self, key: Key, live: Live, version: &str) {
        let Some(slot) = self.slots.get(&key) else {
            return;
        };
        // A version that is no number cannot be ordered, so the latest word counts.
        let version = version.parse().unwrap_or(slot.version + 1);
        let adds_detail = match (&slot.live, &live) {
            (Live::Present(_), Live::Present(news)) => news.fields.is_some(),
            (Live::Present(_) | Live::Unknown, _) => true,
            (Live::Absent | Live::Expired(_), _) => false,
        };
        if version > slot.version || (version == slot.version && adds_detail) {
            self.set(key, live, version);
        }
    }

    /// Takes the result of a read that began at `clock`. With no news since, the read is right
    /// whatever its version, as it must be after the server was restored from a backup.
    pub fn learn_from_read(&mut self, key: Key, live: Live, clock: u64) {
        let Some(slot) = self.slots.get_mut(&key) else {
            return;
        };
        let undisturbed = slot.touched <= clock || matches!(slot.live, Live::Unknown);
        slot.may_exist &= slot.touched > clock;
        let known_version = slot.version;
        match (live.seen().map(|seen| seen.version.clone()), &slot.live) {
            (Some(version), _) if undisturbed => {
                self.set(key, live, version.parse().unwrap_or_default());
            }
            (Some(version), _) => self.learn(key, live, &version),
            (None, Live::Expired(_)) => {}
            // A finished Job that went unseen must not run again either.
            (None, Live::Present(seen)) if undisturbed => {
                let gone = seen.expires_as.clone().map_or(live, Live::Expired);
                self.set(key, gone, known_version);
            }
            (None, _) if undisturbed => self.set(key, live, known_version),
            (None, _) => {}
        }
    }

    /// Ends a list of `namespace` that began at `clock`: what it did not mention is gone.
    pub fn end_list(&mut self, namespace: &Arc<str>, names: HashSet<Key>, clock: u64) {
        let in_scope = |slot: &Slot| namespace.is_empty() || slot.id.namespace == *namespace;
        let slots = self
            .slots
            .iter()
            .filter(|(key, slot)| in_scope(slot) && !names.contains(key));
        for key in slots.map(|(key, _)| *key).collect::<Vec<Key>>() {
            // After a restore from a backup, it would come back with a lower version.
            if let Some(slot) = self.slots.get_mut(&key).filter(|it| it.touched <= clock) {
                slot.version = 0;
            }
            self.learn_from_read(key, Live::Absent, clock);
        }
        self.censuses.insert(
            namespace.clone(),
            Census {
                names,
                current: true,
            },
        );
    }

    fn set(&mut self, key: Key, live: Live, version: u64) {
        let Some(slot) = self.slots.get_mut(&key) else {
            return;
        };
        if live.differs_from(&slot.live) {
            slot.wakers.iter().for_each(|waker| waker.notify_one());
        }
        self.clock += 1;
        slot.may_exist &= live.seen().is_none();
        (slot.live, slot.version, slot.touched) = (live, version, self.clock);
    }
}

pub(super) struct Kind {
    pub api: Api,
    pub resource: Arc<Resource>,
    pub interests: Arc<Interests>,
    pub objects: Mutex<Objects>,
    /// Those of the tracked objects, for when the whole cluster may not be watched.
    pub namespaces: watch::Sender<BTreeSet<Arc<str>>>,
    /// Turns true when the first list has ended or failed.
    pub listed: watch::Sender<bool>,
    /// The server has stopped serving the kind at this version. Trackers must start afresh.
    pub vanished: AtomicBool,
    hashers: [RandomState; 2],
}

impl Kind {
    pub fn has_vanished(&self) -> bool {
        self.vanished.load(Ordering::SeqCst)
    }

    pub fn note_refusal(&self, error: &ApiError) {
        self.vanished
            .fetch_or(error.is_kind_missing(), Ordering::SeqCst);
    }

    pub fn wake_all(&self) {
        let objects = self.objects.lock();
        let wakers = objects.slots.values().flat_map(|slot| &slot.wakers);
        wakers.for_each(|waker| waker.notify_one());
    }

    /// `None` if nobody tracks the object.
    pub fn rules_for(&self, key: Key) -> Option<Vec<Arc<dyn HealthRule>>> {
        self.objects
            .lock()
            .slots
            .get(&key)
            .map(|slot| slot.rules.clone())
    }

    /// Describes a whole object, as the answer to a request has it.
    pub fn describe(&self, key: Key, object: &Value) -> Seen {
        let rules = self.rules_for(key).unwrap_or_default();
        Seen::of(
            object,
            &self.resource,
            Detail::Full,
            &self.interests,
            &rules,
        )
    }

    pub fn key(&self, namespace: &str, name: &str) -> Key {
        let [high, low] = self
            .hashers
            .each_ref()
            .map(|hasher| hasher.hash_one((namespace, name)));
        (Key::from(high) << 64) | Key::from(low)
    }
}

/// Keeps the kind's watch running.
pub(super) struct KindView {
    pub kind: Arc<Kind>,
    feed: JoinHandle<()>,
}

impl KindView {
    pub fn start(
        api: Api,
        resource: Arc<Resource>,
        interests: Arc<Interests>,
        may_list: watch::Receiver<bool>,
    ) -> Arc<Self> {
        let kind = Arc::new(Kind {
            api,
            resource,
            interests,
            objects: Mutex::default(),
            namespaces: watch::Sender::default(),
            listed: watch::Sender::new(false),
            vanished: AtomicBool::new(false),
            hashers: Default::default(),
        });
        Arc::new(Self {
            feed: tokio::spawn(feed::run(kind.clone(), may_list)),
            kind,
        })
    }
}

impl Drop for KindView {
    fn drop(&mut self) {
        self.feed.abort();
    }
}

#[cfg(test)]
mod tests {
    use manifest::GroupKind;
    use serde_json::json;

    use super::*;
    use crate::health::Health;

    const KEY: Key = 1;

    fn job(version: &str, status: Value) -> Live {
        let resource = Resource::namespaced(GroupKind::new("batch", "Job"), "v1", "jobs");
        let object = json!({
            "metadata": {"resourceVersion": version},
            "spec": {"ttlSecondsAfterFinished": 0},
            "status": status,
        });
        let seen = Seen::of(&object, &resource, Detail::Full, &Interests::default(), &[]);
        Live::Present(Arc::new(seen))
    }

    /// The object was there at version 90, and the next list lacks it.
    fn after_a_gap(status: Value) -> Objects {
        let mut objects = Objects::default();
        objects.slot(
            KEY,
            &ObjectId::new(GroupKind::new("batch", "Job"), "a", "b"),
        );
        objects.learn(KEY, job("90", status), "90");
        objects.end_list(&"".into(), HashSet::new(), objects.clock);
        objects
    }

    #[test]
    fn a_finished_job_that_went_in_a_gap_has_expired() {
        let objects = after_a_gap(json!({"conditions": [{"type": "Complete", "status": "True"}]}));
        assert!(matches!(
            objects.slots[&KEY].live,
            Live::Expired(Health::Ready)
        ));
    }

    #[test]
    fn an_object_may_return_with_a_lower_version_after_a_restore() {
        let mut objects = after_a_gap(Value::Null);
        assert!(matches!(objects.slots[&KEY].live, Live::Absent));
        objects.learn(KEY, job("7", Value::Null), "7");
        assert!(objects.has_seen(KEY, "7"));
    }

    #[test]
    fn only_a_later_read_settles_a_write_in_doubt() {
        let mut objects = after_a_gap(Value::Null);
        let earlier = objects.clock;
        objects.doubt(KEY);
        objects.learn_from_read(KEY, Live::Absent, earlier);
        assert!(objects.slots[&KEY].may_exist);
        objects.learn_from_read(KEY, Live::Absent, objects.clock);
        assert!(!objects.slots[&KEY].may_exist);
    }
}
