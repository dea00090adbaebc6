//! Builds a recipe's directory with Kustomize, under the recipe's overlay.

use std::sync::Arc;

use kustomize::{LoadRestrictor, Options, ParseCache, Reorder, RootEdit};
use manifest::tree::{self, Entry};
use manifest::{Diagnostic, Location, Object, Tree};
use serde_json::Value;

use crate::Overlay;
use crate::read_set::Recorder;
use crate::scan::has_kustomization;
use crate::sops::Decrypter;

/// The beginnings that make Kustomize fetch a path instead of reading it.
const NOT_RELATIVE: [&str; 10] = [
    "/",
    "file:///",
    "git::",
    "gh:",
    "ssh://",
    "https://",
    "http://",
    "git@",
    "github.com:",
    "github.com/",
];

/// The real path of the directory that a recipe names. As in Flux, `/` is the root of the source.
pub(crate) fn find_directory(tree: &dyn Tree, path: &str) -> Result<String, Diagnostic> {
    let clean = tree::join("", path).ok_or_else(|| {
        Diagnostic::new(format!("the path '{path}' leads out of the source"))
            .hint("write it from the root of the repository")
    })?;
    match tree::resolve(tree, &clean)? {
        Some((directory, Entry::Directory)) => Ok(directory),
        Some(_) => Err(Diagnostic::new(format!("the path '{path}' is a file"))
            .hint("name the directory that holds it")),
        None => Err(Diagnostic::new(format!(
            "kustomization path not found: the source has no directory '{path}'"
        ))
        .hint("check the spelling, the branch and the source's ignore rules")),
    }
}

pub(crate) fn build(
    inputs: &Recorder,
    directory: &str,
    overlay: &Overlay,
    cache: &ParseCache,
    decrypter: Option<Arc<Decrypter>>,
    warnings: &mut Vec<Diagnostic>,
) -> Result<Vec<Object>, Diagnostic> {
    let mut generated_resources = None;
    if !has_kustomization(inputs, directory)? {
        let scan = inputs.scan(directory)?;
        warnings.extend(scan.symlinks.into_iter().map(|path| {
            Diagnostic::new("this symlink is left out, as it is by Flux")
                .at(Location::new(path, 0))
                .hint("list its target in a kustomization.yaml")
        }));
        generated_resources = Some(scan.resources);
    }
    let options = Options {
        load_restrictor: LoadRestrictor::None,
        cache: cache.clone(),
        reorder: Reorder::None,
        remote: inputs.remotes.clone().map(|answers| answers as _),
        decrypter: decrypter.map(|decrypter| decrypter as _),
        edit_root: Some(RootEdit {
            generated_resources,
            namespace: overlay.namespace.clone(),
            name_prefix: overlay.name_prefix.clone(),
            name_suffix: overlay.name_suffix.clone(),
            patches: overlay.patches.clone(),
            components: components(inputs, directory, overlay)?,
            images: overlay.images.clone(),
            build_metadata: overlay.build_metadata.clone(),
            patches_strategic_merge: overlay
                .patches_strategic_merge
                .iter()
                .map(Value::to_string)
                .collect(),
            patches_json6902: overlay.patches_json6902.clone(),
        }),
        ..Default::default()
    };
    let built = kustomize::build(inputs, directory, &options)?;
    warnings.extend(built.warnings);
    Ok(built.objects)
}

fn components(
    tree: &dyn Tree,
    directory: &str,
    overlay: &Overlay,
) -> Result<Vec<String>, Diagnostic> {
    let mut wanted = Vec::new();
    for component in &overlay.components {
        let lowercase = component.to_ascii_lowercase();
        let path = tree::join(directory, component)
            .filter(|_| {
                !NOT_RELATIVE
                    .iter()
                    .any(|start| lowercase.starts_with(start))
            })
            .ok_or_else(|| {
                Diagnostic::new(format!("the component '{component}' is not in the source"))
                    .hint("write it relative to the unit's path")
            })?;
        if !overlay.ignore_missing_components || tree::resolve(tree, &path)?.is_some() {
            wanted.push(component.clone());
        }
    }
    Ok(wanted)
}
