//! Decides whether an object may be deleted. Nothing is deleted without its [`Permit`].

use std::sync::Arc;

use jiff::Timestamp;
use manifest::ObjectId;
use serde_json::Value;

use crate::cluster::{Api, ApiError};
use crate::live::Seen;
use crate::marks::Pause;
use crate::unit::Unit;

/// Allows one delete of one object, as it was when judged. Only this module can make one.
#[derive(Debug, PartialEq, Eq)]
pub struct Permit {
    path: String,
    uid: Arc<str>,
    version: Box<str>,
}

impl Permit {
    pub fn path(&self) -> &str {
        &self.path
    }

    pub fn uid(&self) -> &str {
        &self.uid
    }

    pub fn version(&self) -> &str {
        &self.version
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// The render no longer has the object, or the unit is being deleted.
    Prune,
    /// An immutable field changed.
    Replace,
    /// Helm would delete it. The release's manifest says whose it is, and no label.
    Release,
}

pub struct Deletion<'a> {
    pub unit: &'a Unit,
    pub id: &'a ObjectId,
    pub path: String,
    pub seen: &'a Seen,
    pub cause: Cause,
    /// Something still wanted that would go with it.
    pub takes_along: Option<&'a ObjectId>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Verdict {
    Allow(Permit),
    /// Not ours to delete, now or later.
    Keep,
    Paused(Pause),
    Hold(String),
}

pub fn judge(deletion: Deletion<'_>, now: Timestamp) -> Verdict {
    let Deletion {
        unit,
        id,
        path,
        seen,
        cause,
        takes_along,
    } = deletion;
    let conventions = &unit.conventions;
    let protected = match cause {
        Cause::Prune => {
            !seen.marks.has_labels(&unit.owner_labels) || seen.marks.has_any(&conventions.keep)
        }
        Cause::Replace | Cause::Release => false,
    };
    let is_ignored = cause != Cause::Release && seen.marks.has_any(&conventions.ignore);
    let defines_our_kind = id
        .kind
        .is("apiextensions.k8s.io", "CustomResourceDefinition")
        && conventions.own_crds.iter().any(|name| **name == *id.name);
    if protected || defines_our_kind || is_ignored {
        return Verdict::Keep;
    }
    if let Some(pause) = seen.marks.pause().filter(|pause| pause.holds_at(now)) {
        return Verdict::Paused(pause);
    }
    let holds_data = id.kind.is("", "PersistentVolumeClaim") || id.kind.is("", "PersistentVolume");
    if holds_data && cause == Cause::Replace {
        return Verdict::Hold(
            "replacing it would lose its data; revert, or delete it yourself".to_owned(),
        );
    }
    if let Some(wanted) = takes_along {
        let advice = "remove that too, or switch pruning off on this object";
        return Verdict::Hold(format!(
            "deleting it would take along {wanted}, which is still wanted; {advice}"
        ));
    }
    Verdict::Allow(Permit {
        path,
        uid: seen.uid.clone(),
        version: seen.version.clone(),
    })
}

impl Api {
    /// Deletes a record that a dialect made itself and that holds no data, such as a generated
    /// source. Does nothing unless `object`, as it was read, has the dialect's `label`.
    pub async fn delete_generated(
        &self,
        path: String,
        object: &Value,
        label: (&str, &str),
    ) -> Result<(), ApiError> {
        let metadata = &object["metadata"];
        if metadata["labels"][label.0] != label.1 {
            return Ok(());
        }
        let text = |field: &str| metadata[field].as_str().unwrap_or_default();
        let (uid, version) = (text("uid").into(), text("resourceVersion").into());
        match self.delete(Permit { path, uid, version }).await {
            Err(error) if !error.is_not_found() => Err(error),
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::unit::sample;

    #[test]
    fn only_what_is_ours_and_unprotected_is_deleted() {
        const UNTIL: &str = "hawser.dev/suspended-until";
        let unit = sample::unit("shop");
        let now = "2030-01-01T00:00:00Z".parse().unwrap();
        let ours = |key: &str, value: &str| json!({"test/owner": "shop", key: value});
        for (kind, labels, cause, want) in [
            ("Service", ours("a", "b"), Cause::Prune, "Allow"),
            ("Service", json!({}), Cause::Prune, "Keep"),
            (
                "Service",
                json!({"test/owner": "billing"}),
                Cause::Prune,
                "Keep",
            ),
            ("Service", ours("test/keep", "YES"), Cause::Prune, "Keep"),
            ("Service", ours("test/ignore", "yes"), Cause::Prune, "Keep"),
            (
                "Service",
                ours(UNTIL, "2031-01-01T00:00:00Z"),
                Cause::Prune,
                "Paused",
            ),
            (
                "Service",
                ours(UNTIL, "2029-01-01T00:00:00Z"),
                Cause::Prune,
                "Allow",
            ),
            ("Service", ours("test/keep", "yes"), Cause::Replace, "Allow"),
            (
                "PersistentVolumeClaim",
                ours("a", "b"),
                Cause::Replace,
                "Hold",
            ),
        ] {
            let seen = sample::seen(labels.clone(), "us");
            let id = sample::id(kind, "web");
            let deletion = Deletion {
                unit: &unit,
                id: &id,
                path: String::new(),
                seen: &seen,
                cause,
                takes_along: None,
            };
            let verdict = format!("{:?}", judge(deletion, now));
            assert!(
                verdict.starts_with(want),
                "{kind} {labels} {cause:?}: {verdict}"
            );
        }
    }
}
