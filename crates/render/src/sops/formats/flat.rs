//! Env files, and what they share with INI files: values as text, and metadata with no nesting.

use manifest::yaml::{Error, format_float};
use serde_json::{Map, Value};

use crate::sops::data::{Data, Document, Entry};

const MAX_STEPS: usize = 8;
const MAX_INDEX: usize = 256;
/// An index makes all the items before it.
const MAX_ITEMS: usize = 4 * MAX_INDEX;

pub fn load_dotenv(text: &str) -> Result<Document, Error> {
    let mut document = Document::new();
    let mut block = Block::default();
    for (line, number) in text.lines().zip(1..) {
        if let Some(comment) = line.strip_prefix('#') {
            document.push(Entry::Comment(comment.to_owned()));
        } else if let Some((key, value)) = line.split_once('=') {
            let value = value.replace("\\n", "\n");
            match key.strip_prefix("sops_") {
                Some(key) => block.set(key, value.trim_end_matches([' ', '\t']).into(), number)?,
                None => document.push(Entry::Value(key.to_owned(), Data::Text(value.into()))),
            }
        } else if !line.is_empty() {
            return Err(Error::new(number, "a line has no =").hint("restore the encrypted file"));
        }
    }
    document.insert(
        0,
        Entry::Value("sops".into(), Data::from_json(&block.value)),
    );
    Ok(document)
}

/// `None` if a value is a collection.
pub fn print_dotenv(document: &[Entry]) -> Option<Vec<u8>> {
    let mut out = String::new();
    for entry in document {
        out += &match entry {
            Entry::Comment(text) | Entry::Remark(text) => format!("#{text}\n"),
            Entry::Value(key, data) => format!("{key}={}\n", text_of(data)?.replace('\n', "\\n")),
        };
    }
    Some(out.into())
}

pub fn text_of(data: &Data) -> Option<String> {
    Some(match data {
        Data::List(_) | Data::Map(_) => return None,
        Data::Null => "<nil>".to_owned(),
        Data::Bool(value) => value.to_string(),
        Data::Float(value) => match format_float(*value).to_uppercase() {
            whole if !whole.contains(['.', 'E']) => whole + ".0",
            other => other,
        },
        Data::Int(_) | Data::Time(_) | Data::Text(_) => {
            String::from_utf8_lossy(&data.bytes()).into_owned()
        }
    })
}

/// The metadata, as it is put together from its lines.
#[derive(Default)]
pub struct Block {
    pub value: Value,
    items: usize,
}

impl Block {
    /// Sets the field that a key such as `age__list_0__map_enc` stands for.
    pub fn set(&mut self, key: &str, value: String, line: u32) -> Result<(), Error> {
        let path = format!("map_{key}");
        let mut steps = path.split("__");
        let place = steps
            .by_ref()
            .take(MAX_STEPS)
            .try_fold(&mut self.value, |outer, step| {
                step_into(outer, step, &mut self.items)
            });
        match (place, steps.next()) {
            (Some(place), None) => *place = value.into(),
            _ => {
                return Err(Error::new(line, "this is not a field of SOPS metadata")
                    .hint("restore the encrypted file"));
            }
        }
        Ok(())
    }
}

fn step_into<'a>(outer: &'a mut Value, step: &str, made: &mut usize) -> Option<&'a mut Value> {
    if let Some(key) = step.strip_prefix("map_") {
        if outer.is_null() {
            *outer = Map::new().into();
        }
        return Some(outer.as_object_mut()?.entry(key).or_insert(Value::Null));
    }
    let index: usize = step.strip_prefix("list_")?.parse().ok()?;
    if outer.is_null() {
        *outer = Value::Array(Vec::new());
    }
    let items = outer.as_array_mut().filter(|_| index < MAX_INDEX)?;
    let length = items.len().max(index + 1);
    *made += length - items.len();
    items.resize(length, Value::Null);
    items.get_mut(index).filter(|_| *made <= MAX_ITEMS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_few_lines_of_metadata_cannot_make_many_items() {
        let lines =
            |count| String::from_iter((0..count).map(|n| format!("sops_{n}__list_255=x\n")));
        assert!(load_dotenv(&lines(4)).is_ok());
        assert_eq!(load_dotenv(&lines(5)).err().unwrap().line, 5);
    }
}
