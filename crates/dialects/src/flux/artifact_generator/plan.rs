//! Works out which artifacts a generator's spec asks for. No client.

use std::collections::{BTreeMap, HashMap, HashSet};

use api::flux::{ArtifactGeneratorSpec, GeneratedArtifact};
use manifest::Tree;
use manifest::tree::Entry;
use regex::Regex;

/// With `pathPattern`, the repository decides how many there are.
const MAX_ARTIFACTS: usize = 5000;

pub struct Planned {
    /// With its placeholders filled in.
    pub artifact: GeneratedArtifact,
    /// What `pathPattern` captured.
    pub labels: BTreeMap<String, String>,
}

/// Splits `@alias/path`, or `@alias`.
pub fn split(reference: &str) -> (&str, &str) {
    let reference = reference.strip_prefix('@').unwrap_or(reference);
    reference.split_once('/').unwrap_or((reference, ""))
}

pub fn pattern_of(spec: &ArtifactGeneratorSpec) -> Option<(&str, &str)> {
    (spec.path_pattern.as_deref())
        .filter(|text| !text.is_empty())
        .map(split)
}

/// All that can be told without the sources.
pub fn check(spec: &ArtifactGeneratorSpec) -> Result<(), String> {
    let mut aliases = HashSet::new();
    if let Some(twice) = (spec.sources.iter()).find(|source| !aliases.insert(&*source.alias)) {
        return Err(format!(
            "two sources have the alias '{}'; rename one",
            twice.alias
        ));
    }
    let mut names = HashSet::new();
    for artifact in &spec.artifacts {
        let name = &artifact.name;
        if !names.insert(name) {
            return Err(format!("two artifacts are named '{name}'; rename one"));
        }
        if pattern_of(spec).is_none() {
            check_name(name)?;
        }
        let copied = artifact.copy.iter().map(|copy| &copy.from);
        let mut used = copied.chain(&artifact.revision).chain(&spec.path_pattern);
        if let Some(unknown) = used.find(|text| !aliases.contains(split(text).0)) {
            return Err(format!("'{unknown}' names no alias of spec.sources"));
        }
    }
    Ok(())
}

pub fn as_written(spec: &ArtifactGeneratorSpec) -> Vec<Planned> {
    let planned = |artifact: &GeneratedArtifact| Planned {
        artifact: artifact.clone(),
        labels: BTreeMap::new(),
    };
    spec.artifacts.iter().map(planned).collect()
}

/// Each artifact, once for each directory of `tree` that `pattern` matches.
pub fn by_pattern(
    artifacts: &[GeneratedArtifact],
    pattern: &str,
    tree: &dyn Tree,
) -> Result<Vec<Planned>, String> {
    let (mut planned, mut makers) = (Vec::new(), HashMap::new());
    for (directory, captures) in matches(pattern, tree)? {
        let lowered = captures.iter().map(|(k, v)| (k.clone(), v.to_lowercase()));
        let labels: BTreeMap<String, String> = lowered.collect();
        if let Some(value) = labels.values().find(|value| !is_label(value)) {
            return Err(format!(
                "'{value}' in '{directory}' cannot be a label's value; rename it"
            ));
        }
        for template in artifacts {
            let mut artifact = template.clone();
            artifact.name = fill(&artifact.name, &labels)?;
            check_name(&artifact.name)?;
            for copy in &mut artifact.copy {
                (copy.from, copy.to) = (fill(&copy.from, &captures)?, fill(&copy.to, &captures)?);
            }
            if let Some(other) = makers.insert(artifact.name.clone(), directory.clone()) {
                let name = &artifact.name;
                return Err(format!(
                    "'{other}' and '{directory}' both give the name '{name}'"
                ));
            }
            if planned.len() == MAX_ARTIFACTS {
                return Err(format!("it gives more than {MAX_ARTIFACTS} artifacts"));
            }
            let labels = labels.clone();
            planned.push(Planned { artifact, labels });
        }
    }
    Ok(planned)
}

type Captures = BTreeMap<String, String>;

fn matches(pattern: &str, tree: &dyn Tree) -> Result<Vec<(String, Captures)>, String> {
    let mut found = vec![(String::new(), Captures::new())];
    let mut seen = HashSet::new();
    for level in pattern.split('/') {
        let (expression, names) = compile(level)?;
        if let Some(twice) = names.iter().find(|name| !seen.insert(**name)) {
            return Err(format!("it has {{{twice}}} twice"));
        }
        let mut deeper = Vec::new();
        for (path, captures) in found {
            for (name, entry) in tree.list(&path).map_err(|error| error.to_string())? {
                let Some(parts) = expression
                    .captures(&name)
                    .filter(|_| entry == Entry::Directory)
                else {
                    continue;
                };
                let mut captures = captures.clone();
                let part =
                    |(at, name): (usize, &&str)| (name.to_string(), parts[at + 1].to_owned());
                captures.extend(names.iter().enumerate().map(part));
                let path = format!("{path}/{name}").trim_start_matches('/').to_owned();
                deeper.push((path, captures));
            }
        }
        found = deeper;
    }
    Ok(found)
}

/// The expression for one name of a pattern, and its placeholders in order.
fn compile(level: &str) -> Result<(Regex, Vec<&str>), String> {
    let (mut expression, mut names) = (String::new(), Vec::new());
    for (text, name) in pieces(level)? {
        expression += &regex::escape(text);
        if let Some(name) = name {
            if !is_label(name) {
                return Err(format!("{{{name}}} cannot be a label's name"));
            }
            expression += "(.+)";
            names.push(name);
        }
    }
    let expression = Regex::new(&format!("(?s)^{expression}$"));
    Ok((expression.map_err(|_| "it is too long")?, names))
}

fn fill(template: &str, captures: &Captures) -> Result<String, String> {
    let mut filled = String::new();
    for (text, name) in pieces(template)? {
        filled += text;
        if let Some(name) = name {
            let unknown = || format!("'{template}' uses {{{name}}}, which the pattern lacks");
            filled += captures.get(name).ok_or_else(unknown)?;
        }
    }
    Ok(filled)
}

/// Each stretch of text, with the placeholder that follows it.
fn pieces(template: &str) -> Result<Vec<(&str, Option<&str>)>, String> {
    let is_name = |name: &str| {
        name.starts_with(|c: char| !c.is_ascii_digit())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    };
    let piece = |piece| match str::strip_suffix(piece, '}').map(|it| it.split_once('{')) {
        Some(Some((text, name))) if is_name(name) => Ok((text, Some(name))),
        None if !piece.contains('{') => Ok((piece, None)),
        _ => Err(format!(
            "'{template}' has braces that are not a placeholder such as {{app}}"
        )),
    };
    template.split_inclusive('}').map(piece).collect()
}

fn is_word(text: &str, inner: &str, alphanumeric: fn(char) -> bool) -> bool {
    text.starts_with(alphanumeric)
        && text.ends_with(alphanumeric)
        && text.chars().all(|c| alphanumeric(c) || inner.contains(c))
}

fn is_label(text: &str) -> bool {
    text.len() <= 63 && is_word(text, "-_.", |c| c.is_ascii_alphanumeric())
}

fn check_name(name: &str) -> Result<(), String> {
    let is_part = |part| is_word(part, "-", |c| c.is_ascii_lowercase() || c.is_ascii_digit());
    match name.len() <= 253 && name.split('.').all(is_part) {
        true => Ok(()),
        false => Err(format!(
            "'{name}' cannot be an object's name; use lower-case letters, digits, - and ."
        )),
    }
}

#[cfg(test)]
mod tests {
    use manifest::tree::MemoryTree;
    use serde_json::{Value, json};

    use super::*;

    fn artifact(name: &str, from: &str) -> Value {
        json!({"name": name, "copy": [{"from": from, "to": "@artifact/"}]})
    }

    fn expand(pattern: &str, name: &str) -> Result<Vec<String>, String> {
        let paths = [
            "apps/Web/env-dev/a",
            "apps/db/env-prod/a",
            "apps/db/env-file",
            "odd/a b/c",
        ];
        let tree = MemoryTree::from_files(paths.map(|path| (path, "")));
        let artifacts = [serde_json::from_value(artifact(name, "@r/apps/{app}/**")).unwrap()];
        let describe = |Planned { artifact, labels }| {
            format!("{} {} {labels:?}", artifact.name, artifact.copy[0].from)
        };
        Ok(by_pattern(&artifacts, pattern, &tree)?
            .into_iter()
            .map(describe)
            .collect())
    }

    #[test]
    fn names_and_labels_are_lowered_and_paths_are_not() {
        assert_eq!(
            expand("apps/{app}/env-{env}", "{app}-{env}").unwrap(),
            [
                r#"web-dev @r/apps/Web/** {"app": "web", "env": "dev"}"#,
                r#"db-prod @r/apps/db/** {"app": "db", "env": "prod"}"#,
            ]
        );
        assert_eq!(expand("a.ps/{app}", "{app}").unwrap(), [""; 0]);
    }

    #[test]
    fn a_pattern_that_cannot_work_says_why() {
        for (pattern, name, want) in [
            ("apps/{app", "a", "not a placeholder"),
            ("apps/app}", "a", "not a placeholder"),
            ("apps/{}", "a", "not a placeholder"),
            ("apps/{_app}", "a", "cannot be a label's name"),
            ("{app}/{app}", "a", "{app} twice"),
            ("apps/{app}", "{env}", "which the pattern lacks"),
            ("apps/{app}", "same", "'apps/Web' and 'apps/db' both give"),
            ("apps/{app}", "{app}_", "cannot be an object's name"),
            ("odd/{app}", "{app}", "cannot be a label's value"),
        ] {
            let error = expand(pattern, name).unwrap_err();
            assert!(error.contains(want), "{pattern}: {error}");
        }
    }

    #[test]
    fn a_spec_is_checked_before_any_source_is_read() {
        let source = json!({"alias": "r", "kind": "GitRepository", "name": "git"});
        let good = artifact("a", "@r/x");
        for (sources, artifacts, want) in [
            (json!([source]), json!([good]), ""),
            (json!([source, source]), json!([good]), "two sources"),
            (json!([source]), json!([good, good]), "two artifacts"),
            (
                json!([source]),
                json!([artifact("A", "@r/x")]),
                "object's name",
            ),
            (
                json!([source]),
                json!([artifact("a", "@s/x")]),
                "'@s/x' names no alias",
            ),
        ] {
            let spec = json!({"sources": sources, "artifacts": artifacts});
            let error = check(&serde_json::from_value(spec).unwrap())
                .err()
                .unwrap_or_default();
            assert!(
                error.contains(want) && error.is_empty() == want.is_empty(),
                "{error}"
            );
        }
    }
}
