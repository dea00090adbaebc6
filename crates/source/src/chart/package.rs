//! Makes the final chart: dependencies filled in, values files merged and the version marked.

use manifest::size::Tally;
use manifest::tree::Entry;
use manifest::values::merge;
use manifest::{Digest, Hasher, Tree};
use serde_json::Value;

use super::draft::{self, Draft, Loader};
use super::metadata::{Dependency, Metadata};
use super::values::{self, Values};
use super::version::marked;
use super::{Chart, ChartError, Charts, Held, Origin, Repository, Stage};
use crate::semver::{Range, Version};
use crate::{Files, SourceError, Store, blocking};

const VALUES_FILE: &str = "values.yaml";

/// What to change in a chart.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Recipe {
    values_files: Vec<String>,
    ignore_missing: bool,
    /// Replaces the version's build metadata, unless it is empty.
    pub metadata: String,
}

impl Recipe {
    /// The paths start at the root of a source, or of a chart that was pulled.
    pub fn new(mut values_files: Vec<String>, ignore_missing: bool) -> Self {
        if matches!(&values_files[..], [only] if clean(only) == VALUES_FILE) {
            values_files.clear();
        }
        Self {
            values_files,
            ignore_missing,
            metadata: String::new(),
        }
    }

    pub fn merges_values(&self) -> bool {
        !self.values_files.is_empty()
    }

    /// The version that a chart of `version` gets.
    pub fn version(&self, version: &str) -> String {
        marked(version, &self.metadata)
    }

    fn changes_nothing(&self) -> bool {
        !self.merges_values() && self.metadata.is_empty()
    }

    fn key(&self, input: Digest, parts: &[Held<Chart>]) -> Digest {
        let mut hasher = Hasher::default();
        hasher.part(input).part(format!("{self:?}"));
        for part in parts {
            hasher.part(part.archive.sha256()).part(&part.version);
        }
        hasher.finish()
    }

    /// Returns the files that were found. `read` gives the documents of one that count.
    fn merge_values(
        &self,
        draft: &mut Draft,
        read: impl Fn(&Draft, &str) -> Result<Option<Vec<Values>>, SourceError>,
    ) -> Result<Vec<String>, ChartError> {
        let (mut merged, mut found, mut tally) =
            (Value::from(Values::new()), Vec::new(), Tally::default());
        for path in &self.values_files {
            match read(draft, &clean(path)).map_err(|cause| Stage::ValuesFiles.because(cause))? {
                Some(documents) => {
                    for values in documents.into_iter().map(Value::from) {
                        let too_large =
                            |cause| Stage::ValuesFiles.because(SourceError::content(cause));
                        tally.add(&values).map_err(too_large)?;
                        merge(&mut merged, &values);
                    }
                    found.push(path.clone());
                }
                None if self.ignore_missing => {}
                None => {
                    let message = format!("no values file found at path '{path}'");
                    return Err(Stage::ValuesFiles.error(message));
                }
            }
        }
        if self.merges_values() {
            let message = "the chart has no values.yaml for the values files to replace";
            let file = draft.files.get_mut(VALUES_FILE);
            *file.ok_or_else(|| Stage::ValuesFiles.error(message))? = values::print(&merged).into();
        }
        Ok(found)
    }
}

/// A chart among the files of a source, of which only the name and version have been read.
#[derive(Clone)]
pub struct Local {
    pub name: String,
    pub version: String,
    source: Files,
    path: String,
    is_directory: bool,
}

impl Local {
    fn key(&self) -> Digest {
        let mut hasher = Hasher::default();
        hasher.part(self.source.digest()).part(&self.path).finish()
    }

    fn load(&self, loader: &mut Loader) -> Result<Draft, ChartError> {
        loader
            .load(&*self.source.tree(), &self.path)
            .map_err(packaging)
    }
}

impl Charts {
    /// Applies `recipe` to a chart that was pulled.
    pub async fn adjust(
        &self,
        pulled: Held<Chart>,
        recipe: &Recipe,
    ) -> Result<Held<Chart>, ChartError> {
        if recipe.changes_nothing() {
            return Ok(pulled);
        }
        let key = recipe.key(Digest::of(&pulled.name), std::slice::from_ref(&pulled));
        let recipe = recipe.clone();
        let package = self.heavy(move |store| {
            let draft = Loader::new(store).load_unpacked(&pulled.files, &pulled.name, 0);
            let mut draft = draft.map_err(packaging)?;
            let found = recipe.merge_values(&mut draft, |draft, path| {
                let documents = draft
                    .files
                    .get(path)
                    .map(|file| values::documents(file, path));
                let mut documents = documents.transpose().map_err(SourceError::content)?;
                if path == VALUES_FILE {
                    return Ok(Some(documents.unwrap_or_default()));
                }
                documents.iter_mut().for_each(|all| all.truncate(1));
                Ok(documents)
            })?;
            let (name, version) = (pulled.name.clone(), recipe.version(&pulled.version));
            finish(
                store,
                draft,
                Metadata { name, version },
                found,
                vec![pulled],
            )
        });
        self.0.charts.get(key, package).await
    }

    /// `path` names a chart's directory or its archive.
    pub async fn inspect(&self, source: Files, path: &str) -> Result<Local, ChartError> {
        if path.is_empty() || path.starts_with('/') {
            let message = "the chart's path must be relative to the root of the source";
            return Err(Stage::Reference.error(message));
        }
        let (store, path) = (self.0.store.clone(), clean(path));
        let local = blocking(move || {
            let tree = source.tree();
            let (real, entry) = draft::locate(&*tree, &path)?;
            let Metadata { name, version } = if entry == Entry::Directory {
                draft::directory_metadata(&*tree, &real)?
            } else {
                let files = draft::unpack(&store, &draft::read(&*tree, &real)?, &path)?;
                draft::archive_metadata(&files).map_err(|error| error.context(&path))?
            };
            Ok(Local {
                name,
                version,
                source,
                path: real,
                is_directory: entry == Entry::Directory,
            })
        });
        local.await.map_err(|cause| Stage::Reference.because(cause))
    }

    /// `origins` is asked only if a dependency must be pulled, and a repository that is not among
    /// them is read without credentials. If it gives `None`, so does this.
    pub async fn package(
        &self,
        local: &Local,
        recipe: &Recipe,
        origins: impl FnOnce() -> Option<Vec<Origin>>,
    ) -> Result<Option<Held<Chart>>, ChartError> {
        let missing = self.missing(local).await?;
        let remote: Vec<_> = missing.iter().filter(|d| local_path(d).is_none()).collect();
        let mut parts = Vec::new();
        if !remote.is_empty() {
            let Some(mut origins) = origins() else {
                return Ok(None);
            };
            let mut bytes = 0;
            for dependency in remote {
                let pulled = self.pull_dependency(dependency, &mut origins).await;
                let pulled = pulled.map_err(|error| error.in_dependency(dependency.known_as()))?;
                bytes += pulled.files.0.totals.bytes;
                draft::check_size(bytes).map_err(packaging)?;
                parts.push(pulled);
            }
        }
        let key = recipe.key(local.key(), &parts);
        let (local, recipe) = (local.clone(), recipe.clone());
        let package = self.heavy(move |store| {
            if !local.is_directory && recipe.changes_nothing() {
                return copy(store, local).map_err(packaging);
            }
            assemble(store, &local, &recipe, &missing, parts)
        });
        self.0.charts.get(key, package).await.map(Some)
    }

    async fn missing(&self, local: &Local) -> Result<Held<Vec<Dependency>>, ChartError> {
        let (key, local) = (local.key(), local.clone());
        let list = self.heavy(move |store| match local.is_directory {
            true => local
                .load(&mut Loader::new(store))?
                .missing()
                .map_err(packaging),
            false => Ok(Vec::new()),
        });
        self.0.missing.get(key, list).await
    }

    async fn pull_dependency(
        &self,
        dependency: &Dependency,
        origins: &mut Vec<Origin>,
    ) -> Result<Held<Chart>, ChartError> {
        if dependency.repository.starts_with('@') || dependency.repository.starts_with("alias:") {
            let message = "its repository is a name from helm repo add; write the URL";
            return Err(Stage::Dependency.error(message));
        }
        let repository = Repository::new(&dependency.repository);
        let repository = repository.map_err(|cause| Stage::Dependency.because(cause))?;
        let known = origins
            .iter()
            .find(|known| known.repository.has_url_of(&repository));
        let origin = match known {
            Some(known) => known.clone(),
            None => {
                let origin = self.discover(repository).await?;
                origins.push(origin.clone());
                origin
            }
        };
        let choice = self.choose(&origin, &dependency.name, &dependency.version);
        self.pull(&mut choice.await?).await
    }
}

/// `parts` has the chart of each missing dependency that is not local, in their order.
fn assemble(
    store: &Store,
    local: &Local,
    recipe: &Recipe,
    missing: &[Dependency],
    parts: Vec<Held<Chart>>,
) -> Result<Chart, ChartError> {
    let (mut loader, source) = (Loader::new(store), local.source.tree());
    let mut draft = local.load(&mut loader)?;
    let found = recipe.merge_values(&mut draft, |_, path| values_in_source(&*source, path))?;
    let mut pulled = parts.iter();
    for dependency in missing {
        let subchart = match local_path(dependency) {
            Some(path) => {
                let subchart = loader.load(&*source, &clean(&format!("{}/{path}", local.path)));
                subchart.and_then(|subchart| in_range(subchart, &dependency.version))
            }
            None => {
                let chart = pulled.next().expect("a chart for each remote dependency");
                loader.load_unpacked(&chart.files, &chart.name, 1)
            }
        };
        let subchart = subchart.and_then(|mut subchart| {
            // Helm finds the subchart by this name, and then applies the alias itself.
            if !dependency.alias.is_empty() {
                subchart.set("name", &dependency.name)?;
            }
            Ok(subchart)
        });
        let failed = |cause| packaging(cause).in_dependency(dependency.known_as());
        let subchart = subchart.map_err(failed)?;
        if draft
            .subcharts
            .iter()
            .all(|known| known.metadata != subchart.metadata)
        {
            draft.subcharts.push(subchart);
        }
    }
    let (name, version) = (local.name.clone(), recipe.version(&local.version));
    finish(store, draft, Metadata { name, version }, found, parts)
}

fn finish(
    store: &Store,
    mut draft: Draft,
    Metadata { name, version }: Metadata,
    values_files: Vec<String>,
    parts: Vec<Held<Chart>>,
) -> Result<Chart, ChartError> {
    draft.set("version", &version).map_err(packaging)?;
    let files = draft.finish(store).map_err(packaging)?;
    Ok(Chart {
        archive: store.pack(&files).map_err(packaging)?,
        name,
        version,
        files,
        values_files,
        packaged: true,
        _parts: parts,
    })
}

fn copy(store: &Store, local: Local) -> Result<Chart, SourceError> {
    let content = draft::read(&*local.source.tree(), &local.path)?;
    let archive = store.blob(&*content)?;
    Ok(Chart {
        name: local.name,
        version: local.version,
        files: store.unpack(&archive)?,
        archive,
        values_files: Vec::new(),
        packaged: false,
        _parts: Vec::new(),
    })
}

fn values_in_source(source: &dyn Tree, path: &str) -> Result<Option<Vec<Values>>, SourceError> {
    let Some((real, _)) = draft::find(source, path)? else {
        return Ok(None);
    };
    let values = values::first_document(&draft::read_small(source, &real)?, path);
    Ok(Some(vec![values.map_err(SourceError::content)?]))
}

/// Relative to the chart that needs it.
fn local_path(dependency: &Dependency) -> Option<String> {
    match &*dependency.repository {
        "" => Some(format!("charts/{}", dependency.name)),
        url => url.strip_prefix("file://").map(str::to_owned),
    }
}

fn in_range(chart: Draft, range: &str) -> Result<Draft, SourceError> {
    let version = &chart.metadata.version;
    let parsed = version.parse::<Version>().map_err(SourceError::content)?;
    match range
        .parse::<Range>()
        .map_err(SourceError::content)?
        .matches(&parsed)
    {
        true => Ok(chart),
        false => Err(SourceError::content(format!(
            "its version is {version}, which is not in '{range}'"
        ))),
    }
}

/// A `..` at the root stays there, as in Flux.
fn clean(path: &str) -> String {
    let mut names = Vec::new();
    for name in path.split('/') {
        match name {
            "" | "." => {}
            ".." => drop(names.pop()),
            name => names.push(name),
        }
    }
    names.join("/")
}

fn packaging(cause: SourceError) -> ChartError {
    Stage::Package.because(cause)
}
