//! The patterns of Go's `path.Match`: `*`, `?`, `[a-z]`, `[^a-z]`, and `\` to escape.

use std::ops::RangeInclusive;
use std::str::Chars;

pub struct Glob {
    tokens: Vec<Token>,
    /// What `*` and `?` do not match.
    separator: Option<char>,
}

enum Token {
    Star,
    Any,
    Literal(char),
    Class(bool, Vec<RangeInclusive<char>>),
}

impl Glob {
    /// `None` if the pattern is malformed.
    pub fn parse(pattern: &str, separator: Option<char>) -> Option<Self> {
        let (mut chars, mut tokens) = (pattern.chars(), Vec::new());
        while let Some(next) = chars.next() {
            tokens.push(match next {
                '*' => Token::Star,
                '?' => Token::Any,
                '[' => class(&mut chars)?,
                '\\' => Token::Literal(chars.next()?),
                literal => Token::Literal(literal),
            });
        }
        Some(Self { tokens, separator })
    }

    pub fn matches(&self, text: &str) -> bool {
        self.reach(text).last() == Some(&true)
    }

    /// The byte lengths of the non-empty prefixes of `text` that match, shortest first.
    pub fn matching_prefixes(&self, text: &str) -> impl Iterator<Item = usize> {
        let ends = text.char_indices().map(|(at, c)| at + c.len_utf8());
        let reached = self.reach(text).into_iter().skip(1);
        ends.zip(reached)
            .filter_map(|(end, matches)| matches.then_some(end))
    }

    /// For each number of characters, whether that many match. It follows all ways to match at
    /// once, so that no pattern takes exponential time.
    fn reach(&self, text: &str) -> Vec<bool> {
        let mut reached = vec![false; text.chars().count() + 1];
        reached[0] = true;
        for token in &self.tokens {
            // Whether the position before was reached: after a star by itself, else before the token.
            let mut from = reached[0];
            reached[0] &= matches!(token, Token::Star);
            for (c, here) in text.chars().zip(&mut reached[1..]) {
                let steps = from && self.takes(token, c);
                (from, *here) = match token {
                    Token::Star => (*here || steps, *here || steps),
                    _ => (*here, steps),
                };
            }
            if !reached.contains(&true) {
                break;
            }
        }
        reached
    }

    fn takes(&self, token: &Token, c: char) -> bool {
        match token {
            Token::Star | Token::Any => Some(c) != self.separator,
            Token::Literal(literal) => c == *literal,
            Token::Class(negated, ranges) => ranges.iter().any(|r| r.contains(&c)) != *negated,
        }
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
