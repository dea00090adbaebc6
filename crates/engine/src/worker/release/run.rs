//! Looks after a run of Helm until it ends.

use std::ops::ControlFlow::{Break, Continue};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::time::Instant;

use super::Releasing;
use super::wish::Wish;
use crate::helm::arguments::Command;
use crate::helm::job::{Ending, Job};
use crate::helm::revision::{Entry, Revision};
use crate::helm::{Action, Release};
use crate::report::Outcome;
use crate::unit::Unit;
use crate::worker::pass::{Flow, Pass};

const QUIET_WAIT: Duration = Duration::from_secs(5);

pub struct Run {
    pub job: Job,
    pub command: Command,
    pub release: Arc<Release>,
    /// For an install or upgrade.
    pub wish: Option<Arc<Wish>>,
    /// The latest revision when it began.
    pub before: Option<Arc<Revision>>,
    /// An uninstall that undoes a failure.
    pub remedies: bool,
    /// Present once we have let Helm go ahead with its render.
    pub has_hooks: Option<bool>,
    /// The objects of that render.
    pub objects: Vec<Entry>,
    /// Present from when Helm ends, while the unit sees the run through.
    pub ending: Option<(Ending, Instant)>,
    /// The objects that the unit is waiting for in Helm's place.
    pub awaited: Option<String>,
    /// That wait has succeeded.
    pub is_judged: bool,
    /// Why we did not let it.
    pub refusal: Option<String>,
    /// The objects that it is about to create, if a failure is to delete them again.
    pub new_objects: Vec<Entry>,
    /// The values of the Secrets that it may send.
    pub secrets: Vec<String>,
}

impl Run {
    pub fn action(&self) -> Action {
        self.command.action
    }

    pub fn is_committed(&self) -> bool {
        self.wish.is_none() || self.has_hooks.is_some()
    }

    /// The unit has yet to wait for the objects, with the revision still pending.
    pub fn stands_in(&self) -> bool {
        !self.is_judged && self.job.gateway.writes.lock().defers_verdict
    }

    pub fn helm_waits_alone(&self, unit: &Unit) -> bool {
        self.job.terms.helm_waits.load(Ordering::Relaxed) && unit.policy.health_rules.is_empty()
    }

    /// `wish` is `None` if the unit wants nothing released just now.
    fn is_superseded(&self, wish: Option<&Arc<Wish>>, deleting: bool) -> bool {
        let Some(ours) = &self.wish else { return false };
        match self.has_hooks {
            None => wish.is_none_or(|wish| !Arc::ptr_eq(wish, ours)),
            // A hook may be a migration, which the next run would cut short.
            Some(true) => false,
            Some(false) => {
                let is_waiting = (self.ending.is_some() && self.stands_in())
                    || self.job.gateway.is_watching.load(Ordering::Relaxed);
                is_waiting
                    && !self.is_judged
                    && (deleting || wish.is_some_and(|wish| !wish.releases_alike(ours)))
            }
        }
    }
}

pub fn running(release: &Release, action: Action) -> Outcome {
    let seconds = release.timeout(action).as_secs();
    let timeout = match (seconds / 3600, seconds / 60 % 60, seconds % 60) {
        (0, 0, seconds) => format!("{seconds}s"),
        (0, minutes, seconds) => format!("{minutes}m{seconds}s"),
        (hours, minutes, seconds) => format!("{hours}h{minutes}m{seconds}s"),
    };
    Outcome::Applying(format!(
        "Running '{action}' action with timeout of {timeout}"
    ))
}

impl Pass<'_> {
    /// Ends the pass while Helm is still running.
    pub(super) async fn tend_run(&mut self, state: &mut Releasing, wish: &Flow<Arc<Wish>>) -> Flow {
        let Some(mut run) = state.run.take() else {
            return Continue(());
        };
        if run.ending.is_none() {
            run.ending = run.job.ending().map(|ending| (ending, Instant::now()));
        }
        let setback = match self.see_through(state, &mut run).await {
            Continue(None) => None,
            Continue(Some(ending)) => {
                state.ended = Some(Box::new((*run, ending)));
                return Continue(());
            }
            Break(_) if self.unit.deleting && self.account_is_gone().await => return Continue(()),
            Break(outcome) => Some(outcome),
        };
        let mut wish = wish.clone().continue_value();
        if wish.is_some() && !self.follows_changes() {
            wish.clone_from(&run.wish);
        }
        self.end_if_called_off();
        let is_called_off = self.lacks_operation() && run.wish.is_some() && !self.unit.deleting;
        if is_called_off || run.is_superseded(wish.as_ref(), self.unit.deleting) {
            run.job.cancel().await;
            if run.is_committed() {
                (state.interrupted, state.observed) = (true, None);
                let release = run.release.clone();
                return self.read_release(state, &release).await;
            }
            return Continue(());
        }
        let proposal = run.job.gateway.proposal.lock().take();
        if let Some(proposal) = proposal
            && let Break(outcome) = self.review(state, &mut run, proposal).await
        {
            run.job.cancel().await;
            if let Outcome::Failed(_, cause) = outcome {
                run.refusal = Some(cause);
                state.ended = Some(Box::new((*run, Ending::cut_short())));
                return Continue(());
            }
            return Break(outcome);
        }
        let outcome = setback.unwrap_or_else(|| self.account_of(&run));
        state.run = Some(run);
        Break(outcome)
    }

    /// A short wait is not worth a status write.
    fn account_of(&mut self, run: &Run) -> Outcome {
        if let (Some(objects), Some((_, since))) = (&run.awaited, &run.ending) {
            match QUIET_WAIT.checked_sub(since.elapsed()) {
                None => return Outcome::AwaitingHealth(format!("waiting for {objects}")),
                remaining => self.wake_after(remaining),
            }
        }
        running(&run.release, run.action())
    }
}
