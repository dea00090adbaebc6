//! Shows the units turning ready, one line for each thing that happens.

use std::collections::{HashMap, HashSet};
use std::convert::Infallible;
use std::io::IsTerminal;
use std::time::Duration;

use dialects::Controller;
use engine::{Event, Notice, Outcome, Report, Topic, UnitState};
use manifest::ObjectId;
use tokio::time::timeout;

use crate::output::note;
use crate::view::one_line;

/// No event tells when a unit has caught up without anything to report.
const REDRAW: Duration = Duration::from_millis(250);

const GREEN: &str = "32";
const RED: &str = "31";
const YELLOW: &str = "33";
const FAINT: &str = "2";

#[derive(Default)]
struct Display {
    colour: bool,
    last_lines: HashMap<ObjectId, String>,
    notices: HashMap<ObjectId, HashSet<String>>,
    all_ready: bool,
    /// The first sync creates everything. After it, each change is worth a line.
    shows_changes: bool,
}

pub async fn show(controller: &Controller, following: bool) -> Infallible {
    let colour = std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
    let mut display = Display {
        colour,
        ..Display::default()
    };
    let mut events = controller.engine.events();
    loop {
        // Drawing from the snapshot, nothing is lost when we fall behind the events.
        if events.is_empty() {
            display.draw(&controller.engine.snapshot(), following);
        }
        let event = match display.all_ready {
            true => Ok(events.recv().await),
            false => timeout(REDRAW, events.recv()).await,
        };
        if let Ok(Ok(Event::Changed { change, .. })) = event
            && display.shows_changes
        {
            display.line(FAINT, " ", &change.to_string());
        }
    }
}

pub fn all_ready(units: &[UnitState]) -> bool {
    let is_done =
        |report: &Report| report.outcome.is_ready() || report.outcome == Outcome::Suspended;
    !units.is_empty()
        && units
            .iter()
            .all(|u| u.caught_up && u.report.as_deref().is_some_and(is_done))
}

impl Display {
    fn draw(&mut self, units: &[UnitState], following: bool) {
        self.last_lines
            .retain(|id, _| units.binary_search_by(|unit| unit.id.cmp(id)).is_ok());
        for UnitState { id, report, .. } in units {
            if let Some(report) = report {
                self.draw_unit(id, report);
            }
        }
        let was_ready = std::mem::replace(&mut self.all_ready, all_ready(units));
        if self.all_ready
            && !was_ready
            && following
            && !std::mem::replace(&mut self.shows_changes, true)
        {
            note("Everything is ready. Changes are followed until you press Ctrl-C.");
        }
    }

    fn draw_unit(&mut self, id: &ObjectId, report: &Report) {
        let name = match &*id.kind.kind {
            "Kustomization" => format!("{}/{}", id.namespace, id.name),
            _ => id.to_string(),
        };
        let size = match &report.terraform {
            Some(record) => count(record.resources.len(), "resource"),
            None => count(report.inventory.len(), "object"),
        };
        let (colour, sign, state) = match &report.outcome {
            Outcome::Ready { .. } => (GREEN, "✓", format!("is ready ({size})")),
            Outcome::Applying(_) => (FAINT, "…", "is being applied".to_owned()),
            Outcome::AwaitingHealth(_) => (
                FAINT,
                "…",
                "waits for its objects to turn healthy".to_owned(),
            ),
            Outcome::Held(why) => (YELLOW, "!", format!("is held: {why}")),
            Outcome::Failed(..) | Outcome::Stalled { .. } => {
                (RED, "✗", format!("failed: {}", report.outcome))
            }
            Outcome::OutOfSync(why) => (YELLOW, "!", format!("is {why}")),
            Outcome::AwaitingDependency(why) => (FAINT, "…", format!("waits: {why}")),
            Outcome::TearingDown(why) => (FAINT, "…", format!("is being deleted; {why}")),
            other => (FAINT, "…", format!("is {other}")),
        };
        let line = format!("{name} {state}");
        if self.last_lines.insert(id.clone(), line.clone()).as_ref() != Some(&line) {
            self.line(colour, sign, &line);
        }
        let text = |Notice { topic, message }: &Notice| match topic {
            Topic::Skipped => message.clone(),
            _ => format!("{name}: {message}"),
        };
        let is_told =
            |it: &&Notice| matches!(&report.outcome, Outcome::Held(why) if *why == it.message);
        let notices = report.notices.iter().filter(|it| !is_told(it));
        let notices: Vec<String> = notices.map(text).collect();
        let known = self
            .notices
            .insert(id.clone(), notices.iter().cloned().collect())
            .unwrap_or_default();
        notices
            .iter()
            .filter(|notice| !known.contains(*notice))
            .for_each(|n| self.line(YELLOW, "!", n));
    }

    fn line(&self, colour: &str, sign: &str, text: &str) {
        let text = one_line(text);
        if self.colour {
            note(format_args!("\x1b[{colour}m{sign}\x1b[0m {text}"));
        } else {
            note(format_args!("{sign} {text}"));
        }
    }
}

fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
