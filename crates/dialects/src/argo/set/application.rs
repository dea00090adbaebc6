//! Makes one Application from a set's template and one set of parameters.

use std::collections::BTreeMap;

use api::argo::names::RESOURCES_FINALIZER;
use api::argo::{ApplicationSetSpec, ApplicationSpec, Kustomize, Template};
use serde::Deserialize;
use serde_json::{Value, json};

use super::template::{Params, Templates, read_yaml};

const DIRECTIVE: &str = "$patch";

/// A generator's own template, with the set's wherever that is empty.
pub fn template(of_set: &Template, of_generator: &Value) -> Value {
    fn fill(own: &mut Value, base: Value) {
        match (own, base) {
            (Value::Object(own), Value::Object(base)) => {
                for (key, value) in base {
                    if key != "valuesObject" || !own.contains_key(&key) {
                        fill(own.entry(key).or_insert(Value::Null), value);
                    }
                }
            }
            (own, base)
                if [json!(null), json!(""), json!(false), json!(0), json!([])].contains(own) =>
            {
                *own = base;
            }
            _ => {}
        }
    }
    let mut merged = of_generator.clone();
    fill(&mut merged, json!(of_set));
    merged
}

pub fn render(
    set: &ApplicationSetSpec,
    template: &Value,
    templates: &Templates,
    params: &Params,
) -> Result<Template, String> {
    let scope = templates.with(params);
    // Argo CD takes the template as it is for no parameters, and adds no finalizer.
    let rendered = match params.is_empty() {
        true => Ok(template.clone()),
        false => scope.value(template),
    };
    let mut made = (rendered.and_then(read)).map_err(|why| format!("spec.template: {why}"))?;
    let preserves = (set.sync_policy.as_ref()).is_some_and(|it| it.preserve_resources_on_deletion);
    if !preserves && !params.is_empty() && made.metadata.finalizers.is_empty() {
        made.metadata
            .finalizers
            .push(RESOURCES_FINALIZER.to_owned());
    }
    if let Some(text) = &set.template_patch {
        let patched = scope.text(text).and_then(|text| patched(&made, &text));
        made = patched.map_err(|why| format!("spec.templatePatch: {why}"))?;
    }
    made.metadata.namespace.clear();
    normalize(&mut made.spec);
    Ok(made)
}

fn read(application: Value) -> Result<Template, String> {
    let made = Template::deserialize(application).map_err(|error| error.to_string())?;
    let spec = &made.spec;
    let policy = spec.sync_policy.as_ref();
    let automated = policy.and_then(|it| it.automated.as_ref());
    let mut unknown = vec![
        ("spec", Some(&spec.unknown)),
        ("syncPolicy", policy.map(|it| &it.unknown)),
        ("automated", automated.map(|it| &it.unknown)),
    ];
    for source in spec.source.iter().chain(&spec.sources) {
        unknown.extend([
            ("source", Some(&source.unknown)),
            ("helm", source.helm.as_ref().map(|it| &it.unknown)),
            ("kustomize", source.kustomize.as_ref().map(|it| &it.unknown)),
            ("directory", source.directory.as_ref().map(|it| &it.unknown)),
        ]);
    }
    let first = |(place, fields): (&str, Option<&BTreeMap<String, Value>>)| {
        let name = fields?.keys().next()?;
        Some(format!(
            "this version of hawser does not support {place}.{name}"
        ))
    };
    match unknown.into_iter().find_map(first) {
        Some(why) => Err(why),
        None => Ok(made),
    }
}

/// A strategic merge patch, in which only finalizers are a list that merges. The project stays.
fn patched(application: &Template, text: &str) -> Result<Template, String> {
    let mut patch = match read_yaml(text.as_bytes(), "the rendered patch")? {
        Value::Null => json!({}),
        patch @ Value::Object(_) => patch,
        _ => return Err("it does not render to a mapping".to_owned()),
    };
    if let Some(Value::Array(added)) = patch.pointer_mut("/metadata/finalizers") {
        for finalizer in application.metadata.finalizers.iter().map(|it| json!(it)) {
            if !added.contains(&finalizer) {
                added.push(finalizer);
            }
        }
    }
    let mut merged = json!(application);
    merge(&mut merged, patch);
    let mut patched = read(merged)?;
    patched.spec.project.clone_from(&application.spec.project);
    Ok(patched)
}

fn merge(into: &mut Value, patch: Value) {
    let Value::Object(mut fields) = patch else {
        return *into = patch;
    };
    let directive = fields.shift_remove(DIRECTIVE).unwrap_or_default();
    if directive == "delete" {
        fields.clear();
    }
    let mut merged = match into.take() {
        Value::Object(kept) if directive.is_null() => kept,
        _ => Params::new(),
    };
    for (key, value) in fields {
        match value {
            Value::Null => drop(merged.shift_remove(&key)),
            value => merge(merged.entry(key).or_insert(Value::Null), value),
        }
    }
    *into = merged.into();
}

/// Drops what says nothing, as Argo CD does before it compares or writes a spec.
pub fn normalize(spec: &mut ApplicationSpec) {
    if spec.project.is_empty() {
        "default".clone_into(&mut spec.project);
    }
    spec.sync_policy.take_if(|it| *it == Default::default());
    let Some(source) = spec.source.as_mut().filter(|_| spec.sources.is_empty()) else {
        return;
    };
    source.helm.take_if(|it| *it == Default::default());
    source.directory.take_if(|it| *it == Default::default());
    source.kustomize.take_if(|it| {
        let without_switches = Kustomize {
            force_common_labels: false,
            force_common_annotations: false,
            common_annotations_envsubst: false,
            label_without_selector: false,
            label_include_templates: false,
            ..it.clone()
        };
        without_switches == Kustomize::default()
    });
}
