//! Turns a unit's CEL expressions into rules that the live view runs on each change.

use std::sync::Arc;

use api::flux::HealthCheckExpression;
use engine::health::Health;
use engine::{HealthRule, KindRule};
use manifest::{Digest, GroupKind, Hasher};
use serde_json::Value;

use engine::expression::Expression;

struct CustomHealth {
    id: Digest,
    /// In the order of trying: each field's name, its expression, and what it means if it holds.
    tests: Vec<(&'static str, Expression, Health)>,
}

pub fn health_rules(checks: &[HealthCheckExpression]) -> Result<Vec<KindRule>, String> {
    let mut rules: Vec<KindRule> = Vec::new();
    for (index, check) in checks.iter().enumerate() {
        let (kind, _) = GroupKind::with_version(
            &check.api_version,
            check.kind.as_deref().unwrap_or_default(),
        );
        if rules.iter().any(|rule| rule.kind == kind) {
            return Err(format!(
                "spec.healthCheckExprs[{index}] repeats a kind; merge the two entries"
            ));
        }
        let rule = CustomHealth::parse(check)
            .map_err(|cause| format!("spec.healthCheckExprs[{index}].{cause}"))?;
        rules.push(KindRule {
            kind,
            rule: Arc::new(rule),
        });
    }
    Ok(rules)
}

impl CustomHealth {
    fn parse(check: &HealthCheckExpression) -> Result<Self, String> {
        let (mut id, mut tests) = (Hasher::default(), Vec::new());
        for (field, text, meaning) in [
            (
                "inProgress",
                check.in_progress.as_deref(),
                Health::Progressing("inProgress holds".into()),
            ),
            (
                "failed",
                check.failed.as_deref(),
                Health::Failed("the expression for failed holds".into()),
            ),
            ("current", Some(&*check.current), Health::Ready),
        ] {
            let Some(text) = text.filter(|text| !text.is_empty() || field == "current") else {
                continue;
            };
            id.part(field).part(text);
            tests.push((
                field,
                Expression::parse(text).map_err(|cause| format!("{field}: {cause}"))?,
                meaning,
            ));
        }
        Ok(Self {
            id: id.finish(),
            tests,
        })
    }
}

impl HealthRule for CustomHealth {
    fn id(&self) -> Digest {
        self.id
    }

    fn assess(&self, object: &Value) -> Health {
        let observed = object["status"]["observedGeneration"].as_i64();
        if observed
            .zip(object["metadata"]["generation"].as_i64())
            .is_some_and(|(a, b)| a != b)
        {
            return Health::Progressing("its controller has not seen the latest spec".into());
        }
        for (field, expression, meaning) in &self.tests {
            let variables = object
                .as_object()
                .into_iter()
                .flatten()
                .map(|(key, value)| (&**key, value));
            match expression.holds(variables) {
                Ok(true) => return meaning.clone(),
                Ok(false) => {}
                Err(cause) => {
                    return Health::Progressing(format!("cannot evaluate {field}: {cause}").into());
                }
            }
        }
        Health::Progressing("current does not hold".into())
    }
}

struct ReadyExpr {
    id: Digest,
    expression: Expression,
    dependant: Value,
}

/// A rule over the dependency, for the unit `dependant`.
pub fn ready_rule(text: &str, dependant: &Value) -> Result<Arc<dyn HealthRule>, String> {
    let expression = Expression::parse(text)?;
    let mut dependant = dependant.clone();
    dependant["metadata"]["managedFields"].take();
    let mut id = Hasher::default();
    id.part(text);
    if expression.variables().iter().any(|name| name == "self") {
        id.part(dependant.to_string());
    }
    Ok(Arc::new(ReadyExpr {
        id: id.finish(),
        expression,
        dependant,
    }))
}

impl HealthRule for ReadyExpr {
    fn id(&self) -> Digest {
        self.id
    }

    fn assess(&self, dependency: &Value) -> Health {
        match self
            .expression
            .holds([("self", &self.dependant), ("dep", dependency)])
        {
            Ok(true) => Health::Ready,
            Ok(false) => Health::Progressing("is not ready according to readyExpr eval".into()),
            Err(cause) => {
                Health::Progressing(format!("cannot be judged by readyExpr: {cause}").into())
            }
        }
    }
}
