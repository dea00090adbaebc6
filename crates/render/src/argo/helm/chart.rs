//! Reads a chart's directory as Helm does, and adds what `helm dependency build` would fetch.

use std::collections::BTreeSet;
use std::sync::Arc;

use manifest::helm_ignore::Rules;
use manifest::tree::{self, Entry, below};
use manifest::{Diagnostic, Location, Tree};
use serde_json::Value;

use crate::helm::ChartFiles;
use crate::remotes::Answers;

use crate::{Locked, Remote};

const MAX_ENTRIES: usize = 50_000;
const MAX_DEPTH: usize = 64;

/// What `.helmignore` leaves out is not read, so a change to it renders nothing.
pub(super) fn load(tree: &dyn Tree, directory: &str) -> Result<ChartFiles, Diagnostic> {
    let path = below(directory, ".helmignore");
    let rules = match tree::resolve(tree, &path)? {
        Some((real, Entry::File)) => tree.read(&real)?,
        _ => Arc::default(),
    };
    let rules = Rules::parse(&String::from_utf8_lossy(&rules)).map_err(|it| it.in_file(path))?;
    let files = walk(tree, directory, Some(&rules))?;
    if !files.has("Chart.yaml") {
        return Err(Diagnostic::new("Chart.yaml file is missing")
            .at(Location::new(format!("./{directory}"), 0))
            .hint("the source's helm options need a chart there"));
    }
    Ok(files)
}

fn walk(tree: &dyn Tree, root: &str, rules: Option<&Rules>) -> Result<ChartFiles, Diagnostic> {
    let excludes = |path: &str, entry: &Entry| {
        rules.is_some_and(|rules| rules.excludes(path, *entry == Entry::Directory))
    };
    let (mut files, mut entries, mut bytes) = (ChartFiles::default(), 0, 0);
    let mut pending = vec![(root.to_owned(), String::new(), 0)];
    while let Some((directory, inside, depth)) = pending.pop() {
        for (name, entry) in tree.list(&directory)? {
            entries += 1;
            if entries > MAX_ENTRIES || depth > MAX_DEPTH {
                let message =
                    format!("the chart has more than {MAX_ENTRIES} files or {MAX_DEPTH} levels");
                return Err(Diagnostic::new(message).hint("look for a loop of symlinks"));
            }
            let (path, inside) = (below(&directory, &name), below(&inside, &name));
            let (real, entry) = match entry {
                _ if excludes(&inside, &entry) => continue,
                Entry::Symlink(_) => tree::resolve(tree, &path)?.ok_or_else(|| {
                    Diagnostic::new("this symlink leads nowhere").at(Location::new(&*path, 0))
                })?,
                entry => (path, entry),
            };
            match entry {
                _ if excludes(&inside, &entry) => {}
                Entry::Directory => pending.push((real, inside, depth + 1)),
                _ => files.add(inside, tree.read(&real)?, &mut bytes)?,
            }
        }
    }
    Ok(files)
}

pub(super) fn pulled(
    remotes: Option<&Answers>,
    chart: Remote,
) -> Result<Arc<dyn Tree>, Diagnostic> {
    let remotes = remotes.ok_or_else(|| Diagnostic::new("no chart can be fetched here"))?;
    remotes.tree(chart)
}

/// The chart with each dependency that its `charts` directory lacks.
pub(super) fn complete(
    tree: &dyn Tree,
    directory: &str,
    remotes: Option<&Answers>,
) -> Result<ChartFiles, Diagnostic> {
    let mut files = load(tree, directory)?;
    let (list, lock) = match files.has("requirements.yaml") {
        true => ("requirements.yaml", "requirements.lock"),
        false => ("Chart.yaml", "Chart.lock"),
    };
    let at = |name: &str| Location::new(below(directory, name), 0);
    let dependencies = |name: &str| {
        let read = files.map(name).map_err(|mut error| {
            error
                .at
                .iter_mut()
                .for_each(|place| place.file = at(name).file);
            error
        });
        read.map(|all| all["dependencies"].as_array().cloned().unwrap_or_default())
    };
    let (wanted, locked) = (dependencies(list)?, dependencies(lock)?);
    if wanted.is_empty() {
        return Ok(files);
    }
    let (vendored, mut seen) = (files.subchart_names()?, BTreeSet::new());
    let mut missing = Vec::new();
    for (index, entry) in wanted.iter().enumerate() {
        let [name, repository, version] =
            ["name", "repository", "version"].map(|key| text(&entry[key]));
        if vendored.contains(&name)
            || !seen.insert([&name, &repository, &version].map(String::clone))
        {
            continue;
        }
        let pin = locked.get(index).filter(|pin| pin["name"] == *name);
        if pin.is_none() && files.has(lock) {
            return Err(
                Diagnostic::new(format!("the lock file lacks the dependency '{name}'"))
                    .at(at(lock))
                    .hint("run helm dependency update"),
            );
        }
        let subchart = if let Some(path) = repository.strip_prefix("file://") {
            let path = tree::join(directory, path).filter(|_| !path.starts_with('/'));
            match path
                .map(|path| tree::resolve(tree, &path))
                .transpose()?
                .flatten()
            {
                Some((real, Entry::Directory)) => load(tree, &real),
                _ => Err(Diagnostic::new(format!(
                    "the repository has no directory {repository}"
                ))),
            }
        } else if repository.is_empty() {
            Err(Diagnostic::new(
                "it has no repository, and is not in charts/",
            ))
        } else {
            let remote = Remote::Chart {
                locked: pin.map(|pin| Locked {
                    repository: text(&pin["repository"]),
                    version: text(&pin["version"]),
                }),
                name: name.clone(),
                repository,
                version,
            };
            // All are asked for before one may fail, so that they are fetched together.
            remotes
                .iter()
                .for_each(|remotes| remotes.want(remote.clone()));
            pulled(remotes, remote).and_then(|tree| walk(&*tree, "", None))
        };
        missing.push((index, name, subchart));
    }
    let mut bytes = files.size();
    for (index, name, subchart) in missing {
        let about =
            |error: Diagnostic| error.about(format!("the dependency '{name}'")).at(at(list));
        files.add_subchart(
            &format!("dependency-{index}"),
            subchart.map_err(about)?,
            &mut bytes,
        )?;
    }
    Ok(files)
}

fn text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Number(number) => number.to_string(),
        _ => String::new(),
    }
}
