//! Patches and labels what Helm has rendered, before Helm stores or applies any of it.

use std::collections::BTreeMap;

use kustomize::{Options, Reorder, RootEdit};
use manifest::tree::MemoryTree;
use manifest::yaml::{self, Scalars};
use manifest::{Diagnostic, Object};
use serde_json::Value;

use super::line_breaks;
use crate::finish::{identify, set_all};

const FILE: &str = "rendered-chart.yaml";

#[derive(Clone, Default, PartialEq)]
pub struct Edits {
    pub post_renderers: Vec<PostRenderer>,
    /// Set on every object after the post-renderers, and not on its selectors or templates.
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
    pub hooks: Hooks,
}

/// One run of Kustomize. Each `Value` is an entry of the kustomization's list of that name.
#[derive(Clone, Default, PartialEq)]
pub struct PostRenderer {
    pub patches: Vec<Value>,
    pub images: Vec<Value>,
    pub patches_strategic_merge: Vec<Value>,
    pub patches_json6902: Vec<Value>,
}

/// How hooks go through the edits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Hooks {
    #[default]
    WithTheRest,
    /// In a run of their own, so that a hook may have the name of another object.
    Apart,
    Untouched,
}

/// The events at which the object is run. It is no hook if there are none.
pub fn hook_events(object: &Value) -> Vec<String> {
    let events = object["metadata"]["annotations"]["helm.sh/hook"].as_str();
    let events = events.into_iter().flat_map(|list| list.split(','));
    events.map(|event| event.trim().to_lowercase()).collect()
}

impl Edits {
    /// Whether only the owner's labels would be added.
    pub fn is_empty(&self) -> bool {
        self.post_renderers.is_empty() && self.labels.is_empty() && self.annotations.is_empty()
    }

    /// `plain` are the manifests of a render with no post-renderer, if one was needed.
    pub fn apply(
        &self,
        rendered: &[u8],
        plain: &[String],
        owner: &[(String, String)],
    ) -> Result<Vec<Object>, Diagnostic> {
        let mut objects = flatten(yaml::load_json(rendered, FILE, Scalars::Kustomize)?);
        line_breaks::restore(&mut objects, plain);
        let (hooks, rest): (Vec<Object>, Vec<Object>) = (objects.into_iter()).partition(|object| {
            self.hooks != Hooks::WithTheRest && !hook_events(&object.value).is_empty()
        });
        let mut edited = self.edit(rest, owner)?;
        edited.extend(match self.hooks {
            Hooks::Untouched => hooks,
            Hooks::WithTheRest | Hooks::Apart => self.edit(hooks, owner)?,
        });
        Ok(edited)
    }

    fn edit(
        &self,
        mut objects: Vec<Object>,
        owner: &[(String, String)],
    ) -> Result<Vec<Object>, Diagnostic> {
        for (index, post_renderer) in self.post_renderers.iter().enumerate() {
            if !objects.is_empty() {
                let about = |error: Diagnostic| {
                    Diagnostic::new(format!("post-renderer {} failed: {error}", index + 1))
                };
                objects = post_renderer.run(&objects).map_err(about)?;
            }
        }
        let mut labels = self.labels.clone();
        labels.extend(owner.iter().cloned());
        for object in &mut objects {
            identify(&object.value, &object.origin)?;
            let metadata = &mut object.value["metadata"];
            set_all(metadata, "labels", &labels);
            set_all(metadata, "annotations", &self.annotations);
        }
        Ok(objects)
    }
}

/// Replaces lists by their items.
pub fn flatten(documents: Vec<Object>) -> Vec<Object> {
    let mut objects = Vec::new();
    for Object { mut value, origin } in documents {
        let is_list = value["kind"]
            .as_str()
            .is_some_and(|kind| kind.ends_with("List"));
        let values = match value.get_mut("items").filter(|_| is_list) {
            Some(Value::Array(items)) => std::mem::take(items),
            Some(Value::Null) => Vec::new(),
            _ => vec![value],
        };
        let origin = &origin;
        objects.extend(values.into_iter().map(|value| Object {
            value,
            origin: origin.clone(),
        }));
    }
    objects
}

impl PostRenderer {
    fn run(&self, objects: &[Object]) -> Result<Vec<Object>, Diagnostic> {
        let documents: Vec<String> = objects
            .iter()
            .map(|object| yaml::to_string(&object.value))
            .collect();
        let tree = MemoryTree::from_files([(FILE, &*documents.join("---\n"))]);
        let options = Options {
            reorder: Reorder::None,
            edit_root: Some(RootEdit {
                generated_resources: Some(vec![FILE.to_owned()]),
                patches: self.patches.clone(),
                images: self.images.clone(),
                patches_strategic_merge: self
                    .patches_strategic_merge
                    .iter()
                    .map(Value::to_string)
                    .collect(),
                patches_json6902: self.patches_json6902.clone(),
                ..RootEdit::default()
            }),
            ..Options::default()
        };
        Ok(kustomize::build(&tree, "", &options)?.objects)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const RENDERED: &str = "
apiVersion: v1
kind: List
items:
- {apiVersion: v1, kind: ConfigMap, metadata: {name: plain}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: hook, annotations: {helm.sh/hook: pre-install}}}
";

    #[test]
    fn hooks_are_edited_unless_told_otherwise() {
        let patch = json!({
            "target": {"kind": "ConfigMap"},
            "patch": "- {op: add, path: /data, value: {a: b}}",
        });
        for (hooks, want) in [
            (Hooks::WithTheRest, [true, true]),
            (Hooks::Apart, [true, true]),
            (Hooks::Untouched, [true, false]),
        ] {
            let edits = Edits {
                post_renderers: vec![PostRenderer {
                    patches: vec![patch.clone()],
                    ..PostRenderer::default()
                }],
                labels: [("owner".into(), "forged".into())].into(),
                hooks,
                ..Edits::default()
            };
            let objects = edits
                .apply(RENDERED.as_bytes(), &[], &[("owner".into(), "us".into())])
                .unwrap();
            let edited = objects.iter().map(|Object { value, .. }| {
                value["data"]["a"] == "b" && value["metadata"]["labels"]["owner"] == "us"
            });
            assert_eq!(edited.collect::<Vec<_>>(), want, "{hooks:?}");
        }
    }
}
