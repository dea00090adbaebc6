//! Finds the URL and the scope of a kind.
//!
//! Each group and version is asked for by itself, when first needed. A cluster with a thousand
//! CRDs then costs nothing, and a group that does not answer fails only those who use it.

use std::collections::HashMap;
use std::sync::Arc;

use manifest::{GroupKind, ObjectId};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::Instant;

use super::{Api, ApiError, Detail, Watch, WatchEvent, escape};
use crate::crossplane::{self, Lookalikes};
use crate::health::{items, text};

const DEFINITIONS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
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

/// The kinds of one group at one version.
#[derive(Default)]
struct Listing {
    /// The last answer, and when it was asked for.
    known: Mutex<Option<(Instant, Vec<Arc<Resource>>)>>,
    /// How the last question ended. Whoever asks the server holds the lock.
    asked: tokio::sync::Mutex<Option<(Instant, Result<(), ApiError>)>>,
}

impl Listing {
    fn find(&self, kind: &GroupKind) -> Option<(Instant, Arc<Resource>)> {
        let known = self.known.lock();
        let (asked_at, resources) = known.as_ref()?;
        let resource = resources.iter().find(|it| it.kind == *kind)?;
        Some((*asked_at, resource.clone()))
    }
}

/// What the deletion of a Namespace or a CRD could take along.
#[derive(Default)]
pub struct Deletable {
    /// Each at one version.
    pub resources: Vec<Resource>,
    /// Versions of groups that do not answer, and whose kinds the server has never learned.
    pub unknown: Vec<String>,
}

pub struct Discovery {
    api: Api,
    lookalikes: Lookalikes,
    listings: Mutex<HashMap<String, Arc<Listing>>>,
}

impl Discovery {
    pub fn new(api: Api) -> Self {
        Self {
            api,
            lookalikes: Lookalikes::default(),
            listings: Mutex::default(),
        }
    }

    pub(crate) fn knowing(self, lookalikes: Lookalikes) -> Self {
        Self { lookalikes, ..self }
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
        let known = || {
            let (asked_at, resource) = listing.find(kind)?;
            let is_gone = self.api.has_missed(&resource.collection_path(""), asked_at);
            (!is_gone).then_some(resource)
        };
        if let Some(resource) = known() {
            return Ok(Some(resource));
        }
        let mut asked = listing.asked.lock().await;
        let result = match &*asked {
            _ if known().is_some() => Ok(()),
            Some((asked_at, result)) if *asked_at >= needed_at => result.clone(),
            _ => {
                let asked_at = Instant::now();
                let result = self.ask(&path).await.map(|answer| {
                    let resources = resources_in(&answer, &kind.group, version, &self.lookalikes);
                    *listing.known.lock() = Some((asked_at, resources));
                });
                // Only now: a question that was dropped half-way must not count as answered.
                asked.insert((asked_at, result)).1.clone()
            }
        };
        result.map(|()| listing.find(kind).map(|(_, resource)| resource))
    }

    /// Tries `version` and then the others. `None` means that no version is served.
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

    /// Whether a CRD defines the kind. Its objects then stay stored while no version is served.
    pub async fn is_defined(&self, kind: &GroupKind) -> Result<bool, ApiError> {
        let list = Watch {
            api: self.api.clone(),
            path: DEFINITIONS.to_owned(),
            detail: Detail::Metadata,
            page_size: 500,
        };
        let mut names = Vec::new();
        let mut take = |event: WatchEvent<'_>| {
            if let WatchEvent::Listed(raw) = event
                && raw.get().contains(&*kind.group)
            {
                let definition: Value = serde_json::from_str(raw.get()).unwrap_or_default();
                let name = text(&definition["metadata"]["name"]);
                let is_in_group = name
                    .split_once('.')
                    .is_some_and(|(_, it)| *it == *kind.group);
                names.extend(is_in_group.then(|| name.to_owned()));
            }
        };
        match list.list(&mut take).await {
            Err(error) if !error.is_forbidden() => return Err(error),
            _ => {}
        }
        for name in names {
            if self.defined_by(&name).await?.as_deref() == Some(&kind.kind) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The kind of the CRD, if that can have objects which are not being deleted.
    pub async fn defined_by(&self, name: &str) -> Result<Option<String>, ApiError> {
        let definition = match self
            .api
            .get(&format!("{DEFINITIONS}/{}", escape(name)))
            .await
        {
            Err(error) if error.is_forbidden() => Value::Null,
            answer => answer?.unwrap_or_default(),
        };
        let is_established = items(&definition["status"]["conditions"])
            .any(|it| it["type"] == "Established" && it["status"] == "True");
        let stays = is_established && definition["metadata"]["deletionTimestamp"].is_null();
        Ok(stays.then(|| text(&definition["spec"]["names"]["kind"]).to_owned()))
    }

    /// Every kind whose objects can be listed and deleted. Never cached.
    pub async fn deletable(&self) -> Result<Deletable, ApiError> {
        let mut all = Deletable::default();
        for root in ["/api", "/apis"] {
            let answer = self.api.page(root, ALL_GROUPS).await?;
            let list: Value = serde_json::from_slice(&answer).unwrap_or_default();
            let groups = list["items"].as_array().ok_or_else(|| ApiError {
                code: 406,
                message: "the API server cannot list all of its kinds at once".to_owned(),
            })?;
            for group in groups {
                all.resources.extend(deletable_in(group));
                let name = text(&group["metadata"]["name"]);
                let unknown = items(&group["versions"]).filter(|it| is_unknown(it));
                all.unknown
                    .extend(unknown.map(|it| format!("{name}/{}", text(&it["version"]))));
            }
        }
        Ok(all)
    }

    async fn ask(&self, path: &str) -> Result<Value, ApiError> {
        (self.api.get(path).await)
            .map(Option::unwrap_or_default)
            .map_err(|error| ApiError {
                code: error.code,
                message: format!("cannot list the kinds under {path}: {error}"),
            })
    }
}

fn resources_in(
    listing: &Value,
    group: &str,
    version: &str,
    lookalikes: &Lookalikes,
) -> Vec<Arc<Resource>> {
    let resource = |entry: &Value| {
        let plural = entry["name"].as_str().filter(|name| !name.contains('/'))?;
        let kind = GroupKind::new(group, entry["kind"].as_str()?);
        // A lookalike has the categories too, but must equal the resource that its dialect names.
        let is_ours = lookalikes.contains(&kind);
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

/// For a version in the list of all groups.
pub(super) fn is_unknown(version: &Value) -> bool {
    version["freshness"] == "Stale" && items(&version["resources"]).next().is_none()
}

/// The preferred version comes first, unless its server does not answer and another's does.
fn deletable_in(group: &Value) -> Vec<Resource> {
    let text = |value: &Value| -> Arc<str> { text(value).into() };
    let mut found: Vec<Resource> = Vec::new();
    let mut versions = Vec::from_iter(items(&group["versions"]));
    versions.sort_by_key(|version| version["freshness"] == "Stale");
    for version in versions {
        for entry in items(&version["resources"]) {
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
