//! Limits what input may come to once it is read: its text, and 32 bytes for each key and value.
//!
//! A file's length says little of that. Two bytes make an item of a list, and an alias makes a
//! million. In memory, values take up to five times their size.

use serde_json::Value;

use crate::yaml::{Error, WIDTH};
use crate::{Diagnostic, Object};

pub const VALUE_BYTES: usize = 32;
pub const MAX_FILE_BYTES: usize = 128 << 20;
pub const MAX_TOTAL_BYTES: usize = 256 << 20;

/// A regular expression is compiled by recursion. The library's own limit can overflow the stack.
pub const MAX_REGEX_NESTING: u32 = 100;

const FILE_HOLDS: &str = "the file holds";

/// It covers the indentation that printing adds, which deep down is far more than the text.
pub fn of(value: &Value) -> usize {
    indented(value, 0)
}

fn indented(value: &Value, indent: usize) -> usize {
    let inner = |value| indented(value, indent + 2);
    let field = |(key, value): (&String, _)| VALUE_BYTES + printed(key, indent) + inner(value);
    VALUE_BYTES.max(indent)
        + match value {
            Value::String(text) => printed(text, indent),
            Value::Array(items) => items.iter().map(inner).sum(),
            Value::Object(fields) => fields.iter().map(field).sum(),
            Value::Null | Value::Bool(_) | Value::Number(_) => 0,
        }
}

fn printed(text: &str, indent: usize) -> usize {
    let count = |byte| memchr::memchr_iter(byte, text.as_bytes()).count();
    // Text is folded at spaces. With half a line for it, that adds less than its length.
    let folds = match WIDTH.saturating_sub(indent) {
        room if room >= WIDTH / 2 => 0,
        room => count(b' ').min(text.len() / room.max(1)),
    };
    text.len() + indent * (count(b'\n') + folds)
}

#[inline]
pub fn check_file(size: usize, line: u32) -> Result<(), Error> {
    match size <= MAX_FILE_BYTES {
        true => Ok(()),
        false => Err(Error::new(line, excess(FILE_HOLDS, MAX_FILE_BYTES)).hint("split it")),
    }
}

/// For JSON that a library is to parse, which would not stop.
pub fn check_json(text: &[u8]) -> Result<(), Error> {
    if text.len() < MAX_FILE_BYTES / VALUE_BYTES {
        return Ok(());
    }
    let (mut size, mut in_string, mut bytes) = (VALUE_BYTES, false, text.iter());
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => in_string = !in_string,
            b'\\' => size += bytes.next().map_or(0, |_| 1),
            _ if in_string => size += 1,
            b',' | b':' | b'[' | b'{' => size += VALUE_BYTES,
            _ => {}
        }
    }
    check_file(size, 0)
}

/// The size of what is kept from many files, each of which is within its own limit.
#[derive(Default)]
pub struct Tally(usize);

impl Tally {
    pub fn add(&mut self, value: &Value) -> Result<(), Diagnostic> {
        self.0 += of(value);
        if self.0 > MAX_TOTAL_BYTES {
            return Err(
                Diagnostic::new(excess("all values come to", MAX_TOTAL_BYTES))
                    .hint("look for an alias or a value that is repeated many times"),
            );
        }
        Ok(())
    }

    /// Passes the objects on.
    pub fn admit(&mut self, objects: Vec<Object>) -> Result<Vec<Object>, Diagnostic> {
        for Object { value, origin } in &objects {
            self.add(value).map_err(|error| error.at(origin.clone()))?;
        }
        Ok(objects)
    }
}

/// Whether the input may be well formed, and is only too large.
pub fn is_excess(error: &Diagnostic) -> bool {
    error.message.starts_with(FILE_HOLDS)
}

#[cold]
fn excess(what: &str, limit: usize) -> String {
    let limit = limit >> 20;
    format!("{what} more than {limit} MiB, counting {VALUE_BYTES} bytes for each value")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::yaml::{self, Scalars, Usage};

    #[test]
    fn a_file_is_refused_where_its_values_pass_the_limit() {
        for (text, line) in [
            ("[1, 2,\n3, 4]", 2),
            ("- 1\n- 2\n- 3", 3),
            ("a: 1\nb: 2", 2),
        ] {
            let read = |room: usize| {
                let mut usage = Usage {
                    size: MAX_FILE_BYTES - room,
                    ..Usage::default()
                };
                yaml::first_document(&text.into(), 1, Scalars::Kubectl, &mut usage).map(drop)
            };
            assert_eq!(read(5 * VALUE_BYTES + 4), Ok(()), "{text}");
            assert_eq!(read(4 * VALUE_BYTES).unwrap_err().line, line, "{text}");
        }
    }

    #[test]
    fn json_counts_its_values_and_not_the_signs_in_its_strings() {
        let commas = ",".repeat(MAX_FILE_BYTES / VALUE_BYTES);
        assert!(check_json(format!("[{commas}]").as_bytes()).is_err());
        assert!(check_json(format!("\"\\\"{commas}\"").as_bytes()).is_ok());
    }

    #[test]
    fn a_value_prints_to_no_more_than_twice_its_size() {
        for depth in [1, 20, 21, 39, 40, 190] {
            for leaf in [
                json!("a ".repeat(5000) + "a"),
                json!("a\n".repeat(5000)),
                json!(vec![1; 5000]),
            ] {
                let value = (0..depth).fold(leaf, |inner, _| json!({"k": inner}));
                assert!(yaml::to_string(&value).len() <= 2 * of(&value), "{depth}");
            }
        }
    }

    #[test]
    fn a_tally_ends_at_its_limit() {
        let value = json!({"ab": ["c", 1]});
        assert_eq!(of(&value), 5 * VALUE_BYTES + 3);
        let mut tally = Tally(MAX_TOTAL_BYTES - of(&value));
        assert!(tally.add(&value).is_ok());
        assert!(tally.add(&Value::Null).is_err());
    }
}
