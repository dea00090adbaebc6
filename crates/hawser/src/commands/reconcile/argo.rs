//! Refreshes and syncs an Application, or runs an ApplicationSet's generators, as Argo CD's users
//! ask for those: by an annotation that the controller removes, and by `operation`.

use anyhow::{Result, ensure};
use api::annotations::CLI_FIELD_MANAGER;
use api::argo::names::{REFRESH, SET_REFRESH};
use api::condition::HELD;
use dialects::argo::health::child::is_syncing;
use manifest::ObjectId;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{Exit, FIRST_POLL, SLOWEST_POLL, explain, read, succeed};
use crate::objects::Server;
use crate::output;
use crate::view::{Readiness, Summary, argo};

pub struct Request<'a> {
    pub server: &'a Server,
    pub id: &'a ObjectId,
    pub prune: bool,
    pub deadline: Instant,
}

impl Request<'_> {
    pub async fn run(&self) -> Result<Exit> {
        let (server, id) = (self.server, self.id);
        let is_set = argo::is_set(&id.kind);
        let (key, value) = if is_set { (SET_REFRESH, "true") } else { (REFRESH, "normal") };
        server.merge(id, &json!({"metadata": {"annotations": {key: value}}})).await?;
        output::note(format_args!("Waiting for {id}"));
        let refreshed = self.until(|it| it["metadata"]["annotations"][key].is_null()).await?;
        ensure!(
            refreshed.is_some(),
            "no controller took up the request for {id} in time; check that one is running"
        );
        let is_asked = is_set || self.ask_for_sync().await?;
        let is_decided = |object: &Value| {
            let summary = Summary::of(object);
            is_held(object) || (!is_syncing(object) && summary.readiness != Readiness::Unknown)
        };
        let result = match is_asked {
            true => self.until(is_decided).await?,
            false => None,
        };
        match result {
            Some(object) if !is_set && object["status"]["operationState"]["phase"] != "Succeeded" => {}
            Some(object) if Summary::of(&object).is_ready() => return succeed(Summary::of(&object)),
            None if Instant::now() >= self.deadline => {
                output::note("The time to wait is over; the controller goes on.");
            }
            _ => {}
        }
        explain(server, id).await
    }

    /// False if it cannot be synced as it is, or an earlier sync does not end.
    async fn ask_for_sync(&self) -> Result<bool> {
        let is_broken = |app: &Value| argo::error(app).is_some_and(|it| it["type"] != "SyncError");
        loop {
            let idle = self.until(|app| !is_syncing(app) || is_broken(app) || is_held(app));
            let Some(app) = idle.await?.filter(|app| !is_broken(app) && !is_syncing(app)) else {
                return Ok(false);
            };
            let policy = &app["spec"]["syncPolicy"];
            // In a merge patch, what the policy leaves null stays out.
            let patch = json!({"operation": {
                "initiatedBy": {"username": CLI_FIELD_MANAGER},
                "sync": {"prune": self.prune, "syncOptions": policy["syncOptions"]},
                "retry": policy["retry"],
            }});
            if self.server.merge_unless_changed(self.id, &app, patch).await? {
                return Ok(true);
            } else if Instant::now() >= self.deadline {
                return Ok(false);
            }
        }
    }

    /// `None` at the deadline.
    async fn until(&self, holds: impl Fn(&Value) -> bool) -> Result<Option<Value>> {
        let mut pause = FIRST_POLL;
        loop {
            let object = read(self.server, self.id).await?;
            if holds(&object) {
                return Ok(Some(object));
            } else if Instant::now() >= self.deadline {
                return Ok(None);
            }
            tokio::time::sleep_until(self.deadline.min(Instant::now() + pause)).await;
            pause = SLOWEST_POLL.min(pause * 3 / 2);
        }
    }
}

/// Whether a running sync waits for an approval, which no time will bring.
fn is_held(app: &Value) -> bool {
    app["status"]["operationState"]["phase"] == "Running"
        && argo::notices(app).iter().any(|(name, _)| *name == HELD)
}
