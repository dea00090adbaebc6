//! Turns `ignoreDifferences`, an Application's own and argocd-cm's, into JSON pointers.

mod jq;
mod managers;
mod place;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use api::argo::IgnoreDifferences;
use manifest::{Digest, Hasher, ObjectId};
use serde::Deserialize;
use serde_json::Value;

use super::config::Config;
use super::{customizations, glob};

pub struct Rules {
    rules: Vec<Rule>,
    digest: Digest,
}

struct Rule {
    entry: IgnoreDifferences,
    programs: Vec<jq::Program>,
}

impl Rules {
    /// The error names the entry at fault.
    pub fn new(own: &[IgnoreDifferences], config: &Config) -> Result<Self, String> {
        Self::read(own, &config.settings)
    }

    fn read(
        own: &[IgnoreDifferences],
        settings: &BTreeMap<String, String>,
    ) -> Result<Self, String> {
        let mut rules = Vec::new();
        for (index, entry) in own.iter().enumerate() {
            let rule = Rule::new(entry.clone());
            rules.push(rule.map_err(|cause| format!("spec.ignoreDifferences[{index}].{cause}"))?);
        }
        for shared in customizations::on(settings, "ignoreDifferences", "ignoreDifferences")? {
            let mut fields = shared.document()?;
            let (group, kind) = shared.kinds.split_once('/').unwrap_or(("", &shared.kinds));
            fields["group"] = group.into();
            fields["kind"] = kind.into();
            let entry = IgnoreDifferences::deserialize(fields).map_err(|error| error.to_string());
            let rule = entry.and_then(Rule::new);
            rules.push(rule.map_err(|cause| format!("argocd-cm: {}: {cause}", shared.key))?);
        }
        let mut digest = Hasher::default();
        for rule in &rules {
            digest.part(serde_json::to_vec(&rule.entry).unwrap_or_default());
        }
        let digest = digest.finish();
        Ok(Self { rules, digest })
    }

    pub fn covers(&self, id: &ObjectId) -> bool {
        self.rules.iter().any(|rule| rule.covers(id))
    }

    /// The fields to leave as they are. Those from jq and managers count list items in `desired`.
    pub fn pointers(&self, id: &ObjectId, desired: &Value, live: &Value) -> Vec<String> {
        let mut pointers = BTreeSet::new();
        for Rule { entry, programs } in self.rules.iter().filter(|rule| rule.covers(id)) {
            let mut places = managers::places(&entry.managed_fields_managers, desired, live);
            for program in programs {
                let present = |object| {
                    let mut places = program.places(object);
                    places.retain(|it| !it.is_empty() && !place::at(object, it).is_null());
                    places
                };
                places.extend(present(desired));
                places.extend(place::in_desired(present(live), desired, live));
            }
            pointers.extend(places.iter().map(|it| place::pointer(it)));
            let usable = entry.json_pointers.iter().filter(|it| it.starts_with('/'));
            pointers.extend(usable.cloned());
        }
        pointers.into_iter().collect()
    }

    /// Equal for rules that ignore alike.
    pub fn digest(&self) -> Digest {
        self.digest
    }
}

impl Rule {
    fn new(entry: IgnoreDifferences) -> Result<Self, String> {
        let parse = |(index, text): (usize, &String)| {
            jq::Program::parse(text).map_err(|cause| format!("jqPathExpressions[{index}]: {cause}"))
        };
        let programs = entry.jq_path_expressions.iter().enumerate().map(parse);
        let programs = programs.collect::<Result<_, _>>()?;
        Ok(Self { entry, programs })
    }

    fn covers(&self, id: &ObjectId) -> bool {
        let entry = &self.entry;
        let is = |wanted: &str, name: &str| wanted.is_empty() || wanted == name;
        is(&entry.name, &id.name)
            && is(&entry.namespace, &id.namespace)
            && glob::matches(&entry.kind, &id.kind.kind)
            && glob::matches(&entry.group, &id.kind.group)
    }
}
