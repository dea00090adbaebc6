//! Decides when `up --once` is over: everything is ready, or nothing more will happen.

use std::time::Duration;

use anyhow::Result;
use dialects::Controller;
use engine::{Engine, Event, Outcome, UnitState};
use kube::Client;
use tokio::time::{Instant, timeout};

use super::progress::all_ready;
use crate::commands::Exit;
use crate::output::{self, note};
use crate::view::{self, Readiness, Summary};
use crate::why;

const LOOK_INTERVAL: Duration = Duration::from_millis(100);
/// How long nothing must happen before a failure counts as final.
const QUIET: Duration = Duration::from_secs(2);
/// The same, while other units wait for health, perhaps for that of the failed one.
const QUIET_WHILE_WAITING: Duration = Duration::from_secs(8);

pub async fn wait(controller: &Controller, client: &Client, limit: Duration) -> Result<Exit> {
    let in_time = timeout(limit, settle(&controller.engine, client)).await;
    let summaries = view::list(client).await?;
    output::print(view::table::format(&summaries, false))?;
    match in_time {
        Ok(Ok(true)) => return Ok(Exit::Success),
        Ok(Ok(false)) => note("Not everything is ready:"),
        Ok(Err(error)) => return Err(error),
        Err(_) => note("Not everything was ready in time:"),
    }
    let mut told: Vec<String> = Vec::new();
    for summary in summaries.iter().filter(|summary| !is_done(summary)) {
        let lines = why::explain(client, &summary.id).await;
        let trimmed = || lines.iter().map(|line| line.trim().to_owned());
        if !trimmed().all(|line| told.contains(&line)) {
            lines.iter().for_each(note);
            told.extend(trimmed());
        }
    }
    Ok(Exit::Unready)
}

fn is_done(summary: &Summary) -> bool {
    summary.is_ready() || summary.pause.is_some()
}

/// An ExternalArtifact does not count: its producer may not run here.
fn is_source_at_work(summary: &Summary) -> bool {
    !summary.is_unit()
        && !is_done(summary)
        && summary.readiness == Readiness::Unknown
        && &*summary.id.kind.kind != "ExternalArtifact"
}

/// Returns whether everything turned ready.
async fn settle(engine: &Engine, client: &Client) -> Result<bool> {
    let mut events = engine.events();
    let mut last_event = Instant::now();
    let mut changed_since_retry = false;
    loop {
        if let Ok(event) = timeout(LOOK_INTERVAL, events.recv()).await {
            changed_since_retry |=
                !matches!(event, Ok(Event::Reported { .. } | Event::Rendered { .. }));
            last_event = Instant::now();
            continue;
        }
        let units = engine.snapshot();
        if all_ready(&units) {
            // The stored status has the last word, and it also covers sources that no unit uses.
            let summaries = view::list(client).await?;
            if summaries.iter().all(is_done) {
                return Ok(true);
            }
            let failed = |s: &Summary| {
                !is_done(s)
                    && (s.has_waiting_plan() || !s.is_unit() && s.readiness == Readiness::False)
            };
            if summaries.iter().any(failed) && last_event.elapsed() > QUIET {
                return Ok(false);
            }
        } else if patience(&units).is_some_and(|patience| last_event.elapsed() > patience) {
            // A unit may have failed for want of an artifact that is still being made.
            if view::list(client).await?.iter().any(is_source_at_work) {
                last_event = Instant::now();
                continue;
            }
            // What a unit missed at its last try may have been made since.
            if !std::mem::take(&mut changed_since_retry) {
                return Ok(false);
            }
            engine.retry_now();
            last_event = Instant::now();
        }
    }
}

/// `None` while no unit has failed, or one has yet to look at the latest change.
fn patience(units: &[UnitState]) -> Option<Duration> {
    let outcome = |unit: &UnitState| {
        unit.report
            .as_ref()
            .filter(|_| unit.caught_up)
            .map(|r| r.outcome.clone())
    };
    let outcomes: Vec<Outcome> = units.iter().map(outcome).collect::<Option<_>>()?;
    let any = |test: fn(&Outcome) -> bool| outcomes.iter().any(test);
    let failed = any(|o| {
        matches!(
            o,
            Outcome::Failed(..) | Outcome::Held(_) | Outcome::Stalled { .. }
        )
    });
    let blocked = any(|o| matches!(o, Outcome::AwaitingDependency(why) if is_hopeless(why)));
    match any(|o| {
        matches!(
            o,
            Outcome::Applying(_) | Outcome::AwaitingHealth(_) | Outcome::TearingDown(_)
        )
    }) {
        true => (failed || blocked).then_some(QUIET_WHILE_WAITING),
        false => (!outcomes.is_empty()).then_some(QUIET),
    }
}

fn is_hopeless(dependency_message: &str) -> bool {
    !dependency_message.ends_with("is not ready")
}
