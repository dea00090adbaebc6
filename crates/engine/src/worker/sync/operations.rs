//! How a unit's operations begin, are tried again and end, whichever driver carries them out.

use std::sync::Arc;

use jiff::Timestamp;
use tokio::time::Instant;

use super::hooks::Leftovers;
use super::run::Run;
use super::survey::Outline;
use crate::sync::trigger::{self, Verdict};
use crate::sync::{
    Automation, Comparison, HookRun, Operation, Order, Progress, SUPERSEDED, State, Syncing,
    Trigger,
};

/// What one pass leaves for the next.
#[derive(Default)]
pub struct Syncs {
    pub operation: Option<Operation>,
    /// The last one that could change anything, while `operation` is a dry run or was refused.
    earlier: Option<Box<Operation>>,
    /// Since when no pass has got as far as the running order.
    pub(super) failing_since: Option<Instant>,
    /// Present while the operation is running, once a pass has worked on it.
    pub(super) run: Option<Box<Run>>,
    pub(super) outline: Option<Outline>,
    pub(super) leftovers: Leftovers,
    pub last_order: Option<i64>,
    /// The hooks of a deletion, which is no operation.
    pub(super) farewells: Vec<HookRun>,
}

impl Syncs {
    pub fn resuming(operation: Operation) -> Box<Self> {
        Box::new(Self {
            last_order: match operation.trigger {
                Trigger::Order { id, .. } if operation.is_running() => Some(id),
                _ => None,
            },
            // What came before it is not stored, and doing nothing is the safer guess.
            earlier: operation.is_dry_run.then(|| {
                Box::new(Operation {
                    is_dry_run: false,
                    prunes: false,
                    ..operation.clone()
                })
            }),
            operation: Some(operation),
            ..Self::default()
        })
    }

    pub fn running(&self) -> Option<&Operation> {
        self.operation.as_ref().filter(|it| it.is_running())
    }

    pub fn last_attempt(&self) -> Option<&Operation> {
        (self.operation.as_ref().filter(|it| it.is_attempt())).or(self.earlier.as_deref())
    }

    /// One that would change nothing does not cut a running operation short.
    pub fn new_order<'a>(&self, syncing: &'a Syncing) -> Option<&'a Order> {
        let waits = |order: &Order| {
            (order.is_dry_run || order.refusal.is_some()) && self.running().is_some()
        };
        (syncing.order.as_ref()).filter(|order| Some(order.id) != self.last_order && !waits(order))
    }

    pub fn begin(
        &mut self,
        trigger: Trigger,
        syncing: &Syncing,
        revision: Arc<str>,
    ) -> &mut Operation {
        let now = Timestamp::now();
        self.run = None;
        let is_ordered = matches!(trigger, Trigger::Order { .. });
        let earlier = self.last_attempt().filter(|_| is_ordered);
        self.earlier = earlier.cloned().map(Box::new);
        self.operation.insert(Operation {
            runs_hooks: trigger != Trigger::Drift,
            trigger,
            subject: syncing.subject.clone(),
            revision,
            prunes: syncing.automation.as_ref().is_some_and(|it| it.prunes),
            is_dry_run: false,
            only: Vec::new(),
            progress: Progress::Running,
            message: String::new(),
            retries: 0,
            // As precise as it is stored.
            started_at: Timestamp::from_second(now.as_second()).unwrap_or(now),
            finished_at: None,
            hooks: Vec::new(),
            effects: [].into(),
        })
    }

    pub fn begin_ordered(&mut self, order: &Order, syncing: &Syncing, revision: Arc<str>) {
        self.last_order = Some(order.id);
        let (id, text) = (order.id, order.text.clone());
        let operation = self.begin(Trigger::Order { id, text }, syncing, revision);
        (operation.prunes, operation.is_dry_run) = (order.prunes, order.is_dry_run);
        operation.runs_hooks = !order.skips_hooks && order.only.is_empty();
        operation.only.clone_from(&order.only);
        if let Some(refusal) = &order.refusal {
            self.end(Progress::Refused, refusal.clone());
        }
    }

    pub fn end(&mut self, progress: Progress, message: String) {
        self.run = None;
        if let Some(operation) = &mut self.operation {
            (operation.progress, operation.message) = (progress, message);
            operation.finished_at = Some(Timestamp::now());
        }
    }

    pub fn succeed(&mut self) {
        let is_dry_run = self.operation.as_ref().is_some_and(|it| it.is_dry_run);
        let ending = if is_dry_run {
            "dry run"
        } else {
            "all tasks run"
        };
        self.end(
            Progress::Succeeded,
            format!("successfully synced ({ending})"),
        );
    }

    pub fn terminate(&mut self) {
        self.end(Progress::Failed, "Operation terminated".to_owned());
    }

    pub fn supersede(&mut self, by: &str) {
        self.end(Progress::Failed, format!("{SUPERSEDED} {by}"));
    }

    /// Returns when the next try is due. If there is none, the operation has failed.
    pub fn fail_try(&mut self, syncing: &Syncing, cause: &str) -> Option<Instant> {
        let operation = self.operation.as_mut()?;
        let retries = operation.retries;
        let wait = syncing.retry_of(operation).and_then(|it| it.after(retries));
        let due = wait.and_then(|wait| Instant::now().checked_add(wait));
        match (due, retries) {
            (Some(_), _) => operation.retries += 1,
            (None, 0) => self.end(Progress::Failed, cause.to_owned()),
            (None, _) => self.end(
                Progress::Failed,
                format!("{cause} (retried {retries} times)."),
            ),
        }
        due
    }

    /// Begins an operation if automation calls for one. Otherwise says why not, if that is worth telling.
    pub(super) fn automate(
        &mut self,
        syncing: &Syncing,
        automation: &Automation,
        found: &Comparison,
    ) -> Option<String> {
        let trigger = match trigger::decide(automation, found, self.last_attempt()) {
            Verdict::Rest => return None,
            Verdict::Object(reason) => return Some(reason),
            Verdict::Begin(trigger) => trigger,
        };
        let operation = self.begin(trigger, syncing, found.revision.clone());
        if operation.trigger == Trigger::Drift {
            let drifted = (found.objects.iter())
                .filter(|it| it.standing.needs_writing() || it.standing.needs_pruning());
            operation.only = drifted.map(|it| it.id.clone()).collect();
        }
        None
    }

    /// For a report, as far as it goes without a comparison.
    pub fn state(&self) -> State {
        State {
            operation: self.operation.clone(),
            last_order: self.last_order,
            ..State::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::sync::{Effect, Retry};
    use crate::unit::sample;

    fn automated(limit: u32) -> Syncing {
        let retry = Retry {
            limit: Some(limit),
            first: Duration::from_secs(1),
            factor: 1,
            longest: Duration::MAX,
        };
        sample::syncing(Automation {
            retry,
            ..Automation::default()
        })
    }

    #[test]
    fn an_operation_fails_once_its_tries_are_spent() {
        for (limit, want) in [(0, "no"), (2, "no (retried 2 times).")] {
            let (syncing, mut syncs) = (automated(limit), Syncs::default());
            syncs.begin(Trigger::Change, &syncing, "a".into());
            for _ in 0..limit {
                assert!(syncs.fail_try(&syncing, "no").is_some() && syncs.running().is_some());
            }
            assert_eq!(syncs.fail_try(&syncing, "no"), None);
            let ended = syncs.operation.unwrap();
            assert_eq!((ended.progress, &*ended.message), (Progress::Failed, want));
        }
    }

    #[test]
    fn a_late_prune_amends_an_operation_and_is_no_new_one() {
        let (syncing, mut syncs) = (automated(0), Syncs::default());
        let ids = ["a", "b"].map(|name| sample::id("Service", name));
        let operation = syncs.begin(Trigger::Change, &syncing, "a".into());
        operation.prunes = true;
        operation.effects = ids
            .clone()
            .map(|id| (id, "v1".into(), Effect::NotPruned))
            .into();
        syncs.succeed();
        let ended = syncs.operation.unwrap();
        let mut later = ended.clone();
        assert!(!later.amends(&ended));
        later.note_pruned(|id| *id == ids[0]);
        assert!(later.amends(&ended));
        assert_eq!(Vec::from_iter(later.owed()), [&ids[1]]);
        later.revision = "b".into();
        assert!(!later.amends(&ended));
    }
}
