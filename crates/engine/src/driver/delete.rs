//! Asks the guard about one object, and deletes it if allowed.

use jiff::Timestamp;
use manifest::ObjectId;

use crate::cluster::{Api, ApiError};
use crate::guard::{self, Cause, Deletion, Verdict};
use crate::live::Tracked;
use crate::marks::Pause;
use crate::unit::Unit;

/// A controller that writes status all the time can outrun the precondition.
const TRIES: usize = 4;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Removal {
    /// We deleted it just now. Finalizers may keep it for a while.
    Deleted,
    Terminating,
    Gone,
    Kept,
    Paused(Pause),
    Held(String),
}

pub async fn remove(
    api: &Api,
    tracked: &Tracked,
    unit: &Unit,
    cause: Cause,
    takes_along: Option<&ObjectId>,
) -> Result<Removal, ApiError> {
    tracked.learn(api).await?;
    let mut tries = 1;
    loop {
        let live = tracked.live();
        let Some(seen) = live.seen() else {
            return Ok(Removal::Gone);
        };
        let deletion = Deletion {
            unit,
            id: tracked.id(),
            path: tracked.path(),
            seen,
            cause,
            takes_along,
        };
        let permit = match guard::judge(deletion, Timestamp::now()) {
            Verdict::Keep => return Ok(Removal::Kept),
            _ if seen.terminating => return Ok(Removal::Terminating),
            Verdict::Paused(pause) => return Ok(Removal::Paused(pause)),
            Verdict::Hold(reason) => return Ok(Removal::Held(reason)),
            Verdict::Allow(permit) => permit,
        };
        match api.delete(permit).await {
            Ok(answer) => {
                let metadata = &answer["metadata"];
                if metadata["deletionTimestamp"].is_null() {
                    tracked.record_gone(
                        metadata["resourceVersion"]
                            .as_str()
                            .unwrap_or(&seen.version),
                    );
                } else {
                    tracked.record(&answer);
                }
                return Ok(Removal::Deleted);
            }
            Err(error) if (error.is_conflict() || error.is_not_found()) && tries < TRIES => {
                tries += 1;
                tracked.read(api).await?;
            }
            Err(error) => return Err(error),
        }
    }
}
