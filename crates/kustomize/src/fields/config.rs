//! The field specs in force: the built-in ones, joined by `configurations` and `crds`.

use std::sync::{Arc, LazyLock};

use serde::Deserialize;

use super::{FieldSpec, crds, defaults};
use crate::directory::Directory;
use crate::id::{ORDER_FIRST, ORDER_LAST, kind_rank, type_sort_key};
use crate::spec::{Kustomization, strict};
use crate::{Result, fail};

pub type Specs = Vec<FieldSpec>;

/// Most builds never leave the built-in specs, and then share them without merging.
#[derive(Clone, Default)]
pub struct Config(Option<Arc<Lists>>);

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Lists {
    pub name_prefix: Specs,
    pub name_suffix: Specs,
    pub namespace: Specs,
    pub common_labels: Specs,
    pub labels: Specs,
    pub template_labels: Specs,
    pub common_annotations: Specs,
    pub var_reference: Specs,
    pub images: Specs,
    pub replicas: Specs,
    pub name_reference: Vec<NameReference>,
}

/// The fields that hold the name of an object of this type.
#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NameReference {
    pub group: String,
    pub version: String,
    pub kind: String,
    pub field_specs: Specs,
}

static EMPTY: LazyLock<Lists> = LazyLock::new(Lists::default);
static BUILT_IN: LazyLock<Arc<Lists>> = LazyLock::new(|| Arc::new(defaults::lists().sorted()));

impl std::ops::Deref for Config {
    type Target = Lists;

    fn deref(&self) -> &Lists {
        self.0.as_deref().unwrap_or(&EMPTY)
    }
}

impl Config {
    /// Adds the built-in specs and those that a kustomization names.
    pub fn extend(&mut self, directory: &Directory, kustomization: &Kustomization) -> Result<()> {
        let mut own = Self::default();
        for entry in &kustomization.configurations {
            let mut add = || {
                let file = directory.file(entry)?;
                let lists: Lists =
                    strict(&file.settings()?).map_err(|problem| problem.in_file(&file.name))?;
                own.merge(&Self(Some(Arc::new(lists.sorted()))))
            };
            add().map_err(|error| directory.blame(entry, error))?;
        }
        let mut combined = Self(Some(BUILT_IN.clone()));
        let merged = combined.merge(&own).and_then(|()| self.merge(&combined));
        merged.map_err(|error| match kustomization.configurations.first() {
            Some(entry) => directory.blame(entry, error),
            None => error,
        })?;
        for entry in &kustomization.crds {
            let mut add = || {
                let lists = crds::lists(&directory.file(entry)?.settings()?)?;
                self.merge(&Self(Some(Arc::new(lists.sorted()))))
            };
            add().map_err(|error| directory.blame(entry, error))?;
        }
        Ok(())
    }

    pub fn merge(&mut self, other: &Self) -> Result<()> {
        let Some(incoming) = &other.0 else {
            return Ok(());
        };
        let built_in = |lists: &Arc<Lists>| Arc::ptr_eq(lists, &BUILT_IN);
        if built_in(incoming) && self.0.as_ref().is_none_or(built_in) {
            self.0 = Some(incoming.clone());
            return Ok(());
        }
        let (mut lists, mut incoming) = (Lists::clone(self), Lists::clone(incoming));
        for (into, from) in lists.each().into_iter().zip(incoming.each()) {
            merge_specs(into, from)?;
        }
        for reference in incoming.name_reference {
            let same = |known: &&mut NameReference| {
                (&known.kind, &known.group, &known.version)
                    == (&reference.kind, &reference.group, &reference.version)
            };
            match lists.name_reference.iter_mut().find(same) {
                Some(known) => merge_specs(&mut known.field_specs, &reference.field_specs)?,
                None => lists.name_reference.push(reference),
            }
        }
        self.0 = Some(Arc::new(lists.sorted()));
        Ok(())
    }
}

impl Lists {
    fn each(&mut self) -> [&mut Specs; 10] {
        [
            &mut self.name_prefix,
            &mut self.name_suffix,
            &mut self.namespace,
            &mut self.common_labels,
            &mut self.labels,
            &mut self.template_labels,
            &mut self.common_annotations,
            &mut self.var_reference,
            &mut self.images,
            &mut self.replicas,
        ]
    }

    fn sorted(mut self) -> Self {
        for specs in self.each() {
            specs.sort_by(|a, b| a.0.order.cmp(&b.0.order));
        }
        self.name_reference
            .sort_by_cached_key(|target| type_order(&target.group, &target.version, &target.kind));
        self
    }
}

pub(super) fn type_order(group: &str, version: &str, kind: &str) -> (isize, String) {
    (
        kind_rank(kind, &ORDER_FIRST, &ORDER_LAST),
        type_sort_key(group, version, kind),
    )
}

/// kustomize drops a new spec when a *narrower* one has its path, so a path without a kind can be
/// lost to a built-in spec for Deployments.
pub fn merge_specs(specs: &mut Specs, incoming: &[FieldSpec]) -> Result<()> {
    for new in incoming {
        let within = |part: &str, known: &str| part.is_empty() || part == known;
        let known = specs.iter().find(|known| {
            known.path == new.path
                && within(&new.kind, &known.kind)
                && within(&new.group, &known.group)
                && within(&new.version, &known.version)
        });
        match known {
            Some(known) if known.create != new.create => {
                return fail(format!(
                    "two field specs for {} disagree about 'create'",
                    new.path
                ));
            }
            Some(_) => {}
            None => specs.push(new.clone()),
        }
    }
    Ok(())
}
