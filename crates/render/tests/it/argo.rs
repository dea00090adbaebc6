//! Directories, Jsonnet and Kustomize as the sources of an Application.

use std::sync::Arc;

use hawser_render::argo::{Application, Failure, Programs, evaluate_jsonnet};
use hawser_render::helm::ChartFiles;
use hawser_render::{Inputs, Recipe, Rendering};
use manifest::tree::MemoryTree;
use serde_json::{Value, json};

use crate::{config_map, error, files, inputs, names, render, values};

pub fn application(sources: Value) -> Recipe {
    let is_list = sources.is_array();
    let sources = if is_list { sources } else { json!([sources]) };
    Recipe {
        application: Some(Application {
            name: "shop".into(),
            instance: "team_shop".into(),
            project: "default".into(),
            namespace: "prod".into(),
            sources: serde_json::from_value(sources).unwrap(),
            is_list,
            ..Application::default()
        }),
        ..Recipe::default()
    }
}

struct InProcess;

impl Programs for InProcess {
    fn helm(&self, _: &ChartFiles, _: &str, _: &[String]) -> Result<Vec<u8>, Failure> {
        Err(Failure::Lasting("helm was chosen".into()))
    }

    fn jsonnet(&self, request: Vec<u8>) -> Result<Vec<u8>, Failure> {
        Ok(evaluate_jsonnet(&request).unwrap())
    }

    fn recall(&self) -> Result<Option<Vec<u8>>, Failure> {
        panic!("nothing here is random")
    }

    fn keep(&self, _: &[u8]) -> Result<(), Failure> {
        panic!("nothing here is random")
    }
}

fn rendered(source: Value, tree: &[(&str, &str)]) -> Rendering {
    let mut inputs = files(tree);
    inputs.programs = Some(Arc::new(InProcess));
    inputs.revision = "0123456789abcdef".into();
    render(&application(source), &inputs)
}

#[test]
fn a_directory_gives_the_files_that_argo_would_take() {
    let json = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "b"}});
    let skipped = format!("# +argocd:skip-file-rendering\n{}", config_map("skipped"));
    let mut tree = MemoryTree::from_files([
        ("app/a.yaml", &*config_map("a")),
        ("app/b.json", &json.to_string()),
        ("app/c.YAML", &config_map("upper")),
        ("app/skipped.yaml", &skipped),
        ("app/sub/.d.yml", &config_map("d")),
        ("app/values.yaml", "replicas: 2"),
        ("app/template.yaml", "{{ if }}: ["),
        ("shared/e.yaml", &config_map("e")),
    ]);
    tree.add_symlink("app/link.yaml", "../shared/e.yaml");
    tree.add_symlink("app/dangling.yaml", "nowhere");
    tree.add_symlink("app/directory", "../shared");
    let inputs = inputs(tree);
    for (directory, want) in [
        (json!({}), "a b e"),
        (json!({"recurse": true}), "a b e d"),
        (json!({"recurse": true, "include": "*.{yml,json}"}), "b d"),
        (json!({"recurse": true, "exclude": "{sub/*,a.yaml}"}), "b e"),
        (json!({"include": "a.*", "exclude": "*.yaml"}), ""),
    ] {
        let recipe = application(json!({"path": "./app/", "directory": directory}));
        assert_eq!(
            names(&render(&recipe, &inputs)).join(" "),
            want,
            "{directory}"
        );
    }
}

#[test]
fn lists_are_opened_and_hooks_need_no_name() {
    let text = "
kind: List
items: [{kind: Any, items: [{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}]}]
---
{apiVersion: v1, kind: ConfigMapList, items: null}
---
---
{apiVersion: batch/v1, kind: Job, metadata: {generateName: run-}}
---
{apiVersion: batch/v1, kind: Job, metadata: {generateName: run-}}
---
{apiVersion: meta.pkg.crossplane.io/v1, kind: Configuration, metadata: {name: package}}
";
    let rendering = rendered(json!({"path": "."}), &[("all.yaml", text)]);
    let kinds: Vec<Value> = values(&rendering)
        .iter()
        .map(|it| it["kind"].clone())
        .collect();
    assert_eq!(kinds, ["ConfigMap", "Job", "Job", "Configuration"]);
    assert!(rendering.repeated.is_empty());
}

#[test]
fn bad_input_is_refused_by_its_place() {
    let second_lacks_kind = format!("{}---\na: b\n", config_map("a"));
    let broken = format!("{}  labels: [\n", config_map("a"));
    for (path, file, text, want) in [
        (
            ".",
            "a.yaml",
            &*second_lacks_kind,
            "a.yaml:6: the object's kind",
        ),
        (".", "a.yaml", &broken, "a.yaml:"),
        (
            ".",
            "a.yaml",
            "apiVersion: v1\nkind: A\n",
            "a.yaml:1: the object's metadata.name",
        ),
        (
            ".",
            "package.json",
            "{\"name\": \"a\"}",
            "package.json: the object's kind",
        ),
        (
            ".",
            "a.json",
            "{} {}",
            "a.json: a JSON file must hold exactly one",
        ),
        (".", "a.json", "{\n,", "a.json:2: this is not valid JSON"),
        (
            ".",
            "a.jsonnet",
            "{\n a: b }",
            "a.jsonnet:2: unknown variable 'b'",
        ),
        (".", "a.jsonnet", "\n\nerror 'no'", "a.jsonnet:3: no"),
        (
            ".",
            "a.jsonnet",
            "import '../../etc/passwd'",
            "a.jsonnet:1: there is no '../../etc/passwd'",
        ),
        (
            ".",
            "a.jsonnet",
            "local f(n) = 1 + f(n); f(0)",
            "stack overflow",
        ),
        (".", "a.jsonnet", "std.extVar('x')", "extVars"),
        (
            ".",
            ".argocd-source.yaml",
            "plugin: {name: a}",
            ".argocd-source.yaml:1: this version of hawser does not support plugin",
        ),
        (
            ".",
            ".argocd-source.yaml",
            "directory: {recurse: sure}",
            "expected a boolean",
        ),
        ("gone", "a.yaml", "", "gone: app path does not exist"),
        ("/", "a.yaml", "", "app path is absolute"),
        ("..", "a.yaml", "", "app path outside root"),
        ("a.yaml", "a.yaml", "", "app path is not a directory"),
    ] {
        let error = error(&rendered(json!({"path": path}), &[(file, text)]));
        assert!(error.contains(want), "{text}: {error}");
    }
}

#[test]
fn the_tool_is_chosen_as_by_argo() {
    let chart = ("Chart.yaml", "name: a\nversion: 1.0.0");
    let kustomization = ("kustomization.yml", "resources: []");
    let to_helm = (
        ".argocd-source-team_shop.yaml",
        "{directory: null, helm: {}}",
    );
    for (options, tree, want) in [
        (json!({}), vec![("sub/Chart.yaml", "")], "Directory"),
        (json!({}), vec![chart], "Helm"),
        (json!({}), vec![chart, kustomization], "Kustomize"),
        (
            json!({"helm": {"releaseName": "a"}}),
            vec![chart, kustomization],
            "Helm",
        ),
        (
            json!({"directory": {"recurse": false}}),
            vec![kustomization],
            "Kustomize",
        ),
        (
            json!({"directory": {"recurse": true}}),
            vec![kustomization],
            "Directory",
        ),
        (
            json!({"directory": {"recurse": true}}),
            vec![chart, to_helm],
            "Helm",
        ),
    ] {
        let mut source = options.clone();
        source["path"] = ".".into();
        assert_eq!(rendered(source, &tree).source_types, [want], "{options}");
    }
}

#[test]
fn jsonnet_gets_its_variables_and_libraries() {
    let source = json!({"path": "app", "directory": {"jsonnet": {
        "libs": ["old", "vendor"],
        "extVars": [
            {"name": "app", "value": "$ARGOCD_APP_NAME@${ARGOCD_APP_REVISION_SHORT}"},
            {"name": "sum", "value": "1 + (import 'two.libsonnet')", "code": true},
        ],
        "tlas": [{"name": "names", "value": "['a', 'b']", "code": true}],
    }}});
    let map = "function(name) {apiVersion: 'v1', kind: 'ConfigMap', metadata: {name: name},
        data: {app: std.extVar('app'), sum: '' + std.extVar('sum'), text: importstr 'text'}}";
    let rendering = rendered(
        source,
        &[
            (
                "app/a.jsonnet",
                "local unused = import 'gone'; function(names) std.map(import 'map.libsonnet', names)",
            ),
            ("app/b.yaml", &config_map("between")),
            ("app/c.jsonnet", "(import /* why */ 'map.libsonnet')('c')"),
            ("app/two.libsonnet", "2"),
            ("old/map.libsonnet", "error 'a later library wins'"),
            ("vendor/map.libsonnet", map),
            ("vendor/text", "é\n"),
        ],
    );
    assert_eq!(names(&rendering), ["a", "b", "between", "c"]);
    let data = json!({"app": "team_shop@0123456", "sum": "3", "text": "é\n"});
    assert_eq!(values(&rendering)[0]["data"], data);
}

const DEPLOYMENT: &str = "
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    spec:
      containers: [{name: web, image: 'web:1'}]
";
const KUSTOMIZATION: &str = "
resources: [web.yaml]
namePrefix: old-
commonAnnotations: {owner: base}
images: [{name: web, newName: mirror/web, newTag: '2'}]
";

fn kustomized(options: &Value) -> Rendering {
    let component =
        "{apiVersion: kustomize.config.k8s.io/v1alpha1, kind: Component, nameSuffix: -part}";
    let tree = [
        ("app/web.yaml", DEPLOYMENT),
        ("app/kustomization.yaml", KUSTOMIZATION),
        ("part/kustomization.yaml", component),
    ];
    rendered(json!({"path": "app", "kustomize": options}), &tree)
}

#[test]
fn kustomize_s_options_act_as_its_edit_commands() {
    let image = "/spec/template/spec/containers/0/image";
    let (selector, pod) = (
        "/spec/selector/matchLabels/a",
        "/spec/template/metadata/labels/a",
    );
    let apart = json!({"commonLabels": {"a": "b"}, "labelWithoutSelector": true});
    let patch = json!({"target": {"kind": "Deployment"}, "patch": "- {op: add, path: /spec/paused, value: true}"});
    for (options, pointer, want) in [
        (
            json!({"namePrefix": "new-", "nameSuffix": "-x"}),
            "/metadata/name",
            json!("new-web-x"),
        ),
        (
            json!({"namespace": "other"}),
            "/metadata/namespace",
            json!("other"),
        ),
        (
            json!({"images": ["web:$ARGOCD_APP_REVISION_SHORT_8"]}),
            image,
            json!("web:01234567"),
        ),
        (json!({"images": ["web=*:3"]}), image, json!("mirror/web:3")),
        (
            json!({"images": ["web=h:5000/new:*"]}),
            image,
            json!("h:5000/new:2"),
        ),
        (json!({"images": ["web=new"]}), image, json!("new:1")),
        (
            json!({"images": ["web@sha256:ab"]}),
            image,
            json!("web@sha256:ab"),
        ),
        (
            json!({"replicas": [{"name": "web", "count": "4"}]}),
            "/spec/replicas",
            json!(4),
        ),
        (
            json!({"commonLabels": {"a": "$ARGOCD_APP_NAMESPACE"}}),
            selector,
            json!("prod"),
        ),
        (apart.clone(), "/metadata/labels/a", json!("b")),
        (apart.clone(), selector, Value::Null),
        (apart, pod, Value::Null),
        (
            json!({"commonLabels": {"a": "b"}, "labelWithoutSelector": true, "labelIncludeTemplates": true}),
            pod,
            json!("b"),
        ),
        (
            json!({"commonAnnotations": {"a": "$X"}}),
            "/metadata/annotations/a",
            json!("$X"),
        ),
        (
            json!({"commonAnnotations": {"a": "$ARGOCD_APP_SOURCE_PATH"}, "commonAnnotationsEnvsubst": true}),
            "/metadata/annotations/a",
            json!("app"),
        ),
        (
            json!({"commonAnnotations": {"owner": "us"}, "forceCommonAnnotations": true}),
            "/metadata/annotations/owner",
            json!("us"),
        ),
        (json!({"patches": [patch]}), "/spec/paused", json!(true)),
        (
            json!({"components": ["../part", "../gone"], "ignoreMissingComponents": true}),
            "/metadata/name",
            json!("old-web-part"),
        ),
    ] {
        let object = &values(&kustomized(&options))[0];
        assert_eq!(
            object.pointer(pointer).unwrap_or(&Value::Null),
            &want,
            "{options}"
        );
    }
    for (options, want) in [
        (
            json!({"commonAnnotations": {"owner": "us"}}),
            "set forceCommonAnnotations",
        ),
        (
            json!({"images": ["web"]}),
            "spec.source.kustomize.images: 'web' changes no image",
        ),
        (
            json!({"replicas": [{"name": "web", "count": "many"}]}),
            "not a whole number",
        ),
        (json!({"components": ["../gone"]}), "../gone"),
    ] {
        let error = error(&kustomized(&options));
        assert!(error.contains(want), "{options}: {error}");
    }
}

#[test]
fn build_options_lift_the_root_s_restriction() {
    let tree = files(&[
        ("app/kustomization.yaml", "resources: [../a.yaml]"),
        ("a.yaml", &config_map("a")),
    ]);
    let with = |flags: &str| {
        let mut recipe = application(json!({"path": "app"}));
        recipe.application.as_mut().unwrap().settings.build_options = flags.into();
        render(&recipe, &tree)
    };
    assert!(error(&with("")).contains("a.yaml"));
    assert_eq!(
        names(&with(
            "--enable-helm --load-restrictor LoadRestrictionsNone"
        )),
        ["a"]
    );
    assert_eq!(
        names(&with("--load-restrictor=LoadRestrictionsNone")),
        ["a"]
    );
    assert!(error(&with("--network")).contains("does not support '--network'"));
}

#[test]
fn a_later_source_wins_and_none_reaches_into_another() {
    let later = format!(
        "{}  namespace: prod\ndata: {{from: later}}\n",
        config_map("a")
    );
    let mut tree = MemoryTree::from_files([
        ("0/a.yaml", &*config_map("a")),
        ("0/b.yaml", &config_map("b")),
        ("1/c.yaml", &config_map("lent")),
        ("2/a.yaml", &later),
    ]);
    let recipe = application(json!([{"path": "."}, {"ref": "lent"}, {"path": "."}]));
    let rendering = render(&recipe, &inputs(tree.clone()));
    assert_eq!(names(&rendering), ["a", "b"]);
    assert_eq!(values(&rendering)[0]["data"]["from"], "later");
    assert_eq!(rendering.source_types, ["Directory", "", "Directory"]);
    assert_eq!(
        rendering.repeated,
        ["Resource /ConfigMap/prod/a appeared 2 times among application resources."]
    );

    tree.add_symlink("2/c.yaml", "../1/c.yaml");
    let error = error(&render(&recipe, &inputs(tree)));
    assert!(
        error.contains("leads out of the source") && error.contains("spec.sources[2]"),
        "{error}"
    );
}

#[test]
fn the_revision_counts_only_where_it_is_used() {
    let at = |revision: &str, other: &str| Inputs {
        revision: revision.into(),
        ..files(&[
            ("app/web.yaml", DEPLOYMENT),
            ("app/kustomization.yaml", KUSTOMIZATION),
            ("app/README", other),
        ])
    };
    for (image, holds) in [
        ("web:$ARGOCD_APP_NAMESPACE", true),
        ("web:$ARGOCD_APP_REVISION", false),
    ] {
        let recipe = application(json!({"path": "app", "kustomize": {"images": [image]}}));
        let read_set = render(&recipe, &at("a", "old")).read_set;
        assert!(read_set.holds(&at("a", "new")));
        assert_eq!(read_set.holds(&at("b", "new")), holds, "{image}");
    }
}

#[test]
fn files_that_each_fit_have_a_limit_together() {
    let mut tree = MemoryTree::default();
    for name in 'a'..='q' {
        let text = format!(
            "{}data: {}",
            config_map(&name.to_string()),
            crate::aliased()
        );
        tree.add_file(&format!("{name}.yaml"), text.into_bytes());
    }
    let message = error(&render(
        &application(json!({"repoURL": "u"})),
        &inputs(tree),
    ));
    assert!(
        message.starts_with("p.yaml:1: all values come to more than 256 MiB"),
        "{message}"
    );
}
