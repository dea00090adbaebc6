//! Builds a source with Kustomize, under the Application's edits and argocd-cm's build options.

use std::collections::BTreeMap;
use std::sync::Arc;

use api::argo::Kustomize;
use kustomize::{EditCommands, LoadRestrictor, Options, ParseCache, Reorder};
use manifest::{Diagnostic, Location, Object, tree};
use serde_json::{Value, json};

use super::helm::{Inflater, Templater};
use super::site::Site;

pub(super) fn build(
    site: &Site,
    cache: &ParseCache,
    templater: &Arc<Templater>,
    warnings: &mut Vec<Diagnostic>,
) -> Result<Vec<Object>, Diagnostic> {
    let given = site.source.kustomize.clone().unwrap_or_default();
    let mut options = Options {
        cache: cache.clone(),
        remote: site.inputs.remotes.clone().map(|answers| answers as _),
        commands: Some(commands(site, &given)?),
        ..Options::default()
    };
    let mut inflater = Inflater {
        templater: templater.clone(),
        kube_version: given.kube_version,
        api_versions: given.api_versions,
    };
    let flags = &site.application.settings.build_options;
    let inflates = read_flags(flags, &mut options, &mut inflater).map_err(|flag| {
        Diagnostic::new(format!("this version of hawser does not support '{flag}'"))
            .at(Location::new("kustomize.buildOptions in argocd-cm", 0))
            .hint("remove it to go on")
    })?;
    options.helm = inflates.then(|| Arc::new(inflater) as _);
    // The `./` keeps a directory called `github.com` from being taken for an address.
    let built = kustomize::build(&site.tree, &format!("./{}", site.directory), &options)?;
    warnings.extend(built.warnings);
    Ok(built.objects)
}

/// Returns whether charts are inflated, or the flag that we lack.
fn read_flags(text: &str, options: &mut Options, helm: &mut Inflater) -> Result<bool, String> {
    let (mut words, mut inflates) = (text.split_whitespace(), false);
    while let Some(word) = words.next() {
        let (name, attached) = word
            .split_once('=')
            .map_or((word, None), |(a, b)| (a, Some(b)));
        let is_on = attached != Some("false");
        let mut value = || attached.or_else(|| words.next()).unwrap_or_default();
        match name {
            "--enable-helm" => inflates = is_on,
            "--enable-managedby-label" => options.managed_by_label = is_on,
            // A build that does use a plugin is refused where it does.
            "--enable-alpha-plugins" | "--enable-exec" | "--helm-debug" | "--stack-trace" => {}
            "--helm-api-versions" => helm.api_versions.push(value().to_owned()),
            "--load-restrictor" | "--reorder" => match value() {
                "LoadRestrictionsNone" => options.load_restrictor = LoadRestrictor::None,
                "LoadRestrictionsRootOnly" => options.load_restrictor = LoadRestrictor::RootOnly,
                "none" => options.reorder = Reorder::None,
                "legacy" => options.reorder = Reorder::Legacy,
                other => return Err(format!("{name} {other}")),
            },
            _ => return Err(name.to_owned()),
        }
    }
    Ok(inflates)
}

fn commands(site: &Site, given: &Kustomize) -> Result<EditCommands, Diagnostic> {
    let expanded = |pairs: &BTreeMap<String, String>| {
        let pairs = pairs
            .iter()
            .map(|(key, value)| (key.clone(), site.expand(value)));
        pairs.collect()
    };
    let mut replicas = Vec::new();
    for entry in &given.replicas {
        let count = match json!(entry.count) {
            Value::String(text) => text.parse().ok(),
            number => number.as_i64(),
        };
        let count = count.ok_or_else(|| {
            Diagnostic::new(format!(
                "the count of '{}' is not a whole number",
                entry.name
            ))
            .at(site.field("kustomize.replicas"))
        })?;
        replicas.push((entry.name.clone(), count));
    }
    let mut components = Vec::new();
    for component in &given.components {
        let exists = || match tree::join(&site.directory, component) {
            Some(path) => tree::resolve(&site.tree, &path).map(|found| found.is_some()),
            None => Ok(false),
        };
        if !given.ignore_missing_components || exists()? {
            components.push(component.clone());
        }
    }
    Ok(EditCommands {
        field: site.field("kustomize").to_string(),
        namespace: given.namespace.clone(),
        name_prefix: given.name_prefix.clone(),
        name_suffix: given.name_suffix.clone(),
        images: given.images.iter().map(|it| site.expand(it)).collect(),
        labels: expanded(&given.common_labels),
        force_labels: given.force_common_labels,
        labels_without_selector: given.label_without_selector,
        labels_in_templates: given.label_include_templates,
        annotations: match given.common_annotations_envsubst {
            true => expanded(&given.common_annotations),
            false => given.common_annotations.clone(),
        },
        force_annotations: given.force_common_annotations,
        patches: given.patches.iter().map(|patch| json!(patch)).collect(),
        replicas,
        components,
    })
}
