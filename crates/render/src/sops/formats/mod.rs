//! Reads and prints the five formats of SOPS.
//!
//! A decrypted file is printed byte for byte as SOPS prints it, because its bytes decide the name
//! of a generated Secret.

mod flat;
mod ini;
mod json;
pub mod yaml;

use manifest::{Diagnostic, Location};
use serde_json::Value;

use super::data::{Data, Document, take, values};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Yaml,
    Json,
    Dotenv,
    Ini,
    /// Any file, as the one value of a JSON object.
    Binary,
}

fn contains(content: &[u8], text: &str) -> bool {
    memchr::memmem::find(content, text.as_bytes()).is_some()
}

impl Format {
    pub fn by_name(name: &str) -> Option<Self> {
        match name.rsplit_once('.')?.1 {
            "yaml" | "yml" => Some(Self::Yaml),
            "json" | "dockerconfigjson" => Some(Self::Json),
            "env" => Some(Self::Dotenv),
            "ini" => Some(Self::Ini),
            _ => None,
        }
    }

    pub fn by_marks(content: &[u8]) -> Option<Self> {
        let formats = [Self::Json, Self::Dotenv, Self::Yaml, Self::Ini];
        formats.into_iter().find(|format| format.marks(content))
    }

    /// Whether Flux takes the content for an encrypted file of this format.
    pub fn marks(self, content: &[u8]) -> bool {
        let mark = match self {
            Self::Yaml => "mac: ENC[",
            Self::Json | Self::Binary => "\"mac\": \"ENC[",
            Self::Dotenv => "sops_mac=ENC[",
            Self::Ini => "[sops]",
        };
        contains(content, mark)
    }

    /// Returns the documents without their `sops` blocks, and the first of those.
    pub fn load(self, content: &[u8], at: &Location) -> Result<(Vec<Document>, Value), Diagnostic> {
        let in_file = |error: manifest::yaml::Error| error.in_file(at.file.clone());
        let text = manifest::yaml::decode(content).map_err(in_file)?;
        let documents = match self {
            Self::Yaml => yaml::load(&text),
            Self::Json | Self::Binary => json::load(&text).map(|document| vec![document]),
            Self::Dotenv => flat::load_dotenv(&text).map(|document| vec![document]),
            Self::Ini => ini::load(&text).map(|document| vec![document]),
        };
        let mut documents = documents.map_err(in_file)?;
        let blocks: Vec<_> = documents.iter_mut().map(|all| take(all, "sops")).collect();
        let block = blocks.first().and_then(Option::as_ref).map(Data::to_json);
        Ok((documents, block.unwrap_or_default()))
    }

    pub fn print(self, documents: &[Document]) -> Result<Vec<u8>, Diagnostic> {
        let first = documents.first().map_or(&[][..], Vec::as_slice);
        let (printed, shape) = match self {
            Self::Yaml => return Ok(yaml::print(documents).into()),
            Self::Json => return Ok(json::print(first).into()),
            Self::Dotenv => (flat::print_dotenv(first), "an env file"),
            Self::Ini => (ini::print(first).map(Vec::from), "an INI file"),
            Self::Binary => match values(first).find(|(key, _)| *key == "data") {
                Some((_, Data::Text(bytes))) if documents.len() == 1 => return Ok(bytes.clone()),
                _ => (None, "one opaque value"),
            },
        };
        printed.ok_or_else(|| {
            Diagnostic::new(format!(
                "by its name it is {shape}, but it was not encrypted as one"
            ))
            .hint("end the name in .yaml, .json, .env or .ini, as the content is")
        })
    }
}
