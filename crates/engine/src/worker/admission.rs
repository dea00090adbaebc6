//! Lets only a few passes work on one cluster at a time.
//!
//! The server is no faster for more. Each pass under way holds its plan and its requests in memory,
//! and a few at a time finish one after the other, where thousands would all finish last.

use std::pin::pin;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout};

const PASSES_AT_ONCE: usize = 32;
/// If no pass ends for so long, those under way count as stuck and make room for others.
const STANDSTILL: Duration = Duration::from_millis(500);

pub struct Admission {
    places: Semaphore,
    last_end: Mutex<Instant>,
    turnstile: Semaphore,
}

impl Default for Admission {
    fn default() -> Self {
        Self {
            places: Semaphore::new(PASSES_AT_ONCE),
            last_end: Mutex::new(Instant::now()),
            turnstile: Semaphore::new(1),
        }
    }
}

impl Admission {
    /// First come, first served.
    pub async fn admit<T>(&self, pass: impl Future<Output = T>) -> T {
        let mut place = self.places.acquire().await.ok();
        let mut pass = pin!(pass);
        let done = loop {
            match timeout(STANDSTILL, &mut pass).await {
                Ok(done) => break done,
                Err(_) if self.last_end.lock().elapsed() < STANDSTILL => {}
                Err(_) => {
                    place.take();
                    break pass.await;
                }
            }
        };
        *self.last_end.lock() = Instant::now();
        done
    }

    /// For a pass with nothing to write. Such passes go on one by one, whenever the runtime has run
    /// its other tasks, so that they do not stand before the few units that a commit changed.
    pub async fn give_way(&self) {
        let _alone = self.turnstile.acquire().await;
        tokio::task::yield_now().await;
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use futures::future::{join_all, pending};
    use tokio::sync::Notify;

    use super::*;

    #[tokio::test]
    async fn passes_that_move_keep_their_places() {
        let (admission, under_way, most) = (Admission::default(), Cell::new(0), Cell::new(0));
        let pass = async || {
            under_way.set(under_way.get() + 1);
            most.set(most.get().max(under_way.get()));
            tokio::task::yield_now().await;
            under_way.set(under_way.get() - 1);
        };
        join_all((0..500).map(|_| admission.admit(pass()))).await;
        assert_eq!(most.get(), PASSES_AT_ONCE);
    }

    #[tokio::test]
    async fn passes_that_hang_stop_no_other() {
        let (admission, begun) = (Admission::default(), Notify::new());
        let hanging = join_all((0..PASSES_AT_ONCE).map(|_| {
            admission.admit(async {
                begun.notify_one();
                pending::<()>().await;
            })
        }));
        let other = async {
            begun.notified().await;
            admission.admit(async { "done" }).await
        };
        tokio::select! {
            _ = hanging => unreachable!(),
            done = timeout(Duration::from_secs(60), other) => assert_eq!(done, Ok("done")),
        }
    }
}
