//! What a scalar means by the time kustomize has built its object.
//!
//! kustomize prints each object and parses it again on the way to JSON. That trip is not exact,
//! and its slips reach the cluster, so they are reproduced here without making the trip.

use std::borrow::Cow;

use super::encoding::{has_unusual_byte, is_forbidden};
use super::quoting::is_printable;
use super::{Error, Resolved, Scalar, Scalars, Style, Tag, resolve};

impl Scalar {
    /// `in_flow` says that some collection around the scalar is written in brackets or braces.
    pub fn reread(&self, in_flow: bool) -> Result<Resolved<'_>, Error> {
        let as_written = || match self.style {
            Style::Folded if !in_flow && fits_a_block(&self.text) => {
                Resolved::Str(refold(&self.text).into())
            }
            _ => self.as_str(),
        };
        match self.tag {
            Tag::Collection => return Err(self.collection_key()),
            Tag::Str | Tag::Custom | Tag::Merge => return Ok(as_written()),
            _ if self.tagged => return self.as_tagged(Scalars::Kustomize),
            Tag::Unset => {}
            // A transformer changed the text and left the tag, which is then printed.
            tag if Scalar::plain(self.text.clone()).tag != tag => {
                return self.as_tagged(Scalars::Kustomize);
            }
            _ => {}
        }
        let gains_quotes = in_flow && (self.text.is_empty() || self.text.contains([':', ',']));
        Ok(match self.style {
            Style::Plain if !gains_quotes => resolve(&self.text, Scalars::Kustomize),
            _ => as_written(),
        })
    }

    /// The text of a key. Below the top level, kustomize takes nothing but strings.
    pub(super) fn reread_key(&self, top_level: bool, in_flow: bool) -> Result<&str, Error> {
        let is_string = match self.tag {
            Tag::Str => true,
            Tag::Custom | Tag::Binary => false,
            _ => self.text.is_empty() || matches!(self.reread(in_flow)?, Resolved::Str(_)),
        };
        if self.tag == Tag::Collection {
            return Err(self.collection_key());
        }
        if is_string || top_level {
            return Ok(&self.text);
        }
        let message = format!("the key {} is not a string", self.text);
        Err(Error::new(self.line, message).hint("put it in quotes"))
    }
}

/// kustomize parses its JSON as YAML to print it, and JSON leaves some control characters raw.
pub(super) fn lose_controls(text: &mut Cow<str>, line: u32) -> Result<(), Error> {
    if !has_unusual_byte(text.as_bytes()) {
        return Ok(());
    }
    if let Some(c) = text.chars().find(|&c| c > '~' && is_forbidden(c)) {
        return Err(Error::new(
            line,
            format!("a value holds the control character U+{:04X}", c as u32),
        ));
    }
    let mut folded = String::new();
    let mut rest = &**text;
    while let Some(at) = rest.find('\u{85}') {
        let after = rest[at..].trim_start_matches([' ', '\u{85}']);
        let breaks = rest[at..rest.len() - after.len()].matches('\u{85}').count();
        folded.push_str(rest[..at].trim_end_matches(' '));
        folded.push_str(&if breaks == 1 {
            " ".to_owned()
        } else {
            "\n".repeat(breaks - 1)
        });
        rest = after;
    }
    *text = (folded + rest).into();
    Ok(())
}

pub(super) fn fits_a_block(text: &str) -> bool {
    !text.ends_with(' ')
        && !text.contains(" \n")
        && text.chars().all(|c| c == '\t' || is_printable(c))
}

/// The printer decides whether a line break needs doubling by looking at the first line, where it
/// should look at the next one.
fn refold(text: &str) -> String {
    let indented = |line: &str| line.starts_with([' ', '\t']);
    let body = text.trim_start_matches('\n');
    let doubles = !indented(body);
    let mut out = text[..text.len() - body.len()].to_owned();
    let mut rest = body;
    while let Some((line, after)) = rest.split_once('\n') {
        rest = after.trim_start_matches('\n');
        let mut breaks = 1 + after.len() - rest.len();
        out.push_str(line);
        if !indented(line) {
            let kept = indented(rest) || (rest.is_empty() && breaks > 1);
            let folded = !indented(rest) && !rest.is_empty();
            if doubles && kept {
                breaks += 1;
            } else if !doubles && folded {
                breaks -= 1;
            }
        }
        match breaks {
            0 => out.push(' '),
            _ => out.extend(std::iter::repeat_n('\n', breaks)),
        }
    }
    out + rest
}
