//! What an Application gives to Helm, and what it keeps of the answer.
//!
//! The program is played here, so that its input can be seen. The stories run the real one.

use std::io::Read;
use std::sync::{Arc, Mutex};

use hawser_render::argo::{Failure, Programs};
use hawser_render::helm::ChartFiles;
use hawser_render::{Fetched, Inputs, Locked, Remote, Remotes};
use manifest::Digest;
use manifest::tree::MemoryTree;
use manifest::yaml::load_json_leniently;
use serde_json::{Value, json};

use crate::argo::application;
use crate::{error, files, names, render, values};

const CHART: (&str, &str) = ("chart/Chart.yaml", "{name: web, version: 1.0.0}");
const RANDOM: (&str, &str) = (
    "chart/templates/a.yaml",
    "{{ randAlphaNum 16 }} {{ .Capabilities }}",
);

#[derive(Default)]
struct Helm(Mutex<Seen>);

#[derive(Default)]
struct Seen {
    runs: usize,
    paths: Vec<String>,
    values: Value,
    arguments: Vec<String>,
    kept: Option<Vec<u8>>,
    cannot_keep: bool,
}

impl Programs for Helm {
    /// Prints a new password each time, and repeats it in a Monitor if the cluster has that kind.
    fn helm(
        &self,
        chart: &ChartFiles,
        values: &str,
        arguments: &[String],
    ) -> Result<Vec<u8>, Failure> {
        let (mut seen, mut packed) = (self.0.lock().unwrap(), Vec::new());
        chart.pack(&mut packed).unwrap();
        let mut archive = tar::Archive::new(flate2::read::GzDecoder::new(&*packed));
        let entries = archive.entries().unwrap().map(Result::unwrap);
        seen.paths = entries
            .map(|it| it.path().unwrap().to_str().unwrap()["chart/".len()..].to_owned())
            .collect();
        seen.values = load_json_leniently(values.as_bytes(), "")
            .unwrap()
            .remove(0)
            .value;
        seen.arguments = arguments.to_vec();
        seen.runs += 1;
        let document = |kind: &str| {
            format!(
                "---\n# Source: web/templates/a.yaml\napiVersion: v1\nkind: {kind}\nmetadata: {{name: {}}}\ndata: {{password: password-{}, apis: {}}}\n",
                kind.to_lowercase(),
                seen.runs,
                arguments
                    .iter()
                    .filter(|it| it.starts_with("--api-versions"))
                    .count(),
            )
        };
        let monitor = arguments
            .iter()
            .any(|it| it.ends_with("/Monitor"))
            .then(|| document("Monitor"));
        Ok((monitor.unwrap_or_default() + &document("Secret")).into())
    }

    fn jsonnet(&self, _: Vec<u8>) -> Result<Vec<u8>, Failure> {
        panic!("there is no Jsonnet here")
    }

    fn recall(&self) -> Result<Option<Vec<u8>>, Failure> {
        Ok(self.0.lock().unwrap().kept.clone())
    }

    fn keep(&self, content: &[u8]) -> Result<(), Failure> {
        let mut seen = self.0.lock().unwrap();
        if seen.cannot_keep {
            return Err(Failure::Passing("the server is away".into()));
        }
        seen.kept = Some(content.to_vec());
        Ok(())
    }
}

fn with(helm: &Arc<Helm>, tree: &[(&str, &str)], apis: &[&str]) -> Inputs {
    let cluster = json!({"version": "v1.30.2-eks-1", "apis": apis}).to_string();
    let answer = Fetched::File(cluster.as_bytes().into(), Digest::of(&cluster));
    Inputs {
        programs: Some(helm.clone()),
        remotes: Some(Remotes::from([(Remote::Capabilities, answer)])),
        ..files(tree)
    }
}

fn seen(sources: Value, tree: &[(&str, &str)]) -> Seen {
    let helm = Arc::default();
    values(&render(&application(sources), &with(&helm, tree, &["v1"])));
    std::mem::take(&mut helm.0.lock().unwrap())
}

#[test]
fn values_are_merged_in_argo_s_order() {
    let tree = [
        CHART,
        ("chart/a.yaml", "{from: a, a: 1}\n---\nsecond: document"),
        ("env/z.yaml", "from: z"),
        ("env/b.yaml", "from: b"),
        ("env/c/deep.yaml", "from: deep"),
        ("chart/prod.yaml", "from: prod"),
        ("chart/text", "a,{b}\\\n"),
    ];
    let set = |name: &str, value: &str| json!({"name": name, "value": value});
    for (helm, want) in [
        (
            json!({"valueFiles": ["/env/b.yaml", "a.yaml"]}),
            json!({"from": "a", "a": 1, "second": "document"}),
        ),
        (
            json!({"valueFiles": ["../env/*.yaml"]}),
            json!({"from": "z"}),
        ),
        (
            json!({"valueFiles": ["../env/*.yaml", "../env/b.yaml"]}),
            json!({"from": "b"}),
        ),
        (
            json!({"valueFiles": ["/env/b.yaml", "/env/z.yaml", "/env/b.yaml"]}),
            json!({"from": "z"}),
        ),
        (
            json!({"valueFiles": ["/env/**/*.yaml"]}),
            json!({"from": "deep"}),
        ),
        (
            json!({"valueFiles": ["$ARGOCD_APP_NAMESPACE.yaml", "gone", "gone/*"], "ignoreMissingValueFiles": true}),
            json!({"from": "prod"}),
        ),
        (
            json!({"valueFiles": ["prod.yaml"], "values": "from: text"}),
            json!({"from": "text"}),
        ),
        (
            json!({"values": "a: 1", "valuesObject": {"b": null}}),
            json!({"b": null}),
        ),
        (
            json!({"values": "a: {b: 1, c: 2}", "parameters": [set("a.b", "x,y"), set("l", "{1,b}"), set("n", "$ARGOCD_APP_NAME$$")]}),
            json!({"a": {"b": "x,y", "c": 2}, "l": [1, "b"], "n": "team_shop$"}),
        ),
        (
            json!({"parameters": [{"name": "a", "value": "true", "forceString": true}, set("a", "1"), set("b", "true")]}),
            json!({"a": "true", "b": true}),
        ),
        (
            json!({"parameters": [set("a", "1")], "fileParameters": [{"name": "a", "path": "text"}]}),
            json!({"a": "a,{b}\\\n"}),
        ),
    ] {
        assert_eq!(
            seen(json!({"path": "chart", "helm": helm}), &tree).values,
            want,
            "{helm}"
        );
    }
    for (file, want) in [
        (
            "gone.yaml",
            "spec.source.helm.valueFiles: the source has no file 'chart/gone.yaml'",
        ),
        ("*.json", "matched no files"),
        ("../../a.yaml", "leads out of the repository"),
        ("text", "chart/text:1: the values are not a map"),
        (
            "secrets://a.yaml",
            "the URL scheme 'secrets' is not allowed",
        ),
    ] {
        let recipe = application(json!({"path": "chart", "helm": {"valueFiles": [file]}}));
        let error = error(&render(&recipe, &with(&Arc::default(), &tree, &[])));
        assert!(error.contains(want), "{error}");
    }
}

#[test]
fn a_ref_reads_another_source_from_its_root() {
    let sources = json!([
        {"chart": "web", "helm": {"valueFiles": ["$values/env/*.yaml"], "fileParameters": [{"name": "b", "path": "$values/b"}]}},
        {"ref": "values"},
    ]);
    let tree = [
        ("0/Chart.yaml", CHART.1),
        ("1/env/a.yaml", "a: lent"),
        ("1/b", "text"),
    ];
    assert_eq!(
        seen(sources, &tree).values,
        json!({"a": "lent", "b": "text"})
    );
}

#[test]
fn the_arguments_hold_options_and_no_text_of_a_value() {
    let parameters =
        json!([{"name": "password", "value": "hidden"}, {"name": "replicas", "value": "3"}]);
    let curious = ("chart/templates/a.yaml", "{{ .Capabilities.KubeVersion }}");
    for (helm, template, want) in [
        (
            json!({"parameters": parameters}),
            CHART,
            "--name-template=shop --namespace=prod --include-crds --set=replicas=3",
        ),
        (
            json!({"releaseName": "-x", "namespace": "n", "skipCrds": true, "skipTests": true, "skipSchemaValidation": true}),
            CHART,
            "--name-template=-x --namespace=n --skip-schema-validation --skip-tests",
        ),
        (
            json!({"skipCrds": true}),
            curious,
            "--name-template=shop --namespace=prod --api-versions=v1 --kube-version=1.30.2",
        ),
        (
            json!({"skipCrds": true, "kubeVersion": "v1.20", "apiVersions": ["a/v1"]}),
            curious,
            "--name-template=shop --namespace=prod --api-versions=a/v1 --kube-version=1.20",
        ),
    ] {
        let seen = seen(json!({"path": "chart", "helm": helm}), &[CHART, template]);
        assert_eq!(seen.arguments.join(" "), want);
        assert!(seen.kept.is_none());
    }
}

#[test]
fn a_release_s_name_is_never_run_as_a_template() {
    let name = "{{ randAlpha 5 }}";
    let inflating = |field: &str| json!({"helmGlobals": {"chartHome": "."}, "helmCharts": [{"name": "chart", field: name}]});
    for (source, kustomization) in [
        (
            json!({"path": "chart", "helm": {"releaseName": name}}),
            json!({}),
        ),
        (json!({"path": "."}), inflating("releaseName")),
        (json!({"path": "."}), inflating("nameTemplate")),
    ] {
        let (helm, kustomization) = (Arc::<Helm>::default(), kustomization.to_string());
        let tree = [
            CHART,
            ("chart/values.yaml", "a: b"),
            ("kustomization.yaml", &kustomization),
        ];
        let mut recipe = application(source);
        recipe.application.as_mut().unwrap().settings.build_options = "--enable-helm".into();
        let error = error(&render(&recipe, &with(&helm, &tree, &[])));
        assert!(error.contains("is a template"), "{error}");
        assert_eq!(helm.0.lock().unwrap().runs, 0);
    }
}

#[test]
fn missing_dependencies_are_asked_for_together() {
    let chart = "
name: web
version: 1.0.0
dependencies:
  - {name: vendored, version: 1.0.0, repository: 'https://charts.test'}
  - {name: local, version: 1.0.0, repository: 'file://../local'}
  - {name: db, version: 2.x, repository: 'https://charts.test'}
  - {name: db, version: 2.x, repository: 'https://charts.test', alias: other}
  - {name: cache, version: 3.x, repository: '@ours'}
";
    let lock = "dependencies: [{name: vendored}, {name: local}, {name: db, version: 2.1.0, repository: r}, {name: db}, {name: cache, version: 3.1.0, repository: r}]";
    let tree = |notes| {
        [
            ("chart/Chart.yaml", chart),
            ("chart/Chart.lock", lock),
            ("chart/.helmignore", "*.md\n.*"),
            ("chart/notes.md", notes),
            ("chart/charts/any/Chart.yaml", "name: vendored"),
            ("local/Chart.yaml", "name: local"),
        ]
    };
    let (helm, recipe) = (Arc::default(), application(json!({"path": "chart"})));
    let mut inputs = with(&helm, &tree("old"), &[]);
    let asked = render(&recipe, &inputs).read_set.remotes().to_vec();
    let wanted = |repository: &str, name: &str, version: &str, locked: &str| Remote::Chart {
        repository: repository.into(),
        name: name.into(),
        version: version.into(),
        locked: Some(Locked {
            repository: "r".into(),
            version: locked.into(),
        }),
    };
    assert!(
        asked
            == [
                wanted("@ours", "cache", "3.x", "3.1.0"),
                wanted("https://charts.test", "db", "2.x", "2.1.0")
            ]
    );
    assert_eq!(helm.0.lock().unwrap().runs, 0);

    let pulled = Fetched::Tree(
        Arc::new(MemoryTree::from_files([("Chart.yaml", "name: a")])),
        Digest::default(),
    );
    inputs.remotes = Some(
        asked
            .into_iter()
            .map(|remote| (remote, pulled.clone()))
            .collect(),
    );
    let read_set = render(&recipe, &inputs).read_set;
    let subcharts = ["any", "dependency-1", "dependency-2", "dependency-4"]
        .map(|it| format!("charts/{it}/Chart.yaml"));
    assert_eq!(helm.0.lock().unwrap().paths[2..], subcharts);
    inputs.tree = files(&tree("new")).tree;
    assert!(read_set.holds(&inputs), "an ignored file is no input");
}

#[test]
fn a_random_value_changes_only_with_the_chart_or_its_values() {
    let helm = Arc::<Helm>::default();
    let run = |values: &str, apis: &[&str]| {
        let recipe = application(json!({"path": "chart", "helm": {"values": values}}));
        render(&recipe, &with(&helm, &[CHART, RANDOM], apis))
    };
    let data = |rendering| {
        values(&rendering)
            .iter()
            .map(|it| it["data"].clone())
            .collect::<Vec<_>>()
    };
    let first = |apis: usize| json!({"password": "password-1", "apis": apis});
    assert_eq!(data(run("a: 1", &["v1"])), [first(1)]);
    assert_eq!(data(run("a: 1", &["v1"])), [first(1)]);
    assert_eq!(helm.0.lock().unwrap().runs, 1, "what is kept needs no run");

    let grown = run("a: 1", &["m/v1/Monitor", "v1"]);
    assert_eq!(names(&grown), ["monitor", "secret"]);
    assert_eq!(data(grown), [first(2), first(2)]);
    assert_eq!(data(run("a: 1", &["v1"])), [first(1)]);

    assert_ne!(data(run("a: 2", &["v1"])), [first(1)]);
    assert_eq!(
        data(run("a: 1", &["v1"])),
        [first(1)],
        "a revert finds its output"
    );

    for (other, another) in [("b: 1", "c: 1"), ("d: 1", "e: 1")] {
        data(run(other, &["v1"]));
        data(run(another, &["v1"]));
        assert_eq!(
            data(run("a: 1", &["v1"])),
            [first(1)],
            "the output that was live last goes last"
        );
    }

    let mut stored = String::new();
    let kept = helm.0.lock().unwrap().kept.clone().unwrap();
    flate2::read::GzDecoder::new(&*kept)
        .read_to_string(&mut stored)
        .unwrap();
    assert!(!stored.contains("a: 1"), "the values are not stored");

    helm.0.lock().unwrap().cannot_keep = true;
    let unkept = run("a: 3", &["v1"]);
    assert!(unkept.may_pass && error(&unkept).contains("the server is away"));
}

#[test]
fn kustomize_inflates_charts_only_if_it_may() {
    let kustomization = "helmGlobals: {chartHome: .}\nnamePrefix: x-\nhelmCharts: [{name: chart, releaseName: r, valuesInline: {a: b}}]";
    let helm = Arc::<Helm>::default();
    let inputs = with(
        &helm,
        &[
            CHART,
            RANDOM,
            ("chart/values.yaml", "c: d"),
            ("kustomization.yaml", kustomization),
        ],
        &["v1"],
    );
    let mut recipe = application(json!({"path": "."}));
    assert!(error(&render(&recipe, &inputs)).contains("kustomize.buildOptions"));
    recipe.application.as_mut().unwrap().settings.build_options = "--enable-helm".into();
    for _ in 0..2 {
        let secret = values(&render(&recipe, &inputs)).remove(0);
        assert_eq!(
            (&secret["metadata"]["name"], &secret["data"]["password"]),
            (&json!("x-secret"), &json!("password-1"))
        );
    }
    assert_eq!(helm.0.lock().unwrap().values, json!({"a": "b", "c": "d"}));
}
