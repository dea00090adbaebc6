//! Tells who holds the lock of a state in our cluster, and frees one that a dead run of ours left.
//!
//! The gateway takes each lock under a field manager that names the unit and the run, so the API
//! server records whose it is in the same write. A run that holds it renews a Lease of its own.
//! Should a run that seemed dead come back, its gateway lets it write no state without the lock.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::Lock;
use super::backend::{Home, leases};
use super::store::{MANAGER, Store};
use crate::cluster::{Api, ApiError, Patch};

pub const HEARTBEAT: Duration = Duration::from_secs(3);
/// A run of ours that has given no sign for so long is dead.
pub const SILENCE: Duration = Duration::from_secs(10);
const INFO: &str = "app.terraform.io/lock-info";

pub struct Held {
    pub id: String,
    who: String,
    /// The field manager that took it.
    pub manager: String,
    path: String,
    version: Value,
}

/// A lock of an earlier run of ours, which may yet be alive in another controller.
#[derive(Clone, Debug)]
pub struct Suspect {
    id: String,
    /// The version of the Lease that the run would renew.
    beat: Value,
    pub since: Instant,
}

/// Each run adds a word of its own.
pub fn manager_prefix(unit_uid: &str) -> String {
    format!("hawser-{unit_uid}-")
}

impl Held {
    pub fn in_lease(lease: &Value) -> Option<Self> {
        let (id, metadata) = (
            lease["spec"]["holderIdentity"].as_str()?,
            &lease["metadata"],
        );
        let info = metadata["annotations"][INFO].as_str().unwrap_or_default();
        let info: Value = serde_json::from_str(info).unwrap_or_default();
        let entries = metadata["managedFields"].as_array().into_iter().flatten();
        let owners =
            entries.filter(|entry| entry["fieldsV1"]["f:spec"]["f:holderIdentity"].is_object());
        let manager = match *owners.collect::<Vec<_>>() {
            [only] => only["manager"].as_str().unwrap_or_default(),
            _ => "",
        };
        let [namespace, name] =
            ["namespace", "name"].map(|field| metadata[field].as_str().unwrap_or_default());
        Some(Self {
            path: format!("{}/{name}", leases().collection_path(namespace)),
            id: id.to_owned(),
            who: info["Who"].as_str().unwrap_or("someone").to_owned(),
            manager: manager.to_owned(),
            version: metadata["resourceVersion"].clone(),
        })
    }

    /// Creates the Lease if there is none, so that the gateway need let the program create nothing.
    pub async fn find(api: &Api, home: &Home) -> Result<Option<Self>, ApiError> {
        let id = home.lease();
        if let Some(lease) = api.get(&leases().path(&id)).await? {
            return Ok(Self::in_lease(&lease));
        }
        let labels = home
            .labels()
            .map(|(name, value)| (name.to_owned(), value.into()));
        let lease = json!({
            "apiVersion": "coordination.k8s.io/v1",
            "kind": "Lease",
            "metadata": {"name": id.name, "labels": serde_json::Map::from_iter(labels)},
        });
        let path = leases().collection_path(&home.namespace);
        match api.post(&path, lease.to_string().into()).await {
            Err(error) if !error.is_conflict() => Err(error),
            _ => Ok(None),
        }
    }

    /// One that a run of the unit has taken, of any state in the namespace.
    pub async fn left_in(api: &Api, namespace: &str, uid: &str) -> Result<Option<Self>, ApiError> {
        let path = leases().collection_path(namespace) + "?labelSelector=tfstate%3Dtrue";
        let list = api.get(&path).await?.unwrap_or_default();
        let all = list["items"].as_array().into_iter().flatten();
        let prefix = manager_prefix(uid);
        Ok((all.filter_map(Self::in_lease)).find(|held| held.manager.starts_with(&prefix)))
    }

    /// Frees the lock if the run of that field manager, which has ended, still has it.
    pub async fn give_back(api: &Api, home: &Home, manager: &str) -> Result<(), ApiError> {
        let lease = api.get(&leases().path(&home.lease())).await?;
        match lease.as_ref().and_then(Self::in_lease) {
            Some(held) if held.manager == manager => held.free(api).await,
            _ => Ok(()),
        }
    }

    pub fn shown(&self, orphaned: bool) -> Lock {
        Lock {
            id: self.id.clone(),
            holder: self.who.clone(),
            orphaned,
        }
    }

    /// Fails if the Lease has changed since it was read.
    pub async fn free(&self, api: &Api) -> Result<(), ApiError> {
        let patch = json!({
            "metadata": {"resourceVersion": self.version, "annotations": {INFO: null}},
            "spec": {"holderIdentity": null},
        });
        let freed = api.patch(&self.path, Patch::Merge, MANAGER, patch.to_string().into());
        freed.await.map(drop)
    }
}

impl Suspect {
    /// `None` once the run is known to be dead.
    pub fn judge(earlier: Option<&Self>, id: &str, beat: Value, now: Instant) -> Option<Self> {
        let is_silent = |earlier: &&Self| earlier.id == id && earlier.beat == beat;
        let since = earlier
            .filter(is_silent)
            .map_or(now, |earlier| earlier.since);
        let id = id.to_owned();
        (now < since + SILENCE).then_some(Self { id, beat, since })
    }
}

fn beat_path(store: &Store<'_>) -> String {
    let collection = leases().collection_path(&store.namespace);
    format!("{collection}/{}", store.name())
}

pub async fn beat(api: &Api, store: &Store<'_>) -> Result<(), ApiError> {
    let lease = json!({
        "apiVersion": "coordination.k8s.io/v1",
        "kind": "Lease",
        "metadata": store.metadata(&store.name()),
        "spec": {"renewTime": format!("{:.6}", Timestamp::now())},
    });
    let (path, body) = (beat_path(store), lease.to_string().into());
    api.patch(&path, Patch::Apply, MANAGER, body)
        .await
        .map(drop)
}

pub async fn last_beat(api: &Api, store: &Store<'_>) -> Result<Value, ApiError> {
    let lease = api.get(&beat_path(store)).await?.unwrap_or_default();
    Ok(lease["metadata"]["resourceVersion"].clone())
}

/// The lock that the program says has stopped it.
pub fn in_message(stderr: &str) -> Option<Lock> {
    let (before, info) = stderr.split_once("Lock Info:")?;
    let field = |name: &str| {
        let mut lines = info.lines().map(|line| line.trim_start_matches(['│', ' ']));
        lines.find_map(|line| Some(line.strip_prefix(name)?.trim().to_owned()))
    };
    Some(Lock {
        id: field("ID:").filter(|_| !before.contains("Error releasing the state lock"))?,
        holder: field("Who:").unwrap_or_else(|| "someone".to_owned()),
        orphaned: false,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_run_that_stays_silent_is_dead() {
        let start = Instant::now();
        let first = Suspect::judge(None, "a", json!("1"), start).unwrap();
        for (id, beat, after, is_dead) in [
            ("a", "1", SILENCE, true),
            ("a", "1", SILENCE / 2, false),
            ("a", "2", SILENCE, false),
            ("b", "1", SILENCE, false),
        ] {
            let judged = Suspect::judge(Some(&first), id, json!(beat), start + after);
            assert_eq!(judged.is_none(), is_dead, "{id} {beat} {after:?}");
        }
    }

    #[test]
    fn a_lock_is_of_the_one_manager_that_wrote_its_holder() {
        let entry = |manager: &str, field: &str| json!({"manager": manager, "fieldsV1": {"f:spec": {field: {}}}});
        let (ours, theirs) = (
            entry("us", "f:holderIdentity"),
            entry("them", "f:holderIdentity"),
        );
        for (entries, want) in [
            (json!([ours]), "us"),
            (json!([entry("us", "f:renewTime"), theirs]), "them"),
            (json!([ours, theirs]), ""),
            (json!(null), ""),
        ] {
            let lease =
                json!({"metadata": {"managedFields": entries}, "spec": {"holderIdentity": "a"}});
            assert_eq!(Held::in_lease(&lease).unwrap().manager, want);
        }
    }

    #[test]
    fn another_backend_s_lock_is_read_from_the_error() {
        let said =
            "Error: Error acquiring the state lock\n\nLock Info:\n  ID:   a-1\n  Who:  me@pc\n";
        let lock = in_message(said).unwrap();
        assert_eq!((&*lock.id, &*lock.holder), ("a-1", "me@pc"));
        assert_eq!(in_message("Error: no such bucket"), None);
    }
}
