//! The order in which a step's objects were written and deleted, from the API server's audit log.

use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::path::Path;

use anyhow::Result;
use serde_json::Value;

use crate::compare::kinds::Place;
use crate::compare::snapshot::text;

pub struct Order {
    log: BufReader<File>,
    /// A line that the server is still writing stays here.
    line: String,
    seen: Vec<String>,
}

impl Order {
    pub fn from_now(audit_log: &Path) -> Result<Self> {
        let mut log = BufReader::new(File::open(audit_log)?);
        log.seek(SeekFrom::End(0))?;
        Ok(Self {
            log,
            line: String::new(),
            seen: Vec::new(),
        })
    }

    /// Only the first write and the first delete of an object count.
    pub fn so_far(&mut self, place: &Place) -> Result<Value> {
        while self.log.read_line(&mut self.line)? > 0 && self.line.ends_with('\n') {
            let line = std::mem::take(&mut self.line);
            let may_count = line.contains(&place.namespace) && !line.contains(r#""verb":"list""#);
            // The first line may be the rest of one.
            let entry = may_count
                .then(|| serde_json::from_str(&line).ok())
                .flatten();
            let change = entry.and_then(|entry| change(&entry, place));
            let new = change.filter(|it| !self.seen.contains(it));
            self.seen.extend(new);
        }
        Ok(self.seen.clone().into())
    }
}

fn change(entry: &Value, place: &Place) -> Option<String> {
    let action = match text(&entry["verb"]) {
        "create" | "update" | "patch" => "write",
        "delete" => "delete",
        _ => return None,
    };
    let target = &entry["objectRef"];
    let (resource, name) = (text(&target["resource"]), text(&target["name"]));
    let counts = place.owns(target["namespace"].as_str().unwrap_or(name))
        && resource != "events"
        // Hooks are tidied away alongside other work.
        && (action, resource) != ("delete", "jobs")
        && entry["responseStatus"]["code"].as_u64()? < 300
        && !text(&entry["requestURI"]).contains("dryRun=");
    counts.then(|| format!("{action} {resource}/{name}"))
}
