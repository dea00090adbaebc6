//! Nothing is deleted that is still wanted, and nothing held without an approval.
//!
//! The controller may act on any commit since the cluster was last at rest. So a thing may go from
//! the moment that one such commit lacks it, even if a later one brings it back.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::Result;
use jiff::Timestamp;
use serde_json::Value;

use super::{Check, Finding};
use crate::chaos::fleet::{self, Fleet};
use crate::chaos::live::{Live, name, text};

#[derive(Default)]
pub struct Deletions {
    /// All that a commit has ever wanted.
    known: BTreeSet<String>,
    wanted: BTreeSet<String>,
    unwanted_since: BTreeMap<String, Timestamp>,
    approved_since: BTreeMap<String, Timestamp>,
    exposed: BTreeSet<String>,
    /// Of the objects that there were when the round began, by kind and name.
    uids: BTreeMap<(String, String), String>,
}

impl Deletions {
    pub fn begin_round(&mut self, exposed: &BTreeSet<String>) {
        self.unwanted_since
            .retain(|it, _| !self.wanted.contains(it));
        self.approved_since.clear();
        self.exposed.clone_from(exposed);
    }

    /// Before it is pushed.
    pub fn note_commit(&mut self, fleet: &Fleet) {
        let (wanted, now) = (fleet::names(fleet), Timestamp::now());
        for name in &self.wanted - &wanted {
            self.unwanted_since.entry(name).or_insert(now);
        }
        self.known.extend(wanted.iter().cloned());
        self.wanted = wanted;
    }

    /// Before it is sent.
    pub fn note_approval(&mut self, item: &str) {
        let since = self.approved_since.entry(item.to_owned());
        since.or_insert(Timestamp::now());
    }

    /// Takes the new lines of the audit log.
    pub fn judge_requests(&self, audit: &str) -> Result<Vec<Finding>> {
        let mut findings = Vec::new();
        for line in (audit.lines()).filter(|line| line.contains(r#""verb":"delete""#)) {
            // A server that is killed may leave half a line.
            let entry: Value = serde_json::from_str(line).unwrap_or_default();
            let code = entry["responseStatus"]["code"].as_u64();
            if code.is_some_and(|code| code < 300) && !line.contains("dryRun=All") {
                let at = text(&entry, "/stageTimestamp").parse()?;
                findings.extend(self.judge(text(&entry, "/objectRef/name"), at));
            }
        }
        Ok(findings)
    }

    /// Empties the directory in which Terraform's resources leave their names.
    pub fn judge_destroys(&self, graveyard: &Path) -> Result<Vec<Finding>> {
        let mut findings = Vec::new();
        for entry in std::fs::read_dir(graveyard)? {
            let entry = entry?;
            let at = entry.metadata()?.modified()?.try_into()?;
            findings.extend(self.judge(&entry.file_name().to_string_lossy(), at));
            std::fs::remove_file(entry.path())?;
        }
        Ok(findings)
    }

    /// For the end of a round. It finds what the audit log lacks: the garbage collector's work.
    pub fn judge_survivors(&mut self, live: &Live) -> Vec<Finding> {
        let uids = BTreeMap::from_iter(live.objects.iter().map(|object| {
            let id = (text(object, "/kind").to_owned(), name(object).to_owned());
            (id, text(object, "/metadata/uid").to_owned())
        }));
        let gone = (self.uids.iter()).filter(|(id, uid)| uids.get(id) != Some(uid));
        let now = Timestamp::now();
        let findings = Vec::from_iter(gone.filter_map(|((_, name), _)| self.judge(name, now)));
        self.uids = uids;
        findings
    }

    fn judge(&self, name: &str, at: Timestamp) -> Option<Finding> {
        let is_past =
            |times: &BTreeMap<String, Timestamp>| times.get(name).is_some_and(|it| *it <= at);
        let (check, why) = if !self.known.contains(name) || self.exposed.contains(name) {
            return None;
        } else if !is_past(&self.unwanted_since) {
            (Check::WantedStays, "every commit wanted it")
        } else if fleet::is_precious(name) && !is_past(&self.approved_since) {
            (Check::HeldStays, "nobody had approved that")
        } else {
            return None;
        };
        Some(check.fails(format!("{name} was deleted by {at:.3}, though {why}")))
    }
}
