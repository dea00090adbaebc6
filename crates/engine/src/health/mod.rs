//! Judges whether a live object has become what its spec asks for.
//!
//! The verdicts are those of kstatus, as Flux uses it. They depend on the one object alone, with
//! no clock and no look at its pods, and so differ in two cases, where a unit waits for its
//! timeout and Flux gives up sooner: a pod that cannot be scheduled, and a StatefulSet or
//! ReplicaSet whose pods crash. Crossplane's kinds, which kstatus finds ready too soon, have rules
//! of their own.

mod builtin;
#[cfg(test)]
mod tests;
mod workloads;

use serde_json::Value;

use crate::crossplane;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Health {
    Ready,
    /// Says what is still awaited.
    Progressing(Box<str>),
    /// Says why waiting is of no use.
    Failed(Box<str>),
    /// It waits for someone to let it go on.
    Paused(Box<str>),
    /// Says why its rule cannot tell.
    Unknown(Box<str>),
    /// Its rule knows no health for the kind.
    Unjudged,
}

impl Health {
    pub fn is_ready(&self) -> bool {
        matches!(self, Self::Ready | Self::Unjudged)
    }

    /// Empty if there is nothing to wait for.
    pub fn message(&self) -> &str {
        match self {
            Self::Ready | Self::Unjudged => "",
            Self::Progressing(why) | Self::Failed(why) | Self::Paused(why) | Self::Unknown(why) => {
                why
            }
        }
    }
}

/// `object` must have its `apiVersion` and `kind`, which the items of a list lack.
pub fn assess(object: &Value) -> Health {
    let api_version = text(&object["apiVersion"]);
    let group = api_version.split_once('/').map_or("", |(group, _)| group);
    let kind = text(&object["kind"]);
    // Flux judges a Job by its outcome alone, even while it is being deleted.
    if (group, kind) == ("batch", "Job") {
        return workloads::job(object);
    }
    if let Some(health) = common_rules(object) {
        return health;
    }
    match (group, kind) {
        ("apps" | "extensions", "Deployment") => workloads::deployment(object),
        ("apps" | "extensions", "DaemonSet") => workloads::daemon_set(object),
        ("apps" | "extensions", "ReplicaSet") => workloads::replica_set(object),
        ("apps", "StatefulSet") => workloads::stateful_set(object),
        ("", "Pod") => builtin::pod(object),
        ("", "PersistentVolumeClaim") => builtin::volume_claim(object),
        ("", "Service") => builtin::service(object),
        ("apiextensions.k8s.io", "CustomResourceDefinition") => builtin::definition(object),
        ("", "ConfigMap" | "Secret") | ("batch", "CronJob") | ("policy", "PodDisruptionBudget") => {
            Health::Ready
        }
        _ => crossplane::assess(object).unwrap_or_else(|| ready_condition(object)),
    }
}

/// The conventions that hold for every kind. `None` leaves the verdict to the kind's own rule.
fn common_rules(object: &Value) -> Option<Health> {
    let metadata = &object["metadata"];
    if !text(&metadata["deletionTimestamp"]).is_empty() {
        return Some(progressing("it is being deleted"));
    }
    match (
        metadata["generation"].as_i64(),
        &object["status"]["observedGeneration"],
    ) {
        (None, _) | (_, Value::Null) => {}
        (Some(generation), observed) => match observed.as_i64() {
            Some(observed) if observed == generation => {}
            Some(_) => return Some(unseen(generation)),
            None => return Some(progressing("status.observedGeneration is not an integer")),
        },
    }
    conditions(object).find_map(|condition| match (condition.name, condition.status) {
        ("Reconciling", "True") => Some(Health::Progressing(condition.explanation())),
        ("Stalled", "True") => Some(Health::Failed(condition.explanation())),
        _ => None,
    })
}

/// An object with no `Ready` condition is ready: most kinds have nothing to wait for.
fn ready_condition(object: &Value) -> Health {
    let verdict =
        conditions(object).find_map(|condition| match (condition.name, condition.status) {
            ("Ready", "True") => Some(Health::Ready),
            ("Ready", "False" | "Unknown") => Some(Health::Progressing(condition.explanation())),
            _ => None,
        });
    verdict.unwrap_or(Health::Ready)
}

/// One of `status.conditions`. What it lacks is empty.
#[derive(Clone, Copy)]
pub struct Condition<'a> {
    pub name: &'a str,
    pub status: &'a str,
    pub reason: &'a str,
    pub message: &'a str,
}

impl Condition<'_> {
    pub fn explanation(self) -> Box<str> {
        match (self.message, self.reason) {
            ("", "") => format!("{} is {}", self.name, self.status).into(),
            ("", reason) => reason.into(),
            (message, _) => message.into(),
        }
    }
}

pub fn conditions(object: &Value) -> impl Iterator<Item = Condition<'_>> {
    items(&object["status"]["conditions"]).map(|condition| Condition {
        name: text(&condition["type"]),
        status: text(&condition["status"]),
        reason: text(&condition["reason"]),
        message: text(&condition["message"]),
    })
}

pub fn condition<'a>(object: &'a Value, name: &str, status: &str) -> Option<Condition<'a>> {
    conditions(object).find(|found| found.name == name && found.status == status)
}

pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(crate) fn progressing(message: impl Into<Box<str>>) -> Health {
    Health::Progressing(message.into())
}

pub(crate) fn unseen(generation: i64) -> Health {
    progressing(format!(
        "its controller has not yet seen generation {generation}"
    ))
}
