//! Starts a run of Helm.

use std::ops::ControlFlow::{Break, Continue};
use std::sync::Arc;

use manifest::{Digest, ObjectId};
use tokio::time::Instant;

use super::Releasing;
use super::clearance::{Intent, dropped};
use super::run::{Run, running};
use super::wish::Wish;
use crate::engine::Life;
use crate::guard::{self, Part};
use crate::helm::arguments::Command;
use crate::helm::gateway::Clearance;
use crate::helm::job::{Job, Order, Patience};
use crate::helm::revision::{Entry, Revision};
use crate::helm::{Action, Note, Release, ReleaseName, State, Waiter};
use crate::report::{Outcome, Phase};
use crate::worker::pass::{Flow, Pass};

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

impl Pass<'_> {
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
        let known = [&before[..], &after].concat();
        let strays = self.strays(state, name, &known).await?;
        let intent = Intent {
            inputs: Digest::of(number.to_string()),
            deletes: [dropped(before, &after), strays].concat(),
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
        let mut deletes = self.place_entries(&latest.entries, &name.namespace).await?;
        self.require_served(&deletes).await?;
        deletes.extend(self.strays(state, &name, &deletes).await?);
        let intent = Intent {
            deletes,
            sequel: (!remedies && !self.unit.deleting)
                .then(|| format!("then install the release {}", release.name)),
            ..Intent::default()
        };
        let clearance = self.clear(Action::Uninstall, &name, &intent).await?;
        let mut launch = Launch::of(Action::Uninstall, &name, Some(&latest), clearance);
        launch.remedies = remedies;
        self.launch(state, release, launch).await
    }

    /// Helm would run the hooks, delete nothing, and fail without saying why.
    async fn require_served(&mut self, entries: &[Entry]) -> Flow {
        for Entry { id, version, .. } in entries.iter().filter(|entry| !entry.kept) {
            let discovery = &self.shared.cluster_of(self.unit).discovery;
            let cause = match discovery.at_version(&id.kind, version).await {
                Ok(Some(_)) => continue,
                Ok(None) => format!(
                    "the cluster has no kind {} in {}, and Helm asks by that version alone; serve it again, or correct the stored manifest",
                    id.kind.kind,
                    id.kind.api_version(version),
                ),
                Err(error) => error.to_string(),
            };
            return Break(self.fail_for_now(Phase::Prune, format!("cannot delete {id}: {cause}")));
        }
        Continue(())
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
