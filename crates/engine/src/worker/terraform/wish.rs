//! Gathers the module and the inputs that a workspace should be planned with.

use std::ops::ControlFlow::{Break, Continue};
use std::sync::Arc;

use manifest::tree::join;
use manifest::{Digest, Tree};

use super::Live;
use crate::graph::Revision;
use crate::report::{Outcome, Phase};
use crate::terraform::inputs::{Configs, Fault, Inputs};
use crate::terraform::module::Module;
use crate::terraform::store::{Memo, blocking};
use crate::terraform::{self, Workspace};
use crate::worker::pass::{Flow, Pass};

pub struct Wish {
    pub workspace: Arc<Workspace>,
    pub revision: Arc<str>,
    pub inputs: Arc<Inputs>,
    /// Missing for a remote module, which only a run can fetch.
    pub module: Option<Arc<Module>>,
    /// A keyed digest of all that a plan's id covers beside its changes.
    pub exact: String,
    /// Of all that may change a plan.
    pub wide: String,
    /// Of that, and of what the user has asked for by hand.
    pub attempt: String,
    pub tree: Arc<dyn Tree>,
    pub configs: Configs,
    request: Option<Arc<str>>,
    deleting: bool,
    key: String,
}

impl Pass<'_> {
    pub(super) fn revision_to_plan(&self, workspace: &Workspace) -> Flow<Revision> {
        let mut revision = self.available_revision()?;
        if let terraform::Module::Remote { .. } = workspace.module {
            revision.name = "remote".into();
        }
        Continue(revision)
    }

    pub(super) async fn read_configs(
        &mut self,
        live: &mut Live,
        spec: &Workspace,
    ) -> Flow<Configs> {
        let ids = spec.references();
        live.configs
            .follow(self.shared, ids.iter().copied(), self.waker);
        let configs = live.configs.read().await;
        self.or_retry(Phase::Render, configs)
    }

    pub(super) async fn make_wish(
        &mut self,
        live: &mut Live,
        memo: &Memo,
        workspace: &Arc<Workspace>,
        revision: Revision,
    ) -> Flow<Arc<Wish>> {
        let configs = self.read_configs(live, workspace).await?;
        self.wish_from(
            live,
            memo,
            workspace,
            (revision.name, revision.tree),
            configs,
        )
        .await
    }

    /// The same `Arc` for as long as nothing that it rests on has changed.
    pub(super) async fn wish_from(
        &mut self,
        live: &mut Live,
        memo: &Memo,
        workspace: &Arc<Workspace>,
        (revision, tree): (Arc<str>, Arc<dyn Tree>),
        configs: Configs,
    ) -> Flow<Arc<Wish>> {
        let (request, deleting) = (self.unit.request.clone(), self.unit.deleting);
        let reads_tree = workspace.module == terraform::Module::Source;
        if let Some(last) = live.wish.as_ref().filter(|last| {
            (&last.workspace, &last.configs, &last.revision) == (workspace, &configs, &revision)
                && (&last.request, last.deleting, &last.key) == (&request, deleting, &memo.key)
                && !last.inputs.has_own_credentials
                && (!reads_tree || Arc::ptr_eq(&last.tree, &tree))
        }) {
            return Continue(last.clone());
        }
        let tree = match reads_tree {
            true => tree,
            false => Arc::new(manifest::tree::MemoryTree::default()),
        };
        let parts = (workspace.clone(), tree.clone(), configs.clone());
        let made = blocking(move || gather(&parts.0, parts.1, &parts.2, deleting)).await;
        let (inputs, module) = match self.or_retry(Phase::Render, made)? {
            Ok(made) => made,
            Err(outcome) => return Break(outcome),
        };
        let keyed = |module: Option<Digest>| {
            let module = module.unwrap_or_default();
            memo.keyed(&[inputs.digest.as_ref(), module.as_ref()])
                .to_string()
        };
        let wide = keyed(module.as_ref().map(|module| module.wide));
        // Only the run that makes a plan can keep its JSON.
        let copies = [&workspace.plan_text, &workspace.plan_json].map(|it| u8::from(it.is_some()));
        let asked = [request.as_deref(), workspace.state.unlock.as_deref()];
        let [request_part, unlock] = asked.map(|text| text.unwrap_or_default().as_bytes());
        let wish = Wish {
            exact: keyed(module.as_ref().map(|module| module.exact)),
            attempt: memo
                .keyed(&[wide.as_bytes(), request_part, unlock, &copies])
                .to_string(),
            wide,
            workspace: workspace.clone(),
            inputs: Arc::new(inputs),
            module: module.map(Arc::new),
            key: memo.key.clone(),
            revision,
            tree,
            configs,
            request,
            deleting,
        };
        Continue(live.wish.insert(Arc::new(wish)).clone())
    }
}

fn gather(
    workspace: &Workspace,
    tree: Arc<dyn Tree>,
    configs: &Configs,
    deleting: bool,
) -> Result<(Inputs, Option<Module>), Outcome> {
    let inputs = Inputs::resolve(workspace, configs, deleting).map_err(|fault| match fault {
        Fault::Spec(stall) => Outcome::from(&stall),
        Fault::Reference(message) => Outcome::Failed(Phase::Render, message),
    })?;
    for (name, message) in &workspace.refused_files {
        if join(&inputs.path, name).is_some_and(|path| matches!(tree.entry(&path), Ok(Some(_)))) {
            return Err(Outcome::Stalled {
                reason: "InvalidSpec",
                message: message.clone(),
            });
        }
    }
    let is_at_hand = !matches!(workspace.module, terraform::Module::Remote { .. });
    let module = is_at_hand.then(|| Module::read(tree, &inputs.path, &inputs));
    match module.transpose() {
        Ok(module) => Ok((inputs, module)),
        Err(error) => Err(Outcome::Failed(Phase::Render, error.to_string())),
    }
}
