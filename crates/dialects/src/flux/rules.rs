//! Turns a unit's CEL expressions into rules that the live view runs on each change.

use std::sync::Arc;

use api::flux::HealthCheckExpression;
use engine::expression::Expression;
use engine::health::Health;
use engine::{HealthRule, KindRule};
use manifest::{Digest, GroupKind, Hasher};
use serde_json::Value;

use crate::custom_health::CustomHealth;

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
