//! Dotted field paths, such as `spec.containers.[name=web].ports.0.name`.
//!
//! A path that is read names one place exactly. A path that is written may name many: `*` stands
//! for every item, and the value in `[key=value]` is a regular expression that need only occur.

use manifest::yaml::{Map, Node, Style};

use super::embedded;
use crate::edit::{Shape, append, field, get_or_append, mismatch, untyped};
use crate::fields::split_path;
use crate::limits::check_depth;
use crate::select::{Patterns, is_simple, strip_simple};
use crate::{Result, fail};

/// Dots inside brackets do not split. `[a.b]` is the key `a.b`.
pub fn split(path: &str) -> Vec<String> {
    let mut steps = Vec::new();
    let mut parts = split_path(path, '.').into_iter();
    while let Some(mut step) = parts.next() {
        if step.starts_with('[') && !step.ends_with(']') {
            while !step.ends_with(']')
                && let Some(part) = parts.next()
            {
                step.extend([".", &part]);
            }
            if !step.contains('=') {
                step = step.trim_matches(['[', ']']).to_owned();
            }
        }
        steps.push(step);
    }
    steps
}

enum Step<'a> {
    Key(&'a str),
    Index(usize),
    /// An empty key compares the item itself.
    Where(&'a str, &'a str),
}

fn parse(step: &str) -> Result<Step<'_>> {
    if let Ok(index) = step.parse() {
        return Ok(Step::Index(index));
    }
    match step
        .strip_prefix('[')
        .and_then(|rest| rest.strip_suffix(']'))
        .map(|inside| inside.split_once('='))
    {
        Some(Some((key, value))) => Ok(Step::Where(key, value)),
        Some(None) => fail(format!("{step} must have the form [key=value]")),
        None => Ok(Step::Key(step)),
    }
}

fn items(node: &Node) -> Result<&[Node]> {
    match node {
        Node::Seq(seq) => Ok(seq.items()),
        _ if node.is_null() => Ok(&[]),
        _ => Err(mismatch("a list", node)),
    }
}

/// Which child an exact step names.
fn position(node: &Node, step: &str) -> Result<Option<usize>> {
    Ok(match parse(step)? {
        Step::Key("-") => items(node)?.len().checked_sub(1),
        Step::Key(key) if key == "*" || key.parse::<i64>().is_ok() => {
            return fail(format!("{key} is not allowed in this path"));
        }
        Step::Key(key) => field(node, key)?
            .and(node.as_map())
            .and_then(|map| map.position(key)),
        Step::Index(index) => items(node)?.get(index).map(|_| index),
        Step::Where("", value) => items(node)?.iter().position(|item| item.text() == value),
        Step::Where(key, value) => items(node)?
            .iter()
            .position(|item| item.get(key).is_some_and(|found| found.text() == value)),
    })
}

fn exact(steps: &[String]) -> impl Iterator<Item = &str> {
    steps
        .iter()
        .map(|step| step.trim())
        .filter(|step| !step.is_empty())
}

pub fn lookup<'a>(mut node: &'a Node, steps: &[String]) -> Result<Option<&'a Node>> {
    for step in exact(steps) {
        node = match (position(node, step)?, node) {
            (None, _) => return Ok(None),
            (Some(at), Node::Map(map)) => &map.entries()[at].1,
            (Some(at), list) => &list.items()[at],
        };
    }
    Ok(Some(node))
}

/// Like [`lookup`]. With `create`, missing keys and `[key=value]` items are added.
pub fn lookup_mut<'a>(
    mut node: &'a mut Node,
    steps: &[String],
    create: Option<Shape>,
) -> Result<Option<&'a mut Node>> {
    let steps: Vec<&str> = exact(steps).collect();
    check_depth(steps.len())?;
    for (depth, step) in steps.iter().enumerate() {
        if let Some(last) = create.filter(|_| position(node, step) == Ok(None)) {
            match (parse(step)?, &mut *node) {
                (Step::Key(key), Node::Map(map)) => append(
                    map,
                    key,
                    shape_for(steps.get(depth + 1).copied(), last).make(),
                ),
                (Step::Where(key, value), Node::Seq(seq)) => {
                    seq.items_mut().push(new_item(key, value))
                }
                _ => {}
            }
        }
        node = match (position(node, step)?, node) {
            (Some(at), Node::Map(map)) => &mut map.entries_mut()[at].1,
            (Some(at), Node::Seq(seq)) => &mut seq.items_mut()[at],
            _ => return Ok(None),
        };
    }
    Ok(Some(node))
}

fn shape_for(next: Option<&str>, last: Shape) -> Shape {
    match next.filter(|next| !next.is_empty()).map(parse) {
        None => last,
        Some(Ok(Step::Key(_))) => Shape::Map,
        Some(_) => Shape::Seq,
    }
}

fn new_item(key: &str, value: &str) -> Node {
    let value = Node::Scalar(untyped(value));
    if key.is_empty() {
        value
    } else {
        Node::Map(Map::new(vec![(untyped(key), value)]))
    }
}

/// Visits every place that a path matches.
pub struct Writer<'a> {
    pub create: Option<Shape>,
    pub patterns: &'a mut Patterns,
    pub visit: &'a mut dyn FnMut(&mut Node) -> Result<()>,
}

impl Writer<'_> {
    /// Returns the number of places.
    pub fn write(&mut self, node: &mut Node, steps: &[String]) -> Result<usize> {
        let Some((step, rest)) = steps.split_first() else {
            return (self.visit)(node).map(|()| 1);
        };
        let make = self
            .create
            .map(|last| shape_for(rest.first().map(String::as_str), last));
        let count = || items(node).map(<[Node]>::len);
        let places: Vec<usize> = match parse(step)? {
            Step::Key("*") => (0..count()?).collect(),
            Step::Key(key) => return self.write_field(node, key, make, rest),
            Step::Index(index) => {
                match (count()?, make, &mut *node) {
                    (count, ..) if index < count => {}
                    (count, Some(shape), Node::Seq(seq)) if index == count => {
                        seq.items_mut().push(shape.make())
                    }
                    (0, Some(shape), _) if index == 0 => {
                        return self.write(&mut shape.make(), rest);
                    }
                    (count, ..) => {
                        return fail(format!("there is no index {index} in a list of {count}"));
                    }
                }
                vec![index]
            }
            Step::Where(key, pattern) => {
                let mut places = self.matching(items(node)?, key, pattern)?;
                if let (true, Some(_), Node::Seq(seq)) = (places.is_empty(), make, &mut *node) {
                    seq.items_mut().push(new_item(key, pattern));
                    places = self.matching(seq.items(), key, pattern)?;
                }
                // The rest of the path is ignored after a single value.
                if key.is_empty() {
                    return self.write_items(node, &places, &[]);
                }
                places
            }
        };
        self.write_items(node, &places, rest)
    }

    fn write_items(&mut self, node: &mut Node, places: &[usize], rest: &[String]) -> Result<usize> {
        let Node::Seq(seq) = node else {
            return Ok(0);
        };
        places
            .iter()
            .map(|&at| self.write(&mut seq.items_mut()[at], rest))
            .sum()
    }

    fn write_field(
        &mut self,
        node: &mut Node,
        key: &str,
        make: Option<Shape>,
        rest: &[String],
    ) -> Result<usize> {
        let exists = field(node, key)?.is_some();
        let child = match (node, make) {
            (Node::Map(map), _) if exists || make.is_some() => {
                get_or_append(map, key, || make.unwrap_or(Shape::Map).make())
            }
            // Under a null, kustomize creates the field and then loses it.
            (_, Some(shape)) => return self.write(&mut shape.make(), rest),
            _ => return Ok(0),
        };
        match child {
            // Likewise in a document that a string holds, when the path to it is not exact.
            Node::Scalar(scalar) if !rest.is_empty() => {
                self.write(&mut embedded::parse(&scalar.text)?, rest)
            }
            _ => self.write(child, rest),
        }
    }

    fn matching(&mut self, items: &[Node], key: &str, pattern: &str) -> Result<Vec<usize>> {
        let regex = (!is_simple(pattern) && !items.is_empty())
            .then(|| self.patterns.compile(pattern, pattern))
            .transpose()?;
        let occurs = |text: &str| match &regex {
            Some(regex) => regex.is_match(text),
            None => {
                pattern.is_empty()
                    || text
                        .char_indices()
                        .any(|(at, _)| strip_simple(pattern, &text[at..]).is_some())
            }
        };
        let matches = |item: &Node| {
            if key.is_empty() {
                Some(item)
            } else {
                item.get(key)
            }
            .is_some_and(|value| occurs(&as_printed(value)))
        };
        Ok((0..items.len()).filter(|&at| matches(&items[at])).collect())
    }
}

/// The pattern sees a value with its quotes.
fn as_printed(node: &Node) -> String {
    match node.as_scalar().map(|scalar| scalar.style) {
        Some(Style::DoubleQuoted) => format!("\"{}\"", node.text()),
        Some(Style::SingleQuoted) => format!("'{}'", node.text()),
        Some(_) => node.text().to_owned(),
        None => manifest::yaml::reprint(node, &"".into()),
    }
}
