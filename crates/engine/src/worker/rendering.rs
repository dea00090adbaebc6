//! Keeps a unit's render, and makes a new one only when something that it read has changed.

mod kept;
mod programs;
pub mod remotes;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use manifest::{Digest, GroupKind, ObjectId};
use programs::Children;
use remotes::{Supply, are_same, has_failed_remote, missing};
use render::{Inputs, ReadSet, Recipe};
use tokio::sync::Notify;
use tokio::time::Instant;

use super::objects::{Objects, in_scope};
use super::pacing::{Backoff, Pace};
use crate::configs::ConfigWatches;
use crate::desired::{self, Desired, Hook, Prepared};
use crate::engine::{Event, Shared};
use crate::graph::{Revision, Wanted};
use crate::plan::insists_on;
use crate::report::{Notice, Phase, Topic};
use crate::unit::Unit;

pub type Failure = (Phase, String);

#[derive(Default)]
pub struct Rendering {
    configs: ConfigWatches,
    last: Option<Last>,
    doubts_remotes: bool,
    /// Of the credentials that the remotes were fetched with.
    edition: Digest,
    fetching: Backoff,
}

struct Last {
    unit: Arc<Unit>,
    inputs: Inputs,
    read_set: ReadSet,
    result: Result<Render, Failure>,
    /// A key service or a program failed, so the same inputs are worth another try.
    may_pass: bool,
}

pub struct Render {
    pub objects: Vec<Desired>,
    pub hooks: Vec<Hook>,
    pub skipped: Vec<ObjectId>,
    pub notices: Vec<Notice>,
    /// The tool that rendered each source of an Application.
    pub source_types: Vec<&'static str>,
    pub wanted: Arc<Wanted>,
    /// Objects that cannot be sent yet, with the reason: mostly that their kind is missing.
    pub unplaced: BTreeMap<ObjectId, String>,
    pub placing: Backoff,
    /// The unit may not touch them, so it neither watches nor claims them.
    forbidden: HashSet<ObjectId>,
    /// A fault that only the server's list of kinds could show.
    pub fault: Option<String>,
    /// No pass has worked on this render yet.
    pub fresh: bool,
    placed: bool,
}

impl Rendering {
    pub fn watch_configs(&mut self, shared: &Shared, recipe: &Recipe, waker: &Arc<Notify>) {
        self.configs
            .follow(shared, recipe.references().iter(), waker);
    }

    pub fn forget_setbacks(&mut self) {
        if let Some(Last {
            result: Ok(render), ..
        }) = &mut self.last
        {
            render.placing = Backoff::default();
        }
    }

    /// Makes the next pass ask the server about the kinds again.
    pub fn place_again(&mut self) {
        if let Some(Last {
            result: Ok(render), ..
        }) = &mut self.last
        {
            render.placed = false;
        }
    }

    /// Makes the next pass look up the remote bases again.
    pub fn doubt_remotes(&mut self) {
        self.doubts_remotes = true;
    }

    /// When to look again for a remote that the render failed for want of.
    pub fn retry_at(&self) -> Option<Instant> {
        self.fetching.until.filter(|until| *until > Instant::now())
    }

    /// Moves the last render to a new revision, if a quick look shows that nothing it read differs.
    pub fn carry_over(&mut self, revision: &Revision) -> bool {
        let Some(last) = self.last.as_mut().filter(|last| {
            !Arc::ptr_eq(&last.inputs.tree, &revision.tree) && last.read_set.is_small()
        }) else {
            return false;
        };
        let mut inputs = last.inputs.clone();
        inputs.tree = revision.tree.clone();
        if !inputs.revision.is_empty() {
            inputs.revision = revision.name.clone();
        }
        let holds = last.read_set.holds(&inputs);
        if holds {
            last.inputs = inputs;
        }
        holds
    }

    /// The outer error is one that may pass by itself.
    pub async fn refresh(
        &mut self,
        shared: &Arc<Shared>,
        unit: &Arc<Unit>,
        recipe: &Arc<Recipe>,
        revision: &Revision,
    ) -> Result<&mut Result<Render, Failure>, String> {
        let mut inputs = Inputs::of(revision.tree.clone());
        inputs.configs = self.configs.read().await?;
        inputs.key_service = shared.options.key_service.clone();
        let retry = self
            .fetching
            .until
            .is_some_and(|until| until <= Instant::now());
        let application = recipe.application.as_ref();
        let supply = Supply {
            supplier: application.and_then(|it| it.supplier.as_ref()),
            shared,
            unit,
        };
        let doubts = std::mem::take(&mut self.doubts_remotes)
            | supply.has_changed(&mut self.edition)
            | retry;
        let known = self
            .last
            .as_ref()
            .map(|last| (&last.inputs, &last.read_set));
        inputs.remotes = supply.trusted(known, doubts);
        if application.is_some() {
            inputs.revision = revision.name.clone();
        }
        let mut last = self
            .last
            .take()
            .filter(|last| renders_alike(&last.unit, unit) && !(last.may_pass && doubts));
        let last = loop {
            if let Some(last) = &last {
                supply.complete(&last.read_set, &mut inputs).await?;
            }
            let rendered = bring_up_to_date(shared, unit, recipe, last, inputs.clone()).await?;
            if missing(&rendered.read_set, &inputs).is_empty() {
                break rendered;
            }
            last = Some(rendered);
        };
        let may_pass = last.may_pass || has_failed_remote(&last.inputs);
        if last.result.is_ok() || !may_pass {
            self.fetching = Backoff::default();
        } else if self.fetching.is_due(Instant::now()) {
            self.fetching
                .fail(Pace::LATER, unit.policy.retry_interval, Instant::now());
        }
        Ok(&mut self.last.insert(last).result)
    }
}

async fn bring_up_to_date(
    shared: &Arc<Shared>,
    unit: &Arc<Unit>,
    recipe: &Arc<Recipe>,
    last: Option<Last>,
    inputs: Inputs,
) -> Result<Last, String> {
    let last = match last {
        Some(last) if are_same(&last.inputs, &inputs) => return Ok(last),
        last => last,
    };
    let _turn = shared.renders.acquire().await;
    let (shared, unit, recipe) = (shared.clone(), unit.clone(), recipe.clone());
    let task = tokio::task::spawn_blocking(move || match last {
        Some(last) if last.read_set.holds(&inputs) => Last { inputs, ..last },
        _ => render(&shared, unit, &recipe, inputs),
    });
    task.await
        .map_err(|_| "an internal error stopped the render".to_owned())
}

fn renders_alike(a: &Unit, b: &Unit) -> bool {
    (&a.work, &a.default_namespace, &a.ignore) == (&b.work, &b.default_namespace, &b.ignore)
        && (&a.site, a.treatment_id()) == (&b.site, b.treatment_id())
}

fn render(shared: &Arc<Shared>, unit: Arc<Unit>, recipe: &Recipe, mut inputs: Inputs) -> Last {
    inputs.programs = Some(Arc::new(Children {
        shared: shared.clone(),
        unit: unit.clone(),
        runtime: tokio::runtime::Handle::current(),
    }));
    let rendering = shared.renderer.render(recipe, &inputs);
    inputs.programs = None;
    tracing::info!(unit = %unit.id, "rendered");
    let _ = shared.events.send(Event::Rendered {
        unit: unit.id.clone(),
    });
    let prepared = rendering.result.and_then(|objects| {
        desired::prepare(
            objects,
            rendering.secrets,
            &unit,
            &shared.options.screens,
            &shared.options.lookalikes,
        )
    });
    let result = match prepared {
        Ok(mut prepared) => {
            let warnings = rendering
                .warnings
                .iter()
                .map(|it| (Topic::Warning, it.to_string()));
            let repeated = rendering
                .repeated
                .into_iter()
                .map(|it| (Topic::Repeated, it));
            let notices = warnings.chain(repeated);
            (prepared.notices).extend(notices.map(|(topic, message)| Notice { topic, message }));
            Ok(Render {
                source_types: rendering.source_types,
                ..Render::of(prepared)
            })
        }
        Err(error) if rendering.path_not_found => Err((Phase::Source, error.to_string())),
        Err(error) => Err((Phase::Render, error.to_string())),
    };
    Last {
        unit,
        inputs,
        read_set: rendering.read_set,
        may_pass: rendering.may_pass,
        result,
    }
}

impl Render {
    pub fn of(prepared: Prepared) -> Self {
        Self {
            objects: prepared.objects,
            hooks: prepared.hooks,
            skipped: prepared.skipped,
            notices: prepared.notices,
            source_types: Vec::new(),
            wanted: Arc::default(),
            unplaced: BTreeMap::new(),
            placing: Backoff::default(),
            forbidden: HashSet::new(),
            fault: None,
            fresh: true,
            placed: false,
        }
    }

    /// Asks the server about each kind, settles the objects' ids by its scope, and tracks them.
    pub async fn place(&mut self, shared: &Shared, unit: &Unit, objects: &mut Objects) {
        if self.placed && (self.unplaced.is_empty() || !self.placing.is_due(Instant::now())) {
            return;
        }
        self.unplaced.clear();
        self.forbidden.clear();
        self.fault = None;
        let mut answers = HashMap::<(GroupKind, Arc<str>), _>::new();
        for object in &mut self.objects {
            let key = (object.id.kind.clone(), object.version.clone());
            if !answers.contains_key(&key) {
                answers.insert(
                    key.clone(),
                    shared
                        .cluster_of(unit)
                        .discovery
                        .at_version(&key.0, &key.1)
                        .await,
                );
            }
            let reason = match &answers[&key] {
                Ok(Some(resource)) => {
                    let default = unit.default_namespace.as_ref();
                    let Some(id) = in_scope(&object.id, resource.namespaced, default) else {
                        let advice = "set metadata.namespace, or a target namespace";
                        self.fault = Some(format!("{object}: namespace not specified; {advice}"));
                        continue;
                    };
                    object.settle_id(id, unit);
                    match unit.treatment().and_then(|it| it.forbids(&object.id)) {
                        Some(_) => drop(self.forbidden.insert(object.id.clone())),
                        None => objects.track(resource, &object.id),
                    }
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
        crate::crossplane::put_last(&mut self.objects, answers.values().flatten().flatten());
        self.placed = true;
        self.list_wanted(unit);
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
        if let Some(treatment) = unit.treatment() {
            wanted.retain(|id, _| treatment.forbids(id).is_none());
        }
        self.wanted = Arc::new(wanted);
    }

    pub fn is_placed(&self, id: &ObjectId) -> bool {
        !self.unplaced.contains_key(id) && !self.forbidden.contains(id)
    }

    pub fn placed_objects(&self) -> impl Iterator<Item = &Desired> {
        self.objects.iter().filter(|it| self.is_placed(&it.id))
    }
}
