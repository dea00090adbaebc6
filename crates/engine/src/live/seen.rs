//! The little that we keep of a live object.

use std::sync::Arc;

use manifest::{Digest, GroupKind};
use serde_json::Value;

use super::stamp;
use crate::cluster::{Detail, Resource};
use crate::crossplane::{self, Lookalikes};
use crate::health::{self, Health};
use crate::marks::Marks;
use crate::unit::HealthRule;

/// What to keep of each object, over all dialects.
#[derive(Default)]
pub struct Interests {
    pub field_managers: Vec<&'static str>,
    /// Their updates count as ours too, and not only their applies.
    pub delegates: Vec<&'static str>,
    pub mark_prefixes: Vec<&'static str>,
    pub lookalikes: Lookalikes,
}

#[derive(Clone, Debug, Default)]
pub enum Live {
    /// No list or answer has told us yet.
    #[default]
    Unknown,
    Absent,
    /// Absent because its time to live ran out after it finished, in this state.
    Expired(Health),
    Present(Arc<Seen>),
}

impl Live {
    pub fn seen(&self) -> Option<&Arc<Seen>> {
        match self {
            Self::Present(seen) => Some(seen),
            Self::Unknown | Self::Absent | Self::Expired(_) => None,
        }
    }

    /// Whether a unit could decide differently on the two.
    pub(super) fn differs_from(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Present(a), Self::Present(b)) => {
                (
                    &a.uid,
                    a.stamp,
                    &a.health,
                    &a.verdicts,
                    &a.marks,
                    a.terminating,
                ) != (
                    &b.uid,
                    b.stamp,
                    &b.health,
                    &b.verdicts,
                    &b.marks,
                    b.terminating,
                )
            }
            _ => std::mem::discriminant(self) != std::mem::discriminant(other),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Manager {
    pub name: Box<str>,
    pub applies: bool,
    pub subresource: bool,
    pub scales: bool,
}

#[derive(Clone, Debug)]
pub struct Seen {
    pub uid: Arc<str>,
    pub version: Box<str>,
    pub generation: i64,
    /// The object is as we left it while this and the UID stay the same.
    pub stamp: Digest,
    /// The digest of our fields. A watch by metadata cannot tell it.
    pub fields: Option<Digest>,
    pub health: Health,
    /// What each of the trackers' own rules says, by the rule's id.
    pub(super) verdicts: Vec<(Digest, Health)>,
    pub owns_replicas: bool,
    pub marks: Marks,
    /// Latest writer first.
    pub managers: Vec<Manager>,
    pub terminating: bool,
    /// Crossplane makes something of it.
    pub is_composed: bool,
    /// The result of a finished Job that its time to live will remove.
    pub(super) expires_as: Option<Health>,
}

/// Secrets and ConfigMaps are many and large, and their values are not ours to hold.
pub fn watch_detail(kind: &GroupKind) -> Detail {
    if kind.is("", "Secret") || kind.is("", "ConfigMap") {
        Detail::Metadata
    } else {
        Detail::Full
    }
}

impl Seen {
    pub fn of(
        object: &Value,
        resource: &Resource,
        detail: Detail,
        interests: &Interests,
        rules: &[Arc<dyn HealthRule>],
    ) -> Self {
        let (kind, metadata) = (&resource.kind, &object["metadata"]);
        let version = metadata["resourceVersion"].as_str().unwrap_or_default();
        let fields = (detail == Detail::Full)
            .then(|| stamp::owned_fields(object, &interests.field_managers, &interests.delegates));
        let stamp = match (watch_detail(kind), fields) {
            (Detail::Full, Some(fields)) => fields,
            _ => Digest::of(version),
        };
        let rules = rules.iter().filter(|_| detail == Detail::Full);
        let has_ttl =
            kind.is("batch", "Job") && !object["spec"]["ttlSecondsAfterFinished"].is_null();
        let expires_as = job_result(object).filter(|_| has_ttl);
        // Until Crossplane has touched a claim, only its kind tells that there is anything to await.
        let by_kind = resource
            .by_crossplane
            .then(|| crossplane::assess_resource(object));
        let verdict = |rule: &Arc<dyn HealthRule>| match (rule.assess(object), &by_kind) {
            (Health::Unjudged, Some(health)) => (rule.id(), health.clone()),
            (health, _) => (rule.id(), health),
        };
        Self {
            verdicts: rules.map(verdict).collect(),
            uid: metadata["uid"].as_str().unwrap_or_default().into(),
            version: version.into(),
            generation: metadata["generation"].as_i64().unwrap_or_default(),
            stamp,
            fields,
            // Its removal is not a turn for the worse.
            health: (expires_as.clone().or(by_kind))
                .or_else(|| interests.lookalikes.assess(kind, object))
                .unwrap_or_else(|| health::assess(object)),
            owns_replicas: stamp::field_sets(object, &interests.field_managers, &[]).any(
                |fields| {
                    fields
                        .get("f:spec")
                        .is_some_and(|spec| !spec["f:replicas"].is_null())
                },
            ),
            marks: Marks::of(object, &interests.mark_prefixes),
            managers: managers(metadata),
            terminating: !metadata["deletionTimestamp"].is_null(),
            is_composed: resource.by_crossplane
                || crossplane::is_resource(kind, object, &interests.lookalikes),
            expires_as,
        }
    }
}

/// `None` while the Job is still running.
pub fn job_result(job: &Value) -> Option<Health> {
    let conditions = job["status"]["conditions"].as_array()?.iter();
    conditions
        .filter(|condition| condition["status"] == "True")
        .find_map(|condition| match condition["type"].as_str()? {
            "Complete" => Some(Health::Ready),
            "Failed" => {
                let cause = condition["message"].as_str().unwrap_or_default();
                Some(Health::Failed(format!("the Job failed: {cause}").into()))
            }
            _ => None,
        })
}

impl Manager {
    pub fn of(entry: &Value) -> Self {
        Self {
            name: entry["manager"].as_str().unwrap_or_default().into(),
            applies: entry["operation"] == "Apply",
            subresource: !entry["subresource"].is_null(),
            scales: entry["subresource"] == "scale",
        }
    }
}

fn managers(metadata: &Value) -> Vec<Manager> {
    let entries = metadata["managedFields"].as_array().into_iter().flatten();
    let mut entries: Vec<&Value> = entries.filter(|e| e["subresource"] != "status").collect();
    entries.sort_by_key(|entry| std::cmp::Reverse(entry["time"].as_str()));
    entries.into_iter().map(Manager::of).collect()
}
