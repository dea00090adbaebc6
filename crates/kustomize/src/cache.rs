//! Keeps parsed files by content, so that a base is parsed once for all overlays and builds.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use foldhash::HashMap;
use manifest::Digest;

use crate::documents::{Documents, Reading};

/// The most that the cache holds, going by an estimate of each file's size in memory.
const CAPACITY: usize = 64 << 20;

#[derive(Clone, Default)]
pub struct ParseCache(Arc<Mutex<Generations>>);

/// When `young` is half the capacity it replaces `old`, so whatever went unused since the last
/// time is dropped.
#[derive(Default)]
struct Generations {
    young: HashMap<Key, Arc<Documents>>,
    young_bytes: usize,
    old: HashMap<Key, Arc<Documents>>,
}

type Key = (Digest, Reading);

impl ParseCache {
    pub(crate) fn get(&self, key: Key) -> Option<Arc<Documents>> {
        let mut cache = self.lock();
        if let Some(found) = cache.young.get(&key) {
            return Some(found.clone());
        }
        let found = cache.old.remove(&key)?;
        cache.insert(key, found.clone());
        Some(found)
    }

    pub(crate) fn insert(&self, key: Key, documents: Arc<Documents>) {
        self.lock().insert(key, documents);
    }

    fn lock(&self) -> MutexGuard<'_, Generations> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Generations {
    fn insert(&mut self, key: Key, documents: Arc<Documents>) {
        // The nodes, and the text that they point into.
        let bytes = 256 + documents.bytes * 3 / 2;
        if bytes > CAPACITY / 2 {
            return;
        }
        if self.young_bytes + bytes > CAPACITY / 2 {
            self.old = std::mem::take(&mut self.young);
            self.young_bytes = 0;
        }
        self.young_bytes += bytes;
        self.young.insert(key, documents);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cache_keeps_what_is_used_and_stays_bounded() {
        let cache = ParseCache::default();
        let key = |n: u8| (Digest::of([n]), Reading::Objects);
        for n in 0..100 {
            cache.insert(
                key(n),
                Arc::new(Documents {
                    nodes: Vec::new(),
                    bytes: 3 << 20,
                }),
            );
            assert!(cache.get(key(0)).is_some());
        }
        let held = cache.lock();
        assert!(held.young.len() + held.old.len() <= 16);
    }
}
