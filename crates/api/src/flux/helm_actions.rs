//! The parts of a HelmRelease that say how to carry out each of Helm's actions.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::INTERVAL_PATTERN;
use crate::{Duration, is_default};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HelmInstall {
    /// The limit for each hook and each wait. The default is the release's.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(pattern(INTERVAL_PATTERN))]
    pub timeout: Option<Duration>,
    /// Whether a failure is undone or only tried again.
    #[serde(default, skip_serializing_if = "is_default")]
    pub strategy: Option<FailureStrategy>,
    /// How often to uninstall and try again.
    #[serde(default, skip_serializing_if = "is_default")]
    pub remediation: Option<InstallRemediation>,
    /// Fails on an object that exists and is not of this release.
    #[serde(default, skip_serializing_if = "is_default")]
    pub disable_take_ownership: bool,
    /// Waits only for hooks.
    #[serde(default, skip_serializing_if = "is_default")]
    pub disable_wait: bool,
    /// Does not wait for Jobs to finish.
    #[serde(default, skip_serializing_if = "is_default")]
    pub disable_wait_for_jobs: bool,
    /// Runs no hooks.
    #[serde(default, skip_serializing_if = "is_default")]
    pub disable_hooks: bool,
    /// Has no effect: the server validates every object.
    #[serde(
        rename = "disableOpenAPIValidation",
        default,
        skip_serializing_if = "is_default"
    )]
    pub disable_open_api_validation: bool,
    /// Does not check the values against the chart's schema.
    #[serde(default, skip_serializing_if = "is_default")]
    pub disable_schema_validation: bool,
    /// Installs even if an uninstalled release has left its history.
    #[serde(default, skip_serializing_if = "is_default")]
    pub replace: bool,
    /// The old spelling of `crds: Skip`.
    #[serde(rename = "skipCRDs", default, skip_serializing_if = "is_default")]
    pub skip_crds: bool,
    /// What to do with the chart's `crds` directory. The default is `Create`.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("enum" = ["Skip", "Create", "CreateReplace"]))]
    pub crds: Option<String>,
    /// Creates `targetNamespace`. It is not deleted with the release.
    #[serde(default, skip_serializing_if = "is_default")]
    pub create_namespace: bool,
    /// Whether objects are applied on the server, which is the default.
    #[serde(default, skip_serializing_if = "is_default")]
    pub server_side_apply: Option<bool>,

    /// Fields of a newer Flux, which arrive when its CRD is installed in place of ours.
    #[serde(flatten)]
    #[schemars(skip)]
    pub unknown: BTreeMap<String, Value>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HelmUpgrade {
    /// The limit for each hook and each wait. The default is the release's.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(pattern(INTERVAL_PATTERN))]
    pub timeout: Option<Duration>,
    /// Whether a failure is undone or only tried again.
    #[serde(default, skip_serializing_if = "is_default")]
    pub strategy: Option<FailureStrategy>,
    /// How to undo a failure, and how often to try again.
    #[serde(default, skip_serializing_if = "is_default")]
    pub remediation: Option<UpgradeRemediation>,
    /// Fails on an object that exists and is not of this release.
    #[serde(default, skip_serializing_if = "is_default")]
    pub disable_take_ownership: bool,
    /// Waits only for hooks.
    #[serde(default, skip_serializing_if = "is_default")]
    pub disable_wait: bool,
    /// Does not wait for Jobs to finish.
    #[serde(default, skip_serializing_if = "is_default")]
    pub disable_wait_for_jobs: bool,
    /// Runs no hooks.
    #[serde(default, skip_serializing_if = "is_default")]
    pub disable_hooks: bool,
    /// Has no effect: the server validates every object.
    #[serde(
        rename = "disableOpenAPIValidation",
        default,
        skip_serializing_if = "is_default"
    )]
    pub disable_open_api_validation: bool,
    /// Does not check the values against the chart's schema.
    #[serde(default, skip_serializing_if = "is_default")]
    pub disable_schema_validation: bool,
    /// Replaces objects and does not patch them, unless they are applied on the server.
    #[serde(default, skip_serializing_if = "is_default")]
    pub force: bool,
    /// Starts from the values of the revision before.
    #[serde(default, skip_serializing_if = "is_default")]
    pub preserve_values: bool,
    /// After a failure, deletes the objects that it created.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cleanup_on_fail: bool,
    /// What to do with the chart's `crds` directory. The default is `Skip`.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("enum" = ["Skip", "Create", "CreateReplace"]))]
    pub crds: Option<String>,
    /// Whether objects are applied on the server. The default, `auto`, is as before.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("enum" = ["enabled", "disabled", "auto"]))]
    pub server_side_apply: Option<String>,
    /// Whether a chart of another name is an upgrade. The default is to uninstall first.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("enum" = ["InPlaceUpdate", "Reinstall"]))]
    pub chart_name_change_strategy: Option<String>,

    /// Fields of a newer Flux, which arrive when its CRD is installed in place of ours.
    #[serde(flatten)]
    #[schemars(skip)]
    pub unknown: BTreeMap<String, Value>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!has(self.retryInterval) || self.name == 'RetryOnFailure'",
    "message": "retryInterval needs the name RetryOnFailure",
}]))]
pub struct FailureStrategy {
    /// `RetryOnFailure` leaves a failure in place, and ignores `remediation`.
    #[schemars(extend("enum" = ["RemediateOnFailure", "RetryOnFailure"]))]
    pub name: String,
    /// The time before it upgrades again. The default is five minutes.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(pattern(INTERVAL_PATTERN))]
    pub retry_interval: Option<Duration>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct InstallRemediation {
    /// How often to try again. A negative number is without end.
    #[serde(default, skip_serializing_if = "is_default")]
    pub retries: i64,
    /// Does not undo a release whose tests fail. The default is `test.ignoreFailures`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ignore_test_failures: Option<bool>,
    /// Also uninstalls after the last try.
    #[serde(default, skip_serializing_if = "is_default")]
    pub remediate_last_failure: Option<bool>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct UpgradeRemediation {
    /// How often to try again. A negative number is without end.
    #[serde(default, skip_serializing_if = "is_default")]
    pub retries: i64,
    /// Does not undo a release whose tests fail. The default is `test.ignoreFailures`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ignore_test_failures: Option<bool>,
    /// Also undoes the last try. That is the default if there are retries.
    #[serde(default, skip_serializing_if = "is_default")]
    pub remediate_last_failure: Option<bool>,
    /// How a failure is undone. The default is `rollback`.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("enum" = ["rollback", "uninstall"]))]
    pub strategy: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HelmTest {
    /// Runs the tests after each install and upgrade.
    #[serde(default, skip_serializing_if = "is_default")]
    pub enable: bool,
    /// The limit for each hook and each wait. The default is the release's.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(pattern(INTERVAL_PATTERN))]
    pub timeout: Option<Duration>,
    /// The release is ready even if a test fails.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ignore_failures: bool,
    /// The tests to run or leave out.
    #[serde(default, skip_serializing_if = "is_default")]
    pub filters: Vec<TestFilter>,

    /// Fields of a newer Flux, which arrive when its CRD is installed in place of ours.
    #[serde(flatten)]
    #[schemars(skip)]
    pub unknown: BTreeMap<String, Value>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TestFilter {
    /// The name of the test's object.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
    /// Leaves it out.
    #[serde(default, skip_serializing_if = "is_default")]
    pub exclude: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HelmRollback {
    /// The limit for each hook and each wait. The default is the release's.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(pattern(INTERVAL_PATTERN))]
    pub timeout: Option<Duration>,
    /// Waits only for hooks.
    #[serde(default, skip_serializing_if = "is_default")]
    pub disable_wait: bool,
    /// Does not wait for Jobs to finish.
    #[serde(default, skip_serializing_if = "is_default")]
    pub disable_wait_for_jobs: bool,
    /// Runs no hooks.
    #[serde(default, skip_serializing_if = "is_default")]
    pub disable_hooks: bool,
    /// Has no effect: Helm no longer restarts pods.
    #[serde(default, skip_serializing_if = "is_default")]
    pub recreate: bool,
    /// Replaces objects and does not patch them, unless they are applied on the server.
    #[serde(default, skip_serializing_if = "is_default")]
    pub force: bool,
    /// After a failure, deletes the objects that it created.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cleanup_on_fail: bool,
    /// Whether objects are applied on the server. The default, `auto`, is as before.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("enum" = ["enabled", "disabled", "auto"]))]
    pub server_side_apply: Option<String>,

    /// Fields of a newer Flux, which arrive when its CRD is installed in place of ours.
    #[serde(flatten)]
    #[schemars(skip)]
    pub unknown: BTreeMap<String, Value>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HelmUninstall {
    /// The limit for each hook and each wait. The default is the release's.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(pattern(INTERVAL_PATTERN))]
    pub timeout: Option<Duration>,
    /// Runs no hooks.
    #[serde(default, skip_serializing_if = "is_default")]
    pub disable_hooks: bool,
    /// Leaves Helm's Secrets.
    #[serde(default, skip_serializing_if = "is_default")]
    pub keep_history: bool,
    /// Waits only for hooks.
    #[serde(default, skip_serializing_if = "is_default")]
    pub disable_wait: bool,
    /// What becomes of the objects that the deleted ones own.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("enum" = ["background", "foreground", "orphan"], "default" = "background"))]
    pub deletion_propagation: Option<String>,

    /// Fields of a newer Flux, which arrive when its CRD is installed in place of ours.
    #[serde(flatten)]
    #[schemars(skip)]
    pub unknown: BTreeMap<String, Value>,
}
