//! A `.helmignore` file, which looks like a `.gitignore` and is read differently.
//!
//! The first rule that excludes a path decides. A rule with `!` brings nothing back: it excludes
//! everything that it does not match.

use std::ops::RangeInclusive;
use std::str::Chars;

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
    glob: Vec<Token>,
}

enum Token {
    Star,
    Any,
    Literal(char),
    Class(bool, Vec<RangeInclusive<char>>),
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
                && matches(&rule.glob, if rule.whole_path { path } else { name });
            fits != rule.negated
        })
    }
}

impl Rule {
    fn parse(line: &str) -> Option<Self> {
        let text = line.strip_prefix('!').unwrap_or(line);
        let path = text.strip_suffix('/').unwrap_or(text);
        let mut chars = path.strip_prefix('/').unwrap_or(path).chars();
        let mut glob = Vec::new();
        while let Some(next) = chars.next() {
            glob.push(match next {
                '*' => Token::Star,
                '?' => Token::Any,
                '[' => class(&mut chars)?,
                '\\' => Token::Literal(chars.next()?),
                literal => Token::Literal(literal),
            });
        }
        Some(Self {
            negated: line.starts_with('!'),
            only_directories: text.ends_with('/'),
            whole_path: path.contains('/'),
            glob,
        })
    }
}

fn class(chars: &mut Chars) -> Option<Token> {
    let skip = |chars: &mut Chars, c| chars.as_str().starts_with(c) && chars.next().is_some();
    let member = |chars: &mut Chars| match chars.next()? {
        '-' | ']' => None,
        '\\' => chars.next(),
        other => Some(other),
    };
    let (negated, mut ranges) = (skip(chars, '^'), Vec::new());
    while ranges.is_empty() || !skip(chars, ']') {
        let low = member(chars)?;
        let high = if skip(chars, '-') {
            member(chars)?
        } else {
            low
        };
        ranges.push(low..=high);
    }
    Some(Token::Class(negated, ranges))
}

/// Follows all ways to match at once, so that no pattern takes exponential time.
fn matches(glob: &[Token], text: &str) -> bool {
    let text: Vec<char> = text.chars().collect();
    let mut reached = vec![false; text.len() + 1];
    reached[0] = true;
    for token in glob {
        // Whether the position before was reached: after a star by itself, else before the token.
        let mut from = reached[0];
        reached[0] &= matches!(token, Token::Star);
        for (c, here) in text.iter().zip(&mut reached[1..]) {
            let steps = from && token.takes(*c);
            (from, *here) = match token {
                Token::Star => (*here || steps, *here || steps),
                _ => (*here, steps),
            };
        }
        if !reached.contains(&true) {
            return false;
        }
    }
    reached[text.len()]
}

impl Token {
    fn takes(&self, c: char) -> bool {
        match self {
            Self::Star | Self::Any => c != '/',
            Self::Literal(literal) => c == *literal,
            Self::Class(negated, ranges) => ranges.iter().any(|r| r.contains(&c)) != *negated,
        }
    }
}
