//! INI files. A section's comment is its first entry, and a key's comment follows the key.

use manifest::yaml::Error;

use super::flat::{Block, text_of};
use crate::sops::data::{Data, Document, Entry, values};

/// The section of the keys that come before any heading.
const DEFAULT: &str = "DEFAULT";

/// Reads what SOPS writes, which is less than all that INI allows.
pub fn load(text: &str) -> Result<Document, Error> {
    let mut document = Document::new();
    let mut block = Block::default();
    let (mut section, mut entries) = (DEFAULT, Vec::new());
    let mut comments = Vec::new();
    let mut lines = text.lines().zip(1..);
    while let Some((line, number)) = lines.next() {
        let line = line.trim();
        if line.starts_with([';', '#']) {
            comments.push(line);
            continue;
        }
        if let Some(name) = line.strip_prefix('[').and_then(|it| it.strip_suffix(']')) {
            if section != "sops" {
                document.push(Entry::Value(section.to_owned(), Data::Map(entries)));
            }
            (section, entries) = (name, Vec::new());
        } else if line.is_empty() {
            continue;
        } else {
            let rest = lines.by_ref().map(|(line, _)| line);
            let (key, value) = read_pair(line, rest).ok_or_else(|| {
                Error::new(number, "a line is neither a heading nor KEY = VALUE")
                    .hint("restore the encrypted file")
            })?;
            match section {
                "sops" => block.set(key, value.replace("\\n", "\n"), number)?,
                _ => entries.push(Entry::Value(key.to_owned(), Data::Text(value.into()))),
            }
        }
        if !comments.is_empty() {
            let text = std::mem::take(&mut comments).join("\n");
            let text = text.trim_start_matches([';', '#', ' ']);
            entries.push(Entry::Comment(text.to_owned()));
        }
    }
    if section != "sops" {
        document.push(Entry::Value(section.to_owned(), Data::Map(entries)));
    }
    document.push(Entry::Value("sops".into(), Data::from_json(&block.value)));
    Ok(document)
}

fn read_pair<'a>(
    line: &'a str,
    mut rest: impl Iterator<Item = &'a str>,
) -> Option<(&'a str, String)> {
    let quoted_key = |quote: &str| {
        let (key, after) = line.strip_prefix(quote)?.split_once(quote)?;
        Some((key, after.split_once('=')?.1))
    };
    let (key, value) = (quoted_key("`").or(quoted_key("\"\"\""))).or(line.split_once('='))?;
    let (key, value) = (key.trim(), value.trim());
    if let Some(start) = value.strip_prefix("\"\"\"") {
        let mut value = start.to_owned();
        while !value.trim_end().ends_with("\"\"\"") {
            value.extend(["\n", rest.next()?]);
        }
        value.truncate(value.trim_end().len() - 3);
        return Some((key, value));
    }
    let inside = |quote| value.strip_prefix(quote)?.strip_suffix(quote);
    let quoted = inside('"').filter(|text| !text.contains('"'));
    Some((key, inside('`').or(quoted).unwrap_or(value).to_owned()))
}

/// `None` unless the document is sections of single values.
pub fn print(document: &[Entry]) -> Option<String> {
    let mut sections = Vec::new();
    for (index, (name, section)) in values(document).enumerate() {
        let Data::Map(entries) = section else {
            return None;
        };
        let mut out = comment(entries.first());
        if index > 0 || name != DEFAULT {
            out += &format!("[{name}]\n");
        }
        let width = values(entries).map(|(key, _)| quote_key(key).len()).max();
        for (at, entry) in entries.iter().enumerate() {
            if let Entry::Value(key, data) = entry {
                let (key, value) = (quote_key(key), quote_value(text_of(data)?));
                let padding = " ".repeat(width? - key.len());
                out += &comment(entries.get(at + 1));
                out += &format!("{key}{padding} = {value}\n");
            }
        }
        if !out.is_empty() {
            sections.push(out);
        }
    }
    Some(sections.join("\n"))
}

fn comment(entry: Option<&Entry>) -> String {
    let Some(Entry::Comment(text) | Entry::Remark(text)) = entry else {
        return String::new();
    };
    let line = |line: &str| match line.strip_prefix('#') {
        Some(text) => format!("# {}\n", text.trim()),
        None => format!("; {}\n", line.strip_prefix(';').unwrap_or(line).trim()),
    };
    text.lines().map(line).collect()
}

fn quote_key(key: &str) -> String {
    match key {
        _ if key.contains(['"', '=', ':']) => format!("`{key}`"),
        _ if key.contains('`') => format!("\"\"\"{key}\"\"\""),
        _ => key.to_owned(),
    }
}

fn quote_value(value: String) -> String {
    match value {
        _ if value.contains(['\n', '`']) => format!("\"\"\"{value}\"\"\""),
        _ if value.contains(['#', ';']) => format!("`{value}`"),
        _ if value.trim() != value => format!("\"{value}\""),
        _ => value,
    }
}
