//! Refreshes and syncs an Application, or runs an ApplicationSet's generators, as Argo CD's users
//! ask for those: by an annotation that the controller removes, and by `operation`.

use anyhow::{Result, ensure};
use api::annotations::CLI_FIELD_MANAGER;
use api::argo::names::{REFRESH, SET_REFRESH};
use api::condition::HELD;
use dialects::argo::health::child::{error, is_syncing};
use manifest::ObjectId;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{Exit, Polls, TIME_IS_OVER, explain, read, succeed, unanswered};
use crate::objects::{Server, text};
use crate::view::{Readiness, Summary, argo, one_line};
use crate::{output, why};

pub struct Request<'a> {
    pub server: &'a Server,
    pub id: &'a ObjectId,
    pub prune: bool,
    pub deadline: Instant,
}

impl Request<'_> {
    pub async fn run(&self) -> Result<Exit> {
        let (server, id) = (self.server, self.id);
        let is_set = api::argo::names::is_set(&id.kind);
        let (key, value) = if is_set {
            (SET_REFRESH, "true")
        } else {
            (REFRESH, "normal")
        };
        server
            .merge(id, &json!({"metadata": {"annotations": {key: value}}}))
            .await?;
        output::note(format_args!("Waiting for {id}"));
        let is_refreshed = async |it: &Value| it["metadata"]["annotations"][key].is_null();
        ensure!(self.until(is_refreshed).await?.is_some(), unanswered(id));
        let is_decided = async |object: &Value| {
            let summary = Summary::of(object);
            let is_at_work = is_syncing(object) || summary.awaits_dependency();
            (!is_at_work && summary.readiness != Readiness::Unknown) || self.is_stuck(object).await
        };
        let result = match is_set || self.ask_for_sync().await? {
            true => self.until(is_decided).await?,
            false => None,
        };
        let has_synced =
            |it: &Value| is_set || it["status"]["operationState"]["phase"] == "Succeeded";
        match result.as_ref().map(|it| (has_synced(it), Summary::of(it))) {
            Some((true, summary)) if summary.is_ready() => return succeed(summary),
            None if Instant::now() >= self.deadline => {
                output::note(TIME_IS_OVER);
            }
            _ => {}
        }
        explain(server, id).await
    }

    /// Whether it waits for something that no time will bring.
    async fn is_stuck(&self, app: &Value) -> bool {
        error(app).is_some_and(|it| it["type"] != "SyncError")
            || is_held(app)
            || Summary::of(app).awaits_dependency() && why::trace(self.server, self.id).await.stuck
    }

    /// False if it cannot be synced as it is, or an earlier sync does not end.
    async fn ask_for_sync(&self) -> Result<bool> {
        loop {
            let idle = self.until(async |app| !is_syncing(app) || self.is_stuck(app).await);
            let Some(app) = idle.await?.filter(|app| !is_syncing(app)) else {
                return Ok(false);
            };
            if self.is_stuck(&app).await {
                return Ok(false);
            }
            let policy = &app["spec"]["syncPolicy"];
            // In a merge patch, what the policy leaves null stays out.
            let patch = json!({"operation": {
                "initiatedBy": {"username": CLI_FIELD_MANAGER},
                "sync": {"prune": self.prune, "syncOptions": policy["syncOptions"]},
                "retry": policy["retry"],
            }});
            if self
                .server
                .merge_unless_changed(self.id, &app, patch)
                .await?
            {
                return Ok(true);
            } else if Instant::now() >= self.deadline {
                return Ok(false);
            }
        }
    }

    /// `None` at the deadline.
    async fn until(&self, holds: impl AsyncFn(&Value) -> bool) -> Result<Option<Value>> {
        let mut polls = Polls::until(self.deadline);
        loop {
            let object = read(self.server, self.id).await?;
            if holds(&object).await {
                return Ok(Some(object));
            } else if !polls.next().await {
                return Ok(None);
            }
        }
    }
}

/// Whether a running sync waits for an approval.
fn is_held(app: &Value) -> bool {
    let operation = &app["status"]["operationState"];
    // The condition alone may be about a prune, which the sync does not wait for.
    let said = one_line(text(&operation["message"]));
    let is_its_wait = |(name, hold): &(&str, String)| *name == HELD && said.contains(hold);
    operation["phase"] == "Running" && argo::notices(app).iter().any(is_its_wait)
}
