//! SplitMix64, written out so that a seed means the same run whatever a dependency's version.

use std::ops::RangeInclusive;
use std::time::Duration;

pub struct Random(u64);

impl Random {
    pub fn seeded(seed: u64) -> Self {
        Self(seed)
    }

    /// One of several independent sequences for a seed.
    pub fn new(seed: u64, stream: u64) -> Self {
        Self(Self(seed).next() ^ Self(!stream).next())
    }

    pub fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ (mixed >> 31)
    }

    pub fn within(&mut self, range: RangeInclusive<u64>) -> u64 {
        range.start() + self.next() % (range.end() - range.start() + 1)
    }

    pub fn millis(&mut self, range: RangeInclusive<u64>) -> Duration {
        Duration::from_millis(self.within(range))
    }

    pub fn percent(&mut self, chance: u64) -> bool {
        self.within(1..=100) <= chance
    }

    pub fn pick<T>(&mut self, options: impl IntoIterator<Item = T>) -> Option<T> {
        let options = Vec::from_iter(options);
        let position = self.next().checked_rem(options.len() as u64)?;
        options.into_iter().nth(position as usize)
    }

    pub fn weighted<T: Copy>(&mut self, options: &[(T, u64)]) -> T {
        let mut left = self.next() % options.iter().map(|(_, weight)| weight).sum::<u64>();
        let mut position = 0;
        while let Some(rest) = left.checked_sub(options[position].1) {
            (left, position) = (rest, position + 1);
        }
        options[position].0
    }
}
