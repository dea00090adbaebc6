//! Judges objects as Argo CD does, with CEL in place of its Lua.
//!
//! In order: an object that is being deleted, a CEL rule in argocd-cm, a child Application, our own
//! units and Crossplane's kinds, and the listed kinds. Any other kind has no health.

pub mod child;
mod kinds;
mod rollout;
mod table;
#[cfg(test)]
mod tests;
mod workloads;

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use api::argo::names::is_application;
use api::flux::HealthCheckExpression;
use api::flux::names::{HELM_GROUP, KUSTOMIZE_GROUP};
use api::terraform::names::{INFRA_GROUP, is_workspace};
use engine::health::{self, Health, items, text};
use engine::{HealthRule, crossplane};
use manifest::{Digest, GroupKind, Hasher};
use serde_json::Value;

use super::config::Config;
use super::customizations::{self, Customization, name_of};
use crate::custom_health::CustomHealth;

/// On an Application: its parent waits for it.
pub const WAIT: &str = "hawser.dev/wait";
/// On an Application: it waits for the Applications that it delivers.
pub const WAIT_FOR_CHILDREN: &str = "hawser.dev/wait-for-children";

/// Not under `resource.customizations`, where Argo CD refuses a topic that it does not know.
const CEL_KEYS: &str = "hawser.health.";
pub const HOOK_FINALIZER: &str = "argocd.argoproj.io/hook-finalizer";

type Settings = BTreeMap<String, String>;

struct Rule {
    id: Digest,
    awaits_children: bool,
    custom: Vec<Custom>,
}

struct Custom {
    entry: Customization,
    /// Parsed when an object of the kind first shows up, since each Application makes a rule.
    parsed: OnceLock<Result<CustomHealth, String>>,
}

/// One rule for all kinds.
pub fn rule(config: &Config, awaits_children: bool) -> Arc<dyn HealthRule> {
    Arc::new(Rule::new(&config.settings, awaits_children))
}

/// Names the Lua scripts that would have judged these kinds, and the CEL rules that cannot.
pub fn warnings(config: &Config, kinds: &[GroupKind]) -> Vec<String> {
    warnings_in(&config.settings, kinds)
}

fn warnings_in(settings: &Settings, kinds: &[GroupKind]) -> Vec<String> {
    let scripts = match lua_scripts(settings) {
        Ok(scripts) => scripts,
        Err(fault) => return vec![fault],
    };
    let rule = Rule::new(settings, false);
    let warn = |kind: &GroupKind| {
        if let Some(custom) = rule.custom_for(kind) {
            return custom.parsed().as_ref().err().cloned();
        }
        // The script for Applications is the well-known way to ask for the rule that we have.
        let script = (scripts.iter()).find(|it| it.covers(kind) && !is_application(kind))?;
        Some(format!(
            "argocd-cm: hawser does not run the Lua in {}, so {} has its built-in health, if any; \
             write the rule in CEL under {CEL_KEYS}{}",
            script.key,
            kind.kind,
            name_of(kind).replace('/', "_"),
        ))
    };
    let mut warnings: Vec<String> = kinds.iter().filter_map(warn).collect();
    warnings.sort();
    warnings.dedup();
    warnings
}

fn lua_scripts(settings: &Settings) -> Result<Vec<Customization>, String> {
    customizations::on(settings, "health", "health.lua")
}

impl Rule {
    fn new(settings: &Settings, awaits_children: bool) -> Self {
        let scripts = lua_scripts(settings).unwrap_or_default();
        let awaits_children =
            awaits_children || (scripts.iter()).any(|it| it.kinds == "argoproj.io/Application");
        let entries = customizations::under(settings, CEL_KEYS);
        let mut id = Hasher::default();
        id.part("argo-cd").part([u8::from(awaits_children)]);
        for entry in &entries {
            id.part(&entry.key).part(&entry.text);
        }
        let unparsed = |entry| Custom {
            entry,
            parsed: OnceLock::new(),
        };
        Self {
            id: id.finish(),
            awaits_children,
            custom: entries.into_iter().map(unparsed).collect(),
        }
    }

    /// A key for the kind wins over one for its whole group.
    fn custom_for(&self, kind: &GroupKind) -> Option<&Custom> {
        if self.custom.is_empty() {
            return None;
        }
        let named = |name: &str| self.custom.iter().find(|it| it.entry.kinds == name);
        named(&name_of(kind)).or_else(|| named(&kind.group))
    }
}

impl Custom {
    fn parsed(&self) -> &Result<CustomHealth, String> {
        self.parsed.get_or_init(|| {
            let fault = |cause: &str| format!("argocd-cm: {}: {cause}", self.entry.key);
            let mut check = HealthCheckExpression::default();
            for (field, value) in self.entry.document()?.as_object().into_iter().flatten() {
                let expression = value.as_str().map_or_else(|| value.to_string(), Into::into);
                match &**field {
                    "current" => check.current = expression,
                    "inProgress" => check.in_progress = Some(expression),
                    "failed" => check.failed = Some(expression),
                    _ => {
                        return Err(fault(&format!(
                            "{field} is not current, inProgress or failed"
                        )));
                    }
                }
            }
            if check.current.is_empty() {
                return Err(fault("it needs an expression under current"));
            }
            CustomHealth::parse(&check).map_err(|cause| fault(&cause))
        })
    }
}

impl HealthRule for Rule {
    fn id(&self) -> Digest {
        self.id
    }

    fn assess(&self, object: &Value) -> Health {
        let (kind, _) = GroupKind::with_version(text(&object["apiVersion"]), text(&object["kind"]));
        if is_leaving(object, &kind) {
            return Health::Progressing("it is being deleted".into());
        }
        if let Some(custom) = self.custom_for(&kind) {
            return match custom.parsed() {
                Ok(rule) => rule.assess(object),
                Err(fault) => Health::Unknown(fault.as_str().into()),
            };
        }
        if is_application(&kind) {
            let awaited = self.awaits_children || object["metadata"]["annotations"][WAIT] == "true";
            return if awaited {
                child::assess(object)
            } else {
                Health::Unjudged
            };
        }
        if is_workspace(&kind) {
            return crate::terraform::workspace_health(object);
        }
        if is_unit(&kind) {
            return health::assess(object);
        }
        kinds::assess(&kind.group, &kind.kind, object)
            .or_else(|| crossplane::assess(object))
            .unwrap_or(Health::Unjudged)
    }
}

/// A hook that is being removed keeps its result, and so does a Job whose time to live ran out.
fn is_leaving(object: &Value, kind: &GroupKind) -> bool {
    let metadata = &object["metadata"];
    let expired = || {
        let ended = |name: &&str| health::condition(object, name, "True").is_some();
        kind.is("batch", "Job")
            && !object["spec"]["ttlSecondsAfterFinished"].is_null()
            && ["Complete", "Failed"].iter().any(ended)
    };
    !metadata["deletionTimestamp"].is_null()
        && !items(&metadata["finalizers"]).any(|name| name == HOOK_FINALIZER)
        && !expired()
}

fn is_unit(kind: &GroupKind) -> bool {
    kind.is(KUSTOMIZE_GROUP, "Kustomization")
        || kind.is(HELM_GROUP, "HelmRelease")
        || kind.is(INFRA_GROUP, "Terraform")
}
