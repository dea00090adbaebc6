//! Kustomizations, and the small languages inside them.

use kustomize::{EditCommands, Options};
use manifest::tree::MemoryTree;
use serde_json::{Value, json};

use super::{OBJECTS, Target, YAML, lines, text, tree_of};

#[rustfmt::skip]
pub const ALL: &[Target] = &[
    Target { name: "kustomization", seeds: KUSTOMIZATIONS, words: YAML, run: |input| {
        let mut tree = tree_of(input);
        tree.add_file("o", OBJECTS.as_bytes());
        let options = Options::default();
        let print = || kustomize::print(&tree, "", &options).map(|printed| printed.text);
        let first = print();
        assert!(first == print(), "the cache changes the result");
        first.is_ok()
    } },
    Target { name: "objects", words: YAML, seeds: &[OBJECTS,
        "kind: List\nitems:\n- {kind: AList, items: [{kind: A, metadata: {name: a}}]}\n--- # c\napiVersion: rbac.authorization.k8s.io/v1\n\
         kind: RoleBinding\nmetadata: {name: r, annotations: {internal.config.kubernetes.io/previousNames: x, \
         internal.config.kubernetes.io/previousKinds: A, internal.config.kubernetes.io/previousNamespaces: n}}\n\
         subjects: [{kind: ServiceAccount, name: default}]\nroleRef: {kind: Role, name: r}\n",
    ], run: |input| builds(json!({"resources": ["f"], "namespace": "n", "namePrefix": "p", "commonLabels": {"k": "w"}, "images": [{"name": "i", "newTag": "t"}]}), input) },
    Target { name: "env-file", seeds: &["A=1\n# c\n  B=\"two\" \r\nC\n"], words: "export ", run: |input| {
        builds(json!({"configMapGenerator": [{"name": "g", "envs": ["f"]}], "secretGenerator": [{"name": "g", "files": ["f"]}]}), input)
    } },
    Target { name: "selector", seeds: &["k in (v, w),!a.b/c,n>1,x!=y\n(a|\\Qm\\E){1,2}${N}\\p{L}*"], words: " notin ¦==¦<¦!¦\\Q¦\\x{", run: |input| {
        let [labels, name] = lines(input);
        builds(json!({"patches": [{"path": "f", "target": {"labelSelector": labels, "name": name}}]}), b"kind: A\nmetadata: {name: a}")
    } },
    Target { name: "field-path", words: "[a=b]¦.0¦.*¦.-¦\\.¦[=", seeds: &[
        "metadata.name\nspec.template.spec.containers.[name=c].args.0", "spec.template.spec.containers.0.ports\nspec.template.spec.containers.*.[a.b].c",
        "metadata.labels.k\ndata.k.k.0", "kind\ndata.j.k",
    ], run: |input| {
        let [from, to] = lines(input);
        let name = if to.starts_with("data") { "m" } else { "a" };
        let target = json!({"select": {"name": name}, "fieldPaths": [to], "options": {"create": true}});
        builds(json!({"replacements": [{"source": {"name": "a", "fieldPath": from}, "targets": [target]}]}), b"")
    } },
    Target { name: "json-patch", words: "~0¦~1¦/-¦/0¦/-1", seeds: &[
        r#"[{"op": "add", "path": "/spec/template/spec/containers/-", "value": {"a": [1]}}, {"op": "move", "from": "/spec/template", "path": "/a~1b"}]"#,
        "- {op: copy, from: /spec, path: /metadata/x}\n- {op: test, path: /kind, value: Deployment}\n- {op: replace, path: /metadata/name, value: b}\n- {op: remove, path: /spec}\n",
    ], run: |input| builds(json!({"patches": [{"path": "f", "target": {"name": "a"}}]}), input) },
    Target { name: "merge-patch", words: "$patch: delete¦$patch: replace, ¦- ¦: ", seeds: &[
        "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: a, finalizers: [x], labels: {k: null}}\nspec:\n  template:\n    spec:\n      containers:\n      \
         - {name: c, $patch: merge, ports: [{containerPort: 1, protocol: T}, {protocol: U}], env: [{$patch: replace}]}\n      - {name: d, $patch: delete}\n",
    ], run: |input| builds(json!({"patches": [{"path": "f"}, {"path": "f", "target": {"name": "a"}}]}), input) },
    Target { name: "set-image", seeds: &["i=h:5000/j:t@sha256:ab", "i:t", "i=*:*"], words: "@sha256:", run: |input| {
        let commands = Some(EditCommands { images: vec![text(input).into()], ..Default::default() });
        let tree = MemoryTree::from_files([("o", OBJECTS), ("kustomization.yaml", "resources: [o]")]);
        kustomize::build(&tree, "", &Options { commands, ..Default::default() }).is_ok()
    } },
    Target { name: "remote-base", words: "//¦.git¦_git/¦git::¦?ref=¦%2", run: |input| kustomize::is_repository_url(&text(input)), seeds: &[
        "https://u@example.com/o/r.git//a/b?ref=v%201&timeout=9", "git@example.com:o/r/a", "github.com/o/r/a?version=1", "git::ssh://git@example.com/p/_git/r/a", "file:///r//a",
    ] },
];

const KUSTOMIZATIONS: &[&str] = &[
    "== kustomization.yaml\nresources: [o]\nnamespace: n1\nnamePrefix: p\nlabels: [{pairs: {a: b}, includeSelectors: true}]\nimages: [{name: i, newTag: t}]\n\
     configMapGenerator: [{name: m, behavior: merge, literals: [a=b], files: [o]}]\nbuildMetadata: [originAnnotations]\nreplicas: [{name: a, count: 2}]\n",
    "== kustomization.yaml\nresources: [o]\nvars: [{name: V, objref: {apiVersion: v1, kind: ConfigMap, name: m}, fieldref: {fieldPath: data.j}}]\nreplacements:\n- source: {name: a}\n  targets:\n  \
     - {select: {name: m}, reject: [{kind: X}], fieldPaths: [data.k.k.0, data.j.k]}\n  \
     - {select: {name: a}, fieldPaths: ['spec.template.spec.containers.[name=c].image'], options: {create: true, delimiter: /, index: 1}}\n",
    "== kustomization.yaml\nresources: [o]\ncomponents: [c]\nconfigurations: [f]\ntransformers: [t]\nsortOptions: {order: legacy}\n\
     == c/kustomization.yaml\nkind: Component\nnameSuffix: s\ncommonAnnotations: {a: b}\n\
     == f\nnameReference: [{kind: ConfigMap, fieldSpecs: [{path: spec/template/spec/containers/image}]}]\ncommonLabels: [{path: 'spec/a\\/b[]/c', create: true}]\n\
     == t\napiVersion: builtin\nkind: LabelTransformer\nmetadata: {name: l}\nlabels: {a: b}\nfieldSpecs: [{path: spec/x/y, create: true}]\n\
     ---\napiVersion: builtin\nkind: ValueAddTransformer\nmetadata: {name: v}\nvalue: z\ntargets: [{fieldPath: spec/p, filePathPosition: 2}]\n",
    "== kustomization.yaml\nresources: [o]\nnamePrefix: p\ncrds: [d]\nopenapi: {path: s}\npatches: [{patch: '{apiVersion: apps/v1, kind: Deployment, metadata: {name: a}, spec: {l: [{k: 1}]}}'}]\n\
     == d\n{\"x.A\": {\"Schema\": {\"properties\": {\"apiVersion\": {}, \"kind\": {}, \"metadata\": {}, \"spec\": {\"$ref\": \"x.B\"}}}}, \
     \"x.B\": {\"Schema\": {\"properties\": {\"r\": {\"x-kubernetes-object-ref-api-version\": \"v1\", \"x-kubernetes-object-ref-kind\": \"Secret\"}}}}}\n\
     == s\n{\"definitions\": {\"D\": {\"x-kubernetes-group-version-kind\": [{\"group\": \"apps\", \"version\": \"v1\", \"kind\": \"Deployment\"}], \"properties\": {\"spec\": {\"$ref\": \"#/definitions/S\"}}}, \
     \"S\": {\"properties\": {\"l\": {\"type\": \"array\", \"x-kubernetes-patch-strategy\": \"merge\", \"x-kubernetes-patch-merge-key\": \"k\", \"items\": {\"$ref\": \"#/definitions/S\"}}}}}}\n",
];

/// Builds [`OBJECTS`], unless the kustomization names other resources. `file` is at `f`.
fn builds(mut kustomization: Value, file: &[u8]) -> bool {
    if kustomization["resources"].is_null() {
        kustomization["resources"] = json!(["o"]);
    }
    let mut tree = MemoryTree::from_files([
        ("o", OBJECTS),
        ("kustomization.yaml", &kustomization.to_string()),
    ]);
    tree.add_file("f", file);
    kustomize::build(&tree, "", &Options::default()).is_ok()
}
