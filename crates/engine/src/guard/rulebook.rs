//! Keeps the rules of the cluster's Guards, and tells each Guard whether it could be read.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use api::Condition;
use api::condition::{READY, STALLED};
use api::own::guard::GuardStatus;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::rules::{self, Rule};
use super::{FIELD_MANAGER, resource};
use crate::cluster::{Api, Detail, Patch, Watch, WatchEvent, escape};
use crate::engine::Shared;
use crate::report::summarize;

#[derive(Default)]
pub struct Rulebook {
    by_guard: Mutex<BTreeMap<String, Vec<Arc<Rule>>>>,
}

impl Rulebook {
    pub fn rules(&self) -> Vec<Arc<Rule>> {
        self.by_guard.lock().values().flatten().cloned().collect()
    }

    /// Returns the Guard's name.
    fn take(&self, api: &Api, guard: &Value) -> String {
        let name = guard["metadata"]["name"].as_str().unwrap_or_default();
        let (rules, faults) = rules::compile(name, &guard["spec"]);
        let rules = rules.into_iter().map(Arc::new).collect();
        self.by_guard.lock().insert(name.to_owned(), rules);
        let generation = guard["metadata"]["generation"].as_i64();
        tracing::debug!(guard = name, generation, "read a Guard");
        if let Some(status) = new_status(guard, &faults) {
            let (api, path) = (api.clone(), format!("{}/{}/status", path(), escape(name)));
            let version = &guard["metadata"]["resourceVersion"];
            let patch = json!({"metadata": {"resourceVersion": version}, "status": status});
            // A conflict means a newer version, which the watch will bring.
            tokio::spawn(async move {
                let patch = patch.to_string().into();
                api.patch(&path, Patch::Merge, FIELD_MANAGER, patch).await
            });
        }
        name.to_owned()
    }
}

fn path() -> String {
    resource("Guard").collection_path("")
}

/// Returns once the Guards are known, or it is clear that there can be none for us.
pub async fn follow(shared: &Arc<Shared>) {
    let watch = Watch {
        api: shared.api.clone(),
        path: path(),
        detail: Detail::Full,
        page_size: 100,
    };
    let (shared, (loaded, has_loaded)) = (shared.clone(), oneshot::channel());
    let (mut loaded, mut listed) = (Some(loaded), HashSet::new());
    let on_event = move |event: WatchEvent<'_>| {
        let rulebook = &shared.guard.rulebook;
        let read = |raw: &serde_json::value::RawValue| -> Value {
            serde_json::from_str(raw.get()).unwrap_or_default()
        };
        match event {
            WatchEvent::Listing => return listed.clear(),
            WatchEvent::Listed(raw) => {
                listed.insert(rulebook.take(&shared.api, &read(raw)));
                return;
            }
            WatchEvent::ListEnded => {
                (rulebook.by_guard.lock()).retain(|name, _| listed.contains(name))
            }
            WatchEvent::Changed(raw) => drop(rulebook.take(&shared.api, &read(raw))),
            WatchEvent::Deleted(raw) => {
                let guard = read(raw);
                let name = guard["metadata"]["name"].as_str().unwrap_or_default();
                rulebook.by_guard.lock().remove(name);
            }
            // The CRDs and roles may be those of an earlier release.
            WatchEvent::Interrupted(error)
                if loaded.is_some() && matches!(error.code, 403 | 404) =>
            {
                tracing::warn!(%error, "cannot read Guards, so only the default guard applies");
            }
            WatchEvent::Interrupted(_) | WatchEvent::Resumed => return,
        }
        let _ = loaded.take().map(|loaded| loaded.send(()));
        shared.guard.docket.wake_all(&shared);
    };
    tokio::spawn(async move { watch.run(on_event).await });
    let _ = has_loaded.await;
}

/// `None` if the Guard has that status already.
fn new_status(guard: &Value, faults: &[String]) -> Option<GuardStatus> {
    let before: GuardStatus = serde_json::from_value(guard["status"].clone()).unwrap_or_default();
    let generation = guard["metadata"]["generation"].as_i64().unwrap_or_default();
    let condition = |type_: &str, status: &str, reason: &str, message: &str| {
        let mut known = before.conditions.iter();
        let same = known.find(|known| known.type_ == type_ && known.status == status);
        Condition {
            type_: type_.to_owned(),
            status: status.to_owned(),
            reason: reason.to_owned(),
            message: message.to_owned(),
            last_transition_time: same.map_or_else(
                || format!("{:.0}", Timestamp::now()),
                |same| same.last_transition_time.clone(),
            ),
            observed_generation: generation,
        }
    };
    let conditions = match summarize(faults) {
        message if message.is_empty() => vec![condition(
            READY,
            "True",
            "InForce",
            "its rules are in force",
        )],
        message => vec![
            condition(READY, "False", "InvalidSpec", &message),
            condition(STALLED, "True", "InvalidSpec", &message),
        ],
    };
    // Two controllers that disagree, as about a time zone, must not take turns for ever.
    let is_settled = before.observed_generation == generation && faults.is_empty();
    let after = GuardStatus {
        observed_generation: generation,
        conditions,
    };
    (after != before && !is_settled).then_some(after)
}
