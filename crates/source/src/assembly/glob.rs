//! The two kinds of glob in a copy operation.

use gix::glob::wildmatch::Mode;

use crate::SourceError;

const MAX_ALTERNATIVES: usize = 1024;
/// Each alternative is a copy of the pattern.
const MAX_BYTES: usize = 4096;

pub fn is_glob(path: &str) -> bool {
    path.contains(['*', '?', '[', ']'])
}

/// For one name of a path to copy. `**` is no more than `*` there, and only `^` negates a class.
pub fn matches_name(pattern: &str, name: &str) -> bool {
    let pattern = pattern.replace("[!", "[\\!");
    gix::glob::wildmatch(pattern.as_str().into(), name.into(), Mode::empty())
}

/// For a whole path, with `**` across directories and `{a,b}`.
pub struct Glob {
    alternatives: Vec<String>,
    pub has_slash: bool,
}

impl Glob {
    pub fn new(pattern: &str) -> Result<Self, SourceError> {
        if pattern.len() > MAX_BYTES {
            let message = format!("a glob is longer than {MAX_BYTES} bytes");
            return Err(SourceError::content(message));
        }
        let refuse = |why: &str| SourceError::content(format!("the glob '{pattern:.200}' {why}"));
        let (mut pending, mut alternatives) = (vec![pattern.to_owned()], Vec::new());
        while let Some(text) = pending.pop() {
            match first_group(&text).map_err(refuse)? {
                None => alternatives.push(text),
                Some(marks) => {
                    let (before, after) = (&text[..marks[0]], &text[marks[marks.len() - 1] + 1..]);
                    let choices = marks.windows(2).map(|pair| &text[pair[0] + 1..pair[1]]);
                    pending.extend(choices.map(|choice| format!("{before}{choice}{after}")));
                }
            }
            if pending.len() + alternatives.len() > MAX_ALTERNATIVES {
                return Err(refuse(&format!(
                    "has more than {MAX_ALTERNATIVES} alternatives"
                )));
            }
        }
        // `a/**` also matches `a` itself.
        let parents = alternatives
            .iter()
            .filter_map(|text| text.strip_suffix("/**"));
        let parents: Vec<String> = parents.map(str::to_owned).collect();
        alternatives.extend(parents);
        Ok(Self {
            alternatives,
            has_slash: pattern.contains('/'),
        })
    }

    pub fn matches(&self, path: &str) -> bool {
        self.alternatives.iter().any(|pattern| {
            gix::glob::wildmatch(
                pattern.as_str().into(),
                path.into(),
                Mode::NO_MATCH_SLASH_LITERAL,
            )
        })
    }
}

/// The places of the first `{`, of the commas directly inside it, and of its `}`.
fn first_group(pattern: &str) -> Result<Option<Vec<usize>>, &'static str> {
    let (mut marks, mut depth) = (Vec::new(), 0);
    let mut bytes = pattern.bytes().enumerate();
    while let Some((at, byte)) = bytes.next() {
        match byte {
            b'\\' => drop(bytes.next().ok_or("ends in a backslash")?),
            b'[' => drop(bytes.find(|(_, byte)| *byte == b']').ok_or("lacks a ]")?),
            b'{' => {
                depth += 1;
                marks.extend((depth == 1).then_some(at));
            }
            b',' if depth == 1 => marks.push(at),
            b'}' if depth == 1 => return Ok(Some([marks, vec![at]].concat())),
            b'}' if depth > 1 => depth -= 1,
            _ => {}
        }
    }
    if depth > 0 {
        Err("lacks a }")
    } else {
        Ok(None)
    }
}
