//! Collects the values that must not be shown, and takes them out of the program's words.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::module::outline::Outline;

/// Masking a shorter value would shred the text, and so give the value away.
const SHORTEST: usize = 4;
/// A shorter value is too likely to be in a name by chance.
const DISTINCTIVE: usize = 8;
const LONGEST_MESSAGE: usize = 3000;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Secrets(BTreeSet<String>);

impl Secrets {
    pub fn add(&mut self, value: &str) {
        // The program wraps its messages, and we join them again with single spaces.
        let lines = value.lines().map(str::trim);
        let spellings = lines.flat_map(|line| [line.to_owned(), one_line(line)]);
        let is_telling =
            |text: &String| text.len() >= SHORTEST && !matches!(&**text, "true" | "false" | "null");
        self.0.extend(spellings.filter(is_telling));
    }

    /// A file may be quoted by the line, or by the value.
    pub fn add_file(&mut self, bytes: &[u8]) {
        let text = manifest::text::lossy(bytes);
        self.add(&text);
        if let Ok(value) = serde_json::from_str::<Value>(&text) {
            return self.add_leaves(&value);
        }
        for line in text.lines() {
            if let Some((_, value)) = line.split_once(['=', ':']) {
                self.add(value.trim_matches([' ', '"', '\'', ',']));
            }
            // The password of a URL.
            if let Some((user, _)) = line.rsplit_once('@') {
                self.add(user.rsplit([':', '/']).next().unwrap_or_default());
            }
        }
        for text in Outline::of(bytes, false).texts {
            self.add(&text);
        }
    }

    pub fn add_leaves(&mut self, value: &Value) {
        match value {
            Value::String(text) => self.add(text),
            Value::Number(number) => self.add(&number.to_string()),
            Value::Array(items) => items.iter().for_each(|item| self.add_leaves(item)),
            Value::Object(fields) => fields.values().for_each(|field| self.add_leaves(field)),
            Value::Null | Value::Bool(_) => {}
        }
    }

    /// `marks` has the shape of `value`, with `true` for each sensitive part.
    pub fn add_marked(&mut self, value: &Value, marks: &Value) {
        match marks {
            Value::Bool(true) => self.add_leaves(value),
            Value::Array(marks) => {
                for (index, marks) in marks.iter().enumerate() {
                    self.add_marked(&value[index], marks);
                }
            }
            Value::Object(marks) => {
                for (name, marks) in marks {
                    self.add_marked(&value[name], marks);
                }
            }
            _ => {}
        }
    }

    pub fn values(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(String::as_str)
    }

    pub fn extend(&mut self, other: &Self) {
        self.0.extend(other.0.iter().cloned());
    }

    pub fn without(&self, other: &Self) -> Self {
        Self(&self.0 - &other.0)
    }

    pub fn mask(&self, text: &str) -> String {
        render::mask(text, self.0.iter())
    }

    /// For names and outputs, which are of no use if they are masked by chance.
    pub fn mask_distinctive(&self, text: &str) -> String {
        let distinctive = self.0.iter().filter(|secret| secret.len() >= DISTINCTIVE);
        let possible = distinctive.filter(|secret| secret.len() <= text.len());
        render::mask(text, possible)
    }

    /// Only an instance's key can hold a value.
    pub fn mask_address(&self, address: &str) -> String {
        let mut parts = address.split("[\"");
        let start = parts.next().unwrap_or_default().to_owned();
        parts.fold(start, |masked, part| {
            let (key, rest) = part.split_at(part.rfind("\"]").unwrap_or(part.len()));
            format!("{masked}[\"{}{rest}", self.mask_distinctive(key))
        })
    }

    /// The program's errors as one line, without its log and its warnings.
    pub fn errors_in(&self, stderr: &[u8]) -> String {
        let said = String::from_utf8_lossy(stderr);
        let lines = said
            .lines()
            .map(|line| line.trim_start_matches(['│', '╷', '╵', '├', '─', ' ']));
        let is_log = |line: &&str| line.get(4..5) == Some("-") && line.get(10..11) == Some("T");
        let lines: Vec<&str> = lines.filter(|line| !is_log(line)).collect();
        let first = lines.iter().position(|line| line.starts_with("Error: "));
        let joined = one_line(&lines[first.unwrap_or(0)..].join(" "));
        let mut message = self.mask(joined.strip_prefix("Error: ").unwrap_or(&joined));
        if message.len() > LONGEST_MESSAGE {
            message.truncate(message.floor_char_boundary(LONGEST_MESSAGE));
            message.push_str(" ...");
        }
        message
    }
}

fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_masked_however_its_file_holds_it() {
        for file in [
            "open  sesame",
            "password = \"open  sesame\" # why",
            "list = [\"a\", \"open  sesame\"]",
            "[default]\nkey = open  sesame",
            "{\"a\": {\"b\": \"open  sesame\"}}",
            "https://me:open  sesame@git.example",
        ] {
            let mut secrets = Secrets::default();
            secrets.add_file(file.as_bytes());
            let said = "Warning: x\n\nError: Bad value\n\nIt is not open\nsesame, sorry.\n";
            let message = secrets.errors_in(said.as_bytes());
            assert_eq!(message, "Bad value It is not ***, sorry.", "{file}");
        }
    }

    #[test]
    fn an_address_keeps_all_but_a_secret_key() {
        let mut secrets = Secrets::default();
        secrets.add("production");
        secrets.add("prod");
        assert_eq!(
            secrets.mask_address(r#"module.a["prod"].db.production["production"]"#),
            r#"module.a["prod"].db.production["***"]"#
        );
    }
}
