//! Keeps a ProviderConfig from going while a Workspace names it: destroying needs its backend and
//! its credentials.

use std::time::Duration;

use api::terraform::ProviderConfigStatus;
use api::terraform::names::IN_USE_FINALIZER;
use engine::Engine;
use engine::cluster::{Api, ApiError, Detail, Resource, Watch, WatchEvent};
use manifest::ObjectId;
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::task::JoinHandle;

use super::lower::config_of;
use crate::conditions::{Conditions, Truth};
use crate::terraform::shared::FIELD_MANAGER;
use crate::writer::{Author, Writer};

const RETRY: Duration = Duration::from_secs(5);
/// Lets a start, or a commit with many Workspaces, end in one write of their number.
const COUNTING_DELAY: Duration = Duration::from_secs(1);

const AUTHOR: Author = Author {
    component: "provider-terraform",
    field_manager: FIELD_MANAGER,
    finalizer: IN_USE_FINALIZER,
    name_annotation: None,
    leftover_finalizers: None,
};

#[derive(Clone)]
struct Known {
    object: Value,
    users: usize,
}

/// Dropping it leaves the ProviderConfig as it is.
pub struct Keeper {
    known: watch::Sender<Known>,
    task: JoinHandle<()>,
}

impl Keeper {
    pub fn start(engine: &Engine, resource: Resource, id: &ObjectId, object: Value) -> Self {
        let task = Task {
            api: engine.api().clone(),
            status: serde_json::from_value(object["status"].clone()).unwrap_or_default(),
            sees_all_users: resource.namespaced || engine.namespace().is_none(),
            writer: Writer::new(engine.api(), resource, id, AUTHOR, &object),
            id: id.clone(),
        };
        let (known, news) = watch::channel(Known { object, users: 0 });
        let task = tokio::spawn(task.run(news));
        Self { known, task }
    }

    pub fn set_object(&self, object: Value) {
        self.known.send_modify(|known| known.object = object);
    }

    pub fn set_users(&self, users: usize) {
        (self.known).send_if_modified(|known| std::mem::replace(&mut known.users, users) != users);
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        self.task.abort();
    }
}

struct Task {
    api: Api,
    id: ObjectId,
    writer: Writer,
    status: ProviderConfigStatus,
    /// A controller for one namespace shares a ClusterProviderConfig with those for others.
    sees_all_users: bool,
}

impl Task {
    async fn run(mut self, mut news: watch::Receiver<Known>) {
        loop {
            let Known { object, users } = news.borrow_and_update().clone();
            self.writer.note(&object);
            let is_deleted = !object["metadata"]["deletionTimestamp"].is_null();
            let mut done = self.hold_or_release(is_deleted, users).await;
            if self.sees_all_users && self.writer.has_finalizer() && done.is_ok() {
                tokio::select! {
                    () = tokio::time::sleep(COUNTING_DELAY) => {}
                    Ok(()) = news.changed() => continue,
                }
                done = self.report(&object, is_deleted, users).await.and(done);
            }
            if let Err(error) = &done {
                tracing::debug!(resource = %self.id, %error, "cannot record its use");
            }
            tokio::select! {
                () = tokio::time::sleep(RETRY), if done != Ok(true) => {}
                changed = news.changed() => if changed.is_err() {
                    return;
                },
            }
        }
    }

    /// Returns whether it is settled until the next change that we are told of.
    async fn hold_or_release(&mut self, is_deleted: bool, users: usize) -> Result<bool, ApiError> {
        if !is_deleted && (users > 0 || self.sees_all_users) {
            self.writer.set_finalizer(true).await?;
        } else if is_deleted && users == 0 && self.writer.has_finalizer() {
            if self.is_named_by_any().await? {
                return Ok(false);
            }
            self.writer.release().await?;
        }
        Ok(true)
    }

    /// Asks the server, since our watch may be behind, or limited to one namespace.
    async fn is_named_by_any(&self) -> Result<bool, ApiError> {
        let resource = super::resource(&self.id.kind.group);
        let watch = Watch {
            api: self.api.clone(),
            path: resource.collection_path(&self.id.namespace),
            detail: Detail::Full,
            page_size: 100,
        };
        let mut is_named = false;
        let mut look = |event: WatchEvent<'_>| {
            if let WatchEvent::Listed(raw) = event {
                let object: Value = serde_json::from_str(raw.get()).unwrap_or_default();
                let namespace = object["metadata"]["namespace"].as_str().unwrap_or_default();
                let user = ObjectId::new(resource.kind.clone(), namespace, "");
                is_named |= config_of(&user, &object) == self.id;
            }
        };
        watch.list(&mut look).await?;
        Ok(is_named)
    }

    async fn report(
        &mut self,
        object: &Value,
        is_deleted: bool,
        users: usize,
    ) -> Result<(), ApiError> {
        let generation = object["metadata"]["generation"].as_i64();
        let mut next = Conditions::after(&self.status.conditions, generation.unwrap_or_default());
        if is_deleted {
            let message = "its deletion waits for the Workspaces that name it";
            next.set("Terminating", Truth::True, "InUse", message);
        }
        let next = ProviderConfigStatus {
            users: users.try_into().unwrap_or(i64::MAX),
            conditions: next.list,
        };
        (self
            .writer
            .set_status(&json!(self.status), &json!(next), false))
        .await?;
        self.status = next;
        Ok(())
    }
}
