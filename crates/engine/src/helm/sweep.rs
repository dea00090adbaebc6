//! Carries out the permitted deletions that Helm has not, before its records stop naming the objects.
//!
//! Helm passes over an object that it fails to read, and knows nothing of what a failed revision
//! has made. If a deletion fails here, so does the write to the records, and the run is repeated.

use http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use jiff::Timestamp;
use manifest::ObjectId;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::gateway::Clearance;
use super::revision::{RELEASE_NAME, RELEASE_NAMESPACE, RESOURCE_POLICY};
use super::{Action, ReleaseName};
use crate::cluster::{Api, ApiError};
use crate::guard;
use crate::marks::{Marks, Pause};
use crate::unit::Unit;

/// For an object that changes between the look and the delete.
const TRIES: usize = 3;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Due {
    #[default]
    Nothing,
    /// A new revision may push the failed ones out of the history.
    Strays,
    All,
}

impl Due {
    /// What must be gone before this request about the release's records.
    pub fn before(action: Action, method: &Method, body: &[u8]) -> Self {
        let success = match action {
            Action::Uninstall => "uninstalled",
            // It supersedes the latest revision even if it fails.
            Action::Rollback => "deployed",
            Action::Install | Action::Upgrade | Action::Test | Action::Unlock => "superseded",
        };
        match *method {
            Method::DELETE if action == Action::Uninstall => Self::All,
            Method::PUT if has_status(body, success) => Self::All,
            Method::POST | Method::DELETE => Self::Strays,
            _ => Self::Nothing,
        }
    }
}

/// Whether a Secret, in JSON or in protobuf, has that label.
fn has_status(secret: &[u8], status: &str) -> bool {
    let length = char::from(status.len() as u8);
    let forms = [
        format!(r#""status":"{status}""#),
        format!("\x06status\x12{length}{status}"),
    ];
    (forms.iter()).any(|form| secret.windows(form.len()).any(|it| it == form.as_bytes()))
}

impl Clearance {
    /// The object has been deleted, or is to stay after all.
    pub(super) fn settle(&mut self, path: &str) {
        let Some((id, _)) = self.permits.remove(path) else {
            return;
        };
        let mut hooks = self.hooks.iter();
        if !hooks.any(|hook| hook.id.kind == id.kind && hook.id.name == id.name) {
            self.spared.insert(path.to_owned());
        }
    }

    /// The path, id and UID of each object that is to go now. Helm goes on after some writes
    /// that fail, so what was due stays due.
    fn left(&mut self, due: Due) -> Vec<(String, ObjectId, Value)> {
        self.due = self.due.max(due);
        let permits = self.permits.iter().filter(|(_, (id, _))| match self.due {
            Due::Nothing => false,
            Due::Strays => self.strays.contains(id),
            Due::All => true,
        });
        (permits.map(|(path, (id, permit))| (path.clone(), id.clone(), json!(permit.uid()))))
            .collect()
    }
}

pub struct Sweep<'a> {
    pub api: &'a Api,
    pub unit: &'a Unit,
    pub name: &'a ReleaseName,
    pub clearance: &'a Mutex<Clearance>,
}

impl Sweep<'_> {
    pub async fn run(
        &self,
        due: Due,
        has_heir: impl Fn(&ObjectId) -> bool,
    ) -> Result<(), ApiError> {
        let left = self.clearance.lock().left(due);
        for (path, id, uid) in left {
            if !has_heir(&id) {
                self.delete(&path, &uid).await.map_err(|error| ApiError {
                    message: format!("cannot delete {id}: {error}"),
                    ..error
                })?;
                self.clearance.lock().settle(&path);
            }
        }
        Ok(())
    }

    /// Looks at it again first: a hook may have marked it since, and that is why Helm left it.
    async fn delete(&self, path: &str, uid: &Value) -> Result<(), ApiError> {
        let policy = propagation(self.clearance.lock().cascade.as_deref());
        let mut status = StatusCode::CONFLICT;
        for _ in 0..TRIES {
            let object = self.api.get(path).await?.unwrap_or_default();
            let marks = Marks::of(&object, &[""]);
            if !is_to_go(&object, uid, self.name) || guard::is_marked_to_stay(self.unit, &marks) {
                return Ok(());
            }
            let version = &object["metadata"]["resourceVersion"];
            let preconditions = json!({"uid": uid, "resourceVersion": version});
            let options = json!({"propagationPolicy": policy, "preconditions": preconditions});
            let json = HeaderValue::from_static("application/json");
            let headers = HeaderMap::from_iter([(header::CONTENT_TYPE, json)]);
            let answer =
                (self.api).relay(Method::DELETE, path, headers, options.to_string().into());
            status = answer.await?.status();
            if status.is_success() || status == StatusCode::NOT_FOUND {
                return Ok(());
            }
            if status != StatusCode::CONFLICT {
                break;
            }
        }
        Err(ApiError::from_status(status.as_u16(), b""))
    }
}

/// `object` is null if there is none.
fn is_to_go(object: &Value, uid: &Value, name: &ReleaseName) -> bool {
    let metadata = &object["metadata"];
    let annotation = |key: &str| metadata["annotations"][key].as_str();
    metadata["uid"] == *uid
        && metadata["deletionTimestamp"].is_null()
        && annotation(RELEASE_NAME) == Some(&*name.name)
        && annotation(RELEASE_NAMESPACE) == Some(&*name.namespace)
        && annotation(RESOURCE_POLICY) != Some("keep")
        && Pause::on(object).is_none_or(|pause| !pause.holds_at(Timestamp::now()))
}

/// The server's word for a value of Helm's `--cascade`.
fn propagation(cascade: Option<&str>) -> &'static str {
    match cascade {
        Some("orphan") => "Orphan",
        Some("foreground") => "Foreground",
        _ => "Background",
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::marks::SUSPENDED_UNTIL;

    #[test]
    fn deletions_are_due_when_a_record_is_about_to_be_forgotten() {
        let (upgrade, rollback, uninstall) = (Action::Upgrade, Action::Rollback, Action::Uninstall);
        for (action, method, body, want) in [
            (upgrade, Method::GET, "", Due::Nothing),
            (upgrade, Method::POST, "", Due::Strays),
            (upgrade, Method::DELETE, "", Due::Strays),
            (upgrade, Method::PUT, r#""status":"failed""#, Due::Nothing),
            (upgrade, Method::PUT, r#""name":"superseded""#, Due::Nothing),
            (upgrade, Method::PUT, r#""status":"superseded""#, Due::All),
            (upgrade, Method::PUT, "\x06status\x12\nsuperseded", Due::All),
            (
                uninstall,
                Method::PUT,
                r#""status":"uninstalled""#,
                Due::All,
            ),
            (uninstall, Method::DELETE, "", Due::All),
            (upgrade, Method::PUT, r#""status":"deployed""#, Due::Nothing),
            (
                rollback,
                Method::PUT,
                r#""status":"superseded""#,
                Due::Nothing,
            ),
            (rollback, Method::PUT, r#""status":"deployed""#, Due::All),
        ] {
            let got = Due::before(action, &method, body.as_bytes());
            assert_eq!(got, want, "{action} {method} {body:?}");
        }
    }

    #[test]
    fn only_what_is_still_the_release_s_to_delete_goes() {
        let name = ReleaseName {
            name: "web".into(),
            namespace: "shop".into(),
            storage: "flux".into(),
        };
        let with = |uid: &str, key: &str, value: Value| {
            let mut annotations = json!({RELEASE_NAME: "web", RELEASE_NAMESPACE: "shop"});
            annotations[key] = value;
            json!({"metadata": {"uid": uid, "annotations": annotations}})
        };
        for (object, goes) in [
            (with("a", "note", "any".into()), true),
            (Value::Null, false),
            (with("b", "note", "any".into()), false),
            (with("a", RESOURCE_POLICY, "keep".into()), false),
            (with("a", RELEASE_NAME, "other".into()), false),
            (with("a", RELEASE_NAME, Value::Null), false),
            (with("a", RELEASE_NAMESPACE, "other".into()), false),
            (with("a", SUSPENDED_UNTIL, "indefinitely".into()), false),
        ] {
            assert_eq!(is_to_go(&object, &json!("a"), &name), goes, "{object}");
        }
    }
}
