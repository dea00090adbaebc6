//! Keeps a unit's render, and makes a new one only when something that it read has changed.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use manifest::{GroupKind, ObjectId};
use render::{Inputs, ReadSet};
use tokio::sync::Notify;
use tokio::time::Instant;

use super::objects::{Objects, without_namespace};
use super::pacing::Backoff;
use crate::desired::{self, Desired, Prepared};
use crate::engine::{Event, Shared};
use crate::graph::{Revision, Wanted};
use crate::live::ConfigWatch;
use crate::plan::insists_on;
use crate::report::{Notice, Phase, Topic};
use crate::unit::Unit;

pub type Failure = (Phase, String);

#[derive(Default)]
pub struct Rendering {
    configs: Vec<ConfigWatch>,
    last: Option<Last>,
}

struct Last {
    unit: Arc<Unit>,
    inputs: Inputs,
    read_set: ReadSet,
    result: Result<Render, Failure>,
}

pub struct Render {
    pub objects: Vec<Desired>,
    pub skipped: Vec<ObjectId>,
    pub notices: Vec<Notice>,
    pub wanted: Arc<Wanted>,
    /// Objects that cannot be sent yet, with the reason: mostly that their kind is missing.
    pub unplaced: BTreeMap<ObjectId, String>,
    pub placing: Backoff,
    /// A fault that only the server's list of kinds could show.
    pub fault: Option<String>,
    /// No pass has worked on this render yet.
    pub fresh: bool,
    placed: bool,
}

impl Rendering {
    pub fn watch_configs(&mut self, shared: &Shared, unit: &Unit, waker: &Arc<Notify>) {
        let ids = unit.recipe.references();
        if !self.configs.iter().map(ConfigWatch::id).eq(&ids) {
            self.configs = ids
                .iter()
                .map(|id| shared.live.watch_config(id, waker))
                .collect();
        }
    }

    pub fn forget_setbacks(&mut self) {
        if let Some(Last {
            result: Ok(render), ..
        }) = &mut self.last
        {
            render.placing = Backoff::default();
        }
    }

    /// The outer error is one that may pass by itself.
    pub async fn refresh(
        &mut self,
        shared: &Arc<Shared>,
        unit: &Arc<Unit>,
        revision: &Revision,
    ) -> Result<&mut Result<Render, Failure>, String> {
        let mut inputs = Inputs {
            tree: revision.tree.clone(),
            configs: BTreeMap::new(),
        };
        for config in &self.configs {
            let cannot_read = |error| format!("cannot read {}: {error}", config.id());
            inputs.configs.insert(
                config.id().clone(),
                config.values().await.map_err(cannot_read)?,
            );
        }
        let last = match self
            .last
            .take()
            .filter(|last| renders_alike(&last.unit, unit))
        {
            Some(last) if are_same(&last.inputs, &inputs) => last,
            last => {
                let _turn = shared.renders.acquire().await;
                let (shared, unit) = (shared.clone(), unit.clone());
                let task = tokio::task::spawn_blocking(move || match last {
                    Some(last) if last.read_set.holds(&inputs) => Last { inputs, ..last },
                    _ => render(&shared, unit, inputs),
                });
                task.await
                    .map_err(|_| "an internal error stopped the render".to_owned())?
            }
        };
        Ok(&mut self.last.insert(last).result)
    }
}

fn renders_alike(a: &Unit, b: &Unit) -> bool {
    (&a.recipe, &a.default_namespace, &a.ignore) == (&b.recipe, &b.default_namespace, &b.ignore)
}

fn are_same(a: &Inputs, b: &Inputs) -> bool {
    Arc::ptr_eq(&a.tree, &b.tree) && a.configs == b.configs
}

fn render(shared: &Shared, unit: Arc<Unit>, inputs: Inputs) -> Last {
    let rendering = shared.renderer.render(&unit.recipe, &inputs);
    tracing::info!(unit = %unit.id, "rendered");
    let _ = shared.events.send(Event::Rendered {
        unit: unit.id.clone(),
    });
    let prepared = rendering.result.and_then(|objects| {
        desired::prepare(objects, rendering.secrets, &unit, &shared.options.screens)
    });
    let result = match prepared {
        Ok(Prepared {
            objects,
            skipped,
            mut notices,
        }) => {
            let warning = |message| Notice {
                topic: Topic::Warning,
                message,
            };
            notices.extend(
                rendering
                    .warnings
                    .iter()
                    .map(ToString::to_string)
                    .map(warning),
            );
            Ok(Render {
                objects,
                skipped,
                notices,
                wanted: Arc::default(),
                unplaced: BTreeMap::new(),
                placing: Backoff::default(),
                fault: None,
                fresh: true,
                placed: false,
            })
        }
        Err(error) if rendering.path_not_found => Err((Phase::Source, error.to_string())),
        Err(error) => Err((Phase::Render, error.to_string())),
    };
    Last {
        unit,
        inputs,
        read_set: rendering.read_set,
        result,
    }
}

impl Render {
    /// Asks the server about each kind, settles the objects' ids by its scope, and tracks them.
    pub async fn place(&mut self, shared: &Shared, unit: &Unit, objects: &mut Objects) {
        if self.placed && (self.unplaced.is_empty() || !self.placing.is_due(Instant::now())) {
            return;
        }
        self.unplaced.clear();
        self.fault = None;
        let mut answers = HashMap::<(GroupKind, Arc<str>), _>::new();
        for object in &mut self.objects {
            let key = (object.id.kind.clone(), object.version.clone());
            if !answers.contains_key(&key) {
                answers.insert(
                    key.clone(),
                    shared.discovery.at_version(&key.0, &key.1).await,
                );
            }
            let reason = match &answers[&key] {
                Ok(Some(resource)) => {
                    object.id = match (resource.namespaced, &unit.default_namespace) {
                        (false, _) => without_namespace(&object.id),
                        (true, _) if !object.id.namespace.is_empty() => object.id.clone(),
                        (true, Some(namespace)) => ObjectId {
                            namespace: namespace.clone(),
                            ..object.id.clone()
                        },
                        (true, None) => {
                            let advice = "set metadata.namespace, or a target namespace";
                            self.fault =
                                Some(format!("{object}: namespace not specified; {advice}"));
                            continue;
                        }
                    };
                    objects.track(resource, &object.id);
                    continue;
                }
                Ok(None) => format!(
                    "the cluster has no kind {} in {}; install its CRD, or correct the version",
                    key.0.kind,
                    key.0.api_version(&key.1),
                ),
                Err(error) => error.to_string(),
            };
            self.unplaced
                .insert(object.id.clone(), format!("{object}: {reason}"));
        }
        self.placed = true;
        self.list_wanted(unit);
    }

    /// The kind's URL has stopped answering, so the next pass asks about the kinds again.
    pub fn misplace(&mut self) {
        self.placed = false;
    }

    fn list_wanted(&mut self, unit: &Unit) {
        let mut wanted = Wanted::with_capacity(self.objects.len());
        let mut origins = HashMap::with_capacity(self.objects.len());
        for object in &self.objects {
            if let Some(first) = origins.insert(&object.id, &object.origin) {
                self.fault = Some(format!(
                    "{object}: it is also defined at {first}; remove one"
                ));
            }
            wanted.insert(
                object.id.clone(),
                insists_on(object, unit).then_some(object.digest),
            );
        }
        // With the scope unknown, protect the object under each id that it may have.
        for id in self.unplaced.keys().chain(&self.skipped) {
            let default = unit
                .default_namespace
                .clone()
                .filter(|_| id.namespace.is_empty());
            let namespaces = [Some(id.namespace.clone()), Some("".into()), default];
            for namespace in namespaces.into_iter().flatten() {
                wanted.insert(
                    ObjectId {
                        namespace,
                        ..id.clone()
                    },
                    None,
                );
            }
        }
        self.wanted = Arc::new(wanted);
    }

    pub fn placed_objects(&self) -> impl Iterator<Item = &Desired> {
        self.objects
            .iter()
            .filter(|object| !self.unplaced.contains_key(&object.id))
    }
}
