//! Records the first correction of an object at once, and only counts those that follow it.

use std::collections::HashSet;

use api::own::history::{Record, result};
use manifest::Digest;
use tokio::time::Instant;

use super::REPEAT;
use super::lines::Lines;

#[derive(Default)]
pub struct Drift(Option<Box<Spell>>);

/// Lasts for as long as corrections repeat.
struct Spell {
    known: HashSet<Digest>,
    first: Lines,
    repeats: Lines,
    until: Instant,
}

impl Drift {
    pub fn add(&mut self, subject: &str, now: Instant) {
        let spell = self.0.get_or_insert_with(|| {
            Box::new(Spell {
                known: HashSet::new(),
                first: Lines::default(),
                repeats: Lines::default(),
                until: now + REPEAT,
            })
        });
        match spell.known.insert(Digest::of(subject)) {
            true => spell.first.add(subject, "restored"),
            false => spell.repeats.add(subject, "restored"),
        }
    }

    pub fn due(&self) -> Option<Instant> {
        self.0.as_ref().map(|spell| spell.until)
    }

    /// Those that are due at `now`, or with `None` all.
    pub fn take_records(&mut self, now: Option<Instant>) -> Vec<Record> {
        let Some(mut spell) = self.0.take() else {
            return Vec::new();
        };
        let mut records = Vec::from_iter(record(&mut spell.first, ""));
        if now.is_some_and(|now| now < spell.until) {
            self.0 = Some(spell);
        } else if let Some(repeats) = record(&mut spell.repeats, "the drift came back") {
            records.push(repeats);
            self.0 = now.map(|now| {
                spell.until = now + REPEAT;
                spell
            });
        }
        records
    }
}

fn record(lines: &mut Lines, message: &str) -> Option<Record> {
    (!lines.is_empty()).then(|| {
        let mut record = Record {
            result: result::RESTORED.to_owned(),
            message: message.to_owned(),
            ..Record::default()
        };
        lines.move_to(&mut record);
        record
    })
}
