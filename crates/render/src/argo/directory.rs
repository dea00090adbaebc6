//! Reads a plain directory of YAML, JSON and Jsonnet.

use manifest::size::{self, Tally};
use manifest::tree::{self, Entry, below};
use manifest::yaml::load_json_leniently;
use manifest::{Diagnostic, Location, Object, Tree};
use serde_json::Value;

use super::objects::has_kind;
use super::programs::Runs;
use super::site::Site;
use super::{Glob, jsonnet};
use crate::scan::{MAX_DEPTH, MAX_ENTRIES};

const EXTENSIONS: [&str; 4] = [".yaml", ".yml", ".json", ".jsonnet"];
const SKIP_MARK: &str = "+argocd:skip-file-rendering";
/// Argo CD's limit is 10 MB unless it is raised, as those with large CRDs do.
const MAX_BYTES: usize = 100 << 20;

pub(super) fn read(
    site: &Site,
    programs: &Runs,
    tally: &mut Tally,
) -> Result<Vec<Object>, Diagnostic> {
    let options = site.source.directory.clone().unwrap_or_default();
    let glob = |pattern: &str, field: &str| {
        let glob = (!pattern.is_empty())
            .then(|| Glob::flat(pattern))
            .transpose();
        glob.map_err(|cause| Diagnostic::new(cause).at(site.field(field)))
    };
    let include = glob(&options.include, "directory.include")?;
    let exclude = glob(&options.exclude, "directory.exclude")?;
    let levels = if options.recurse { usize::MAX } else { 1 };
    // The objects of each file, in order. Those of Jsonnet come from one run at the end.
    let (mut files, mut scripts, mut bytes) = (Vec::new(), Vec::new(), 0);
    for path in walk(&site.tree, &site.directory, levels)? {
        let relative = path[site.directory.len()..].trim_start_matches('/');
        let is_wanted = EXTENSIONS.iter().any(|end| path.ends_with(end))
            && !exclude.as_ref().is_some_and(|glob| glob.matches(relative))
            && include.as_ref().is_none_or(|glob| glob.matches(relative));
        if !is_wanted {
            continue;
        }
        let Some((real, Entry::File)) = tree::resolve(&site.tree, &path)? else {
            continue;
        };
        let content = site.tree.read(&real)?;
        bytes += content.len();
        if bytes > MAX_BYTES {
            let message = format!("the manifests are larger than {} MiB", MAX_BYTES >> 20);
            return Err(Diagnostic::new(message).hint("split the Application"));
        }
        let text = manifest::text::lossy(&content);
        if text.contains(SKIP_MARK) {
            continue;
        }
        if path.ends_with(".json") {
            files.push(Some(tally.admit(vec![json_file(&text, &path)?])?));
        } else if !path.ends_with(".jsonnet") {
            files.push(Some(tally.admit(yaml_file(&content, &text, &path)?)?));
        } else if !site.application.settings.without_jsonnet {
            files.push(None);
            scripts.push(path);
        }
    }
    let mut evaluated = jsonnet::run(site, &options.jsonnet, scripts, programs, tally)?.into_iter();
    let filled = files
        .into_iter()
        .filter_map(|file| file.or_else(|| evaluated.next()));
    Ok(filled.flatten().collect())
}

/// Files and symlinks down to `levels`, each directory in the order of its names.
pub(super) fn walk(tree: &dyn Tree, root: &str, levels: usize) -> Result<Vec<String>, Diagnostic> {
    let (mut found, mut seen) = (Vec::new(), 0);
    let mut pending = vec![(root.to_owned(), Entry::Directory, 0)];
    while let Some((path, entry, depth)) = pending.pop() {
        seen += 1;
        if depth > MAX_DEPTH || seen > MAX_ENTRIES {
            return Err(Diagnostic::new(format!(
                "'./{root}' has more than {MAX_ENTRIES} files or {MAX_DEPTH} levels of directories"
            ))
            .hint("name a directory further down"));
        }
        if entry != Entry::Directory {
            found.push(path);
        } else if depth < levels {
            let listing = tree.list(&path)?.into_iter().rev();
            pending.extend(listing.map(|(name, entry)| (below(&path, &name), entry, depth + 1)));
        }
    }
    Ok(found)
}

fn json_values(text: &str, path: &str) -> Result<Vec<Object>, Diagnostic> {
    size::check_json(text.as_bytes()).map_err(|error| error.in_file(path))?;
    let values = serde_json::Deserializer::from_str(text).into_iter::<Value>();
    let object = |value: serde_json::Result<Value>| match value {
        Ok(value) => Ok(Object {
            value,
            origin: Location::new(path, 0),
        }),
        Err(_) if text.contains('\0') => Err(Diagnostic::new(
            "the control character U+0000 is not allowed",
        )
        .at(Location::new(path, 0))
        .hint("if the file is UTF-16, save it as UTF-8")),
        Err(error) => Err(Diagnostic::new("this is not valid JSON")
            .at(Location::new(path, error.line() as u32))
            .hint(format!("look at column {}", error.column()))),
    };
    values.map(object).collect()
}

fn json_file(text: &str, path: &str) -> Result<Object, Diagnostic> {
    match <[Object; 1]>::try_from(json_values(text, path)?) {
        Ok([object]) => Ok(object),
        Err(_) => Err(Diagnostic::new("a JSON file must hold exactly one object")
            .at(Location::new(path, 0))
            .hint("use a List, or leave the file out with directory.exclude")),
    }
}

/// A file that is no manifest is passed over, unless it begins as one or looks like one.
fn yaml_file(content: &[u8], text: &str, path: &str) -> Result<Vec<Object>, Diagnostic> {
    let as_json = (text.trim_start().starts_with('{')).then(|| json_values(text, path).ok());
    let documents = (as_json.flatten()).map_or_else(|| load_json_leniently(content, path), Ok);
    let words = ["apiVersion:", "kind:", "metadata:"];
    // To pass over UTF-16 that lacks its mark would prune the file's objects.
    let looks_like_one = || {
        let text = text.replace('\0', "");
        words.iter().all(|word| text.contains(word))
    };
    match documents {
        Ok(all) if all.first().is_some_and(|it| has_kind(&it.value)) => Ok(all),
        documents if looks_like_one() => documents,
        Err(error) if size::is_excess(&error) => Err(error),
        _ => Ok(Vec::new()),
    }
}
