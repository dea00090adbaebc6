//! The [`Permit`] that every delete takes, and the objects that never get one.

use std::sync::{Arc, LazyLock};

use jiff::Timestamp;
use manifest::{Digest, ObjectId};
use serde_json::Value;

use crate::cluster::{Api, ApiError};
use crate::live::Seen;
use crate::marks::{Marks, Pause};
use crate::sync::Retention;
use crate::unit::{Cascade, Unit};

static OWN_CRDS: LazyLock<Vec<String>> = LazyLock::new(|| {
    let crds = api::own::crds().into_iter();
    crds.filter_map(|crd| crd.metadata.name).collect()
});

/// Allows one delete of one object, as it was when judged. Only the guard can make one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Permit {
    path: String,
    uid: Option<Arc<str>>,
    version: Option<Box<str>>,
    cascade: Cascade,
}

impl Permit {
    pub(super) fn new(path: String, seen: &Seen) -> Self {
        Self {
            path,
            uid: Some(seen.uid.clone()),
            version: Some(seen.version.clone()),
            cascade: Cascade::Background,
        }
    }

    fn for_record(path: String, uid: Option<&str>, version: Option<&str>) -> Self {
        Self {
            path,
            uid: uid.map(Arc::from),
            version: version.map(Box::from),
            cascade: Cascade::Background,
        }
    }

    pub(crate) fn cascading(self, cascade: Cascade) -> Self {
        Self { cascade, ..self }
    }

    pub(crate) fn cascade(&self) -> Cascade {
        self.cascade
    }

    pub fn path(&self) -> &str {
        &self.path
    }

    pub fn uid(&self) -> Option<&str> {
        self.uid.as_deref()
    }

    pub fn version(&self) -> Option<&str> {
        self.version.as_deref()
    }

    /// For the same object after someone has written to it. `None` if it is another one.
    pub(crate) fn renewed(self, seen: &Seen) -> Option<Self> {
        (self.uid.as_ref() == Some(&seen.uid)).then(|| Self::new(self.path, seen))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// The render no longer has the object, or the unit is being deleted.
    Prune,
    /// An immutable field changed. Holds a digest of the successor.
    Replace(Digest),
    /// Helm would delete it. The release's manifest says whose it is, and no label.
    Release,
}

impl Cause {
    pub(super) fn content(self) -> Digest {
        match self {
            Self::Replace(successor) => successor,
            Self::Prune | Self::Release => Digest::default(),
        }
    }
}

/// Why an object is not even put to the guard.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protection {
    /// Not ours to delete, now or later.
    Keep,
    Paused(Pause),
}

pub fn is_marked_to_stay(unit: &Unit, marks: &Marks) -> bool {
    let wishes = unit.wishes(marks);
    let retention = if unit.deleting {
        wishes.on_teardown
    } else {
        wishes.on_prune
    };
    marks.has_any(&unit.conventions.keep) || retention == Retention::Keep
}

pub fn protection(
    unit: &Unit,
    id: &ObjectId,
    seen: &Seen,
    cause: Cause,
    now: Timestamp,
) -> Option<Protection> {
    let conventions = &unit.conventions;
    let is_foreign = cause == Cause::Prune
        && (!unit.owns(id, &seen.marks) || is_marked_to_stay(unit, &seen.marks))
        || unit
            .treatment()
            .is_some_and(|it| it.forbids(id).is_some() || it.excludes(id).is_some());
    let is_ignored = cause != Cause::Release && seen.marks.has_any(&conventions.ignore);
    let defines_our_kind = id
        .kind
        .is("apiextensions.k8s.io", "CustomResourceDefinition")
        && (conventions.own_crds.iter().chain(&*OWN_CRDS)).any(|name| **name == *id.name);
    if is_foreign || defines_our_kind || is_ignored {
        return Some(Protection::Keep);
    }
    let pause = seen.marks.pause().filter(|pause| pause.holds_at(now));
    pause.map(Protection::Paused)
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
        let permit = Permit::for_record(path, Some(text("uid")), Some(text("resourceVersion")));
        self.delete_if_there(permit).await
    }

    /// Deletes a unit's resource for the controller that made it. What the unit delivered is judged
    /// at its teardown. Does nothing unless `object`, as it was read, has an owner with that UID.
    pub async fn delete_owned(
        &self,
        path: String,
        object: &Value,
        owner: &str,
    ) -> Result<(), ApiError> {
        let metadata = &object["metadata"];
        if !crate::health::items(&metadata["ownerReferences"]).any(|it| it["uid"] == owner) {
            return Ok(());
        }
        let [uid, version] = ["uid", "resourceVersion"].map(|it| metadata[it].as_str());
        let permit = Permit::for_record(path, uid, version);
        self.delete_if_there(permit).await
    }

    /// Deletes a Plan, or one of its pages.
    pub(super) async fn delete_record(
        &self,
        path: String,
        uid: Option<&str>,
    ) -> Result<(), ApiError> {
        self.delete_if_there(Permit::for_record(path, uid, None))
            .await
    }

    async fn delete_if_there(&self, permit: Permit) -> Result<(), ApiError> {
        match self.delete(permit).await {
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
            ("Service", ours("a", "b"), Cause::Prune, "None"),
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
                "None",
            ),
            (
                "Service",
                ours("test/keep", "yes"),
                Cause::Replace(Digest::default()),
                "None",
            ),
        ] {
            let seen = sample::seen(labels.clone(), "us");
            let id = sample::id(kind, "web");
            let verdict = format!("{:?}", protection(&unit, &id, &seen, cause, now));
            assert!(
                verdict.contains(want),
                "{kind} {labels} {cause:?}: {verdict}"
            );
        }
    }
}
