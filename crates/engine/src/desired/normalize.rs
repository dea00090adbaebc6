//! Brings a built-in object to the form that the server would store, where the difference would
//! otherwise be refused, or be applied again for ever.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use manifest::GroupKind;
use serde_json::{Map, Value};

/// Groups without a dot are built in as well.
const BUILT_IN_GROUPS: [&str; 12] = [
    "admissionregistration.k8s.io",
    "certificates.k8s.io",
    "coordination.k8s.io",
    "discovery.k8s.io",
    "events.k8s.io",
    "flowcontrol.apiserver.k8s.io",
    "networking.k8s.io",
    "node.k8s.io",
    "rbac.authorization.k8s.io",
    "resource.k8s.io",
    "scheduling.k8s.io",
    "storage.k8s.io",
];
/// In these maps the keys are the user's, and a null is an empty string.
const STRING_MAPS: [&str; 7] = [
    "labels",
    "annotations",
    "data",
    "stringData",
    "matchLabels",
    "nodeSelector",
    "parameters",
];
/// Filled in by the cluster when empty. Owning the empty value would mean clearing them again.
const FILLED_IN: [&str; 5] = [
    "caBundle",
    "clusterIP",
    "nodeName",
    "volumeName",
    "nodePort",
];

pub fn is_built_in(kind: &GroupKind) -> bool {
    !kind.group.contains('.') || BUILT_IN_GROUPS.contains(&&*kind.group)
}

/// Fails with a cause that quotes no value.
pub fn normalize(object: &mut Map<String, Value>, kind: &GroupKind) -> Result<(), String> {
    object.shift_remove("status");
    if let Some(Value::Object(metadata)) = object.get_mut("metadata") {
        // An exported manifest carries these, and the server would take them as preconditions.
        for key in [
            "creationTimestamp",
            "managedFields",
            "resourceVersion",
            "uid",
            "generation",
        ] {
            metadata.shift_remove(key);
        }
    }
    if kind.is("apiextensions.k8s.io", "CustomResourceDefinition") {
        drop_placeholder_ca_bundle(object);
    }
    if !is_built_in(kind) {
        return Ok(());
    }
    // An empty list of rules must stay: it takes away what a role had.
    let rules = object
        .get("rules")
        .filter(|rules| rules.is_array())
        .cloned();
    drop_empty_fields(object);
    if object.contains_key("aggregationRule") {
        object.shift_remove("rules");
    } else if let Some(rules) = rules {
        object.entry("rules").or_insert(rules);
    }
    if kind.is("", "Secret") {
        fold_string_data(object)
    } else {
        Ok(())
    }
}

fn drop_empty_fields(fields: &mut Map<String, Value>) {
    fields.retain(|key, value| match value {
        Value::Null => false,
        Value::Object(map) if STRING_MAPS.contains(&key.as_str()) => {
            map.values_mut()
                .filter(|value| value.is_null())
                .for_each(|value| *value = "".into());
            true
        }
        Value::Object(map) => {
            drop_empty_fields(map);
            true
        }
        Value::Array(items) => {
            items
                .iter_mut()
                .filter_map(Value::as_object_mut)
                .for_each(drop_empty_fields);
            // A node selector requires its list of terms, even an empty one.
            !items.is_empty() || key == "nodeSelectorTerms"
        }
        scalar => !(FILLED_IN.contains(&key.as_str()) && (*scalar == "" || *scalar == 0)),
    });
}

/// Generated CRDs hold a stand-in such as `Cg==` until an injector fills the field.
fn drop_placeholder_ca_bundle(crd: &mut Map<String, Value>) {
    let config = crd
        .get_mut("spec")
        .and_then(|s| s.pointer_mut("/conversion/webhook/clientConfig"));
    let Some(Value::Object(config)) = config else {
        return;
    };
    let bundle = config
        .get("caBundle")
        .and_then(Value::as_str)
        .unwrap_or_default();
    let pem = BASE64_STANDARD
        .decode(bundle.replace(['\r', '\n'], ""))
        .unwrap_or_default();
    if !String::from_utf8_lossy(&pem).contains("BEGIN CERTIFICATE") {
        config.shift_remove("caBundle");
    }
}

/// The server never stores `stringData`, so a key removed from it would stay in `data`.
fn fold_string_data(secret: &mut Map<String, Value>) -> Result<(), String> {
    let mut data = Map::new();
    for field in ["data", "stringData"] {
        let entries = match secret.shift_remove(field) {
            None => continue,
            Some(Value::Object(entries)) => entries,
            Some(_) => return Err(format!("{field} must map keys to strings")),
        };
        for (key, value) in entries {
            let Value::String(text) = value else {
                return Err(format!(
                    "{field}.{key} is not a string; put its value in quotes"
                ));
            };
            if field == "stringData" {
                data.insert(key, BASE64_STANDARD.encode(text).into());
            } else if is_base64(&text) {
                data.insert(key, text.into());
            } else {
                return Err(format!(
                    "data.{key} is not base64; encode it, or use stringData"
                ));
            }
        }
    }
    if !data.is_empty() {
        secret.insert("data".to_owned(), data.into());
    }
    Ok(())
}

/// As lenient as the server: line breaks and stray bits in the last character pass.
fn is_base64(text: &str) -> bool {
    let text = text.replace(['\r', '\n'], "");
    let digits = text.trim_end_matches('=');
    text.len().is_multiple_of(4)
        && text.len() - digits.len() <= 2
        && digits
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"+/".contains(&byte))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn normalized(group: &str, kind: &str, mut object: Value) -> Result<Value, String> {
        normalize(
            object.as_object_mut().unwrap(),
            &GroupKind::new(group, kind),
        )?;
        Ok(object)
    }

    #[test]
    fn objects_take_the_form_that_the_server_stores() {
        let rbac = "rbac.authorization.k8s.io";
        for (group, kind, object, want) in [
            (
                "",
                "Secret",
                json!({"stringData": {"a": "x"}}),
                json!({"data": {"a": "eA=="}}),
            ),
            (
                "",
                "ConfigMap",
                json!({"data": {"a": null}}),
                json!({"data": {"a": ""}}),
            ),
            (
                "",
                "ServiceAccount",
                json!({"secrets": [], "status": {}}),
                json!({}),
            ),
            (
                "",
                "Service",
                json!({"spec": {"clusterIP": "", "x": null}}),
                json!({"spec": {}}),
            ),
            (rbac, "Role", json!({"rules": []}), json!({"rules": []})),
            (
                rbac,
                "ClusterRole",
                json!({"aggregationRule": {}, "rules": []}),
                json!({"aggregationRule": {}}),
            ),
            (
                "a.example",
                "Thing",
                json!({"a": [], "b": null}),
                json!({"a": [], "b": null}),
            ),
        ] {
            assert_eq!(normalized(group, kind, object), Ok(want), "{kind}");
        }
    }

    #[test]
    fn a_bad_secret_is_refused_by_key() {
        for (secret, want) in [
            (
                json!({"stringData": {"pin": 4711}}),
                "stringData.pin is not a string",
            ),
            (json!({"data": {"pin": "4711!"}}), "data.pin is not base64"),
            (json!({"data": "4711"}), "data must map"),
        ] {
            let cause = normalized("", "Secret", secret).unwrap_err();
            assert!(cause.contains(want) && !cause.contains("4711"), "{cause}");
        }
    }
}
