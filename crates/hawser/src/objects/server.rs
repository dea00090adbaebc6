//! Objects as JSON, straight from the API server. Every request has a deadline.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use api::annotations::CLI_FIELD_MANAGER;
use kube::Client;
use kube::api::{GetParams, ListParams, Patch, PatchParams};
use kube::core::Request;
use manifest::{GroupKind, ObjectId};
use serde_json::Value;
use tokio::sync::OnceCell;

use super::{Kind, Objects, text};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
const PAGE_SIZE: u32 = 500;

pub struct Server {
    client: Client,
    discovered: OnceCell<Vec<Kind>>,
}

impl Server {
    pub fn new(client: Client) -> Self {
        Self {
            client,
            discovered: OnceCell::new(),
        }
    }

    /// The namespace of the kubeconfig's context.
    pub fn default_namespace(&self) -> &str {
        self.client.default_namespace()
    }

    /// A word that fits several kinds means ours, then the first in the server's order.
    pub async fn kind_called(&self, word: &str) -> Result<&Kind> {
        let found = self.find_kind(|kind| kind.answers_to(word)).await?;
        found.ok_or_else(|| {
            anyhow!("the cluster has no kind '{word}'; `kubectl api-resources` lists its kinds")
        })
    }

    /// Several of our groups have a kind Workspace.
    pub async fn kinds_called(&self, word: &str) -> Result<Vec<&Kind>> {
        let ours = Vec::from_iter(Kind::ours().iter().filter(|kind| kind.answers_to(word)));
        match ours.is_empty() {
            true => Ok(vec![self.kind_called(word).await?]),
            false => Ok(ours),
        }
    }

    async fn kind(&self, id: &GroupKind) -> Result<Option<&Kind>> {
        self.find_kind(|kind| kind.id == *id).await
    }

    async fn find_kind(&self, wanted: impl Fn(&Kind) -> bool) -> Result<Option<&Kind>> {
        if let Some(kind) = Kind::ours().iter().find(|kind| wanted(kind)) {
            return Ok(Some(kind));
        }
        let discovered = self.discovered.get_or_try_init(|| self.discover()).await?;
        Ok(discovered.iter().find(|kind| wanted(kind)))
    }

    async fn discover(&self) -> Result<Vec<Kind>> {
        let (core, others) = tokio::try_join!(
            in_time(self.client.list_core_api_versions_aggregated()),
            in_time(self.client.list_api_groups_aggregated()),
        )
        .context("cannot ask the cluster for its kinds")?;
        Ok(core
            .items
            .into_iter()
            .chain(others.items)
            .flat_map(Kind::discovered)
            .collect())
    }

    /// Of several kinds, those are left out that an earlier release's CRDs or roles do not cover.
    pub async fn list_all(
        &self,
        kinds: &[&Kind],
        namespace: Option<&str>,
        filter: ListParams,
    ) -> Result<Vec<Value>> {
        let lists = kinds
            .iter()
            .map(|kind| self.list(kind, namespace, filter.clone()));
        let (mut objects, mut refusals) = (Vec::new(), Vec::new());
        for (kind, listed) in kinds.iter().zip(futures::future::join_all(lists).await) {
            match listed {
                Err(error) if may_be_absent(kind, &error) => refusals.push(error),
                listed => objects.extend(listed?),
            }
        }
        match refusals.len() == kinds.len() {
            true => refusals.into_iter().next().map_or(Ok(objects), Err),
            false => Ok(objects),
        }
    }

    /// The objects of a kind in one namespace, or with `None` in all.
    pub async fn list(
        &self,
        kind: &Kind,
        namespace: Option<&str>,
        filter: ListParams,
    ) -> Result<Vec<Value>> {
        let request = request(kind, namespace)?;
        let mut params = filter.limit(PAGE_SIZE);
        let mut objects = Vec::new();
        loop {
            let call = match holds_only_data(kind) {
                true => request.list_metadata(&params)?,
                false => request.list(&params)?,
            };
            let mut page: Value = match in_time(self.client.request(call)).await {
                Err(error) if status(&error) == Some(404) && kind.role().is_some() => {
                    return Err(NoKind(kind.id.clone()).into());
                }
                page => page.with_context(|| format!("cannot list {}", kind.plural))?,
            };
            if let Some(Value::Array(items)) = page.get_mut("items").map(Value::take) {
                objects.extend(items.into_iter().map(|object| tidy(object, kind)));
            }
            match text(&page["metadata"]["continue"]) {
                "" => return Ok(objects),
                token => params = params.continue_token(token),
            }
        }
    }

    /// A merge patch leaves the fields with our own manager, so the unit that applies the object
    /// keeps them.
    pub async fn merge(&self, id: &ObjectId, patch: &Value) -> Result<()> {
        let kind = self.kind(&id.kind).await?.context("its kind is gone")?;
        let params = PatchParams {
            field_manager: Some(CLI_FIELD_MANAGER.to_owned()),
            ..Default::default()
        };
        let call = request(kind, Some(&id.namespace))?.patch_metadata(
            &id.name,
            &params,
            &Patch::Merge(patch),
        )?;
        let patched = in_time(self.client.request_text(call)).await;
        patched
            .map(drop)
            .with_context(|| format!("cannot change {id}"))
    }

    /// False if the object is no longer as it was `read`.
    pub async fn merge_unless_changed(
        &self,
        id: &ObjectId,
        read: &Value,
        mut patch: Value,
    ) -> Result<bool> {
        patch["metadata"]["resourceVersion"] = read["metadata"]["resourceVersion"].clone();
        match self.merge(id, &patch).await {
            Err(error) if matches!(status(&error), Some(404 | 409)) => Ok(false),
            merged => merged.map(|()| true),
        }
    }
}

impl Objects for Server {
    async fn get(&self, id: &ObjectId) -> Result<Option<Value>> {
        let Some(kind) = self.kind(&id.kind).await? else {
            return Ok(None);
        };
        let request = request(kind, Some(&id.namespace))?;
        let call = match holds_only_data(kind) {
            true => request.get_metadata(&id.name, &GetParams::default())?,
            false => request.get(&id.name, &GetParams::default())?,
        };
        match in_time(self.client.request(call)).await {
            Err(error) if status(&error) == Some(404) => Ok(None),
            object => Ok(Some(tidy(object?, kind))),
        }
    }

    async fn is_by_crossplane(&self, kind: &GroupKind) -> bool {
        matches!(self.kind(kind).await, Ok(Some(kind)) if kind.by_crossplane)
    }

    async fn destination(&self, app: &Value) -> Result<Self> {
        let other = Self::new(super::destination::connect(&self.client, app).await?);
        // A cluster that is gone then costs one deadline, and not one for each object.
        other
            .discovered
            .get_or_try_init(|| other.discover())
            .await?;
        Ok(other)
    }

    async fn pods(&self, namespace: &str, selector: &str) -> Result<Vec<Value>> {
        let filter = ListParams::default().labels(selector);
        self.list(self.kind_called("pods").await?, Some(namespace), filter)
            .await
    }
}

pub(super) fn may_be_absent(kind: &Kind, error: &anyhow::Error) -> bool {
    !api::ESSENTIAL_KINDS.contains(&&*kind.id.kind)
        && (error.is::<NoKind>() || status(error) == Some(403))
}

/// These have no health to judge, so their values never leave the server.
fn holds_only_data(kind: &Kind) -> bool {
    kind.id.is("", "Secret") || kind.id.is("", "ConfigMap")
}

fn request(kind: &Kind, namespace: Option<&str>) -> Result<Request> {
    if let Some(namespace) = namespace.filter(|_| kind.namespaced) {
        ensure!(
            super::is_namespace_name(namespace),
            "'{namespace}' is not the name of a namespace"
        );
    }
    Ok(Request::new(kind.path(namespace)))
}

/// Items of lists, and answers with only metadata, do not state their own kind.
fn tidy(mut object: Value, kind: &Kind) -> Value {
    if let Some(fields) = object.as_object_mut() {
        fields.insert(
            "apiVersion".into(),
            kind.id.api_version(&kind.version).into(),
        );
        fields.insert("kind".into(), (*kind.id.kind).into());
        if let Some(Value::Object(metadata)) = fields.get_mut("metadata") {
            metadata.shift_remove("managedFields");
        }
    }
    object
}

pub(super) async fn in_time<T>(call: impl Future<Output = kube::Result<T>>) -> Result<T> {
    match tokio::time::timeout(REQUEST_TIMEOUT, call).await {
        Ok(Err(kube::Error::Service(cause))) => {
            Err(anyhow::Error::from_boxed(cause).context("the API server cannot be reached"))
        }
        Ok(answer) => Ok(answer?),
        Err(_) => bail!("the API server did not answer within {REQUEST_TIMEOUT:?}"),
    }
}

#[derive(Debug)]
struct NoKind(GroupKind);

impl std::error::Error for NoKind {}

impl std::fmt::Display for NoKind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&api::advice::kind_is_missing(&self.0.kind))
    }
}

/// The HTTP status with which the server refused a request.
pub(super) fn status(error: &anyhow::Error) -> Option<u16> {
    match error.downcast_ref() {
        Some(kube::Error::Api(status)) => Some(status.code),
        _ => None,
    }
}
