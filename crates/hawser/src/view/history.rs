//! Prints records of the history, each as a heading with its details below.

use api::own::history::{Commit, Record};

use super::{cut, one_line};

const MAX_CHANGES: usize = 10;
const MAX_CHARACTERS: usize = 200;
const SHORTEST_COMMIT: usize = 40;

pub struct Found {
    pub record: Record,
    /// The namespace of its page.
    pub stored_in: String,
}

/// `wide` cuts neither revisions, messages nor the list of changes.
pub fn format(found: &[Found], wide: bool) -> String {
    let fit = |line: String| cut(one_line(&line), MAX_CHARACTERS, wide);
    let mut text = String::new();
    for found in found {
        let record = &found.record;
        let heading = [
            format!("{:.0}", record.time),
            record.unit.id().to_string(),
            record.result.clone(),
            revision(&record.revision, wide),
        ];
        text += heading.map(fit).join("  ").trim_end();
        text += "\n";
        for (label, detail) in details(found, wide) {
            text += &format!("    {label:9}{}\n", fit(detail));
        }
    }
    text
}

fn details(Found { record, stored_in }: &Found, wide: bool) -> Vec<(&'static str, String)> {
    let mut details = Vec::new();
    if let Some(commit) = &record.commit {
        details.push(("commit", describe(commit, wide)));
    }
    // With the same commit, the parent says nothing new.
    let is_news = |commit: &Option<Commit>| wide || commit.is_none() || *commit != record.commit;
    if let Some(from) = record.spec_from.as_ref().filter(|it| is_news(&it.commit)) {
        let cause = match (&from.commit, &*from.revision) {
            (Some(commit), _) => format!(" at {}", describe(commit, wide)),
            (None, "") => String::new(),
            (None, name) => format!(" at {}", revision(name, wide)),
        };
        details.push(("spec", format!("from {}{cause}", from.unit.id())));
    }
    for approved in &record.approvals {
        details.push(("approved", format!("{} by {}", approved.plan, approved.by)));
    }
    let shown = if wide { usize::MAX } else { MAX_CHANGES };
    let changes = record.changes.iter().take(shown);
    details.extend(changes.map(|line| ("change", line.to_string())));
    if let more @ 1.. = record.changes.len().saturating_sub(shown) {
        details.push(("change", format!("and {more} more, which -o wide shows")));
    }
    if let Some(omissions) = record.omissions() {
        details.push((
            "left out",
            format!("{omissions}; the controller's log has them"),
        ));
    }
    if !record.message.is_empty() {
        details.push(("message", record.message.clone()));
    }
    if ![stored_in.as_str(), ""].contains(&&*record.unit.namespace) {
        details.push(("stored", format!("in the namespace {stored_in}")));
    }
    details
}

fn describe(commit: &Commit, wide: bool) -> String {
    let mut text = short(&commit.id, 0, wide).to_owned();
    if !commit.author.is_empty() {
        text += &format!(" by {}", commit.author);
    }
    if !commit.subject.is_empty() {
        text += &format!(": {}", commit.subject);
    }
    text
}

/// An Application's is a bare commit or version for each of its sources.
fn revision(names: &str, wide: bool) -> String {
    let shortened = names.split(',').map(|name| match name.rfind(':') {
        Some(colon) => short(name, colon + 1, wide),
        None if name.len() >= SHORTEST_COMMIT => short(name, 0, wide),
        None => name,
    });
    Vec::from_iter(shortened).join(",")
}

/// Keeps eight digits of the hash that begins at `start`.
fn short(text: &str, start: usize, wide: bool) -> &str {
    let is_hash = text[start..].bytes().all(|byte| byte.is_ascii_hexdigit());
    text.get(..start + 8)
        .filter(|_| is_hash && !wide)
        .unwrap_or(text)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_record_says_what_who_and_why_and_steers_no_terminal() {
        let id = "0123456789".repeat(4);
        let unit =
            |kind, name| json!({"group": "", "kind": kind, "namespace": "shop", "name": name});
        let commit =
            json!({"id": id, "author": "Ada <ada@example.com>", "subject": "Drop\u{1b}[2J it"});
        let line = |n| json!({"subject": format!("ConfigMap/shop/c{n}"), "action": "created"});
        let records = [
            json!({
                "time": "2030-01-31T12:00:00.5Z", "unit": unit("Kustomization", "apps"),
                "result": "Succeeded", "revision": format!("main@sha1:{id}"), "commit": commit,
                "approvals": [{"plan": "apps-1", "by": "grace"}],
                "changes": Vec::from_iter((0..12).map(line)), "omitted": {"created": 4000},
            }),
            json!({
                "time": "2030-01-31T12:00:09Z", "unit": unit("HelmRelease", "web"),
                "result": "Failed", "revision": "1.2.0", "message": "two\nlines",
                "specFrom": {"unit": unit("Kustomization", "apps"), "commit": commit},
            }),
        ];
        let found = records
            .into_iter()
            .zip(["shop", "home"])
            .map(|(record, stored_in)| Found {
                record: serde_json::from_value(record).unwrap(),
                stored_in: stored_in.to_owned(),
            });
        let found: Vec<_> = found.collect();
        insta::assert_snapshot!(format(&found, false), @r"
        2030-01-31T12:00:00Z  Kustomization/shop/apps  Succeeded  main@sha1:01234567
            commit   01234567 by Ada <ada@example.com>: Drop [2J it
            approved apps-1 by grace
            change   ConfigMap/shop/c0 created
            change   ConfigMap/shop/c1 created
            change   ConfigMap/shop/c2 created
            change   ConfigMap/shop/c3 created
            change   ConfigMap/shop/c4 created
            change   ConfigMap/shop/c5 created
            change   ConfigMap/shop/c6 created
            change   ConfigMap/shop/c7 created
            change   ConfigMap/shop/c8 created
            change   ConfigMap/shop/c9 created
            change   and 2 more, which -o wide shows
            left out 4000 created; the controller's log has them
        2030-01-31T12:00:09Z  HelmRelease/shop/web  Failed  1.2.0
            spec     from Kustomization/shop/apps at 01234567 by Ada <ada@example.com>: Drop [2J it
            message  two lines
            stored   in the namespace home
        ");
        let wide = format(&found, true);
        assert!(wide.contains(&id) && wide.contains("c11 created"));
        assert_eq!(
            revision(&format!("{id},2030013100"), false),
            "01234567,2030013100"
        );
    }
}
