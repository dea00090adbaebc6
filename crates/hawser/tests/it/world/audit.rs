//! Reads what one user has asked of the API server.

use std::fmt;

use local::ControlPlane;
use serde_json::Value;

#[derive(Clone, Debug)]
pub struct Request {
    /// `dry-run` stands in for the verb of one.
    pub verb: String,
    pub group: String,
    pub resource: String,
    pub name: String,
    met_conflict: bool,
}

impl Request {
    pub fn is_about_managed_object(&self) -> bool {
        !self.name.is_empty()
            && !self.group.ends_with("fluxcd.io")
            && (&*self.resource, &*self.verb) != ("events", "create")
            && !self.is_history_write()
            && !self.is_about_plan()
    }

    pub fn is_about_plan(&self) -> bool {
        let is_ours = ["plans", "planpages", "approvals"].contains(&&*self.resource);
        self.group == "hawser.dev" && is_ours
    }

    pub fn is_history_write(&self) -> bool {
        (&*self.group, &*self.resource, &*self.verb) == ("hawser.dev", "histories", "create")
    }

    pub fn is_write(&self) -> bool {
        ["create", "update", "patch", "delete"].contains(&&*self.verb)
    }
}

impl fmt::Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}/{}", self.verb, self.resource, self.name)
    }
}

pub fn requests(cluster: &ControlPlane, user: &str) -> Vec<Request> {
    let log = std::fs::read(cluster.audit_log_path()).unwrap();
    let marker = format!(r#""username":"{user}""#);
    let request = |line: &str| {
        let entry: Value = serde_json::from_str(line).ok()?;
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let dry_run = text(&entry["requestURI"]).contains("dryRun=All");
        (entry["verb"] != "watch" || entry["stage"] == "ResponseStarted").then(|| Request {
            verb: if dry_run {
                "dry-run".to_owned()
            } else {
                text(&entry["verb"])
            },
            group: text(&entry["objectRef"]["apiGroup"]),
            resource: text(&entry["objectRef"]["resource"]),
            name: text(&entry["objectRef"]["name"]),
            met_conflict: entry["responseStatus"]["code"] == 409,
        })
    };
    let log = String::from_utf8_lossy(&log);
    let lines = log.lines().filter(|line| line.contains(&marker));
    let mut all: Vec<Request> = Vec::new();
    for request in lines.filter_map(request) {
        // A delete is sent again if the object's status moved meanwhile. That is one deletion.
        let first_try = all.iter_mut().rev().find(|it| {
            it.met_conflict && it.verb == "delete" && it.to_string() == request.to_string()
        });
        match first_try {
            Some(first) => first.met_conflict = request.met_conflict,
            None => all.push(request),
        }
    }
    all
}
