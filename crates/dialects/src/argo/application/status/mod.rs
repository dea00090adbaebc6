//! An Application's status, in Argo CD's format. `resources` is also its inventory.

mod conditions;
mod operation;
mod resources;

use std::sync::Arc;

use api::argo::names::is_application;
use api::argo::{ApplicationSpec, SyncPolicy};
pub use conditions::events;
use engine::health::{items, text};
use engine::sync::{Comparison, Operation, State};
use engine::{Outcome, Phase, Report, Stored};
pub use operation::runs_order;
pub use resources::inventory;
use serde_json::{Map, Value, json};

use super::ledger::Facts;
use super::release;
use crate::conditions::now;

const LINK_PREFIX: &str = "link.argocd.argoproj.io/";

pub struct Context<'a> {
    /// Without its status.
    pub application: &'a Value,
    pub facts: &'a Facts,
    /// The operation that the last status tells of.
    pub last: Option<&'a Operation>,
    /// The report answers a refresh.
    pub is_requested: bool,
}

/// The part of the spec that a sync is about, as `syncResult` records it.
pub fn subject(spec: &ApplicationSpec, policy: &SyncPolicy) -> Arc<str> {
    subject_of(&json!({
        "source": spec.source.as_ref().filter(|_| spec.sources.is_empty()),
        "sources": spec.sources,
        "managedNamespaceMetadata": policy.managed_namespace_metadata,
    }))
}

/// The same whoever wrote it, and in whatever order.
fn subject_of(result: &Value) -> Arc<str> {
    let mut subject = Map::new();
    let sources = if result["sources"][0].is_null() {
        "source"
    } else {
        "sources"
    };
    for field in [sources, "managedNamespaceMetadata"] {
        subject
            .extend((!result[field].is_null()).then(|| (field.to_owned(), result[field].clone())));
    }
    let mut subject = Value::Object(subject);
    subject.sort_all_objects();
    subject.to_string().into()
}

/// `revision`, or `revisions` for a list of sources.
fn set_revision(holder: &mut Value, revision: &str, is_list: bool) {
    match (revision, is_list) {
        ("", _) => {}
        (_, true) => holder["revisions"] = revision.split(',').collect(),
        (_, false) => holder["revision"] = revision.into(),
    }
}

fn revision_of(holder: &Value) -> Arc<str> {
    match holder["revisions"][0].is_null() {
        true => text(&holder["revision"]).into(),
        false => Vec::from_iter(items(&holder["revisions"]).map(text))
            .join(",")
            .into(),
    }
}

/// Go leaves empty fields out.
fn without_blanks(mut object: Value) -> Value {
    let is_blank = |it: &Value| match it {
        Value::Array(items) => items.is_empty(),
        _ => it.is_null() || *it == "" || *it == false || *it == 0,
    };
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|_, value| !is_blank(value));
    }
    object
}

/// `order` is the id that the resource's `operation` has been given.
pub fn stored(application: &Value, order: i64) -> Stored {
    let status = &application["status"];
    let is_synced = status["sync"]["status"] == "Synced";
    Stored {
        inventory: resources::held(status),
        seal: status["seal"].as_str().map(str::to_owned),
        applied: is_synced.then(|| revision_of(&status["sync"])),
        ready: is_synced && status["health"]["status"] == "Healthy",
        failed_in: (status["sync"]["status"] == "Unknown").then_some(Phase::Render),
        prune_held: conditions::tell_of_broken_peer(status),
        release: release::stored(status),
        operation: operation::stored(application, order).map(Box::new),
        troubles: conditions::troubles(status),
    }
}

/// Equal to `before` if the report says nothing new.
pub fn next(before: &Value, report: &Report, state: &State, context: &Context<'_>) -> Value {
    let mut next = Value::Object(before.as_object().cloned().unwrap_or_default());
    let (application, comparison) = (context.application, state.comparison.as_ref());
    let is_deleting = !application["metadata"]["deletionTimestamp"].is_null();
    let is_unknown = comparison.is_none()
        && !is_deleting
        && matches!(
            report.outcome,
            Outcome::Failed(..) | Outcome::Stalled { .. }
        );
    next["controllerNamespace"] = json!(context.facts.home);
    next["resources"] = resources::list(before, report, comparison, is_unknown);
    let health = match (
        comparison,
        &report.outcome,
        text(&before["health"]["status"]),
    ) {
        _ if is_deleting => "Progressing",
        (Some(comparison), ..) => {
            release::health(report, comparison).unwrap_or_else(|| resources::health(comparison))
        }
        (None, Outcome::Stalled { .. }, _) => "Unknown",
        (None, _, "") if is_unknown => "Healthy",
        (None, _, word) => word,
    };
    if !health.is_empty() && before["health"]["status"] != health {
        next["health"] = json!({"status": health, "lastTransitionTime": now()});
    }
    // A status that named the present spec too early would let a parent's next wave go.
    if report.generation == context.facts.generation && (comparison.is_some() || is_unknown) {
        next["sync"] = sync(&before["sync"], report, comparison, context);
    }
    if let Some(comparison) = comparison {
        describe(&mut next, comparison, application);
    }
    match (&state.operation, context.last) {
        (Some(operation), Some(last)) if operation.amends(last) => {
            operation::amend(&mut next, operation)
        }
        (Some(operation), last) if Some(operation) != last => {
            operation::record(&mut next, operation, context)
        }
        _ => {}
    }
    if report.outcome != Outcome::Pending {
        next["conditions"] = conditions::list(before, report, state, is_deleting);
    }
    if let Some(delivery) = report.delivery {
        next["seal"] = delivery.seal.to_string().into();
    }
    if report.release.is_some() || comparison.is_some() {
        next["release"] = release::record(report);
    }
    let mut next = without_blanks(next);
    let is_reconciled = comparison.is_some() || is_unknown;
    if is_reconciled && (next != *before || context.is_requested) {
        next["reconciledAt"] = now().into();
    }
    next
}

fn sync(
    before: &Value,
    report: &Report,
    comparison: Option<&Comparison>,
    context: &Context<'_>,
) -> Value {
    let spec = &context.application["spec"];
    let is_list = !spec["sources"][0].is_null();
    let sources = if is_list { "sources" } else { "source" };
    let compared =
        [sources, "destination", "ignoreDifferences"].map(|it| (it.to_owned(), spec[it].clone()));
    let mut revision = report.revision.clone().unwrap_or_default();
    let mut word = match comparison.map(Comparison::is_synced) {
        None => "Unknown",
        Some(true) => "Synced",
        Some(false) => "OutOfSync",
    };
    // The status speaks of the spec's sources, also while an order delivers others.
    if context.facts.has_other_sources && revision != revision_of(before) {
        (word, revision) = ("OutOfSync", revision_of(before));
    }
    let mut sync =
        json!({"status": word, "comparedTo": without_blanks(Map::from_iter(compared).into())});
    set_revision(&mut sync, &revision, is_list);
    sync
}

fn describe(status: &mut Value, comparison: &Comparison, application: &Value) {
    let types = &comparison.source_types;
    (status["sourceType"], status["sourceTypes"]) =
        match application["spec"]["sources"][0].is_null() {
            true => (json!(types.first()), Value::Null),
            false => (Value::Null, json!(types)),
        };
    let annotations = application["metadata"]["annotations"]
        .as_object()
        .into_iter()
        .flatten();
    let links = annotations.filter(|(key, _)| key.starts_with(LINK_PREFIX));
    let mut live = comparison.objects.iter().filter(|it| it.health.is_some());
    status["summary"] = without_blanks(json!({
        "images": comparison.images,
        "externalURLs": Vec::from_iter(links.map(|(_, url)| url)),
        "isAppOfApps": live.any(|it| is_application(&it.id.kind)),
    }));
}
