//! What the library promises beyond the bytes of `kustomize build`.

use std::sync::{Arc, Mutex};

use hawser_kustomize::{LoadRestrictor, Options, RootEdit, build};
use manifest::tree::{Entry, MemoryTree};
use manifest::{Diagnostic, Digest, Tree};
use serde_json::{Value, json};

const WEB: &str = "# the shop\napiVersion: apps/v1\nkind: Deployment\nmetadata: {name: web}\n\
    spec: {template: {spec: {containers: [{name: a, image: nginx}]}}}\n";

fn values(tree: &dyn Tree, directory: &str, options: &Options) -> Result<Vec<Value>, String> {
    let built = build(tree, directory, options).map_err(|error| error.to_string())?;
    Ok(built
        .objects
        .into_iter()
        .map(|object| object.value)
        .collect())
}

fn root(kustomization: &str) -> MemoryTree {
    MemoryTree::from_files([("kustomization.yaml", kustomization), ("web.yaml", WEB)])
}

fn edited(edit: RootEdit) -> Options {
    Options {
        edit_root: Some(edit),
        ..Options::default()
    }
}

#[test]
fn objects_know_their_document_or_generator() {
    let tree = root("resources: [web.yaml]\nconfigMapGenerator:\n- name: a\n");
    let objects = build(&tree, "", &Options::default()).unwrap().objects;
    let origins: Vec<String> = objects
        .iter()
        .map(|object| object.origin.to_string())
        .collect();
    assert_eq!(origins, ["kustomization.yaml:3", "web.yaml:2"]);
}

#[test]
fn yaml_3_a_patch_changes_the_anchor_and_not_its_alias() {
    let deployment = |containers: &str| WEB.replace("[{name: a, image: nginx}]", containers);
    let tree = MemoryTree::from_files([
        (
            "kustomization.yaml",
            "resources: [web.yaml]\npatches: [{path: patch.yaml}]",
        ),
        (
            "web.yaml",
            &deployment("[&first {name: a, image: old}, {<<: *first, name: b}]"),
        ),
        ("patch.yaml", &deployment("[{name: a, image: new}]")),
    ]);
    let objects = values(&tree, "", &Options::default()).unwrap();
    let want = json!([{"name": "a", "image": "new"}, {"name": "b", "image": "old"}]);
    assert_eq!(objects[0]["spec"]["template"]["spec"]["containers"], want);
}

#[test]
fn a_flux_kustomization_edits_the_root_file() {
    let tree = root(
        "resources: [web.yaml]\nnamePrefix: old-\nnameSuffix: -s\ntypo: 1\nimages: [{name: nginx, newName: proxy, newTag: 1}]",
    );
    let add = |path: &str| json!([{"op": "add", "path": path, "value": 1}]);
    let mut edit = RootEdit {
        namespace: Some("shop".into()),
        name_prefix: Some("new-".into()),
        images: vec![json!({"name": "nginx", "newTag": "2"})],
        patches: vec![json!({"target": {"kind": "Deployment"}, "patch": add("/a").to_string()})],
        patches_json6902: vec![json!({"target": {"name": "web"}, "patch": add("/b")})],
        patches_strategic_merge: vec![json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "c": 1}).to_string()],
        ..RootEdit::default()
    };
    let built = build(&tree, "", &edited(edit.clone())).unwrap();
    let want = json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "a": 1, "b": 1, "c": 1,
        "metadata": {"name": "new-web-s", "namespace": "shop"},
        "spec": {"template": {"spec": {"containers": [{"name": "a", "image": "proxy:2"}]}}},
    });
    assert_eq!(built.objects[0].value, want);
    assert!(
        built.warnings[0]
            .to_string()
            .starts_with("kustomization.yaml:4: unknown field 'typo'")
    );

    edit.patches
        .push(json!({"target": {}, "patch": add("/x/y").to_string()}));
    assert_eq!(
        values(&tree, "", &edited(edit)).unwrap_err(),
        "spec.patches[1]: Deployment/web: cannot add /x/y: 'x' does not exist"
    );
}

#[test]
fn a_directory_without_a_file_builds_from_a_given_list() {
    let tree = MemoryTree::from_files([("app/web.yaml", WEB)]);
    for list in [vec![], vec!["web.yaml".to_owned()]] {
        let options = edited(RootEdit {
            generated_resources: Some(list.clone()),
            ..RootEdit::default()
        });
        assert_eq!(values(&tree, "app", &options).unwrap().len(), list.len());
    }
}

/// Notes each file that is read.
struct Watched(MemoryTree, Mutex<Vec<String>>);

impl Tree for Watched {
    fn entry(&self, path: &str) -> Result<Option<Entry>, Diagnostic> {
        self.0.entry(path)
    }

    fn read(&self, path: &str) -> Result<Arc<[u8]>, Diagnostic> {
        self.1.lock().unwrap().push(path.to_owned());
        self.0.read(path)
    }

    fn list(&self, path: &str) -> Result<Vec<(String, Entry)>, Diagnostic> {
        panic!("'{path}' is listed, though no build depends on a listing")
    }

    fn content_id(&self, path: &str) -> Result<Digest, Diagnostic> {
        self.0.content_id(path)
    }
}

#[test]
fn a_shared_base_is_parsed_once_and_never_changed() {
    let files = MemoryTree::from_files([
        ("base/kustomization.yaml", "resources: [web.yaml]"),
        ("base/web.yaml", WEB),
        (
            "a/kustomization.yaml",
            "resources: [../base]\nimages: [{name: nginx, newTag: a}]",
        ),
        ("b/kustomization.yaml", "resources: [../base]"),
    ]);
    let (tree, options) = (Watched(files, Mutex::default()), Options::default());
    values(&tree, "a", &options).unwrap();
    tree.1.lock().unwrap().clear();
    assert_eq!(
        values(&tree, "b", &options),
        values(&tree.0, "base", &Options::default())
    );
    assert_eq!(*tree.1.lock().unwrap(), ["b/kustomization.yaml"]);
}

#[test]
fn bad_kustomizations_are_refused_with_their_place_and_cause() {
    let copy = |index| json!({"op": "copy", "from": "/spec", "path": format!("/spec/{index}x")});
    let doubling = json!({"resources": ["web.yaml"], "patches": [{"target": {}, "patch": Value::from_iter((0..60).map(copy)).to_string()}]});
    for (text, want) in [
        (
            "resorces: []",
            "kustomization.yaml:1: unknown field 'resorces'; did you mean 'resources'?",
        ),
        (
            "images:\n- newTag: 1.2",
            "kustomization.yaml:2: newTag: expected a string, found a number",
        ),
        (
            "resources: [gone.yaml]",
            "kustomization.yaml:1: 'gone.yaml' does not exist",
        ),
        (
            "resources: [../up.yaml]",
            "'../up.yaml' leads out of the source",
        ),
        (
            "resources: [/web.yaml]",
            "'/web.yaml' leads out of the source",
        ),
        (
            "resources: [escape]",
            "leads out of the source through a symlink",
        ),
        ("resources: [.]", "makes a cycle"),
        (
            "resources: [web.yaml, web.yaml]",
            "Deployment/web: another object has this identity",
        ),
        (
            "resources: ['https://me:hunter2@example.com/a/b']",
            "remote bases are turned off",
        ),
        (
            "secretGenerator: [{name: a, literals: [hunter2]}]",
            "the form KEY=VALUE",
        ),
        (
            "transformers: ['{apiVersion: x/v1, kind: Exec, metadata: {name: a}}']",
            "the plugin x/v1 Exec is not supported",
        ),
        (&doubling.to_string(), "the build copies more than 64 MiB"),
    ] {
        let mut tree = root(text);
        tree.add_symlink("escape", "../..");
        let options = Options {
            load_restrictor: LoadRestrictor::None,
            ..Options::default()
        };
        let error = values(&tree, "", &options).unwrap_err();
        assert!(
            error.contains(want) && !error.contains("hunter2"),
            "{error}"
        );
    }
}

#[test]
fn runaway_overlays_are_refused() {
    for (levels, entries, want) in [
        (40, 2, "more than 20000 directories"),
        (150, 1, "deeper than 100"),
    ] {
        let mut tree = MemoryTree::default();
        for level in 0..=levels {
            let bases = vec![format!("../{}", level + 1); if level < levels { entries } else { 0 }];
            tree.add_file(
                &format!("{level}/kustomization.yaml"),
                json!({"resources": bases}).to_string().into_bytes(),
            );
        }
        assert!(
            values(&tree, "0", &Options::default())
                .unwrap_err()
                .contains(want)
        );
    }
}

#[test]
fn a_deeply_nested_pattern_is_refused() {
    let with_stars = |count| {
        let images = format!(
            "resources: [o]\nimages: [{{name: 'i{}', newTag: t}}]",
            "*".repeat(count)
        );
        let pod = "{kind: Pod, metadata: {name: a}, spec: {containers: [{image: i}]}}";
        values(
            &MemoryTree::from_files([("kustomization.yaml", &*images), ("o", pod)]),
            "",
            &Options::default(),
        )
    };
    assert!(with_stars(90).is_ok());
    assert!(
        with_stars(245)
            .unwrap_err()
            .contains("not a valid regular expression")
    );
}
