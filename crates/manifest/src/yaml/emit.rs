//! Prints YAML byte for byte as kustomize and kubectl do: sorted keys, lists at their key's
//! indent, and long text folded after column 80.

use std::fmt::Write;

use serde_json::Value;

use super::json::{duplicate_key, from_json};
use super::quoting::{Traits, escape, is_break, is_printable};
use super::reread::lose_controls;
use super::{Error, Map, Node, Resolved, Style, format_float, key_order};

pub(crate) const WIDTH: usize = 80;
const LONGEST_INLINE_KEY: usize = 128;

/// Appends an object that kustomize has built.
pub fn print(object: &Node, out: &mut String) -> Result<(), Error> {
    Printer::new(out, true).document(object)
}

pub(super) fn print_json(value: &Value, keys_by_bytes: bool, out: &mut String) {
    let mut printer = Printer {
        keys_by_bytes,
        ..Printer::new(out, false)
    };
    let printed = printer.document(&from_json(value));
    printed.expect("JSON has unique string keys and finite numbers");
}

/// The style in which a string is printed.
pub fn string_style(text: &str) -> Style {
    Traits::of(text).style(text)
}

/// A string on one line, in quotes only if it needs them.
pub fn inline_string(text: &str) -> String {
    let mut out = String::new();
    Printer::new(&mut out, false).string(text, &Traits::of(text), None);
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

pub(super) struct Printer<'a> {
    pub(super) out: &'a mut String,
    line_start: usize,
    /// Fails where kustomize does.
    as_kustomize: bool,
    keys_by_bytes: bool,
}

impl<'a> Printer<'a> {
    pub(super) fn new(out: &'a mut String, as_kustomize: bool) -> Self {
        Self {
            line_start: out.len(),
            out,
            as_kustomize,
            keys_by_bytes: false,
        }
    }

    fn document(&mut self, node: &Node) -> Result<(), Error> {
        self.node(node, 0, Place::Root, false)?;
        self.start_line(0);
        Ok(())
    }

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
                let mut value = scalar.reread(in_flow)?.through_json(scalar.line)?;
                if let (true, Resolved::Str(text)) = (self.as_kustomize, &mut value) {
                    lose_controls(text, scalar.line)?;
                }
                self.scalar(&value, inner);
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
        if self.keys_by_bytes {
            sorted.sort_by_key(|(name, _)| *name);
        } else {
            key_order::sort(&mut sorted);
        }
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

    pub(super) fn double_quoted(&mut self, text: &str, fold: Option<usize>) {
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
        self.block_header('|', text);
        self.block_lines(text, indent);
    }

    pub(super) fn block_header(&mut self, indicator: char, text: &str) {
        self.out.push(indicator);
        if text.starts_with(|c| c == ' ' || is_break(c)) {
            self.out.push('2');
        }
        match text.strip_suffix(is_break) {
            None => self.out.push('-'),
            Some(rest) if rest.is_empty() || rest.ends_with(is_break) => self.out.push('+'),
            Some(_) => {}
        }
    }

    pub(super) fn blank_line(&mut self) {
        self.start_line(0);
        self.out.push('\n');
        self.line_start = self.out.len();
    }

    pub(super) fn block_lines(&mut self, text: &str, indent: usize) {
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
    pub(super) fn start_line(&mut self, mut indent: usize) {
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
