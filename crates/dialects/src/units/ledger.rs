//! Stores a unit's reports in its resource, and records the events that go with them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use engine::{Change, Conventions, Ledger, Outcome, Report, SaveError, Unit};
use futures::future::BoxFuture;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::conditions::{inventory, is_progressing};
use super::{Context, UnitKind, read_status};
use crate::writer::Writer;

const CONFLICT_TRIES: usize = 5;

pub struct StatusLedger<K: UnitKind> {
    writer: Writer,
    conventions: Arc<Conventions>,
    facts: Arc<Mutex<K::Facts>>,
    /// As JSON text, which takes a third of the room.
    status: Box<str>,
    /// The server refuses a new finalizer on a resource that is being deleted.
    deleting: bool,
    progressing_since: Option<Instant>,
}

impl<K: UnitKind> Ledger for StatusLedger<K> {
    fn save<'a>(
        &'a mut self,
        report: &'a Report,
        changes: &'a [Change],
    ) -> BoxFuture<'a, Result<(), SaveError>> {
        Box::pin(self.store(report, changes))
    }
}

impl<K: UnitKind> StatusLedger<K> {
    pub fn new(
        writer: Writer,
        status: K::Status,
        unit: &Unit,
        facts: &Arc<Mutex<K::Facts>>,
    ) -> Self {
        Self {
            facts: facts.clone(),
            writer,
            status: pack(&status),
            conventions: unit.conventions.clone(),
            deleting: unit.deleting,
            progressing_since: None,
        }
    }

    async fn store(&mut self, report: &Report, changes: &[Change]) -> Result<(), SaveError> {
        if report.outcome == Outcome::Released {
            let status = self.status();
            for event in K::events(&status, &status, report, changes) {
                self.writer.announce(event).await;
            }
            return Ok(self.writer.release().await?);
        }
        if self.writer.is_in_doubt() {
            let object = self.writer.reread().await?;
            self.catch_up(&object)?;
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
        let (before, next) = loop {
            let context = Context {
                took,
                conventions: &self.conventions,
                facts: self.facts.lock().clone(),
            };
            let before = self.status();
            let next = K::next(&before, report, &context);
            let exclusive = K::inventory(&next) != K::inventory(&before);
            match self
                .writer
                .set_status(&json!(before), &json!(next), exclusive)
                .await
            {
                Err(error) if error.is_conflict() && tries < CONFLICT_TRIES => {
                    tries += 1;
                    let object = self.writer.reread().await?;
                    self.catch_up(&object)?;
                }
                written => break written.map(|()| (before, next))?,
            }
        };
        self.status = pack(&next);
        self.progressing_since = is_progressing(&report.outcome)
            .then(|| self.progressing_since.unwrap_or_else(Instant::now));
        for event in K::events(&before, &next, report, changes) {
            self.writer.announce(event).await;
        }
        Ok(())
    }

    fn status(&self) -> K::Status {
        serde_json::from_str(&self.status).unwrap_or_default()
    }

    fn catch_up(&mut self, object: &Value) -> Result<(), SaveError> {
        let known = inventory(K::inventory(&self.status()));
        let status = read_status::<K>(object);
        self.status = pack(&status);
        match inventory(K::inventory(&status)) {
            theirs if theirs == known => Ok(()),
            theirs => Err(SaveError::InventoryChanged(theirs)),
        }
    }
}

fn pack(status: &impl serde::Serialize) -> Box<str> {
    let text = serde_json::to_string(status).unwrap_or_default();
    text.as_str().into()
}
