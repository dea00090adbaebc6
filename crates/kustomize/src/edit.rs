//! Writes into nodes by kustomize's rules, which decide whether `3` ends up as a number or a string.

use manifest::Diagnostic;
use manifest::yaml::{Map, Node, Resolved, Scalar, Scalars, Seq, Style, Tag, Text, resolve};

use crate::Result;

/// New values of twins that their other places have yet to take.
///
/// kustomize puts one and the same node into an object's labels, selector and pod template, so a
/// later change to one of them shows in all.
#[derive(Clone, Default)]
pub struct Echoes(Vec<Scalar>);

impl Echoes {
    /// Call after changing a scalar in place.
    pub fn note(&mut self, scalar: &Scalar) {
        if scalar.twin != 0 {
            self.0.push(scalar.clone());
        }
    }

    pub fn spread(&mut self, node: &mut Node) {
        if !self.0.is_empty() {
            let echoes = std::mem::take(&mut self.0);
            each_twin(node, &mut |scalar| {
                if let Some(last) = echoes.iter().rfind(|echo| echo.twin == scalar.twin) {
                    *scalar = last.clone();
                }
            });
        }
    }

    /// Makes `value` fit to take the place of `old`, whose style it inherits.
    pub fn succeed(&mut self, old: &Node, mut value: Node) -> Node {
        match (&mut value, old) {
            (Node::Scalar(new), Node::Scalar(old)) => {
                (new.style, new.tagged, new.twin) = (old.style, old.tagged, old.twin);
                self.note(new);
            }
            (Node::Scalar(new), _) => new.style = Style::Plain,
            (new, _) => set_flow(new, is_flow(old)),
        }
        value
    }

    /// Replaces a scalar or null.
    pub fn set_scalar(&mut self, slot: &mut Node, value: Scalar) -> Result<()> {
        expect_scalar(slot)?;
        *slot = self.succeed(slot, Node::Scalar(value));
        Ok(())
    }

    pub fn set_field(&mut self, map: &mut Map, key: &str, value: Scalar) {
        match map.get_mut(key) {
            Some(slot) => *slot = self.succeed(slot, Node::Scalar(value)),
            None => append(map, key, Node::Scalar(quote_if_ambiguous(value))),
        }
    }
}

pub fn is_flow(node: &Node) -> bool {
    match node {
        Node::Scalar(_) => false,
        Node::Seq(seq) => seq.flow,
        Node::Map(map) => map.flow,
    }
}

pub fn set_flow(node: &mut Node, flow: bool) {
    match node {
        Node::Scalar(_) => {}
        Node::Seq(seq) => seq.flow = flow,
        Node::Map(map) => map.flow = flow,
    }
}

/// A copy that no longer changes with its original.
pub fn detached(node: &Node) -> Node {
    let mut copy = node.clone();
    each_twin(&mut copy, &mut |scalar| scalar.twin = 0);
    copy
}

fn each_twin(node: &mut Node, visit: &mut impl FnMut(&mut Scalar)) {
    fn has_twin(node: &Node) -> bool {
        node.as_scalar().is_some_and(|scalar| scalar.twin != 0)
            || node.items().iter().any(has_twin)
            || node.entries().iter().any(|(_, value)| has_twin(value))
    }
    if !has_twin(node) {
        return;
    }
    match node {
        Node::Scalar(scalar) => visit(scalar),
        Node::Seq(seq) => seq
            .items_mut()
            .iter_mut()
            .for_each(|item| each_twin(item, visit)),
        Node::Map(map) => map
            .entries_mut()
            .iter_mut()
            .for_each(|(_, value)| each_twin(value, visit)),
    }
}

/// Text whose type is left to its style.
pub fn untyped(text: impl Into<Text>) -> Scalar {
    Scalar::new(text, Tag::Unset)
}

pub fn string(text: impl Into<Text>) -> Scalar {
    Scalar::new(text, Tag::Str)
}

/// Whether this is a string without quotes that YAML 1.1 would read as something else.
pub fn is_ambiguous(scalar: &Scalar) -> bool {
    scalar.style == Style::Plain
        && matches!(scalar.tag, Tag::Str | Tag::Unset)
        && !scalar.tagged
        && !scalar.text.is_empty()
        && !matches!(
            resolve(&scalar.text, Scalars::Kubectl),
            Resolved::Str(_) | Resolved::Timestamp(_)
        )
}

pub fn quote_if_ambiguous(mut scalar: Scalar) -> Scalar {
    if is_ambiguous(&scalar) {
        scalar.style = Style::DoubleQuoted;
    }
    scalar
}

/// The key gets no type, so one that looks like a number fails the build, as in kustomize.
pub fn append(map: &mut Map, key: impl Into<Text>, value: Node) {
    map.entries_mut().push((untyped(key), value));
}

pub fn get_or_append<'a>(map: &'a mut Map, key: &str, make: impl FnOnce() -> Node) -> &'a mut Node {
    let at = map.position(key).unwrap_or_else(|| {
        append(map, key, make());
        map.entries().len() - 1
    });
    &mut map.entries_mut()[at].1
}

/// What to create where a path ends.
#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    Scalar,
    Seq,
    Map,
}

impl Shape {
    pub fn of(node: &Node) -> Self {
        match node {
            Node::Scalar(_) => Self::Scalar,
            Node::Seq(_) => Self::Seq,
            Node::Map(_) => Self::Map,
        }
    }

    pub fn make(self) -> Node {
        match self {
            Self::Scalar => Node::Scalar(untyped(Text::new())),
            Self::Seq => Node::Seq(Seq::default()),
            Self::Map => Node::empty_map(),
        }
    }
}

pub fn expect_scalar(node: &Node) -> Result<&Scalar> {
    node.as_scalar()
        .ok_or_else(|| mismatch("a single value", node))
}

/// A field of a mapping. Null has none, and anything else is an error.
pub fn field<'a>(node: &'a Node, key: &str) -> Result<Option<&'a Node>> {
    match node {
        Node::Map(map) => Ok(map.get(key)),
        _ if node.is_null() => Ok(None),
        _ => Err(mismatch("a mapping", node)),
    }
}

pub fn mismatch(wanted: &str, found: &Node) -> Diagnostic {
    Diagnostic::new(format!("expected {wanted}, found {}", found.shape()))
}

/// The text of a scalar, and nothing for null.
pub fn value_text(node: &Node) -> &str {
    if node.is_null() { "" } else { node.text() }
}

pub fn shared_text(node: &Node) -> Text {
    node.as_scalar()
        .map(|scalar| scalar.text.clone())
        .unwrap_or_default()
}

/// Puts `context` in front of an error's message.
pub fn within(context: impl std::fmt::Display, mut error: Diagnostic) -> Diagnostic {
    error.message = format!("{context}: {}", error.message);
    error
}
