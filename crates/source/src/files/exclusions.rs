//! Hides what Flux leaves out of an artifact.
//!
//! The rules look like `.gitignore`, with two differences that repositories rely on. The last rule
//! that matches a path *or any directory above it* decides, so a file can be brought back from an
//! excluded directory. And one rule of the user's turns off all defaults but those for Git's files.

use std::sync::Arc;

use super::pattern::Pattern;
use super::{Directory, Node, below};
use crate::SourceError;

pub(crate) const IGNORE_FILE: &str = ".sourceignore";
const MAX_RULES: usize = 10_000;

const GIT_FILES: &str = ".git/ .gitattributes .gitignore .gitmodules";
const DEFAULTS: &str = "*.flv *.gif *.jpeg *.jpg *.png *.tar.gz *.wmv *.zip \
    .circleci/ .drone.yml .flux.yaml .github/ .gitlab-ci.yml .goreleaser.yml .sops.yaml \
    .travis.yml appveyor.yml cloudbuild.yaml codeship-services.yml codeship-steps.yml";

#[derive(Clone)]
pub(crate) enum Exclusions {
    None,
    /// The defaults, whatever files there are.
    Defaults,
    /// The defaults, the `.sourceignore` files, and then the rules given here.
    Flux(Option<String>),
}

struct Rule {
    /// The directory of the file that holds the rule, with a `/` at its end, or empty.
    scope: Arc<str>,
    pattern: Pattern,
}

impl Exclusions {
    pub fn apply(&self, root: &Arc<Directory>) -> Result<Arc<Directory>, SourceError> {
        if matches!(self, Self::None) {
            return Ok(root.clone());
        }
        let mut rules: Vec<Rule> = parse("", GIT_FILES.split(' ')).collect();
        let built_in = rules.len();
        if let Self::Flux(extra) = self {
            collect(root, "", &mut rules)?;
            rules.extend(parse("", extra.iter().flat_map(|text| text.lines())));
        }
        check_count(&rules)?;
        if rules.len() == built_in {
            rules.extend(parse("", DEFAULTS.split(' ')));
        }
        let rules: Vec<_> = rules.iter().enumerate().collect();
        Ok(filter(root, "", &rules, None))
    }
}

/// Judges paths before their files exist, by the given rules alone.
pub(crate) struct PathFilter(Vec<Rule>);

impl PathFilter {
    pub fn new<'a>(texts: impl Iterator<Item = &'a str>) -> Result<Self, SourceError> {
        let lines = texts.flat_map(|text| text.trim_start_matches('\u{feff}').lines());
        let rules: Vec<Rule> = parse("", lines).collect();
        check_count(&rules).map(|()| Self(rules))
    }

    pub fn excludes(&self, file: &str) -> bool {
        let ends = file
            .match_indices('/')
            .map(|(end, _)| end)
            .chain([file.len()]);
        let decisive = self.0.iter().rev().find(|rule| {
            ends.clone().any(|end| {
                let path = &file[..end];
                rule.matches(
                    path,
                    path.rsplit('/').next().unwrap_or(path),
                    end < file.len(),
                )
            })
        });
        decisive.is_some_and(|rule| !rule.pattern.brings_back)
    }
}

fn parse<'a>(scope: &str, lines: impl Iterator<Item = &'a str>) -> impl Iterator<Item = Rule> {
    let scope: Arc<str> = scope.into();
    let rules = lines.filter(|line| !line.starts_with('#') && !line.trim().is_empty());
    rules.map(move |line| Rule {
        scope: scope.clone(),
        pattern: Pattern::parse(line),
    })
}

/// Adds the rules of each ignore file, a directory's own before those below it.
fn collect(directory: &Directory, scope: &str, rules: &mut Vec<Rule>) -> Result<(), SourceError> {
    if let Some(Node::File(file)) = directory.child(IGNORE_FILE) {
        let bytes = file.read_settings(&format!("{scope}{IGNORE_FILE}"))?;
        let text = String::from_utf8_lossy(&bytes);
        rules.extend(parse(scope, text.trim_start_matches('\u{feff}').lines()));
        check_count(rules)?;
    }
    for (name, node) in &directory.entries {
        if let Node::Directory(inner) = node
            && inner.totals.has_ignore_file
        {
            collect(inner, &format!("{scope}{name}/"), rules)?;
        }
    }
    Ok(())
}

fn check_count(rules: &[Rule]) -> Result<(), SourceError> {
    if rules.len() > MAX_RULES {
        let message = format!("the source has more than the limit of {MAX_RULES} ignore rules");
        return Err(SourceError::too_large(message));
    }
    Ok(())
}

/// A rule with its place in the list.
type Ranked<'a> = (usize, &'a Rule);

/// `inherited` is the last rule that matches a directory above. Untouched directories are shared.
fn filter(
    directory: &Arc<Directory>,
    path: &str,
    rules: &[Ranked],
    inherited: Option<Ranked>,
) -> Arc<Directory> {
    let mut kept = Vec::with_capacity(directory.entries.len());
    let mut changed = false;
    for (name, node) in &directory.entries {
        let path = below(path, name);
        let is_directory = matches!(node, Node::Directory(_) | Node::Submodule(_));
        let decisive = (rules.iter().copied().rev())
            .take_while(|(rank, _)| inherited.is_none_or(|(above, _)| *rank > above))
            .find(|(_, rule)| rule.matches(&path, name, is_directory))
            .or(inherited);
        let excluded = decisive.is_some_and(|(_, rule)| !rule.pattern.brings_back);
        match node {
            Node::Directory(inner) => {
                let filtered = filter(inner, &path, rules, decisive);
                changed |= !Arc::ptr_eq(inner, &filtered);
                if !excluded || !filtered.entries.is_empty() {
                    kept.push((name.clone(), Node::Directory(filtered)));
                }
            }
            _ if excluded => {}
            _ => kept.push((name.clone(), node.clone())),
        }
    }
    match changed || kept.len() < directory.entries.len() {
        true => Directory::new(kept),
        false => directory.clone(),
    }
}

impl Rule {
    fn matches(&self, path: &str, name: &str, is_directory: bool) -> bool {
        let path = path.strip_prefix(&*self.scope);
        path.is_some_and(|path| self.pattern.ends_at(path, name, is_directory))
    }
}
