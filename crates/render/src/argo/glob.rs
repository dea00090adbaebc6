//! The globs of Argo CD: `*`, `**`, `?`, `[a-z]`, `[!a-z]` and `{a,b}`, with `\` to escape.

use manifest::size::MAX_REGEX_NESTING;
use regex::{Regex, RegexBuilder};

const MAX_PATTERN_BYTES: usize = 16 << 10;

#[derive(Clone, Debug)]
pub struct Glob(Regex);

#[derive(Clone, Copy, PartialEq)]
enum Slash {
    Plain,
    Separator,
    /// `**` counts only as a whole name, and may then stand for no directory at all.
    Doublestar,
}

impl Glob {
    /// `*` and `?` match a `/` too.
    pub fn flat(pattern: &str) -> Result<Self, String> {
        Self::new(pattern, Slash::Plain)
    }

    /// Only `**` matches a `/`.
    pub fn separated(pattern: &str) -> Result<Self, String> {
        Self::new(pattern, Slash::Separator)
    }

    /// As a shell with `globstar` reads it.
    pub fn doublestar(pattern: &str) -> Result<Self, String> {
        Self::new(pattern, Slash::Doublestar)
    }

    pub fn matches(&self, text: &str) -> bool {
        self.0.is_match(text)
    }

    fn new(pattern: &str, slash: Slash) -> Result<Self, String> {
        if pattern.len() > MAX_PATTERN_BYTES {
            return Err(format!("the glob is longer than {MAX_PATTERN_BYTES} bytes"));
        }
        let malformed = || format!("the glob '{pattern}' is malformed; check its [ ] and {{ }}");
        let expression = translate(pattern, slash).ok_or_else(malformed)?;
        let built = RegexBuilder::new(&format!("^(?:{expression})$"))
            .nest_limit(MAX_REGEX_NESTING)
            .dot_matches_new_line(true)
            .build();
        built.map(Self).map_err(|_| malformed())
    }
}

fn translate(pattern: &str, slash: Slash) -> Option<String> {
    let one = if slash == Slash::Plain { "." } else { "[^/]" };
    let literal = |character: char| format!("\\x{{{:x}}}", u32::from(character));
    let (mut out, mut depth, mut starts_name) = (String::new(), 0, true);
    let mut rest = pattern.chars().peekable();
    while let Some(character) = rest.next() {
        match character {
            '*' if rest.next_if_eq(&'*').is_some() => match slash {
                Slash::Doublestar if starts_name && rest.next_if_eq(&'/').is_some() => {
                    out.push_str("(?:.*/)?");
                    continue;
                }
                Slash::Doublestar if !starts_name || rest.peek().is_some() => out.push_str("[^/]*"),
                _ => out.push_str(".*"),
            },
            '*' => out.extend([one, "*"]),
            '?' => out.push_str(one),
            '\\' => out.push_str(&literal(rest.next()?)),
            '[' => {
                let negates =
                    |next: &char| *next == '!' || (*next, slash) == ('^', Slash::Doublestar);
                out.push_str(rest.next_if(negates).map_or("[", |_| "[^"));
                loop {
                    match rest.next()? {
                        ']' => break out.push(']'),
                        '-' => out.push('-'),
                        '\\' => out.push_str(&literal(rest.next()?)),
                        member => out.push_str(&literal(member)),
                    }
                }
            }
            '{' => {
                depth += 1;
                out.push_str("(?:");
            }
            ',' if depth > 0 => out.push('|'),
            '}' if depth > 0 => {
                depth -= 1;
                out.push(')');
            }
            plain => out.push_str(&literal(plain)),
        }
        starts_name = character == '/' || (depth > 0 && starts_name && character == '{');
    }
    (depth == 0).then_some(out)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_three_kinds_differ_in_their_slashes() {
        for (pattern, text, want) in [
            ("*.yaml", "a/b.yaml", [true, false, false]),
            ("**.yaml", "a/b.yaml", [true, true, false]),
            ("**/*.yaml", "b.yaml", [false, false, true]),
            ("a/**/b", "a/x/y/b", [true, true, true]),
            ("a/**", "a/x/y", [true, true, true]),
            ("a?b", "a/b", [true, false, false]),
            ("{a,b/{c,d}}.yml", "b/d.yml", [true; 3]),
            ("{a, b}", "b", [false; 3]),
            ("[!a-c]é", "dé", [true; 3]),
            ("[^a]", "b", [false, false, true]),
            ("a.b", "axb", [false; 3]),
            ("\\*,}", "*,}", [true; 3]),
        ] {
            let kinds = [Glob::flat, Glob::separated, Glob::doublestar];
            let got = kinds.map(|kind| kind(pattern).unwrap().matches(text));
            assert_eq!(got, want, "{pattern} on {text}");
        }
    }

    #[test]
    fn a_malformed_glob_is_refused() {
        for pattern in ["[a", "{a", "a\\", "[]", "[z-a]", &"{".repeat(500)] {
            assert!(Glob::flat(pattern).is_err(), "{pattern}");
        }
    }
}
