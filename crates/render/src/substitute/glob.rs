//! The patterns of `${name#pattern}`: `*`, `?`, `[a-z]`, `[^a-z]` and `\`. A `/` is not special.

use std::iter::Peekable;
use std::ops::RangeInclusive;
use std::str::Chars;

pub(super) struct Glob(Vec<Token>);

enum Token {
    Star,
    One {
        negated: bool,
        ranges: Vec<RangeInclusive<char>>,
    },
}

impl Glob {
    /// `None` if the pattern is malformed.
    pub fn parse(pattern: &str) -> Option<Self> {
        let literal = |c| Token::One {
            negated: false,
            ranges: vec![c..=c],
        };
        let mut rest = pattern.chars().peekable();
        let mut tokens = Vec::new();
        while let Some(c) = rest.next() {
            tokens.push(match c {
                '*' => Token::Star,
                '?' => Token::One {
                    negated: true,
                    ranges: Vec::new(),
                },
                '[' => class(&mut rest)?,
                '\\' => literal(rest.next()?),
                c => literal(c),
            });
        }
        Some(Self(tokens))
    }

    /// The byte lengths of the non-empty prefixes of `text` that match, shortest first.
    pub fn matching_prefixes(&self, text: &str) -> Vec<usize> {
        let tokens = &self.0;
        // `matched[n]` says that the first n tokens match all that has been read.
        let mut matched = vec![true; tokens.len() + 1];
        for (n, token) in tokens.iter().enumerate() {
            matched[n + 1] = matched[n] && matches!(token, Token::Star);
        }
        let mut lengths = Vec::new();
        for (offset, c) in text.char_indices() {
            let mut before = std::mem::take(&mut matched[0]);
            for (n, token) in tokens.iter().enumerate() {
                let now = match token {
                    Token::Star => matched[n] || matched[n + 1],
                    Token::One { negated, ranges } => {
                        before && ranges.iter().any(|range| range.contains(&c)) != *negated
                    }
                };
                before = std::mem::replace(&mut matched[n + 1], now);
            }
            if matched[tokens.len()] {
                lengths.push(offset + c.len_utf8());
            }
        }
        lengths
    }
}

fn class(rest: &mut Peekable<Chars>) -> Option<Token> {
    let member = |rest: &mut Peekable<Chars>| match rest.next()? {
        '-' | ']' => None,
        '\\' => rest.next(),
        c => Some(c),
    };
    let negated = rest.next_if_eq(&'^').is_some();
    let mut ranges = Vec::new();
    while ranges.is_empty() || rest.next_if_eq(&']').is_none() {
        let low = member(rest)?;
        let high = if rest.next_if_eq(&'-').is_some() {
            member(rest)?
        } else {
            low
        };
        ranges.push(low..=high);
    }
    Some(Token::One { negated, ranges })
}
