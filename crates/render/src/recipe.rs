//! What to render: everything in a unit's spec that can change its objects.

use std::collections::BTreeMap;

use manifest::ObjectId;
use serde_json::Value;

#[derive(Clone, PartialEq, Default)]
pub struct Recipe {
    /// The directory to build, from the root of the source, as the user wrote it.
    pub path: String,
    pub overlay: Overlay,
    pub decryption: Option<Decryption>,
    pub substitution: Option<Substitution>,
    /// Set on every object last of all, and not on its selectors or templates.
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
    /// Takes the place of all other fields.
    pub application: Option<crate::argo::Application>,
}

/// Edits to the directory's kustomization file. Each `Value` is an entry of the list of that name.
#[derive(Clone, PartialEq, Default)]
pub struct Overlay {
    pub namespace: Option<String>,
    pub name_prefix: Option<String>,
    pub name_suffix: Option<String>,
    pub patches: Vec<Value>,
    pub images: Vec<Value>,
    pub components: Vec<String>,
    pub ignore_missing_components: bool,
    pub build_metadata: Vec<String>,
    pub patches_strategic_merge: Vec<Value>,
    pub patches_json6902: Vec<Value>,
}

/// Turns on the decryption of what SOPS encrypted.
#[derive(Clone, PartialEq, Default)]
pub struct Decryption {
    /// The Secret that holds the keys.
    pub secret: Option<ObjectId>,
    /// The Secret is not the unit's own, and its other credentials are not for the unit.
    pub age_only: bool,
    /// A MAC that does not match is a warning, not an error.
    pub tolerate_bad_mac: bool,
}

#[derive(Clone, PartialEq, Default)]
pub struct Substitution {
    /// Wins over `from`.
    pub inline: BTreeMap<String, String>,
    /// A later one wins.
    pub from: Vec<VariablesFrom>,
    /// Whether an unset variable with no default is an error, or only a warning.
    pub strict: bool,
    /// Expands placeholders even when there is no variable at all.
    pub always: bool,
    /// The label or annotation whose value `disabled` exempts an object.
    pub opt_out_key: String,
}

/// A ConfigMap or Secret whose keys are variables.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct VariablesFrom {
    pub id: ObjectId,
    pub optional: bool,
}

impl Recipe {
    /// The ConfigMaps and Secrets that a render may ask for, each once.
    pub fn references(&self) -> Vec<ObjectId> {
        let sources = self.substitution.iter().flat_map(|all| &all.from);
        let mut ids: Vec<ObjectId> = sources.map(|source| source.id.clone()).collect();
        ids.extend(self.decryption.as_ref().and_then(|how| how.secret.clone()));
        ids.sort();
        ids.dedup();
        ids
    }
}
