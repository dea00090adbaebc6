//! Reads the Plans that the guard has stored.

use anyhow::{Context, Result, bail};
use api::own::plan::{Plan, PlanPage};
use kube::api::ListParams;
use kube::{Api, Client};

use super::{Scope, is_namespace_name};

/// Where no namespace is stated, those of all namespaces that the user may see.
pub async fn list(client: &Client, scope: &Scope) -> Result<Vec<Plan>> {
    let list_in = async |namespace: Option<&str>| {
        let plans: Api<Plan> = match namespace {
            Some(namespace) => Api::namespaced(client.clone(), namespace),
            None => Api::all(client.clone()),
        };
        plans.list(&ListParams::default()).await
    };
    let stated = scope.stated_namespace(None)?;
    if let Some(name) = stated.filter(|name| !is_namespace_name(name)) {
        bail!("'{name}' is not the name of a namespace");
    }
    let listed = match list_in(stated).await {
        Err(kube::Error::Api(status))
            if status.code == 403 && stated.is_none() && !scope.all_namespaces =>
        {
            list_in(Some(client.default_namespace())).await
        }
        listed => listed,
    };
    match listed {
        Err(kube::Error::Api(status)) if status.code == 404 => {
            bail!(api::advice::kind_is_missing("Plan"))
        }
        listed => Ok(listed.context("cannot list the plans")?.items),
    }
}

/// A name may begin with `plan/`, as kubectl prints it.
pub fn is_called(plan: &Plan, word: &str) -> bool {
    let name = match word.split_once('/') {
        Some((kind, name)) if kind.to_lowercase().starts_with("plan") => name,
        _ => word,
    };
    plan.metadata.name.as_deref() == Some(name)
}

/// Puts the pages of its diff back into the plan.
pub async fn complete(client: &Client, plan: &mut Plan) -> Result<()> {
    let namespace = plan.metadata.namespace.as_deref().unwrap_or_default();
    let pages: Api<PlanPage> = Api::namespaced(client.clone(), namespace);
    for name in std::mem::take(&mut plan.spec.pages) {
        let page = pages.get(&name).await;
        let page = page.with_context(|| format!("cannot read PlanPage/{namespace}/{name}"))?;
        plan.spec.diff += &page.spec.diff;
    }
    Ok(())
}
