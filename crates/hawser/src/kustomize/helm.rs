//! Runs the `helm` program for `helmCharts`, in temporary directories.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use kustomize::{ChartSource, Helm, Template};
use manifest::tree::{Entry, resolve};
use manifest::{Diagnostic, Tree};
use tempfile::TempDir;
use tools::{Run, Tool, Toolbox};

use super::LazyRuntime;
use crate::disk::DiskTree;

const MAX_CHART_ENTRIES: usize = 20_000;
const MAX_CHART_DEPTH: usize = 64;

/// What it takes to reach a chart repository from the user's machine.
const INHERITED: [&str; 11] = [
    "PATH",
    "HOME",
    "DOCKER_CONFIG",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "NO_PROXY",
    "http_proxy",
    "https_proxy",
    "no_proxy",
];

pub struct HelmProgram {
    pub command: Option<PathBuf>,
    /// These two apply to charts that do not set their own.
    pub api_versions: Vec<String>,
    pub kube_version: String,
    pub debug: bool,
    pub runtime: Arc<LazyRuntime>,
    pub pulled: Mutex<Vec<TempDir>>,
}

fn failed(error: std::io::Error) -> Diagnostic {
    Diagnostic::new(format!("cannot prepare the files for Helm: {error}"))
}

/// The `--name=value` form keeps a value from being read as another option.
fn options<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> Vec<String> {
    let given = pairs.into_iter().filter(|(_, value)| !value.is_empty());
    given
        .map(|(name, value)| format!("--{name}={value}"))
        .collect()
}

fn flag(on: bool) -> &'static str {
    if on { "true" } else { "" }
}

impl HelmProgram {
    fn run(
        &self,
        work: &Path,
        verb: &str,
        options: Vec<String>,
        operands: &[&str],
    ) -> Result<Vec<u8>, Diagnostic> {
        let program = match &self.command {
            // The child starts in another directory.
            Some(path) if path.components().count() > 1 => {
                std::path::absolute(path).map_err(failed)?
            }
            Some(name) => name.clone(),
            None => self
                .runtime
                .block_on(async { Toolbox::from_env()?.path(Tool::Helm).await })?,
        };
        let run = Run::new(program)
            .arg(verb)
            .args(options)
            .args(self.debug.then_some("--debug"))
            .arg("--")
            .args(operands.iter().filter(|operand| !operand.is_empty()))
            .current_dir(work)
            .env("HELM_CONFIG_HOME", work.join("helm/config"))
            .env("HELM_CACHE_HOME", work.join("helm/cache"))
            .env("HELM_DATA_HOME", work.join("helm/data"))
            .env("KUBECONFIG", "/dev/null")
            .inherit(&INHERITED);
        let output = self.runtime.block_on(run.output())?;
        if output.status.success() {
            return Ok(output.stdout);
        }
        let said = String::from_utf8_lossy(&output.stderr);
        Err(Diagnostic::new(format!(
            "helm {verb} failed: {}",
            said.trim().trim_start_matches("Error: ")
        )))
    }
}

impl Helm for HelmProgram {
    fn pull(&self, source: &ChartSource) -> Result<Arc<dyn Tree>, Diagnostic> {
        let work = TempDir::with_prefix("hawser-chart-").map_err(failed)?;
        let (repository, chart) = match source.repository.starts_with("oci://") {
            true => (
                "",
                format!(
                    "{}/{}",
                    source.repository.trim_end_matches('/'),
                    source.name
                ),
            ),
            false => (source.repository, source.name.to_owned()),
        };
        let pairs = [
            ("untar", "true"),
            ("untardir", "pulled"),
            ("repo", repository),
            ("version", source.version),
            ("devel", flag(source.devel)),
        ];
        self.run(work.path(), "pull", options(pairs), &[&chart])?;
        let chart = work.path().join("pulled").join(source.name);
        if !chart.starts_with(work.path()) || source.name.contains("..") || !chart.is_dir() {
            return Err(Diagnostic::new(format!(
                "the pulled chart is not named '{}'",
                source.name
            )));
        }
        self.pulled
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .push(work);
        Ok(Arc::new(DiskTree::new(chart)))
    }

    fn template(&self, template: &Template) -> Result<Vec<u8>, Diagnostic> {
        let work = TempDir::with_prefix("hawser-helm-").map_err(failed)?;
        copy(
            template.tree,
            template.directory,
            &work.path().join("chart"),
            0,
            &mut 0,
        )?;
        let kube_version = if template.kube_version.is_empty() {
            &self.kube_version
        } else {
            template.kube_version
        };
        let api_versions = if template.api_versions.is_empty() {
            &self.api_versions
        } else {
            template.api_versions
        };
        let mut arguments = options([
            ("generate-name", flag(template.release_name.is_empty())),
            ("namespace", template.namespace),
            ("name-template", template.name_template),
            ("kube-version", kube_version),
            ("include-crds", flag(template.include_crds)),
            ("skip-tests", flag(template.skip_tests)),
            ("no-hooks", flag(template.skip_hooks)),
        ]);
        arguments.extend(options(
            api_versions
                .iter()
                .map(|version| ("api-versions", version.as_str())),
        ));
        for (index, values) in template.values.iter().enumerate() {
            let name = format!("values-{index}.yaml");
            fs::write(work.path().join(&name), values).map_err(failed)?;
            arguments.push(format!("--values={name}"));
        }
        self.run(
            work.path(),
            "template",
            arguments,
            &[template.release_name, "./chart"],
        )
    }
}

/// Copies a directory out of a tree, with files in place of symlinks.
fn copy(
    tree: &dyn Tree,
    from: &str,
    to: &Path,
    depth: usize,
    entries: &mut usize,
) -> Result<(), Diagnostic> {
    fs::create_dir(to).map_err(failed)?;
    for (name, _) in tree.list(from)? {
        *entries += 1;
        if *entries > MAX_CHART_ENTRIES || depth > MAX_CHART_DEPTH {
            let message = format!(
                "the chart has more than {MAX_CHART_ENTRIES} files or {MAX_CHART_DEPTH} levels"
            );
            return Err(Diagnostic::new(message).hint("look for a loop of symlinks"));
        }
        match resolve(tree, &format!("{from}/{name}"))? {
            Some((path, Entry::Directory)) if name != ".git" => {
                copy(tree, &path, &to.join(name), depth + 1, entries)?
            }
            Some((path, Entry::File)) => {
                fs::write(to.join(name), tree.read(&path)?).map_err(failed)?
            }
            _ => {}
        }
    }
    Ok(())
}
