//! YAML files with their comments, printed with an indent of four and no folding.

use std::collections::VecDeque;

use manifest::yaml::{self, Comment, Error, Node, Resolved, Scalars, Style, Text, inline_string};

use crate::sops::data::{Data, Document, Entry, values};

const INDENT: usize = 4;
/// SOPS does not merge, and encrypts what is below this key with the key in its path.
const MERGE_KEY: &str = "!!merge <<";

pub fn load(text: &str) -> Result<Vec<Document>, Error> {
    let text = Text::from(text.replace(&format!("{MERGE_KEY}:"), "\"<<\":"));
    let mut loader = Loader {
        lines: text.lines().collect(),
        comments: yaml::all_comments(&text).into(),
    };
    let document = |node: &Node| match loader.data(node, 0)? {
        Data::Map(document) => Ok(document),
        Data::Null => Ok(Document::new()),
        _ => Err(Error::new(node.line(), "a document is not a mapping")
            .hint("restore the encrypted file")),
    };
    let nodes = yaml::documents(&text, Scalars::Kustomize)?;
    nodes.iter().map(document).collect()
}

pub fn without_comments(node: &Node) -> Result<Data, Error> {
    Loader::default().data(node, 0)
}

#[derive(Default)]
struct Loader<'a> {
    lines: Vec<&'a str>,
    comments: VecDeque<Comment<'a>>,
}

impl Loader<'_> {
    /// `next` is the line of whatever follows the node.
    fn data(&mut self, node: &Node, next: u32) -> Result<Data, Error> {
        let mut entries = Vec::new();
        match node {
            Node::Scalar(scalar) => Ok(match scalar.value(Scalars::Kustomize)? {
                Resolved::Null => Data::Null,
                Resolved::Bool(value) => Data::Bool(value),
                Resolved::Int(value) => Data::Int(value),
                Resolved::Float(value) => Data::Float(value),
                Resolved::Timestamp(text) => Data::Time(text),
                Resolved::Str(text) => Data::Text(text.into_owned().into()),
            }),
            Node::Seq(list) => {
                for (index, item) in list.items().iter().enumerate() {
                    let is_single = item.as_scalar().is_some();
                    self.take_comments(&mut entries, is_single, |comment| match comment.is_alone {
                        true => comment.line < item.line(),
                        false => comment.line <= item.line() && is_single,
                    });
                    let next = list.items().get(index + 1).map_or(next, Node::line);
                    entries.push(Entry::Value(String::new(), self.data(item, next)?));
                }
                self.take_closing_comments(&mut entries, node, next);
                Ok(Data::List(entries))
            }
            Node::Map(map) => {
                for (index, (key, value)) in map.entries().iter().enumerate() {
                    let is_single = value.as_scalar().is_some();
                    self.take_comments(&mut entries, is_single, |comment| comment.line <= key.line);
                    let following = map.entries().get(index + 1);
                    let data = self.data(value, following.map_or(next, |(key, _)| key.line))?;
                    entries.push(Entry::Value(key.key_text(Scalars::Kustomize)?, data));
                }
                self.take_closing_comments(&mut entries, node, next);
                Ok(Data::Map(entries))
            }
        }
    }

    fn take_comments(
        &mut self,
        entries: &mut Vec<Entry>,
        may_be_remark: bool,
        belongs: impl Fn(&Comment) -> bool,
    ) {
        while let Some(comment) = self.comments.pop_front_if(|comment| belongs(comment)) {
            let text = comment.text.strip_prefix('#').unwrap_or(comment.text);
            entries.push(match may_be_remark && !comment.is_alone {
                true => Entry::Remark(text.to_owned()),
                false => Entry::Comment(text.to_owned()),
            });
        }
    }

    /// Those after a collection's last entry that are indented like its entries.
    fn take_closing_comments(&mut self, entries: &mut Vec<Entry>, node: &Node, next: u32) {
        let first_line = (node.line() as usize).saturating_sub(1);
        let Some(line) = self.lines.get(first_line).filter(|_| !entries.is_empty()) else {
            return;
        };
        let lead: &[char] = match node {
            Node::Map(_) => &[' ', '-'],
            _ => &[' '],
        };
        let column = line.len() - line.trim_start_matches(lead).len();
        self.take_comments(entries, false, |comment| {
            comment.line < next && comment.is_alone && comment.column >= column
        });
    }
}

pub fn print(documents: &[Document]) -> String {
    let text = |document: &Document| {
        let mut out = String::new();
        collection(document, true, 0, &mut out);
        match values(document).next() {
            Some(_) => out,
            None => out + "{}\n",
        }
    };
    let texts: Vec<String> = documents.iter().map(text).collect();
    texts.join("---\n")
}

fn collection(entries: &[Entry], keyed: bool, indent: usize, out: &mut String) {
    // A child of a key goes to the next multiple of the indent, and one of a dash right after it.
    let inner = match keyed {
        true => (indent / INDENT + 1) * INDENT,
        false => indent + 2,
    };
    let mut remark = String::new();
    for entry in entries {
        let (key, data) = match entry {
            Entry::Value(key, data) => (key, data),
            Entry::Remark(text) => {
                remark = format!(" #{text}");
                continue;
            }
            Entry::Comment(text) => {
                for line in text.split('\n') {
                    start_line(indent, out);
                    out.extend(["#", line, "\n"]);
                }
                continue;
            }
        };
        start_line(indent, out);
        match key.as_str() {
            _ if !keyed => out.push('-'),
            "<<" => out.extend([MERGE_KEY, ":"]),
            _ => out.extend([&inline_string(key), ":"]),
        }
        match data {
            Data::List(children) | Data::Map(children) if values(children).next().is_some() => {
                out.push(if keyed { '\n' } else { ' ' });
                collection(children, matches!(data, Data::Map(_)), inner, out);
            }
            _ => single(
                data,
                &std::mem::take(&mut remark),
                inner - indent,
                inner,
                out,
            ),
        }
    }
}

/// Does nothing right after a dash.
fn start_line(indent: usize, out: &mut String) {
    if out.is_empty() || out.ends_with('\n') {
        out.extend(std::iter::repeat_n(' ', indent));
    }
}

/// `step` is how much further than its parent a block of text is indented.
fn single(data: &Data, remark: &str, step: usize, indent: usize, out: &mut String) {
    let text = match data {
        Data::Null => "null".to_owned(),
        Data::Bool(value) => value.to_string(),
        Data::Int(value) => value.to_string(),
        Data::Float(value) if value.is_nan() => ".nan".to_owned(),
        Data::Float(value) if value.is_infinite() => value.to_string().replace("inf", ".inf"),
        Data::Float(value) => yaml::format_float(*value),
        Data::Time(text) => text.clone(),
        Data::List(_) => "[]".to_owned(),
        Data::Map(_) => "{}".to_owned(),
        Data::Text(bytes) => {
            let text = String::from_utf8_lossy(bytes);
            // This printer, unlike that of kustomize, allows tabs in a block.
            if yaml::string_style(&text.replace('\t', "x")) == Style::Literal {
                return block(&text, remark, step, indent, out);
            }
            inline_string(&text)
        }
    };
    out.extend([" ", &text, remark, "\n"]);
}

fn block(text: &str, remark: &str, step: usize, indent: usize, out: &mut String) {
    out.push_str(" |");
    if text.starts_with([' ', '\n']) {
        out.push_str(&step.to_string());
    }
    match text.strip_suffix('\n') {
        None => out.push('-'),
        Some(rest) if rest.is_empty() || rest.ends_with('\n') => out.push('+'),
        Some(_) => {}
    }
    out.extend([remark, "\n"]);
    for line in text.split_terminator('\n') {
        if !line.is_empty() {
            start_line(indent, out);
        }
        out.extend([line, "\n"]);
    }
}
