//! What a chart says about itself and about the charts that it needs.

use manifest::{Diagnostic, Location};
use serde_json::Value;

use super::values::{Values, first_document};
use crate::semver::Version;

pub(super) const CHART_FILE: &str = "Chart.yaml";

/// Each file that can list dependencies. A later one takes the place of an earlier one.
pub(super) const DEPENDENCY_FILES: [&str; 4] = [
    CHART_FILE,
    "requirements.yaml",
    "Chart.lock",
    "requirements.lock",
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Metadata {
    pub name: String,
    pub version: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Dependency {
    pub name: String,
    pub alias: String,
    pub version: String,
    pub repository: String,
}

impl Metadata {
    /// `file` is the name that errors give to this Chart.yaml.
    pub fn read(content: &[u8], file: &str) -> Result<Self, Diagnostic> {
        let fields = first_document(content, file)?;
        let field = |key| text(fields.get(key));
        let (name, version) = (field("name"), field("version"));
        let problem = if name.is_empty() {
            "the chart has no name".to_owned()
        } else if matches!(&*name, "." | "..") || name.contains(is_forbidden_in_name) {
            format!("'{name}' cannot be a chart's name")
        } else if version.is_empty() {
            "the chart has no version".to_owned()
        } else if let Err(error) = version.parse::<Version>() {
            error.to_string()
        } else if !matches!(&*field("type"), "" | "application" | "library") {
            "the type must be application or library".to_owned()
        } else {
            dependencies(&fields, file)?;
            return Ok(Self { name, version });
        };
        Err(Diagnostic::new(problem).at(Location::new(file, 0)))
    }
}

impl Dependency {
    /// The name of the subchart.
    pub fn known_as(&self) -> &str {
        if self.alias.is_empty() {
            &self.name
        } else {
            &self.alias
        }
    }
}

/// `None` if the file says nothing of them.
pub(super) fn dependencies(
    fields: &Values,
    file: &str,
) -> Result<Option<Vec<Dependency>>, Diagnostic> {
    let invalid = |message: &str| Diagnostic::new(message).at(Location::new(file, 0));
    let items = match fields.get("dependencies") {
        None | Some(Value::Null) => return Ok(None),
        Some(Value::Array(items)) => items,
        Some(_) => return Err(invalid("dependencies must be a list")),
    };
    let read = |item: &Value| {
        let dependency = Dependency {
            name: text(item.get("name")),
            alias: text(item.get("alias")),
            version: text(item.get("version")),
            repository: text(item.get("repository")),
        };
        let fits_alias = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_');
        if !item.is_object() {
            Err(invalid("each dependency must be a mapping"))
        } else if !dependency.alias.chars().all(fits_alias) {
            Err(invalid("an alias may hold only letters, digits, - and _"))
        } else {
            Ok(dependency)
        }
    };
    items.iter().map(read).collect::<Result<_, _>>().map(Some)
}

fn is_forbidden_in_name(c: char) -> bool {
    matches!(c, '/' | '\\') || c.is_control()
}

/// Helm takes a number where it wants a string.
fn text(value: Option<&Value>) -> String {
    match value {
        Some(Value::String(text)) => text.clone(),
        Some(other @ (Value::Number(_) | Value::Bool(_))) => other.to_string(),
        _ => String::new(),
    }
}
