//! Judges an object by a user's CEL expressions, in any dialect.

use api::flux::HealthCheckExpression;
use engine::HealthRule;
use engine::expression::Expression;
use engine::health::Health;
use manifest::{Digest, Hasher};
use serde_json::Value;

pub struct CustomHealth {
    id: Digest,
    /// In the order of trying: each field's name, its expression, and what it means if it holds.
    tests: Vec<(&'static str, Expression, Health)>,
}

impl CustomHealth {
    /// The error begins with the name of the field at fault.
    pub fn parse(check: &HealthCheckExpression) -> Result<Self, String> {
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
