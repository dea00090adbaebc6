//! Builds a resource's next list of conditions from its last one.

use api::Condition;
use api::condition::{DEPENDENCY_NOT_READY, HELD, MAX_MESSAGE_LENGTH, READY};
use engine::history::Troubles;
use serde_json::Value;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Truth {
    True,
    False,
    Unknown,
}

/// Starts empty: a condition that is neither set nor kept goes away.
pub struct Conditions<'a> {
    before: &'a [Condition],
    generation: i64,
    pub list: Vec<Condition>,
}

impl<'a> Conditions<'a> {
    pub fn after(before: &'a [Condition], generation: i64) -> Self {
        Self {
            before,
            generation,
            list: Vec::new(),
        }
    }

    pub fn set(&mut self, type_: &str, truth: Truth, reason: &str, message: &str) {
        let status = match truth {
            Truth::True => "True",
            Truth::False => "False",
            Truth::Unknown => "Unknown",
        };
        let unchanged = find(self.before, type_).filter(|before| before.status == status);
        self.list.push(Condition {
            type_: type_.to_owned(),
            status: status.to_owned(),
            reason: reason.to_owned(),
            message: shorten(message, MAX_MESSAGE_LENGTH),
            last_transition_time: unchanged.map_or_else(now, |c| c.last_transition_time.clone()),
            observed_generation: self.generation,
        });
    }

    pub fn keep(&mut self, keeps: impl Fn(&str) -> bool) {
        self.list
            .extend(self.before.iter().filter(|c| keeps(&c.type_)).cloned());
    }
}

pub fn find<'a>(conditions: &'a [Condition], type_: &str) -> Option<&'a Condition> {
    conditions.iter().find(|condition| condition.type_ == type_)
}

/// The condition of that type, unless it had the same reason and message `before`.
pub fn changed<'a>(
    before: &[Condition],
    after: &'a [Condition],
    type_: &str,
) -> Option<&'a Condition> {
    let was = find(before, type_).map(|was| (&was.reason, &was.message));
    find(after, type_).filter(|is| was != Some((&is.reason, &is.message)))
}

pub fn now() -> String {
    format!("{:.0}", jiff::Timestamp::now())
}

pub fn shorten(message: &str, limit: usize) -> String {
    const MARK: &str = " [cut]";
    if message.len() <= limit {
        return message.to_owned();
    }
    format!(
        "{}{MARK}",
        &message[..message.floor_char_boundary(limit - MARK.len())]
    )
}

/// What a unit's conditions say has gone wrong, whatever its kind.
pub fn troubles(unit: &Value) -> Troubles {
    let conditions: Vec<Condition> =
        serde_json::from_value(unit["status"]["conditions"].clone()).unwrap_or_default();
    let is_unmet = |it: &&Condition| matches!(&*it.type_, READY | "Synced") && it.status == "False";
    let unmet = || conditions.iter().filter(is_unmet);
    let has_failed = unmet().any(|it| !matches!(&*it.reason, HELD | DEPENDENCY_NOT_READY));
    let held = find(&conditions, HELD).or(unmet().find(|it| it.reason == HELD));
    let messages = conditions.iter().map(|it| it.message.clone());
    Troubles {
        failures: messages.filter(|_| has_failed).collect(),
        hold: held.map(|it| it.message.clone()),
    }
}
