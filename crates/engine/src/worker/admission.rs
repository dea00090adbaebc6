//! Lets only a few passes work on one cluster at a time.
//!
//! The server is no faster for more. Each pass under way holds its plan and its requests in memory,
//! and a few at a time finish one after the other, where thousands would all finish last.

use std::pin::pin;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout};

const PASSES_AT_ONCE: usize = 32;
/// If no pass ends and no request succeeds for so long, the passes under way count as stuck, and
/// make room for others. A server that is only slow still answers, and gets no more to do.
const STANDSTILL: Duration = Duration::from_millis(500);
/// Nor may stuck passes keep their places for long because something else gets answers.
const LONGEST_STAY: Duration = Duration::from_secs(10);

pub struct Admission {
    places: Semaphore,
    ended: AtomicU64,
    turnstile: Semaphore,
}

impl Default for Admission {
    fn default() -> Self {
        Self {
            places: Semaphore::new(PASSES_AT_ONCE),
            ended: AtomicU64::new(0),
            turnstile: Semaphore::new(1),
        }
    }
}

impl Admission {
    /// First come, first served. `answers` counts the cluster's.
    pub async fn admit<T>(&self, answers: impl Fn() -> u64, pass: impl Future<Output = T>) -> T {
        let place = self.places.acquire().await;
        let progress = || self.ended.load(Ordering::Relaxed) + answers();
        let (mut pass, admitted) = (pin!(pass), Instant::now());
        let done = loop {
            let before = progress();
            match timeout(STANDSTILL, &mut pass).await {
                Ok(done) => break done,
                Err(_) if progress() != before && admitted.elapsed() < LONGEST_STAY => {}
                Err(_) => {
                    drop(place);
                    break pass.await;
                }
            }
        };
        self.ended.fetch_add(1, Ordering::Relaxed);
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
    async fn slow_passes_keep_their_places_while_the_server_answers() {
        let (admission, under_way, most) = (Admission::default(), Cell::new(0), Cell::new(0));
        let pass = async || {
            under_way.set(under_way.get() + 1);
            most.set(most.get().max(under_way.get()));
            tokio::time::sleep(STANDSTILL * 3 / 2).await;
            under_way.set(under_way.get() - 1);
        };
        let count = Cell::new(0);
        let answers = || count.replace(count.get() + 1);
        join_all((0..=PASSES_AT_ONCE).map(|_| admission.admit(answers, pass()))).await;
        assert_eq!(most.get(), PASSES_AT_ONCE);
    }

    #[tokio::test]
    async fn passes_that_hang_stop_no_other() {
        let (admission, begun) = (Admission::default(), Notify::new());
        let hanging = join_all((0..PASSES_AT_ONCE).map(|_| {
            admission.admit(|| 0, async {
                begun.notify_one();
                pending::<()>().await;
            })
        }));
        let other = async {
            begun.notified().await;
            admission.admit(|| 0, async { "done" }).await
        };
        tokio::select! {
            _ = hanging => unreachable!(),
            done = timeout(Duration::from_secs(60), other) => assert_eq!(done, Ok("done")),
        }
    }
}
