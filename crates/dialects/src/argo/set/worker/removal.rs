//! Deletes the Applications that a set no longer gives, and sees a deleted set off.

use std::collections::HashSet;

use api::annotations::ALLOW_EMPTY;
use api::argo::Template;
use api::argo::names::RESOURCES_FINALIZER;
use engine::guard::Mode;
use engine::health::{items, text};
use serde_json::json;

use super::super::members::{Member, is_set};
use super::super::rollout::Steps;
use super::super::settings::{self, Policy};
use super::super::status::{DELETE_ERROR, EMPTY_RESULT, Failure};
use super::{Setback, Worker};
use crate::argo::clusters;

impl Worker {
    /// A source that hiccups often answers with nothing, so nothing is not believed.
    pub(super) async fn remove_others(
        &mut self,
        generated: &[Template],
    ) -> Result<Option<Failure>, Setback> {
        let wanted: HashSet<_> = generated.iter().map(|it| &it.metadata.name).collect();
        let mut others = self.members();
        others.retain(|name, member| !wanted.contains(name) && !member.is_leaving);
        (self.deleted).retain(|uid| others.values().any(|member| member.uid == *uid));
        if others.is_empty() {
            return Ok(None);
        }
        let is_guarded = self.shared.engine.guard_mode() == Mode::On;
        if wanted.is_empty() && is_guarded && self.annotation(ALLOW_EMPTY) != Some("true") {
            let message = format!(
                "the generators gave nothing, so the set keeps the Applications it has ({}); to \
                 delete them, annotate it with {ALLOW_EMPTY}=true",
                others.len()
            );
            return Ok(Some(Failure::new(EMPTY_RESULT, message)));
        }
        for (name, member) in &others {
            self.delete(name, member).await?;
        }
        Ok(None)
    }

    /// The garbage collector deletes the members once the set is gone. A finalizer on the set gives
    /// us time to release them first, or to delete them in order.
    pub(super) async fn leave(&mut self) -> Result<(), Setback> {
        if !self.is_at_home() || settings::refusal(&self.config).is_some() {
            return Ok(());
        }
        let (members, spec) = (self.members(), self.spec.clone());
        if !Policy::of(&spec, &self.config).is_ok_and(|policy| policy.deletes) {
            for (name, member) in &members {
                let owners = Vec::from_iter(member.owners.iter().filter(|it| !is_set(it)));
                let metadata =
                    json!({"ownerReferences": owners, "resourceVersion": member.version});
                self.update(name, json!({"metadata": metadata})).await?;
            }
        } else if let Some(steps) = Steps::for_deletion(&spec).filter(|_| !self.orphans()) {
            let step_of = |member: &Member| steps.index_of(&member.metadata);
            if let Some(last) = members.values().filter_map(|it| step_of(it)).max() {
                for (name, member) in members.iter().filter(|(_, it)| step_of(it) == Some(last)) {
                    self.delete(name, member).await?;
                }
                return Ok(());
            }
        }
        self.set_finalizer(false).await
    }

    /// Whether it was deleted with `--cascade=orphan`.
    fn orphans(&self) -> bool {
        items(&self.object["metadata"]["finalizers"]).any(|it| it == "orphan")
    }

    async fn delete(&mut self, name: &str, member: &Member) -> Result<(), Setback> {
        if member.is_leaving || self.deleted.contains(&member.uid) {
            return Ok(());
        }
        let (mut object, finalizers) = (member.head(), &member.metadata.finalizers);
        // Its objects are out of reach with their cluster, and it would wait for them for ever.
        let cascades = |it: &String| it.starts_with(RESOURCES_FINALIZER);
        if finalizers.iter().any(cascades)
            && clusters::find(&self.config, &member.spec.destination).is_err()
        {
            let others = Vec::from_iter(finalizers.iter().filter(|it| !cascades(it)));
            let metadata = json!({"finalizers": others, "resourceVersion": member.version});
            object = self.update(name, json!({"metadata": metadata})).await?;
        }
        let (api, owner) = (
            self.shared.engine.api(),
            text(&self.object["metadata"]["uid"]),
        );
        let what = format!("cannot delete Application {name}");
        let deleted = api.delete_owned(self.path_of(name), &object, owner).await;
        deleted.map_err(|error| Setback::of(DELETE_ERROR, &what, &error))?;
        tracing::info!(set = %self.id, application = name, "deleted");
        self.deleted.insert(member.uid.clone());
        Ok(())
    }
}
