//! Starts a run of Helm, and looks after it until it ends.

use std::ops::ControlFlow::{Break, Continue};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use manifest::{Digest, ObjectId};
use tokio::time::Instant;

use super::Releasing;
use super::clearance::{Intent, dropped};
use super::wish::Wish;
use crate::engine::Life;
use crate::guard::{self, Part};
use crate::helm::arguments::Command;
use crate::helm::gateway::Clearance;
use crate::helm::job::{Ending, Job, Order, Patience};
use crate::helm::revision::{Entry, Revision};
use crate::helm::{Action, Note, Release, ReleaseName, State, Waiter};
use crate::report::{Outcome, Phase};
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

/// All that tells one run from another.
struct Launch {
    command: Command,
    wish: Option<Arc<Wish>>,
    patience: Patience,
    clearance: Clearance,
    remedies: bool,
    new_objects: Vec<Entry>,
    secrets: Vec<String>,
}

impl Launch {
    fn of(
        action: Action,
        name: &ReleaseName,
        latest: Option<&Revision>,
        clearance: Clearance,
    ) -> Self {
        let hooks = latest
            .iter()
            .flat_map(|latest| &latest.entries)
            .filter(|entry| entry.is_hook());
        Self {
            command: Command {
                action,
                name: name.clone(),
                server_side: latest.is_none_or(|latest| latest.server_side),
                target: None,
            },
            clearance: Clearance {
                hooks: hooks.cloned().collect(),
                ..clearance
            },
            wish: None,
            patience: Patience::Helm,
            remedies: false,
            new_objects: Vec::new(),
            secrets: latest
                .map(|latest| latest.secrets.clone())
                .unwrap_or_default(),
        }
    }
}

fn running(release: &Release, action: Action) -> Outcome {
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

    pub(super) async fn start_release(
        &mut self,
        state: &mut Releasing,
        wish: &Arc<Wish>,
        action: Action,
    ) -> Flow<Outcome> {
        let release = &wish.release;
        self.await_retry(state)?;
        self.await_inputs(state).await?;
        if let Some(intent) = &state.held {
            self.clear(action, &release.name, intent).await?;
            state.may_define = Some(wish.inputs());
            state.held = None;
        }
        let mut launch = Launch::of(
            action,
            &release.name,
            state.latest().as_deref(),
            Clearance::default(),
        );
        launch.command.server_side = release
            .procedure(action)
            .server_side
            .unwrap_or(launch.command.server_side);
        launch.wish = Some(wish.clone());
        let procedure = release.procedure(action);
        let had_hooks = procedure.runs_hooks
            && (launch.clearance.hooks.iter())
                .any(|hook| hook.runs_at("pre", action) || hook.runs_at("post", action));
        launch.patience = match () {
            () if std::mem::take(&mut state.needs_helm_s_patience) => Patience::Helm,
            () if !self.unit.policy.health_rules.is_empty() => Patience::Unit,
            // Our rules for health are those of Helm's newer way to wait.
            () if had_hooks || procedure.waiter == Some(Waiter::Legacy) => Patience::Either,
            () => Patience::Unit,
        };
        let is_known = |latest: Arc<Revision>| {
            (self.memory.record.history.first())
                .is_some_and(|known| known.version == latest.facts().version)
        };
        if action == Action::Install || !state.latest().is_some_and(is_known) {
            self.memory.record.history.clear();
        }
        let record = &mut self.memory.record;
        let latest = state.latest().map(|latest| latest.facts().clone());
        let deployed = latest
            .filter(|latest| latest.status == "deployed")
            .map(|latest| latest.version);
        if deployed.is_some()
            && record
                .history
                .first()
                .is_none_or(|known| !known.has_failed_test())
        {
            state.earlier_edits = Some(record.edit_digests.clone());
        }
        state.deployed_before = deployed.or(state
            .observed
            .as_ref()
            .and_then(|seen| seen.earlier_deployed()));
        (record.last_action, record.tested, record.remediated) = (Some(action), None, None);
        self.launch(state, release, launch).await
    }

    /// Goes on at once if the release has no tests.
    pub(super) async fn start_tests(
        &mut self,
        state: &mut Releasing,
        release: &Arc<Release>,
    ) -> Flow {
        let latest = state.latest();
        if latest.as_ref().is_none_or(|latest| latest.tests.is_empty()) {
            self.note_tests(release, latest.as_deref(), Ok(()));
            return Continue(());
        }
        self.await_retry(state)?;
        let launch = Launch::of(
            Action::Test,
            &release.name,
            latest.as_deref(),
            Clearance::default(),
        );
        self.launch(state, release, launch).await.map_continue(drop)
    }

    pub(super) async fn start_rollback(
        &mut self,
        state: &mut Releasing,
        wish: &Arc<Wish>,
        number: u32,
    ) -> Flow<Outcome> {
        let (release, name) = (&wish.release, &wish.release.name);
        let (Some((target, mut objects)), Some(latest)) =
            (self.read_revision(name, number).await?, state.latest())
        else {
            return self.start_release(state, wish, Action::Upgrade).await;
        };
        let before = self.place_entries(&latest.entries, &name.namespace).await?;
        let after = self.place_entries(&target.entries, &name.namespace).await?;
        let new_objects = self
            .absent_among(&after, release.rollback.cleans_up)
            .await?;
        objects.retain(|it| ObjectId::of(&it.value).is_some_and(|id| guard::is_safeguard(&id)));
        let intent = Intent {
            inputs: Digest::of(number.to_string()),
            deletes: dropped(before, &after),
            writes: self
                .writes_between(name, (&[], &objects), Digest::default(), &[])
                .await?,
            ..Intent::default()
        };
        let clearance = self.clear(Action::Rollback, name, &intent).await?;
        let mut launch = Launch::of(Action::Rollback, name, Some(&target), clearance);
        launch.command.server_side = release.rollback.server_side.unwrap_or(target.server_side);
        (launch.command.target, launch.new_objects) = (Some(number), new_objects);
        let ignores_tests = release.upgrade.ignores_test_failures;
        self.memory.record.shorten_history(true, ignores_tests);
        self.launch(state, release, launch).await
    }

    pub(super) async fn start_uninstall(
        &mut self,
        state: &mut Releasing,
        release: &Arc<Release>,
        remedies: bool,
    ) -> Flow<Outcome> {
        let (Some(latest), Some(name)) = (
            state.latest(),
            state.storage.as_ref().map(|s| s.name.clone()),
        ) else {
            return Break(Outcome::Pending);
        };
        let record = &self.memory.record;
        let has_failed = |note: &Option<Note>| {
            note.as_ref()
                .is_some_and(|note| (note.action, note.state) == (Action::Uninstall, State::Failed))
        };
        if has_failed(&record.released) || has_failed(&record.remediated) {
            self.await_retry(state)?;
        }
        let intent = Intent {
            deletes: self.place_entries(&latest.entries, &name.namespace).await?,
            sequel: (!remedies && !self.unit.deleting)
                .then(|| format!("then install the release {}", release.name)),
            ..Intent::default()
        };
        let clearance = self.clear(Action::Uninstall, &name, &intent).await?;
        let mut launch = Launch::of(Action::Uninstall, &name, Some(&latest), clearance);
        launch.remedies = remedies;
        self.launch(state, release, launch).await
    }

    /// Those that do not exist yet, if that is `asked`.
    pub(super) async fn absent_among(
        &mut self,
        entries: &[Entry],
        asked: bool,
    ) -> Flow<Vec<Entry>> {
        let tracked = self
            .track_entries(if asked { entries } else { &[] })
            .await?;
        let absent = tracked
            .into_iter()
            .filter(|entry| self.objects.live(&entry.id).seen().is_none());
        Continue(absent.cloned().collect())
    }

    fn await_retry(&mut self, state: &Releasing) -> Flow {
        if state.retry.is_due(Instant::now()) {
            return Continue(());
        }
        self.wake_at(state.retry.until);
        let message = self
            .memory
            .record
            .summary()
            .map(|note| note.message.clone());
        Break(Outcome::Failed(Phase::Release, message.unwrap_or_default()))
    }

    /// The record is stored first, so that deleting the unit would find the release.
    async fn launch(
        &mut self,
        state: &mut Releasing,
        release: &Arc<Release>,
        launch: Launch,
    ) -> Flow<Outcome> {
        if *self.shared.life.borrow() == Life::Stopping {
            return Break(Outcome::Pending);
        }
        let outcome = running(release, launch.command.action);
        state.applied_by_helm.clear();
        self.memory.record.running = Some(launch.command.action);
        self.save_first(outcome.clone()).await?;
        let order = Order {
            unit: self.unit.clone(),
            release: release.clone(),
            command: launch.command.clone(),
            input: (launch.wish.as_ref()).map(|wish| (wish.chart.clone(), wish.values.clone())),
            patience: launch.patience,
            clearance: launch.clearance,
            withholds_definitions: self.hearing(Part::Run).minds_writes()
                && state.may_define != launch.wish.as_ref().map(|wish| wish.inputs()),
        };
        let job = Job::start(self.shared, &self.api, self.waker, order);

        state.run = Some(Box::new(Run {
            job,
            command: launch.command,
            release: release.clone(),
            wish: launch.wish,
            before: state.latest(),
            remedies: launch.remedies,
            has_hooks: None,
            objects: Vec::new(),
            ending: None,
            awaited: None,
            is_judged: false,
            refusal: None,
            new_objects: launch.new_objects,
            secrets: launch.secrets,
        }));
        Break(outcome)
    }
}
