//! What a unit remembers of its release, beyond what Helm stores. Its dialect keeps it in status.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use manifest::ObjectId;
use serde::{Deserialize, Serialize};

use super::ReleaseName;

const LONGEST_HISTORY: usize = 5;

/// As JSON it has what an Application stores: the rest is Flux's alone, or is found anew.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Record {
    /// The source that the unit has made.
    #[serde(skip)]
    pub own_source: Option<ObjectId>,
    /// Set before Helm first runs.
    pub storage: Option<String>,
    /// Latest first, back to the one that a rollback would go to.
    pub history: Vec<Snapshot>,
    /// The edits that the latest revision was made with.
    pub edit_digests: [Option<String>; 2],
    #[serde(skip)]
    pub attempt: Attempt,
    /// The last install or upgrade, and how long it took.
    pub last_action: Option<Action>,
    #[serde(skip)]
    pub took: Option<Duration>,
    /// Counted since the attempt last changed.
    #[serde(skip)]
    pub failures: Failures,
    pub handled_force: Option<String>,
    pub handled_reset: Option<String>,

    #[serde(skip)]
    pub running: Option<Action>,
    pub released: Option<Note>,
    pub tested: Option<Note>,
    /// The unit is ready only if the tests have passed.
    #[serde(skip)]
    pub needs_tests: bool,
    pub remediated: Option<Note>,
    #[serde(skip)]
    pub drift: Drift,
}

/// What the unit last tried to release.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Attempt {
    pub generation: i64,
    pub chart_version: String,
    pub chart_digest: Option<String>,
    pub values_digest: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Failures {
    pub all: u32,
    /// These two leave out a failure that made no revision, since it left nothing to undo.
    pub install: u32,
    pub upgrade: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Action {
    Install,
    Upgrade,
    Test,
    Rollback,
    Uninstall,
    /// Marks a revision that was left pending as failed.
    Unlock,
}

/// How an action went.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Note {
    pub action: Action,
    pub state: State,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum State {
    /// For its turn, or for its objects to be healthy.
    Waiting,
    Succeeded,
    Failed,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Drift {
    #[default]
    Unchecked,
    None,
    Found(String),
}

/// One revision. Times are in RFC 3339.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Snapshot {
    pub digest: String,
    pub name: String,
    pub namespace: String,
    pub version: u32,
    /// In Helm's words.
    pub status: String,
    pub action: Option<String>,
    pub chart_name: String,
    pub chart_version: String,
    pub app_version: Option<String>,
    pub config_digest: String,
    pub oci_digest: Option<String>,
    pub first_deployed: String,
    pub last_deployed: String,
    pub deleted: Option<String>,
    /// Present once the tests have run.
    pub test_hooks: Option<BTreeMap<String, TestRun>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct TestRun {
    pub last_started: Option<String>,
    pub last_completed: Option<String>,
    pub phase: Option<String>,
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Install => "install",
            Self::Upgrade => "upgrade",
            Self::Test => "test",
            Self::Rollback => "rollback",
            Self::Uninstall => "uninstall",
            Self::Unlock => "unlock",
        })
    }
}

impl fmt::Display for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "release {}/{}.v{} with chart {}@{}",
            self.namespace, self.name, self.version, self.chart_name, self.chart_version
        )
    }
}

impl Snapshot {
    pub(crate) fn has_failed_test(&self) -> bool {
        let mut runs = self.test_hooks.iter().flat_map(BTreeMap::values);
        runs.any(|run| run.phase.as_deref() == Some("Failed"))
    }
}

impl Failures {
    pub(crate) fn of(self, action: Action) -> u32 {
        match action {
            Action::Install => self.install,
            _ => self.upgrade,
        }
    }

    pub(crate) fn count_against(&mut self, action: Action) {
        match action {
            Action::Install => self.install += 1,
            _ => self.upgrade += 1,
        }
    }
}

impl Note {
    pub(crate) fn new(action: Action, state: State, message: String) -> Option<Self> {
        Some(Self {
            action,
            state,
            message,
        })
    }
}

impl Record {
    /// The note that says most about the release as it stands.
    pub fn summary(&self) -> Option<&Note> {
        let released = self.released.as_ref();
        let good = released.is_none_or(|note| note.state == State::Succeeded);
        let tested = self.tested.as_ref().filter(|_| good && self.needs_tests);
        self.remediated.as_ref().or(tested).or(released)
    }

    /// Helm has left the wait for the latest revision to us.
    pub(crate) fn awaits_health(&self) -> bool {
        self.released
            .as_ref()
            .is_some_and(|note| note.state == State::Waiting)
    }

    /// The name that the release has, which a new spec may no longer give it.
    pub(crate) fn installed_as(&self) -> Option<ReleaseName> {
        let latest = self.history.first()?;
        Some(ReleaseName {
            name: latest.name.as_str().into(),
            namespace: latest.namespace.as_str().into(),
            storage: self.storage.as_deref()?.into(),
        })
    }

    /// Makes it the latest. What only we know of that revision carries over.
    pub(crate) fn enter(&mut self, mut snapshot: Snapshot) {
        let known = self.history.first().filter(|known| {
            (known.version, &known.last_deployed) == (snapshot.version, &snapshot.last_deployed)
        });
        if let Some(known) = known {
            snapshot.action = snapshot.action.or(known.action.clone());
            snapshot.test_hooks = snapshot.test_hooks.or(known.test_hooks.clone());
        }
        self.history
            .retain(|known| known.version < snapshot.version);
        self.history.insert(0, snapshot);
    }

    /// The place in the history of the last good revision before the latest.
    pub(crate) fn fallback(&self, ignores_tests: bool) -> Option<usize> {
        (1..self.history.len()).find(|index| {
            let earlier = &self.history[*index];
            matches!(&*earlier.status, "deployed" | "superseded")
                && (ignores_tests || !earlier.has_failed_test())
        })
    }

    pub(crate) fn shorten_history(&mut self, rolls_back: bool, ignores_tests: bool) {
        let fallback = self.fallback(ignores_tests).filter(|_| rolls_back);
        self.history
            .truncate(fallback.map_or(LONGEST_HISTORY, |index| index + 1));
    }

    /// Keeps only what is not about one release.
    pub(crate) fn start_over(&mut self) {
        *self = Self {
            own_source: self.own_source.take(),
            handled_force: self.handled_force.take(),
            handled_reset: self.handled_reset.take(),
            ..Self::default()
        };
    }
}
