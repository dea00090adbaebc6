//! Patches and labels what Helm has rendered, before Helm stores or applies any of it.

use std::collections::BTreeMap;

use kustomize::{Options, Reorder, RootEdit};
use manifest::size::Tally;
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
        let documents = yaml::load_json(rendered, FILE, Scalars::Kustomize)?;
        let mut objects = flatten(Tally::default().admit(documents)?)?;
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
                // A patch can make a list of an object.
                objects = (post_renderer.run(&objects).and_then(flatten)).map_err(about)?;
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

/// The objects that Helm would apply. To Helm, any document with null `items` is an empty list.
pub fn flatten(documents: Vec<Object>) -> Result<Vec<Object>, Diagnostic> {
    crate::lists::open(documents, |_| true)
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
    fn no_object_stays_hidden_among_items() {
        let map = |name: &str| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}});
        let around = |items: Value| {
            let mut list = map("list");
            list["items"] = items;
            list
        };
        let names = |edits: &Edits, document: Value| {
            let objects = edits.apply(document.to_string().as_bytes(), &[], &[]);
            let name = |it: Object| it.value["metadata"]["name"].clone();
            (objects.map(|all| Value::from_iter(all.into_iter().map(name))))
                .map_err(|error| error.to_string())
        };
        let plain = Edits::default();
        let mixed = json!([
            map("a"),
            around(json!([map("b"), around(Value::Null)])),
            map("c")
        ]);
        assert_eq!(names(&plain, around(mixed)), Ok(json!(["a", "b", "c"])));

        let nested = |depth: usize| (0..depth).fold(map("a"), |inner, _| around(json!([inner])));
        assert_eq!(names(&plain, nested(16)), Ok(json!(["a"])));
        assert!(names(&plain, nested(17)).unwrap_err().contains("16 deep"));

        let patch = json!([{"op": "add", "path": "/items", "value": [map("added")]}]);
        let patching = Edits {
            post_renderers: vec![PostRenderer {
                patches: vec![json!({"target": {"kind": "ConfigMap"}, "patch": patch.to_string()})],
                ..PostRenderer::default()
            }],
            ..Edits::default()
        };
        assert_eq!(names(&patching, map("a")), Ok(json!(["added"])));
    }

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
