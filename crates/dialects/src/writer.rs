//! Writes the status, the finalizer and the events of one resource.

use std::time::Duration;

use engine::cluster::{Api, ApiError, Patch, Resource};
use manifest::ObjectId;
use serde_json::{Map, Value, json};

use crate::conditions::{now, shorten};

const CONFLICT_TRIES: usize = 5;
const MAX_EVENT_MESSAGE: usize = 8192;
/// No apply waits longer for an event to be stored.
const EVENT_PATIENCE: Duration = Duration::from_secs(2);

/// The names that a dialect's controller goes by.
#[derive(Clone, Copy)]
pub struct Author {
    pub component: &'static str,
    pub field_manager: &'static str,
    pub finalizer: &'static str,
    /// Set to the resource's name along with the finalizer, unless it has a value.
    pub name_annotation: Option<&'static str>,
    /// The beginning of other finalizers of the peer's, which go with ours.
    pub leftover_finalizers: Option<&'static str>,
}

pub struct Event {
    pub warning: bool,
    pub reason: String,
    pub message: String,
    pub annotations: Value,
}

#[derive(Clone)]
pub struct Writer {
    api: Api,
    resource: Resource,
    id: ObjectId,
    author: Author,
    uid: Value,
    /// As of our last read or write. Others' writes in between show as a conflict.
    version: Value,
    finalizers: Vec<Value>,
    missing_annotation: Option<&'static str>,
    is_in_doubt: bool,
}

impl Writer {
    pub fn new(
        api: &Api,
        resource: Resource,
        id: &ObjectId,
        author: Author,
        object: &Value,
    ) -> Self {
        let mut writer = Self {
            api: api.clone(),
            resource,
            id: id.clone(),
            author,
            uid: object["metadata"]["uid"].clone(),
            version: Value::Null,
            finalizers: Vec::new(),
            missing_annotation: None,
            is_in_doubt: false,
        };
        writer.note(object);
        writer
    }

    pub fn note(&mut self, object: &Value) {
        let annotations = &object["metadata"]["annotations"];
        self.missing_annotation =
            (self.author.name_annotation).filter(|key| annotations[key].is_null());
        self.version = object["metadata"]["resourceVersion"].clone();
        self.finalizers = object["metadata"]["finalizers"]
            .as_array()
            .cloned()
            .unwrap_or_default();
    }

    /// Fails with 404 if the resource is gone, even if another has taken its name.
    pub async fn reread(&mut self) -> Result<Value, ApiError> {
        let object = match self.api.read(&self.resource.path(&self.id)).await {
            // While its kind is not served, the resource may well be there.
            Err(error) if error.is_kind_missing() => return Err(ApiError { code: 503, ..error }),
            Err(error) if error.is_not_found() => None,
            answer => Some(answer?).filter(|object| object["metadata"]["uid"] == self.uid),
        };
        self.is_in_doubt = false;
        let gone = || ApiError {
            code: 404,
            message: format!("{} no longer exists", self.id),
        };
        object.ok_or_else(gone).inspect(|object| self.note(object))
    }

    /// A write may have landed although it failed. A patch against what was known before it would
    /// leave parts of that write standing, so the resource must be read first.
    pub fn is_in_doubt(&self) -> bool {
        self.is_in_doubt
    }

    pub fn finalizers(&self) -> &[Value] {
        &self.finalizers
    }

    pub fn has_finalizer(&self) -> bool {
        self.finalizers
            .iter()
            .any(|finalizer| finalizer == self.author.finalizer)
    }

    /// Returns the resource if it had to be read or written.
    pub async fn set_finalizer(&mut self, present: bool) -> Result<Option<Value>, ApiError> {
        let (mut tries, mut read) = (1, None);
        while self.has_finalizer() != present {
            let mut finalizers = self.finalizers.clone();
            let leftovers = self.author.leftover_finalizers.filter(|_| !present);
            finalizers.retain(|finalizer| {
                let name = finalizer.as_str().unwrap_or_default();
                name != self.author.finalizer && !leftovers.is_some_and(|it| name.starts_with(it))
            });
            finalizers.extend(present.then(|| self.author.finalizer.into()));
            let mut metadata = json!({"resourceVersion": self.version, "finalizers": finalizers});
            if let Some(key) = self.missing_annotation.filter(|_| present) {
                metadata["annotations"][key] = json!(self.id.name);
            }
            match self.patch("", json!({"metadata": metadata})).await {
                Err(error) if error.is_conflict() && tries < CONFLICT_TRIES => {
                    tries += 1;
                    read = Some(self.reread().await?);
                }
                answer => return answer.map(Some),
            }
        }
        Ok(read)
    }

    /// Lets the deletion finish.
    pub async fn release(&mut self) -> Result<(), ApiError> {
        let released = match self.reread().await {
            Ok(_) => self.set_finalizer(false).await.map(drop),
            Err(error) => Err(error),
        };
        released.or_else(|error| {
            if error.is_not_found() {
                Ok(())
            } else {
                Err(error)
            }
        })
    }

    /// Sends the fields that differ, and nothing if none does. With `exclusive`, it fails if
    /// anyone has written since we last looked.
    pub async fn set_status(
        &mut self,
        old: &Value,
        new: &Value,
        exclusive: bool,
    ) -> Result<(), ApiError> {
        let stored;
        let old = if self.is_in_doubt {
            stored = self.reread().await?;
            &stored["status"]
        } else {
            old
        };
        if old == new {
            return Ok(());
        }
        let patch = self.guarded(json!({"status": merge_patch(old, new)}), exclusive);
        self.patch("/status", patch).await.map(drop)
    }

    /// The same for the resource itself. Returns it as written.
    pub async fn merge(&mut self, patch: Value, exclusive: bool) -> Result<Value, ApiError> {
        self.patch("", self.guarded(patch, exclusive)).await
    }

    fn guarded(&self, mut patch: Value, exclusive: bool) -> Value {
        patch["metadata"]["uid"] = self.uid.clone();
        if exclusive {
            patch["metadata"]["resourceVersion"] = self.version.clone();
        }
        patch
    }

    async fn patch(&mut self, subresource: &str, patch: Value) -> Result<Value, ApiError> {
        let path = self.resource.path(&self.id) + subresource;
        let body = patch.to_string().into_bytes();
        let object = self
            .api
            .patch(&path, Patch::Merge, self.author.field_manager, body)
            .await
            .inspect_err(|error| self.is_in_doubt |= error.may_have_landed())?;
        self.note(&object);
        Ok(object)
    }

    /// An event that cannot be stored is only logged: the status has said the same.
    pub async fn announce(&self, event: Event) {
        let ObjectId {
            kind,
            namespace,
            name,
        } = &self.id;
        let stem = name[..name.floor_char_boundary(200)].trim_end_matches(['-', '.']);
        let body = json!({
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {
                "name": format!("{stem}.{:x}", jiff::Timestamp::now().as_nanosecond()),
                "annotations": event.annotations,
            },
            "involvedObject": {
                "apiVersion": kind.api_version(&self.resource.version),
                "kind": kind.kind,
                "namespace": namespace,
                "name": name,
                "uid": self.uid,
            },
            "type": if event.warning { "Warning" } else { "Normal" },
            "reason": event.reason,
            "message": shorten(&event.message, MAX_EVENT_MESSAGE),
            "source": {"component": self.author.component},
            "reportingComponent": self.author.component,
            "firstTimestamp": now(),
            "lastTimestamp": now(),
            "count": 1,
        });
        // The server takes the events of a cluster-scoped object only there.
        let home = if namespace.is_empty() {
            "default"
        } else {
            namespace
        };
        let path = format!("/api/v1/namespaces/{home}/events");
        let (api, id, body) = (self.api.clone(), self.id.clone(), body.to_string());
        let posting = tokio::spawn(async move {
            if let Err(error) = api.post(&path, body.into_bytes()).await {
                tracing::debug!(resource = %id, %error, "cannot record an event");
            }
        });
        let _ = tokio::time::timeout(EVENT_PATIENCE, posting).await;
    }
}

pub fn merge_patch(old: &Value, new: &Value) -> Value {
    let (Some(old), Some(new)) = (old.as_object(), new.as_object()) else {
        return new.clone();
    };
    let removed = old
        .keys()
        .filter(|key| !new.contains_key(*key))
        .map(|key| (key.clone(), Value::Null));
    let changed = new.iter().filter_map(|(key, value)| match old.get(key) {
        Some(before) if before == value => None,
        before => Some((
            key.clone(),
            merge_patch(before.unwrap_or(&Value::Null), value),
        )),
    });
    removed
        .chain(changed)
        .collect::<Map<String, Value>>()
        .into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_patch_holds_only_what_differs() {
        let old = json!({"same": [1], "gone": 1, "deep": {"a": 1, "b": 2}});
        let new = json!({"same": [1], "deep": {"a": 1}, "new": {"c": 3}});
        let patch = json!({"gone": null, "deep": {"b": null}, "new": {"c": 3}});
        assert_eq!(merge_patch(&old, &new), patch);
    }
}
