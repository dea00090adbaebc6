//! Label selectors, over a cluster's labels or over generated parameters.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use api::argo::MatchExpression;
use regex::Regex;
use serde::Deserialize;

const NAME: &str = "[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?";

static KEY: LazyLock<Regex> = LazyLock::new(|| whole(&format!("([-a-z0-9.]{{1,253}}/)?{NAME}")));
static LABEL_VALUE: LazyLock<Regex> = LazyLock::new(|| whole(&format!("({NAME})?")));

fn whole(pattern: &str) -> Regex {
    Regex::new(&format!("^{pattern}$")).expect("the pattern is ours")
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Selector {
    match_labels: BTreeMap<String, String>,
    match_expressions: Vec<MatchExpression>,
}

impl Selector {
    pub fn is_empty(&self) -> bool {
        self.match_labels.is_empty() && self.match_expressions.is_empty()
    }

    /// A selector that can match nothing would pass for one that happens not to.
    pub fn check(&self, is_over_labels: bool) -> Result<(), String> {
        let expressions = &self.match_expressions;
        let mut keys = (self.match_labels.keys()).chain(expressions.iter().map(|it| &it.key));
        if let Some(key) = keys.find(|key| !KEY.is_match(key)) {
            return Err(format!("selector: {key:?} is no valid key"));
        }
        let values = expressions.iter().flat_map(|it| &it.values);
        let mut values = self.match_labels.values().chain(values);
        if let Some(value) = values.find(|it| is_over_labels && !LABEL_VALUE.is_match(it)) {
            return Err(format!("selector: {value:?} is no valid label value"));
        }
        expressions.iter().try_for_each(|it| {
            let why = match (&*it.operator, it.values.is_empty()) {
                ("In" | "NotIn", false) | ("Exists" | "DoesNotExist", true) => return Ok(()),
                ("In" | "NotIn", true) => "needs values",
                ("Exists" | "DoesNotExist", false) => "takes no values",
                _ => "is not In, NotIn, Exists or DoesNotExist",
            };
            Err(format!("selector: the operator {:?} {why}", it.operator))
        })
    }

    pub fn matches(&self, labels: &BTreeMap<String, String>) -> bool {
        let holds = |it: &MatchExpression| {
            let value = labels.get(&it.key);
            let is_listed = value.is_some_and(|value| it.values.contains(value));
            match &*it.operator {
                "In" => is_listed,
                "NotIn" => !is_listed,
                "Exists" => value.is_some(),
                _ => value.is_none(),
            }
        };
        (self.match_labels.iter()).all(|(key, value)| labels.get(key) == Some(value))
            && self.match_expressions.iter().all(holds)
    }
}
