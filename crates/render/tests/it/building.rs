use hawser_render::{Overlay, Recipe};
use manifest::tree::MemoryTree;
use serde_json::json;

use crate::{at, config_map, error, files, inputs, names, render, values, warnings};

#[test]
fn a_path_is_cleaned_and_must_be_a_directory_of_the_source() {
    let mut tree = MemoryTree::from_files([("apps/a.yaml", &*config_map("a"))]);
    tree.add_symlink("alias", "apps");
    tree.add_symlink("outside", "../apps");
    let inputs = inputs(tree);
    for path in [
        "",
        ".",
        "./",
        "/",
        "apps",
        "./apps/",
        "/apps",
        "x/..//apps/.",
        "alias",
    ] {
        assert_eq!(names(&render(&at(path), &inputs)), ["a"], "{path}");
    }
    for (path, complaint) in [
        ("app", "path not found"),
        ("apps/a.yaml", "is a file"),
        ("../apps", "leads out of the source"),
        ("outside", "leads out of the source"),
    ] {
        let rendering = render(&at(path), &inputs);
        assert!(error(&rendering).contains(complaint), "{path}");
        assert!(rendering.path_not_found);
    }
}

#[test]
fn without_a_kustomization_file_every_yaml_file_is_taken() {
    let inputs = files(&[
        ("p/.hidden/a.yml", &config_map("a")),
        ("p/b.yaml", &config_map("b")),
        ("p/comments.yaml", "# nothing\n---\n"),
        ("p/github.com/x/c.yaml", &config_map("c")),
        ("p/own/kustomization.yaml", "resources: [d.yaml]"),
        ("p/own/d.yaml", &config_map("d")),
        ("p/own/unlisted.yaml", "{{ not yaml"),
        ("p/e.json", "{}"),
        ("p/f.YAML", "{{"),
        (
            "p/Kptfile",
            "apiVersion: kpt.dev/v1\nkind: Kptfile\nmetadata: {name: p}",
        ),
        ("empty/README.md", "hello"),
    ]);
    assert_eq!(names(&render(&at("p"), &inputs)), ["a", "b", "c", "d"]);
    assert!(names(&render(&at("empty"), &inputs)).is_empty());
}

#[test]
fn a_yaml_file_that_is_no_object_fails_the_build_by_name() {
    for text in ["replicas: 3\n", "a: [\n", "kind: A\nmetadata: {name: a}\n"] {
        let rendering = render(
            &at(""),
            &files(&[("a.yaml", &config_map("a")), ("values.yaml", text)]),
        );
        assert!(
            error(&rendering).starts_with("values.yaml:"),
            "{}",
            error(&rendering)
        );
        assert!(!rendering.path_not_found);
    }
}

#[test]
fn a_scan_passes_over_symlinks_and_refuses_those_that_lead_out() {
    let mut tree = MemoryTree::from_files([("a.yaml", &*config_map("a"))]);
    tree.add_symlink("same.yaml", "a.yaml");
    let rendering = render(&at(""), &inputs(tree.clone()));
    assert_eq!(names(&rendering), ["a"]);
    assert!(warnings(&rendering)[0].starts_with("same.yaml: this symlink is left out"));
    tree.add_symlink("out.yaml", "../a.yaml");
    assert!(error(&render(&at(""), &inputs(tree))).contains("leads out of the source"));
}

#[test]
fn a_scan_refuses_endless_nesting() {
    let inputs = files(&[(&("d/".repeat(200) + "a.yaml"), "")]);
    assert!(error(&render(&at(""), &inputs)).contains("100 levels"));
}

#[test]
fn the_overlay_edits_the_root_file() {
    let pod = "apiVersion: v1\nkind: Pod\nmetadata: {name: web}\nspec: {containers: [{name: a, image: web}]}";
    let root = "resources: [../pod.yaml]\nnamespace: old\nnamePrefix: old-\nnameSuffix: -kept\nimages: [{name: web, newTag: v1}]";
    let component = "apiVersion: kustomize.config.k8s.io/v1alpha1\nkind: Component\ncommonAnnotations: {from: component}";
    let inputs = files(&[
        ("pod.yaml", pod),
        ("p/kustomization.yaml", root),
        ("c/kustomization.yaml", component),
    ]);
    let mut recipe = Recipe {
        overlay: Overlay {
            namespace: Some("shop".into()),
            name_prefix: Some("new-".into()),
            images: vec![json!({"name": "web", "newName": "mirror/web"})],
            patches: vec![
                json!({"target": {"kind": "Pod"}, "patch": "- {op: add, path: /spec/a, value: 1}"}),
            ],
            patches_strategic_merge: vec![
                json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web"}, "spec": {"b": 2}}),
            ],
            patches_json6902: vec![
                json!({"target": {"version": "v1", "kind": "Pod", "name": "web"}, "patch": [{"op": "add", "path": "/spec/c", "value": 3}]}),
            ],
            components: vec!["../c".into(), "../absent".into()],
            ignore_missing_components: true,
            ..Default::default()
        },
        labels: [("team".into(), "a".into())].into(),
        annotations: [("note".into(), "b".into())].into(),
        ..at("p")
    };
    let metadata = json!({"name": "new-web-kept", "namespace": "shop", "labels": {"team": "a"}, "annotations": {"from": "component", "note": "b"}});
    let spec =
        json!({"containers": [{"name": "a", "image": "mirror/web:v1"}], "a": 1, "b": 2, "c": 3});
    assert_eq!(
        values(&render(&recipe, &inputs)),
        [json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})]
    );

    recipe.overlay.ignore_missing_components = false;
    assert!(error(&render(&recipe, &inputs)).contains("absent"));
    for component in ["/c", "../../c", "https://git.invalid/c"] {
        recipe.overlay.components = vec![component.into()];
        assert!(
            error(&render(&recipe, &inputs)).contains("is not in the source"),
            "{component}"
        );
    }
}

#[test]
fn a_root_file_with_no_resources_builds_as_in_flux() {
    for text in [
        "",
        "resources: []",
        "apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization",
    ] {
        assert!(names(&render(&at(""), &files(&[("kustomization.yaml", text)]))).is_empty());
    }
}

#[test]
fn what_is_not_meant_for_the_cluster_is_dropped() {
    let local =
        config_map("local") + "  annotations: {config.kubernetes.io/local-config: 'true'}\n";
    let inputs = files(&[
        ("a.yaml", &local),
        (
            "b.yaml",
            "apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\nmetadata: {name: file}",
        ),
        (
            "c.yaml",
            "apiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\nmetadata: {name: unit}",
        ),
        (
            "d.yaml",
            "apiVersion: x/v1\nkind: Bundle\nmetadata: {name: bundle}\nitems: [{apiVersion: v1, kind: Pod, metadata: {name: item}}]",
        ),
    ]);
    assert_eq!(names(&render(&at(""), &inputs)), ["unit", "item"]);
}

#[test]
fn an_encrypted_secret_is_refused_unless_it_opts_out() {
    let secret = "apiVersion: v1\nkind: Secret\nsops: {version: 3}\nmetadata:\n  name: token\n";
    let message = error(&render(&at(""), &files(&[("s.yaml", secret)])));
    assert!(
        message.starts_with("s.yaml:1: Secret/token: it is encrypted"),
        "{message}"
    );
    let exempt =
        format!("{secret}  annotations: {{kustomize.toolkit.fluxcd.io/decrypt: Disabled}}");
    assert_eq!(
        names(&render(&at(""), &files(&[("s.yaml", &exempt)]))),
        ["token"]
    );
}
