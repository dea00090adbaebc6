//! Reads Argo CD's status, which has no Ready condition, in the terms of the other units.

use api::argo::names::{LOCAL_NAME, LOCAL_SERVER};
use api::condition::{CONFLICT, DEPENDENCY_NOT_READY, NOTICES, SKIPPED, WARNING};
use dialects::argo::health::child::{error, has_tried, is_current, is_syncing};
use engine::health::{Health, condition};
use manifest::{GroupKind, ObjectId};
use serde_json::Value;

use super::{Readiness, one_line};
use crate::objects::{items, text};

pub const OUT_OF_SYNC: &str = "OutOfSync";

/// What an Application's status says of one of its objects.
#[derive(Clone, Debug)]
pub struct Recorded {
    pub id: ObjectId,
    pub health: Option<Health>,
    pub is_missing: bool,
    /// How it differs from its source, if it does.
    pub difference: Option<&'static str>,
}

pub fn recorded(unit: &Value) -> Vec<Recorded> {
    let read = |entry: &Value| {
        let [group, kind, namespace, name] =
            ["group", "kind", "namespace", "name"].map(|field| text(&entry[field]));
        let word = text(&entry["health"]["status"]);
        let message = || match text(&entry["health"]["message"]) {
            "" => format!("it is {word}").into(),
            message => message.into(),
        };
        Recorded {
            id: ObjectId::new(GroupKind::new(group, kind), namespace, name),
            health: match word {
                "" | "Missing" => None,
                "Healthy" => Some(Health::Ready),
                "Progressing" => Some(Health::Progressing(message())),
                "Degraded" => Some(Health::Failed(message())),
                "Suspended" => Some(Health::Paused(message())),
                _ => Some(Health::Unknown(message())),
            },
            is_missing: word == "Missing",
            difference: match () {
                () if entry["requiresPruning"] == true => Some("to be pruned"),
                () if entry["status"] == OUT_OF_SYNC => Some("out of sync"),
                () => None,
            },
        }
    };
    let entries = items(&unit["status"]["resources"]);
    entries.filter(|it| it["hook"] != true).map(read).collect()
}

/// The name or the address of its cluster, unless that is plainly the one that holds it.
pub fn other_cluster(app: &Value) -> Option<&str> {
    let given = ["name", "server"].map(|field| text(&app["spec"]["destination"][field]));
    (given.into_iter()).find(|it| !["", LOCAL_NAME, LOCAL_SERVER].contains(it))
}

/// The revision of its last complete sync, or of each of its sources.
pub fn revision(app: &Value) -> String {
    let status = &app["status"];
    match status["sync"]["status"] == "Synced" {
        true => revisions(&status["sync"]),
        false => items(&status["history"])
            .last()
            .map(revisions)
            .unwrap_or_default(),
    }
}

fn revisions(holder: &Value) -> String {
    let all = items(&holder["revisions"]).chain([&holder["revision"]]);
    let all: Vec<&str> = all.map(text).filter(|it| !it.is_empty()).collect();
    all.join(",")
}

/// Argo's conditions have no status: one that is there holds.
pub fn notices(app: &Value) -> Vec<(&'static str, String)> {
    let notice = |it: &Value| {
        let name = text(&it["type"]);
        let known = NOTICES.into_iter().find(|known| *known == name);
        let name = known.or(match name {
            "SharedResourceWarning" => Some(CONFLICT),
            "ExcludedResourceWarning" => Some(SKIPPED),
            _ => name.ends_with("Warning").then_some(WARNING),
        })?;
        Some((name, one_line(text(&it["message"]))))
    };
    items(&app["status"]["conditions"])
        .filter_map(notice)
        .collect()
}

/// An Application is ready when it is Synced and Healthy, and its sync of that revision did not fail.
pub fn verdict(app: &Value) -> (Readiness, &str, String) {
    let status = &app["status"];
    let (operation, sync) = (&status["operationState"], text(&status["sync"]["status"]));
    let (health, said) = (
        text(&status["health"]["status"]),
        text(&operation["message"]),
    );
    let unknown = |reason, message: &str| (Readiness::Unknown, reason, message.to_owned());
    let has_tried = has_tried(app);
    let has_failed = ["Failed", "Error"].contains(&text(&operation["phase"]));
    let automated = &app["spec"]["syncPolicy"]["automated"];
    let is_automated = automated.is_object() && automated["enabled"] != false;
    let is_drifted = |it: &Value| it["status"] == OUT_OF_SYNC && it["requiresPruning"] != true;
    let will_heal = automated["selfHeal"] == true && items(&status["resources"]).any(is_drifted);
    let blocked = items(&status["conditions"]).find(|it| it["type"] == DEPENDENCY_NOT_READY);
    match (error(app).or(blocked), sync, health) {
        (Some(error), ..) if !is_syncing(app) || error["type"] != "SyncError" => (
            Readiness::False,
            text(&error["type"]),
            text(&error["message"]).to_owned(),
        ),
        _ if !app["metadata"]["deletionTimestamp"].is_null() => unknown("", "it is being deleted"),
        (_, "", _) => unknown("", "no controller has handled it yet"),
        _ if is_syncing(app) => match operation["phase"] == "Running" && !said.is_empty() {
            true => unknown("Progressing", said),
            false => unknown("Progressing", "it is syncing"),
        },
        _ if !is_current(app) => unknown("", "the controller has not handled its latest spec yet"),
        _ if has_failed && has_tried => (Readiness::False, "SyncFailed", said.to_owned()),
        (_, "Synced", "Healthy") => (Readiness::True, "Synced", "Synced and Healthy".to_owned()),
        (_, "Synced", "Degraded") => (Readiness::False, health, format!("{sync} and {health}")),
        (_, "Synced", _) => unknown("Progressing", &format!("{sync} and {health}")),
        (_, OUT_OF_SYNC, _) if !is_automated || has_tried && !will_heal => {
            (Readiness::False, sync, format!("{sync} and {health}"))
        }
        _ => unknown("Progressing", &format!("{sync} and {health}")),
    }
}

/// An ApplicationSet is ready when its Applications are what it generates, whatever their state.
pub fn verdict_on_set(set: &Value) -> (Readiness, &str, String) {
    if !set["metadata"]["deletionTimestamp"].is_null() {
        return (Readiness::Unknown, "", "it is being deleted".to_owned());
    }
    let signs = [
        ("ErrorOccurred", "True", Readiness::False),
        ("ResourcesUpToDate", "False", Readiness::False),
        ("RolloutProgressing", "True", Readiness::Unknown),
        ("ResourcesUpToDate", "True", Readiness::True),
    ];
    let shown = signs.into_iter().find_map(|(name, status, readiness)| {
        let found = condition(set, name, status)?;
        Some((readiness, found.reason, found.message.to_owned()))
    });
    let unhandled = "no controller has handled it yet";
    shown.unwrap_or((Readiness::Unknown, "", unhandled.to_owned()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::Readiness::{False, True, Unknown};
    use crate::objects::fake::{Edit, application};
    use crate::view::Summary;

    #[test]
    #[rustfmt::skip]
    fn an_application_is_ready_when_it_is_synced_and_healthy() {
        let app = || application("a", "Synced Healthy");
        let drifted = || application("a", "OutOfSync Healthy");
        let automated = || drifted().with("spec/syncPolicy/automated", json!({}));
        let ended = |phase, revision| json!({"phase": phase, "message": "said", "syncResult": {"revision": revision}});
        let healing = || drifted().with("spec/syncPolicy/automated/selfHeal", json!(true)).with("status/operationState", ended("Succeeded", "r2"));
        for (object, readiness, reason) in [
            (app(), True, "Synced"),
            (app().with("status", json!(null)), Unknown, ""),
            (app().with("spec/source/path", json!("b")), Unknown, ""),
            (app().with("operation/sync", json!({})), Unknown, "Progressing"),
            (app().noting("ComparisonError", "bad"), False, "ComparisonError"),
            (app().noting("RepeatedResourceWarning", "odd"), True, "Synced"),
            (app().with("status/operationState", ended("Failed", "r2")), False, "SyncFailed"),
            (app().with("status/operationState", ended("Failed", "r1")), True, "Synced"),
            (app().with("status/operationState", ended("Failed", "r2")).with("status/operationState/syncResult/source/path", json!("old")), True, "Synced"),
            (drifted().noting("DependencyNotReady", "waiting"), False, "DependencyNotReady"),
            (application("a", "Synced Progressing"), Unknown, "Progressing"),
            (application("a", "Synced Degraded"), False, "Degraded"),
            (drifted(), False, "OutOfSync"),
            (automated(), Unknown, "Progressing"),
            (automated().with("status/operationState", ended("Succeeded", "r2")), False, "OutOfSync"),
            (healing().with("status/resources", json!([{"status": "OutOfSync"}])), Unknown, "Progressing"),
            (healing().with("status/resources", json!([{"status": "OutOfSync", "requiresPruning": true}])), False, "OutOfSync"),
        ] {
            let summary = Summary::of(&object);
            assert_eq!((summary.readiness, &*summary.reason), (readiness, reason), "{object}");
        }
    }
}
