//! The limits of YAML, Kustomize and a render.

use std::sync::Arc;

use manifest::tree::MemoryTree;
use manifest::yaml::{self, Scalars};
use manifest::{GroupKind, ObjectId};
use render::argo::{Application, Failure, Programs, evaluate_jsonnet};
use render::helm::{Chart, ChartFiles, Values};
use render::{Decryption, Inputs, Recipe, Renderer, Substitution};
use serde_json::json;

use super::{Case, MIB, Outcome, limit, outcome, runaway};

pub const REACHED_A_PROGRAM: &str = "a program would run";
const FILE_SIZE: &str = "file holds more than 128 MiB";
const TOTAL_SIZE: &str = "values come to more than 256 MiB";

#[rustfmt::skip]
pub const ALL: &[Case] = &[
    limit("YAML: 200 levels", 200, "deeper than 200", |n| load("[".repeat(n) + &"]".repeat(n))),
    limit("YAML: aliases add 32 MiB", 32, "aliases expand", |n| load(format!("- &a {}\n{}", "x".repeat(MIB - 32), "- *a\n".repeat(n)))),
    limit("YAML: a file's values come to 128 MiB", (128 * MIB - 32) / 33, FILE_SIZE, |n| load(ones(n))),
    runaway("YAML: 100 MiB of `1,`", 50 * MIB - 1, FILE_SIZE, |n| load(ones(n))),
    limit("Kustomize: 100 levels of overlays", 99, "deeper than 100", |n| {
        let overlay = |at| (format!("{}kustomization.yaml", "a/".repeat(at)), format!("resources: [{}]", if at < n { "a" } else { "" }));
        flux(tree((0..=n).map(overlay)), Recipe::default())
    }),
    limit("Kustomize: a pattern 100 deep", 99, "not a valid regular expression", |n| {
        kustomization(json!({"images": [{"name": format!("i{}", "*".repeat(n))}]}), object(0, "containers: [{image: i}]\n"))
    }),
    limit("Kustomize: 20,000 directories", 20_000, "20000 directories", |n| bases(n - 1, "resources: []".into())),
    limit("Kustomize: 512 MiB loaded", 511, "loads more than 512 MiB", |n| bases(n, format!("resources: [] #{}", "x".repeat(MIB - 15)))),
    limit("Kustomize: 200,000 objects", 200_000, "200000 objects", |n| kustomization(json!({}), objects(n, ""))),
    limit("Kustomize: 64 MiB copied", 64, "copies more than 64 MiB", |n| {
        let patch = json!([{"op": "add", "path": "/a", "value": "x".repeat(MIB - 32)}]).to_string();
        kustomization(json!({"patches": [{"patch": patch, "target": {"kind": "A"}}]}), objects(n, ""))
    }),
    runaway("Kustomize: 1 MiB of annotation on 10,000 objects", 10_000, TOTAL_SIZE, |n| {
        kustomization(json!({"commonAnnotations": {"a": "x".repeat(MIB)}}), objects(n, ""))
    }),
    runaway("Kustomize: replacements into 1,000 strings with aliases", 1000, "copies more than 64 MiB", |n| {
        let replacement = json!({"sourceValue": "v", "targets": [{"select": {"kind": "A"}, "fieldPaths": ["data.k"]}]});
        let data = format!("data: '{{k: v, l: {}}}'\n", aliases(&"x".repeat(1000), 4));
        kustomization(json!({"replacements": [replacement]}), objects(n, &data))
    }),
    limit("Render: a search of 500,000 files", 500_000, "more than 500000 files", |n| flux(many_files(n), Recipe::default())),
    limit("Render: a search of 100 levels", 100, "100 levels", |n| flux(tree([("a/".repeat(n) + "f", String::new())]), Recipe::default())),
    limit("Render: 40 symlinks", 40, "more than 40 symlinks", |n| {
        let mut tree = tree([(format!("{n}/a.yaml"), objects(1, ""))]);
        (0..n).for_each(|at| tree.add_symlink(&at.to_string(), &(at + 1).to_string()));
        flux(tree, Recipe { path: "0".into(), ..Recipe::default() })
    }),
    limit("Variables: 32 levels", 32, "nested more than 32", |n| substitute(1, &("${B:=".repeat(n) + "x" + &"}".repeat(n)), String::new())),
    limit("Variables: 32 MiB in one object", 32, "more than 32 MiB", |n| substitute(1, &"${A}".repeat(n), "x".repeat(MIB))),
    limit("Variables: 128 MiB in one unit", 128, "add more than 128 MiB", |n| substitute(n, "${A}", "x".repeat(MIB))),
    runaway("Variables: one with aliases in 1,000 objects", 1000, TOTAL_SIZE, |n| substitute(n, "${A}", aliases("1", 5))),
    runaway("Variables: 10 MiB of words, printed 190 deep", 5 * MIB, TOTAL_SIZE, |n| {
        substitute(1, &format!("{}'${{A}}{}'{}", "{k: ".repeat(190), " a".repeat(n), "}".repeat(190)), String::new())
    }),
    limit("SOPS: a file of 5 MiB", 5 * MIB, "5 MiB at most", |n| {
        let file = include_str!("../fuzz/sops/secret.env");
        decrypt(format!("{file}#{}", "x".repeat(n - file.len() - 1)))
    }),
    runaway("SOPS: 50,000 lines of lists in metadata", 50_000, "not a field of SOPS metadata", |n| {
        decrypt((0..n).map(|at| format!("sops_{at}{}=\n", "__list_255".repeat(7))).collect::<String>() + "sops_mac=ENC[")
    }),
    limit("Argo: a directory of 500,000 files", 499_999, "more than 500000 files", |n| application(many_files(n), false)),
    limit("Argo: 100 MiB of manifests", 100, "larger than 100 MiB", |n| {
        application(tree((0..n).map(|at| (format!("{at}.yaml"), format!("#{}", "x".repeat(MIB - 1))))), false)
    }),
    limit("Argo: all values come to 256 MiB", 256, TOTAL_SIZE, |n| {
        let file = |at| (format!("{at}.yaml"), object(at, &format!("data: {}\n", ones(MIB / 32 - 20))));
        application(tree((0..n).map(file)), false)
    }),
    runaway("Argo: 1,000 files with aliases", 1000, TOTAL_SIZE, |n| {
        application(tree((0..n).map(|at| (format!("{at}.yaml"), object(at, &format!("data: {}\n", aliases("1", 5)))))), false)
    }),
    runaway("Argo: 100 MiB of `1,` as JSON", 50 * MIB - 1, FILE_SIZE, |n| application(tree([("a.json".into(), ones(n))]), false)),
    limit("Argo: lists 16 deep", 16, "nest more than 16", |n| {
        application(tree([("a.yaml".into(), "{kind: List, items: [".repeat(n) + &"]}".repeat(n))]), false)
    }),
    limit("Jsonnet: 64 MiB of files", 64 * MIB, "larger than 64 MiB", |n| {
        let files = [("a.jsonnet".into(), "importstr 'b'".into()), ("b".into(), "x".repeat(n - 13))];
        application(tree(files), false).or_else(|error| if error.contains(REACHED_A_PROGRAM) { Ok(()) } else { Err(error) })
    }),
    runaway("Jsonnet: 2,000 frames", 0, "stack overflow", |_| application(tree([("a.jsonnet".into(), "local f(n) = 1 + f(n + 1); f(0)".into())]), true)),
    limit("Helm: a chart of 100 MiB", 100 * MIB, "larger than 100 MiB", |n| definitions(0, "", "x".repeat(n - METADATA.len()))),
    limit("Helm: 16 levels of charts", 15, "nest more than 16", |n| definitions(n, "", String::new())),
    runaway("Helm: ten aliases at each of 15 levels", 15, TOTAL_SIZE, |n| {
        let entries = String::from_iter((0..10).map(|at| format!("- {{name: a, alias: a{at}}}\n")));
        definitions(n, &format!("dependencies:\n{entries}"), String::new())
    }),
];

pub(super) const METADATA: &str = "name: a\nversion: 1.0.0\n";

fn ones(count: usize) -> String {
    format!("[{}1]", "1,".repeat(count - 1))
}

/// One line that stands for `item` ten to the power of `levels` times.
fn aliases(item: &str, levels: usize) -> String {
    let level = |at: usize| format!(", &a{} [{}]", at + 1, format!("*a{at},").repeat(10));
    format!("[&a0 {item}{}]", String::from_iter((0..levels).map(level)))
}

fn object(number: usize, more: &str) -> String {
    format!("apiVersion: v1\nkind: A\nmetadata: {{name: a{number}}}\n{more}")
}

fn objects(count: usize, more: &str) -> String {
    Vec::from_iter((0..count).map(|at| object(at, more))).join("---\n")
}

pub(super) fn tree(files: impl IntoIterator<Item = (String, String)>) -> MemoryTree {
    let mut tree = MemoryTree::default();
    for (path, content) in files {
        tree.add_file(&path, content.into_bytes());
    }
    tree
}

/// One in a hundred is a manifest.
fn many_files(count: usize) -> MemoryTree {
    tree((0..count).map(|at| match at % 100 {
        0 => (format!("{at}.yaml"), object(at, "")),
        _ => (at.to_string(), String::new()),
    }))
}

fn load(text: String) -> Outcome {
    outcome(yaml::load_json(text.as_bytes(), "a.yaml", Scalars::Kubectl))
}

fn flux(tree: MemoryTree, recipe: Recipe) -> Outcome {
    outcome(
        Renderer::default()
            .render(&recipe, &Inputs::of(Arc::new(tree)))
            .result,
    )
}

fn kustomization(mut fields: serde_json::Value, objects: String) -> Outcome {
    fields["resources"] = json!(["o"]);
    flux(
        tree([
            ("kustomization.yaml".into(), fields.to_string()),
            ("o".into(), objects),
        ]),
        Recipe::default(),
    )
}

fn bases(count: usize, base: String) -> Outcome {
    let root = json!({"resources": vec!["b"; count]}).to_string();
    flux(
        tree([
            ("kustomization.yaml".into(), root),
            ("b/kustomization.yaml".into(), base),
        ]),
        Recipe::default(),
    )
}

fn substitute(count: usize, field: &str, value: String) -> Outcome {
    let substitution = Some(Substitution {
        inline: [("A".into(), value)].into(),
        ..Default::default()
    });
    let files = [("a.yaml".into(), objects(count, &format!("data: {field}\n")))];
    flux(
        tree(files),
        Recipe {
            substitution,
            ..Recipe::default()
        },
    )
}

fn decrypt(file: String) -> Outcome {
    let files = [
        (
            "kustomization.yaml".into(),
            "secretGenerator: [{name: s, envs: [e]}]".into(),
        ),
        ("e".into(), file),
    ];
    let id = ObjectId::new(GroupKind::new("", "Secret"), "n", "s");
    let keys = [(
        "age.agekey".to_owned(),
        include_bytes!("../fuzz/sops/key.txt").to_vec(),
    )];
    let mut inputs = Inputs::of(Arc::new(tree(files)));
    inputs
        .configs
        .insert(id.clone(), Some(Arc::new(keys.into())));
    let decryption = Some(Decryption {
        secret: Some(id),
        ..Default::default()
    });
    outcome(
        Renderer::default()
            .render(
                &Recipe {
                    decryption,
                    ..Recipe::default()
                },
                &inputs,
            )
            .result,
    )
}

fn definitions(subcharts: usize, more: &str, file: String) -> Outcome {
    let chart = |at| {
        (
            "charts/a/".repeat(at) + "Chart.yaml",
            format!("{METADATA}{more}"),
        )
    };
    let tree = tree(
        (0..=subcharts)
            .map(chart)
            .chain([("crds/a.txt".into(), file)]),
    );
    let files = Chart::find(Arc::new(tree)).and_then(|chart| chart.files());
    outcome(files.and_then(|files| files.definitions(&Values::default())))
}

/// Renders the tree as an Application's source, up to where it would run a program.
pub fn application(tree: MemoryTree, evaluates_jsonnet: bool) -> Outcome {
    let application = Some(Application {
        name: "a".into(),
        instance: "a".into(),
        sources: vec![Default::default()],
        ..Application::default()
    });
    let mut inputs = Inputs::of(Arc::new(tree));
    inputs.programs = Some(Arc::new(InProcess { evaluates_jsonnet }));
    outcome(
        Renderer::default()
            .render(
                &Recipe {
                    application,
                    ..Recipe::default()
                },
                &inputs,
            )
            .result,
    )
}

struct InProcess {
    evaluates_jsonnet: bool,
}

impl Programs for InProcess {
    fn helm(&self, _: &ChartFiles, _: &str, _: &[String]) -> Result<Vec<u8>, Failure> {
        Err(Failure::Lasting(REACHED_A_PROGRAM.into()))
    }

    fn jsonnet(&self, request: Vec<u8>) -> Result<Vec<u8>, Failure> {
        match self.evaluates_jsonnet {
            true => evaluate_jsonnet(&request).map_err(|error| Failure::Lasting(error.to_string())),
            false => Err(Failure::Lasting(REACHED_A_PROGRAM.into())),
        }
    }

    fn recall(&self) -> Result<Option<Vec<u8>>, Failure> {
        Ok(None)
    }

    fn keep(&self, _: &[u8]) -> Result<(), Failure> {
        Ok(())
    }
}
