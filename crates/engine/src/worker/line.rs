//! A few turns, handed out to those who have waited longest.
//!
//! Unlike a semaphore's queue, it lets a worker step out for a pass and come back to its place.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

pub struct Line {
    turns: usize,
    state: Mutex<State>,
}

/// Since when it waits, and a number that tells it from others.
type Ticket = (Instant, u64);

#[derive(Default)]
struct State {
    taken: usize,
    tickets: u64,
    waiting: BTreeMap<Ticket, Arc<Notify>>,
}

/// A place in the line, and then a turn. Dropping it gives up either.
pub struct Turn<'a> {
    line: &'a Line,
    ticket: Ticket,
}

impl Line {
    pub fn new(turns: usize) -> Self {
        Self {
            turns,
            state: Mutex::default(),
        }
    }

    pub async fn turn(&self, waiting_since: Instant) -> Turn<'_> {
        let called = Arc::new(Notify::new());
        let ticket = {
            let mut state = self.state.lock();
            state.tickets += 1;
            let ticket = (waiting_since, state.tickets);
            state.waiting.insert(ticket, called.clone());
            self.call_next(&mut state);
            ticket
        };
        let turn = Turn { line: self, ticket };
        called.notified().await;
        turn
    }

    fn call_next(&self, state: &mut State) {
        if state.taken < self.turns
            && let Some((_, called)) = state.waiting.pop_first()
        {
            state.taken += 1;
            called.notify_one();
        }
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let mut state = self.line.state.lock();
        if state.waiting.remove(&self.ticket).is_none() {
            state.taken -= 1;
            self.line.call_next(&mut state);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use futures::FutureExt;

    use super::*;

    #[test]
    fn whoever_steps_out_comes_back_to_the_same_place() {
        let (line, start) = (Line::new(1), Instant::now());
        let join = |second| {
            let mut waiter = Box::pin(line.turn(start + Duration::from_secs(second)));
            assert!((&mut waiter).now_or_never().is_none());
            waiter
        };
        let first = line.turn(start).now_or_never().unwrap();
        let (early, mut late) = (join(1), join(2));
        drop(early);
        let early = join(1);
        drop(first);
        assert!((&mut late).now_or_never().is_none());
        // It was called, and leaves without having noticed.
        drop(early);
        assert!(late.now_or_never().is_some());
        assert_eq!(line.state.lock().taken, 0);
    }
}
