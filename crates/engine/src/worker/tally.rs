//! Counts the workers in some state, for those who wait until there are none.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::sync::Notify;

#[derive(Default)]
struct Count {
    members: AtomicUsize,
    emptied: Notify,
}

#[derive(Default)]
pub struct Tally(Arc<Count>);

/// Counts until it is dropped.
pub struct Member(Arc<Count>);

impl Tally {
    pub fn join(&self) -> Member {
        self.0.members.fetch_add(1, Ordering::SeqCst);
        Member(self.0.clone())
    }

    /// Returns when the count is zero, or has just been.
    pub async fn zero(&self) {
        let emptied = self.0.emptied.notified();
        if self.0.members.load(Ordering::SeqCst) > 0 {
            emptied.await;
        }
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        if self.0.members.fetch_sub(1, Ordering::SeqCst) == 1 {
            self.0.emptied.notify_waiters();
        }
    }
}
