//! Lists a kind in pages and then follows its changes, for ever.
//!
//! Objects are handed on unparsed. Most belong to someone else and are never parsed at all, and
//! one that does not parse stops no other.

use std::time::Duration;

use http_body_util::BodyExt;
use kube::client::Body;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};

use super::{Api, ApiError, escape};

const FIRST_RETRY: Duration = Duration::from_millis(100);
const LAST_RETRY: Duration = Duration::from_secs(5);
/// The server sends a bookmark each minute, so longer silence means a dead connection.
const SILENCE: Duration = Duration::from_secs(80);
const WATCH_SECONDS: u32 = 1800;
/// A watch that ends later than this after its list begins with a new one. Nothing else shows
/// an event that was lost on the way.
const LIST_LIFETIME: Duration = Duration::from_secs(3000);
/// A watch fails for a moment whenever the server starts a kind's cache or closes a connection.
const HICCUP: Duration = Duration::from_secs(5);
/// How soon to ask again for a right that we had, and for one that we never had.
const LOST_RIGHT_RETRY: Duration = Duration::from_secs(1);
const MISSING_RIGHT_RETRY: Duration = Duration::from_secs(30);
const LAST_RIGHT_RETRY: Duration = Duration::from_secs(300);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Detail {
    Full,
    Metadata,
}

pub enum WatchEvent<'a> {
    /// A full list starts. What it leaves out does not exist.
    Listing,
    Listed(&'a RawValue),
    ListEnded,
    Changed(&'a RawValue),
    Deleted(&'a RawValue),
    /// Changes are being missed until `Resumed` or `ListEnded`.
    Interrupted(&'a ApiError),
    Resumed,
}

pub struct Watch {
    pub api: Api,
    /// The collection's URL, which may end in a selector.
    pub path: String,
    pub detail: Detail,
    pub page_size: u32,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
struct Position {
    resource_version: String,
    r#continue: String,
}

#[derive(Deserialize)]
struct Page<'a> {
    metadata: Position,
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

#[derive(Deserialize)]
struct Line<'a> {
    r#type: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct Envelope {
    metadata: Position,
}

impl Watch {
    /// Logs a failure that lasts, unless it is a refusal or a missing kind.
    pub async fn run(&self, mut on_event: impl FnMut(WatchEvent<'_>)) -> ! {
        let (mut version, mut listed_at) = (String::new(), Instant::now());
        let (mut retry, mut outage) = (FIRST_RETRY, None);
        loop {
            let started = Instant::now();
            if version.is_empty() || listed_at.elapsed() > LIST_LIFETIME {
                (version, listed_at) = (String::new(), started);
            }
            let mut on_event = |event: WatchEvent<'_>| {
                self.log(&event, &mut outage);
                on_event(event);
            };
            if let Err(error) = self.list_and_follow(&mut version, &mut on_event).await {
                if error.code == 410 || error.message.contains("Too large resource version") {
                    version.clear();
                }
                on_event(WatchEvent::Interrupted(&error));
            }
            if started.elapsed() > LAST_RETRY {
                retry = FIRST_RETRY;
            }
            sleep(retry).await;
            retry = (retry * 2).min(LAST_RETRY);
        }
    }

    /// `outage` is when the present one began, and whether it has been told of.
    fn log(&self, event: &WatchEvent<'_>, outage: &mut Option<(Instant, bool)>) {
        let path = &*self.path;
        match event {
            WatchEvent::Interrupted(error) if !matches!(error.code, 403..=405) => {
                let (since, is_told) = outage.get_or_insert_with(|| (Instant::now(), false));
                if since.elapsed() >= HICCUP && !std::mem::replace(is_told, true) {
                    tracing::warn!(path, %error, "cannot watch");
                } else {
                    tracing::debug!(path, %error, "watch interrupted");
                }
            }
            WatchEvent::Resumed if outage.take().is_some_and(|(_, is_told)| is_told) => {
                tracing::info!(path, "watching again");
            }
            _ => {}
        }
    }

    /// Ends when the list or the watch is refused. Returns whether both had worked before.
    pub async fn run_while_allowed(&self, mut on_event: impl FnMut(WatchEvent<'_>)) -> bool {
        let (refused, mut has_worked) = (Notify::new(), false);
        let watching = self.run(|event| match event {
            // 405: the kind has no list or watch at all.
            WatchEvent::Interrupted(error) if matches!(error.code, 403 | 405) => {
                refused.notify_one()
            }
            event => {
                has_worked |= matches!(event, WatchEvent::Resumed);
                on_event(event);
            }
        });
        tokio::select! {
            _ = watching => {}
            () = refused.notified() => {}
        }
        has_worked
    }

    /// A refusal need not last: a server that has just started has yet to load its roles.
    pub async fn until_allowed(&self, had_worked: bool) {
        let mut pause = if had_worked {
            LOST_RIGHT_RETRY
        } else {
            MISSING_RIGHT_RETRY
        };
        loop {
            sleep(pause).await;
            if self.try_out().await.is_ok() {
                return;
            }
            pause = (pause * 2).min(LAST_RIGHT_RETRY);
        }
    }

    async fn try_out(&self) -> Result<Body, ApiError> {
        let (path, accept) = (
            self.open_query() + "limit=1",
            self.accept("PartialObjectMetadataList"),
        );
        let list: Envelope = parse(&self.api.page(&path, &accept).await?)?;
        self.open(&list.metadata.resource_version).await
    }

    async fn list_and_follow(
        &self,
        version: &mut String,
        on_event: &mut impl FnMut(WatchEvent<'_>),
    ) -> Result<(), ApiError> {
        if version.is_empty() {
            *version = self.list(on_event).await?;
        }
        self.follow(version, on_event).await
    }

    /// Returns the version that the list was taken at.
    pub async fn list(
        &self,
        on_event: &mut impl FnMut(WatchEvent<'_>),
    ) -> Result<String, ApiError> {
        on_event(WatchEvent::Listing);
        let accept = self.accept("PartialObjectMetadataList");
        let mut next = String::new();
        loop {
            let path = format!(
                "{}limit={}&continue={}",
                self.open_query(),
                self.page_size,
                escape(&next)
            );
            let bytes = self.api.page(&path, &accept).await?;
            let page: Page<'_> = parse(&bytes)?;
            page.items
                .into_iter()
                .flatten()
                .for_each(|item| on_event(WatchEvent::Listed(item)));
            next = page.metadata.r#continue;
            if next.is_empty() {
                on_event(WatchEvent::ListEnded);
                return Ok(page.metadata.resource_version);
            }
        }
    }

    async fn follow(
        &self,
        version: &mut String,
        on_event: &mut impl FnMut(WatchEvent<'_>),
    ) -> Result<(), ApiError> {
        let mut body = self.open(version).await.inspect_err(|error| {
            // The server may come back from a backup, and would then wait for our version in silence.
            if error.code == 0 {
                version.clear();
            }
        })?;
        on_event(WatchEvent::Resumed);
        let mut pending: Vec<u8> = Vec::new();
        while let Ok(Some(frame)) = tokio::time::timeout(SILENCE, body.frame()).await {
            let frame = frame.map_err(|error| ApiError::unanswered(&error))?;
            let Ok(data) = frame.into_data() else {
                continue;
            };
            for piece in data.split_inclusive(|byte| *byte == b'\n') {
                pending.extend_from_slice(piece);
                if piece.ends_with(b"\n") {
                    *version = hand_on(&std::mem::take(&mut pending), on_event)?;
                }
            }
        }
        Ok(())
    }

    async fn open(&self, version: &str) -> Result<Body, ApiError> {
        let path = format!(
            "{}watch=true&allowWatchBookmarks=true&timeoutSeconds={WATCH_SECONDS}&resourceVersion={}",
            self.open_query(),
            escape(version),
        );
        let accept = self.accept("PartialObjectMetadata");
        self.api.stream(&path, &accept).await
    }

    fn open_query(&self) -> String {
        let joint = if self.path.contains('?') { '&' } else { '?' };
        format!("{}{joint}", self.path)
    }

    fn accept(&self, metadata_kind: &str) -> String {
        match self.detail {
            Detail::Full => "application/json".to_owned(),
            Detail::Metadata => format!("application/json;as={metadata_kind};g=meta.k8s.io;v=v1"),
        }
    }
}

/// Returns the version to resume from.
fn hand_on(line: &[u8], on_event: &mut impl FnMut(WatchEvent<'_>)) -> Result<String, ApiError> {
    let line: Line<'_> = parse(line)?;
    let object = line.object.get().as_bytes();
    match line.r#type {
        "ADDED" | "MODIFIED" => on_event(WatchEvent::Changed(line.object)),
        "DELETED" => on_event(WatchEvent::Deleted(line.object)),
        "ERROR" => {
            let code = parse::<serde_json::Value>(object)?["code"]
                .as_u64()
                .unwrap_or_default();
            return Err(ApiError::from_status(
                u16::try_from(code).unwrap_or_default(),
                object,
            ));
        }
        _ => {}
    }
    Ok(parse::<Envelope>(object)?.metadata.resource_version)
}

fn parse<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T, ApiError> {
    serde_json::from_slice(bytes).map_err(|error| ApiError::unanswered(&error))
}
