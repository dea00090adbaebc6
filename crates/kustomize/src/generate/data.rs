//! Makes a ConfigMap or a Secret from literals, files and env files.

use std::collections::BTreeMap;

use base64::Engine;
use manifest::yaml::{Map, Node, Scalar, Style, Text};
use manifest::{Diagnostic, Location};

use crate::directory::Directory;
use crate::edit::{append, quote_if_ambiguous, string, untyped};
use crate::limits::Budget;
use crate::resource::Resource;
use crate::spec::{At, Generator, GeneratorOptions};
use crate::{Purpose, Result, fail};

/// Go's line reader stops at a longer line, and kustomize does not notice.
const LONGEST_ENV_LINE: usize = 64 * 1024 - 1;

type Data = BTreeMap<String, Vec<u8>>;

pub fn generate(
    kind: &str,
    directory: &Directory,
    generator: &At<Generator>,
    shared: &GeneratorOptions,
    budget: &mut Budget,
) -> Result<Resource> {
    if generator.name.is_empty() {
        return fail("a generator needs a name");
    }
    let mut map = Map::default();
    map.insert("apiVersion", Node::string("v1"));
    map.insert("kind", Node::string(kind));
    let mut metadata = Map::default();
    for (key, value) in [
        ("name", &generator.name),
        ("namespace", &generator.namespace),
    ] {
        if !value.is_empty() {
            metadata.insert(key, Node::Scalar(quote_if_ambiguous(string(value))));
        }
    }
    map.insert("metadata", Node::Map(metadata));

    let (mut data, mut binary) = (Vec::new(), Vec::new());
    for (key, bytes) in gather(directory, generator, kind == "Secret", budget)? {
        match std::str::from_utf8(&bytes) {
            _ if kind == "Secret" => data.push((key.into(), wrapped_base64(&bytes))),
            Ok(text) => data.push((key.into(), text.into())),
            Err(_) => binary.push((key.into(), wrapped_base64(&bytes))),
        }
    }
    if kind == "Secret" {
        let stated = generator.r#type.as_deref().filter(|name| !name.is_empty());
        map.insert(
            "type",
            Node::string(stated.map_or("Opaque", String::as_str)),
        );
        map.insert("data", Node::empty_map());
    }
    for (key, pairs) in [("data", data), ("binaryData", binary)] {
        if !pairs.is_empty() {
            map.insert(key, data_node(pairs));
        }
    }
    let own = &generator.options;
    if own.immutable || shared.immutable {
        append(&mut map, "immutable", Node::Scalar(Scalar::plain("true")));
    }

    let mut resource = Resource::new(Node::Map(map), directory.locate(generator));
    let labels = shared
        .labels
        .iter()
        .chain(&own.labels)
        .collect::<BTreeMap<_, _>>();
    if let Some(metadata) = resource
        .node
        .get_mut("metadata")
        .and_then(Node::as_map_mut)
        .filter(|_| !labels.is_empty())
    {
        let label = |(key, value)| {
            (
                untyped(key),
                Node::Scalar(Scalar {
                    style: Style::SingleQuoted,
                    ..string(value)
                }),
            )
        };
        metadata.insert(
            "labels",
            Node::Map(Map::new(labels.into_iter().map(label).collect())),
        );
    }
    let annotations = shared.annotations.iter().chain(&own.annotations);
    resource.set_pairs(
        "annotations",
        annotations
            .map(|(key, value)| (key.into(), value.into()))
            .collect(),
    )?;
    resource.history_mut()?.needs_hash =
        !own.disable_name_suffix_hash && !shared.disable_name_suffix_hash;
    let behavior = Some(generator.behavior.as_str())
        .filter(|word| matches!(*word, "create" | "merge" | "replace"));
    resource.history.notes.insert(
        "generatorBehavior",
        behavior.unwrap_or("unspecified").into(),
    );
    Ok(resource)
}

pub fn data_node(pairs: impl IntoIterator<Item = (Text, Text)>) -> Node {
    let entry = |(key, text): (Text, Text)| {
        let style = if text.contains('\n') {
            Style::Literal
        } else {
            Style::Plain
        };
        (
            untyped(key),
            Node::Scalar(quote_if_ambiguous(Scalar {
                style,
                ..string(text)
            })),
        )
    };
    Node::Map(Map::new(pairs.into_iter().map(entry).collect()))
}

/// In lines of 70, each with its line break, unless it is shorter than one.
fn wrapped_base64(bytes: &[u8]) -> Text {
    let text = base64::engine::general_purpose::STANDARD.encode(bytes);
    if text.len() < 70 {
        return text.into();
    }
    let lines = (0..text.len())
        .step_by(70)
        .flat_map(|at| [&text[at..text.len().min(at + 70)], "\n"]);
    lines.collect::<String>().into()
}

fn gather(
    directory: &Directory,
    generator: &Generator,
    is_secret: bool,
    budget: &mut Budget,
) -> Result<Data> {
    let mut data = Data::new();
    for entry in &generator.envs {
        add_env_file(directory, entry, is_secret, &mut data, budget)
            .map_err(|error| directory.blame(entry, error))?;
    }
    for entry in &generator.literals {
        let added = match entry.split_once('=').filter(|(key, _)| !key.is_empty()) {
            Some((key, value)) => add(&mut data, key, unquoted(value).as_bytes()),
            None => fail("a literal must have the form KEY=VALUE"),
        };
        added.map_err(|error| directory.blame(entry, error))?;
    }
    for entry in &generator.files {
        add_file(directory, entry, is_secret, &mut data, budget)
            .map_err(|error| directory.blame(entry, error))?;
    }
    Ok(data)
}

fn add(data: &mut Data, key: &str, value: &[u8]) -> Result<()> {
    match data.insert(key.to_owned(), value.to_vec()) {
        Some(_) => fail(format!("the generator has the key '{key}' twice")),
        None => Ok(()),
    }
}

fn unquoted(value: &str) -> &str {
    let inside = |quote| value.strip_prefix(quote)?.strip_suffix(quote);
    inside('"').or(inside('\'')).unwrap_or(value)
}

fn add_file(
    directory: &Directory,
    entry: &str,
    is_secret: bool,
    data: &mut Data,
    budget: &mut Budget,
) -> Result<()> {
    let (key, path) = match entry.split_once('=') {
        None => (
            entry
                .trim_end_matches('/')
                .rsplit('/')
                .next()
                .unwrap_or_default(),
            entry,
        ),
        Some((key, path)) if !key.is_empty() && !path.is_empty() && !path.contains('=') => {
            (key, path)
        }
        Some(_) => return fail("a file must have the form PATH or KEY=PATH"),
    };
    let purpose = is_secret.then_some(Purpose::SecretValue { key });
    let bytes = directory.plain_file(path, purpose)?.read()?;
    budget.load(bytes.len())?;
    add(data, key, &bytes)
}

fn add_env_file(
    directory: &Directory,
    path: &str,
    is_secret: bool,
    data: &mut Data,
    budget: &mut Budget,
) -> Result<()> {
    let file = directory.plain_file(path, is_secret.then_some(Purpose::SecretEnv))?;
    let bytes = file.read()?;
    budget.load(bytes.len())?;
    let lines = bytes
        .strip_prefix(b"\xEF\xBB\xBF")
        .unwrap_or(&bytes)
        .split(|&b| b == b'\n');
    for (line, number) in lines
        .take_while(|line| line.len() <= LONGEST_ENV_LINE)
        .zip(1..)
    {
        let here = |error: Diagnostic| error.at(Location::new(file.name.clone(), number));
        let Ok(line) = std::str::from_utf8(line.strip_suffix(b"\r").unwrap_or(line)) else {
            return Err(here(
                Diagnostic::new("the text is not valid UTF-8").hint("save the file as UTF-8"),
            ));
        };
        let line = line.trim_start();
        let (key, value) = line.split_once('=').unwrap_or((line, ""));
        if !key.is_empty() && !key.starts_with('#') {
            // A line without `=` may be part of a value that runs over several lines.
            let repeated = |_| here(Diagnostic::new("the generator has this line's key twice"));
            add(data, key, value.as_bytes()).map_err(repeated)?;
        }
    }
    Ok(())
}
