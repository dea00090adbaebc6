//! A YAML tree that remembers lines, tags and styles.
//!
//! Cloning is cheap: text points into the file, and a collection is copied only when a holder
//! changes it. One parsed file therefore serves every overlay that names it.

use std::sync::Arc;

use super::{Resolved, Scalars, Text, resolve};

/// Has no `Debug`, because it may hold a Secret.
#[derive(Clone)]
pub enum Node {
    Scalar(Scalar),
    Seq(Seq),
    Map(Map),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tag {
    /// Made by a program: the text and style decide the type when it is printed.
    Unset,
    Str,
    Null,
    Bool,
    Int,
    Float,
    Timestamp,
    Merge,
    Binary,
    /// Any other tag. The text stands as a string.
    Custom,
    /// Stands for a mapping or list in the place of a key, which JSON cannot hold.
    Collection,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    Plain,
    SingleQuoted,
    DoubleQuoted,
    Literal,
    Folded,
}

#[derive(Clone)]
pub struct Scalar {
    pub text: Text,
    pub line: u32,
    pub tag: Tag,
    pub style: Style,
    /// The file spelled out the tag.
    pub tagged: bool,
    /// Unless zero, the scalars of one object that share this number change together.
    pub twin: u8,
}

#[derive(Clone, Default)]
pub struct Seq {
    items: Arc<Vec<Node>>,
    pub line: u32,
    /// Written in brackets.
    pub flow: bool,
}

/// Keeps the order of the file, and a key that occurs twice.
#[derive(Clone, Default)]
pub struct Map {
    entries: Arc<Vec<(Scalar, Node)>>,
    pub line: u32,
    /// Written in braces.
    pub flow: bool,
}

impl Scalar {
    pub fn new(text: impl Into<Text>, tag: Tag) -> Self {
        Self {
            text: text.into(),
            line: 0,
            tag,
            style: Style::Plain,
            tagged: false,
            twin: 0,
        }
    }

    /// The scalar that `text` is when a file holds it without quotes.
    pub fn plain(text: impl Into<Text>) -> Self {
        let text = text.into();
        let tag = match resolve(&text, Scalars::Kustomize) {
            Resolved::Null => Tag::Null,
            Resolved::Bool(_) => Tag::Bool,
            Resolved::Int(_) => Tag::Int,
            Resolved::Float(_) => Tag::Float,
            Resolved::Timestamp(_) => Tag::Timestamp,
            Resolved::Str(_) if text == "<<" => Tag::Merge,
            Resolved::Str(_) => Tag::Str,
        };
        Self::new(text, tag)
    }
}

impl Node {
    pub fn string(text: impl Into<Text>) -> Self {
        Self::Scalar(Scalar::new(text, Tag::Str))
    }

    pub fn null() -> Self {
        Self::Scalar(Scalar::new("null", Tag::Null))
    }

    pub fn empty_map() -> Self {
        Self::Map(Map::default())
    }

    pub fn line(&self) -> u32 {
        match self {
            Self::Scalar(scalar) => scalar.line,
            Self::Seq(seq) => seq.line,
            Self::Map(map) => map.line,
        }
    }

    pub fn is_null(&self) -> bool {
        matches!(self, Self::Scalar(scalar) if scalar.tag == Tag::Null)
    }

    /// The text of a scalar as written, whatever its type. Empty for a collection.
    pub fn text(&self) -> &str {
        self.as_scalar().map_or("", |scalar| &scalar.text)
    }

    pub fn as_scalar(&self) -> Option<&Scalar> {
        match self {
            Self::Scalar(scalar) => Some(scalar),
            _ => None,
        }
    }

    pub fn as_map(&self) -> Option<&Map> {
        match self {
            Self::Map(map) => Some(map),
            _ => None,
        }
    }

    pub fn as_map_mut(&mut self) -> Option<&mut Map> {
        match self {
            Self::Map(map) => Some(map),
            _ => None,
        }
    }

    /// The items of a list. Anything else has none.
    pub fn items(&self) -> &[Node] {
        match self {
            Self::Seq(seq) => seq.items(),
            _ => &[],
        }
    }

    /// The entries of a mapping. Anything else has none.
    pub fn entries(&self) -> &[(Scalar, Node)] {
        self.as_map().map_or(&[], Map::entries)
    }

    pub fn get(&self, key: &str) -> Option<&Node> {
        self.as_map()?.get(key)
    }

    pub fn get_mut(&mut self, key: &str) -> Option<&mut Node> {
        self.as_map_mut()?.get_mut(key)
    }

    /// The node's shape, for messages.
    pub fn shape(&self) -> &'static str {
        match self {
            Self::Scalar(_) if self.is_null() => "null",
            Self::Scalar(_) => "a single value",
            Self::Seq(_) => "a list",
            Self::Map(_) => "a mapping",
        }
    }
}

impl Seq {
    pub fn new(items: Vec<Node>) -> Self {
        Self {
            items: Arc::new(items),
            line: 0,
            flow: false,
        }
    }

    pub fn items(&self) -> &[Node] {
        &self.items
    }

    pub fn items_mut(&mut self) -> &mut Vec<Node> {
        Arc::make_mut(&mut self.items)
    }
}

impl Map {
    pub fn new(entries: Vec<(Scalar, Node)>) -> Self {
        Self {
            entries: Arc::new(entries),
            line: 0,
            flow: false,
        }
    }

    pub fn entries(&self) -> &[(Scalar, Node)] {
        &self.entries
    }

    pub fn entries_mut(&mut self) -> &mut Vec<(Scalar, Node)> {
        Arc::make_mut(&mut self.entries)
    }

    pub fn position(&self, key: &str) -> Option<usize> {
        self.entries.iter().position(|(name, _)| name.text == key)
    }

    pub fn get(&self, key: &str) -> Option<&Node> {
        self.position(key).map(|at| &self.entries[at].1)
    }

    pub fn get_mut(&mut self, key: &str) -> Option<&mut Node> {
        self.position(key).map(|at| &mut self.entries_mut()[at].1)
    }

    /// Replaces the key's value, or appends the key.
    pub fn insert(&mut self, key: &str, value: Node) {
        match self.get_mut(key) {
            Some(old) => *old = value,
            None => self.entries_mut().push((Scalar::new(key, Tag::Str), value)),
        }
    }

    pub fn remove(&mut self, key: &str) -> Option<Node> {
        self.position(key).map(|at| self.entries_mut().remove(at).1)
    }
}
