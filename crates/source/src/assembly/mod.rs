//! Puts a new tree together from parts of others, by the rules of Flux's ArtifactGenerator.
//!
//! Only names are copied: a file's content stays where its source has it. Symlinks are left out,
//! because Flux copies from archives that have none.

mod draft;
mod glob;
#[cfg(test)]
mod tests;

use manifest::size::Tally;
use manifest::tree::join;
use manifest::values::merge_fields;
use manifest::yaml::{self, Scalars};
use serde_json::{Map, Value};

use self::draft::{Draft, Item};
use self::glob::{Glob, is_glob, matches_name};
use crate::files::{Directory, Exclusions, File, Node, below, too_many_files};
use crate::limits::Size;
use crate::{Files, SourceError, Store};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Strategy {
    #[default]
    Overwrite,
    /// Into the YAML file that is there, as Helm merges values.
    Merge,
    /// Unpacks a `.tar.gz`.
    Extract,
}

#[derive(Clone, Copy, Default)]
pub struct CopyStep<'a> {
    /// A path or a glob.
    pub from: &'a str,
    pub to: &'a str,
    pub exclude: &'a [String],
    pub strategy: Strategy,
}

pub struct Assembly {
    store: Store,
    draft: Draft,
    /// Also counts what a later step replaces, so that it bounds the work.
    copied: u64,
    /// The bytes that Extract has written to the store.
    extracted: u64,
}

/// What a step leaves out.
struct Filter {
    globs: Vec<Glob>,
    /// The globs also apply to paths from here.
    base: String,
}

impl Store {
    pub fn assembly(&self) -> Assembly {
        Assembly {
            store: self.clone(),
            draft: Draft::default(),
            copied: 0,
            extracted: 0,
        }
    }
}

impl Assembly {
    pub fn copy(&mut self, source: &Files, step: CopyStep) -> Result<(), SourceError> {
        let escapes = |path| SourceError::content(format!("'{path}' leads out of the root"));
        let from = join("", step.from).ok_or_else(|| escapes(step.from))?;
        let to = join("", step.to).filter(|_| !step.to.split('/').any(|name| name == ".."));
        let to = to.ok_or_else(|| escapes(step.to))?;
        let globs = step.exclude.iter().map(|pattern| Glob::new(pattern));
        let literal: Vec<&str> = from.split('/').take_while(|name| !is_glob(name)).collect();
        let filter = Filter {
            globs: globs.collect::<Result<_, _>>()?,
            base: literal.join("/"),
        };
        if is_glob(&from) {
            return self.copy_matches(source, &from, &to, step.strategy, &filter);
        }
        let inside = below(&to, from.rsplit('/').next().unwrap_or_default());
        match (source.0.node(&from), step.strategy) {
            (None | Some(Node::Symlink(_)), _) => Err(SourceError::content(format!(
                "the source has no '{from}'; check the spelling and the source's ignore rules"
            ))),
            (Some(Node::File(_)), _) if filter.excludes(&from) => Ok(()),
            (Some(Node::File(file)), Strategy::Extract) if is_archive(&from) => {
                self.extract(&file, &from, &to)
            }
            (Some(_), Strategy::Extract) => Err(SourceError::content(format!(
                "'{from}' is not a .tar.gz or .tgz file, which is what Extract takes"
            ))),
            (Some(node @ Node::File(_)), strategy)
                if !step.to.ends_with('/') && !self.draft.is_directory(&to) =>
            {
                self.place(&node, &from, &to, strategy, &filter)
            }
            (Some(node), strategy) => self.place(&node, &from, &inside, strategy, &filter),
        }
    }

    /// Flux's default exclusions apply to the result, whatever the sources' own rules were.
    pub fn finish(self) -> Result<Files, SourceError> {
        let root = Exclusions::Defaults.apply(&self.draft.freeze())?;
        root.check_count(&self.store.limits())?;
        root.check_sizes(&self.store.limits())?;
        Ok(Files(root))
    }

    fn copy_matches(
        &mut self,
        source: &Files,
        pattern: &str,
        to: &str,
        strategy: Strategy,
        filter: &Filter,
    ) -> Result<(), SourceError> {
        let glob = Glob::new(pattern)?;
        let mut found = Vec::new();
        match strategy {
            Strategy::Extract => find_archives(&source.0, "", &glob, &mut found),
            Strategy::Overwrite | Strategy::Merge => find(&source.0, "", pattern, &mut found),
        }
        let why = match strategy {
            _ if !found.is_empty() => "exclude leaves nothing of",
            Strategy::Extract => "no .tar.gz or .tgz file in the source matches",
            Strategy::Overwrite | Strategy::Merge => "nothing in the source matches",
        };
        found.retain(|(path, _)| !filter.excludes(path));
        if found.is_empty() {
            return Err(SourceError::content(format!("{why} '{pattern}'")));
        }
        // Only `dir/**` drops its directory. Any other match keeps its whole path.
        let dropped = pattern.strip_suffix("**").filter(|it| it.ends_with('/'));
        for (path, node) in &found {
            match (node, strategy) {
                (Node::File(file), Strategy::Extract) => self.extract(file, path, to)?,
                _ => {
                    let kept = dropped.and_then(|prefix| path.strip_prefix(prefix));
                    let target = below(to, kept.unwrap_or(path));
                    self.place(node, path, &target, strategy, filter)?;
                }
            }
        }
        Ok(())
    }

    fn place(
        &mut self,
        node: &Node,
        from: &str,
        to: &str,
        strategy: Strategy,
        filter: &Filter,
    ) -> Result<(), SourceError> {
        self.copied += 1;
        if self.copied > self.store.limits().files {
            return Err(too_many_files(&self.store.limits()));
        }
        match (node, self.draft.get(to)) {
            (Node::File(file), Some(Item::File(base))) if strategy == Strategy::Merge => {
                let merged = self.merged(base, to, file, from)?;
                self.draft.put(to, merged)
            }
            (Node::File(file), _) => self.draft.put(to, file.clone()),
            (Node::Symlink(_), _) => Ok(()),
            (Node::Submodule(_), _) => self.draft.make_directory(to).map(drop),
            (Node::Directory(directory), _) => {
                self.draft.make_directory(to)?;
                for (name, inner) in &directory.entries {
                    let (from, to) = (below(from, name), below(to.trim_end_matches('/'), name));
                    if !filter.excludes(&from) {
                        // As in Flux, what a directory brings along is never merged.
                        self.place(inner, &from, &to, Strategy::Overwrite, filter)?;
                    }
                }
                Ok(())
            }
        }
    }

    fn extract(&mut self, archive: &File, from: &str, to: &str) -> Result<(), SourceError> {
        let unpack = || self.store.unpack(&self.store.blob(&*archive.read()?)?);
        let content = unpack().map_err(|error| error.context(from))?.0;
        self.extracted += content.totals.bytes;
        let limit = self.store.limits().source_bytes;
        if self.extracted > limit {
            return Err(SourceError::too_large(format!(
                "the archives unpack to more than the limit of {}; extract fewer",
                Size(limit)
            )));
        }
        let content = Node::Directory(content);
        let everything = Filter {
            globs: Vec::new(),
            base: String::new(),
        };
        self.place(&content, "", to, Strategy::Overwrite, &everything)
    }

    fn merged(&self, base: &File, to: &str, upper: &File, from: &str) -> Result<File, SourceError> {
        let mut values = values_of(base, to)?;
        merge_fields(&mut values, &values_of(upper, from)?);
        let values = values.into();
        Tally::default()
            .add(&values)
            .map_err(SourceError::content)?;
        let text = yaml::to_string(&values);
        match self.store.files([("merged", text)])?.0.node("merged") {
            Some(Node::File(file)) => Ok(file),
            _ => Err(SourceError::storage("the merged file was not stored")),
        }
    }
}

impl Filter {
    fn excludes(&self, path: &str) -> bool {
        let name = path.rsplit('/').next().unwrap_or_default();
        let from_base = (path.strip_prefix(&self.base)).and_then(|rest| rest.strip_prefix('/'));
        self.globs.iter().any(|glob| {
            glob.matches(path)
                || from_base.is_some_and(|path| glob.matches(path))
                || (!glob.has_slash && glob.matches(name))
        })
    }
}

fn is_archive(path: &str) -> bool {
    let path = path.to_ascii_lowercase();
    path.ends_with(".tar.gz") || path.ends_with(".tgz")
}

/// Each name of the pattern matches one level.
fn find(directory: &Directory, path: &str, pattern: &str, found: &mut Vec<(String, Node)>) {
    let (first, rest) = pattern.split_once('/').unwrap_or((pattern, ""));
    let entries = directory.entries.iter();
    for (name, node) in entries.filter(|(name, _)| matches_name(first, name)) {
        match node {
            Node::Symlink(_) => {}
            _ if rest.is_empty() => found.push((below(path, name), node.clone())),
            Node::Directory(inner) => find(inner, &below(path, name), rest, found),
            Node::File(_) | Node::Submodule(_) => {}
        }
    }
}

fn find_archives(directory: &Directory, path: &str, glob: &Glob, found: &mut Vec<(String, Node)>) {
    for (name, node) in &directory.entries {
        let path = below(path, name);
        match node {
            Node::File(_) if is_archive(&path) && glob.matches(&path) => {
                found.push((path, node.clone()));
            }
            Node::Directory(inner) => find_archives(inner, &path, glob, found),
            _ => {}
        }
    }
}

fn values_of(file: &File, path: &str) -> Result<Map<String, Value>, SourceError> {
    let documents = yaml::load_json(&file.read()?, path, Scalars::Kubectl);
    let mut values = Map::new();
    for document in documents.map_err(SourceError::content)? {
        let Value::Object(more) = document.value else {
            let at = document.origin;
            return Err(SourceError::content(format!(
                "{at}: Merge takes only YAML mappings"
            )));
        };
        merge_fields(&mut values, &more);
    }
    Ok(values)
}
