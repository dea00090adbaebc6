//! Finds how each object compares with the render, and writes nothing.

use std::collections::BTreeSet;
use std::ops::ControlFlow::{Break, Continue};
use std::sync::Arc;

use futures::{StreamExt, stream};
use manifest::{Digest, Hasher, ObjectId};

use super::Syncs;
use crate::cluster::Detail;
use crate::desired::Desired;
use crate::driver::{CONCURRENCY, Refusal, Task};
use crate::graph::{Claim, Graph};
use crate::health::Health;
use crate::live::{Live, watch_detail};
use crate::plan::{ActionKind, Applied, Decision, Step};
use crate::report::{Outcome, Phase, Topic, summarize};
use crate::sync::{Compared, Comparison, Progress, Retention, Role, Standing, Syncing};
use crate::worker::apply::Shortfall;
use crate::worker::pass::{Flow, Pass};
use crate::worker::prune::Leftovers;
use crate::worker::rendering::Render;

const LOOKS: usize = 3;

/// Which objects get a dry run if they may differ. The others are taken to differ.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Care {
    All,
    /// Not those that the commit changed, since they are about to be written anyway.
    UnlessChanged,
    None,
}

/// What is worked out once for each render.
pub struct Outline {
    pub content: Digest,
    pub images: Arc<[String]>,
}

impl Outline {
    pub fn of(render: &Render) -> Self {
        let mut content = Hasher::default();
        for object in (render.objects.iter()).chain(render.hooks.iter().map(|it| &it.template)) {
            content.part(object.id.to_string()).part(object.digest);
        }
        let images: BTreeSet<String> = render.objects.iter().flat_map(images).collect();
        Self {
            content: content.finish(),
            images: images.into_iter().collect(),
        }
    }
}

fn images(object: &Desired) -> Vec<String> {
    let pod = match &*object.id.kind.kind {
        "Pod" => "/spec",
        "CronJob" => "/spec/jobTemplate/spec/template/spec",
        "Deployment" | "StatefulSet" | "DaemonSet" | "ReplicaSet" | "Job" | "Rollout" => {
            "/spec/template/spec"
        }
        _ => return Vec::new(),
    };
    let value = object.value();
    let lists = ["containers", "initContainers"].map(|list| value.pointer(pod)?[list].as_array());
    let containers = lists.into_iter().flatten().flatten();
    (containers.filter_map(|it| Some(object.mask(it["image"].as_str()?)))).collect()
}

impl Pass<'_> {
    pub(super) async fn survey(
        &mut self,
        syncs: &Syncs,
        syncing: &Syncing,
        render: &Render,
        care: Care,
    ) -> Flow<Comparison> {
        self.reserve(render, |pass, object, graph| {
            pass.has_stake_in(object, graph)
        })?;
        let mut doubts = Vec::new();
        // An object may change while the others are tried.
        for _ in 0..LOOKS {
            match self.try_those_in_doubt(render, care).await {
                Some(unanswered) => doubts = unanswered,
                None => break,
            }
        }
        let (mut objects, mut remarks) = (Vec::new(), Shortfall::default());
        for object in render.placed_objects() {
            let decision = self.decide(object, &mut self.shared.graph.lock());
            self.remark_on(object, &decision, &mut remarks);
            let standing = match decision {
                Decision::Act(action) if action.kind == ActionKind::Create => Standing::Missing,
                Decision::Act(_) | Decision::Yield(Claim::Taken(_)) => Standing::Differs,
                Decision::Yield(Claim::Shared(owner)) => {
                    self.notice(
                        Topic::Conflict,
                        format!("{} is also part of {owner}", object.id),
                    );
                    Standing::Same
                }
                Decision::InSync | Decision::Leave(_) | Decision::Yield(_) => Standing::Same,
            };
            objects.push(self.compared(&object.id, &object.version, standing, object.wave));
        }
        if remarks.undecided {
            return Break(Outcome::Pending);
        }
        let unplaced = render.objects.iter().filter(|it| !render.is_placed(&it.id));
        objects.extend(unplaced.map(|it| {
            let mut compared = self.compared(&it.id, &it.version, Standing::Missing, it.wave);
            // It may only be out of sight, and a restart forgets what was reported as missing.
            if self.books.lists(&it.id) && render.unplaced.contains_key(&it.id) {
                compared.health = Some(Health::Unjudged);
            }
            compared
        }));
        let unwritten = objects
            .iter()
            .filter(|it| it.standing.needs_writing())
            .count();
        // A server that does not answer is no reason to begin an operation.
        if !doubts.is_empty() && doubts.len() == unwritten && syncs.new_order(syncing).is_none() {
            let message = format!("cannot compare {}", summarize(doubts));
            return Break(self.fail_for_now(Phase::Apply, message));
        }
        objects.extend(self.left_over(render).await?);
        let has_applied = syncs.last_attempt().is_some_and(|last| {
            last.subject == syncing.subject && last.progress == Progress::Succeeded
        });
        self.delivery = Some(self.objects.delivery(&render.objects));
        Continue(Comparison {
            subject: syncing.subject.clone(),
            revision: self.revision.clone().unwrap_or_default(),
            objects,
            has_other_difference: !has_applied
                && syncing.namespace.as_ref().is_some_and(|it| it.is_managed),
            images: (syncs.outline.as_ref().map(|it| it.images.clone())).unwrap_or_default(),
            source_types: render.source_types.clone(),
        })
    }

    /// Comparing alone takes no object from those who would write it.
    fn has_stake_in(&self, object: &Desired, graph: &mut Graph) -> bool {
        let live = self.objects.live(&object.id);
        let marks = live.seen().map(|seen| &seen.marks);
        marks.is_some_and(|marks| self.unit.owns(&object.id, marks))
            || graph.claim(&self.unit.id, &object.id, marks) == Claim::Offered
    }

    /// `None` if none is in doubt. Otherwise why some could not be tried just now.
    async fn try_those_in_doubt(&mut self, render: &Render, care: Care) -> Option<Vec<String>> {
        let decisions: Vec<(&Desired, Decision)> = {
            let mut graph = self.shared.graph.lock();
            (render
                .placed_objects()
                .map(|it| (it, self.decide(it, &mut graph))))
            .collect()
        };
        let task = |(object, decision): &(_, Decision)| {
            let (object, Decision::Act(action)): (&Desired, _) = (*object, decision) else {
                return None;
            };
            let managed = self.objects.managed.get(&object.id)?;
            let now = Applied::new(object, managed.tracked.live().seen()?);
            let is_spared = care == Care::None
                || care == Care::UnlessChanged && action.kind == ActionKind::Update
                || object.flaw.is_some()
                || managed.differs.as_deref() == Some(&now);
            let (step, tracked) = (
                Step {
                    object,
                    action: *action,
                },
                &managed.tracked,
            );
            (!is_spared).then_some((Task { step, tracked }, now))
        };
        let tasks: Vec<_> = decisions.iter().filter_map(task).collect();
        tasks.first()?;
        let driver = self.driver();
        let tries: Vec<_> = tasks.iter().map(|(task, _)| driver.survey(task)).collect();
        let results: Vec<_> = stream::iter(tries).buffered(CONCURRENCY).collect().await;
        let tried: Vec<_> = (tasks
            .into_iter()
            .map(|(task, then)| (task.step.object.id.clone(), then)))
        .collect();
        let mut doubts = Vec::new();
        let mut rendered = decisions.iter().map(|(object, _)| *object);
        for ((id, then), result) in tried.into_iter().zip(results) {
            let object = rendered.find(|object| object.id == id);
            let Some((object, managed)) = object.zip(self.objects.managed.get_mut(&id)) else {
                continue;
            };
            match result {
                Ok(Some(seen)) => managed.settle(object, &seen),
                Err(error) if error.is_transient() => {
                    doubts.push(Refusal::of(&error, object).message)
                }
                Ok(None) | Err(_) => managed.differs = Some(Box::new(then)),
            }
        }
        Some(doubts)
    }

    /// The entries of the inventory that exist, are still the unit's, and are not rendered.
    async fn left_over(&mut self, render: &Render) -> Flow<Vec<Compared>> {
        let inventory = self.books.inventory();
        let stale = inventory
            .keys()
            .filter(|id| !render.wanted.contains_key(id));
        let is_out_of_reach = |id: &&ObjectId| {
            self.unit
                .treatment()
                .is_some_and(|it| it.forbids(id).is_some() || it.excludes(id).is_some())
        };
        let (foreign, stale): (Vec<_>, Vec<_>) = stale.partition(is_out_of_reach);
        foreign.into_iter().for_each(|id| self.books.strike(id));
        let mut left = Leftovers::default();
        let stale = self
            .drop_those_gone(stale.into_iter().cloned().collect(), &mut left)
            .await;
        if !left.failed.is_empty() {
            return Break(Outcome::Failed(Phase::Prune, summarize(left.failed)));
        }
        let mut objects = Vec::new();
        for id in stale {
            let Some(seen) = self.objects.live(&id).seen().cloned() else {
                continue;
            };
            let heir = (self.shared.graph.lock().heir(&self.unit.id, &id)).map(|(_, saved)| saved);
            self.memory.leavers.extend(heir.map(|_| id.clone()));
            let wishes = self.unit.wishes(&seen.marks);
            let standing = match (heir, wishes.role) {
                (Some(false), _) => continue,
                (None, Role::Hook(_)) if self.unit.owns(&id, &seen.marks) => Standing::Hook,
                (None, Role::Object) if self.unit.owns(&id, &seen.marks) => Standing::Extra {
                    retention: wishes.on_prune,
                    may_linger: wishes.may_linger,
                    is_going: seen.terminating,
                },
                _ => {
                    self.books.strike(&id);
                    continue;
                }
            };
            objects.push(self.compared(&id, &inventory[&id], standing, wishes.wave));
        }
        Continue(objects)
    }

    pub fn compared(
        &self,
        id: &ObjectId,
        version: &Arc<str>,
        standing: Standing,
        wave: i32,
    ) -> Compared {
        let tracked = self.objects.managed.get(id).map(|managed| &managed.tracked);
        let live = self.objects.live(id);
        let health = match &live {
            Live::Unknown | Live::Absent => None,
            Live::Present(seen) if seen.terminating => {
                Some(Health::Progressing("it is being deleted".into()))
            }
            _ if watch_detail(&id.kind) == Detail::Metadata => Some(Health::Unjudged),
            Live::Present(_) | Live::Expired(_) => tracked.and_then(|it| it.health()),
        };
        let wishes = (live.seen().map(|it| self.unit.wishes(&it.marks))).unwrap_or_default();
        Compared {
            id: id.clone(),
            version: version.clone(),
            counts: standing != Standing::Hook
                && !wishes.hides_health
                && !self.is_self_or_ancestor(id),
            asks_confirmation: [wishes.on_prune, wishes.on_teardown].contains(&Retention::Confirm),
            standing,
            wave,
            health,
        }
    }
}
