//! Prints YAML byte for byte as kustomize and kubectl do: sorted keys, lists at their key's
//! indent, and long text folded after column 80.

use std::fmt::Write;

use serde_json::Value;

use super::json::{duplicate_key, from_json};
use super::{Error, Map, Node, Resolved, Scalars, Style, format_float, key_order, resolve};

const WIDTH: usize = 80;
const LONGEST_INLINE_KEY: usize = 128;

/// Appends an object that kustomize has built.
pub fn print(object: &Node, out: &mut String) -> Result<(), Error> {
    let line_start = out.len();
    let mut printer = Printer { out, line_start };
    printer.node(object, 0, Place::Root, false)?;
    printer.start_line(0);
    Ok(())
}

pub(super) fn print_json(value: &Value, out: &mut String) {
    print(&from_json(value), out).expect("JSON has unique string keys and finite numbers");
}

/// The style in which a string is printed.
pub fn string_style(text: &str) -> Style {
    Traits::of(text).style(text)
}

/// A string on one line, in quotes only if it needs them.
pub fn inline_string(text: &str) -> String {
    let mut out = String::new();
    let mut printer = Printer {
        out: &mut out,
        line_start: 0,
    };
    printer.string(text, &Traits::of(text), None);
    out
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Root,
    /// After `key:`.
    Value,
    /// After `-`, `?` or a `:` that starts its line.
    Item,
}

struct Printer<'a> {
    out: &'a mut String,
    line_start: usize,
}

impl Printer<'_> {
    /// `indent` is that of the collection which holds the node.
    fn node(
        &mut self,
        node: &Node,
        indent: usize,
        place: Place,
        in_flow: bool,
    ) -> Result<(), Error> {
        let is_block = !node.items().is_empty() || !node.entries().is_empty();
        let inner = match (place, node) {
            (Place::Root, Node::Seq(_) | Node::Map(_)) => 0,
            (Place::Value, Node::Seq(_)) => indent,
            _ => indent + 2,
        };
        match place {
            Place::Root => {}
            Place::Value if is_block => self.start_line(inner),
            Place::Value | Place::Item => self.out.push(' '),
        }
        match node {
            Node::Scalar(scalar) => {
                self.scalar(&scalar.reread(in_flow)?.through_json(scalar.line)?, inner);
            }
            Node::Seq(_) if !is_block => self.out.push_str("[]"),
            Node::Map(_) if !is_block => self.out.push_str("{}"),
            Node::Seq(seq) => {
                for (index, item) in seq.items().iter().enumerate() {
                    if index > 0 {
                        self.start_line(inner);
                    }
                    self.out.push('-');
                    self.node(item, inner, Place::Item, in_flow || seq.flow)?;
                }
            }
            Node::Map(map) => self.map(map, inner, place == Place::Root, in_flow || map.flow)?,
        }
        Ok(())
    }

    fn map(
        &mut self,
        map: &Map,
        indent: usize,
        top_level: bool,
        in_flow: bool,
    ) -> Result<(), Error> {
        let mut sorted = Vec::with_capacity(map.entries().len());
        for entry in map.entries() {
            sorted.push((entry.0.reread_key(top_level, in_flow)?, entry));
        }
        key_order::sort(&mut sorted);
        for (index, &(name, (key, value))) in sorted.iter().enumerate() {
            if index > 0 {
                if sorted[index - 1].0 == name {
                    return Err(duplicate_key(key));
                }
                self.start_line(indent);
            }
            let traits = Traits::of(name);
            if name.len() <= LONGEST_INLINE_KEY && !traits.line_break {
                self.string(name, &traits, None);
                self.out.push(':');
                self.node(value, indent, Place::Value, in_flow)?;
            } else {
                self.out.push_str("? ");
                self.string(name, &traits, Some(indent + 2));
                self.start_line(indent);
                self.out.push(':');
                self.node(value, indent, Place::Item, in_flow)?;
            }
        }
        Ok(())
    }

    fn scalar(&mut self, value: &Resolved, indent: usize) {
        match value {
            Resolved::Null => self.out.push_str("null"),
            Resolved::Bool(true) => self.out.push_str("true"),
            Resolved::Bool(false) => self.out.push_str("false"),
            Resolved::Int(value) => _ = write!(self.out, "{value}"),
            Resolved::Float(value) => self.out.push_str(&format_float(*value)),
            Resolved::Timestamp(text) => self.string(text, &Traits::of(text), Some(indent)),
            Resolved::Str(text) => self.string(text, &Traits::of(text), Some(indent)),
        }
    }

    /// `fold` is the indent of further lines, where there may be any.
    fn string(&mut self, text: &str, traits: &Traits, fold: Option<usize>) {
        match (traits.style(text), fold) {
            (Style::Plain, _) => self.folded(text, traits, fold),
            (Style::SingleQuoted, _) => {
                self.out.push('\'');
                self.folded(&text.replace('\'', "''"), traits, fold);
                self.out.push('\'');
            }
            (Style::Literal, Some(indent)) => self.literal(text, indent),
            _ => self.double_quoted(text, fold),
        }
    }

    /// Breaks the line at each lone space past the width.
    fn folded(&mut self, text: &str, traits: &Traits, fold: Option<usize>) {
        let Some(indent) = fold.filter(|_| traits.space || traits.line_break) else {
            return self.out.push_str(text);
        };
        let mut column = self.column();
        let bytes = text.as_bytes();
        let mut written = 0;
        if traits.ascii {
            let mut at = (WIDTH + 1).saturating_sub(column).max(1);
            while at + 1 < bytes.len() {
                if bytes[at] == b' ' && bytes[at - 1] != b' ' && bytes[at + 1] != b' ' {
                    self.out.push_str(&text[written..at]);
                    self.start_line(indent);
                    written = at + 1;
                    at += (WIDTH + 1).saturating_sub(indent);
                }
                at += 1;
            }
            return self.out.push_str(&text[written..]);
        }
        for (at, c) in text.char_indices() {
            let inside = at > 0 && at + 1 < bytes.len();
            if c == ' '
                && column > WIDTH
                && inside
                && bytes[at - 1] != b' '
                && bytes[at + 1] != b' '
            {
                self.start_line(indent);
                column = indent;
            } else if is_break(c) {
                self.out.push(c);
                self.line_start = self.out.len();
                column = 0;
            } else {
                if column == 0 {
                    self.start_line(indent);
                    column = indent;
                }
                self.out.push(c);
                column += 1;
            }
        }
    }

    fn double_quoted(&mut self, text: &str, fold: Option<usize>) {
        self.out.push('"');
        let mut column = self.column();
        let bytes = text.as_bytes();
        // Go's printer looks for a byte order mark at the start, whichever character it is at.
        let escape_all = text.starts_with('\u{FEFF}');
        for (at, c) in text.char_indices() {
            let inside = at > 0 && at + 1 < bytes.len();
            if escape_all || !is_printable(c) || is_break(c) || c == '"' || c == '\\' {
                let before = self.out.len();
                escape(c, self.out);
                column += self.out.len() - before;
            } else if let Some(indent) = fold
                && c == ' '
                && column > WIDTH
                && inside
                && bytes[at - 1] != b' '
            {
                self.start_line(indent);
                column = indent;
                if bytes[at + 1] == b' ' {
                    self.out.push('\\');
                    column += 1;
                }
            } else {
                self.out.push(c);
                column += 1;
            }
        }
        self.out.push('"');
    }

    fn literal(&mut self, text: &str, indent: usize) {
        self.out.push('|');
        if text.starts_with(|c| c == ' ' || is_break(c)) {
            self.out.push('2');
        }
        match text.strip_suffix(is_break) {
            None => self.out.push('-'),
            Some(rest) if rest.is_empty() || rest.ends_with(is_break) => self.out.push('+'),
            Some(_) => {}
        }
        self.start_line(0);
        for line in text.split_inclusive(is_break) {
            if !line.starts_with(is_break) {
                self.start_line(indent);
            }
            self.out.push_str(line);
            if line.ends_with(is_break) {
                self.line_start = self.out.len();
            }
        }
    }

    fn column(&self) -> usize {
        self.out[self.line_start..].chars().count()
    }

    /// Ends the current line, unless it is empty, and indents the next.
    fn start_line(&mut self, mut indent: usize) {
        const SPACES: &str = "                                                                ";
        if self.out.len() > self.line_start {
            self.out.push('\n');
            self.line_start = self.out.len();
        }
        while indent > 0 {
            let step = indent.min(SPACES.len());
            self.out.push_str(&SPACES[..step]);
            indent -= step;
        }
    }
}

/// What in a string restricts its style.
#[derive(Default)]
struct Traits {
    ascii: bool,
    space: bool,
    newline: bool,
    line_break: bool,
    space_after_break: bool,
    needs_quotes: bool,
    needs_escapes: bool,
}

impl Traits {
    fn style(&self, text: &str) -> Style {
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

    fn of(text: &str) -> Self {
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

fn is_break(c: char) -> bool {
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

fn escape(c: char, out: &mut String) {
    match (ESCAPES.iter().find(|(_, meant)| *meant == c), c as u32) {
        (Some((letter, _)), _) => out.extend(['\\', *letter]),
        (None, code @ ..=0xFF) => _ = write!(out, "\\x{code:02X}"),
        (None, code @ ..=0xFFFF) => _ = write!(out, "\\u{code:04X}"),
        (None, code) => _ = write!(out, "\\U{code:08X}"),
    }
}
