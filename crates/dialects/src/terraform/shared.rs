//! What both dialects do alike when they lower a resource, and when they read its status.

use std::collections::BTreeMap;
use std::sync::Arc;

use api::annotations::FORCE_UNLOCK;
use engine::terraform::{Program, Record, Text, Workspace};
use engine::{Conventions, Stall, Unit, Work};
use manifest::{GroupKind, ObjectId};
use serde_json::Value;

use super::Settings;
use crate::spec::{INVALID_SPEC, UNSUPPORTED_FIELD, unsupported};
use crate::units::bare;

pub const FIELD_MANAGER: &str = "hawser";

/// With half a spec we could destroy the wrong thing, so every stall stops a teardown too.
pub fn stall(reason: &'static str, message: impl Into<String>) -> Stall {
    Stall::new(reason, message).with_unknown_target(true)
}

pub fn invalid(message: impl Into<String>) -> Stall {
    stall(INVALID_SPEC, message)
}

/// For what only a trusted namespace may do.
pub fn denied(what: impl std::fmt::Display, namespace: &str) -> Stall {
    let advice =
        format!("the controller needs --terraform-trusted-namespaces={namespace} for that");
    stall("AccessDenied", format!("{what}; {advice}"))
}

/// Lets a resource name another namespace in `field` only if its own is trusted.
pub fn confine(id: &ObjectId, field: &str, named: &str, settings: &Settings) -> Result<(), Stall> {
    if ["", &id.namespace].contains(&named) || settings.trusts(&id.namespace) {
        return Ok(());
    }
    Err(denied(
        format_args!("{field} names another namespace"),
        &id.namespace,
    ))
}

/// `unknown` has each place below the spec, such as `forProvider.`, with its unknown fields.
pub fn refuse(
    fields: &[(&str, bool)],
    unknown: &[(&str, &BTreeMap<String, Value>)],
) -> Result<(), Stall> {
    let unknown = unknown.iter().flat_map(|(place, fields)| {
        (fields.keys()).map(move |name| (format!("{place}{name}"), Value::Null))
    });
    match unsupported(fields, &unknown.collect()) {
        Some(message) => Err(stall(UNSUPPORTED_FIELD, message)),
        None => Ok(()),
    }
}

pub fn annotation<'a>(object: &'a Value, key: &str) -> Option<&'a str> {
    let value = object["metadata"]["annotations"][key].as_str();
    value.filter(|text| !text.is_empty())
}

pub fn program(object: &Value) -> Result<Program, Stall> {
    let annotations = serde_json::from_value(object["metadata"]["annotations"].clone());
    Program::from_annotations(&annotations.unwrap_or_default()).map_err(invalid)
}

/// Adds what hawser's own annotations say. A stalled unit has an empty workspace, which still says
/// whether it `was_applied`: its deletion must not give up resources in silence.
pub fn unit(
    id: &ObjectId,
    object: &Value,
    conventions: &Arc<Conventions>,
    workspace: Result<Workspace, Stall>,
    was_applied: bool,
) -> Unit {
    let workspace = workspace.and_then(|mut workspace| {
        workspace.program = program(object)?;
        if let Some(lock) = annotation(object, FORCE_UNLOCK) {
            workspace.state.unlock = Some(lock.to_owned());
        }
        Ok(workspace)
    });
    let own_stall = workspace.as_ref().err().cloned();
    let mut workspace = workspace.unwrap_or_default();
    workspace.state.expected = was_applied;
    let work = Work::Terraform(Arc::new(workspace));
    let mut unit = bare(id, object, conventions, work);
    let of_metadata = unit.stall.take().map(|it| stall(it.reason, it.message));
    unit.stall = own_stall.or(of_metadata);
    unit
}

/// `kind` is Secret or ConfigMap.
pub fn config_id(kind: &str, namespace: &str, name: &str) -> ObjectId {
    ObjectId::new(GroupKind::new("", kind), namespace, name)
}

pub fn key_of(object: ObjectId, key: &str) -> Text {
    Text::Key {
        object,
        key: key.to_owned(),
        optional: false,
    }
}

/// The names in a path that stays inside its root, with `..` resolved.
pub fn path_parts<'a>(field: &str, path: &'a str) -> Result<Vec<&'a str>, Stall> {
    let mut parts = Vec::new();
    for part in path.split('/') {
        match part {
            "" | "." => {}
            ".." if parts.pop().is_some() => {}
            ".." => {
                return Err(invalid(format!(
                    "{field} is '{path}', which leaves its root"
                )));
            }
            name => parts.push(name),
        }
    }
    Ok(parts)
}

pub fn addresses(record: &Record) -> Vec<String> {
    let resources = record.resources.iter();
    resources.map(|resource| resource.address.clone()).collect()
}

#[cfg(test)]
pub mod sample {
    use engine::terraform::Pairs;
    use engine::{Outcome, Report};
    use serde_json::json;

    use super::*;

    pub fn work(unit: &Unit) -> &Workspace {
        assert_eq!(unit.stall, None);
        match &unit.work {
            Work::Terraform(workspace) => workspace,
            _ => unreachable!(),
        }
    }

    pub fn merged(mut base: Value, extra: Value) -> Value {
        match (base.as_object_mut(), extra) {
            (Some(fields), Value::Object(extra)) => {
                for (key, value) in extra {
                    let field = fields.entry(key).or_insert(json!(null));
                    *field = merged(field.take(), value);
                }
                base
            }
            (_, extra) => extra,
        }
    }

    pub fn shown(text: &Text) -> String {
        match text {
            Text::Literal(text) => text.clone(),
            Text::Key { object, key, .. } => format!("{object}:{key}"),
            Text::Derived(derived) => (derived.make)(&[]).unwrap_or_else(|error| error),
        }
    }

    pub fn shown_pairs(pairs: &Pairs) -> String {
        match pairs {
            Pairs::One(name, text) => format!("{name}={}", shown(text)),
            Pairs::Keys {
                object,
                keys,
                prefix,
                ..
            } => format!("{prefix}{object}:{keys:?}"),
        }
    }

    pub fn report(outcome: Outcome, record: Record) -> Report {
        Report {
            generation: 2,
            request: None,
            outcome,
            revision: Some("main@sha1:abc".into()),
            origin: None,
            delivery: None,
            inventory: Arc::default(),
            notices: Vec::new(),
            release: None,
            sync: None,
            terraform: Some(Box::new(record)),
        }
    }

    pub fn conditions(list: &[api::Condition]) -> String {
        let line = |it: &api::Condition| format!("{}={}/{}", it.type_, it.status, it.reason);
        let mut lines = Vec::from_iter(list.iter().map(line));
        lines.sort();
        lines.join(" ")
    }
}
