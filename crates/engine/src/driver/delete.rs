//! Deletes one object with the guard's permit.

use jiff::Timestamp;
use serde_json::json;

use crate::cluster::{Api, ApiError, Patch};
use crate::guard::{self, Cause, Permit, Verdict};
use crate::health::items;
use crate::live::Tracked;
use crate::marks::Pause;
use crate::sync::{Role, Treatment};
use crate::unit::{Cascade, Unit};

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
    /// The guard holds or denies it.
    Stopped,
}

pub async fn remove(
    api: &Api,
    tracked: &Tracked,
    unit: &Unit,
    cause: Cause,
    verdict: Verdict,
) -> Result<Removal, ApiError> {
    let removal = match permit_in(verdict) {
        Ok(permit) => delete(api, tracked, unit, cause, permit).await?,
        Err(removal) => removal,
    };
    if matches!(removal, Removal::Deleted | Removal::Terminating) {
        free_hook(api, tracked, unit).await?;
    }
    Ok(removal)
}

fn permit_in(verdict: Verdict) -> Result<Permit, Removal> {
    match verdict {
        Verdict::Allow(permit) => Ok(permit),
        Verdict::Keep => Err(Removal::Kept),
        Verdict::Terminating => Err(Removal::Terminating),
        Verdict::Paused(pause) => Err(Removal::Paused(pause)),
        Verdict::Stopped => Err(Removal::Stopped),
    }
}

async fn free_hook(api: &Api, tracked: &Tracked, unit: &Unit) -> Result<(), ApiError> {
    let is_hook = (tracked.live().seen())
        .is_some_and(|it| matches!(unit.wishes(&it.marks).role, Role::Hook(_)));
    let Some(stale) = unit
        .treatment()
        .filter(|_| is_hook)
        .map(Treatment::hook_finalizer)
    else {
        return Ok(());
    };
    let live = tracked.read(api).await?.unwrap_or_default();
    let (metadata, manager) = (&live["metadata"], unit.conventions.field_manager);
    let (found, others): (Vec<_>, Vec<_>) =
        items(&metadata["finalizers"]).partition(|it| *it == stale);
    if !found.is_empty() {
        let patch = json!({"metadata": {"resourceVersion": metadata["resourceVersion"], "finalizers": others}});
        api.patch(
            &tracked.path(),
            Patch::Merge,
            manager,
            patch.to_string().into(),
        )
        .await?;
    }
    Ok(())
}

async fn delete(
    api: &Api,
    tracked: &Tracked,
    unit: &Unit,
    cause: Cause,
    mut permit: Permit,
) -> Result<Removal, ApiError> {
    let mut tries = 1;
    let cascade = match cause {
        Cause::Prune => unit.policy.cascade,
        Cause::Replace(_) | Cause::Release => Cascade::Background,
    };
    let answer = loop {
        let error = match api.delete(permit.clone().cascading(cascade)).await {
            Err(error) if (error.is_conflict() || error.is_not_found()) && tries < TRIES => error,
            Err(error) if error.may_have_landed() => return after_doubt(api, tracked, error).await,
            answer => break answer?,
        };
        tries += 1;
        tracked.read(api).await?;
        let live = tracked.live();
        let Some(seen) = live.seen() else {
            return Ok(Removal::Gone);
        };
        let protection = guard::protection(unit, tracked.id(), seen, cause, Timestamp::now());
        if let Some(Err(removal)) = Verdict::foregone(protection, seen).map(permit_in) {
            return Ok(removal);
        }
        permit = permit.renewed(seen).ok_or(error)?;
    };
    let metadata = &answer["metadata"];
    if metadata["deletionTimestamp"].is_null() {
        let version = metadata["resourceVersion"].as_str().or(permit.version());
        tracked.record_gone(version.unwrap_or_default());
    } else {
        tracked.record(&answer);
    }
    Ok(Removal::Deleted)
}

/// A delete that landed is reported as one, even if its answer was lost.
async fn after_doubt(api: &Api, tracked: &Tracked, error: ApiError) -> Result<Removal, ApiError> {
    match tracked.read(api).await {
        Ok(None) => Ok(Removal::Deleted),
        Ok(Some(live)) if !live["metadata"]["deletionTimestamp"].is_null() => Ok(Removal::Deleted),
        Ok(Some(_)) | Err(_) => Err(error),
    }
}
