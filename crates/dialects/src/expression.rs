//! CEL expressions that users write over objects.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, LazyLock};

use cel::{Context, Env, ExecutionError, IdedExpr};
use serde_json::Value;

const MAX_LENGTH: usize = 4096;
const MAX_NESTING: u16 = 24;
/// A chain such as `a + a + a` nests as deeply as it is long.
const MAX_OPERATORS: usize = 500;
/// The library recurses with large frames. Only the part that it touches takes memory.
const STACK_BYTES: usize = 128 << 20;

static ENVIRONMENT: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut environment = Env::stdlib().with_optional_support(true);
    // Each fails only if it is added twice.
    let _ = environment.add_extension(cel::extensions::strings);
    let _ = environment.add_extension(cel::extensions::encoders);
    Arc::new(environment)
});

pub struct Expression(IdedExpr);

impl Expression {
    pub fn parse(text: &str) -> Result<Self, String> {
        if text.len() > MAX_LENGTH {
            return Err(format!("it is longer than {MAX_LENGTH} characters"));
        }
        if text.matches(|c| ".[({+-*/%?!<>=&|".contains(c)).count() > MAX_OPERATORS {
            return Err(format!("it has more than {MAX_OPERATORS} operators"));
        }
        let parse = || {
            ENVIRONMENT
                .parser()
                .max_recursion_depth(MAX_NESTING)
                .parse(text)
        };
        match contained(parse) {
            Ok(Ok(parsed)) => Ok(Self(parsed)),
            Ok(Err(errors)) => Err(errors.errors.first().map_or_else(String::new, |error| {
                format!(
                    "line {}, column {}: {}",
                    error.pos.0, error.pos.1, error.msg
                )
            })),
            Err(_) => Err("it cannot be parsed".to_owned()),
        }
    }

    pub fn variables(&self) -> Vec<String> {
        self.0
            .references()
            .variables()
            .into_iter()
            .map(str::to_owned)
            .collect()
    }

    /// An error quotes no value, since the variables may hold a Secret.
    pub fn holds<'a>(
        &self,
        variables: impl IntoIterator<Item = (&'a str, &'a Value)>,
    ) -> Result<bool, String> {
        let references = self.0.references();
        let mut context = Context::with_env(ENVIRONMENT.clone());
        for (name, value) in variables
            .into_iter()
            .filter(|(name, _)| references.has_variable(name))
        {
            context.add_variable_from_value(name, convert(value));
        }
        match contained(|| context.resolve(&self.0)) {
            Ok(Ok(cel::Value::Bool(answer))) => Ok(answer),
            Ok(Ok(_)) => Err("the result is not a boolean".to_owned()),
            Ok(Err(
                ExecutionError::NoSuchKey(name) | ExecutionError::UndeclaredReference(name),
            )) => Err(format!("there is no '{name}'")),
            Ok(Err(_)) | Err(_) => {
                Err("an operator or function does not fit its values".to_owned())
            }
        }
    }
}

/// Keeps a user's expression from ending the process, by a panic or by overflowing the stack.
fn contained<T>(work: impl FnOnce() -> T) -> std::thread::Result<T> {
    catch_unwind(AssertUnwindSafe(|| stacker::grow(STACK_BYTES, work)))
}

/// The library would make whole numbers unsigned, and `generation + 1` would then fail.
fn convert(value: &Value) -> cel::Value {
    match value {
        Value::Null => cel::Value::Null,
        Value::Bool(truth) => cel::Value::Bool(*truth),
        Value::Number(number) => number.as_i64().map_or_else(
            || cel::Value::Float(number.as_f64().unwrap_or_default()),
            cel::Value::Int,
        ),
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => items.iter().map(convert).collect::<Vec<_>>().into(),
        Value::Object(fields) => fields
            .iter()
            .map(|(key, field)| (key.clone(), convert(field)))
            .collect::<HashMap<_, _>>()
            .into(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn expressions_see_json_as_kubernetes_does() {
        let status = json!({"count": 2, "word": "hunter22", "conditions": [{"type": "Ready", "status": "True"}]});
        for (text, want) in [
            ("status.count + 1 == 3", Ok(true)),
            ("status.count > 1.5", Ok(true)),
            (
                "status.conditions.filter(e, e.type == 'Ready').all(e, e.status == 'False')",
                Ok(false),
            ),
            ("status.?gone.orValue('A').lowerAscii() in ['a']", Ok(true)),
            ("has(status.gone) && status.gone", Ok(false)),
            ("status.gone", Err("there is no 'gone'")),
            ("status.count", Err("the result is not a boolean")),
            (
                "status.word - 1 == 0",
                Err("an operator or function does not fit its values"),
            ),
        ] {
            let answer = Expression::parse(text)
                .unwrap()
                .holds([("status", &status)]);
            assert_eq!(answer, want.map_err(str::to_owned), "{text}");
        }
    }

    #[test]
    fn the_longest_chains_within_the_limits_never_hold_and_never_crash() {
        for (link, count) in [("+a", 500), (".a", 500), ("[0]", 500), (" in a", 800)] {
            let parsed = Expression::parse(&format!("a{}", link.repeat(count)));
            assert!(
                parsed
                    .and_then(|chain| chain.holds([("a", &json!(1))]))
                    .is_err(),
                "{link}"
            );
        }
    }

    #[test]
    fn what_is_broken_or_too_deep_is_refused() {
        let chain = |link: &str| format!("a{}", link.repeat(4000 / link.len()));
        let nested = format!("{}a{}", "(".repeat(2000), ")".repeat(2000));
        for text in [
            "a ==",
            "",
            &nested,
            &chain("+a"),
            &chain(".a"),
            &chain("[0]"),
            &"a".repeat(5000),
        ] {
            assert!(Expression::parse(text).is_err(), "{text:.40}");
        }
    }
}
