//! The parts of a status that every kind of unit spells alike.

use api::Condition;
pub use api::condition::DEPENDENCY_NOT_READY;
use api::condition::{self, CONFLICT, CONTESTED, HELD, READY};
use api::flux::InventoryEntry;
use engine::{Conventions, Inventory, Outcome, Report, Topic, summarize};

use crate::conditions::{Conditions, Truth, find};

pub const PROGRESSING: &str = "Progressing";
pub const RETRYING: &str = "ProgressingWithRetry";

const TOPICS: [(Topic, &str); 7] = [
    (Topic::Held, condition::HELD),
    (Topic::Conflict, condition::CONFLICT),
    (Topic::Contested, condition::CONTESTED),
    (Topic::PrunePending, condition::PRUNE_PENDING),
    (Topic::Paused, condition::PAUSED),
    (Topic::Skipped, condition::SKIPPED),
    (Topic::Warning, condition::WARNING),
];

pub fn is_ready(conditions: &[Condition]) -> bool {
    find(conditions, READY).is_some_and(|ready| ready.status == "True")
}

pub fn is_progressing(outcome: &Outcome) -> bool {
    matches!(
        outcome,
        Outcome::Pending
            | Outcome::Suspended
            | Outcome::Applying(_)
            | Outcome::AwaitingHealth(_)
            | Outcome::TearingDown(_)
    )
}

pub fn set_notices(next: &mut Conditions<'_>, report: &Report) {
    for (topic, type_) in TOPICS {
        let notices = report.notices.iter().filter(|notice| notice.topic == topic);
        let message = summarize(notices.map(|notice| &notice.message));
        if !message.is_empty() {
            next.set(type_, Truth::True, type_, &message);
        }
    }
}

/// The notices that have just begun, and are worth a warning.
pub fn new_alarms<'a>(before: &[Condition], after: &'a [Condition]) -> Vec<&'a Condition> {
    let new = [HELD, CONFLICT, CONTESTED]
        .into_iter()
        .filter_map(|type_| find(after, type_));
    // Another plan is another thing to approve.
    let is_new = |now: &&Condition| {
        find(before, &now.type_).is_none_or(|then| now.type_ == HELD && then.message != now.message)
    };
    new.filter(is_new).collect()
}

pub fn inventory(stored: &Option<api::flux::Inventory>) -> Inventory {
    let entries = stored.iter().flat_map(|inventory| &inventory.entries);
    entries
        .filter_map(|entry| Some((entry.object_id()?, entry.v.as_str().into())))
        .collect()
}

/// Leaves the stored order alone unless an entry changes.
pub fn set_inventory(
    stored: &mut Option<api::flux::Inventory>,
    report: &Report,
    conventions: &Conventions,
) {
    if inventory(stored) != *report.inventory || report.delivery.is_some() && stored.is_none() {
        let mut entries: Vec<_> = report.inventory.iter().collect();
        entries.sort_by_cached_key(|(id, _)| (conventions.place)(&id.kind));
        let entries = entries
            .into_iter()
            .map(|(id, version)| InventoryEntry::new(id, version));
        *stored = Some(api::flux::Inventory {
            entries: entries.collect(),
        });
    }
}
