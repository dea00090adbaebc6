//! Fills a set's templates with parameters, in either of the two syntaxes.

mod functions;
mod go;
mod rewrite;
#[cfg(test)]
mod tests;
mod values;

use std::cell::Cell;

use serde_json::{Map, Value};

pub use functions::normalize;

/// What one text may render to.
const MAX_TEXT: usize = 1 << 20;
/// What all the texts of one set may render to.
const MAX_OUTPUT: usize = 128 << 20;
const TOO_LONG: &str = "the result is longer than 1 MiB";

/// For `{{name}}`, strings under dotted names. For Go templates, any values.
pub type Params = Map<String, Value>;

/// Serves one run of a set's generators, and keeps the limits of that run.
pub struct Templates {
    go: Option<go::Interpreter>,
    output: Cell<usize>,
}

/// The templates with one set of parameters.
pub struct Scope<'a> {
    templates: &'a Templates,
    params: &'a Params,
    go: Option<(&'a go::Interpreter, values::Data)>,
}

impl Templates {
    pub fn new(is_go: bool, options: &[String]) -> Result<Self, String> {
        Ok(Self {
            go: is_go.then(|| go::Interpreter::new(options)).transpose()?,
            output: Cell::new(0),
        })
    }

    pub fn is_go(&self) -> bool {
        self.go.is_some()
    }

    pub fn with<'a>(&'a self, params: &'a Params) -> Scope<'a> {
        Scope {
            templates: self,
            params,
            go: (self.go.as_ref()).map(|go| (go, values::Data::of(params))),
        }
    }
}

impl Scope<'_> {
    pub fn text(&self, template: &str) -> Result<String, String> {
        self.render(template, false)
    }

    /// Leaves a template as it is if it names a parameter that a later generator may give.
    pub fn text_if_known(&self, template: &str) -> Result<String, String> {
        self.render(template, true)
    }

    /// Renders each string and each key. A field that is null is dropped.
    pub fn value(&self, template: &Value) -> Result<Value, String> {
        Ok(match template {
            Value::String(text) => self.text(text)?.into(),
            Value::Array(items) => (items.iter().map(|item| self.value(item)))
                .collect::<Result<Vec<_>, _>>()?
                .into(),
            Value::Object(fields) => (fields.iter().filter(|(_, field)| !field.is_null()))
                .map(|(key, field)| Ok((self.text(key)?, self.value(field)?)))
                .collect::<Result<Params, String>>()?
                .into(),
            other => other.clone(),
        })
    }

    fn render(&self, template: &str, may_wait: bool) -> Result<String, String> {
        let rendered = match &self.go {
            _ if !template.contains("{{") => Ok(template.to_owned()),
            Some((go, data)) => go.render(template, data, may_wait),
            None => substitute(template, self.params),
        };
        let rendered = rendered.map_err(|cause| format!("in {}: {cause}", excerpt(template)))?;
        let output = &self.templates.output;
        output.set(output.get() + rendered.len());
        match output.get() > MAX_OUTPUT {
            true => Err("the templates render to more than 128 MiB in all".to_owned()),
            false => Ok(rendered),
        }
    }
}

/// A name that is no parameter stays, braces and all: it may be meant for Helm.
fn substitute(template: &str, params: &Params) -> Result<String, String> {
    let has_pair =
        |line: &str| (line.split_once("{{")).is_some_and(|(_, rest)| rest.contains("}}"));
    if !template.lines().any(has_pair) {
        return Ok(template.to_owned());
    }
    let (mut rendered, mut rest) = (String::new(), template);
    while let Some((before, after)) = rest.split_once("{{") {
        let (name, after) = after.split_once("}}").ok_or("a {{ is not closed")?;
        rendered.push_str(before);
        match params.get(name.trim()).and_then(Value::as_str) {
            Some(value) if !name.trim().is_empty() => rendered.push_str(value),
            _ => rendered.extend(["{{", name, "}}"]),
        }
        if rendered.len() > MAX_TEXT {
            return Err(TOO_LONG.to_owned());
        }
        rest = after;
    }
    Ok(rendered + rest)
}

fn excerpt(template: &str) -> String {
    match template.char_indices().nth(80) {
        Some((end, _)) => format!("{:?}...", &template[..end]),
        None => format!("{template:?}"),
    }
}

/// A value as Go's `%v` prints it.
pub fn plain_text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        other => values::show(&values::from_json(other)),
    }
}

/// The first document of some YAML or JSON, or null.
pub fn read_yaml(text: &[u8], file: &str) -> Result<Value, String> {
    let documents = manifest::yaml::load_json_leniently(text, file);
    let first = documents
        .map_err(|error| error.to_string())?
        .into_iter()
        .next();
    Ok(first.map(|document| document.value).unwrap_or_default())
}
