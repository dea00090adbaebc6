//! The pass over a unit of objects: source, render, dependencies, apply, prune, health.

use std::ops::ControlFlow::{Break, Continue};
use std::sync::Arc;

use manifest::ObjectId;
use render::Recipe;

use super::pass::{Flow, Pass};
use super::rendering::{Render, Rendering};
use crate::graph::{Child, Claim, Needs, Revision};
use crate::guard::Part;
use crate::plan::Decision;
use crate::report::{Notice, Outcome, Phase};

impl Pass<'_> {
    /// A suspended unit still renders, so that the others know what it wants.
    pub async fn render_and_deliver(
        &mut self,
        rendering: &mut Rendering,
        recipe: &Arc<Recipe>,
    ) -> Flow<Outcome> {
        let revision = self.revision_to_render()?;
        // Before the render, which must see what a dependency wrote to a ConfigMap.
        let needs = self.needs(&revision.name).await;
        rendering.watch_configs(self.shared, recipe, self.waker);
        let failure = match rendering
            .refresh(self.shared, self.unit, recipe, &revision)
            .await
        {
            Ok(Ok(render)) => return self.deliver(render, revision, needs).await,
            Ok(Err((phase, message))) => Outcome::Failed(*phase, message.clone()),
            Err(message) => self.fail_for_now(Phase::Render, message),
        };
        self.set_broken();
        self.wake_at(rendering.retry_at());
        self.require(needs)?;
        self.revision = Some(revision.name);
        Break(failure)
    }

    pub fn revision_to_render(&mut self) -> Flow<Revision> {
        let revision = self.available_revision();
        if !matches!(revision, Continue(_) | Break(Outcome::Pending)) {
            self.set_broken();
        }
        revision
    }

    async fn deliver(
        &mut self,
        render: &mut Render,
        revision: Revision,
        needs: Needs,
    ) -> Flow<Outcome> {
        render.place(self.shared, self.unit, self.objects).await;
        self.mark_stale(render);
        if self.memory.stale_since.is_empty() {
            self.withdraw(Part::Prune).await;
        }
        let ids = render.placed_objects().map(|object| &object.id);
        let learned = self.objects.learn(ids, &self.api).await;
        self.publish(render);
        if let Err(message) = learned {
            return Break(self.fail_for_now(Phase::Apply, message));
        }
        self.resume(render);
        self.publish_children(render);
        for Notice { topic, message } in render.notices.clone() {
            self.notice(topic, message);
        }
        if let Some(syncing) = &self.unit.syncing {
            self.revision = Some(revision.name);
            return Box::pin(self.compare_and_operate(syncing, render, needs)).await;
        }
        if self.is_suspended() || needs != Needs::Met || render.fault.is_some() {
            self.accept_offers(render);
        }
        if self.is_suspended() {
            return Break(Outcome::Suspended);
        }
        self.require(needs)?;
        self.revision = Some(revision.name);
        if let Some(fault) = &render.fault {
            return Break(Outcome::Failed(Phase::Apply, fault.clone()));
        }
        self.shared.graph.lock().set_applying(&self.unit.id, true);
        let may_prune_anew = render.fresh && !self.memory.stale_since.is_empty();
        let applied = self.apply(render).await;
        self.publish_children(render);
        if may_prune_anew {
            self.shared
                .graph
                .lock()
                .unsettle_child_releases(&self.unit.id);
        }
        self.shared.graph.lock().set_applying(&self.unit.id, false);
        self.delivery = Some(self.objects.delivery(&render.objects));
        let watched = applied?;
        self.prune(render).await?;
        self.await_health(&watched).await
    }

    fn set_broken(&self) {
        let mut graph = self.shared.graph.lock();
        graph.set_children(&self.unit.id, Vec::new());
        graph.set_rendered(&self.unit.id, self.basis, None, true);
    }

    /// In one step, so that nobody prunes between learning of the render and of its children.
    fn publish(&mut self, render: &Render) {
        let children = self.children(render);
        let mut graph = self.shared.graph.lock();
        graph.set_children(&self.unit.id, children);
        graph.set_rendered(
            &self.unit.id,
            self.basis,
            Some(render.wanted.clone()),
            render.fault.is_some(),
        );
    }

    pub fn publish_children(&mut self, render: &Render) {
        let children = self.children(render);
        self.shared
            .graph
            .lock()
            .set_children(&self.unit.id, children);
    }

    fn children(&mut self, render: &Render) -> Vec<(ObjectId, Child)> {
        let options = &self.shared.options;
        let is_served = |id: &ObjectId| {
            self.unit.is_local()
                && options.is_unit_kind(&id.kind)
                && options
                    .namespace
                    .as_ref()
                    .is_none_or(|served| *served == id.namespace)
        };
        let mut since_before = std::mem::take(&mut self.memory.children_since);
        let mut children = Vec::new();
        for object in render
            .placed_objects()
            .filter(|object| is_served(&object.id))
        {
            let since = match since_before.remove(&object.id) {
                Some((digest, since)) if digest == object.digest => since,
                _ => self.basis.epoch,
            };
            self.memory
                .children_since
                .insert(object.id.clone(), (object.digest, since));
            let decision = self.decide(object, &mut self.shared.graph.lock());
            let child = match (decision, self.objects.live(&object.id).seen()) {
                (Decision::Act(action), _) if !action.restores => Child::Pending(since),
                (_, Some(seen)) => Child::Applied {
                    generation: seen.generation,
                },
                (_, None) => continue,
            };
            children.push((object.id.clone(), child));
        }
        children
    }

    pub fn resume(&mut self, render: &mut Render) {
        let Some(seal) = self.memory.stored_seal.take() else {
            return;
        };
        let mut graph = self.shared.graph.lock();
        let ours: Vec<_> = render
            .placed_objects()
            .filter(|object| matches!(self.decide(object, &mut graph), Decision::Act(_)))
            .collect();
        drop(graph);
        if self.objects.resume(&render.objects, &ours, &seal) {
            render.fresh = false;
        }
    }

    /// Takes what another unit gives up, even though we may not apply yet. That unit cannot drop
    /// the entry before we list it, and we may be waiting for that very unit.
    fn accept_offers(&mut self, render: &Render) {
        let mut graph = self.shared.graph.lock();
        let offered: Vec<_> = render
            .placed_objects()
            .filter(|object| graph.claim(&self.unit.id, &object.id, None) == Claim::Offered)
            .map(|object| (&object.id, &object.version))
            .collect();
        if self.books.enter(&offered).is_ok() {
            offered
                .iter()
                .for_each(|(id, _)| graph.hold(&self.unit.id, id));
        }
    }
}
