//! Finds the objects in a text: splits it into documents and opens any lists.

use std::collections::VecDeque;

use manifest::size::{self, VALUE_BYTES};
use manifest::yaml::{self, Error, Node, Scalars, Text, Usage};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Reading {
    /// Kubernetes objects.
    Objects,
    /// kustomize's own settings and JSON patches: the first document only, where `yes` is true.
    Settings,
}

pub struct Documents {
    pub nodes: Vec<Node>,
    /// The size of the nodes, or the length of the text if that is more.
    pub bytes: usize,
}

impl Documents {
    /// `line` is where the text starts in its file.
    pub fn parse(bytes: &[u8], line: u32, reading: Reading) -> Result<Self, Error> {
        let text = yaml::decode(bytes)?;
        let mut usage = Usage::default();
        let nodes = match reading {
            Reading::Objects => objects(&text, line, &mut usage)?,
            Reading::Settings => Vec::from_iter(yaml::first_document(
                &text,
                line,
                Scalars::Kubectl,
                &mut usage,
            )?),
        };
        Ok(Self {
            nodes,
            bytes: text.len().max(usage.size),
        })
    }

    pub fn first(&self) -> Node {
        self.nodes.first().cloned().unwrap_or_else(Node::null)
    }
}

fn objects(text: &Text, line: u32, usage: &mut Usage) -> Result<Vec<Node>, Error> {
    let parts = split(text, line)?;
    let mut pending = VecDeque::with_capacity(parts.len());
    for (part, line) in &parts {
        match yaml::first_document(part, *line, Scalars::Kustomize, usage)? {
            Some(document) if parts.len() == 1 => pending.extend(unwrap_list(document)),
            document => pending.extend(document),
        }
    }
    let mut objects = Vec::with_capacity(pending.len());
    while let Some(node) = pending.pop_front() {
        if is_empty(&node) {
            continue;
        }
        check_identity(&node)?;
        match node.get("items").filter(|_| kind(&node).ends_with("List")) {
            None => objects.push(node),
            // These items go after the other documents, and by way of JSON.
            Some(Node::Seq(items)) => {
                for item in items.items() {
                    let mut copy = yaml::from_json(&yaml::to_json(item, Scalars::Kustomize)?);
                    if let Node::Map(map) = &mut copy {
                        (map.line, map.flow) = (item.line(), true);
                    }
                    pending.extend(unwrap_list(copy));
                }
            }
            Some(items) if items.is_null() => {}
            Some(items) => return Err(Error::new(items.line(), "'items' must be a list")),
        }
    }
    Ok(objects)
}

/// kustomize cuts the text at each line that starts with `---`, before it parses anything.
fn split(text: &Text, mut line: u32) -> Result<Vec<(Text, u32)>, Error> {
    let bytes = text.as_bytes();
    let mut parts = Vec::new();
    let mut start = 0;
    for at in memchr::memmem::find_iter(bytes, b"\n---") {
        let Some(length) = text[at + 1..].find('\n').filter(|_| at >= start) else {
            continue;
        };
        parts.push((text.substr(start..=at), line));
        size::check_file(parts.len() * VALUE_BYTES, line)?;
        line += memchr::memchr_iter(b'\n', &bytes[start..=at]).count() as u32;
        start = at + length + 2;
        let trailer = text[at + 4..start].trim();
        if !trailer.is_empty() && !trailer.starts_with('#') {
            return Err(Error::new(line, "text follows the document separator ---")
                .hint("move it to the next line"));
        }
        line += 1;
    }
    parts.push((text.substr(start..), line));
    Ok(parts)
}

fn unwrap_list(node: Node) -> Vec<Node> {
    let has_content = node.get("items").or(node.get("functionConfig")).is_some();
    if matches!(kind(&node), "List" | "ResourceList") && has_content {
        return node
            .get("items")
            .map_or(Vec::new(), |items| items.items().to_vec());
    }
    vec![node]
}

fn kind(node: &Node) -> &str {
    node.get("kind")
        .filter(|kind| !kind.is_null())
        .map_or("", Node::text)
}

/// Whether an entry that may be a path or objects is the latter.
pub fn is_inline(entry: &str) -> bool {
    entry.is_empty() || entry.contains('\n') || entry.trim_start().starts_with('{')
}

pub fn is_empty(node: &Node) -> bool {
    match node {
        Node::Scalar(_) => node.is_null(),
        Node::Seq(seq) => seq.items().is_empty(),
        Node::Map(map) => map.entries().is_empty(),
    }
}

pub fn check_identity(node: &Node) -> Result<(), Error> {
    let name = node
        .get("metadata")
        .and_then(|metadata| metadata.get("name"));
    let message = match kind(node) {
        _ if node.as_map().is_none() => "this document is not a Kubernetes object",
        "" => "this object has no kind",
        kind if kind.ends_with("List") => return Ok(()),
        _ if name.is_none_or(|name| name.is_null() || name.text().is_empty()) => {
            "this object has no metadata.name"
        }
        _ => return Ok(()),
    };
    Err(Error::new(node.line(), message).hint("every document needs a kind and a metadata.name"))
}
