//! The state of one source or unit.

use std::fmt;

use api::argo::names::is_set;
use api::condition::{DEPENDENCY_NOT_READY, NOTICES, READY, RECONCILING, STALLED};
use api::terraform::names::{INFRA_GROUP, PAUSED, PLANNED_WITH_CHANGES, SYNCED, is_workspace};
use jiff::Timestamp;
use manifest::{GroupKind, ObjectId};
use serde_json::Value;

use super::{argo, one_line};
use crate::objects::{Role, items, text};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Summary {
    pub id: ObjectId,
    pub readiness: Readiness,
    pub reason: String,
    /// On one line.
    pub message: String,
    /// What a source has fetched, or a unit has applied. Empty if nothing.
    pub revision: String,
    pub pause: Option<Pause>,
    /// Whether the controller is at work on it, as opposed to waiting to try again.
    pub busy: bool,
    /// Why the controller has given up.
    pub stall: Option<String>,
    /// The type and message of each of our extra conditions that applies.
    pub notices: Vec<(&'static str, String)>,
}

/// The Ready condition, if it is about the present spec.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Readiness {
    True,
    False,
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pause {
    /// By `spec.suspend`.
    Spec,
    Annotation(engine::Pause),
    /// A Workspace, by Crossplane's annotation.
    Crossplane,
    /// A Workspace, by an empty `spec.managementPolicies`.
    NoPolicies,
}

impl Pause {
    /// `spec.suspend` counts only on Flux's kinds: on a CronJob it means something else.
    pub fn of(object: &Value) -> Option<Self> {
        let (kind, _) = GroupKind::with_version(text(&object["apiVersion"]), text(&object["kind"]));
        let is_of_flux = kind.group.ends_with(".toolkit.fluxcd.io") || &*kind.group == INFRA_GROUP;
        if is_of_flux && object["spec"]["suspend"] == true {
            return Some(Self::Spec);
        }
        if is_workspace(&kind) {
            if (object["spec"]["managementPolicies"].as_array()).is_some_and(Vec::is_empty) {
                return Some(Self::NoPolicies);
            } else if object["metadata"]["annotations"][PAUSED] == "true" {
                return Some(Self::Crossplane);
            }
        }
        engine::Pause::on(object)
            .filter(|pause| pause.holds_at(Timestamp::now()))
            .map(Self::Annotation)
    }
}

/// Follows the word "suspended".
impl fmt::Display for Pause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Spec => f.write_str("by spec.suspend"),
            Self::Annotation(pause) => pause.fmt(f),
            Self::Crossplane => write!(f, "by {PAUSED}"),
            Self::NoPolicies => f.write_str("by spec.managementPolicies"),
        }
    }
}

impl Summary {
    pub fn of(object: &Value) -> Self {
        let id =
            ObjectId::of(object).unwrap_or_else(|| ObjectId::new(GroupKind::new("", ""), "", ""));
        if &*id.kind.group == api::argo::names::GROUP {
            return Self::of_argo(id, object);
        }
        let status = &object["status"];
        let condition =
            |name: &str| items(&status["conditions"]).find(|found| found["type"] == name);
        let holding = |name: &str| condition(name).filter(|found| found["status"] == "True");
        // A Workspace stays Ready through a failure and through a run.
        let unsynced = condition(SYNCED)
            .filter(|it| it["status"] == "False" && it["reason"] != "ReconcilePaused");
        let (mut readiness, mut reason, mut message) =
            verdict(object, unsynced.or(condition(READY)));
        if let Some(running) = holding(RECONCILING).filter(|_| condition(SYNCED).is_some()) {
            (readiness, reason) = (Readiness::Unknown, text(&running["reason"]));
            message = text(&running["message"]).to_owned();
        }
        let revision = (status["history"][0]["chartVersion"].as_str())
            .or(status["lastAppliedRevision"].as_str())
            .unwrap_or(text(&status["artifact"]["revision"]));
        let notice = |name| Some((name, one_line(text(&holding(name)?["message"]))));
        Self {
            id,
            readiness,
            reason: one_line(reason),
            message: one_line(&message),
            revision: one_line(revision),
            pause: Pause::of(object),
            busy: holding(RECONCILING).is_some_and(|found| found["reason"] == "Progressing"),
            // A remedy's message in the Ready condition would hide why it was needed.
            stall: holding(STALLED).map(|stalled| one_line(text(&stalled["message"]))),
            notices: NOTICES.into_iter().filter_map(notice).collect(),
        }
    }

    fn of_argo(id: ObjectId, object: &Value) -> Self {
        let (readiness, reason, message) = match is_set(&id.kind) {
            true => argo::verdict_on_set(object),
            false => argo::verdict(object),
        };
        Self {
            id,
            readiness,
            reason: one_line(reason),
            message: one_line(&message),
            revision: one_line(&argo::revision(object)),
            pause: Pause::of(object),
            busy: reason == "Progressing",
            stall: None,
            notices: argo::notices(object),
        }
    }

    pub fn is_ready(&self) -> bool {
        self.readiness == Readiness::True
    }

    pub fn is_unit(&self) -> bool {
        Role::of(&self.id.kind) == Some(Role::Unit)
    }

    /// Whether it is unready only because a unit that it depends on is.
    pub fn awaits_dependency(&self) -> bool {
        self.reason == DEPENDENCY_NOT_READY
    }

    /// Whether it is a Terraform whose plan waits for someone to act.
    pub fn has_waiting_plan(&self) -> bool {
        self.reason == PLANNED_WITH_CHANGES
    }

    /// The revision, or that of each source, with its hash cut to eight digits.
    pub fn short_revision(&self) -> String {
        let short = |revision: &str| {
            let hash = revision.rsplit(':').next().unwrap_or_default();
            match hash.len() >= 40 && hash.bytes().all(|it| it.is_ascii_hexdigit()) {
                true => revision[..revision.len() - hash.len() + 8].to_owned(),
                false => revision.to_owned(),
            }
        };
        Vec::from_iter(self.revision.split(',').map(short)).join(",")
    }
}

/// A source that only holds settings, and never gets a status.
pub fn is_static(object: &Value) -> bool {
    object["kind"] == "HelmRepository" && object["spec"]["type"] == "oci"
}

fn verdict<'a>(object: &Value, ready: Option<&'a Value>) -> (Readiness, &'a str, String) {
    let unknown = |message: &str| (Readiness::Unknown, "", message.to_owned());
    let is_deleted = !object["metadata"]["deletionTimestamp"].is_null();
    if is_static(object) && !is_deleted {
        return (
            Readiness::True,
            "",
            "a registry has no index to fetch".to_owned(),
        );
    }
    let Some(ready) = ready else {
        return unknown(if is_deleted {
            "it is being deleted"
        } else {
            "no controller has handled it yet"
        });
    };
    if is_deleted && ready["status"] == "True" {
        return unknown("it is being deleted");
    }
    // After a failure, Flux moves only the condition's generation and not that of the status.
    let seen = ready["observedGeneration"]
        .as_i64()
        .max(object["status"]["observedGeneration"].as_i64());
    // The producer of an ExternalArtifact need not state a generation at all.
    let is_exempt = seen.is_none() && object["kind"] == "ExternalArtifact";
    if seen < object["metadata"]["generation"].as_i64() && !is_exempt {
        return unknown("the controller has not handled its latest spec yet");
    }
    let readiness = match text(&ready["status"]) {
        "True" => Readiness::True,
        "False" => Readiness::False,
        _ => Readiness::Unknown,
    };
    (
        readiness,
        text(&ready["reason"]),
        text(&ready["message"]).to_owned(),
    )
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::objects::fake::{Edit, object, unit};

    #[test]
    fn only_a_verdict_on_the_present_spec_counts() {
        let edited = |unit: Value| unit.with("metadata/generation", json!(2));
        let failure = json!([{"type": "Ready", "status": "False", "message": "bad", "observedGeneration": 2}]);
        for (object, readiness, message) in [
            (unit("a", "True Done applied"), Readiness::True, "applied"),
            (
                unit("a", "False Bad one\n\ttwo\x1b[2J"),
                Readiness::False,
                "one two [2J",
            ),
            (
                unit("a", "Unknown Progressing busy"),
                Readiness::Unknown,
                "busy",
            ),
            (
                unit("a", "True").with("status", json!({"observedGeneration": -1})),
                Readiness::Unknown,
                "no controller has handled it yet",
            ),
            (
                edited(unit("a", "True")),
                Readiness::Unknown,
                "the controller has not handled its latest spec yet",
            ),
            (
                edited(unit("a", "True")).with("status/conditions", failure),
                Readiness::False,
                "bad",
            ),
            (
                unit("a", "True").with("metadata/deletionTimestamp", json!("now")),
                Readiness::Unknown,
                "it is being deleted",
            ),
        ] {
            let summary = Summary::of(&object);
            assert_eq!((summary.readiness, &*summary.message), (readiness, message));
        }
    }

    #[test]
    fn a_workspace_is_ready_only_while_it_is_synced() {
        for (status, reason, readiness) in [
            ("True", "ReconcileSuccess", Readiness::True),
            ("False", "ReconcilePaused", Readiness::True),
            ("False", "ReconcileError", Readiness::False),
        ] {
            let synced = json!({"type": "Synced", "status": status, "reason": reason});
            let conditions = json!([{"type": "Ready", "status": "True"}, synced]);
            let workspace = object("tf.upbound.io/v1beta1", "Workspace", "a").with(
                "status",
                json!({"observedGeneration": 1, "conditions": conditions}),
            );
            assert_eq!(Summary::of(&workspace).readiness, readiness, "{reason}");
        }
    }

    #[test]
    fn a_pause_shows_while_it_lasts() {
        let unit = || unit("a", "True");
        for (object, want) in [
            (unit(), None),
            (unit().suspended_until("2001-01-01T00:00:00Z"), None),
            (
                unit().suspended_until("2999-01-01T01:00:00+01:00"),
                Some("until 2999-01-01T00:00:00Z"),
            ),
            (unit().suspended_until("indefinitely"), Some("indefinitely")),
            (
                unit().with("spec/suspend", json!(true)),
                Some("by spec.suspend"),
            ),
            (
                object("batch/v1", "CronJob", "a").with("spec/suspend", json!(true)),
                None,
            ),
        ] {
            assert_eq!(
                Pause::of(&object).map(|pause| pause.to_string()).as_deref(),
                want
            );
        }
    }
}
