//! What a caller may choose about a build. The defaults are those of `kustomize build`, offline.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;

use crate::{Helm, ParseCache, Remote, Result};

#[derive(Clone, Default)]
pub struct Options {
    pub load_restrictor: LoadRestrictor,
    pub cache: ParseCache,
    pub edit_root: Option<RootEdit>,
    pub commands: Option<EditCommands>,
    /// The order of the output, unless the root has `sortOptions`.
    pub reorder: Reorder,
    /// As `buildMetadata: [managedByLabel]`.
    pub managed_by_label: bool,
    /// The tree's root is that of the file system: a file's path may start with `/`, and does in
    /// diagnostics.
    pub absolute_paths: bool,
    /// Without one, remote bases and files are refused.
    pub remote: Option<Arc<dyn Remote>>,
    /// Without one, `helmCharts` is refused.
    pub helm: Option<Arc<dyn Helm>>,
    pub decrypter: Option<Arc<dyn Decrypter>>,
}

/// Sees the local files of `secretGenerator` and `patches` before they are used.
pub trait Decrypter: Send + Sync {
    /// `None` if the file is not encrypted. What this returns never enters the [`ParseCache`].
    fn decrypt(&self, path: &str, content: &[u8], purpose: Purpose) -> Result<Option<Vec<u8>>>;
}

#[derive(Clone, Copy)]
pub enum Purpose<'a> {
    SecretValue { key: &'a str },
    SecretEnv,
    Patch,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum LoadRestrictor {
    /// A kustomization may name only files in or below its directory.
    #[default]
    RootOnly,
    /// It may name any file of the tree.
    None,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Reorder {
    /// Namespaces first, webhooks last.
    #[default]
    Legacy,
    /// The order of the input, as in Flux.
    None,
}

/// The changes that a Flux Kustomization makes to the root's file before it is built.
///
/// As in Flux, the root's file is then read leniently: a number may stand for a string, and an
/// unknown field is only a warning.
#[derive(Clone, Default)]
pub struct RootEdit {
    /// The directory has no kustomization file: act as if it had one with these resources.
    pub generated_resources: Option<Vec<String>>,
    pub namespace: Option<String>,
    pub name_prefix: Option<String>,
    pub name_suffix: Option<String>,
    pub patches: Vec<Value>,
    pub components: Vec<String>,
    pub images: Vec<Value>,
    pub build_metadata: Vec<String>,
    /// The text of each patch.
    pub patches_strategic_merge: Vec<String>,
    /// Each has a `target`, and a `patch` that is a list of operations or its text.
    pub patches_json6902: Vec<Value>,
}

/// What `kustomize edit` does to the root's file before it is built, as Argo CD runs it.
#[derive(Clone, Default)]
pub struct EditCommands {
    /// Where the user wrote them, for diagnostics.
    pub field: String,
    /// An empty one leaves the file's, here and in the next two.
    pub namespace: String,
    pub name_prefix: String,
    pub name_suffix: String,
    /// The arguments of `set image`.
    pub images: Vec<String>,
    pub replicas: Vec<(String, i64)>,
    pub labels: BTreeMap<String, String>,
    pub force_labels: bool,
    pub labels_without_selector: bool,
    pub labels_in_templates: bool,
    pub annotations: BTreeMap<String, String>,
    pub force_annotations: bool,
    pub patches: Vec<Value>,
    pub components: Vec<String>,
}
