//! `hawser tree`: shows what units manage, through nested units, with each object's health.

use std::collections::HashSet;

use anyhow::{Result, ensure};
use engine::health::{self, Health};
use manifest::ObjectId;
use serde_json::Value;

use super::Exit;
use crate::objects::{Fetched, Kind, Objects, Role, Scope, Target, fetch_all};
use crate::output;
use crate::view::{Links, Pause, Readiness, Summary, one_line};

#[derive(clap::Args)]
pub struct Args {
    /// A unit's NAME or KIND/NAME [default: every unit]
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
        ensure!(is_unit(&id), "{id} is not a unit, so it manages nothing");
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
    opened: HashSet<ObjectId>,
}

/// An object that is still to be drawn.
struct Node {
    fetched: Fetched,
    /// What comes before its own line, and before those of its children.
    lead: String,
    indent: String,
}

async fn draw(objects: &impl Objects, units: Vec<Value>) -> Drawing {
    let mut units: Vec<(ObjectId, Value)> = units
        .into_iter()
        .filter_map(|unit| Some((ObjectId::of(&unit)?, unit)))
        .collect();
    let children_of = |(id, unit): &(ObjectId, Value)| {
        let mut managed = Links::of(id, unit).managed;
        managed.retain(|child| child != id && is_unit(child));
        managed
    };
    // Parents go first, so that a unit starts a tree only if none has shown it.
    let nested: HashSet<ObjectId> = units.iter().flat_map(children_of).collect();
    units.sort_by_key(|(id, _)| nested.contains(id));

    let mut drawing = Drawing::default();
    for (id, unit) in units {
        if drawing.opened.contains(&id) {
            continue;
        }
        let mut pending = vec![Node {
            fetched: Fetched {
                id,
                object: Ok(Some(unit)),
            },
            lead: String::new(),
            indent: String::new(),
        }];
        while let Some(node) = pending.pop() {
            let children = fetch_all(objects, drawing.add(&node)).await;
            pending.extend(
                children
                    .into_iter()
                    .rev()
                    .enumerate()
                    .map(|(from_end, fetched)| {
                        let (lead, indent) = if from_end == 0 {
                            ("└── ", "    ")
                        } else {
                            ("├── ", "│   ")
                        };
                        Node {
                            fetched,
                            lead: format!("{}{lead}", node.indent),
                            indent: format!("{}{indent}", node.indent),
                        }
                    }),
            );
        }
    }
    drawing
}

impl Drawing {
    /// Draws one line, and returns the objects that go under it.
    fn add(&mut self, node: &Node) -> Vec<ObjectId> {
        let id = &node.fetched.id;
        let (mut children, mut resources) = (Vec::new(), Vec::new());
        let state = match &node.fetched.object {
            Err(error) => format!("Unknown: {}", output::describe(error)),
            Ok(None) => "Missing".to_owned(),
            Ok(Some(_)) if is_unit(id) && !self.opened.insert(id.clone()) => {
                "(see above)".to_owned()
            }
            Ok(Some(unit)) if is_unit(id) => {
                self.has_unready_unit |= !Summary::of(unit).is_ready();
                let links = Links::of(id, unit);
                if links.remote {
                    format!(
                        "{} ({} objects on another cluster)",
                        state(id, unit),
                        links.managed.len()
                    )
                } else {
                    (children, resources) = (links.managed, links.resources);
                    state(id, unit)
                }
            }
            Ok(Some(object)) => state(id, object),
        };
        self.text += &format!(
            "{}{}  {}\n",
            node.lead,
            one_line(&id.to_string()),
            one_line(&state)
        );
        for (index, address) in resources.iter().enumerate() {
            let lead = if index + 1 == resources.len() {
                "└── "
            } else {
                "├── "
            };
            self.text += &format!("{}{lead}{}\n", node.indent, one_line(address));
        }
        children
    }
}

fn is_unit(id: &ObjectId) -> bool {
    Role::of(&id.kind) == Some(Role::Unit)
}

fn state(id: &ObjectId, object: &Value) -> String {
    let health = match Role::of(&id.kind).map(|_| Summary::of(object)) {
        None => health::assess(object),
        Some(summary) if summary.is_ready() => Health::Ready,
        Some(summary) if summary.readiness == Readiness::False && !summary.awaits_dependency() => {
            Health::Failed(summary.message.into())
        }
        Some(summary) => Health::Progressing(summary.message.into()),
    };
    let pause = Pause::of(object)
        .map(|pause| format!(", suspended {pause}"))
        .unwrap_or_default();
    match health {
        Health::Ready => format!("Ready{pause}"),
        Health::Progressing(message) => format!("Progressing{pause}: {message}"),
        Health::Failed(message) => format!("Failed{pause}: {message}"),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::objects::fake::{Edit, Fake, object, unit};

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
}
