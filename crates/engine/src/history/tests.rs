//! Plays a unit's life to its journal, with a clock of our own.

use std::time::Duration;

use api::own::history::Record;
use jiff::Timestamp;
use tokio::time::Instant;

use super::lines::Lines;
use super::pages::{MAX_PAGE_BYTES, pack};
use super::retention::Listed;
use super::{Journal, Retention, Setting, Troubles};
use crate::report::{Notice, Outcome, Phase, Report, Stored, Topic};

/// Steps have commas between them. Each record comes back as `result revision changes message`.
fn play(troubles: Troubles, has_runs: bool, steps: &str) -> Vec<String> {
    let stored = Stored {
        troubles,
        ..Stored::default()
    };
    let (mut journal, mut now) = (Journal::resuming(&stored), Instant::now());
    let (mut notices, mut last) = (Vec::new(), Outcome::Pending);
    for step in steps.split(", ") {
        let (word, rest) = step.split_once(' ').unwrap_or((step, ""));
        let (text, revision) = (rest.to_owned(), journal.setting().revision.clone());
        let mut outcome = None;
        match word {
            "at" => journal.begin_pass(Setting {
                revision: rest.into(),
                deleting: rest.is_empty(),
                has_runs,
                ..Setting::default()
            }),
            "edit" => journal.begin_pass(Setting {
                generation: journal.setting().generation + 1,
                ..journal.setting().clone()
            }),
            "change" => journal.changed(rest, "changed", now),
            "restore" => journal.restored(rest, now),
            "approve" => journal.approved(rest, "ada", now),
            "hold" => notices.push(Notice {
                topic: Topic::Held,
                message: text,
            }),
            "lift" => notices.clear(),
            "stop" => journal.interrupt(),
            "vanish" => journal.vanish(),
            // As the worker does, which sleeps unless the journal has asked to be woken.
            "after" => {
                let due = journal.due(now);
                now += Duration::from_secs(rest.parse().unwrap());
                outcome = due.filter(|due| *due <= now).map(|_| last.clone());
            }
            _ => {
                outcome = Some(match word {
                    "ready" => Outcome::Ready {
                        health_checked: false,
                    },
                    "applying" | "running" => Outcome::Applying(word.to_owned()),
                    "waiting" => Outcome::AwaitingHealth(word.to_owned()),
                    "fail" => Outcome::Failed(Phase::Apply, text),
                    "broken" => Outcome::Failed(Phase::Render, text),
                    "sourceless" => Outcome::Failed(Phase::Source, text),
                    "held" => Outcome::Held(text),
                    "released" => Outcome::Released,
                    _ => panic!("{step}"),
                });
            }
        }
        let Some(outcome) = outcome else { continue };
        last = outcome.clone();
        let report = Report {
            revision: match word {
                "running" => Some(rest.into()).filter(|_| !rest.is_empty()),
                _ => Some(revision),
            },
            notices: notices.clone(),
            ..sample_report(outcome)
        };
        journal.observe(&report, now);
    }
    let show = |record: Record| {
        let approvals = record.approvals.iter().map(|it| format!("+{}", it.plan));
        let changes = record.changes.iter().map(|line| match line.times {
            Some(times) => format!("{}*{times}", line.subject),
            None => line.subject.clone(),
        });
        let message = record.message.split(' ').next().unwrap_or_default();
        let parts = [record.result.clone(), record.revision.clone()].into_iter();
        let parts = (parts.chain(approvals).chain(changes)).chain([message.to_owned()]);
        Vec::from_iter(parts.filter(|part| !part.is_empty())).join(" ")
    };
    let drafts = journal.take_drafts().into_iter();
    drafts.map(|draft| show(draft.record)).collect()
}

fn sample_report(outcome: Outcome) -> Report {
    Report {
        generation: 1,
        request: None,
        outcome,
        revision: None,
        origin: None,
        delivery: None,
        inventory: Default::default(),
        notices: Vec::new(),
        release: None,
        terraform: None,
        sync: None,
    }
}

fn check(has_runs: bool, cases: &[(&str, &[&str])]) {
    for (steps, want) in cases {
        assert_eq!(play(Troubles::default(), has_runs, steps), *want, "{steps}");
    }
}

#[test]
fn changes_wait_for_their_result_and_nothing_else_makes_a_record() {
    check(
        false,
        &[
            ("at 1, ready, at 2, applying, waiting, ready, stop", &[]),
            (
                "at 1, applying, change a, waiting, at 2, ready",
                &["Succeeded 1 a"],
            ),
            (
                "at 1, change a, waiting, at 2, change b, ready",
                &["Applied 1 a superseded", "Succeeded 2 b"],
            ),
            (
                "at 1, change a, waiting, at 2, broken x",
                &["Applied 1 a superseded", "Failed 2 x"],
            ),
            (
                "at 1, change a, waiting, after 60, ready",
                &["Applied 1 a waiting", "Succeeded 1"],
            ),
            ("at 1, change a, waiting, stop, stop", &["Applied 1 a the"]),
            (
                "at 1, ready, at, change a, released, released, vanish",
                &["Deleted a"],
            ),
            (
                "at 1, change a, waiting, vanish",
                &["Applied 1 a the", "Deleted it"],
            ),
        ],
    );
}

#[test]
fn a_failure_or_a_hold_is_recorded_once_and_so_is_its_end() {
    check(
        false,
        &[
            (
                "at 1, fail x, applying, fail y, after 9999, fail y, at 2, fail y",
                &["Failed 1 x"],
            ),
            (
                "at 1, fail x, at 2, fail y, at 3, ready, ready",
                &["Failed 1 x", "Failed 2 y", "Succeeded 3 ready"],
            ),
            (
                "at 1, fail x, broken y, fail x, broken y",
                &["Failed 1 x", "Failed 1 y"],
            ),
            (
                "at 1, fail x, at 2, change a, fail x",
                &["Failed 1 x", "Failed 2 a x"],
            ),
            ("at 1, sourceless x, after 29, ready", &[]),
            (
                "at 1, sourceless x, after 30, sourceless x",
                &["Failed 1 x"],
            ),
            (
                "at 1, change a, hold h, ready, at 2, ready, lift, ready",
                &["Succeeded 1 a", "Held 1 h", "Succeeded 2 nothing"],
            ),
            (
                "at 1, hold h, fail h, lift, applying, hold h, fail h",
                &["Held 1 h"],
            ),
            (
                "at 1, held h, held h, at 2, held p is denied: x",
                &["Held 1 h", "Denied 2 p"],
            ),
        ],
    );
}

#[test]
fn a_restart_does_not_repeat_what_the_status_said() {
    let troubles = Troubles {
        failures: vec!["x".to_owned()],
        hold: Some("h".to_owned()),
    };
    let play = |steps| play(troubles.clone(), false, steps);
    assert_eq!(play("at 1, hold h, fail x, fail x, stop"), [""; 0]);
    assert_eq!(play("at 1, hold i, fail y"), ["Failed 1 y", "Held 1 i"]);
    assert_eq!(play("at 1, hold h, ready"), ["Succeeded 1 ready"]);
}

#[test]
fn an_approved_change_waits_for_nothing() {
    check(
        false,
        &[
            (
                "at 1, approve p, change a, ready, approve p, ready",
                &["Succeeded 1 +p a"],
            ),
            (
                "at 1, approve p, change a, waiting, ready",
                &["Applied 1 +p a waiting", "Succeeded 1 +p"],
            ),
        ],
    );
    check(
        true,
        &[
            (
                "at 1, approve p, applying, approve p, running, change a, ready",
                &["Approved 1 +p applying", "Succeeded 1 +p a"],
            ),
            (
                "at 1, applying, at 2, approve p, applying, edit, running 2, at 3, running 2, change a, ready",
                &["Approved 2 +p applying", "Succeeded 2 +p a"],
            ),
        ],
    );
}

#[test]
fn a_run_belongs_to_the_revision_that_began_it_and_retries_are_summed_up() {
    check(
        true,
        &[
            (
                "at 1, applying, at 2, running, change v1, applying, change v2, ready",
                &["Applied 1 v1 superseded", "Succeeded 2 v2"],
            ),
            (
                "at 1, change v1, fail x, change v2, fail x, change v3, fail x, after 600, change v4, fail x",
                &["Failed 1 v1 x", "Failed 1 v2 v3 x"],
            ),
        ],
    );
}

#[test]
fn a_fight_costs_one_record_in_ten_minutes() {
    let round = "restore a, ready, after 10";
    let fight = format!(
        "at 1, ready, {}, after 600, after 600, {round}",
        [round; 120].join(", ")
    );
    check(
        false,
        &[
            (
                &fight,
                &[
                    "Restored 1 a",
                    "Restored 1 a*59 the",
                    "Restored 1 a*60 the",
                    "Restored 1 a",
                ],
            ),
            (
                "at 1, ready, restore a, ready, restore a, restore b, ready, stop",
                &["Restored 1 a", "Restored 1 b", "Restored 1 a the"],
            ),
        ],
    );
}

#[test]
fn a_huge_change_fits_its_page_and_keeps_its_deletions() {
    let (mut lines, mut record) = (Lines::default(), Record::default());
    (0..5000).for_each(|n| lines.add(&format!("ConfigMap/shop/c{n}"), "created"));
    lines.add("PersistentVolumeClaim/shop/data", "deleted");
    lines.move_to(&mut record);
    assert_eq!(record.changes[0].subject, "ConfigMap/shop/c0");
    assert_eq!(record.changes.last().unwrap().action, "deleted");
    assert_eq!(
        record.changes.len() as i64 + record.omitted["created"],
        5001
    );

    let namespaces = ["a"; 7].into_iter().chain(["b"]);
    let pages = pack(namespaces.map(|it| (it.into(), record.clone())).collect());
    assert_eq!(
        Vec::from_iter(pages.iter().map(|it| &*it.namespace)),
        ["a", "a", "a", "b"]
    );
    assert!(pages.iter().all(|page| page.body.len() <= MAX_PAGE_BYTES));
}

#[test]
fn the_oldest_pages_go_first_and_size_alone_spares_the_newest() {
    let now = Timestamp::from_second(1000).unwrap();
    for (seconds, kib, want) in [
        (99, 99, ""),
        (25, 99, "30"),
        (5, 99, "10 20 30"),
        (99, 10, "30"),
        (99, 1, "20 30"),
    ] {
        let pages = [20, 10, 30].map(|age| Listed {
            name: age.to_string(),
            created: now - Duration::from_secs(age),
            bytes: 4 << 10,
            uid: String::new(),
            version: String::new(),
            records_of: String::new(),
        });
        let retention = Retention {
            age: Duration::from_secs(seconds),
            bytes: kib << 10,
        };
        let excess = retention.excess(pages.into(), now).into_iter();
        assert_eq!(Vec::from_iter(excess.map(|it| it.name)).join(" "), want);
    }
}
