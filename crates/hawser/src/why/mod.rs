//! Follows a unit's source, dependencies and objects down to what keeps it from being ready.
//!
//! Each line is indented under the one that it blocks, so the deepest lines are the causes.

mod pods;
#[cfg(test)]
mod tests;

use std::collections::HashSet;

use engine::health::{self, Health};
use futures::FutureExt;
use futures::future::BoxFuture;
use kube::Client;
use manifest::ObjectId;
use serde_json::Value;

use crate::objects::{Fetched, Objects, Role, Server, fetch_all, items, text};
use crate::output::describe;
use crate::view::{Links, Pause, Readiness, Summary, one_line};

const MAX_DEPTH: usize = 100;
const MAX_OBJECTS_PER_UNIT: usize = 20;

/// The reasons for which a unit's own objects may be what it waits for.
const WAITING_REASONS: [&str; 5] = [
    "",
    "Progressing",
    "ProgressingWithRetry",
    "HealthCheckFailed",
    "HealthCheckCanceled",
];

#[derive(Default)]
pub struct Explanation {
    pub lines: Vec<String>,
    /// Whether some unit or source on the way has failed, is missing or suspended, or is in a cycle.
    pub stuck: bool,
}

/// The lines that say why a unit, a source or any other object is not ready. What cannot be read
/// is one more line, not an error.
pub async fn explain(client: &Client, id: &ObjectId) -> Vec<String> {
    trace(&Server::new(client.clone()), id).await.lines
}

pub async fn trace(objects: &impl Objects, id: &ObjectId) -> Explanation {
    let mut walk = Walk {
        objects,
        path: Vec::new(),
        explained: HashSet::new(),
        found: Explanation::default(),
    };
    let object = objects.get(id).await;
    walk.visit(
        "",
        Fetched {
            id: id.clone(),
            object,
        },
    )
    .await;
    walk.found
}

/// Whether an object that was read needs no explaining.
pub fn is_fine(id: &ObjectId, object: &Value) -> bool {
    match Role::of(&id.kind) {
        Some(_) => Summary::of(object).is_ready(),
        None => health::assess(object) == Health::Ready,
    }
}

fn is_blocker(fetched: &Fetched) -> bool {
    !matches!(&fetched.object, Ok(Some(object)) if is_fine(&fetched.id, object))
}

struct Walk<'a, O> {
    objects: &'a O,
    /// From the object that was asked about to the one that is being explained.
    path: Vec<ObjectId>,
    explained: HashSet<ObjectId>,
    found: Explanation,
}

impl<O: Objects> Walk<'_, O> {
    fn say(&mut self, line: impl AsRef<str>) {
        let indent = "  ".repeat(self.path.len());
        self.found.lines.push(indent + &one_line(line.as_ref()));
    }

    fn give_up(&mut self, line: String) {
        self.found.stuck = true;
        self.say(line);
    }

    /// `relation` is what the object is to the line above, such as "its source".
    fn visit(&mut self, relation: &'static str, fetched: Fetched) -> BoxFuture<'_, ()> {
        async move {
            let Fetched { id, object } = fetched;
            let subject = format!("{relation} {id}");
            if let Some(start) = self.path.iter().position(|earlier| *earlier == id) {
                let cycle: Vec<String> = self.path[start..]
                    .iter()
                    .chain([&id])
                    .map(ObjectId::to_string)
                    .collect();
                return self.give_up(format!(
                    "these wait for each other in a cycle: {}",
                    cycle.join(" -> ")
                ));
            }
            let object = match object {
                Ok(Some(object)) => object,
                Ok(None) => return self.give_up(format!("{subject} does not exist")),
                Err(error) => {
                    return self.give_up(format!("{subject} cannot be read: {}", describe(&error)));
                }
            };
            if !self.explained.insert(id.clone()) {
                return self.say(format!("{subject} is not ready: see above"));
            }
            if self.path.len() >= MAX_DEPTH {
                return self.say(format!("{subject} is not ready: run `hawser why {id}`"));
            }
            match Role::of(&id.kind) {
                Some(_) => self.unit_or_source(&subject, &object).await,
                None => self.plain_object(&subject, id, &object).await,
            }
        }
        .boxed()
    }

    async fn unit_or_source(&mut self, subject: &str, object: &Value) {
        let summary = Summary::of(object);
        self.say(match (summary.is_ready(), &*summary.reason) {
            (true, _) if summary.revision.is_empty() => format!("{subject} is ready"),
            (true, _) => format!("{subject} is ready at {}", summary.short_revision()),
            (false, "") => format!("{subject} is not ready: {}", summary.message),
            (false, reason) => format!("{subject} is not ready ({reason}): {}", summary.message),
        });
        if let Some(stall) = summary
            .stall
            .as_ref()
            .filter(|stall| **stall != summary.message)
        {
            self.say(format!("it has stalled: {stall}"));
        }
        self.found.stuck |= summary.readiness == Readiness::False && !summary.awaits_dependency();
        self.path.push(summary.id.clone());
        self.pause(&summary.id, summary.pause);
        for (name, message) in &summary.notices {
            self.say(format!("{name}: {message}"));
        }
        if summary.is_unit() {
            self.blockers(&summary, object).await;
        } else if !summary.is_ready() {
            let source = Links::of(&summary.id, object).source;
            let sources = fetch_all(self.objects, source.into_iter().collect()).await;
            for source in sources.into_iter().filter(is_blocker) {
                self.visit("its source", source).await;
            }
        }
        self.path.pop();
    }

    async fn blockers(&mut self, unit: &Summary, object: &Value) {
        let links = Links::of(&unit.id, object);
        let is_deleted = !object["metadata"]["deletionTimestamp"].is_null();
        if !is_deleted {
            self.prerequisites(unit, &links).await;
        }
        // Only the unit that was asked about can be ready here. Its pods may be failing all the same.
        let (relation, mut ids) = match () {
            () if unit.is_ready() => ("although its object", links.managed),
            () if is_deleted => ("its object", links.managed),
            () if WAITING_REASONS.contains(&&*unit.reason) => ("its object", links.awaited),
            () => return,
        };
        ids.retain(|id| *id != unit.id);
        if links.remote && !ids.is_empty() {
            return self.say("its objects are on another cluster, which is not read");
        }
        let mut blockers = fetch_all(self.objects, ids).await;
        blockers.retain(|it| is_blocker(it) && !(is_deleted && matches!(it.object, Ok(None))));
        let hidden = blockers.len().saturating_sub(MAX_OBJECTS_PER_UNIT);
        for blocker in blockers.into_iter().take(MAX_OBJECTS_PER_UNIT) {
            self.visit(relation, blocker).await;
        }
        if hidden > 0 {
            self.say(format!("and {hidden} more: run `hawser tree {}`", unit.id));
        }
    }

    async fn prerequisites(&mut self, unit: &Summary, links: &Links) {
        let mut latest = None;
        for source in fetch_all(self.objects, links.source.iter().cloned().collect()).await {
            let summary = source
                .object
                .as_ref()
                .ok()
                .and_then(Option::as_ref)
                .map(Summary::of);
            if is_blocker(&source) || summary.as_ref().is_some_and(|it| it.pause.is_some()) {
                // A source that has stopped still serves its last revision.
                let has_served = summary.as_ref().is_some_and(|it| !it.revision.is_empty());
                let was_stuck = self.found.stuck;
                self.visit("its source", source).await;
                self.found.stuck &= was_stuck || !has_served;
            }
            latest = summary.map(|it| it.revision);
        }
        if unit.is_ready() {
            return;
        }
        for dependency in fetch_all(self.objects, links.dependencies.clone()).await {
            if is_blocker(&dependency) {
                self.visit("its dependency", dependency).await;
            } else if let (Ok(Some(object)), Some(latest)) = (&dependency.object, &latest) {
                let (id, other) = (&dependency.id, Summary::of(object));
                if Links::of(id, object).source == links.source && other.revision != *latest {
                    let applied = other.short_revision();
                    self.say(format!(
                        "its dependency {id} is still at {applied}, behind their source"
                    ));
                    self.path.push(id.clone());
                    self.pause(id, other.pause);
                    self.path.pop();
                }
            }
        }
    }

    async fn plain_object(&mut self, subject: &str, id: ObjectId, object: &Value) {
        let health = health::assess(object);
        self.say(match &health {
            Health::Ready => format!("{subject} is ready"),
            Health::Progressing(message) => format!("{subject} is not ready: {message}"),
            Health::Failed(message) => format!("{subject} has failed: {message}"),
        });
        self.path.push(id.clone());
        self.pause(&id, Pause::of(object));
        let metadata = &object["metadata"];
        let finalizers: Vec<&str> = items(&metadata["finalizers"]).map(text).collect();
        if !metadata["deletionTimestamp"].is_null() && !finalizers.is_empty() {
            self.say(format!(
                "it waits for the finalizers {}",
                finalizers.join(", ")
            ));
        } else if health != Health::Ready {
            for line in pods::troubles(self.objects, &id, object).await {
                self.say(line);
            }
        }
        self.path.pop();
    }

    fn pause(&mut self, id: &ObjectId, pause: Option<Pause>) {
        if let Some(pause) = pause {
            self.give_up(format!(
                "it is suspended {pause}; `hawser resume {id}` ends that"
            ));
        }
    }
}
