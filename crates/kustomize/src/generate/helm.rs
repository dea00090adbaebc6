//! `helmCharts`: finds the chart and its values, and leaves the rendering to Helm itself.

use std::sync::Arc;

use manifest::tree::Entry;
use manifest::{Diagnostic, Tree, yaml};
use serde_json::Value;

use crate::accumulate::Build;
use crate::directory::Directory;
use crate::documents::{Documents, Reading};
use crate::edit::Echoes;
use crate::patch::json::to_node;
use crate::patch::strategic::{Merger, Sides};
use crate::resource::Resource;
use crate::spec::{At, HelmChart};
use crate::{Result, fail};

pub trait Helm: Send + Sync {
    /// The files of a chart, with `Chart.yaml` at the root.
    fn pull(&self, source: &ChartSource) -> Result<Arc<dyn Tree>, Diagnostic>;

    /// What `helm template` prints.
    fn template(&self, template: &Template) -> Result<Vec<u8>, Diagnostic>;
}

/// An empty string stands for a setting that is not given, here and in [`Template`].
pub struct ChartSource<'a> {
    pub repository: &'a str,
    pub name: &'a str,
    pub version: &'a str,
    pub devel: bool,
}

pub struct Template<'a> {
    pub tree: &'a dyn Tree,
    /// The chart's directory in `tree`.
    pub directory: &'a str,
    pub name: &'a str,
    /// The content of each values file. Later ones win.
    pub values: Vec<Arc<[u8]>>,
    pub release_name: &'a str,
    pub name_template: &'a str,
    pub namespace: &'a str,
    pub kube_version: &'a str,
    pub api_versions: &'a [String],
    pub include_crds: bool,
    pub skip_tests: bool,
    pub skip_hooks: bool,
}

impl Build {
    pub fn inflate(
        &mut self,
        directory: &Directory,
        chart: &At<HelmChart>,
        home: &str,
        namespace: &str,
    ) -> Result<Vec<Resource>> {
        let Some(helm) = &directory.options.helm else {
            let as_flux = directory.options.edit_root.is_some();
            let hint = if as_flux {
                "use a HelmRelease"
            } else if directory.options.commands.is_some() {
                "add --enable-helm to kustomize.buildOptions in argocd-cm"
            } else {
                "pass --enable-helm"
            };
            return Err(Diagnostic::new("Helm charts are turned off").hint(hint));
        };
        if chart.name.is_empty() {
            return fail("a chart needs a name");
        }
        if !["", "merge", "override", "replace"].contains(&chart.values_merge.as_str()) {
            return fail("valuesMerge must be merge, override or replace");
        }
        let HelmChart {
            name,
            version,
            repo,
            ..
        } = &chart.value;
        let home = if home.is_empty() { "charts" } else { home };
        let local = match version.is_empty() || repo.is_empty() {
            true => format!("{home}/{name}"),
            false => format!("{home}/{name}-{version}/{name}"),
        };
        let pulled;
        let (tree, path, is_local) = match directory.find(&local)? {
            Some((path, Entry::Directory)) => (directory.tree, path, true),
            _ if repo.is_empty() => {
                return fail(format!(
                    "there is no chart at '{local}', and no repo to pull it from"
                ));
            }
            _ => {
                pulled = helm.pull(&ChartSource {
                    repository: repo,
                    name,
                    version,
                    devel: chart.devel,
                })?;
                (&*pulled, String::new(), false)
            }
        };
        let base_values = || match chart.values_file.as_str() {
            "" if is_local => directory.file(&format!("{local}/values.yaml"))?.read(),
            "" => tree.read("values.yaml"),
            path => directory.file(path)?.read(),
        };
        let mut values = vec![self.with_inline_values(chart, base_values)?];
        for path in &chart.additional_values_files {
            values.push(directory.file(path)?.read()?);
        }
        let output = helm.template(&Template {
            tree,
            directory: &path,
            name,
            values,
            release_name: &chart.release_name,
            name_template: &chart.name_template,
            namespace: if chart.namespace.is_empty() {
                namespace
            } else {
                &chart.namespace
            },
            kube_version: &chart.kube_version,
            api_versions: &chart.api_versions,
            include_crds: chart.include_crds,
            skip_tests: chart.skip_tests,
            skip_hooks: chart.skip_hooks,
        })?;
        let documents = Documents::parse(&output, 1, Reading::Objects).map_err(|error| {
            Diagnostic::new(format!(
                "line {} of the chart's output: {}",
                error.line, error.message
            ))
        })?;
        self.budget.load(documents.bytes)?;
        let mut resources = Vec::new();
        for node in documents.nodes {
            let mut resource = Resource::new(node, directory.locate(chart));
            resource.patched = true;
            resource.history_mut()?.from_helm = true;
            resources.push(resource);
        }
        Ok(resources)
    }

    fn with_inline_values(
        &mut self,
        chart: &HelmChart,
        base: impl Fn() -> Result<Arc<[u8]>>,
    ) -> Result<Arc<[u8]>> {
        if chart.values_inline.is_empty() {
            return base();
        }
        let mut values = Value::Object(chart.values_inline.clone());
        if chart.values_merge != "replace" {
            let in_values = |error: yaml::Error| {
                Diagnostic::new(format!(
                    "line {} of the values file: {}",
                    error.line, error.message
                ))
            };
            let text = yaml::decode(&base()?).map_err(in_values)?;
            let Some(file) =
                yaml::first_document(&text, 1, yaml::Scalars::Kustomize, &mut Default::default())
                    .map_err(in_values)?
            else {
                return Err(
                    Diagnostic::new("the values file is empty").hint("set valuesMerge: replace")
                );
            };
            let inline = to_node(&values);
            let (old, patch) = if chart.values_merge == "merge" {
                (&inline, &file)
            } else {
                (&file, &inline)
            };
            let mut merger = Merger {
                schema: self.schemas.current(),
                echoes: &mut Echoes::default(),
            };
            let merged = merger.merge(
                Sides::Apart {
                    old: Some(old),
                    patch: Some(patch),
                },
                None,
            )?;
            values = yaml::to_json(
                &merged.unwrap_or_else(yaml::Node::empty_map),
                yaml::Scalars::Kustomize,
            )
            .map_err(in_values)?;
        }
        Ok(yaml::to_string(&values).into_bytes().into())
    }
}
