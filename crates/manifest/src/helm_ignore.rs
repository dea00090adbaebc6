//! A `.helmignore` file, which looks like a `.gitignore` and is read differently.
//!
//! The first rule that excludes a path decides. A rule with `!` brings nothing back: it excludes
//! everything that it does not match.

use crate::glob::Glob;
use crate::yaml::Error;

/// Helm never takes the hidden files among the templates.
const ALWAYS: &str = "templates/.?*";
const MAX_BYTES: usize = 64 << 10;

pub struct Rules(Vec<Rule>);

struct Rule {
    negated: bool,
    only_directories: bool,
    /// It has a `/`, and so is not about the last name alone.
    whole_path: bool,
    glob: Glob,
}

impl Rules {
    pub fn parse(text: &str) -> Result<Self, Error> {
        if text.len() > MAX_BYTES {
            return Err(Error::new(0, "the file is larger than 64 KiB"));
        }
        let lines = text.trim_start_matches('\u{feff}').lines().chain([ALWAYS]);
        let rules = (1..).zip(lines.map(str::trim));
        let rules = rules.filter(|(_, line)| !line.is_empty() && !line.starts_with('#'));
        let rules = rules.map(|(number, line)| {
            if line.contains("**") {
                let error = Error::new(number, "Helm does not support ** here");
                return Err(error.hint("a pattern with no / matches at any depth"));
            }
            let malformed = Error::new(number, "the pattern is malformed");
            Rule::parse(line).ok_or(malformed.hint("write a literal [ as \\["))
        });
        rules.collect::<Result<_, _>>().map(Self)
    }

    /// Whether the path itself is excluded. What is below an excluded directory is never asked.
    pub fn excludes(&self, path: &str, is_directory: bool) -> bool {
        let name = path.rsplit('/').next().unwrap_or(path);
        self.0.iter().any(|rule| {
            let fits = (is_directory || !rule.only_directories)
                && rule.glob.matches(if rule.whole_path { path } else { name });
            fits != rule.negated
        })
    }
}

impl Rule {
    fn parse(line: &str) -> Option<Self> {
        let text = line.strip_prefix('!').unwrap_or(line);
        let path = text.strip_suffix('/').unwrap_or(text);
        Some(Self {
            negated: line.starts_with('!'),
            only_directories: text.ends_with('/'),
            whole_path: path.contains('/'),
            glob: Glob::parse(path.strip_prefix('/').unwrap_or(path), Some('/'))?,
        })
    }
}
