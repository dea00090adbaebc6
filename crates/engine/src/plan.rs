//! Decides what to do about each rendered object. No client, no clock: a plan is plain data.

use std::sync::Arc;

use jiff::Timestamp;
use manifest::{Digest, ObjectId};

use crate::desired::Desired;
use crate::graph::Claim;
use crate::live::{Live, Seen};
use crate::marks::Pause;
use crate::unit::Unit;

/// An object as it stood when we last applied it, or found that there was nothing to apply.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Applied {
    pub digest: Digest,
    pub uid: Arc<str>,
    pub stamp: Digest,
}

impl Applied {
    pub fn new(object: &Desired, seen: &Seen) -> Self {
        Self {
            digest: object.digest,
            uid: seen.uid.clone(),
            stamp: seen.stamp,
        }
    }
}

/// All that a decision about one object rests on.
pub struct Facts<'a> {
    pub object: &'a Desired,
    pub live: &'a Live,
    pub applied: Option<&'a Applied>,
    pub claim: Claim,
    /// The interval has passed, or someone asked: do also what does not count as drift.
    pub full_round: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Decision {
    InSync,
    Act(Action),
    /// Ours, but not to be written.
    Leave(Reason),
    /// Another unit's.
    Yield(Claim),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    Ignored,
    CreateOnly,
    Paused(Pause),
    /// A finished Job that its time to live removed.
    Expired,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Action {
    pub kind: ActionKind,
    /// Git has not changed for this object, so the step can only undo drift.
    pub restores: bool,
    /// First make other managers' fields our own.
    pub takes_over: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ActionKind {
    Create,
    /// Git changed, and the live object did not.
    Update,
    /// A dry run tells whether there is anything to write.
    Compare,
}

pub fn decide(facts: &Facts<'_>, unit: &Unit, now: Timestamp) -> Decision {
    let Facts {
        object,
        live,
        applied,
        ..
    } = *facts;
    let conventions = &unit.conventions;
    let seen = live.seen();
    let switched = |switches| {
        object.marks.has_any(switches) || seen.is_some_and(|seen| seen.marks.has_any(switches))
    };
    let restores = applied.is_some_and(|applied| applied.digest == object.digest);
    let act = |kind, takes_over| {
        Decision::Act(Action {
            kind,
            restores,
            takes_over,
        })
    };

    match &facts.claim {
        Claim::Free | Claim::Offered => {}
        Claim::Taken(owner) if switched(&conventions.ignore) || !insists_on(object, unit) => {
            return Decision::Yield(Claim::Shared(owner.clone()));
        }
        other @ (Claim::Undecided(_) | Claim::Shared(_) | Claim::Taken(_)) => {
            return Decision::Yield(other.clone());
        }
    }
    // The empty pointer is the whole object.
    let is_exempt = unit.is_release() && object.ignored.iter().any(String::is_empty);
    if is_exempt || switched(&conventions.ignore) {
        return Decision::Leave(Reason::Ignored);
    }
    let seen = match live {
        Live::Expired(_) if restores && !facts.full_round => {
            return Decision::Leave(Reason::Expired);
        }
        Live::Absent | Live::Expired(_) => return act(ActionKind::Create, false),
        Live::Unknown => return act(ActionKind::Compare, false),
        Live::Present(seen) => seen,
    };
    if let Some(pause) = seen.marks.pause().filter(|pause| pause.holds_at(now)) {
        return Decision::Leave(Reason::Paused(pause));
    }
    if object.marks.has_any(&conventions.create_only) {
        return Decision::Leave(Reason::CreateOnly);
    }
    let takes_over = (facts.full_round || !restores)
        && !unit.is_release()
        && !switched(&conventions.merge)
        && has_fields_to_take_over(&object.id, seen, unit);
    let untouched = applied.is_some_and(|then| then.uid == seen.uid && then.stamp == seen.stamp);
    match (untouched, restores) {
        (true, true) if !takes_over => Decision::InSync,
        (true, false) => act(ActionKind::Update, takes_over),
        _ => act(ActionKind::Compare, takes_over),
    }
}

/// Whether the unit would write to the object if it existed already.
pub fn insists_on(object: &Desired, unit: &Unit) -> bool {
    let conventions = &unit.conventions;
    !unit.is_release()
        && !object.marks.has_any(&conventions.ignore)
        && !object.marks.has_any(&conventions.create_only)
}

fn has_fields_to_take_over(id: &ObjectId, seen: &Seen, unit: &Unit) -> bool {
    let conventions = &unit.conventions;
    let adopting = !unit.owns(id, &seen.marks);
    let covered = |manager| {
        conventions
            .takeovers
            .iter()
            .any(|t| t.covers(manager, adopting, |key| seen.marks.label(key).is_some()))
    };
    seen.managers.iter().any(covered)
        || conventions
            .leftover_labels
            .iter()
            .any(|key| seen.marks.label(key).is_some())
        || conventions
            .leftover_annotations
            .iter()
            .any(|key| seen.marks.annotation(key).is_some())
}

/// The writes of a unit, in order. Deletions follow once all of it is carried out.
#[derive(Default)]
pub struct Plan<'a> {
    pub stages: Vec<Stage<'a>>,
}

pub struct Stage<'a> {
    pub wave: i32,
    pub number: i32,
    pub steps: Vec<Step<'a>>,
    /// These must be healthy before a later stage changes anything.
    pub barrier: Vec<&'a ObjectId>,
}

#[derive(Clone, Copy)]
pub struct Step<'a> {
    pub object: &'a Desired,
    pub action: Action,
}

impl<'a> Plan<'a> {
    /// `decisions` come in the order of applying.
    pub fn of(decisions: impl Iterator<Item = (&'a Desired, &'a Decision)>) -> Self {
        let mut stages: Vec<Stage<'a>> = Vec::new();
        for (object, decision) in decisions {
            let (wave, number) = (object.wave, object.place.stage);
            if stages
                .last()
                .is_none_or(|it| (it.wave, it.number) != (wave, number))
            {
                stages.push(Stage {
                    wave,
                    number,
                    steps: Vec::new(),
                    barrier: Vec::new(),
                });
            }
            let Some(stage) = stages.last_mut() else {
                continue;
            };
            if let Decision::Act(action) = decision {
                stage.steps.push(Step {
                    object,
                    action: *action,
                });
            }
            if object.place.awaited && !matches!(decision, Decision::Leave(_)) {
                stage.barrier.push(&object.id);
            }
        }
        Self { stages }
    }

    pub fn steps(&self) -> impl Iterator<Item = &Step<'a>> {
        self.stages.iter().flat_map(|stage| &stage.steps)
    }
}

#[cfg(test)]
mod tests {
    use manifest::Location;
    use serde_json::json;

    use super::*;
    use crate::health::Health;
    use crate::unit::sample;

    #[test]
    fn each_state_of_an_object_has_its_decision() {
        let unit = sample::unit("shop");
        let desired = |labels| {
            let value = json!({"apiVersion": "v1", "metadata": {"labels": labels}});
            Desired::new(
                sample::id("Service", "web"),
                value,
                Location::new("a", 1),
                &unit,
                [].into(),
            )
        };
        let (plain, changed) = (desired(json!({})), desired(json!({"a": "b"})));
        let once = desired(json!({"test/create-only": "yes"}));
        let live = |labels, manager| Live::Present(sample::seen(labels, manager));
        let (ours, edited) = (live(json!({}), "us"), live(json!({}), "kubectl-edit"));
        let record = Applied::new(&plain, ours.seen().unwrap());
        let drifted = Applied {
            stamp: Digest::of("then"),
            ..record.clone()
        };
        let act = |kind, restores, takes_over| {
            Decision::Act(Action {
                kind,
                restores,
                takes_over,
            })
        };
        let (merged, ignored) = (json!({"test/merge": "yes"}), json!({"test/ignore": "yes"}));
        let expired = Live::Expired(Health::Ready);
        use ActionKind::*;
        for (case, object, live, applied, full_round, want) in [
            (
                "new",
                &plain,
                &Live::Absent,
                None,
                false,
                act(Create, false, false),
            ),
            (
                "deleted",
                &plain,
                &Live::Absent,
                Some(&record),
                false,
                act(Create, true, false),
            ),
            (
                "at rest",
                &plain,
                &ours,
                Some(&record),
                true,
                Decision::InSync,
            ),
            (
                "commit",
                &changed,
                &ours,
                Some(&record),
                false,
                act(Update, false, false),
            ),
            (
                "drift",
                &plain,
                &edited,
                Some(&drifted),
                false,
                act(Compare, true, false),
            ),
            (
                "adopted",
                &plain,
                &edited,
                None,
                false,
                act(Compare, false, true),
            ),
            (
                "added field",
                &plain,
                &edited,
                Some(&record),
                false,
                Decision::InSync,
            ),
            (
                "next round",
                &plain,
                &edited,
                Some(&record),
                true,
                act(Compare, true, true),
            ),
            (
                "merged",
                &plain,
                &live(merged, "kubectl"),
                Some(&record),
                true,
                Decision::InSync,
            ),
            (
                "ignored",
                &plain,
                &live(ignored, "us"),
                None,
                true,
                Decision::Leave(Reason::Ignored),
            ),
            (
                "exists",
                &once,
                &ours,
                None,
                true,
                Decision::Leave(Reason::CreateOnly),
            ),
            (
                "expired",
                &plain,
                &expired,
                Some(&record),
                false,
                Decision::Leave(Reason::Expired),
            ),
            (
                "run again",
                &plain,
                &expired,
                Some(&record),
                true,
                act(Create, true, false),
            ),
        ] {
            let facts = Facts {
                object,
                live,
                applied,
                claim: Claim::Free,
                full_round,
            };
            assert_eq!(decide(&facts, &unit, Timestamp::UNIX_EPOCH), want, "{case}");
        }
    }
}
