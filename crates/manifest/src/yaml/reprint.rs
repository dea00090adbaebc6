//! Prints an edited document as kustomize prints one that lives inside a string: order, quotes and
//! comments stay, indentation becomes regular, and blank lines go unless they set off a comment.

use std::collections::VecDeque;

use super::emit::Printer;
use super::parse::{Comment, comments};
use super::quoting::{Traits, is_printable};
use super::reread::fits_a_block;
use super::{Node, Scalar, Style, Tag, Text};

/// `original` is the text that `document` was parsed from. The result has no space at either end.
pub fn reprint(document: &Node, original: &Text) -> String {
    let mut out = String::new();
    let mut printer = Reprinter {
        printer: Printer::new(&mut out, false),
        lines: original.lines().collect(),
        comments: comments(original).into(),
        open: Vec::new(),
        blank_before: None,
    };
    printer.node(document, 0, 0, true);
    printer.own_lines(u32::MAX, 0);
    out.trim().to_owned()
}

struct Reprinter<'a> {
    printer: Printer<'a>,
    lines: Vec<&'a str>,
    comments: VecDeque<Comment<'a>>,
    /// The column in the original and the new indent of each key that encloses the last line.
    open: Vec<(usize, usize)>,
    /// A comment has closed an entry: leave a line free if the next has this indent.
    blank_before: Option<usize>,
}

fn is_block(node: &Node) -> bool {
    match node {
        Node::Scalar(_) => false,
        Node::Seq(seq) => !seq.flow && !seq.items().is_empty(),
        Node::Map(map) => !map.flow && !map.entries().is_empty(),
    }
}

impl Reprinter<'_> {
    /// With `in_place`, a block collection starts on the current line.
    fn node(&mut self, node: &Node, indent: usize, line: u32, in_place: bool) {
        if !is_block(node) {
            return self.leaf(node, indent.max(2), line);
        }
        let items = node.items().iter().map(|item| (None, item));
        let children = items.chain(node.entries().iter().map(|(key, value)| (Some(key), value)));
        for (index, (key, child)) in children.enumerate() {
            let line = key.map_or(child.line(), |key| key.line);
            if index > 0 || !in_place || self.printer.out.is_empty() {
                self.own_lines(line, indent);
                self.start_line(indent);
            }
            let Some(key) = key else {
                self.printer
                    .out
                    .push_str(if is_block(child) { "- " } else { "-" });
                self.node(child, indent + 2, line, true);
                continue;
            };
            self.open.retain(|&(_, outer)| outer < indent);
            self.open.push((self.column(line), indent));
            self.scalar(key, true, None);
            self.printer.out.push(':');
            if is_block(child) {
                self.line_comment(line);
            }
            let inner = if is_block(child) && child.as_map().is_none() {
                indent
            } else {
                indent + 2
            };
            self.node(child, inner, line, false);
        }
    }

    fn leaf(&mut self, node: &Node, indent: usize, line: u32) {
        if !matches!(node, Node::Scalar(scalar) if scalar.text.is_empty() && scalar.style == Style::Plain && scalar.tag != Tag::Str)
        {
            self.printer.out.push(' ');
        }
        match node {
            Node::Scalar(scalar) => self.scalar(scalar, false, Some(indent)),
            _ => self.flow(node),
        }
        self.line_comment(line);
    }

    fn flow(&mut self, node: &Node) {
        let (open, close) = match node {
            Node::Scalar(scalar) => return self.scalar(scalar, false, None),
            Node::Seq(_) => ('[', ']'),
            Node::Map(_) => ('{', '}'),
        };
        self.printer.out.push(open);
        for (index, item) in node.items().iter().enumerate() {
            self.printer.out.push_str(if index > 0 { ", " } else { "" });
            self.flow(item);
        }
        for (index, (key, value)) in node.entries().iter().enumerate() {
            self.printer.out.push_str(if index > 0 { ", " } else { "" });
            self.scalar(key, false, None);
            self.printer.out.push_str(": ");
            self.flow(value);
        }
        self.printer.out.push(close);
    }

    /// Without an `indent`, the scalar is a key or stands inside brackets.
    fn scalar(&mut self, scalar: &Scalar, is_block_key: bool, indent: Option<usize>) {
        let text = scalar.text.as_str();
        let fits_tag = matches!(scalar.tag, Tag::Unset | Tag::Merge)
            || Scalar::plain(scalar.text.clone()).tag == scalar.tag;
        if scalar.tagged || (!fits_tag && scalar.tag != Tag::Str) {
            self.printer
                .out
                .push_str(&format!("!!{:?} ", scalar.tag).to_lowercase());
        }
        let traits = Traits::of(text);
        let in_flow = indent.is_none() && !is_block_key;
        let style = match scalar.style {
            Style::Plain if traits.newline => Style::Literal,
            Style::Plain if !fits_tag && scalar.tag == Tag::Str && !scalar.tagged => {
                Style::DoubleQuoted
            }
            Style::Plain if traits.needs_quotes || traits.needs_escapes => Style::SingleQuoted,
            Style::Plain
                if in_flow
                    && (text.is_empty() || text.contains([',', '?', ':', '[', ']', '{', '}'])) =>
            {
                Style::SingleQuoted
            }
            style => style,
        };
        match (style, indent) {
            (Style::Plain, _) => self.printer.out.push_str(text),
            (Style::SingleQuoted, _) if text.chars().all(is_printable) && !traits.line_break => {
                self.printer
                    .out
                    .extend(["'", &text.replace('\'', "''"), "'"]);
            }
            (Style::Literal | Style::Folded, Some(indent))
                if !text.is_empty() && fits_a_block(text) =>
            {
                self.printer
                    .block_header(if style == Style::Literal { '|' } else { '>' }, text);
                self.line_comment(scalar.line);
                let spread = |line: &str| {
                    let doubles = style == Style::Folded
                        && line.ends_with('\n')
                        && !line.starts_with([' ', '\t', '\n']);
                    [line, if doubles { "\n" } else { "" }].concat()
                };
                self.printer.block_lines(
                    &text.split_inclusive('\n').map(spread).collect::<String>(),
                    indent,
                );
            }
            _ => self.printer.double_quoted(text, None),
        }
    }

    fn line_comment(&mut self, line: u32) {
        if let Some(comment) = self
            .comments
            .pop_front_if(|comment| comment.line == line && !comment.is_alone)
        {
            self.printer.out.extend([" ", comment.text]);
        }
    }

    fn start_line(&mut self, indent: usize) {
        if self.blank_before.take() == Some(indent) {
            self.printer.blank_line();
        }
        self.printer.start_line(indent);
    }

    fn source(&self, line: u32) -> Option<&str> {
        self.lines.get((line as usize).checked_sub(1)?).copied()
    }

    fn column(&self, line: u32) -> usize {
        self.source(line).map_or(0, |text| {
            text.len() - text.trim_start_matches([' ', '-']).len()
        })
    }

    /// Prints the comments that stand above `next`, a line that gets `indent`.
    fn own_lines(&mut self, next: u32, indent: usize) {
        let is_free =
            |this: &Self, line| this.source(line).is_none_or(|text| text.trim().is_empty());
        let mut is_first = !self.printer.out.is_empty();
        while let Some(first) = self.comments.pop_front_if(|comment| comment.line < next) {
            let (top, column) = (first.line, first.column);
            let mut block = vec![first];
            while let Some(more) = self.comments.pop_front_if(|comment| {
                comment.line == top + block.len() as u32
                    && comment.line < next
                    && comment.column >= column
            }) {
                block.push(more);
            }
            let ends_free = is_free(self, top + block.len() as u32);
            let opens_entry = self.printer.out.ends_with(':');
            let owner = self
                .open
                .iter()
                .rfind(|(start, _)| *start <= column)
                .map_or(0, |&(_, indent)| indent);
            let is_deeper = owner > indent
                && self
                    .source(next)
                    .is_none_or(|text| column > text.len() - text.trim_start().len());
            // Such a comment belongs to the entry above it.
            let closes =
                !opens_entry && (is_deeper || (is_first && ends_free && !is_free(self, top - 1)));
            if next == u32::MAX && !closes && is_first {
                self.blank_before = Some(0);
            }
            for comment in &block {
                self.start_line(if closes { owner } else { indent });
                self.printer.out.push_str(comment.text);
            }
            if closes {
                self.blank_before = Some(owner);
            } else if ends_free {
                self.printer.blank_line();
            }
            is_first &= closes;
        }
    }
}
