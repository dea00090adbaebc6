//! Functions of strings, regular expressions and paths.

use std::collections::HashSet;

use gotmpl::Value;
use manifest::size::MAX_REGEX_NESTING;
use regex::{NoExpand, Regex};

use super::super::values::{Map, show};
use super::{ANY, Arguments, Function, Outcome, boolean, list, room, string};

#[rustfmt::skip]
pub const ALL: &[Function] = &[
    ("upper", 1..=1, |it| string(it.text(0)?.to_uppercase())),
    ("lower", 1..=1, |it| string(it.text(0)?.to_lowercase())),
    ("title", 1..=1, |it| string(title(it.text(0)?))),
    ("trim", 1..=1, |it| string(it.text(0)?.trim())),
    ("trimAll", 2..=2, |it| string(trim_all(it.text(1)?, it.text(0)?))),
    ("trimPrefix", 2..=2, |it| string(it.text(1)?.strip_prefix(it.text(0)?).unwrap_or(it.text(1)?))),
    ("trimSuffix", 2..=2, |it| string(it.text(1)?.strip_suffix(it.text(0)?).unwrap_or(it.text(1)?))),
    ("nospace", 1..=1, |it| string(String::from_iter(it.text(0)?.split_whitespace()))),
    ("trunc", 2..=2, truncate),
    ("substr", 3..=3, substring),
    ("repeat", 2..=2, |it| room(it.count(0)?, it.text(1)?.len().max(1)).and_then(|()| string(it.text(1)?.repeat(it.count(0)?)))),
    ("contains", 2..=2, |it| boolean(it.text(1)?.contains(it.text(0)?))),
    ("hasPrefix", 2..=2, |it| boolean(it.text(1)?.starts_with(it.text(0)?))),
    ("hasSuffix", 2..=2, |it| boolean(it.text(1)?.ends_with(it.text(0)?))),
    ("quote", 0..=ANY, |it| words(it, quote)),
    ("squote", 0..=ANY, |it| words(it, |word| format!("'{word}'"))),
    ("cat", 0..=ANY, |it| words(it, str::to_owned)),
    ("indent", 2..=2, |it| string(indent(it)?)),
    ("nindent", 2..=2, |it| string(format!("\n{}", indent(it)?))),
    ("replace", 3..=3, |it| string(replace(it.text(2)?, it.text(0)?, it.text(1)?)?)),
    ("plural", 3..=3, |it| string(it.text(usize::from(it.int(2)? != 1))?)),
    ("toString", 1..=1, |it| string(show(&it.0[0]))),
    ("toStrings", 1..=1, |it| list(strings(&it.0[0]))),
    ("splitList", 2..=2, |it| list(split(it.text(1)?, it.text(0)?, ANY))),
    ("split", 2..=2, |it| numbered(split(it.text(1)?, it.text(0)?, ANY))),
    ("splitn", 3..=3, |it| numbered(split(it.text(2)?, it.text(0)?, limit(it.int(1)?)))),
    ("join", 2..=2, join),
    ("sortAlpha", 1..=1, |it| { let mut words = strings(&it.0[0]); words.sort(); list(words) }),
    ("normalize", 1..=1, |it| string(normalize(it.text(0)?))),
    ("slugify", 1..=3, slugify),
    ("regexMatch mustRegexMatch", 2..=2, |it| boolean(regex(it)?.is_match(it.text(1)?))),
    ("regexFind mustRegexFind", 2..=2, |it| string(regex(it)?.find(it.text(1)?).map_or("", |it| it.as_str()))),
    ("regexFindAll mustRegexFindAll", 3..=3, |it| list(regex(it)?.find_iter(it.text(1)?).take(limit(it.int(2)?)).map(|it| it.as_str()))),
    ("regexSplit mustRegexSplit", 3..=3, |it| list(regex(it)?.splitn(it.text(1)?, limit(it.int(2)?)))),
    ("regexReplaceAll mustRegexReplaceAll", 3..=3, |it| replace_matches(it, true)),
    ("regexReplaceAllLiteral mustRegexReplaceAllLiteral", 3..=3, |it| replace_matches(it, false)),
    ("regexQuoteMeta", 1..=1, |it| string(quote_meta(it.text(0)?))),
    ("base osBase", 1..=1, |it| string(base(it.text(0)?))),
    ("dir osDir", 1..=1, |it| string(clean(it.text(0)?.trim_end_matches(|c| c != '/')))),
    ("clean osClean", 1..=1, |it| string(clean(it.text(0)?))),
    ("ext osExt", 1..=1, |it| string(extension(it.text(0)?))),
    ("isAbs osIsAbs", 1..=1, |it| boolean(it.text(0)?.starts_with('/'))),
];

/// Makes a text fit to be an object's name.
pub fn normalize(name: &str) -> String {
    let fit = |c: char| match c.to_ascii_lowercase() {
        c @ ('a'..='z' | '0'..='9' | '.') => c,
        _ => '-',
    };
    let name = String::from_iter(name.chars().map(fit).take(253));
    name.trim_matches(['-', '.']).to_owned()
}

/// Before the name may come the longest length, and then whether to keep words whole.
fn slugify(it: Arguments) -> Outcome {
    let last = it.0.len() - 1;
    let longest = if last > 0 { it.count(0)? } else { 50 };
    let keeps_words = last < 2 || it.bool(1)?;
    let mut name = normalize(it.text(last)?);
    if !keeps_words {
        name.truncate(longest);
    }
    let words = name.split(['-', '.']).filter(|word| !word.is_empty());
    let mut slug = Vec::from_iter(words).join("-");
    if (1..slug.len()).contains(&longest) {
        slug.truncate(slug[..=longest].rfind('-').unwrap_or(longest));
    }
    string(slug)
}

fn trim_all<'a>(text: &'a str, cut: &str) -> &'a str {
    let cut: HashSet<char> = cut.chars().collect();
    text.trim_matches(|c| cut.contains(&c))
}

fn title(text: &str) -> String {
    let (mut titled, mut is_in_word) = (String::new(), false);
    for c in text.chars() {
        match is_in_word {
            true => titled.push(c),
            false => titled.extend(c.to_uppercase()),
        }
        is_in_word = c.is_alphanumeric() || c == '_';
    }
    titled
}

/// Go counts bytes. A negative length keeps the end.
fn truncate(it: Arguments) -> Outcome {
    let (wanted, bytes) = (it.int(0)?, it.text(1)?.as_bytes());
    let kept = wanted.unsigned_abs().min(bytes.len() as u64) as usize;
    string(String::from_utf8_lossy(match wanted < 0 {
        true => &bytes[bytes.len() - kept..],
        false => &bytes[..kept],
    }))
}

fn substring(it: Arguments) -> Outcome {
    let bytes = it.text(2)?.as_bytes();
    let start = usize::try_from(it.int(0)?).unwrap_or(0);
    let part = bytes.get(start..limit(it.int(1)?).min(bytes.len()));
    string(String::from_utf8_lossy(
        part.ok_or("it starts after its end")?,
    ))
}

fn limit(number: i64) -> usize {
    usize::try_from(number).unwrap_or(ANY)
}

fn words(it: Arguments, dress: fn(&str) -> String) -> Outcome {
    let words = it.0.iter().filter(|value| **value != Value::Nil);
    string(Vec::from_iter(words.map(|value| dress(&show(value)))).join(" "))
}

fn quote(text: &str) -> String {
    let escape = |c: char| match "\x07\x08\x0c\n\r\t\x0b\"\\".find(c) {
        Some(at) => format!("\\{}", &"abfnrtv\"\\"[at..=at]),
        None if c.is_ascii_control() => format!("\\x{:02x}", c as u32),
        None if c.is_control() || (c.is_whitespace() && c != ' ') => format!("\\u{:04x}", c as u32),
        None => c.to_string(),
    };
    format!("\"{}\"", String::from_iter(text.chars().map(escape)))
}

fn indent(it: Arguments) -> Result<String, String> {
    room(it.count(0)?, 1)?;
    let margin = " ".repeat(it.count(0)?);
    let lines = replace(it.text(1)?, "\n", &format!("\n{margin}"))?;
    Ok(margin + &lines)
}

fn replace(text: &str, old: &str, new: &str) -> Result<String, String> {
    room(text.matches(old).count(), new.len())?;
    Ok(text.replace(old, new))
}

fn strings(value: &Value) -> Vec<String> {
    let items = match value {
        Value::List(items) => items,
        single => std::slice::from_ref(single),
    };
    Vec::from_iter(items.iter().filter(|it| **it != Value::Nil).map(show))
}

fn join(it: Arguments) -> Outcome {
    let words = strings(&it.0[1]);
    room(words.len(), it.text(0)?.len())?;
    string(words.join(it.text(0)?))
}

fn split<'a>(text: &'a str, separator: &str, most: usize) -> Vec<&'a str> {
    match separator {
        "" => text.split_inclusive(|_| true).collect(),
        _ => text.splitn(most, separator).collect(),
    }
}

fn numbered(parts: Vec<&str>) -> Outcome {
    let entry = |(index, part): (usize, &str)| (format!("_{index}").into(), part.into());
    Ok(Map::from_iter(parts.into_iter().enumerate().map(entry)).into())
}

fn regex(it: Arguments) -> Result<Regex, String> {
    let mut builder = regex::RegexBuilder::new(it.text(0)?);
    let built = builder
        .nest_limit(MAX_REGEX_NESTING)
        .size_limit(1 << 22)
        .build();
    built.map_err(|error| error.to_string())
}

fn replace_matches(it: Arguments, expands: bool) -> Outcome {
    let (regex, text, new) = (regex(it)?, it.text(1)?, it.text(2)?);
    room(regex.find_iter(text).count(), new.len())?;
    room(new.matches('$').count(), text.len())?;
    string(match expands {
        true => regex.replace_all(text, new),
        false => regex.replace_all(text, NoExpand(new)),
    })
}

fn quote_meta(text: &str) -> String {
    let escape = |c| {
        r"\.+*?()|[]{}^$"
            .contains(c)
            .then_some('\\')
            .into_iter()
            .chain([c])
    };
    text.chars().flat_map(escape).collect()
}

fn base(path: &str) -> &str {
    match path.rsplit('/').find(|name| !name.is_empty()) {
        Some(name) => name,
        None if path.is_empty() => ".",
        None => "/",
    }
}

fn extension(path: &str) -> &str {
    let last = path.rfind(['.', '/']).map_or("", |at| &path[at..]);
    if last.starts_with('.') { last } else { "" }
}

fn clean(path: &str) -> String {
    let (is_absolute, mut names) = (path.starts_with('/'), Vec::new());
    for name in path.split('/') {
        match name {
            "" | "." => {}
            ".." if is_absolute || names.last().is_some_and(|it| *it != "..") => drop(names.pop()),
            name => names.push(name),
        }
    }
    match (is_absolute, names.join("/")) {
        (true, path) => format!("/{path}"),
        (false, path) if path.is_empty() => ".".to_owned(),
        (false, path) => path,
    }
}
