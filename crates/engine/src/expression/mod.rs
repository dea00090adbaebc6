//! CEL expressions that users write over objects.

mod cost;
mod lists;

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, LazyLock};

use cel::{Context, Env, ExecutionError, IdedExpr};
use serde_json::Value;

const MAX_LENGTH: usize = 4096;
const MAX_NESTING: u16 = 24;
/// The parser follows a chain such as `a + a + a` to its end before it judges its depth.
const MAX_OPERATORS: usize = 500;
/// The library recurses with large frames. Only the part that it touches takes memory.
const STACK_BYTES: usize = 128 << 20;

static ENVIRONMENT: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut environment = Env::stdlib().with_optional_support(true);
    // Each fails only if it is added twice.
    let _ = environment.add_extension(cel::extensions::strings);
    let _ = environment.add_extension(cel::extensions::encoders);
    let _ = environment.add_extension(lists::sets);
    let _ = environment.add_extension(lists::optionals);
    let _ = environment.add_extension(cost::extension);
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
            let parser = ENVIRONMENT.parser().max_recursion_depth(MAX_NESTING);
            parser.parse(text).map(|mut parsed| {
                cost::meter(&mut parsed);
                parsed
            })
        };
        match contained(parse) {
            Ok(Ok(parsed)) => Ok(Self(parsed)),
            Ok(Err(errors))
                if errors
                    .errors
                    .iter()
                    .any(|it| it.msg.contains("Recursion limit")) =>
            {
                Err(format!(
                    "it nests more than {MAX_NESTING} deep, counting each link of a chain such as a + b + c"
                ))
            }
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
        let result = cost::within_budget(|| contained(|| context.resolve(&self.0)));
        let too_costly = || {
            let limit = cost::MAX_STEPS;
            format!("it takes more than {limit} steps; loop over less, or nest fewer loops")
        };
        match result.ok_or_else(too_costly)? {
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

    fn holds(text: &str, status: &Value) -> Result<bool, String> {
        Expression::parse(text)?.holds([("status", status)])
    }

    #[test]
    fn the_extensions_of_flux_are_there() {
        let status = json!({"zones": ["a", "b", "b"], "ports": [{"port": 80}], "none": []});
        for text in [
            "sets.contains(status.zones, ['b', 'a']) && sets.contains([], [])",
            "!sets.contains(status.zones, ['a', 'c']) && !sets.contains([], [1])",
            "sets.contains(status.ports, [{'port': 80}])",
            "sets.equivalent(status.zones, ['b', 'a']) && sets.equivalent([1, 2], [2u, 1.0])",
            "!sets.equivalent(status.zones, ['a']) && !sets.equivalent(['a'], status.zones)",
            "sets.intersects(status.zones, ['c', 'b']) && sets.intersects([[1], [2]], [[2.0]])",
            "!sets.intersects(status.zones, ['c']) && !sets.intersects(status.zones, [])",
            "status.zones.first().value() == 'a' && status.zones.last().value() == 'b'",
            "!status.none.first().hasValue() && status.none.last().orValue(1) == 1",
            "optional.unwrap([status.?gone, optional.of(1)]) == [1]",
            "[status.zones[?0], status.zones[?9]].unwrapOpt() == ['a']",
            "status.?zones.optMap(z, z.size()).or(optional.of(0)).value() == 3",
            "status.zones.join('-').replace('b', 'cc').indexOf('cc') == 2",
            "'%s:%d'.format([strings.quote('a'), status.ports[0].port]) == '\"a\":80'",
            "base64.encode(base64.decode('aGk=')) == 'aGk=' && type(status.zones) == list",
            "status.zones.map(z, z + z).exists_one(z, z.matches('^a+$'))",
        ] {
            assert_eq!(holds(text, &status), Ok(true), "{text}");
        }
        assert!(holds("sets.contains(status, ['a'])", &status).is_err());
    }

    #[test]
    fn an_evaluation_ends_when_it_has_used_its_steps() {
        let numbers: Vec<_> = (0..2000).collect();
        let status = json!({"all": numbers, "text": "x".repeat(100_000)});
        let doubling = format!("[[1]]{}.size() > 0", ".map(a, [a, a, a, a])".repeat(20));
        for text in [
            "status.all.all(a, status.all.all(b, status.all.all(c, a + b + c >= 0)))",
            "status.all.exists(a, status.all.exists(b, false)) || true",
            "status.all.map(a, status.text).size() > 0",
            "status.all.all(a, a in status.all)",
            "sets.equivalent(status.all, status.all)",
            "status.text.replace('x', status.text) != ''",
            "status.all.map(a, '').join(status.text) != ''",
            &doubling,
        ] {
            let error = holds(text, &status).expect_err(text);
            assert!(error.contains("more than 1000000 steps"), "{text}: {error}");
        }
        // Each evaluation has its own budget, and one pass over a long list is well within it.
        let linear = "status.all.filter(a, a % 2 == 0).all(a, status.all[a] == a)";
        assert_eq!(holds(linear, &status), Ok(true));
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
    fn a_long_chain_is_refused_by_its_limit() {
        let sum = |links| Expression::parse(&format!("1{}", "+1".repeat(links))).map(drop);
        assert_eq!(sum(20), Ok(()));
        assert!(sum(30).unwrap_err().contains("nests more than 24 deep"));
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
