//! Counts what a run really did.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use super::faults::{KINDS, Kind};
use super::script::{Round, Step};

#[derive(Default)]
pub struct Tally {
    /// How long each round took that passed.
    passed: Vec<Duration>,
    pub failed: usize,
    commits: Counts,
    units: Counts,
    holds: Counts,
    armed: usize,
    struck: Vec<Kind>,
}

#[derive(Default)]
struct Counts(BTreeMap<String, usize>);

impl Counts {
    fn add(&mut self, name: &str) {
        *self.0.entry(name.to_owned()).or_default() += 1;
    }
}

impl Tally {
    pub fn pass(&mut self, round: &Round, struck: Vec<Kind>, took: Duration) {
        self.passed.push(took);
        self.struck.extend(struck);
        round.verdicts.iter().for_each(|it| self.holds.add(it));
        for step in &round.steps {
            match step {
                Step::Arm(_) => self.armed += 1,
                Step::Commit(commit) => {
                    self.commits.add(&commit.kind);
                    (commit.touched.iter()).for_each(|sort| self.units.add(&format!("{sort:?}")));
                }
                _ => {}
            }
        }
    }
}

impl fmt::Display for Counts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let all = self.0.iter().map(|(name, count)| format!("{name} {count}"));
        f.write_str(&Vec::from_iter(all).join(", "))
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut times = self.passed.clone();
        times.sort();
        write!(f, "rounds: {} passed, {} failed", times.len(), self.failed)?;
        if let Some(longest) = times.last() {
            let mean = times.iter().sum::<Duration>().div_f64(times.len() as f64);
            let median = times[times.len() / 2];
            write!(
                f,
                "; median {median:.1?}, mean {mean:.1?}, longest {longest:.1?}"
            )?;
        }
        let struck = Counts(BTreeMap::from_iter(KINDS.map(|(kind, _)| {
            let count = self.struck.iter().filter(|it| **it == kind).count();
            (format!("{kind:?}"), count)
        })));
        writeln!(f, "\ncommits: {}", self.commits)?;
        writeln!(f, "commits by sort of unit: {}", self.units)?;
        writeln!(f, "holds: {}", self.holds)?;
        let (count, armed) = (self.struck.len(), self.armed);
        write!(f, "faults that struck, {count} of {armed} drawn: {struck}")
    }
}
