//! The generator `git`: parameters for each directory, or for each object in some files.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use manifest::Tree;
use manifest::tree::{self, Entry};
use render::argo::Glob;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::{Params, Run, objects};
use crate::argo::set::settings;
use crate::argo::set::template::{normalize, read_yaml};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Git {
    #[serde(rename = "repoURL")]
    url: String,
    revision: String,
    directories: Vec<Pattern>,
    files: Vec<Pattern>,
    path_param_prefix: String,
    values: BTreeMap<String, String>,
    requeue_after_seconds: i64,
    #[serde(rename = "template")]
    _template: IgnoredAny,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Pattern {
    path: String,
    #[serde(default)]
    exclude: bool,
}

/// One revision of a repository, walked once however many generators read it.
pub struct Listing {
    tree: Arc<dyn Tree>,
    /// Without hidden ones and what is in them.
    directories: Vec<String>,
    files: Vec<String>,
}

impl Git {
    pub fn generate(&self, run: &Run) -> Result<Vec<Params>, String> {
        if self.directories.is_empty() && self.files.is_empty() {
            return Err("it needs directories or files".to_owned());
        }
        let listing = self.listing(run)?;
        let mut all = Vec::new();
        if !self.directories.is_empty() {
            for directory in chosen(&listing.directories, &self.directories, as_go_does)? {
                all.push(self.params(run, Params::new(), directory, None)?);
            }
            return Ok(all);
        }
        let compile: Compile = match settings::globs_as_a_shell(run.config) {
            true => as_a_shell_does,
            false => as_git_does,
        };
        let mut tally = manifest::size::Tally::default();
        for file in chosen(&listing.files, &self.files, compile)? {
            let (directory, name) = file.rsplit_once('/').unwrap_or((".", file));
            let value = listing.read(file)?;
            tally
                .add(&value)
                .map_err(|error| format!("{file}: {error}"))?;
            let objects = match value {
                Value::Null => vec![Params::new()],
                Value::Object(fields) => vec![fields],
                other => objects(other).map_err(|why| format!("{file}: {why}"))?,
            };
            run.check_count(all.len() + objects.len())?;
            for object in objects {
                all.push(self.params(run, object, directory, Some(name))?);
            }
        }
        Ok(all)
    }

    fn listing(&self, run: &Run) -> Result<Rc<Listing>, String> {
        let project = run.project_for_git()?;
        let again = u64::try_from(self.requeue_after_seconds).ok();
        let again = again.filter(|it| *it > 0).map(Duration::from_secs);
        let tree = (run.repositories).tree(&self.url, &self.revision, project, again)?;
        let key = (self.url.clone(), self.revision.clone());
        let mut listings = run.listings.borrow_mut();
        if !listings.contains_key(&key) {
            listings.insert(key.clone(), Rc::new(Listing::of(tree)?));
        }
        Ok(listings[&key].clone())
    }

    fn params(
        &self,
        run: &Run,
        object: Params,
        directory: &str,
        file: Option<&str>,
    ) -> Result<Params, String> {
        let mut params = Params::new();
        for (key, value) in object {
            run.add(&mut params, &key, value);
        }
        let mut path = json!({});
        for (key, name) in [
            ("basename", directory.rsplit('/').next()),
            ("filename", file),
        ] {
            if let Some(name) = name {
                path[key] = name.into();
                path[format!("{key}Normalized")] = normalize(name).into();
            }
        }
        let (prefix, segments) = (&*self.path_param_prefix, directory.split('/'));
        if run.templates.is_go() {
            path["path"] = directory.into();
            path["segments"] = segments.collect();
            match prefix {
                "" => run.add(&mut params, "path", path),
                _ => run.add(&mut params, prefix, json!({"path": path})),
            }
        } else {
            let key = match prefix {
                "" => "path".to_owned(),
                _ => format!("{prefix}.path"),
            };
            run.add(&mut params, &key, path);
            let segment = |(index, name): (usize, &str)| (format!("{key}[{index}]"), name.into());
            params.extend(segments.enumerate().map(segment));
            params.insert(key, directory.into());
        }
        run.add_values(&mut params, &self.values)?;
        Ok(params)
    }
}

type Compile = fn(&str) -> Result<Glob, String>;

/// An exclusion wins wherever it stands.
fn chosen<'a>(
    paths: &'a [String],
    patterns: &[Pattern],
    compile: Compile,
) -> Result<Vec<&'a String>, String> {
    let compiled = patterns
        .iter()
        .map(|it| Ok((compile(&it.path)?, it.exclude)));
    let compiled: Vec<(Glob, bool)> = compiled.collect::<Result<_, String>>()?;
    let is_chosen = |path: &&String| {
        let mut fitting = (compiled.iter().filter(|(glob, _)| glob.matches(path))).peekable();
        fitting.peek().is_some() && fitting.all(|(_, excludes)| !excludes)
    };
    Ok(paths.iter().filter(is_chosen).collect())
}

/// As `path.Match`: no star crosses a `/`, and only `^` negates a class.
fn as_go_does(pattern: &str) -> Result<Glob, String> {
    let mut pattern = without_alternatives(&pattern.replace("[!", r"[\!"));
    while pattern.contains("**") {
        pattern = pattern.replace("**", "*");
    }
    Glob::separated(&pattern)
}

/// As `git ls-files`: a `*` crosses directories, and a directory stands for all that is in it.
fn as_git_does(pattern: &str) -> Result<Glob, String> {
    let pattern = without_alternatives(&in_repository(pattern)?);
    match &*pattern {
        "" => Glob::flat("*"),
        _ if pattern.contains(['*', '?', '[']) => Glob::flat(&pattern),
        _ => Glob::flat(&format!("{pattern}{{,/*}}")),
    }
}

fn as_a_shell_does(pattern: &str) -> Result<Glob, String> {
    Glob::doublestar(&in_repository(pattern)?)
}

fn without_alternatives(pattern: &str) -> String {
    let pattern = pattern.replace("[^", "[!");
    pattern.replace('{', r"\{").replace('}', r"\}")
}

fn in_repository(pattern: &str) -> Result<String, String> {
    let path = tree::join("", pattern).filter(|_| !pattern.starts_with(['/', ':']));
    path.ok_or_else(|| format!("{pattern:?} is no pattern of paths in the repository"))
}

impl Listing {
    fn of(tree: Arc<dyn Tree>) -> Result<Self, String> {
        let (mut directories, mut files) = (Vec::new(), Vec::new());
        let mut pending = vec![(String::new(), false)];
        while let Some((directory, is_hidden)) = pending.pop() {
            let entries = tree.list(&directory).map_err(|error| error.to_string())?;
            for (name, entry) in entries.into_iter().rev() {
                let path = tree::join(&directory, &name).unwrap_or_default();
                match entry {
                    Entry::Directory => pending.push((path, is_hidden || name.starts_with('.'))),
                    Entry::File | Entry::Symlink(_) => files.push(path),
                }
            }
            if !is_hidden && !directory.is_empty() {
                directories.push(directory);
            }
        }
        files.sort();
        Ok(Self {
            tree,
            directories,
            files,
        })
    }

    fn read(&self, file: &str) -> Result<Value, String> {
        let found = tree::resolve(&*self.tree, file).map_err(|error| error.to_string())?;
        let Some((real, Entry::File)) = found else {
            return Err(format!("{file} is a symlink that leads to no file"));
        };
        let content = self.tree.read(&real).map_err(|error| error.to_string())?;
        read_yaml(&content, file)
    }
}
