//! Stores a unit's reports in its Kustomization, and records the events that go with them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use api::condition::{CONFLICT, CONTESTED, HELD, READY};
use api::flux::KustomizationStatus;
use api::flux::names::KUSTOMIZE_GROUP;
use engine::{Change, Conventions, Ledger, Outcome, Report, SaveError, Unit};
use futures::future::BoxFuture;
use serde_json::{Value, json};

use super::status::{self, PROGRESSING, SUPERSEDED};
use crate::conditions;
use crate::writer::{Event, Writer};

const CONFLICT_TRIES: usize = 5;

pub struct StatusLedger {
    writer: Writer,
    conventions: Arc<Conventions>,
    status: KustomizationStatus,
    /// The server refuses a new finalizer on a resource that is being deleted.
    deleting: bool,
    progressing_since: Option<Instant>,
}

impl Ledger for StatusLedger {
    fn save<'a>(
        &'a mut self,
        report: &'a Report,
        changes: &'a [Change],
    ) -> BoxFuture<'a, Result<(), SaveError>> {
        Box::pin(self.store(report, changes))
    }
}

impl StatusLedger {
    pub fn new(writer: Writer, status: KustomizationStatus, unit: &Unit) -> Self {
        Self {
            writer,
            status,
            conventions: unit.conventions.clone(),
            deleting: unit.deleting,
            progressing_since: None,
        }
    }

    async fn store(&mut self, report: &Report, changes: &[Change]) -> Result<(), SaveError> {
        if report.outcome == Outcome::Released {
            if let Some(event) = change_event(report, changes) {
                self.writer.announce(event).await;
            }
            return Ok(self.writer.release().await?);
        }
        self.deleting |= matches!(report.outcome, Outcome::TearingDown(_));
        if !self.deleting
            && let Some(object) = self.writer.set_finalizer(true).await?
        {
            self.catch_up(&object)?;
        }
        let took = self
            .progressing_since
            .map_or(Duration::ZERO, |since| since.elapsed());
        let mut tries = 1;
        let next = loop {
            let next = status::next(&self.status, report, took, &self.conventions);
            let exclusive = next.inventory != self.status.inventory;
            match self
                .writer
                .set_status(&json!(self.status), &json!(next), exclusive)
                .await
            {
                Err(error) if error.is_conflict() && tries < CONFLICT_TRIES => {
                    tries += 1;
                    let object = self.writer.reread().await?;
                    self.catch_up(&object)?;
                }
                written => break written.map(|()| next)?,
            }
        };
        let before = std::mem::replace(&mut self.status, next);
        let progressing = status::reason(&report.outcome) == PROGRESSING;
        self.progressing_since =
            progressing.then(|| self.progressing_since.unwrap_or_else(Instant::now));
        for event in events(&before, &self.status, report, changes) {
            self.writer.announce(event).await;
        }
        Ok(())
    }

    fn catch_up(&mut self, object: &Value) -> Result<(), SaveError> {
        let known = status::inventory(&self.status);
        self.status = status::read(object);
        match status::inventory(&self.status) {
            theirs if theirs == known => Ok(()),
            theirs => Err(SaveError::InventoryChanged(theirs)),
        }
    }
}

fn event(report: &Report, warning: bool, reason: &str, message: String) -> Event {
    let revision = report.revision.as_ref();
    let mut annotations = revision.map(|r| json!({format!("{KUSTOMIZE_GROUP}/revision"): r}));
    if let Some((annotations, origin)) = annotations.as_mut().zip(report.origin.as_ref()) {
        annotations[format!("{KUSTOMIZE_GROUP}/originRevision")] = json!(origin);
    }
    Event {
        warning,
        reason: reason.to_owned(),
        message,
        annotations: annotations.into(),
    }
}

fn change_event(report: &Report, changes: &[Change]) -> Option<Event> {
    let lines: Vec<String> = changes.iter().map(Change::to_string).collect();
    let reason = if report.outcome.is_ready() {
        status::SUCCEEDED
    } else {
        PROGRESSING
    };
    (!lines.is_empty()).then(|| event(report, false, reason, lines.join("\n")))
}

/// Only for what is new. A revision that changes nothing for this unit makes no event.
fn events(
    before: &KustomizationStatus,
    after: &KustomizationStatus,
    report: &Report,
    changes: &[Change],
) -> Vec<Event> {
    let mut events = Vec::new();
    let conditions = |type_| {
        (
            conditions::find(&before.conditions, type_),
            conditions::find(&after.conditions, type_),
        )
    };
    if let (Some(was), Some(is)) = (before.history.first(), after.history.get(1))
        && (&*was.last_reconciled_status, &*is.last_reconciled_status) == (PROGRESSING, SUPERSEDED)
        && was.digest == is.digest
    {
        let revision = was.metadata.get("revision").map_or("", |revision| revision);
        let message = format!("revision {revision} was superseded before it turned healthy");
        events.push(event(report, false, SUPERSEDED, message));
    }
    events.extend(change_event(report, changes));
    if let (was, Some(ready)) = conditions(READY) {
        let new_reason = was.is_none_or(|was| was.reason != ready.reason);
        let warning = match report.outcome {
            Outcome::Failed(..) | Outcome::Stalled { .. } => {
                (new_reason || was.is_some_and(|was| was.message != ready.message)).then_some(true)
            }
            Outcome::Ready { .. } if new_reason && changes.is_empty() => Some(false),
            Outcome::AwaitingDependency(_) if new_reason => Some(false),
            _ => None,
        };
        events.extend(
            warning.map(|warning| event(report, warning, &ready.reason, ready.message.clone())),
        );
    }
    for type_ in [HELD, CONFLICT, CONTESTED] {
        if let (None, Some(notice)) = conditions(type_) {
            events.push(event(report, true, type_, notice.message.clone()));
        }
    }
    events
}
