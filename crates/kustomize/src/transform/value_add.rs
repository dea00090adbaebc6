//! The `ValueAddTransformer` plugin: sets a field, or inserts a name into a file path.

use serde::Deserialize;

use super::names::NamespaceRule;
use super::path::lookup_mut;
use crate::directory::Directory;
use crate::edit::{Shape, untyped};
use crate::fields::split_path;
use crate::provenance::clean;
use crate::resource::Resource;
use crate::resources::Resources;
use crate::select::{Matcher, Patterns};
use crate::spec::{Selector, lenient};
use crate::{Result, fail};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Settings {
    value: String,
    targets: Vec<Target>,
    target_file_path: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Target {
    selector: Selector,
    field_path: String,
    /// Counted from 1. Zero sets the whole field.
    file_path_position: i64,
}

pub fn run(
    directory: &Directory,
    mut settings: Settings,
    patterns: &mut Patterns,
    resources: &mut Resources,
) -> Result<()> {
    let value = match settings.value.trim() {
        "" => directory.path.rsplit('/').next().unwrap_or_default(),
        value => value,
    };
    if !settings.target_file_path.is_empty() {
        let file = directory.file(&settings.target_file_path)?;
        let (more, _): (Settings, _) =
            lenient(&file.settings()?).map_err(|problem| problem.in_file(&file.name))?;
        settings.targets.extend(more.targets);
    }
    if settings.targets.is_empty() {
        return fail("the transformer needs at least one target");
    }
    for target in &settings.targets {
        if target.field_path.is_empty() || target.file_path_position < 0 {
            return fail("a target needs a fieldPath, and its filePathPosition cannot be negative");
        }
        for at in Matcher::new(&target.selector, patterns)?.patch_targets(resources)? {
            resources.edit(at, |resource| add(resource, target, value))?;
        }
    }
    Ok(())
}

fn add(resource: &mut Resource, target: &Target, value: &str) -> Result<()> {
    if target.field_path == "metadata/namespace" {
        return NamespaceRule::new(value, &[]).apply(resource);
    }
    let Some(slot) = lookup_mut(
        &mut resource.node,
        &split_path(&target.field_path, '/'),
        Some(Shape::Scalar),
    )?
    else {
        return Ok(());
    };
    let text = match target.file_path_position as usize {
        0 => value.to_owned(),
        position => {
            let root = if slot.text().starts_with('/') {
                "/"
            } else {
                ""
            };
            let mut names: Vec<&str> = slot
                .text()
                .split('/')
                .filter(|name| !name.is_empty())
                .collect();
            names.insert(names.len().min(position - 1), value);
            clean(&[root, &names.join("/")].concat())
        }
    };
    resource.echoes.set_scalar(slot, untyped(text))
}
