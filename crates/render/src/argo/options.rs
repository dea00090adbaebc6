//! Checks a source's options, and which tool they choose.

use std::collections::BTreeMap;

use api::argo::{Directory, Helm, Kustomize, Source};

/// Options that say nothing do not choose a tool.
pub(super) fn without_empty_options(mut source: Source) -> Source {
    source.helm.take_if(|helm| *helm == Helm::default());
    source.directory.take_if(|it| *it == Directory::default());
    source.plugin.take_if(|it| *it == Default::default());
    source.kustomize.take_if(|kustomize| {
        let switches = Kustomize {
            force_common_labels: kustomize.force_common_labels,
            label_without_selector: kustomize.label_without_selector,
            label_include_templates: kustomize.label_include_templates,
            force_common_annotations: kustomize.force_common_annotations,
            common_annotations_envsubst: kustomize.common_annotations_envsubst,
            ..Kustomize::default()
        };
        *kustomize == switches
    });
    source
}

/// Refuses options that we lack or that exclude each other. `field` is where the source is.
pub fn check_source(source: &Source, field: &str) -> Result<(), String> {
    let none = BTreeMap::new();
    for (within, unknown) in [
        ("", Some(&source.unknown)),
        ("helm.", source.helm.as_ref().map(|it| &it.unknown)),
        (
            "kustomize.",
            source.kustomize.as_ref().map(|it| &it.unknown),
        ),
        (
            "directory.",
            source.directory.as_ref().map(|it| &it.unknown),
        ),
    ] {
        if let Some(name) = unknown.unwrap_or(&none).keys().next() {
            return Err(lacking(
                &format!("{field}.{within}{name}"),
                "remove it to go on",
            ));
        }
    }
    // An empty one asks for a plugin to be discovered.
    let mut checked = without_empty_options(source.clone());
    checked.plugin.clone_from(&source.plugin);
    check_tools(&checked, &format!("{field}."))
}

pub(super) fn check_tools(source: &Source, within: &str) -> Result<(), String> {
    if source.plugin.is_some() {
        let advice = "config management plugins are not run, so commit what the plugin renders";
        return Err(lacking(&format!("{within}plugin"), advice));
    }
    if (source.kustomize.as_ref()).is_some_and(|it| !it.version.is_empty()) {
        let advice = "remove it to build as kustomize 5.8.1 does";
        return Err(lacking(&format!("{within}kustomize.version"), advice));
    }
    let tools = [
        source.kustomize.as_ref().map(|_| "kustomize"),
        source.helm.as_ref().map(|_| "helm"),
        source.directory.as_ref().map(|_| "directory"),
    ];
    match tools.into_iter().flatten().collect::<Vec<_>>()[..] {
        [first, second, ..] => Err(format!(
            "multiple application sources defined: {within}{first} and {within}{second}; keep one"
        )),
        _ => Ok(()),
    }
}

fn lacking(field: &str, advice: &str) -> String {
    format!("this version of hawser does not support {field}; {advice}")
}
