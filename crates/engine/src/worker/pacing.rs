//! How soon to try again: after a failure, and after another writer undid our work.

use std::time::Duration;

use tokio::time::Instant;

#[derive(Clone, Copy)]
pub struct Pace {
    first: Duration,
    longest: Duration,
}

impl Pace {
    /// For what passes by itself: a webhook that is starting, a kind that is being installed.
    pub const SOON: Self = Self {
        first: Duration::from_millis(250),
        longest: Duration::from_secs(15),
    };
    /// For what needs someone to act.
    pub const LATER: Self = Self {
        first: Duration::from_secs(2),
        longest: Duration::MAX,
    };
}

#[derive(Clone, Debug, Default)]
pub struct Backoff {
    pub failures: u32,
    pub until: Option<Instant>,
}

impl Backoff {
    pub fn is_due(&self, now: Instant) -> bool {
        self.until.is_none_or(|until| until <= now)
    }

    /// Returns the time of the next try, which is at most `limit` away.
    pub fn fail(&mut self, pace: Pace, limit: Duration, now: Instant) -> Instant {
        let delay = pace.first * 2u32.pow(self.failures.min(16));
        self.failures += 1;
        *self
            .until
            .insert(now + delay.min(pace.longest).min(limit.max(pace.first)))
    }
}

/// Drift that returns within this time of its correction continues a fight.
const TRUCE: Duration = Duration::from_secs(30);
/// A person at a keyboard gets this many corrections at full speed.
const FREE_ROUNDS: u32 = 5;
const LONGEST_DELAY: Duration = Duration::from_secs(300);

#[derive(Clone, Debug, Default)]
pub struct Fight {
    rounds: u32,
    last: Option<Instant>,
    pub rival: Option<Box<str>>,
}

impl Fight {
    pub fn corrected(&mut self, rival: Option<Box<str>>, now: Instant) {
        let continues = self
            .next_correction()
            .is_some_and(|next| now < next + TRUCE);
        self.rounds = if continues { self.rounds + 1 } else { 1 };
        self.last = Some(now);
        self.rival = rival.or(self.rival.take());
    }

    pub fn next_correction(&self) -> Option<Instant> {
        let delay = match self.rounds.checked_sub(FREE_ROUNDS + 1) {
            None => Duration::ZERO,
            Some(excess) => Duration::from_secs(1 << excess.min(16)).min(LONGEST_DELAY),
        };
        self.last.map(|last| last + delay)
    }

    /// When the fight counts as over, if there is one worth reporting.
    pub fn rages_until(&self, now: Instant) -> Option<Instant> {
        let end = self.next_correction()? + TRUCE;
        (self.rounds > FREE_ROUNDS && now < end).then_some(end)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retries_slow_down_up_to_the_limit() {
        let (now, mut backoff) = (Instant::now(), Backoff::default());
        let mut next = || (backoff.fail(Pace::LATER, Duration::from_secs(10), now) - now).as_secs();
        assert_eq!([next(), next(), next(), next(), next()], [2, 4, 8, 10, 10]);
    }

    #[test]
    fn a_fight_slows_down_and_a_truce_ends_it() {
        let (mut now, mut fight) = (Instant::now(), Fight::default());
        let mut delays = Vec::new();
        for _ in 0..8 {
            fight.corrected(None, now);
            let next = fight.next_correction().unwrap();
            delays.push((next - now).as_secs());
            now = next;
        }
        assert_eq!(delays, [0, 0, 0, 0, 0, 1, 2, 4]);
        assert!(fight.rages_until(now).is_some());
        now += TRUCE;
        assert_eq!(fight.rages_until(now), None);
        fight.corrected(None, now);
        assert_eq!(fight.next_correction(), Some(now));
    }
}
