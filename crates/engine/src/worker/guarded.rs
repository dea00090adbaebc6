//! A pass's dealings with the guard, for every driver.

use std::ops::ControlFlow::{Break, Continue};
use std::time::Duration;

use jiff::Timestamp;
use manifest::ObjectId;

use super::pass::{Flow, Pass};
use crate::graph::Basis;
use crate::guard::{Adjourned, Cause, Doomed, Hearing, Part, Verdict, Warrant, Whole};
use crate::report::{Outcome, Topic};

const FILING_RETRY: Duration = Duration::from_secs(5);

impl Pass<'_> {
    pub fn hearing(&self, part: Part) -> Hearing {
        Hearing::new(self.shared, self.unit, part)
    }

    /// Stores what the hearing stopped as a Plan, and returns the message about it. An approval
    /// that no step needed is used up, unless some steps are only `postponed`.
    pub async fn adjourn(&mut self, hearing: Hearing, postponed: bool) -> Option<String> {
        let revision = self.revision.as_deref().unwrap_or_default();
        let Adjourned {
            hold,
            is_unfiled,
            approvals,
            warnings,
            thaws_at,
        } = hearing.adjourn(revision, postponed).await;
        for (plan, approver) in approvals {
            self.books.approved(plan, approver);
        }
        for warning in warnings {
            tracing::warn!(unit = %self.unit.id, "{warning}");
            self.memory.guard_warnings.note(self.basis, warning);
        }
        if let Some(message) = &hold {
            self.notice(Topic::Held, message.clone());
        }
        if is_unfiled {
            self.wake_after(Some(FILING_RETRY));
        }
        let remaining = |end: Timestamp| {
            end.duration_since(Timestamp::now())
                .try_into()
                .unwrap_or_default()
        };
        self.wake_after(thaws_at.map(remaining));
        hold
    }

    /// `None` if the object does not exist.
    pub fn doomed(&self, id: &ObjectId, cause: Cause) -> Option<Doomed> {
        let tracked = &self.objects.managed.get(id)?.tracked;
        let resident = || {
            let (mut graph, me) = (self.shared.graph.lock(), &self.unit.id);
            match cause {
                Cause::Release => graph.resident_besides(me, &id.name),
                Cause::Prune | Cause::Replace(_) => graph.resident(me, &id.name),
            }
        };
        Some(Doomed {
            id: id.clone(),
            path: tracked.path(),
            seen: tracked.live().seen()?.clone(),
            resident: id.kind.is("", "Namespace").then(resident).flatten(),
            concern: None,
            cause,
        })
    }

    pub async fn hear_deletions(
        &mut self,
        hearing: &mut Hearing,
        batch: &[Doomed],
    ) -> Result<Vec<Verdict>, String> {
        let verdicts = hearing.judge(batch, &mut self.memory.examined).await;
        self.wake_at(self.memory.examined.stale_at());
        verdicts
    }

    /// Ends the pass as held unless all of the plan may go ahead.
    pub async fn submit_whole(&mut self, whole: &Whole) -> Flow<Warrant> {
        let mut hearing = self.hearing(Part::Run);
        let warrant = hearing.admits_whole(whole);
        let hold = self.adjourn(hearing, false).await;
        if let Some(by) = whole.consent.clone().filter(|_| warrant.is_some()) {
            self.books.approved(whole.id.to_string(), by);
        }
        warrant.map_or_else(|| Break(Outcome::Held(hold.unwrap_or_default())), Continue)
    }

    /// Closes the part's Plan, and so uses up its approval.
    pub async fn withdraw(&self, part: Part) {
        Hearing::withdraw(self.shared, &self.unit.id, part).await;
    }

    /// A resource that is being deleted cannot be brought back. If a revert has put it into Git
    /// again, it goes and leaves its objects to the successor that its parent will make.
    pub async fn end_teardown(&mut self, outcome: Outcome) -> Outcome {
        let is_held = matches!(outcome, Outcome::Held(_)) || self.has_notice(Topic::Held);
        let is_reprieved = is_held && self.shared.graph.lock().is_wanted_again(&self.unit.id);
        if !is_reprieved && outcome != Outcome::Released {
            return outcome;
        }
        for part in Part::ALL {
            self.withdraw(part).await;
        }
        self.retract(Topic::Held);
        Outcome::Released
    }
}

/// What `--guard=warn` has let through. It is shown until the next revision or spec.
#[derive(Default)]
pub struct Warnings {
    basis: Option<Basis>,
    messages: Vec<String>,
}

impl Warnings {
    const KEPT: usize = 20;

    fn note(&mut self, basis: Basis, message: String) {
        if self.basis.replace(basis) != Some(basis) {
            self.messages.clear();
        }
        if self.messages.len() < Self::KEPT && !self.messages.contains(&message) {
            self.messages.push(message);
        }
    }

    pub fn on(&self, basis: Basis) -> Vec<String> {
        self.messages
            .iter()
            .filter(|_| self.basis == Some(basis))
            .cloned()
            .collect()
    }
}
