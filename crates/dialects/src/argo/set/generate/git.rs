//! The generator `git`: parameters for each directory, or for each object in some files.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use gix::glob::wildmatch::Mode;
use manifest::Tree;
use manifest::tree::{self, Entry};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::{Params, Run, objects};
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
            for directory in chosen(&listing.directories, &self.directories, fits_directory) {
                all.push(self.params(run, Params::new(), directory, None)?);
            }
            return Ok(all);
        }
        let patterns = self.files.iter().map(Pattern::for_git);
        let patterns = patterns.collect::<Result<Vec<_>, _>>()?;
        for file in chosen(&listing.files, &patterns, fits_file) {
            let (directory, name) = file.rsplit_once('/').unwrap_or((".", file));
            let objects = match listing.read(file)? {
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
        for (key, name) in [("basename", directory.rsplit('/').next()), ("filename", file)] {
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

impl Pattern {
    fn for_git(&self) -> Result<Self, String> {
        let path = tree::join("", &self.path).filter(|_| !self.path.starts_with(['/', ':']));
        let why = || format!("{:?} is no pattern of paths in the repository", self.path);
        Ok(Self {
            path: path.ok_or_else(why)?,
            exclude: self.exclude,
        })
    }
}

/// An exclusion wins wherever it stands.
fn chosen<'a>(
    paths: &'a [String],
    patterns: &'a [Pattern],
    fits: fn(&str, &str) -> bool,
) -> impl Iterator<Item = &'a String> {
    paths.iter().filter(move |path| {
        let mut fitting = (patterns.iter().filter(|it| fits(&it.path, path))).peekable();
        fitting.peek().is_some() && fitting.all(|it| !it.exclude)
    })
}

/// As Go's `path.Match`: nothing crosses a `/`, and only `^` negates a class.
fn fits_directory(pattern: &str, path: &str) -> bool {
    let mut names = path.split('/');
    let mut fits_next = |part: &str| {
        let fits = |name| wildmatch(&part.replace("[!", "[\\!"), name);
        names.next().is_some_and(fits)
    };
    pattern.split('/').all(&mut fits_next) && names.next().is_none()
}

/// As `git ls-files`: a `*` crosses directories, and a directory stands for all that is in it.
fn fits_file(pattern: &str, path: &str) -> bool {
    let rest = path.strip_prefix(pattern);
    pattern.is_empty()
        || rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        || wildmatch(pattern, path)
}

fn wildmatch(pattern: &str, text: &str) -> bool {
    gix::glob::wildmatch(pattern.into(), text.into(), Mode::empty())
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
