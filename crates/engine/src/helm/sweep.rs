//! Carries out the permitted deletions that Helm has not, before its records stop naming the objects.
//!
//! Helm passes over an object that it fails to read, and knows nothing of what a failed revision
//! has made. If a deletion fails here, so does the write to the records, and the run is repeated.

use std::collections::HashSet;

use http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use manifest::ObjectId;
use parking_lot::Mutex;
use serde_json::json;

use super::Action;
use super::gateway::Clearance;
use crate::cluster::{Api, ApiError};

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
        match *method {
            Method::DELETE if action == Action::Uninstall => Self::All,
            Method::PUT if has_status(body, "superseded") || has_status(body, "uninstalled") => {
                Self::All
            }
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
    /// Takes note of the server's answer to a delete, and says whether the object is gone.
    pub(super) fn settle(&mut self, path: &str, status: StatusCode) -> bool {
        // A conflict is about the UID: another object has the name by now.
        let is_gone = status.is_success() || matches!(status.as_u16(), 404 | 409);
        if is_gone && self.permits.remove(path).is_some() {
            self.spared.insert(path.to_owned());
        }
        is_gone
    }
}

pub async fn sweep(
    api: &Api,
    clearance: &Mutex<Clearance>,
    due: Due,
    has_heir: impl Fn(&ObjectId) -> bool,
) -> Result<(), ApiError> {
    let left = {
        let Clearance {
            permits,
            strays,
            due: so_far,
            ..
        } = &mut *clearance.lock();
        // Helm goes on after some writes that fail, so what was due stays due.
        *so_far = due.max(*so_far);
        let is_due = |id, strays: &HashSet<ObjectId>| match *so_far {
            Due::Nothing => false,
            Due::Strays => strays.contains(id),
            Due::All => true,
        };
        let permits = permits.iter().filter(|(_, (id, _))| is_due(id, strays));
        let described = permits.map(|(path, (id, it))| (path.clone(), id.clone(), json!(it.uid())));
        Vec::from_iter(described)
    };
    for (path, id, uid) in left {
        if has_heir(&id) {
            continue;
        }
        let options = json!({"propagationPolicy": "Background", "preconditions": {"uid": uid}});
        let json = HeaderValue::from_static("application/json");
        let headers = HeaderMap::from_iter([(header::CONTENT_TYPE, json)]);
        let answer = api.relay(Method::DELETE, &path, headers, options.to_string().into());
        let status = answer.await?.status();
        if !clearance.lock().settle(&path, status) {
            return Err(ApiError {
                code: status.as_u16(),
                message: format!("cannot delete {id}: the API server answered {status}"),
            });
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn deletions_are_due_when_a_record_is_about_to_be_forgotten() {
        let (upgrade, uninstall) = (Action::Upgrade, Action::Uninstall);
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
        ] {
            let got = Due::before(action, &method, body.as_bytes());
            assert_eq!(got, want, "{action} {method} {body:?}");
        }
    }
}
