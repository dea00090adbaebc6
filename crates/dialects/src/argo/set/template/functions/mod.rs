//! The functions of Sprig and of Argo CD that templates may call.
//!
//! Those of time, chance and the environment are left out, since a set must give the same
//! Applications each time. So are those that change a value in place.

mod collections;
mod data;
mod text;

use std::ops::RangeInclusive;
use std::sync::Arc;

use gotmpl::{FuncMap, TemplateError, Value};
pub use text::normalize;

use super::values::Map;
use super::{MAX_TEXT, TOO_LONG};

type Outcome = Result<Value, String>;

/// Its names with spaces between, how many arguments it takes, and its body.
type Function = (
    &'static str,
    RangeInclusive<usize>,
    fn(Arguments) -> Outcome,
);

const ANY: usize = usize::MAX;

pub fn all() -> FuncMap {
    let mut all = FuncMap::new();
    for (names, counts, body) in [text::ALL, collections::ALL, data::ALL].concat() {
        for name in names.split(' ') {
            let counts = counts.clone();
            let call = move |values: &[Value]| {
                let outcome = match counts.contains(&values.len()) {
                    true => body(Arguments(values)),
                    false => Err(format!("it cannot take {} arguments", values.len())),
                };
                outcome.map_err(|why| TemplateError::Exec(format!("{name}: {why}")))
            };
            all.insert(name.to_owned(), Arc::new(call));
        }
    }
    all
}

/// As many as the function's entry allows.
#[derive(Clone, Copy)]
struct Arguments<'a>(&'a [Value]);

impl<'a> Arguments<'a> {
    fn text(self, index: usize) -> Result<&'a str, String> {
        (self.0[index].as_str()).ok_or_else(|| self.not(index, "a string"))
    }

    fn int(self, index: usize) -> Result<i64, String> {
        match self.0[index] {
            Value::Int(number) => Ok(number),
            _ => Err(self.not(index, "an integer")),
        }
    }

    fn count(self, index: usize) -> Result<usize, String> {
        usize::try_from(self.int(index)?).map_err(|_| "a count is negative".to_owned())
    }

    fn bool(self, index: usize) -> Result<bool, String> {
        match self.0[index] {
            Value::Bool(value) => Ok(value),
            _ => Err(self.not(index, "true or false")),
        }
    }

    fn list(self, index: usize) -> Result<&'a [Value], String> {
        match &self.0[index] {
            Value::List(items) => Ok(items),
            _ => Err(self.not(index, "a list")),
        }
    }

    fn map(self, index: usize) -> Result<&'a Map, String> {
        static NONE: Map = Map::new();
        match &self.0[index] {
            Value::Map(map) => Ok(map),
            Value::Nil => Ok(&NONE),
            _ => Err(self.not(index, "a map")),
        }
    }

    fn each<T>(self, read: fn(Self, usize) -> Result<T, String>) -> Result<Vec<T>, String> {
        (0..self.0.len()).map(|index| read(self, index)).collect()
    }

    fn after(self, count: usize) -> Self {
        Self(&self.0[count..])
    }

    fn not(self, index: usize, wanted: &str) -> String {
        let found = self.0[index].type_name();
        format!("argument {} is {found}, not {wanted}", index + 1)
    }
}

/// Refuses a result before it is made, where it can be the product of its arguments.
fn room(copies: usize, length: usize) -> Result<(), String> {
    match copies.saturating_mul(length) > MAX_TEXT {
        true => Err(TOO_LONG.to_owned()),
        false => Ok(()),
    }
}

fn string(text: impl AsRef<str>) -> Outcome {
    Ok(text.as_ref().into())
}

fn boolean(value: bool) -> Outcome {
    Ok(Value::Bool(value))
}

fn list<T: Into<Value>>(items: impl IntoIterator<Item = T>) -> Outcome {
    Ok(Value::List(items.into_iter().map(Into::into).collect()))
}
