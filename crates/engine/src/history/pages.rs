//! Packs records into pages, and creates those.
//!
//! A page keeps its name over retries, so a write whose answer was lost stores nothing twice.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use api::own::history::{BYTES, History, HistorySpec, RECORDS_OF, Record};
use futures::{StreamExt, stream};
use jiff::Timestamp;
use manifest::Digest;

use super::{resource, size_of_json};
use crate::cluster::ApiError;
use crate::engine::Shared;

pub(super) const MAX_PAGE_BYTES: usize = 256 << 10;
/// What waits for a server that does not answer. Past it, the oldest pages are only in the log.
const MAX_BACKLOG_BYTES: usize = 8 << 20;
const WRITES_AT_ONCE: usize = 8;

#[derive(Clone)]
pub(super) struct Page {
    pub namespace: Arc<str>,
    name: String,
    pub body: Arc<[u8]>,
}

/// Returns how many bytes were stored. What may pass at another try stays for the next batch.
pub async fn flush(shared: &Shared) -> usize {
    let history = &shared.history;
    let mut backlog = history.backlog.lock().await;
    backlog.extend(pack(std::mem::take(&mut *history.queue.lock())));
    let mut stored = 0;
    // A page leaves the backlog only with its answer, so a stop may cancel this at any point.
    let pages = Vec::from_iter(backlog.iter().cloned());
    let mut answers = stream::iter(pages)
        .map(|page| async move { (store(shared, &page).await, page) })
        .buffer_unordered(WRITES_AT_ONCE);
    while let Some((answer, page)) = answers.next().await {
        match answer {
            Ok(()) => stored += page.body.len(),
            Err(error) => {
                history.warn_once(&error);
                if may_pass(&error) {
                    continue;
                }
            }
        }
        backlog.retain(|waiting| waiting.name != page.name);
    }
    drop_excess(&mut backlog);
    backlog.shrink_to_fit();
    if !backlog.is_empty() {
        history.queued.notify_one();
    }
    stored
}

fn may_pass(error: &ApiError) -> bool {
    matches!(error.code, 0 | 401 | 429 | 500..)
}

fn drop_excess(backlog: &mut VecDeque<Page>) {
    let mut bytes: usize = backlog.iter().map(|page| page.body.len()).sum();
    while bytes > MAX_BACKLOG_BYTES
        && let Some(Page { name, body, .. }) = backlog.pop_front()
    {
        bytes -= body.len();
        tracing::warn!(page = name, "gave up on a page of the history");
    }
}

/// Home takes what the unit's namespace refuses, as one does that is terminating or gone.
async fn store(shared: &Shared, page: &Page) -> Result<(), ApiError> {
    let create = async |namespace: &str| {
        let path = resource().collection_path(namespace);
        match shared.api.post(&path, page.body.to_vec()).await {
            Err(error) if !error.is_conflict() => Err(error),
            _ => Ok(()),
        }
    };
    let home = &shared.options.home;
    let is_about_namespace = |error: &ApiError| !may_pass(error) && !error.is_kind_missing();
    let create_at_home = || shared.making_home(home, || create(home));
    if page.namespace == *home {
        return create_at_home().await;
    }
    match create(&page.namespace).await {
        Err(error) if is_about_namespace(&error) => create_at_home().await,
        answer => answer,
    }
}

pub(super) fn pack(records: Vec<(Arc<str>, Record)>) -> Vec<Page> {
    let mut open: BTreeMap<Arc<str>, (Vec<Record>, usize)> = BTreeMap::new();
    let mut pages = Vec::new();
    for (namespace, record) in records {
        let size = size_of_json(&record) + 1;
        let batch = open.entry(namespace.clone()).or_default();
        if batch.1 + size > MAX_PAGE_BYTES {
            pages.push(page(namespace, std::mem::take(batch)));
        }
        batch.0.push(record);
        batch.1 += size;
    }
    pages.extend(
        open.into_iter()
            .map(|(namespace, batch)| page(namespace, batch)),
    );
    pages
}

/// Names sort by time.
fn page(namespace: Arc<str>, (records, bytes): (Vec<Record>, usize)) -> Page {
    let first = records.first().map_or_else(Timestamp::now, |it| it.time);
    let spec = HistorySpec { records };
    let digest = Digest::of(serde_json::to_vec(&spec).unwrap_or_default()).to_string();
    let name = format!("{}-{}", first.strftime("%Y%m%d-%H%M%S-%3f"), &digest[..10]);
    let mut object = History::new(&name, spec);
    object.metadata.labels = Some([(RECORDS_OF.to_owned(), namespace.to_string())].into());
    object.metadata.annotations = Some([(BYTES.to_owned(), bytes.to_string())].into());
    Page {
        body: serde_json::to_vec(&object).unwrap_or_default().into(),
        namespace,
        name,
    }
}
