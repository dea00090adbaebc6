//! The suffix that makes a generated object's name follow its content.

use manifest::Digest;
use manifest::go_json;
use manifest::yaml::{self, Node};
use serde_json::{Value, json};

use crate::resource::Resource;
use crate::resources::Resources;
use crate::{Result, fail};

pub fn append_hashes(resources: &mut Resources) -> Result<()> {
    resources.edit_all(|resource| {
        if !resource.history.needs_hash {
            return Ok(());
        }
        let name = format!("{}-{}", resource.id.name, hash(resource)?);
        resource.remember_id()?;
        resource.set_metadata("name", name.into())
    })
}

fn hash(resource: &Resource) -> Result<String> {
    let content = |key: &str| match resource.node.get(key) {
        None => Ok(Value::from("")),
        Some(Node::Scalar(scalar)) => Ok(scalar.text.as_str().into()),
        Some(Node::Seq(_)) => Ok(Value::Null),
        Some(map) => yaml::built_json(map).map_err(|error| resource.explain(error)),
    };
    // kustomize means to include the name, but always finds it empty.
    let mut input =
        json!({"kind": resource.id.kind.as_str(), "name": "", "data": content("data")?});
    let extra = match resource.id.kind.as_str() {
        "ConfigMap" => "binaryData",
        "Secret" => {
            input["type"] = content("type")?;
            "stringData"
        }
        _ => return fail("only a ConfigMap or a Secret can have a hash in its name"),
    };
    if let map @ Value::Object(_) = content(extra)? {
        input[extra] = map;
    }
    as_floats(&mut input);
    // Without vowels and their look-alikes, the suffix spells no words.
    let letter = |digit| match digit {
        '0' => 'g',
        '1' => 'h',
        '3' => 'k',
        'a' => 'm',
        'e' => 't',
        other => other,
    };
    Ok(Digest::of(go_json::compact(&input))
        .to_string()
        .chars()
        .take(10)
        .map(letter)
        .collect())
}

fn as_floats(value: &mut Value) {
    match value {
        Value::Number(number) => *value = number.as_f64().into(),
        Value::Array(items) => items.iter_mut().for_each(as_floats),
        Value::Object(map) => map.values_mut().for_each(as_floats),
        _ => {}
    }
}
