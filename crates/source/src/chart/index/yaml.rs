//! Cuts a YAML index into pieces by their indentation, and parses each piece alone.

use std::io::{BufRead, Read};

use manifest::Diagnostic;
use manifest::yaml::{self, Error, Node, Scalars};

use super::{FILE, Index, MAX_ITEM_BYTES, item_too_large, unreadable};

#[derive(Clone, Copy, Default, PartialEq)]
enum Piece {
    /// A key of the document, with its value unless that is the block of `entries`.
    #[default]
    Top,
    /// A chart's name, with its versions if they are not a block.
    Chart,
    Version,
}

#[derive(Default)]
struct Reader {
    index: Index,
    piece: Piece,
    text: Vec<u8>,
    /// How many lines come before `text`.
    lines_before: u32,
    /// The last line that is no comment ends with the `:` of the piece's own key.
    block_follows: bool,
    in_entries: bool,
    chart_column: Option<usize>,
    version_column: Option<usize>,
    chart: String,
}

pub(super) fn read(mut input: impl BufRead) -> Result<Index, Diagnostic> {
    let (mut reader, mut line, mut number) = (Reader::default(), Vec::new(), 0);
    loop {
        line.clear();
        let mut bounded = input.by_ref().take(MAX_ITEM_BYTES as u64 + 1);
        if bounded.read_until(b'\n', &mut line).map_err(unreadable)? == 0 {
            reader.finish_piece()?;
            return Ok(reader.index);
        }
        if let Some(piece) = reader.piece_started_by(&line) {
            reader.finish_piece()?;
            (reader.piece, reader.lines_before) = (piece, number);
        }
        number += 1;
        reader.text.extend_from_slice(&line);
        if reader.text.len() > MAX_ITEM_BYTES {
            return Err(Error::new(reader.lines_before + 1, item_too_large()).in_file(FILE));
        }
    }
}

pub(super) fn read_whole(mut input: impl Read) -> Result<Index, Diagnostic> {
    let mut reader = Reader::default();
    input.read_to_end(&mut reader.text).map_err(unreadable)?;
    reader.finish_piece().map(|()| reader.index)
}

impl Reader {
    fn piece_started_by(&mut self, line: &[u8]) -> Option<Piece> {
        let content = line.trim_ascii();
        if content.is_empty() || content.starts_with(b"#") || line.starts_with(b"---") {
            return None;
        }
        let column = line.iter().take_while(|byte| **byte == b' ').count();
        let is_item = content == b"-" || content.starts_with(b"- ");
        let block_follows = std::mem::take(&mut self.block_follows);
        if column == 0 && !is_item {
            (self.in_entries, self.chart_column) = (content == b"entries:", None);
            self.version_column = None;
            return Some(Piece::Top);
        }
        if !self.in_entries {
            return None;
        }
        if is_item && (block_follows || self.version_column == Some(column)) {
            self.version_column = Some(column);
            return Some(Piece::Version);
        }
        if !is_item && column == *self.chart_column.get_or_insert(column) {
            (self.block_follows, self.version_column) = (content.ends_with(b":"), None);
            return Some(Piece::Chart);
        }
        None
    }

    fn finish_piece(&mut self) -> Result<(), Diagnostic> {
        let parsed =
            yaml::decode(&self.text).and_then(|text| yaml::documents(&text, Scalars::Kubectl));
        let documents = parsed.map_err(|error| self.locate(error))?;
        self.text.clear();
        let Some(node) = documents.first().filter(|node| !node.is_null()) else {
            return Ok(());
        };
        match self.piece {
            Piece::Top => self.take_top(node),
            Piece::Chart => self.take_charts(node),
            Piece::Version => self.take_versions(node),
        }
    }

    fn take_top(&mut self, node: &Node) -> Result<(), Diagnostic> {
        self.expect(node, node.as_map().is_some(), "a Helm repository's index")?;
        let api_version = node.get("apiVersion").map_or("", Node::text);
        self.index.has_api_version |= !api_version.is_empty();
        node.get("entries")
            .map_or(Ok(()), |all| self.take_charts(all))
    }

    fn take_charts(&mut self, node: &Node) -> Result<(), Diagnostic> {
        self.expect(node, node.as_map().is_some(), "charts by their names")?;
        for (name, versions) in node.entries() {
            self.chart = name.text.to_string();
            self.take_versions(versions)?;
        }
        Ok(())
    }

    fn take_versions(&mut self, node: &Node) -> Result<(), Diagnostic> {
        self.expect(node, matches!(node, Node::Seq(_)), "a list of versions")?;
        let mut items = node.items().iter();
        items.try_for_each(|item| self.index.add(&self.chart, item))
    }

    fn expect(&self, node: &Node, fits: bool, what: &str) -> Result<(), Diagnostic> {
        if fits || node.is_null() {
            return Ok(());
        }
        let message = format!("expected {what}, and found {}", node.shape());
        Err(self.locate(Error::new(node.line(), message)))
    }

    fn locate(&self, mut error: Error) -> Diagnostic {
        error.line += self.lines_before;
        error.in_file(FILE)
    }
}
