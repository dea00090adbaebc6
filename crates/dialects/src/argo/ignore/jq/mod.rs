//! The part of jq that picks fields.
//!
//! jaq parses the text. Its interpreter cannot be stopped, so what it parsed is lowered to a few
//! forms that neither loop nor build values, and those run within a number of steps.

mod run;

use jaq_core::load::lex::StrPart;
use jaq_core::load::parse::{BinaryOp, Term};
use jaq_core::ops::Cmp;
use jaq_core::path::{Opt, Part};
use manifest::size::MAX_REGEX_NESTING;
use regex::{Regex, RegexBuilder};
use serde_json::Value;

const MAX_LENGTH: usize = 1024;
/// Parsing and running recurse once for each of these, at worst.
const MAX_TOKENS: usize = 120;
const MAX_REGEX_BYTES: usize = 1 << 18;

pub struct Program(Filter);

enum Filter {
    Same,
    Empty,
    Literal(Value),
    /// `..`
    Descend,
    /// `.[]`
    Each,
    Index(Value),
    Slice(Option<i64>, Option<i64>),
    Try(Box<Filter>),
    Pipe(Box<[Filter; 2]>),
    Both(Box<[Filter; 2]>),
    Alternative(Box<[Filter; 2]>),
    Compare(Cmp, Box<[Filter; 2]>),
    If(Box<[Filter; 3]>),
    /// Whether any result is true.
    Any(Box<Filter>),
    First(Box<Filter>),
    Type,
    Length,
    Keys,
    Has(Value),
    Text(fn(&str, &str) -> bool, String),
    Matches(Regex),
}

use Filter::{Any, Each, Empty, Literal, Same};

impl Program {
    pub fn parse(text: &str) -> Result<Self, String> {
        if text.len() > MAX_LENGTH || tokens(text) > MAX_TOKENS {
            return Err(format!(
                "it has more than {MAX_LENGTH} characters, or {MAX_TOKENS} words and signs"
            ));
        }
        let term = jaq_core::load::parse(text, |parser| parser.term());
        let filter = lower(&term.ok_or("it is not a jq expression")?)?;
        if !filter.picks() {
            return Err("it gives a value, and not a path to a field".to_owned());
        }
        Ok(Self(filter))
    }
}

/// Counts inside strings too, since those can hold expressions.
fn tokens(text: &str) -> usize {
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let words = text.split(|c| !is_word(c)).filter(|it| !it.is_empty());
    words.count()
        + text
            .matches(|c: char| !is_word(c) && !c.is_whitespace())
            .count()
}

impl Filter {
    /// Whether the results are parts of the input.
    fn picks(&self) -> bool {
        match self {
            Same | Empty | Each | Self::Descend | Self::Index(_) | Self::Slice(..) => true,
            Self::Try(inner) | Self::First(inner) => inner.picks(),
            Self::Pipe(pair) | Self::Both(pair) | Self::Alternative(pair) => {
                pair.iter().all(Self::picks)
            }
            Self::If(parts) => parts[1..].iter().all(Self::picks),
            _ => false,
        }
    }
}

fn refuse<T>(what: &str) -> Result<T, String> {
    Err(format!(
        "hawser's jq has no {what}; pick fields with paths, select and comparisons"
    ))
}

fn pipe(first: Filter, then: Filter) -> Filter {
    match first {
        Same => then,
        first => Filter::Pipe([first, then].into()),
    }
}

fn choose(test: Filter, yes: Filter, no: Filter) -> Filter {
    Filter::If([test, yes, no].into())
}

fn truth(of: Filter, is: bool) -> Filter {
    choose(of, Literal(is.into()), Literal((!is).into()))
}

fn lower(term: &Term<&str>) -> Result<Filter, String> {
    Ok(match term {
        Term::Id => Same,
        Term::Recurse => Filter::Descend,
        Term::Num(_) | Term::Str(..) | Term::Neg(_) | Term::Arr(_) | Term::Obj(_) => {
            Literal(constant(term)?)
        }
        Term::Path(start, path) => path.0.iter().try_fold(lower(start)?, |before, part| {
            Ok::<_, String>(pipe(before, lower_part(part)?))
        })?,
        Term::BinOp(left, operator, right) => {
            let pair = || Ok::<_, String>(Box::new([lower(left)?, lower(right)?]));
            let rest = || lower(right).map(|it| truth(it, true));
            match operator {
                BinaryOp::Pipe(None) => Filter::Pipe(pair()?),
                BinaryOp::Comma => Filter::Both(pair()?),
                BinaryOp::Alt => Filter::Alternative(pair()?),
                BinaryOp::Cmp(how) => Filter::Compare(*how, pair()?),
                BinaryOp::And => choose(lower(left)?, rest()?, Literal(false.into())),
                BinaryOp::Or => choose(lower(left)?, Literal(true.into()), rest()?),
                BinaryOp::Pipe(Some(_)) => return refuse("variables"),
                BinaryOp::Math(_) => return refuse("arithmetic"),
                _ => return refuse("assignments"),
            }
        }
        Term::TryCatch(inner, None) => Filter::Try(lower(inner)?.into()),
        Term::IfThenElse(branches, last) => {
            let last = last.as_deref().map_or(Ok(Same), lower)?;
            branches.iter().rev().try_fold(last, |no, (test, yes)| {
                Ok::<_, String>(choose(lower(test)?, lower(yes)?, no))
            })?
        }
        Term::Call(name, arguments) => lower_call(name, arguments)?,
        Term::TryCatch(..) => return refuse("catch"),
        Term::Fold(name, ..) => return refuse(name),
        Term::Def(..) => return refuse("def"),
        Term::Label(..) | Term::Break(_) => return refuse("label"),
        Term::Var(_) => return refuse("variables"),
    })
}

fn lower_part((part, optional): &(Part<Term<&str>>, Opt)) -> Result<Filter, String> {
    let bound = |term: &Option<Term<&str>>| {
        let value = term.as_ref().map(constant).transpose()?;
        value.map_or(Ok(None), |it| match it.as_i64() {
            None => refuse("slices by anything but whole numbers"),
            number => Ok(number),
        })
    };
    let filter = match part {
        Part::Index(key) => index(key)?,
        Part::Range(None, None) => Each,
        Part::Range(from, to) => Filter::Slice(bound(from)?, bound(to)?),
    };
    Ok(match optional {
        Opt::Optional => Filter::Try(filter.into()),
        Opt::Essential => filter,
    })
}

fn index(key: &Term<&str>) -> Result<Filter, String> {
    match key {
        Term::BinOp(a, BinaryOp::Comma, b) => Ok(Filter::Both([index(a)?, index(b)?].into())),
        key => constant(key).map(Filter::Index),
    }
}

fn lower_call(name: &str, arguments: &[Term<&str>]) -> Result<Filter, String> {
    let text = |term| match constant(term)? {
        Value::String(text) => Ok(text),
        _ => refuse(&format!("{name} of anything but a string")),
    };
    let select = |test| choose(test, Same, Empty);
    let all = |each, test| truth(Any(pipe(each, truth(test, false)).into()), false);
    let equal = |a, b| Filter::Compare(Cmp::Eq, [a, b].into());
    Ok(match (name, arguments) {
        ("empty", []) => Empty,
        ("null", []) => Literal(Value::Null),
        ("true" | "false", []) => Literal((name == "true").into()),
        ("not", []) => truth(Same, false),
        ("type", []) => Filter::Type,
        ("length", []) => Filter::Length,
        ("keys", []) => Filter::Keys,
        ("recurse", []) => Filter::Descend,
        ("first", []) => Filter::Index(0.into()),
        ("last", []) => Filter::Index((-1).into()),
        ("objects" | "arrays" | "strings" | "numbers" | "booleans" | "nulls", []) => select(equal(
            Filter::Type,
            Literal(name.trim_end_matches('s').into()),
        )),
        ("select", [test]) => select(lower(test)?),
        ("first", [each]) => Filter::First(lower(each)?.into()),
        ("has", [key]) => Filter::Has(constant(key)?),
        ("IN", [each]) => Any(equal(Same, lower(each)?).into()),
        ("any", [test]) => Any(pipe(Each, lower(test)?).into()),
        ("any", [each, test]) => Any(pipe(lower(each)?, lower(test)?).into()),
        ("all", [test]) => all(Each, lower(test)?),
        ("all", [each, test]) => all(lower(each)?, lower(test)?),
        ("startswith", [part]) => Filter::Text(|it, part| it.starts_with(part), text(part)?),
        ("endswith", [part]) => Filter::Text(|it, part| it.ends_with(part), text(part)?),
        ("contains", [part]) => Filter::Text(|it, part| it.contains(part), text(part)?),
        ("test", [pattern]) => {
            let mut builder = RegexBuilder::new(&text(pattern)?);
            let regex = builder
                .nest_limit(MAX_REGEX_NESTING)
                .size_limit(MAX_REGEX_BYTES)
                .build();
            Filter::Matches(regex.map_err(|_| "test has a pattern that is invalid or too large")?)
        }
        _ => return refuse(&format!("function {name}/{}", arguments.len())),
    })
}

fn constant(term: &Term<&str>) -> Result<Value, String> {
    let number = |text: &str| serde_json::from_str(text).or_else(|_| refuse("such number"));
    match term {
        Term::Num(digits) => number(digits),
        Term::Neg(inner) => match &**inner {
            Term::Num(digits) => number(&format!("-{digits}")),
            _ => refuse("arithmetic"),
        },
        Term::Str(None, parts) => {
            let piece = |part: &StrPart<&str, Term<&str>>| match part {
                StrPart::Str(text) => Ok(text.to_string()),
                StrPart::Char(c) => Ok(c.to_string()),
                StrPart::Term(_) => refuse("string interpolation"),
            };
            let text: Result<String, String> = parts.iter().map(piece).collect();
            text.map(Value::String)
        }
        Term::Arr(None) => Ok(Value::Array(Vec::new())),
        Term::Obj(fields) if fields.is_empty() => Ok(Value::Object(Default::default())),
        Term::Arr(_) | Term::Obj(_) => refuse("way to build arrays and objects"),
        _ => refuse("computed keys and arguments"),
    }
}
