//! Makes new inputs from those that a target has accepted.

use std::ops::Range;

use super::Target;
use crate::random::Random;

/// Long enough to overflow the stack by recursion, and for quadratic work to show.
const LONGEST_INPUT: usize = 64 << 10;
const LONGEST_KEPT: usize = 4 << 10;
/// After this many the pool goes back to the seeds and the last find, so as not to drift into noise.
const POOL: usize = 300;

/// For every target, with `¦` between.
const WORDS: &str = "\n¦\r\n¦\t¦ ¦\0¦é¦😀¦\u{FEFF}¦\u{85}¦\u{2028}¦İ¦\"¦'¦\\¦/¦.¦..¦,¦:¦=¦*¦?¦%¦$¦#¦@¦-¦[¦]¦{¦}¦(¦)";
/// These take the place of a whole word, and so often leave the syntax intact.
const VALUES: &str = "null¦true¦[]¦{}¦[[]]¦[null]¦{\"a\":{}}¦\"\"¦\"é\"¦¦0¦-1¦1.5¦1e999¦255¦65536¦4294967296¦\
    9223372036854775807¦-9223372036854775808¦18446744073709551616";

pub struct Mutator {
    random: Random,
    pool: Vec<Vec<u8>>,
    seeds: usize,
    words: Vec<&'static str>,
    values: Vec<&'static str>,
}

impl Mutator {
    pub fn new(target: &Target, seed: u64) -> Self {
        Self {
            random: Random::seeded(seed),
            pool: Vec::from_iter(target.seeds.iter().map(|seed| seed.as_bytes().to_vec())),
            seeds: target.seeds.len(),
            words: target.words.split('¦').chain(WORDS.split('¦')).collect(),
            values: VALUES.split('¦').collect(),
        }
    }

    pub fn keep(&mut self, input: Vec<u8>) {
        if self.pool.len() == POOL {
            self.pool.truncate(self.seeds);
        }
        self.pool
            .extend((input.len() <= LONGEST_KEPT).then_some(input));
    }

    pub fn next_input(&mut self) -> Vec<u8> {
        let mut input = self.pick();
        for _ in 0..=self.below(3) {
            let (other, mut place) = (self.pick(), self.span(input.len()));
            let new = match self.below(200) {
                0 => {
                    let piece = &input[place.clone()];
                    piece.repeat(LONGEST_INPUT / 2 / piece.len().max(1))
                }
                1..10 => other[self.span(other.len())].repeat(self.below(300)),
                10..20 => vec![self.below(256) as u8],
                20..35 => Vec::new(),
                35..55 => other[self.span(other.len())].to_vec(),
                55..90 => {
                    place = self.word(&input);
                    other[self.word(&other)].to_vec()
                }
                90..125 => {
                    place = self.word(&input);
                    let index = self.below(self.values.len());
                    self.values[index].into()
                }
                125..135 => {
                    place = self.line(&input);
                    other[self.line(&other)].repeat(self.below(3))
                }
                _ => {
                    let index = self.below(self.words.len());
                    self.words[index].into()
                }
            };
            input.splice(place, new);
        }
        input.truncate(LONGEST_INPUT);
        input
    }

    fn below(&mut self, bound: usize) -> usize {
        self.random.next() as usize % bound.max(1)
    }

    fn pick(&mut self) -> Vec<u8> {
        let among = [self.seeds, self.pool.len()][self.below(2)];
        let index = self.below(among);
        self.pool[index].clone()
    }

    fn span(&mut self, length: usize) -> Range<usize> {
        let start = self.below(length + 1);
        let longest = if self.below(4) == 0 { 64 } else { 4 };
        start..length.min(start + self.below(longest))
    }

    /// With its quotes, if it has any.
    fn word(&mut self, text: &[u8]) -> Range<usize> {
        self.run(text, |byte| {
            byte.is_ascii_alphanumeric() || b"_\"".contains(&byte)
        })
    }

    fn line(&mut self, text: &[u8]) -> Range<usize> {
        let line = self.run(text, |byte| byte != b'\n');
        line.start..text.len().min(line.end + 1)
    }

    fn run(&mut self, text: &[u8], belongs: fn(u8) -> bool) -> Range<usize> {
        let at = self.below(text.len() + 1);
        let before = text[..at].iter().rev().take_while(|it| belongs(**it));
        let after = text[at..].iter().take_while(|it| belongs(**it));
        at - before.count()..at + after.count()
    }
}
