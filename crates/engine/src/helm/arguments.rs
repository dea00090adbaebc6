//! The command line of one run of Helm. Text from a resource is always the value of an option.

use super::{Action, Release, ReleaseName, Waiter};

pub const CHART_FILE: &str = "./chart.tgz";
pub const PLUGIN: &str = "hawser";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Waiting,
    /// Helm waits for nothing else.
    HooksOnly,
    /// Prints the release as JSON, with no post-renderer.
    PlainDryRun,
}

#[derive(Clone)]
pub struct Command {
    pub action: Action,
    pub name: ReleaseName,
    /// How the objects are applied, with "as before" settled.
    pub server_side: bool,
    /// The revision to roll back to.
    pub target: Option<u32>,
}

impl Command {
    pub fn renders(&self) -> bool {
        matches!(self.action, Action::Install | Action::Upgrade)
    }

    /// `sets` are expressions for `--set`.
    pub fn arguments(&self, release: &Release, mode: Mode, sets: &[String]) -> Vec<String> {
        let procedure = release.procedure(self.action);
        let is = |action| self.action == action;
        let applies = self.renders() || is(Action::Rollback);
        let waiter = match procedure.waiter.filter(|_| mode == Mode::Waiting) {
            Some(Waiter::Status) => "watcher",
            Some(Waiter::Legacy) => "legacy",
            None => "hookOnly",
        };
        let is_dry = mode == Mode::PlainDryRun;
        let revises = is(Action::Upgrade) || is(Action::Rollback);
        let options = [
            (true, format!("--namespace={}", self.name.namespace)),
            (
                true,
                format!("--timeout={}ms", release.timeout(self.action).as_millis()),
            ),
            (!is(Action::Test), format!("--wait={waiter}")),
            (applies, format!("--server-side={}", self.server_side)),
            (revises, format!("--history-max={}", release.max_history)),
            (
                self.renders() && !is_dry,
                format!("--post-renderer={PLUGIN}"),
            ),
            (
                is(Action::Uninstall),
                format!("--cascade={}", release.removal.cascade),
            ),
        ];
        let switches = [
            (!is(Action::Test) && !procedure.runs_hooks, "--no-hooks"),
            (
                applies && waiter != "hookOnly" && procedure.waits_for_jobs,
                "--wait-for-jobs",
            ),
            (applies && self.server_side, "--force-conflicts"),
            (
                revises && procedure.replaces_objects && !self.server_side,
                "--force-replace",
            ),
            (is_dry, "--dry-run=server"),
            (is_dry, "--output=json"),
            (self.renders(), "--values=-"),
            (self.renders(), "--skip-crds"),
            // Helm leaves validation to any server that can do it, but would still spend more
            // than half of its time reading the schema.
            (self.renders(), "--disable-openapi-validation"),
            (
                self.renders() && procedure.takes_ownership,
                "--take-ownership",
            ),
            (
                self.renders() && !procedure.checks_values,
                "--skip-schema-validation",
            ),
            (self.renders() && release.resolves_hosts, "--enable-dns"),
            (
                is(Action::Install) && release.creates_namespace,
                "--create-namespace",
            ),
            (is(Action::Install) && release.reuses_name, "--replace"),
            (
                is(Action::Upgrade) && release.keeps_values,
                "--reuse-values",
            ),
            (
                is(Action::Upgrade) && !release.keeps_values,
                "--reset-values",
            ),
            (
                is(Action::Uninstall) && release.removal.keeps_history,
                "--keep-history",
            ),
        ];
        let mut arguments = vec![self.action.to_string()];
        let switches = switches.map(|(on, switch)| (on, switch.to_owned()));
        arguments.extend(
            (options.into_iter().chain(switches)).filter_map(|(on, text)| on.then_some(text)),
        );
        arguments.extend(sets.iter().map(|expression| format!("--set={expression}")));
        if let Some(tests) = release.tests.as_ref().filter(|_| is(Action::Test)) {
            arguments.extend(
                tests
                    .only
                    .iter()
                    .map(|name| format!("--filter=name={name}")),
            );
            arguments.extend(
                tests
                    .except
                    .iter()
                    .map(|name| format!("--filter=!name={name}")),
            );
        }
        arguments.extend(["--".to_owned(), self.name.name.to_string()]);
        arguments.extend(self.renders().then(|| CHART_FILE.to_owned()));
        arguments.extend(self.target.map(|number| number.to_string()));
        arguments
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn helm_is_never_told_to_delete_on_its_own_and_a_name_is_no_option() {
        let mut release = Release::default();
        release.upgrade.cleans_up = true;
        let command = Command {
            action: Action::Upgrade,
            name: ReleaseName {
                name: "--debug".into(),
                ..ReleaseName::default()
            },
            server_side: true,
            target: None,
        };
        let line = command.arguments(&release, Mode::Waiting, &[]).join(" ");
        assert!(
            line.ends_with(" -- --debug ./chart.tgz") && !line.contains("fail"),
            "{line}"
        );
    }
}
