//! Mappings and lists that are laid out by indentation.

use super::anchors::Properties;
use super::{Parser, invalid};
use crate::yaml::{Error, Node};

pub(super) const LONGEST_KEY: usize = 1024;

/// What stands in front of a node, which decides where a collection may start.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum After {
    /// `-`: on the same line, or further in.
    Dash,
    /// `key:`: on a later line, and a list even at the key's own indent.
    Key,
    /// `?` or the `:` that answers it: anywhere of those.
    Question,
}

impl<'a> Parser<'a> {
    /// `indent` is the column of the collection that holds the node.
    pub(super) fn block_node(&mut self, indent: isize, after: After) -> Result<Node, Error> {
        let line = self.line;
        let mut outer = Properties::default();
        if after != After::Key {
            self.skip_spaces();
            if self.peek() == b'\t' {
                return Err(self.tab_error());
            }
        }
        loop {
            self.skip_space()?;
            let starts_line = self.pos == self.first_token;
            let column = self.column();
            let at_dash = self.at_indicator(b'-');
            let shares_indent = column == indent
                && ((at_dash && after != After::Dash) || matches!(self.peek(), b'|' | b'>'));
            if self.at_document_end() || (starts_line && column <= indent && !shares_indent) {
                let empty = self.empty(line);
                return Ok(self.attach(outer, empty));
            }
            let may_open = starts_line || after != After::Key;
            if at_dash || self.at_indicator(b'?') {
                if !may_open {
                    return Err(self
                        .error("a list or mapping starts on the line of its key")
                        .hint("start it on the next line, or put the value in quotes"));
                }
                let node = match at_dash {
                    true => self.block_seq(column, column == indent)?,
                    false => self.block_map(column, None)?,
                };
                return Ok(self.attach(outer, node));
            }
            let (start, start_line) = (self.pos, self.line);
            let inner = self.properties()?;
            if !inner.is_empty() && matches!(self.peek(), b'\n' | b'#' | 0) {
                outer = outer.and(inner, start_line)?;
                continue;
            }
            if matches!(self.peek(), b'|' | b'>') {
                let node = self.block_scalar(indent)?;
                return Ok(self.attach(outer.and(inner, start_line)?, node));
            }
            let node = self.inline_node(indent, &inner)?;
            if !self.at_colon() {
                return Ok(self.attach(outer.and(inner, start_line)?, node));
            }
            if !may_open || self.line != start_line || self.pos - start > LONGEST_KEY {
                return Err(self
                    .error("a colon and a space stand where no mapping can start")
                    .hint("check the indentation, or put the value in quotes"));
            }
            let key = self.attach(inner, node);
            let map = self.block_map(column, Some(key))?;
            return Ok(self.attach(outer, map));
        }
    }

    /// A node that could be a key.
    fn inline_node(&mut self, indent: isize, properties: &Properties) -> Result<Node, Error> {
        if !properties.is_empty() && self.at_indicator(b':') {
            return Ok(self.empty(self.line));
        }
        self.content(Some(indent), properties)
    }

    /// Whether the line of the node just read goes on with `: `.
    fn at_colon(&mut self) -> bool {
        if self.pos == self.first_token {
            return false;
        }
        self.skip_blanks();
        self.at_indicator(b':')
    }

    /// Moves to the next token and says whether it stands at `column`.
    fn continues_at(&mut self, column: isize) -> Result<bool, Error> {
        self.check_size()?;
        self.skip_space()?;
        if self.at_document_end() {
            return Ok(false);
        }
        if self.column() > column || self.pos != self.first_token {
            return Err(self.misplaced());
        }
        Ok(self.column() == column)
    }

    fn block_seq(&mut self, column: isize, shares_indent: bool) -> Result<Node, Error> {
        let (first, line) = (self.items.len(), self.line);
        self.descend()?;
        loop {
            self.pos += 1;
            let item = self.block_node(column, After::Dash)?;
            self.items.push(item);
            if !self.continues_at(column)? {
                break;
            }
            if !self.at_indicator(b'-') {
                if shares_indent {
                    break;
                }
                return Err(self.misplaced());
            }
        }
        Ok(self.close_seq(first, line, false))
    }

    /// `first_key` has been read already, up to its colon.
    fn block_map(&mut self, column: isize, mut first_key: Option<Node>) -> Result<Node, Error> {
        let (first, line) = (self.entries.len(), self.line);
        self.descend()?;
        loop {
            if first_key.is_none() && self.at_indicator(b'?') {
                self.explicit_entry(column)?;
            } else {
                let key = match first_key.take() {
                    Some(key) => key,
                    None => self.key(column)?,
                };
                self.pos += 1;
                let value = self.block_node(column, After::Key)?;
                self.push_entry(key, value);
            }
            if !self.continues_at(column)? {
                return self.close_map(first, line, false);
            }
        }
    }

    fn key(&mut self, column: isize) -> Result<Node, Error> {
        if self.at_indicator(b'-') {
            return Err(self.misplaced());
        }
        let (start, line) = (self.pos, self.line);
        let properties = self.properties()?;
        let key = self.inline_node(column, &properties)?;
        if !self.at_colon() || self.line != line || self.pos - start > LONGEST_KEY {
            return Err(invalid(line, "a line of a mapping has no 'key: '")
                .hint("check its indentation, and that a space follows the colon"));
        }
        Ok(self.attach(properties, key))
    }

    fn explicit_entry(&mut self, column: isize) -> Result<(), Error> {
        self.pos += 1;
        let key = self.block_node(column, After::Question)?;
        let value = if self.continues_at(column)? && self.at_indicator(b':') {
            self.pos += 1;
            self.block_node(column, After::Question)?
        } else {
            self.empty(key.line())
        };
        self.push_entry(key, value);
        Ok(())
    }
}
