//! The sources, patterns, jq and templates of Argo CD.

use api::argo::IgnoreDifferences;
use dialects::argo::config::Config;
use dialects::argo::parsers::{IgnoreRules, Templates, check_repository, glob_matches, normalised};
use manifest::ObjectId;
use render::argo::Glob;
use serde_json::json;

use super::{Target, YAML, lines, text, tree_of};
use crate::limits::{REACHED_A_PROGRAM, application};

#[rustfmt::skip]
pub const ALL: &[Target] = &[
    Target { name: "argo-source", words: YAML, seeds: &[
        "== a.yaml\nkind: List\nitems: [{apiVersion: v1, kind: A, metadata: {name: a}}]\n== d/b.json\n{\"apiVersion\": \"v1\", \"kind\": \"A\", \"metadata\": {\"name\": \"a\"}}\n\
         == .argocd-source.yaml\ndirectory: {recurse: true, include: '{*.yaml,d/*}', exclude: '[!a-d]*'}\n",
        "== kustomization.yaml\nresources: []\n== .argocd-source.yaml\nkustomize: {images: ['a=b:${ARGOCD_APP_NAME}$1'], commonLabels: {a: $$b}, replicas: []}\n",
        "== Chart.yaml\nname: a\nversion: 1.0.0\n== v/a.yaml\nk: 1\n== .argocd-source.yaml\nhelm: {valueFiles: ['v/**/*.yaml'], values: 'l: [1]', \
         parameters: [{name: 'l[1].a', value: 'a,$ARGOCD_APP_NAME'}], fileParameters: [{name: f, path: v/a.yaml}]}\n",
        "== a.jsonnet\nlocal b = import 'b.libsonnet'; /* c */ [b, importstr @\"../x\", |||\n  t\n|||]\n== l/b.libsonnet\nimportbin \"../a.jsonnet\"\n\
         == .argocd-source.yaml\ndirectory: {jsonnet: {libs: [l], extVars: [{name: v, value: 'import \"a.jsonnet\"', code: true}]}}\n",
    ], run: |input| application(tree_of(input), false).map_or_else(|error| error.contains(REACHED_A_PROGRAM), |()| true) },
    Target { name: "argo-glob", seeds: &["a/**/{b,c*}[!x-z]?\\*\na/d/bé.*"], words: "**¦[!¦[^", run: |input| {
        let [pattern, name] = lines(input);
        glob_matches(&pattern, &name);
        let reads = |new: fn(&str) -> Result<Glob, String>| new(&pattern).map(|glob| glob.matches(&name)).is_ok();
        reads(Glob::flat) | reads(Glob::separated) | reads(Glob::doublestar)
    } },
    Target { name: "argo-url", seeds: &["https://u:p@example.com:1/o/r%20.git?a=b", "git@example.com:o/r"], words: "://¦%2e¦%2F¦;", run: |input| {
        normalised(&text(input));
        check_repository(&text(input)).is_ok()
    } },
    Target { name: "jq", words: " | ¦..¦[]¦[-1:]¦ // ¦ and ¦first(¦\\(¦if ¦ end", seeds: &[
        ".spec.l[] | select(.name == \"a\" or (.n | IN(1, -2)) and (keys | length > 1)).n", "(.. | objects | select(has(\"n\")))?, .spec.l[1:][0], .[\"kind\", \"x\"]",
        "if any(.spec.l[]; .name | test(\"^a\")) then first(.spec[]) // .x else empty end",
    ], run: |input| {
        ignores(&[IgnoreDifferences { kind: "*".into(), jq_path_expressions: vec![text(input).into()], ..Default::default() }], &Config::default())
    } },
    Target { name: "argo-customizations", words: YAML, seeds: &["'*':\n  ignoreDifferences: |\n    jsonPointers: [/spec/a~1b]\n    managedFieldsManagers: [m]\n"], run: |input| {
        ignores(&[], &Config { settings: [("resource.customizations".into(), text(input).into())].into(), ..Default::default() })
    } },
    Target { name: "go-template", words: "{{¦}}¦{{-¦ | ¦{{end}}¦{{else}}¦{{range .l}}¦$x¦%v¦%9d¦ trunc ¦ repeat ¦ slice ¦ indent ¦ fromYaml ¦ uniq ¦ substr ¦ untilStep ", seeds: &[
        "{{range $i, $x := .l}}{{if and $i (ne $x \"a\")}}{{printf \"%s-%03d\" $x $i | upper}}{{else}}{{$.m.k}}{{end}}{{end}}",
        "{{define \"t\"}}{{.k | toYaml | nindent 2}}{{end}}{{with .m}}{{template \"t\" .}}{{end}}{{index .l 0 | trimAll \"a\" | slugify 3 false}}",
        "{{dig \"k\" 1 (merge (dict \"a\" (list 1 2.5)) .m) | toJson}}{{regexReplaceAll \"(a)\" .s \"$1\" | splitList \"\" | join \",\"}}{{semverCompare \"^1\" \"1.2.3\"}}",
    ], run: |input| renders(true, input) },
    Target { name: "plain-template", seeds: &["a {{s}} {{ other }}\n{{ s }}"], words: "{{¦}}", run: |input| renders(false, input) },
];

fn ignores(own: &[IgnoreDifferences], config: &Config) -> bool {
    let Ok(rules) = IgnoreRules::new(own, config) else {
        return false;
    };
    let desired = json!({"kind": "A", "metadata": {"name": "a"}, "spec": {"l": [{"name": "a", "n": 1}, {"name": "é"}]}});
    let mut live = desired.clone();
    live["spec"]["l"] = json!([{"name": "é", "n": 2}, {"name": "a", "n": 3}, null]);
    live["metadata"]["managedFields"] = json!([{"manager": "m", "fieldsV1": {"f:spec": {"f:l": {"k:{\"name\":\"a\"}": {"f:n": {}}}}}}]);
    let pointers = rules.pointers(&ObjectId::of(&desired).expect("an id"), &desired, &live);
    assert!(
        pointers.iter().all(|it| it.starts_with('/')),
        "it ignores the whole object"
    );
    true
}

fn renders(is_go: bool, input: &[u8]) -> bool {
    let params = json!({"s": "aé", "l": ["a", "b"], "m": {"k": [1e6, null]}});
    let options = [format!(
        "missingkey={}",
        ["zero", "error", "default"][input.len() % 3]
    )];
    let templates = Templates::new(is_go, &options).expect("valid options");
    templates
        .with(params.as_object().expect("a map"))
        .text(&text(input))
        .is_ok()
}
