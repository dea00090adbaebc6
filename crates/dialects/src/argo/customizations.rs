//! Reads what argocd-cm says about kinds, from either spelling: a key for each kind and topic, or
//! the one key `resource.customizations` that holds them all.

use std::collections::BTreeMap;

use manifest::{GroupKind, yaml};
use serde_json::Value;

use super::glob;

const ALL_IN_ONE: &str = "resource.customizations";

/// What one key says about some kinds.
pub struct Customization {
    /// Where it stands in argocd-cm, for messages.
    pub key: String,
    /// `group/Kind`, or `Kind` for the core group. It may hold wildcards.
    pub kinds: String,
    pub text: String,
}

impl Customization {
    pub fn covers(&self, kind: &GroupKind) -> bool {
        self.kinds == "*/*" || glob::matches(&self.kinds, &name_of(kind))
    }

    pub fn document(&self) -> Result<Value, String> {
        document(&self.key, &self.text)
    }
}

pub fn name_of(kind: &GroupKind) -> String {
    match &*kind.group {
        "" => kind.kind.to_string(),
        group => format!("{group}/{}", kind.kind),
    }
}

/// The keys of the form `<prefix><group>_<Kind>`.
pub fn under(settings: &BTreeMap<String, String>, prefix: &str) -> Vec<Customization> {
    let read = |(key, text): (&String, &String)| {
        Some(Customization {
            kinds: match key.strip_prefix(prefix)? {
                "all" => "*/*".to_owned(),
                kinds => kinds.replacen('_', "/", 1),
            },
            key: key.clone(),
            text: text.clone(),
        })
    };
    settings.iter().filter_map(read).collect()
}

/// The entries on `topic`, which the all-in-one key calls `field`. A kind's own key wins.
pub fn on(
    settings: &BTreeMap<String, String>,
    topic: &str,
    field: &str,
) -> Result<Vec<Customization>, String> {
    let mut found = under(settings, &format!("{ALL_IN_ONE}.{topic}."));
    let all = document(ALL_IN_ONE, settings.get(ALL_IN_ONE).map_or("", |it| it))?;
    for (kinds, entry) in all.as_object().into_iter().flatten() {
        if let Some(text) = entry[field].as_str()
            && found.iter().all(|known| known.kinds != *kinds)
        {
            found.push(Customization {
                key: format!("{ALL_IN_ONE} ({kinds})"),
                kinds: kinds.clone(),
                text: text.to_owned(),
            });
        }
    }
    found.retain(|entry| !entry.text.trim().is_empty());
    Ok(found)
}

fn document(key: &str, text: &str) -> Result<Value, String> {
    let documents = yaml::load_json_leniently(text.as_bytes(), key);
    let first = documents.map_err(|error| format!("argocd-cm: {error}"))?;
    match first.into_iter().next().map(|object| object.value) {
        Some(map @ Value::Object(_)) => Ok(map),
        Some(_) => Err(format!("argocd-cm: {key} must hold a YAML map")),
        None => Ok(Value::Object(Default::default())),
    }
}
