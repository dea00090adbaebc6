//! Changes the root's file as `kustomize edit` would.

use std::collections::BTreeMap;

use manifest::{Diagnostic, Location};

use super::root_edit::{decode, from_field};
use super::{At, Image, Kustomization, Labels, Pairs, Replica};
use crate::transform::images::split;
use crate::{EditCommands, Result};

/// In an argument of `set image`, keeps that part of the file's entry.
const KEEP: &str = "*";

impl Kustomization {
    pub fn run(&mut self, commands: &EditCommands) -> Result<()> {
        let field = |name: &str| format!("{}.{name}", commands.field);
        let at = |name: &str| {
            let location = Location::new(field(name), 0);
            move |error: Diagnostic| error.at(location)
        };
        for (old, new, name) in [
            (&mut self.namespace, &commands.namespace, "namespace"),
            (&mut self.name_prefix, &commands.name_prefix, "namePrefix"),
            (&mut self.name_suffix, &commands.name_suffix, "nameSuffix"),
        ] {
            if !new.is_empty() {
                *old = from_field(new.clone(), field(name));
            }
        }
        if !commands.images.is_empty() {
            self.set_images(&commands.images, &field("images"))
                .map_err(at("images"))?;
        }
        for (name, count) in commands.replicas.iter().cloned() {
            self.replicas.retain(|old| old.name != name);
            self.replicas
                .push(from_field(Replica { name, count }, field("replicas")));
        }
        if !commands.labels.is_empty() {
            self.add_labels(commands, field("commonLabels"))
                .map_err(at("commonLabels"))?;
        }
        let force = (commands.force_annotations, "forceCommonAnnotations");
        add_pairs(
            &mut self.common_annotations.value,
            &commands.annotations,
            force,
        )
        .map_err(at("commonAnnotations"))?;
        for (index, patch) in commands.patches.iter().enumerate() {
            self.patches
                .push(decode(patch, field(&format!("patches[{index}]")))?);
        }
        for path in &commands.components {
            if self.components.iter().all(|old| old.value != *path) {
                self.components
                    .push(from_field(path.clone(), field("components")));
            }
        }
        Ok(())
    }

    /// The command sorts the entries by name, which matters when one renames to another's name.
    fn set_images(&mut self, arguments: &[String], field: &str) -> Result<()> {
        let mut images = BTreeMap::<String, At<Image>>::new();
        for argument in arguments {
            let image = image(argument)?;
            images.insert(image.name.clone(), from_field(image, field.to_owned()));
        }
        for old in std::mem::take(&mut self.images) {
            let new = images.entry(old.name.clone());
            let new = &mut new.or_insert_with(|| old.clone()).value;
            for (part, old) in parts(new).into_iter().zip(parts(&mut { old.value })) {
                if part == KEEP {
                    part.clone_from(old);
                }
            }
        }
        self.images = images.into_values().collect();
        let all = (self.images.iter_mut()).flat_map(|image| parts(&mut image.value));
        all.filter(|part| *part == KEEP).for_each(String::clear);
        Ok(())
    }

    fn add_labels(&mut self, commands: &EditCommands, field: String) -> Result<()> {
        let force = (commands.force_labels, "forceCommonLabels");
        let include_templates = commands.labels_in_templates;
        if !commands.labels_without_selector {
            if include_templates {
                return Err(Diagnostic::new(
                    "labelIncludeTemplates needs labelWithoutSelector",
                ));
            }
            return add_pairs(&mut self.common_labels.value, &commands.labels, force);
        }
        let is_alike = |old: &&mut At<Labels>| {
            !old.include_selectors && old.include_templates == include_templates
        };
        if let Some(old) = self.labels.iter_mut().find(is_alike) {
            return add_pairs(&mut old.value.pairs, &commands.labels, force);
        }
        let labels = Labels {
            pairs: commands.labels.clone(),
            include_templates,
            ..Labels::default()
        };
        self.labels.push(from_field(labels, field));
        Ok(())
    }
}

fn parts(image: &mut Image) -> [&mut String; 3] {
    [&mut image.new_name, &mut image.new_tag, &mut image.digest]
}

fn add_pairs(old: &mut Pairs, new: &Pairs, (force, switch): (bool, &str)) -> Result<()> {
    for (key, value) in new {
        if old.insert(key.clone(), value.clone()).is_some() && !force {
            let message = format!("'{key}' is already in the kustomization file");
            return Err(Diagnostic::new(message).hint(format!("to replace it, set {switch}")));
        }
    }
    Ok(())
}

fn image(argument: &str) -> Result<Image> {
    let renaming = (argument.split_once('=')).filter(|(_, new)| !new.contains('='));
    let (name, tag, digest) = split(renaming.map_or(argument, |(_, new)| new));
    if renaming.is_none() && name == argument {
        return Err(Diagnostic::new(format!("'{argument}' changes no image"))
            .hint("write IMAGE:TAG, IMAGE@DIGEST or IMAGE=NEW-IMAGE"));
    }
    Ok(Image {
        name: renaming.map_or(name, |(old, _)| old).to_owned(),
        new_name: renaming.map_or("", |_| name).to_owned(),
        new_tag: tag.to_owned(),
        digest: digest.to_owned(),
        ..Image::default()
    })
}
