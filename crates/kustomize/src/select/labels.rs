//! Kubernetes label selectors, such as `app=web,tier in (a,b),!canary`.

use manifest::Diagnostic;
use manifest::yaml::Node;

use crate::Result;

pub struct LabelSelector(Vec<(String, Test)>);

enum Test {
    Present,
    Absent,
    In(Vec<String>),
    NotIn(Vec<String>),
    Above(i64),
    Below(i64),
}

const SYMBOLS: [char; 7] = ['=', '!', '(', ')', ',', '<', '>'];

impl LabelSelector {
    pub fn parse(text: &str) -> Result<Self> {
        requirements(&tokens(text)).map(Self).ok_or_else(|| {
            Diagnostic::new(format!("'{text}' is not a valid selector"))
                .hint("keys and values must be valid in a label, as in app=web,tier in (a,b)")
        })
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn matches(&self, pairs: Option<&Node>) -> bool {
        self.0.iter().all(|(key, test)| {
            let value = pairs.and_then(|pairs| pairs.get(key)).map(Node::text);
            let among =
                |values: &[String]| values.iter().any(|known| Some(known.as_str()) == value);
            let number = || value?.parse::<i64>().ok();
            match test {
                Test::Present => value.is_some(),
                Test::Absent => value.is_none(),
                Test::In(values) => among(values),
                Test::NotIn(values) => !among(values),
                Test::Above(bound) => number().is_some_and(|number| number > *bound),
                Test::Below(bound) => number().is_some_and(|number| number < *bound),
            }
        })
    }
}

fn tokens(text: &str) -> Vec<&str> {
    let mut tokens = Vec::new();
    for mut rest in text.split_ascii_whitespace() {
        while !rest.is_empty() {
            let length = match rest.find(SYMBOLS) {
                Some(0) if rest.starts_with("==") || rest.starts_with("!=") => 2,
                Some(at) => at.max(1),
                None => rest.len(),
            };
            tokens.push(&rest[..length]);
            rest = &rest[length..];
        }
    }
    tokens
}

fn requirements(tokens: &[&str]) -> Option<Vec<(String, Test)>> {
    if tokens.is_empty() {
        return Some(Vec::new());
    }
    let mut in_set = false;
    let parts = tokens.split(|token| {
        in_set = (in_set || *token == "(") && *token != ")";
        *token == "," && !in_set
    });
    parts.map(requirement).collect()
}

fn requirement(tokens: &[&str]) -> Option<(String, Test)> {
    let value = |tokens: &[&str]| match tokens {
        [] => Some(String::new()),
        [value] if is_name(value) => Some((*value).to_owned()),
        _ => None,
    };
    let set = |tokens: &[&str]| {
        tokens
            .split(|token| *token == ",")
            .map(value)
            .collect::<Option<_>>()
    };
    let (key, test) = match tokens {
        [key] => (key, Test::Present),
        ["!", key] => (key, Test::Absent),
        [key, "=" | "==", rest @ ..] => (key, Test::In(vec![value(rest)?])),
        [key, "!=", rest @ ..] => (key, Test::NotIn(vec![value(rest)?])),
        [key, "in", "(", rest @ .., ")"] => (key, Test::In(set(rest)?)),
        [key, "notin", "(", rest @ .., ")"] => (key, Test::NotIn(set(rest)?)),
        [key, ">", rest @ ..] => (key, Test::Above(value(rest)?.parse().ok()?)),
        [key, "<", rest @ ..] => (key, Test::Below(value(rest)?.parse().ok()?)),
        _ => return None,
    };
    let valid = match key.split_once('/') {
        Some((domain, name)) => is_domain(domain) && is_name(name),
        None => is_name(key),
    };
    valid.then(|| ((*key).to_owned(), test))
}

fn is_word(text: &str, is_letter: fn(char) -> bool, joiners: &str) -> bool {
    text.starts_with(is_letter)
        && text.ends_with(is_letter)
        && text.chars().all(|c| is_letter(c) || joiners.contains(c))
}

fn is_name(text: &str) -> bool {
    text.len() <= 63 && is_word(text, |c| c.is_ascii_alphanumeric(), "-_.")
}

fn is_domain(text: &str) -> bool {
    text.len() <= 253
        && text
            .split('.')
            .all(|part| is_word(part, |c| matches!(c, 'a'..='z' | '0'..='9'), "-"))
}
