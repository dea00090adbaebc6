//! What the gateway keeps of Helm's writes, for the unit to go on from when Helm has ended.

use bytes::Bytes;
use http::{HeaderMap, Method};

use crate::cluster::{Api, ApiError};

#[derive(Default)]
pub struct Writes {
    /// The server's answers about the chart's objects. The watch may bring them later.
    pub answers: Vec<Written>,
    /// The unit waits for health in Helm's place, and until then the revision must stay pending.
    pub defers_verdict: bool,
    /// Helm has stored the new revision.
    pub has_begun: bool,
    /// Helm's last updates of its records, which it believes to be done.
    pub verdict: Vec<Update>,
}

pub struct Written {
    pub object: Bytes,
    pub by_apply: bool,
}

#[derive(Clone)]
pub struct Update {
    pub target: String,
    pub headers: HeaderMap,
    pub body: Bytes,
}

/// Sends the updates in order, and keeps those that did not go through.
pub async fn deliver(api: &Api, updates: &mut Vec<Update>) -> Result<(), ApiError> {
    while let Some(update) = updates.first().cloned() {
        let response = api.relay(Method::PUT, &update.target, update.headers, update.body);
        let status = response.await?.status();
        // A record that someone has removed meanwhile stays removed.
        if !status.is_success() && status != http::StatusCode::NOT_FOUND {
            return Err(ApiError::from_status(status.as_u16(), b""));
        }
        updates.remove(0);
    }
    Ok(())
}
