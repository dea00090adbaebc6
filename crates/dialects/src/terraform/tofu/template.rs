//! The placeholders of a Terraform, such as `${{ .network.id }}`.
//!
//! tofu-controller runs Go's templates. We read a chain of names, and refuse any other action.

use engine::terraform::Piece;
use serde_json::{Map, Value};

enum Part<'a> {
    Literal(&'a str),
    /// Never empty.
    Path(Vec<&'a str>),
}

fn parse(mut text: &str) -> Result<Vec<Part<'_>>, String> {
    let mut parts = Vec::new();
    while let Some((before, rest)) = text.split_once("${{") {
        let (action, after) = rest.split_once("}}").ok_or("a '${{' is not closed")?;
        let is_name =
            |name: &&str| !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || c == '_');
        let names = action.trim().strip_prefix('.');
        let path = names.map(|names| Vec::from_iter(names.split('.')));
        let path = path.filter(|path| path.iter().all(is_name)).ok_or_else(|| {
            format!("hawser does not support '${{{{{action}}}}}'; write names only, as in ${{{{ .name }}}}")
        })?;
        parts.extend([Part::Literal(before), Part::Path(path)]);
        text = after;
    }
    parts.push(Part::Literal(text));
    Ok(parts)
}

pub type LookUp<'a> = dyn Fn(&[&str]) -> Result<String, &'static str> + 'a;

/// Works on each string by itself, so that no value can change the structure around it. The API
/// server has limited the depth.
pub fn expand(value: &Value, look_up: &LookUp<'_>) -> Result<Value, String> {
    let fill = |text: &str| -> Result<String, String> {
        let parts = parse(text)?.into_iter().map(|part| match part {
            Part::Literal(text) => Ok(text.to_owned()),
            Part::Path(path) => look_up(&path)
                .map_err(|cause| format!("cannot fill in .{}: {cause}", path.join("."))),
        });
        parts.collect()
    };
    Ok(match value {
        Value::String(text) => fill(text)?.into(),
        Value::Array(items) => {
            let items = items.iter().map(|item| expand(item, look_up));
            items.collect::<Result<Vec<_>, _>>()?.into()
        }
        Value::Object(fields) => {
            let fields =
                (fields.iter()).map(|(key, value)| Ok((fill(key)?, expand(value, look_up)?)));
            fields.collect::<Result<Map<_, _>, String>>()?.into()
        }
        scalar => scalar.clone(),
    })
}

/// A health check's target, whose names are keys of the output Secret.
pub fn over_outputs(text: &str) -> Result<Vec<Piece>, String> {
    let piece = |part| match part {
        Part::Literal(text) => Ok(Piece::Literal(text.to_owned())),
        Part::Path(path) if path.len() == 1 => Ok(Piece::Output(path[0].to_owned())),
        Part::Path(path) => Err(format!(
            ".{} is no key of the output Secret",
            path.join(".")
        )),
    };
    parse(text)?.into_iter().map(piece).collect()
}
