//! `status.operationState` and `status.history`, and the operation that a restart reads from them.

use std::collections::HashMap;
use std::sync::Arc;

use engine::health::{items, text};
use engine::sync::{Effect, HookPhase, HookRun, Operation, Progress, Trigger};
use jiff::Timestamp;
use manifest::ObjectId;
use serde_json::{Value, json};

use super::resources::{entry_for, id_of};
use super::{Context, revision_of, set_revision, subject_of, without_blanks};
use crate::argo::application::lower::DEFAULT_RETRIES;
use crate::conditions::shorten;

const DEFAULT_HISTORY: u64 = 10;
const MAX_MESSAGE: usize = 8192;
/// The inventory needs the room more.
const MAX_LISTED: usize = 500;
const MAX_ENTRY_MESSAGE: usize = 256;
const PHASES: [(Progress, &str); 4] = [
    (Progress::Running, "Running"),
    (Progress::Succeeded, "Succeeded"),
    (Progress::Failed, "Failed"),
    (Progress::Refused, "Error"),
];

fn phase(progress: Progress) -> &'static str {
    let found = PHASES.iter().find(|(it, _)| *it == progress);
    found.map_or("", |(_, word)| word)
}

fn progress(phase: &Value) -> Progress {
    let found = PHASES.iter().find(|(_, word)| phase == word);
    found.map_or(Progress::Running, |(progress, _)| *progress)
}

pub fn runs_order(operation: &Operation, order: i64) -> bool {
    operation.is_running() && matches!(operation.trigger, Trigger::Order { id, .. } if id == order)
}

pub fn record(status: &mut Value, operation: &Operation, context: &Context<'_>) {
    let subject: Value = serde_json::from_str(&operation.subject).unwrap_or(json!({}));
    let mut sources = subject.clone();
    sources["managedNamespaceMetadata"] = Value::Null;
    set_revision(
        &mut sources,
        &operation.revision,
        subject["sources"].is_array(),
    );
    let sources = without_blanks(sources);
    let asked = match &operation.trigger {
        Trigger::Order { text, .. } => serde_json::from_str(text).unwrap_or_default(),
        Trigger::Change | Trigger::Drift => {
            automated(operation, sources.clone(), context.application)
        }
    };
    let time = |at: Timestamp| format!("{at:.0}");
    let is_whole = !operation.is_dry_run && operation.only.is_empty();
    if operation.progress == Progress::Succeeded && is_whole {
        let mut entry = sources.clone();
        entry["deployStartedAt"] = time(operation.started_at).into();
        entry["deployedAt"] = json!(operation.finished_at.map(time));
        entry["initiatedBy"] = asked["initiatedBy"].clone();
        add_to_history(status, without_blanks(entry), context.application);
    }
    let mut result = sources;
    result["managedNamespaceMetadata"] = subject["managedNamespaceMetadata"].clone();
    let hooks = operation.hooks.iter().map(hook_entry);
    result["resources"] = hooks.chain(effects(operation)).take(MAX_LISTED).collect();
    let mut result = without_blanks(result);
    // Argo CD's CRD requires it.
    result["revision"] = text(&result["revision"]).into();
    status["operationState"] = without_blanks(json!({
        "operation": asked,
        "phase": phase(operation.progress),
        "message": shorten(&operation.message, MAX_MESSAGE),
        "retryCount": operation.retries,
        "startedAt": time(operation.started_at),
        "finishedAt": operation.finished_at.map(time),
        "syncResult": result,
    }));
}

/// Changes only the entries of what has been pruned since. After a restart it has no others.
pub fn amend(status: &mut Value, operation: &Operation) {
    let pruned = operation
        .effects
        .iter()
        .filter(|(.., it)| *it == Effect::Pruned);
    let pruned: HashMap<_, _> = pruned.map(|it| (&it.0, it)).collect();
    let entries = status.pointer_mut("/operationState/syncResult/resources");
    let entries = entries.and_then(Value::as_array_mut).into_iter().flatten();
    for entry in entries.filter(|it| it["status"] == "PruneSkipped") {
        if let Some(effect) = pruned.get(&id_of(entry)) {
            *entry = effect_entry(effect);
        }
    }
}

/// What Argo CD would have put in `operation`.
fn automated(operation: &Operation, mut sync: Value, application: &Value) -> Value {
    let policy = &application["spec"]["syncPolicy"];
    sync["prune"] = operation.prunes.into();
    sync["syncOptions"] = policy["syncOptions"].clone();
    let only = operation.only.iter().take(MAX_LISTED);
    sync["resources"] = only.map(|id| without_blanks(entry_for(id, ""))).collect();
    let retry = Some(&policy["retry"]).filter(|it| it.is_object()).cloned();
    json!({
        "initiatedBy": {"automated": true},
        "retry": retry.unwrap_or(json!({"limit": DEFAULT_RETRIES})),
        "sync": without_blanks(sync),
    })
}

fn add_to_history(status: &mut Value, mut entry: Value, application: &Value) {
    let mut history: Vec<Value> = items(&status["history"]).cloned().collect();
    let last = history
        .last()
        .map(|it| it["id"].as_i64().unwrap_or_default());
    entry["id"] = last.map_or(0, |id| id.saturating_add(1)).into();
    history.push(entry);
    let limit = application["spec"]["revisionHistoryLimit"].as_u64();
    let limit = usize::try_from(limit.unwrap_or(DEFAULT_HISTORY)).unwrap_or(usize::MAX);
    status["history"] = history
        .split_off(history.len().saturating_sub(limit))
        .into();
}

fn hook_entry(hook: &HookRun) -> Value {
    let mut entry = entry_for(&hook.id, &hook.version);
    entry["status"] = "Synced".into();
    entry["hookType"] = hook.phase.word().into();
    entry["syncPhase"] = hook.phase.word().into();
    entry["hookPhase"] = phase(hook.progress).into();
    entry["message"] = shorten(&hook.message, MAX_ENTRY_MESSAGE).into();
    entry
}

fn effects(operation: &Operation) -> impl Iterator<Item = Value> {
    let is_long = operation.effects.len() > MAX_LISTED;
    let listed =
        (operation.effects.iter()).filter(move |(.., it)| !is_long || *it != Effect::Unchanged);
    listed.map(effect_entry)
}

fn effect_entry((id, version, effect): &(ObjectId, Arc<str>, Effect)) -> Value {
    let (status, phase, message) = match effect {
        Effect::Applied => ("Synced", "Succeeded", "applied"),
        Effect::Unchanged => ("Synced", "Succeeded", "unchanged"),
        Effect::Refused(why) => ("SyncFailed", "Failed", why.as_str()),
        Effect::Pruned => ("Pruned", "Succeeded", "pruned"),
        Effect::NotPruned => ("PruneSkipped", "Succeeded", "ignored (requires pruning)"),
    };
    let mut entry = entry_for(id, version);
    (entry["status"], entry["hookPhase"]) = (status.into(), phase.into());
    entry["syncPhase"] = "Sync".into();
    entry["message"] = shorten(message, MAX_ENTRY_MESSAGE).into();
    entry
}

/// A running one gets the id `order` if it is the one that `operation` still asks for.
pub fn stored(application: &Value, order: i64) -> Option<Operation> {
    let state = &application["status"]["operationState"];
    let (asked, result) = (&state["operation"], &state["syncResult"]);
    let (sync, is_asked) = (&asked["sync"], application["operation"] == *asked);
    let only: Vec<_> = items(&sync["resources"]).map(id_of).collect();
    let hook = |entry: &Value| {
        Some(HookRun {
            id: id_of(entry),
            version: text(&entry["version"]).into(),
            phase: HookPhase::parse(text(&entry["syncPhase"]))
                .filter(|_| entry["hookType"].is_string())?,
            progress: progress(&entry["hookPhase"]),
            message: text(&entry["message"]).to_owned(),
        })
    };
    let unpruned: Vec<&Value> = match items(&result["resources"]).count() < MAX_LISTED {
        true => items(&result["resources"])
            .filter(|it| it["status"] == "PruneSkipped")
            .collect(),
        // The list was cut.
        false => items(&application["status"]["resources"])
            .filter(|it| it["requiresPruning"] == true)
            .collect(),
    };
    let unpruned = unpruned.into_iter();
    Some(Operation {
        started_at: text(&state["startedAt"]).parse().ok()?,
        finished_at: text(&state["finishedAt"]).parse().ok(),
        trigger: match (
            asked["initiatedBy"]["automated"] == true && !is_asked,
            only.is_empty(),
        ) {
            (true, true) => Trigger::Change,
            (true, false) => Trigger::Drift,
            (false, _) => Trigger::Order {
                id: if is_asked { order } else { -1 },
                text: asked.to_string().into(),
            },
        },
        subject: subject_of(result),
        revision: revision_of(result),
        prunes: sync["prune"] == true,
        is_dry_run: sync["dryRun"] == true,
        runs_hooks: only.is_empty() && sync["syncStrategy"]["apply"].is_null(),
        only,
        progress: progress(&state["phase"]),
        message: text(&state["message"]).to_owned(),
        retries: (state["retryCount"].as_u64()).map_or(0, |it| it.try_into().unwrap_or(u32::MAX)),
        hooks: items(&result["resources"]).filter_map(hook).collect(),
        effects: unpruned
            .map(|it| (id_of(it), text(&it["version"]).into(), Effect::NotPruned))
            .collect(),
    })
}
