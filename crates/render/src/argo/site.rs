//! One source as its tool sees it: its files, its options with their overrides, and its variables.

use std::sync::Arc;

use api::argo::Source;
use manifest::tree::{self, Entry, below};
use manifest::yaml::load_json_leniently;
use manifest::{Diagnostic, Digest, Location, Tree};
use serde::Deserialize;
use serde_json::{Value, json};

use super::Application;
use super::options::{check_tools, without_empty_options};
use super::variables::expand;
use crate::read_set::Recorder;
use crate::scan::has_kustomization;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Tool {
    Directory,
    Kustomize,
    Helm,
}

impl Tool {
    pub fn name(self) -> &'static str {
        match self {
            Self::Directory => "Directory",
            Self::Kustomize => "Kustomize",
            Self::Helm => "Helm",
        }
    }
}

pub(super) struct Site<'a> {
    pub application: &'a Application,
    pub index: usize,
    pub inputs: &'a Recorder<'a>,
    pub tree: Repository<'a>,
    /// The real path.
    pub directory: String,
    pub source: Source,
    pub tool: Tool,
}

/// The files of one source. No path or symlink leads from here into another's.
pub(super) struct Repository<'a> {
    inputs: &'a Recorder<'a>,
    mount: String,
}

impl<'a> Repository<'a> {
    pub fn of(application: &Application, index: usize, inputs: &'a Recorder<'a>) -> Self {
        let mount = match application.sources.len() {
            1 => String::new(),
            _ => index.to_string(),
        };
        Self { inputs, mount }
    }

    fn mounted(&self, path: &str) -> String {
        match path {
            "" => self.mount.clone(),
            _ => below(&self.mount, path),
        }
    }

    /// Follows symlinks. `None` if no file is there.
    pub fn file(&self, path: &str) -> Result<Option<Arc<[u8]>>, Diagnostic> {
        match tree::resolve(self, path)? {
            Some((real, Entry::File)) => self.read(&real).map(Some),
            _ => Ok(None),
        }
    }
}

impl Tree for Repository<'_> {
    fn entry(&self, path: &str) -> Result<Option<Entry>, Diagnostic> {
        self.inputs.entry(&self.mounted(path))
    }

    fn read(&self, path: &str) -> Result<Arc<[u8]>, Diagnostic> {
        self.inputs.read(&self.mounted(path))
    }

    fn list(&self, path: &str) -> Result<Vec<(String, Entry)>, Diagnostic> {
        self.inputs.list(&self.mounted(path))
    }

    fn content_id(&self, path: &str) -> Result<Digest, Diagnostic> {
        self.inputs.content_id(&self.mounted(path))
    }
}

impl<'a> Site<'a> {
    pub fn open(
        application: &'a Application,
        index: usize,
        inputs: &'a Recorder<'a>,
    ) -> Result<Self, Diagnostic> {
        let mut site = Self {
            tree: Repository::of(application, index, inputs),
            directory: String::new(),
            source: without_empty_options(application.sources[index].clone()),
            tool: Tool::Directory,
            application,
            index,
            inputs,
        };
        let opened = site.find_directory().and_then(|()| {
            site.take_overrides(".argocd-source.yaml")?;
            site.take_overrides(&format!(".argocd-source-{}.yaml", application.instance))?;
            site.choose_tool()
        });
        opened.map_err(|error| site.blame(error))?;
        Ok(site)
    }

    pub fn blame(&self, diagnostic: Diagnostic) -> Diagnostic {
        self.application.blame(self.index, diagnostic)
    }

    pub fn field(&self, name: &str) -> Location {
        Location::new(format!("{}.{name}", self.application.field(self.index)), 0)
    }

    fn find_directory(&mut self) -> Result<(), Diagnostic> {
        let Source {
            chart,
            repo_url,
            path,
            ..
        } = &self.source;
        if !chart.is_empty() && !repo_url.starts_with("oci://") {
            return Ok(());
        }
        let refuse = |cause: &str, hint: &str| {
            Diagnostic::new(format!("{path}: app path {cause}")).hint(hint)
        };
        let from_root = "write it from the root of the repository";
        if path.starts_with('/') {
            return Err(refuse("is absolute", "leave out the first /"));
        }
        let clean = tree::join("", path).ok_or_else(|| refuse("outside root", from_root))?;
        self.directory = match tree::resolve(&self.tree, &clean)? {
            Some((real, Entry::Directory)) => real,
            Some(_) => return Err(refuse("is not a directory", "name the one that holds it")),
            None => {
                return Err(refuse(
                    "does not exist",
                    "check its spelling and the revision",
                ));
            }
        };
        Ok(())
    }

    fn take_overrides(&mut self, name: &str) -> Result<(), Diagnostic> {
        let path = below(&self.directory, name);
        let Some(content) = self.tree.file(&path)? else {
            return Ok(());
        };
        let Some(patch) = load_json_leniently(&content, &path)?.into_iter().next() else {
            return Ok(());
        };
        let refuse = |cause: String| Diagnostic::new(cause).at(patch.origin.clone());
        if !patch.value.is_object() {
            return Err(refuse("this is not a map of a source's options".to_owned()));
        }
        let mut merged = json!(self.source);
        merge_patch(&mut merged, &patch.value);
        let merged = Source::deserialize(&merged).map_err(|error| {
            // The rest of the message would quote the value.
            let text = error.to_string();
            let expected = text.rsplit_once("expected ").map_or("", |(_, what)| what);
            refuse(format!("an option has the wrong type; expected {expected}"))
        })?;
        // Argo CD passes over what it does not know here, and only the tools' options count.
        let source = &mut self.source;
        (source.helm, source.kustomize) = (merged.helm, merged.kustomize);
        (source.directory, source.plugin) = (merged.directory, merged.plugin);
        check_tools(source, "").map_err(refuse)
    }

    fn choose_tool(&mut self) -> Result<(), Diagnostic> {
        let (source, settings) = (&self.source, &self.application.settings);
        let (helm, kustomize) = (!settings.without_helm, !settings.without_kustomize);
        let is_open =
            source.helm.is_none() && source.kustomize.is_none() && source.directory.is_none();
        let has_chart = || {
            let entry = self.tree.entry(&below(&self.directory, "Chart.yaml"))?;
            Ok::<_, Diagnostic>(entry.is_some_and(|entry| entry != Entry::Directory))
        };
        self.tool = if kustomize
            && (source.kustomize.is_some()
                || (is_open && has_kustomization(&self.tree, &self.directory)?))
        {
            Tool::Kustomize
        } else if helm && (source.helm.is_some() || (is_open && has_chart()?)) {
            Tool::Helm
        } else {
            Tool::Directory
        };
        Ok(())
    }

    /// Fills in the build environment. As in a shell, an unknown variable is empty; `$$` is a `$`.
    pub fn expand(&self, text: &str) -> String {
        expand(text, |name| self.variable(name))
    }

    fn variable(&self, name: &str) -> String {
        let revision = |length: usize| {
            let mut all = self.inputs.revision().split(',');
            all.nth(self.index)
                .unwrap_or_default()
                .chars()
                .take(length)
                .collect()
        };
        match name.strip_prefix("ARGOCD_APP_").unwrap_or_default() {
            "NAME" => self.application.instance.clone(),
            "NAMESPACE" => self.application.namespace.clone(),
            "PROJECT_NAME" => self.application.project.clone(),
            "REVISION" => revision(usize::MAX),
            "REVISION_SHORT" => revision(7),
            "REVISION_SHORT_8" => revision(8),
            "SOURCE_REPO_URL" => self.source.repo_url.clone(),
            "SOURCE_PATH" => self.source.path.clone(),
            "SOURCE_TARGET_REVISION" => self.source.target_revision.clone(),
            _ => String::new(),
        }
    }
}

/// RFC 7386.
fn merge_patch(target: &mut Value, patch: &Value) {
    let Value::Object(changes) = patch else {
        return target.clone_from(patch);
    };
    if !target.is_object() {
        *target = json!({});
    }
    for (key, change) in changes {
        match (change, target.as_object_mut()) {
            (Value::Null, Some(fields)) => drop(fields.shift_remove(key)),
            _ => merge_patch(&mut target[key], change),
        }
    }
}
