//! Runs a set's generators, and makes an Application of each set of parameters. No I/O but trees.

mod clusters;
mod combine;
mod git;
mod selector;
#[cfg(test)]
mod tests;

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use api::argo::{ApplicationSetSpec, Template};
use manifest::Tree;
pub use selector::Selector;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;

use super::status::{Failure, GENERATION_ERROR, RENDER_ERROR};
use super::template::{Params, Templates, plain_text, read_yaml};
use super::{application, rollout, settings};
use crate::argo::config::Config;
use crate::spec::unsupported;

const MAX_PARAMS: usize = 10_000;
const KINDS: [&str; 5] = ["list", "clusters", "git", "matrix", "merge"];

pub trait Repositories {
    /// `project` chooses the credentials, and `again` is how soon the set wants another look.
    fn tree(
        &self,
        url: &str,
        revision: &str,
        project: &str,
        again: Option<Duration>,
    ) -> Result<Arc<dyn Tree>, String>;
}

struct Run<'a> {
    spec: &'a ApplicationSetSpec,
    config: &'a Config,
    repositories: &'a dyn Repositories,
    templates: Templates,
    listings: RefCell<HashMap<(String, String), Rc<git::Listing>>>,
}

/// All of the set's Applications, or none.
pub fn generate(
    spec: &ApplicationSetSpec,
    config: &Config,
    repositories: &dyn Repositories,
) -> Result<Vec<Template>, Failure> {
    if let Some(message) = unsupported(&[], &spec.unknown).or_else(|| settings::refusal(config)) {
        return Err(Failure::new(GENERATION_ERROR, message));
    }
    rollout::check(spec).map_err(|why| Failure::new(GENERATION_ERROR, why))?;
    let templates = Templates::new(spec.go_template, &spec.go_template_options);
    let run = Run {
        spec,
        config,
        repositories,
        templates: templates.map_err(|why| Failure::new(RENDER_ERROR, why))?,
        listings: RefCell::default(),
    };
    let mut applications = Vec::new();
    for (index, entry) in spec.generators.iter().enumerate() {
        let failure =
            |why| Failure::new(GENERATION_ERROR, format!("spec.generators[{index}]: {why}"));
        for kind in kinds(entry).map_err(failure)? {
            let all = run
                .generate(entry, kind, &Params::new(), 0)
                .map_err(failure)?;
            (run.check_count(applications.len() + all.len())).map_err(failure)?;
            let template = application::template(&spec.template, &entry[kind]["template"]);
            for params in &all {
                let made = application::render(spec, &template, &run.templates, params);
                applications.push(made.map_err(|why| Failure::new(RENDER_ERROR, why))?);
            }
        }
    }
    Ok(applications)
}

/// The generators that one entry of a list of them holds.
fn kinds(entry: &Value) -> Result<Vec<&'static str>, String> {
    let fields = entry.as_object().into_iter().flatten();
    let mut named = fields.filter(|(key, value)| *key != "selector" && !value.is_null());
    if let Some((other, _)) = named.find(|(key, _)| !KINDS.contains(&key.as_str())) {
        return Err(format!(
            "this version of hawser does not support the generator {other}; it has {}",
            KINDS.join(", ")
        ));
    }
    let kinds = Vec::from_iter(KINDS.into_iter().filter(|kind| !entry[kind].is_null()));
    match kinds.is_empty() {
        true => Err("it names no generator; for all clusters write `clusters: {}`".to_owned()),
        false => Ok(kinds),
    }
}

impl Run<'_> {
    /// `outer` are the parameters of a matrix's first generator, for its second.
    fn generate(
        &self,
        entry: &Value,
        kind: &str,
        outer: &Params,
        depth: usize,
    ) -> Result<Vec<Params>, String> {
        let selector: Selector =
            read(&entry["selector"]).map_err(|why| format!("selector: {why}"))?;
        selector.check(false)?;
        let generate = || {
            let filled;
            let mut body = &entry[kind];
            if !outer.is_empty() {
                filled = combine::fill(&self.templates.with(outer), kind, body)?;
                body = &filled;
            }
            match kind {
                "list" => read::<List>(body)?.generate(self),
                "clusters" => read::<clusters::Clusters>(body)?.generate(self),
                "git" => read::<git::Git>(body)?.generate(self),
                _ if depth > 1 => Err("matrix and merge nest only once".to_owned()),
                "matrix" => read::<combine::Matrix>(body)?.generate(self, depth),
                _ => read::<combine::Merge>(body)?.generate(self, depth),
            }
        };
        let mut all = generate().map_err(|why| format!("{kind}: {why}"))?;
        self.check_count(all.len())?;
        if !selector.is_empty() {
            all.retain(|params| {
                let mut flat = BTreeMap::new();
                for (key, value) in params {
                    flatten(key, value, &mut |key, text| drop(flat.insert(key, text)));
                }
                selector.matches(&flat)
            });
        }
        Ok(all)
    }

    fn check_count(&self, count: usize) -> Result<(), String> {
        match count > MAX_PARAMS {
            true => Err(format!(
                "there are more than {MAX_PARAMS} sets of parameters"
            )),
            false => Ok(()),
        }
    }

    /// Adds a parameter in the shape that the set's syntax reads.
    fn add(&self, params: &mut Params, key: &str, value: Value) {
        let mut insert = |key, value| drop(params.insert(key, value));
        match self.templates.is_go() {
            true => insert(key.to_owned(), value),
            false => flatten(key, &value, &mut |key, text| insert(key, text.into())),
        }
    }

    /// A generator's `values` see its parameters, and not each other.
    fn add_values(
        &self,
        params: &mut Params,
        values: &BTreeMap<String, String>,
    ) -> Result<(), String> {
        if values.is_empty() {
            return Ok(());
        }
        let scope = self.templates.with(params);
        let render = |(key, text): (&String, &String)| Ok((key.clone(), scope.text(text)?.into()));
        let values: Result<Params, String> = values.iter().map(render).collect();
        self.add(params, "values", values?.into());
        Ok(())
    }

    /// A project that is itself a template gives only the credentials that belong to none.
    fn project_for_git(&self) -> Result<&str, String> {
        let name = match &*self.spec.template.spec.project {
            "" => "default",
            name => name,
        };
        match self.config.projects.get(name).map(|it| &**it) {
            _ if name.contains("{{") => Ok(""),
            None => Err(format!("the project {name} does not exist")),
            Some(Err(why)) => Err(format!("the project {name} cannot be read: {why}")),
            Some(Ok(it)) if it.signature_keys.is_empty() && it.source_integrity.is_none() => {
                Ok(name)
            }
            Some(Ok(_)) => Err(format!(
                "the project {name} has signatureKeys or sourceIntegrity, which this version of \
                 hawser does not support for a generator"
            )),
        }
    }
}

/// Null counts as absent, as it does in a field that the CRD describes.
fn read<T: DeserializeOwned>(body: &Value) -> Result<T, String> {
    let mut fields = match body {
        Value::Null => Params::new(),
        other => other.as_object().ok_or("it must be a mapping")?.clone(),
    };
    fields.retain(|_, value| !value.is_null());
    T::deserialize(Value::Object(fields)).map_err(|error| error.to_string())
}

fn flatten(key: &str, value: &Value, found: &mut dyn FnMut(String, String)) {
    match value {
        Value::Object(fields) => {
            (fields.iter()).for_each(|(name, it)| flatten(&format!("{key}.{name}"), it, found));
        }
        Value::Array(items) => (items.iter().enumerate())
            .for_each(|(index, it)| flatten(&format!("{key}.{index}"), it, found)),
        leaf => found(key.to_owned(), plain_text(leaf)),
    }
}

fn objects(list: Value) -> Result<Vec<Params>, String> {
    let read = serde_json::from_value::<Option<Vec<Option<Params>>>>(list);
    let all = read.map_err(|_| "it is no list of mappings")?;
    Ok(Vec::from_iter(
        all.into_iter().flatten().map(Option::unwrap_or_default),
    ))
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct List {
    elements: Vec<Params>,
    elements_yaml: String,
    #[serde(rename = "template")]
    _template: IgnoredAny,
}

impl List {
    fn generate(self, run: &Run) -> Result<Vec<Params>, String> {
        let mut all = Vec::new();
        for (index, element) in self.elements.into_iter().enumerate() {
            let mut params = Params::new();
            for (key, value) in element {
                let is_text = match value.as_object() {
                    Some(values) => key == "values" && values.values().all(Value::is_string),
                    None => key != "values" && value.is_string(),
                };
                if !is_text && !run.templates.is_go() {
                    return Err(format!(
                        "elements[{index}].{key}: without goTemplate, `values` must be a mapping \
                         of strings and every other field a string"
                    ));
                }
                run.add(&mut params, &key, value);
            }
            all.push(params);
        }
        let more = read_yaml(self.elements_yaml.as_bytes(), "elementsYaml")?;
        all.extend(objects(more).map_err(|why| format!("elementsYaml: {why}"))?);
        Ok(all)
    }
}
