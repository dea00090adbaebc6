//! Makes a thing once for all who ask for it, and keeps it for as long as one of them holds it.

use std::collections::HashMap;
use std::ops::Deref;
use std::sync::{Arc, Weak};

use manifest::Digest;
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::ChartError;

type Slot<T> = OnceCell<Result<Arc<T>, ChartError>>;

pub(super) struct Shared<T>(Mutex<HashMap<Digest, Weak<Slot<T>>>>);

/// Cheap to clone.
pub struct Held<T> {
    value: Arc<T>,
    _slot: Arc<Slot<T>>,
}

impl<T> Shared<T> {
    /// A failure goes to all who are waiting for it, and is then forgotten.
    pub async fn get(
        &self,
        key: Digest,
        make: impl Future<Output = Result<T, ChartError>>,
    ) -> Result<Held<T>, ChartError> {
        let slot = self.slot(key);
        let made = slot.get_or_init(|| async { make.await.map(Arc::new) });
        let value = made.await.clone()?;
        Ok(Held { value, _slot: slot })
    }

    fn slot(&self, key: Digest) -> Arc<Slot<T>> {
        let mut slots = self.0.lock();
        let known = slots.get(&key).and_then(Weak::upgrade);
        let usable = known.filter(|slot| !matches!(slot.get(), Some(Err(_))));
        usable.unwrap_or_else(|| {
            slots.retain(|_, slot| slot.strong_count() > 0);
            let slot = Arc::default();
            slots.insert(key, Arc::downgrade(&slot));
            slot
        })
    }
}

impl<T> Default for Shared<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> Clone for Held<T> {
    fn clone(&self) -> Self {
        Self {
            value: self.value.clone(),
            _slot: self._slot.clone(),
        }
    }
}

/// Equal if it is the very same thing.
impl<T> PartialEq for Held<T> {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.value, &other.value)
    }
}

impl<T> Deref for Held<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}
