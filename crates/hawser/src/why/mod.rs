//! Follows a unit's source, dependencies and objects down to what keeps it from being ready.
//!
//! Each line is indented under the one that it blocks, so the deepest lines are the causes.

mod pods;
#[cfg(test)]
mod tests;

use std::collections::HashSet;

use api::argo::names::is_set;
use engine::health::Health;
use futures::FutureExt;
use futures::future::BoxFuture;
use kube::Client;
use manifest::ObjectId;
use serde_json::Value;

use crate::objects::{Fetched, Objects, Role, Server, fetch, fetch_all, fetch_parts, items, text};
use crate::output::describe;
use crate::view::{Links, Pause, Readiness, Summary, argo, one_line};

const MAX_DEPTH: usize = 100;
const MAX_OBJECTS_PER_UNIT: usize = 20;

/// The reasons for which a unit's own objects may be what it waits for.
const WAITING_REASONS: [&str; 8] = [
    "",
    "Degraded",
    "SyncFailed",
    argo::OUT_OF_SYNC,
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
    let mut walk = Walk::new(objects, None);
    walk.visit("", fetch(objects, id.clone()).await).await;
    walk.found
}

/// Whether an object needs explaining.
pub fn is_blocker(fetched: &Fetched) -> bool {
    match (&fetched.object, Role::of(&fetched.id.kind)) {
        (Ok(Some(object)), Some(_)) => !Summary::of(object).is_ready(),
        (Ok(Some(_)), None) => !fetched.health.is_ready(),
        _ => true,
    }
}

struct Walk<'a, O> {
    objects: &'a O,
    /// From the object that was asked about to the one that is being explained.
    path: Vec<ObjectId>,
    explained: HashSet<ObjectId>,
    found: Explanation,
    /// On an Application's own cluster: how deep the lines begin.
    outer_depth: Option<usize>,
}

/// Explaining the objects of one unit.
struct Task<'a> {
    unit: &'a ObjectId,
    links: &'a Links,
    relation: &'static str,
    is_deleted: bool,
}

fn verdict(subject: &str, health: &Health) -> String {
    match health {
        Health::Ready | Health::Unjudged => format!("{subject} is ready"),
        Health::Failed(message) => format!("{subject} has failed: {message}"),
        _ => format!("{subject} is not ready: {}", health.message()),
    }
}

impl<'a, O: Objects> Walk<'a, O> {
    fn new(objects: &'a O, outer_depth: Option<usize>) -> Self {
        Self {
            objects,
            path: Vec::new(),
            explained: HashSet::new(),
            found: Explanation::default(),
            outer_depth,
        }
    }

    fn say(&mut self, line: impl AsRef<str>) {
        let indent = "  ".repeat(self.path.len() + self.outer_depth.unwrap_or(0));
        self.found.lines.push(indent + &one_line(line.as_ref()));
    }

    fn give_up(&mut self, line: String) {
        self.found.stuck = true;
        self.say(line);
    }

    /// `relation` is what the object is to the line above, such as "its source".
    fn visit(&mut self, relation: &'static str, fetched: Fetched) -> BoxFuture<'_, ()> {
        async move {
            let Fetched { id, object, health } = fetched;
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
                None => self.plain_object(&subject, id, &object, &health).await,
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
            () if unit.is_ready() => ("although its object", links.managed.clone()),
            () if is_deleted => ("its object", links.managed.clone()),
            () if WAITING_REASONS.contains(&&*unit.reason) => ("its object", links.awaited.clone()),
            () if is_set(&unit.id.kind) && unit.readiness == Readiness::Unknown => {
                ("its object", links.awaited.clone())
            }
            () => return,
        };
        ids.retain(|id| links.remote || *id != unit.id);
        if !is_deleted && !unit.is_ready() {
            self.differences(&unit.id, &links);
        }
        let task = Task {
            unit: &unit.id,
            links: &links,
            relation,
            is_deleted,
        };
        match argo::other_cluster(object) {
            _ if ids.is_empty() => {}
            Some(cluster) => self.elsewhere(cluster, object, &task, ids).await,
            None if links.remote => {
                self.say("its objects are on another cluster, which is not read")
            }
            None => self.objects_of(&task, ids).await,
        }
    }

    fn differences(&mut self, unit: &ObjectId, links: &Links) {
        let recorded = links.managed.iter().filter_map(|id| links.recorded.get(id));
        let differing = recorded
            .filter(|it| !it.is_missing)
            .filter_map(|it| Some((&it.id, it.difference?)));
        let lines = differing.map(|(id, difference)| format!("its object {id} is {difference}"));
        self.say_some(unit, lines.collect());
    }

    fn say_some(&mut self, unit: &ObjectId, lines: Vec<String>) {
        lines
            .iter()
            .take(MAX_OBJECTS_PER_UNIT)
            .for_each(|line| self.say(line));
        self.say_hidden(unit, lines.len());
    }

    fn say_hidden(&mut self, unit: &ObjectId, count: usize) {
        if let hidden @ 1.. = count.saturating_sub(MAX_OBJECTS_PER_UNIT) {
            self.say(format!("and {hidden} more: run `hawser tree {unit}`"));
        }
    }

    async fn objects_of(&mut self, task: &Task<'_>, ids: Vec<ObjectId>) {
        let mut blockers = fetch_all(self.objects, ids).await;
        // A unit that is being deleted no longer keeps its record current.
        if !task.is_deleted {
            blockers.iter_mut().for_each(|it| task.links.judge(it));
        }
        blockers.retain(|it| is_blocker(it) && !(task.is_deleted && matches!(it.object, Ok(None))));
        let count = blockers.len();
        for blocker in blockers.into_iter().take(MAX_OBJECTS_PER_UNIT) {
            self.visit(task.relation, blocker).await;
        }
        self.say_hidden(task.unit, count);
    }

    /// Goes on in an Application's own cluster, or else with what its status has.
    async fn elsewhere(&mut self, cluster: &str, app: &Value, task: &Task<'_>, ids: Vec<ObjectId>) {
        let reached = match self.outer_depth {
            None => self.objects.destination(app).await,
            Some(_) => Err(anyhow::anyhow!("it is two clusters away")),
        };
        let objects = match reached {
            Ok(objects) => objects,
            Err(error) => {
                self.say(format!(
                    "the cluster {cluster} is not read: {}",
                    describe(&error)
                ));
                if task.is_deleted {
                    return self.say(format!(
                        "if it is gone for good, `hawser abandon {}` ends the deletion",
                        task.unit
                    ));
                }
                let line = |id: &ObjectId| {
                    let it = task.links.recorded.get(id)?;
                    let subject = format!("{} {id}", task.relation);
                    match &it.health {
                        _ if it.is_missing => Some(format!("{subject} does not exist")),
                        Some(health) if !health.is_ready() => Some(verdict(&subject, health)),
                        _ => None,
                    }
                };
                return self.say_some(task.unit, ids.iter().filter_map(line).collect());
            }
        };
        let mut walk = Walk::new(&objects, Some(self.path.len() + 1));
        walk.objects_of(task, ids).await;
        if !walk.found.lines.is_empty() {
            self.say(format!("on the cluster {cluster}:"));
        }
        self.found.lines.extend(walk.found.lines);
        self.found.stuck |= walk.found.stuck;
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

    async fn plain_object(&mut self, subject: &str, id: ObjectId, object: &Value, health: &Health) {
        self.say(verdict(subject, health));
        self.path.push(id.clone());
        self.pause(&id, Pause::of(object));
        let metadata = &object["metadata"];
        let finalizers: Vec<&str> = items(&metadata["finalizers"]).map(text).collect();
        if !metadata["deletionTimestamp"].is_null() && !finalizers.is_empty() {
            self.say(format!(
                "it waits for the finalizers {}",
                finalizers.join(", ")
            ));
        } else if !health.is_ready() {
            for line in pods::troubles(self.objects, &id, object).await {
                self.say(line);
            }
        }
        if !health.is_ready() {
            let mut parts = fetch_parts(self.objects, &id, object).await;
            parts.retain(is_blocker);
            let is_claim = !object["spec"]["resourceRef"].is_null();
            let relation = if is_claim {
                "its composite"
            } else {
                "its resource"
            };
            for part in parts.into_iter().take(MAX_OBJECTS_PER_UNIT) {
                self.visit(relation, part).await;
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
