//! Prints plans: as a table, or one in full with its diff.

use api::own::guard::Verdict;
use api::own::plan::{Plan, phase};
use jiff::Timestamp;

use super::{columns, one_line};

const RED: &str = "31";
const GREEN: &str = "32";
const YELLOW: &str = "33";
const BOLD: &str = "1";
const FAINT: &str = "2";

fn text(field: &Option<String>) -> &str {
    field.as_deref().unwrap_or_default()
}

fn state(plan: &Plan) -> String {
    match &plan.status {
        Some(status) if status.phase == phase::APPROVED => {
            format!("Approved by {}", status.approver)
        }
        _ if plan.spec.grants.is_empty() => phase::DENIED.to_owned(),
        _ => phase::WAITING.to_owned(),
    }
}

fn age(plan: &Plan, now: Timestamp) -> String {
    let created = plan.metadata.creation_timestamp.as_ref();
    match created.map_or(0, |time| now.duration_since(time.0).as_secs().max(0)) {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..7200 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}

pub fn table(plans: &[Plan], now: Timestamp) -> String {
    let mut rows = vec![["NAMESPACE", "NAME", "UNIT", "STATE", "AGE", "STEPS"].map(str::to_owned)];
    for plan in plans {
        let unit = &plan.spec.unit;
        let row = [
            text(&plan.metadata.namespace).to_owned(),
            text(&plan.metadata.name).to_owned(),
            format!("{}/{}", unit.kind.to_lowercase(), unit.name),
            state(plan),
            age(plan, now),
            plan.spec.summary.clone(),
        ];
        rows.push(row.map(|cell| one_line(&cell)));
    }
    columns(&rows)
}

/// The diff comes before the verdicts, so that those stay in view at the end of a long one.
pub fn show(plan: &Plan, colour: bool) -> String {
    let mut shown = String::new();
    let mut put = |style: &str, line: &str| {
        // Whoever can write a manifest must not be able to steer our terminal.
        let line: String = line
            .chars()
            .filter(|c| !c.is_control() || *c == '\t')
            .collect();
        shown += &match colour && !style.is_empty() {
            true => format!("\x1b[{style}m{line}\x1b[0m\n"),
            false => format!("{line}\n"),
        };
    };
    let (spec, name) = (&plan.spec, text(&plan.metadata.name));
    put(
        BOLD,
        &format!("Plan {name} of {}: {}", spec.unit.id(), spec.summary),
    );
    if !spec.revision.is_empty() {
        put("", &format!("Made at {}", spec.revision));
    }
    put("", "");
    spec.diff
        .trim_matches('\n')
        .lines()
        .for_each(|line| put(style_of(line), line));
    put("", "");
    for step in &spec.steps {
        let (style, verdict) = match step.verdict {
            Verdict::Deny => (RED, "Denied"),
            Verdict::Hold | Verdict::Allow => (YELLOW, "Held"),
        };
        put(
            style,
            &format!(
                "{verdict}: {} {}: {}",
                step.action, step.subject, step.reason
            ),
        );
        step.reach
            .iter()
            .for_each(|object| put("", &format!("    takes along {object}")));
    }
    if spec.more_steps > 0 {
        put(
            "",
            &format!("and {} more steps, which the diff shows", spec.more_steps),
        );
    }
    put("", "");
    let namespace = text(&plan.metadata.namespace);
    put(
        BOLD,
        &match &*state(plan) {
            phase::WAITING => format!("To go ahead: hawser approve {name} -n {namespace}"),
            phase::DENIED => {
                "No approval lifts a denial: revert the change, or change the Guard.".to_owned()
            }
            approved => approved.to_owned(),
        },
    );
    shown
}

/// Our signs are Terraform's.
fn style_of(line: &str) -> &'static str {
    match line.split_whitespace().next() {
        Some("-" | "-/+" | "+/-") => RED,
        Some("+") => GREEN,
        Some("~") => YELLOW,
        Some("#") => FAINT,
        _ => "",
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn plan(grants: &[&str]) -> Plan {
        let step = json!({
            "action": "delete", "subject": "Namespace/shop", "verdict": "hold",
            "reason": "it would take\u{1b}[2J along data", "reach": ["PersistentVolumeClaim/shop/db"],
        });
        serde_json::from_value(json!({
            "apiVersion": "hawser.dev/v1alpha1", "kind": "Plan",
            "metadata": {"name": "apps-01", "namespace": "ns", "creationTimestamp": "2030-01-01T00:00:00Z"},
            "spec": {
                "id": "01", "part": "prune", "revision": "r2", "summary": "1 to delete",
                "unit": {"group": "", "kind": "Kustomization", "namespace": "ns", "name": "apps"},
                "steps": [step], "grants": grants, "diff": "- delete Namespace/shop\n",
            },
        }))
        .unwrap()
    }

    #[test]
    fn a_plan_shows_its_diff_its_reasons_and_the_next_step() {
        insta::assert_snapshot!(show(&plan(&["a"]), false), @r"
        Plan apps-01 of Kustomization/ns/apps: 1 to delete
        Made at r2

        - delete Namespace/shop

        Held: delete Namespace/shop: it would take[2J along data
            takes along PersistentVolumeClaim/shop/db

        To go ahead: hawser approve apps-01 -n ns
        ");
        assert!(show(&plan(&[]), true).contains("\x1b[31m- delete Namespace/shop\x1b[0m"));
        let now = "2030-01-01T03:00:00Z".parse().unwrap();
        insta::assert_snapshot!(table(&[plan(&["a"]), plan(&[])], now), @r"
        NAMESPACE  NAME     UNIT                STATE    AGE  STEPS
        ns         apps-01  kustomization/apps  Waiting  3h   1 to delete
        ns         apps-01  kustomization/apps  Denied   3h   1 to delete
        ");
    }
}
