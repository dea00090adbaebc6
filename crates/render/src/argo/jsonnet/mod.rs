//! Gathers a directory's Jsonnet with all that it imports, and has it evaluated in one run.
//!
//! An import's path is always a literal, so the files are known before anything is evaluated.

mod errors;
mod evaluate;

use std::collections::BTreeMap;

use api::argo::{Jsonnet, JsonnetVar};
use base64::prelude::{BASE64_STANDARD, Engine as _};
pub use evaluate::evaluate;
use manifest::size::{self, Tally};
use manifest::{Diagnostic, Location, Object, tree};
use rsjsonnet_lang::arena::Arena;
use rsjsonnet_lang::interner::StrInterner;
use rsjsonnet_lang::lexer::Lexer;
use rsjsonnet_lang::span::SpanManager;
use rsjsonnet_lang::token::{STokenKind, TokenKind};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::programs::Runs;
use super::site::Site;

const MAX_BYTES: usize = 64 << 20;

#[derive(Default, Serialize, Deserialize)]
struct Request {
    scripts: Vec<String>,
    /// By path. The code of a variable is here too, under its field's name.
    files: BTreeMap<String, File>,
    external: Vec<Variable>,
    arguments: Vec<Variable>,
}

#[derive(Default, Serialize, Deserialize)]
struct File {
    /// In Base64.
    content: String,
    /// The path that each of its imports leads to. One that leads nowhere is left out.
    imports: BTreeMap<String, String>,
}

#[derive(Serialize, Deserialize)]
struct Variable {
    name: String,
    /// The text itself, or where `files` has the code.
    value: String,
    is_code: bool,
}

#[derive(Debug, Serialize, Deserialize)]
struct Fault {
    file: String,
    line: u32,
    message: String,
}

/// The JSON of each script.
type Reply = Result<Vec<String>, Fault>;

/// The objects of each script.
pub(super) fn run(
    site: &Site,
    options: &Jsonnet,
    scripts: Vec<String>,
    programs: &Runs,
    tally: &mut Tally,
) -> Result<Vec<Vec<Object>>, Diagnostic> {
    let Some(first) = scripts.first().map(|path| Location::new(&**path, 0)) else {
        return Ok(Vec::new());
    };
    let request = gather(site, options, scripts)?;
    let garbled = |error: serde_json::Error| Diagnostic::new(format!("Jsonnet failed: {error}"));
    let encoded = serde_json::to_vec(&request).map_err(garbled)?;
    let reply = programs.call(|programs| programs.jsonnet(encoded));
    let reply = reply.map_err(|error| match request.scripts.len() {
        1 => error.at(first),
        _ => error.at(Location::new(format!("./{}", site.directory), 0)),
    })?;
    let outputs = serde_json::from_slice::<Reply>(&reply).map_err(garbled)?;
    let outputs = outputs.map_err(|fault| {
        Diagnostic::new(fault.message).at(Location::new(fault.file, fault.line))
    })?;
    let objects = |(path, output): (&String, String)| {
        let origin = Location::new(&**path, 0);
        size::check_json(output.as_bytes()).map_err(|error| error.in_file(&**path))?;
        let values = match serde_json::from_str(&output) {
            Ok(Value::Array(values)) => values,
            Ok(value) => vec![value],
            Err(error) => return Err(garbled(error).at(origin)),
        };
        let values = values.into_iter().filter(|value| !value.is_null());
        let object = |value| Object {
            value,
            origin: origin.clone(),
        };
        tally.admit(values.map(object).collect())
    };
    request.scripts.iter().zip(outputs).map(objects).collect()
}

fn gather(site: &Site, options: &Jsonnet, scripts: Vec<String>) -> Result<Request, Diagnostic> {
    let mut gathering = Gathering {
        site,
        libraries: vec![site.directory.clone()],
        files: BTreeMap::new(),
        pending: scripts.iter().map(|path| (path.clone(), true)).collect(),
        bytes: 0,
    };
    for library in &options.libs {
        let path = tree::join("", library).ok_or_else(|| {
            Diagnostic::new(format!("'{library}' leads out of the repository"))
                .at(site.field("directory.jsonnet.libs"))
        })?;
        // A later library is searched first.
        gathering.libraries.insert(0, path);
    }
    let external = gathering.variables(&options.ext_vars, "extVars")?;
    let arguments = gathering.variables(&options.tlas, "tlas")?;
    let mut scanned = BTreeMap::new();
    while let Some((path, is_code)) = gathering.pending.pop() {
        if scanned.get(&path).is_none_or(|as_code| is_code && !as_code) {
            let content = site.tree.file(&path)?.unwrap_or_default();
            let directory = path.rsplit_once('/').map_or("", |(directory, _)| directory);
            gathering.add(&path, &content, is_code.then_some(directory))?;
            scanned.insert(path, is_code);
        }
    }
    Ok(Request {
        files: gathering.files,
        scripts,
        external,
        arguments,
    })
}

struct Gathering<'a> {
    site: &'a Site<'a>,
    libraries: Vec<String>,
    files: BTreeMap<String, File>,
    /// Each path, and whether it is imported as code.
    pending: Vec<(String, bool)>,
    bytes: usize,
}

impl Gathering<'_> {
    fn variables(
        &mut self,
        given: &[JsonnetVar],
        field: &str,
    ) -> Result<Vec<Variable>, Diagnostic> {
        let mut variables = BTreeMap::new();
        for (index, variable) in given.iter().enumerate() {
            let mut value = self.site.expand(&variable.value);
            if variable.code {
                let place = self
                    .site
                    .field(&format!("directory.jsonnet.{field}[{index}]"));
                let code = std::mem::replace(&mut value, place.to_string());
                self.add(&value, code.as_bytes(), Some(&self.site.directory))?;
            }
            let (name, is_code) = (variable.name.clone(), variable.code);
            variables.insert(
                &variable.name,
                Variable {
                    name,
                    value,
                    is_code,
                },
            );
        }
        Ok(variables.into_values().collect())
    }

    /// Code has a `directory`, in which its imports are looked for first.
    fn add(
        &mut self,
        path: &str,
        content: &[u8],
        directory: Option<&str>,
    ) -> Result<(), Diagnostic> {
        self.bytes += content.len();
        if self.bytes > MAX_BYTES {
            let message = format!(
                "the Jsonnet and its imports are larger than {} MiB",
                MAX_BYTES >> 20
            );
            return Err(Diagnostic::new(message).at(Location::new(path, 0)));
        }
        let mut file = File {
            content: BASE64_STANDARD.encode(content),
            ..File::default()
        };
        for (import, is_code) in directory.map(|_| imports(content)).unwrap_or_default() {
            let places = directory
                .into_iter()
                .chain(self.libraries.iter().map(String::as_str));
            let places = places.filter(|_| !import.starts_with('/'));
            for candidate in places.filter_map(|place| tree::join(place, &import)) {
                if let Some((_, tree::Entry::File)) = tree::resolve(&self.site.tree, &candidate)? {
                    self.pending.push((candidate.clone(), is_code));
                    file.imports.insert(import.clone(), candidate);
                    break;
                }
            }
        }
        self.files.insert(path.to_owned(), file);
        Ok(())
    }
}

/// Each path, and whether it is imported as code. A fault is left for the evaluation to report.
fn imports(code: &[u8]) -> Vec<(String, bool)> {
    let (arena, interner, mut spans) = (Arena::new(), StrInterner::new(), SpanManager::new());
    let (context, _) = spans.insert_source_context(code.len());
    let mut lexer = Lexer::new(&arena, &arena, &interner, &mut spans, context, code);
    let (mut found, mut importing) = (Vec::new(), None);
    while let Ok(token) = lexer.next_token() {
        importing = match token.kind {
            TokenKind::EndOfFile => break,
            TokenKind::Whitespace | TokenKind::Comment => importing,
            TokenKind::Simple(STokenKind::Import) => Some(true),
            TokenKind::Simple(STokenKind::Importstr | STokenKind::Importbin) => Some(false),
            TokenKind::String(path) => {
                found.extend(importing.map(|is_code| (path.to_owned(), is_code)));
                None
            }
            _ => None,
        };
    }
    found
}
