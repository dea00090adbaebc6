//! Units that write only during an operation, which someone orders or a change sets off.
//!
//! Between operations such a unit compares and reports. An operation goes through phases and
//! waves, with hooks, by the same planner, guard and driver as every other unit.

mod state;
mod treatment;
pub(crate) mod trigger;

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use manifest::ObjectId;
use serde_json::Value;
pub(crate) use state::SUPERSEDED;
pub use state::{
    Compared, Comparison, Effect, HookRun, Operation, Progress, Standing, State, Trigger,
};
pub use treatment::{HookPhase, HookRules, Retention, Role, Treatment, Wishes};

use crate::report::Outcome;

#[derive(Clone)]
pub struct Syncing {
    /// The dialect's words for all of the spec that an operation is about. Reports echo it.
    pub subject: Arc<str>,
    pub treatment: Arc<dyn Treatment>,
    pub automation: Option<Automation>,
    pub order: Option<Order>,
    /// Someone has asked for the operation under way to end.
    pub terminates: bool,
    pub closure: Option<Closure>,
    pub namespace: Option<Namespace>,
    /// A write also sets the fields that comparing ignores.
    pub overwrites_ignored: bool,
    /// An object that compares equal is neither rewritten nor made anew.
    pub spares_equal: bool,
    /// An operation fails if another unit renders one of its objects, even alike.
    pub refuses_shared: bool,
    /// How long an ordered operation waits for a fault that may pass by itself.
    pub patience: Duration,
    /// When someone last confirmed the deletions that ask for it.
    pub confirmed_at: Option<Timestamp>,
    /// Present once the unit is being deleted.
    pub farewell: Option<Farewell>,
}

impl Syncing {
    /// With no automation, no order and no option.
    pub fn manual(treatment: Arc<dyn Treatment>) -> Self {
        Self {
            subject: "".into(),
            treatment,
            automation: None,
            order: None,
            terminates: false,
            closure: None,
            namespace: None,
            overwrites_ignored: true,
            spares_equal: false,
            refuses_shared: false,
            patience: Duration::ZERO,
            confirmed_at: None,
            farewell: None,
        }
    }

    /// Someone has asked for its end, or has taken back the order or the automation that began it.
    pub(crate) fn calls_off(&self, operation: &Operation) -> bool {
        self.terminates || self.retry_of(operation).is_none()
    }

    pub(crate) fn retry_of(&self, operation: &Operation) -> Option<&Retry> {
        match operation.is_ordered() {
            true => self.order.as_ref().map(|order| &order.retry),
            false => self.automation.as_ref().map(|it| &it.retry),
        }
    }

    /// An automated operation prunes only for as long as the automation does.
    pub(crate) fn still_prunes(&self, operation: &Operation) -> bool {
        match operation.is_ordered() {
            true => operation.prunes,
            false => self.automation.as_ref().is_some_and(|it| it.prunes),
        }
    }

    /// A confirmation from before it began was for other deletions.
    pub(crate) fn confirms(&self, operation: &Operation) -> bool {
        self.confirmed_at >= Some(operation.started_at)
    }

    pub(crate) fn out_of_sync(&self, what: impl std::fmt::Display) -> Outcome {
        Outcome::OutOfSync(match &self.closure {
            Some(closure) => format!("out of sync ({}): {what}", closure.reason),
            None => format!("out of sync: {what}"),
        })
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Automation {
    pub prunes: bool,
    pub heals: bool,
    pub allows_empty: bool,
    pub retry: Retry,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Order {
    /// Tells it from an earlier order with the same words.
    pub id: i64,
    /// The dialect's words for it. Reports echo them.
    pub text: Arc<str>,
    pub prunes: bool,
    pub is_dry_run: bool,
    pub skips_hooks: bool,
    /// Empty is all. An entry with no namespace stands for that name in any.
    pub only: Vec<ObjectId>,
    pub retry: Retry,
    /// Why it cannot be carried out.
    pub refusal: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Retry {
    /// `None` is without end.
    pub limit: Option<u32>,
    pub first: Duration,
    pub factor: u32,
    pub longest: Duration,
}

impl Retry {
    /// The wait before another try, if there is one.
    pub(crate) fn after(&self, retries: u32) -> Option<Duration> {
        let grown = self
            .first
            .saturating_mul(self.factor.saturating_pow(retries));
        (self.limit.is_none_or(|limit| retries < limit)).then(|| grown.min(self.longest))
    }
}

/// A time in which nothing is synced.
#[derive(Clone, Debug, PartialEq)]
pub struct Closure {
    pub reason: String,
    pub admits_orders: bool,
    /// An operation that is under way may finish.
    pub admits_overrun: bool,
}

impl Closure {
    pub(crate) fn admits(&self, operation: &Operation) -> bool {
        self.admits_orders && operation.is_ordered()
    }
}

/// Made before the first wave if it is missing. It never joins the inventory.
#[derive(Clone, Debug, PartialEq)]
pub struct Namespace {
    pub manifest: Value,
    /// Each operation applies it even if it exists.
    pub is_managed: bool,
}

/// The hooks that a deletion has yet to run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Farewell {
    pub since: Timestamp,
    pub before: bool,
    pub after: bool,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_wait_grows_to_its_limit_and_the_tries_run_out() {
        let retry = |limit| Retry {
            limit,
            first: Duration::from_secs(5),
            factor: 2,
            longest: Duration::from_secs(30),
        };
        let waits = |limit| [0, 1, 3, 500].map(|n| retry(limit).after(n).map(|it| it.as_secs()));
        assert_eq!(waits(None), [5, 10, 30, 30].map(Some));
        assert_eq!(waits(Some(3)), [Some(5), Some(10), None, None]);
        assert_eq!(waits(Some(0)), [None; 4]);
    }
}
