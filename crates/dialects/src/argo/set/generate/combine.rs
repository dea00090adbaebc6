//! The generators `matrix` and `merge`, which combine the parameters of others.

use std::collections::HashMap;

use manifest::values::merge_fields;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::{KINDS, Params, Run, kinds};
use crate::argo::set::template::{Scope, plain_text};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Matrix {
    generators: Vec<Value>,
    #[serde(rename = "template")]
    _template: IgnoredAny,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Merge {
    generators: Vec<Value>,
    merge_keys: Vec<String>,
    #[serde(rename = "template")]
    _template: IgnoredAny,
}

fn child(
    run: &Run,
    (index, entry): (usize, &Value),
    outer: &Params,
    depth: usize,
) -> Result<Vec<Params>, String> {
    let generated = kinds(entry).and_then(|kinds| match kinds[..] {
        [kind] => run.generate(entry, kind, outer, depth + 1),
        _ => Err("it holds more than one generator".to_owned()),
    });
    generated.map_err(|why| format!("generators[{index}]: {why}"))
}

impl Matrix {
    pub fn generate(&self, run: &Run, depth: usize) -> Result<Vec<Params>, String> {
        let [first, second] = &self.generators[..] else {
            return Err(format!(
                "it needs 2 generators, not {}",
                self.generators.len()
            ));
        };
        // One that we lack is named even while the first gives nothing.
        kinds(second).map_err(|why| format!("generators[1]: {why}"))?;
        let mut all = Vec::new();
        for outer in child(run, (0, first), &Params::new(), depth)? {
            let inner = child(run, (1, second), &outer, depth)?;
            run.check_count(all.len() + inner.len())?;
            for mut params in inner {
                match run.templates.is_go() {
                    true => merge_fields(&mut params, &outer),
                    false => params = union(&outer, &params)?,
                }
                all.push(params);
            }
        }
        Ok(all)
    }
}

fn union(first: &Params, second: &Params) -> Result<Params, String> {
    let mut both = Params::new();
    for (key, value) in first.iter().chain(second) {
        let text = Value::from(plain_text(value));
        if (both.insert(key.clone(), text.clone())).is_some_and(|earlier| earlier != text) {
            return Err(format!(
                "both generators give the parameter {key}, with different values; for two of git, \
                 set pathParamPrefix"
            ));
        }
    }
    Ok(both)
}

impl Merge {
    pub fn generate(&self, run: &Run, depth: usize) -> Result<Vec<Params>, String> {
        if self.generators.len() < 2 || self.merge_keys.is_empty() {
            return Err("it needs mergeKeys, and at least 2 generators".to_owned());
        }
        let (mut merged, mut places) = (Vec::new(), HashMap::new());
        for (index, entry) in self.generators.iter().enumerate() {
            let all = child(run, (index, entry), &Params::new(), depth)?;
            let keys = self.places(&all);
            let keys = keys.map_err(|why| format!("generators[{index}]: {why}"))?;
            if index == 0 {
                (merged, places) = (all, keys);
                continue;
            }
            for (key, from) in keys {
                match places.get(&key) {
                    Some(&to) if run.templates.is_go() => merge_fields(&mut merged[to], &all[from]),
                    Some(&to) => merged[to].extend(all[from].clone()),
                    None => {}
                }
            }
        }
        Ok(merged)
    }

    /// Where in `all` each value of the merge keys is.
    fn places(&self, all: &[Params]) -> Result<HashMap<String, usize>, String> {
        let mut places = HashMap::new();
        for (index, params) in all.iter().enumerate() {
            let pairs = (self.merge_keys.iter()).map(|key| (key, json!(params.get(key))));
            let mut key = Value::from_iter(pairs);
            key.sort_all_objects();
            if places.insert(key.to_string(), index).is_some() {
                return Err(format!(
                    "two sets of parameters have the same mergeKeys, {key}"
                ));
            }
        }
        Ok(places)
    }
}

/// Renders the second generator of a matrix with the parameters of the first. Its `values` may
/// name its own parameters instead, and then wait for them.
pub fn fill(scope: &Scope, kind: &str, body: &Value) -> Result<Value, String> {
    map_fields(body, |field, value| match (kind, field, value) {
        ("clusters" | "git", "values", _) => map_fields(value, |_, value| match value {
            Value::String(text) => Ok(scope.text_if_known(text)?.into()),
            other => Ok(other.clone()),
        }),
        ("matrix" | "merge", "generators", Value::Array(entries)) => {
            let fill_field = |field: &str, value: &Value| match KINDS.contains(&field) {
                true => fill(scope, field, value),
                false => scope.value(value),
            };
            (entries.iter().map(|entry| map_fields(entry, fill_field))).collect()
        }
        _ => scope.value(value),
    })
}

fn map_fields(
    object: &Value,
    change: impl Fn(&str, &Value) -> Result<Value, String>,
) -> Result<Value, String> {
    let Value::Object(fields) = object else {
        return Ok(object.clone());
    };
    (fields
        .iter()
        .map(|(key, value)| Ok((key, change(key, value)?))))
    .collect()
}
