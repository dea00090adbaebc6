//! `hawser tree`: shows what units manage, through nested units, with each object's health.

use std::collections::HashSet;
use std::rc::Rc;

use anyhow::{Result, anyhow, ensure};
use engine::crossplane;
use engine::health::Health;
use manifest::ObjectId;
use serde_json::Value;

use super::Exit;
use crate::objects::{Fetched, Kind, Objects, Role, Scope, Target, fetch_all, fetch_parts, judged};
use crate::view::{Links, Pause, Readiness, Summary, argo, one_line};
use crate::{output, why};

#[derive(clap::Args)]
pub struct Args {
    /// A unit's NAME, or KIND/NAME of a unit or of a Crossplane claim or composite [default: every unit]
    #[arg(value_name = "UNIT", num_args = 0..=2)]
    words: Vec<String>,

    #[command(flatten)]
    scope: Scope,
}

pub async fn run(args: Args) -> Result<Exit> {
    let server = args.scope.connect().await?;
    let units = if args.words.is_empty() {
        let kinds = Kind::ours()
            .iter()
            .filter(|kind| kind.role() == Some(Role::Unit));
        args.scope.list(&server, &Vec::from_iter(kinds)).await?
    } else {
        let (id, unit) = args
            .scope
            .find(&server, &Target::parse(&args.words)?)
            .await?;
        let has_parts = is_unit(&id)
            || server.is_by_crossplane(&id.kind).await
            || !crossplane::parts(&unit).is_empty();
        ensure!(has_parts, "{id} is not a unit, so it manages nothing");
        vec![unit]
    };
    if units.is_empty() {
        output::note("Nothing was found.");
    }
    let drawing = draw(&server, units).await;
    output::print(drawing.text)?;
    Ok(Exit::ready_if(!drawing.has_unready_unit))
}

#[derive(Default)]
struct Drawing {
    text: String,
    has_unready_unit: bool,
    /// Each with the name of its cluster, which is empty for the one that was asked.
    opened: HashSet<(String, ObjectId)>,
}

/// An object that is still to be drawn.
struct Node<O> {
    fetched: Fetched,
    /// What its Application says of it.
    difference: Option<&'static str>,
    /// The name of the other cluster that it is on, and the way there.
    cluster: Option<Rc<(String, O)>>,
    /// What comes before its own line, and before those of its children.
    lead: String,
    indent: String,
}

impl<O> Node<O> {
    fn key(&self) -> (String, ObjectId) {
        let cluster = self.cluster.as_ref().map(|it| it.0.clone());
        (cluster.unwrap_or_default(), self.fetched.id.clone())
    }
}

/// What goes under a line.
struct Below<O> {
    objects: Vec<Fetched>,
    links: Links,
    cluster: Option<Rc<(String, O)>>,
    /// Lines with nothing under them.
    leaves: Vec<String>,
}

async fn draw(objects: &impl Objects, units: Vec<Value>) -> Drawing {
    let mut units: Vec<(ObjectId, Value)> = units
        .into_iter()
        .filter_map(|unit| Some((ObjectId::of(&unit)?, unit)))
        .collect();
    let children_of = |(id, unit): &(ObjectId, Value)| {
        let Links {
            mut managed,
            remote,
            ..
        } = Links::of(id, unit);
        managed.retain(|child| !remote && child != id && is_unit(child));
        managed
    };
    // Parents go first, so that a unit starts a tree only if none has shown it.
    let nested: HashSet<ObjectId> = units.iter().flat_map(children_of).collect();
    units.sort_by_key(|(id, _)| nested.contains(id));

    let mut drawing = Drawing::default();
    for (id, unit) in units {
        if drawing.opened.contains(&(String::new(), id.clone())) {
            continue;
        }
        let fetched = judged(objects, id, Ok(Some(unit))).await;
        drawing.has_unready_unit |= why::is_blocker(&fetched);
        let mut pending = vec![Node {
            fetched,
            difference: None,
            cluster: None,
            lead: String::new(),
            indent: String::new(),
        }];
        while let Some(node) = pending.pop() {
            let below = drawing.add(objects, &node).await;
            for (from_end, mut fetched) in below.objects.into_iter().rev().enumerate() {
                let (lead, indent) = branch(from_end == 0);
                below.links.judge(&mut fetched);
                pending.push(Node {
                    difference: below
                        .links
                        .recorded
                        .get(&fetched.id)
                        .and_then(|it| it.difference),
                    fetched,
                    cluster: below.cluster.clone(),
                    lead: format!("{}{lead}", node.indent),
                    indent: format!("{}{indent}", node.indent),
                });
            }
        }
    }
    drawing
}

fn branch(is_last: bool) -> (&'static str, &'static str) {
    match is_last {
        true => ("└── ", "    "),
        false => ("├── ", "│   "),
    }
}

impl Drawing {
    /// Draws one line, and returns what goes under it.
    async fn add<O: Objects>(&mut self, home: &O, node: &Node<O>) -> Below<O> {
        let Fetched { id, object, health } = &node.fetched;
        let objects = node.cluster.as_ref().map_or(home, |it| &it.1);
        let mut below = Below {
            objects: Vec::new(),
            links: Links::default(),
            cluster: node.cluster.clone(),
            leaves: Vec::new(),
        };
        let state = match object {
            Err(error) => format!("Unknown: {}", output::describe(error)),
            Ok(None) => "Missing".to_owned(),
            Ok(Some(_)) if is_unit(id) && !self.opened.insert(node.key()) => {
                "(see above)".to_owned()
            }
            Ok(Some(unit)) if is_unit(id) => {
                self.has_unready_unit |= !Summary::of(unit).is_ready();
                below.links = Links::of(id, unit);
                state(id, unit, health, node.difference) + &below.open(objects, unit).await
            }
            Ok(Some(object)) => {
                if !crossplane::parts(object).is_empty() && self.opened.insert(node.key()) {
                    below.objects = fetch_parts(objects, id, object).await;
                }
                state(id, object, health, node.difference)
            }
        };
        self.text += &format!("{}{}\n", node.lead, line(id, &state));
        for (index, leaf) in below.leaves.iter().enumerate() {
            let (lead, _) = branch(index + 1 == below.leaves.len());
            self.text += &format!("{}{lead}{leaf}\n", node.indent);
        }
        below
    }
}

impl<O: Objects> Below<O> {
    /// Reads a unit's objects, and returns what its own line should say of where they are.
    async fn open(&mut self, objects: &O, unit: &Value) -> String {
        let managed = std::mem::take(&mut self.links.managed);
        self.leaves = self.links.resources.iter().map(|it| one_line(it)).collect();
        let Some(name) = argo::other_cluster(unit) else {
            if self.links.remote {
                return format!(" ({} objects on another cluster)", managed.len());
            }
            self.objects = fetch_all(objects, managed).await;
            return String::new();
        };
        let reached = match self.cluster {
            None => objects.destination(unit).await,
            Some(_) => Err(anyhow!("it is two clusters away")),
        };
        match reached {
            Ok(other) => {
                self.objects = fetch_all(&other, managed).await;
                self.cluster = Some(Rc::new((name.to_owned(), other)));
                format!(" (on the cluster {name})")
            }
            Err(error) => {
                let recorded = managed.iter().filter_map(|id| self.links.recorded.get(id));
                self.leaves = recorded.map(as_recorded).collect();
                let cause = output::describe(&error);
                format!(" (by its status; the cluster {name} is not read: {cause})")
            }
        }
    }
}

fn line(id: &ObjectId, state: &str) -> String {
    format!("{}  {}", one_line(&id.to_string()), one_line(state))
}

fn as_recorded(it: &argo::Recorded) -> String {
    let health = it.health.as_ref().unwrap_or(&Health::Unjudged);
    match it.is_missing {
        true => line(&it.id, "Missing"),
        false => line(&it.id, &words(health, it.difference, None)),
    }
}

fn is_unit(id: &ObjectId) -> bool {
    Role::of(&id.kind) == Some(Role::Unit)
}

fn state(id: &ObjectId, object: &Value, health: &Health, difference: Option<&str>) -> String {
    let health = match Role::of(&id.kind).map(|_| Summary::of(object)) {
        None => health.clone(),
        Some(summary) if summary.is_ready() => Health::Ready,
        Some(summary) if summary.readiness == Readiness::False && !summary.awaits_dependency() => {
            Health::Failed(summary.message.into())
        }
        Some(summary) => Health::Progressing(summary.message.into()),
    };
    words(&health, difference, Pause::of(object))
}

fn words(health: &Health, difference: Option<&str>, pause: Option<Pause>) -> String {
    let mut words = String::from(match health {
        Health::Ready | Health::Unjudged => "Ready",
        Health::Progressing(_) => "Progressing",
        Health::Failed(_) => "Failed",
        Health::Paused(_) => "Paused",
        Health::Unknown(_) => "Unknown",
    });
    words.extend(difference.map(|it| format!(", {it}")));
    words.extend(pause.map(|it| format!(", suspended {it}")));
    words.extend((!health.is_ready()).then(|| format!(": {}", health.message())));
    words
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::objects::fake::{Edit, Fake, object, platform, unit};

    #[test]
    fn nested_units_are_opened_once_even_in_a_cycle() {
        let web = object("apps/v1", "Deployment", "web").suspended_until("indefinitely");
        let [gone, hidden] = ["gone", "forbidden"].map(|name| object("v1", "Secret", name));
        let apps = unit("apps", "False BuildFailed bad").managing(&[&web, &gone, &hidden]);
        let root = unit("root", "True").managing(&[&apps, &unit("root", "True")]);
        let left = unit("left", "True").managing(&[&unit("right", "True")]);
        let right = unit("right", "True").managing(&[&left]);
        let far = unit("far", "True")
            .managing(&[&web, &gone])
            .with("spec/kubeConfig", json!({}));
        let units = vec![apps, far, left, right, root];
        let cluster = Fake([units.clone(), vec![web]].concat());
        let drawing = futures::executor::block_on(draw(&cluster, units));
        assert!(drawing.has_unready_unit);
        insta::assert_snapshot!(drawing.text, @r"
        Kustomization/ns/far  Ready (2 objects on another cluster)
        Kustomization/ns/root  Ready
        ├── Kustomization/ns/apps  Failed: bad
        │   ├── Deployment/ns/web  Progressing, suspended indefinitely: 0 of 1 pods are created
        │   ├── Secret/ns/forbidden  Unknown: access is denied
        │   └── Secret/ns/gone  Missing
        └── Kustomization/ns/root  (see above)
        Kustomization/ns/left  Ready
        └── Kustomization/ns/right  Ready
            └── Kustomization/ns/left  (see above)
        ");
    }

    #[test]
    fn a_claim_is_opened_down_to_its_resources_where_its_cluster_can_be_read() {
        let text = |cluster| {
            let objects = platform(cluster);
            let app = vec![objects[0].clone()];
            futures::executor::block_on(draw(&Fake(objects), app)).text
        };
        insta::assert_snapshot!(text("near") + &text("far"), @r"
        Application/ns/platform  Failed: OutOfSync and Progressing (on the cluster near)
        ├── Db/ns/new  Progressing: as recorded
        ├── Db/ns/shop  Progressing: as recorded
        │   └── XDb/shop-x  Progressing: Ready is False
        │       ├── Subnet/shop-x  Ready
        │       └── Instance/shop-x  Progressing: Synced is False: no quota
        └── Secret/ns/old  Ready, to be pruned
        Application/ns/platform  Failed: OutOfSync and Progressing (by its status; the cluster far is not read: access is denied)
        ├── Db/ns/new  Progressing: as recorded
        ├── Db/ns/shop  Progressing: as recorded
        └── Secret/ns/old  Ready, to be pruned
        ");
    }
}
