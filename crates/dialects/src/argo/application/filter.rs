//! The kinds that `resource.exclusions` and `resource.inclusions` keep Applications away from.

use manifest::{GroupKind, Hasher};
use serde::Deserialize;

use crate::argo::config::Config;
use crate::argo::glob;

#[derive(Clone, Default)]
pub struct Filter {
    exclusions: Vec<Rule>,
    inclusions: Vec<Rule>,
}

/// An empty list stands for all.
#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Rule {
    api_groups: Vec<String>,
    kinds: Vec<String>,
    clusters: Vec<String>,
}

fn fits(patterns: &[String], text: &str) -> bool {
    patterns.is_empty() || patterns.iter().any(|it| glob::matches(it, text))
}

impl Filter {
    pub fn new(config: &Config, server: &str) -> Result<Self, String> {
        let rules = |key: &str| {
            let rules = config.list::<Rule>(key)?.into_iter();
            Ok::<_, String>(rules.filter(|it| fits(&it.clusters, server)).collect())
        };
        Ok(Self {
            exclusions: rules("resource.exclusions")?,
            inclusions: rules("resource.inclusions")?,
        })
    }

    pub fn add_to(&self, digest: &mut Hasher) {
        for rules in [&self.exclusions, &self.inclusions] {
            digest.part(rules.len().to_le_bytes());
            for rule in rules {
                digest
                    .part(rule.api_groups.join(","))
                    .part(rule.kinds.join(","));
            }
        }
    }

    pub fn excludes(&self, kind: &GroupKind) -> bool {
        let covers = |it: &Rule| fits(&it.api_groups, &kind.group) && fits(&it.kinds, &kind.kind);
        let is_always_excluded = ["events.k8s.io", "metrics.k8s.io"].contains(&&*kind.group)
            || kind.is("", "Event")
            || kind.is("coordination.k8s.io", "Lease");
        is_always_excluded
            || self.exclusions.iter().any(covers)
            || !(self.inclusions.is_empty() || self.inclusions.iter().any(covers))
    }
}
