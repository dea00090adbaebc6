//! Decides whether a string needs quotes or escapes when it is printed.

use std::fmt::Write;

use super::{Resolved, Scalars, Style, resolve};

/// What in a string restricts its style.
#[derive(Default)]
pub(super) struct Traits {
    pub ascii: bool,
    pub space: bool,
    pub newline: bool,
    pub line_break: bool,
    pub space_after_break: bool,
    pub needs_quotes: bool,
    pub needs_escapes: bool,
}

impl Traits {
    pub(super) fn style(&self, text: &str) -> Style {
        if self.needs_escapes || (self.newline && text.ends_with(' ')) {
            Style::DoubleQuoted
        } else if self.newline {
            Style::Literal
        } else if self.space_after_break || reads_as_another_type(text) {
            Style::DoubleQuoted
        } else if self.needs_quotes {
            Style::SingleQuoted
        } else {
            Style::Plain
        }
    }

    pub(super) fn of(text: &str) -> Self {
        let bytes = text.as_bytes();
        // One pass without branches settles nearly all strings.
        let (mut unusual, mut space, mut marks) = (false, false, false);
        for &b in bytes {
            unusual |= !(b' '..=b'~').contains(&b);
            space |= b == b' ';
            marks |= (b == b':') | (b == b'#');
        }
        let starts_badly = match bytes {
            [b'-' | b'?'] | [b'-' | b'?', b' ', ..] => true,
            [b'-', b'-', b'-', ..] | [b'.', b'.', b'.', ..] => true,
            [first, ..] if first.is_ascii_alphanumeric() => false,
            [first, ..] => b" #,[]{}&*!|>'\"%@`".contains(first),
            [] => false,
        };
        let mut traits = Self {
            ascii: true,
            space,
            needs_quotes: starts_badly
                || matches!(bytes.last(), Some(b' ' | b':'))
                || (marks && space && (text.contains(": ") || text.contains(" #"))),
            ..Self::default()
        };
        if unusual {
            let mut previous = 'x';
            for c in text.chars() {
                traits.ascii &= c.is_ascii();
                traits.newline |= c == '\n';
                traits.line_break |= is_break(c);
                traits.space_after_break |= c == ' ' && is_break(previous);
                traits.needs_escapes |= !is_printable(c) || (previous == ' ' && is_break(c));
                previous = c;
            }
            traits.needs_quotes |= traits.line_break;
        }
        traits
    }
}

fn reads_as_another_type(text: &str) -> bool {
    !matches!(resolve(text, Scalars::Kubectl), Resolved::Str(_)) || is_base_60(text)
}

/// YAML 1.1 reads `12:30` as 750.
fn is_base_60(text: &str) -> bool {
    let text = text.strip_prefix(['+', '-']).unwrap_or(text);
    if !text.starts_with(|c: char| c.is_ascii_digit()) {
        return false;
    }
    let digits = |part: &str| part.bytes().all(|b| b.is_ascii_digit() || b == b'_');
    let sixtieth =
        |part: &str| matches!(part.as_bytes(), [b'0'..=b'9'] | [b'0'..=b'5', b'0'..=b'9']);
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    whole.split_once(':').is_some_and(|(first, rest)| {
        digits(first) && digits(fraction) && rest.split(':').all(sixtieth)
    })
}

pub(super) fn is_printable(c: char) -> bool {
    matches!(c, '\n' | ' '..='~' | '\u{A0}'..='\u{FFFD}') && c != '\u{FEFF}'
}

pub(super) fn is_break(c: char) -> bool {
    matches!(c, '\n' | '\r' | '\u{85}' | '\u{2028}' | '\u{2029}')
}

/// The letters that may follow a backslash, and what they stand for.
pub(super) const ESCAPES: [(char, char); 15] = [
    ('n', '\n'),
    ('"', '"'),
    ('\\', '\\'),
    ('t', '\t'),
    ('r', '\r'),
    ('0', '\0'),
    ('a', '\x07'),
    ('b', '\x08'),
    ('v', '\x0B'),
    ('f', '\x0C'),
    ('e', '\x1B'),
    ('N', '\u{85}'),
    ('_', '\u{A0}'),
    ('L', '\u{2028}'),
    ('P', '\u{2029}'),
];

pub(super) fn escape(c: char, out: &mut String) {
    match (ESCAPES.iter().find(|(_, meant)| *meant == c), c as u32) {
        (Some((letter, _)), _) => out.extend(['\\', *letter]),
        (None, code @ ..=0xFF) => _ = write!(out, "\\x{code:02X}"),
        (None, code @ ..=0xFFFF) => _ = write!(out, "\\u{code:04X}"),
        (None, code) => _ = write!(out, "\\U{code:08X}"),
    }
}
