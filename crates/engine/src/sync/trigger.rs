//! Decides whether automation begins an operation. No client and no clock.

use super::{Automation, Comparison, Operation, Progress, Standing, Trigger};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    Rest,
    Begin(Trigger),
    Object(String),
}

/// Whether the operation was for what the unit wants now.
pub fn is_about(operation: &Operation, revision: &str, subject: &str) -> bool {
    !operation.is_dry_run && (&*operation.revision, &*operation.subject) == (revision, subject)
}

/// `last` is an attempt that has ended. A revision gets one operation, and after that only its drift is undone.
pub fn decide(automation: &Automation, found: &Comparison, last: Option<&Operation>) -> Verdict {
    let standings = || found.objects.iter().map(|object| object.standing);
    let writes = found.has_other_difference || standings().any(Standing::needs_writing);
    let prunes = automation.prunes && standings().any(Standing::needs_pruning);
    // Its hooks have yet to run, even if no object differs.
    let is_unfinished = last.is_some_and(|last| last.was_superseded() && last.runs_hooks);
    if !is_unfinished && (found.is_synced() || !(writes || prunes)) {
        return Verdict::Rest;
    }
    let revision = &found.revision;
    let attempt =
        last.filter(|last| is_about(last, revision, &found.subject) && !last.was_superseded());
    let has_more_to_prune = |last: &Operation| {
        let (owed, mut objects) = (last.owed(), found.objects.iter());
        prunes && objects.any(|it| it.standing.needs_pruning() && !owed.contains(&it.id))
    };
    let trigger = match attempt {
        None => Trigger::Change,
        Some(last) if last.progress == Progress::Failed => {
            let cause = &last.message;
            return Verdict::Object(format!("Failed last sync attempt to [{revision}]: {cause}"));
        }
        // What an operation was to prune goes later, without another.
        Some(last) if automation.heals && (writes || has_more_to_prune(last)) => Trigger::Drift,
        Some(_) => return Verdict::Rest,
    };
    let is_left_over = |it| matches!(it, Standing::Extra { .. } | Standing::Hook);
    if prunes && !automation.allows_empty && standings().all(is_left_over) {
        return Verdict::Object(format!(
            "Skipping sync attempt to [{revision}]: it would delete every object; \
             set allowEmpty, or sync by hand"
        ));
    }
    Verdict::Begin(trigger)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sync::{Compared, Effect, Retention};
    use crate::unit::sample;

    #[test]
    fn a_revision_gets_one_operation() {
        let extra = |retention| Standing::Extra {
            retention,
            may_linger: false,
            is_going: false,
        };
        let (gone, kept) = (extra(Retention::Delete), extra(Retention::Keep));
        let last = |revision: &str, progress, prunes| Operation {
            trigger: Trigger::Change,
            subject: "".into(),
            revision: revision.into(),
            prunes,
            is_dry_run: false,
            runs_hooks: true,
            only: Vec::new(),
            progress,
            message: String::new(),
            retries: 0,
            started_at: jiff::Timestamp::UNIX_EPOCH,
            finished_at: None,
            hooks: Vec::new(),
            effects: [(sample::id("Service", "web"), "v1".into(), Effect::NotPruned)].into(),
        };
        let old = last("a", Progress::Succeeded, true);
        let done = last("b", Progress::Succeeded, true);
        let unpruned = last("b", Progress::Succeeded, false);
        let failed = last("b", Progress::Failed, true);
        let other = Operation {
            effects: [].into(),
            ..done.clone()
        };
        let superseded = Operation {
            message: "superseded by b".into(),
            ..failed.clone()
        };
        use Standing::*;
        for (policy, standings, last, want) in [
            ("prune heal", &[Same, Hook][..], &old, "Rest"),
            ("", &[Differs], &old, "Begin(Change)"),
            ("", &[Differs], &done, "Rest"),
            ("heal", &[Missing], &done, "Begin(Drift)"),
            ("heal", &[Missing], &failed, "Object(\"Failed"),
            ("heal", &[Same, gone], &old, "Rest"),
            ("prune", &[Same, gone], &old, "Begin(Change)"),
            ("prune", &[Same, kept], &old, "Rest"),
            ("prune heal", &[Same, gone], &done, "Rest"),
            ("prune heal", &[Same, gone], &unpruned, "Begin(Drift)"),
            ("prune heal", &[Same, gone], &other, "Begin(Drift)"),
            ("prune", &[Same, gone], &other, "Rest"),
            ("", &[Same], &superseded, "Begin(Change)"),
            ("prune", &[gone, Hook], &old, "Object(\"Skipping"),
            ("prune empty", &[gone], &old, "Begin(Change)"),
        ] {
            let automation = Automation {
                prunes: policy.contains("prune"),
                heals: policy.contains("heal"),
                allows_empty: policy.contains("empty"),
                ..Automation::default()
            };
            let compared = |standing: &Standing| Compared {
                id: sample::id("Service", "web"),
                version: "v1".into(),
                standing: *standing,
                wave: 0,
                health: None,
                counts: true,
                asks_confirmation: false,
            };
            let found = Comparison {
                revision: "b".into(),
                objects: standings.iter().map(compared).collect(),
                ..Comparison::default()
            };
            let verdict = format!("{:?}", decide(&automation, &found, Some(last)));
            assert!(
                verdict.starts_with(want),
                "{policy} {standings:?}: {verdict}"
            );
        }
    }
}
