//! Finds the URL and the scope of a kind.
//!
//! Each group and version is asked for by itself, when first needed. A cluster with a thousand
//! CRDs then costs nothing, and a group that does not answer fails only those who use it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use manifest::{GroupKind, ObjectId};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::Instant;

use super::requests::{Api, ApiError, escape};
use crate::health::{crossplane, items};

const DEADLINE: Duration = Duration::from_secs(10);
pub(super) const ALL_GROUPS: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,\
                          application/json;g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList";

/// A kind as the server serves it, at one version.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Resource {
    pub kind: GroupKind,
    pub version: Arc<str>,
    pub plural: Arc<str>,
    pub namespaced: bool,
    /// Its categories say that it is a claim, a composite or a managed resource of Crossplane's.
    pub by_crossplane: bool,
}

impl Resource {
    pub fn namespaced(kind: GroupKind, version: &str, plural: &str) -> Self {
        Self {
            kind,
            version: version.into(),
            plural: plural.into(),
            namespaced: true,
            by_crossplane: false,
        }
    }

    /// An empty namespace means all of them.
    pub fn collection_path(&self, namespace: &str) -> String {
        let root = root_path(&self.kind.group, &self.version);
        if self.namespaced && !namespace.is_empty() {
            format!("{root}/namespaces/{}/{}", escape(namespace), self.plural)
        } else {
            format!("{root}/{}", self.plural)
        }
    }

    pub fn path(&self, id: &ObjectId) -> String {
        format!(
            "{}/{}",
            self.collection_path(&id.namespace),
            escape(&id.name)
        )
    }
}

fn root_path(group: &str, version: &str) -> String {
    match group {
        "" => format!("/api/{}", escape(version)),
        group => format!("/apis/{}/{}", escape(group), escape(version)),
    }
}

#[derive(Default)]
struct Listing {
    asked_at: Option<Instant>,
    resources: Vec<Arc<Resource>>,
    failure: Option<ApiError>,
}

pub struct Discovery {
    api: Api,
    listings: Mutex<HashMap<String, Arc<tokio::sync::Mutex<Listing>>>>,
}

impl Discovery {
    pub fn new(api: Api) -> Self {
        Self {
            api,
            listings: Mutex::default(),
        }
    }

    /// `None` only if the server has just said that it does not serve the kind at this version.
    pub async fn at_version(
        &self,
        kind: &GroupKind,
        version: &str,
    ) -> Result<Option<Arc<Resource>>, ApiError> {
        let needed_at = Instant::now();
        let path = root_path(&kind.group, version);
        let listing = self
            .listings
            .lock()
            .entry(path.clone())
            .or_default()
            .clone();
        let mut listing = listing.lock().await;
        let find = |listing: &Listing| listing.resources.iter().find(|r| r.kind == *kind).cloned();
        if let Some(resource) = find(&listing) {
            return Ok(Some(resource));
        }
        if listing.asked_at.is_none_or(|asked_at| asked_at < needed_at) {
            listing.asked_at = Some(Instant::now());
            match self.ask(&path).await {
                Ok(answer) => {
                    listing.resources = resources_in(&answer, &kind.group, version);
                    listing.failure = None;
                }
                Err(error) => listing.failure = Some(error),
            }
        }
        listing
            .failure
            .clone()
            .map_or_else(|| Ok(find(&listing)), Err)
    }

    /// Tries `version` and then the others. `None` means that no object of the kind can exist.
    pub async fn at_any_version(
        &self,
        kind: &GroupKind,
        version: &str,
    ) -> Result<Option<Arc<Resource>>, ApiError> {
        if !version.is_empty()
            && let Some(resource) = self.at_version(kind, version).await?
        {
            return Ok(Some(resource));
        }
        if kind.group.is_empty() {
            return self.at_version(kind, "v1").await;
        }
        let group = self.ask(&format!("/apis/{}", escape(&kind.group))).await?;
        for served in group["versions"].as_array().into_iter().flatten() {
            let version = served["version"].as_str().unwrap_or_default();
            if let Some(resource) = self.at_version(kind, version).await? {
                return Ok(Some(resource));
            }
        }
        Ok(None)
    }

    /// Every kind whose objects can be listed and deleted, each at one version. Never cached.
    pub async fn deletable(&self) -> Result<Vec<Resource>, ApiError> {
        let mut resources = Vec::new();
        for root in ["/api", "/apis"] {
            let answer = self.api.page(root, ALL_GROUPS).await?;
            let list: Value = serde_json::from_slice(&answer).unwrap_or_default();
            let groups = list["items"].as_array().ok_or_else(|| ApiError {
                code: 406,
                message: "the API server cannot list all of its kinds at once".to_owned(),
            })?;
            resources.extend(groups.iter().flat_map(deletable_in));
        }
        Ok(resources)
    }

    /// Called when the resource's URL stops answering, as after its CRD is removed.
    pub fn forget(&self, resource: &Resource) {
        self.listings
            .lock()
            .remove(&root_path(&resource.kind.group, &resource.version));
    }

    async fn ask(&self, path: &str) -> Result<Value, ApiError> {
        let answer = tokio::time::timeout(DEADLINE, self.api.get(path)).await;
        let answer = answer.map_err(|late| ApiError::unanswered(&late)).flatten();
        answer
            .map(Option::unwrap_or_default)
            .map_err(|error| ApiError {
                code: error.code,
                message: format!("cannot list the kinds under {path}: {error}"),
            })
    }
}

fn resources_in(listing: &Value, group: &str, version: &str) -> Vec<Arc<Resource>> {
    let resource = |entry: &Value| {
        let plural = entry["name"].as_str().filter(|name| !name.contains('/'))?;
        let kind = GroupKind::new(group, entry["kind"].as_str()?);
        // A Workspace has the categories too, but must equal the resource that its dialect names.
        let is_ours = api::terraform::names::is_unit(&kind);
        Some(Arc::new(Resource {
            by_crossplane: !is_ours && is_by_crossplane(entry),
            kind,
            version: version.into(),
            plural: plural.into(),
            namespaced: entry["namespaced"].as_bool()?,
        }))
    };
    listing["resources"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(resource)
        .collect()
}

fn is_by_crossplane(entry: &Value) -> bool {
    crossplane::is_resource_kind(|name| items(&entry["categories"]).any(|it| it == name))
}

/// The preferred version comes first. One whose server does not answer is left out.
fn deletable_in(group: &Value) -> Vec<Resource> {
    let text = |value: &Value| -> Arc<str> { value.as_str().unwrap_or_default().into() };
    let mut found: Vec<Resource> = Vec::new();
    let versions = group["versions"].as_array().into_iter().flatten();
    for version in versions.filter(|version| version["freshness"] != "Stale") {
        for entry in version["resources"].as_array().into_iter().flatten() {
            let can = |verb: &str| {
                entry["verbs"]
                    .as_array()
                    .is_some_and(|all| all.contains(&verb.into()))
            };
            let plural = text(&entry["resource"]);
            if can("list") && can("delete") && found.iter().all(|known| known.plural != plural) {
                found.push(Resource {
                    kind: GroupKind::new(
                        &text(&group["metadata"]["name"]),
                        &text(&entry["responseKind"]["kind"]),
                    ),
                    version: text(&version["version"]),
                    namespaced: entry["scope"] == "Namespaced",
                    by_crossplane: is_by_crossplane(entry),
                    plural,
                });
            }
        }
    }
    found
}
