//! Stores an Application's reports. One write carries the status, and with it takes back the
//! refresh and the operation that it answers.

use std::sync::Arc;

use api::argo::names::{POST_DELETE, PRE_DELETE, REFRESH, is_own_finalizer};
use engine::cluster::Api;
use engine::health::text;
use engine::sync::{Operation, State};
use engine::{Change, Ledger, Outcome, Report, SaveError};
use futures::future::BoxFuture;
use manifest::{Digest, ObjectId};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::AUTHOR;
use super::status::{self, Context};
use crate::writer::{Writer, merge_patch};

const CONFLICT_TRIES: usize = 5;

/// What the watch and the ledger tell each other.
#[derive(Clone, Default)]
pub struct Facts {
    /// The resource without its status, as JSON text, which is a fraction of the size of its tree.
    pub essence: Arc<str>,
    /// Of the unit that was made from it.
    pub generation: i64,
    /// Argo's namespace.
    pub home: Arc<str>,
    pub has_other_sources: bool,
    /// An operation that nobody ordered is running.
    pub is_automating: bool,
    /// The id and the digest of `operation`.
    pub order: Option<(i64, Digest)>,
    /// The resource's version once we had removed it. Any later one is a new order.
    pub order_cleared_at: Option<u64>,
    /// The request that stands for the refresh annotation.
    pub refresh: Option<Arc<str>>,
    pub refreshed_at: u64,
    pub is_status_lost: bool,
}

pub fn version_of(object: &Value) -> u64 {
    text(&object["metadata"]["resourceVersion"])
        .parse()
        .unwrap_or_default()
}

pub struct ApplicationLedger {
    writer: Writer,
    facts: Arc<Mutex<Facts>>,
    /// As JSON text.
    status: Box<str>,
    /// The one that the status tells of.
    operation: Option<Operation>,
    request: Option<Arc<str>>,
    /// Of `operation`, as of our last read or write.
    order: Digest,
    is_deleting: bool,
}

impl Ledger for ApplicationLedger {
    fn save<'a>(
        &'a mut self,
        report: &'a Report,
        _: &'a [Change],
    ) -> BoxFuture<'a, Result<(), SaveError>> {
        Box::pin(async move {
            let mut tries = 1;
            loop {
                let saved = match self.store(report).await {
                    Err(SaveError::Api(error)) if error.is_conflict() && tries < CONFLICT_TRIES => {
                        tries += 1;
                        self.catch_up().await
                    }
                    saved => break saved,
                };
                saved?;
            }
        })
    }
}

impl ApplicationLedger {
    pub fn new(
        api: &Api,
        id: &ObjectId,
        object: &Value,
        facts: &Arc<Mutex<Facts>>,
        operation: Option<&Operation>,
    ) -> Self {
        let mut ledger = Self {
            writer: Writer::new(
                api,
                crate::argo::resource("Application"),
                id,
                AUTHOR,
                object,
            ),
            facts: facts.clone(),
            status: object["status"].to_string().into(),
            operation: operation.cloned(),
            request: None,
            order: Digest::default(),
            is_deleting: false,
        };
        ledger.note(object);
        ledger
    }

    fn note(&mut self, object: &Value) {
        self.order = Digest::of(object["operation"].to_string());
        self.is_deleting = !object["metadata"]["deletionTimestamp"].is_null();
    }

    fn status(&self) -> Value {
        serde_json::from_str(&self.status).unwrap_or_default()
    }

    async fn catch_up(&mut self) -> Result<(), SaveError> {
        let mut object = self.writer.reread().await?;
        self.note(&object);
        let (ours, mut theirs) = (self.status(), object["status"].take());
        if !theirs.is_object() {
            self.facts.lock().is_status_lost = ours.is_object();
            return Ok(());
        }
        // Writing the phase as we know it would take back a request to terminate.
        if theirs["operationState"]["phase"] == "Terminating"
            && self.operation.as_ref().is_some_and(Operation::is_running)
        {
            theirs["operationState"]["phase"] = "Running".into();
        }
        self.status = theirs.to_string().into();
        match status::inventory(&theirs) {
            listed if listed == status::inventory(&ours) => Ok(()),
            listed => Err(SaveError::InventoryChanged(listed)),
        }
    }

    async fn store(&mut self, report: &Report) -> Result<(), SaveError> {
        if report.outcome == Outcome::Released {
            return self.let_go().await;
        }
        if self.writer.is_in_doubt() {
            self.catch_up().await?;
        }
        let (facts, before) = (self.facts.lock().clone(), self.status());
        let state = report.sync.as_deref().cloned().unwrap_or_default();
        // Before the write, whose echo makes the watch look at a waiting order again.
        if let Some(operation) = &state.operation {
            self.facts.lock().is_automating = operation.is_running() && !operation.is_ordered();
        }
        let answered = answered_order(&facts, &state);
        // What we have last seen must be the order itself, or the write may remove its successor.
        if answered.is_some_and(|digest| digest != self.order) {
            self.catch_up().await?;
        }
        let clears_order = answered == Some(self.order);
        let clears_refresh = facts.refresh.is_some() && facts.refresh == report.request;
        let context = Context {
            application: &serde_json::from_str(&facts.essence).unwrap_or_default(),
            facts: &facts,
            last: self.operation.as_ref(),
            is_requested: report.request != self.request,
        };
        let next = status::next(&before, report, &state, &context);
        let finalizers = self.finalizers_for(state.farewell);
        let has_new_finalizers = finalizers != self.writer.finalizers();
        if next == before
            && !(clears_order || clears_refresh || has_new_finalizers || facts.is_status_lost)
        {
            return Ok(());
        }

        let base = if facts.is_status_lost {
            &Value::Null
        } else {
            &before
        };
        let mut patch = json!({"metadata": {}, "status": merge_patch(base, &next)});
        // Argo CD's own clients clear it as they give an order. Within one operation only what
        // differs is sent, which leaves a request to terminate alone.
        if state
            .operation
            .as_ref()
            .is_some_and(|it| self.is_new_or_ended(it))
        {
            fill_in(
                &mut patch["status"]["operationState"],
                &next["operationState"],
            );
        }
        if clears_order {
            patch["operation"] = Value::Null;
        }
        if clears_refresh {
            patch["metadata"]["annotations"][REFRESH] = Value::Null;
        }
        if has_new_finalizers {
            patch["metadata"]["finalizers"] = finalizers.into();
        }
        let is_exclusive = clears_order
            || has_new_finalizers
            || status::inventory(&next) != status::inventory(&before);
        let written = self.writer.merge(patch, is_exclusive).await?;

        self.note(&written);
        (self.status, self.request) = (next.to_string().into(), report.request.clone());
        let both = state.operation.as_ref().zip(self.operation.as_ref());
        let is_amended = both.is_some_and(|(operation, last)| operation.amends(last));
        self.operation = state.operation.or(self.operation.take());
        self.tell_the_watch(&facts, &written, clears_order, clears_refresh);
        for event in status::events(&before, &next, is_amended) {
            self.writer.announce(event).await;
        }
        Ok(())
    }

    fn is_new_or_ended(&self, operation: &Operation) -> bool {
        let key = |it: &Operation| (it.trigger.clone(), it.started_at, it.progress);
        self.operation.as_ref().map(key) != Some(key(operation))
    }

    /// `then` is what the write was made from. The watch may have seen newer requests since.
    fn tell_the_watch(&self, then: &Facts, written: &Value, order: bool, refresh: bool) {
        let (mut facts, version) = (self.facts.lock(), version_of(written));
        facts.is_status_lost &= !then.is_status_lost;
        if order && facts.order == then.order {
            facts.order_cleared_at = Some(version);
        }
        if refresh && facts.refresh == then.refresh {
            (facts.refresh, facts.refreshed_at) = (None, version);
        }
    }

    /// With those that make a deletion wait for its hooks, if the render has any.
    fn finalizers_for(&self, farewell: Option<(bool, bool)>) -> Vec<Value> {
        let mut all = self.writer.finalizers().to_vec();
        let wishes = farewell.map(|(before, after)| [(PRE_DELETE, before), (POST_DELETE, after)]);
        for (name, is_wanted) in wishes.into_iter().flatten() {
            if !is_wanted {
                all.retain(|it| !text(it).starts_with(name));
            } else if !self.is_deleting && all.iter().all(|it| it != name) {
                all.extend([json!(name), json!(format!("{name}/cleanup"))]);
            }
        }
        all
    }

    async fn let_go(&mut self) -> Result<(), SaveError> {
        match self.writer.reread().await {
            Err(error) if error.is_not_found() => return Ok(()),
            read => drop(read?),
        }
        let mut others = self.writer.finalizers().to_vec();
        others.retain(|it| !is_own_finalizer(text(it)));
        if others != self.writer.finalizers() {
            self.writer
                .merge(json!({"metadata": {"finalizers": others}}), true)
                .await?;
        }
        Ok(())
    }
}

/// The digest of `operation`, if the engine is done with it.
fn answered_order(facts: &Facts, state: &State) -> Option<Digest> {
    let (id, digest) = facts.order.filter(|_| facts.order_cleared_at.is_none())?;
    let is_running = (state.operation.as_ref()).is_some_and(|it| status::runs_order(it, id));
    (state.last_order == Some(id) && !is_running).then_some(digest)
}

/// Adds the fields that stay the same to a merge patch.
fn fill_in(patch: &mut Value, whole: &Value) {
    match whole.as_object().filter(|_| patch.is_object()) {
        Some(fields) => (fields.iter()).for_each(|(key, value)| fill_in(&mut patch[key], value)),
        None => patch.clone_from(whole),
    }
}
