//! Fills in Flux's defaults for each of Helm's actions.

use std::time::Duration;

use api::flux::{FailureStrategy, HelmReleaseSpec, HelmTest};
use engine::helm::{Definitions, Procedure, Recovery, Release, Removal, Tests, Waiter};

use crate::flux::Settings;
use crate::spec::filled;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(300);
const DEFAULT_RETRY: Duration = Duration::from_secs(300);
const DEFAULT_HISTORY: i64 = 5;

struct Defaults<'a> {
    timeout: Duration,
    waiter: Waiter,
    test: HelmTest,
    settings: &'a Settings,
}

/// A release with only its actions set.
pub fn lower(spec: &HelmReleaseSpec, settings: &Settings) -> Release {
    let defaults = Defaults {
        timeout: spec
            .timeout
            .as_ref()
            .map_or(DEFAULT_TIMEOUT, api::Duration::get),
        waiter: match spec.wait_strategy.as_ref().map(|strategy| &*strategy.name) {
            Some("legacy") => Waiter::Legacy,
            None if settings.helm_3_defaults => Waiter::Legacy,
            _ => Waiter::Status,
        },
        test: spec.test.clone().unwrap_or_default(),
        settings,
    };
    let install = spec.install.clone().unwrap_or_default();
    let upgrade = spec.upgrade.clone().unwrap_or_default();
    let rollback = spec.rollback.clone().unwrap_or_default();
    let uninstall = spec.uninstall.clone().unwrap_or_default();
    Release {
        install: defaults.install(&install),
        upgrade: defaults.upgrade(&upgrade),
        rollback: Procedure {
            waits_for_jobs: !rollback.disable_wait_for_jobs,
            server_side: server_side(&rollback.server_side_apply),
            replaces_objects: rollback.force,
            cleans_up: rollback.cleanup_on_fail,
            ..defaults.procedure(
                &rollback.timeout,
                rollback.disable_wait,
                rollback.disable_hooks,
            )
        },
        uninstall: defaults.procedure(
            &uninstall.timeout,
            uninstall.disable_wait,
            uninstall.disable_hooks,
        ),
        removal: Removal {
            keeps_history: uninstall.keep_history,
            cascade: filled(&uninstall.deletion_propagation)
                .unwrap_or("background")
                .to_owned(),
        },
        tests: defaults.tests(),
        max_history: spec
            .max_history
            .unwrap_or(DEFAULT_HISTORY)
            .try_into()
            .unwrap_or(0),
        creates_namespace: install.create_namespace && filled(&spec.target_namespace).is_some(),
        reuses_name: install.replace,
        keeps_values: upgrade.preserve_values,
        reinstalls_other_chart: filled(&upgrade.chart_name_change_strategy)
            != Some("InPlaceUpdate"),
        resolves_hosts: settings.dns_lookups,
        ..Release::default()
    }
}

impl Defaults<'_> {
    fn procedure(
        &self,
        timeout: &Option<api::Duration>,
        no_wait: bool,
        no_hooks: bool,
    ) -> Procedure {
        Procedure {
            timeout: timeout.as_ref().map_or(self.timeout, api::Duration::get),
            waiter: (!no_wait).then_some(self.waiter),
            runs_hooks: !no_hooks,
            ..Procedure::default()
        }
    }

    fn install(&self, install: &api::flux::HelmInstall) -> Procedure {
        let remediation = install.remediation.clone().unwrap_or_default();
        let definitions = if install.skip_crds {
            Definitions::Skip
        } else {
            Definitions::Create
        };
        Procedure {
            waits_for_jobs: !install.disable_wait_for_jobs,
            server_side: Some(
                install
                    .server_side_apply
                    .unwrap_or(!self.settings.helm_3_defaults),
            ),
            takes_ownership: !install.disable_take_ownership,
            checks_values: !install.disable_schema_validation,
            definitions: definitions_policy(&install.crds).unwrap_or(definitions),
            recovery: self
                .retry(&install.strategy)
                .unwrap_or(Recovery::Remediate {
                    retries: remediation.retries.try_into().ok(),
                    last_failure_too: remediation.remediate_last_failure.unwrap_or(false),
                    uninstalls: true,
                }),
            ignores_test_failures: remediation
                .ignore_test_failures
                .unwrap_or(self.test.ignore_failures),
            ..self.procedure(
                &install.timeout,
                install.disable_wait,
                install.disable_hooks,
            )
        }
    }

    fn upgrade(&self, upgrade: &api::flux::HelmUpgrade) -> Procedure {
        let remediation = upgrade.remediation.clone().unwrap_or_default();
        Procedure {
            waits_for_jobs: !upgrade.disable_wait_for_jobs,
            server_side: server_side(&upgrade.server_side_apply),
            takes_ownership: !upgrade.disable_take_ownership,
            checks_values: !upgrade.disable_schema_validation,
            replaces_objects: upgrade.force,
            cleans_up: upgrade.cleanup_on_fail,
            definitions: definitions_policy(&upgrade.crds).unwrap_or(Definitions::Skip),
            recovery: self
                .retry(&upgrade.strategy)
                .unwrap_or(Recovery::Remediate {
                    retries: remediation.retries.try_into().ok(),
                    last_failure_too: remediation
                        .remediate_last_failure
                        .unwrap_or(remediation.retries > 0),
                    uninstalls: filled(&remediation.strategy) == Some("uninstall"),
                }),
            ignores_test_failures: remediation
                .ignore_test_failures
                .unwrap_or(self.test.ignore_failures),
            ..self.procedure(
                &upgrade.timeout,
                upgrade.disable_wait,
                upgrade.disable_hooks,
            )
        }
    }

    fn retry(&self, strategy: &Option<FailureStrategy>) -> Option<Recovery> {
        let delay = match strategy {
            None => self.settings.retries_by_default.then_some(DEFAULT_RETRY),
            Some(strategy) => (strategy.name == "RetryOnFailure").then(|| {
                strategy
                    .retry_interval
                    .as_ref()
                    .map_or(DEFAULT_RETRY, crate::spec::period)
            }),
        };
        delay.map(Recovery::Retry)
    }

    fn tests(&self) -> Option<Tests> {
        let named = |exclude: bool| {
            let filters = self
                .test
                .filters
                .iter()
                .filter(|filter| filter.exclude == exclude);
            filters.map(|filter| filter.name.clone()).collect()
        };
        self.test.enable.then(|| Tests {
            timeout: self
                .test
                .timeout
                .as_ref()
                .map_or(self.timeout, api::Duration::get),
            only: named(false),
            except: named(true),
            ignores_failures: self.test.ignore_failures,
        })
    }
}

fn server_side(mode: &Option<String>) -> Option<bool> {
    filled(mode)
        .filter(|mode| *mode != "auto")
        .map(|mode| mode == "enabled")
}

fn definitions_policy(policy: &Option<String>) -> Option<Definitions> {
    Some(match filled(policy)? {
        "Create" => Definitions::Create,
        "CreateReplace" => Definitions::Replace,
        _ => Definitions::Skip,
    })
}
