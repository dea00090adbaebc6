//! `vars`: copies a field of one object to each `$(NAME)` in certain fields of the others.

use std::collections::BTreeMap;

use manifest::yaml::{Node, Scalar, Style, Tag, Text, format_float};
use manifest::{Diagnostic, Location};

use super::path;
use crate::accumulate::Build;
use crate::edit::{Echoes, mismatch, string};
use crate::fields::FieldSpec;
use crate::id::or_default;
use crate::limits::Budget;
use crate::resource::Resource;
use crate::resources::Resources;
use crate::spec::Var;
use crate::{Result, fail};

/// For each name, the path of its field and where it is declared.
#[derive(Default)]
pub struct Vars(BTreeMap<String, (String, Location)>);

struct Value {
    /// Stands for a field that is only `$(NAME)`.
    whole: Scalar,
    inside_text: Text,
    used: bool,
}

impl Vars {
    pub fn declare(&mut self, var: &Var, place: Location, resources: &mut Resources) -> Result<()> {
        let object = &var.objref;
        let (group, version) = match object.api_version.split('/').collect::<Vec<_>>()[..] {
            [group, version] => (group, version),
            [version] if !version.is_empty() => (object.group.as_str(), version),
            _ => (object.group.as_str(), object.version.as_str()),
        };
        let found = resources.find(&object.name, |key| {
            (key.group, key.version, key.kind) == (group, version, &object.kind)
                && (object.namespace.is_empty() || key.scope == or_default(&object.namespace))
        });
        match found[..] {
            [] => {}
            [at] => resources.edit(at, |resource| {
                resource.vars.push(var.name.clone());
                Ok(())
            })?,
            _ => {
                return fail(format!(
                    "the var {} matches several objects: {}",
                    var.name,
                    resources.describe(&found)
                ));
            }
        }
        let path = if var.fieldref.field_path.is_empty() {
            "metadata.name"
        } else {
            &var.fieldref.field_path
        };
        self.insert(var.name.clone(), (path.to_owned(), place))
    }

    pub fn append(&mut self, other: Self) -> Result<()> {
        other
            .0
            .into_iter()
            .try_for_each(|(name, var)| self.insert(name, var))
    }

    fn insert(&mut self, name: String, var: (String, Location)) -> Result<()> {
        match self.0.get(&name) {
            Some((_, first)) => Err(Diagnostic::new(format!(
                "the var {name} is declared already, at {first}"
            ))
            .at(var.1)),
            None => {
                self.0.insert(name, var);
                Ok(())
            }
        }
    }

    pub fn substitute(
        &self,
        resources: &mut Resources,
        specs: &[FieldSpec],
        build: &mut Build,
    ) -> Result<()> {
        if self.0.is_empty() {
            return Ok(());
        }
        let mut sources = BTreeMap::new();
        for (_, resource) in resources.iter() {
            for name in &resource.vars {
                sources.entry(name).or_insert(resource);
            }
        }
        let mut values = BTreeMap::new();
        for (name, (path, place)) in &self.0 {
            let value = match sources.get(name) {
                Some(resource) => read(resource, path).map_err(|error| error.about(&resource.id)),
                None => Err(Diagnostic::new(format!("the var {name} names no object"))
                    .hint("check the apiVersion, kind and name under objref")),
            };
            values.extend(
                value
                    .map_err(|error| error.at(place.clone()))?
                    .map(|value| (name.as_str(), value)),
            );
        }
        resources.edit_all(
            |Resource {
                 node, id, echoes, ..
             }| {
                for spec in specs.iter().filter(|spec| spec.applies_to(id.key())) {
                    spec.update(node, None, &mut |place| {
                        expand_in(place, &mut values, echoes, &mut build.budget)
                    })?;
                }
                Ok(())
            },
        )?;
        for (name, (_, place)) in self
            .0
            .iter()
            .filter(|(name, _)| values.get(name.as_str()).is_none_or(|value| !value.used))
        {
            build.warn(Diagnostic::new(format!("the var {name} is never used")).at(place.clone()));
        }
        Ok(())
    }
}

/// `None` for a mapping or a list, which is not substituted.
fn read(resource: &Resource, field_path: &str) -> Result<Option<Value>> {
    let mut steps = Vec::new();
    for step in path::split(field_path) {
        let indexed = step
            .strip_suffix(']')
            .and_then(|rest| rest.rsplit_once('['));
        match indexed
            .filter(|(_, index)| !index.is_empty() && index.bytes().all(|b| b.is_ascii_digit()))
        {
            Some((key, index)) => steps.extend([key, index].map(str::to_owned)),
            None => steps.push(step),
        }
    }
    let scalar = match path::lookup(&resource.node, &steps)? {
        Some(Node::Scalar(scalar)) => scalar,
        Some(_) => return Ok(None),
        None => return fail(format!("there is no field {field_path}")),
    };
    let text = scalar.text.as_str();
    let typed = match scalar.tag {
        Tag::Int => text
            .parse::<i64>()
            .ok()
            .map(|number| (number.to_string(), number.to_string())),
        Tag::Float => text
            .parse::<f64>()
            .ok()
            .map(|number| (number.to_string(), format_float(number))),
        Tag::Bool => text
            .to_lowercase()
            .parse::<bool>()
            .ok()
            .map(|value| (value.to_string(), value.to_string())),
        _ => {
            return Ok(Some(Value {
                whole: string(scalar.text.clone()),
                inside_text: scalar.text.clone(),
                used: false,
            }));
        }
    };
    match typed {
        Some((whole, inside)) => Ok(Some(Value {
            whole: Scalar::new(whole, scalar.tag),
            inside_text: inside.into(),
            used: false,
        })),
        None => fail(format!("{field_path} must be written in plain decimal")),
    }
}

fn is_string(scalar: &Scalar) -> bool {
    matches!(scalar.tag, Tag::Str | Tag::Unset)
}

fn expand_in(
    place: &mut Node,
    values: &mut BTreeMap<&str, Value>,
    echoes: &mut Echoes,
    budget: &mut Budget,
) -> Result<()> {
    let mut expand_one = |node: &mut Node| match node {
        Node::Scalar(scalar) if is_string(scalar) => {
            let new = expand(&scalar.text, values, budget)?;
            let changed = new.text != scalar.text;
            (scalar.text, scalar.tag, scalar.style, scalar.tagged) =
                (new.text, new.tag, Style::Plain, false);
            if changed {
                echoes.note(scalar);
            }
            Ok(())
        }
        _ => Ok(()),
    };
    match place {
        Node::Scalar(_) => expand_one(place),
        Node::Seq(seq) => seq.items_mut().iter_mut().try_for_each(|item| {
            match item.as_scalar().is_some_and(is_string) {
                true => expand_one(item),
                false => Err(mismatch("a string", item).hint("with vars, put each item in quotes")),
            }
        }),
        Node::Map(map) => {
            map.entries_mut()
                .iter_mut()
                .try_for_each(|(key, value)| match is_string(key) {
                    true => expand_one(value),
                    false => fail(format!("the key {} is not a string", key.text)),
                })
        }
    }
}

/// `$$` stands for `$`. An unknown name stays as it is.
fn expand(text: &Text, values: &mut BTreeMap<&str, Value>, budget: &mut Budget) -> Result<Scalar> {
    if !text.contains('$') {
        return Ok(string(text.clone()));
    }
    let mut out = String::new();
    let mut rest = text.as_str();
    // Or each of many `$(` that are never closed would search to the end.
    let unclosed = text.len() - text.rfind(')').map_or(0, |at| at + 1);
    while let Some((before, after)) = rest.split_once('$') {
        out.push_str(before);
        let Some((name, tail)) = after
            .strip_prefix('(')
            .filter(|inner| inner.len() > unclosed)
            .and_then(|inner| inner.split_once(')'))
        else {
            out.push('$');
            rest = after.strip_prefix('$').unwrap_or(after);
            continue;
        };
        match values.get_mut(name) {
            Some(value) => {
                value.used = true;
                budget.copy_text(value.inside_text.len())?;
                if name.len() + 3 == text.len() {
                    return Ok(value.whole.clone());
                }
                out.push_str(&value.inside_text);
            }
            None => out.extend(["$(", name, ")"]),
        }
        rest = tail;
    }
    Ok(string(out + rest))
}
