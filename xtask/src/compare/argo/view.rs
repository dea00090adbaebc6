//! What is compared of Applications, ApplicationSets and their objects.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::compare::kinds::SCENARIO_LABEL;
use crate::compare::side::Reconciled;
use crate::compare::snapshot::{Snapshot, items, remove, text};
use crate::rig::argo::REFRESH;

pub const REFRESH_SET: &str = "argocd.argoproj.io/application-set-refresh";
/// The state of an Application that a step does not list as `failing`.
pub const WELL: &str = "Synced Healthy Succeeded";
const GENERATED: &str = "/generated-";

/// One scenario's part of a cluster at one moment.
#[derive(Serialize, Deserialize, Default, PartialEq)]
pub struct Look {
    pub snapshot: Snapshot,
    /// The messages of each Application and set. They are shown, and not compared.
    pub messages: BTreeMap<String, String>,
}

impl Look {
    pub fn new(objects: Snapshot, resources: &Reconciled) -> Self {
        let mut look = Self::default();
        for (id, mut object) in objects {
            // A client-side apply owns other fields than a server-side one, whoever sends it.
            if let Some(managers) = object["managers"].as_object() {
                let names = managers.keys().filter_map(|it| it.split('(').next());
                object["managers"] = json!(names.map(|it| (it, true)).collect::<BTreeMap<_, _>>());
            }
            if id.contains(GENERATED) {
                let runs = look
                    .snapshot
                    .entry(steady(&id))
                    .or_insert(json!({"runs": 0}));
                runs["runs"] = json!(runs["runs"].as_u64().unwrap_or(0) + 1);
            } else {
                look.snapshot.insert(id, object);
            }
        }
        for (id, resource) in resources {
            look.snapshot.insert(id.clone(), of(resource));
            look.messages.insert(id.clone(), messages(resource));
        }
        look
    }

    /// The Applications that are not in the state which the step gives them.
    pub fn surprises(&self, step: &Value, scenario: &str) -> Vec<String> {
        let failing = step["failing"].as_object().into_iter().flatten();
        let failing = failing.map(|(id, state)| (id.replace("__NS__", scenario), text(state)));
        let all = self
            .snapshot
            .keys()
            .filter(|id| id.starts_with("Application/"));
        let expected: BTreeMap<_, _> = all.map(|id| (id.clone(), WELL)).chain(failing).collect();
        let surprise = |(id, expected): (String, &str)| {
            let found = self.snapshot.get(&id).map_or("absent".into(), state);
            let says = self.messages.get(&id).map_or("", String::as_str);
            (found != expected).then(|| format!("{id} is {found}: {says:.300}"))
        };
        expected.into_iter().filter_map(surprise).collect()
    }
}

/// Sync status, health, the operation's phase and the conditions' types, as far as there are any.
pub fn state(view: &Value) -> String {
    let words = [
        &view["sync"]["status"],
        &view["health"],
        &view["operationState"]["phase"],
    ];
    let conditions = view["conditions"]
        .as_object()
        .into_iter()
        .flat_map(Map::keys);
    let words = words
        .into_iter()
        .filter_map(Value::as_str)
        .chain(conditions.map(String::as_str));
    let deleting = (view["terminating"] == true).then_some("Deleting");
    words.chain(deleting).collect::<Vec<_>>().join(" ")
}

pub fn owes_refresh(resource: &Value) -> bool {
    let annotations = &resource["metadata"]["annotations"];
    annotations[REFRESH].is_string() || annotations[REFRESH_SET].is_string()
}

/// Without the part of a hook's name that changes from run to run.
fn steady(id: &str) -> String {
    match id.split_once(GENERATED) {
        Some((start, _)) => format!("{start}{GENERATED}*"),
        None => id.to_owned(),
    }
}

fn messages(resource: &Value) -> String {
    let status = &resource["status"];
    let all = items(&status["conditions"]).chain([&status["operationState"]]);
    all.filter_map(|it| it["message"].as_str())
        .collect::<Vec<_>>()
        .join(" | ")
}

fn of(resource: &Value) -> Value {
    let metadata = &resource["metadata"];
    let mut view = match text(&resource["kind"]) {
        "Application" => application(resource),
        _ => set(&resource["status"]),
    };
    let map = |field: &str| metadata[field].as_object().cloned().unwrap_or_default();
    view["labels"] = map("labels").into();
    view["annotations"] = map("annotations").into();
    view["finalizers"] = json!(
        items(&metadata["finalizers"])
            .map(text)
            .collect::<BTreeSet<_>>()
    );
    view["owners"] = items(&metadata["ownerReferences"])
        .map(|it| pick(it, &["kind", "name", "controller", "blockOwnerDeletion"]))
        .collect();
    view["terminating"] = metadata["deletionTimestamp"].is_string().into();
    view
}

fn application(resource: &Value) -> Value {
    let status = &resource["status"];
    let home = text(&resource["metadata"]["labels"][SCENARIO_LABEL]);
    let mut view = pick(
        status,
        &[
            "sync",
            "sourceType",
            "sourceTypes",
            "summary",
            "controllerNamespace",
        ],
    );
    view["spec"] = without_blanks(&resource["spec"]);
    view["operation"] = resource["operation"].is_object().into();
    view["health"] = status["health"]["status"].clone();
    view["reconciled"] = status["reconciledAt"].is_string().into();
    view["conditions"] = by(
        &status["conditions"],
        |it| text(&it["type"]).into(),
        |_| true.into(),
    );
    view["resources"] = by(
        &status["resources"],
        |it| resource_id(it, home),
        |entry| {
            let mut entry = without_blanks(entry);
            // The key has them, without what a generated name owes to the clock.
            remove(&mut entry, &["kind", "name"]);
            if let Some(health) = entry.get_mut("health") {
                *health = health["status"].take();
            }
            entry
        },
    );
    view["history"] = by(
        &status["history"],
        |it| it["id"].as_u64().unwrap_or(0).to_string(),
        |entry| {
            let mut view = pick(
                entry,
                &["revision", "revisions", "source", "sources", "initiatedBy"],
            );
            view["timed"] =
                (entry["deployedAt"].is_string() && entry["deployStartedAt"].is_string()).into();
            view
        },
    );
    if let Some(state) = status.get("operationState") {
        view["operationState"] = operation_state(state, home);
    }
    view
}

fn operation_state(state: &Value, home: &str) -> Value {
    let (operation, result) = (&state["operation"], &state["syncResult"]);
    let mut view = pick(state, &["phase", "retryCount"]);
    view["finished"] = state["finishedAt"].is_string().into();
    view["asked"] = pick(operation, &["initiatedBy", "info", "retry"]);
    view["asked"]["sync"] = pick(
        &operation["sync"],
        &["revision", "revisions", "prune", "dryRun", "syncOptions"],
    );
    view["result"] = pick(result, &["revision", "revisions", "source", "sources"]);
    view["result"]["resources"] = by(
        &result["resources"],
        |it| resource_id(it, home),
        |entry| {
            // Argo CD leaves the other objects of the last wave `Running` for ever.
            match entry["hookType"].is_string() {
                true => pick(entry, &["status", "hookType", "hookPhase", "syncPhase"]),
                false => pick(entry, &["status", "syncPhase"]),
            }
        },
    );
    view
}

fn set(status: &Value) -> Value {
    let named = |field: &'static str| move |it: &Value| text(&it[field]).to_owned();
    json!({
        "conditions": by(&status["conditions"], named("type"), |it| pick(it, &["status", "reason"])),
        "resources": by(&status["resources"], named("name"), |_| true.into()),
        "rollout": by(&status["applicationStatus"], named("application"), |it| pick(it, &["status", "step"])),
    })
}

/// As in a snapshot, which leaves out the scenario's own namespace.
fn resource_id(entry: &Value, home: &str) -> String {
    let (kind, name) = (text(&entry["kind"]), text(&entry["name"]));
    match text(&entry["namespace"]) {
        namespace if ["", home].contains(&namespace) => steady(&format!("{kind}/{name}")),
        namespace => format!("{kind}/{namespace}/{name}"),
    }
}

fn by(list: &Value, key: impl Fn(&Value) -> String, view: impl Fn(&Value) -> Value) -> Value {
    Value::Object(items(list).map(|it| (key(it), view(it))).collect())
}

fn pick(value: &Value, fields: &[&str]) -> Value {
    let picked = fields
        .iter()
        .map(|&field| (field.to_owned(), value[field].clone()));
    without_blanks(&Value::Object(picked.collect()))
}

/// To Go, an empty field is the same as none.
fn without_blanks(value: &Value) -> Value {
    match value {
        Value::Array(items) => items.iter().map(without_blanks).collect(),
        Value::Object(fields) => {
            let blanks = [
                Value::Null,
                json!(""),
                json!(false),
                json!(0),
                json!([]),
                json!({}),
            ];
            let fields = fields
                .iter()
                .map(|(key, it)| (key.clone(), without_blanks(it)));
            Value::Object(fields.filter(|(_, it)| !blanks.contains(it)).collect())
        }
        other => other.clone(),
    }
}
