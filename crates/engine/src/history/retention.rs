//! Deletes the pages that are too old, or too many for their namespace.
//!
//! A sweep lists the pages' metadata and keeps nothing of it, so memory at rest does not follow the
//! history.

use std::collections::BTreeMap;
use std::time::Duration;

use api::own::history::{BYTES, RECORDS_OF};
use jiff::Timestamp;
use manifest::ObjectId;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::resource;
use crate::cluster::{ApiError, Detail, Watch, WatchEvent};
use crate::engine::Shared;

/// About what the server adds to each page. It also bounds their number.
const PAGE_OVERHEAD: usize = 1 << 10;
const SHORTEST_PERIOD: Duration = Duration::from_secs(1);
const LONGEST_PERIOD: Duration = Duration::from_secs(3600);

/// With either at zero, records are only logged.
#[derive(Clone, Copy, Debug, Default)]
pub struct Retention {
    pub age: Duration,
    /// For each namespace.
    pub bytes: usize,
}

pub(super) struct Listed {
    pub name: String,
    pub created: Timestamp,
    pub bytes: usize,
    /// What the delete must find unchanged.
    pub uid: String,
    pub version: String,
    pub records_of: String,
}

impl Retention {
    pub(super) fn keeps_nothing(self) -> bool {
        self.age.is_zero() || self.bytes == 0
    }

    /// The longest time between sweeps.
    pub(super) fn period(self) -> Duration {
        (self.age / 4).clamp(SHORTEST_PERIOD, LONGEST_PERIOD)
    }

    /// How much may be written between sweeps.
    pub(super) fn slack(self) -> usize {
        self.bytes / 8
    }

    /// Those of one namespace's pages that must go. Size alone never takes the newest.
    pub(super) fn excess(self, mut pages: Vec<Listed>, now: Timestamp) -> Vec<Listed> {
        pages.sort_by(|a, b| (b.created, &b.name).cmp(&(a.created, &a.name)));
        let (mut bytes, mut is_newest) = (0_usize, true);
        pages.retain(|page| {
            bytes = bytes.saturating_add(page.bytes.saturating_add(PAGE_OVERHEAD));
            let age = Duration::try_from(now.duration_since(page.created)).unwrap_or_default();
            let is_too_much = !std::mem::take(&mut is_newest) && bytes > self.bytes;
            is_too_much || age > self.age
        });
        pages
    }
}

pub(super) async fn sweep(shared: &Shared) {
    let options = &shared.options;
    let mut scopes = match &options.namespace {
        Some(served) => vec![&**served, &*options.home],
        None => vec![""],
    };
    scopes.dedup();
    for scope in scopes {
        if let Err(error) = sweep_in(shared, scope).await {
            shared.history.warn_once(&error);
        }
    }
}

async fn sweep_in(shared: &Shared, scope: &str) -> Result<(), ApiError> {
    let resource = resource();
    let listing = Watch {
        api: shared.api.clone(),
        path: resource.collection_path(scope),
        detail: Detail::Metadata,
        page_size: 500,
    };
    let mut namespaces: BTreeMap<String, Vec<Listed>> = BTreeMap::new();
    let mut take = |event: WatchEvent<'_>| {
        if let WatchEvent::Listed(raw) = event
            && let Some((namespace, page)) = read(raw)
        {
            namespaces.entry(namespace).or_default().push(page);
        }
    };
    listing.list(&mut take).await?;
    let mut result = Ok(());
    for (namespace, pages) in namespaces {
        for page in shared.options.retention.excess(pages, Timestamp::now()) {
            let id = ObjectId::new(resource.kind.clone(), &namespace, &page.name);
            let object = json!({"metadata": {
                "uid": page.uid,
                "resourceVersion": page.version,
                "labels": {RECORDS_OF: page.records_of},
            }});
            let label = (RECORDS_OF, &*page.records_of);
            let deleted = (shared.api).delete_generated(resource.path(&id), &object, label);
            // A namespace that refuses must not keep the others from their turn.
            if let Err(error) = deleted.await {
                result = Err(error);
                break;
            }
        }
    }
    result
}

/// `None` for a page that no controller wrote.
fn read(raw: &RawValue) -> Option<(String, Listed)> {
    let object: Value = serde_json::from_str(raw.get()).ok()?;
    let metadata = &object["metadata"];
    let text = |value: &Value| value.as_str().map(str::to_owned);
    let page = Listed {
        name: text(&metadata["name"])?,
        created: metadata["creationTimestamp"].as_str()?.parse().ok()?,
        bytes: metadata["annotations"][BYTES].as_str()?.parse().ok()?,
        uid: text(&metadata["uid"])?,
        version: text(&metadata["resourceVersion"])?,
        records_of: text(&metadata["labels"][RECORDS_OF])?,
    };
    Some((text(&metadata["namespace"])?, page))
}
