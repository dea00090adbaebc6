//! What we keep of a state, as `state pull` prints it: its outputs and the names of its resources.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Resource;
use super::secrets::Secrets;

const MAX_RESOURCES: usize = 1000;
/// The status must stay small enough to store.
const MAX_SHOWN: usize = 256 << 10;

/// It has no `Debug`, because it holds secrets.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Output {
    pub value: Value,
    #[serde(rename = "type", default)]
    pub kind: Value,
    #[serde(default)]
    pub sensitive: bool,
}

#[derive(Default)]
pub struct Contents {
    pub outputs: BTreeMap<String, Output>,
    /// The outputs as the status may have them.
    pub shown: BTreeMap<String, Option<Value>>,
    pub resources: Vec<Resource>,
    pub secrets: Secrets,
}

impl Contents {
    /// `given` are the secret inputs, which a module may put in an output that it does not mark.
    pub fn read(json: &[u8], given: &Secrets) -> Result<Self, String> {
        let mut contents = Self::default();
        if json.trim_ascii().is_empty() {
            return Ok(contents);
        }
        let unreadable = || "the program has shown the state in a form that hawser cannot read";
        let mut state: Value = serde_json::from_slice(json).map_err(|_| unreadable())?;
        if state["version"] != 4 {
            return Err(unreadable().to_owned());
        }
        let outputs: Option<_> =
            serde_json::from_value(state["outputs"].take()).map_err(|_| unreadable())?;
        contents.outputs = outputs.unwrap_or_default();
        let mut room = MAX_SHOWN;
        for (name, output) in &contents.outputs {
            let text = output.value.to_string();
            let is_shown =
                !output.sensitive && text.len() <= room && given.mask_distinctive(&text) == text;
            room -= if is_shown { text.len() } else { 0 };
            let shown = is_shown.then(|| output.value.clone());
            contents.shown.insert(name.clone(), shown);
            if output.sensitive {
                contents.secrets.add_leaves(&output.value);
            }
        }
        let resources = state["resources"].as_array().into_iter().flatten();
        for resource in resources.filter(|resource| resource["mode"] == "managed") {
            for instance in resource["instances"].as_array().into_iter().flatten() {
                contents.add(resource, instance, given);
            }
        }
        Ok(contents)
    }

    pub fn is_empty(&self) -> bool {
        self.resources.is_empty() && self.outputs.is_empty()
    }

    fn add(&mut self, resource: &Value, instance: &Value, given: &Secrets) {
        let attributes = &instance["attributes"];
        let mut sensitive = Secrets::default();
        for path in instance["sensitive_attributes"]
            .as_array()
            .into_iter()
            .flatten()
        {
            let steps = path.as_array().into_iter().flatten();
            sensitive.add_leaves(steps.fold(attributes, |value, step| match &step["value"] {
                // An attribute of any type is stored with that type beside it.
                Value::String(name) if value[name].is_null() => &value["value"][name],
                Value::String(name) => &value[name],
                index => match (&index["value"], index["value"].as_u64()) {
                    (Value::String(key), _) => &value[key],
                    (_, Some(number)) => &value[number as usize],
                    _ => value,
                },
            }));
        }
        self.secrets.extend(&sensitive);
        if self.resources.len() == MAX_RESOURCES {
            return;
        }
        let text = |field: &str| resource[field].as_str().unwrap_or_default();
        let module = resource["module"]
            .as_str()
            .map(|module| format!("{module}."));
        let key = Some(&instance["index_key"]).filter(|key| !key.is_null());
        let key = key.map(|key| format!("[{key}]")).unwrap_or_default();
        let (kind, name) = (text("type"), text("name"));
        let address = format!("{}{kind}.{name}{key}", module.unwrap_or_default());
        let id = attributes["arn"].as_str().or(attributes["id"].as_str());
        let is_harmless = |id: &&str| {
            id.len() <= 300 && sensitive.mask(id) == *id && given.mask_distinctive(id) == *id
        };
        self.resources.push(Resource {
            address: given.mask_address(&address),
            kind: kind.to_owned(),
            name: name.to_owned(),
            id: id.filter(is_harmless).unwrap_or_default().to_owned(),
        });
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn nothing_sensitive_is_shown() {
        let instance = json!({
            "index_key": "a",
            "attributes": {"id": "key-0123"},
            "sensitive_attributes": [[{"type": "get_attr", "value": "id"}]],
        });
        let state = json!({
            "version": 4,
            "outputs": {
                "open": {"value": [1], "type": ["list", "number"]},
                "marked": {"value": "swordfish", "type": "string", "sensitive": true},
                "unmarked": {"value": "db://hunter22@host", "type": "string"},
            },
            "resources": [
                {"mode": "data", "type": "t", "name": "d", "instances": [{}]},
                {"mode": "managed", "module": "module.m", "type": "t", "name": "n", "instances": [instance]},
            ],
        });
        let mut given = Secrets::default();
        given.add("hunter22");
        let contents = Contents::read(state.to_string().as_bytes(), &given).unwrap();
        let shown = json!({"marked": null, "open": [1], "unmarked": null});
        assert_eq!(json!(contents.shown), shown);
        let resources =
            json!([{"address": "module.m.t.n[\"a\"]", "kind": "t", "name": "n", "id": ""}]);
        assert_eq!(json!(contents.resources), resources);
        assert_eq!(contents.secrets.mask("swordfish key-0123"), "*** ***");
        assert!(Contents::read(b"\n", &given).unwrap().is_empty());
        assert!(Contents::read(b"[]", &given).is_err());
    }
}
