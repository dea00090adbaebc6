//! Runs a kustomization's generators, and lets each result join or replace what a base made.

pub mod data;
pub mod hash;
pub mod helm;

use std::collections::BTreeMap;

use manifest::Diagnostic;
use manifest::yaml::{Node, Text};

use crate::accumulate::Build;
use crate::directory::Directory;
use crate::edit::value_text;
use crate::provenance::{ORIGIN, Provenance};
use crate::resource::Resource;
use crate::resources::Resources;
use crate::spec::Kustomization;
use crate::{Result, fail};

impl Build {
    pub fn generate(
        &mut self,
        directory: &Directory,
        kustomization: &Kustomization,
        resources: &mut Resources,
    ) -> Result<()> {
        for (kind, generators) in [
            ("ConfigMap", &kustomization.config_map_generator),
            ("Secret", &kustomization.secret_generator),
        ] {
            for generator in generators {
                let provenance = Provenance::of_field(directory, &format!("{kind}Generator"));
                data::generate(
                    kind,
                    directory,
                    generator,
                    &kustomization.generator_options,
                    &mut self.budget,
                )
                .and_then(|made| {
                    self.absorb(vec![made], &generator.behavior, provenance, resources)
                })
                .map_err(|error| directory.blame(generator, error))?;
            }
        }
        let home = kustomization
            .helm_globals
            .as_ref()
            .map_or("", |globals| &globals.chart_home);
        for chart in &kustomization.helm_charts {
            if kustomization
                .helm_globals
                .as_ref()
                .is_some_and(|globals| !globals.config_home.is_empty())
            {
                self.warn(
                    Diagnostic::new("helmGlobals.configHome has no effect")
                        .at(directory.locate(chart)),
                );
            }
            let provenance = Provenance::of_field(directory, "HelmChartInflationGenerator");
            self.inflate(directory, chart, home, &directory.namespace)
                .and_then(|made| self.absorb(made, "", provenance, resources))
                .map_err(|error| directory.blame(chart, error))?;
        }
        for plugin in self.plugins(directory, &kustomization.generators)? {
            self.run_generator(directory, &plugin, resources)?;
        }
        Ok(())
    }

    pub fn absorb(
        &mut self,
        made: Vec<Resource>,
        behavior: &str,
        provenance: Option<Provenance>,
        resources: &mut Resources,
    ) -> Result<()> {
        self.budget.add_objects(made.len())?;
        for mut new in made {
            self.schemas.notice(&new.id);
            if let Some(provenance) = provenance
                .as_ref()
                .filter(|_| new.annotation(ORIGIN).is_none())
            {
                new.set_provenance(provenance)?;
            }
            let id = new.id.clone();
            let refusal =
                |message: &str, hint: &str| Err(Diagnostic::new(message).hint(hint).about(&id));
            match (
                &resources.find_id(&id)[..],
                matches!(behavior, "merge" | "replace"),
            ) {
                ([], false) => resources.push(new)?,
                ([], true) => {
                    return refusal(
                        &format!("there is no such object to {behavior}"),
                        "check the name and the namespace, or remove 'behavior'",
                    );
                }
                (&[at], true) => {
                    resources.edit(at, |old| supersede(old, new, behavior == "merge"))?;
                }
                ([_], false) => {
                    return refusal(
                        "the object exists already",
                        "set behavior: merge or behavior: replace",
                    );
                }
                (several, _) => {
                    return fail(format!(
                        "several objects match the generator: {}",
                        resources.describe(several)
                    ));
                }
            }
        }
        Ok(())
    }
}

/// The new object takes over the old one's name, history, labels and annotations.
fn supersede(old: &mut Resource, mut new: Resource, merges_data: bool) -> Result<()> {
    old.history_mut()?.needs_hash &= new.history.needs_hash;
    for section in ["labels", "annotations"] {
        let old_origin = old
            .pairs(section)
            .filter(|(key, _)| merges_data && section == "annotations" && *key == ORIGIN);
        let pairs = old
            .pairs(section)
            .chain(new.pairs(section))
            .chain(old_origin)
            .collect();
        new.set_pairs(section, pairs)?;
    }
    new.set_metadata("name", old.id.name.clone())?;
    new.set_metadata("namespace", old.id.namespace.clone())?;
    for key in ["data", "binaryData"].into_iter().filter(|_| merges_data) {
        let entries = [&old.node, &new.node]
            .into_iter()
            .flat_map(|node| node.get(key).map_or(&[][..], Node::entries));
        let pairs: BTreeMap<Text, Text> = entries
            .map(|(key, value)| (key.text.clone(), value_text(value).into()))
            .collect();
        match new.node.as_map_mut() {
            Some(map) if pairs.is_empty() => drop(map.remove(key)),
            Some(map) => map.insert(key, data::data_node(pairs)),
            None => {}
        }
    }
    (old.node, old.origin, old.twins) = (new.node, new.origin, 0);
    Ok(())
}
