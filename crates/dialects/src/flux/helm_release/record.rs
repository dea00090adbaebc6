//! Keeps the engine's record of a release in the fields of a HelmRelease's status.

use api::Condition;
use api::flux::names::SOURCE_GROUP;
use api::flux::{HelmReleaseStatus, ReleaseSnapshot};
use engine::helm::{Action, Attempt, Drift, Failures, Note, Record, Snapshot, State};
use manifest::{GroupKind, ObjectId};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::conditions::{Conditions, Truth, find};
use crate::units::conditions::PROGRESSING;

pub const RELEASED: &str = "Released";
pub const TEST_SUCCESS: &str = "TestSuccess";
pub const REMEDIATED: &str = "Remediated";
pub const DRIFTED: &str = "Drifted";
/// The format of the digests that the engine computes.
const SNAPSHOT_VERSION: &str = "v2";

const REASONS: [(Action, State, &str); 14] = [
    (Action::Install, State::Succeeded, "InstallSucceeded"),
    (Action::Install, State::Failed, "InstallFailed"),
    (Action::Install, State::Waiting, "InstallAwaitingHealth"),
    (Action::Upgrade, State::Succeeded, "UpgradeSucceeded"),
    (Action::Upgrade, State::Failed, "UpgradeFailed"),
    (Action::Upgrade, State::Waiting, "UpgradeAwaitingHealth"),
    (Action::Test, State::Succeeded, "TestSucceeded"),
    (Action::Test, State::Failed, "TestFailed"),
    (Action::Test, State::Waiting, "AwaitingTests"),
    (Action::Rollback, State::Succeeded, "RollbackSucceeded"),
    (Action::Rollback, State::Failed, "RollbackFailed"),
    (Action::Uninstall, State::Succeeded, "UninstallSucceeded"),
    (Action::Uninstall, State::Failed, "UninstallFailed"),
    (Action::Unlock, State::Failed, "PendingRelease"),
];

pub fn reason(note: &Note) -> &'static str {
    let known = REASONS
        .iter()
        .find(|(action, state, _)| (*action, *state) == (note.action, note.state));
    known.map_or(PROGRESSING, |(.., reason)| reason)
}

fn note(conditions: &[Condition], type_: &str) -> Option<Note> {
    let condition = find(conditions, type_)?;
    let (action, state, _) = REASONS
        .iter()
        .find(|(.., reason)| *reason == condition.reason)?;
    Some(Note {
        action: *action,
        state: *state,
        message: condition.message.clone(),
    })
}

/// The two forms of a revision spell their fields alike.
fn respell<T: DeserializeOwned>(snapshot: &impl Serialize) -> Option<T> {
    serde_json::from_value(serde_json::to_value(snapshot).ok()?).ok()
}

pub fn read(status: &HelmReleaseStatus) -> Record {
    let mut history: Vec<Snapshot> = status.history.iter().filter_map(respell).collect();
    history.sort_by_key(|snapshot| std::cmp::Reverse(snapshot.version));
    let count = |number: i64| number.try_into().unwrap_or_default();
    let chart = status
        .helm_chart
        .as_deref()
        .and_then(|chart| chart.split_once('/'));
    let took = status.last_attempted_release_action_duration.as_deref();
    Record {
        own_source: chart.map(|(namespace, name)| {
            ObjectId::new(GroupKind::new(SOURCE_GROUP, "HelmChart"), namespace, name)
        }),
        storage: status.storage_namespace.clone(),
        history,
        edit_digests: [
            status.observed_post_renderers_digest.clone(),
            status.observed_common_metadata_digest.clone(),
        ],
        attempt: Attempt {
            generation: status.last_attempted_generation,
            chart_version: status.last_attempted_revision.clone().unwrap_or_default(),
            chart_digest: status.last_attempted_revision_digest.clone(),
            values_digest: status
                .last_attempted_config_digest
                .clone()
                .unwrap_or_default(),
        },
        last_action: [Action::Install, Action::Upgrade]
            .into_iter()
            .find(|action| status.last_attempted_release_action == Some(action.to_string())),
        took: took.and_then(|text| Some(text.parse::<api::Duration>().ok()?.get())),
        failures: Failures {
            all: count(status.failures),
            install: count(status.install_failures),
            upgrade: count(status.upgrade_failures),
        },
        handled_force: status.last_handled_force_at.clone(),
        handled_reset: status.last_handled_reset_at.clone(),
        released: note(&status.conditions, RELEASED),
        tested: note(&status.conditions, TEST_SUCCESS),
        remediated: note(&status.conditions, REMEDIATED),
        drift: match find(&status.conditions, DRIFTED) {
            None => Drift::Unchecked,
            Some(drifted) if drifted.status == "True" => Drift::Found(drifted.message.clone()),
            Some(_) => Drift::None,
        },
        ..Record::default()
    }
}

/// All but the conditions.
pub fn write(status: &mut HelmReleaseStatus, record: &Record) {
    let filled = |text: &String| Some(text.clone()).filter(|text| !text.is_empty());
    status.helm_chart =
        (record.own_source.as_ref()).map(|id| format!("{}/{}", id.namespace, id.name));
    status.storage_namespace.clone_from(&record.storage);
    status.history = (record.history.iter().filter_map(respell))
        .map(|snapshot| ReleaseSnapshot {
            api_version: Some(SNAPSHOT_VERSION.to_owned()),
            ..snapshot
        })
        .collect();
    [
        status.observed_post_renderers_digest,
        status.observed_common_metadata_digest,
    ] = record.edit_digests.clone();
    status.last_attempted_generation = record.attempt.generation;
    status.last_attempted_revision = filled(&record.attempt.chart_version);
    status
        .last_attempted_revision_digest
        .clone_from(&record.attempt.chart_digest);
    status.last_attempted_config_digest = filled(&record.attempt.values_digest);
    status.last_attempted_release_action = record.last_action.map(|action| action.to_string());
    status.last_attempted_release_action_duration =
        record.took.map(|took| api::Duration::from(took).into());
    status.failures = record.failures.all.into();
    status.install_failures = record.failures.install.into();
    status.upgrade_failures = record.failures.upgrade.into();
    status
        .last_handled_force_at
        .clone_from(&record.handled_force);
    status
        .last_handled_reset_at
        .clone_from(&record.handled_reset);
}

pub fn set_conditions(next: &mut Conditions<'_>, record: &Record) {
    for (type_, note) in [
        (RELEASED, &record.released),
        (TEST_SUCCESS, &record.tested),
        (REMEDIATED, &record.remediated),
    ] {
        let Some(note) = note else { continue };
        let truth = match note.state {
            State::Waiting => Truth::Unknown,
            // Its success is the end of the release.
            State::Succeeded if type_ == RELEASED && note.action == Action::Uninstall => {
                Truth::False
            }
            State::Succeeded => Truth::True,
            State::Failed => Truth::False,
        };
        next.set(type_, truth, reason(note), &note.message);
    }
    match &record.drift {
        Drift::Unchecked => {}
        Drift::None => next.set(
            DRIFTED,
            Truth::False,
            "NoDriftDetected",
            "No drift detected against the cluster state",
        ),
        Drift::Found(message) => next.set(DRIFTED, Truth::True, "DriftDetected", message),
    }
}
