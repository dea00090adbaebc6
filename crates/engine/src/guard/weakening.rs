//! Tells whether a write or a deletion weakens the guard itself. No rule lifts that concern, or
//! one commit could switch the guard off and delete in the same breath.

use api::own::GROUP;
use api::own::approval::{ADMISSION_GROUP, POLICY};
use api::own::guard::{Freeze, GuardSpec, Rule, Verdict};
use manifest::ObjectId;
use serde_json::Value;

use super::step::Concern;

/// A Guard, or the policy that keeps approvals true.
pub fn is_safeguard(id: &ObjectId) -> bool {
    id.kind.is(GROUP, "Guard") || is_policy(id)
}

fn is_policy(id: &ObjectId) -> bool {
    &*id.kind.group == ADMISSION_GROUP && &*id.name == POLICY
}

/// `before` is null for an object that is created, and `after` for one that is deleted.
pub fn concern(id: &ObjectId, before: &Value, after: &Value) -> Option<Concern> {
    let owners = |object: &Value| object["metadata"]["ownerReferences"].clone();
    let gains_owner = !owners(after).is_null() && owners(after) != owners(before);
    let reason = if is_safeguard(id) && gains_owner {
        Some("it weakens the guard: it would be deleted with its owner".to_owned())
    } else if is_policy(id) {
        let changes = !before.is_null() && before["spec"] != after["spec"];
        changes.then(|| "approvals could then be forged".to_owned())
    } else if is_safeguard(id) {
        what_is_lost(&before["spec"], &after["spec"])
    } else {
        None
    };
    reason.map(|reason| Concern { reason, firm: true })
}

/// Two expressions that are spelled differently count as different.
fn what_is_lost(before: &Value, after: &Value) -> Option<String> {
    let read = |spec: &Value| match spec {
        Value::Null => Some(GuardSpec::default()),
        spec => serde_json::from_value(spec.clone()).ok(),
    };
    let (Some(before), Some(after)) = (read(before), read(after)) else {
        return Some("the Guard cannot be read, and so may be weaker".to_owned());
    };
    let is_among = |rule: &Rule, others: &[Rule]| {
        others.iter().any(|other| {
            let stands_in = match rule.verdict {
                Verdict::Allow => other.verdict == Verdict::Allow,
                verdict => other.verdict >= verdict,
            };
            stands_in && other.match_.trim() == rule.match_.trim()
        })
    };
    let covers = |new: &Freeze, old: &Freeze| {
        (&new.schedule, &new.time_zone, new.match_.trim())
            == (&old.schedule, &old.time_zone, old.match_.trim())
            && new.duration.get() >= old.duration.get()
            && new.verdict >= old.verdict
    };
    let lifts = |rule: &&Rule| rule.verdict == Verdict::Allow;
    let mut protections = before.rules.iter().filter(|rule| !lifts(rule));
    let reason = if protections.any(|rule| !is_among(rule, &after.rules)) {
        "a rule that holds or denies would go"
    } else if !(before.freezes.iter()).all(|old| after.freezes.iter().any(|new| covers(new, old))) {
        "a freeze would go"
    } else if (after.rules.iter().filter(lifts)).any(|rule| !is_among(rule, &before.rules)) {
        "a new rule would lift the default guard"
    } else {
        return None;
    };
    Some(format!("it weakens the guard: {reason}"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_guard_that_keeps_all_of_its_protection_is_no_weaker() {
        let rule =
            |verdict: &str, text: &str| json!({"rules": [{"verdict": verdict, "match": text}]});
        let freeze =
            |duration: &str| json!({"freezes": [{"schedule": "0 0 * * *", "duration": duration}]});
        let explained = json!({"rules": [{"verdict": "deny", "match": "a\n", "reason": "why"}]});
        for (before, after, weaker) in [
            (json!(null), rule("deny", "a"), false),
            (json!(null), rule("allow", "a"), true),
            (rule("deny", "a"), json!(null), true),
            (rule("allow", "a"), json!(null), false),
            (rule("allow", "a"), rule("allow", "a"), false),
            (rule("allow", "a"), rule("allow", "b"), true),
            (rule("allow", "a"), rule("hold", "a"), false),
            (rule("hold", "a"), rule("deny", "a"), false),
            (rule("deny", "a"), rule("hold", "a"), true),
            (rule("deny", "a"), rule("deny", "a && b"), true),
            (rule("deny", "a"), explained, false),
            (freeze("2h"), freeze("3h"), false),
            (freeze("2h"), freeze("1h"), true),
            (freeze("2h"), json!({"freezes": 7}), true),
        ] {
            assert_eq!(
                what_is_lost(&before, &after).is_some(),
                weaker,
                "{before} to {after}"
            );
        }
    }
}
