//! A chart in memory while it is packaged: its own files, and its subcharts.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use manifest::Tree;
use manifest::helm_ignore::Rules;
use manifest::tree::{self, Entry};

use super::metadata::{CHART_FILE, DEPENDENCY_FILES, Dependency, Metadata, dependencies};
use super::values::{self, first_document};
use crate::files::below;
use crate::limits::{MAX_DEPTH, Size};
use crate::{Files, SourceError, Store};

// Helm refuses to load a larger file or chart.
const MAX_FILE_BYTES: u64 = 5 << 20;
const MAX_CHART_BYTES: u64 = 100 << 20;
const MAX_ENTRIES: usize = 50_000;
const MAX_NESTING: usize = 16;
const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";

type Contents = BTreeMap<String, Arc<[u8]>>;

pub(super) struct Draft {
    pub metadata: Metadata,
    pub files: Contents,
    pub subcharts: Vec<Draft>,
}

/// Loads the charts that go into one package, within one set of limits.
pub(super) struct Loader<'a> {
    store: &'a Store,
    bytes: u64,
    entries: usize,
}

impl<'a> Loader<'a> {
    pub fn new(store: &'a Store) -> Self {
        Self {
            store,
            bytes: 0,
            entries: 0,
        }
    }

    /// `path` is clean, and names a chart's directory or its archive.
    pub fn load(&mut self, source: &dyn Tree, path: &str) -> Result<Draft, SourceError> {
        match locate(source, path)? {
            (real, Entry::Directory) => {
                let mut files = Contents::new();
                self.walk(source, &rules(source, &real)?, &real, "", &mut files)?;
                self.assemble(files, path, 0)
            }
            (real, _) => {
                let files = unpack(self.store, &read(source, &real)?, path)?;
                self.load_unpacked(&files, path, 0)
            }
        }
    }

    /// `shown` stands for the chart's directory in errors.
    pub fn load_unpacked(
        &mut self,
        archive: &Files,
        shown: &str,
        nesting: usize,
    ) -> Result<Draft, SourceError> {
        let directory = only_directory(archive).map_err(|error| error.context(shown))?;
        let mut files = Contents::new();
        for path in directory.paths() {
            self.count()?;
            let content = self.read(&*directory.tree(), &path)?;
            files.insert(path, content);
        }
        self.assemble(files, shown, nesting)
    }

    fn walk(
        &mut self,
        source: &dyn Tree,
        rules: &Rules,
        directory: &str,
        inside: &str,
        files: &mut Contents,
    ) -> Result<(), SourceError> {
        if inside.split('/').count() > MAX_DEPTH {
            let message = format!("'{directory}' nests too deep; look for a loop of symlinks");
            return Err(SourceError::too_large(message));
        }
        for (name, entry) in source.list(directory).map_err(SourceError::content)? {
            self.count()?;
            let (path, inside) = (below(directory, &name), below(inside, &name));
            let (real, entry) = match entry {
                Entry::Symlink(_) if rules.excludes(&inside, false) => continue,
                Entry::Symlink(_) => match find(source, &path)? {
                    Some(found) => found,
                    // Its target may be among the files that the source leaves out.
                    None => continue,
                },
                entry => (path, entry),
            };
            match entry {
                _ if rules.excludes(&inside, entry == Entry::Directory) => {}
                Entry::Directory => self.walk(source, rules, &real, &inside, files)?,
                _ => drop(files.insert(inside, self.read(source, &real)?)),
            }
        }
        Ok(())
    }

    fn assemble(
        &mut self,
        mut files: Contents,
        shown: &str,
        nesting: usize,
    ) -> Result<Draft, SourceError> {
        if nesting > MAX_NESTING {
            let message = format!("subcharts nest deeper than {MAX_NESTING} levels");
            return Err(SourceError::too_large(message));
        }
        let content = files.get(CHART_FILE).ok_or_else(|| no_chart(shown))?;
        let metadata = Metadata::read(content, &below(shown, CHART_FILE));
        let metadata = metadata.map_err(SourceError::content)?;

        let mut groups = BTreeMap::<String, Contents>::new();
        let is_subchart = |path: &String| path.starts_with("charts/") && !path.ends_with(".prov");
        for (path, content) in files.extract_if(.., |path, _| is_subchart(path)) {
            let path = &path["charts/".len()..];
            let (name, rest) = path.split_once('/').unwrap_or((path, ""));
            let group = groups.entry(name.to_owned()).or_default();
            group.insert(rest.to_owned(), content);
        }
        groups.retain(|name, _| !name.starts_with(['_', '.']));
        let mut subcharts = Vec::new();
        for (name, group) in groups {
            let shown = below(shown, &format!("charts/{name}"));
            subcharts.push(match group.get("").filter(|_| name.ends_with(".tgz")) {
                Some(archive) => {
                    let files = unpack(self.store, archive, &shown)?;
                    self.load_unpacked(&files, &shown, nesting + 1)?
                }
                None => self.assemble(group, &shown, nesting + 1)?,
            });
        }
        Ok(Draft {
            metadata,
            files,
            subcharts,
        })
    }

    fn count(&mut self) -> Result<(), SourceError> {
        self.entries += 1;
        if self.entries > MAX_ENTRIES {
            let message = format!("the chart has more than {MAX_ENTRIES} files and directories");
            return Err(SourceError::too_large(message));
        }
        Ok(())
    }

    fn read(&mut self, source: &dyn Tree, path: &str) -> Result<Arc<[u8]>, SourceError> {
        let content = read_small(source, path)?;
        self.bytes += content.len() as u64;
        check_size(self.bytes)?;
        let rest = content.strip_prefix(BYTE_ORDER_MARK).map(Arc::from);
        Ok(rest.unwrap_or(content))
    }
}

/// `bytes` counts a chart's files, with those of its dependencies.
pub fn check_size(bytes: u64) -> Result<(), SourceError> {
    if bytes > MAX_CHART_BYTES {
        let message = format!("the chart is larger than {}", Size(MAX_CHART_BYTES));
        return Err(SourceError::too_large(message));
    }
    Ok(())
}

impl Draft {
    /// Sets `name` or `version` in Chart.yaml.
    pub fn set(&mut self, key: &str, value: &str) -> Result<(), SourceError> {
        let fields = first_document(&self.files[CHART_FILE], CHART_FILE);
        let mut fields = fields.map_err(SourceError::content)?;
        if fields.insert(key.to_owned(), value.into()) != Some(value.into()) {
            let content = values::print(&fields.into());
            self.metadata = Metadata::read(&content, CHART_FILE).map_err(SourceError::content)?;
            self.files.insert(CHART_FILE.to_owned(), content.into());
        }
        Ok(())
    }

    /// The dependencies that are not among the subcharts. A lock file decides their versions.
    pub fn missing(&self) -> Result<Vec<Dependency>, SourceError> {
        let mut wanted = Vec::new();
        for file in DEPENDENCY_FILES {
            if let Some(content) = self.files.get(file) {
                let listed = first_document(content, file).and_then(|f| dependencies(&f, file));
                wanted = listed.map_err(SourceError::content)?.unwrap_or(wanted);
            }
        }
        // This is how Flux recognises a vendored chart that is used under an alias.
        if wanted.len() == self.subcharts.len() {
            return Ok(Vec::new());
        }
        let mut by_name: BTreeMap<_, _> = (wanted.into_iter())
            .map(|dependency| (dependency.known_as().to_owned(), dependency))
            .collect();
        for subchart in &self.subcharts {
            by_name.remove(&subchart.metadata.name);
        }
        Ok(by_name.into_values().collect())
    }

    /// The files of the archive. Every subchart is a directory there, as `helm package` has it.
    pub fn finish(self, store: &Store) -> Result<Files, SourceError> {
        let (mut all, name) = (Vec::new(), self.metadata.name.clone());
        self.flatten(&name, &mut all);
        store.files(all)
    }

    fn flatten(self, directory: &str, all: &mut Vec<(String, Arc<[u8]>)>) {
        let files = self.files.into_iter();
        all.extend(files.map(|(path, content)| (below(directory, &path), content)));
        let mut taken = HashSet::new();
        for (number, subchart) in self.subcharts.into_iter().enumerate() {
            // Two versions of one chart can serve two aliases.
            let mut name = subchart.metadata.name.clone();
            while !taken.insert(name.clone()) {
                name = format!("{name}-{number}");
            }
            subchart.flatten(&format!("{directory}/charts/{name}"), all);
        }
    }
}

pub(super) fn find(source: &dyn Tree, path: &str) -> Result<Option<(String, Entry)>, SourceError> {
    tree::resolve(source, path).map_err(SourceError::content)
}

pub(super) fn locate(source: &dyn Tree, path: &str) -> Result<(String, Entry), SourceError> {
    let missing = || SourceError::content(format!("no chart found at '{path}'"));
    find(source, path)?.ok_or_else(missing)
}

pub(super) fn read(source: &dyn Tree, path: &str) -> Result<Arc<[u8]>, SourceError> {
    source.read(path).map_err(SourceError::content)
}

pub(super) fn read_small(source: &dyn Tree, path: &str) -> Result<Arc<[u8]>, SourceError> {
    let content = read(source, path)?;
    if content.len() as u64 > MAX_FILE_BYTES {
        let limit = Size(MAX_FILE_BYTES);
        let message = format!("'{path}' is larger than Helm's limit of {limit} for one file");
        return Err(SourceError::too_large(message));
    }
    Ok(content)
}

pub(super) fn unpack(store: &Store, archive: &[u8], shown: &str) -> Result<Files, SourceError> {
    let files = store.unpack(&store.blob(archive)?);
    files.map_err(|error| error.context(shown))
}

pub(super) fn archive_metadata(archive: &Files) -> Result<Metadata, SourceError> {
    directory_metadata(&*only_directory(archive)?.tree(), "")
}

pub(super) fn directory_metadata(source: &dyn Tree, path: &str) -> Result<Metadata, SourceError> {
    let file = below(path, CHART_FILE);
    let (real, _) = find(source, &file)?.ok_or_else(|| no_chart(path))?;
    Metadata::read(&read_small(source, &real)?, &file).map_err(SourceError::content)
}

pub(super) fn only_directory(archive: &Files) -> Result<Files, SourceError> {
    let directory = match &archive.tree().list("").map_err(SourceError::content)?[..] {
        [(name, _)] => archive.directory(name),
        _ => None,
    };
    let message =
        "a chart's archive holds one directory and nothing else; make it with helm package";
    directory.ok_or_else(|| SourceError::content(message))
}

fn rules(source: &dyn Tree, directory: &str) -> Result<Rules, SourceError> {
    let path = below(directory, ".helmignore");
    let content = find(source, &path)?.map(|(real, _)| read_small(source, &real));
    let content = content.transpose()?.unwrap_or_default();
    let rules = Rules::parse(&String::from_utf8_lossy(&content));
    rules.map_err(|error| SourceError::content(error.in_file(path)))
}

fn no_chart(directory: &str) -> SourceError {
    SourceError::content(format!("'{}' is missing", below(directory, CHART_FILE)))
}
