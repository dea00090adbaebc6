//! One line of a `.sourceignore` file, read as Flux reads it even where Git would differ: a file
//! that only we excluded would have its objects pruned.

use gix::glob::wildmatch::Mode;

pub(super) struct Pattern {
    /// The line starts with `!`.
    pub brings_back: bool,
    only_directories: bool,
    shape: Shape,
}

enum Shape {
    /// No `/` but at the end: a name at any depth.
    Name(Glob),
    Path(Vec<Step>),
    /// It has `**` as part of a name in a path.
    Void,
}

struct Step {
    /// Follows `**`, and so takes the first name that fits, however deep. No later one is tried.
    skips: bool,
    glob: Glob,
}

struct Glob(String);

impl Pattern {
    pub fn parse(line: &str) -> Self {
        let text = line.strip_prefix('!').unwrap_or(line);
        let text = if text.ends_with("\\ ") {
            text
        } else {
            text.trim_end_matches(' ')
        };
        let path = text.strip_suffix('/').unwrap_or(text);
        let parts: Vec<&str> = path.split('/').collect();
        let shape = match parts[..] {
            [name] => Shape::Name(Glob::new(name)),
            _ if parts
                .iter()
                .any(|part| part.contains("**") && *part != "**") =>
            {
                Shape::Void
            }
            _ => {
                let named = parts
                    .iter()
                    .enumerate()
                    .filter(|(_, part)| !matches!(**part, "" | "**"));
                let steps = named.map(|(index, part)| Step {
                    skips: parts[..index].last() == Some(&"**"),
                    glob: Glob::new(part),
                });
                Shape::Path(steps.collect())
            }
        };
        Self {
            brings_back: line.starts_with('!'),
            only_directories: text.ends_with('/'),
            shape,
        }
    }

    /// Whether it names exactly `path`, whose last name is `name`, and not a directory above it.
    pub fn ends_at(&self, path: &str, name: &str, is_directory: bool) -> bool {
        match &self.shape {
            _ if self.only_directories && !is_directory => false,
            Shape::Void => false,
            Shape::Name(glob) => glob.matches(name),
            Shape::Path(steps) => {
                let mut names = path.split('/');
                let walked = steps.iter().all(|step| {
                    let reach = if step.skips { usize::MAX } else { 1 };
                    names
                        .by_ref()
                        .take(reach)
                        .any(|name| step.glob.matches(name))
                });
                walked && names.next().is_none()
            }
        }
    }
}

impl Glob {
    /// Only `^` negates a class.
    fn new(text: &str) -> Self {
        Self(text.replace("[!", "[\\!"))
    }

    fn matches(&self, name: &str) -> bool {
        gix::glob::wildmatch(self.0.as_str().into(), name.into(), Mode::empty())
    }
}
