//! The variables, files and environment of a Terraform.

use std::sync::Arc;

use api::terraform::{KeySelector, PodVariable, TerraformSpec};
use engine::Stall;
use engine::terraform::{CliConfig, Derived, File, Pairs, Place, Text, Values, Variable};
use manifest::{Digest, ObjectId};
use render::ConfigData;
use serde_json::{Map, Value, json};

use super::lower::TYPE_SUFFIX;
use super::template;
use crate::terraform::Settings;
use crate::terraform::shared::{config_id, confine, invalid, key_of, path_parts, refuse};

const NO_SUCH_INPUT: &str = "no entry of spec.readInputsFromSecrets has that name";

/// The later wins: `values`, `vars`, `varsFrom`.
pub fn values(id: &ObjectId, spec: &TerraformSpec) -> Result<Vec<Values>, Stall> {
    let mut values = Vec::new();
    if let Some(given) = &spec.values {
        values.push(templated(id, spec, json!({"values": given}))?);
    }
    let mut literal = Map::new();
    for (index, variable) in spec.vars.iter().enumerate() {
        // tofu-controller passes null for it, so reading it would change what was applied.
        let field = format!("vars[{index}].valueFrom");
        refuse(&[(&field, variable.value_from.is_some())], &[])?;
        literal.insert(
            variable.name.clone(),
            variable.value.clone().unwrap_or_default(),
        );
    }
    values.push(Values::Literal(literal));
    for (index, from) in spec.vars_from.iter().enumerate() {
        let keys = from.vars_keys.as_deref().unwrap_or_default();
        let keys = renames(&format!("spec.varsFrom[{index}].varsKeys"), keys)?;
        values.push(Values::Strings(Pairs::Keys {
            object: config_id(&from.kind, &id.namespace, &from.name),
            keys: (!keys.is_empty()).then_some(keys),
            prefix: String::new(),
            optional: from.optional,
        }));
    }
    Ok(values)
}

/// Each entry is `NAME` or `NAME:NEW_NAME`.
pub fn renames(field: &str, entries: &[String]) -> Result<Vec<(String, String)>, Stall> {
    let read = |entry: &String| match entry.split_once(':').unwrap_or((entry, entry)) {
        (old, new) if old.is_empty() || new.is_empty() || new.contains(':') => Err(invalid(
            format!("{field} has '{entry}'; write NAME or NAME:NEW_NAME"),
        )),
        (old, new) => Ok((old.to_owned(), new.to_owned())),
    };
    entries.iter().map(read).collect()
}

fn templated(id: &ObjectId, spec: &TerraformSpec, values: Value) -> Result<Values, Stall> {
    let in_values = |cause| format!("spec.values: {cause}");
    let inputs = &spec.read_inputs_from_secrets;
    if inputs.is_empty() {
        let plain = template::expand(&values, &|_| Err(NO_SUCH_INPUT));
        let plain = plain.map_err(|cause| invalid(in_values(cause)))?;
        return Ok(Values::Literal(
            plain.as_object().cloned().unwrap_or_default(),
        ));
    }
    // Finds a bad template now, and not only once the Secrets are there.
    template::expand(&values, &|_| Ok(String::new())).map_err(|cause| invalid(in_values(cause)))?;
    let aliases = Vec::from_iter(inputs.iter().map(|input| input.alias.clone()));
    let name = json!([values, aliases]).to_string();
    let make = move |secrets: &[Arc<ConfigData>]| {
        let look_up = |path: &[&str]| {
            let mut known = aliases.iter().zip(secrets).rev();
            let (_, secret) = (known.find(|(alias, _)| *alias == path[0])).ok_or(NO_SUCH_INPUT)?;
            input(secret, &path[1..])
        };
        let expanded = template::expand(&values, &look_up);
        expanded.map(|values| values.to_string()).map_err(in_values)
    };
    Ok(Values::Json(Text::Derived(Derived {
        id: Digest::of(name),
        reads: (inputs
            .iter()
            .map(|input| config_id("Secret", &id.namespace, &input.name)))
        .collect(),
        make: Arc::new(make),
    })))
}

/// A key with a type beside it holds JSON, as an output Secret has it.
fn input(secret: &ConfigData, path: &[&str]) -> Result<String, &'static str> {
    const COMPOUND: &str = "it is no string, number or bool";
    let (key, inside) = path.split_first().ok_or(COMPOUND)?;
    let bytes = secret.get(*key).ok_or("the Secret has no such key")?;
    let value: Value = match secret.contains_key(&format!("{key}{TYPE_SUFFIX}")) {
        true => serde_json::from_slice(bytes).map_err(|_| "it has a type, and is no JSON")?,
        false => String::from_utf8_lossy(bytes).into(),
    };
    match inside
        .iter()
        .try_fold(&value, |value, name| value.get(name))
    {
        None | Some(Value::Null) => Err("it has no value"),
        Some(Value::String(text)) => Ok(text.clone()),
        Some(Value::Array(_) | Value::Object(_)) => Err(COMPOUND),
        Some(scalar) => Ok(scalar.to_string()),
    }
}

/// They are named from the source's root, and the driver starts from `module`.
pub fn variable_files(spec: &TerraformSpec, module: &[&str]) -> Result<Vec<Variable>, Stall> {
    let file = |path: &String| {
        let parts = path_parts("spec.tfVarsFiles", path)?;
        let shared = module
            .iter()
            .zip(&parts)
            .take_while(|(a, b)| a == b)
            .count();
        let up = "../".repeat(module.len() - shared);
        Ok(Variable::Path(up + &parts[shared..].join("/")))
    };
    spec.tf_vars_files.iter().map(file).collect()
}

pub fn files(id: &ObjectId, spec: &TerraformSpec) -> Result<Vec<File>, Stall> {
    let mut files = Vec::new();
    for (index, mapping) in spec.file_mappings.iter().enumerate() {
        let field = format!("spec.fileMappings[{index}]");
        let (secret, path) = (&mapping.secret_ref, path_parts(&field, &mapping.path)?);
        let (Some(key), false) = (&secret.key, path.is_empty()) else {
            return Err(invalid(format!("{field} needs a path and secretRef.key")));
        };
        files.push(File {
            place: if mapping.location == "home" {
                Place::Home
            } else {
                Place::Root
            },
            path: path.join("/"),
            text: key_of(config_id("Secret", &id.namespace, &secret.name), key),
        });
    }
    Ok(files)
}

pub fn environment(id: &ObjectId, spec: &TerraformSpec) -> Result<Vec<Pairs>, Stall> {
    let pod = &spec.runner_pod_template.spec;
    let mut environment = Vec::new();
    for from in &pod.env_from {
        let objects = [
            ("ConfigMap", &from.config_map_ref),
            ("Secret", &from.secret_ref),
        ];
        environment.extend(objects.into_iter().filter_map(|(kind, selector)| {
            selector.as_ref().map(|selector| Pairs::Keys {
                object: config_id(kind, &id.namespace, &selector.name),
                keys: None,
                prefix: from.prefix.clone(),
                optional: selector.optional,
            })
        }));
    }
    for (index, variable) in pod.env.iter().enumerate() {
        environment.push(Pairs::One(
            variable.name.clone(),
            value_of(id, index, variable)?,
        ));
    }
    Ok(environment)
}

fn value_of(id: &ObjectId, index: usize, variable: &PodVariable) -> Result<Text, Stall> {
    let from = variable.value_from.clone().unwrap_or_default();
    let field = |name| format!("runnerPodTemplate.spec.env[{index}].valueFrom.{name}");
    refuse(
        &[
            (&field("fieldRef"), from.field_ref.is_some()),
            (
                &field("resourceFieldRef"),
                from.resource_field_ref.is_some(),
            ),
            (&field("fileKeyRef"), from.file_key_ref.is_some()),
        ],
        &[],
    )?;
    let key = |kind, selector: KeySelector| Text::Key {
        object: config_id(kind, &id.namespace, &selector.name),
        key: selector.key,
        optional: selector.optional,
    };
    Ok(match (from.secret_key_ref, from.config_map_key_ref) {
        (Some(selector), _) => key("Secret", selector),
        (None, Some(selector)) => key("ConfigMap", selector),
        (None, None) => Text::Literal(variable.value.clone()),
    })
}

pub fn cli_config(
    id: &ObjectId,
    spec: &TerraformSpec,
    settings: &Settings,
) -> Result<Option<CliConfig>, Stall> {
    let Some(secret) = &spec.cli_config_secret_ref else {
        return Ok(None);
    };
    let namespace = if secret.namespace.is_empty() {
        &*id.namespace
    } else {
        &secret.namespace
    };
    confine(id, "spec.cliConfigSecretRef", namespace, settings)?;
    Ok(Some(CliConfig::OnlyKeyOf(config_id(
        "Secret",
        namespace,
        &secret.name,
    ))))
}
