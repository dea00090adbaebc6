//! A Helm release as a unit wants it, in no dialect's words.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use render::helm::{Edits, ValuesRecipe};
use serde_json::Value;

use super::Action;

#[derive(Clone, Default, PartialEq)]
pub struct Release {
    pub name: ReleaseName,
    /// The unit's source, if the unit is to make that object itself.
    pub own_source: Option<Value>,
    /// Finds the chart and the values in the unit's sources, in place of the next two fields.
    pub application: Option<render::argo::Application>,
    pub chart_digest: ChartDigest,
    pub values: ValuesRecipe,
    pub edits: Edits,
    /// Stand for `edits` in the record. A change calls for an upgrade.
    pub edit_digests: [Option<String>; 2],

    pub install: Procedure,
    pub upgrade: Procedure,
    pub rollback: Procedure,
    pub uninstall: Procedure,
    pub removal: Removal,
    pub tests: Option<Tests>,
    pub drift: DriftMode,
    /// How many revisions Helm keeps. Zero is all.
    pub max_history: u32,
    pub creates_namespace: bool,
    /// Install even if an uninstalled release has left its history.
    pub reuses_name: bool,
    /// An upgrade starts from the values of the revision before it.
    pub keeps_values: bool,
    /// A chart of another name is uninstalled first.
    pub reinstalls_other_chart: bool,
    /// Templates may look up host names.
    pub resolves_hosts: bool,

    /// A new value asks for an upgrade, whatever the state.
    pub force_request: Option<String>,
    /// A new value asks for the failures to be forgotten.
    pub reset_request: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ReleaseName {
    pub name: Arc<str>,
    /// Where its objects go.
    pub namespace: Arc<str>,
    /// The namespace of its Secrets.
    pub storage: Arc<str>,
}

impl fmt::Display for ReleaseName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

/// What to do with the digest in a revision such as `1.2.3@sha256:…`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ChartDigest {
    #[default]
    Ignored,
    Recorded,
    /// It also joins the chart's version, so that a moved tag is an upgrade.
    InVersion,
}

/// How to carry out one action. Each reads the fields that Helm has for it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Procedure {
    pub timeout: Duration,
    /// Without one, only hooks are waited for.
    pub waiter: Option<Waiter>,
    pub waits_for_jobs: bool,
    pub runs_hooks: bool,
    /// `None` is as the release did before.
    pub server_side: Option<bool>,
    pub takes_ownership: bool,
    pub checks_values: bool,
    /// Replace objects and do not patch them. Server-side apply cannot.
    pub replaces_objects: bool,
    /// If it fails, delete what it created.
    pub cleans_up: bool,
    pub definitions: Definitions,
    pub recovery: Recovery,
    pub ignores_test_failures: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Waiter {
    Status,
    /// Helm 3's rules.
    Legacy,
}

/// What to do with the `crds` directory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Definitions {
    #[default]
    Skip,
    Create,
    Replace,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Recovery {
    /// Leave the failure in place, and upgrade again after this time.
    Retry(Duration),
    /// Undo the failure before each further try.
    Remediate {
        /// `None` is without end.
        retries: Option<u32>,
        last_failure_too: bool,
        /// Otherwise by a rollback.
        uninstalls: bool,
    },
}

impl Default for Recovery {
    fn default() -> Self {
        Self::Remediate {
            retries: Some(0),
            last_failure_too: false,
            uninstalls: false,
        }
    }
}

impl Recovery {
    pub(crate) fn is_spent_by(self, failures: u32) -> bool {
        matches!(self, Self::Remediate { retries: Some(retries), .. } if failures > retries)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Removal {
    pub keeps_history: bool,
    /// `background`, `foreground` or `orphan`.
    pub cascade: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tests {
    pub timeout: Duration,
    /// The names of the tests to run. Empty is all.
    pub only: Vec<String>,
    pub except: Vec<String>,
    /// The release is ready even if they fail. A procedure says whether it is then undone.
    pub ignores_failures: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum DriftMode {
    #[default]
    Ignore,
    Report,
    Correct,
}

impl Release {
    /// Tests and unlocking go by the upgrade's.
    pub(crate) fn procedure(&self, action: Action) -> &Procedure {
        match action {
            Action::Install => &self.install,
            Action::Upgrade | Action::Test | Action::Unlock => &self.upgrade,
            Action::Rollback => &self.rollback,
            Action::Uninstall => &self.uninstall,
        }
    }

    pub(crate) fn timeout(&self, action: Action) -> Duration {
        match (action, &self.tests) {
            (Action::Test, Some(tests)) => tests.timeout,
            _ => self.procedure(action).timeout,
        }
    }

    /// `last` is the last install or upgrade.
    pub(crate) fn ignores_test_failures(&self, last: Option<Action>) -> bool {
        match last {
            Some(action) => self.procedure(action).ignores_test_failures,
            None => self
                .tests
                .as_ref()
                .is_none_or(|tests| tests.ignores_failures),
        }
    }
}
