//! Renders from trees held in memory.

mod argo;
mod argo_helm;
mod building;
mod read_set;
mod sops;
mod sops_formats;
mod substitution;

use std::sync::Arc;

use hawser_render::{Inputs, Recipe, Renderer, Rendering};
use manifest::tree::MemoryTree;
use manifest::{GroupKind, ObjectId};
use serde_json::Value;

fn inputs(tree: MemoryTree) -> Inputs {
    Inputs::of(Arc::new(tree))
}

fn files(files: &[(&str, &str)]) -> Inputs {
    inputs(MemoryTree::from_files(files.iter().copied()))
}

/// Adds a ConfigMap or a Secret, and returns its id.
fn add_config(inputs: &mut Inputs, kind: &str, data: &[(&str, &[u8])]) -> ObjectId {
    let id = ObjectId::new(GroupKind::new("", kind), "ns", "vars");
    let data = data
        .iter()
        .map(|(key, value)| (key.to_string(), value.to_vec()));
    inputs
        .configs
        .insert(id.clone(), Some(Arc::new(data.collect())));
    id
}

fn at(path: &str) -> Recipe {
    Recipe {
        path: path.into(),
        ..Default::default()
    }
}

fn config_map(name: &str) -> String {
    format!("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\n")
}

/// One line of 64 KiB that stands for 16 MiB.
fn aliased() -> String {
    format!("[&a {}{}]", "x".repeat(64 << 10), ", *a".repeat(256))
}

fn render(recipe: &Recipe, inputs: &Inputs) -> Rendering {
    Renderer::default().render(recipe, inputs)
}

#[track_caller]
fn values(rendering: &Rendering) -> Vec<Value> {
    let objects = rendering.result.clone().unwrap();
    objects.into_iter().map(|object| object.value).collect()
}

#[track_caller]
fn names(rendering: &Rendering) -> Vec<String> {
    let name = |value: &Value| value["metadata"]["name"].as_str().unwrap().to_owned();
    values(rendering).iter().map(name).collect()
}

#[track_caller]
fn error(rendering: &Rendering) -> String {
    rendering
        .result
        .as_ref()
        .err()
        .expect("the render succeeded")
        .to_string()
}

fn warnings(rendering: &Rendering) -> Vec<String> {
    rendering.warnings.iter().map(ToString::to_string).collect()
}
