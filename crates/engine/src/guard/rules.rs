//! Weighs a step against the default guard and the rules of all Guards. No client, no clock.

use std::sync::Arc;

use api::own::guard::{GuardSpec, Verdict};
use jiff::Timestamp;
use manifest::{GroupKind, ObjectId};
use serde_json::{Value, json};

use super::schedule::Schedule;
use super::step::{Action, Casualty, Step, Subject, describe};
use crate::crossplane::External;
use crate::expression::Expression;

const VARIABLES: [&str; 6] = [
    "unit",
    "cluster",
    "action",
    "object",
    "address",
    "resourceType",
];

pub struct Rule {
    guard: Arc<str>,
    condition: Option<Expression>,
    /// It is about creating and updating too.
    sees_writes: bool,
    sees_objects: bool,
    window: Option<Schedule>,
    verdict: Verdict,
    reason: String,
}

/// One reason why a step may not go ahead.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Objection {
    pub verdict: Verdict,
    /// The Guard's name. `None` is the default guard.
    pub by: Option<Arc<str>>,
    pub reason: String,
    /// The end of a freeze.
    pub until: Option<Timestamp>,
}

/// The objections to a step, the strictest first, and the casualties that gave rise to any.
#[derive(Default)]
pub struct Ruling {
    pub objections: Vec<Objection>,
    pub reach: Vec<String>,
}

pub struct Bench<'a> {
    pub rules: &'a [Arc<Rule>],
    pub cluster: &'a str,
    pub unit: &'a ObjectId,
    pub now: Timestamp,
    pub ignores_freezes: bool,
}

/// A rule that cannot be read might have protected anything, so it holds every deletion. Returns
/// the rules, and what is wrong with such ones.
pub fn compile(guard: &str, spec: &Value) -> (Vec<Rule>, Vec<String>) {
    let plain = |verdict, reason: &str| Rule {
        guard: guard.into(),
        condition: None,
        sees_writes: false,
        sees_objects: false,
        window: None,
        verdict,
        reason: reason.to_owned(),
    };
    let mut results = Vec::new();
    match serde_json::from_value::<GuardSpec>(spec.clone()) {
        Ok(spec) => {
            for (index, rule) in spec.rules.iter().enumerate() {
                let compiled = plain(rule.verdict, &rule.reason).matching(&rule.match_);
                results.push((format!("spec.rules[{index}]."), rule.verdict, compiled));
            }
            for (index, freeze) in spec.freezes.iter().enumerate() {
                let compiled = plain(freeze.verdict, &freeze.reason).matching(&freeze.match_);
                let compiled = compiled.and_then(|rule| rule.during(Schedule::of(freeze)?));
                results.push((format!("spec.freezes[{index}]."), Verdict::Hold, compiled));
            }
        }
        Err(_) if spec.is_null() => {}
        Err(error) => results.push(("spec: ".to_owned(), Verdict::Hold, Err(error.to_string()))),
    }
    let (mut rules, mut faults) = (Vec::new(), Vec::new());
    for (place, verdict, compiled) in results {
        match compiled {
            Ok(rule) => rules.push(rule),
            Err(cause) => {
                let fault = format!("{place}{cause}");
                let reason = format!("it is invalid, and so holds every deletion ({fault})");
                rules.extend((verdict != Verdict::Allow).then(|| plain(Verdict::Hold, &reason)));
                faults.push(fault);
            }
        }
    }
    (rules, faults)
}

impl Rule {
    fn matching(self, text: &str) -> Result<Self, String> {
        if text.trim().is_empty() {
            return Ok(self);
        }
        let condition = Expression::parse(text).map_err(|cause| format!("match: {cause}"))?;
        let names = |variable: &str| condition.variables().iter().any(|name| name == variable);
        let rule = Self {
            sees_writes: names("action"),
            sees_objects: names("object"),
            condition: Some(condition),
            ..self
        };
        // Whether a label is there cannot be known yet, but a mistyped field never will be.
        let sample = ObjectId::new(GroupKind::new("", ""), "", "");
        let subject = Subject::object(&sample, &Value::Null);
        match rule.matches(&variables("", &sample, Action::Delete, &subject)) {
            Err(cause) if !text.contains("labels") && !text.contains("annotations") => Err(
                format!("match: {cause}; the variables are {}", VARIABLES.join(", ")),
            ),
            _ => Ok(rule),
        }
    }

    fn during(self, window: Schedule) -> Result<Self, String> {
        if self.verdict == Verdict::Allow {
            return Err("verdict: a freeze can only hold or deny".to_owned());
        }
        Ok(Self {
            window: Some(window),
            sees_writes: true,
            ..self
        })
    }

    fn matches(&self, values: &[Value; 6]) -> Result<bool, String> {
        (self.condition.as_ref()).map_or(Ok(true), |it| it.holds(VARIABLES.into_iter().zip(values)))
    }

    fn objection(&self, until: Option<Timestamp>) -> Objection {
        let does = match (until, self.verdict) {
            (Some(end), Verdict::Deny) => format!("freezes it until {end:.0}, with no exception"),
            (Some(end), _) => format!("freezes it until {end:.0}"),
            (None, Verdict::Deny) => "denies it".to_owned(),
            (None, _) => "holds it".to_owned(),
        };
        let joint = if self.reason.is_empty() { "" } else { ": " };
        Objection {
            verdict: self.verdict,
            by: Some(self.guard.clone()),
            reason: format!("Guard/{} {does}{joint}{}", self.guard, self.reason),
            until,
        }
    }
}

fn variables(cluster: &str, unit: &ObjectId, action: Action, subject: &Subject) -> [Value; 6] {
    let [object, address, resource_type] = subject.variables();
    [
        describe(unit),
        json!(cluster),
        json!(action.word()),
        object,
        address,
        resource_type,
    ]
}

impl Bench<'_> {
    /// Whether any rule could stop the creation or update of an object just now.
    pub fn minds_writes(&self) -> bool {
        self.rules.iter().any(|rule| {
            let is_on = (rule.window.as_ref()).is_none_or(|it| it.end(self.now).is_some());
            rule.sees_writes && rule.verdict != Verdict::Allow && is_on
        })
    }

    pub fn reads_objects(&self) -> bool {
        self.rules.iter().any(|rule| rule.sees_objects)
    }

    pub fn rule_on(&self, step: &Step) -> Ruling {
        let (mut objections, lifted) = self.consult(self.unit, step.action, &step.subject);
        let concerns = step.concerns.iter().filter(|it| it.firm || !lifted);
        objections.extend(concerns.map(|concern| by_default(concern.reason.clone())));
        let (mut reach, mut of_concern) = (Vec::new(), Vec::new());
        for casualty in step.casualties.iter() {
            let (theirs, is_lifted) = self.consult_on(casualty);
            // Leave to delete one's own things is no leave to delete another unit's.
            let is_own = casualty.unit.as_ref().is_none_or(|unit| unit == self.unit);
            let concern = casualty
                .concern
                .as_ref()
                .filter(|_| !(is_lifted || lifted && is_own));
            if concern.is_some() || !theirs.is_empty() {
                reach.push(match casualty.subject.external() {
                    Some(External::Orphaned) => format!("{} (orphaned)", casualty.name),
                    _ => casualty.name.clone(),
                });
            }
            of_concern.extend(concern.map(|concern| format!("{} ({concern})", casualty.name)));
            for objection in theirs {
                let is_alike =
                    |it: &Objection| (&it.by, it.verdict) == (&objection.by, objection.verdict);
                if !objections.iter().any(is_alike) {
                    let reason = format!(
                        "it would take along {}, and {}",
                        casualty.name, objection.reason
                    );
                    objections.push(Objection {
                        reason,
                        ..objection
                    });
                }
            }
        }
        let toll = toll(&step.casualties);
        objections.extend(match &of_concern[..] {
            [] => None,
            [only] => Some(by_default(format!("it would take along {only}{toll}"))),
            [first, ..] => Some(by_default(format!(
                "it would take along {} objects, such as {first}{toll}",
                of_concern.len()
            ))),
        });
        objections.sort_by_key(|objection| std::cmp::Reverse(objection.verdict));
        Ruling { objections, reach }
    }

    /// A rule that protects a unit's objects does so whichever unit would take them along.
    fn consult_on(&self, casualty: &Casualty) -> (Vec<Objection>, bool) {
        let unit = casualty.unit.as_ref().unwrap_or(self.unit);
        self.consult(unit, Action::Delete, &casualty.subject)
    }

    /// Returns the rules' objections, and whether one of them lifts the default guard.
    fn consult(
        &self,
        unit: &ObjectId,
        action: Action,
        subject: &Subject,
    ) -> (Vec<Objection>, bool) {
        let (mut objections, mut lifted) = (Vec::new(), false);
        if self.rules.is_empty() {
            return (objections, lifted);
        }
        let values = variables(self.cluster, unit, action, subject);
        for rule in self
            .rules
            .iter()
            .filter(|rule| rule.sees_writes || action.destroys())
        {
            let until = match rule.window.as_ref().map(|window| window.end(self.now)) {
                Some(None) => continue,
                Some(Some(_)) if self.ignores_freezes => continue,
                until => until.flatten(),
            };
            match (rule.matches(&values), rule.verdict) {
                (Ok(false), _) | (Err(_), Verdict::Allow) => {}
                (Ok(true), Verdict::Allow) => lifted = true,
                (Ok(true), _) => objections.push(rule.objection(until)),
                (Err(cause), _) => objections.push(Objection {
                    verdict: Verdict::Hold,
                    reason: format!("Guard/{} cannot judge it, because {cause}", rule.guard),
                    ..rule.objection(until)
                }),
            }
        }
        (objections, lifted)
    }
}

/// What a deletion would do outside the cluster, to follow the objects that it takes along.
fn toll(casualties: &[Casualty]) -> String {
    let [destroyed, orphaned] = [External::Destroyed, External::Orphaned].map(|end| {
        let alike = |it: &&Casualty| it.subject.external() == Some(end);
        casualties.iter().filter(alike).count()
    });
    match destroyed + orphaned {
        0 | 1 => String::new(),
        _ => format!(
            "; of Crossplane's resources, {destroyed} would be destroyed and {orphaned} orphaned"
        ),
    }
}

pub fn by_default(reason: String) -> Objection {
    Objection {
        verdict: Verdict::Hold,
        by: None,
        reason,
        until: None,
    }
}

#[cfg(test)]
mod tests {
    use manifest::Digest;

    use super::super::step::Concern;
    use super::*;
    use crate::unit::sample::id;

    fn verdict(spec: Value, step: &Step) -> Verdict {
        let rules: Vec<_> = compile("g", &spec).0.into_iter().map(Arc::new).collect();
        let bench = Bench {
            rules: &rules,
            cluster: "prod",
            ignores_freezes: false,
            unit: &id("Unit", "shop"),
            now: "2030-01-05T12:00:00Z".parse().unwrap(),
        };
        let ruling = bench.rule_on(step);
        ruling
            .objections
            .first()
            .map_or(Verdict::Allow, |it| it.verdict)
    }

    fn rules(rules: &[(&str, &str)]) -> Value {
        let rule = |(verdict, text): &(&str, &str)| json!({"verdict": verdict, "match": text});
        json!({"rules": Value::from_iter(rules.iter().map(rule))})
    }

    fn subject(kind: &str) -> Subject {
        Subject::object(
            &id(kind, "web"),
            &json!({"metadata": {"labels": {"tier": "db"}}}),
        )
    }

    #[test]
    fn deny_wins_over_hold_and_allow_lifts_only_the_default_guard() {
        use Verdict::{Allow, Deny, Hold};
        let step = |action| Step::new(action, subject("Service"), Digest::default());
        let (delete, update) = (step(Action::Delete), step(Action::Update));
        let risky = step(Action::Delete).with_concern(Some("data".into()));
        let mut firm = step(Action::Update);
        firm.concerns.push(Concern {
            reason: "weaker".into(),
            firm: true,
        });
        let database = Step::resource("module.db.aws_db.main", "aws_db", Action::Replace);
        for (case, given, step, want) in [
            ("no rules", &[][..], &delete, Allow),
            ("default", &[], &risky, Hold),
            ("lifted", &[("allow", "unit.name == 'shop'")], &risky, Allow),
            (
                "another unit's",
                &[("allow", "unit.name == 'x'")],
                &risky,
                Hold,
            ),
            ("firm", &[("allow", "action != ''")], &firm, Hold),
            (
                "allow and hold",
                &[("allow", ""), ("hold", "")],
                &delete,
                Hold,
            ),
            (
                "hold and deny",
                &[("hold", ""), ("deny", "")],
                &delete,
                Deny,
            ),
            ("names no action", &[("deny", "")], &update, Allow),
            (
                "names the action",
                &[("deny", "action == 'update'")],
                &update,
                Deny,
            ),
            ("cluster", &[("deny", "cluster == 'prod'")], &delete, Deny),
            (
                "label",
                &[("deny", "object.labels.tier == 'db'")],
                &delete,
                Deny,
            ),
            (
                "missing label",
                &[("deny", "object.labels.x == 'y'")],
                &delete,
                Hold,
            ),
            (
                "optional label",
                &[("deny", "object.labels[?'x'].orValue('') == 'y'")],
                &delete,
                Allow,
            ),
            (
                "unsure allow",
                &[("allow", "object.labels.x == 'y'")],
                &risky,
                Hold,
            ),
            (
                "address",
                &[("deny", "address.startsWith('module.db.')")],
                &database,
                Deny,
            ),
            (
                "address of an object",
                &[("deny", "address.startsWith('m')")],
                &delete,
                Allow,
            ),
            (
                "type",
                &[("allow", "resourceType == 'aws_db'")],
                &database,
                Allow,
            ),
            ("invalid", &[("deny", "unit.name ==")], &delete, Hold),
            (
                "invalid, and a write",
                &[("deny", "action ==")],
                &update,
                Allow,
            ),
            (
                "invalid allow",
                &[("allow", "unit.nmae == ''")],
                &delete,
                Allow,
            ),
        ] {
            assert_eq!(verdict(rules(given), step), want, "{case}");
        }
        let freeze =
            |day| json!({"freezes": [{"schedule": format!("0 0 * * {day}"), "duration": "24h"}]});
        assert_eq!(verdict(freeze("SAT"), &update), Hold);
        assert_eq!(verdict(freeze("SUN"), &update), Allow);
    }

    #[test]
    fn what_is_taken_along_is_judged_as_if_it_were_deleted() {
        let mut namespace = Step::new(Action::Delete, subject("Namespace"), Digest::default());
        namespace.casualties = Arc::new([Casualty {
            subject: subject("Secret"),
            name: "the secret".into(),
            concern: Some("not in the plan".into()),
            unit: Some(id("Unit", "billing")),
        }]);
        for (given, want) in [
            (&[][..], Verdict::Hold),
            (&[("allow", "object.kind == 'Secret'")], Verdict::Allow),
            (&[("allow", "unit.name == 'shop'")], Verdict::Hold),
            (
                &[("allow", ""), ("deny", "object.kind == 'Secret'")],
                Verdict::Deny,
            ),
            (&[("deny", "unit.name == 'billing'")], Verdict::Deny),
        ] {
            assert_eq!(verdict(rules(given), &namespace), want, "{given:?}");
        }
    }

    #[test]
    fn a_slip_is_named_by_its_place() {
        let freeze = json!({"schedule": "0 0 * * *", "duration": "1h", "verdict": "allow"});
        for (spec, want) in [
            (
                rules(&[("hold", ""), ("deny", "unti.name == 'a'")]),
                "spec.rules[1].match: there is no 'unti'",
            ),
            (
                rules(&[("deny", "unit.nmae == 'a'")]),
                "spec.rules[0].match: there is no 'nmae'",
            ),
            (
                rules(&[("deny", "unit.name")]),
                "spec.rules[0].match: the result is not a boolean",
            ),
            (json!({"freezes": [freeze]}), "spec.freezes[0].verdict"),
        ] {
            let faults = compile("g", &spec).1;
            assert!(
                faults.len() == 1 && faults[0].starts_with(want),
                "{faults:?}"
            );
        }
    }
}
