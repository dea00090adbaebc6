//! Merges a source's values in Argo's order: files, then inline values, then parameters.

use std::collections::BTreeMap;
use std::sync::Arc;

use api::argo::Helm;
use kustomize::Remote as _;
use manifest::tree::{self, Entry};
use manifest::{Diagnostic, Location};

use crate::argo::Glob;
use crate::argo::directory::walk;
use crate::argo::site::{Repository, Site};
use crate::helm::{Typing, Values, escape};

#[derive(Clone, PartialEq)]
enum Place {
    /// The index of a source, and a clean path in it.
    File(usize, String),
    Url(String),
}

pub(super) fn compose(site: &Site) -> Result<Values, Diagnostic> {
    let mut values = Values::default();
    let Some(helm) = &site.source.helm else {
        return Ok(values);
    };
    let in_field = |name: &str| {
        let field = site.field(&format!("helm.{name}"));
        move |error: Diagnostic| error.at(field)
    };
    for place in value_files(site, helm).map_err(in_field("valueFiles"))? {
        match read(site, &place).map_err(in_field("valueFiles"))? {
            Some(content) => values.add_file(&content, place.name())?,
            None if helm.ignore_missing_value_files => {}
            None => {
                let hint = "correct its path, or set helm.ignoreMissingValueFiles";
                return Err(in_field("valueFiles")(missing(&place).hint(hint)));
            }
        }
    }
    match &helm.values_object {
        Some(object) => values.add_map(object),
        None => values.add_file(helm.values.as_bytes(), &site.field("helm.values").file)?,
    }
    for (typing, is_forced) in [(Typing::Guessed, false), (Typing::Strings, true)] {
        let given = helm
            .parameters
            .iter()
            .filter(|it| it.force_string == is_forced);
        let last_of_each: BTreeMap<_, _> = given.map(|it| (&it.name, &it.value)).collect();
        for (name, value) in last_of_each {
            let value = with_plain_commas(&site.expand(value));
            values
                .set(name, &value, typing)
                .map_err(in_field("parameters"))?;
        }
    }
    for parameter in &helm.file_parameters {
        let set = locate(site, &parameter.path).and_then(|place| {
            let content = read(site, &place)?.ok_or_else(|| missing(&place))?;
            let text = escape(&String::from_utf8_lossy(&content));
            values.set(&parameter.name, &text, Typing::Strings)
        });
        set.map_err(in_field("fileParameters"))?;
    }
    Ok(values)
}

/// Only in a list such as `{a,b}` does a comma separate.
fn with_plain_commas(value: &str) -> String {
    if value.starts_with('{') && value.ends_with('}') {
        return value.to_owned();
    }
    let mut escaped = String::with_capacity(value.len());
    for character in value.chars() {
        if character == ',' && !escaped.ends_with('\\') {
            escaped.push('\\');
        }
        escaped.push(character);
    }
    escaped
}

/// A file comes where it is first named, and a glob passes over those that are named.
fn value_files(site: &Site, helm: &Helm) -> Result<Vec<Place>, Diagnostic> {
    let named = helm.value_files.iter().map(|text| locate(site, text));
    let named = named.collect::<Result<Vec<_>, _>>()?;
    let mut places = Vec::new();
    for place in &named {
        let found = match place {
            Place::File(source, pattern) if pattern.contains(['*', '?', '[']) => {
                let repository = Repository::of(site.application, *source, site.inputs);
                let paths = matching(&repository, pattern)?;
                if paths.is_empty() && !helm.ignore_missing_value_files {
                    let message = format!("the glob '{pattern}' matched no files");
                    return Err(Diagnostic::new(message)
                        .hint("correct it, or set helm.ignoreMissingValueFiles"));
                }
                let found = paths.into_iter().map(|path| Place::File(*source, path));
                found.filter(|place| !named.contains(place)).collect()
            }
            place => vec![place.clone()],
        };
        for place in found {
            if !places.contains(&place) {
                places.push(place);
            }
        }
    }
    Ok(places)
}

/// A directory's files come before those of the directories in it.
fn matching(repository: &Repository, pattern: &str) -> Result<Vec<String>, Diagnostic> {
    let glob = Glob::doublestar(pattern).map_err(Diagnostic::new)?;
    let fixed = &pattern[..pattern.find(['*', '?', '[', '{']).unwrap_or_default()];
    let root = fixed.rsplit_once('/').map_or("", |(root, _)| root);
    let Some((real, Entry::Directory)) = tree::resolve(repository, root)? else {
        return Ok(Vec::new());
    };
    let levels = match pattern.contains("**") {
        true => usize::MAX,
        false => pattern[fixed.len()..].matches('/').count() + 1,
    };
    let as_written = |path: String| tree::join(root, path[real.len()..].trim_start_matches('/'));
    let paths = walk(repository, &real, levels)?
        .into_iter()
        .filter_map(as_written);
    let mut paths: Vec<String> = paths.filter(|path| glob.matches(path)).collect();
    paths.sort_by_cached_key(|path| {
        let mut names: Vec<String> = path.split('/').map(str::to_owned).collect();
        let file = names.pop();
        (names, file)
    });
    Ok(paths)
}

fn locate(site: &Site, text: &str) -> Result<Place, Diagnostic> {
    let (first, rest) = text.split_once('/').unwrap_or((text, ""));
    let name = first.strip_prefix('$').filter(|name| !name.is_empty());
    let mut sources = site.application.sources.iter();
    let lender = name.and_then(|name| sources.position(|source| source.ref_ == name));
    let (source, base, path) = match lender {
        Some(index) if !site.application.sources[index].chart.is_empty() => {
            let message = format!("{first} is a chart, and only a repository's files can be read");
            return Err(Diagnostic::new(message));
        }
        Some(index) => (index, "", site.expand(rest)),
        None => (site.index, &*site.directory, site.expand(text)),
    };
    if let Some((scheme, _)) = path.split_once("://").filter(|_| lender.is_none()) {
        let is_allowed = match &site.application.settings.value_file_schemes {
            Some(allowed) => allowed.iter().any(|it| it.eq_ignore_ascii_case(scheme)),
            None => true,
        };
        if !is_allowed || !matches!(scheme, "http" | "https") {
            return Err(
                Diagnostic::new(format!("the URL scheme '{scheme}' is not allowed")).hint(
                    "only http and https are read, unless helm.valuesFileSchemes forbids them",
                ),
            );
        }
        return Ok(Place::Url(path));
    }
    let outside = || Diagnostic::new(format!("'{text}' leads out of the repository"));
    Ok(Place::File(
        source,
        tree::join(base, &path).ok_or_else(outside)?,
    ))
}

impl Place {
    /// A URL may hold a password or a token.
    fn name(&self) -> &str {
        match self {
            Self::File(_, path) => path,
            Self::Url(url) => {
                let bare = url.split(['?', '#']).next().unwrap_or_default();
                bare.rsplit('@').next().unwrap_or_default()
            }
        }
    }
}

fn read(site: &Site, place: &Place) -> Result<Option<Arc<[u8]>>, Diagnostic> {
    match (place, &site.inputs.remotes) {
        (Place::File(source, path), _) => {
            Repository::of(site.application, *source, site.inputs).file(path)
        }
        (Place::Url(url), Some(remotes)) => {
            let content = remotes.file(url);
            content
                .map(Some)
                .map_err(|error| error.at(Location::new(place.name(), 0)))
        }
        (Place::Url(_), None) => Err(Diagnostic::new("no URL can be fetched here")),
    }
}

fn missing(place: &Place) -> Diagnostic {
    Diagnostic::new(format!("the source has no file '{}'", place.name()))
}
